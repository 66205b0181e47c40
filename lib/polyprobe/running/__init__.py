"""The names that the notebooks of release 0.1.0 import, forwarded to where things are now.

Users have copied those notebooks, so these keep working. Nothing else may import them.
"""
