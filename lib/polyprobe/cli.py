"""The `polyprobe` command."""

import argparse
import gc
import io
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from polyprobe import __version__
from polyprobe.errors import InputError, InputWarning, plainly
from polyprobe.start_up import GC_THRESHOLD

if TYPE_CHECKING:
    from polyprobe.run import Run


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    gc.set_threshold(GC_THRESHOLD)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write a CSV in its code page
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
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
        "polyprobe", description="How do language models cope with different languages?"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="run a profile's notebooks, and write a report")
    fetch = commands.add_parser("fetch", help="download now, to run offline later")
    rehearse = commands.add_parser("rehearse", help="try each kind of job, and estimate the run")
    score = commands.add_parser("score", help="R² by layer for your own stimuli, as CSV")
    pairs = commands.add_parser("pairs", help="accuracy on minimal pairs, by phenomenon, as CSV")
    words = commands.add_parser("surprisal", help="each word's surprisal, as CSV")
    figures = commands.add_parser("figures", help="redraw a run's or the book's figures, for print")

    report = commands.add_parser("report", help="build a run's site again, and compute nothing")
    report.add_argument("folder", metavar="FOLDER", help="the run's, such as runs/demo")
    report.set_defaults(command=_report)

    copy = commands.add_parser("copy", help="copy the notebooks into a folder, to work on")
    copy.add_argument("folder", metavar="FOLDER", help="a new one, such as course")
    copy.add_argument("--student", action="store_true", help="without outputs and answers")
    copy.set_defaults(command=_copy)

    export = commands.add_parser("export", help="save one of our models for plain transformers")
    export.add_argument("model", metavar="MODEL", help="its folder, in a run's units/pretrain/")
    export.add_argument("folder", metavar="FOLDER", help="a new one")
    export.set_defaults(command=_export)

    for command in (run, fetch, rehearse, score, pairs, words, figures):
        command.add_argument(
            "--device", help="cpu, cuda, cuda:1 or mps (default: the best there is)"
        )
    for command in (score, pairs, words):
        command.add_argument(
            "--model",
            metavar="NAME_OR_FOLDER",
            nargs="+",
            action="extend",
            required=True,
            help="NAME@REVISION takes a checkpoint",
        )
        command.add_argument("--encoding", help="of the input, if not UTF-8: cp1252, utf-16, ...")
        command.add_argument(
            "--columns", metavar="OURS=YOURS", nargs="+", action="extend", help="for other headers"
        )
        command.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    for command in (score, pairs):
        command.add_argument("--items", metavar="FILE", help="also write each pair's values here")
    for command in (pairs, words):
        command.add_argument("--start", metavar="TOKEN", help="what a causal model reads first")
    for command in (run, fetch, rehearse, figures):
        command.add_argument(
            "profile",
            nargs="?",
            default="demo",
            help="demo, findings, laptop, paper or a .yml file",
        )
        command.add_argument(
            "--out", metavar="DIR", help="the run's folder (default: runs/PROFILE)"
        )
    for command in (run, fetch, rehearse):
        command.add_argument("--language", metavar="CODE", action="append", help="may be repeated")
    run.add_argument("--only", metavar="02,03", help="these notebooks only, or a range: 02-05")
    for command in (run, rehearse):
        command.add_argument("--executor", choices=["local", "slurm"], default="local")
    rehearse.add_argument("--steps", type=int, default=25, help="of each training (default: 25)")
    run.add_argument("--force", action="store_true", help="compute every job afresh")
    run.add_argument("--dry-run", action="store_true", help="list the jobs: stored, done and to do")
    score.add_argument(
        "stimuli", help="a sheet, a data set's file or folder, or a name such as raw-c"
    )
    score.add_argument(
        "--readout",
        choices=["auto", "in_place", "repeat"],
        default="auto",
        help="auto gives a causal model the sentence twice, so that it sees all of it",
    )
    score.add_argument(
        "--window", metavar="TOKENS", type=int, help="read only so many on each side of the target"
    )
    pairs.add_argument("path", metavar="FILE_OR_FOLDER", help="BLiMP or the like, or your sheet")
    pairs.add_argument(
        "--variant",
        choices=["original", "within_word_l2r"],
        default="original",
        help="of a masked model's pseudo-log-likelihood",
    )
    pairs.add_argument("--per-token", action="store_true", help="compare means, and not sums")
    words.add_argument("path", metavar="FILE", help="lines in a .txt, or a column `sentence`")
    words.add_argument(
        "--by", choices=["word", "region", "token"], default="word", help="what a row is"
    )
    words.add_argument("--plain", action="store_true", help="without the correction for spaces")
    figures.add_argument(
        "--width",
        default="page",
        help="ACL's column (7.7 cm) or page (16 cm), or a length such as 12cm or 3.3in",
    )
    figures.add_argument("--font", metavar="NAME", help="an installed family, or a font file")
    figures.add_argument("--font-size", metavar="POINTS", type=float, help="default: 7")
    figures.add_argument(
        "--stamp",
        choices=["figure", "caption"],
        default="figure",
        help="where the profile is named",
    )
    figures.add_argument("--figure", metavar="NAME", action="append", help="default: the papers'")
    figures.set_defaults(command=_figures)
    run.set_defaults(command=_run)
    fetch.set_defaults(command=_fetch)
    rehearse.set_defaults(command=_rehearse)
    score.set_defaults(command=_score)
    pairs.set_defaults(command=_pairs)
    words.set_defaults(command=_surprisal)
    return parser


# The commands import what they need only when called, so that --help answers at once.


def _open(options: argparse.Namespace) -> "Run":
    # Where nbformat finds this, it spends seconds on a parser of web addresses that it never uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from polyprobe.run import Run

    run = Run(options.profile, getattr(options, "language", None), options.out)
    run.profile.execution.device = options.device or run.profile.execution.device
    return run


def _columns(options: argparse.Namespace) -> dict[str, str]:
    if odd := [given for given in options.columns or () if "=" not in given]:
        raise InputError(f"Cannot use --columns {odd[0]}. Write ours=yours, such as good=source.")
    return dict(given.split("=", 1) for given in options.columns or ())


def _each_model[T](options: argparse.Namespace, work: Callable[..., T]) -> Iterator[tuple[str, T]]:
    """A model that fails stops no other, and makes the exit status 2."""
    options.status = 0
    for model in options.model:
        try:
            yield model, work(model, device=options.device, precision=options.precision)
        except InputError as error:
            print(f"polyprobe: {error}", file=sys.stderr)
            options.status = 2


def _run(options: argparse.Namespace) -> int:
    run = _open(options)
    from polyprobe.running.pipeline import run_profile

    return run_profile(run, options.only, options.executor, options.force, options.dry_run)


def _report(options: argparse.Namespace) -> int:
    from polyprobe.book.provenance import run_of
    from polyprobe.site.report import write_report

    folder = Path(options.folder).expanduser().absolute()
    print(f"Report: {write_report(folder, run_of(folder))}")
    if not (folder / "results/claims.csv").exists():
        print("Note: it has no verdicts yet. Run notebook 09, and then this.", file=sys.stderr)
    return 0


def _copy(options: argparse.Namespace) -> int:
    from polyprobe.running.copying import copy_notebooks

    folder = Path(options.folder).expanduser()
    copy_notebooks(folder, options.student)
    print(f"The notebooks are in {folder}. Go there, and type: jupyter lab")
    return 0


def _export(options: argparse.Namespace) -> int:
    from polyprobe.positions.exporting import export

    folder = Path(options.folder).expanduser()
    trust = ", trust_remote_code=True" * export(Path(options.model).expanduser(), folder)
    print(f"Load it with: AutoModelForMaskedLM.from_pretrained({str(folder)!r}{trust})")
    return 0


def _fetch(options: argparse.Namespace) -> int:
    from polyprobe.preparing.fetching import fetch_for_run

    return fetch_for_run(_open(options))


def _rehearse(options: argparse.Namespace) -> int:
    from polyprobe.preparing.rehearsing import rehearse

    return rehearse(_open(options), options.executor, options.steps)


def _figures(options: argparse.Namespace) -> int:
    from polyprobe.printing.redrawing import redraw

    run = _open(options)
    return redraw(
        run, options.width, options.stamp, options.figure, options.font, options.font_size
    )


def _score(options: argparse.Namespace) -> int:
    from polyprobe.disambiguation.stimuli import DATASETS, read_pairs, references, require_estimable

    pairs = read_pairs(options.stimuli, options.encoding, columns=_columns(options))
    require_estimable(pairs)
    pairs = pairs if options.window is None else pairs.assign(window_tokens=options.window)
    out = _items_file(options, [options.stimuli, *references(options.stimuli)])
    if options.stimuli in DATASETS:
        print(f"Ratings by {DATASETS[options.stimuli].rated_by}.", file=sys.stderr)
    if (r := pairs.attrs.get("agreement")) is not None:
        print(
            f"Raters agree at r = {r:.3f}: the human ceiling is R² = {max(r, 0) ** 2:.3f}.",
            file=sys.stderr,
        )

    import pandas as pd

    from polyprobe.disambiguation.measurement import Measurement, load_and_measure
    from polyprobe.io.columns import set_apart
    from polyprobe.io.delimited import as_csv, write_csv
    from polyprobe.stats.resampling import score_layers, with_auc

    def work(model: str, device: str | None, precision: str) -> Measurement:
        measured = load_and_measure(model, pairs, None, device, options.readout, precision)
        for note in measured.notes:
            print(f"Note: {model}: {note}", file=sys.stderr)
        require_estimable(pairs, measured.distances)
        return measured

    items = []
    for number, (model, measured) in enumerate(_each_model(options, work)):
        table = score_layers(measured.distances, pairs)
        table = with_auc(table, measured.distances, pairs)
        table.insert(0, "model", model)
        print(as_csv(table, header=not number, float_format="%.4f"), end="", flush=True)
        sides = measured.r2_by_cue[1:].itertuples() if measured.causal else ()
        for side in sides:
            best = f"R² = {side.r2:.3f} on {side.pairs} pairs, in its best layer"
            print(f"{model}, with the cue {side.cue} the target: {best}.", file=sys.stderr)
        if out:
            items.append(
                set_apart(measured.items, ["model"]).round({"distance": 9}).assign(model=model)
            )
            write_csv(pd.concat(items), out)
    return options.status


def _items_file(options: argparse.Namespace, inputs: list[str]) -> Path | None:
    from polyprobe.io import sources
    from polyprobe.io.files import is_within

    if not options.items:
        return None
    out = Path(options.items).expanduser()
    if out.is_dir() or out.suffix.lower() not in (".csv", ".tsv", ".txt", ""):
        raise InputError(f"Cannot write the items to {out}: they are CSV. Name a .csv file.")
    pinned = [
        file for name in inputs if name.startswith("source:") for file in sources.locate(name)
    ]
    for given in [*inputs, *map(str, pinned), *options.model]:
        if is_within(out, Path(given).expanduser()):
            raise InputError(f"Cannot write the items to {out}. Name a file apart from {given}.")
    return out


def _pairs(options: argparse.Namespace) -> int:
    from polyprobe.corpora.pairs import locate_pairs

    path = Path(options.path).expanduser()
    located_pairs = locate_pairs(path, options.encoding, _columns(options))
    out = _items_file(options, [options.path, *{str(located.file) for located in located_pairs}])

    import pandas as pd

    from polyprobe.io.delimited import as_csv, write_csv
    from polyprobe.scoring.minimal_pairs import judge

    how = {"variant": options.variant, "start": options.start, "per_token": options.per_token}
    work = partial(judge, pairs=located_pairs, **how)
    items = []
    for number, (model, judged) in enumerate(_each_model(options, work)):
        table = judged.by_phenomenon.assign(model=model)[["model", *judged.by_phenomenon]]
        print(as_csv(table, header=not number, float_format="%.4f"), end="", flush=True)
        after = f", after the start token {judged.start}" if judged.start else ""
        overall = f"{model}: accuracy {judged.accuracy:.4f} on {table['pairs'].sum()} pairs{after}."
        print(overall, *judged.notes, file=sys.stderr)
        if out:
            items.append(judged.items.assign(model=model)[["model", *judged.items]])
            write_csv(pd.concat(items), out)
    return options.status


def _surprisal(options: argparse.Namespace) -> int:
    from polyprobe.io.columns import set_apart
    from polyprobe.io.items import read_items

    items = read_items(Path(options.path), options.encoding, _columns(options))

    from polyprobe.io.delimited import as_csv
    from polyprobe.scoring.surprisal import surprisal

    how = {"correct": not options.plain, "by": options.by, "start": options.start}
    work = partial(surprisal, sentences=items, **how)
    for number, (model, table) in enumerate(_each_model(options, work)):
        table = set_apart(table, ["model"]).round({"surprisal": 4})
        table.insert(0, "model", model)
        print(as_csv(table, header=not number), end="", flush=True)
    return options.status
