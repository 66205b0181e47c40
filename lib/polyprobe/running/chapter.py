"""A run as one notebook sees it: compute, hand over tables, and show figures and findings."""

import ast
import html
import io
import os
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Image, Markdown, display

from polyprobe import sources
from polyprobe.errors import InputError, require_one_of
from polyprobe.files import atomic, write_json, write_text
from polyprobe.plots.style import SOURCES, Drawing, sign, style
from polyprobe.running import provenance
from polyprobe.running.penalty_plan import Entry
from polyprobe.running.results import TABLES, write_csv
from polyprobe.running.run import STUDY, Run

PARAMETERS = ("profile", "language", "out")
FORMAT = 1


def say(text: str) -> None:
    """Prose with computed numbers in it. Markdown works, and markup in a user's names does not."""
    display(Markdown(html.escape(text, quote=False)))


class Chapter(Run):
    def __init__(self, number: str, profile: str, language: Any, out: str | None) -> None:
        _check_parameters()
        super().__init__(profile, language, out)
        self.number, self.study = number, STUDY.get(number)
        if self.study and not self.languages(self.study):
            valid = ", ".join(self.profile.languages(self.study)) or "none in this profile"
            raise InputError(
                f"Notebook {number} has no language {', '.join(self.chosen)}. Valid names: {valid}."
            )
        if number == "09":  # it gathers whichever languages have been run
            self.chosen = []
        self.part = "+".join(self.chosen)
        self.record: dict[str, Any] = {"format": FORMAT, "figures": {}, "skipped": {}}
        self._save_record()

    def _repr_markdown_(self) -> str:
        languages = ", ".join(self.languages(self.study))
        return html.escape(f"The outputs below come from profile **{self.name}** ({languages}).")

    def prepare(self) -> None:
        """Compute the units that this notebook needs, unless they are stored."""
        units = self.units(self.number)
        outcomes = self.compute(units)
        provenance.record(self, units)
        if self.study == "disambiguation" and self.penalty.unavailable:
            self.skip(
                ", ".join(self.penalty.unavailable),
                "Neither a local folder nor the Hugging Face hub had these models.",
            )
        for unit, outcome in outcomes.items():
            if outcome.status in ("skipped", "failed"):
                self.skip(str(unit), outcome.reason)

    def entries(self) -> list[Entry]:
        """Every model on every language: those measured here, then the authors'."""
        self.prepare()
        published = self.penalty.published()
        used = [
            e.tables.reference(t) for e in published for t in ("distances", "isotropy", "tokens")
        ]
        provenance.record(self, [], data={name: sources.fingerprint(name) for name in used})
        if not (entries := self.penalty.measured(self.store) + published):
            reasons = " ".join(
                [*self.penalty.unavailable.values(), *self.record["skipped"].values()]
            )
            raise InputError(f"No model could be measured. {reasons} See `models:` in the profile.")
        return entries

    def write(self, name: str, frame: pd.DataFrame) -> pd.DataFrame:
        return self.results.write(name, frame, self.languages(self.study))

    def read(self, name: str) -> pd.DataFrame:
        """An earlier notebook's table. If rows are missing or stale, say what to run."""
        frame, fresh = self.results.read(name)
        notebook = TABLES[name].notebook
        if "language" not in frame:
            if not fresh and self.profile.positions:
                self.skip(f"{name}.csv", f"Run notebook {notebook} without choosing a language.")
            return frame
        wanted = self.languages(STUDY[notebook])
        if missing := [code for code in wanted if code not in fresh]:
            self.skip(
                f"{name}.csv for {', '.join(missing)}",
                f"It is missing, damaged or from other settings. Run notebook {notebook} first.",
            )
        frame = frame[frame["language"].isin(wanted)]
        return frame.sort_values("language", key=lambda c: c.map(wanted.index), kind="stable")

    def skip(self, what: str, why: str) -> None:
        self.record["skipped"][what] = why
        self._save_record()
        say(f"*Skipped: {what}.* {why}")

    def figure(
        self, name: str, drawing: Drawing | None, caption: str, source: str = "measured"
    ) -> None:
        """Save as PDF and PNG, beside the table behind it, and show it above its caption."""
        if drawing is None:
            return self.skip(f"figure {name}", "This run has no data for it.")
        stem, picture = self.folder / "figures" / self.part / name, io.BytesIO()
        with style():
            sign(drawing.figure, self._origin(drawing.table, source))
            drawing.figure.savefig(picture, format="png", dpi=130)
            drawing.figure.set_layout_engine("none")  # laid out once is enough
            with atomic(stem.with_suffix(".pdf")) as scratch:
                drawing.figure.savefig(scratch, metadata={"CreationDate": None})
        with atomic(stem.with_suffix(".png")) as scratch:
            scratch.write_bytes(picture.getvalue())
        write_csv(drawing.table.assign(profile=self.name), stem.with_suffix(".csv"))
        self.record["figures"][os.path.join(self.part, name)] = caption
        self._save_record()
        display(
            Image(picture.getvalue(), width=round(90 * drawing.figure.get_figwidth()), alt=caption)
        )
        say(f"*{caption}*")

    def table(self, name: str, frame: pd.DataFrame, caption: str, source: str = "measured") -> None:
        """Save as CSV and LaTeX, and show it under its caption."""
        if frame.empty:
            return self.skip(f"table {name}", "This run has no data for it.")
        stem, caption = (
            self.folder / "figures" / self.part / name,
            f"{caption} ({self._origin(frame, source)}.)",
        )
        write_csv(frame.assign(profile=self.name), stem.with_suffix(".csv"))
        styled = frame.style.hide().set_uuid(name)
        latex = styled.format(precision=3, na_rep="--", escape="latex").format_index(
            escape="latex", axis=1
        )
        write_text(
            stem.with_suffix(".tex"),
            f"% {' '.join(caption.split())}\n{_typeset(latex.to_latex(hrules=True))}",
        )
        say(f"*{caption}*")
        with pd.option_context("display.max_colwidth", None):
            display(
                HTML(frame.to_html(index=False, float_format="{:.3f}".format, na_rep="–", border=0))
            )

    def _origin(self, table: pd.DataFrame, source: str) -> str:
        named = [s for s in table.get("source", [source]) if s in SOURCES] or [source]
        parts = [f"profile {self.name}", *dict.fromkeys(SOURCES.get(s, s) for s in named)]
        if "stimuli" in table:
            parts += dict.fromkeys(table["stimuli"])
        return "; ".join(parts)

    def _save_record(self) -> None:
        name = ".".join(filter(None, [self.number, self.part, "json"]))
        codes = self.languages(self.study) if self.study else [""]
        stamps = {code: self.stamp(self.number, code) for code in codes}
        write_json(self.folder / "records" / name, self.record | {"stamps": stamps})


def _typeset(latex: str) -> str:
    """The few symbols of our tables that pdfLaTeX lacks."""
    symbols = {
        "η": r"$\eta$",
        "ρ": r"$\rho$",
        "Δ": r"$\Delta$",
        "−": "$-$",
        "²": "$^2$",
        "±": r"$\pm$",
    }
    return latex.translate(str.maketrans(symbols))  # type: ignore[arg-type]


def _check_parameters() -> None:
    """papermill only warns of a misspelt parameter, so look at the cell that it injected."""
    shell = get_ipython()
    for cell in shell.user_ns["In"] if shell else ():
        if cell.startswith("# Parameters\n"):
            for line in ast.parse(cell).body:
                if isinstance(line, ast.Assign):
                    require_one_of("parameter", ast.unparse(line.targets[0]), PARAMETERS)
