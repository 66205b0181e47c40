"""Keep the sentences that models are tested on out of the text that they learn from."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

import regex

# Letters and digits. A shorter sentence, such as "Thank you.", is inside many lines by chance.
TELLING = 20
IGNORED = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def without_sentences(lines: Iterable[str], sentences: Iterable[str]) -> Iterator[str]:
    """The lines that neither are one of the sentences nor contain one that is long enough to tell.

    Spaces, punctuation and case do not count, so a treebank's words may be joined in any way.
    """
    held_out = set(map(_letters, sentences)) - {""}
    by_opening = defaultdict(list)
    for sentence in held_out:
        if len(sentence) >= TELLING:
            by_opening[sentence[:TELLING]].append(sentence)
    for line in lines:
        letters = _letters(line)
        stretches = {letters[i : i + TELLING] for i in range(len(letters) - TELLING + 1)}
        suspects = (s for opening in by_opening.keys() & stretches for s in by_opening[opening])
        if letters not in held_out and not any(sentence in letters for sentence in suspects):
            yield line


def _letters(text: str) -> str:
    # Turkish pairs I with ı and İ with i, where other languages pair I with i: all four are one.
    folded = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
    return IGNORED.sub("", folded.replace("ı", "i"))
