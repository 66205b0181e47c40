"""The figures: one palette and one name for each model, language and encoding."""

# ruff: noqa: F401
from polyprobe.plots.charts import intervals, lines
from polyprobe.plots.disambiguation import (
    best_r2_by_size,
    by_depth,
    effects,
    gap_closed,
    isotropy_bound,
    ratings,
    tokens_per_word,
)
from polyprobe.plots.natural_text import natural_text
from polyprobe.plots.pictures import heat_maps, parses, word_pieces
from polyprobe.plots.positions import scores_by_proxy, scores_by_task
from polyprobe.plots.style import SOURCES, name
from polyprobe.plots.tradeoff import INSTRUMENTS, case_kind, order_cost_by_language
