"""Profile-likelihood intervals: the values of a coefficient that the likelihood-ratio test keeps.

Under Firth's penalty the penalised likelihood is profiled, and the penalty stays that of the whole
model. It can have several local maxima, so each limit and test comes with a search for the highest.
"""

import math

import numpy as np
import pandas as pd
from scipy import linalg, special

from ..arrays import Array
from ..problem import Problem
from ..risks import FirthRisk, Point, Risk
from ..solvers.limit import Limit, runs_off
from ..threads import serial_blas
from .covariance import inverse_root, plain_risk
from .estimates import Estimates
from .local_minima import local_minima
from .profile_curve import FirthProfile, Profile
from .summary import critical_value


def _settled(
    risk: Risk, params: Array, whitener: Array, row: Array, count: float
) -> tuple[Profile, float]:
    """The profile in units of the coefficient's standard error, and that error."""
    along = row @ whitener
    length = float(np.linalg.norm(along))
    step, free = whitener @ along / (length * count**0.5), whitener @ linalg.null_space(along[None])
    profile = Profile(risk, params, step, free, risk.evaluate(params).value, count)
    return profile, length / count**0.5


def _diverging(problem: Problem, limit: Limit, row: Array, count: float) -> tuple[Profile, float]:
    """The whole likelihood's profile, against its supremum. It starts from the null model."""
    length, scaled = float(np.linalg.norm(row)), problem.scaled
    free, lowest = linalg.null_space(row[None]), limit.solution.objective
    return Profile(scaled.risk, scaled.start, row / length, free, lowest, count), length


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

    def fill(whitener: Array, modes: list[Point]) -> None:
        for line, position, sign in zip(table, positions, signs, strict=True):
            if not (row := sign * jacobian[position]).any():
                continue  # aliased
            profile: Profile | FirthProfile
            if limit is None or not limit.unsettled[position].any():
                profile, unit = _settled(risk, params, whitener, row, count)
                if isinstance(risk, FirthRisk):
                    profile = FirthProfile(risk, profile, row / unit, modes)
                centre, ends = line[0], [profile.crossing(critical, side) for side in (-1.0, 1.0)]
            else:
                profile, unit = _diverging(problem, limit, row, count)
                centre = float(row @ profile.centre)
                ends = _open_ends(profile, problem, row, critical)
            line[1] = 2 * special.ndtr(-profile.root_rise(-centre / unit))
            line[2:] = centre + unit * np.array(ends)

    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        hessian = plain_risk(problem, limit).hessian(params)
        whitener = basis @ inverse_root(basis.T @ hessian @ basis)
        modes, reference = [risk.evaluate(params)], None
        if isinstance(risk, FirthRisk):
            modes = local_minima(risk, modes[0], basis)
        while modes[0] is not reference:  # a profile that meets a lower minimum outdates the table
            reference = modes[0]
            fill(whitener, modes)
    return pd.DataFrame(table, labels, ["coef", "p", "lower", "upper"])


def _open_ends(profile: Profile, problem: Problem, row: Array, critical: float) -> list[float]:
    """A side is infinite if some separating direction moves the coefficient that way."""
    lowest, highest = (not runs_off(problem, side * row) for side in (-1.0, 1.0))
    if lowest == highest:
        return [-math.inf, math.inf]
    closed = -1.0 if lowest else 1.0
    end = profile.crossing(critical, -closed if profile.root_rise(0.0) > critical else closed)
    return sorted([end, -closed * math.inf])
