"""results/pairs/: each language's stimuli as read, for joining a user's columns to `distances`."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from polyprobe.book import earlier
from polyprobe.errors import InputError
from polyprobe.experiments import entries
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.columns import set_apart
from polyprobe.io.delimited import as_csv
from polyprobe.io.files import write_text


def export_pairs(run: Workspace, code: str) -> Path | None:
    """If that changes the file, say where the earlier one is kept."""
    path = run.folder / f"results/pairs/{code}.csv"
    pairs = entries.pairs(run, run.stimuli[code])
    with suppress(OSError, ValueError):  # earlier releases let some columns about raters through
        old = pd.read_csv(path, dtype=str, keep_default_na=False)
        if personal := list(old.columns.intersection(pairs.attrs.get("about_raters", []))):
            write_text(path, old.drop(columns=personal).to_csv(index=False, lineterminator="\n"))
    numbered = set_apart(pairs, ["pair"]).reset_index(names="pair")
    return earlier.save(run.folder, path, as_csv(numbered))


def refresh_pairs(run: Workspace) -> None:
    every = run.only([])
    for path in sorted(run.folder.glob("results/pairs/*.csv")):
        if path.stem not in every.stimuli:  # its language has left the profile
            earlier.move_away(run.folder, path)
            continue
        with suppress(InputError):  # which the notebooks that need the stimuli will raise
            export_pairs(every, path.stem)
