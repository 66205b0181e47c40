"""Files of minimal pairs: BLiMP, MultiBLiMP, TurBLiMP, CLAMS, BL2MP, or anyone's sheet."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from polyprobe.corpora.tasks import refuse_lookalikes
from polyprobe.errors import InputError, InputWarning
from polyprobe.io.delimited import Grid, read_delimited
from polyprobe.io.files import files_below
from polyprobe.io.sheets import PACKED, RECORDS, Row, read_sheet, read_text, tidy, with_headers
from polyprobe.marks import parse_at

MAX_CHARACTERS = 10_000  # in a sentence
SENTENCES = {
    "sentence_good": ["sen", "good_sentence", "good", "grammatical", "acceptable"],
    "sentence_bad": ["wrong_sen", "bad_sentence", "bad", "ungrammatical", "unacceptable"],
}
ABOUT = {
    "phenomenon": [],
    "linguistics_term": [],  # BLiMP's phenomenon
    "type": [],  # BL2MP's
    "paradigm": ["uid", "template"],
}
# In a folder. Those that cannot be read are refused, so that their pairs do not go missing.
SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", *RECORDS, *PACKED}
# Hidden files, Excel's lock files and the papers that come with a data set.
NOT_DATA = re.compile(
    r"\.|~\$|(readme|licen[cs]e|citation|requirements)(\.|$)"
    r"|(dataset_infos?|metadata|config|state)\.json$",
    re.IGNORECASE,
)


class MinimalPair(NamedTuple):
    good: str
    bad: str
    phenomenon: str


class PairInFile(NamedTuple):
    pair: MinimalPair
    file: Path
    row: int
    paradigm: str  # pairs of one paradigm or template are not independent


def read_minimal_pairs(path: Path, charset: str | None = None) -> list[MinimalPair]:
    """For our own models, which learn a segmented text with its spaces and are tested so too."""
    return [located.pair for located in locate_pairs(path, charset, keep_spaces=True)]


def locate_pairs(
    path: Path,
    charset: str | None = None,
    columns: Mapping[str, str] | None = None,
    keep_spaces: bool = False,
) -> list[PairInFile]:
    """The pairs of a file, or of all files in and below a folder, in the order of their names."""
    tables: dict[tuple[Path, str], list[PairInFile]] = defaultdict(list)  # by file and worksheet
    for file, name in _files(path).items():
        for number, row in _rows(file, charset, columns):
            sheet = getattr(number, "sheet", "")
            # BLiMP's files have a thirteenth term, which its paper counts as argument structure.
            term = row.get("linguistics_term", "").replace("s-selection", "argument_structure")
            phenomenon = tidy(row.get("phenomenon") or term or row.get("type") or sheet or name)
            good, bad = _sentences(f"{file}, row {number}", row, keep_spaces)
            pair = MinimalPair(good, bad, phenomenon)
            tables[file, sheet].append(PairInFile(pair, file, number, tidy(row.get("paradigm"))))
    for (file, _), table in tables.items():
        refuse_lookalikes({str(file): (located.pair.phenomenon for located in table)})
    return _without_copies(list(tables.values()))


def _without_copies(tables: list[list[PairInFile]]) -> list[PairInFile]:
    """Two paradigms may share a pair by chance. Where nearly all are shared, one is a copy."""
    pairs: list[PairInFile] = []
    earlier: list[tuple[Path, set[tuple[str, str]]]] = []
    for table in tables:
        file = table[0].file
        sentences = {located.pair[:2] for located in table}
        copied = set()
        for other_file, others in earlier:
            shared = sentences & others
            is_saved_again = other_file != file and other_file.with_suffix("") == file.with_suffix(
                ""
            )
            if is_saved_again or len(shared) > max(0.75 * min(len(sentences), len(others)), 1):
                copied |= shared
        repeats = [located for located in table if located.pair[:2] in copied]
        if repeats:
            warnings.warn(
                f"{file}, row {repeats[0].row}: this table copies another. The {len(repeats):,} "
                "pairs that both have count once.",
                InputWarning,
                stacklevel=2,
            )
        pairs += [located for located in table if located.pair[:2] not in copied]
        earlier.append((file, sentences))
    return pairs


def _sentences(where: str, row: Row, keep_spaces: bool) -> tuple[str, str]:
    """The good and the bad one, without the marks that would give the answer away."""
    for name in SENTENCES:
        if not row[name]:
            raise InputError(f"{where}: {name} is empty. Fill or delete the row.")
        if len(row[name]) > MAX_CHARACTERS:
            raise InputError(f"{where}: {name} has over {MAX_CHARACTERS:,} characters. Shorten it.")
    good = parse_at(where, row["sentence_good"], keep_spaces=keep_spaces).text
    is_bad = good[0] != row["sentence_bad"][0]  # a sign that both have is no judgment
    bad = parse_at(where, row["sentence_bad"], keep_spaces=keep_spaces, is_bad=is_bad).text
    if good.count("*") != bad.count("*"):
        raise InputError(
            f"{where}: a star inside one sentence would be scored as text. Write both sentences "
            "out without it."
        )
    return good, bad


def _files(path: Path) -> dict[Path, str]:
    """Each file, with the phenomenon of those pairs that name none."""
    if not path.is_dir():
        return {path: tidy(path.stem)}
    files = {}
    for file in files_below(path):
        below = file.relative_to(path)
        if file.suffix.lower() in PACKED and file.with_suffix("").exists():
            continue  # it has been unpacked
        if file.suffix.lower() in SUFFIXES and not any(map(NOT_DATA.match, below.parts)):
            files[file] = tidy(below.with_suffix("").as_posix())
    if not files:
        raise InputError(f"{path} holds no minimal pairs. Add a .csv, .tsv, .xlsx or .jsonl file.")
    return files


def _rows(
    file: Path, charset: str | None, columns: Mapping[str, str] | None
) -> list[tuple[int, Row]]:
    if file.suffix.lower() in (".txt", ".tsv", ".csv"):
        text = read_text(file, charset)
        if start := re.match(r'[\s,;]*"?(?:true|false)"? *([\t,;])', text, re.IGNORECASE):
            return list(_alternating(file, read_delimited(file, text, start[1], any)))
    return read_sheet(file, *with_headers(SENTENCES, ABOUT, columns), charset)


def _alternating(file: Path, grid: Grid) -> Iterator[tuple[int, Row]]:
    """CLAMS has no header: a line marked True, then its partner marked False."""
    lines = (line for line in grid if line[1] is None or any(map(str.strip, line[1])))
    for first, second in zip_longest(lines, lines):
        good = _marked(file, "True", *first)
        if second is None:
            raise InputError(
                f"{file}, row {first[0]}: no bad sentence follows. Add one, marked False."
            )
        yield first[0], {"sentence_good": good, "sentence_bad": _marked(file, "False", *second)}


def _marked(file: Path, expected: str, number: int, cells: list[str] | None) -> str:
    mark, sentence, *rest = map(tidy, [*(cells or []), "", ""])
    if mark.title() != expected or any(rest):
        raise InputError(
            f"{file}, row {number}: write {expected}, a tab and a sentence, with no stray quote or "
            "further cell. Lines marked True and False take turns."
        )
    if not sentence:
        raise InputError(f"{file}, row {number}: the sentence is empty. Fill or delete the row.")
    return sentence
