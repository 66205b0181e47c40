"""What a model's name means: a folder, a commit on the hub, or a pair that is already loaded."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError
from huggingface_hub.utils import httpx  # whichever client this release of the hub uses

from polyprobe.errors import NO_ROOM, InputError, Unavailable, first_line, is_out_of_memory
from polyprobe.io.files import digest, sha256

if TYPE_CHECKING:  # importing transformers takes seconds
    from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerFast


type Name = str | os.PathLike[str] | tuple[Any, Any]
type Encoded = BatchEncoding
type Network = PreTrainedModel
type Tokenizer = PreTrainedTokenizerFast
ADAPTER = "has an adapter, which is not loaded. Merge it into its base model, and name that folder."
COMMIT = re.compile(r"[0-9a-f]{40}")
DEVICE_FAULT = re.compile(r"(?i)(CUDA|cuDNN|HIP) (driver )?error|CU(BLAS|DNN)_STATUS|MPS backend")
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
    return commit_of(model).sha


def at_revision(model: str, fingerprint: str) -> str:
    """A name that gives just the weights for which `revision` once gave this fingerprint."""
    if COMMIT.fullmatch(fingerprint):
        repository, _ = split_revision(model)
        return f"{repository}@{fingerprint}"
    if not is_folder(model):
        raise Unavailable(f"Cannot load {model}: it is no folder with a config.json. Put it back.")
    return model


def commit_of(model: Name) -> Commit:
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
        raise_known_cause(model, error)
        if is_adapter(name):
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


def is_adapter(model: str) -> bool:
    if (folder := Path(model).expanduser()).is_dir():
        return (folder / "adapter_config.json").is_file()
    with suppress(OSError, ValueError):
        return bool(hf_hub_download(str(model), "adapter_config.json"))
    return False


@contextmanager
def within_memory(model: Name) -> Iterator[None]:
    """Around all work with a model, which a caller's autocast and TF32 do not reach.

    Running out of memory is this machine's failure: a run counts it as failed, and not skipped.
    """
    from polyprobe.devices import without_callers_precision

    try:
        with without_callers_precision():
            yield
    except (MemoryError, RuntimeError, OSError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{model} ran out of memory. Use a smaller model, shorter text or a larger machine."
        ) from error


def raise_known_cause(model: Name, error: Exception) -> None:
    if is_out_of_memory(error) or any(words in str(error) for words in NO_ROOM):
        raise error
    if DEVICE_FAULT.search(str(error)):  # so the job fails, and is not skipped
        raise InputError(
            f"The GPU failed ({first_line(error)[:200]}), which is no fault of {model}. Install a "
            "torch that suits its driver, or use the device cpu."
        ) from error
    if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
        raise Unavailable(
            f"{model} is gated. Accept its terms on its page of the Hugging Face hub, and log in "
            "with `hf auth login`."
        ) from error
