"""How do language models cope with different languages? Two studies, rebuilt.

The names below are the library's public interface. Each is imported when first used, so that code
which needs only torch runs without R, Jupyter or the data libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polyprobe.errors import InputError

if TYPE_CHECKING:
    from polyprobe.disambiguation.interventions import Intervention
    from polyprobe.disambiguation.measurement import compare, measure, vectors
    from polyprobe.disambiguation.stimuli import read_pairs
    from polyprobe.plots.conditions import plot_conditions
    from polyprobe.plots.disambiguation import plot_layers
    from polyprobe.positions.frozen import roles
    from polyprobe.scoring.likelihood import pseudo_log_likelihood
    from polyprobe.scoring.minimal_pairs import minimal_pairs
    from polyprobe.scoring.surprisal import surprisal
    from polyprobe.stats.mixed import compare_fits, fit_mixed
    from polyprobe.typology.word_order import word_order

__version__ = "0.5.0"
__all__ = [
    "InputError",
    "Intervention",
    "compare",
    "compare_fits",
    "fit_mixed",
    "measure",
    "minimal_pairs",
    "plot_conditions",
    "plot_layers",
    "pseudo_log_likelihood",
    "read_pairs",
    "roles",
    "surprisal",
    "vectors",
    "word_order",
]

_MODULES = {
    "Intervention": "disambiguation.interventions",
    "compare": "disambiguation.measurement",
    "compare_fits": "stats.mixed",
    "fit_mixed": "stats.mixed",
    "measure": "disambiguation.measurement",
    "minimal_pairs": "scoring.minimal_pairs",
    "plot_conditions": "plots.conditions",
    "plot_layers": "plots.disambiguation",
    "pseudo_log_likelihood": "scoring.likelihood",
    "read_pairs": "disambiguation.stimuli",
    "roles": "positions.frozen",
    "surprisal": "scoring.surprisal",
    "vectors": "disambiguation.measurement",
    "word_order": "typology.word_order",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'polyprobe' has no attribute {name!r}")
    return getattr(import_module(f"polyprobe.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
