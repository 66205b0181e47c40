"""A run: both studies under one profile, in one folder."""

from polyprobe.studies.controls import ControlledStudy
from polyprobe.studies.penalty import Penalty


class Run(Penalty, ControlledStudy):
    """Each call turns its arguments into units, reuses those stored, and computes the rest."""
