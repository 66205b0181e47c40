"""How far a corpus has been read and split, so that an interrupted reading can carry on."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from polyprobe.files import flush, read_json, write_json

BOOKMARK, TRAIN = "bookmark.json", "train.txt"


@dataclass
class Bookmark:
    # The next line to read: of which reference, which of its files, and which document in that.
    source: int = 0
    shard: int = 0
    row: int = 0
    line: int = 0
    # What the lines before it have come to.
    taken: int = 0
    lines: int = 0
    characters: int = 0
    train_bytes: int = 0
    held_out: dict[str, None] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        flush(folder / TRAIN)
        self.train_bytes = (folder / TRAIN).stat().st_size
        write_json(folder / BOOKMARK, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The saved one if the text that it counts is still there, and else the beginning."""
        with suppress(OSError, ValueError, TypeError):
            saved = cls(**read_json(folder / BOOKMARK))
            if (folder / TRAIN).stat().st_size >= saved.train_bytes:
                return saved
        (folder / BOOKMARK).unlink(missing_ok=True)
        return cls()
