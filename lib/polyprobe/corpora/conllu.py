"""Treebanks in CoNLL-U."""

import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from polyprobe.errors import InputError
from polyprobe.io.sheets import read_text

MAX_WORDS = 2000  # a parser scores every pair of words

type Parse = tuple[list[int], list[str]]  # each word's head, and its relation


class Tree(NamedTuple):
    """A sentence's syntactic words. Heads count from 1, and 0 is the root.

    Without lemmas, features or a multiword token, the last three fields are empty.
    """

    words: list[str]
    tags: list[str]
    heads: list[int]
    relations: list[str]
    lemmas: Sequence[str] = ()
    features: Sequence[str] = ()  # as in the file: "Case=Nom|Number=Sing", or "_"
    written: Sequence[str] = ()  # joined, these are the text: "de" and "el" have "del " and ""


def blocks(text: str) -> Iterator[list[tuple[int, str]]]:
    """The numbered lines between blank lines."""
    block: list[tuple[int, str]] = []
    for number, line in enumerate([*unicodedata.normalize("NFC", text).split("\n"), ""], 1):
        if line.strip():
            block.append((number, line))
        elif block:
            yield block
            block = []


def read_conllu(path: Path, charset: str | None = None) -> list[Tree]:
    trees = [tree for block in blocks(read_text(path, charset)) if (tree := _tree(path, block))]
    if not trees:
        raise InputError(f"{path} holds no sentences. Name a CoNLL-U file.")
    words = [word for tree in trees for word in tree.words]
    if 2 * words.count("_") > len(words):
        raise InputError(
            f"{path}: most of its word forms are `_`, as in treebanks that come without their "
            "text. Restore the forms as the treebank's README says, or name another treebank."
        )
    return trees


def _tree(path: Path, block: list[tuple[int, str]]) -> Tree | None:
    tree = Tree([], [], [], [])
    rows: list[int] = []
    lemmas = []
    features = []
    written = []
    token = ""  # a multiword token that is not yet written
    covered = 0  # the number of its last word
    for number, line in block:
        if line.startswith("#"):
            continue
        cells = line.rstrip().split("\t")
        where = f"{path}, row {number}"
        if len(cells) != 10:
            raise InputError(f"{where}: {len(cells)} columns. CoNLL-U has 10, separated by tabs.")
        text = cells[1] if "SpaceAfter=No" in cells[9].split("|") else f"{cells[1]} "
        if span := re.fullmatch(r"\d+-(\d{1,9})", cells[0]):
            token = text
            covered = int(span[1])
        if "-" in cells[0] or "." in cells[0]:  # a multiword token or an empty node
            continue
        if cells[0] != str(len(rows) + 1):
            raise InputError(
                f"{where}: word {cells[0]!r} should be number {len(rows) + 1}. "
                "Number words from 1, and leave a blank line between sentences."
            )
        if not cells[6].isdecimal():
            raise InputError(f"{where}: the head {cells[6]!r} is no number. Annotate every word.")
        if len(rows) == MAX_WORDS:
            raise InputError(f"{where}: over {MAX_WORDS} words in a sentence. Split it.")
        rows.append(number)
        tree.words.append(cells[1])
        tree.tags.append(cells[3])
        tree.heads.append(int(cells[6]))
        tree.relations.append(cells[7])
        lemmas.append(sys.intern(cells[2]))
        features.append(sys.intern(cells[5]))
        written.append(sys.intern(token if len(rows) <= covered else text))
        token = ""
    rooted = {0}
    for word, number in enumerate(rows, 1):
        climbed = set()
        while word not in rooted:
            if word > len(rows) or word in climbed:
                raise InputError(
                    f"{path}, row {number}: this word's heads do not lead to the root. "
                    "Correct the HEAD column."
                )
            climbed.add(word)
            word = tree.heads[word - 1]
        rooted |= climbed
    if {*lemmas, *features} - {"_"}:
        return tree._replace(lemmas=lemmas, features=features, written=written)
    if covered:
        return tree._replace(written=written)
    return tree if rows else None


def format_conllu(trees: list[Tree]) -> str:
    lines = []
    for number, tree in enumerate(trees, 1):
        lines += [f"# sent_id = {number}", f"# text = {' '.join(tree.words)}"]
        blank = ["_"] * len(tree.words)
        columns = [tree.words, tree.lemmas or blank, tree.tags, blank, tree.features or blank]
        columns += [list(map(str, tree.heads)), tree.relations, blank, blank]
        for i, cells in enumerate(zip(*columns, strict=True), 1):
            lines.append("\t".join([str(i), *cells]))
        lines.append("")
    return "\n".join(lines) + "\n"


def universal(relation: str) -> str:
    """`nmod:poss` is `nmod` to the official UD scorer."""
    return relation.partition(":")[0]
