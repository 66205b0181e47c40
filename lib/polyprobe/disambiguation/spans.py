"""Where the target and its cue stand in a sentence, as character offsets."""

from typing import NamedTuple

import regex

from polyprobe.errors import InputError
from polyprobe.marks import UNSPACED, Sentence, Span, parse

_LETTER = rf"[\w--{UNSPACED}]"
_UNSEEN = r"[\xad\u2060\ufeff]*"  # a soft hyphen or a word joiner does not end a word
_INSIDE_WORD = regex.compile(rf"(?<={_LETTER}{_UNSEEN}){_UNSEEN}{_LETTER}|\p{{M}}", regex.V1)
_WORD = regex.compile(rf"{UNSPACED}\p{{M}}*|{_LETTER}+", regex.V1)


class Located(NamedTuple):
    text: str  # without marks
    target: Span
    cue: Span | None
    start: int = 0  # where the sentence itself starts, after a first copy

    def marked(self) -> str:
        start, end = self.target
        return f"{self.text[:start]}[[{self.text[start:end]}]]{self.text[end:]}"

    def other_word(self, *avoided: Span) -> Span | None:
        """The control for the cue: of the remaining words, the one nearest to the target."""
        taken = [span for span in (self.target, self.cue, *avoided) if span]
        words = [word.span() for word in _WORD.finditer(self.text)]
        free = [word for word in words if not any(overlap(word, span) for span in taken)]
        start, end = self.target
        return min(free, key=lambda word: max(word[0] - end, start - word[1]), default=None)

    def repeated(self) -> "Located":
        """The sentence twice, with the second target and the last cue before it."""
        shift = len(self.text) + 1
        cue = self.cue
        cue = _moved(cue, shift) if cue and cue < self.target else cue
        return Located(f"{self.text} {self.text}", _moved(self.target, shift), cue, shift)

    def between(self, first: int, last: int) -> "Located":
        """The whole words from one character to another. The target stays, and a cue may not."""
        text, (start, end), cue, _ = self
        while first < start and (text[first] == " " or inside_word(text, first)):
            first += 1
        while last > end and (text[last - 1] == " " or inside_word(text, last)):
            last -= 1
        cue = _moved(cue, -first) if cue and first <= cue[0] and cue[1] <= last else None
        return Located(text[first:last], _moved(self.target, -first), cue)

    def without(self, characters: set[str]) -> "Located":
        def kept(text: str) -> str:
            return text.translate(dict.fromkeys(map(ord, characters)))

        def moved(span: Span) -> Span:
            return len(kept(self.text[: span[0]])), len(kept(self.text[: span[1]]))

        start = len(kept(self.text[: self.start]))
        return Located(kept(self.text), moved(self.target), self.cue and moved(self.cue), start)


def overlap(one: Span, other: Span) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])


def inside_word(text: str, place: int) -> bool:
    return bool(_INSIDE_WORD.match(text, place))


def locate(sentence: str, target: str, cue: str = "", from_corpus: bool = False) -> Located:
    """Find both as whole words, in any letter case, unless marked [[target]] and {{cue}}."""
    parsed = parse(sentence, from_corpus=from_corpus)
    regions = parsed.regions
    for role, marks in {"target": len(regions), "cue": len(parsed.cues)}.items():
        if marks > 1:
            raise InputError(f"Mark exactly one {role}, and put the word inside the mark.")
    for name, (start, end) in regions:
        # A target needs no name, so this is more likely one word, as Lehrer:innen is.
        word = parsed.text[start:end]
        if not name.isdigit() and ":" not in word and word.casefold() != target.casefold():
            raise InputError(
                f"The colon in [[{name}:{word}]] could end a name, or be part of the word. Write "
                f"[[{word}]], or [[{name}\\:{word}]] for the whole."
            )
    cue_span = parsed.cues[0] if parsed.cues else None
    target_span = regions[0].span if regions else _find(parsed, target, "target", "[[ ]]", cue_span)
    if cue and not cue_span:
        cue_span = _find(parsed, cue, "cue", "{{ }}", target_span)
    return Located(parsed.text, target_span, cue_span)


def _moved(span: Span, shift: int) -> Span:
    return span[0] + shift, span[1] + shift


def _find(sentence: Sentence, word: str, role: str, mark: str, taken: Span | None) -> Span:
    text = sentence.text
    # A word may be wrapped, or segmented, otherwise than its sentence is.
    parts = [regex.escape(part) for part in regex.split(r"[\s\u200b]+", word)]
    space = r"\s*" if regex.search(UNSPACED, word) else r"\s+"
    # Word processors curl the apostrophes of a sentence, but not always those of a lone word.
    pattern = regex.sub(r"['’]", "['’]", space.join(parts))
    spans = [
        match.span()
        for match in regex.finditer(pattern, text, regex.V1 | regex.IGNORECASE, overlapped=True)
        if not any(inside_word(text, edge) for edge in {*match.span()} - sentence.breaks)
        and not (taken and overlap(match.span(), taken))
    ]
    if len(spans) != 1:
        problem = f"occurs {len(spans)} times" if spans else "does not occur as a whole word"
        raise InputError(
            f"The {role} {word!r} {problem} in {text[:200]!r}. "
            f"Put {mark} around the form you mean, as in {mark[:2]}{word}{mark[3:]}."
        )
    return spans[0]
