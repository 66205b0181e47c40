"""A run's models and data, sorted by how each is credited, and named without a user's paths."""

import re
from collections import defaultdict
from pathlib import PurePath, PureWindowsPath
from typing import NamedTuple

from polyprobe.disambiguation.stimuli import DATASETS
from polyprobe.experiments.steps import Row
from polyprobe.io import sources
from polyprobe.methods.citations import DATA_SETS, SAME_DATA, Credit, key_for_model
from polyprobe.methods.usage import Usage
from polyprobe.profile import declared_models

GENERATED = re.compile(r"[/\\]generated[/\\][0-9a-f]{16}[/\\][^/\\]+$")
WITH_LANGUAGES = ("typology", "losses", "scores", "probing", "treebanks", "tradeoff", "word_parser")


class Data(NamedTuple):
    public: list[tuple[str, Credit | None, list[str]]]  # a name, its credit, and its repositories
    own: list[tuple[str, list[str], Row | None]]  # a file, its checksums, and its entry as stimuli
    demo: list[str]  # the languages of the demo's stimuli
    grammars: Row  # the generated languages, by their codes
    has_generated: bool


def as_code(text: object) -> str:
    """For Markdown. Nothing in it can end the span, and it is pasted without backslashes."""
    words = " ".join(str(text).split())
    if "`" not in words:
        return f"`{words}`"
    fence = "`" * (max(map(len, re.findall("`+", words))) + 1)
    return f"{fence} {words} {fence}"


def model_name(reference: str) -> str:
    """A hub name without its revision, or a folder without the path to it, on any system."""
    path = PureWindowsPath(reference)
    return as_code(path.name if path.anchor else reference.partition("@")[0])


def published_keys(labels: list[str]) -> list[str]:
    """What to cite for the models that the authors measured."""
    theirs = [hub for hub, model in declared_models().items() if model["label"] in labels]
    return list(dict.fromkeys(filter(None, map(key_for_model, theirs))))


def data_of(run: Usage) -> Data:
    natural = run.setting("disambiguation", "natural_text", "languages") or {}
    every = [language["stimuli"] for language in natural.values()]
    every += (run.setting("disambiguation", "stimuli") or {}).values()
    stimuli = {each["file"]: each for each in every if each}
    public: dict[str, list[str]] = defaultdict(list)
    own = []
    demo = []
    for reference, fingerprint in sorted(run.data.items()):
        if reference.startswith(f"{sources.PINNED}published/") or GENERATED.search(reference):
            continue  # each has a paragraph of its own
        if reference in ("demo-en", "demo-es"):
            demo.append(reference.removeprefix("demo-"))
        elif reference in DATASETS or reference.startswith((sources.PINNED, sources.HUB)):
            data_set, origins = _public(reference, fingerprint)
            public[SAME_DATA.get(data_set, data_set)] += origins
        else:
            checksums = re.findall(r"sha256:(\w{16})", fingerprint)
            own.append((PurePath(reference).name, checksums, stimuli.get(reference)))
    grammars = {
        code: grammar
        for code in run.values("language", *WITH_LANGUAGES)
        for part in (["languages"], ["tradeoff", "treebanks"])
        if (grammar := run.setting("positions", *part, code, "generated"))
    }
    credits = [(name, DATA_SETS.get(name), origins) for name, origins in public.items()]
    return Data(credits, own, demo, grammars, bool(grammars) or run.has("sweep"))


def _public(reference: str, fingerprint: str) -> tuple[str, list[str]]:
    """The data set that a reference belongs to, and the repositories that it came from."""
    if reference.startswith(sources.HUB):
        repository = "/".join(reference.removeprefix(sources.HUB).split("/")[:2])
        revision = fingerprint.partition("@")[2].partition("/")[0]
        return repository, [f"{as_code(repository)} (revision {as_code(revision)})"]
    wanted = reference.removeprefix(sources.PINNED).replace("comedi-", "comedi/")
    files = [file for file in sources.catalogue() if f"{file.name}/".startswith(f"{wanted}/")]
    data_set = wanted.partition("/")[0]
    if data_set == "ud":  # the release's number pins them all
        return data_set, [as_code(file.repository.partition("/")[2]) for file in files]
    return data_set, [f"`{file.repository}` (commit `{file.commit[:10]}`)" for file in files]
