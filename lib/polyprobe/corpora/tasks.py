"""Files of entities, topics and minimal pairs."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from polyprobe.corpora.conllu import MAX_WORDS, blocks
from polyprobe.errors import InputError
from polyprobe.sheets import Columns, read_records, read_sheet, read_text, tidy

# WikiANN's Parquet files number their tags in this order.
WIKIANN_TAGS = ("O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC")
TO_BIO = {"B": "B", "S": "B", "U": "B", "I": "I", "E": "I", "M": "I", "L": "I"}


class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]  # BIO


class Labelled(NamedTuple):
    text: str
    label: str


class MinimalPair(NamedTuple):
    good: str
    bad: str


def read_entities(path: Path, encoding: str | None = None) -> list[Tagged]:
    """A word a line with BIO or BIOES tags, or records with lists of tokens and tags."""
    if path.suffix.lower() in (".jsonl", ".parquet"):
        sentences = [_from_record(path, *numbered) for numbered in read_records(path, encoding)]
        sentences = [sentence for sentence in sentences if sentence.words]
    else:
        sentences = _from_columns(path, read_text(path, encoding))
    if not sentences:
        raise InputError(f"{path} holds no sentences. Write a word and its tag on each line.")
    return sentences


def read_topics(path: Path, encoding: str | None = None) -> list[Labelled]:
    columns = {"text": ["sentence"], "category": ["label", "topic"]}
    examples = [Labelled(*cells) for cells in _filled(path, columns, encoding)]
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(example.label for example in examples):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if spellings.setdefault(plain, label) != label:
            raise InputError(
                f"{path}: the categories {spellings[plain]!r} and {label!r} look like one. "
                "Spell them alike, or give them clearly different names."
            )
    return examples


def read_minimal_pairs(path: Path, encoding: str | None = None) -> list[MinimalPair]:
    columns = {"sen": ["sentence_good", "good"], "wrong_sen": ["sentence_bad", "bad"]}
    return [MinimalPair(*cells) for cells in _filled(path, columns, encoding)]


def _filled(path: Path, columns: Columns, encoding: str | None) -> list[list[str]]:
    rows = read_sheet(path, columns, encoding=encoding)
    for number, row in rows:
        for name in columns:
            if not row[name]:
                raise InputError(f"{path}, row {number}: {name} is empty. Fill or delete the row.")
    return [[row[name] for name in columns] for _, row in rows]


def _from_record(path: Path, number: int, record: dict[str, Any]) -> Tagged:
    words, tags = record.get("tokens"), record.get("tags", record.get("ner_tags"))
    if not (isinstance(words, list) and isinstance(tags, list) and len(words) == len(tags)):
        raise InputError(f"{path}, row {number}: give `tokens` and `tags`, lists of one length.")
    if path.suffix.lower() == ".parquet" and "langs" in record:
        tags = [WIKIANN_TAGS[tag] for tag in tags]
    return Tagged([tidy(word) for word in words], [_bio(path, number, tag) for tag in tags])


def _from_columns(path: Path, text: str) -> list[Tagged]:
    word_column, tag_column, sentences = 0, -1, []
    if named := re.search(r"^# *global\.columns *=(.*)", text, re.MULTILINE):  # CoNLL-U Plus
        names = named[1].split()
        word_column = names.index("FORM") if "FORM" in names else 0
        tag_column = next((i for i, name in enumerate(names) if "NER" in name), -1)
    tables = [rows for block in blocks(text) if (rows := list(_rows(block)))]
    if not named and all(len(c) > 2 and c[0].isdecimal() for rows in tables for _, c in rows):
        word_column = 1  # the first column numbers the words
    for rows in tables:
        if len(rows) > MAX_WORDS:
            raise InputError(
                f"{path}, row {rows[MAX_WORDS][0]}: over {MAX_WORDS} words in a sentence. "
                "Leave a blank line between sentences."
            )
        for number, cells in rows:
            if len(cells) <= max(1, tag_column, word_column):
                raise InputError(f"{path}, row {number}: write a word, a tab and the word's tag.")
        tags = [_bio(path, number, cells[tag_column]) for number, cells in rows]
        sentences.append(Tagged([cells[word_column].strip() for _, cells in rows], tags))
    return sentences


def _rows(block: list[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
    for number, line in block:
        line = line.rstrip()
        # A word may itself start with "#", but then a tab follows, or just its columns and a tag.
        is_word = "\t" in line or re.fullmatch(r"\S+( +[^\s=]+){0,2} +(O|[A-Z]-\S+)", line)
        if not line.startswith("-DOCSTART-") and (is_word or not line.startswith("#")):
            yield number, line.split("\t") if "\t" in line else line.split()


def _bio(path: Path, number: int, tag: object) -> str:
    prefix, _, kind = str(tag).strip().partition("-")
    if (prefix, kind) == ("O", ""):
        return "O"
    if prefix not in TO_BIO or not kind:
        raise InputError(f"{path}, row {number}: {tag!r} is no tag. Write O, B-TYPE or I-TYPE.")
    return f"{TO_BIO[prefix]}-{kind}"
