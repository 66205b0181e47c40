"""Mixed models, resampling and the table of claims."""
