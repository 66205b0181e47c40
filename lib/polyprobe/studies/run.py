"""A run: both studies under one profile, in one folder."""

from polyprobe.studies.penalty import Penalty
from polyprobe.studies.tradeoff import TradeoffStudy


class Run(Penalty, TradeoffStudy):
    """Each call turns its arguments into units, reuses those stored, and computes the rest."""
