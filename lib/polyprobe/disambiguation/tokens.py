"""A stimulus as a model's tokens: in a window, once or twice, or forced into more pieces."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import batched
from typing import NamedTuple

from polyprobe.disambiguation.spans import Located, overlap
from polyprobe.marks import Span
from polyprobe.pretrained import Tokenizer
from polyprobe.typography import as_known_to

READOUTS = ("auto", "in_place", "repeat")


class Tokens(NamedTuple):
    """Token ids, and the places among them of each part of the sentence."""

    ids: tuple[int, ...]
    text: tuple[int, ...]  # the sentence's own: no special token, and none of a first copy
    target: tuple[int, ...]
    cue: tuple[int, ...]  # empty unless it has tokens of its own
    other: tuple[int, ...]  # the control for the cue


def tokenize(tokenizer: Tokenizer, sentences: Sequence[Located]) -> list[Tokens]:
    if deleted := _deleted(tokenizer, sentences):
        sentences = [sentence.without(deleted) for sentence in sentences]
    result = []
    for batch in batched(sentences, 256):  # a token's offsets take far more room than its id
        encoded = tokenizer(
            as_known_to(tokenizer, [sentence.text for sentence in batch]),
            return_offsets_mapping=True,
            return_special_tokens_mask=True,
            split_special_tokens=True,  # "[MASK]" in a stimulus is text like any other
            verbose=False,
        )
        fields = (encoded[name] for name in ("input_ids", "offset_mapping", "special_tokens_mask"))
        result += [_tokens(*row) for row in zip(batch, *fields, strict=True)]
    return result


def _deleted(tokenizer: Tokenizer, sentences: Sequence[Located]) -> set[str]:
    """The invisible characters that this tokenizer deletes: they can upset its offsets."""
    normalizer = tokenizer.backend_tokenizer.normalizer
    used = set().union(*(sentence.text for sentence in sentences)) if normalizer else ()
    return {
        character
        for character in used
        if unicodedata.category(character).startswith("C")
        and normalizer.normalize_str(f"a{character}a") == normalizer.normalize_str("aa")
    }


def _tokens(sentence: Located, ids: list[int], offsets: list[Span], special: list[int]) -> Tokens:
    every = [i for i in range(len(ids)) if not special[i]]
    text = tuple(i for i in every if offsets[i][1] >= sentence.start)

    def covering(span: Span | None) -> tuple[int, ...]:
        if not span or span[0] == span[1]:
            return ()
        # A byte-level tokenizer may give the space before a word an empty token of its own.
        return tuple(i for i in every if overlap(offsets[i], span) or offsets[i] == (span[0],) * 2)

    target = covering(sentence.target)
    cue = covering(sentence.cue)
    if not cue or set(cue) & set(target):  # a token's attention to itself is none to the cue
        return Tokens(tuple(ids), text, target, (), ())
    other = sentence.other_word(*(offsets[i] for i in target + cue))
    return Tokens(tuple(ids), text, target, cue, covering(other))


def splitter(tokenizer: Tokenizer) -> Callable[[Tokens, str, int], Tokens]:
    """A function that re-cuts a sentence's "target" or "cue" into a given number of pieces."""
    vocabulary = tokenizer.get_vocab()
    inner = getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None) or ""

    def split(tokens: Tokens, part: str, count: int) -> Tokens:
        places = getattr(tokens, part)
        if not places or count <= len(places):
            return tokens
        start = places[0]
        end = places[-1] + 1
        if tokenizer.unk_token_id in tokens.ids[start:end]:
            return tokens
        pieces = tokenizer.convert_ids_to_tokens(list(tokens.ids[start:end]))
        # As many as the vocabulary allows: a short word may have too few letters.
        cuts = (even_pieces(pieces, n, vocabulary, inner) for n in range(count, len(places), -1))
        if not (new := next(filter(None, cuts), None)):
            return tokens
        added = len(new) - len(places)

        def moved(old: tuple[int, ...]) -> tuple[int, ...]:
            extra = range(end, end + added) if end - 1 in old else ()
            return tuple(sorted([*(i + added * (i >= end) for i in old), *extra]))

        ids = (*tokens.ids[:start], *(vocabulary[piece] for piece in new), *tokens.ids[end:])
        return Tokens(ids, *map(moved, tokens[1:]))

    return split


def split_elsewhere(
    tokenizer: Tokenizer, split: Callable[[Tokens, str, int], Tokens], tokens: Tokens, extra: int
) -> Tokens:
    """Add as many pieces outside the target and the cue, cutting the longest token each time."""
    wanted = len(tokens.ids) + extra
    stuck = set()
    while len(tokens.ids) < wanted:
        free = [i for i in tokens.text if i not in tokens.target + tokens.cue]
        letters = {i: tokenizer.decode(tokens.ids[i]).strip("# ") for i in free}
        if not (free := [i for i in free if tokens.ids[i] not in stuck]):
            break
        longest = max(free, key=lambda i: len(letters[i]))
        cut = split(tokens._replace(other=(longest,)), "other", 1 + wanted - len(tokens.ids))
        if len(cut.ids) == len(tokens.ids):
            stuck.add(tokens.ids[longest])
        tokens = cut
    return tokens


def even_pieces(
    pieces: Sequence[str], count: int, vocabulary: Mapping[str, int], inner: str
) -> tuple[str, ...] | None:
    """The most even way to spell `pieces` with `count` of the vocabulary's.

    `inner` is what marks a piece inside a word: ## in WordPiece, and nothing in other tokenizers.
    """
    letters = ""
    word_starts = set()
    for piece in pieces:
        if inner and not piece.startswith(inner):
            word_starts.add(len(letters))
        letters += piece.removeprefix(inner)

    @cache
    def best(start: int, left: int) -> tuple[int, tuple[str, ...]] | None:
        if start == len(letters) or not left:
            return (0, ()) if start == len(letters) and not left else None
        options = []
        for end in range(start + 1, len(letters) + 1):
            piece = ("" if start in word_starts else inner) + letters[start:end]
            if piece in vocabulary and (rest := best(end, left - 1)):
                options.append(((end - start) ** 2 + rest[0], (piece, *rest[1])))
            if end in word_starts:
                break
        return min(options, default=None)

    return evenest[1] if (evenest := best(0, count)) else None


def tokenize_for_readout(
    tokenizer: Tokenizer, sentences: Sequence[Located], readout: str, start: int | None = None
) -> list[Tokens]:
    """`repeat` is the start token, the sentence, a space and the sentence again."""
    if readout == "in_place":
        return tokenize(tokenizer, sentences)
    repeated = tokenize(tokenizer, [sentence.repeated() for sentence in sentences])
    if start is None:
        return repeated
    if tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][0]:
        return [tokens._replace(ids=(start, *tokens.ids[1:])) for tokens in repeated]
    return [
        Tokens((start, *ids), *(tuple(i + 1 for i in part) for part in places))
        for ids, *places in repeated
    ]


def in_window(
    tokenizer: Tokenizer, sentence: Located, reach: int, fits: Callable[[Located], bool]
) -> Located:
    """The target, with the whole words within `reach` tokens of it: fewer, if those do not fit."""
    text = sentence.text
    (start, end) = sentence.target
    offsets = tokenizer(
        as_known_to(tokenizer, [text])[0],
        add_special_tokens=False,
        return_offsets_mapping=True,
        split_special_tokens=True,
        verbose=False,
    )["offset_mapping"]
    # Where the text begins and ends with 0, 1, 2, ... tokens beside the target.
    firsts = [start, *reversed([first for first, last in offsets if last <= start])]
    lasts = [end, *(last for first, last in offsets if first >= end)]
    firsts[-1] = 0
    lasts[-1] = len(text)

    def cut(tokens: int) -> Located:
        return sentence.between(*(ends[min(tokens, len(ends) - 1)] for ends in (firsts, lasts)))

    if fits(widest := cut(reach)):
        return widest
    too_many = bisect_left(range(reach), True, key=lambda tokens: not fits(cut(tokens)))
    return cut(max(too_many - 1, 0))
