"""Before a long run: `polyprobe fetch` downloads for it, and `polyprobe rehearse` tries it out."""

import logging
import math
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pandas as pd
from huggingface_hub import constants
from tqdm import tqdm

from polyprobe import pretrained
from polyprobe.book.contents import CHAPTERS, list_jobs
from polyprobe.book.pipeline import check_inputs, exit_status, summarise
from polyprobe.corpora.text import TRAIN, most_lines, stream_lines
from polyprobe.devices import choose_device, device_name, peak_memory
from polyprobe.errors import InputError, Unavailable
from polyprobe.experiments import Row
from polyprobe.experiments.training import read_splits, read_task
from polyprobe.io import sources
from polyprobe.io.files import read_json, write_json
from polyprobe.jobs import Input, Job, inputs, slurm, with_needs
from polyprobe.jobs.store import CHECKPOINT, Outcome, Store, locked, log
from polyprobe.run import Run

# Notebooks work their examples out on these, whatever the profile.
EXAMPLE_MODELS = (
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-multilingual-cased",
    "openai-community/gpt2",
)
SAMPLED_LINES = 5000
BYTES_A_LINE = 9  # beside its text and a byte a character for its tokens
PRETRAININGS = ("pretrain", "share", "mixture")
LINES, EXAMPLES = 100_000, 100  # what a rehearsal reads of a text, and scores of a task


def fetch(run: Run) -> int:
    """Download all that the run needs. Streamed text goes into the run's folder."""
    run.claim_folder()
    check_inputs(run, notebooks := list(CHAPTERS.values()), jobs := list_jobs(run, notebooks))
    if texts := [job for job in jobs if _streamed(job) and not run.store.is_done(job)]:
        size = 0.0
        for text in texts:
            lines = list(islice(stream_lines(_streamed(text)[0]), SAMPLED_LINES))
            taken = sum(len(line.encode()) + len(line) + BYTES_A_LINE for line in lines)
            size += taken / len(lines) * text["max_lines"]
        _tell_room("Text and its tokens take up to", size, run.folder)
    _fetch_models(run, jobs, EXAMPLE_MODELS if run.codes("disambiguation natural_text") else ())
    try:
        for entry in run.published():
            sources.locate(entry.tables.reference("attention"))
    except Unavailable as error:
        run.skip("the authors' attention", str(error))
    run.profile.execution.device = "cpu"  # text needs no GPU, and a login node has none
    outcomes = run.compute(job for job in jobs if job.kind == "text")
    if not (status := exit_status(summarise(outcomes)["failed"], outcomes)):
        print("Fetched. Where there is no internet, run with HF_HUB_OFFLINE=1.")
    return status


def _streamed(job: Job) -> list[str]:
    files = job["files"] if job.kind == "text" else ()
    return [file.reference for file in files if file.reference.startswith(sources.HUB)]


def _fetch_models(run: Run, jobs: Iterable[Job], more: Iterable[str] = ()) -> None:
    """Their weights go to disk, and never into memory: a login node has little."""
    models = [given for given in inputs([job.arguments for job in jobs]) if given.is_model]
    fingerprints: dict[str, str | None] = dict.fromkeys(more)
    fingerprints |= {model.reference: model.fingerprint for model in models}
    missing: dict[tuple[str, str], dict[str, int]] = {}
    for name, fingerprint in fingerprints.items():
        try:
            commit = fingerprint or pretrained.revision(name)
            exact = pretrained.at_revision(name, commit)
            pretrained.load_tokenizer(exact)
            if not pretrained.is_folder(exact):
                repository, _ = pretrained.split_revision(exact)
                missing[name, commit] = sources.missing_weights(repository, commit)
        except Unavailable as error:
            run.skip(name, str(error))
    if size := sum(sum(files.values()) for files in missing.values()):
        _tell_room("Models take", size, Path(constants.HF_HUB_CACHE))
    for (name, commit), files in missing.items():
        repository, _ = pretrained.split_revision(name)
        try:
            sources.download(repository, commit, files)
        except Unavailable as error:
            run.skip(name, str(error))


def _tell_room(what: str, size: float, folder: Path) -> None:
    free = shutil.disk_usage(next(f for f in [folder, *folder.parents] if f.exists())).free
    warning = " That may not be enough: free some, or choose another folder." if free < size else ""
    print(f"{what} {_bytes(size)} in {folder}, with {_bytes(free)} free.{warning}", flush=True)


def _bytes(size: float) -> str:
    return tqdm.format_sizeof(size, "B")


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


def rehearse(real: Run, executor: str, steps: int) -> int:
    """Take every kind of job through a short version, and say what the whole run will cost."""
    if steps < 2:
        raise InputError("A training is killed after its first step. Give --steps 2 or more.")
    if executor == "slurm":
        slurm.require_slurm()
    run = Run(real.source, real.chosen, str(real.folder / "rehearsal"))
    run.executor, run.profile.execution.device = executor, real.profile.execution.device
    with locked(run.folder / ".lock"):
        for earlier in ("units", "measured", "logs"):
            shutil.rmtree(run.folder / earlier, ignore_errors=True)
        try:
            return _rehearse(run, real.store, steps)
        finally:
            shutil.rmtree(run.folder / "units", ignore_errors=True)


def _rehearse(run: Run, real: Store, steps: int) -> int:
    check_inputs(run, notebooks := list(CHAPTERS.values()), jobs := list_jobs(run, notebooks))
    first = {shape(job): job for job in reversed(jobs)}
    short = {key: abridged(job, steps, real) for key, job in reversed(first.items())}
    victim = next((job for job in short.values() if job.kind == "pretrain"), None)
    run.store = store = RehearsingStore(run.folder, run.profile.execution, victim=victim)
    print(f"Rehearsing {len(short)} units in place of {len(jobs)}, in {run.folder}.", flush=True)

    _fetch_models(run, short.values())  # here, because compute nodes may have no internet
    outcomes = {job: store.compute(job) for job in with_needs(short.values()) if _streamed(job)}
    if all(outcome.finished for outcome in outcomes.values()):
        outcomes = run.compute(short.values())
        if run.executor == "local" and "checkpoint" in store.measured(victim):
            outcomes = run.compute(short.values())  # Slurm would have requeued it
    if victim and store.is_done(victim):
        if step := store.measured(victim).get("resumed"):
            print(f"Killed {victim}, which resumed at step {step}.")
        else:
            outcomes[victim] = Outcome(
                "failed", f"It did not resume. (log: {store.log_file(victim)})"
            )
    reasons = summarise(outcomes)
    for what, why in reasons["skipped"].items():
        print(f"SKIPPED {what}: {why}", file=sys.stderr)
    if not (status := exit_status(reasons["failed"], outcomes)):
        done = {key: job for key, job in short.items() if outcomes[job].finished}
        _tell_pace({job: store.measured(job) for job in done.values()})
        _tell_cost(store, real, [(job, done[shape(job)]) for job in jobs if shape(job) in done])
    return status


def shape(job: Job) -> tuple[object, ...]:
    """Jobs of one shape cost alike, but for how much data they read."""
    chain, trains = with_needs([job]), job.kind in ("pretrain", "finetune")
    return (
        job.kind,
        job.arguments.get("task"),
        (len(job.needs), job.arguments.get("every") == 0) if job.kind == "share" else (),
        isinstance(job.arguments.get("model"), Input),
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
            if _streamed(job) and (file := real.folder(job) / TRAIN).is_file():
                job = job.changed(files=[Input(str(file), job.key)])  # as `fetch` has streamed it
            return job.changed(max_lines=min(job["max_lines"], LINES))
        case kind if kind in PRETRAININGS:
            return job.changed(settings=replace(job["settings"], steps=steps, evaluate_every=steps))
        case "finetune" | "ceiling":
            name = "settings" if job.kind == "finetune" else "limits"
            most = {
                "max_train": steps * job[name].batch_size,
                "max_dev": EXAMPLES,
                "max_test": EXAMPLES,
            }
            most = {key: min(getattr(job[name], key) or n, n) for key, n in most.items()}
            return job.changed(**{name: replace(job[name], epochs=1, **most)})
        case "minimal_pairs":
            most = {"max_pairs": min(job["settings"].max_pairs or EXAMPLES, EXAMPLES)}
            return job.changed(settings=job["settings"].model_copy(update=most))
        case "probe" | "word_probe":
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
        case "finetune" | "ceiling":
            limits = job["settings" if job.kind == "finetune" else "limits"]
            return limits.epochs * len(read_splits(job["task"], job["files"], limits)["train"])
        case "minimal_pairs":  # generated pairs are not counted until they are made
            is_file = isinstance(job["file"], Input)
            pairs = len(read_task("minimal_pairs", job["file"])) if is_file else 500
            return min(pairs, job["settings"].max_pairs or pairs)
        case "probe" | "word_probe":
            train, dev, test = map(len, read_splits("ud", job["files"]).values())
            return min(train + dev, job["sentences"]) + min(test, job["sentences"])
    return job.arguments.get("epochs", 1)


def cost(real: Job, short: Job, store: RehearsingStore, *others: Store) -> tuple[float, float]:
    """The seconds and bytes of a real job, from what was measured on a short one of its shape."""
    facts, times = store.measured(short), amount(real, store, *others) / amount(short, store)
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


def _tell_pace(measured: dict[Job, Row]) -> None:
    print(
        f"Device: {'; '.join(sorted({f['device'] for f in measured.values() if 'device' in f}))}."
    )
    for name, where in {"memory": "in a process", "gpu_memory": "on the GPU"}.items():
        if peak := max((facts.get(name, 0) for facts in measured.values()), default=0):
            print(f"Peak memory {where}: {_bytes(peak)}.")
    for job, facts in measured.items():
        if job.kind == "pretrain":
            pace = facts["tokens"] / facts["training"]
            print(f"{job}: {pace:,.0f} tokens a second, with attention by {facts['kernel']}.")


def _tell_cost(store: RehearsingStore, real: Store, rehearsed: list[tuple[Job, Job]]) -> None:
    rows, killed = [], store.measured(store.victim)
    for job, short in rehearsed:
        seconds, size = cost(job, short, store, real)
        if job.kind == "pretrain":
            every = max(store.execution.checkpoint_seconds, seconds / job["settings"].steps)
            seconds += seconds // every * killed["checkpoint_seconds"]
        rows.append(
            (job.kind, "device" if job.stored.demand.gpu else "CPU", 1, seconds / 3600, size)
        )
    costs = pd.DataFrame(rows, columns=["kind", "on", "units", "hours", "disk"])
    by_kind = costs.groupby(["kind", "on"], sort=False, as_index=False).sum()
    print(by_kind.to_string(index=False, formatters={"hours": "{:,.2f}".format, "disk": _bytes}))
    hours = costs.groupby("on")["hours"].sum()
    print(
        f"One after another, these units take about {hours.get('device', 0):,.2f} hours on "
        f"this device and {hours.get('CPU', 0):,.2f} on CPUs alone."
    )
    _tell_room("They take about", costs["disk"].sum(), real.root)
    if killed:
        print(f"Each pretraining needs {_bytes(2 * killed['checkpoint'])} more while it runs.")
