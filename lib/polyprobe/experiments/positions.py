"""The study of positions: its jobs and frames, for any languages, encodings, tasks and seeds."""

import codecs
import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from numbers import Integral
from pathlib import Path

import pandas as pd

from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.corpora.text import most_lines
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments import Names, Numbers, Row, Step, Workspace, several, training
from polyprobe.experiments.training import SPLITS, read_splits, read_task
from polyprobe.io import sources
from polyprobe.io.files import digest, write_json
from polyprobe.jobs import FORMAT, Input, Job, describe
from polyprobe.jobs.store import locked
from polyprobe.positions.encodings import ENCODINGS
from polyprobe.positions.settings import Finetuning, Start
from polyprobe.positions.tasks import FINETUNED, TASKS
from polyprobe.profile import Language, Positions, load_profile, validated
from polyprobe.typology import subword_measures

SCORES = "language encoding task seed metric value"
CONTROLS = "language task metric control name seed value items"
REPLICATES = "language encoding start pretraining_seed task seed metric value"
PHENOMENA = "language set name phenomenon pairs accuracy"
PROBES = "language encoding layer accuracy sentences"


class LanguageJobs:
    """One language's jobs: text, then tokens, then a model for each encoding, then its tasks."""

    def __init__(self, code: str, language: Language, settings: Positions, root: Path) -> None:
        self.code, self.settings = code, settings
        self.recipe, self._trained, self._variant = settings.pretraining, True, ""
        language = _generate(language.generated, root) if language.generated else language

        def named(reference: str) -> Input:
            charset = _charset(reference, language.charset)
            return Input(reference, sources.fingerprint(reference), charset)

        self.task_files = {
            task: {split: named(reference) for split, reference in splits if reference}
            for task in FINETUNED
            if (splits := getattr(language, task))
        }
        self.trees, main = self.task_files.get("ud"), language.minimal_pairs
        self.pair_sets: dict[str, Input | Job] = {}
        # Without a text, the treebank's training sentences are the text, and so give no pairs.
        from_treebank = not language.text
        texts = language.text or [language.ud.train]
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
        corpus, files = settings.corpus, [named(reference) for reference in texts]
        without = tuple(dict.fromkeys(tests)) if corpus.hold_out_tests else ()
        limit, may_share = corpus.max_lines, corpus.share_lines and len(files) > 1
        # Where every line fits there is nothing to share, and the text keeps its key.
        shared = may_share and sum(most_lines(name, limit) for name in language.text) > limit
        self.text = training.split_text(
            code, files, limit, corpus.validation_lines, without, shared, from_treebank
        )
        self.tokens = training.tokenize(
            code, self.text, corpus.vocabulary, settings.model.max_length
        )

    def varied(self, start: Start, seed: int) -> "LanguageJobs":
        """The same language, pretrained from another start or seed."""
        require_one_of("start", start, ("random", "local"))
        other = copy.copy(self)
        other.recipe = replace(self.recipe, start=start, seed=seed)
        other._variant = f" ({start} start {seed})" * (other.recipe != self.recipe)
        return other

    def untrained(self) -> "LanguageJobs":
        """The same language and the same first weights, with no pretraining."""
        other = copy.copy(self)
        other._trained, other._variant = False, " (untrained)"
        return other

    def model(self, encoding: str) -> Job:
        # Where a start changes nothing, one model serves for both.
        start = self.recipe.start if ENCODINGS[encoding].has_local_start else "random"
        title, code = f"{self.code} {encoding}{self._variant}", ENCODINGS[encoding].edited
        shape = (self.tokens, encoding, self.settings.model)
        if self._trained:
            return training.pretrain(title, *shape, replace(self.recipe, start=start), code)
        return training.untrained(title, *shape, self.recipe.seed, start, code)

    def finetuning(self, encoding: str, task: str, seed: int) -> Job:
        # A zeroed model is an absolute one until fine-tuning, so it has no training of its own.
        model = self.model("absolute" if (zeroed := encoding == "zeroed") else encoding)
        files, settings = self.task_files[task], getattr(self.settings.finetuning, task)
        title = f"{self.code} {encoding} {task} seed {seed}{self._variant}"
        return training.finetune(title, model, zeroed, task, files, settings, seed)

    def limits(self, task: str) -> Finetuning:
        """Only those settings of a task that choose its examples."""
        settings = vars(getattr(self.settings.finetuning, task))
        choosing = ("max_train", "max_dev", "max_test", "drop_repeats")
        return Finetuning(1, 1, 1, 1, **{name: settings[name] for name in choosing})

    def pairs(self, encoding: str, name: str) -> Job:
        model, file = self.model(encoding), self.pair_sets[name]
        title = model.title + f" {name}" * (name != self.main_pairs)
        return training.score_pairs(title, model, file, self.settings.minimal_pairs)

    def counts(self, name: str) -> Job:
        title, file = self.code + f" {name}" * (name != self.main_pairs), self.pair_sets[name]
        return training.count_pairs(title, self.tokens, file, self.settings.minimal_pairs.max_pairs)

    def probe(self, encoding: str) -> Job:
        model = self.model(encoding)
        return training.bigram_shift(model.title, model, self.trees, self.settings.probe_sentences)

    def word_probe(self, model: Job | Input | None) -> Job:
        title = getattr(model, "title", f"{self.code} {'ceiling' if model else 'baseline'}")
        return training.word_probe(title, model, self.trees, self.settings.word_probe_sentences)


def language(run: Workspace, code: str) -> LanguageJobs:
    require_one_of("language", code, run.profile.languages("positions"))
    entry = run.settings.languages[code]
    if not entry.text and not entry.generated:
        why = (
            "The profile names no text, so its models learn from its treebank's training sentences."
        )
        run.note(f"the text of {code}", why)
    key = ("language", code, *map(sources.fingerprint, entry.files()))  # a file may be edited
    return run.once(key, lambda: LanguageJobs(code, entry, run.settings, run.folder))


def generated(run: Workspace, **dials: float) -> LanguageJobs:
    """A generated language. It trains as in `base` or in the demo, however large the profile."""
    name = run.settings.sweep_recipe
    code = ",".join(f"{dial}={float(setting)}" for dial, setting in dials.items())
    entry = validated(Language, {"generated": {"freedom": 0, "case": 0} | dials}, run.here)
    small = run.once("small", lambda: load_profile(name).positions)
    assert small
    # A profile that lets tests into training, to reuse older models, reuses these too.
    if not (run.settings.corpus.hold_out_tests and run.settings.finetuning.ud.drop_repeats):
        small.corpus.hold_out_tests = False
        small.finetuning.ud = replace(small.finetuning.ud, drop_repeats=False)
    return run.once(("dials", code), lambda: LanguageJobs(code, entry, small, run.folder))


def _generate(grammar: Grammar, root: Path) -> Language:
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


# The lists of jobs. Each argument is one value or several. Left out, it is the profile's.


def text_jobs(run: Workspace, languages: Names = None) -> list[Step]:
    return [Step({"language": each.code}, each.text) for each in _languages(run, languages)]


def typology_jobs(run: Workspace, languages: Names = None) -> list[Step]:
    steps = []
    for each in _languages(run, languages):
        lines = each.settings.corpus.typology_lines
        job = training.typology(each.code, each.text, each.tokens, lines, each.trees)
        steps.append(Step({"language": each.code}, job))
    return steps


def parallel_texts(run: Workspace, languages: Names = None) -> list[Step]:
    """SIB-200 has the same sentences in every language, and generated ones have equally many."""
    return [
        Step({"language": each.code, "files": files}, None)
        for each in _languages(run, languages)
        if (files := each.task_files.get("topic"))
        and ("sib200" in files["test"].reference or run.settings.languages[each.code].generated)
    ]


def pretraining_jobs(
    run: Workspace, languages: Names = None, encodings: Names = None, starts: Names = None
) -> list[Step]:
    return [
        Step(labels | {"start": start}, each.varied(start, each.recipe.seed).model(encoding))
        for code in several(languages, run.languages)
        for start in several(starts, [run.settings.pretraining.start])
        for each, encoding, labels in _models(run, code, encodings)
    ]


def finetuning_jobs(
    run: Workspace,
    tasks: Names = None,
    languages: Names = None,
    encodings: Names = None,
    seeds: Numbers = None,
) -> list[Step]:
    every = _languages(run, languages)
    return [step for each in every for step in _finetunings(run, each, tasks, encodings, seeds)]


def pair_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    return [
        Step(
            labels | {"task": "minimal_pairs", "seed": each.recipe.seed}, each.pairs(encoding, name)
        )
        for each, encoding, labels in _models(run, languages, encodings)
        if (name := each.main_pairs)
    ]


def phenomena_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    steps = []
    for each in _languages(run, languages):
        for name in each.pair_sets:
            labels = {"language": each.code, "set": name}
            for encoding in _trained(run, encodings):
                steps.append(Step(labels | {"name": encoding}, each.pairs(encoding, name)))
            steps.append(Step(labels, each.counts(name)))
    return steps


def control_jobs(
    run: Workspace, tasks: Names = None, languages: Names = None, encodings: Names = None
) -> list[Step]:
    steps, seeds = [], run.seeds[: run.settings.controls.untrained_seeds]
    # Untrained, a zeroed model is the model with none.
    encodings = _trained(run, several(encodings, run.twinned))
    for each in _languages(run, languages):
        twin = each.untrained()
        for labels, job in _finetunings(run, twin, tasks, encodings, seeds):
            steps.append(_control(each, labels["task"], "untrained", labels["encoding"], job))
        for task in [task for task in several(tasks, run.tasks) if task in each.task_files]:
            title, data = f"{each.code} {task}", (task, each.task_files[task], each.limits(task))
            steps.append(_control(each, task, "baseline", "", training.baselines(title, *data)))
            if frozen := run.weights(run.settings.controls.pretrained):
                job = training.ceiling(title, frozen, *data, run.seeds[0])
                steps.append(_control(each, task, "pretrained", Path(frozen.reference).name, job))
        if name := each.main_pairs:
            for encoding in encodings:
                job = twin.pairs(encoding, name)
                steps.append(_control(each, "minimal_pairs", "untrained", encoding, job))
            steps.append(_control(each, "minimal_pairs", "baseline", "", each.counts(name)))
    return steps


def replication_jobs(
    run: Workspace, languages: Names = None, seeds: Numbers = None, starts: Names = None
) -> list[Step]:
    again, recipe = run.settings.replications, run.settings.pretraining
    variants = [(recipe.start, s) for s in [recipe.seed, *_seeds(several(seeds, again.seeds))]]
    variants += [(start, recipe.seed) for start in several(starts, again.starts)]
    steps, encodings = [], _trained(run, None)
    for each in _languages(run, several(languages, run.replicated)):
        for start, seed in dict.fromkeys(variants):
            varied = each.varied(start, seed)
            about = {"language": each.code, "start": start, "pretraining_seed": seed}
            for encoding in encodings:
                labels = {"encoding": encoding, "task": "pretraining", "seed": seed}
                steps.append(Step(about | labels, varied.model(encoding)))
            for labels, job in _finetunings(run, varied, "ud", encodings, None):
                steps.append(Step(about | labels, job))
    return steps


def sweep_jobs(run: Workspace, dials: Numbers = None, seeds: Numbers = None) -> list[Step]:
    return [
        Step(labels | {"dial": dial, "setting": setting}, job)
        for dial in ("freedom", "case")
        for setting in several(dials, run.dials)
        for each in [generated(run, **{dial: setting})]
        for labels, job in _finetunings(run, each, "ud", ["none", "relative"], seeds)
    ]


def probe_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    models = _models(run, languages, encodings)
    return [Step(labels, each.probe(encoding)) for each, encoding, labels in models if each.trees]


def word_probe_jobs(run: Workspace, languages: Names = None, encodings: Names = None) -> list[Step]:
    return [
        Step(labels, each.word_probe(each.model(encoding)))
        for each, encoding, labels in _models(run, languages, encodings)
        if each.trees
    ]


def probe_control_jobs(
    run: Workspace, languages: Names = None, encodings: Names = None
) -> list[Step]:
    steps, task = [], "out_of_place"
    for each in [each for each in _languages(run, languages) if each.trees]:
        twin = each.untrained()
        for name in _trained(run, encodings):
            steps.append(_control(each, "bigram_shift", "untrained", name, twin.probe(name)))
            steps.append(_control(each, task, "untrained", name, each.word_probe(twin.model(name))))
        steps.append(_control(each, task, "baseline", "letters", each.word_probe(None)))
        if frozen := run.weights(run.settings.controls.pretrained):
            name = Path(frozen.reference).name
            steps.append(_control(each, task, "pretrained", name, each.word_probe(frozen)))
    return steps


def _finetunings(
    run: Workspace, each: LanguageJobs, tasks: Names, encodings: Names, seeds: Numbers
) -> list[Step]:
    for task in (tasks := several(tasks, FINETUNED)):
        require_one_of("task to fine-tune", task, FINETUNED)
    return [
        Step(
            {"language": each.code, "encoding": encoding, "task": task, "seed": seed},
            each.finetuning(encoding, task, seed),
        )
        for encoding in _encodings(run, encodings)
        for task in tasks
        if task in each.task_files
        for seed in _seeds(several(seeds, run.seeds))
    ]


def _control(each: LanguageJobs, task: str, control: str, name: str, job: Job | None) -> Step:
    labels = {"language": each.code, "task": task, "control": control, "name": name}
    return Step(labels | {"seed": job.arguments.get("seed", 0) if job else 0}, job)


def _models(
    run: Workspace, languages: Names, encodings: Names
) -> Iterator[tuple[LanguageJobs, str, Row]]:
    for each in _languages(run, languages):
        for encoding in _trained(run, encodings):
            yield each, encoding, {"language": each.code, "encoding": encoding}


def _languages(run: Workspace, codes: Names) -> list[LanguageJobs]:
    return [language(run, code) for code in several(codes, run.languages)]


def _encodings(run: Workspace, names: Names) -> list[str]:
    for name in (names := several(names, run.encodings)):
        require_one_of("encoding", name, [*ENCODINGS, "zeroed"])
    return names


def _trained(run: Workspace, names: Names) -> list[str]:
    return [name for name in _encodings(run, names) if name != "zeroed"]


def _seeds(seeds: list[int]) -> list[int]:
    if not all(isinstance(seed, Integral) and seed >= 0 for seed in seeds):
        raise InputError(f"Cannot use the seeds {seeds}. Give whole numbers from 0.")
    return [int(seed) for seed in seeds]


# What a cell calls.


def text(run: Workspace, languages: Names = None) -> pd.DataFrame:
    columns = "language lines characters validation_lines"
    return run.frame(text_jobs(run, languages), lambda counts: [counts], columns)


def splits(run: Workspace, languages: Names = None) -> pd.DataFrame:
    """How many examples each task has. This reads and checks every task file."""
    rows = []
    for each in _languages(run, languages):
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


def pretrain(
    run: Workspace, languages: Names = None, encodings: Names = None, starts: Names = None
) -> pd.DataFrame:
    """The validation loss by step."""
    steps = pretraining_jobs(run, languages, encodings, starts)
    losses = run.frame(steps, list, "language encoding start step value")
    return losses.rename(columns={"value": "loss"})


def pretrained(run: Workspace, language: Names = None, encodings: Names = None) -> dict[str, Path]:
    """Each encoding's model folder, for one language: by default the first that has any."""
    for code in several(language, run.languages):
        if done := run.finish(pretraining_jobs(run, code, encodings)):
            return {labels["encoding"]: run.store.folder(job) for labels, job in done}
    return {}


def finetune(
    run: Workspace,
    tasks: Names = None,
    languages: Names = None,
    encodings: Names = None,
    seeds: Numbers = None,
) -> pd.DataFrame:
    """Test scores, each beside the task's plainest baseline."""
    steps = finetuning_jobs(run, tasks, languages, encodings, seeds)
    return run.frame(steps, _score_rows, f"{SCORES} baseline")


def score_pairs(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """Accuracy on minimal pairs. The seed is that of pretraining."""
    steps = pair_jobs(run, languages, encodings)
    scores = run.frame(steps, _score_rows, f"{SCORES} baseline pairs too_long unknown")
    causes = {"too_long": "are too long for the model", "unknown": "hold an unknown token"}
    for column, cause in causes.items():
        for _, row in scores[scores[column] > 0].iterrows():
            what = f"{row[column]} of {row['pairs']} minimal pairs for {row['language']}"
            run.skip(what, f"They {cause}, and count as coin tosses.")
    return scores.drop(columns=["pairs", *causes])


def phenomena(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """Each set of minimal pairs, by phenomenon: for each encoding, and for counts of tokens."""

    def rows(results: Row) -> Iterator[Row]:
        for labels, result in _named(results):
            for kind, part in _by_kind(result).items() if "pairs" in result else ():  # not a coin
                whole = {"all": part["scores"] | {"pairs": part["pairs"]}}
                for name, row in (part["phenomena"] | whole).items():
                    yield labels | {"phenomenon": name, "kind": kind} | row

    table = run.frame(phenomena_jobs(run, languages, encodings), rows, f"{PHENOMENA} kind")
    table["set"] = (table["set"] + " " + table.pop("kind")).str.strip()
    return table


def controls(
    run: Workspace, tasks: Names = None, languages: Names = None, encodings: Names = None
) -> pd.DataFrame:
    """Untrained models, trivial methods and the ceiling, on the tasks and on minimal pairs."""
    return run.frame(control_jobs(run, tasks, languages, encodings), _score_rows, CONTROLS)


def replicate(
    run: Workspace, languages: Names = None, seeds: Numbers = None, starts: Names = None
) -> pd.DataFrame:
    """The last loss and the parser's scores: as they are, and from each other seed or start."""

    def rows(result: Row | list[Row]) -> list[Row]:
        return (
            [{"metric": "loss"} | result[-1]] if isinstance(result, list) else _score_rows(result)
        )

    return run.frame(replication_jobs(run, languages, seeds, starts), rows, REPLICATES)


def sweep(run: Workspace, dials: Numbers = None, seeds: Numbers = None) -> pd.DataFrame:
    """LAS without and with positions in generated languages, turning one dial at a time."""
    columns = "dial setting seed encoding las"
    scores = run.frame(sweep_jobs(run, dials, seeds), lambda result: [result["scores"]], columns)
    las = scores.pivot(index=["dial", "setting", "seed"], columns="encoding", values="las")
    las = las.reindex(columns=["none", "relative"]).dropna().rename_axis(columns=None)
    return las.assign(cost=las["relative"] - las["none"]).reset_index()


def parses(run: Workspace, encodings: Names, seed: int, **dials: float) -> pd.DataFrame:
    """A row for each word of a generated language's test sentences, as each model parsed it."""
    each, columns = generated(run, **dials), "sentence place word tag head relation correct"
    trees = read_splits("ud", each.task_files["ud"], each.limits("ud"))["test"]

    def words(result: Row) -> Iterator[Row]:
        for number, (tree, parse) in enumerate(zip(trees, result["predictions"], strict=True)):
            for i, (head, relation) in enumerate(zip(*parse, strict=True)):
                right = (head, relation) == (tree.heads[i], tree.relations[i])
                row = (number, i + 1, tree.words[i], tree.tags[i], head, relation, right)
                yield dict(zip(columns.split(), row, strict=True))

    return run.frame(_finetunings(run, each, "ud", encodings, seed), words, f"encoding {columns}")


def probe(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """Bigram Shift's accuracy by layer."""
    return run.frame(probe_jobs(run, languages, encodings), list, PROBES)


def probe_words(run: Workspace, languages: Names = None, encodings: Names = None) -> pd.DataFrame:
    """By layer: can a probe tell from a word's vector that the word is out of place?"""
    return run.frame(word_probe_jobs(run, languages, encodings), list, PROBES)


def probe_controls(
    run: Workspace, languages: Names = None, encodings: Names = None
) -> pd.DataFrame:
    """As `controls`, for the last layer of both probes."""

    def last(layers: list[Row]) -> list[Row]:
        row = layers[-1]
        return [{"metric": "accuracy", "value": row["accuracy"], "items": row["sentences"]}]

    rows = run.frame(probe_control_jobs(run, languages, encodings), last, CONTROLS)
    coins = rows[rows["task"] == "bigram_shift"].drop_duplicates("language")
    return pd.concat([rows, coins.assign(control="baseline", name="coin", value=0.5)])


def _named(results: Row) -> list[tuple[Row, Row]]:
    """A model's job gives one result, and a job of baselines gives one under each name."""
    return (
        [({}, results)] if "scores" in results else [({"name": n}, r) for n, r in results.items()]
    )


def _by_kind(result: Row) -> dict[str, Row]:
    """Pairs made from a treebank are two sets, since without positions a swap must be a tie."""
    kinds: dict[str, Row] = {"agreement": {}, "order": {}}
    for name, row in result.get("phenomena", {}).items():
        kinds.setdefault(name.partition(": ")[0] if ": " in name else "", {})[name] = row
    if len(kinds) > 2 or not any(kinds.values()):
        return {"": result}
    parts = {}
    for kind, rows in kinds.items():
        if pairs := sum(row["pairs"] for row in rows.values()):
            right = sum(row["pairs"] * row["accuracy"] for row in rows.values())
            scores = {"accuracy": right / pairs}
            parts[kind] = result | {"scores": scores, "pairs": pairs, "items": pairs}
            parts[kind]["phenomena"] = rows
    return parts


def _score_rows(results: Row) -> list[Row]:
    rows = []
    for labels, whole in _named(results):
        parts = _by_kind(whole)
        result = parts.get("") or parts.get("agreement") or {"scores": {}}
        baseline = result.get("baseline", {"accuracy": 0.5})  # for minimal pairs, a coin
        for metric, value in result["scores"].items():
            score = {"metric": metric, "value": value, "baseline": baseline.get(metric)}
            rows.append(result | labels | score)
    return rows
