"""Trott & Rivière: how well embedding distance tracks the relatedness of word senses."""
