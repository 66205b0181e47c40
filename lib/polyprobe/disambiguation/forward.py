"""One forward pass for each distinct sentence, reduced on the device to what the measures need."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate, batched
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from torch.overrides import TorchFunctionMode
from tqdm import tqdm

from polyprobe import pretrained
from polyprobe.devices import fastest_linear
from polyprobe.disambiguation.tokens import Tokens
from polyprobe.errors import InputError, Unavailable
from polyprobe.pretrained import Network

BATCH_TOKENS = {"cpu": 1024, "mps": 2048, "cuda": 4096}
SAMPLE_TOKENS = 1000
WITHIN_SENTENCE = ("centered_isotropy", "mean_cosine_distance", "intra_sentence_similarity")


class Pass(NamedTuple):
    """A layer that is narrower than the others is filled up with NaN: see `each_layer`."""

    targets: Tensor  # layer, token, dimension: every target's tokens, one target after another
    target_tokens: Tensor  # stimulus
    isotropy: Tensor  # stimulus, layer, measure
    attention: Tensor  # stimulus, layer, head; NaN without a cue; no layers if none is read
    sample: Tensor  # layer, token, dimension: the same number of tokens for every model
    sample_sentence: Tensor  # token


class Nudge(NamedTuple):
    """Add `amount` to the attention scores from the target to its "cue", or to the "other" word.

    Toward nothing, multiply all the weights by `amount`, which scales the head's output.
    """

    toward: str | None
    amount: float
    layers: Sequence[int]
    heads: tuple[tuple[int, int], ...] = ()  # (layer, head), from 1; without any, all heads


def forward_pass(
    network: Network, stimuli: Sequence[Tokens], nudge: Nudge | None = None, repeated: bool = False
) -> Pass:
    """Isotropy is over all tokens, as in the paper, or over a `repeated` sentence's own."""
    device = network.device
    # Stimuli share a row when the model would do just the same for both.
    shared: dict[object, list[int]] = defaultdict(list)
    for number, tokens in enumerate(stimuli):
        shared[tokens if nudge else tokens.ids].append(number)
    rows = list(shared.values())

    starts = [0, *accumulate(len(tokens.target) for tokens in stimuli)]
    sampled = _sample(stimuli)
    result = None
    readable = any(tokens.cue for tokens in stimuli)
    progress = tqdm(total=len(rows), unit="sentence", disable=None, leave=False, delay=1)
    with progress, torch.no_grad(), fastest_linear(device):
        for batch in _of_equal_length(rows, stimuli, BATCH_TOKENS.get(device.type, 1024)):
            inputs = [stimuli[numbers[0]] for numbers in batch]
            states, weights = run_model(network, inputs, nudge, attention=readable)
            result = result or _allocate(stimuli, sampled, states, weights)
            members = [(r, n) for r, numbers in enumerate(batch) for n in numbers]
            row, numbers = map(list, zip(*members, strict=True))

            target = [
                (starts[n] + i, r, at) for r, n in members for i, at in enumerate(stimuli[n].target)
            ]
            _collect(result.targets, states, target)
            _collect(
                result.sample,
                states,
                [(slot, r, at) for r, n in members for slot, at in sampled.get(n, ())],
            )
            counted = _mask(inputs, "text", device)
            counted = counted if repeated else torch.ones_like(counted)
            isotropy = torch.stack([within_sentence(x, counted) for x in states], 1)
            result.isotropy[numbers] = isotropy[row].cpu()
            if readable := readable and bool(weights):
                # No more at once than the batch has rows: one sentence can serve many targets.
                for part in batched(members, len(batch)):
                    _collect_attention(result.attention, weights, stimuli, part)
            progress.update(len(batch))
        assert result
        if readable and len({len(tokens.ids) for tokens in stimuli}) == 1:
            # Weights that are laid out by window look square at one length.
            readable = bool(
                run_model(network, [stimuli[0]._replace(ids=_other_length(stimuli))])[1]
            )
    return result if readable else result._replace(attention=torch.empty(len(stimuli), 0, 0))


def each_layer(vectors: Tensor) -> list[Tensor]:
    """The layers of a pass's `targets` or `sample`, each at its own width."""
    return [layer[:, : int(layer[0].isfinite().sum())] for layer in vectors]


def run_model(
    network: Network, batch: Sequence[Tokens], nudge: Nudge | None = None, attention: bool = True
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """Each layer's hidden states and attention weights, for sentences of one length.

    There are no weights if what the model calls its attentions is something else.
    """
    ids = torch.tensor([tokens.ids for tokens in batch], device=network.device)
    nudging = _Nudging(batch, nudge, network.device) if nudge else None
    with pretrained.running(network), nudging or nullcontext():
        output = network(
            input_ids=ids, output_hidden_states=True, output_attentions=attention, return_dict=True
        )
    name = network.name_or_path
    states = getattr(output, "hidden_states", None) or ()
    if len(states) < 2 or not all(
        isinstance(x, Tensor) and x.shape[:-1] == ids.shape for x in states
    ):
        raise Unavailable(f"{name} has no one vector for each token and layer. Use another model.")
    pretrained.require_finite(network, torch.stack([x.sum() for x in states]))
    if nudging and not nudging.layer == len(states) - 1 == pretrained.depth(network):
        raise InputError(
            f"{name} does not attend once a layer from each token to each, so its attention "
            "cannot be changed. Use another model."
        )
    weights = getattr(output, "attentions", None) or ()
    silenced = bool(nudge and not nudge.toward)  # its rows do not sum to 1
    is_readable = len(weights) == len(states) - 1 and (silenced or _are_weights(weights, ids))
    return states, weights if is_readable else ()


def _are_weights(layers: Sequence[Any], ids: Tensor) -> bool:
    """Whether each is [sentence, head, from, to], never negative, with rows that sum to 1."""
    if not all(isinstance(layer, Tensor) and layer.ndim == 4 for layer in layers):
        return False
    shape = (len(ids), layers[0].shape[1], ids.shape[1], ids.shape[1])
    if any(layer.shape != shape for layer in layers):
        return False
    errors = [torch.maximum((x.sum(-1) - 1).abs().max(), -x.min()) for x in layers]
    return bool(torch.stack(errors).max() < 1e-3)


class _Nudging(TorchFunctionMode):
    """Steps in before each softmax over [sentence, head, from, to], whatever the architecture."""

    def __init__(self, batch: Sequence[Tokens], nudge: Nudge, device: torch.device) -> None:
        super().__init__()
        source, goal = (_mask(batch, part, device) for part in ("target", nudge.toward or "cue"))
        self.bias = nudge.amount * (source[:, :, None] * goal[:, None])[:, None]
        self.nudge = nudge
        self.layer = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_softmax = func in (torch.nn.functional.softmax, torch.softmax, Tensor.softmax)
        if not is_softmax or args[0].shape[2:] != self.bias.shape[2:]:
            return func(*args, **(kwargs or {}))
        self.layer += 1
        (scores, *rest) = args
        (toward, amount, layers, heads) = self.nudge
        chosen = [head - 1 for layer, head in heads if layer == self.layer]
        if self.layer not in layers or heads and not chosen:
            return func(*args, **(kwargs or {}))
        if toward:
            scores = scores.clone()
            scores[:, chosen or slice(None)] += self.bias
        weights = func(scores, *rest, **(kwargs or {}))
        if not toward:
            weights[:, chosen] *= amount
        return weights


def _of_equal_length(
    rows: list[list[int]], stimuli: Sequence[Tokens], budget: int
) -> Iterator[tuple[list[int], ...]]:
    """Nothing is padded, so nothing is wasted, and no sentence can affect another."""
    by_length = defaultdict(list)
    for numbers in rows:
        by_length[len(stimuli[numbers[0]].ids)].append(numbers)
    for length, group in sorted(by_length.items()):
        batches = -(-len(group) * length // budget)
        yield from batched(group, -(-len(group) // batches))


def _sample(stimuli: Sequence[Tokens]) -> dict[int, list[tuple[int, int]]]:
    """For some stimuli, each sampled token's slot and place. The size ignores the tokenizer."""
    distinct = {tokens.ids: number for number, tokens in enumerate(stimuli)}.values()
    every = [(number, place) for number in distinct for place in stimuli[number].text]
    size = min(SAMPLE_TOKENS, 3 * len(stimuli), len(every))
    chosen = defaultdict(list)
    for slot, (number, place) in enumerate(sorted(random.Random(0).sample(every, size))):
        chosen[number].append((slot, place))
    return chosen


def _other_length(stimuli: Sequence[Tokens]) -> tuple[int, ...]:
    ids = stimuli[0].ids
    return ids[:-1] or ids * 2


def _allocate(
    stimuli: Sequence[Tokens],
    sampled: dict[int, list[tuple[int, int]]],
    states: Sequence[Tensor],
    weights: Sequence[Tensor],
) -> Pass:
    """Sized by what the model gives: configs have many names for it, and some layers differ."""
    counts = [len(tokens.target) for tokens in stimuli]
    sentences = [n for n, slots in sampled.items() for _ in slots]
    layers = len(states)
    width = max(x.shape[-1] for x in states)
    heads = weights[0].shape[1] if weights else 0
    return Pass(
        targets=torch.full((layers, sum(counts), width), torch.nan),
        target_tokens=torch.tensor(counts),
        isotropy=torch.empty(len(stimuli), layers, 3),
        attention=torch.empty(len(stimuli), layers - 1, heads),
        sample=torch.full((layers, len(sentences), width), torch.nan),
        sample_sentence=torch.tensor(sentences),
    )


def _collect(into: Tensor, states: Sequence[Tensor], wanted: list[tuple[int, int, int]]) -> None:
    """Copy every layer's vectors from (row, place) of the batch to a slot of the result."""
    if wanted:
        slots, rows, places = torch.tensor(wanted).T
        rows = rows.to(states[0].device)
        places = places.to(states[0].device)
        width = into.shape[-1]
        layers = [pad(x[rows, places], (0, width - x.shape[-1]), value=torch.nan) for x in states]
        into[:, slots] = torch.stack(layers).float().cpu()  # one copy, since each waits for a GPU


def _collect_attention(
    into: Tensor,
    weights: Sequence[Tensor],
    stimuli: Sequence[Tokens],
    members: Sequence[tuple[int, int]],
) -> None:
    """Each head's mean weight from target to cue, for each (row of the batch, stimulus)."""
    rows, numbers = map(list, zip(*members, strict=True))
    batch = [stimuli[n] for n in numbers]
    source, goal = (_mask(batch, part, weights[0].device) for part in ("target", "cue"))
    cells = (source[:, :, None] * goal[:, None])[:, None]  # stimulus, 1, from, to
    index = torch.tensor(rows, device=cells.device)
    means = [(layer[index] * cells).sum((2, 3)) / cells.sum((2, 3)) for layer in weights]
    into[numbers] = torch.stack(means, 1).cpu()


def _mask(batch: Sequence[Tokens], part: str, device: torch.device) -> Tensor:
    places = range(len(batch[0].ids))
    rows = [[float(place in getattr(tokens, part)) for place in places] for tokens in batch]
    return torch.tensor(rows, device=device)


def within_sentence(x: Tensor, counted: Tensor) -> Tensor:
    """The paper's three measures over the `counted` tokens: [..., token, dimension] to [..., 3]."""

    def sum_of_units(vectors: Tensor) -> Tensor:
        weights = counted / vectors.norm(dim=-1).clamp(min=1e-12)
        return (weights[..., None, :] @ vectors)[..., 0, :]

    n = counted.sum(-1)
    mean = counted[..., None, :] @ x / n[..., None, None]
    total = sum_of_units(x)
    centered_total = sum_of_units(x - mean)
    # For unit vectors, |sum|² = n + the cosines of all ordered pairs: no n × n matrix is needed.
    distances = [1 - (t.square().sum(-1) - n) / (n * (n - 1)) for t in (centered_total, total)]
    return torch.stack([*distances, (total * normalize(mean, dim=-1)[..., 0, :]).sum(-1) / n], -1)


def isoscore(points: Tensor) -> float:
    """Rudman et al.'s share of dimensions in even use, from 0 to 1.

    Their steps reduce to ((Σλ)² / Σλ² - 1) / (d - 1), which needs no eigenvalues.
    """
    covariance = points.T.cov().double()
    return float((covariance.trace() ** 2 / covariance.square().sum() - 1) / (points.shape[1] - 1))


def between_sentence_similarity(points: Tensor, sentence: Tensor) -> float:
    """Ethayarajh's mean cosine, over all pairs of tokens from different sentences."""
    unit = normalize(points.double(), dim=-1)
    group = sentence.unique(return_inverse=True)[1]
    sums = unit.new_zeros(int(group.max()) + 1, unit.shape[1]).index_add(0, group, unit)
    pairs = len(unit) ** 2 - group.bincount().square().sum()
    return float((sums.sum(0).square().sum() - sums.square().sum()) / pairs)
