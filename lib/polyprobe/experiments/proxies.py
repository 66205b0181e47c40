"""How do the languages differ? Proxies for morphology and for freedom of word order."""

import pandas as pd

from polyprobe.experiments import training
from polyprobe.experiments.languages import languages_of
from polyprobe.experiments.steps import Names, Step, listing, several
from polyprobe.experiments.training import read_task
from polyprobe.experiments.workspace import Workspace
from polyprobe.typology import subword_measures


@listing
def typology_jobs(run: Workspace, languages: Names = None) -> list[Step]:
    steps = []
    for each in languages_of(run, several(languages, run.pretrained_languages)):
        lines = each.settings.corpus.typology_lines
        job = training.typology(each.code, each.text, each.tokens, lines, each.trees)
        steps.append(Step({"language": each.code}, job))
    return steps


@listing
def parallel_texts(run: Workspace, languages: Names = None) -> list[Step]:
    """SIB-200 has the same sentences in every language, and generated ones have equally many."""
    return [
        Step({"language": each.code, "files": files}, None)
        for each in languages_of(run, languages)
        if (files := each.task_files.get("topic"))
        and ("sib200" in files["test"].reference or run.settings.languages[each.code].generated)
    ]


def typology(run: Workspace, languages: Names = None) -> pd.DataFrame:
    rows = run.frame(typology_jobs(run, languages), list, "language measure value low high")
    return rows[rows["measure"] != "token_order"]  # which earlier releases stored


def type_token_ratio(run: Workspace, languages: Names = None) -> pd.DataFrame:
    """Ghosh et al.'s proxy, for the languages that have a parallel text."""
    rows = []
    for labels, _ in parallel_texts(run, languages):
        texts = [row.text for file in labels["files"].values() for row in read_task("topic", file)]
        rows.append((labels["language"], "ttr", subword_measures.type_token_ratio(texts)))
    return pd.DataFrame(rows, columns=["language", "measure", "value"])
