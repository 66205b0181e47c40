"""Load a model and its tokenizer, with no weights left at random."""

import copy
import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, nullcontext, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from polyprobe.errors import Unavailable, require_one_of
from polyprobe.io.files import read_json
from polyprobe.pretrained import copies, vocabulary
from polyprobe.pretrained.names import (
    ADAPTER,
    Loaded,
    Name,
    Network,
    Tokenizer,
    commit_of,
    hub_revision,
    is_folder,
    local_revision,
    raise_known_cause,
    split_revision,
)
from polyprobe.pretrained.networks import is_causal, quietly

# Checkpoints carry these, and no forward pass reads them: constants that are now computed, the
# pooler, and what is left of DeBERTa's and ELECTRA's pretraining.
IDLE = re.compile(
    r"pooler|embeddings_project\.|\._weight$"
    r"|(_ids|inv_freq|masked_bias|causal_mask|\.(attn|attention)\.bias)$"
)
UNREAD = re.compile(r"pooler|^decoder\.")
# These kernels take neither fp32 nor the masks of our own making.
NARROW_KERNELS = re.compile(r"flash|flex|paged")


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
    # Newer transformers do not note the commit, so we take the one that the cache has.
    cached = name and not is_folder(name) and local_revision(name)
    commit = getattr(config, "_commit_hash", cached)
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
    """The bare network (of an encoder-decoder, its encoder), or
    with its head as a masked or a causal language model.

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
    if (config := load_config(model)).is_encoder_decoder and with_head:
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
        # No measure reads the pooler or an encoder's decoder, and many checkpoints lack them.
        if missing := sorted(key for key in report["missing_keys"] if not UNREAD.search(key)):
            raise Unavailable(f"{model} has no weights for {missing[0]}. Name {kind}.")
        _refuse_if_changed(model, network, report["unexpected_keys"])
    if not with_head and hasattr(network, "encoder") and hasattr(network, "decoder"):
        network = network.get_encoder()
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
        commit = commit_of(model)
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
        raise_known_cause(model, error)
        raise Unavailable(
            f"Cannot load {model}: {' '.join(str(error).split())[:300]} "
            "Check that its files are whole, or download it again."
        ) from error
