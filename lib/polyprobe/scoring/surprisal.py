"""How unexpected each word is to a causal or a masked language model."""

import gc
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from polyprobe import pretrained
from polyprobe.errors import InputError, InputWarning, require_one_of
from polyprobe.io.columns import set_apart
from polyprobe.io.items import Items, Source, read_items
from polyprobe.marks import Region, Span, Word
from polyprobe.pretrained import Encoded
from polyprobe.scoring import likelihood
from polyprobe.scoring.minimal_pairs import load_language_model
from polyprobe.scoring.word_ends import causal_terms

COLUMNS = {  # after `sentence`, for each value of `by`
    "word": ["position", "word", "tokens", "marked", "surprisal", "region"],
    "region": ["region", "text", "words", "tokens", "surprisal"],
    "token": ["position", "region", "token", "surprisal"],
}


class Token(NamedTuple):
    piece: str
    words: range  # the words that it covers: nearly always one
    surprisal: float  # NaN for the unknown token


class Scored(NamedTuple):
    text: str
    regions: list[Region]
    words: list[Word]
    tokens: list[Token]


def surprisal(
    model: pretrained.Name | Mapping[str, pretrained.Name],
    sentences: Source | Items,
    correct: bool = True,
    *,
    by: str = "word",
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    start: str | None = None,
    device: str | None = None,
    precision: str = "fp32",
) -> pd.DataFrame:
    """Surprisal in nats, with a row for each "word", marked "region" or "token" of each sentence.

    `sentences` is a list of texts, a DataFrame or a file, whose other columns are kept. Several
    models, given by name as in {"GPT-2": ...}, take turns and add the column `model`. `correct`
    adds Pimentel & Meister's correction, for a causal model whose tokens start with their space.
    """
    require_one_of("value of `by`", by, COLUMNS)
    items = read_items(sentences, encoding, columns)
    if not items.sentences:
        raise InputError("There are no sentences. Give at least one.")
    _check_regions(items, needed=by == "region")
    has_several = isinstance(model, Mapping)
    given = model if isinstance(model, Mapping) else {"": model}
    models = {name: pretrained.checked(each) for name, each in given.items()}
    if not models:
        raise InputError('There are no models. Give at least one, as in {"GPT-2": name}.')

    rows_of = {"word": _word_rows, "region": _region_rows, "token": _token_rows}[by]
    rows: list[Any] = []
    for name, each in models.items():
        if rows:
            gc.collect()  # hooks make cycles, which would keep the last model in memory
        with pretrained.within_memory(each):
            scored = _score(each, items, correct, start, device, precision)
        _tell_of_missing_values(str(each), scored, items.places)
        rows += [(name, number, *row) for number, one in enumerate(scored) for row in rows_of(one)]
    table = pd.DataFrame(rows, columns=["model", "sentence", *COLUMNS[by]])
    table = table if has_several else table.drop(columns="model")
    return table.join(set_apart(items.own, list(table)), on="sentence")


def _check_regions(items: Items, needed: bool) -> None:
    """A region that some rows lack is usually a slip in typing its name."""
    names = [{region.name for region in sentence.regions} for sentence in items.sentences]
    every = sorted(set().union(*names))
    if needed and not every:
        raise InputError("No sentence has a region. Mark one as in: The book [[verb:fell]].")
    for name in every:
        lacking = [place for place, own in zip(items.places, names, strict=True) if name not in own]
        if lacking:
            warnings.warn(
                f"{len(lacking):,} of {len(names):,} sentences lack the region {name!r}. The first "
                f"is {lacking[0]}. If that is a slip, correct its mark.",
                InputWarning,
                stacklevel=3,
            )


def _score(
    model: pretrained.Name,
    items: Items,
    correct: bool,
    start: str | None,
    device: str | None,
    precision: str,
) -> list[Scored]:
    """Each token's surprisal, which is minus its log-probability."""
    network, tokenizer, is_masked = load_language_model(model, device, precision)
    texts = [sentence.text for sentence in items.sentences]
    encoded = likelihood.encode(tokenizer, texts)
    lengths = likelihood.token_counts(encoded)
    if not lengths.all():
        raise InputError(f"{items.places[lengths.argmin()]}: the model can read nothing of it.")
    words = [sentence.words() for sentence in items.sentences]
    covered = list(map(_covered_words, words, likelihood.own_offsets(encoded)))
    with tqdm(total=len(texts), unit="sentence", disable=None, leave=False, delay=1) as bar:

        def progress(share: float) -> None:
            bar.update(round(share * len(texts)) - bar.n)

        if is_masked:
            encoded["words"] = _whole_words(encoded, words, covered)
            variants = ["within_word_l2r"]
            (log_probs,) = likelihood.masked_terms(
                network, tokenizer, encoded, variants, progress=progress
            )
        else:
            log_probs = causal_terms(network, tokenizer, encoded, start, correct, progress)

    scored = []
    for number, ids in enumerate(likelihood.own_ids(encoded)):
        nats = np.where(np.array(ids) == tokenizer.unk_token_id, np.nan, -log_probs[number])
        pieces = tokenizer.convert_ids_to_tokens(ids)
        tokens = list(map(Token, pieces, covered[number], nats.tolist()))
        scored.append(Scored(texts[number], items.sentences[number].regions, words[number], tokens))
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


def _word_rows(scored: Scored) -> Iterator[tuple[Any, ...]]:
    touching: list[list[Token]] = [[] for _ in scored.words]
    for token in scored.tokens:
        for position in token.words:
            touching[position].append(token)
    for position, word in enumerate(scored.words):
        count, total = _add_up(touching[position], {position})
        text = scored.text[slice(*word.span)]
        yield position, text, count, bool(word.region), total, word.region


def _region_rows(scored: Scored) -> Iterator[tuple[Any, ...]]:
    """Marks of one name in a sentence make one region."""
    positions = defaultdict(list)
    for position, word in enumerate(scored.words):
        if word.region:
            positions[word.region].append(position)
    for name, own in positions.items():
        inside = set(own)
        touching = [token for token in scored.tokens if not inside.isdisjoint(token.words)]
        count, total = _add_up(touching, inside)
        if inside - {position for token in touching for position in token.words}:
            total = np.nan  # one of its words was not read at all
        text = " ".join(scored.text[slice(*r.span)] for r in scored.regions if r.name == name)
        yield name, text, len(own), count, total


def _token_rows(scored: Scored) -> Iterator[tuple[Any, ...]]:
    """A token that covers two words stands at the first, and is in a region only if both are."""
    for token in scored.tokens:
        regions = {scored.words[position].region for position in token.words}
        region = regions.pop() if len(regions) == 1 else ""
        yield token.words[0], region, token.piece, token.surprisal


def _add_up(touching: list[Token], positions: set[int]) -> tuple[int, float]:
    """The tokens of these words, and their sum: NaN if one also covers another word."""
    inside = [token for token in touching if positions.issuperset(token.words)]
    is_whole = 0 < len(inside) == len(touching)
    return len(inside), sum(token.surprisal for token in inside) if is_whole else np.nan


def _tell_of_missing_values(model: str, scored: list[Scored], places: list[str]) -> None:
    causes: dict[str, list[Any]] = {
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
