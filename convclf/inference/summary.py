"""One fit's table of coefficients, with its statistics and notes.

A fit with no valid standard errors has the same table with only `coef` filled in, and a `reason`:

    Summary("Logit", coefficient_table(names, coef), {"Observations": 462}, reason="...")
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..parameters import check_number
from .layout import Layout, Printable, number


def critical_value(level: float, df: float = math.inf) -> float:
    """The half-width, in standard errors, of an interval with this coverage."""
    return -float(special.stdtrit(df, (1 - check_number("level", level, 0, 1, strict=True)) / 2))


def coefficient_table(
    index: Any, coef: Any, se: Any = math.nan, level: float = 0.95, df: float = math.inf
) -> pd.DataFrame:
    """Wald statistics and intervals, by Student's t if `df` is finite. NaN where `se` is."""
    coef = np.asarray(coef, dtype=float)
    se = np.broadcast_to(se, coef.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        z = coef / se
    reach = critical_value(level, df) * se
    columns = {"coef": coef, "se": se, "z": z, "p": 2 * special.stdtr(df, -np.abs(z))}
    return pd.DataFrame(columns | {"lower": coef - reach, "upper": coef + reach}, index=index)


def row_label(key: Any) -> str:
    return ": ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def statistic_text(value: Any, digits: int) -> str:
    """Counts are weighted, so they arrive as floats."""
    is_count = isinstance(value, float) and value.is_integer() and value < 1e15
    return number(int(value) if is_count else value, digits)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printable):
    """`table` has the columns coef, se, z, p, lower and upper; those left empty are not printed.

    `reason` says why a fit has no p-values. `marks` annotates rows by position, as "aliased".
    `df` is finite where z is referred to Student's t. Each equation starts with `n_constants` rows
    for its intercept or cut-points. The rows in `confounded` depend on which of some collinear
    columns were left out.
    """

    title: str
    table: pd.DataFrame
    statistics: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    reason: str | None = None
    marks: Mapping[int, str] = field(default_factory=dict)
    level: float = 0.95
    df: float = math.inf
    is_log_odds: bool = False
    digits: int = 4
    n_constants: int = 1
    confounded: Sequence[int] = ()

    @property
    def is_constant(self) -> Array:
        """A mask of the rows that are intercepts or cut-points."""
        index = self.table.index
        equations = index.codes[0] if index.nlevels > 1 else np.zeros(len(index))
        return self.table.groupby(equations).cumcount().to_numpy() < self.n_constants

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """exp(coef) and its interval; against the reference class in a multinomial fit.

        It is NaN for a column that cannot change while the others stay fixed.
        """
        if not self.is_log_odds:
            raise AttributeError("Only a logit's coefficients are log odds. See marginal_effects.")
        with np.errstate(over="ignore"):
            ratios = np.exp(self.table[["coef", "lower", "upper"]])
        ratios.iloc[list(self.confounded)] = np.nan
        return ratios.rename(columns={"coef": "odds_ratio"})

    @property
    def footnotes(self) -> list[str]:
        return [*([f"No p-values: {self.reason}"] if self.reason else []), *self.notes]

    def _facts(self) -> list[list[str]]:
        return [[name, statistic_text(v, self.digits)] for name, v in self.statistics.items()]

    def _layout(self) -> Layout:
        table, tail = self.table, 50 * (1 - self.level)
        cells = {name: [number(v, self.digits) for v in table[name]] for name in table}
        cells["z"] = ["" if math.isnan(z) else f"{z:.2f}" for z in table["z"]]
        cells["p"] = [
            "" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}" for p in table["p"]
        ]
        if self.is_log_odds:
            cells["odds ratio"] = [number(v, self.digits) for v in self.odds_ratios["odds_ratio"]]
        cells = {name: column for name, column in cells.items() if any(column)}
        titles = {"lower": f"{tail:g}%", "upper": f"{100 - tail:g}%"}
        titles["z"] = "z" if self.df == math.inf else "t"
        labels = [row_label(key) for key in table.index]
        for position, mark in self.marks.items():
            labels[position] += f" ({mark})"
        rows = list(zip(labels, *cells.values(), strict=True))
        header = ["", *(titles.get(name, name) for name in cells)]
        return Layout(self.title, header, [rows, self._facts()], self.footnotes)
