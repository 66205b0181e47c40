"""`polyprobe rehearse`: a few steps of every kind of unit, and what the whole run will take."""

import shutil
import sys
from dataclasses import replace
from typing import Any

import pandas as pd

from polyprobe.book import fetching, pipeline
from polyprobe.book.binding import Book
from polyprobe.book.fetching import in_bytes
from polyprobe.corpora.bookmark import TRAIN
from polyprobe.engine import local, slurm
from polyprobe.engine.computing import compute
from polyprobe.engine.store import Outcome, Store
from polyprobe.engine.units import Input, Unit, with_needs
from polyprobe.errors import InputError
from polyprobe.locks import locked
from polyprobe.studies import abridging
from polyprobe.studies.position_units import Pretrain, Text
from polyprobe.studies.rehearsing import RehearsingStore


def rehearse(real: Book, executor: str, steps: int) -> int:
    if steps < 2:
        raise InputError("A training is killed after its first step. Give --steps 2 or more.")
    if executor == "slurm":
        slurm.require_slurm()
    run = Book(real.source, real.chosen, str(real.folder / "rehearsal"))
    with locked(run.folder / ".lock"):
        for earlier in ("units", "measured", "logs"):
            shutil.rmtree(run.folder / earlier, ignore_errors=True)
        try:
            return _rehearse(run, real, slurm if executor == "slurm" else local, steps)
        finally:
            shutil.rmtree(run.folder / "units", ignore_errors=True)


def _rehearse(run: Book, real: Book, executor: Any, steps: int) -> int:
    units = pipeline.prepare(run)

    def at_hand(text: Text) -> Text:
        """What `fetch` has streamed spares the network."""
        if fetching.is_streamed(text) and (file := real.store.folder(text) / TRAIN).is_file():
            return replace(text, files=[Input(str(file), text.key)])
        return text

    short: dict[Any, Any] = {}  # by shape
    for unit in units:
        if (shape := abridging.shape(unit)) not in short:
            short[shape] = abridging.abridged(unit, steps, at_hand)
    victim = next((unit for unit in short.values() if isinstance(unit, Pretrain)), None)
    store = RehearsingStore(run.folder, run.profile.execution, victim.key if victim else "")
    print(f"Rehearsing {len(short)} units in place of {len(units)}, in {run.folder}.", flush=True)

    # Here, because compute nodes may have no internet.
    fetching.fetch_models(run, fetching.models_of(short.values()))
    outcomes = {u: store.compute(u) for u in with_needs(short.values()) if fetching.is_streamed(u)}
    if all(outcome.finished for outcome in outcomes.values()):
        outcomes = compute(store, short.values(), executor)
        if executor is local and victim and "checkpoint" in store.measured(victim):
            outcomes = compute(store, short.values())  # Slurm would have requeued it
    if victim and store.is_done(victim):
        if "resumed" in (found := store.measured(victim)):
            print(f"Killed {victim}, which resumed at step {found['resumed']}.")
        else:
            outcomes[victim] = Outcome(
                "failed", f"It did not resume. (log: {store.log_file(victim)})"
            )
    for unit, (status, reason) in outcomes.items():
        if reason:
            print(f"{status.upper()} {unit}: {reason}", file=sys.stderr)
    if statuses := {outcome.status for outcome in outcomes.values()} & {"failed", "refused"}:
        return 2 if "refused" in statuses else 1
    done = {shape: unit for shape, unit in short.items() if outcomes[unit].finished}
    _tell_pace(store, list(done.values()))
    _tell_cost(store, real.store, units, done, store.measured(victim) if victim else {})
    return 0


def _tell_pace(store: RehearsingStore, units: list[Unit]) -> None:
    found = {unit: store.measured(unit) for unit in units}
    devices = {one["device"] for one in found.values() if "device" in one}
    print(f"Device: {'; '.join(sorted(devices))}.")
    for name, where in {"memory": "in a process", "gpu_memory": "on the GPU"}.items():
        if peak := max((one.get(name, 0) for one in found.values()), default=0):
            print(f"Peak memory {where}: {in_bytes(peak)}.")
    for unit, one in found.items():
        if isinstance(unit, Pretrain):
            pace = one["tokens"] / one["training"]
            print(f"{unit}: {pace:,.0f} tokens a second, with attention by {one['kernel']}.")


def _tell_cost(
    store: RehearsingStore, real: Store, units: list[Unit], short: dict[Any, Any], killed: Any
) -> None:
    def lines(text: Text) -> int:
        if found := store.result(text) or real.result(text):
            return found["lines"] + found["validation_lines"]
        return abridging.expected_lines(text, short[abridging.shape(text)], store)

    rows = []
    for unit in units:
        if like := short.get(abridging.shape(unit)):
            seconds, size = abridging.cost(unit, like, store, lines)
            if isinstance(unit, Pretrain):
                every = max(store.execution.checkpoint_seconds, seconds / unit.settings.steps)
                seconds += seconds // every * killed["checkpoint_seconds"]
            rows.append(
                (unit.kind, "device" if unit.demand.gpu else "CPU", 1, seconds / 3600, size)
            )
    costs = pd.DataFrame(rows, columns=["kind", "on", "units", "hours", "disk"])
    by_kind = costs.groupby(["kind", "on"], sort=False, as_index=False).sum()
    print(by_kind.to_string(index=False, formatters={"hours": "{:,.2f}".format, "disk": in_bytes}))
    hours = costs.groupby("on")["hours"].sum()
    print(
        f"One unit after another, the whole run takes about {hours.get('device', 0):,.2f} hours on "
        f"this device and {hours.get('CPU', 0):,.2f} on CPUs alone."
    )
    if left_out := len(units) - len(rows):
        print(f"That leaves out {left_out} units like those that were skipped.")
    fetching.tell_room("Its units take about", costs["disk"].sum(), real.root)
    if killed:
        print(f"Each pretraining needs {in_bytes(2 * killed['checkpoint'])} more while it runs.")
