"""Record a release. With its `lib` on PYTHONPATH: `python tests/release/record.py NAME.tar.xz`.

The archive holds a small run of both studies, a training that was left half done, and
`recorded.json`. The stimuli are the demo's, which are model-labelled.
"""

import json
import os
import shutil
import string
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import observe
import torch
from transformers import BertConfig, BertModel, BertTokenizer

import polyprobe as pp
from polyprobe.book.contents import choose, list_jobs
from polyprobe.io import sources
from polyprobe.jobs.job import with_needs
from polyprobe.positions.training import Trainer
from polyprobe.run import Run

PROFILE = """
disambiguation:
  stimuli: {en: ../pairs.csv}
  models: [{name: mono, language: en, sibling: multi}, {name: multi, multilingual: true}]
positions:
  languages:
    {fixed-case: null, fixed-nocase: null, free-case: null, free-nocase: null,
     toy: {generated: {freedom: 0.3, case: 0.5}}}
  encodings: [none, absolute, relative, zeroed]
  seeds: [1]
  sweep: []
  model: {layers: 1, width: 16, heads: 2, dropout: 0.1}
  pretraining: {steps: 20, evaluate_every: 10}
  finetuning:
    ud: {epochs: 2, max_train: 50, max_dev: 10, max_test: 20}
    ner: {epochs: 1, max_train: 50, max_dev: 10, max_test: 20}
    topic: {epochs: 1, max_train: 50, max_dev: 10, max_test: 20}
  minimal_pairs: {max_pairs: 5}
  probe_sentences: 60
  replications: {seeds: [1]}
  tradeoff: {train: 40, test: 20, epochs: 1}
add_notebooks: [mine.py]
execution: {checkpoint_seconds: 0, device: cpu, workers: 1}
"""
OWN_NOTEBOOK = """# %%
from matplotlib.figure import Figure

from polyprobe.book import Chapter

run = Chapter("mine")
best = run.read("best_r2")
run.write("best_r2", best.assign(optimism=best.r2 - best.cross_validated))
layers = run.write("my_layers", run.measure()[["language", "model", "layer", "r2"]])
figure = Figure((1, 1))
figure.subplots().plot(layers.r2)
run.figure("my_figure", figure, "The R² of each layer of both models.", data=layers)
"""


def save_bert(folder, words):
    letters = [*string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase), "."]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *letters])
    BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder)
    torch.manual_seed(len(pieces))
    size = {"num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 64}
    config = BertConfig(
        vocab_size=len(pieces), hidden_size=16, intermediate_size=16, initializer_range=0.3, **size
    )
    BertModel(config).save_pretrained(folder)


def interrupt(run, unit, step):
    """Leave in `halfway/` what a job leaves when it is killed at this step."""
    halfway, update = Run(run.source, out="halfway"), Trainer.update

    def until_killed(trainer, losses):
        if trainer.step == step:
            raise SystemExit
        update(trainer, losses)

    for need in with_needs(unit.needs):
        halfway.store.compute(need)
    with mock.patch.object(Trainer, "update", until_killed), suppress(SystemExit):
        halfway.store.compute(unit)


def keys(profile):
    run = Run(profile, out="scratch")
    return {str(u): u.key for u in list_jobs(run, choose("07,08"))}


def main(archive):
    pairs = pp.read_pairs("demo-en").head(24)
    pairs.to_csv("pairs.csv", index=False)
    words = sorted(
        set(" ".join([*pairs.sentence1, *pairs.sentence2]).lower().replace(".", "").split())
    )
    save_bert("mono", words)
    save_bert("multi", [w for w in words if w not in {pairs.word[0], *pairs.cue1}])
    Path("profile").mkdir()
    Path("profile/small.yml").write_text(PROFILE)
    Path("profile/mine.py").write_text(OWN_NOTEBOOK, encoding="utf-8")
    command = [sys.executable, "-m", "polyprobe", "run", "profile/small.yml", "--out", "run"]
    subprocess.run(command, check=True)
    run = Run("profile/small.yml", out="run")
    plan = run.language("toy")
    interrupt(run, plan.model("relative"), 13)
    interrupt(run, plan.finetuning("none", "ud", 1), 4)
    model = f"run/units/pretrain/{plan.model('relative').key}"
    with mock.patch.object(sources, "_hub_revision", lambda repository: "main"):
        every_key = {name: keys(name) for name in ("demo", "laptop", "paper")}
    recorded = {
        "model": model,
        "keys": every_key,
        "profiles": {
            name: Run(name).profile.model_dump(mode="json", by_alias=True) for name in every_key
        },
        "signatures": observe.signatures(),
        "first_study": observe.first_study(),
        "second_study": observe.second_study(model),
        "fits": observe.fits(),
        "commands": observe.commands(),
        "listings": observe.listings(),
    }
    Path("recorded.json").write_text(json.dumps(recorded))
    for bulky in "scratch run/notebooks run/committed-book run/logs halfway/logs".split():
        shutil.rmtree(bulky, ignore_errors=True)
    for figure in set(Path("run/figures").iterdir()) - set(Path("run/figures").glob("my_*")):
        figure.unlink()
    Path("run/report.html").unlink()
    provenance = Path("run/provenance.json")
    provenance.write_text(provenance.read_text().replace(os.getcwd(), "."))
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(Path().iterdir()):
            tar.add(path, filter=lambda member: member.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(target)
