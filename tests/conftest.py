import gc
import io
import os
import shutil
import string
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import answers
import jupytext
import pandas as pd
import pytest
import torch
from huggingface_hub import constants
from hypothesis import settings
from papermill.cli import papermill as papermill_command
from transformers import BertConfig, BertModel, BertTokenizer

from polyprobe import cli, pretrained
from polyprobe.book import Chapter
from polyprobe.book.contents import CHAPTERS
from polyprobe.corpora.grammar import write_language
from polyprobe.devices import keep_freed_memory
from polyprobe.errors import Unavailable
from polyprobe.experiments.reported import MAIN_METRIC, reported_scores
from polyprobe.io import sources
from polyprobe.names import name
from polyprobe.run import Run
from polyprobe.running.executing import START_UP
from polyprobe.start_up import GC_THRESHOLD
from polyprobe.stats.r_session import _search_path, r_problem

ROOT = Path(__file__).parents[1]
gc.set_threshold(GC_THRESHOLD)
keep_freed_memory()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A study of positions that takes seconds.
TINY = """
disambiguation: null
positions:
  languages: {fixed-case: null, free-nocase: null}
  encodings: [none, relative]
  seeds: [1]
  sweep: []
  model: {layers: 1, width: 16, heads: 2}
  pretraining: {steps: 20, evaluate_every: 10}
  finetuning:
    ud: {epochs: 1, max_train: 50, max_dev: 10, max_test: 20}
    ner: {epochs: 1, max_train: 50, max_dev: 10, max_test: 20}
    topic: {epochs: 1, max_train: 50, max_dev: 10, max_test: 20}
  minimal_pairs: {max_pairs: 5}
  probe_sentences: 60
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `-n`, tests that share a whole run go to one process, so that it is made once."""
    for item in items:
        for run in {"demo", "published", "real"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(run))


def lacking(reason):
    """Skip, with the reason. CI has everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextmanager
def needing_downloads():
    try:
        yield
    except Unavailable as error:
        lacking(str(error))


def real_file(name):
    with needing_downloads():
        return sources.locate(f"source:{name}")[0]


def real_model(name):
    with needing_downloads():
        pretrained.revision(name)
    return name


def polyprobe(*arguments, **options):
    command = [sys.executable, "-m", "polyprobe", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def polyprobe_here(*arguments):
    """The same in this process, which spares the start of Python and torch."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = cli.main(list(map(str, arguments)))
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def papermill(folder, notebook, *options):
    """papermill's own command, in this process. It writes `folder`/out.ipynb."""
    with chdir(folder):
        arguments = [str(notebook), "out.ipynb", "--no-request-save-on-cell-execute", *options]
        papermill_command.main(arguments, standalone_mode=False)


def plain_r(folder, frame, script):
    """What an R of its own prints. The frame is `d` there, with its texts as factors."""
    frame.to_csv(folder / "d.csv", index=False)
    write(folder / "plain.R", f'd <- read.csv("d.csv", stringsAsFactors = TRUE)\n{script}')
    command = ["Rscript", "--vanilla", "plain.R"]
    return subprocess.check_output(command, cwd=folder, env={"PATH": _search_path()}, text=True)


def use_as_hub(monkeypatch, server, cache):
    """Send the hub's requests to a test's own server, and keep its downloads in `cache`."""
    address = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def make_pairs(word, *sentences, cues=("", "")):
    """Each sentence paired with the first."""
    rows = [(word, sentences[0], other, float(i), *cues) for i, other in enumerate(sentences[1:])]
    return pd.DataFrame(
        rows, columns=["word", "sentence1", "sentence2", "relatedness", "cue1", "cue2"]
    )


def assert_table6_holds(figures, scores):
    """Look each cell up by its labels: pandas' unstack(sort=False) can put them in wrong rows."""
    shown = pd.read_csv(figures / "p_table6_scores.csv", dtype=str)
    shown = shown.replace({"source": {"stored": "measured"}})
    shown = shown.set_index(["language", "source", "encoding"])
    expected = {
        (row.language, "paper", row.encoding, row.task): row.value
        for row in reported_scores().itertuples()
        if row.language in set(scores.language)
    }
    for (code, encoding, task, metric), rows in scores.groupby(
        ["language", "encoding", "task", "metric"]
    ):
        if metric == MAIN_METRIC[task]:
            expected[code, "measured", encoding, task] = rows.value.mean()
    assert len(expected) == (shown.drop(columns="profile") != "–").sum().sum()
    for (code, source, encoding, task), value in expected.items():
        cell = shown.loc[(name(code), source, encoding), name(task)]
        assert float(cell.split()[0]) == pytest.approx(value, abs=0.0051), (code, encoding, task)


@pytest.fixture(scope="session", autouse=True)
def languages_generated_once(tmp_path_factory):
    """Every new run folder would generate them again."""

    @cache
    def written(grammar):
        write_language(grammar, folder := tmp_path_factory.mktemp("language"))
        return folder

    def copy(grammar, folder):
        shutil.copytree(written(grammar), folder, dirs_exist_ok=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("polyprobe.experiments.languages.write_language", copy)
        yield


@pytest.fixture(scope="session", autouse=True)
def plain_kernels(tmp_path_factory):
    """papermill's kernels start as those of `polyprobe run` do, and without the user's IPython."""
    folder = tmp_path_factory.mktemp("ipython")
    (startup := folder / "profile_default" / "startup").mkdir(parents=True)
    write(startup / "start.py", "\n".join(START_UP))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        yield


@pytest.fixture
def one_worker(monkeypatch):
    """For a few jobs in a kernel, a second worker costs more to start than it saves."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(scope="session")
def r():
    if problem := r_problem():
        lacking(problem)


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """An untrained, uncased BERT that knows a few words and spells out the rest."""
    folder = tmp_path_factory.mktemp("tiny-bert")
    words = (
        "the a bank river by lamb chased bat bats fly well known papa de mi la 银 行 我 去".split()
    )
    letters = [*string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase), *'.,-"[]']
    vocabulary = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *letters])
    BertTokenizer(vocab={piece: i for i, piece in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=24,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=64,
        initializer_range=0.3,
    )
    BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def answered(tmp_path_factory):
    """The folder in which the demo's notebooks say how their exercises' answers fared."""
    return tmp_path_factory.mktemp("answers")


@pytest.fixture(scope="session")
def demo(tmp_path_factory, r, answered):
    """The folder of a whole demo run, made as a user without the mirror would."""
    for model in ("distilbert/distilbert-base-uncased", "google-bert/bert-base-cased"):
        real_model(model)
    place = tmp_path_factory.mktemp("demo")
    environment = os.environ | {"POLYPROBE_MIRROR": "", "POLYPROBE_CACHE": str(place / "cache")}
    notebooks = {number: jupytext.read(part.source) for number, part in CHAPTERS.items()}
    done = polyprobe("run", cwd=place, env=environment | answers.environment(answered, notebooks))
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"Report: {place / 'runs/demo/report.html'}\n")
    assert [path.name for path in place.iterdir()] == ["runs"]  # and no data set was downloaded
    return place / "runs" / "demo"


@pytest.fixture
def in_process(monkeypatch):
    """Jobs are computed in the test's own process, which spares a worker's start."""

    def execute(store, jobs):
        yield from ((job, store.compute(job)) for job in jobs)

    monkeypatch.setattr("polyprobe.jobs.local.execute", execute)


def chapter(folder, name, text=TINY, language=None):
    """A notebook's view of the run that `open_run` gives."""
    return Chapter(name, str(write(folder / "p.yml", text)), language, str(folder / "run"))


def open_run(folder, text=TINY, out="run"):
    return Run(str(write(folder / "p.yml", text)), out=str(folder / out))
