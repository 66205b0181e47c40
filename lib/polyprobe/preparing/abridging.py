"""A short version of each kind of job, and what the whole one will cost by its measure."""

import logging
import math
import os
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path

from polyprobe.corpora.text import TRAIN, most_lines
from polyprobe.devices import choose_device, device_name, peak_memory
from polyprobe.experiments.steps import Row
from polyprobe.experiments.training import read_splits, read_task
from polyprobe.io.files import read_json, write_json
from polyprobe.jobs.job import Input, Job, with_needs
from polyprobe.jobs.store import CHECKPOINT, Outcome, Store, log
from polyprobe.preparing.fetching import streamed

PRETRAININGS = ("pretrain", "share", "mixture")
LINES = 100_000  # that a rehearsal reads of a text
EXAMPLES = 100  # that it scores of a task


@dataclass(frozen=True)
class RehearsingStore(Store):
    """It measures each job as it computes it, and kills one at its first checkpoint."""

    victim: Job | None = None

    def measured(self, job: Job | None) -> Row:
        """A job's seconds, bytes and memory, and whatever it has logged by name."""
        return read_json(self._notes(job)) if job and self._notes(job).exists() else {}

    def compute(self, job: Job) -> Outcome:
        import polyprobe.positions.encoder  # noqa: F401  (seconds that are no part of any job)

        facts = self.measured(job)
        doomed = job == self.victim and "checkpoint" not in facts
        every = {"checkpoint_seconds": 0 if doomed else math.inf}

        def listen(record: logging.LogRecord) -> bool:
            facts.update(record.args if isinstance(record.args, dict) else {})
            if doomed and (file := self.folder(job).with_suffix(".partial") / CHECKPOINT).exists():
                saved = {"checkpoint": file.stat().st_size, "checkpoint_seconds": facts["saving"]}
                write_json(self._notes(job), saved)
                if os.environ.get("SUBMITIT_EXECUTOR") == "slurm":
                    # What Slurm sends ahead of a time limit, which tries the site's requeueing too.
                    signal.raise_signal(signal.SIGUSR2)
                os._exit(1)
            return True

        log.addFilter(listen)
        start = time.monotonic()
        outcome = Store.compute(
            replace(self, execution=self.execution.model_copy(update=every)), job
        )
        log.removeFilter(listen)
        if outcome.status == "computed":
            facts |= {"seconds": time.monotonic() - start, **peak_memory()}
            facts["bytes"] = sum(file.stat().st_size for file in self.folder(job).iterdir())
            if job.stored.demand.gpu:
                facts["device"] = device_name(choose_device(self.execution.device))
            write_json(self._notes(job), facts)
        return outcome

    def _notes(self, job: Job) -> Path:
        return self.root / "measured" / f"{job.key}.json"


def shape(job: Job) -> tuple[object, ...]:
    """Jobs of one shape cost alike, but for how much data they read."""
    chain = with_needs([job])
    trains = job.kind in ("pretrain", "finetune")
    return (
        job.kind,
        job.arguments.get("task"),
        (len(job.needs), job.arguments.get("every") == 0) if job.kind == "share" else (),
        isinstance(model := job.arguments.get("model"), Input),
        model if job.kind.startswith("encoder") else None,
        *[
            (m["size"], m.arguments.get("encoding", "") * trains)
            for m in chain
            if "size" in m.arguments
        ],
        *[(text["max_lines"], text["validation_lines"]) for text in chain if text.kind == "text"],
    )


def abridged(job: Job, steps: int, real: Store) -> Job:
    """The job and all that it needs, with less data and fewer steps."""
    job = job.changed(**job.with_each_need(lambda need: abridged(need, steps, real)))
    match job.kind:
        case "text":
            if streamed(job) and (file := real.folder(job) / TRAIN).is_file():
                job = job.changed(files=[Input(str(file), job.key)])  # as `fetch` has streamed it
            return job.changed(max_lines=min(job["max_lines"], LINES))
        case kind if kind in PRETRAININGS:
            return job.changed(settings=replace(job["settings"], steps=steps, evaluate_every=steps))
        case "finetune" | "encoder_task" | "ceiling":
            name = "limits" if job.kind == "ceiling" else "settings"
            most = {
                "max_train": steps * job[name].batch_size,
                "max_dev": EXAMPLES,
                "max_test": EXAMPLES,
            }
            most = {key: min(getattr(job[name], key) or n, n) for key, n in most.items()}
            return job.changed(**{name: replace(job[name], epochs=1, **most)})
        case "minimal_pairs" | "encoder_pairs":
            most = {"max_pairs": min(job["settings"].max_pairs or EXAMPLES, EXAMPLES)}
            return job.changed(settings=job["settings"].model_copy(update=most))
        case "probe" | "encoder_probe" | "word_probe":
            return job.changed(sentences=min(job["sentences"], EXAMPLES))
    return job.changed(epochs=1) if "epochs" in job.arguments else job


def amount(job: Job, *stores: Store) -> float:
    """How much work a job is, in whatever its time grows with: lines, steps or examples."""
    match job.kind:
        case "text":  # where its size is not known, it is taken to reach its limit
            if counts := next(filter(None, (store.result(job) for store in stores)), None):
                return counts["lines"] + counts["validation_lines"]
            limit = job["max_lines"]
            return min(limit, sum(most_lines(file.reference, limit) for file in job["files"]))
        case "tokenize" | "counts":
            return amount(
                with_needs([job["text" if job.kind == "tokenize" else "tokens"]])[0], *stores
            )
        case "typology":
            return min(amount(job["text"], *stores), job["lines"])
        case kind if kind in PRETRAININGS:
            return job["settings"].steps
        case "finetune" | "encoder_task" | "ceiling":
            limits = job["limits" if job.kind == "ceiling" else "settings"]
            return limits.epochs * len(read_splits(job["task"], job["files"], limits)["train"])
        case (
            "minimal_pairs" | "encoder_pairs"
        ):  # generated pairs are not counted until they are made
            is_file = isinstance(job["file"], Input)
            pairs = len(read_task("minimal_pairs", job["file"])) if is_file else 500
            return min(pairs, job["settings"].max_pairs or pairs)
        case "probe" | "encoder_probe" | "word_probe":
            train, dev, test = map(len, read_splits("ud", job["files"]).values())
            return min(train + dev, job["sentences"]) + min(test, job["sentences"])
    return job.arguments.get("epochs", 1)


def cost(real: Job, short: Job, store: RehearsingStore, *others: Store) -> tuple[float, float]:
    """The seconds and bytes of a real job, from what was measured on a short one of its shape."""
    facts = store.measured(short)
    times = amount(real, store, *others) / amount(short, store)
    if "training" in facts and "settings" in real.arguments:  # only steps and evaluations grow
        settings = real["settings"]
        rounds = getattr(settings, "epochs", 0) or math.ceil(
            settings.steps / settings.evaluate_every
        )
        times *= short["settings"].steps / facts["steps"] if real.kind in PRETRAININGS else 1
        more = (times - 1) * facts["training"] + (rounds - 1) * facts["evaluating"]
        return facts["seconds"] + more, facts["bytes"]
    times = 1 if real.kind in PRETRAININGS else times  # an untrained one takes no steps
    return facts["seconds"] * times, facts["bytes"] * (
        times if real.kind in ("text", "tokenize") else 1
    )
