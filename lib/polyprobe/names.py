"""The words that a reader sees for each code: a language, a task, a measure or a source."""

from typing import Any

import pandas as pd

from polyprobe.io.files import DATA
from polyprobe.positions.tasks import TASKS

OWN_SOURCES = {
    "measured": "measured here",
    "stored": "stored results",
    "partly stored": "partly stored results",
}
SOURCES = OWN_SOURCES | {"published": "authors' measurements", "paper": "paper's tables"}
LANGUAGES = dict(
    pd.read_csv(DATA / "languages.csv", index_col="code", keep_default_na=False)["name"]
)
NAMES = SOURCES | {
    **LANGUAGES,
    "case": "Case marking",
    **{key: task.label for key, task in TASKS.items()},
    "word_parser": "the word parser",
    "frozen": "the frozen encoder",
    "parser": "the tag parser",
    "hde": "HDE",
    "roe": "ROE",
    "roe_equal": "ROE, equal samples",
    "so_roe": "SO-ROE",
    "av": "AV",
    "av_weighted": "AV, weighted",
    "eta": "η",
    "eta_weighted": "η, weighted",
    "mattr": "MATTR",
    "fertility": "Fertility",
    "ttr": "TTR of words",
    "centered_isotropy": "Centered isotropy",
    "mean_cosine_distance": "Mean cosine distance",
    "intra_sentence_similarity": "Intra-sentence similarity",
    "isoscore": "IsoScore",
    "between_sentence_similarity": "Between-sentence similarity",
    "target_tokens": "Tokens in the target",
    "cue_tokens": "Tokens in the cue",
    "whole words only": "whole targets only",
    **{name: name.replace("_", " ") for name in ("less_text", "whole_target", "bag_of_words")},
    **{f"shared_{part}": f"shared {part}" for part in ("vocabulary", "layers")},
    "matched_vocabulary": "matched vocabulary",
    "auc": "AUC",
    "auc_last_layer": "AUC, last layer",
    "loss_per_character": "loss for a character",
    "sentence_tokens": "Tokens in the sentence",
    "isotropy_below_bound": "Isotropy below its bound",
    "las": "LAS",
    "uas": "UAS",
    "cross_validated": "cross-validated R²",
    "spearman": "Spearman's ρ",
    "r2": "R²",
    "bigram_shift": "Bigram Shift",
    "out_of_place": "A word out of place",
    "cue_attention": "Attention to the cue",
    "step": "updates",
    "loss": "validation loss",
}


def name(code: Any) -> str:
    return NAMES.get(code, str(code))
