"""How much is luck? Pretrain again, from another seed or another start."""

import pandas as pd

from polyprobe.experiments.languages import (
    checked_seeds,
    finetuning_steps,
    languages_of,
    trained_encodings,
)
from polyprobe.experiments.scores import score_rows
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.workspace import Workspace

REPLICATES = "language encoding start pretraining_seed task seed metric value"


@listing
def replication_jobs(
    run: Workspace, languages: Names = None, seeds: Numbers = None, starts: Names = None
) -> list[Step]:
    if not (codes := several(languages, run.replicated)):
        return []
    again = run.settings.replications
    recipe = run.settings.pretraining
    variants = [
        (recipe.start, s) for s in [recipe.seed, *checked_seeds(several(seeds, again.seeds))]
    ]
    variants += [(start, recipe.seed) for start in several(starts, again.starts)]
    steps = []
    encodings = trained_encodings(run, None)
    for each in languages_of(run, codes):
        for start, seed in dict.fromkeys(variants):
            varied = each.varied(start, seed)
            about = {"language": each.code, "start": start, "pretraining_seed": seed}
            for encoding in encodings:
                labels = {"encoding": encoding, "task": "pretraining", "seed": seed}
                steps.append(Step(about | labels, varied.model(encoding)))
            for labels, job in finetuning_steps(run, varied, "ud", encodings, None):
                steps.append(Step(about | labels, job))
    return steps


def replicate(
    run: Workspace, languages: Names = None, seeds: Numbers = None, starts: Names = None
) -> pd.DataFrame:
    """The last loss and the parser's scores: as they are, and from each other seed or start."""

    def rows(result: Row | list[Row]) -> list[Row]:
        return [{"metric": "loss"} | result[-1]] if isinstance(result, list) else score_rows(result)

    return run.frame(replication_jobs(run, languages, seeds, starts), rows, REPLICATES)
