"""methods.md and references.bib: what a run did, in sentences for a paper, and what to cite."""
