"""A run as one notebook sees it: ask for results, hand over tables, show figures and findings."""

import difflib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Image, Markdown, display

from polyprobe import names
from polyprobe.book import additions, earlier, exhibits, origins, records, tables
from polyprobe.book.asides import Asides
from polyprobe.book.contents import CHAPTERS, OWNER, STUDIES, STUDY, TABLES, Notebook, list_steps
from polyprobe.book.results import Basis, Results
from polyprobe.book.wording import as_text, counted, listed, say
from polyprobe.errors import InputError, require_one_of, require_plain_name
from polyprobe.experiments.steps import Names, Row, Step, inputs_behind, language_codes, several
from polyprobe.io import sources
from polyprobe.io.delimited import as_csv
from polyprobe.io.files import read_json, write_json, write_text
from polyprobe.jobs.job import Job, with_needs
from polyprobe.jobs.store import Outcome
from polyprobe.jobs.unchanged import Changed
from polyprobe.plots.printing import recipe
from polyprobe.plots.style import CALLS, Drawing, mark
from polyprobe.run import Run
from polyprobe.stats.r_session import r_problem, r_versions

# Names a file in which `polyprobe run` passes on its options, and the jobs that it tried in vain.
COMMAND = "POLYPROBE_COMMAND"
PARAMETERS = ("profile", "language", "out")
# What a notebook's record holds, beside what it has skipped or warned of.
SECTIONS = "figures notes_on_figures tables answers written origins jobs stored_tables".split()
REUSES = "It takes slow jobs from the project's stored results, and says so where it does."


class Chapter(Run):
    """However the notebook is run, it writes its tables and figures to `out`.

    Ours are named "01" to "09". Any other name is a notebook of your own.
    """

    def __init__(
        self, name: str, profile: str = "demo", language: Any = None, out: str | None = None
    ) -> None:
        require_plain_name("notebook", name)
        self.notebook = CHAPTERS.get(name) or Notebook(name)
        _check_parameters(self.notebook, profile=profile, out=out)
        self._command = read_json(Path(os.environ[COMMAND])) if COMMAND in os.environ else {}
        if self._command:  # also where a notebook has no cell that takes parameters
            profile, language, out = (self._command[parameter] for parameter in PARAMETERS)
        super().__init__(str(profile), None, out)
        self._choose(language_codes(language))
        if self._command:
            self.executor = self._command["executor"]
            self.profile.execution.device = self._command["device"]
            self.store = replace(self.store, since=self._command["since"])
            self.failed = {key: Outcome(*how) for key, how in self._command["failed"].items()}
        self.results = Results(self)
        self.companions = additions.companions(self, self.notebook)
        self._asides = Asides()
        self._origins = origins.Origins()
        self._study = self.notebook.study  # that of the latest table, which the next figure shows
        self.claim_folder()
        self._retire()
        self._open_record()
        records.record_provenance(self, [])
        if self.notebook.gathers and (problem := r_problem()):
            self.skip("every mixed model", problem)
        elif self.notebook.gathers:
            records.record_provenance(self, [], versions=r_versions())

    def _repr_markdown_(self) -> str:
        codes = self.codes(self.notebook.study)
        few = as_text(listed(map(names.name, codes)))
        languages = few if len(codes) <= 12 else f"{len(codes)} languages"
        said = f"The outputs below come from profile **{as_text(self.name)}** ({languages})."
        return f"{said} {REUSES}" if self.profile.reuse_results else said

    def added(self, study: str) -> list[str]:
        """What the profile adds to `findings` in "disambiguation", "natural_text", "positions" or
        "tradeoff": the codes of languages, and the labels of models."""
        return additions.added(self, study)

    def origin(self, *tables: str) -> str:
        """Whether these tables are `measured` in this run, `stored` or `partly stored`."""
        return origins.as_source(origins.of_tables(self.folder, tables))

    def finish(self, steps: Iterable[Step], whole: bool = False) -> list[tuple[Row, Job]]:
        done = super().finish(steps, whole)
        jobs = [job for _, job in done]
        origin = dict.fromkeys(jobs, "stored")
        origin |= dict.fromkeys(self.store.own_jobs(jobs), "measured")
        self._shown["jobs"] |= {job.key: [job.kind, origin[job]] for job in origin}
        self._origins.add({origin[job] for job in jobs})
        records.record_provenance(self, jobs)
        for given in inputs_behind(Step({}, job) for job in jobs):
            self._basis.inputs[given.reference] = asdict(given)
            self._used["models" if given.is_model else "data"][given.reference] = given.fingerprint
        self._used["jobs"] |= {job.kind: True for job in with_needs(jobs)}
        if jobs:
            self._basis.settings = self.results.settings()
            self._save_record()
        return done

    def show_aside(self, opening: str, what: str, why: str) -> None:
        self._save_record()
        self._asides.add(opening, what, why)

    def answer(self, study: str, question: str, sentence: str, figure: Names = ()) -> None:
        """Show a study's answer, and put it on the front page above the first `figure` drawn.

        What a reader has "added" is answered in the same way, with a line for each thing.
        """
        require_one_of("study", study, [*STUDIES, "added"])
        answer = {"question": question, "sentence": sentence, "figures": several(figure, ())}
        self._shown["answers"][study] = answer
        self._save_record()
        for number, line in enumerate(sentence.splitlines()):
            say(line, "" if number else question)

    def export_pairs(self) -> None:
        for sentence in records.export_pairs(self):
            say(sentence)

    def write(self, table: str, frame: pd.DataFrame) -> pd.DataFrame:
        """Save a table as results/<table>.csv, with all its columns, and give it back."""
        require_plain_name("table", table)
        frame = tables.as_table(table, frame)
        languages = []
        if table in TABLES:
            self._refuse_changed_inputs(table)
            self._study = STUDY[table]
            languages = self.codes(STUDY[table])
        copy = self.results.write(table, frame, languages, self._basis)
        self._shown["origins"][table] = self._origins.of_new_table(table in TABLES)
        if copy and not self._command:  # which names such copies itself, and off the page
            say(f"The earlier {table}.csv is kept as {copy.relative_to(self.folder)}.")
        if table in self._basis.tables:
            self._note_reading(table)
        if table not in self.notebook.tables:
            self._shown["written"][table] = list(frame)
            words = (
                f"{table}.csv has {counted(len(frame), 'row')}, and the columns {listed(frame)}."
            )
            self._caption(words, f"results/{table}", "csv")
        if table == "distances":  # its rows are joined to the pairs by number
            self.export_pairs()
        if table in self.notebook.tables and "published" in set(frame.get("source", ())):
            files = [e.tables.reference(t) for e in self.published() for t in e.tables.ALWAYS]
            self._used["data"] |= {file: sources.fingerprint(file) for file in files}
            records.record_provenance(self, [], data=self._used["data"])
        self._save_record()
        if records.has_dependents(self.folder):  # they may rest on the old values
            self._retire()
        return frame

    def read(self, table: str) -> pd.DataFrame:
        """Any notebook's table. If rows are missing or out of date, say what to run."""
        frame, fresh = self.results.read(table)
        self._note_reading(table)
        behind = origins.of_tables(self.folder, [table])
        self._origins.add(behind)
        if "stored" in behind:
            self._shown["stored_tables"][table] = True
        if table not in TABLES:
            if not fresh:
                self.skip(f"{table}.csv", "It is out of date, or was edited. Run its notebook.")
            if self.chosen and "language" in frame:
                frame = frame[frame["language"].isin(self.chosen)]
            return frame
        number = OWNER[table].number
        if "language" not in frame:
            if not fresh and self.profile.positions:
                self.skip(f"{table}.csv", f"Run notebook {number} without choosing a language.")
            return frame
        wanted = self.codes(STUDY[table])
        if missing := [code for code in wanted if code not in fresh]:
            which = ", ".join(missing) if len(missing) <= 8 else counted(len(missing), "language")
            why = "It has not been run with these settings, or its tables were edited."
            remedy = f"Run notebook {number} first, for {which}."
            self.skip(f"notebook {number}'s results", f"{why} {remedy}")
        if not self.chosen:
            wanted += sorted(fresh - set(wanted))  # which a cell has added
        frame = frame[frame["language"].isin(wanted)]
        return frame.sort_values("language", key=lambda c: c.map(wanted.index), kind="stable")

    def figure(
        self,
        name: str,
        drawing: Any,
        caption: str = "",
        source: str = "",
        *,
        data: pd.DataFrame | None = None,
        advice: str = "",
        lacks: str = "",
    ) -> None:
        """Save any matplotlib figure as PDF and PNG, beside its `data`, and show it.

        A drawing from `polyprobe.plots` brings its data along. The `caption` must stand alone in
        print, where `advice` on reading the figure is left out. `lacks` says what is missing in it.
        """
        require_plain_name("figure", name)
        if drawing is None:
            return self.skip(f"figure {name}", "This run has no data for it.")
        figure = exhibits.figure_of(drawing)
        if data is not None:
            data = tables.flattened(data)
        elif isinstance(drawing, Drawing):
            data = drawing.table
        source = source or origins.as_source(self._origins.so_far)
        self._origins.close()
        origin = exhibits.origin_of(pd.DataFrame() if data is None else data, source, self.name)
        marked = mark(figure, additions.added(self, self._study)) if figure in CALLS else []
        if in_words := listed(map(names.name, marked)):
            caption += f" Added to polyprobe's study, and in bold red: {in_words}."
        caption = f"{caption} {lacks}".strip()
        self._shown["notes_on_figures"][self._within(name)] = {"lacks": lacks, "marked": marked}
        picture = exhibits.render(figure, origin)
        if picture.lacking:
            why = f"No font here has {picture.lacking}, which are drawn as boxes. Install one."
            self.note(f"figure {name}", why)
        files: dict[str, bytes | str] = {"png": picture.png, "pdf": picture.pdf}
        if data is not None:
            files["csv"] = self._as_csv(data)
        place = self._save("figures", name, caption, files)
        write_text(self.folder / f"records/{place}.json", recipe(figure, origin, marked) or "{}")
        display(Image(picture.png, width=round(90 * figure.get_figwidth()), alt=caption or name))
        self._caption(f"{caption or name} {advice}", place, *list(files)[1:])

    def table(self, name: str, frame: pd.DataFrame, caption: str = "", source: str = "") -> None:
        """Save as CSV and LaTeX, and show it under its caption."""
        require_plain_name("table", name)
        if frame.empty:
            return self.skip(f"table {name}", "This run has no data for it.")
        is_pivoted = isinstance(frame, pd.DataFrame) and any(frame.index.names)
        frame = tables.flattened(
            exhibits.in_words(frame) if is_pivoted and not self.notebook.is_own else frame
        )
        source = source or origins.as_source(self._origins.so_far)
        caption = f"{caption or name} ({exhibits.origin_of(frame, source, self.name)}.)"
        files = {"csv": self._as_csv(frame), "tex": exhibits.as_latex(frame, caption)}
        self._caption(caption, self._save("tables", name, caption, {**files}), "csv", "tex")
        display(HTML(exhibits.as_html(frame)))

    def _choose(self, codes: list[str]) -> None:
        valid = self.profile.languages(self.notebook.study)
        for code in set(codes) - set(self.profile.languages()):
            require_one_of("language", code, valid)
        self.chosen = codes
        if not self.codes(self.notebook.study):
            raise InputError(
                f"Notebook {self.notebook.number} has no language {', '.join(codes)}. Valid "
                f"names: {', '.join(valid) or 'none in this profile'}."
            )
        self.chosen = [] if self.notebook.gathers else codes

    def _refuse_changed_inputs(self, table: str) -> None:
        """A file may be saved between the cell that measures and the one that writes."""
        for given in inputs_behind(list_steps(self.only(self.chosen), TABLES[table].listings)):
            then = self._basis.inputs.get(given.reference)
            if then and then["fingerprint"] != given.fingerprint:
                raise Changed.of(given)

    def _note_reading(self, table: str) -> None:
        versions = self.results.versions(table)
        codes = versions.keys() & {"", *self.chosen} if self.chosen else versions
        self._basis.tables[table] = {code: versions[code] for code in codes}

    def _within(self, name: str) -> str:
        return Path("+".join(self.chosen), name).as_posix()

    def _as_csv(self, frame: pd.DataFrame) -> str:
        return as_csv(frame if "profile" in frame else frame.assign(profile=self.name))

    def _save(self, kind: str, name: str, caption: str, files: dict[str, bytes | str]) -> str:
        """Record a figure or a table, and give its files' place in the run, without the suffix."""
        within = self._within(name)
        self._shown[kind][within] = caption
        self._save_record()
        paths = {self.folder / f"figures/{within}.{suffix}": files[suffix] for suffix in files}
        copies = [earlier.save(self.folder, path, content) for path, content in paths.items()]
        if any(copies):
            outdated = earlier.print_files(self.folder, within)
            if "csv" not in files:
                outdated += set(earlier.figure_files(self.folder, within)) - set(paths)
            for file in outdated:
                earlier.move_away(self.folder, file)
            if not self._command:  # whose page would show this very sentence for ever
                say(f"The earlier {within} is kept in results/earlier/figures/.")
                records.mark_page(self.folder, self._page)
        return f"figures/{within}"

    def _caption(self, caption: str, place: str, *suffixes: str) -> None:
        """The site adds the links. In a notebook they would lead to another run's files."""
        links = [[suffix.upper(), f"{quote(place)}.{suffix}"] for suffix in suffixes]
        display(Markdown(f"*{as_text(caption)}*"), metadata={"links": links})

    def _retire(self) -> None:
        moved = records.retire(self.results)
        if moved and not self._command:
            say(" ".join(moved))
            if (self.folder / "report.html").is_file():
                from polyprobe.book.site import write_report

                write_report(self.folder)

    def _open_record(self) -> None:
        codes = ["+".join(self.chosen)] if self.chosen else []
        self._record = records.record_file(self.folder, self.notebook, codes)
        before = self._recorded()
        usual_page = ".".join([self.notebook.stem, *codes])
        self._page = self._command.get("page") or before.get("page", usual_page)
        self._basis = Basis(self.notebook.number)
        if self.notebook.is_own and "stamps" in before:
            self._basis = Basis.of(before["stamps"][""])
        self._shown: dict[str, Row] = {section: {} for section in SECTIONS}
        self._used: dict[str, Row] = before.get("used", {"models": {}, "data": {}, "jobs": {}})
        self._save_record()

    def _recorded(self) -> Row:
        """A reader may stop halfway, so what the cells below showed last time stays on record."""
        with suppress(OSError, ValueError, TypeError):
            return {} if self._command else {**read_json(self._record)}
        return {}

    def _save_record(self) -> None:
        covered = list(self.notebook.tables)
        if self.notebook.is_own:
            stamps = {"": self._basis.stamp()}
        else:
            codes = self.codes(self.notebook.study) if self.notebook.study else [""]
            stamps = {
                code: records.notebook_stamp(self.results, self.notebook, code, covered)
                for code in codes
            }
        sections = self._shown | self.told
        before = self._recorded()
        record = {key: before.get(key, {}) | now for key, now in sections.items()}
        about = {"notebook": self.notebook.number, "page": self._page, "chosen": self.chosen}
        about |= {"format": records.FORMAT, "used": self._used, "stamps": stamps, "covers": covered}
        write_json(self._record, about | record)


def _check_parameters(notebook: Notebook, **paths: object) -> None:
    for parameter, value in paths.items():
        if not isinstance(value, str | os.PathLike | None):  # papermill reads 3.10 as a number
            raise InputError(
                f"{parameter} is {value!r}, and no text. Give it to papermill with -r."
            )
    # papermill only warns of a misspelt parameter, so look at the cell that it injected.
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    injected = "\n".join(cell for cell in cells if cell.startswith("# Parameters\n"))
    for given in re.findall(r"^(\w+) =", injected, re.MULTILINE):
        is_declared = sum(bool(re.search(rf"(?m)^{given}\b", cell)) for cell in cells) > 1
        is_near_ours = difflib.get_close_matches(given, PARAMETERS, cutoff=0.8)
        if not notebook.is_own or (is_near_ours and not is_declared):
            require_one_of("parameter", given, PARAMETERS)
