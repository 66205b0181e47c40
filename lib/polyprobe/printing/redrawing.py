"""`polyprobe figures` draws a run's figures again, for print."""

import io
import sys
from pathlib import Path

from polyprobe.book import earlier, records
from polyprobe.book.contents import PAPERS_FIGURES
from polyprobe.book.results import Results
from polyprobe.book.upgrading import upgrade
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments.steps import Row
from polyprobe.io.files import BOOK_FILES
from polyprobe.plots.style import FONT, SMALL_TEXT
from polyprobe.printing.figure import as_float, print_figure, read_width
from polyprobe.printing.fonts import choose_font, has_postscript_outlines
from polyprobe.run import Run
from polyprobe.site.committed import book_records

FROM_THE_BOOK = "For the committed book's, use `polyprobe figures findings --out NEW_FOLDER`."
NO_RECIPE = "{}"  # what a notebook stores for a figure that none of our plots drew


def redraw(
    run: Run,
    width: str,
    stamp: str,
    names: list[str] | None = None,
    font: str | None = None,
    font_size: float | None = None,
) -> int:
    """`polyprobe figures`: these figures or the papers' for print, from what a run has recorded.

    Where `findings` has not been run, they are the committed book's.
    """
    folder_name, inches = read_width(width)
    family = FONT if font is None else choose_font(font)
    points = SMALL_TEXT if font_size is None else font_size
    if not 3 <= points <= 72:
        raise InputError(f"The font size is {points:g}. Give one from 3 to 72 points.")
    if has_postscript_outlines(family):
        _tell(
            f"Note: {font} has PostScript outlines, which the PDF will label as TrueType. A strict "
            "viewer or a publisher's check may refuse that, so use a .ttf if there is one."
        )

    upgrade(results := Results(run.folder, run))
    every = records.read_records(run.folder)
    is_book = run.source == "findings" and not every
    home = BOOK_FILES if is_book else run.folder
    fresh = records.current_records(results)
    outdated = sorted(every.keys() - fresh.keys())
    current = book_records() if is_book else list(fresh.values())
    captions = _captions(run, current, names)
    if is_book:
        run.claim_folder()
        _tell("Note: these are the committed book's figures, drawn from its stored results.")
    lacking = []
    own = []
    for name, caption in captions.items():
        page = io.BytesIO()
        try:
            recipe = (home / "records/figures" / f"{name}.json").read_text(encoding="utf-8")
            if recipe == NO_RECIPE:
                own.append(name)
                continue
            origin, amiss = print_figure(recipe, inches, stamp == "figure", page, family, points)
        except (FileNotFoundError, KeyError, ValueError):  # absent, or damaged
            lacking.append(name)
            continue
        if stamp == "caption":
            caption += f" ({origin[0].upper()}{origin[1:]}.)"
        path = run.folder / "print" / folder_name / f"{name}.pdf"
        earlier.save(run.folder, path, page.getvalue())
        earlier.save(run.folder, path.with_suffix(".tex"), as_float(path.name, caption, inches))
        print(path, flush=True)
        if parts := records.merged(current, "notes_on_figures").get(name, {}).get("lacks"):
            _tell(f"Note: {name} is incomplete. {parts}")
        if amiss:
            first_flaws = list(dict.fromkeys(amiss))[:3]
            _tell(f"Note: in {name}, {'; '.join(first_flaws)}.")

    if not names and (missing := _missing(run, captions)):
        _tell(
            f"Note: this run lacks the figures {', '.join(missing)}. It has no data for them, or "
            f"their notebook has not been run. {FROM_THE_BOOK}"
        )
    if outdated:
        stale = ", ".join(path.stem for path in outdated)
        _tell(
            f"Note: the figures of notebook {stale} are out of date, and are left out. "
            "Run it again to draw them."
        )
    for name in own:
        pdf = run.folder / "figures" / f"{name}.pdf"
        _tell(
            f"polyprobe: {name} was drawn by your own code, so it cannot be redrawn here. Its PDF "
            f"is {pdf}. Set its size and font in the cell that draws it."
        )
    if lacking:
        _tell(
            f"polyprobe: this run has not stored what is needed to draw {', '.join(lacking)}. "
            "Run it again: its finished work is reused."
        )
    return 1 if lacking or own else 0


def _missing(run: Run, captions: dict[str, str]) -> list[str]:
    """The papers' figures that the committed book has and the run lacks, in the run's studies."""
    book = records.merged(book_records(), "figures")
    starts = tuple(start for study, start in PAPERS_FIGURES.items() if getattr(run.profile, study))
    drawn = {Path(name).name for name in captions}
    return [name for name in book if name.startswith(starts) and name not in drawn]


def _captions(run: Run, current: list[Row], names: list[str] | None) -> dict[str, str]:
    """Those of the named figures, or of the papers' if none is named."""
    figures = records.merged(current, "figures")
    if not names:
        starts = tuple(PAPERS_FIGURES.values())
        names = [name for name in figures if Path(name).name.startswith(starts)]
    if not names:
        raise InputError(
            f"{run.folder} has none of the papers' figures under the profile {run.name}. "
            "Use `polyprobe run` first, or name the run's profile and its folder (--out). "
            f"{FROM_THE_BOOK}"
        )
    for name in names:
        require_one_of("figure", name, figures)
    return {name: figures[name] for name in names}


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
