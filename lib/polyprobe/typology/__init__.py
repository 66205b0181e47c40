"""How languages differ: Grambank sampling, morphological complexity and word order."""
