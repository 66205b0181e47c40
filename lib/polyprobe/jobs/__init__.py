"""Slow work as jobs: their keys, their store, and running them here or on Slurm."""
