"""One language of the second study, and the chain of jobs from its text to its models."""

import codecs
import copy
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from numbers import Integral
from pathlib import Path

import pandas as pd

from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.corpora.text import is_numbered, most_lines
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments import training
from polyprobe.experiments.steps import Names, Numbers, Row, Step, listing, several
from polyprobe.experiments.training import SPLITS, read_splits, read_task
from polyprobe.experiments.workspace import Workspace
from polyprobe.io import sources
from polyprobe.io.files import digest, write_json
from polyprobe.jobs.job import FORMAT, Input, Job, describe
from polyprobe.jobs.store import locked
from polyprobe.positions.edits import edited
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.settings import Finetuning, Start
from polyprobe.positions.tasks import FINETUNED, TASKS
from polyprobe.profile import Language, Positions, load_profile

CONTROLS = "language task metric control name seed value items"


class LanguageJobs:
    """One language's jobs: text, then tokens, then a model for each encoding, then its tasks."""

    def __init__(self, code: str, language: Language, settings: Positions, root: Path) -> None:
        self.code = code
        self.settings = settings
        self.recipe = settings.pretraining
        self._trained = True
        self._variant = ""
        language = write_generated(language.generated, root) if language.generated else language

        def named(reference: str) -> Input:
            charset = _charset(reference, language.charset)
            return Input(reference, sources.fingerprint(reference), charset)

        self.task_files = {
            task: {split: named(reference) for split, reference in splits if reference}
            for task in FINETUNED
            if (splits := getattr(language, task))
        }
        self.trees = self.task_files.get("ud")
        main = language.minimal_pairs
        self.pair_sets: dict[str, Input | Job] = {}
        # Without a text, the treebank's training sentences are the text, and so give no pairs.
        from_treebank = bool(language.ud and settings.encodings and not language.text)
        texts = [language.ud.train] if from_treebank else language.text
        for_pairs = {
            split: file
            for split, file in (self.trees or {}).items()
            if not (from_treebank and split == "train")
        }
        if main == "generated" and self.trees:
            self.pair_sets[main] = training.generated_pairs(code, for_pairs)
        elif main and main != "generated":
            name = main.removeprefix(sources.PINNED) if ":" in main else Path(main).name
            self.pair_sets[name] = named(main)
        self.main_pairs = next(iter(self.pair_sets), None)  # the set that the scores are from
        self.pair_sets |= {name: named(file) for name, file in language.other_pairs.items()}

        tests = [(task, files["test"]) for task, files in self.task_files.items()]
        tests += [("minimal_pairs", f) for f in self.pair_sets.values() if isinstance(f, Input)]
        tests += [("ud", file) for file in for_pairs.values() if main == "generated"]
        corpus = settings.corpus
        files = [named(reference) for reference in texts]
        without = tuple(dict.fromkeys(tests)) if corpus.hold_out_tests else ()
        limit = corpus.max_lines
        may_share = corpus.share_lines and len(files) > 1
        # Where every line fits there is nothing to share, and the text keeps its key.
        shared = may_share and sum(most_lines(name, limit) for name in language.text) > limit
        is_new = not corpus.keep_old_text and not from_treebank and _was_misread(files, without)
        self.text = training.split_text(
            code, files, limit, corpus.validation_lines, without, shared, from_treebank, 1 + is_new
        )
        self.tokens = training.tokenize_text(
            code, self.text, corpus.vocabulary, settings.model.max_length
        )

    def varied(self, start: Start, seed: int) -> "LanguageJobs":
        """The same language, pretrained from another start or seed."""
        require_one_of("start", start, ("random", "local"))
        other = copy.copy(self)
        other.recipe = replace(self.recipe, start=start, seed=seed)
        other._variant = "" if other.recipe == self.recipe else f" ({start} start {seed})"
        return other

    def untrained(self) -> "LanguageJobs":
        """The same language and the same first weights, with no pretraining."""
        other = copy.copy(self)
        other._trained = False
        other._variant = " (untrained)"
        return other

    def model(self, encoding: str) -> Job:
        # Where a start changes nothing, one model serves for both.
        start = self.recipe.start if ENCODINGS[encoding].has_local_start else "random"
        title = f"{self.code} {encoding}{self._variant}"
        code = edited(ENCODINGS[encoding])
        shape = (self.tokens, encoding, self.settings.model)
        if self._trained:
            return training.pretrain_model(title, *shape, replace(self.recipe, start=start), code)
        return training.untrained(title, *shape, self.recipe.seed, start, code)

    def finetuning(self, encoding: str, task: str, seed: int) -> Job:
        # A zeroed model is an absolute one until fine-tuning, so it has no training of its own.
        model = self.model("absolute" if (zeroed := encoding == "zeroed") else encoding)
        files = self.task_files[task]
        settings = getattr(self.settings.finetuning, task)
        title = f"{self.code} {encoding} {task} seed {seed}{self._variant}"
        return training.finetune_model(title, model, zeroed, task, files, settings, seed)

    def limits(self, task: str) -> Finetuning:
        return limits_of(getattr(self.settings.finetuning, task))

    def pairs(self, encoding: str, name: str) -> Job:
        model = self.model(encoding)
        file = self.pair_sets[name]
        title = self._with_set(model.title, name)
        return training.score_pair_set(title, model, file, self.settings.minimal_pairs)

    def counts(self, name: str) -> Job:
        title = self._with_set(self.code, name)
        file = self.pair_sets[name]
        return training.count_pairs(title, self.tokens, file, self.settings.minimal_pairs.max_pairs)

    def _with_set(self, title: str, name: str) -> str:
        return title if name == self.main_pairs else f"{title} {name}"

    def probe(self, encoding: str) -> Job:
        model = self.model(encoding)
        return training.probe_bigram_shift(
            model.title, model, self.trees, self.settings.probe_sentences
        )

    def word_probe(self, model: Job | Input | None) -> Job:
        title = getattr(model, "title", f"{self.code} {'ceiling' if model else 'baseline'}")
        return training.word_probe(title, model, self.trees, self.settings.word_probe_sentences)


def _was_misread(texts: list[Input], tests: tuple[tuple[str, Input], ...]) -> bool:
    """Whether a text may have come out otherwise up to release 0.4.0. Our pinned ones did not.

    Those releases kept the numbers of lines, and missed test sentences with a multiword token or
    with a language before each word. This downloads nothing, and so cannot look into public files.
    """
    is_pinned = all(text.reference.startswith(sources.PINNED) for text in texts)
    for task, file in tests:
        if not os.path.isabs(file.reference):
            if task == "ud" and not is_pinned:
                return True
        elif re.search(rb"(?m)^\d+-\d+\t|\A\W*[a-z-]+:\S", Path(file.reference).read_bytes()):
            return True
    plain = [
        t for t in texts if os.path.isabs(t.reference) and not t.reference.endswith(".parquet")
    ]
    with suppress(InputError):  # which the job will raise
        return any(is_numbered(Path(text.reference), text.charset) for text in plain)
    return False


def limits_of(settings: Finetuning) -> Finetuning:
    """Only those settings of a task that choose its examples."""
    choosing = ("max_train", "max_dev", "max_test", "drop_repeats")
    return Finetuning(1, 1, 1, 1, **{name: getattr(settings, name) for name in choosing})


def language(run: Workspace, code: str) -> LanguageJobs:
    require_one_of("language", code, run.profile.languages("positions"))
    entry = run.settings.languages[code]
    if code in run.pretrained_languages and not entry.text and not entry.generated:
        why = (
            "The profile names no text, so its models learn from its treebank's training sentences."
        )
        run.note(f"the text of {code}", why)
    key = ("language", code, *map(sources.fingerprint, entry.files()))  # a file may be edited
    return run.once(key, lambda: LanguageJobs(code, entry, run.settings, run.folder))


def write_generated(grammar: Grammar, root: Path) -> Language:
    """Write a generated language into the run's folder, and name its files as a user would."""
    folder = root / "generated" / digest([FORMAT, describe(grammar)])
    with locked(folder.with_suffix(".lock")):
        if not (folder.exists() and folder.with_suffix(".json").exists()):
            write_language(grammar, folder)
            write_json(folder.with_suffix(".json"), describe(grammar))
    kinds = {"ud": "conllu", "ner": "bio", "topic": "tsv"}
    files = {task: {s: f"{s}.{kind}" for s in SPLITS} for task, kind in kinds.items()}
    named = files | {"text": "text.txt", "minimal_pairs": "pairs.tsv"}
    return Language.model_validate(named, context=folder)


def _charset(reference: str, charset: str | None) -> str | None:
    """A language's `encoding:` is that of the user's files. Ours are UTF-8."""
    try:
        if charset is None or codecs.lookup(charset).name.startswith("utf-8"):
            return charset
    except LookupError:
        raise InputError(f"{reference}: unknown encoding {charset!r}. Try utf-8.") from None
    ours = reference.startswith(sources.PINNED) or f'"{reference}"' in _papers_files()
    # Where no reader looks at it, it stays: dropping it would change keys for nothing.
    unread = reference.endswith(".parquet") or reference.startswith("source:hplt/")
    return None if ours and not unread else charset


@cache
def _papers_files() -> str:
    return load_profile("paper").model_dump_json()


@listing
def text_jobs(run: Workspace, languages: Names = None) -> list[Step]:
    every = languages_of(run, several(languages, run.pretrained_languages))
    return [Step({"language": each.code}, each.text) for each in every]


@listing
def task_data(run: Workspace) -> list[Step]:
    return [
        Step({"data": (each.task_files, each.pair_sets, *map(each.limits, run.tasks))}, None)
        for each in languages_of(run, None)
    ]


def finetuning_steps(
    run: Workspace, each: LanguageJobs, tasks: Names, encodings: Names, seeds: Numbers
) -> list[Step]:
    for task in (tasks := several(tasks, FINETUNED)):
        require_one_of("task to fine-tune", task, FINETUNED)
    return [
        Step(
            {"language": each.code, "encoding": encoding, "task": task, "seed": seed},
            each.finetuning(encoding, task, seed),
        )
        for encoding in encodings_of(run, encodings)
        for task in tasks
        if task in each.task_files
        for seed in checked_seeds(several(seeds, run.seeds))
    ]


def control_step(each: LanguageJobs, task: str, control: str, name: str, job: Job | None) -> Step:
    labels = {"language": each.code, "task": task, "control": control, "name": name}
    return Step(labels | {"seed": job.arguments.get("seed", 0) if job else 0}, job)


def each_model(
    run: Workspace, languages: Names, encodings: Names
) -> Iterator[tuple[LanguageJobs, str, Row]]:
    for each in languages_of(run, languages):
        for encoding in trained_encodings(run, encodings):
            yield each, encoding, {"language": each.code, "encoding": encoding}


def languages_of(run: Workspace, codes: Names) -> list[LanguageJobs]:
    return [language(run, code) for code in several(codes, run.languages)]


def encodings_of(run: Workspace, names: Names) -> list[str]:
    for name in (names := several(names, run.encodings)):
        require_one_of("encoding", name, [*ENCODINGS, "zeroed"])
    return names


def trained_encodings(run: Workspace, names: Names) -> list[str]:
    return [name for name in encodings_of(run, names) if name != "zeroed"]


def checked_seeds(seeds: list[int]) -> list[int]:
    if not all(isinstance(seed, Integral) and seed >= 0 for seed in seeds):
        raise InputError(f"Cannot use the seeds {seeds}. Give whole numbers from 0.")
    return [int(seed) for seed in seeds]


def text(run: Workspace, languages: Names = None) -> pd.DataFrame:
    columns = "language lines characters validation_lines"
    return run.frame(text_jobs(run, languages), lambda counts: [counts], columns)


def splits(run: Workspace, languages: Names = None) -> pd.DataFrame:
    """How many examples each task has. This reads and checks every task file."""
    run.consult(task_data)
    rows = []
    for each in languages_of(run, languages):
        sizes: dict[str, list[int | None]] = {
            task: [*map(len, read_splits(task, files, each.limits(task)).values())]
            for task, files in each.task_files.items()
        }
        for name, file in each.pair_sets.items():
            count = len(read_task("minimal_pairs", file)) if isinstance(file, Input) else None
            if name == each.main_pairs:  # generated ones are counted where they are scored
                most = each.settings.minimal_pairs.max_pairs
                sizes["minimal_pairs"] = [None, None, min(count, most) if count and most else count]
        for task in [task for task in TASKS if task not in sizes]:
            run.skip(f"{task} for {each.code}", "The profile has no data for it.")
        rows += [(each.code, task, *counts) for task, counts in sizes.items()]
    return pd.DataFrame(rows, columns=["language", "task", *SPLITS])
