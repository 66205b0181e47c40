"""What one of our figures lacks, against the paper's figure that it follows."""

from collections import defaultdict

import pandas as pd

from polyprobe.book.wording import listed
from polyprobe.names import name
from polyprobe.profile import declared_models

SEVEN = ("eu", "en", "he", "hu", "it", "ta", "tr")
# By the column that tells a figure's parts apart: the paper's languages, and its parts in words.
PARTS = {
    "kind": (("en", "es"), {kind: f"{kind} models" for kind in ("monolingual", "multilingual")}),
    "encoding": (
        SEVEN,
        {
            "none": "no positions",
            "absolute": "absolute positions",
            "relative": "relative positions",
        },
    ),
    "task": (
        SEVEN,
        {"ud": "parsing", "ner": "entities", "topic": "topics", "minimal_pairs": "minimal pairs"},
    ),
}


def lacking(rows: pd.DataFrame, *columns: str) -> str:
    """In sentences, for a caption. It is empty if the rows have all of the paper's parts."""
    if rows.empty:
        return ""
    sentences = []
    for column in columns:
        languages, parts = PARTS[column]
        absent = defaultdict(list)
        for part, words in parts.items():
            present = set(rows["language"][rows[column] == part])
            absent[listed(name(code) for code in languages if code not in present)].append(words)
        for where, what in absent.items():
            which = f"{listed(what)} for " if len(what) < len(parts) else ""
            sentences.append(where and f"It lacks the paper's results on {which}{where}.")
    if "kind" in columns:
        theirs = {model["label"] for model in declared_models().values()}
        if others := theirs - set(rows["model"]):
            sentences.append(f"It lacks {len(others)} of the paper's {len(theirs)} models.")
    return " ".join(dict.fromkeys(filter(None, sentences)))
