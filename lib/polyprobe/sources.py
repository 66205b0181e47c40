"""Public data by name: from the mirror, the cache or its pinned address, always checksummed.

A reference is `source:NAME` (data/sources.csv), `hf://datasets/OWNER/NAME/FILE`, or a local path.
"""

import csv
import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pooch
from huggingface_hub import HfApi, hf_hub_download

from polyprobe.checksums import checksum
from polyprobe.errors import InputError, Unavailable, first_line
from polyprobe.files import DATA, sha256, write_text

ADDRESS = "https://raw.githubusercontent.com"
PINNED = "source:"
HUB = "hf://datasets/"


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
        except OSError as error:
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
    found = [source for source in catalogue() if source.name == reference.removeprefix(PINNED)]
    if not found:
        raise InputError(f"Unknown data source {reference!r}. See {DATA / 'sources.csv'}.")
    return found


def _on_hub(reference: str) -> tuple[str, str]:
    parts = reference.removeprefix(HUB).split("/", 2)
    if len(parts) < 3:
        raise InputError(f"{reference} names no file. Write {HUB}OWNER/NAME/FILE.")
    return f"{parts[0]}/{parts[1]}", parts[2]


def _hub_revision(repository: str) -> str:
    """The revision first seen here, so that an edit upstream cannot change a study midway."""
    note = cache_folder() / "hub-revisions" / repository
    if not note.is_file():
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
