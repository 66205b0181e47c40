"""What the notebooks and the runs in a folder have recorded, as far as it is up to date."""

from typing import Any, NamedTuple

from polyprobe.book.binding import Book
from polyprobe.book.contents import CHAPTERS
from polyprobe.files import read_json


class Records(NamedTuple):
    figures: dict[str, str]  # captions, by the path within figures/
    answers: dict[str, dict[str, Any]]
    skipped: dict[str, str]
    notes: dict[str, str]
    failed: dict[str, str]
    stale: set[str]  # the records that were left out, such as 02.es


def read_records(run: Book) -> Records:
    found = Records({}, {}, {}, {}, {}, set())
    for path in sorted((run.folder / "records").glob("[!.]*.json")):
        record = read_json(path)
        part, stamps = CHAPTERS.get(path.name.partition(".")[0]), record.get("stamps", {}).items()
        if not part or all(run.shows(part, code, stamp) for code, stamp in stamps):
            for section in Records._fields[:-1]:
                getattr(found, section).update(record.get(section, {}))
        else:
            found.stale.add(path.stem)
    return found
