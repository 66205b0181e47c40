"""What notebook 09 tests its claims on. The formulas are in the notebook."""

from polyprobe.evidence.judge import Judge
from polyprobe.evidence.languages import Languages
from polyprobe.evidence.models import Models
from polyprobe.evidence.sharing import SharingScores
from polyprobe.evidence.treebanks import Treebanks

__all__ = ["Judge", "Languages", "Models", "SharingScores", "Treebanks"]
