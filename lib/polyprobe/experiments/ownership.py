"""A run replaces only what a run has written."""

import json
import re
from contextlib import suppress
from pathlib import Path

from polyprobe.errors import InputError
from polyprobe.io.files import is_within, read_json

BOOK = "committed-book"  # its pages in a run's site
FOLDERS = ["results", "figures", "print", "records", BOOK]
# Each file that a run writes at its top, with words that only ours have near their start.
SIGNED = {
    "report.html": "polyprobe: ",
    "glossary.html": "polyprobe: ",
    "provenance.json": '"format": ',
    "methods.md": "Written by polyprobe",
    "references.bib": "Written by polyprobe",
}
CLAIMED = "units/.claimed"


def claim(folder: Path, settings: object, patterns: list[str]) -> None:
    """Refuse a folder in which the run could replace a file of the user's.

    `settings` names the run's inputs, and `patterns` what else it will write.
    """
    theirs = _inputs_among_outputs(folder, settings)
    theirs += [folder / name for name in SIGNED if _is_foreign(folder / name)]
    if not _is_a_run(folder):
        found = [path for pattern in [*FOLDERS, *patterns] for path in folder.glob(pattern)]
        theirs += [path for path in found if path.is_file() or any(path.iterdir())]
    if theirs:
        raise InputError(
            f"{theirs[0]} is yours, and a run in {folder} could overwrite it. Move it, or give "
            "the run a folder of its own (--out)."
        )
    (folder / CLAIMED).parent.mkdir(parents=True, exist_ok=True)
    (folder / CLAIMED).touch()


def _inputs_among_outputs(folder: Path, settings: object) -> list[Path]:
    texts = re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(settings))
    files = [path for text in texts if (path := Path(json.loads(text))).is_absolute()]
    outputs = [folder / name for name in [*FOLDERS, *SIGNED]]
    return [file for file in files if any(is_within(file, output) for output in outputs)]


def _is_foreign(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open(encoding="utf-8", errors="replace") as opened:
        start = opened.read(400)
    return SIGNED[file.name] not in start and len(start) > 20  # less is what a crash leaves


def _is_a_run(folder: Path) -> bool:
    """Folders of earlier releases have no mark, and are known by their record."""
    if (folder / CLAIMED).exists():
        return True
    for name, key in {"provenance.json": "units", "results/index.json": "tables"}.items():
        with suppress(OSError, ValueError, TypeError):
            if {"format", key} <= set(read_json(folder / name)):
                return True
    return False
