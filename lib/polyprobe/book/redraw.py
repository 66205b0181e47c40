"""`polyprobe figures`: the papers' figures for print, from what a run has stored."""

import sys
from pathlib import Path

from polyprobe.book.binding import Book
from polyprobe.book.chapter import TYPESET
from polyprobe.book.contents import PAPERS_FIGURES
from polyprobe.book.records import read_records
from polyprobe.errors import InputError
from polyprobe.files import write_text
from polyprobe.plots.printing import print_figure

ESCAPES = {sign: f"\\{sign}" for sign in "&%$#_{}"}
ESCAPES |= {sign: f"\\symbol{{{ord(sign)}}}" for sign in "~^"}
ESCAPES |= {sign: f"${tex}$" for sign, tex in TYPESET.items()}
ESCAPES |= {"\\": r"\textbackslash{}", "<": "$<$", ">": "$>$", "|": "$|$"}


def redraw(run: Book, width: str, stamp: str) -> int:
    captions = (records := read_records(run)).figures.items()
    captions_of = {name: text for name, text in captions if PAPERS_FIGURES.match(Path(name).name)}
    if not captions_of:
        raise InputError(
            f"{run.folder} has none of the papers' figures under the profile {run.name}. "
            "Use `polyprobe run` first, or name the run's profile and its folder (--out)."
        )
    folder, lacking = run.folder / "print" / width, []
    for name, caption in captions_of.items():
        path = folder / f"{name}.pdf"
        try:
            recipe = (run.folder / "records/figures" / f"{name}.json").read_text(encoding="utf-8")
            origin, amiss = print_figure(recipe, width, stamp == "figure", path)
        except (FileNotFoundError, KeyError, ValueError):  # absent, or damaged
            lacking.append(name)
            continue
        caption += f" ({origin[0].upper()}{origin[1:]}.)" * (stamp == "caption")
        write_text(path.with_suffix(".tex"), _as_float(path.name, caption, width))
        print(path, flush=True)
        if amiss:
            print(f"Note: in {name}, {'; '.join([*dict.fromkeys(amiss)][:3])}.", file=sys.stderr)
    if records.stale:
        print(
            f"Note: the figures of notebook {', '.join(sorted(records.stale))} were made under "
            "other settings, and are left out. Run it again to draw them.",
            file=sys.stderr,
        )
    if lacking:
        print(
            f"polyprobe: this run has not stored what is needed to draw {', '.join(lacking)}. "
            "Run it again: its finished work is reused.",
            file=sys.stderr,
        )
    return 1 if lacking else 0


def _as_float(file: str, caption: str, width: str) -> str:
    kind = "figure*" if width == "page" else "figure"
    words = " ".join(caption.split()).translate(str.maketrans(ESCAPES))
    return (
        f"\\begin{{{kind}}}[t]\n  \\centering\n  \\includegraphics{{{file}}}\n"
        f"  \\caption{{{words}}}\n\\end{{{kind}}}\n"
    )
