"""Pseudo-log-likelihood: mask each token in turn, and add up its log-probabilities."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyprobe import pretrained
from polyprobe.devices import choose_device, fastest_linear
from polyprobe.errors import InputError, require_one_of
from polyprobe.positions.encoder import EncoderForMaskedLM
from polyprobe.sheets import tidy

VARIANTS = ("original", "within_word_l2r")
MAX_LOGITS = 2**26  # numbers in one chunk's output: 256 MB


def pseudo_log_likelihood(
    model: pretrained.Name,
    sentences: str | Iterable[str],
    variant: str = "original",
    *,
    per_token: bool = False,
    scorer: str = "polyprobe",
    device: str | None = None,
) -> list[float]:
    """Score each sentence with a masked language model, named on the hub or by its folder.

    `variant` is Salazar et al.'s "original", or Kauf & Ivanova's "within_word_l2r", which also
    masks the rest of the token's word. Scores are sums, or means with `per_token`.
    `scorer="minicons"` computes the same numbers with the paper's library, more slowly.
    """
    require_one_of("variant", variant, VARIANTS)
    require_one_of("scorer", scorer, SCORERS)
    texts = [sentences] if isinstance(sentences, str) else list(sentences)
    if not texts:
        return []
    network = pretrained.load_model(model, masked_lm=True).to(choose_device(device))
    tokenizer = pretrained.load_tokenizer(model)
    encoded = tokenize(tokenizer, texts, pretrained.token_limit(network, tokenizer))
    totals = SCORERS[scorer](network, tokenizer, encoded, variant)
    return (totals / token_counts(encoded) if per_token else totals).tolist()


def pair_accuracies(
    network: Any, tokenizer: Any, pairs: Sequence[tuple[str, str]], scorer: str
) -> dict[str, Any]:
    """How often the first sentence of a pair scores higher. `accuracy` is MultiBLiMP's measure.

    A tie counts half, and so does a pair too long for the model: none leaves the denominator.
    """
    limit = pretrained.token_limit(network, tokenizer)
    fitting = [
        sentence
        for pair in pairs
        if max(map(len, tokenizer(list(pair), split_special_tokens=True, verbose=False).input_ids))
        <= limit
        for sentence in pair
    ]
    if not fitting:
        raise InputError(f"No minimal pair fits in {limit} tokens. Raise the model's max_length.")
    encoded, scores = tokenize(tokenizer, fitting, limit), {}
    for variant, name in zip(VARIANTS, ("accuracy", "accuracy_l2r"), strict=True):
        totals = SCORERS[scorer](network, tokenizer, encoded, variant)
        for suffix, values in {"": totals, "_per_token": totals / token_counts(encoded)}.items():
            # Rounded, or floating-point noise would decide between reorderings without positions.
            wins = np.sign((values[::2] - values[1::2]).round(4)).sum()
            scores[name + suffix] = 0.5 + float(wins) / (2 * len(pairs))
    return {"scores": scores, "pairs": len(pairs), "too_long": len(pairs) - len(fitting) // 2}


def tokenize(tokenizer: Any, sentences: list[str], limit: int) -> Any:
    for number, sentence in enumerate(sentences):
        if not isinstance(sentence, str):
            raise InputError(f"Sentence {number} (from 0) is {sentence!r}. Give text, or drop it.")
    encoded = tokenizer(
        [tidy(sentence) for sentence in sentences],
        return_special_tokens_mask=True,
        split_special_tokens=True,
        verbose=False,
    )
    for number, special in enumerate(encoded["special_tokens_mask"]):
        if all(special):
            raise InputError(f"Sentence {number} (from 0) is empty. Give text, or drop it.")
        if len(special) > limit:
            raise InputError(
                f"Sentence {number} (from 0) has {len(special)} tokens, and the model's limit is "
                f"{limit}. Shorten it."
            )
    return encoded


def token_counts(encoded: Any) -> np.ndarray:
    return np.array([special.count(0) for special in encoded["special_tokens_mask"]])


def fast_scores(
    network: Any, tokenizer: Any, encoded: Any, variant: str, chunk_tokens: int = 4096
) -> np.ndarray:
    """Masked copies of one length share a chunk, unpadded, and only masks get logits."""
    by_length = defaultdict(list)
    for number, ids in enumerate(encoded["input_ids"]):
        by_length[len(ids)].append(number)
    totals, device = np.zeros(len(encoded["input_ids"])), network.device
    with torch.inference_mode(), fastest_linear(device):
        for length, numbers in by_length.items():
            copies = (
                c for n in numbers for c in _copies(encoded, n, variant, tokenizer.mask_token_id)
            )
            size = max(1, min(chunk_tokens // length, MAX_LOGITS // network.config.vocab_size))
            for chunk in batched(copies, size):
                owners, rows, places, answers = zip(*chunk, strict=True)
                ids = torch.tensor(rows, device=device)
                only = torch.tensor(places, device=device) + length * torch.arange(
                    len(ids), device=device
                )
                logits = _logits_at(network, ids, only)
                losses = torch.nn.functional.cross_entropy(
                    logits, torch.tensor(answers, device=device), reduction="none"
                )
                np.subtract.at(totals, list(owners), losses.cpu().numpy())
    return totals


def minicons_scores(network: Any, tokenizer: Any, encoded: Any, variant: str) -> np.ndarray:
    with pretrained.quietly():  # importing minicons silences transformers for good
        from minicons.scorer import MaskedLMScorer
    scorer = MaskedLMScorer(network, str(network.device), tokenizer=tokenizer)
    totals = []
    # One at a time is its fastest way on a CPU, because nothing is padded. It crashes on strings.
    for number, encoding in enumerate(encoded.encodings):
        fields = {name: [encoded[name][number]] for name in ("input_ids", "attention_mask")}
        sentence = type(encoded)(fields, encoding=encoding)
        totals += scorer.sequence_score(sentence, lambda x: x.sum().item(), PLL_metric=variant)
    return np.array(totals)


SCORERS: dict[str, Any] = {"polyprobe": fast_scores, "minicons": minicons_scores}


def _copies(
    encoded: Any, number: int, variant: str, mask_id: int
) -> Iterator[tuple[int, list[int], int, int]]:
    """For each token: the sentence's number, its masked ids, the token's place and its id."""
    ids, words = encoded["input_ids"][number], encoded.word_ids(number)
    for place, special in enumerate(encoded["special_tokens_mask"][number]):
        if not special:
            end = place + 1
            while variant == "within_word_l2r" and words[end : end + 1] == [words[place]]:
                end += 1
            yield number, ids[:place] + [mask_id] * (end - place) + ids[end:], place, ids[place]


def _logits_at(network: Any, ids: Tensor, only: Tensor) -> Tensor:
    """Logits for the tokens `only`, dropping the others as soon as tokens stop interacting."""
    if isinstance(network, EncoderForMaskedLM):
        return network(ids, only=only).logits

    def keep(states: Tensor) -> Tensor:
        return states.flatten(0, 1)[only, None]

    def after_encoder(module: Any, inputs: Any, output: Any) -> None:
        output["last_hidden_state"] = keep(output["last_hidden_state"])

    if network.config.model_type in ("bert", "roberta", "xlm-roberta"):
        after_attention = network.base_model.encoder.layer[-1].attention.output
        hook = after_attention.register_forward_pre_hook(lambda _, inputs: tuple(map(keep, inputs)))
    else:
        hook = network.base_model.register_forward_hook(after_encoder)
    with hook:
        return network(input_ids=ids).logits[:, 0]
