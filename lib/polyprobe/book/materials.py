"""The sentences of methods.md on a run's pretrained models and its data."""

import re
from collections import defaultdict
from pathlib import PurePath

from polyprobe.book.citations import DATA_SETS, SAME_DATA, Citations, key_for_model
from polyprobe.book.usage import Usage
from polyprobe.book.wording import as_text, counted, listed
from polyprobe.disambiguation.stimuli import DATASETS
from polyprobe.io import sources
from polyprobe.names import name
from polyprobe.profile import declared_models

SUPPLY = "**You must supply its citation.**"
COMMIT = re.compile(r"[0-9a-f]{40}")
GENERATED = re.compile(r"/generated/[0-9a-f]{16}/[^/]+$")
DEMO = {"demo-en": "English", "demo-es": "Spanish"}
WITH_LANGUAGES = ("typology", "losses", "scores", "probing", "treebanks", "tradeoff", "word_parser")


def as_code(text: object) -> str:
    """For Markdown. Nothing in it can end the span, and it is pasted without backslashes."""
    words = " ".join(str(text).split())
    if "`" not in words:
        return f"`{words}`"
    fence = "`" * (max(map(len, re.findall("`+", words))) + 1)
    return f"{fence} {words} {fence}"


def model_name(reference: object) -> str:
    """A hub name without its revision, or a folder without the path to it."""
    path = PurePath(str(reference))
    return as_code(path.name if path.is_absolute() else str(reference).partition("@")[0])


def language_names(codes: list[str]) -> str:
    return listed(as_text(name(code)) for code in codes)


def describe_models(run: Usage, cite: Citations) -> list[str]:
    paragraphs = []
    if run.models:
        paragraphs.append(f"We used {counted(len(run.models), 'existing model')}:")
        items = [_model(*model, cite) for model in sorted(run.models.items())]
        paragraphs.append("\n".join(f"- {item}" for item in items))
    if run.measured("best_r2"):
        best = run.table("best_r2")
        published = list(best["model"][best["source"] == "published"].unique())
        if published:
            paragraphs.append(_published(published, cite))
    return paragraphs


def _model(reference: str, revision: str, cite: Citations) -> str:
    if not COMMIT.fullmatch(revision):
        folder = as_code(PurePath(reference).name)
        return f"{folder}, a local folder with the checksum {as_code(revision)}. {SUPPLY}"
    where = f"from the Hugging Face hub at revision {as_code(revision)}"
    if key := key_for_model(reference.partition("@")[0]):
        return f"{model_name(reference)} {cite(key)}, {where}."
    return f"{model_name(reference)}, {where}. {SUPPLY}"


def _published(labels: list[str], cite: Citations) -> str:
    theirs = [hub for hub, model in declared_models().items() if model["label"] in labels]
    keys = dict.fromkeys(filter(None, map(key_for_model, theirs)))
    return (
        f"We reanalysed the measurements that {cite.in_text('trott2026capacity')} published for "
        f"{counted(len(labels), 'model')}: {listed(map(as_text, labels))} {cite(*keys)}."
    )


def describe_data(run: Usage, cite: Citations) -> list[str]:
    public: dict[str, list[str]] = defaultdict(list)  # where each data set came from
    demo = []
    own = []
    for reference, fingerprint in sorted(run.data.items()):
        if reference.startswith(f"{sources.PINNED}published/") or GENERATED.search(reference):
            continue  # each has a paragraph of its own
        if reference in DEMO:
            demo.append(DEMO[reference])
        elif reference in DATASETS or reference.startswith((sources.PINNED, sources.HUB)):
            data_set, origins = _public(reference, fingerprint)
            public[SAME_DATA.get(data_set, data_set)] += origins
        else:
            own.append(_own_file(run, reference, fingerprint))

    items = [_credit(data_set, origins, cite) for data_set, origins in public.items()] + own
    paragraphs = []
    if items:
        paragraphs += ["We used these data:", "\n".join(f"- {item}" for item in items)]
    if demo:
        paragraphs.append(
            f"We used polyprobe's demo stimuli in {listed(demo)}. They are model-labelled: a "
            "language model wrote the sentences and the ratings, and no person has checked them. "
            "They illustrate the method, and are no evidence about human judgement."
        )
    return paragraphs + _generated(run)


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


def _credit(data_set: str, origins: list[str], cite: Citations) -> str:
    source = f" We took it from {listed(dict.fromkeys(origins))}." if origins else ""
    if data_set not in DATA_SETS:
        return f"The data set {as_code(data_set)}.{source} {SUPPLY}"
    title, what, keys = DATA_SETS[data_set]
    return f"{title} {cite(*keys.split())}: {what}.{source}"


def _own_file(run: Usage, reference: str, fingerprint: str) -> str:
    sentence = f"{as_code(PurePath(reference).name)}, a local file"
    checksums = re.findall(r"sha256:(\w{16})", fingerprint)
    if len(checksums) == 1:
        sentence += f" whose SHA-256 checksum starts with `{checksums[0]}`"
    elif checksums:
        sentence = f"{as_code(PurePath(reference).name)}, a set of {len(checksums)} local files"

    natural = run.setting("disambiguation", "natural_text", "languages") or {}
    every = [language["stimuli"] for language in natural.values()]
    every += (run.setting("disambiguation", "stimuli") or {}).values()
    stimuli = next((each for each in every if each and each["file"] == reference), None)
    if not stimuli:
        return f"{sentence}. **You must supply its citation, and say who made any labels in it.**"
    if raters := stimuli.get("rated_by"):
        return f"{sentence}, with pairs of sentences rated by {as_text(raters)}. {SUPPLY}"
    return (
        f"{sentence}, with rated pairs of sentences. "
        "**You must supply its citation, and say who rated it.**"
    )


def _generated(run: Usage) -> list[str]:
    grammars = {}
    for code in run.values("language", *WITH_LANGUAGES):
        grammar = run.setting("positions", "languages", code, "generated")
        grammar = grammar or run.setting("positions", "tradeoff", "treebanks", code, "generated")
        if grammar:
            grammars[code] = f"freedom {grammar['freedom']:g}, case {grammar['case']:g}"
    if not (grammars or run.measured("sweep") or any(map(GENERATED.search, run.data))):
        return []
    paragraph = (
        "We generated artificial languages with polyprobe's grammar, which also gave their labels. "
        "A language's *freedom* is the share of its sentences whose phrases and words are "
        "shuffled, and its *case* is the share of its noun phrases that carry a case suffix. Case "
        "and word order trade off in them by construction, so they are no evidence about natural "
        "languages."
    )
    if grammars:
        each = listed(f"{as_code(code)} ({dials})" for code, dials in grammars.items())
        paragraph += f" We used {each}."
    return [paragraph]
