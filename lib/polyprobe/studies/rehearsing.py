"""A store that measures each unit as it computes it, and kills one at its first checkpoint."""

import logging
import math
import os
import resource
import signal
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from polyprobe.engine.store import CHECKPOINT, Outcome, Store, log
from polyprobe.engine.units import Unit
from polyprobe.files import read_json, write_json


@dataclass(frozen=True)
class RehearsingStore(Store):
    victim: str = ""  # a unit's key

    def measured(self, unit: Unit) -> dict[str, Any]:
        """Its seconds, bytes and memory, and whatever it has logged by name."""
        return read_json(path) if (path := self._notes(unit)).exists() else {}

    def compute(self, unit: Unit, since: float = 0) -> Outcome:
        import torch

        import polyprobe.positions.encoder  # noqa: F401  (seconds that are no part of any unit)
        from polyprobe.devices import choose_device, device_name

        found = self.measured(unit)
        doomed = unit.key == self.victim and "checkpoint" not in found
        execution = self.execution.model_copy(
            update={"checkpoint_seconds": 0 if doomed else math.inf}
        )

        def listen(record: logging.LogRecord) -> bool:
            if isinstance(record.args, dict):
                found.update(record.args)
            if doomed and (file := self.folder(unit).with_suffix(".partial") / CHECKPOINT).exists():
                saved = {"checkpoint": file.stat().st_size, "checkpoint_seconds": found["saving"]}
                write_json(self._notes(unit), saved)
                # What Slurm sends ahead of a time limit, which tries the site's requeueing too.
                in_job = os.environ.get("SUBMITIT_EXECUTOR") == "slurm"
                signal.raise_signal(signal.SIGUSR2 if in_job else signal.SIGKILL)
            return False

        log.addHandler(listener := logging.Handler())
        listener.addFilter(listen)
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        start = time.monotonic()
        try:
            outcome = Store.compute(replace(self, execution=execution), unit, since)
        finally:
            log.removeHandler(listener)
        if outcome.status == "computed":
            found["seconds"] = time.monotonic() - start
            found["bytes"] = sum(file.stat().st_size for file in self.folder(unit).iterdir())
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            found["memory"] = peak * (1 if sys.platform == "darwin" else 1024)
            if torch.cuda.is_initialized():
                found["gpu_memory"] = torch.cuda.max_memory_reserved()
            if unit.demand.gpu:
                found["device"] = device_name(choose_device(execution.device))
            write_json(self._notes(unit), found)
        return outcome

    def _notes(self, unit: Unit) -> Path:
        return self.root / "measured" / f"{unit.key}.json"
