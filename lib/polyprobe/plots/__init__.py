"""The figures: one palette and one name for each model, language and encoding."""
