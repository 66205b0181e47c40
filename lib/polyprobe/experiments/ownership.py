"""A run replaces only what a run has written."""

from contextlib import suppress
from pathlib import Path

from polyprobe.errors import InputError
from polyprobe.io.files import is_within, paths_in, read_json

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


def claim(folder: Path, settings: object, pages: list[Path]) -> None:
    """Refuse a folder in which the run could replace a file of the user's.

    `settings` names the run's inputs, and `pages` the executed notebooks that it will write.
    """
    theirs = _inputs_among(settings, [*(folder / name for name in [*FOLDERS, *SIGNED]), *pages])
    theirs += [folder / name for name in SIGNED if is_foreign(folder / name, SIGNED[name])]
    theirs += [page for page in pages if page.is_file() and _is_unexecuted(page)]
    if not _is_a_run(folder):
        found = [path for name in FOLDERS for path in folder.glob(name)]
        theirs += [path for path in found if path.is_file() or any(path.iterdir())]
    if theirs:
        raise InputError(
            f"{theirs[0]} is yours, and a run in {folder} could overwrite it. Move it, or give "
            "the run a folder of its own (--out)."
        )
    (folder / CLAIMED).parent.mkdir(parents=True, exist_ok=True)
    (folder / CLAIMED).touch()


def _inputs_among(settings: object, outputs: list[Path]) -> list[Path]:
    files = map(Path, sorted(paths_in(settings)))
    return [file for file in files if any(is_within(file, output) for output in outputs)]


def _is_unexecuted(notebook: Path) -> bool:
    content = notebook.read_bytes()
    return b'"cells"' in content and b'"papermill"' not in content


def is_foreign(file: Path, signature: str) -> bool:
    if not file.is_file():
        return False
    with file.open(encoding="utf-8", errors="replace") as opened:
        start = opened.read(1000)
    return signature not in start and len(start) > 20  # less is what a crash leaves


def _is_a_run(folder: Path) -> bool:
    """Folders of earlier releases have no mark, and are known by their record."""
    if (folder / CLAIMED).exists():
        return True
    for name, key in {"provenance.json": "units", "results/index.json": "tables"}.items():
        with suppress(OSError, ValueError, TypeError):
            if {"format", key} <= set(read_json(folder / name)):
                return True
    return False
