"""`polyprobe rehearse` tries each kind of job, and says what the whole run will cost."""

import shutil
import sys

import pandas as pd

from polyprobe.book.contents import CHAPTERS, list_jobs
from polyprobe.errors import InputError
from polyprobe.experiments.steps import Row
from polyprobe.jobs import slurm
from polyprobe.jobs.job import Job, with_needs
from polyprobe.jobs.store import Outcome, Store, locked
from polyprobe.preparing.abridging import RehearsingStore, abridged, cost, shape
from polyprobe.preparing.fetching import fetch_models, in_bytes, streamed, tell_room
from polyprobe.run import Run
from polyprobe.running.pipeline import check_inputs, exit_status, summarise


def rehearse(real: Run, executor: str, steps: int) -> int:
    """Take every kind of job through a short version, and say what the whole run will cost."""
    if steps < 2:
        raise InputError("A training is killed after its first step. Give --steps 2 or more.")
    if executor == "slurm":
        slurm.require_slurm()
    run = Run(real.source, real.chosen, str(real.folder / "rehearsal"))
    run.executor = executor
    run.profile.execution.device = real.profile.execution.device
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
    print(f"Rehearsing {len(short)} jobs in place of {len(jobs)}, in {run.folder}.", flush=True)

    fetch_models(run, short.values())  # here, because compute nodes may have no internet
    outcomes = {job: store.compute(job) for job in with_needs(short.values()) if streamed(job)}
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


def _tell_pace(measured: dict[Job, Row]) -> None:
    print(
        f"Device: {'; '.join(sorted({f['device'] for f in measured.values() if 'device' in f}))}."
    )
    for name, where in {"memory": "in a process", "gpu_memory": "on the GPU"}.items():
        if peak := max((facts.get(name, 0) for facts in measured.values()), default=0):
            print(f"Peak memory {where}: {in_bytes(peak)}.")
    for job, facts in measured.items():
        if job.kind == "pretrain":
            pace = facts["tokens"] / facts["training"]
            print(f"{job}: {pace:,.0f} tokens a second, with attention by {facts['kernel']}.")


def _tell_cost(store: RehearsingStore, real: Store, rehearsed: list[tuple[Job, Job]]) -> None:
    rows = []
    killed = store.measured(store.victim)
    for job, short in rehearsed:
        seconds, size = cost(job, short, store, real)
        if job.kind == "pretrain":
            every = max(store.execution.checkpoint_seconds, seconds / job["settings"].steps)
            seconds += seconds // every * killed["checkpoint_seconds"]
        rows.append(
            (job.kind, "device" if job.stored.demand.gpu else "CPU", 1, seconds / 3600, size)
        )
    costs = pd.DataFrame(rows, columns=["kind", "on", "jobs", "hours", "disk"])
    by_kind = costs.groupby(["kind", "on"], sort=False, as_index=False).sum()
    print(by_kind.to_string(index=False, formatters={"hours": "{:,.2f}".format, "disk": in_bytes}))
    hours = costs.groupby("on")["hours"].sum()
    print(
        f"One after another, these jobs take about {hours.get('device', 0):,.2f} hours on "
        f"this device and {hours.get('CPU', 0):,.2f} on CPUs alone."
    )
    tell_room("They take about", costs["disk"].sum(), real.root)
    if killed:
        print(f"Each pretraining needs {in_bytes(2 * killed['checkpoint'])} more while it runs.")
