"""How far a candidate is from optimal, judged from its numbers alone.

For the margin losses this is the duality gap at the candidate's row multipliers. For smooth losses
it is the KKT residual r measured by the Hessian, r' H^-1 r / 2: the fall in the objective that is
still to be had, whatever the columns' units or correlation. Constraints add their complementary
slackness to either. The sum is divided by the objective.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import (
    Array,
    add_diagonal,
    any_of,
    largest_size,
    smallest_eigenvalue,
    solve_semidefinite,
)
from .conditions import CvxpyCode
from .faint_curvature import gain_along_collinear, gain_past_outliers
from .losses import Squared, SquaredHinge
from .losses.margins import MarginLoss
from .risks import Risk, ScalarRisk, VectorRisk
from .scaled import ScaledProblem
from .terms import Terms

# Past the first size the Hessian's diagonal is tried first, and past the second it is all we use.
CHEAP_HESSIAN, LARGEST_HESSIAN = 500, 4000
# The diagonal cannot see correlation, so its estimate is inflated by this allowance for it.
DIAGONAL_ALLOWANCE = 1e4


class Certificate(float):
    """The relative excess of the objective over the optimum, or the constraints' violation if that
    is larger. `kind` is "duality gap" or "KKT residual".
    """

    kind: str
    tolerance: float

    def __new__(cls, value: float, kind: str = "", tolerance: float = 0.0) -> Self:
        self = super().__new__(cls, value if value == value else np.inf)
        self.kind, self.tolerance = kind, tolerance
        return self

    @property
    def holds(self) -> bool:
        return self <= self.tolerance

    def __repr__(self) -> str:
        return f"{float(self):.1e} ({self.kind})"


class Iterate(NamedTuple):
    """What a solver returns: parameters, row multipliers, and a multiplier for each condition."""

    params: Array
    duals: Array | None = None
    multipliers: tuple[Array, ...] = ()
    report: str = ""  # the solver's own account of a failure, used in messages and never believed


class Assessment(NamedTuple):
    objective: float
    certificate: Certificate
    violation: float
    residual: Array
    bound_multipliers: Any


def margin_gap(shortfall: Array, duals: Array, caps: Array, radius: float) -> tuple[float, ...]:
    """(loss, slackness, violation) of rows that pay `caps` for each unit of `shortfall`."""
    shortfall = np.where(np.abs(shortfall) > 4e-15 * radius, shortfall, 0.0)  # less is rounding
    hard, excess = np.isinf(caps), np.maximum(shortfall, 0.0)
    losses = np.where(hard, 0.0, caps) * excess
    return losses.sum(), np.abs(losses - duals * shortfall).sum(), excess.max(where=hard, initial=0)


def diagonal_decrease(residual: Array, curvature: Array, radius: float) -> float:
    """The gain from moving each parameter alone; one without curvature may move about `radius`."""
    stiffness = np.maximum(2 * curvature, np.abs(residual) / radius + 1e-300)
    return float(residual @ (residual / stiffness))


def _decreases(
    risk: Risk, terms: Terms, params: Array, gradient: Array, residual: Array, joining: Any = False
) -> Iterator[tuple[float, Array | None]]:
    """Estimates of the gain that remains, each dearer and tighter than the last.

    Newton's step comes with any that an outlier's curvature may have made too small.
    """
    radius, curvature = 1 + largest_size(params), terms.curvature(params, gradient)
    moving = terms.is_smooth_at(params)
    if not terms.is_smooth:
        moving = moving | (residual != 0) | joining
    count, is_smooth = int(np.count_nonzero(moving)), risk.loss.smooth
    # A Hessian is formed for all the scores of a column, however few of them move.
    side = len(risk.columns_of(moving)) * risk.n_scores if is_smooth else count
    if not is_smooth or not any_of(residual) or not side:
        yield diagonal_decrease(residual, curvature, radius), None
    elif side > CHEAP_HESSIAN:
        diagonal = risk.hessian_product(params).diagonal() / DIAGONAL_ALLOWANCE
        if side <= LARGEST_HESSIAN:  # a penalty's own curvature is a floor with no guess in it
            diagonal = np.where(curvature > 0, 0.0, diagonal)
        yield diagonal_decrease(residual, diagonal + curvature, radius), None
    if not (count and side <= LARGEST_HESSIAN and (is_smooth or terms.group is not None)):
        return
    step = np.zeros(len(params))
    own = residual[moving]
    damping = abs(own) / (2 * radius)
    for floor in risk.hessian_floors(params, moving) if is_smooth else [np.zeros((count, count))]:
        matrix = add_diagonal(floor, curvature[moving]) if terms.powers else floor
        if terms.group is not None:
            matrix = matrix + terms.group_hessian(params, moving)(np.eye(count))
        step[moving] = solve_semidefinite(add_diagonal(matrix, damping), -own)
        estimate = -float(residual.dot(step)) / 2
        typical = floor.trace() / count
        smallest = smallest_eigenvalue(matrix) if is_smooth else np.inf
        if smallest < 1e-11 * typical:
            hidden = gain_along_collinear(risk, terms, params, moving, residual, curvature, typical)
            estimate = max(estimate, hidden)
        # A multinomial's Hessian is singular along a shift of all classes, collinear or not.
        may_join = is_smooth and (risk.n_scores == 1 or risk.loss.quadratic)
        if joining is False and 1.0 in terms.powers and may_join:
            near = _pulled_off_zero(risk, terms, params, gradient, step, estimate) & ~moving
            if near.any():
                # Any subgradient gives a bound. The second suits a column whose twin is moving.
                leaving = np.where(near, gradient - np.sign(gradient) * terms.l1, residual)
                estimate = min(
                    gain
                    for each in (residual, leaving)
                    for gain, _ in _decreases(risk, terms, params, gradient, each, near)
                )
        is_doubtful = risk.loss.is_likelihood and smallest < 1e-3 * typical
        # Only a step this long can move a row's score far enough to change its curvature.
        is_doubtful = is_doubtful and step @ step > 1e-4 * risk.shares.min()
        yield estimate, step if is_doubtful else None


def _pulled_off_zero(
    risk: Risk, terms: Terms, params: Array, gradient: Array, step: Array, gain: float
) -> Array:
    """The lasso's zeros that `step` would dislodge. Among collinear columns that can gain much."""
    spare = terms.l1 - np.abs(gradient)
    # No loss curves by more than 2 along a unit column, which limits how far a gradient can move.
    near = (params == 0) & (spare >= 0) & (spare**2 < 4 * gain) & (terms.l1 > 0)
    if near.any():
        near &= np.abs(gradient + risk.hessian_product(params) @ step) > terms.l1
    return near


def assess(problem: ScaledProblem, iterate: Iterate, tolerance: float) -> Assessment:
    risk, loss, params = problem.risk, problem.loss, iterate.params
    kind = "KKT residual" if loss.smooth else "duality gap"
    radius = 1 + largest_size(params)
    has_duals = loss.smooth or iterate.duals is not None
    if not (
        math.isfinite(radius) and has_duals and len(iterate.multipliers) == len(problem.conditions)
    ):
        nothing = np.full(len(params), np.nan)
        return Assessment(np.nan, Certificate(np.inf, kind, tolerance), np.inf, nothing, nothing)

    penalty = problem.penalty(params)
    if isinstance(loss, MarginLoss):
        assert isinstance(risk, ScalarRisk) and iterate.duals is not None
        caps = loss.dual_caps(risk.shares)
        duals = np.clip(iterate.duals, 0.0, caps)
        value, gap, violation = margin_gap(
            1 - risk.target * risk.scores(params), duals, caps, radius
        )
        gradient = -risk.design.transpose_dot(risk.target * duals)
        # Unpenalised, the hinge can reach zero, and nothing is relative to that.
        magnitude = problem.magnitude(value + penalty if penalty else max(value, 1e-6))
    else:
        _, value, gradient, _ = risk.evaluate(params)
        gap, violation, magnitude = 0.0, 0.0, problem.magnitude(value + penalty)
        if isinstance(risk, VectorRisk) and risk.centred is not None:
            magnitude = max(magnitude, 1e-10)  # its centring term's rounding hides anything finer

    # A penalty on differences can be zero far from the origin, where it is known only to rounding.
    coded = [c for c in problem.conditions if isinstance(c, CvxpyCode) and c.is_penalty]
    magnitude = max([magnitude, *(condition.resolution(params) for condition in coded)])

    terms = problem.terms.linearised(params)
    if terms.bounds is not None:
        violation = max(violation, largest_size(terms.clip(params) - params) / radius)
    for condition, multiplier in zip(problem.conditions, iterate.multipliers, strict=True):
        account = condition.account(params, multiplier, magnitude)
        gap, violation = gap + account.slackness, max(violation, account.violation)
        gradient = gradient + account.gradient
        if account.terms is not None:
            terms += account.terms

    residual = terms.residual(params, gradient)
    for remaining, step in _decreases(risk, terms, params, gradient, residual):
        if gap + remaining <= tolerance * magnitude:
            if step is not None:
                remaining = max(remaining, gain_past_outliers(risk, terms, params, gradient, step))
            break
    gap += remaining
    can_reach_zero = isinstance(loss, MarginLoss | SquaredHinge | Squared)
    if can_reach_zero and all(condition.is_nonnegative for condition in coded):
        gap = min(gap, value + penalty)  # zero duals show that the optimum is at least 0
    pressure = None
    if problem.terms.bounds is not None:
        pressure = residual - terms.residual(params, gradient, bounded=False)
    certificate = Certificate(max(gap / magnitude, violation), kind, tolerance)
    return Assessment(value + penalty, certificate, violation, residual, pressure)
