"""The cumulative-link likelihood of ordered levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, Expression
from ..columns import listing
from ..namespaces import at_most, namespace
from ..responses import Response, as_rows, read_labels
from .base import Loss
from .binary import BinaryLikelihood, Logistic, Probit

# Stands in for the missing cut-point of an end level: no probability lies beyond it.
FAR = 1e18


class IntervalDerivatives(NamedTuple):
    """Of -log(F(upper) - F(lower)), by row."""

    value: Array
    upper_slope: Array
    lower_slope: Array
    upper_curvature: Array
    lower_curvature: Array
    cross_curvature: Array


@dataclass(repr=False)
class Ordinal(Loss):
    """P(y > k) = F(f_k), with f_k = intercept_k + x'b, so the cut-points are minus the intercepts.

    `link` is "logit" or "probit". Levels are ordered by `order`, by an ordered Categorical, or as
    numbers.
    """

    link: str = "logit"
    order: Sequence[Any] | None = None

    is_likelihood = True
    is_portable = True
    is_nonnegative = True
    negligible = 1e-100

    @property
    def binary(self) -> BinaryLikelihood:
        if self.link not in ("logit", "probit"):
            raise ValueError(f"link must be 'logit' or 'probit', but it is {self.link!r}.")
        return Logistic() if self.link == "logit" else Probit()

    def read(self, y: Any, weights: Array) -> Response:
        labels = as_rows(y, len(weights), "y")
        codes, classes = read_labels(labels, weights)
        if self.order is not None:
            levels = list(self.order)
            if len(set(levels)) < len(levels):
                raise ValueError(f"order repeats a level: {listing(levels)}. List each once.")
            if unlisted := [level for level in classes.tolist() if level not in levels]:
                raise ValueError(f"y has {listing(unlisted)}, which order lacks. List every level.")
        elif isinstance(labels, pd.Categorical) and labels.ordered:
            levels = classes.tolist()
        elif classes.dtype.kind in "biuf":
            levels = sorted(classes.tolist())
        else:
            raise ValueError(
                f"The levels of y ({listing(classes)}) have no order, and the alphabet's is rarely "
                "the right one. Pass order=[lowest, ..., highest], or use an ordered Categorical."
            )
        ranking = np.argsort([levels.index(level) for level in classes.tolist()])
        codes = np.argsort(ranking).take(codes)
        return Response(codes, codes, classes[ranking])

    def interval_derivatives(self, upper: Array, lower: Array) -> IntervalDerivatives:
        """Exact in both tails, where F(upper) - F(lower) would cancel or underflow."""
        # F is symmetric, so an interval is mirrored to the side where F is small.
        xp, mirrored = namespace(upper), upper + lower > 0
        near, far = xp.where(mirrored, -lower, upper), xp.where(mirrored, -upper, lower)
        binary, ones = self.binary, xp.ones_like(upper)
        inner, outer = binary.derivatives(ones, near), binary.derivatives(ones, far)
        log_ratio = at_most(inner.value - outer.value, -1e-300)  # of F(far) to F(near)
        odds = xp.exp(log_ratio) / -xp.expm1(log_ratio)
        near_slope, far_slope = inner.slope * (1 + odds), -outer.slope * odds
        upper_slope = xp.where(mirrored, -far_slope, near_slope)
        lower_slope = xp.where(mirrored, -near_slope, far_slope)
        return IntervalDerivatives(
            inner.value + xp.log1p(odds),
            upper_slope,
            lower_slope,
            upper_slope * (upper_slope + binary.density_slope(upper)),
            lower_slope * (lower_slope + binary.density_slope(lower)),
            upper_slope * lower_slope,
        )

    def probabilities(self, scores: Array) -> Array:
        """Of each level. Each F is kept as 0 or 1 and a tail, so small differences keep digits."""
        by_cut = np.ascontiguousarray(scores.T)
        is_high, tails = by_cut > 0, self.binary.probability(-np.abs(by_cut))
        tails *= 1 - 2.0 * is_high
        levels = np.empty((len(by_cut) + 1, len(scores)))
        levels[0], levels[-1] = ~is_high[0] - tails[0], is_high[-1] + tails[-1]
        np.add(tails[:-1] - tails[1:], is_high[:-1] ^ is_high[1:], out=levels[1:-1])
        return levels.T

    def value(self, target: Array, scores: Array) -> Array:
        padded = np.pad(scores, ((0, 0), (1, 1)), constant_values=((0, 0), (FAR, -FAR)))
        rows = np.arange(len(target))
        upper, lower = padded[rows, target], padded[rows, target + 1]
        with np.errstate(over="ignore"):
            return np.where(upper > lower, self.interval_derivatives(upper, lower).value, np.inf)

    @property
    def has_conic_form(self) -> bool:
        return self.link == "logit"

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        """The logistic F has F(u) - F(l) = F(u) F(-l) (1 - exp(l - u))."""
        import cvxpy as cp

        shares, n_cuts = weights / weights.sum(), scores.shape[1]
        above, below = np.flatnonzero(target > 0), np.flatnonzero(target < n_cuts)
        total = shares[above] @ cp.logistic(-scores[above, target[above] - 1])
        total += shares[below] @ cp.logistic(scores[below, target[below]])
        if n_cuts > 1:
            gaps = scores[0, 1:] - scores[0, :-1]  # the same in every row
            total -= np.bincount(target, shares)[1:-1] @ cp.log(1 - cp.exp(gaps))
        return total, []

    def null_scores(self, target: Array, shares: Array) -> Array:
        return -self.binary.quantile(np.cumsum(np.bincount(target, shares))[:-1])

    def formula(self) -> str:
        link = "logistic" if self.link == "logit" else "Phi"
        return f"mean_i -log({link}(c_y - f_i) - {link}(c_{{y-1}} - f_i))"
