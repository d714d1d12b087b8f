"""Profile-likelihood intervals: the values of a coefficient that the likelihood-ratio test keeps.

With one coefficient held, the rest are refitted, and `roots` finds where the root of the rise in
deviance meets the normal quantile. That root is nearly linear, so few refits are needed. Under
Firth's penalty the penalised likelihood is profiled, and the penalty stays that of the whole model.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg, special

from .. import roots
from ..arrays import Array
from ..errors import ConvergenceError
from ..problem import Problem
from ..risks import Point, Risk
from ..solvers.limit import Limit, runs_off
from ..solvers.subspace import minimise_over
from ..threads import serial_blas
from .covariance import inverse_root, plain_risk
from .estimates import Estimates
from .summary import critical_value

MOST_DOUBLINGS = 40


@dataclass(eq=False)
class _Profile:
    """The rise in deviance as the coefficient moves by t `step`s and the rest move along `free`."""

    risk: Risk
    centre: Array
    step: Array
    free: Array
    lowest: float
    count: float
    known: dict[float, Point] = field(default_factory=dict)

    def _reach(self, params: Array) -> float:
        """How far t may move at once. Near separation one standard error can be an absurd step."""
        return (2 + np.abs(params).max() / 2) / np.abs(self.step).max()

    def _point(self, t: float) -> Point:
        """Walk from the nearest refit, along the secant through the next nearest."""
        while t not in self.known:
            near, *others = sorted(self.known, key=lambda other: abs(other - t)) or [0.0]
            start, step = self.known[near].params if self.known else self.centre, self.step
            if others and abs(others[0] - near) > abs(t - near) / 4:
                step = (self.known[others[0]].params - start) / (others[0] - near)
            reach = self._reach(start)
            goal = min(max(t, near - reach), near + reach)
            # Cut-points may cross on the way; they are then put right at a point short of t.
            while not np.isfinite(self.risk.evaluate(start + (goal - near) * step).value):
                goal = (goal + near) / 2
                if abs(goal - near) < 1e-9 * abs(t - near) or len(self.known) > 500:
                    raise ConvergenceError("The likelihood is zero along this profile.")
            origin, slack = start + (goal - near) * step, 1e-8 / self.count
            self.known[goal] = minimise_over(self.risk, origin, self.free, slack=slack).point
        return self.known[t]

    def root_rise(self, t: float) -> float:
        return math.sqrt(max(2 * self.count * (self._point(t).value - self.lowest), 0.0))

    def crossing(self, critical: float, sign: float) -> float:
        """The nearest t on the side `sign` of 0 at which the test's verdict changes."""
        inner, outer = 0.0, sign * min(1.1 * critical, self._reach(self.centre))
        is_rejected = self.root_rise(0.0) > critical
        for _ in range(MOST_DOUBLINGS):
            if (self.root_rise(outer) > critical) != is_rejected:
                break
            inner, outer = outer, 2 * outer
        else:
            return sign * math.inf
        start, bracket = outer / 1.1, (min(inner, outer), max(inner, outer))
        return roots.newton(
            lambda t: self.root_rise(t) - critical, start, self._slope, bracket=bracket, ftol=1e-7
        ).root

    def _slope(self, t: float) -> float:
        """The other parameters are at their best, so their own movement adds nothing."""
        return self.count * float(self._point(t).gradient @ self.step) / (self.root_rise(t) or 1.0)


def _settled(
    risk: Risk, params: Array, whitener: Array, row: Array, count: float
) -> tuple[_Profile, float]:
    """The profile in units of the coefficient's standard error, and that error."""
    along = row @ whitener
    length = float(np.linalg.norm(along))
    step, free = whitener @ along / (length * count**0.5), whitener @ linalg.null_space(along[None])
    profile = _Profile(risk, params, step, free, risk.evaluate(params).value, count)
    return profile, length / count**0.5


def _diverging(problem: Problem, limit: Limit, row: Array, count: float) -> tuple[_Profile, float]:
    """The whole likelihood's profile, against its supremum. It starts from the null model."""
    length, scaled = float(np.linalg.norm(row)), problem.scaled
    free, lowest = linalg.null_space(row[None]), limit.solution.objective
    return _Profile(scaled.risk, scaled.start, row / length, free, lowest, count), length


def profile_table(
    estimates: Estimates,
    problem: Problem,
    params: Array,
    limit: Limit | None,
    rows: Array,
    level: float,
) -> pd.DataFrame:
    """For the summary's `rows`. `params` and `limit` solve `problem`, which has the fit's data."""
    critical, count = critical_value(level), estimates.goodness.count
    labels, positions, signs = (each[rows] for each in estimates.rows)
    risk = problem.scaled.risk if limit is None else limit.risk
    basis = np.eye(risk.size) if limit is None else limit.basis
    jacobian = problem.coordinates.jacobian()
    table = np.full((len(rows), 4), np.nan)
    table[:, 0] = signs * estimates.flat[positions] + 0.0
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        hessian = plain_risk(problem, limit).hessian(params)
        whitener = basis @ inverse_root(basis.T @ hessian @ basis)
        for line, position, sign in zip(table, positions, signs, strict=True):
            if not (row := sign * jacobian[position]).any():
                continue  # aliased
            if limit is None or not limit.unsettled[position].any():
                profile, unit = _settled(risk, params, whitener, row, count)
                centre, ends = line[0], [profile.crossing(critical, side) for side in (-1.0, 1.0)]
            else:
                profile, unit = _diverging(problem, limit, row, count)
                centre = float(row @ profile.centre)
                ends = _open_ends(profile, problem, row, critical)
            line[1] = 2 * special.ndtr(-profile.root_rise(-centre / unit))
            line[2:] = centre + unit * np.array(ends)
    return pd.DataFrame(table, labels, ["coef", "p", "lower", "upper"])


def _open_ends(profile: _Profile, problem: Problem, row: Array, critical: float) -> list[float]:
    """A side is infinite if some separating direction moves the coefficient that way."""
    lowest, highest = (not runs_off(problem, side * row) for side in (-1.0, 1.0))
    if lowest == highest:
        return [-math.inf, math.inf]
    closed = -1.0 if lowest else 1.0
    end = profile.crossing(critical, -closed if profile.root_rise(0.0) > critical else closed)
    return sorted([end, -closed * math.inf])
