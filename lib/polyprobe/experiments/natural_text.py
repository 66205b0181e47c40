"""Is there a penalty in natural text? Each language's own model against a multilingual one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyprobe.disambiguation.datasets import sample_uses
from polyprobe.disambiguation.stimuli import require_estimable
from polyprobe.experiments.entries import as_input, dataset, measure_pairs, read_stimuli
from polyprobe.experiments.steps import Row, Step, listing
from polyprobe.experiments.workspace import Workspace
from polyprobe.io.files import read_json
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import LIGHT, RESULT, Input, stored
from polyprobe.jobs.store import reading
from polyprobe.profile import NaturalText, Stimuli, validated
from polyprobe.stats.resampling import best_r2, r2_by_layer, was_read, with_interval

NATURAL_TEXT = (
    "source stimuli language model sibling r2 sibling_r2 estimate low high pairs words uses "
    "target_tokens sibling_target_tokens cut_alike layer sibling_layer"
)


@stored("natural", version=3, optional=True)
def measure_uses(
    folder: Path,
    model: Input,
    stimuli: Input,
    max_uses: int | None = None,
    readout: str = "auto",
    precision: str = "fp32",
    window: int | None = None,
    *,
    execution: Execution,
) -> Row:
    """Natural text has too many vectors to keep. Its folder holds none of the text either."""
    with reading():
        pairs, data_notes = read_stimuli(stimuli)
        pairs = sample_uses(pairs, max_uses) if max_uses else pairs
        require_estimable(pairs)
    measured = measure_pairs(model, pairs, None, readout, precision, window, execution)
    pd.DataFrame(dict(pairs[["word", "relatedness"]])).to_parquet(folder / "ratings.parquet")
    measured.distances.to_parquet(folder / "distances.parquet")
    tokens = measured.tokens["target_tokens"].tolist()
    return {"target_tokens": tokens, "notes": measured.notes, "data_notes": data_notes}


@stored("natural_gap", demand=LIGHT)
def compare_uses(folder: Path, own: Path, sibling: Path) -> Row:
    """The gap between two models. It holds no ratings, so the project can store it."""
    pairs = pd.read_parquet(own / "ratings.parquet")
    sides = {"": own, "sibling_": sibling}
    tables = {prefix: pd.read_parquet(side / "distances.parquet") for prefix, side in sides.items()}
    kept = was_read(*tables.values())
    row = {}
    best = []
    tokens = []
    for prefix, side in sides.items():
        measured = read_json(side / RESULT)
        best.append(best_r2(tables[prefix], pairs, kept))
        tokens.append(np.array(measured["target_tokens"]))
        row[f"{prefix}r2"] = best[-1][0]
        row[f"{prefix}target_tokens"] = tokens[-1].mean()
        row[f"{prefix}layer"] = int(r2_by_layer(tables[prefix], pairs)["r2"].fillna(0).argmax())
        row[f"{prefix}notes"] = measured["notes"]
    row |= {"pairs": int(kept.sum()), "words": pairs["word"].nunique(), "uses": len(tokens[0])}
    row |= {"cut_alike": np.mean(tokens[0] == tokens[1]), "data_notes": measured["data_notes"]}
    return row | with_interval(best[0] - best[1])


@listing
def natural_text_jobs(run: Workspace, languages: Mapping[str, Any] | None = None) -> list[Step]:
    """For each language that has both its own model and the multilingual one."""
    settings = run.natural_text
    steps = []
    given = {"languages": run.natural_languages if languages is None else languages}
    for code, language in validated(NaturalText, given, run.here).languages.items():
        rated = language.stimuli or Stimuli(file=f"comedi-{code}")
        both = [(m, run.weights(m.name)) for m in (language.model, settings.multilingual)]
        if not all(weights for _, weights in both):
            continue
        sides = []
        for model, weights in both:
            precision = (model if "precision" in model.model_fields_set else settings).precision
            how = (settings.max_uses, model.readout, precision, rated.window or settings.window)
            sides.append(measure_uses(f"{model.label} {code}", weights, as_input(rated), *how))
        labels = {"source": "measured", "stimuli": dataset(rated).title, "language": code}
        labels |= {"model": language.model.label, "sibling": settings.multilingual.label}
        steps.append(Step(labels, compare_uses(code, *sides)))
    return steps


def compare_on_natural_text(
    run: Workspace, languages: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Each language's gap in best R². `languages` maps a code to its own model, as in a profile."""
    if not languages and not run.profile.languages("natural_text"):
        why = "It needs a data set to be downloaded, and this profile asks for none."
        run.skip("natural text", why)
    rows = []
    for labels, job in run.finish(natural_text_jobs(run, languages)):
        rows.append(row := labels | run.store.result(job))
        where = f"{row['stimuli']} ({row['language']})"
        about = {
            "data_notes": where,
            "notes": f"{row['model']} on {where}",
            "sibling_notes": f"{row['sibling']} on {where}",
        }
        for key, what in about.items():
            for note in row[key]:
                run.note(what, note)
    return pd.DataFrame(rows, columns=NATURAL_TEXT.split())
