"""The limit of a likelihood that separation leaves with no maximum.

The inequalities that a separating direction makes strict drop out: a binary row is fitted exactly,
a multinomial row loses a rival class, and an ordered row loses an end of its interval. The tied
inequalities settle the parameters within their span, where the remaining likelihood has an ordinary
maximum. Across that span the parameters run away, and the direction taken is the one of widest
margin on standardised columns, which is where a vanishing ridge penalty leads.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ..aliasing import warn_of_dependencies
from ..arrays import Array
from ..design import Block
from ..design.remote import is_distributed, refuse_on_dask
from ..errors import ConvergenceError, SeparationError
from ..losses.ordinal import FAR
from ..problem import Problem
from ..risks import OrdinalRisk, Risk, VectorRisk
from ..solution import Solution
from ..threads import serial_blas
from .cone import partition
from .limit_direction import split_by_ties, standardised_slopes, widest_margin
from .separation import RowInequalities, Separation, find_separation, unmixed
from .subspace import in_user_terms, minimise_over


@dataclass(frozen=True, eq=False)
class Limit:
    """The fit at `solution.params` + t * direction, as t grows without end.

    `risk` is the likelihood that remains, and `basis` spans the scaled parameters that it settles.
    `lead` (the direction, with a margin of 1) and `unsettled` (every direction that `risk` ignores)
    are in the user's units, intercepts first. A row whose lead is within `tolerance` of 0 is tied.
    """

    solution: Solution
    separation: Separation
    risk: Risk
    basis: Array
    lead: Array
    unsettled: Array
    tolerance: float

    @property
    def is_informative(self) -> Array:
        """A mask of the rows that are not fitted exactly, and so have a part in `risk`."""
        return np.asarray(~self.separation.strict.all(axis=1))


@dataclass(eq=False)
class _OpenEndedRisk(OrdinalRisk):
    """`offset` has a column for each end of the rows' intervals. Cut-points need stay in order only
    around the levels in `closed`, which still have a row with both ends.
    """

    closed: Array = field(kw_only=True)

    def is_ordered(self, params: Array) -> bool:
        return not (np.diff(params[: self.n_cuts])[self.closed] >= 0).any()

    def _row_ends(
        self, block: Block, params: Array, target: Array, offset: Any
    ) -> tuple[Array, Array]:
        upper, lower = super()._row_ends(block, params, target, None)
        return upper + offset[:, 0], lower + offset[:, 1]


def _remaining_risk(risk: Risk, strict: Array) -> Risk:
    offset: Any = 0.0 if risk.offset is None else risk.offset
    if risk.n_cuts:
        ends = np.reshape(offset, (-1, 1)) + strict * np.array([FAR, -FAR])
        closed = np.bincount(risk.target, ~strict.any(axis=1))[1:-1] > 0
        parts = risk.design, risk.loss, risk.target, risk.shares, ends, 1, risk.n_cuts
        return _OpenEndedRisk(*parts, closed=closed)
    if isinstance(risk, VectorRisk):
        ruled_out = np.zeros((len(strict), strict.shape[1] + 1))
        ruled_out[np.arange(ruled_out.shape[1]) != risk.target[:, None]] = strict.ravel()
        return replace(risk, offset=offset - FAR * ruled_out)
    return replace(risk, offset=offset + FAR * strict[:, 0] * risk.target)


def runs_off(problem: Problem, combination: Array) -> bool:
    """Whether some separating direction raises this combination of the scaled parameters."""
    risk, extra = problem.scaled.risk, combination[None] / np.linalg.norm(combination)
    return bool(partition(RowInequalities(risk, np.ones(risk.size, dtype=bool), extra)).strict[-1])


def solve_or_limit(problem: Problem, solver: Any) -> tuple[Solution, Limit | None]:
    """The ordinary solution if there is one, and otherwise the limit and its solution."""
    statement, separation = problem.statement, None
    is_plain = not (statement.terms.penalised.any() or statement.conditions or problem.constraints)
    # On tall data the check costs far less than the Newton steps that would end by calling for it.
    if is_plain and problem.scaled.risk.sample is not None and not statement.firth:
        with serial_blas(), suppress(ConvergenceError):  # the solve may yet prove overlap
            separation = find_separation(problem)
    if not separation:
        try:
            return problem.solve(solver), None
        except SeparationError as error:
            separation = error.separation
            if not is_plain:
                message = f"on_separation='limit' takes no penalty or constraint. {error}"
                raise SeparationError(message, separation) from None
    if is_distributed(problem.data.values):
        refuse_on_dask(f"The limit under {separation.kind} separation", "Use a penalty.")
    limit = _solve_limit(problem, separation)
    return limit.solution, limit


def _split(problem: Problem, tied: Array) -> tuple[Array, Array, Array]:
    """Orthonormal bases of the scaled parameters that the tied rows settle and of the rest, and a
    basis of the rest in the user's units."""
    scaling, risk = problem.coordinates.scaling, problem.scaled.risk
    plain = problem if scaling.mixing is None else unmixed(problem)
    system = RowInequalities(plain.scaled.risk, np.ones(risk.size, dtype=bool))
    span, null = split_by_ties(system, tied)
    if scaling.mixing is None:
        return span, null, in_user_terms(plain.coordinates.jacobian(), null)
    null = null.copy()
    body = null[risk.n_cuts :].reshape(scaling.width, -1)  # a view, with a row for each column
    entries, noise = body[scaling.mixed], 1e-14 * np.linalg.norm(scaling.mixing, axis=1)
    body[scaling.mixed] = entries * (np.abs(entries).max(axis=1) > noise)[:, None]
    unsettled = in_user_terms(plain.coordinates.jacobian(), null)
    body[scaling.mixed] = solve_triangular(scaling.mixing, body[scaling.mixed])
    null, span = np.hsplit(np.linalg.qr(null, mode="complete")[0], [null.shape[1]])
    return span, null, unsettled


def _solve_limit(problem: Problem, separation: Separation) -> Limit:
    started, scaled, coordinates = time.perf_counter(), problem.scaled, problem.coordinates
    system = RowInequalities(scaled.risk, np.ones(scaled.risk.size, dtype=bool))
    strict, tied = np.flatnonzero(separation.strict), np.flatnonzero(~separation.strict)
    with serial_blas(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        span, null, unsettled = _split(problem, tied)
        risk = _remaining_risk(scaled.risk.with_host_vectors(), separation.strict)
        point, certificate, n_iter = minimise_over(risk, span @ (scaled.start @ span), span)
        direction = widest_margin(system, strict, null, standardised_slopes(coordinates, null))
        noise = np.abs(system.dot(direction)[tied]).max(initial=0.0)
        jacobian = coordinates.jacobian()
        lead = in_user_terms(jacobian, direction[:, None])[:, 0] * unsettled.any(axis=1)
    warn_of_dependencies(coordinates)
    coef, intercept = coordinates.to_user(point.params)
    values = np.where(lead == 0, np.append(intercept, coef), np.copysign(np.inf, lead))
    n_intercepts = np.size(intercept)
    solution = Solution(
        coef=values[n_intercepts:].reshape(coef.shape),
        intercept=values[:n_intercepts].reshape(np.shape(intercept))[()],
        objective=float(point.value),
        status="limit",
        certificate=certificate,
        solver="newton",
        n_iter=n_iter,
        seconds=time.perf_counter() - started,
        aliased=problem.data.columns.labels(coordinates.aliased),
        equivalent_lambda=None,
        equivalent_budget=None,
        duals=None,
        multipliers=(),
        history=(),
        params=point.params,
    )
    # Far from the origin, a lead is a small difference between large products.
    rounding = 1e-14 * (np.abs(jacobian) @ np.abs(direction))[:n_intercepts].max()
    tolerance = min(1e-8 + 10 * noise + rounding, 0.25)
    return Limit(solution, separation, risk, span, lead, unsettled, tolerance)
