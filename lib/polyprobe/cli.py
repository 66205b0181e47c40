"""The `polyprobe` command."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polyprobe import __version__
from polyprobe.errors import InputError, InputWarning, plainly


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        with warnings.catch_warnings(action="always", category=InputWarning):
            warnings.showwarning = lambda text, *_, **__: print(f"Note: {text}", file=sys.stderr)
            return options.command(options)
    except (InputError, OSError) as error:
        print(f"polyprobe: {plainly(str(error), getattr(options, 'out', None))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\npolyprobe: interrupted. Finished work is kept for the next run.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "polyprobe", description="Do language models treat languages fairly?"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="run a profile's notebooks, and write a report")
    fetch = commands.add_parser("fetch", help="download now, to run offline later")
    score = commands.add_parser("score", help="R² by layer for your own stimuli, as CSV")
    figures = commands.add_parser("figures", help="redraw a run's figures of the papers, for print")

    for command in (run, fetch, figures):
        command.add_argument(
            "profile", nargs="?", default="demo", help="demo, laptop, paper or a .yml file"
        )
        command.add_argument(
            "--out", metavar="DIR", help="the run's folder (default: runs/PROFILE)"
        )
    for command in (run, fetch):
        command.add_argument("--language", metavar="CODE", action="append", help="may be repeated")
    run.add_argument("--only", metavar="02,03", help="these notebooks only, or a range: 02-05")
    run.add_argument("--executor", choices=["local", "slurm"], default="local")
    run.add_argument("--force", action="store_true", help="compute stored units again")
    run.add_argument("--dry-run", action="store_true", help="list the units, done and to do")
    score.add_argument("stimuli", help="a .csv, .tsv or .xlsx file, raw-c or saw-c")
    score.add_argument(
        "--model", metavar="NAME_OR_FOLDER", nargs="+", action="extend", required=True
    )
    score.add_argument("--encoding", help="of the file, if not UTF-8: cp1252, utf-16, ...")
    figures.add_argument(
        "--width", choices=["column", "page"], default="page", help="ACL's: 7.7 or 16 cm"
    )
    figures.add_argument(
        "--stamp",
        choices=["figure", "caption"],
        default="figure",
        help="where the profile is named",
    )
    figures.set_defaults(command=_figures)
    run.set_defaults(command=_run)
    fetch.set_defaults(command=_fetch)
    score.set_defaults(command=_score)
    _add_pairs(commands)
    return parser


# The commands import what they need only when called, so that --help answers at once.


def _run(options: argparse.Namespace) -> int:
    from polyprobe.execute_notebook import spare_nbformat

    spare_nbformat()

    from polyprobe.book.binding import Book
    from polyprobe.book.pipeline import run_profile

    run = Book(options.profile, options.language, options.out)
    return run_profile(run, options.only, options.executor, options.force, options.dry_run)


def _fetch(options: argparse.Namespace) -> int:
    from polyprobe.book.binding import Book
    from polyprobe.book.pipeline import fetch

    return fetch(Book(options.profile, options.language, options.out))


def _figures(options: argparse.Namespace) -> int:
    from polyprobe.book.binding import Book
    from polyprobe.book.redraw import redraw

    return redraw(Book(options.profile, None, options.out), options.width, options.stamp)


def _score(options: argparse.Namespace) -> int:
    from polyprobe.disambiguation.datasets import DATASETS
    from polyprobe.disambiguation.stimuli import read_pairs, require_estimable

    pairs = read_pairs(options.stimuli, options.encoding)
    require_estimable(pairs)
    if options.stimuli in DATASETS:
        print(f"Ratings by {DATASETS[options.stimuli].rated_by}.", file=sys.stderr)

    from polyprobe.disambiguation.measurement import measure
    from polyprobe.sheets import keep_as_text
    from polyprobe.stats.resampling import score_layers

    failures = 0
    for number, model in enumerate(options.model):
        try:
            measured = measure(model, pairs)
        except InputError as error:
            print(f"polyprobe: {error}", file=sys.stderr)
            failures += 1
            continue
        table = score_layers(measured.distances, pairs, resamples=1000)
        table.insert(0, "model", keep_as_text(model))
        table.to_csv(sys.stdout, index=False, header=number == failures, float_format="%.4f")
    return 2 if failures else 0


def _add_pairs(commands: Any) -> None:
    pairs = commands.add_parser("pairs", help="accuracy on minimal pairs, by phenomenon, as CSV")
    pairs.add_argument("path", metavar="FILE_OR_FOLDER", help="BLiMP or the like, or your sheet")
    pairs.add_argument(
        "--model", metavar="NAME_OR_FOLDER", nargs="+", action="extend", required=True
    )
    pairs.add_argument(
        "--variant",
        choices=["original", "within_word_l2r"],
        default="original",
        help="of a masked model's pseudo-log-likelihood",
    )
    pairs.add_argument("--encoding", help="of the files, if not UTF-8: cp1252, utf-16, ...")
    pairs.add_argument("--items", metavar="FILE", help="also write each pair's scores here, as CSV")
    pairs.set_defaults(command=_pairs)


def _pairs(options: argparse.Namespace) -> int:
    from polyprobe.corpora.pairs import locate_pairs

    path = Path(options.path).expanduser()
    found = locate_pairs(path, options.encoding)
    out = options.items and Path(options.items).expanduser()
    if out and (out.is_dir() or out.resolve().is_relative_to(path.resolve())):
        raise InputError(f"Cannot write the items to {out}. Name a file apart from {path}.")

    from polyprobe.files import write_text
    from polyprobe.positions.minimal_pairs import as_csv, judge

    failures, items = 0, ""
    for number, model in enumerate(options.model):
        try:
            judged = judge(model, found, options.variant)
        except InputError as error:
            print(f"polyprobe: {error}", file=sys.stderr)
            failures += 1
            continue
        print(as_csv(judged.by_phenomenon, model, header=number == failures), end="", flush=True)
        overall = f"{model}: accuracy {judged.accuracy:.4f} on {len(found)} pairs."
        print(overall, *judged.notes, file=sys.stderr)
        if out:
            items += as_csv(judged.items, model, header=not items)
            write_text(out, items)
    return 2 if failures else 0
