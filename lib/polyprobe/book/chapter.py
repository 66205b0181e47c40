"""A run as one notebook sees it: ask for results, hand over tables, show figures and findings."""

import difflib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Image, Markdown, display

from polyprobe import names
from polyprobe.book import additions, earlier, exhibits, origins, pairs, records, tables
from polyprobe.book.asides import Asides
from polyprobe.book.basis import Basis, Stamps
from polyprobe.book.contents import CHAPTERS, TABLES, Notebook
from polyprobe.book.provenance import record_provenance
from polyprobe.book.results import Results
from polyprobe.book.upgrading import upgrade
from polyprobe.book.wording import as_text, counted, listed, say
from polyprobe.errors import InputError, require_one_of, require_plain_name
from polyprobe.experiments.steps import Listing, Row, Step, inputs_behind, language_codes
from polyprobe.experiments.sweep import sweep_jobs
from polyprobe.io import sources
from polyprobe.io.delimited import as_csv
from polyprobe.io.files import read_json, write_json, write_text
from polyprobe.jobs.job import Job
from polyprobe.jobs.store import Outcome
from polyprobe.plots.style import CALLS, Drawing, mark
from polyprobe.printing.figure import recipe
from polyprobe.run import Run

# Names a file in which `polyprobe run` passes on its options, and the jobs that it tried in vain.
COMMAND = "POLYPROBE_COMMAND"
PARAMETERS = ("profile", "language", "out")
# What a notebook's record holds, beside what it has skipped or warned of.
SECTIONS = "figures tables written notes_on_figures added origins jobs stored_tables models data"
REUSES = "It takes slow jobs from the project's stored results, and says so where it does."


class Chapter(Run):
    """However the notebook is run, it writes its tables and figures to `out`.

    Ours are named "01" to "09". Any other name is a notebook of your own. Opening one changes
    nothing on disk.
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
        self.results = Results(self.folder, self)
        self.companions = additions.companions(self, self.notebook)
        self._asides = Asides()
        self._origins = origins.Origins()
        self._study = self.notebook.study  # that of the latest table, which the next figure shows
        self._stamps = Stamps(self)
        self._basis = Basis(gathers=self.notebook.gathers)
        self._shown: dict[str, Row] = {section: {} for section in SECTIONS.split()}
        self._record = records.record_file(self.folder, self.notebook, self.chosen)
        self._before: Row | None = None  # what is still current of its last execution
        self._is_as_executed = bool(self._command)

    @property
    def device(self) -> str:
        """The profile's or the command's, for a cell that runs a model itself."""
        return self.profile.execution.device

    def _repr_markdown_(self) -> str:
        codes = self.codes(self.notebook.study)
        few = as_text(listed(map(names.name, codes)))
        languages = few if len(codes) <= 12 else f"{len(codes)} languages and treebanks"
        said = f"The outputs below come from profile **{as_text(self.name)}** ({languages})."
        return f"{said} {REUSES}" if self.profile.reuse_results else said

    def added(self, study: str) -> list[str]:
        """What the profile adds to `findings` in "disambiguation", "natural_text", "positions" or
        "tradeoff": the codes of languages, and the labels of models."""
        return additions.added(self, study)

    def origin(self, *tables: str) -> str:
        """Whether these tables are `measured` in this run, `stored` or `partly stored`."""
        return origins.as_source(origins.of_tables(self.folder, tables))

    def consult(self, listing: Listing) -> None:
        if self._quiet:
            return
        # Our notebooks treat each language apart. A user's may mix them, and the sweep has none.
        is_whole = self.notebook.is_own or listing.__name__ == sweep_jobs.__name__
        scopes = [",".join(self.chosen)] if is_whole else self.codes(self.notebook.study)
        stamps = {codes: self._stamps(listing.__name__, codes) for codes in scopes}
        self._basis.asked[listing.__name__] = stamps

    def finish(self, steps: Iterable[Step], whole: bool = False) -> list[tuple[Row, Job]]:
        steps = list(steps)
        if not any(job for _, job in steps):
            return []
        self._begin()
        done = super().finish(steps, whole)
        jobs = [job for _, job in done]
        origin = dict.fromkeys(jobs, "stored")
        origin |= dict.fromkeys(self.store.own_jobs(jobs), "measured")
        self._shown["jobs"] |= {job.key: [job.kind, origin[job]] for job in origin}
        self._origins.add({origin[job] for job in jobs})
        self.record(jobs)
        used = inputs_behind(Step({}, job) for job in jobs)
        for given in used:
            self._shown["models" if given.is_model else "data"][given.reference] = given.fingerprint
        self._basis.add_inputs(used.difference(*self._stamps.inputs.values()))
        self._save_record()
        return done

    def record(self, jobs: Sequence[Job] = (), **facts: Row) -> None:
        """Add jobs, or facts such as `versions`, to provenance.json."""
        record_provenance(self, list(jobs), self.notebook.is_own, **facts)

    def show_aside(self, opening: str, what: str, why: str) -> None:
        self._asides.add(opening, what, why)
        if self._before is not None:
            self._save_record()

    def show_added(self, lines: Sequence[str], figures: Sequence[str]) -> None:
        """Say where a reader's additions stand, and open the front page with that."""
        self._shown["added"] = {"lines": list(lines), "figures": list(figures)}
        self._save_record()
        for line in lines:
            say(line)

    def export_pairs(self) -> None:
        self._begin()
        for code in self.stimuli:
            self._tell_of_copy(f"results/pairs/{code}.csv", pairs.export_pairs(self, code))

    def write(self, table: str, frame: pd.DataFrame) -> pd.DataFrame:
        """Save a table as results/<table>.csv, with all its columns, and give it back."""
        require_plain_name("table", table)
        frame = tables.as_table(table, frame)
        self._begin()
        if table in TABLES and TABLES[table].notebook != self.notebook.number:
            self.results.add_columns(table, frame)
            return frame
        self._require_own_name("table", table, "written")
        basis = replace(
            self._basis, tables={t: v for t, v in self._basis.tables.items() if t != table}
        )
        if not self.results.is_current(basis):
            raise InputError(
                f"A file, a model or a table behind {table} has changed since this notebook read "
                "it. Run the notebook again from its start."
            )
        self._basis = basis
        codes = set(tables.languages_of(frame))
        if table in TABLES:
            self._study = TABLES[table].study
            codes |= set(self.codes(self._study) if "language" in frame else ())
        bases = {code: basis.of_language(code) for code in sorted(codes) or [""]}
        self._tell_of_copy(f"{table}.csv", self.results.write(table, frame, self.chosen, bases))
        self._shown["origins"][table] = self._origins.of_new_table(table in TABLES)
        self._shown["written"][table] = list(frame)
        if table not in TABLES:
            size = counted(len(frame), "row")
            words = f"{table}.csv has {size}, and the columns {listed(frame)}."
            self._caption(words, f"results/{table}", "csv")
        if table == "distances":  # its rows are joined to the pairs by number
            self.export_pairs()
        if table in TABLES and "published" in set(frame.get("source", ())):
            files = [e.tables.reference(t) for e in self.published() for t in e.tables.ALWAYS]
            self._shown["data"] |= {file: sources.fingerprint(file) for file in files}
            self.record(data=self._shown["data"])
        self._save_record()
        return frame

    def read(self, table: str) -> pd.DataFrame:
        """Any notebook's table. If rows are missing or out of date, say what to run."""
        upgrade(self.results)
        frame, versions = self.results.read(table)
        if table not in self._shown["written"]:
            codes = versions.keys() & {"", *self.chosen} if self.chosen else versions
            self._basis.tables[table] = {code: versions[code] for code in codes}
        behind = origins.of_tables(self.folder, [table])
        self._origins.add(behind)
        if "stored" in behind:
            self._shown["stored_tables"][table] = True
        if table not in TABLES or "language" not in frame:
            if not versions:
                self.skip(f"{table}.csv", "It is missing, out of date or edited. Run its notebook.")
            is_by_language = self.chosen and "language" in frame
            return frame[frame["language"].isin(self.chosen)] if is_by_language else frame
        number, study, _ = TABLES[table]
        wanted = self.codes(study)
        if missing := [code for code in wanted if code not in versions]:
            which = ", ".join(missing) if len(missing) <= 8 else counted(len(missing), "language")
            why = "It has not been run with these settings, or its tables were edited."
            remedy = f"Run notebook {number} first, for {which}."
            self.skip(f"notebook {number}'s results", f"{why} {remedy}")
        if not self.chosen:
            wanted += sorted(versions.keys() - wanted)  # which a cell has added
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

    def _require_own_name(self, what: str, name: str, *sections: str) -> None:
        owner, spelt = records.owner(self.folder, name, *sections)
        if spelt != name or owner not in ("", self.notebook.number):
            file = records.record_file(Path(), Notebook(owner), []).as_posix()
            is_users = owner not in (*CHAPTERS, self.notebook.number)
            release = f" If that notebook is gone, delete {file} in the run's folder." * is_users
            raise InputError(
                f"The name {spelt} belongs to notebook {owner}, in any letter case. Give your "
                f"{what} another name.{release}"
            )

    def _tell_of_copy(self, what: str, copy: Path | None) -> None:
        if copy and not self._command:  # which names such copies itself, and off the page
            say(f"The earlier {what} is kept as {copy.relative_to(self.folder).as_posix()}.")
            self._is_as_executed = False

    def _within(self, name: str) -> str:
        return Path("+".join(self.chosen), name).as_posix()

    def _as_csv(self, frame: pd.DataFrame) -> str:
        frame = frame if "profile" in frame else frame.assign(profile=self.name)
        return as_csv(frame, float_format=None if self.notebook.is_own else tables.DIGITS)

    def _save(self, kind: str, name: str, caption: str, files: dict[str, bytes | str]) -> str:
        """Record a figure or a table, and give its files' place in the run, without the suffix."""
        within = self._within(name)
        self._begin()
        self._require_own_name(kind[:-1], name, *records.EXHIBITS)
        if any(within in self._shown[other] for other in records.EXHIBITS if other != kind):
            raise InputError(
                f"A figure and a table named {name} would share a CSV file. Rename one."
            )
        self._shown[kind][within] = caption
        paths = {self.folder / f"figures/{within}.{suffix}": files[suffix] for suffix in files}
        self._is_as_executed &= bool(self._command) or all(map(Path.exists, paths))
        copies = [earlier.save(self.folder, path, content) for path, content in paths.items()]
        outdated = set(earlier.figure_files(self.folder, within)) - set(paths)
        for file in [*outdated, *earlier.print_files(self.folder, within) * any(copies)]:
            earlier.move_away(self.folder, file)
        self._tell_of_copy(within, next(filter(None, copies), None))
        self._save_record()
        return f"figures/{within}"

    def _caption(self, caption: str, place: str, *suffixes: str) -> None:
        """The site adds the links. In a notebook they would lead to another run's files."""
        links = [[suffix.upper(), f"{quote(place)}.{suffix}"] for suffix in suffixes]
        display(Markdown(f"*{as_text(caption)}*"), metadata={"links": links})

    def _begin(self) -> Row:
        """Before the first change on disk. Give what stays of the notebook's last record.

        By hand, a reader may stop halfway, so that is all that is still current. `polyprobe run`
        executes the whole notebook, and afterwards withdraws what it no longer made.
        """
        if self._before is None:
            self.claim_folder()
            upgrade(self.results)
            self.record()
            before = records.read_records(self.folder).get(self._record, {})
            if self._command:
                stays = before.get("execution") == self._command["execution"]
            else:
                stays = self.results.is_current(Basis(**before.get("basis", {})))
                records.withdraw_exhibits(self.folder, before, before if stays else {})
                self._is_as_executed = stays and before.get("executed", False)
            self._before = before if stays else {k: before[k] for k in {"page"} & before.keys()}
        return self._before

    def _save_record(self) -> None:
        before = self._begin()
        usual_page = ".".join([self.notebook.stem, *filter(None, ["+".join(self.chosen)])])
        page = self._command.get("page") or before.get("page", usual_page)
        record = records.blank(self.notebook.number, page, self.chosen)
        record |= {key: before.get(key, {}) | now for key, now in (self._shown | self.told).items()}
        if not self._command:
            # The n figures drawn so far take the place of the first n, so a renamed one is dropped.
            for kind in records.EXHIBITS:
                later = list(before.get(kind, {}).items())[len(self._shown[kind]) :]
                drawn = records.merged([self._shown], *records.EXHIBITS)
                record[kind] = self._shown[kind] | {
                    n: words for n, words in later if n not in drawn
                }
            records.withdraw_exhibits(self.folder, before, record)
        basis = replace(self._basis)
        basis.add(Basis(**before.get("basis", {})))
        record |= {"basis": asdict(basis), "languages": self.codes(self.notebook.study)}
        record |= {"executed": self._is_as_executed, "execution": self._command.get("execution")}
        write_json(self._record, record, indent=None)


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
