"""The stimuli that are known by name."""

from typing import NamedTuple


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
