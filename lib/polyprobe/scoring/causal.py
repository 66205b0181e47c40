"""Log-likelihood under a causal model: add up each token's log-probability, given those before.

What a token sees depends on its prefix alone. So sentences are merged into a trie, and the trie is
run as one sequence in which a node attends to its ancestors, and has its depth as its position.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from polyprobe import pretrained
from polyprobe.devices import fastest_linear
from polyprobe.errors import Unavailable
from polyprobe.pretrained import Network, Tokenizer
from polyprobe.scoring.likelihood import MAX_LOGITS
from polyprobe.scoring.progress import Progress, no_progress

# In these, order reaches a token through its position id and the attention mask, and no other way.
# Others take it from the place in the sequence: ALiBi, local attention, recurrence.
SHARE_PREFIXES = (
    "gemma gemma2 gemma3_text gpt2 gpt_neox llama mistral olmo olmo2 opt phi phi3 qwen2 qwen3"
).split()
TRIE_NODES = 256  # attention is computed between all of a trie's nodes, related or not
PLAIN_TOKENS = 1024
HEAD_BLOCK = 2048  # tokens of the vocabulary, whose logits for one trie fit a CPU's cache

type Ids = tuple[int, ...]  # a start token, then a sentence


class CausalPass(NamedTuple):
    inputs: dict[str, Tensor]
    places: dict[Ids, Sequence[int]]  # for each sentence, which outputs predict its tokens


def first_token(network: Network, tokenizer: Tokenizer, named: str | None = None) -> int:
    """What the model reads before a sentence, so that its first word can be scored."""
    if named is None:
        token = pretrained.start_token(network, tokenizer)
        problem = "has no start token"
    else:
        token = tokenizer.get_vocab().get(named)
        problem = f"has no start token {named!r}"
    if token is None or token >= network.config.get_text_config().vocab_size:
        raise Unavailable(
            f"{network.name_or_path} {problem} in its vocabulary, so a first word cannot be "
            "scored. Name the token that stands between its documents, with start= or --start."
        )
    return token


def causal_scores(network: Network, sentences: Sequence[Ids]) -> np.ndarray:
    """The summed log-probability of all tokens after the first."""
    return np.array([steps.sum() for steps in token_scores(network, sentences)])


def token_scores(
    network: Network,
    sentences: Sequence[Ids],
    events: Tensor | None = None,
    progress: Progress = no_progress,
) -> list[np.ndarray]:
    """For each token after the first: its log-probability, and then that of each event there.

    `events` has a column for each, with 1 for the tokens that belong to it.
    """
    distinct = sorted(set(sentences))  # neighbours now share the longest prefixes
    pretrained.require_known_ids(network, max(map(max, distinct)))
    room = _room_in_trie(network.config)
    short = [ids for ids in distinct if len(ids) <= room]
    long = [ids for ids in distinct if len(ids) > room]
    scores: dict[Ids, np.ndarray] = {}
    events = None if events is None else events.to(network.device)
    head = network.get_output_embeddings()
    with torch.inference_mode(), fastest_linear(network.device), _reusing_memory(head):
        for passes in (_tries(short, room), _plain(long)):
            for one in passes:
                scores.update(zip(one.places, _run(network, one, events), strict=True))
                progress(len(scores) / len(distinct))
    return [scores[ids] for ids in sentences]


def _room_in_trie(config: Any) -> int:
    """Our mask replaces the model's own, so a sentence must fit inside any sliding window."""
    if config.model_type not in SHARE_PREFIXES:
        return 0
    limits = ("sliding_window", "max_position_embeddings", "original_max_position_embeddings")
    return min(TRIE_NODES, *(getattr(config, name, None) or TRIE_NODES for name in limits))


def _tries(sentences: list[Ids], room: int) -> Iterator[CausalPass]:
    nodes: dict[Ids, int] = {}  # a prefix's place; a whole sentence predicts nothing, and has none
    places: dict[Ids, Sequence[int]] = {}
    for ids in sentences:
        prefixes = [ids[:end] for end in range(1, len(ids))]
        if len(nodes) + sum(prefix not in nodes for prefix in prefixes) > room:
            yield _as_sequence(nodes, places)
            nodes = {}
            places = {}
        places[ids] = [nodes.setdefault(prefix, len(nodes)) for prefix in prefixes]
    if places:
        yield _as_sequence(nodes, places)


def _as_sequence(nodes: dict[Ids, int], places: dict[Ids, Sequence[int]]) -> CausalPass:
    mask = np.full((len(nodes), len(nodes)), np.finfo(np.float32).min)
    for prefix, node in nodes.items():
        if len(prefix) > 1:
            mask[node] = mask[nodes[prefix[:-1]]]  # it sees what its parent sees
        mask[node, node] = 0
    inputs = {
        "input_ids": torch.tensor([[prefix[-1] for prefix in nodes]]),
        "position_ids": torch.tensor([[len(prefix) - 1 for prefix in nodes]]),
        "attention_mask": torch.from_numpy(mask)[None, None],
    }
    return CausalPass(inputs, places)


def _plain(sentences: list[Ids]) -> Iterator[CausalPass]:
    """Sentences of one length side by side, unpadded."""
    by_length = defaultdict(list)
    for ids in sentences:
        by_length[len(ids) - 1].append(ids)
    for n, alike in by_length.items():
        for some in batched(alike, max(1, PLAIN_TOKENS // n)):
            inputs = {"input_ids": torch.tensor(some)[:, :-1].contiguous()}
            yield CausalPass(inputs, {ids: range(i * n, (i + 1) * n) for i, ids in enumerate(some)})


def _run(network: Network, one: CausalPass, events: Tensor | None) -> list[np.ndarray]:
    inputs = {name: value.to(network.device) for name, value in one.inputs.items()}
    places = np.concatenate([np.array(path) for path in one.places.values()])
    answers = np.concatenate([ids[1:] for ids in one.places])
    head = network.get_output_embeddings()
    size = max(1, MAX_LOGITS // len(head.weight))
    order = np.argsort(places, kind="stable")
    steps = []
    # Nearly always one turn. The logits of a long text in a large vocabulary take several.
    with _running_once(network.base_model):
        for start in range(0, inputs["input_ids"].numel(), size):

            def keep(_: Any, given: tuple[Tensor], start: int = start) -> Tensor:
                return given[0].flatten(0, 1)[None, start : start + size]

            with head.register_forward_pre_hook(keep):
                logits = network(**inputs, use_cache=False).logits[0]
            here = order[places[order] // size == start // size]
            steps.append(_log_probabilities(logits, places[here] - start, answers[here], events))
    table = np.concatenate(steps)[np.argsort(order)].astype(float)
    pretrained.require_finite(network, table)
    return np.split(table, np.cumsum([len(ids) - 1 for ids in one.places])[:-1])


def _log_probabilities(
    logits: Tensor, rows: np.ndarray, answers: np.ndarray, events: Tensor | None
) -> np.ndarray:
    """A softmax that overwrites the logits, since a second table of their size is slow to get."""
    logits -= logits.amax(-1, keepdim=True)
    columns = [logits[rows, answers, None]]
    odds = logits.exp_()
    if events is not None:
        columns.append((odds @ events[: odds.shape[1]]).log()[rows])
    return (torch.cat(columns, 1) - odds.sum(-1, keepdim=True).log()[rows]).cpu().numpy()


@contextmanager
def _reusing_memory(head: Any) -> Iterator[None]:
    """On a CPU, fresh memory for each pass's logits costs half as much as computing them."""
    is_plain = type(head) is nn.Linear and "forward" not in vars(head)
    if not is_plain or head.weight.device.type != "cpu":
        yield
        return
    vocabulary = len(head.weight)
    table = torch.empty(0, vocabulary)

    def forward(x: Tensor) -> Tensor:
        nonlocal table
        rows = x.shape[:-1].numel()
        if len(table) < rows:
            table = torch.empty(max(rows, TRIE_NODES), vocabulary)
        for start in range(0, vocabulary, HEAD_BLOCK):
            block = slice(start, start + HEAD_BLOCK)
            bias = None if head.bias is None else head.bias[block]
            table[:rows, block] = linear(x.flatten(0, -2), head.weight[block], bias)
        return table[:rows].unflatten(0, x.shape[:-1])

    with patch.object(head, "forward", forward):
        yield


@contextmanager
def _running_once(body: Any) -> Iterator[None]:
    """Every turn needs the head for other tokens, and the layers below it for the same ones."""
    forward = body.forward
    outputs: list[Any] = []

    def remembered(*args: Any, **kwargs: Any) -> Any:
        if not outputs:
            outputs.append(forward(*args, **kwargs))
        return outputs[0]

    with patch.object(body, "forward", remembered):
        yield
