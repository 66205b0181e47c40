"""Compute jobs in a few processes that share out this machine's cores or GPUs."""

import gc
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

import loky
import psutil
from tqdm import tqdm

from polyprobe.jobs.job import Job
from polyprobe.jobs.store import Outcome, Store
from polyprobe.start_up import GC_THRESHOLD

MAX_CPU_WORKERS = 4  # each may hold a pretrained model


def execute(store: Store, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
    """Yield each job's outcome. `jobs` lists needs first; needs not among them are done."""
    # A pool for each worker, so that each has its own GPU, and its death fails only one job.
    environments = share_out(store)
    pools = dict(enumerate(map(_pool, environments)))
    waiting = list(jobs)
    unfinished = set(jobs)
    running: dict[Future[Outcome], tuple[Job, int]] = {}
    try:
        while unfinished:
            idle = sorted(pools.keys() - {worker for _, worker in running.values()})
            ready = (job for job in list(waiting) if unfinished.isdisjoint(job.needs))
            for worker, job in zip(idle, ready, strict=False):
                waiting.remove(job)
                running[pools[worker].submit(store.compute, job)] = job, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                unfinished.remove(job)
                try:
                    yield job, future.result()
                except loky.BrokenProcessPool:
                    pools[worker] = _pool(environments[worker])
                    cause = "Its process was killed, perhaps for want of memory: try fewer workers."
                    yield job, Outcome("failed", f"{cause} (log: {store.log_file(job)})")
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=True)


def share_out(store: Store) -> list[dict[str, str]]:
    """Each worker's environment. It does not depend on how much is to do, so neither do results."""
    import torch

    from polyprobe.devices import choose_device, require_given_gpu

    require_given_gpu(store.execution.device)
    device = choose_device(store.execution.device)
    cores = loky.cpu_count()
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


def threads(count: int) -> dict[str, str]:
    libraries = ("OMP", "MKL", "OPENBLAS", "RAYON")
    return {f"{library}_NUM_THREADS": str(count) for library in libraries}


def _pool(environment: dict[str, str]) -> loky.ProcessPoolExecutor:
    environment = environment | {"TQDM_DISABLE": "1"}
    return loky.ProcessPoolExecutor(
        1, initializer=_prepare, initargs=[os.getpid()], env=environment
    )


def _prepare(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent stops us
    threading.Thread(target=end_with_parent, daemon=True).start()
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = 2**62  # a loaded model is no leak
    gc.set_threshold(GC_THRESHOLD)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    from polyprobe.devices import keep_freed_memory

    keep_freed_memory()
