"""The figures: one palette and one name for each model, language and encoding."""

# ruff: noqa: F401
from polyprobe.names import SOURCES, name
from polyprobe.plots.charts import heat_maps, intervals, lines, parses, word_pieces
from polyprobe.plots.disambiguation import (
    best_r2_by_size,
    by_depth,
    effects,
    gap_closed,
    isotropy_bound,
    natural_text,
    ratings,
    tokens_per_word,
)
from polyprobe.plots.positions import (
    INSTRUMENTS,
    case_kind,
    cost_by_case,
    order_cost_by_language,
    scores_by_proxy,
    scores_by_task,
)
