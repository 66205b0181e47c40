"""The units of the study of disambiguation."""

from dataclasses import dataclass, replace

from polyprobe import pretrained
from polyprobe.disambiguation import measurement
from polyprobe.disambiguation.interventions import Intervention
from polyprobe.disambiguation.stimuli import read_pairs
from polyprobe.engine.store import Job
from polyprobe.engine.units import Input, Unit


@dataclass(frozen=True, eq=False)
class Measure(Unit):
    kind, optional = "measure", True
    model: Input
    stimuli: Input

    def compute(self, job: Job) -> None:
        measurement.save_measurement(self.measured(job), job.folder)

    def measured(self, job: Job, change: Intervention | None = None) -> measurement.Measurement:
        network = measurement.load_encoder(self.model.reference, job.store.execution.device)
        tokenizer = pretrained.load_tokenizer(self.model.reference)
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
