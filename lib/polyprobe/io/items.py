"""Sentences to be scored, from a list, a frame or a file, with the user's own columns."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from polyprobe.errors import InputError, NoHeader
from polyprobe.io.columns import own_columns
from polyprobe.io.sheets import (
    PACKED,
    RECORDS,
    InMemory,
    Row,
    as_path,
    is_table,
    read_sheet,
    read_text,
    with_headers,
)
from polyprobe.marks import Sentence, parse_at

type Source = str | os.PathLike[str] | Iterable[str] | pd.DataFrame

SUFFIXES = {".txt", ".csv", ".tsv", ".xlsx", ".xls", ".ods", ".docx", *RECORDS, *PACKED}
SENTENCE = {"sentence": ["text"]}
HEADER = re.compile(r"\s*(\w*[,;])*(sentence|text)([,;]\w*)* *\n", re.IGNORECASE)
IDENTIFIER = re.compile(r"[\w.-]*\d[\w.-]*", re.ASCII)  # such as 7, 1.2 or s07a


class Items(NamedTuple):
    typed: list[str]  # with their marks
    sentences: list[Sentence]
    places: list[str]  # each one's file and row, for messages
    own: pd.DataFrame  # the user's other columns


def read_items(
    source: Source | Items, charset: str | None = None, columns: Mapping[str, str] | None = None
) -> Items:
    """A string is one sentence, unless it is the name of a file."""
    if isinstance(source, Items):
        return source
    if is_table(source) or _names_a_file(source):
        typed, places, own = _from_table(as_path(source), charset, columns)
    else:
        typed = _from_list(source)
        places = [f"Sentence {number} (from 0)" for number in range(len(typed))]
        own = pd.DataFrame(index=range(len(typed)))
    return Items(typed, list(map(parse_at, places, typed)), places, own)


def _names_a_file(source: Any) -> bool:
    if not isinstance(source, str) or "\n" in source:
        return isinstance(source, os.PathLike)
    suffix = os.path.splitext(source)[1].lower()
    is_there = os.path.isfile(os.path.expanduser(source))
    return suffix in SUFFIXES or (is_there and (bool(suffix) or os.sep in source))


def _from_list(source: Any) -> list[str]:
    if not isinstance(source, Iterable):
        raise InputError(
            f"Cannot read a {type(source).__name__}. Give a list of sentences, a frame or a file."
        )
    texts = [source] if isinstance(source, str) else list(source)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Sentence {number} (from 0) is {text!r}. Give text, or drop it.")
    return texts


def _from_table(
    path: Path, charset: str | None, columns: Mapping[str, str] | None
) -> tuple[list[str], list[str], pd.DataFrame]:
    if path.suffix.lower() == ".txt" and not columns:
        rows = _lines_or_sheet(path, charset)
    else:
        rows = _sheet(path, charset, columns)
    table = pd.DataFrame([row for _, row in rows]).fillna("")
    sheets = [getattr(number, "sheet", "") for number, _ in rows]
    if len(set(sheets)) > 1 and "sheet" not in table:
        table["sheet"] = sheets  # which may be the only thing that tells the conditions apart
    typed = list(table.pop("sentence"))
    own = own_columns(path, table, [number for number, _ in rows])
    return typed, [f"{path}, row {number}" for number, _ in rows], own


def _lines_or_sheet(path: Path, charset: str | None) -> list[tuple[int, Row]]:
    """A .txt has a text on each line, unless it has a header or tabs between cells."""
    text = read_text(path, charset)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty. Write one sentence on each line.")
    tabbed = [number for number, line in lines if "\t" in line.strip()]
    if not tabbed and not HEADER.match(text):
        return [(number, {"sentence": line}) for number, line in lines]
    try:
        return _sheet(path, charset, None)
    except NoHeader:
        raise InputError(
            f"{path}, row {tabbed[0]}: a tab divides this line into cells, and no header says "
            "which is the sentence. Add a header with the column `sentence`, or take the tabs out."
        ) from None


def _sheet(
    path: Path, charset: str | None, columns: Mapping[str, str] | None
) -> list[tuple[int, Row]]:
    rows = read_sheet(path, *with_headers(SENTENCE, {}, columns), charset, others=True)
    filled = [row["sentence"] for _, row in rows if row["sentence"]]
    holds_numbers = bool(filled) and all(map(IDENTIFIER.fullmatch, filled))
    if columns or not holds_numbers:
        return rows
    for name in path.frame if isinstance(path, InMemory) else rows[0][1]:
        if str(name).casefold() == "text":
            return _sheet(path, charset, {"sentence": name})
    raise InputError(
        f"{path}, row {rows[0][0]}: the column of sentences holds only numbers or labels, such as "
        f"{filled[0]!r}. Call the one with the texts `text`, or name it with columns= or --columns."
    )
