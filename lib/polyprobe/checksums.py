"""Checksums of large files, remembered between processes for as long as a file stays as it is."""

import time
import zlib
from contextlib import suppress
from pathlib import Path

from polyprobe.files import digest, read_json, sha256, write_json

LARGE = 2**26  # bytes; a smaller file is simply read again
SPOTS, SPOT_BYTES = 16, 2**16
SETTLED_SECONDS = 2  # some file systems would give a change that came sooner the same time


def checksum(path: Path, notes: Path) -> str:
    """As `sha256`. Any write shows in a file's times, and lost blocks show in spot checks."""
    if (status := path.stat()).st_size < LARGE:
        return sha256(path)
    state = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    note, spots = notes / f"{digest(state)}.json", _spots(path, status.st_size)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (known := read_json(note))["spots"] == spots:
            return known["sha256"]
        return sha256(path, afresh=True)
    found = sha256(path)
    if time.time() - status.st_ctime >= SETTLED_SECONDS:
        with suppress(OSError):  # a folder that can only be read is merely slower
            write_json(note, {"sha256": found, "spots": spots})
    return found


def _spots(path: Path, size: int) -> int:
    found = 0
    with path.open("rb") as file:
        for spot in range(SPOTS):
            file.seek(max(size - SPOT_BYTES, 0) * spot // (SPOTS - 1))
            found = zlib.crc32(file.read(SPOT_BYTES), found)
    return found
