"""A run as one notebook sees it: ask for results, hand over tables, show figures and findings."""

import html
import io
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Image, Markdown, display

from polyprobe.book import earlier, records
from polyprobe.book.contents import CHAPTERS, OWNER, STUDIES, STUDY, TABLES, list_steps
from polyprobe.book.results import Results, as_table
from polyprobe.errors import InputError, require_one_of
from polyprobe.experiments import Names, Row, Step, inputs_behind, language_codes, several
from polyprobe.io import sources
from polyprobe.io.delimited import as_csv
from polyprobe.io.files import read_json, write_json, write_text
from polyprobe.jobs import Input, Job
from polyprobe.jobs.store import Outcome
from polyprobe.jobs.unchanged import Changed
from polyprobe.plots.printing import TYPESET, recipe
from polyprobe.plots.style import SOURCES, Drawing, find_fonts, lay_out, name, sign, style
from polyprobe.run import Run
from polyprobe.stats.r_session import r_problem, r_versions

# Names a file in which `polyprobe run` passes on its options, and the jobs that it tried in vain.
COMMAND = "POLYPROBE_COMMAND"


def say(text: str, title: str = "", claim: str = "") -> None:
    """Prose with computed numbers in it. It is shown as typed, since it may hold a user's names.

    On the site, it leads back to the headline `claim` of that id.
    """
    links = [["Back to the claims", f"report.html#{quote(claim)}"]] * bool(claim)
    words = Markdown(f"**{_as_text(title)}** " * bool(title) + _as_text(text))
    display(words, metadata={"links": links} if links else {})


class Chapter(Run):
    """However the notebook is run, it writes its tables and figures to `out`."""

    def __init__(self, number: str, profile: str, language: Any, out: str | None) -> None:
        _check_parameters(profile=profile, out=out)
        require_one_of("notebook", number, CHAPTERS)
        super().__init__(str(profile), None, out)
        self.notebook, self.results = CHAPTERS[number], Results(self)
        self.chosen = language_codes(language)
        for code in set(self.chosen) - set(self.profile.languages()):
            require_one_of("language", code, self.profile.languages(self.notebook.study))
        if not self.codes(self.notebook.study):
            valid = ", ".join(self.profile.languages(self.notebook.study)) or "none in this profile"
            raise InputError(
                f"Notebook {number} has no language {', '.join(self.chosen)}. Valid names: {valid}."
            )
        self.chosen = [] if self.notebook.gathers else self.chosen
        if COMMAND in os.environ:
            command = read_json(Path(os.environ[COMMAND]))
            self.executor, self.profile.execution.device = command["executor"], command["device"]
            self.store = replace(self.store, since=command["since"])
            self.failed = {key: Outcome(*outcome) for key, outcome in command["failed"].items()}
        self._shown: dict[str, Row] = {"figures": {}, "tables": {}, "answers": {}}
        self._used: dict[str, Input] = {}  # each file and model, as the last job to read it saw it
        self.claim_folder()
        self._retire()
        self._save_record()
        if self.notebook.gathers and (problem := r_problem()):
            self.skip("every mixed model", problem)
        elif self.notebook.gathers:
            records.record_provenance(self, [], versions=r_versions())

    def _repr_markdown_(self) -> str:
        codes = self.codes(self.notebook.study)
        listed = self.chosen or len(codes) <= 12
        languages = _as_text(", ".join(codes)) if listed else "all its languages"
        return f"The outputs below come from profile **{_as_text(self.name)}** ({languages})."

    def finish(self, steps: Iterable[Step]) -> list[tuple[Row, Job]]:
        done = super().finish(steps)
        self._used |= {given.reference: given for given in inputs_behind(map(Step._make, done))}
        records.record_provenance(self, [job for _, job in done])
        return done

    def show(self, heading: str, text: str) -> None:
        self._save_record()
        say(text, heading)

    def answer(self, study: str, question: str, sentence: str, figure: Names = ()) -> None:
        """Show a study's answer, and put it on the front page above the first `figure` drawn."""
        require_one_of("study", study, STUDIES)
        answer = {"question": question, "sentence": sentence, "figures": several(figure, ())}
        self._shown["answers"][study] = answer
        self.show(question, sentence)

    def export_pairs(self) -> None:
        for sentence in records.export_pairs(self):
            say(sentence)

    def write(self, table: str, frame: pd.DataFrame) -> pd.DataFrame:
        """Hand a table on to later notebooks, and give it back with just its own columns."""
        frame = as_table(table, frame)
        for given in inputs_behind(list_steps(self.only(self.chosen), TABLES[table].listings)):
            if self._used.get(given.reference, given).fingerprint != given.fingerprint:
                raise Changed.of(given)  # between the cell that measured and this one
        if copy := self.results.write(table, frame, self.codes(STUDY[table])):
            say(f"The earlier {table}.csv is kept as {copy.relative_to(self.folder)}.")
        if table == "distances":  # its rows are joined to the pairs by number
            self.export_pairs()
        if "source" in frame and (frame["source"] == "published").any():
            used = [e.tables.reference(t) for e in self.published() for t in e.tables.ALWAYS]
            records.record_provenance(self, [], data={f: sources.fingerprint(f) for f in used})
        self._save_record()
        if (self.results.folder / "claims.csv").exists():  # they may rest on the old values
            self._retire()
        return frame

    def read(self, table: str) -> pd.DataFrame:
        """An earlier notebook's table. If rows are missing or out of date, say what to run."""
        frame, fresh = self.results.read(table)
        first = f"Run notebook {OWNER[table].number}"
        if "language" not in frame:
            if not fresh and self.profile.positions:
                self.skip(f"{table}.csv", f"{first} without choosing a language.")
            return frame
        wanted = self.codes(STUDY[table])
        if missing := ", ".join(code for code in wanted if code not in fresh):
            why = f"It is missing, damaged or from other settings. {first} first."
            self.skip(f"{table}.csv for {missing}", why)
        wanted += [] if self.chosen else sorted(fresh - set(wanted))  # which a cell has added
        frame = frame[frame["language"].isin(wanted)]
        return frame.sort_values("language", key=lambda c: c.map(wanted.index), kind="stable")

    def figure(
        self, name: str, drawing: Drawing | None, caption: str, source: str = "measured"
    ) -> None:
        """Save as PDF and PNG, beside the table behind it, and show it above its caption."""
        if drawing is None:
            return self.skip(f"figure {name}", "This run has no data for it.")
        stem = self._stem("figures", name, caption)
        origin = self._origin(drawing.table, source)
        picture = io.BytesIO()
        page = io.BytesIO()
        with style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # said in words below
            sign(drawing.figure, origin)
            if lacking := find_fonts(drawing.figure):
                why = f"No font here has {lacking}, which are drawn as boxes. Install one."
                self.note(f"figure {name}", why)
            lay_out(drawing.figure, dpi=130)
            drawing.figure.savefig(picture, format="png", dpi=130)
            drawing.figure.savefig(page, format="pdf", metadata={"CreationDate": None})
        numbers = as_csv(drawing.table.assign(profile=self.name))
        self._save(stem, {"png": picture.getvalue(), "pdf": page.getvalue(), "csv": numbers})
        stored = self.folder / "records" / stem.relative_to(self.folder).with_suffix(".json")
        write_text(stored, recipe(drawing.figure, origin) or "{}")
        width = round(90 * drawing.figure.get_figwidth())
        display(Image(picture.getvalue(), width=width, alt=caption))
        self._caption(caption, stem, "pdf", "csv")

    def table(self, name: str, frame: pd.DataFrame, caption: str, source: str = "measured") -> None:
        """Save as CSV and LaTeX, and show it under its caption."""
        if frame.empty:
            return self.skip(f"table {name}", "This run has no data for it.")
        frame = _in_words(frame) if any(frame.index.names) else frame
        caption = f"{caption} ({self._origin(frame, source)}.)"
        stem = self._stem("tables", name, caption)
        styled = frame.style.hide().set_uuid(name).format(precision=3, na_rep="--", escape="latex")
        latex = styled.format_index(escape="latex", axis=1).to_latex(hrules=True)
        latex = latex.translate({ord(symbol): f"${tex}$" for symbol, tex in TYPESET.items()})
        latex = f"% {' '.join(caption.split())}\n{latex}"
        self._save(stem, {"csv": as_csv(frame.assign(profile=self.name)), "tex": latex})
        self._caption(caption, stem, "csv", "tex")
        plain = ["tex2jax_ignore", "mathjax_ignore"]  # a $ in a cell is a dollar sign
        options = {"float_format": "{:.3f}".format, "na_rep": "–", "border": 0, "classes": plain}
        if "stimuli" in frame and frame["stimuli"].nunique() == 1 < len(frame):
            frame = frame.drop(columns="stimuli")  # the caption names them
        with pd.option_context("display.max_colwidth", None):
            display(HTML(frame.to_html(index=False, **options)))

    def _save(self, stem: Path, files: dict[str, bytes | str]) -> None:
        """A figure that changes keeps its earlier files, and loses its versions for print."""
        paths = {kind: stem.with_name(f"{stem.name}.{kind}") for kind in files}
        copies = [earlier.save(self.folder, paths[kind], files[kind]) for kind in files]
        if any(copies):
            name = stem.relative_to(self.folder / "figures").as_posix()
            for file in earlier.print_files(self.folder, name):
                earlier.move_away(self.folder, file)
            say(f"The earlier {name} is kept in results/earlier/figures/.")

    def _caption(self, caption: str, stem: Path, *kinds: str) -> None:
        """The site adds the links. In a notebook they would lead to another run's files."""
        files = quote(stem.relative_to(self.folder).as_posix())
        links = [[kind.upper(), f"{files}.{kind}"] for kind in kinds]
        display(Markdown(f"*{_as_text(caption)}*"), metadata={"links": links})

    def _stem(self, kind: str, name: str, caption: str) -> Path:
        """Record a figure or a table, and give its files' path without the suffix."""
        within = Path("+".join(self.chosen), name)
        self._shown[kind][within.as_posix()] = caption
        self._save_record()
        return self.folder / "figures" / within

    def _origin(self, table: pd.DataFrame, source: str) -> str:
        named = [s for s in table.get("source", [source]) if s in SOURCES] or [source]
        data = [
            *dict.fromkeys(SOURCES.get(s, s) for s in named),
            *dict.fromkeys(table.get("stimuli", ())),
        ]
        return "; ".join([f"profile {self.name}", *data])

    def _retire(self) -> None:
        moved = records.retire(self.results)
        if moved and COMMAND not in os.environ:
            say(" ".join(moved))
            if (self.folder / "report.html").is_file():
                from polyprobe.book.site import write_report

                write_report(self.results)

    def _save_record(self) -> None:
        codes = self.codes(self.notebook.study) if self.notebook.study else [""]
        stamps = {code: records.notebook_stamp(self.results, self.notebook, code) for code in codes}
        file = ".".join(filter(None, [self.notebook.number, "+".join(self.chosen), "json"]))
        path, record = self.folder / "records" / file, self._shown | self.told
        # A reader may stop halfway, so the figures of the cells below stay in the report.
        with suppress(OSError, ValueError, AttributeError):
            old = read_json(path)
            kept = {} if COMMAND in os.environ else record
            record |= {key: old.get(key, {}) | new for key, new in kept.items()}
        write_json(path, {"format": records.FORMAT, **record, "stamps": stamps})


def _check_parameters(**paths: object) -> None:
    for parameter, value in paths.items():
        if not isinstance(value, str | os.PathLike | None):  # papermill reads 3.10 as a number
            raise InputError(
                f"{parameter} is {value!r}, and no text. Give it to papermill with -r."
            )
    # papermill only warns of a misspelt parameter, so look at the cell that it injected.
    for cell in shell.user_ns["In"] if (shell := get_ipython()) else ():
        for given in (
            re.findall(r"^(\w+) =", cell, re.M) if cell.startswith("# Parameters\n") else ()
        ):
            require_one_of("parameter", given, ("profile", "language", "out"))


def _as_text(text: str) -> str:
    # Either of these two could open a formula, even behind a backslash.
    plain = {"$": "<span>&#36;</span>", "\\": "&#92;"}
    escaped = html.escape(" ".join(text.split()), quote=False)
    return re.sub(r"[\\$`*_\[\]#|~]", lambda sign: plain.get(sign[0], f"\\{sign[0]}"), escaped)


def _in_words(wide: pd.DataFrame) -> pd.DataFrame:
    """A pivoted table, with names in place of codes."""
    flat = wide.rename(columns=name).rename_axis(columns=None).reset_index()
    return flat.assign(**{c: flat[c].map(name) for c in ("language", "measure") if c in flat})
