"""provenance.json: what a run's results were made from."""

import platform
from importlib import metadata
from typing import Any

from polyprobe.engine.units import Input, Unit, with_needs, within
from polyprobe.files import read_json, write_json
from polyprobe.locks import locked
from polyprobe.studies.run import Run

FORMAT = 1
LIBRARIES = "polyprobe torch transformers tokenizers numpy pandas scikit-learn pymer4 minicons"


def record(run: Run, units: list[Unit], **sections: dict[str, Any]) -> None:
    """Add these units, their inputs and any further facts. Other runs' entries stay."""
    path = run.folder / "provenance.json"
    new: dict[str, dict[str, Any]] = {"versions": {}, "models": {}, "data": {}, "units": {}}
    new["versions"] = {name: metadata.version(name) for name in LIBRARIES.split()}
    new["versions"] |= {
        "python": platform.python_version(),
        "system": platform.platform(terse=True),
    }
    for unit in with_needs(units):
        for given in within(unit.arguments, Input):
            new["models" if given.is_model else "data"][given.reference] = given.fingerprint
        if run.store.is_done(unit):
            manifest = run.store.manifest(unit)
            new["units"][str(unit)] = {"key": unit.key, "seconds": manifest["seconds"]}
    positions = run.profile.positions
    with locked(run.folder / ".provenance.lock"):
        try:
            known = read_json(path)
        except (FileNotFoundError, ValueError):
            known = {}
        known |= {"format": FORMAT, "profile": run.name}
        known["seeds"] = {"sampling_and_bootstrap": 0} | (
            {"pretraining": positions.pretraining.seed, "finetuning": positions.seeds}
            if positions
            else {}
        )
        known["settings"] = run.profile.model_dump(mode="json", by_alias=True)
        for name in [*new, *sections]:
            known[name] = known.get(name, {}) | new.get(name, {}) | sections.get(name, {})
        write_json(path, known)
