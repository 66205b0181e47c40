"""One forward pass for each distinct sentence, reduced on the device to what the measures need."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate, batched
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from tqdm import tqdm

from polyprobe.devices import fastest_linear
from polyprobe.disambiguation.isotropy import within_sentence
from polyprobe.disambiguation.tokens import Tokens
from polyprobe.errors import InputError

BATCH_TOKENS = {"cpu": 1024, "mps": 2048, "cuda": 4096}
SAMPLE_TOKENS = 1000


class Pass(NamedTuple):
    targets: Tensor  # layer, token, dimension: every target's tokens, one target after another
    target_tokens: Tensor  # stimulus
    isotropy: Tensor  # stimulus, layer, measure
    attention: Tensor  # stimulus, layer, head; NaN without a cue
    sample: Tensor  # layer, token, dimension: the same number of tokens for every model
    sample_sentence: Tensor  # token


class Nudge(NamedTuple):
    """Add `amount` to the attention scores from the target to its "cue", or to the "other" word."""

    toward: str
    amount: float
    layers: range


def forward_pass(network: Any, stimuli: Sequence[Tokens], nudge: Nudge | None = None) -> Pass:
    config, device = network.config, network.device
    layers, heads = config.num_hidden_layers, config.num_attention_heads
    # Stimuli share a row when the model would do just the same for both.
    shared: dict[object, list[int]] = defaultdict(list)
    for number, tokens in enumerate(stimuli):
        shared[tokens if nudge else tokens.ids].append(number)
    rows = list(shared.values())

    counts = [len(tokens.target) for tokens in stimuli]
    starts = [0, *accumulate(counts)]
    sampled = _sample(stimuli)
    result = Pass(
        targets=torch.empty(layers + 1, starts[-1], config.hidden_size),
        target_tokens=torch.tensor(counts),
        isotropy=torch.empty(len(stimuli), layers + 1, 3),
        attention=torch.empty(len(stimuli), layers, heads),
        sample=torch.empty(layers + 1, sum(map(len, sampled.values())), config.hidden_size),
        sample_sentence=torch.tensor([n for n, slots in sampled.items() for _ in slots]),
    )
    progress = tqdm(total=len(rows), unit="sentence", leave=False, delay=1)
    with progress, torch.no_grad(), fastest_linear(device):
        for batch in _of_equal_length(rows, stimuli, BATCH_TOKENS.get(device.type, 1024)):
            inputs = [stimuli[numbers[0]] for numbers in batch]
            states, weights = run_model(network, inputs, nudge)
            row, numbers = map(
                list, zip(*[(r, n) for r, ns in enumerate(batch) for n in ns], strict=True)
            )
            members = list(zip(row, numbers, strict=True))

            target = [
                (starts[n] + i, r, at) for r, n in members for i, at in enumerate(stimuli[n].target)
            ]
            _collect(result.targets, states, target)
            _collect(
                result.sample,
                states,
                [(slot, r, at) for r, n in members for slot, at in sampled.get(n, ())],
            )
            result.isotropy[numbers] = torch.stack([within_sentence(x) for x in states], 1)[
                row
            ].cpu()
            source, goal = (
                _mask([stimuli[n] for n in numbers], part, device) for part in ("target", "cue")
            )
            cells = (source[:, :, None] * goal[:, None])[:, None]  # stimulus, 1, from, to
            means = [(layer[row] * cells).sum((2, 3)) / cells.sum((2, 3)) for layer in weights]
            result.attention[numbers] = torch.stack(means, 1).cpu()
            progress.update(len(batch))
    return result


def run_model(
    network: Any, batch: Sequence[Tokens], nudge: Nudge | None = None
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """Each layer's hidden states and attention weights, for sentences of one length."""
    ids = torch.tensor([tokens.ids for tokens in batch], device=network.device)
    nudging = _Nudging(batch, nudge, network.device) if nudge else None
    with nudging or nullcontext():
        output = network(input_ids=ids, output_hidden_states=True, output_attentions=True)
    layers = network.config.num_hidden_layers
    seen = nudging.layer if nudging else layers
    if len(output.attentions or ()) != layers or seen != layers:
        raise InputError(f"{network.name_or_path} does not attend once a layer. Use another model.")
    return output.hidden_states, output.attentions


class _Nudging(TorchFunctionMode):
    """Steps in before each softmax over [sentence, head, from, to], whatever the architecture."""

    def __init__(self, batch: Sequence[Tokens], nudge: Nudge, device: torch.device) -> None:
        super().__init__()
        source, goal = _mask(batch, "target", device), _mask(batch, nudge.toward, device)
        self.bias = nudge.amount * (source[:, :, None] * goal[:, None])[:, None]
        self.layers, self.layer = nudge.layers, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_softmax = func in (torch.nn.functional.softmax, torch.softmax, Tensor.softmax)
        if is_softmax and args[0].shape[2:] == self.bias.shape[2:]:
            self.layer += 1
            if self.layer in self.layers:
                args = (args[0] + self.bias, *args[1:])
        return func(*args, **(kwargs or {}))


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


def _collect(into: Tensor, states: Sequence[Tensor], wanted: list[tuple[int, int, int]]) -> None:
    """Copy every layer's vectors from (row, place) of the batch to a slot of the result."""
    if wanted:
        slots, rows, places = torch.tensor(wanted).T
        rows, places = rows.to(states[0].device), places.to(states[0].device)
        into[:, slots] = torch.stack([layer[rows, places] for layer in states]).cpu()


def _mask(batch: Sequence[Tokens], part: str, device: torch.device) -> Tensor:
    places = range(len(batch[0].ids))
    rows = [[float(place in getattr(tokens, part)) for place in places] for tokens in batch]
    return torch.tensor(rows, device=device)
