"""Models by hub name or folder, at one revision, with no weights left at random."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from polyprobe.errors import NO_ROOM, Unavailable
from polyprobe.files import digest, sha256

type Name = str | os.PathLike[str]


def local_revision(model: Name) -> str | None:
    """A folder's checksum, or the commit of a model already downloaded. It asks no server."""
    name = os.path.expanduser(model)
    if Path(name, "config.json").is_file():
        return digest({file.name: sha256(file) for file in Path(name).iterdir() if file.is_file()})
    with suppress(ValueError):  # no hub name
        if isinstance(cached := try_to_load_from_cache(name, "config.json"), str):
            return Path(cached).parent.name
    return None


def revision(model: Name) -> str:
    """A model already downloaded stays at its revision."""
    try:
        return local_revision(model) or Path(hf_hub_download(str(model), "config.json")).parent.name
    except (OSError, ValueError) as error:
        _raise_if_exhausted(error)
        raise Unavailable(
            f"Cannot load {model}: it is no folder with a config.json, and the Hugging Face hub "
            "did not deliver it. Check the name and the network, or name a local copy."
        ) from error


def load_tokenizer(model: Name) -> Any:
    from transformers import AutoTokenizer

    with _loading(model) as arguments:
        tokenizer = AutoTokenizer.from_pretrained(**arguments)
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise Unavailable(f"Cannot load {model}: it needs a tokenizer.json. Save one beside it.")
    return tokenizer


def load_model(model: Name, masked_lm: bool = False, **options: Any) -> Any:
    from transformers import AutoModel, AutoModelForMaskedLM

    with _loading(model) as arguments:
        network, report = (AutoModelForMaskedLM if masked_lm else AutoModel).from_pretrained(
            **arguments, dtype="float32", output_loading_info=True, **options
        )
    # No measure reads the pooler, and most checkpoints lack one.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        kind = "a masked language model" if masked_lm else "a whole encoder"
        raise Unavailable(f"{model} has no weights for {missing[0]}. Name {kind}.")
    if network.config.is_encoder_decoder:
        raise Unavailable(f"{model} is an encoder-decoder. Name an encoder, such as a BERT.")
    return network.eval()


def token_limit(network: Any, tokenizer: Any) -> int:
    """The longest input, special tokens included."""
    positions = getattr(network.config, "max_position_embeddings", tokenizer.model_max_length)
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    if getattr(table, "padding_idx", None) is not None:  # RoBERTa counts from after the padding id
        positions -= table.padding_idx + 1  # type: ignore[union-attr]
    return min(positions, tokenizer.model_max_length)


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars and its report on unused heads: `load_model` checks the keys."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _loading(model: Name) -> Iterator[dict[str, Any]]:
    import polyprobe.positions.encoder  # noqa: F401  (tells the Auto classes about our models)

    name = os.path.expanduser(model)
    arguments = {"pretrained_model_name_or_path": name, "trust_remote_code": False}
    if not Path(name, "config.json").is_file():
        arguments["revision"] = revision(model)
    try:
        with quietly():
            yield arguments
    except Exception as error:  # each file format and model family fails in its own way
        _raise_if_exhausted(error)
        raise Unavailable(
            f"Cannot load {model}: {' '.join(str(error).split())[:300]} "
            "Check that its files are whole, or download it again."
        ) from error


def _raise_if_exhausted(error: Exception) -> None:
    """A full disk or memory is this machine's failure, and no reason to skip a model."""
    signs = [*NO_ROOM, "allocate memory"]
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in signs):
        raise error
