"""Mixed models, resampling and the table of claims."""

# ruff: noqa: F401
from polyprobe.stats.claims import NO_DATA, Finding, across, as_rows, mean_with_interval
from polyprobe.stats.controls import failed_gates, gates, order_costs
from polyprobe.stats.mixed import try_fit
from polyprobe.stats.resampling import (
    accuracy_interval,
    auc,
    best_r2,
    cross_validated_r2,
    r2_interval,
    score_layers,
    seed_noise,
    with_interval,
)
