"""Files with a word on each line: which column is the word, and which its entity tag."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from polyprobe.corpora.conllu import blocks
from polyprobe.errors import InputError

TAG = re.compile(r"O|[A-Z]-\S+")
PHRASES = {"NP", "VP", "PP", "NC", "VC", "PC"}  # CoNLL-2003 tags its chunks like its entities

type NumberedWord = tuple[int, str, str]  # row, word, tag


class Line(NamedTuple):
    number: int
    cells: list[str]
    has_tabs: bool


def read_columns(path: Path, text: str) -> Iterator[list[NumberedWord]]:
    sentences = [list(_lines(block)) for block in blocks(text)]
    plain = [line.cells for lines in sentences for line in lines if line.cells[0][:1] != "#"]
    numbered = bool(plain) and all(len(cells) > 2 and cells[0].isdecimal() for cells in plain)
    if numbered:  # then no word starts a line, and GermEval's comments hold tabs
        sentences = [[line for line in lines if line.cells[0][:1] != "#"] for lines in sentences]
    word, tag = int(numbered), None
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


def _lines(block: list[tuple[int, str]]) -> Iterator[Line]:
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
