"""Nothing in a run's folder is lost: what is replaced or out of date goes to results/earlier/."""

import shutil
from pathlib import Path

from polyprobe.io.files import atomic, sha256

FIGURE_FILES = ("png", "pdf", "csv", "tex")


def folder_of(run: Path) -> Path:
    return run / "results" / "earlier"


def keep_copy(run: Path, file: Path) -> Path:
    """Its name gains its checksum, so that no copy replaces another."""
    within = file.relative_to(run / "results" if file.is_relative_to(run / "results") else run)
    copy = folder_of(run) / within.with_stem(f"{file.stem}-{sha256(file)[:8]}")
    with atomic(copy) as scratch:
        shutil.copyfile(file, scratch)
    return copy


def move_away(run: Path, file: Path) -> Path:
    copy = keep_copy(run, file)
    file.unlink()
    return copy


def save(run: Path, file: Path, content: bytes | str) -> Path | None:
    """Write a file. If it held something else, say where that is kept."""
    content = content.encode() if isinstance(content, str) else content
    if file.is_file() and file.read_bytes() == content:
        return None
    copy = keep_copy(run, file) if file.is_file() else None
    with atomic(file) as scratch:
        scratch.write_bytes(content)
    return copy


def figure_files(run: Path, name: str) -> list[Path]:
    """Those that a figure or a table has in figures/."""
    files = [run / "figures" / f"{name}.{kind}" for kind in FIGURE_FILES]
    return [file for file in files if file.is_file()]


def print_files(run: Path, name: str) -> list[Path]:
    """Those that a figure has in print/, at any width."""
    files = [width / f"{name}.{kind}" for width in run.glob("print/*/") for kind in FIGURE_FILES]
    return [file for file in files if file.is_file()]
