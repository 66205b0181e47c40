"""A reader's check on us: how far what a run has computed lies from our stored results."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from polyprobe.io.files import read_json
from polyprobe.jobs import stored_results
from polyprobe.jobs.store import MANIFEST

HEADING = (
    "These jobs were computed here, and have a stored result too. A job's distance is the most by "
    "which any of its numbers differs from the stored one; scores run from 0 to 1."
)


def distances(folder: Path) -> pd.DataFrame:
    """A row for each kind of job that a run's folder has in common with the stored results."""
    rows = []
    for key, entry in stored_results.index()["jobs"].items():
        kind = entry["job"].split()[0]
        unit = folder / "units" / kind / key
        with suppress(OSError, ValueError):  # most have not been computed here
            if read_json(unit / MANIFEST).get("version", 1) == entry["version"]:
                files = stored_results.file(kind, key), unit / stored_results.FILES[kind]
                rows.append((kind, stored_results.difference(*files)))
    by_kind = pd.DataFrame(rows, columns=["kind", "distance"]).groupby("kind", as_index=False)
    return by_kind["distance"].agg(jobs="size", median="median", largest="max")
