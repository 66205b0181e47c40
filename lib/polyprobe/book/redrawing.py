"""`polyprobe figures` draws a run's figures again, for print."""

import io
import sys
from pathlib import Path

from polyprobe.book import earlier, records
from polyprobe.book.contents import PAPERS_FIGURES
from polyprobe.book.results import Results
from polyprobe.errors import InputError, require_one_of
from polyprobe.plots.printing import as_float, print_figure
from polyprobe.run import Run


def redraw(run: Run, width: str, stamp: str, names: list[str] | None = None) -> int:
    """`polyprobe figures`: these figures or the papers' for print, from what a run has stored."""
    outdated = records.stale_records(Results(run))
    every = records.read_records(run.folder)
    figures = records.merged((every[path] for path in every if path not in outdated), "figures")
    for name in names or ():
        require_one_of("figure", name, figures)
    names = names or [n for n in figures if Path(n).name.startswith(PAPERS_FIGURES)]
    captions_of = {name: figures[name] for name in names}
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
            origin, amiss = print_figure(recipe, width, stamp == "figure", page := io.BytesIO())
        except (FileNotFoundError, KeyError, ValueError):  # absent, or damaged
            lacking.append(name)
            continue
        caption += f" ({origin[0].upper()}{origin[1:]}.)" * (stamp == "caption")
        earlier.save(run.folder, path, page.getvalue())
        earlier.save(run.folder, path.with_suffix(".tex"), as_float(path.name, caption, width))
        print(path, flush=True)
        if amiss:
            print(f"Note: in {name}, {'; '.join([*dict.fromkeys(amiss)][:3])}.", file=sys.stderr)
    if stale := ", ".join(path.stem for path in outdated):
        print(
            f"Note: the figures of notebook {stale} were made under other settings, and are left "
            "out. Run it again to draw them.",
            file=sys.stderr,
        )
    if lacking:
        print(
            f"polyprobe: this run has not stored what is needed to draw {', '.join(lacking)}. "
            "Run it again: its finished work is reused.",
            file=sys.stderr,
        )
    return 1 if lacking else 0
