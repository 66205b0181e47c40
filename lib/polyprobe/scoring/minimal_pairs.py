"""Anyone's model on anyone's minimal pairs: does it find the good sentence the likelier one?"""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from polyprobe import pretrained
from polyprobe.corpora.pairs import PairInFile, locate_pairs
from polyprobe.devices import fuse_activations
from polyprobe.errors import InputError, InputWarning, require_one_of
from polyprobe.io.sheets import as_path
from polyprobe.pretrained import Network, Tokenizer
from polyprobe.scoring import causal
from polyprobe.scoring.likelihood import VARIANTS, encode, fast_scores, holds_unknown, own_ids
from polyprobe.scoring.preferences import preferences
from polyprobe.stats.resampling import accuracy_interval

PAIRS_AT_ONCE = 2000  # tokenized, and searched for work to share


@dataclass(frozen=True)
class Judgments:
    """A model's scores for minimal pairs. A tie counts as wrong."""

    items: pd.DataFrame  # good, bad, phenomenon, good_score, bad_score, correct, tie, ...
    by_phenomenon: pd.DataFrame  # phenomenon, pairs, accuracy, low, high, ties, identical, unknown
    accuracy: float
    notes: list[str]  # what may make these numbers misleading
    start: str | None  # the token that a causal model read first


def minimal_pairs(
    model: pretrained.Name,
    path: str | os.PathLike[str] | pd.DataFrame,
    variant: str = "original",
    *,
    per_token: bool = False,
    columns: Mapping[str, str] | None = None,
    precision: str = "fp32",
    start: str | None = None,
    encoding: str | None = None,
    device: str | None = None,
) -> Judgments:
    """Score a file, a folder or a frame of minimal pairs with a masked or a causal model.

    A score is a sum of log-probabilities. A masked model's is its pseudo-log-likelihood, and
    `variant` is as in `pseudo_log_likelihood`. A causal model has the same score in both variants.
    It first reads the token that stands between documents, or the one that `start` names.
    `per_token` divides each score by the sentence's tokens. `columns` maps "good", "bad",
    "phenomenon" and "paradigm" to other headers, and `encoding` names the files' character set.
    """
    pairs = locate_pairs(as_path(path), encoding, columns)
    judged = judge(model, pairs, variant, start, device, precision, per_token)
    if judged.by_phenomenon["unknown"].any():
        warnings.warn(
            f"{pretrained.checked(model)}: {judged.notes[-1]}", InputWarning, stacklevel=2
        )
    return judged


def judge(
    model: pretrained.Name,
    pairs: Sequence[PairInFile],
    variant: str,
    start: str | None = None,
    device: str | None = None,
    precision: str = "fp32",
    per_token: bool = False,
) -> Judgments:
    require_one_of("variant", variant, VARIANTS)
    model = pretrained.checked(model)
    with pretrained.within_memory(model):
        network, tokenizer, masked = load_language_model(model, device, precision)
        first = None if masked else causal.first_token(network, tokenizer, start)
        scores, counts = score_pairs(network, tokenizer, first, pairs, variant)
    items = _items(pairs, scores / counts if per_token else scores, counts)
    if items["correct"].isna().all():
        raise InputError(
            f"Every pair holds a token that {model} does not know. Use a model of their language."
        )
    accuracy = float(items["correct"].mean())
    start = None if first is None else tokenizer.convert_ids_to_tokens(first)
    table = _by_phenomenon(items)
    return Judgments(items, table, accuracy, _notes(items, table), start)


def _items(pairs: Sequence[PairInFile], scores: np.ndarray, counts: np.ndarray) -> pd.DataFrame:
    signs = pd.Series(preferences(scores))
    return pd.DataFrame([located.pair for located in pairs]).assign(
        good_score=scores[::2],
        bad_score=scores[1::2],
        correct=(signs > 0).astype("boolean").mask(signs.isna()),
        tie=signs == 0,
        file=[str(located.file) for located in pairs],
        row=[int(located.row) for located in pairs],
        paradigm=[located.paradigm for located in pairs],
        good_tokens=counts[::2],
        bad_tokens=counts[1::2],
    )


def _notes(items: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    notes = []
    if ties := table["ties"].sum():
        notes.append(
            f"Ties count as wrong: {ties} of {table['pairs'].sum()} pairs, of which "
            f"{table['identical'].sum()} are the same sentence twice."
        )
    if unknown := table["unknown"].sum():
        notes.append(f"{unknown} of {len(items)} pairs hold an unknown token, and are left out.")
    return notes


def load_language_model(
    model: pretrained.Name, device: str | None = "cpu", precision: str = "fp32"
) -> tuple[Any, Any, bool]:
    """The network with its head, its tokenizer, and whether it is masked and not causal."""
    from transformers import MODEL_FOR_MASKED_LM_MAPPING

    config = pretrained.load_config(model)
    # BERT's kin can be either, and say which in their settings. `load_model` checks that it is so.
    decoder = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    masked = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not decoder
    tokenizer = pretrained.load_tokenizer(model, masked)
    network = pretrained.load_model(model, masked, not masked, device=device, precision=precision)
    fuse_activations(network)
    return network, tokenizer, masked


def score_pairs(
    network: Network,
    tokenizer: Tokenizer,
    start: int | None,
    pairs: Sequence[PairInFile],
    variant: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and lengths of good and bad sentences in turn. An unknown token gives NaN.

    A masked model has no `start` token.
    """
    limit = pretrained.token_limit(network, tokenizer)
    counts: list[int] = []
    for some, encoded in _tokenized(tokenizer, pairs):  # refuse now, and not hours into the work
        for number, own in enumerate(own_ids(encoded)):
            length = len(encoded["input_ids"][number]) if start is None else len(own) + 1
            _require_fit(some[number // 2], len(own), length, limit)
            counts.append(len(own))
    scores = []
    with tqdm(total=len(pairs), unit="pair", disable=None, leave=False, delay=2) as progress:
        for some, encoded in _tokenized(tokenizer, pairs):
            if start is None:
                sums = fast_scores(network, tokenizer, encoded, variant)
            else:
                sums = causal.causal_scores(network, [(start, *ids) for ids in own_ids(encoded)])
            scores.append(np.where(holds_unknown(tokenizer, encoded), np.nan, sums))
            progress.update(len(some))
    return np.concatenate(scores), np.array(counts)


def _tokenized(
    tokenizer: Tokenizer, pairs: Sequence[PairInFile]
) -> Iterator[tuple[Sequence[PairInFile], Any]]:
    for some in batched(pairs, PAIRS_AT_ONCE):
        yield some, encode(tokenizer, [text for located in some for text in located.pair[:2]])


def _require_fit(pair: PairInFile, words: int, length: int, limit: int) -> None:
    where = f"{pair.file}, row {pair.row}: a sentence of this pair has"
    if not words:
        raise InputError(f"{where} nothing that the model can read. Fill or delete the row.")
    if length > limit:
        raise InputError(f"{where} {length} tokens, and the model's limit is {limit}. Shorten it.")


def _by_phenomenon(items: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for phenomenon, every in items.groupby("phenomenon", sort=False):
        some = every.dropna(subset="correct")
        correct = some["correct"].astype(bool)
        paradigms = some["paradigm"].where(some["paradigm"] != "", some["file"])
        low, high = accuracy_interval(correct, paradigms) if len(some) else (np.nan, np.nan)
        rows.append(
            {
                "phenomenon": phenomenon,
                "pairs": len(some),
                "accuracy": correct.mean(),
                "low": low,
                "high": high,
                "ties": some["tie"].sum(),
                "identical": (some["good"] == some["bad"]).sum(),
                "unknown": len(every) - len(some),
            }
        )
    return pd.DataFrame(rows)
