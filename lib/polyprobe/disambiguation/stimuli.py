"""Pairs of sentences that share an ambiguous word, with ratings of how related its senses are."""

import math
import os
import re
import unicodedata
import warnings
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyprobe import sources
from polyprobe.disambiguation.datasets import DATASETS
from polyprobe.disambiguation.spans import Located, locate
from polyprobe.errors import InputError, InputWarning
from polyprobe.files import DATA
from polyprobe.sheets import Row, check_file, read_sheet, tidy, visible

MAX_BYTES = 20 * 2**20
MAX_CHARACTERS = 10_000  # in a sentence
REQUIRED = {"word": [], "sentence1": [], "sentence2": [], "relatedness": ["mean_relatedness"]}
OPTIONAL = {
    "cue1": ["disambiguating_word1"],
    "cue2": ["disambiguating_word2"],
    "same": [],
    "target": ["string"],  # the word's form in both sentences, where that differs
}
SAME = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "same", "same sense"], True)
SAME |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "different", "different sense"], False)
_locate = lru_cache(4096)(locate)  # a sentence recurs in many pairs, and for each participant


class Stimulus(NamedTuple):
    """One sentence with one target, however many pairs it is in."""

    sentence: str  # as written
    word: str
    located: Located
    where: str  # for messages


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
    if name in known:
        return known[name]
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{name}: no such file. Give a path, or one of {', '.join(DATASETS)}.")
    check_file(path, MAX_BYTES)
    cues = path.with_name("saw-c_sentences.csv")  # SAW-C, as published, keeps its cues apart
    return [str(path), *([str(cues)] if path.name.startswith("sawc") and cues.is_file() else [])]


def read_pairs(source: str | os.PathLike[str], encoding: str | None = None) -> pd.DataFrame:
    """Read "raw-c", "saw-c", "demo-en", "demo-es", or your own .csv, .tsv or .xlsx file.

    It needs the columns word, sentence1, sentence2 and relatedness, and may have cue1, cue2 and
    same. Mark a target that is inflected or occurs twice: `The [[bank]] by the river bank`.
    Rows that rate the same pair, such as one for each participant, are averaged.
    """
    path, *cue_files = (sources.locate(file)[0] for file in references(os.fspath(source)))
    rows = read_sheet(path, REQUIRED, OPTIONAL, encoding, MAX_BYTES)
    for file in cue_files:
        listed = read_sheet(file, {"sentence": [], "cue": ["disambiguating_word"]})
        cues = {row["sentence"]: row["cue"] for _, row in listed}
        for _, row in rows:
            row.update({f"cue{side}": cues.get(row[f"sentence{side}"], "") for side in "12"})
    places = [f"{path}, row {number}" for number, _ in rows]
    pairs = pd.DataFrame(_pair(row, where) for (_, row), where in zip(rows, places, strict=True))
    pairs["same"] = pairs["same"].astype("boolean")
    _refuse_thousands([row["relatedness"] for _, row in rows], places)
    _, sides = list_stimuli(pairs, places)  # a bad row is found now, not after a model has loaded
    pairs["word"] = _one_spelling(pairs["word"], path)
    pairs = _one_row_for_each_pair(pairs, sides, path)
    origins = pairs.attrs["origins"] = _Origins()
    for (_, row), where in zip(rows, places, strict=True):
        origins.setdefault(row["sentence1"], where)
        origins.setdefault(row["sentence2"], where)
    return pairs


def list_stimuli(
    pairs: pd.DataFrame, places: list[str] | None = None
) -> tuple[list[Stimulus], np.ndarray]:
    """The distinct stimuli, and for each pair the numbers of its two."""
    if missing := [name for name in REQUIRED if name not in getattr(pairs, "columns", ())]:
        raise InputError(f"The pairs lack {', '.join(missing)}. Read them with read_pairs.")
    if pairs.empty:
        raise InputError("There are no pairs to measure. Give at least one.")
    stimuli: list[Stimulus] = []
    numbers: dict[tuple[str, tuple[int, int]], int] = {}
    sides, origins = [], pairs.attrs.get("origins", {})
    for i, row in enumerate(pairs.astype(object).where(pairs.notna(), "").to_dict("records")):
        for side in "12":
            sentence, word = tidy(row[f"sentence{side}"]), tidy(row["word"])
            where = places[i] if places else origins.get(sentence, f"The pairs, row {i} (from 0)")
            target, cue = tidy(row.get("target")) or word, tidy(row.get(f"cue{side}"))
            new = Stimulus(sentence, word, _located(sentence, target, cue, where), where)
            number = numbers.setdefault(new.located[:2], len(stimuli))
            if number == len(stimuli):
                stimuli.append(new)
            elif stimuli[number].located.cue is None:
                stimuli[number] = stimuli[number]._replace(located=new.located)
            elif new.located.cue not in (None, stimuli[number].located.cue):
                raise InputError(
                    f"{where}: {sentence!r} has another cue in {stimuli[number].where}. Choose one."
                )
            sides.append(number)
    # A sentence that serves two targets is told apart by marking each.
    uses = Counter(stimulus.sentence for stimulus in stimuli)
    stimuli = [
        s._replace(sentence=s.located.marked()) if uses[s.sentence] > 1 else s for s in stimuli
    ]
    return stimuli, np.array(sides).reshape(-1, 2)


def require_estimable(pairs: pd.DataFrame) -> None:
    where = next(iter(pairs.attrs.get("origins", {}).values()), "The pairs").partition(", row")[0]
    if len(pairs) < 3:
        raise InputError(f"{where}: R² cannot be estimated from fewer than three pairs. Add more.")
    if not pd.api.types.is_numeric_dtype(pairs["relatedness"]) or pairs["relatedness"].isna().any():
        raise InputError(f"{where}: R² cannot be estimated without a number for every rating.")
    if pairs["relatedness"].nunique() == 1:
        raise InputError(
            f"{where}: R² cannot be estimated, because the ratings are constant. "
            "Add pairs with other ratings."
        )


def _one_spelling(words: pd.Series, path: Path) -> pd.Series:
    """The word is the unit of resampling, and `Bank` would count as another one than `bank`."""
    first: dict[str, str] = {}
    spelling = {}
    for word in words.unique():
        # Not casefold, which makes one word of Maße and Masse. İ is lowered to i with a second dot.
        plain = visible(word).lower().replace("i\u0307", "i").replace("’", "'")
        spelling[word] = first.setdefault(plain, word)
    if others := [word for word in spelling if spelling[word] != word]:
        warnings.warn(
            f"{path}: spellings that differ only in letter case or in unseen characters count as "
            f"one word, such as {spelling[others[0]]!r} and {others[0]!r}.",
            InputWarning,
            stacklevel=3,
        )
    return words.map(spelling)


def _one_row_for_each_pair(pairs: pd.DataFrame, sides: np.ndarray, path: Path) -> pd.DataFrame:
    """Each pair's first row, with its mean rating. The order of its sentences does not matter."""
    groups = pairs.groupby([sides.min(1), sides.max(1)], sort=False)
    if groups.ngroups == len(pairs):
        return pairs
    warnings.warn(
        f"{path}: some rows rate the same pair, as when each participant has one. Their ratings "
        f"were averaged: {len(pairs):,} rows give {groups.ngroups:,} pairs.",
        InputWarning,
        stacklevel=3,
    )
    written = zip(sides.flat, pairs[["cue1", "cue2"]].to_numpy().flat, strict=True)
    cues = {stimulus: cue for stimulus, cue in written if cue}  # perhaps in one of its rows only
    merged = pairs.assign(
        relatedness=groups["relatedness"].transform("mean"),
        same=groups["same"].transform("first").where(groups["same"].transform("nunique") == 1),
        **{f"cue{i + 1}": [cues.get(stimulus, "") for stimulus in sides[:, i]] for i in (0, 1)},
    )
    return merged[groups.cumcount() == 0].reset_index(drop=True)


def _located(sentence: str, target: str, cue: str, where: str) -> Located:
    if not sentence or not target:
        raise InputError(f"{where}: a word or a sentence is empty. Fill or delete the row.")
    if len(sentence) > MAX_CHARACTERS:
        raise InputError(f"{where}: a sentence is over {MAX_CHARACTERS:,} characters. Shorten it.")
    try:
        return _locate(sentence, target, cue)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _pair(row: Row, where: str) -> dict[str, Any]:
    written = unicodedata.normalize("NFKC", row["relatedness"]).replace(",", ".").replace("−", "-")
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", written)
    if not is_number or not math.isfinite(float(written)):
        raise InputError(
            f"{where}: the relatedness {row['relatedness']!r} is no number. "
            "Write one such as 3.5, or delete the row."
        )
    same = row.get("same", "").casefold()
    if same not in (*SAME, "", "na", "n/a"):
        raise InputError(f"{where}: `same` is {row['same']!r}. Write true or false, or nothing.")
    return {
        **{name: row[name] for name in ("word", "sentence1", "sentence2")},
        "relatedness": float(written),
        **{name: row.get(name, "") for name in ("cue1", "cue2")},
        "same": SAME.get(same),
        "target": row.get("target") or row["word"],
    }


def _refuse_thousands(ratings: list[str], places: list[str]) -> None:
    """Beside 2.5, the rating 1,234 could be either number."""
    if any("." in rating for rating in ratings):
        for rating, where in zip(ratings, places, strict=True):
            if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", rating):
                raise InputError(
                    f"{where}: {rating!r} is ambiguous, because other ratings have a decimal "
                    "point. Use one decimal mark, and none for thousands."
                )
