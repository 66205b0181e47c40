"""Models by hub name, by folder or already loaded, with no weights left at random."""

import copy
import inspect
import math
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, nullcontext, suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import httpx
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

from polyprobe.errors import (
    NO_ROOM,
    InputError,
    Unavailable,
    first_line,
    is_out_of_memory,
    require_one_of,
)
from polyprobe.io.files import digest, read_json, sha256
from polyprobe.pretrained import copies, vocabulary
from polyprobe.pretrained.vocabulary import DOCUMENT_MARKS as DOCUMENT_MARKS
from polyprobe.pretrained.vocabulary import TURN_MARK as TURN_MARK
from polyprobe.pretrained.vocabulary import start_token as start_token

if TYPE_CHECKING:  # importing transformers takes seconds
    from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerFast

type Name = str | os.PathLike[str] | tuple[Any, Any]
type Encoded = BatchEncoding
type Network = PreTrainedModel
type Tokenizer = PreTrainedTokenizerFast

# Checkpoints carry these, and no forward pass reads them: constants that are now computed, the
# pooler, and what is left of DeBERTa's and ELECTRA's pretraining.
IDLE = re.compile(
    r"pooler|embeddings_project\.|\._weight$"
    r"|(_ids|inv_freq|masked_bias|causal_mask|\.(attn|attention)\.bias)$"
)
ADAPTER = "has an adapter, which is not loaded. Merge it into its base model, and name that folder."
# These kernels take neither fp32 nor the masks of our own making.
NARROW_KERNELS = re.compile(r"flash|flex|paged")
COMMIT = re.compile(r"[0-9a-f]{40}")
WAIT_SECONDS = 10  # for the hub's answer, where the cache could serve instead
RETRY_SECONDS = 300  # until a hub that kept us waiting is asked again


class Commit(NamedTuple):
    sha: str
    cache_only: bool = False  # the hub gave no answer, and would keep each file waiting too


_COMMITS: dict[str, Commit] = {}  # by model, so that all its files come from one commit
_SILENT_UNTIL: dict[str, float] = {}  # by the hub's address


class Loaded(NamedTuple):
    """What the user has loaded. We work on copies that share its weights."""

    network: Any
    tokenizer: Any

    def __str__(self) -> str:
        return self.network.name_or_path or type(self.network).__name__


def checked(model: Any) -> Name:
    """Each public call starts here, and so looks afresh at where a branch of the hub stands."""
    if isinstance(model, str | os.PathLike):
        _COMMITS.pop(str(model), None)
        return model
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    match model:
        case (PreTrainedModel(), PreTrainedTokenizerBase()):
            return Loaded(*model)
    raise InputError(
        f"Cannot use a {type(model).__name__} as a model. Give a name on the hub, a folder, or a "
        "pair (model, tokenizer) from transformers. Merge an adapter into its model first."
    )


def split_revision(model: Name) -> tuple[str, str | None]:
    """The name and the revision of "name@revision". A folder's name may hold an @ of its own."""
    whole = os.path.expanduser(str(model))
    name, _, wanted = whole.partition("@")
    return (name, wanted) if wanted and not Path(whole).exists() else (whole, None)


def is_folder(model: Name) -> bool:
    """Whether the name means a model on this machine. With a revision, it never does."""
    name, wanted = split_revision(model)
    return not wanted and Path(name, "config.json").is_file()


def local_revision(model: Name) -> str | None:
    """A folder's checksum, or the commit of a model already downloaded. It asks no server."""
    name, wanted = split_revision(model)
    if is_folder(model):
        return digest({file.name: sha256(file) for file in Path(name).iterdir() if file.is_file()})
    with suppress(ValueError):  # no hub name
        if isinstance(cached := try_to_load_from_cache(name, "config.json", revision=wanted), str):
            return Path(cached).parent.name
    return None


def hub_revision(model: Name) -> str | None:
    """The commit at which the hub has a model now, if it answers. The cache stays as it is."""
    with suppress(RevisionNotFoundError):
        return _ask_hub(model)
    return None


def revision(model: Name) -> str:
    """A folder's checksum, or the hub's present commit. Without the hub, the one last seen."""
    if is_folder(model):
        return str(local_revision(model))
    _COMMITS.pop(str(model), None)
    return _commit(model).sha


def at_revision(model: str, fingerprint: str) -> str:
    """A name that gives just the weights for which `revision` once gave this fingerprint."""
    if COMMIT.fullmatch(fingerprint):
        repository, _ = split_revision(model)
        return f"{repository}@{fingerprint}"
    if not is_folder(model):
        raise Unavailable(f"Cannot load {model}: it is no folder with a config.json. Put it back.")
    return model


def _commit(model: Name) -> Commit:
    known = _COMMITS.get(str(model))
    repository, _ = split_revision(model)
    if known and local_revision(f"{repository}@{known.sha}"):  # a cache may be emptied meanwhile
        return known
    _COMMITS[str(model)] = _find_commit(model)
    return _COMMITS[str(model)]


def _find_commit(model: Name) -> Commit:
    name, wanted = split_revision(model)
    try:
        if cached := local_revision(model):
            newest = cached if wanted == cached else _ask_hub(model)
            if newest in (None, cached):
                return Commit(cached, cache_only=newest is None)
        return Commit(Path(hf_hub_download(name, "config.json", revision=wanted)).parent.name)
    except (OSError, ValueError, httpx.HTTPError) as error:
        _raise_known_cause(model, error)
        if _is_adapter(name):
            raise Unavailable(f"{model} {ADAPTER}") from error
        if any(Path(name).glob("*.gguf")) or name.lower().endswith("gguf"):
            raise Unavailable(f"{model} is quantized (GGUF). Name the original model.") from error
        suspects = "the name, the revision" if wanted else "the name"
        raise Unavailable(
            f"Cannot load {model}: it is no folder with a config.json, and the Hugging Face hub "
            f"did not deliver it. Check {suspects} and the network, or name a local copy."
        ) from error


def _ask_hub(model: Name) -> str | None:
    """One request, and no second try."""
    if constants.HF_HUB_OFFLINE or time.monotonic() < _SILENT_UNTIL.get(constants.ENDPOINT, 0):
        return None
    name, wanted = split_revision(model)
    try:
        address = hf_hub_url(name, "config.json", revision=wanted)
        return get_hf_file_metadata(address, timeout=WAIT_SECONDS).commit_hash
    except RevisionNotFoundError:
        raise
    except httpx.TimeoutException:
        _SILENT_UNTIL[constants.ENDPOINT] = time.monotonic() + RETRY_SECONDS
        return None
    except (OSError, ValueError, httpx.HTTPError):
        return None


def _is_adapter(model: str) -> bool:
    if (folder := Path(model).expanduser()).is_dir():
        return (folder / "adapter_config.json").is_file()
    with suppress(OSError, ValueError):
        return bool(hf_hub_download(str(model), "adapter_config.json"))
    return False


def load_tokenizer(model: Name, masked_lm: bool = False) -> Tokenizer:
    """The model's own tokenizer, which cuts a text the same way every time and keeps all of it."""
    tokenizer = _read_tokenizer(model)
    _require_own_tokenizer(model, tokenizer)
    if masked_lm and tokenizer.mask_token_id is None:
        raise Unavailable(f"{model} is a masked model. Give its tokenizer a mask_token.")
    backend = tokenizer.backend_tokenizer
    for sampling in ("dropout", "alpha"):  # BPE's and Unigram's ways to split words at random
        if getattr(backend.model, sampling, None):
            setattr(backend.model, sampling, None)
    backend.no_truncation()
    backend.no_padding()
    tokenizer.truncation_side = "right"
    return tokenizer


def _read_tokenizer(model: Name, cache_only: bool = False) -> Tokenizer:
    """A tokenizer.json is used as saved: AutoTokenizer would rebuild it by its class's rules."""
    from transformers import AutoTokenizer

    if isinstance(model, Loaded):
        # These lists only served to build it, and take longer to copy than most texts to score.
        lists = [getattr(model.tokenizer, name, None) for name in ("_vocab", "_merges")]
        tokenizer = copy.deepcopy(model.tokenizer, {id(each): each for each in lists})
    else:
        with _loading(model, cache_only) as arguments:
            tokenizer = _saved_tokenizer(arguments)
            if tokenizer is None:
                tokenizer = AutoTokenizer.from_pretrained(**arguments)
    if not tokenizer.is_fast or tokenizer.vocab_size <= len(tokenizer.all_special_ids):
        raise Unavailable(f"Cannot load {model}: it needs a tokenizer.json. Save one beside it.")
    return tokenizer


def _require_own_tokenizer(model: Name, tokenizer: Tokenizer) -> None:
    home: Name | None = model
    problem = None
    if isinstance(model, Loaded):
        home, saved = _home(model)
        problem = vocabulary.difference(tokenizer, saved) if home else None
    elif is_folder(model) and not _has_known_config(model):
        return  # a tokenizer can serve alone, and `load_model` says what is wrong with the rest
    is_published = home is not None and not is_folder(home)  # its makers put the two together
    if not problem and not is_published:
        config = load_config(model).get_text_config()
        problem = vocabulary.misfit(config, tokenizer, saved_together=home is not None)
    if problem:
        raise Unavailable(
            f"The tokenizer does not belong to {model}: {problem}. Use the model's own tokenizer. "
            "If you trained the model with this one, set the config's special tokens to match, "
            "call `resize_token_embeddings(len(tokenizer))`, save both in a folder, and name that."
        )


def _has_known_config(folder: Name) -> bool:
    with suppress(Unavailable):
        load_config(folder)
        return True
    return False


def _home(pair: Loaded) -> tuple[str | None, Any]:
    """Where a loaded network came from and the tokenizer there, if that still speaks for it."""
    home = name = pair.network.name_or_path
    config = pair.network.config
    cache_only = True
    commit = getattr(config, "_commit_hash", None)
    if name and commit and not Path(name).is_absolute():
        home = f"{name}@{commit}"
        if not local_revision(home):
            return None, None
        cache_only = pair.tokenizer.name_or_path == name or not hub_revision(home)
    elif not name or not is_folder(name):
        return None, None
    with suppress(Unavailable):
        then = getattr(load_config(home).get_text_config(), "vocab_size", None)
        now = getattr(config.get_text_config(), "vocab_size", None)
        if then == now:  # else the network has been given a new vocabulary since
            return home, _read_tokenizer(home, cache_only)
    return None, None


def load_config(model: Name) -> Any:
    from transformers import AutoConfig

    if isinstance(model, Loaded):
        return model.network.config
    with _loading(model) as arguments:
        return AutoConfig.from_pretrained(**arguments)


def load_model(
    model: Name,
    masked_lm: bool = False,
    causal_lm: bool = False,
    *,
    device: str | None = "cpu",
    precision: str = "fp32",
    **options: Any,
) -> Network:
    """The bare network, or with its head as a masked or a causal language model.

    With `device=None`, a loaded model stays where it is, and any other goes to the best device.
    """
    import transformers

    from polyprobe.devices import PRECISIONS, choose_device, compute_in_fp32

    require_one_of("precision", precision, PRECISIONS)
    place = choose_device(device)
    if isinstance(model, Loaded) and not device:
        place = model.network.device
    if masked_lm:
        kind = "a masked language model"
        loader = transformers.AutoModelForMaskedLM
    elif causal_lm:
        kind = "a causal language model"
        loader = transformers.AutoModelForCausalLM
    else:
        kind = "a whole encoder"
        loader = transformers.AutoModel
    with_head = masked_lm or causal_lm
    if (config := load_config(model)).is_encoder_decoder:
        raise Unavailable(f"{model} is an encoder-decoder. Name {kind}.")
    if type(config) not in loader._model_mapping:
        raise Unavailable(
            f"{model} is of type {config.model_type}, and {kind} is needed. Name one."
        )
    if getattr(config, "quantization_config", None):
        raise Unavailable(f"{model} is quantized, which changes its numbers. Name the original.")
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # the default kernel ignores Gemma 2's cap
    if NARROW_KERNELS.search(config._attn_implementation or ""):
        has_sdpa = loader._model_mapping[type(config)]._supports_sdpa
        options.setdefault("attn_implementation", "sdpa" if has_sdpa else "eager")
    if isinstance(model, Loaded):
        if with_head and model.network.get_output_embeddings() is None:
            raise Unavailable(f"{model} has no head. Load it with {loader.__name__}.")
        whole = model.network if with_head else model.network.base_model
        network = copies.sharing_weights(whole, PRECISIONS[precision], place, str(model))
        if masked_lm:
            network.register_forward_hook(copies.name_the_logits)
        if attention := options.get("attn_implementation"):
            _set_attention(model, network, attention)
    else:
        with _loading(model) as arguments:
            network, report = loader.from_pretrained(
                **arguments, dtype=PRECISIONS[precision], output_loading_info=True, **options
            )
        # No measure reads the pooler, and most checkpoints lack one.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise Unavailable(f"{model} has no weights for {missing[0]}. Name {kind}.")
        _refuse_if_changed(model, network, report["unexpected_keys"])
    network.eval().to(place)
    for part in network.modules():
        if isinstance(part, transformers.PreTrainedModel):
            part.config.return_dict = True
    if precision == "bf16":
        compute_in_fp32(network)
    if with_head and is_causal(network) == masked_lm:
        reads = "from left to right only" if masked_lm else "in both directions"
        raise Unavailable(f"{model} reads {reads}, and {kind} is needed. Name one.")
    return network


def _set_attention(model: Name, network: Network, kernel: str) -> None:
    with quietly():
        network.set_attn_implementation(kernel)
    # Some families choose theirs once, when they are built.
    if NARROW_KERNELS.search(kept := network.config._attn_implementation or ""):
        raise Unavailable(f'{model} uses {kept}. Load it with attn_implementation="eager".')


def is_causal(network: Network) -> bool:
    """Whether the first tokens' vectors stay as they are when the later tokens change."""
    import torch

    from polyprobe.devices import without_autocast

    with running(network), without_autocast(), torch.no_grad():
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
        _raise_known_cause(network.name_or_path, error)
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


def _saved_tokenizer(arguments: dict[str, Any]) -> Any:
    from transformers import AutoConfig, PreTrainedTokenizerFast
    from transformers.models.auto import tokenization_auto as auto
    from transformers.utils import cached_file

    name = arguments["pretrained_model_name_or_path"]
    options = {
        "revision": arguments.get("revision"),
        "local_files_only": arguments.get("local_files_only", False),
        "cache_dir": arguments.get("cache_dir"),
        "_commit_hash": arguments.get("revision"),  # a file known to be absent is not asked for
        "_raise_exceptions_for_missing_entries": False,
    }
    if not (file := cached_file(name, "tokenizer.json", **options)):
        return None
    settings: dict[str, Any] = {}
    for part in ("special_tokens_map.json", "tokenizer_config.json"):
        if path := cached_file(name, part, **options):
            settings |= {key: value for key, value in read_json(Path(path)).items() if value}
    limit = settings.get("model_max_length", settings.get("max_len"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, model_max_length=limit)
    tokenizer.name_or_path = name
    tokenizer.chat_template = settings.get("chat_template")
    if template := cached_file(name, "chat_template.jinja", **options):
        tokenizer.chat_template = Path(template).read_text(encoding="utf-8")
    saved = tokenizer.backend_tokenizer
    # The file does not say which token is the mask. The settings do, or else the class's defaults.
    kind = auto.tokenizer_class_from_name(settings.get("tokenizer_class", ""))
    kind = kind or auto.TOKENIZER_MAPPING.get(type(AutoConfig.from_pretrained(**arguments)), None)
    for base in getattr(kind, "__mro__", ()):
        defaults = inspect.signature(base.__init__).parameters
        settings = {key: parameter.default for key, parameter in defaults.items()} | settings
    settings["unk_token"] = getattr(saved.model, "unk_token", None) or settings.get("unk_token")
    for role in tokenizer.SPECIAL_TOKENS_ATTRIBUTES:
        token = settings.get(role)
        token = token["content"] if isinstance(token, dict) else token
        if isinstance(token, str) and saved.token_to_id(token) is not None:
            setattr(tokenizer, role, token)
    tokenizer.model_input_names = getattr(kind, "model_input_names", tokenizer.model_input_names)
    return tokenizer


def _refuse_if_changed(model: Name, network: Network, left_out: Iterable[str]) -> None:
    """The loader drops, with a log line at most, the weights and settings that it does not know."""
    remedy = "so it would not run as it was saved. Use another model."
    positions = getattr(network.config, "position_embedding_type", None) or "absolute"
    if positions != "absolute" and not hasattr(type(network.config), "position_embedding_type"):
        raise Unavailable(
            f"{model} has {positions} positions, which transformers ignores, {remedy}"
        )
    has_adapter = is_folder(model) and Path(network.name_or_path, "adapter_config.json").is_file()
    if has_adapter and not hasattr(network, "peft_config"):
        raise Unavailable(f"{model} {ADAPTER}")
    for key in sorted(left_out):
        if not IDLE.search(key) and _belongs_inside(network, key):
            raise Unavailable(f"{model} has weights that transformers drops ({key}), {remedy}")


def _belongs_inside(network: Network, key: str) -> bool:
    """Whether a weight is part of what runs, and not of a head that has no part in it."""
    inner = key.removeprefix(f"{network.base_model_prefix}.")
    *parents, _ = inner.split(".")
    if inner == key and not (parents and hasattr(network.base_model, parents[0])):
        return ".".join(parents[:2] or [key]) in dict(network.named_modules())  # the head in use
    parts = accumulate(
        parents, lambda part, name: getattr(part, name, False), initial=network.base_model
    )
    return all(part is not None for part in parts)  # None where its own config switches it off


@contextmanager
def _loading(model: Name, cache_only: bool = False) -> Iterator[dict[str, Any]]:
    import polyprobe.positions.encoder  # noqa: F401  (tells the Auto classes about our models)

    name, _ = split_revision(model)
    arguments = {"pretrained_model_name_or_path": name, "trust_remote_code": False}
    elsewhere: Any = nullcontext()
    if not is_folder(model):
        commit = _commit(model)
        cache = Path(constants.HF_HUB_CACHE).absolute()
        arguments["revision"] = commit.sha
        arguments["local_files_only"] = cache_only or commit.cache_only
        arguments["cache_dir"] = str(cache)
        if Path(name).exists():  # transformers would take that, and has no switch against it
            elsewhere = chdir(cache)
    try:
        with quietly(), elsewhere:
            yield arguments
    except Exception as error:  # each file format and model family fails in its own way
        _raise_known_cause(model, error)
        raise Unavailable(
            f"Cannot load {model}: {' '.join(str(error).split())[:300]} "
            "Check that its files are whole, or download it again."
        ) from error


@contextmanager
def within_memory(model: Name) -> Iterator[None]:
    """Around all work with a model, which a caller's autocast does not reach.

    Running out of memory is this machine's failure: a run counts it as failed, and not skipped.
    """
    from polyprobe.devices import without_autocast

    try:
        with without_autocast():
            yield
    except (MemoryError, RuntimeError, OSError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{model} ran out of memory. Use a smaller model, shorter text or a larger machine."
        ) from error


def _raise_known_cause(model: Name, error: Exception) -> None:
    if is_out_of_memory(error) or any(words in str(error) for words in NO_ROOM):
        raise error
    if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
        raise Unavailable(
            f"{model} is gated. Accept its terms on its page of the Hugging Face hub, and log in "
            "with `hf auth login`."
        ) from error
