"""Readers for treebanks, running text and task files, and the generator that writes them."""
