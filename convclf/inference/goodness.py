"""How well a fit describes its rows: the few sums that need them, and the statistics they give."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..arrays import Array, any_of
from ..design import Block
from ..design.remote import in_brief, weighted_sums
from ..problem import Problem
from ..risks import RowRisk
from ..solvers.subspace import minimise_over
from .covariance import plain_risk
from .units import count_units, units_of


class TableFit(NamedTuple):
    """Of grouped rows, against a model with a probability for each: the deviance, Pearson's
    chi-squared, and the number of rows."""

    deviance: float
    pearson: float
    n_rows: float

    @classmethod
    def measure(cls, problem: Problem, risk: RowRisk, params: Array) -> "TableFit":
        def work(block: Block, target: Array, shares: Array, offset: Any, others: Array) -> Any:
            value = risk.differentiate(block, params, target, offset).value
            fitted, miss = np.exp(-value), -np.expm1(-value)  # of this outcome, and of the other
            pearson = (miss - others) ** 2 / np.maximum(fitted * miss, 1e-300)
            saturated = special.entr(others) + special.entr(1 - others)
            return 2 * shares @ (value - saturated), shares @ pearson

        by_row = risk.target, risk.shares, risk.offset, units_of(problem).other_shares
        deviance, pearson = (
            problem.data.count * float(x) for x in risk.design.reduce(work, *by_row)
        )
        return cls(max(deviance, 0.0), pearson, count_units(problem))

    def statistics(self, df: float | None) -> dict[str, float]:
        found = {"Table deviance": self.deviance}
        if df is not None and (spare := self.n_rows - df) >= 0:
            found["Table degrees of freedom"] = float(spare)
            found |= {"Pearson dispersion": self.pearson / spare} if spare else {}
        return found


@dataclass(frozen=True)
class Goodness:
    """The deviance is -2 log-likelihood, or the residual sum of squares under least squares.

    The null model has the intercepts and the offset alone. `fingerprint` is a mean that tells one
    response from another.
    """

    count: float
    deviance: float
    null_deviance: float
    fingerprint: float
    table: TableFit | None = None

    @classmethod
    def measure(cls, problem: Problem, risk: RowRisk, params: Array) -> "Goodness":
        data, count = problem.data, problem.data.count
        has_classes = data.response.codes is not None
        fingerprint = special.entr(data.class_weights / count).sum() if has_classes else 0.0
        if risk.loss.quadratic:
            shares, target = risk.shares, risk.target
            if has_classes and data.offset is None:
                shares, target = in_brief(shares, target)
            extra = [] if has_classes else [data.response.target**2]
            mean, square, *rest = weighted_sums(shares, target, target**2, *extra)
            # The target is measured from its mean, or from a sample's, so little cancels.
            null = (square - problem.intercept * mean**2).sum() / 2
            fingerprint += sum(each.sum() for each in rest)
        elif data.offset is None and problem.intercept:
            null = fingerprint
        else:
            null = _fit_null_model(problem)
        factor, value = 2 * count * problem.coordinates.unit**2, risk.evaluate(params).value
        if risk is problem.scaled.risk and not any_of(params[problem.coordinates.n_intercepts :]):
            null = value  # the same model, whose two values would differ by rounding
        is_table = data.counts is not None and risk.loss.is_likelihood
        table = TableFit.measure(problem, risk, params) if is_table else None
        return cls(count, float(factor * value), float(factor * null), float(fingerprint), table)

    @property
    def explained(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    @property
    def gaussian_deviance(self) -> float:
        """-2 log-likelihood of least squares, with the variance at its own maximum."""
        if self.deviance <= 0:
            return -math.inf
        return self.count * (1 + math.log(2 * math.pi * self.deviance / self.count))

    def criteria(self, deviance: float, df: float | None) -> dict[str, float]:
        found = {"Log-likelihood": 0.0 - deviance / 2}
        if df is None:
            return found
        return found | {"AIC": deviance + 2 * df, "BIC": deviance + math.log(self.count) * df}

    def of_likelihood(self, df: float | None) -> dict[str, Any]:
        deviances = {"Deviance": self.deviance, "Null deviance": self.null_deviance}
        found = self.criteria(self.deviance, df) | deviances | {"Pseudo R-squared": self.explained}
        return found if self.table is None else found | self.table.statistics(df)

    def of_least_squares(self, df: float | None, intercept: bool, width: int) -> dict[str, Any]:
        """Several responses are pooled, and have no likelihood in common."""
        found = {"R-squared": self.explained}
        if df is not None and (spare := self.count - df / width) > 0:
            found["Adjusted R-squared"] = (
                1 - (1 - self.explained) * (self.count - intercept) / spare
            )
            found["Residual error"] = math.sqrt(self.deviance / (spare * width))
        found["Deviance"] = self.deviance
        return found | (self.criteria(self.gaussian_deviance, df) if width == 1 else {})


def _fit_null_model(problem: Problem) -> float:
    risk = plain_risk(problem, None)
    count = (risk.n_cuts or risk.n_scores) * problem.intercept
    origin = problem.scaled.start * (np.arange(risk.size) < count)
    # One column is enough: it is the ones, or else its coefficient is held at zero.
    scaling = risk.design.scaling
    is_mixed = scaling is not None and scaling.mixed is not None
    narrow = risk if is_mixed else risk.on_columns(np.arange(min(risk.design.shape[1], 1)))
    return minimise_over(narrow, origin[: narrow.size], np.eye(narrow.size, count)).point.value
