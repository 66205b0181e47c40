"""Compute units in a bounded pool of processes that share out this machine's cores or GPUs."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait

import psutil
from tqdm import tqdm

from polyprobe.engine.store import Outcome, Store
from polyprobe.engine.units import Unit

MAX_CPU_WORKERS = 4  # each may hold a pretrained model
GC_THRESHOLD = 100_000  # at the default, Python keeps sifting the libraries' million objects


def execute(store: Store, units: list[Unit], since: float = 0) -> Iterator[tuple[Unit, Outcome]]:
    """Yield each unit's outcome. `units` lists needs first; needs not among them are done."""
    waiting, unfinished = list(units), {unit.key for unit in units}
    broken: set[str] = set()
    workers = [Worker(store, since, environment) for environment in share_out(store)]
    try:
        while unfinished:
            for unit in list(waiting):
                idle = next((worker for worker in workers if worker.unit is None), None)
                if failed := [need for need in unit.needs if need.key in broken]:
                    waiting.remove(unit)
                    unfinished.remove(unit.key)
                    broken.add(unit.key)
                    yield unit, needs_failed(failed[0])
                elif idle and not any(need.key in unfinished for need in unit.needs):
                    waiting.remove(unit)
                    idle.start(unit)
            if busy := {worker.pipe: worker for worker in workers if worker.unit}:
                ready = wait(list(busy))
                for unit, outcome in [w.finish() for pipe, w in busy.items() if pipe in ready]:
                    unfinished.remove(unit.key)
                    if not outcome.finished:
                        broken.add(unit.key)
                    yield unit, outcome
    finally:
        for worker in workers:
            worker.stop()


def needs_failed(need: Unit) -> Outcome:
    return Outcome("skipped", f"It needs {need}, which did not finish.")


def share_out(store: Store) -> list[dict[str, str]]:
    """Each worker's environment. It does not depend on how much is to do, so neither do results."""
    import torch

    from polyprobe.devices import choose_device, require_given_gpu

    require_given_gpu(store.execution.device)
    device, cores = choose_device(store.execution.device), available_cores()
    gpus: list[str] = []
    if store.execution.device in ("auto", "cuda") and device.type == "cuda":
        every = ",".join(map(str, range(torch.cuda.device_count())))
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", every).split(",")
    usual = min(cores, MAX_CPU_WORKERS) if device.type == "cpu" else max(len(gpus), 1)
    count = store.execution.workers or usual
    return [
        threads(max(1, cores // count))
        | ({"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else {})
        for i in range(count)
    ]


def available_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def threads(count: int) -> dict[str, str]:
    libraries = ("OMP", "MKL", "OPENBLAS", "RAYON")
    return {f"{library}_NUM_THREADS": str(count) for library in libraries} | {"TQDM_DISABLE": "1"}


class Worker:
    """A process that computes one unit after another. If it dies, only that unit fails."""

    def __init__(self, store: Store, since: float, environment: dict[str, str]) -> None:
        self.store, self.since, self.environment = store, since, environment
        self.unit: Unit | None = None
        self.process: multiprocessing.process.BaseProcess | None = None

    def start(self, unit: Unit) -> None:
        if self.process is None or not self.process.is_alive():
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.store, self.since))
            # Libraries read these as they load, which is before any code of ours runs there.
            ours = dict(os.environ)
            os.environ.update(self.environment)
            try:
                self.process.start()
            finally:
                os.environ.clear()
                os.environ.update(ours)
            theirs.close()
        self.unit = unit
        self.pipe.send(unit)

    def finish(self) -> tuple[Unit, Outcome]:
        assert self.unit
        unit, self.unit = self.unit, None
        try:
            return unit, self.pipe.recv()
        except (EOFError, ConnectionError):
            self.stop()
            cause = "Its process was killed, perhaps for want of memory: try fewer `workers`."
            return unit, Outcome("failed", f"{cause} (log: {self.store.log_file(unit)})")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None


def _serve(pipe: Connection, store: Store, since: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent stops us
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its usual lock is a semaphore, which a kill would leak
    gc.set_threshold(GC_THRESHOLD)
    from polyprobe.devices import keep_freed_memory

    keep_freed_memory()
    while True:
        try:
            unit = pipe.recv()
        except EOFError:
            return
        pipe.send(store.compute(unit, since))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
