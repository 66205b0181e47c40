"""Mixed models, fitted by lme4 through pymer4, with everything that went wrong reported."""

import html
import importlib.util
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, stats

from polyprobe.errors import InputError, Unavailable, first_line

COLUMNS = ["term", "estimate", "se", "df", "p", "low", "high"]
R_PACKAGES = (
    "lme4 lmerTest broom broom.mixed emmeans report parameters performance insight tibble boot"
).split()
INSTALL_R = (
    "The mixed models need R and rpy2. Install them with: conda install -c conda-forge rpy2 "
    f"libopenblas {' '.join(f'r-{package.lower()}' for package in R_PACKAGES)}"
)


@dataclass(frozen=True, eq=False)
class Fit:
    """`coefficients` has term, estimate, se, df, p, and a 95% interval from low to high.

    A term that the data cannot estimate has a row of NaN, and `notes` says why.
    """

    formula: str
    coefficients: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    aic: float = np.nan
    singular: bool = False
    method: str = "not fitted"
    rows: int = 0
    notes: tuple[str, ...] = ()
    _confounded: tuple[str, ...] = ()

    def term(self, name: str) -> dict[str, float]:
        """One term's row: all NaN if it was not estimated, or stands in for a term that was not."""
        rows = self.coefficients.set_index("term").drop(list(self._confounded))
        return rows.reindex([name]).iloc[0].astype(float).to_dict()

    def _repr_html_(self) -> str:
        facts = (
            f"{self.method}, {self.rows:,} rows, AIC {self.aic:.2f}" if self.rows else self.method
        )
        formats = {"df": "{:.1f}".format, "p": lambda p: "<.001" if p < 0.001 else f"{p:.3f}"}
        table = self.coefficients.to_html(
            index=False, float_format="{:.4f}".format, formatters=formats, na_rep="–", border=0
        )
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        heading = f"<p><code>{html.escape(self.formula)}</code><br>{facts}</p>"
        return heading + table * bool(self.rows) + f"<ul>{notes}</ul>" * bool(notes)


def r_problem() -> str | None:
    """What keeps mixed models from running here, found without the slow import."""
    rscript = shutil.which("Rscript", path=_search_path())
    if not rscript or not importlib.util.find_spec("rpy2"):
        return INSTALL_R
    script = "cat(Filter(function(name) system.file(package = name) == '', commandArgs(TRUE)))"
    asked = subprocess.run([rscript, "-e", script, *R_PACKAGES], capture_output=True, text=True)
    return f"R lacks {asked.stdout}. {INSTALL_R}" if asked.stdout or asked.returncode else None


def r_versions() -> dict[str, str]:
    if isinstance(loaded := _import_r(), str):
        return {}
    version = loaded[1].r("function(name) format(packageVersion(name))")
    return {"R": version("base")[0], "lme4": version("lme4")[0], "lmerTest": version("lmerTest")[0]}


def fit_mixed(formula: str, frame: pd.DataFrame, reml: bool = True) -> Fit:
    """Fit an lme4 formula, with Satterthwaite's p-values. Without random terms: least squares.

    Incomplete rows are dropped and counted. A factor's reference level is the first category of a
    pandas Categorical, and otherwise the first in sorted order.
    """
    tidystats, R = _load_r()
    names = list(R.r("function(f) all.vars(try(str2lang(f), silent = TRUE))")(formula))
    if not names or "~" not in formula:
        raise InputError(f"{formula!r} is no formula. Write one like y ~ x + (1|group).")
    if missing := [name for name in names if name not in frame]:
        known = ", ".join(map(str, frame.columns))
        raise InputError(f"{formula}: the frame has no column {missing[0]}. It has {known}.")
    data = frame[names].replace([np.inf, -np.inf], np.nan).dropna()
    notes = [f"{len(frame) - len(data):,} incomplete rows were dropped."] * (len(data) < len(frame))
    if len(data) < 3 or data[names[0]].nunique() < 2:
        raise InputError(
            f"{formula} cannot be estimated: it needs three complete rows, and an outcome that "
            "varies."
        )
    constant = [name for name in names[1:] if data[name].nunique() < 2]
    fitted_formula, dropped = _without(R, formula, constant)
    notes += [f"{term} cannot be estimated: the data has one level of it." for term in dropped]

    mixed = "|" in formula
    # `models.lmer` would silently fit REML whatever we asked for.
    fitter, options = (tidystats.lmer, {"REML": reml}) if mixed else (tidystats.lm, {})
    with _listening(R, formula) as heard:
        model = fitter(fitted_formula, data=(in_r := _for_r(data)), **options)
        coefficients = _coefficients(R, model, mixed)
    if mixed and bool(R.r("lme4::isREML")(model)[0]) != reml:
        raise RuntimeError("pymer4 did not use the method that was asked for.")

    aliased = coefficients.loc[coefficients["estimate"].isna(), "term"]
    notes += [f"{term} cannot be estimated: other terms determine it." for term in aliased]
    confounded = (
        [t for t in _entangled(R, fitted_formula, in_r) if t not in set(aliased)]
        if len(aliased)
        else []
    )
    if confounded:
        notes.append(f"So {', '.join(confounded)} cannot be told apart from what was left out.")
    singular = bool(mixed and tidystats.is_singular(model))
    notes += ["Singular fit: a random effect's variance is estimated as zero."] * singular
    said = (line.strip() for line in "".join(heard).splitlines())
    if rest := [
        line for line in said if line and not line.startswith(("boundary", "fixed-effect"))
    ]:
        notes.append(f"R says: {' '.join(rest)}")
    coefficients = coefficients.set_index("term").reindex([*coefficients["term"], *dropped])
    method = ("REML" if reml else "ML") if mixed else "least squares"
    aic = float(R.r("AIC")(model)[0])
    return Fit(
        formula,
        coefficients.reset_index(),
        aic,
        singular,
        method,
        len(data),
        tuple(notes),
        tuple(confounded),
    )


def try_fit(formula: str, frame: pd.DataFrame, reml: bool = True) -> Fit:
    """For notebooks, which go on when a small run cannot support a model, and show why."""
    try:
        return fit_mixed(formula, frame, reml)
    except InputError as error:
        return Fit(formula, notes=(str(error),))


class Fits(dict[str, Fit]):
    """One formula, fitted separately to each source of data."""

    def __init__(self, formula: str, frame: pd.DataFrame, reml: bool = True) -> None:
        parts = frame.groupby("source", sort=False)
        super().__init__({source: try_fit(formula, part, reml) for source, part in parts})

    def term(self, name: str) -> dict[str, dict[str, float]]:
        return {source: fit.term(name) for source, fit in self.items()}

    def _repr_html_(self) -> str:
        shown = (f"<p><b>Data: {source}</b></p>{fit._repr_html_()}" for source, fit in self.items())
        return "".join(shown) or "<p>This run has no data for this model.</p>"


def _search_path() -> str:
    """This environment's own R comes first, also when the environment is not activated."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


@cache
def _import_r() -> tuple[Any, Any] | str:
    if problem := r_problem():
        return problem
    os.environ["PATH"] = _search_path()
    try:
        with warnings.catch_warnings():  # rpy2 reports each variable that R's start-up redefines
            warnings.filterwarnings("ignore", "Environment variable", UserWarning)
            from pymer4 import tidystats
            from rpy2 import robjects
    except (ImportError, RuntimeError, OSError) as error:
        return f"R did not start ({first_line(error)}). {INSTALL_R}"
    return tidystats, robjects


def _load_r() -> tuple[Any, Any]:
    if isinstance(loaded := _import_r(), str):
        raise Unavailable(loaded)
    return loaded


def _for_r(data: pd.DataFrame) -> Any:
    """Text goes to R as factor levels, in an order that does not depend on R's locale."""
    import polars

    columns = {}
    for name, column in data.infer_objects().items():
        if pd.api.types.is_bool_dtype(column):
            columns[name] = polars.Series(column.to_numpy(bool))
        elif pd.api.types.is_numeric_dtype(column):
            columns[name] = polars.Series(column.to_numpy(float))
        else:
            factor = column.astype("category").cat.remove_unused_categories()
            levels = polars.Enum([str(level) for level in factor.cat.categories])
            columns[name] = polars.Series([str(value) for value in factor], dtype=levels)
    # polars calls its Enums ordered, and R would give them polynomial contrasts.
    unordered = "function(d) rapply(d, factor, 'ordered', how = 'replace', ordered = FALSE)"
    tidystats, R = _load_r()
    return R.r(unordered)(tidystats.polars2R(polars.DataFrame(columns)))


def _without(R: Any, formula: str, constant: list[str]) -> tuple[str, list[str]]:
    """The formula without its fixed terms that involve a constant, and those terms."""
    terms = R.r("function(f) labels(terms(as.formula(f)))")(formula)
    variables = R.r("function(term) all.vars(str2lang(term))")
    dropped = [t for t in terms if "|" not in t and set(variables(t)) & set(constant)]
    if not dropped:
        return formula, []
    update = R.r("function(f, change) deparse1(update(as.formula(f), change))")
    return update(formula, ". ~ . - " + " - ".join(dropped))[0], dropped


def _entangled(R: Any, formula: str, data: Any) -> list[str]:
    """The terms in any linear dependence. R drops one, and credits its effect to the rest."""
    terms = R.r("function(f) labels(terms(as.formula(f)))")(formula)
    fixed = " + ".join(["~ 1", *(term for term in terms if "|" not in term)])
    design = R.r("function(f, d) model.matrix(as.formula(f), d)")(fixed, data)
    columns = np.asarray(design)
    columns = columns / np.linalg.norm(columns, axis=0).clip(min=1e-300)
    involved = np.abs(linalg.null_space(columns.T @ columns, rcond=1e-12)).sum(axis=1) > 1e-6
    return [name for name, found in zip(design.colnames, involved, strict=True) if found]


@contextmanager
def _listening(R: Any, formula: str) -> Iterator[list[str]]:
    """Collect what R says meanwhile, which is where lme4 reports trouble."""
    from rpy2.rinterface_lib import callbacks, embedded

    heard: list[str] = []
    console, callbacks.consolewrite_warnerror = callbacks.consolewrite_warnerror, heard.append
    warn = R.r("getOption('warn')")[0]
    R.r("options(warn = 1)")  # at once, and not when R next returns to its prompt
    try:
        yield heard
    except embedded.RRuntimeError as error:
        cause = " ".join(str(error).rpartition(" : ")[2].removeprefix("Error:").split())
        raise InputError(
            f"{formula} cannot be estimated: {cause}. Add data or simplify it."
        ) from None
    finally:
        callbacks.consolewrite_warnerror = console
        R.r["options"](warn=warn)


def _coefficients(R: Any, model: Any, mixed: bool) -> pd.DataFrame:
    summary = R.r("function(m) coef(summary(m))")(model)
    table = pd.DataFrame(np.asarray(summary), list(summary.rownames), list(summary.colnames))
    every = "names(lme4::fixef(m, add.dropped = TRUE))" if mixed else "names(coef(m))"
    table = table.reindex(list(R.r(f"function(m) {every}")(model)))
    table = table.rename(columns={"Estimate": "estimate", "Std. Error": "se", "Pr(>|t|)": "p"})
    if not mixed:
        table["df"] = np.where(table["se"].notna(), R.r("df.residual")(model)[0], np.nan)
    margin = stats.t.ppf(0.975, table["df"]) * table["se"]
    table = table.assign(low=table["estimate"] - margin, high=table["estimate"] + margin)
    return table.rename_axis("term").reset_index()[COLUMNS]
