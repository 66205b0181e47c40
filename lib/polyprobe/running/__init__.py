"""Execute the notebooks under a profile, or copy them to work on."""
