"""What a loaded network is, and how it is run: in evaluation mode, and within its limits."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from polyprobe.errors import Unavailable, first_line
from polyprobe.pretrained.names import Network, Tokenizer, raise_known_cause


def is_causal(network: Network) -> bool:
    """Whether the first tokens' vectors stay as they are when the later tokens change."""
    import torch

    from polyprobe.devices import without_callers_precision

    with running(network), without_callers_precision(), torch.no_grad():
        known = getattr(network.config.get_text_config(), "vocab_size", 200)
        middle = known // 2  # far from the special tokens
        ids = middle + torch.tensor([[0, 1, 0, 1, 0, 1, 0, 1], [0, 1, 0, 1, -1, -2, -1, -2]])
        one, other = network(input_ids=ids.to(network.device), return_dict=True)[0][:, :4]
    require_finite(network, one)
    return bool((one - other).norm() <= 1e-5 * one.norm())


def require_finite(network: Network, numbers: Any) -> None:
    if not math.isfinite(numbers.sum()):
        raise Unavailable(f"{network.name_or_path} computes NaN or infinity. Check its weights.")


def require_known_ids(network: Network, highest: int) -> None:
    if highest >= (known := getattr(network.config.get_text_config(), "vocab_size", math.inf)):
        raise Unavailable(
            f"The tokenizer of {network.name_or_path} gives the id {highest}, and the model has "
            f"only {known} tokens. Save the model's own tokenizer beside it."
        )


@contextmanager
def running(network: Network) -> Iterator[None]:
    """Refuse a model that needs more than token ids, such as an image or a language."""
    try:
        with quietly():
            yield
    except Exception as error:  # each model family fails in its own way
        raise_known_cause(network.name_or_path, error)
        raise Unavailable(
            f"{network.name_or_path} does not run on a sentence alone ({first_line(error)[:300]}). "
            "Set what it needs in its config.json, or use another model."
        ) from error


def depth(network: Network) -> int:
    return getattr(network.config.get_text_config(), "num_hidden_layers", 0)


def token_limit(network: Network, tokenizer: Tokenizer) -> int:
    """The longest input, special tokens included. Without a limit, a very large number."""
    config = network.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None)
    positions = positions or getattr(config, "max_seq_len", 0)
    embeddings = getattr(network.base_model, "embeddings", None)
    table = getattr(embeddings, "position_embeddings", None)
    if getattr(table, "padding_idx", None) is not None:  # RoBERTa counts from after the padding id
        positions -= table.padding_idx + 1  # type: ignore[union-attr,operator]
    limits = (positions, tokenizer.model_max_length, sys.maxsize)
    return int(min(limit for limit in limits if limit and limit > 0))  # XLNet says -1 for none


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars and its report on unused heads: `load_model` checks the keys."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
