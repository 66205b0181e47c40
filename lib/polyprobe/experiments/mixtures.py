"""One model of several languages, in the shares that a profile names."""

from pathlib import Path

import pandas as pd

from polyprobe.errors import require_one_of
from polyprobe.experiments.languages import language
from polyprobe.experiments.sharing import pretrain_on_texts, train_vocabulary
from polyprobe.experiments.steps import Names, Row, Step, listing, several
from polyprobe.experiments.training import save_model
from polyprobe.experiments.workspace import Workspace
from polyprobe.jobs.execution import Execution
from polyprobe.jobs.job import Demand, stored
from polyprobe.positions import subwords
from polyprobe.positions.edits import edited
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.settings import Architecture, Pretraining

MIXTURES = "mixture encoding language loss loss_per_character"


@stored("mixture", demand=Demand())
def pretrain_mixture(
    folder: Path,
    texts: list[Path],
    shares: list[float],
    vocabulary: Path,
    encoding: str,
    size: Architecture,
    settings: Pretraining,
    code: str = "",  # the checksum of an encoding that is new or edited
    *,
    execution: Execution,
) -> list[Row]:
    """The folder becomes one model of all the texts, as transformers saves it."""
    from polyprobe.positions.pretraining import new_model

    tokenizer = subwords.read_tokenizer(vocabulary)
    model = new_model(size, encoding, tokenizer.get_vocab_size(), settings.seed, settings.start)
    losses = pretrain_on_texts(
        folder, [(model, tokenizer)] * len(texts), texts, shares, settings, execution
    )
    save_model(folder, model, vocabulary)
    return losses


@listing
def mixture_jobs(run: Workspace, mixtures: Names = None) -> list[Step]:
    steps = []
    every = getattr(run.profile.positions, "mixtures", {})
    for name in several(mixtures, [name for name in every if every[name].keys() & run.languages]):
        require_one_of("mixture", name, every)
        shares = list(every[name].values())
        corpus = run.settings.corpus
        texts = [language(run, code).text for code in every[name]]
        vocabulary = train_vocabulary(name, texts, corpus.vocabulary, shares)
        for encoding in [e for e in run.encodings if e != "zeroed"]:
            how = (run.settings.model, run.settings.pretraining, edited(ENCODINGS[encoding]))
            job = pretrain_mixture(f"{name} {encoding}", texts, shares, vocabulary, encoding, *how)
            steps.append(Step({"mixture": name, "encoding": encoding}, job))
    return steps


def pretrain_mixtures(run: Workspace, mixtures: Names = None) -> pd.DataFrame:
    """Each language's held-out loss, under a model of several."""
    rows = [
        labels | {"language": code} | losses
        for labels, job in run.finish(mixture_jobs(run, mixtures))
        for code, losses in zip(
            run.settings.mixtures[labels["mixture"]], run.store.result(job), strict=True
        )
        if code in run.languages
    ]
    return pd.DataFrame(rows, columns=MIXTURES.split())
