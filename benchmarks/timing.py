"""What the benchmarks share. Each compares contestants within one run, on an idle machine."""

import platform
import time
from collections.abc import Callable, Mapping
from statistics import median

import torch


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def race(contestants: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds. Contestants take turns, so that a slow spell hits them all."""
    laps = [{name: seconds(work) for name, work in contestants.items()} for _ in range(rounds)]
    return {name: median(lap[name] for lap in laps) for name in contestants}


def machine(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return (
        f"{device.type}, {processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    )


def peak_gb() -> float:
    import resource

    unit = 1 if platform.system() == "Darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
