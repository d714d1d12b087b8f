"""What lambda means along a path, and which lambdas a path visits by default.

The grid starts from the null fit, in which every penalised coefficient is as near zero as its
bounds allow. The gradient there gives the smallest lambda that keeps it so.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from numbers import Integral
from operator import add
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..arrays import Array
from ..certificate import Iterate
from ..losses import HardMargin
from ..parameters import check_number
from ..penalties import Penalty
from ..problem import Problem
from ..terms import Terms
from ..threads import serial_blas
from .base import Progress
from .dispatch import PREFERRED, solve
from .existence import Existence

# A smooth penalty never zeroes a coefficient, so its grid starts where it lets the objective
# fall by this share of the null fit's.
FAINT_GAIN = 0.005


def penalty_at(penalty: Penalty | None, lam: float) -> Penalty:
    """The first term's `lam` becomes `lam`, and later terms keep their ratio to it."""
    parts: list[Any] = [] if penalty is None else [copy.copy(p) for p in penalty.summands()]
    tuned = [part for part in parts if hasattr(part, "lam")]
    if not tuned:
        raise ValueError(
            f"A path varies the penalty's lam, but the penalty is {penalty!r}. Name one that has "
            "a lam, such as convclf.Lasso() or convclf.Ridge()."
        )
    lams = [getattr(part.lam, "value", part.lam) for part in tuned]  # that of a cvxpy Parameter
    if len(tuned) > 1 and lams[0] == 0:
        raise ValueError(
            f"A path keeps the terms of {penalty!r} in proportion to the first, whose lam is 0. "
            "Give it a positive lam, or leave it out."
        )
    for part, ratio in zip(tuned, [1.0, *(own / lams[0] for own in lams[1:])], strict=True):
        object.__setattr__(part, "lam", lam * ratio)  # the copy may be of a frozen dataclass
    return reduce(add, parts)


def lambda_grid(problem: Problem, n_lams: int = 100, ratio: float | None = None) -> Array:
    """Falling lambdas, evenly spaced in logarithm, from the largest useful to `ratio` times it."""
    with serial_blas():
        return NullFit(problem).grid(n_lams, ratio)


class NullFit:
    """`unit` is the problem at lambda = 1. All positive lambdas share its coordinates."""

    def __init__(self, problem: Problem) -> None:
        penalty = penalty_at(problem.penalty, 1.0)
        self.unit = problem.with_penalty(penalty)

    @cached_property
    def iterate(self) -> Iterate:
        """The fit at an infinite lambda, with no constraints but bounds."""
        scaled = self.unit.scaled
        risk, terms = scaled.risk, scaled.terms
        Existence(self.unit).check_separation()
        params = scaled.start.copy()
        columns = risk.columns_of(~terms.penalised | (params != 0))
        if not len(positions := risk.positions(columns)):
            return Iterate(params, None if risk.loss.smooth else risk.shares)
        null = scaled.on_columns(columns)
        pinned = np.where(null.terms.penalised, null.start, null.terms.limits)
        bounds = pinned if np.isfinite(pinned).any() else None
        null = replace(null, terms=Terms(len(positions), bounds=bounds))
        solver = next(solver for solver in PREFERRED if solver.refusal(null) is None)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            found = solver.run(null, None, Progress(1e-14))
        params[positions] = found.params
        return Iterate(params, found.duals)

    @cached_property
    def slope(self) -> tuple[float, Array]:
        """The loss and its gradient."""
        risk: Any = self.unit.scaled.risk
        params, duals = self.iterate[:2]
        if risk.loss.smooth:
            return risk.evaluate(params)[1:3]
        value = risk.loss.mean(risk.target, risk.scores(params), risk.shares)
        return value, -risk.design.transpose_dot(risk.target * duals)

    def grid(self, n_lams: int, ratio: float | None) -> Array:
        if not isinstance(n_lams, Integral) or n_lams < 1:
            raise ValueError(f"n_lams must be a whole number, at least 1, but it is {n_lams!r}.")
        if ratio is not None:
            check_number("ratio", ratio, 0, 1, strict=True)
        if isinstance(self.unit.loss, HardMargin):
            raise ValueError("The hard margin is the same at every lambda. Use the Hinge loss.")
        if self.unit.data.columns.count and not self.unit.statement.terms.penalised.any():
            raise ValueError(
                f"{self.unit.penalty!r} gives no default grid: it is written in cvxpy, or its "
                "weights are all 0. Pass lams."
            )
        largest, firm = self._landmarks()
        if ratio is None:
            data = self.unit.data
            is_wide = len(data.weights) < data.columns.count
            ratio = (1e-2 if is_wide else 1e-4) * min(firm / largest, 1.0)
        # The hair's breadth covers the null fit's rounding, so that the first fit is empty.
        return (1 + 1e-10) * largest * np.geomspace(1.0, ratio, n_lams)

    def _landmarks(self) -> tuple[float, float]:
        """The largest useful lambda, and the one that holds scaled coefficients to about 1."""
        terms, params = self.unit.scaled.terms, self.iterate.params
        value, gradient = self.slope
        pull = np.abs(Terms(terms.size, bounds=terms.bounds).residual(params, gradient))
        pull = np.where(terms.penalised & (pull > 1e-14), pull, 0.0)
        if not pull.any():  # the null fit is the answer at every lambda
            return 1.0, 1.0
        grouped = np.zeros(terms.size) if terms.group_scale is None else terms.group_scale
        strength = sum(terms.powers.values(), grouped)
        # A coefficient on a bound other than zero is held there by any penalty.
        grip = terms.l1 + sum(
            w * np.abs(params) ** (q - 1) for q, w in terms.powers.items() if q > 1
        )
        single, soft = (pull > 0) & (grouped == 0) & (grip > 0), (pull > 0) & (grouped + grip == 0)
        exact = float((pull[single] / grip[single]).max(initial=0.0))
        if (pull * grouped).any():
            highest = float((pull[grouped > 0] / grouped[grouped > 0]).max()) * terms.size**0.5

            def moves(lam: float) -> bool:
                return bool((terms * lam).residual(params, gradient)[grouped > 0].any())

            exact = max(exact, _last_true(moves, 2 * highest))
        if not soft.any():
            exact = exact if self.unit.loss.smooth else self._tighten(exact, value)
            return exact, exact
        faint = max(
            self._faint(q, pull, weights, used)
            for q, weights in terms.powers.items()
            if (used := soft & (weights > 0)).any()
        )
        return max(exact, faint), float(pull.max() / np.median(strength[soft]))

    def _faint(self, q: float, pull: Array, weights: Array, used: Array) -> float:
        """Where the power q first lets the coefficients `used` matter."""
        scaled, pull, weights = self.unit.scaled, pull[used], weights[used]
        if q < 1:  # the lambda at which one coefficient, moving alone, first gains
            curvature: Any = 0.25
            if scaled.loss.smooth:
                curvature = scaled.risk.hessian_product(self.iterate.params).diagonal()[used]
            jump = 2 * (1 - q) / (2 - q) * pull / np.maximum(curvature, 1e-12)
            # Doubled, because a likelihood flattens along the jump and so gains more.
            return 2 * float((q / (2 - q) * pull * jump ** (1 - q) / weights).max())
        gains = np.log(pull * (1 - 1 / q)) + np.log(pull / weights) / (q - 1)
        allowed = FAINT_GAIN * (self.slope[0] if self.slope[0] > 0 else 1.0)
        return float(np.exp((q - 1) * (logsumexp(gains) - np.log(allowed))))

    def _tighten(self, ceiling: float, null_loss: float) -> float:
        """The hinge has many subgradients, so one gives only a ceiling. The answer is the best
        ratio of loss saved to penalty paid, which Dinkelbach's iteration finds from below.
        """
        terms = self.unit.scaled.terms
        if set(terms.powers) - {1.0} or self.unit.scaled.conditions:
            return ceiling
        base, lam, is_below = terms.value(self.iterate.params), ceiling / 2, False
        for _ in range(30):
            fit = solve(
                self.unit.with_penalty(penalty_at(self.unit.penalty, lam)), "auto", 1e-8, None
            )
            saved = null_loss + lam * base - fit.objective
            if saved > 1e-7 * null_loss:
                lam, is_below = lam + saved / (terms.value(fit.params) - base), True
            elif is_below:
                # At the tie itself every multiple of the first direction is optimal too.
                return min(lam * (1 + 1e-4), ceiling)
            else:
                lam /= 2
        return ceiling


def _last_true(holds: Callable[[float], bool], upper: float) -> float:
    """The least number, to rounding, at which `holds` has stopped being true."""
    lower = 0.0
    for _ in range(60):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if holds(middle) else (lower, middle)
    return upper
