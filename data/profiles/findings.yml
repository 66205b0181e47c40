# The real study in minutes: laptop, with the project's stored results for its slow jobs.
format: 1
extends: laptop
reuse_results: true
