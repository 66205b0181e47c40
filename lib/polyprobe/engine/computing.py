"""Bring units up to date, on any executor."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from polyprobe.engine import local
from polyprobe.engine.store import Outcome, Store
from polyprobe.engine.units import Unit, with_needs
from polyprobe.files import read_json

# Names a file with the outcomes, by key, of units that a parent process has already tried in vain.
TRIED = "POLYPROBE_UNITS_TRIED"


def compute(
    store: Store, units: Iterable[Unit], executor: Any = local, since: float = 0
) -> dict[Unit, Outcome]:
    """Compute what is not stored, or was stored before `since`. No failure stops the rest."""
    tried = read_json(Path(os.environ[TRIED])) if TRIED in os.environ else {}
    outcomes = {unit: Outcome(*tried.get(unit.key, ["reused"])) for unit in with_needs(units)}
    # Again and again, because a need that comes out otherwise outdates what was made from it.
    while to_do := [
        unit
        for unit, outcome in outcomes.items()
        if outcome.status == "reused" and not store.is_done(unit, since)
    ]:
        for unit in to_do:
            if store.folder(unit).exists() and not store.is_done(unit):
                print(f"The stored {unit} is damaged or outdated.", file=sys.stderr)
        in_notebook = "ipykernel" in sys.modules
        progress = tqdm(
            desc="Computing",
            total=len(to_do),
            unit="unit",
            file=sys.stdout if in_notebook else sys.stderr,  # which a notebook shows in red
            # In a log file, a line now and then serves better than a moving bar.
            mininterval=0.2 if in_notebook or sys.stderr.isatty() else 60,
            miniters=1,  # units take from a second to hours, so the bar must not learn to skip any
            smoothing=0,
        )
        with progress, closing(executor.execute(store, to_do, since)) as finished:
            for unit, outcome in finished:
                outcomes[unit] = outcome
                progress.update()
    return outcomes
