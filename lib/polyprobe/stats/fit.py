"""The result of `fit_mixed`."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from polyprobe.errors import InputError
from polyprobe.stats import effects
from polyprobe.stats.estimation import Estimate

COLUMNS = ["term", "estimate", "se", "df", "p", "low", "high"]
VARIANCES = ["group", "term", "variance", "sd"]
CORRELATIONS = ["group", "term1", "term2", "correlation"]


def _empty(columns: list[str]) -> Any:
    return field(default_factory=lambda: pd.DataFrame(columns=columns))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """`coefficients` has term, estimate, se, df, p, and a 95% interval from low to high.

    A term that the data cannot estimate has a row of NaN, and `notes` says why. `variances` and
    `correlations` describe the random effects, and `coding` says what the coefficients mean.
    Other families are on their link's scale, such as log odds.
    `aic` and `loglik` are always those of the ML fit, since REML's cannot compare fixed effects.
    `fitted` and `residuals` are R's, with a value or NaN for each row of the frame.
    """

    formula: str
    coefficients: pd.DataFrame = _empty(COLUMNS)
    aic: float = np.nan
    singular: bool = False
    method: str = "not fitted"
    rows: int = 0
    notes: tuple[str, ...] = ()
    family: str = "gaussian"
    link: str = "identity"
    variances: pd.DataFrame = _empty(VARIANCES)
    correlations: pd.DataFrame = _empty(CORRELATIONS)
    groups: dict[str, int] = field(default_factory=dict)  # how many of each kind
    coding: tuple[str, ...] = ()
    reml_aic: float = np.nan  # R's AIC() of a REML fit
    loglik: float = np.nan
    fitted: pd.Series = field(default_factory=pd.Series)
    residuals: pd.Series = field(default_factory=pd.Series)
    _estimate: Estimate | None = None  # R's model and data
    _confounded: tuple[str, ...] = ()  # terms that stand in for one that was left out
    _untestable: tuple[str, ...] = ()  # terms that are in the model, but have no test

    def term(self, name: str) -> dict[str, float]:
        """One term's row: all NaN if it was not estimated, or stands in for a term that was not."""
        rows = self.coefficients.set_index("term").drop(list(self._confounded))
        return rows.reindex([name]).iloc[0].astype(float).to_dict()

    def anova(self) -> pd.DataFrame:
        """Type III tests, whatever the coding: term, statistic, df, den_df and p.

        The statistic is F where there is a `den_df`, and otherwise Wald's chi-square.
        """
        return effects.type_three_tests(self._finished(), self._untestable)

    def means(self, *factors: str) -> pd.DataFrame:
        """The estimated mean of each combination of levels, averaged over the other factors."""
        return effects.marginal_means(self._finished(), self._untestable, factors)

    def differences(self, *factors: str, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each pair of those means, within each level of `by`, with Tukey's correction there."""
        within = [by] if isinstance(by, str) else list(by or ())
        return effects.marginal_means(self._finished(), self._untestable, factors, within, True)

    def _finished(self) -> Estimate:
        if self._estimate is None:
            raise InputError(f"{self.formula} was not fitted. {' '.join(self.notes)}")
        return self._estimate

    def __repr__(self) -> str:
        parts = [f"{self.formula}\n{self._facts()}"]
        for title, table in self._tables().items():
            parts.append(f"{title}:\n{table.to_string(**FORMATS)}")
        for title, sentences in {"Coding": self.coding, "Notes": self.notes}.items():
            lines = [textwrap.fill(f"- {each}", 100, subsequent_indent="  ") for each in sentences]
            if lines:
                parts.append("\n".join([f"{title}:", *lines]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [f"<p><code>{html.escape(self.formula)}</code><br>{html.escape(self._facts())}</p>"]
        for title, table in self._tables().items():
            parts.append(f"<p>{title}:</p>{table.to_html(border=0, **FORMATS)}")
        if items := [f"<li>{html.escape(each)}</li>" for each in (*self.coding, *self.notes)]:
            parts.append(f"<ul>{''.join(items)}</ul>")
        return "".join(parts)

    def _facts(self) -> str:
        if not self.rows:
            return self.method
        facts = [self.method, f"{self.rows:,} rows"]
        if (self.family, self.link) != ("gaussian", "identity"):
            facts.insert(0, f"{self.family} ({self.link} link)")
        facts += [f"{count:,} groups by {group}" for group, count in self.groups.items()]
        return ", ".join([*facts, f"AIC (ML) {self.aic:.2f}"])

    def _tables(self) -> dict[str, pd.DataFrame]:
        coefficients = self.coefficients.copy()
        statistic = "t" if coefficients["df"].notna().any() else "z"
        coefficients.insert(4, statistic, coefficients["estimate"] / coefficients["se"])
        tables = {
            "Random effects" if self.groups else "Variance": self.variances,
            "Their correlations": self.correlations,
            "Fixed effects": coefficients,
        }
        return {title: table for title, table in tables.items() if len(table)}


def _number(value: float) -> str:
    return f"{value:.2e}" if 0 < abs(value) < 5e-4 else f"{value:.4f}"


def _p_value(p: float) -> str:
    return "<.001" if p < 0.001 else f"{p:.3f}"


FORMATS: dict[str, Any] = {
    "index": False,
    "float_format": _number,
    "formatters": {"df": "{:.1f}".format, "p": _p_value},
    "na_rep": "–",
}
