"""The result of `fit_mixed`."""

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from polyprobe.stats.estimation import Estimate

COLUMNS = ["term", "estimate", "se", "df", "p", "low", "high"]
VARIANCES = ["group", "term", "variance", "sd"]


@dataclass(frozen=True, eq=False)
class Fit:
    """`coefficients` has term, estimate, se, df, p, and a 95% interval from low to high.

    A term that the data cannot estimate has a row of NaN, and `notes` says why. `variances` has
    group, term, variance and sd. Other families are on their link's scale, such as log odds.
    `aic` and `loglik` are always those of the ML fit, since REML's cannot compare fixed effects.
    `fitted` and `residuals` are R's, with a value or NaN for each row of the frame.
    """

    formula: str
    coefficients: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    aic: float = np.nan
    singular: bool = False
    method: str = "not fitted"
    rows: int = 0
    notes: tuple[str, ...] = ()
    _confounded: tuple[str, ...] = ()
    family: str = "gaussian"
    variances: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=VARIANCES))
    _estimate: Estimate | None = field(default=None, repr=False)  # R's model and data
    reml_aic: float = np.nan  # R's AIC() of a REML fit
    link: str = "identity"
    loglik: float = np.nan
    fitted: pd.Series = field(default_factory=pd.Series)
    residuals: pd.Series = field(default_factory=pd.Series)
    _untestable: tuple[str, ...] = ()  # terms that are in the model, but have no test

    def term(self, name: str) -> dict[str, float]:
        """One term's row: all NaN if it was not estimated, or stands in for a term that was not."""
        rows = self.coefficients.set_index("term").drop(list(self._confounded))
        return rows.reindex([name]).iloc[0].astype(float).to_dict()

    def _repr_html_(self) -> str:
        facts = self.method
        table = ""
        if self.rows:
            facts += f", {self.rows:,} rows, AIC (ML) {self.aic:.2f}"
            formats: dict[Any, Any] = {"df": "{:.1f}".format, "p": _p_value}
            table = self.coefficients.to_html(
                index=False, float_format="{:.4f}".format, formatters=formats, na_rep="–", border=0
            )
        items = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        notes = f"<ul>{items}</ul>" if items else ""
        return f"<p><code>{html.escape(self.formula)}</code><br>{facts}</p>{table}{notes}"


def _p_value(p: float) -> str:
    return "<.001" if p < 0.001 else f"{p:.3f}"
