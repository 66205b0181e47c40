"""Uses of a word in natural text, where a data set gives the target's place by number."""

import random
import unicodedata
from collections.abc import Collection
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import regex

from polyprobe.disambiguation.spans import Span, inside_word
from polyprobe.errors import InputError
from polyprobe.sheets import MAX_BYTES, check_size, tidy

WINDOW = 250  # tokens on each side of the target: about all that BERT takes
# What can be wrong with a span, and what becomes of it.
NOWHERE = "marks no word of its context. Their pairs are left out"
ELSEWHERE = "is no whole word, and looks unlike the lemma. Their pairs are left out"
CLIPPED = "cuts through a word, or runs past the context. They are read as given"
UNLIKE = "looks unlike the lemma, as an irregular form does too. They are read as given"
IN_PARTS = "has several parts. The longest is read"


class Use(NamedTuple):
    sentence: str  # with the target marked; empty if it cannot be used
    lemma: str
    form: str
    misfit: str
    file: Path
    row: int


class Rated(NamedTuple):
    """What a reader found: rows of the table of pairs, where each stands, and what to warn of."""

    rows: list[dict[str, Any]]
    places: list[str]
    notes: list[str]
    decimal_comma: bool = False


def mark(context: str, span: Span | None, lemma: str, file: Path, row: int) -> Use:
    """`span` counts the characters of the context as written. Without a lemma, any word fits."""
    use, composed = _mark(context, span, lemma, file, row), unicodedata.normalize("NFC", context)
    if use.misfit and composed != context:  # an editor may have taken the accents apart since
        again = _mark(composed, span, lemma, file, row)
        return use if again.misfit else again
    return use


def _mark(context: str, span: Span | None, lemma: str, file: Path, row: int) -> Use:
    start, end = span or (0, 0)
    form = context[start:end] if start >= 0 else ""
    if not regex.search(r"[\p{L}\p{N}\p{S}]", form):
        return Use("", lemma, form, NOWHERE, file, row)
    overruns = end > len(context)
    start, form = start + len(form) - len(form.lstrip()), form.strip()
    end = start + len(form)
    cuts = overruns or inside_word(context, start) or inside_word(context, end)
    alike = _alike(lemma, form)
    if cuts and not alike:
        return Use("", lemma, form, ELSEWHERE, file, row)
    # The text's own brackets must not read as marks.
    before, after = (
        regex.sub(r"([\[\]{}])(?=\1)", r"\1 ", part) for part in (context[:start], context[end:])
    )
    sentence = tidy(f"{before}[[{form.translate(str.maketrans('[]{}', '()()'))}]]{after}")
    return Use(sentence, lemma, form, CLIPPED if cuts else "" if alike else UNLIKE, file, row)


def parse_span(written: str) -> Span | None:
    found = regex.fullmatch(r"\s*(\d{1,9})\s*[:-]\s*(\d{1,9})\s*", written)
    return (int(found[1]), int(found[2])) if found else None


def pair_up(name: str, listed: list[tuple[Use, Use, dict[str, Any], str]]) -> Rated:
    """Rows from two uses, their other columns and their place. Misfit spans are counted."""
    uses = dict.fromkeys(use for one, other, _, _ in listed for use in (one, other))
    notes = _misfits(name, uses)
    if not (kept := [item for item in listed if item[0].sentence and item[1].sentence]):
        raise InputError(
            f"{' '.join(notes) or f'{name}:'} No rated pair is left. Check the spans and ratings."
        )
    # A table holds a context anew in each of its rows.
    size = sum(len(one.sentence) + len(other.sentence) for one, other, _, _ in kept)
    check_size(name, size, MAX_BYTES, " once unpacked")
    rows = [
        {"word": one.lemma, "sentence1": one.sentence, "sentence2": other.sentence}
        | {"window_tokens": WINDOW, **columns}
        for one, other, columns, _ in kept
    ]
    return Rated(rows, [place for *_, place in kept], notes)


def sample_uses(pairs: pd.DataFrame, uses: int) -> pd.DataFrame:
    """Every word, with an even share of about `uses` uses, and all the pairs among these.

    A word's pairs are taken in a seeded random order, each if its uses still fit the share.
    """
    share, kept = max(uses // pairs["word"].nunique(), 2), []
    sentences = list(zip(pairs["sentence1"], pairs["sentence2"], strict=True))
    for word, rows in pairs.groupby("word").indices.items():
        taken: set[str] = set()
        for row in random.Random(word).sample(list(rows), len(rows)):
            if len(taken) + len(set(sentences[row]) - taken) <= share:
                taken.update(sentences[row])
                kept.append(row)
    return pairs.iloc[sorted(kept)].reset_index(drop=True)


def _misfits(name: str, uses: Collection[Use]) -> list[str]:
    notes = []
    for misfit in (NOWHERE, ELSEWHERE, CLIPPED, UNLIKE, IN_PARTS):
        if found := [use for use in uses if use.misfit == misfit]:
            first = found[0]
            notes.append(
                f"{name}: in {len(found):,} of {len(uses):,} uses the target's span {misfit}. The "
                f"first is {first.form[:40]!r}, in {Path(*first.file.parts[-3:])}, row {first.row}."
            )
    return notes


@lru_cache(4096)
def _alike(lemma: str, form: str) -> bool:
    lemma = regex.sub(r"_\w{1,4}$", "", lemma)  # English DWUG adds the part of speech: plane_nn
    lemma, form = (
        regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", text[:100].casefold()))
        for text in (lemma, form)
    )
    return lemma in form or SequenceMatcher(None, lemma, form).ratio() > 0.5
