"""Pseudo-log-likelihood: mask each token in turn, and add up its log-probabilities."""

import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, compress
from typing import TYPE_CHECKING, Any

import numpy as np
import regex
import torch
from torch import Tensor

from polyprobe import pretrained
from polyprobe.devices import fastest_linear
from polyprobe.errors import InputError, InputWarning, require_one_of
from polyprobe.marks import UNSPACED, Span
from polyprobe.pretrained import Encoded, Network, Tokenizer
from polyprobe.scoring.preferences import preferences, tally
from polyprobe.scoring.progress import Progress, no_progress
from polyprobe.typography import as_known_to

if TYPE_CHECKING:
    from polyprobe.io.items import Source

VARIANTS = ("original", "within_word_l2r")
MAX_LOGITS = 2**26  # numbers in one chunk's output: 256 MB
MAX_WAITING = 2**21  # tokens in the masked copies among which repeats are sought
WORD_START = regex.compile(rf"\s+|(?<!\s){UNSPACED}")

type Copy = tuple[tuple[int, ...], int]  # a sentence's ids with some masked, and the place to read


def pseudo_log_likelihood(
    model: pretrained.Name,
    sentences: "Source",
    variant: str = "original",
    *,
    per_token: bool = False,
    scorer: str = "polyprobe",
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    device: str | None = None,
    precision: str = "fp32",
) -> list[float]:
    """Score each sentence with a masked language model.

    `variant` is Salazar et al.'s "original", or Kauf & Ivanova's "within_word_l2r", which also
    masks the rest of the token's word. Scores are sums, or means with `per_token`.
    `scorer="minicons"` computes the same numbers with the paper's library, more slowly.
    """
    require_one_of("variant", variant, VARIANTS)
    require_one_of("scorer", scorer, SCORERS)
    from polyprobe.io.items import read_items  # the scorers below need torch alone

    items = read_items(sentences, encoding, columns)
    if not items.sentences:
        return []
    texts = [sentence.text for sentence in items.sentences]
    model = pretrained.checked(model)
    with pretrained.within_memory(model):
        network = pretrained.load_model(model, masked_lm=True, device=device, precision=precision)
        tokenizer = pretrained.load_tokenizer(model, masked_lm=True)
        limit = pretrained.token_limit(network, tokenizer)
        encoded = encode_within_limit(tokenizer, texts, limit, items.places)
        totals = SCORERS[scorer](network, tokenizer, encoded, variant)
    unknown = holds_unknown(tokenizer, encoded)
    if unknown.any():
        warnings.warn(
            f"{model}: {unknown.sum():,} of {len(texts):,} sentences hold an unknown token, so "
            f"their score is NaN. The first is {items.places[unknown.argmax()]}.",
            InputWarning,
            stacklevel=2,
        )
    totals[unknown] = np.nan
    return (totals / token_counts(encoded) if per_token else totals).tolist()


def pair_accuracies(
    network: Network, tokenizer: Tokenizer, pairs: Sequence[Sequence[str]], scorer: str
) -> dict[str, Any]:
    """How often the first sentence of a pair scores higher. `accuracy` is MultiBLiMP's measure.

    A tie counts half, and so does a pair that the model cannot read, since it is too long or holds
    an unknown token. So every model and baseline has the same denominator.
    """
    limit = pretrained.token_limit(network, tokenizer)
    texts = [sentence for pair in pairs for sentence in pair[:2]]
    every = encode(tokenizer, texts)
    fits = np.reshape([len(ids) <= limit for ids in every["input_ids"]], (-1, 2)).all(axis=1)
    if not fits.any():
        raise InputError(f"No minimal pair fits in {limit} tokens. Raise the model's max_length.")
    unknown = holds_unknown(tokenizer, every).reshape(-1, 2).any(axis=1)
    encoded = encode_within_limit(tokenizer, list(compress(texts, fits.repeat(2))), limit)
    if scorer == "polyprobe":
        by_variant = list(masked_scores(network, tokenizer, encoded, VARIANTS))
    else:
        by_variant = [SCORERS[scorer](network, tokenizer, encoded, v) for v in VARIANTS]
    results = {}
    for totals, name in zip(by_variant, ("accuracy", "accuracy_l2r"), strict=True):
        for suffix, values in {"": totals, "_per_token": totals / token_counts(encoded)}.items():
            signs = np.zeros(len(pairs))
            signs[fits] = preferences(values)
            signs[unknown] = 0
            results[name + suffix] = tally(pairs, signs)
    scores = {name: result["scores"]["accuracy"] for name, result in results.items()}
    unread = {"too_long": int((~fits).sum()), "unknown": int((fits & unknown).sum())}
    return results["accuracy"] | {"scores": scores} | unread


def encode(tokenizer: Tokenizer, sentences: list[str]) -> Any:
    options = {"return_special_tokens_mask": True, "split_special_tokens": True, "verbose": False}
    texts = as_known_to(tokenizer, sentences)
    encoded = tokenizer(texts, **options)
    encoded["texts"] = texts
    return encoded


def encode_within_limit(
    tokenizer: Tokenizer, sentences: list[str], limit: int, places: Sequence[str] = ()
) -> Any:
    encoded = encode(tokenizer, sentences)
    for number, special in enumerate(encoded["special_tokens_mask"]):
        where = places[number] if places else f"Sentence {number} (from 0)"
        if all(special):
            raise InputError(f"{where} is empty. Give text, or drop it.")
        if len(special) > limit:
            raise InputError(
                f"{where} has {len(special)} tokens, and the model's limit is {limit}. Shorten it."
            )
    return encoded


def holds_unknown(tokenizer: Tokenizer, encoded: Encoded) -> np.ndarray:
    """The score of an unknown token says nothing about the text that it stands for."""
    unknown = tokenizer.unk_token_id
    return np.array([unknown in ids for ids in own_ids(encoded)])


def token_counts(encoded: Encoded) -> np.ndarray:
    return np.array([special.count(0) for special in encoded["special_tokens_mask"]])


def own_ids(encoded: Encoded) -> list[list[int]]:
    """Each sentence's ids, without those that the tokenizer adds."""
    both = zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True)
    return [list(compress(ids, (not added for added in mask))) for ids, mask in both]


def own_offsets(encoded: Encoded) -> list[list[Span]]:
    """The characters that each of those tokens covers."""
    both = zip(encoded.encodings, encoded["special_tokens_mask"], strict=True)
    return [list(compress(tokens.offsets, (not added for added in mask))) for tokens, mask in both]


def fast_scores(
    network: Network,
    tokenizer: Tokenizer,
    encoded: Encoded,
    variant: str,
    chunk_tokens: int | None = None,
) -> np.ndarray:
    return masked_scores(network, tokenizer, encoded, [variant], chunk_tokens)[0]


def masked_scores(
    network: Network,
    tokenizer: Tokenizer,
    encoded: Encoded,
    variants: Sequence[str],
    chunk_tokens: int | None = None,
) -> np.ndarray:
    """Scores by [variant, sentence]."""
    terms = masked_terms(network, tokenizer, encoded, variants, chunk_tokens)
    return np.array([[sentence.sum() for sentence in variant] for variant in terms])


def masked_terms(
    network: Network,
    tokenizer: Tokenizer,
    encoded: Encoded,
    variants: Sequence[str],
    chunk_tokens: int | None = None,
    progress: Progress = no_progress,
) -> list[list[np.ndarray]]:
    """Log-probabilities by [variant, sentence, token]. Copies of one length share a chunk.

    A copy is run once, whoever needs it: both variants at a word's last token, or both sentences
    of a pair at the one token in which they differ.
    """
    pretrained.require_known_ids(network, max(map(max, encoded["input_ids"])))
    firsts: dict[Any, int] = {}
    keys = zip(encoded["texts"], encoded.get("words", encoded["texts"]), strict=True)
    same = [firsts.setdefault(key, number) for number, key in enumerate(keys)]
    by_length = defaultdict(list)
    limit = pretrained.token_limit(network, tokenizer)
    for number in firsts.values():
        by_length[min(len(encoded["input_ids"][number]), limit)].append(number)
    starts = np.cumsum([0, *token_counts(encoded)])
    mask = tokenizer.mask_token_id
    terms = np.zeros((len(variants), starts[-1]))
    # On a CPU, more would push a base-size layer out of the cache.
    chunk_tokens = chunk_tokens or (1024 if network.device.type == "cpu" else 8192)
    to_do = len(variants) * token_counts(encoded)[list(firsts.values())].sum()
    done = 0
    with torch.inference_mode(), fastest_linear(network.device):
        for length, numbers in by_length.items():
            size = max(1, min(chunk_tokens // length, MAX_LOGITS // network.config.vocab_size))
            wanted = (
                (copy, (v, starts[number] + i, answer))
                for number in numbers
                for v, variant in enumerate(variants)
                for i, (copy, answer) in enumerate(_copies(encoded, number, variant, mask, limit))
            )
            for some in batched(wanted, size * max(1, MAX_WAITING // (size * length))):
                readers = defaultdict(list)
                for copy, reader in some:
                    readers[copy].append(reader)
                for chunk in batched(readers, size):
                    asked = [(row, *r) for row, copy in enumerate(chunk) for r in readers[copy]]
                    rows, kinds, tokens, answers = np.array(asked).T
                    terms[kinds, tokens] = _predict(network, chunk)[rows, answers].cpu().numpy()
                    done += len(asked)
                    progress(done / to_do)
    pretrained.require_finite(network, terms)
    return [[variant[starts[n] : starts[n + 1]] for n in same] for variant in terms]


def minicons_scores(
    network: Network, tokenizer: Tokenizer, encoded: Encoded, variant: str
) -> np.ndarray:
    with pretrained.quietly():  # importing minicons silences transformers for good
        from minicons.scorer import MaskedLMScorer
    scorer = MaskedLMScorer(network, str(network.device), tokenizer=tokenizer)
    totals = []
    # One at a time is its fastest way on a CPU, because nothing is padded. It crashes on strings.
    for number, encoding in enumerate(encoded.encodings):
        fields = {name: [encoded[name][number]] for name in ("input_ids", "attention_mask")}
        sentence = type(encoded)(fields, encoding=encoding)
        totals += scorer.sequence_score(sentence, lambda x: x.sum().item(), PLL_metric=variant)
    pretrained.require_finite(network, np.array(totals))
    return np.array(totals)


SCORERS: dict[str, Any] = {"polyprobe": fast_scores, "minicons": minicons_scores}


def _copies(
    encoded: Encoded, number: int, variant: str, mask_id: int, limit: int
) -> Iterator[tuple[Copy, int]]:
    """For each token of a sentence: the copy that hides it, and its id.

    Of a sentence that is too long, a copy has the window that is centred on that token.
    """
    ids = tuple(encoded["input_ids"][number])
    added = encoded["special_tokens_mask"][number]
    words = _words(encoded, number) if variant == "within_word_l2r" else []
    first = added.index(0)
    last = len(ids) - added[::-1].index(0)
    room = min(len(ids), limit) - first - (len(ids) - last)
    for place in compress(range(len(ids)), (not special for special in added)):
        low = min(max(place - room // 2, first), last - room)
        end = place + 1
        while end < min(len(words), low + room) and words[end] == words[place]:
            end += 1
        window = ids[low:place] + (mask_id,) * (end - place) + ids[end : low + room]
        yield (ids[:first] + window + ids[last:], first + place - low), ids[place]


def _words(encoded: Encoded, number: int) -> Sequence[object]:
    """Each token's word: the caller's if it has given `words`, and otherwise the tokenizer's."""
    if "words" in encoded:
        return encoded["words"][number]
    # A tokenizer's own "word" may hold spaces, or a whole Chinese sentence.
    starts = [match.start() for match in WORD_START.finditer(encoded["texts"][number])]
    tokens = encoded.encodings[number]
    spaced = [bisect_right(starts, start) for start, _ in tokens.offsets]
    return list(zip(tokens.word_ids, spaced, strict=True))


def _predict(network: Network, copies: Sequence[Copy]) -> Tensor:
    """Log-probabilities by [copy, token]. Only the place asked about gets logits."""
    ids, places = (torch.as_tensor(np.array(part)) for part in zip(*copies, strict=True))
    only = places + ids.shape[1] * torch.arange(len(ids))
    return _logits_at(network, ids.to(network.device), only.to(network.device)).log_softmax(-1)


def _logits_at(network: Network, ids: Tensor, only: Tensor) -> Tensor:
    """Logits for the tokens `only`, dropping the others as soon as tokens stop interacting."""
    if network.config.model_type == "polyprobe-encoder":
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
