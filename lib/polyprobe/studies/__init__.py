"""Which units an experiment needs, and how their files become a frame. It knows no notebook."""
