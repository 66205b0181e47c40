"""Profiles, run folders, stored units of work and the executors that compute them."""
