"""Long transfers from the Hugging Face hub, whose own client gives up after half a minute."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import OfflineModeIsEnabled, RemoteEntryNotFoundError
from huggingface_hub.utils import parse_ratelimit_headers
from tenacity import (
    RetryCallState,
    Retrying,
    before_sleep_log,
    retry_if_exception,
    stop_after_delay,
)

from polyprobe.errors import Unavailable, first_line
from polyprobe.files import read_json

PATIENCE_SECONDS, LONGEST_WAIT = 1800, 60.0
PASSING = (408, 429, 500, 502, 503, 504)
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # in the order that transformers tries
log = logging.getLogger(__name__)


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
