"""One language of the study of positions: its files, and the units that are made from them."""

import codecs
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from polyprobe import sources
from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.engine.units import FORMAT, Input, describe
from polyprobe.errors import InputError
from polyprobe.files import digest, read_json, sha256, write_json
from polyprobe.positions.tasks import FINETUNED
from polyprobe.studies import position_units as units
from polyprobe.studies.profile import load_profile
from polyprobe.studies.settings import Language, Positions
from polyprobe.studies.task_data import SPLITS


class LanguagePlan:
    """Text, then tokens, then a model for each encoding, then its tasks and its probe."""

    def __init__(self, code: str, language: Language, settings: Positions, root: Path) -> None:
        self.code, self.settings = code, settings
        language = _generate(language.generated, root) if language.generated else language

        def named(reference: str) -> Input:
            charset = _charset(reference, language.charset)
            return Input(reference, sources.fingerprint(reference), charset)

        self.task_files = {
            task: {split: named(reference) for split, reference in splits if reference}
            for task in FINETUNED
            if (splits := getattr(language, task))
        }
        self.pairs_file = named(language.minimal_pairs) if language.minimal_pairs else None
        corpus, files = settings.corpus, [named(reference) for reference in language.text]
        self.text = units.Text(code, files, corpus.max_lines, corpus.validation_lines)
        self.tokens = units.Tokenize(code, self.text, corpus.vocabulary, settings.model.max_length)

    def typology(self) -> units.Typology:
        lines, trees = self.settings.corpus.typology_lines, self.task_files.get("ud")
        return units.Typology(self.code, self.text, self.tokens, lines, trees)

    def model(self, encoding: str) -> units.Pretrain:
        size, recipe = self.settings.model, self.settings.pretraining
        return units.Pretrain(f"{self.code} {encoding}", self.tokens, encoding, size, recipe)

    def finetuning(self, encoding: str, task: str, seed: int) -> units.Finetune:
        # A zeroed model is an absolute one until fine-tuning, so it has no training of its own.
        model = self.model("absolute" if encoding == "zeroed" else encoding)
        how = (self.task_files[task], getattr(self.settings.finetuning, task), seed)
        title = f"{self.code} {encoding} {task} seed {seed}"
        return units.Finetune(title, model, encoding == "zeroed", task, *how)

    def pairs(self, encoding: str) -> units.ScorePairs:
        assert self.pairs_file
        model = self.model(encoding)
        return units.ScorePairs(model.title, model, self.pairs_file, self.settings.minimal_pairs)

    def probe(self, encoding: str) -> units.Probe:
        model = self.model(encoding)
        return units.Probe(model.title, model, self.task_files["ud"], self.settings.probe_sentences)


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


def _generate(grammar: Grammar, root: Path) -> Language:
    """Write a generated language into the run folder, and name its files as a user would."""
    folder = root / "generated" / digest([FORMAT, describe(grammar)])

    def checksums() -> dict[str, str]:
        return {file.name: sha256(file) for file in folder.glob("[!.]*")}

    with FileLock(folder.with_suffix(".lock")):
        whole = False
        with suppress(OSError, ValueError):
            whole = read_json(folder.with_suffix(".json")) == checksums()
        if not whole:
            write_language(grammar, folder)
            write_json(folder.with_suffix(".json"), checksums())
    kinds = {"ud": "conllu", "ner": "bio", "topic": "tsv"}
    files = {task: {s: f"{s}.{kind}" for s in SPLITS} for task, kind in kinds.items()}
    named = files | {"text": "text.txt", "minimal_pairs": "pairs.tsv"}
    return Language.model_validate(named, context=folder)
