"""The field's data sets of natural text: DWUG, CoMeDi, WiC, MCL-WiC and CoSimLex."""

import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import regex

from polyprobe.disambiguation.ratings import parse_rating
from polyprobe.disambiguation.spans import inside_word
from polyprobe.errors import InputError
from polyprobe.io.files import check_size, files_below
from polyprobe.io.sheets import MAX_BYTES, MISSING, Row, read_records, read_sheet, read_text, tidy
from polyprobe.marks import Span

WINDOW = 250  # tokens on each side of the target: about all that BERT takes
# What can be wrong with a span, and what becomes of it.
NOWHERE = "marks no word of its context. Their pairs are left out"
ELSEWHERE = "is no whole word, and looks unlike the lemma. Their pairs are left out"
CLIPPED = "cuts through a word, or runs past the context. They are read as given"
UNLIKE = "looks unlike the lemma, as an irregular form does too. They are read as given"
IN_PARTS = "has several parts. The longest is read"
USES = {
    "identifier": [],
    "lemma": ["target", "word"],
    "context": [],
    "indexes_target_token": ["indices_target_token"],
}
ABOUT_A_USE: dict[str, list[str]] = {"pos": [], "date": [], "grouping": []}
ABOUT_BOTH_USES = {name + side for name in ("identifier", *ABOUT_A_USE) for side in "12"}
JUDGMENTS = {"identifier1": [], "identifier2": [], "judgment": ["median_cleaned"]}
ABOUT_A_JUDGMENT: dict[str, list[str]] = {"lemma": [], "annotator": [], "judgments": []}
COMEDI = {"chinese", "english", "german", "norwegian", "russian", "spanish", "swedish"}

type Uses = dict[str, list[tuple[Use, Row]]]  # by identifier, which several words may share
LABELS = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
COSIMLEX: dict[str, list[str]] = {
    column: []
    for column in "word1 word2 context1 context2 sim1 sim2 word1_context1 word2_context1 "
    "word1_context2 word2_context2".split()
}


class Use(NamedTuple):
    sentence: str  # with the target marked; empty if it cannot be used
    lemma: str
    form: str
    misfit: str
    file: Path
    row: int


class Rated(NamedTuple):
    """What a reader found: rows of the table of pairs, where each stands, and what to warn of."""

    rows: list[dict[str, Any]]
    places: list[str]
    notes: list[str]
    decimal_comma: bool = False
    numbers: Sequence[int] = ()  # each row's, in a sheet or a frame


def mark(context: str, span: Span | None, lemma: str, file: Path, row: int) -> Use:
    """`span` counts the characters of the context as written. Without a lemma, any word fits."""
    use = _mark(context, span, lemma, file, row)
    composed = unicodedata.normalize("NFC", context)
    if use.misfit and composed != context:  # an editor may have taken the accents apart since
        again = _mark(composed, span, lemma, file, row)
        return use if again.misfit else again
    return use


def _mark(context: str, span: Span | None, lemma: str, file: Path, row: int) -> Use:
    start, end = span or (0, 0)
    form = context[start:end] if start >= 0 else ""
    if not regex.search(r"[\p{L}\p{N}\p{S}]", form):
        return Use("", lemma, form, NOWHERE, file, row)
    overruns = end > len(context)
    start = start + len(form) - len(form.lstrip())
    form = form.strip()
    end = start + len(form)
    cuts = overruns or inside_word(context, start) or inside_word(context, end)
    alike = _alike(lemma, form)
    if cuts and not alike:
        return Use("", lemma, form, ELSEWHERE, file, row)
    # The text's own brackets must not read as marks.
    before, after = (
        regex.sub(r"([\[\]{}])(?=\1)", r"\1 ", part) for part in (context[:start], context[end:])
    )
    sentence = tidy(f"{before}[[{form.translate(str.maketrans('[]{}', '()()'))}]]{after}")
    return Use(sentence, lemma, form, CLIPPED if cuts else "" if alike else UNLIKE, file, row)


def parse_span(written: str) -> Span | None:
    match = regex.fullmatch(r"\s*(\d{1,9})\s*[:-]\s*(\d{1,9})\s*", written)
    return (int(match[1]), int(match[2])) if match else None


def pair_up(name: str, listed: list[tuple[Use, Use, dict[str, Any], str]]) -> Rated:
    """Rows from two uses, their other columns and their place. Misfit spans are counted."""
    uses = dict.fromkeys(use for one, other, _, _ in listed for use in (one, other))
    notes = _misfits(name, uses)
    if not (kept := [item for item in listed if item[0].sentence and item[1].sentence]):
        raise InputError(
            f"{' '.join(notes) or f'{name}:'} No rated pair is left. Check the spans and ratings."
        )
    # A table holds a context anew in each of its rows.
    size = sum(len(one.sentence) + len(other.sentence) for one, other, _, _ in kept)
    check_size(name, size, MAX_BYTES, " once unpacked")
    rows = [
        {"word": one.lemma, "sentence1": one.sentence, "sentence2": other.sentence}
        | {"window_tokens": WINDOW, **columns}
        for one, other, columns, _ in kept
    ]
    return Rated(rows, [place for *_, place in kept], notes)


def sample_uses(pairs: pd.DataFrame, uses: int) -> pd.DataFrame:
    """Every word, with an even share of about `uses` uses, and all the pairs among these.

    A word's pairs are taken in a seeded random order, each if its uses still fit the share.
    """
    share = max(uses // pairs["word"].nunique(), 2)
    kept = []
    sentences = list(zip(pairs["sentence1"], pairs["sentence2"], strict=True))
    for word, rows in pairs.groupby("word").indices.items():
        taken: set[str] = set()
        for row in random.Random(word).sample(list(rows), len(rows)):
            if len(taken) + len(set(sentences[row]) - taken) <= share:
                taken.update(sentences[row])
                kept.append(row)
    return pairs.iloc[sorted(kept)].reset_index(drop=True)


def _misfits(name: str, uses: Collection[Use]) -> list[str]:
    notes = []
    for misfit in (NOWHERE, ELSEWHERE, CLIPPED, UNLIKE, IN_PARTS):
        if affected := [use for use in uses if use.misfit == misfit]:
            first = affected[0]
            notes.append(
                f"{name}: in {len(affected):,} of {len(uses):,} uses the target's span {misfit}. "
                f"The first is {first.form[:40]!r}, in {Path(*first.file.parts[-3:])}, "
                f"row {first.row}."
            )
    return notes


@lru_cache(4096)
def _alike(lemma: str, form: str) -> bool:
    lemma = regex.sub(r"_\w{1,4}$", "", lemma)  # English DWUG adds the part of speech: plane_nn
    lemma, form = (
        regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", text[:100].casefold()))
        for text in (lemma, form)
    )
    return lemma in form or SequenceMatcher(None, lemma, form).ratio() > 0.5


def graph_files(path: Path) -> list[Path]:
    """Files of uses and of ratings by turns: of a folder and all below it, or of one such file."""
    if path.is_file() and not _is(path, "uses", "judgments", "labels"):
        return []
    if path.is_file():
        beside = [*_named(path.parent, "uses"), *_named(path.parent, "judgments", "labels")]
        return beside if [_is(file, "uses") for file in beside] == [True, False] else []
    # Beside data/, misc/ has other annotations. But `data` may also be one of the words.
    holds_words = (path / "data").is_dir() and not _named(path / "data", "uses")
    top = path / "data" if holds_words else path
    folders = sorted({file.parent for file in files_below(top) if _is(file, "uses")})
    if not folders:
        raise InputError(
            f"{path} is no DWUG or CoMeDi folder: it holds no uses.csv or uses.tsv. Name one that "
            "does, or a file of pairs."
        )
    if len(languages := sorted(COMEDI & {folder.name for folder in folders})) > 1:
        raise InputError(f"{path} holds {', '.join(languages)}. Name one language's folder.")
    files = []
    for folder in folders:
        uses = _named(folder, "uses")
        ratings = _named(folder, "judgments", "labels")
        if len(uses) != 1 or len(ratings) != 1:
            raise InputError(
                f"{folder} must hold one file of uses, and one named judgments or labels, each "
                ".csv or .tsv. Add what is missing, or move the others away."
            )
        files += uses + ratings
    check_size(path, sum(file.stat().st_size for file in files), MAX_BYTES)
    return files


def read_graphs(name: str, files: Sequence[Path], charset: str | None) -> Rated:
    """A row for each judgment. A 0 means "cannot decide", and is none."""
    listed = []
    unknown = []
    undecided = 0
    for uses_file, file in batched(files, 2):
        uses = read_uses(uses_file, charset, quoted=_is(file, "labels"))
        for number, row in _read_judgments(file, charset):
            where = f"{file}, row {number}"
            written = row["judgment"]
            if written.casefold() in MISSING or not (rating := parse_rating(written, where)):
                undecided += 1
                continue
            one, other = (_look_up(uses, row[f"identifier{side}"], row, where) for side in "12")
            if not one or not other:
                unknown.append(where)
                continue
            columns: dict[str, Any] = {"relatedness": rating}
            for side, (_, about) in {"1": one, "2": other}.items():
                columns |= {column + side: value for column, value in about.items()}
            if "annotator" in row:
                columns["annotator"] = row["annotator"]
            if "judgments" in row:  # CoMeDi lists the ratings behind its median
                columns["ratings"] = len(re.findall(r"[\d.]+", row["judgments"]))
            listed.append((one[0], other[0], columns, where))
    if unknown and not listed:
        raise InputError(f"{unknown[0]}: no use has this identifier. Check the file of uses.")
    rated = pair_up(name, listed)
    if undecided:
        rated.notes.append(f"{name}: judgments that are 0 or empty are left out ({undecided:,}).")
    if unknown:
        rated.notes.append(
            f"{name}: judgments of a use that is not listed are left out ({len(unknown):,}). "
            f"The first is in {unknown[0]}."
        )
    return rated


def read_uses(file: Path, charset: str | None, quoted: bool) -> Uses:
    """As published, CoMeDi encloses cells in quotes and DWUG does not.

    A program that saves the file again may do otherwise. The spans tell: they fit only one reading.
    """
    readings = []
    errors = []
    for quoting in (quoted, not quoted):
        try:
            uses = _uses(file, charset, quoting)
        except InputError as error:
            errors.append(error)
            continue
        every = [use for namesakes in uses.values() for use, _ in namesakes]
        readings.append((sum(bool(use.misfit) + (not use.sentence) for use in every), uses))
        if not readings[-1][0]:
            break
    if not readings:
        raise errors[0]
    return min(readings, key=lambda reading: reading[0])[1]


def _uses(file: Path, charset: str | None, quoted: bool) -> Uses:
    uses: Uses = defaultdict(list)
    for number, row in read_sheet(file, USES, ABOUT_A_USE, charset, quoted=quoted):
        context = row.pop("context")
        span = parse_span(row.pop("indexes_target_token"))
        about = {column: tidy(cell) for column, cell in row.items()}
        use = mark(context, span, about.pop("lemma"), file, number)
        namesakes = uses[about["identifier"]]
        earlier = next((other for other, _ in namesakes if other.lemma == use.lemma), None)
        if not earlier:
            namesakes.append((use, about))
        elif earlier.sentence != use.sentence:
            raise InputError(
                f"{file}, row {number}: row {earlier.row} has the same identifier. Change one."
            )
    return uses


def _read_judgments(file: Path, charset: str | None) -> list[tuple[int, Row]]:
    try:
        return read_sheet(file, JUDGMENTS, ABOUT_A_JUDGMENT, charset)
    except InputError:  # a comment's quotes may be in doubt, and DWUG's are text
        rows = read_sheet(file, JUDGMENTS, ABOUT_A_JUDGMENT, charset, quoted=False)
        return [(number, {k: tidy(cell) for k, cell in row.items()}) for number, row in rows]


def _look_up(uses: Uses, identifier: str, row: Row, where: str) -> tuple[Use, Row] | None:
    namesakes = uses.get(identifier, [])
    if len(namesakes) > 1 and "lemma" not in row:
        raise InputError(f"{where}: several words have a use {identifier!r}. Add a column lemma.")
    return next(
        (use for use in namesakes if len(namesakes) == 1 or use[0].lemma == row["lemma"]), None
    )


def _named(folder: Path, *stems: str) -> list[Path]:
    return [file for file in sorted(folder.iterdir()) if _is(file, *stems)]


def _is(file: Path, *stems: str) -> bool:
    return file.stem.lower() in stems and file.suffix.lower() in (".csv", ".tsv")


def gold_file(path: Path) -> Path | None:
    """The labels of WiC's x.data.txt or MCL-WiC's x.data, which publishes those of test apart."""
    name, count = re.subn(r"\.data(?=(\.txt)?$)", ".gold", path.name)
    if not count:
        return None
    for folder in path.resolve().parents[:5]:
        for place in [folder, *sorted(folder.glob("*gold*/"))]:
            if (place / name).is_file():
                return place / name
    return None


def read_wic(files: Sequence[Path], charset: str | None) -> Rated:
    """Word, part of speech, the target's place among the words of each sentence, two sentences."""
    (path, gold) = files
    listed = []
    lines, labels = (
        [(n, line) for n, line in enumerate(read_text(f, charset).split("\n"), 1) if line.strip()]
        for f in files
    )
    if len(lines) != len(labels):
        raise InputError(
            f"{path} has {len(lines):,} rows, and {gold} has {len(labels):,}. Give each its label."
        )
    for (number, line), (row, label) in zip(lines, labels, strict=True):
        cells = line.rstrip().split("\t")
        if len(cells) != 5 or not (places := parse_span(cells[2])):
            raise InputError(
                f"{path}, row {number}: write a word, its part of speech, two places such as 2-4, "
                "and two sentences, with tabs between."
            )
        one, other = (
            mark(text, _nth_word(text, place), tidy(cells[0]), path, number)
            for text, place in zip(cells[3:], places, strict=True)
        )
        columns = _label(label, f"{gold}, row {row}") | {"pos": tidy(cells[1])}
        listed.append((one, other, columns, f"{path}, row {number}"))
    return pair_up(str(path), listed)


def read_mcl_wic(files: Sequence[Path], charset: str | None) -> Rated:
    (path, gold) = files
    listed = []
    labels = {
        record["id"]: _label(record["tag"], f"{gold}, row {number}")
        for number, record in _records(gold, charset, "id", "tag")
    }
    for number, record in _records(path, charset, "id", "lemma", "sentence1", "sentence2"):
        where = f"{path}, row {number}"
        if record["id"] not in labels:
            raise InputError(f"{where}: {gold} has no label for {record['id']!r}. Add one.")
        one, other = (_by_offsets(record, side, path, number) for side in "12")
        about = {"id": record["id"], "pos": record.get("pos", "")}
        listed.append((one, other, labels[record["id"]] | about, where))
    return pair_up(str(path), listed)


def read_cosimlex(path: Path, rows: list[tuple[int, Row]]) -> Rated:
    """Two different words in one context, twice: each context is a pair of our kind."""
    listed = []
    for number, row in rows:
        where = f"{path}, row {number}"
        for context in "12":
            parts = re.split(r"</?strong>", row[f"context{context}"])
            if len(parts) != 5:
                raise InputError(f"{where}: put <strong> </strong> around two words of a context.")
            spans = [(len("".join(parts[:i])), len("".join(parts[: i + 1]))) for i in (1, 3)]
            forms = [row[f"word{side}_context{context}"] for side in "12"]
            marked = [tidy(part).casefold() for part in parts[1::2]]
            if marked[0] == forms[1].casefold() or marked[1] == forms[0].casefold():
                spans.reverse()
            one, other = (
                mark("".join(parts), span, form, path, number)
                for span, form in zip(spans, forms, strict=True)
            )
            columns = {
                "word": f"{row['word1']}/{row['word2']}",
                "relatedness": parse_rating(row[f"sim{context}"], where),
                "context": int(context),
            }
            listed.append((one, other, columns, where))
    return pair_up(str(path), listed)


def _label(written: str, where: str) -> dict[str, Any]:
    if (same := LABELS.get(written.strip().casefold())) is None:
        raise InputError(f"{where}: the label is {written[:40]!r}. Write T or F.")
    return {"relatedness": float(same), "same": same}


def _nth_word(text: str, place: int) -> Span | None:
    words = [word.span() for word in re.finditer(r"\S+", text)]
    return words[place] if place < len(words) else None


def _by_offsets(record: Row, side: str, path: Path, number: int) -> Use:
    """Across languages there are `ranges`, and the lemma is that of the first sentence only."""
    ranges = record.get(f"ranges{side}")
    written = ranges or f"{record.get(f'start{side}')}-{record.get(f'end{side}')}"
    spans = [span for part in written.split(",") if (span := parse_span(part))]
    longest = max(spans, key=lambda span: span[1] - span[0], default=None)
    lemma = "" if ranges and side == "2" else tidy(record["lemma"])
    use = mark(record[f"sentence{side}"], longest, lemma, path, number)
    return use._replace(misfit=IN_PARTS) if len(spans) > 1 and use.sentence else use


def _records(path: Path, charset: str | None, *required: str) -> list[tuple[int, Row]]:
    """The objects of a JSON list, counted from 1."""
    records = [
        (number, {key: str(value) for key, value in record.items()})
        for number, record in read_records(path, charset)
    ]
    for number, record in records:
        if missing := [key for key in required if key not in record]:
            raise InputError(f"{path}, row {number}: this object has no {missing[0]}. Add it.")
    return records
