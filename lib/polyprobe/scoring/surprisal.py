"""How unexpected each word is to a causal or a masked language model."""

import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate, compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyprobe import pretrained
from polyprobe.errors import InputError, InputWarning
from polyprobe.io.columns import set_apart
from polyprobe.io.items import Items, Source, read_items
from polyprobe.marks import Span, Word
from polyprobe.pretrained import Encoded
from polyprobe.scoring import likelihood
from polyprobe.scoring.minimal_pairs import load_language_model
from polyprobe.scoring.word_ends import causal_terms

COLUMNS = ["position", "word", "tokens", "marked", "surprisal", "region"]


class Token(NamedTuple):
    piece: str
    words: range  # the words that it covers: nearly always one
    surprisal: float  # NaN for the unknown token


class Scored(NamedTuple):
    text: str
    words: list[Word]
    tokens: list[Token]


def surprisal(
    model: pretrained.Name,
    sentences: Source | Items,
    correct: bool = True,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    start: str | None = None,
    device: str | None = None,
    precision: str = "fp32",
) -> pd.DataFrame:
    """A row for each word: sentence and position (from 0), word, tokens, marked, surprisal (nats).

    `sentences` is a list of texts, a DataFrame or a file, whose other columns are kept. `correct`
    adds Pimentel & Meister's correction, for a causal model whose tokens start with their space.
    """
    items = read_items(sentences, encoding, columns)
    if not items.sentences:
        raise InputError("There are no sentences. Give at least one.")
    model = pretrained.checked(model)
    with pretrained.within_memory(model):
        scored = _score(model, items, correct, start, device, precision)
    _tell_of_missing_values(str(model), scored, items.places)
    rows = [(number, *row) for number, one in enumerate(scored) for row in _word_rows(one)]
    table = pd.DataFrame(rows, columns=["sentence", *COLUMNS])
    return table.join(set_apart(items.own, list(table)), on="sentence")


def _score(
    model: pretrained.Name,
    items: Items,
    correct: bool,
    start: str | None,
    device: str | None,
    precision: str,
) -> list[Scored]:
    network, tokenizer, is_masked = load_language_model(model, device, precision)
    texts = [sentence.text for sentence in items.sentences]
    encoded = likelihood.encode(tokenizer, texts)
    lengths = likelihood.token_counts(encoded)
    if not lengths.all():
        raise InputError(f"{items.places[lengths.argmin()]}: the model can read nothing of it.")
    words = [sentence.words() for sentence in items.sentences]
    covered = list(map(_covered_words, words, likelihood.own_offsets(encoded)))
    if is_masked:
        encoded["words"] = _whole_words(encoded, words, covered)
        (terms,) = likelihood.masked_terms(network, tokenizer, encoded, ["within_word_l2r"])
    else:
        terms = causal_terms(network, tokenizer, encoded, start, correct)

    scored = []
    for number, ids in enumerate(likelihood.own_ids(encoded)):
        nats = np.where(np.array(ids) == tokenizer.unk_token_id, np.nan, -terms[number])
        pieces = tokenizer.convert_ids_to_tokens(ids)
        tokens = list(map(Token, pieces, covered[number], nats.tolist()))
        scored.append(Scored(texts[number], words[number], tokens))
    return scored


def _covered_words(words: list[Word], offsets: list[Span]) -> list[range]:
    """For each token. One that is only a space or a line break goes to the next word."""
    starts = [word.span[0] for word in words]
    ends = [word.span[1] for word in words]
    covered = []
    for start, end in offsets:
        first = min(bisect_right(ends, start), len(words) - 1)
        covered.append(range(first, max(bisect_left(starts, end), first + 1)))
    return covered


def _whole_words(
    encoded: Encoded, words: list[list[Word]], covered: list[list[range]]
) -> list[tuple[int, ...]]:
    """Each token's word, so that a masked model hides the rest of it. Special tokens have 0."""
    numbers = []
    for added, parts, ranges in zip(encoded["special_tokens_mask"], words, covered, strict=True):
        whole = list(accumulate(not part.continues for part in parts))
        own = iter(ranges)
        numbers.append(tuple(0 if is_added else whole[next(own)[0]] for is_added in added))
    return numbers


def _word_rows(scored: Scored) -> Iterator[tuple[int, str, int, bool, float, str]]:
    touching: list[list[Token]] = [[] for _ in scored.words]
    for token in scored.tokens:
        for position in token.words:
            touching[position].append(token)
    for position, word in enumerate(scored.words):
        count, total = _add_up(touching[position], {position})
        text = scored.text[slice(*word.span)]
        yield position, text, count, bool(word.region), total, word.region


def _add_up(touching: list[Token], positions: set[int]) -> tuple[int, float]:
    """The tokens of these words, and their sum: NaN if one also covers another word."""
    inside = [token for token in touching if positions.issuperset(token.words)]
    is_whole = 0 < len(inside) == len(touching)
    return len(inside), sum(token.surprisal for token in inside) if is_whole else np.nan


def _tell_of_missing_values(model: str, scored: list[Scored], places: list[str]) -> None:
    causes = {
        "holds an unknown token": [np.isnan([t.surprisal for t in s.tokens]).any() for s in scored],
        "shares a token with its neighbour": [
            any(len(t.words) > 1 for t in s.tokens) for s in scored
        ],
    }
    for cause, flags in causes.items():
        if any(flags):
            warnings.warn(
                f"{model}: in {sum(flags):,} of {len(flags):,} sentences a word {cause}, so its "
                f"surprisal is NaN. The first is {next(compress(places, flags))}.",
                InputWarning,
                stacklevel=3,
            )
