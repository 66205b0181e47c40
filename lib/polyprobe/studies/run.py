"""A run: both studies under one profile, in one folder."""

from polyprobe.studies.natural_text import NaturalTextStudy
from polyprobe.studies.readouts import ReadoutStudy
from polyprobe.studies.tradeoff import TradeoffStudy


class Run(NaturalTextStudy, ReadoutStudy, TradeoffStudy):
    """Each call turns its arguments into units, reuses those stored, and computes the rest."""
