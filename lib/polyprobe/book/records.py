"""A notebook's record: the tables and figures that it owns, its notes, and what they rest on."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from polyprobe.book import earlier
from polyprobe.book.basis import Basis
from polyprobe.book.contents import TABLES, Notebook
from polyprobe.book.results import FORMAT, Results
from polyprobe.experiments.steps import Row
from polyprobe.experiments.workspace import by_activity
from polyprobe.io.files import BOOK_FILES, read_json, write_json

ACCOUNT = {
    "measured": "Jobs computed in this run's folder",
    "stored": "Jobs taken from polyprobe's stored results, and not computed in this run",
}
EXHIBITS = ("figures", "tables")  # both have their files in figures/


def record_file(folder: Path, notebook: Notebook, codes: list[str]) -> Path:
    prefix = ["own"] if notebook.is_own else []  # a user's notebook may well be called `run`
    suffix = ["+".join(codes)] if codes else []
    return folder / "records" / ".".join([*prefix, notebook.number, *suffix, "json"])


def blank(notebook: str, page: str, chosen: list[str]) -> Row:
    about = {"format": FORMAT, "notebook": notebook, "page": page, "chosen": chosen}
    return about | {"executed": False, "basis": asdict(Basis())}


def read_records(folder: Path) -> dict[Path, Row]:
    """Those of the notebooks, and of the commands that ran them. A damaged one is as if absent."""
    records: dict[Path, Row] = {}
    for path in sorted((folder / "records").glob("[!.]*.json")):
        with suppress(OSError, ValueError, TypeError):
            records[path] = {**read_json(path)}
    return records


def current_records(results: Results) -> dict[Path, Row]:
    return {
        path: record
        for path, record in read_records(results.root).items()
        if results.is_current(Basis(**record.get("basis", {})))
    }


def merged(records: Iterable[Row], *sections: str) -> Row:
    return {
        k: v for record in records for each in sections for k, v in record.get(each, {}).items()
    }


def account(records: Iterable[Row]) -> list[str]:
    """In sentences, which of these notebooks' jobs were computed, and which were stored."""
    jobs = [(key, *job) for record in records for key, job in record.get("jobs", {}).items()]
    computed = {key for key, _, origin in jobs if origin == "measured"}  # by any of them
    kinds = defaultdict(list)
    for key, kind in {key: kind for key, kind, _ in jobs}.items():
        kinds["measured" if key in computed else "stored"].append(kind)
    return [
        f"{opening}: {by_activity(kinds[origin])}."
        for origin, opening in ACCOUNT.items()
        if origin in kinds
    ]


def owner(folder: Path, name: str, *sections: str) -> tuple[str, str]:
    """The notebook that has a name, in any letter case, and that name. Ours keep theirs."""
    ours = [{"notebook": t.notebook, "written": {table: []}} for table, t in TABLES.items()]
    for record in [*ours, *read_records(BOOK_FILES).values(), *read_records(folder).values()]:
        for taken in merged([record], *sections):
            if Path(taken).name.casefold() == name.casefold():
                return record["notebook"], Path(taken).name
    return "", name


def withdraw_exhibits(folder: Path, old: Row, new: Row) -> None:
    """Move away the figures and tables that a notebook showed, and no longer shows."""
    for name in merged([old], *EXHIBITS).keys() - merged([new], *EXHIBITS).keys():
        for file in [*earlier.figure_files(folder, name), *earlier.print_files(folder, name)]:
            earlier.move_away(folder, file)


def retire(results: Results) -> None:
    """Move all that is not current to results/earlier/. Its pages stay, and say so."""
    current = current_records(results)
    for path, record in read_records(results.root).items():
        if path not in current:
            withdraw_exhibits(results.root, record, {})
            retired = blank(record["notebook"], record["page"], record["chosen"])
            retired |= {"executed": record["executed"], "written": record.get("written", {})}
            write_json(path, retired | {"basis": asdict(Basis(void=True))})
    for table in results.index()["tables"]:
        results.retire(table)
