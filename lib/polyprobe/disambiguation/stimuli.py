"""Pairs of sentences that share an ambiguous word, with ratings of how related its senses are."""

import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyprobe.disambiguation import ratings
from polyprobe.disambiguation.datasets import (
    ABOUT_BOTH_USES,
    COSIMLEX,
    Rated,
    gold_file,
    graph_files,
    read_cosimlex,
    read_graphs,
    read_mcl_wic,
    read_wic,
)
from polyprobe.disambiguation.ratings import parse_rating
from polyprobe.disambiguation.spans import Located, locate
from polyprobe.errors import InputError, InputWarning, NoHeader
from polyprobe.io import sources
from polyprobe.io.columns import THOUSANDS, own_columns, set_apart, typed
from polyprobe.io.files import DATA
from polyprobe.io.sheets import (
    MAX_CELL,
    MISSING,
    Row,
    as_path,
    check_file,
    read_sheet,
    tidy,
    tidy_lines,
    visible,
    with_headers,
)

MAX_BYTES = 20 * 2**20
MAX_CHARACTERS = 10_000  # in a sentence that has no window
REQUIRED = {
    "word": [],
    "sentence1": [],
    "sentence2": [],
    "relatedness": ["mean_relatedness", "rating"],
}
OPTIONAL = {
    "cue1": ["disambiguating_word1"],
    "cue2": ["disambiguating_word2"],
    "same": [],
    "target": ["string"],  # the word's form in both sentences, where that differs
    "window_tokens": [],  # how much of the context a model reads, on each side of the target
}
BLANK = dict.fromkeys([*REQUIRED, "cue1", "cue2"], "") | {"same": None, "target": ""}
SAME = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "same", "same sense"], True)
SAME |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "different", "different sense"], False)
_locate = lru_cache(4096)(locate)  # every model and intervention lists the same stimuli


class Dataset(NamedTuple):
    title: str
    rated_by: str
    agreement: float | None = None  # a rater's mean correlation with the others; R²'s ceiling is r²


DATASETS = {
    "raw-c": Dataset("RAW-C", "participants of Trott & Bergen (2021)", 0.81),
    "saw-c": Dataset("SAW-C", "participants of Rivière et al. (2025)", 0.77),
    "demo-en": Dataset("demo stimuli, model-labelled", "a language model (model-labelled)"),
    "demo-es": Dataset("demo stimuli, model-labelled", "a language model (model-labelled)"),
} | {
    f"comedi-{code}": Dataset("CoMeDi", "the annotators behind Schlechtweg et al. (2025)")
    for code in ("de", "en", "es", "no", "ru", "sv", "zh")
}


class Stimulus(NamedTuple):
    """One sentence with one target, however many pairs it is in."""

    sentence: str  # as written
    word: str
    located: Located
    where: str  # for messages
    window: int | None


class _Origins(dict[str, str]):
    """Each sentence's file and row. pandas would copy a plain dict at every step."""

    def __deepcopy__(self, memo: Any) -> "_Origins":
        return self


def references(name: str) -> list[str]:
    """The files behind a name or a path."""
    known = {
        "raw-c": ["source:raw-c/pairs"],
        "saw-c": ["source:saw-c/pairs", "source:saw-c/sentences"],
        "demo-en": [str(DATA / "stimuli" / "demo-en.csv")],
        "demo-es": [str(DATA / "stimuli" / "demo-es.csv")],
    }
    if name in DATASETS:
        return known.get(name) or [f"source:{name.replace('-', '/')}"]
    path = Path(name).expanduser()
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{name}: no such file. Give a path, or one of {', '.join(DATASETS)}.")
    if graphs := graph_files(path):
        return list(map(str, graphs))
    check_file(path, MAX_BYTES)
    if gold := gold_file(path):
        return [str(path), str(gold)]
    cues = path.with_name("saw-c_sentences.csv")  # SAW-C, as published, keeps its cues apart
    return [str(path), *([str(cues)] if path.name.startswith("sawc") and cues.is_file() else [])]


def read_pairs(
    source: str | os.PathLike[str] | pd.DataFrame,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a set by name, a frame, your own .csv, .tsv or .xlsx file, or a known data set.

    The names are "raw-c", "saw-c", "demo-en", "demo-es", and "comedi-en" and the like. The data
    sets are folders of DWUG or CoMeDi, and files of WiC, MCL-WiC or CoSimLex.

    A sheet needs the columns word, sentence1, sentence2 and relatedness, and may have cue1, cue2,
    same and any of your own. Mark a target that is inflected or occurs twice: `The [[bank]] by the
    river bank`. Rows that rate the same pair, such as one for each participant, are averaged:
    `ratings` counts them, and `pairs.attrs["agreement"]` says how well the raters agree.
    Columns that could identify a rater are dropped. `columns={"word": "lemma"}` names your headers.
    """
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        files = [file for reference in references(name) for file in sources.locate(reference)]
    else:
        name = "DataFrame"
        files = [as_path(source)]
    rows, places, notes, decimal_comma, numbers = _read(name, files, encoding, columns)
    # A frame that we have read before knows its raters' agreement, and its sentences' rows.
    known = getattr(source, "attrs", {})
    pairs = _as_frame(rows)
    unrated = pairs["relatedness"].isna().sum()
    if unrated == len(pairs):
        raise InputError(f"{name}: no row has a rating. Fill the column relatedness.")
    if unrated:
        notes.append(f"{name}: rows without a rating are left out ({unrated:,}).")
    ratings.refuse_missing_codes(pairs["relatedness"], places)
    ours = [column for column in [*BLANK, "window_tokens"] if column in pairs]
    own = own_columns(files[0], pairs.drop(columns=ours), numbers, decimal_comma)
    pairs = pairs[ours].join(set_apart(own, ours))
    if "window_tokens" in ours:
        pairs["window_tokens"] = typed(pairs["window_tokens"], decimal_comma)
    _, sides = list_stimuli(pairs, places)  # a bad row is found now, not after a model has loaded
    pairs["word"] = _one_spelling(pairs["word"], name, notes)
    pairs = _without_raters(pairs, sides, name, notes)
    pairs = pairs.dropna(subset="relatedness", ignore_index=True)
    if "agreement" in known:
        pairs.attrs.setdefault("agreement", known["agreement"])
    origins = pairs.attrs["origins"] = _Origins(known.get("origins", {}))
    for row, where in zip(rows, places, strict=True):
        origins.setdefault(row["sentence1"], where)
        origins.setdefault(row["sentence2"], where)
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    return pairs


def _as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    words = {row["word"] for row in rows}
    # Where other rows have the word without its full stop, the stop is no part of the target.
    bare = {word: plain for word in words if (plain := word.rstrip(".,;:!?")) in words}
    pairs = pd.DataFrame(
        BLANK | row | {"target": row.get("target") or bare.get(row["word"], row["word"])}
        for row in rows
    )
    return pairs.astype({"same": "boolean"})


def _own(pairs: pd.DataFrame) -> list[str]:
    """The user's columns that may differ between the rows of one pair, as a rater's do."""
    return [name for name in pairs if name not in BLANK and name not in ABOUT_BOTH_USES]


def _without_raters(
    pairs: pd.DataFrame, sides: np.ndarray, name: str, notes: list[str]
) -> pd.DataFrame:
    """A row for each pair, and no column that could tell who rated it."""
    pair = ratings.number_pairs(sides)
    rater = ratings.find_rater(pairs[_own(pairs)], pair)
    personal = ratings.about_raters(pairs[_own(pairs)], sides)
    if personal:
        pairs = pairs.drop(columns=personal)
        notes.append(
            f"{name}: columns about the raters are left out ({', '.join(map(str, personal))})."
        )
    # WiC's rows are labels, and the mean of two would be neither yes nor no.
    is_label = pairs["relatedness"] == pairs["same"].astype(float)
    are_labels = is_label.all() and rater is None and "window_tokens" in pairs
    if pair.duplicated().any() and not are_labels:
        agreement = ratings.agreement(pairs["relatedness"], pair, rater)
        pairs = ratings.average(pairs, sides, _own(pairs))
        if math.isfinite(agreement):
            pairs.attrs["agreement"] = agreement
        notes.append(
            f"{name}: some rows rate the same pair, as when each participant has one. Their "
            f"ratings were averaged: {len(pair):,} rows give {len(pairs):,} pairs."
        )
    if personal:
        pairs.attrs["about_raters"] = personal
    return pairs


def list_stimuli(
    pairs: pd.DataFrame, places: list[str] | None = None
) -> tuple[list[Stimulus], np.ndarray]:
    """The distinct stimuli, and for each pair the numbers of its two."""
    stimuli: list[Stimulus] = []
    numbers: dict[tuple[str, tuple[int, int]], int] = {}
    seen: dict[tuple[Any, ...], int] = {}  # a sentence recurs in many pairs, and for each rater
    origins = pairs.attrs.get("origins", {})

    def number_of(i: int, cells: tuple[Any, ...]) -> int:
        sentence = tidy_lines(str(cells[0]))
        cue, word, target, window = map(tidy, cells[1:])
        where = places[i] if places else origins.get(sentence, f"The pairs, row {i} (from 0)")
        located = _located(sentence, target or word, cue, bool(window), where)
        number = numbers.setdefault(located[:2], len(stimuli))
        if number == len(stimuli):
            stimuli.append(Stimulus(sentence, word, located, where, _window(window, where)))
        elif stimuli[number].located.cue is None:
            stimuli[number] = stimuli[number]._replace(located=located)
        elif located.cue not in (None, stimuli[number].located.cue):
            raise InputError(
                f"{where}: {sentence!r} has another cue in {stimuli[number].where}. Choose one."
            )
        return number

    columns = ["sentence1", "cue1", "sentence2", "cue2", "word", "target", "window_tokens"]
    table = pairs.reindex(columns=columns).astype(object)
    sides = []
    for i, row in enumerate(table.where(table.notna(), "").itertuples(index=False, name=None)):
        for cells in (row[:2] + row[4:], row[2:]):
            if cells not in seen:
                seen[cells] = number_of(i, cells)
            sides.append(seen[cells])
    # A sentence that serves two targets is told apart by marking each.
    uses = Counter(stimulus.sentence for stimulus in stimuli)
    stimuli = [
        s._replace(sentence=s.located.marked()) if uses[s.sentence] > 1 else s for s in stimuli
    ]
    return stimuli, np.array(sides).reshape(-1, 2)


def require_estimable(pairs: pd.DataFrame, distances: pd.DataFrame | None = None) -> None:
    where = next(iter(pairs.attrs.get("origins", {}).values()), "The pairs").partition(", row")[0]
    if len(pairs) < 3:
        raise InputError(f"{where}: R² cannot be estimated from fewer than three pairs. Add more.")
    if distances is not None and distances.dropna()["pair"].nunique() < 3:
        raise InputError(
            f"{where}: R² cannot be estimated, because nearly every pair holds a token that the "
            "model does not know. Use a model of their language."
        )
    if pairs["relatedness"].nunique() == 1:
        raise InputError(
            f"{where}: R² cannot be estimated, because the ratings are constant. "
            "Add pairs with other ratings."
        )


def _one_spelling(words: pd.Series, name: str, notes: list[str]) -> pd.Series:
    """The word is the unit of resampling, and `Bank` would count as another one than `bank`."""
    first: dict[str, str] = {}
    spelling = {}
    for word in words.unique():
        # Not casefold, which makes one word of Maße and Masse. İ is lowered to i with a second dot.
        plain = visible(word).lower().replace("i\u0307", "i").replace("’", "'")
        spelling[word] = first.setdefault(plain.rstrip(".,;:!?") or plain, word)
    if others := [word for word in spelling if spelling[word] != word]:
        notes.append(
            f"{name}: spellings that differ only in letter case, in final punctuation or in unseen "
            f"characters count as one word, such as {spelling[others[0]]!r} and {others[0]!r}."
        )
    return words.map(spelling)


def _located(sentence: str, target: str, cue: str, windowed: bool, where: str) -> Located:
    if not sentence or not target:
        raise InputError(f"{where}: a word or a sentence is empty. Fill or delete the row.")
    if len(sentence) > (most := MAX_CELL if windowed else MAX_CHARACTERS):
        raise InputError(f"{where}: a sentence is over {most:,} characters. Shorten it.")
    try:
        return _locate(sentence, target, cue, from_corpus=windowed)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _window(written: str, where: str) -> int | None:
    if written and not re.fullmatch(r"[1-9]\d{0,8}(\.0)?", written):
        raise InputError(f"{where}: window_tokens is {written!r}. Write a whole number such as 40.")
    return int(float(written)) if written else None


def _read(
    name: str, files: list[Path], charset: str | None, columns: Mapping[str, str] | None
) -> Rated:
    """Each kind of data set is known by its files' names, and CoSimLex by its columns."""
    path, *more = files
    if more and path.stem.lower() == "uses":
        return read_graphs(name, files, charset)
    if gold_file(path):
        return (read_mcl_wic if path.suffix == ".data" else read_wic)(files, charset)
    unlabelled = InputError(
        f"{path} has no labels. Put {path.name.replace('.data', '.gold')} beside it."
    )
    if path.suffix == ".data":
        raise unlabelled
    try:
        wanted = with_headers(REQUIRED, OPTIONAL, columns)
        rows = read_sheet(path, *wanted, charset, MAX_BYTES, others=True)
    except NoHeader as error:
        try:
            return read_cosimlex(path, read_sheet(path, COSIMLEX, None, charset, MAX_BYTES))
        except NoHeader:
            raise (unlabelled if path.name.endswith(".data.txt") else error) from None
    for file in more:
        listed = read_sheet(file, {"sentence": [], "cue": ["disambiguating_word"]})
        cues = {row["sentence"]: row["cue"] for _, row in listed}
        for _, row in rows:
            row.update({f"cue{side}": cues.get(row[f"sentence{side}"], "") for side in "12"})
    places = [f"{path}, row {number}" for number, _ in rows]
    pairs = [_pair(row, where) for (_, row), where in zip(rows, places, strict=True)]
    written = [row["relatedness"] for _, row in rows]
    _refuse_thousands(written, places)
    decimal_comma = any("," in rating for rating in written)
    return Rated(pairs, places, [], decimal_comma, [number for number, _ in rows])


def _pair(row: Row, where: str) -> dict[str, Any]:
    written = row["relatedness"]
    same = row.get("same", "").casefold()
    rating = math.nan if written.lower() in MISSING else parse_rating(written, where)
    if same not in (*SAME, *MISSING):
        raise InputError(f"{where}: `same` is {row['same']!r}. Write true or false, or nothing.")
    names = [name for name in row if name in ("word", "target", "cue1", "cue2")]
    words: dict[str, str] = {name: tidy(row[name]) for name in names}
    return {**row, **words, "relatedness": rating, "same": SAME.get(same)}


def _refuse_thousands(written: list[str], places: list[str]) -> None:
    """Beside 2.5, the rating 1,234 could be either number."""
    if any("." in rating for rating in written):
        for rating, where in zip(written, places, strict=True):
            if re.fullmatch(THOUSANDS, rating):
                raise InputError(
                    f"{where}: {rating!r} is ambiguous, because other ratings have a decimal "
                    "point. Use one decimal mark, and none for thousands."
                )
