"""Public data by name: from the mirror, the cache or its pinned address, always checksummed.

A reference is `source:NAME` (data/sources.csv), `hf://datasets/OWNER/NAME/FILE`, or a local path.
Long transfers from the Hugging Face hub are retried, since its client gives up after half a minute.
"""

import csv
import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pooch
from huggingface_hub import (
    HfApi,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import OfflineModeIsEnabled, RemoteEntryNotFoundError
from huggingface_hub.utils import httpx, parse_ratelimit_headers
from tenacity import (
    RetryCallState,
    Retrying,
    before_sleep_log,
    retry_if_exception,
    stop_after_delay,
)

from polyprobe.errors import InputError, Unavailable, first_line
from polyprobe.io.files import DATA, checksum, read_json, sha256, write_text

ADDRESS = "https://raw.githubusercontent.com"
PINNED = "source:"
HUB = "hf://datasets/"
PATIENCE_SECONDS = 1800
LONGEST_WAIT = 60.0
PASSING = (408, 429, 500, 502, 503, 504)
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # in the order that transformers tries
# A dry run lists its jobs without the hub. A revision that it does not know then has this name.
MAY_ASK_HUB = ContextVar("may_ask_hub", default=True)
UNASKED = "unknown"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str
    repository: str
    commit: str
    path: str
    checksum: str

    @property
    def place(self) -> str:
        return f"{self.repository}/{self.commit}/{self.path}"

    def matches(self, file: Path) -> bool:
        if self.checksum.startswith("git-blob:"):
            blob = b"blob %d\0" % file.stat().st_size + file.read_bytes()
            return self.checksum == f"git-blob:{hashlib.sha1(blob).hexdigest()}"
        return self.checksum == f"sha256:{sha256(file)}"


def cache_folder() -> Path:
    return Path(os.environ.get("POLYPROBE_CACHE") or pooch.os_cache("polyprobe")).expanduser()


@cache
def catalogue() -> list[Source]:
    with (DATA / "sources.csv").open(encoding="utf-8", newline="") as file:
        return [Source(**row) for row in csv.DictReader(file)]


def locate(reference: str) -> list[Path]:
    """The files behind a reference, downloaded if need be. One name may stand for several."""
    if reference.startswith(PINNED):
        return [fetch(source) for source in _pinned(reference)]
    if reference.startswith(HUB):
        repository, name = _on_hub(reference)
        revision = _hub_revision(repository)
        try:
            return [Path(hf_hub_download(repository, name, repo_type="dataset", revision=revision))]
        except (OSError, httpx.HTTPError) as error:
            raise _hub_unreachable(reference, error) from error
    if not Path(reference).is_file():
        raise InputError(f"{reference}: no such file. Check the path.")
    return [Path(reference)]


def fingerprint(reference: str) -> str:
    """What identifies the content behind a reference. Nothing is downloaded for it."""
    if reference.startswith(PINNED):
        return " ".join(source.checksum for source in _pinned(reference))
    if reference.startswith(HUB):
        return pin_revision(reference)
    return f"sha256:{checksum(locate(reference)[0], cache_folder() / 'checksums')}"


def pin_revision(reference: str) -> str:
    repository, name = _on_hub(reference)
    return f"{HUB}{repository}@{_hub_revision(repository)}/{name}"


def fetch(source: Source) -> Path:
    mirror = os.environ.get("POLYPROBE_MIRROR")
    if mirror and (mirrored := Path(mirror).expanduser() / source.place).is_file():
        if not source.matches(mirrored):
            raise Unavailable(
                f"{mirrored} is corrupt: its checksum should be {source.checksum}. "
                "Replace it with a fresh copy, or delete it so that it is downloaded."
            )
        return mirrored
    cached = cache_folder() / source.place
    if cached.is_file() and source.matches(cached):
        return cached
    address = f"{ADDRESS}/{source.place}"
    remedy = (
        "Check the network and run again, or set POLYPROBE_MIRROR to a folder that holds "
        f"{source.place}."
    )
    cached.unlink(missing_ok=True)
    pooch.get_logger().setLevel("WARNING")
    try:  # pooch knows no git blob ids, so one check of ours serves both kinds of checksum
        pooch.retrieve(address, None, cached.name, cached.parent)
    except OSError as error:
        if error.errno is not None:  # the disk's fault: network errors carry no number
            raise
        raise Unavailable(f"Cannot download {address}. {remedy}") from error
    if not source.matches(cached):
        cached.unlink()
        raise Unavailable(f"{address} arrived corrupt: its checksum is wrong. {remedy}")
    return cached


def _pinned(reference: str) -> list[Source]:
    named = [source for source in catalogue() if source.name == reference.removeprefix(PINNED)]
    if not named:
        raise InputError(f"Unknown data source {reference!r}. See {DATA / 'sources.csv'}.")
    return named


def _on_hub(reference: str) -> tuple[str, str]:
    parts = reference.removeprefix(HUB).split("/", 2)
    if len(parts) < 3:
        raise InputError(f"{reference} names no file. Write {HUB}OWNER/NAME/FILE.")
    return f"{parts[0]}/{parts[1]}", parts[2]


def _hub_revision(repository: str) -> str:
    """The revision first seen here, so that an edit upstream cannot change a study midway."""
    note = cache_folder() / "hub-revisions" / repository
    if not note.is_file():
        if not MAY_ASK_HUB.get():
            return UNASKED
        try:
            write_text(note, str(HfApi().dataset_info(repository).sha))
        except Exception as error:  # the hub's client has no common class for network errors
            raise _hub_unreachable(HUB + repository, error) from error
    return note.read_text(encoding="utf-8")


def _hub_unreachable(reference: str, error: Exception) -> Unavailable:
    return Unavailable(
        f"Cannot reach {reference} ({first_line(error)}). Run `polyprobe fetch` on a machine "
        "with internet, or name a local file in the profile."
    )


def patiently[**P, T](call: Callable[P, T], what: str) -> Callable[P, T]:
    """The same call, tried again through an outage or a rate limit."""

    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        attempts = Retrying(
            retry=retry_if_exception(_may_pass),
            wait=_wait,
            stop=stop_after_delay(PATIENCE_SECONDS),
            before_sleep=before_sleep_log(log, logging.WARNING),
            reraise=True,
        )
        try:
            return attempts(call, *args, **kwargs)
        except (httpx.HTTPError, OfflineModeIsEnabled) as error:
            raise Unavailable(
                f"Cannot read {what} ({first_line(error)}). Run `polyprobe fetch` on a machine "
                "with internet: it carries on from where this stopped."
            ) from error

    return retrying


def _may_pass(error: BaseException) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return isinstance(error, httpx.TransportError) or status in PASSING


def _wait(state: RetryCallState) -> float:
    """As long as the server asks, and otherwise twice as long each time."""
    response = getattr(state.outcome and state.outcome.exception(), "response", None)
    headers = getattr(response, "headers", {})
    if (limit := parse_ratelimit_headers(headers)) and not limit.remaining:
        return limit.reset_in_seconds + 1
    asked = headers.get("retry-after", "")
    return int(asked) if asked.isdigit() else min(2.0**state.attempt_number, LONGEST_WAIT)


def missing_weights(model: str, revision: str) -> dict[str, int]:
    """The files that transformers would load and the cache lacks, with their sizes."""
    with _delivering(model):
        if any(_is_cached(model, revision, whole) for whole in WEIGHTS):
            return {}
        for whole in WEIGHTS:
            with suppress(RemoteEntryNotFoundError):
                if not _is_cached(model, revision, f"{whole}.index.json"):
                    return {whole: _size(model, revision, whole)}
            with suppress(RemoteEntryNotFoundError):
                index = hf_hub_download(model, f"{whole}.index.json", revision=revision)
                parts = sorted(set(read_json(Path(index))["weight_map"].values()))
                absent = [part for part in parts if not _is_cached(model, revision, part)]
                return {part: _size(model, revision, part) for part in absent}
    raise Unavailable(f"{model} has no weights for torch on the hub. Name another model.")


def download(model: str, revision: str, files: Iterable[str]) -> None:
    with _delivering(model):
        for file in files:
            patiently(hf_hub_download, model)(model, file, revision=revision)


def _is_cached(model: str, revision: str, file: str) -> bool:
    return isinstance(try_to_load_from_cache(model, file, revision=revision), str)


def _size(model: str, revision: str, file: str) -> int:
    return get_hf_file_metadata(hf_hub_url(model, file, revision=revision)).size or 0


@contextmanager
def _delivering(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, httpx.HTTPError) as error:
        if getattr(error, "errno", None):  # the disk's fault: network errors carry no number
            raise
        raise Unavailable(
            f"The hub did not deliver the weights of {model} ({first_line(error)}). Check the "
            "network, or name a local copy."
        ) from error


@cache
def families() -> dict[str, str]:
    with (DATA / "languages.csv").open(encoding="utf-8", newline="") as file:
        return {row["code"]: row["family"] for row in csv.DictReader(file)}
