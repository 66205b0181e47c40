"""Files of entities and of topics."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from polyprobe.corpora.conllu import MAX_WORDS, blocks
from polyprobe.errors import InputError
from polyprobe.io.sheets import RECORDS, Columns, read_records, read_sheet, read_text, tidy, visible

# WikiANN's Parquet files number their tags in this order.
WIKIANN_TAGS = ("O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC")
TO_BIO = {"B": "B", "S": "B", "U": "B", "I": "I", "E": "I", "M": "I", "L": "I"}
TAG = re.compile(r"O|[A-Z]-\S+")
LANGUAGE_PREFIX = re.compile(r"[a-z][a-z-]{1,11}:")
PHRASES = {"NP", "VP", "PP", "NC", "VC", "PC"}  # CoNLL-2003 tags its chunks like its entities

type NumberedWord = tuple[int, str, str]  # row, word, tag


class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]  # BIO


class Labelled(NamedTuple):
    text: str
    label: str


def read_entities(path: Path, charset: str | None = None) -> list[Tagged]:
    """A word a line with BIO or BIOES tags, or records with lists of tokens and tags."""
    numbered_sentences: Iterable[list[NumberedWord]]
    if path.suffix.lower() in RECORDS:
        numbered_sentences = (
            _from_record(path, *numbered) for numbered in read_records(path, charset)
        )
    else:
        numbered_sentences = read_columns(path, read_text(path, charset))
    sentences = [_tagged(path, words) for words in numbered_sentences if words]
    if not sentences:
        raise InputError(f"{path} holds no sentences. Write a word and its tag on each line.")
    if all(word == "_" for sentence in sentences for word in sentence.words):
        raise InputError(
            f"{path}: every word is blanked to _. Restore the words from their source."
        )
    refuse_lookalikes({str(path): (tag[2:] for sentence in sentences for tag in sentence.tags)})
    # WikiANN's own files have the language before every word, as in it:Roma.
    prefix = LANGUAGE_PREFIX.match(sentences[0].words[0])
    if prefix and all(word.startswith(prefix[0]) for s in sentences for word in s.words):
        return [Tagged([word[prefix.end() :] for word in s.words], s.tags) for s in sentences]
    return sentences


def read_topics(path: Path, charset: str | None = None) -> list[Labelled]:
    columns = {"text": ["sentence"], "category": ["label", "topic"]}
    examples = [Labelled(*cells) for cells in _filled(path, columns, charset)]
    refuse_lookalikes({str(path): (example.label for example in examples)})
    return examples


def refuse_lookalikes(labels_by_file: Mapping[str, Iterable[str]]) -> None:
    """Refuse categories, or entity types (PER, not B-PER), that are one name spelt in two ways."""
    spellings: dict[str, tuple[str, str]] = {}
    for file, labels in labels_by_file.items():
        for label in dict.fromkeys(labels):
            plain = visible(unicodedata.normalize("NFKC", label)).casefold().strip().rstrip(".")
            # As in sci-fi and sci_fi, or 1 and 1.0.
            plain = re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])|(?<=\d)\.0+$", "", plain)
            first_file, first = spellings.setdefault(plain, (file, label))
            if first != label:
                raise InputError(
                    f"{' and '.join(dict.fromkeys([first_file, file]))}: the labels {first!r} and "
                    f"{label!r} look like one, in another letter case or spelling. Spell them "
                    "alike, or give them clearly different names."
                )


def _filled(path: Path, columns: Columns, charset: str | None) -> list[list[str]]:
    rows = read_sheet(path, columns, charset=charset)
    for number, row in rows:
        for name in columns:
            if not row[name]:
                raise InputError(f"{path}, row {number}: {name} is empty. Fill or delete the row.")
    return [[tidy(row[name]) for name in columns] for _, row in rows]


def _from_record(path: Path, number: int, record: dict[str, Any]) -> list[NumberedWord]:
    words = record.get("tokens")
    tags = record.get("tags", record.get("ner_tags"))
    if not (isinstance(words, list) and isinstance(tags, list) and len(words) == len(tags)):
        raise InputError(f"{path}, row {number}: give `tokens` and `tags`, lists of one length.")
    if not all(isinstance(cell, str | int | float) for cell in words + tags):
        raise InputError(f"{path}, row {number}: a token or a tag is no text. Correct it.")
    if path.suffix.lower() == ".parquet" and "langs" in record:
        names = dict(enumerate(WIKIANN_TAGS))
        tags = [names.get(tag, tag) for tag in tags]
    return [(number, tidy(word), tag) for word, tag in zip(words, tags, strict=True)]


def _tagged(path: Path, words: list[NumberedWord]) -> Tagged:
    if len(words) > MAX_WORDS:
        raise InputError(
            f"{path}, row {words[MAX_WORDS][0]}: over {MAX_WORDS} words in a sentence. "
            "Split it, or leave a blank line between sentences."
        )
    tags = [_bio(path, number, tag) for number, _, tag in words]
    return Tagged([word for _, word, _ in words], tags)


def _bio(path: Path, number: int, tag: object) -> str:
    prefix, _, kind = str(tag).strip().partition("-")
    if (prefix, kind) == ("O", ""):
        return "O"
    if prefix not in TO_BIO or not kind:
        raise InputError(f"{path}, row {number}: {tag!r} is no tag. Write O, B-TYPE or I-TYPE.")
    return f"{TO_BIO[prefix]}-{kind}"


class Line(NamedTuple):
    number: int
    cells: list[str]
    has_tabs: bool


def read_columns(path: Path, text: str) -> Iterator[list[NumberedWord]]:
    sentences = [list(_word_lines(block)) for block in blocks(text)]
    plain = [line.cells for lines in sentences for line in lines if line.cells[0][:1] != "#"]
    numbered = bool(plain) and all(len(cells) > 2 and cells[0].isdecimal() for cells in plain)
    if numbered:  # then no word starts a line, and GermEval's comments hold tabs
        sentences = [[line for line in lines if line.cells[0][:1] != "#"] for lines in sentences]
    word = int(numbered)
    tag = None
    if named := re.search(r"^# *global\.columns *=(.*)", text, re.MULTILINE):  # CoNLL-U Plus
        names = named[1].split()
        word = names.index("FORM") if "FORM" in names else 0
        tag = next((i for i, name in enumerate(names) if "NER" in name), None)
    if not (every := [line for lines in sentences for line in lines]):
        return
    for number, cells, _ in every:
        if len(cells) <= max(1, tag or 0, word):
            raise InputError(f"{path}, row {number}: write a word, a tab and the word's tag.")
    _join_spaced_words(path, every, word)
    tag = _tag_column(path, every, word) if tag is None else tag
    for lines in sentences:
        yield [(number, cells[word].strip(), cells[tag]) for number, cells, _ in lines]


def _word_lines(block: list[tuple[int, str]]) -> Iterator[Line]:
    for number, line in block:
        line = line.rstrip()
        # A word may itself start with "#", but then a tab follows, or just its columns and a tag.
        is_word = "\t" in line or re.fullmatch(rf"\S+( +[^\s=]+){{0,2}} +({TAG.pattern})", line)
        if not line.startswith("-DOCSTART-") and (is_word or not line.startswith("#")):
            yield Line(number, line.split("\t") if "\t" in line else line.split(), "\t" in line)


def _join_spaced_words(path: Path, lines: list[Line], word: int) -> None:
    """Where spaces separate just a word and its tag, a longer line's word holds a space."""
    ((usual, _),) = Counter(len(line.cells) for line in lines).most_common(1)
    for number, cells, has_tabs in lines:
        if has_tabs or len(cells) == usual:
            continue
        if usual != word + 2 or len(cells) < usual or TAG.fullmatch(cells[-2]):
            raise InputError(
                f"{path}, row {number}: {len(cells)} columns, where most lines have {usual}. "
                "If words hold spaces, separate the columns with tabs."
            )
        cells[word:-1] = [" ".join(cells[word:-1])]


def _tag_column(path: Path, lines: list[Line], word: int) -> int:
    """Of several columns of entity tags, the outer one, inside whose entities the others lie."""
    tagged = {}
    for column in range(word + 1 - min(len(line.cells) for line in lines), 0):  # from the right
        tags = [line.cells[column].strip() for line in lines]
        known = [tag for tag in tags if TAG.fullmatch(tag)]
        # A mistyped tag must not hand the role to another column.
        if 2 * len(known) > len(tags) and not PHRASES & {tag[2:] for tag in known}:
            tagged[column] = {i for i, tag in enumerate(tags) if tag not in ("O", "_", "-")}
    outer = next(iter(tagged), -1)
    if stray := set().union(*tagged.values()) - tagged.get(outer, set()):
        raise InputError(
            f"{path}, row {lines[min(stray)].number}: several columns hold entity tags, and the "
            "first does not contain the others. Keep the one column that you mean."
        )
    return outer
