"""Bring a run's large inputs to this machine, and say first what room they take."""

import shutil
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from huggingface_hub import constants
from tqdm import tqdm

from polyprobe import hub, pretrained, sources
from polyprobe.book.binding import Book
from polyprobe.corpora.text import stream_lines
from polyprobe.engine.units import Input, Unit, within
from polyprobe.errors import Unavailable
from polyprobe.studies.position_units import Pretrain, Text

SAMPLED_LINES = 5000
BYTES_A_CHARACTER, BYTES_A_LINE = 1, 8  # as tokens: 4 bytes each, for about 4 characters


def models_of(units: Iterable[Unit]) -> list[str]:
    inputs = within([unit.arguments for unit in units], Input)
    return list(dict.fromkeys(given.reference for given in inputs if given.is_model))


def is_streamed(unit: Unit) -> bool:
    return isinstance(unit, Text) and any(f.reference.startswith(sources.HUB) for f in unit.files)


def tell_room_for_text(run: Book, units: list[Unit]) -> None:
    """From the first lines of each text that is still to be streamed."""
    texts = [
        u for u in units if isinstance(u, Text) and is_streamed(u) and not run.store.is_done(u)
    ]
    size = 0.0
    for text in texts:
        file = next(f for f in text.files if f.reference.startswith(sources.HUB))
        lines = list(islice(stream_lines(file.reference), SAMPLED_LINES))
        taken = sum(len(s.encode()) + 1 + BYTES_A_CHARACTER * len(s) + BYTES_A_LINE for s in lines)
        size += taken / len(lines) * text.max_lines
    if not texts:
        return
    tell_room("Text and its tokens take up to", size, run.folder)
    recipes = [u.settings for u in units if isinstance(u, Pretrain) and u.tokens.text in texts]
    read = max((r.steps * r.accumulation * r.batch_size for r in recipes), default=0)
    if 0 < (enough := round(read * 1.04)) < (asked := texts[0].max_lines) / 2:
        print(
            f"Pretraining reads {read:,} sequences of the {asked:,} lines of each language. To "
            f"fetch only those, set `positions: {{corpus: {{max_lines: {enough}}}}}`, which is "
            "another sample and so gives other models.",
            flush=True,
        )


def fetch_models(run: Book, names: list[str]) -> None:
    """Their weights go to disk, and never into memory: a login node has little."""
    missing: dict[str, dict[str, int]] = {}
    for name in dict.fromkeys(names):
        try:
            pretrained.load_tokenizer(name)
            if not Path(name).expanduser().is_dir():
                missing[name] = hub.missing_weights(name, pretrained.revision(name))
        except Unavailable as error:
            run.skip(name, str(error))
    if size := sum(sum(files.values()) for files in missing.values()):
        tell_room("Models take", size, Path(constants.HF_HUB_CACHE))
    for name, files in missing.items():
        try:
            hub.download(name, pretrained.revision(name), files)
        except Unavailable as error:
            run.skip(name, str(error))


def tell_room(what: str, size: float, folder: Path) -> None:
    free = shutil.disk_usage(next(f for f in [folder, *folder.parents] if f.exists())).free
    warning = " That may not be enough: free some, or choose another folder." if free < size else ""
    print(f"{what} {in_bytes(size)} in {folder}, with {in_bytes(free)} free.{warning}", flush=True)


def in_bytes(size: float) -> str:
    return tqdm.format_sizeof(size, "B")
