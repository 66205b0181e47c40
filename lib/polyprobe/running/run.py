"""A run: one profile, the chosen languages, and the folder that everything is written to."""

import math
import os
import sys
from collections.abc import Iterable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from polyprobe.errors import InputError, require_one_of
from polyprobe.files import NOTEBOOKS, ROOT, digest, read_json
from polyprobe.running import local
from polyprobe.running.penalty_plan import PenaltyPlan
from polyprobe.running.position_plan import LanguagePlan
from polyprobe.running.profile import BUILT_IN, Language, load_profile
from polyprobe.running.results import Results
from polyprobe.running.units import Outcome, Store, Unit, describe, with_needs

STUDY = dict.fromkeys(["02", "03", "04"], "disambiguation")
STUDY |= dict.fromkeys(["05", "06", "07", "08"], "positions")
# Set for the notebooks that `polyprobe run` executes: it has already tried every unit once.
ALREADY_TRIED = "POLYPROBE_UNITS_TRIED"


class Run:
    def __init__(self, profile: str = "demo", language: Any = None, out: str | None = None) -> None:
        # JupyterLab starts a notebook in its own folder, but runs/ belongs beside that folder.
        here = ROOT if Path.cwd() == NOTEBOOKS else Path.cwd()
        profile = str(profile)
        self.source = profile if profile in BUILT_IN else str(here / Path(profile).expanduser())
        self.profile = load_profile(self.source)
        self.name = Path(profile).stem
        self.folder = here / (Path(str(out)).expanduser() if out else Path("runs", self.name))
        self.chosen = language_codes(language)
        for code in self.chosen:
            require_one_of("language", code, self.profile.languages())
        self.store = Store(self.folder, self.profile.execution)
        self.results = Results(self.folder / "results", self.stamp)
        self._plans: dict[str, LanguagePlan] = {}

    def languages(self, study: str | None = None) -> list[str]:
        return [c for c in self.profile.languages(study) if not self.chosen or c in self.chosen]

    @cached_property
    def penalty(self) -> PenaltyPlan:
        return PenaltyPlan(self.profile.disambiguation, self.languages("disambiguation"))

    @property
    def plans(self) -> dict[str, LanguagePlan]:
        """The study of positions, for each chosen language."""
        return {code: self._plan(code) for code in self.languages("positions")}

    @cached_property
    def sweep(self) -> dict[tuple[str, float], LanguagePlan]:
        """Generated languages along two dials. Whatever the profile, they train as in the demo."""
        if self.chosen or not self.profile.positions:
            return {}
        demo = load_profile("demo").positions
        assert demo
        settings = demo.model_copy(update={"seeds": self.profile.positions.seeds})
        plans = {}
        for dial in ("freedom", "case"):
            for setting in self.profile.positions.sweep:
                language = Language.model_validate(
                    {"generated": {"freedom": 0, "case": 0, dial: setting}}
                )
                plans[dial, setting] = LanguagePlan(
                    f"{dial}={setting}", language, settings, self.folder
                )
        return plans

    def sweep_units(self) -> dict[tuple[str, float, int, str], Unit]:
        return {
            (dial, setting, seed, encoding): plan.finetuning(encoding, "ud", seed)
            for (dial, setting), plan in self.sweep.items()
            for seed in plan.settings.seeds
            for encoding in ("none", "relative")
        }

    def units(self, notebook: str) -> list[Unit]:
        """What a notebook needs computed."""
        if STUDY.get(notebook) == "disambiguation":
            more = self.penalty.interventions.values() if notebook == "04" else ()
            return [*self.penalty.measurements.values(), *more]
        units = list(self.sweep_units().values()) if notebook == "07" else []
        for plan in self.plans.values():
            units += {
                "01": [plan.text()],
                "05": [plan.tokens()],
                "06": plan.models().values(),
                "07": plan.tasks().values(),
                "08": plan.probes().values(),
            }.get(notebook, ())
        return units

    def compute(
        self, units: Iterable[Unit], executor: Any = local, since: float = 0
    ) -> dict[Unit, Outcome]:
        """Compute what is not stored, or was stored before `since`. No failure stops the rest."""
        outcomes = dict.fromkeys(with_needs(units), Outcome("reused"))
        # Again and again, because a need that comes out otherwise outdates what was made from it.
        while to_do := [
            unit
            for unit, outcome in outcomes.items()
            if outcome.status == "reused" and not self.store.is_done(unit, since)
        ]:
            if os.environ.get(ALREADY_TRIED):
                return outcomes | dict.fromkeys(to_do, Outcome("skipped", "It did not finish."))
            for unit in to_do:
                if self.store.folder(unit).exists() and not self.store.is_done(unit):
                    print(f"The stored {unit} is damaged or outdated.", file=sys.stderr)
            # In a log file, a line now and then serves better than a moving bar.
            interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 60
            # Units take from a second to hours, so the bar must not learn to skip any.
            bar = {"mininterval": interval, "miniters": 1, "smoothing": 0, "unit": "unit"}
            with closing(executor.execute(self.store, to_do, since)) as finished:
                outcomes |= tqdm(finished, "Computing", len(to_do), **bar)
        return outcomes

    def result(self, unit: Unit) -> Any:
        """What a unit of the study of positions found, or None if it did not finish."""
        path = self.store.folder(unit) / "result.json"
        return read_json(path) if self.store.is_done(unit) else None

    def _plan(self, code: str) -> LanguagePlan:
        settings = self.profile.positions
        assert settings
        if code not in self._plans:
            self._plans[code] = LanguagePlan(code, settings.languages[code], settings, self.folder)
        return self._plans[code]

    def stamp(self, notebook: str, code: str) -> str | None:
        """What a notebook's results for a language, or for none (""), now depend on."""
        if notebook == "09":
            earlier = self.results.checksums()
            stamps = [self.stamp(n, c) for n in STUDY for c in ["", *self.results.languages(n)]]
            return digest([{name: earlier[name] for name in earlier if name != "claims"}, stamps])
        if not code or notebook == "01":
            positions = self.profile.positions
            return digest(positions and [positions.sweep, positions.seeds])
        if code not in self.profile.languages(STUDY[notebook]):
            return None
        if STUDY[notebook] == "disambiguation":
            return digest(describe(self.penalty.determinants(code)))
        plan = self._plan(code)
        units = {"05": [plan.tokens()], "06": plan.models(), "08": plan.probes()}
        extra = [plan.task_files.get("ud"), plan.settings.corpus] if notebook == "05" else []
        return digest(describe([units.get(notebook, list(plan.tasks().values())), extra]))


def language_codes(language: Any) -> list[str]:
    """One code, several with commas, or a list. papermill turns `nan` and `no` into other types."""
    if isinstance(language, list | tuple):
        return [code for item in language for code in language_codes(item)]
    if isinstance(language, float) and math.isnan(language):
        return ["nan"]
    if language is False:
        return ["no"]
    if language is not None and not isinstance(language, str):
        raise InputError(f"{language!r} is no language code. Give one such as en, in quotes.")
    return [code.strip() for code in (language or "").split(",") if code.strip()]
