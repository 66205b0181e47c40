"""The units of the study of positions, for one language."""

import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from polyprobe import sources
from polyprobe.corpora.grammar import Grammar, write_language
from polyprobe.files import digest
from polyprobe.running.profile import Language, Positions, Splits
from polyprobe.running.units import FORMAT, Input, Unit, describe

FINETUNED = ("ud", "ner", "topic")


class LanguagePlan:
    """Text, then tokens, then a model for each encoding, then its tasks and its probe."""

    def __init__(self, code: str, language: Language, settings: Positions, root: Path) -> None:
        self.code, self.settings, self.grammar = code, settings, language.generated
        language = _generate(self.grammar, root) if self.grammar else language

        def named(reference: str) -> Input:
            return Input(reference, sources.fingerprint(reference), language.encoding)

        self.text_files = [named(reference) for reference in language.text]
        self.task_files = {
            task: {split: named(reference) for split, reference in splits if reference}
            for task in FINETUNED
            if (splits := getattr(language, task))
        }
        self.pairs_file = named(language.minimal_pairs) if language.minimal_pairs else None
        # A zeroed model is an absolute one until fine-tuning, so it has no training of its own.
        self.encodings = [encoding for encoding in settings.encodings if encoding != "zeroed"]

    def inputs(self) -> list[Input]:
        splits = [file for files in self.task_files.values() for file in files.values()]
        return [*self.text_files, *splits, *filter(None, [self.pairs_file])]

    def text(self) -> Unit:
        limits = self.settings.corpus.model_dump(include={"max_lines", "validation_lines"})
        return Unit("text", self.code, {"files": self.text_files, **limits})

    def tokens(self) -> Unit:
        vocabulary, length = self.settings.corpus.vocabulary, self.settings.model.max_length
        arguments = {"text": self.text(), "vocabulary": vocabulary, "max_length": length}
        return Unit("tokenize", self.code, arguments)

    def model(self, encoding: str) -> Unit:
        arguments = {
            "tokens": self.tokens(),
            "encoding": encoding,
            "size": self.settings.model,
            "settings": self.settings.pretraining,
        }
        return Unit("pretrain", f"{self.code} {encoding}", arguments)

    def finetuning(self, encoding: str, task: str, seed: int) -> Unit:
        arguments = {
            "model": self.model("absolute" if encoding == "zeroed" else encoding),
            "zeroed": encoding == "zeroed",
            "task": task,
            "files": self.task_files[task],
            "settings": getattr(self.settings.finetuning, task),
            "seed": seed,
        }
        return Unit("finetune", f"{self.code} {encoding} {task} seed {seed}", arguments)

    def models(self) -> dict[str, Unit]:
        return {encoding: self.model(encoding) for encoding in self.encodings}

    def tasks(self) -> dict[tuple[str, str, int], Unit]:
        """By encoding, task and seed. For minimal pairs, the seed is that of pretraining."""
        settings = self.settings
        units: dict[tuple[str, str, int], Unit] = {
            (encoding, task, seed): self.finetuning(encoding, task, seed)
            for encoding in settings.encodings
            for task in self.task_files
            for seed in settings.seeds
        }
        for encoding, model in self.models().items() if self.pairs_file else ():
            arguments = {
                "model": model,
                "file": self.pairs_file,
                "settings": settings.minimal_pairs,
            }
            unit = Unit("minimal_pairs", f"{self.code} {encoding}", arguments)
            units[encoding, "minimal_pairs", settings.pretraining.seed] = unit
        return units

    def probes(self) -> dict[str, Unit]:
        shared = {"files": self.task_files.get("ud"), "sentences": self.settings.probe_sentences}
        return {
            encoding: Unit("probe", f"{self.code} {encoding}", {"model": model, **shared})
            for encoding, model in self.models().items()
            if shared["files"]
        }


def _generate(grammar: Grammar, root: Path) -> Language:
    """Write a generated language into the run folder, and name its files as a user would."""
    folder = root / "generated" / digest([FORMAT, describe(grammar)])
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            scratch = Path(tempfile.mkdtemp(dir=folder.parent))
            try:
                write_language(grammar, scratch)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def splits(suffix: str) -> Splits:
        return Splits(**{s: str(folder / f"{s}.{suffix}") for s in ("train", "dev", "test")})

    return Language(
        text=[str(folder / "text.txt")],
        ud=splits("conllu"),
        ner=splits("bio"),
        topic=splits("tsv"),
        minimal_pairs=str(folder / "pairs.tsv"),
    )
