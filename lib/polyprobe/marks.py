"""From a sentence as a linguist types it to the text that a model reads. No other file reads marks.

`*While she read [[noun:the {{old}} book]] fell.` has a judgment, a region and a cue.
docs/python.md gives the rules.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

import regex

from polyprobe.errors import InputError
from polyprobe.io.sheets import tidy_lines

type Span = tuple[int, int]  # the first character, and the one after the last

_CHINESE_OR_JAPANESE = r"\p{Han}\p{Hiragana}\p{Katakana}ー・"
_WIDE_PUNCTUATION = r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20\uff5b-\uff65"
# Scripts that put no space between words.
UNSPACED = rf"[{_CHINESE_OR_JAPANESE}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]"
_WITHOUT_SPACES = regex.compile(rf"{UNSPACED}|[{_WIDE_PUNCTUATION}]")
# Korean may hold Chinese characters, and has real spaces.
_SEGMENTING_SPACE = regex.compile(
    rf"(?<=[{_CHINESE_OR_JAPANESE}{_WIDE_PUNCTUATION}]) (?!\p{{Hangul}})"
    rf"|(?<!\p{{Hangul}}) (?=[{_CHINESE_OR_JAPANESE}{_WIDE_PUNCTUATION}])"
)
ZERO_WIDTH_SPACE = "\u200b"
_JUDGMENT_SIGNS = "*∗＊?？✓"
_SIGNS_IN_DOUBT = "#＃%％"  # a judgment to a linguist, and text to anyone else
_JUDGMENT = rf"[{_JUDGMENT_SIGNS}\s{ZERO_WIDTH_SPACE}]"
_IN_DOUBT = rf"[{_SIGNS_IN_DOUBT}](?!\d)"
_BRACKET = r"\[\[(?!\[)|\]\]|\{\{(?!\{)|\}\}"
_ESCAPED = rf"\\(?:\[\[|\]\]|\{{\{{|\}}\}})|^\\[{_JUDGMENT_SIGNS}{_SIGNS_IN_DOUBT}]"
# Not a colon behind a backslash, nor one inside a number such as 10:30.
_DIVIDING_COLON = regex.compile(r"(?<!\\)(?!(?<=\d):\d):")
_NAME = regex.compile(r"(\p{L}[\p{L}\p{M}\p{N}_+-]*):(?![\s/])")
_OPENED_BY = {"]]": "[[", "}}": "{{"}
_NOT_CLOSED = (
    "A mark is not closed, or stands inside another. Write [[region]] or {{cue}}. "
    r"To keep brackets as text, write \[[ or \]]."
)


class Region(NamedTuple):
    name: str  # "1", "2", ... for those that are not named
    span: Span


class Word(NamedTuple):
    """What stands between spaces. A region's bracket divides it into parts, each a `Word`."""

    span: Span
    region: str  # empty outside the marks
    continues: bool  # whether it is a later part of the word before it


class Sentence(NamedTuple):
    text: str  # what the model reads
    regions: list[Region]
    cues: list[Span]
    breaks: set[int]  # where a space that the model does not read divides two words

    def words(self) -> list[Word]:
        cuts = self.breaks | {edge for region in self.regions for edge in region.span}
        words = []
        for chunk in regex.finditer(r"\S+", self.text):
            inner = [place for place in range(chunk.start() + 1, chunk.end()) if place in cuts]
            for start, end in pairwise([chunk.start(), *inner, chunk.end()]):
                is_cut = start > chunk.start() and start not in self.breaks
                # In a script without spaces, only the bracket can say where a word starts.
                continues = is_cut and is_spaced(self.text[start - 1 : start + 1])
                words.append(Word((start, end), self._region_at(start), continues))
        return words

    def _region_at(self, place: int) -> str:
        return next((name for name, (start, end) in self.regions if start <= place < end), "")


def is_spaced(characters: str) -> bool:
    """Whether all of these belong to scripts that put a space between words."""
    return not _WITHOUT_SPACES.search(characters)


def parse(
    typed: str, *, from_corpus: bool = False, keep_spaces: bool = False, is_bad: bool = False
) -> Sentence:
    """Take the marks out, and note where they stood.

    Text `from_corpus` was typed by no linguist: it has marks, and all else in it is text.
    `keep_spaces` is for a model that was trained on text with spaces between all its words.
    Where a sentence `is_bad`, as in a minimal pair, a # or a % before it is a judgment too.
    """
    typed = tidy_lines(typed)
    if not from_corpus:
        _refuse_control_characters(typed)
        typed = _without_judgment(typed, is_bad)
    text, regions, cues = _without_brackets(typed, from_corpus)

    unread = _needless_spaces(text)
    if not (from_corpus or keep_spaces):
        unread |= _segmenting_spaces(text, unread)
    dropped = sorted(unread)
    read = "".join(
        text[before + 1 : after] for before, after in pairwise([-1, *dropped, len(text)])
    )
    if not read:
        raise InputError("The sentence is empty, or has nothing but marks. Give text, or drop it.")

    def moved(place: int) -> int:
        return place - bisect_left(dropped, place)

    def trimmed(span: Span) -> Span:
        start, end = map(moved, span)
        inside = read[start:end]
        if not inside.strip():
            raise InputError(
                "A mark is empty. Put a word inside it, or take it out. To mark a word that ends "
                r"in a colon, write [[said\:]]."
            )
        return start + len(inside) - len(inside.lstrip()), start + len(inside.rstrip())

    return Sentence(
        read,
        [Region(name, trimmed(span)) for name, span in regions],
        [trimmed(span) for span in cues],
        {moved(place) for place in dropped},
    )


def parse_at(where: str, typed: str, **options: bool) -> Sentence:
    """As `parse`, with the file and the row in any refusal."""
    try:
        return parse(typed, **options)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _refuse_control_characters(typed: str) -> None:
    if control := regex.search(r"[\p{Cc}--\s]", typed, regex.V1):
        raise InputError(
            f"The sentence holds the control character {control[0]!r}. Delete it, or name the "
            "file's encoding."
        )


def _without_judgment(typed: str, is_bad: bool) -> str:
    signs = f"{_JUDGMENT}|{_IN_DOUBT}" if is_bad else _JUDGMENT
    typed = regex.sub(f"^(?:{signs})*", "", typed)
    if regex.match(_IN_DOUBT, typed):
        raise InputError(
            f"The {typed[0]} in {typed[:30]!r} could be a judgment, or text. If it is text, put a "
            f"backslash before it: \\{typed[:12]}… If it is a judgment, delete it or write *."
        )
    return typed


def _split_off_name(inside: str) -> tuple[str, str]:
    """A region's name, if it has one, and the text with which it starts."""
    colon = _DIVIDING_COLON.search(inside)
    if not colon:
        return "", inside
    name = inside[: colon.start()]
    if not _NAME.match(inside):
        raise InputError(
            f"In [[{inside[:60]}]], the colon could end a region's name, or be text. A name is one "
            "word that starts with a letter, with no space after its colon: [[main_verb:fell]]. "
            f"If it is text, put a backslash before it: [[{name[:60]}\\:…]]."
        )
    return name, inside[colon.end() :]


def _without_brackets(typed: str, from_corpus: bool) -> tuple[str, list[Region], list[Span]]:
    signs = _BRACKET if from_corpus else f"{_ESCAPED}|{_BRACKET}"
    first, *rest = regex.split(f"({signs})", typed)
    text = first
    regions: list[Region] = []
    cues: list[Span] = []
    opened: dict[str, int] = {}  # each bracket that is open, and where
    name = ""
    for sign, following in zip(rest[::2], rest[1::2], strict=True):
        if sign.startswith("\\"):
            text += sign[1:]
        elif sign in opened or (sign in _OPENED_BY and _OPENED_BY[sign] not in opened):
            raise InputError(_NOT_CLOSED)
        elif sign == "]]":
            unnamed = sum(region.name.isdigit() for region in regions)
            regions.append(Region(name or str(unnamed + 1), (opened.pop("[["), len(text))))
        elif sign == "}}":
            cues.append((opened.pop("{{"), len(text)))
        else:
            opened[sign] = len(text)
        if sign == "[[" and not from_corpus:
            name, following = _split_off_name(following)
        is_marked = "[[" in opened and not from_corpus
        text += following.replace("\\:", ":") if is_marked else following
    if opened:
        raise InputError(_NOT_CLOSED)
    return text, regions, cues


def _needless_spaces(text: str) -> set[int]:
    """`a [[ b ]] c` leaves spaces at an end, beside a line break, or doubled."""
    needless = regex.finditer(r"(?<=^|\s) +| +(?=$|\n)", text)
    return {place for spaces in needless for place in range(*spaces.span())}


def _segmenting_spaces(text: str, unread: set[int]) -> set[int]:
    """Those that only show where words end, and that nobody writes in running text."""
    invisible = {place for place, letter in enumerate(text) if letter == ZERO_WIDTH_SPACE}
    places = sorted(set(range(len(text))) - unread - invisible)
    seen = "".join(text[place] for place in places)
    # A Chinese or Japanese word has about two characters.
    theirs = regex.findall(rf"[{_CHINESE_OR_JAPANESE}]{{1,2}}", seen)
    others = regex.findall(rf"[\p{{L}}--[{_CHINESE_OR_JAPANESE}]]+", seen, regex.V1)
    spaces = _SEGMENTING_SPACE.finditer(seen) if len(theirs) > len(others) else ()
    segmenting = {space.start() for space in spaces}
    return invisible | {places[at] for at in segmenting | _needless_spaces(seen)}
