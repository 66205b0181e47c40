"""The units of the study of disambiguation."""

import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from polyprobe import pretrained
from polyprobe.disambiguation import measurement
from polyprobe.disambiguation.interventions import Intervention
from polyprobe.disambiguation.stimuli import read_pairs
from polyprobe.engine.store import Job
from polyprobe.engine.units import Input, Unit
from polyprobe.errors import InputWarning


@lru_cache(1)  # a model's interventions come one after another
def _loaded(model: Input, device: str) -> tuple[Any, Any]:
    network = measurement.load_encoder(model.reference, device)
    return network, pretrained.load_tokenizer(model.reference)


@dataclass(frozen=True, eq=False)
class Measure(Unit):
    kind, optional = "measure", True
    model: Input
    stimuli: Input

    def compute(self, job: Job) -> None:
        measurement.save_measurement(self.measured(job), job.folder)

    def measured(self, job: Job, change: Intervention | None = None) -> measurement.Measurement:
        network, tokenizer = _loaded(self.model, job.store.execution.device)
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # the run has said it
            pairs = read_pairs(self.stimuli.reference, self.stimuli.charset)
        return measurement.measure_loaded(network, tokenizer, pairs, change)

    def under(self, change: Intervention, like: Input | None) -> "Intervene":
        dose = change.dose if change.dose % 1 else int(change.dose)  # 1 and 1.0 share a key
        how = (change.name, dose, change.layers or "all")
        title = " ".join(map(str, [self.title, *how]))
        return Intervene(title, self.model, self.stimuli, *how, like)


@dataclass(frozen=True, eq=False)
class Intervene(Measure):
    """An intervention that needs a forward pass of its own."""

    kind = "intervene"
    name: str
    dose: float
    layers: str | tuple[int, int]
    like: Input | None

    def compute(self, job: Job) -> None:
        change = Intervention(self.name, self.dose, None if self.layers == "all" else self.layers)
        change = replace(change, like=self.like.reference) if self.like else change
        self.measured(job, change).distances.to_parquet(job.folder / "distances.parquet")
