"""One module for each experiment: its stored functions, the list of its jobs, and its calls."""
