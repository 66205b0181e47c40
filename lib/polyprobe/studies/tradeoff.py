"""Can morphology stand in for word order? Two instruments, on any treebanks."""

from pathlib import Path
from typing import Any

import pandas as pd

from polyprobe import sources
from polyprobe.engine.units import Input
from polyprobe.errors import require_one_of
from polyprobe.names import languages
from polyprobe.studies import tradeoff_units as units
from polyprobe.studies.controls import ControlledStudy
from polyprobe.studies.settings import Tradeoff
from polyprobe.studies.workspace import Step, several

SCORES = "language instrument order words measure value low high items"
TREEBANKS = "language family repeats generated sentences case so_roe hde roe av eta mattr"


class TradeoffStudy(ControlledStudy):
    @property
    def treebanks(self) -> list[str]:
        return self.codes("tradeoff")

    @property
    def instruments(self) -> Tradeoff:
        return self.profile.positions.tradeoff if self.profile.positions else Tradeoff()

    def describe_treebanks(self, treebanks: Any = None) -> pd.DataFrame:
        """Each one's family, case marking and proxies, and the language that it `repeats`."""
        steps = []
        for code, trees in self._treebanks(treebanks).items():
            own = self.settings.treebanks[code]
            family = own.family or languages().get(own.repeats or code, {}).get("family", code)
            about = {"language": code, "family": family, "repeats": own.repeats or ""}
            steps.append(
                Step({**about, "generated": bool(own.generated)}, units.Describe(code, trees))
            )
        return self._frame(steps, lambda found: [found], TREEBANKS)

    def probe_roles(self, treebanks: Any = None, model: str | None = None) -> pd.DataFrame:
        """The frozen instrument. The rows of its two controls have their name in `words`."""
        name, steps = model or self.instruments.model, []
        real = {
            c: trees for c, trees in self._treebanks(treebanks).items() if isinstance(trees, tuple)
        }
        for weights in self.frozen(name, "the frozen instrument").values() if real else ():
            for code, trees in real.items():
                title = f"{code} {Path(weights.reference).name}"
                unit = units.ProbeRoles(title, trees, weights, self.instruments.clauses)
                steps.append(
                    Step({"language": code, "instrument": "frozen", "measure": "role"}, unit)
                )
        for labels, unit in self.finish(steps):
            for note in self.store.result(unit)["notes"]:
                self.note(f"roles in {labels['language']}", note)

        def rows(found: Any) -> list[dict[str, Any]]:
            controls = [
                {"order": "control", "words": w, "accuracy": v}
                for w, v in found["controls"].items()
            ]
            every = [*found["rows"], *controls]
            return [
                row | {"value": row["accuracy"], "items": found["rows"][0]["clauses"]}
                for row in every
            ]

        return self._frame(steps, rows, SCORES)

    def parse_tags(self, treebanks: Any = None) -> pd.DataFrame:
        """The parser: roles and LAS. `forms` have their features, and `lemmas` do not."""
        return self._parsed(treebanks, "measures", SCORES)

    def parse_arcs(self, treebanks: Any = None) -> pd.DataFrame:
        """The same parsers' LAS, by relation and by the arc's length."""
        return self._parsed(treebanks, "arcs", "language order words by group arcs value")

    def repeat_roles(self, treebanks: Any = None) -> pd.DataFrame:
        """The frozen instrument with the profile's second model, on the treebanks that it names."""
        chosen = [code for code in self._treebanks(treebanks) if code in self.instruments.again]
        model = self.instruments.second_model
        return self.probe_roles(chosen if model else [], model)

    def find_frozen_models(self) -> None:
        """Ask the hub for those that are not here yet, so that their units can be planned."""
        self.ceiling()
        if any(self.settings.treebanks[code].files for code in self.treebanks):
            for name in (self.instruments.model, self.instruments.second_model):
                self.frozen(name, "the frozen instrument")

    def _parsed(self, treebanks: Any, part: str, columns: str) -> pd.DataFrame:
        sizes = (self.instruments.train, self.instruments.test, self.instruments.epochs)
        steps = [
            Step({"language": code, "instrument": "parser"}, units.ParseTags(code, trees, *sizes))
            for code, trees in self._treebanks(treebanks).items()
        ]
        return self._frame(
            steps, lambda found: [c | row for c in found for row in c[part]], columns
        )

    def _treebanks(self, given: Any) -> dict[str, Any]:
        found = {}
        for code in several(given, self.treebanks):
            require_one_of("treebank", code, self.settings.treebanks)
            own = self.settings.treebanks[code]
            files = (Input(file, sources.fingerprint(file), own.charset) for file in own.files)
            found[code] = own.generated or tuple(files)
        return found
