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
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import optimize

from ..aliasing import warn_of_aliased
from ..arrays import Array
from ..coordinates import Coordinates
from ..design import Block, Design
from ..design.remote import is_distributed, refuse_on_dask
from ..errors import ConvergenceError, SeparationError
from ..losses.ordinal import FAR
from ..risks import OrdinalRisk, Point, Risk, RowRisk, VectorRisk
from ..solution import Solution
from ..threads import serial_blas
from .cone import partition
from .hinge_program import HingeProgram, solve_hinge_program
from .separation import RowInequalities, Separation, find_separation
from .subspace import in_user_terms, minimise_over

if TYPE_CHECKING:
    from ..problem import Problem

MOST_ROUNDS = 200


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


@dataclass(eq=False)
class _OpenEndedRisk(OrdinalRisk):
    """`offset` has a column for each end of the rows' intervals. Cut-points need stay in order only
    around the levels in `closed`, which still have a row with both ends.
    """

    closed: Array = field(kw_only=True)

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        if (np.diff(params[: self.n_cuts])[self.closed] >= 0).any():
            return Point(params, np.inf, np.full(self.size, np.nan))
        return RowRisk._evaluate(self, params, hessian)

    def _differentiate(self, block: Block, params: Array, target: Array, offset: Any) -> Any:
        upper, lower = self._ends(block.dot(params[self.n_cuts :]), params, target, FAR)
        return self.loss.interval_derivatives(upper + offset[:, 0], lower + offset[:, 1])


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


def _worst(scores: Array, count: int) -> Array:
    """The positions of the largest positive scores."""
    found = np.flatnonzero(scores > 0)
    return found if len(found) <= count else found[np.argpartition(-scores[found], count)[:count]]


def _split(system: RowInequalities, tied: Array) -> tuple[Array, Array]:
    """Orthonormal bases of the tied rows' span and of its complement, from a growing sample."""
    size, random = system.shape[1], np.random.default_rng(0)
    batch = 3 * size + 100
    if not len(tied):
        return np.zeros((size, 0)), np.eye(size)
    working = random.choice(tied, min(batch, len(tied)), replace=False)
    for _ in range(MOST_ROUNDS):
        _, values, right = np.linalg.svd(np.linalg.qr(system.rows(working), mode="r"))
        floor = 1e-11 * max(values[0], 1.0)
        rank = np.count_nonzero(values > floor)
        span, null = right[:rank].T, right[rank:].T
        if rank == size:
            break
        distances = np.abs(system.dot(null @ random.standard_normal((size - rank, 2)))[tied])
        outside = np.setdiff1d(tied[_worst(distances.max(axis=1) - 10 * floor, batch)], working)
        if not len(outside):
            return span, null
        working = np.concatenate([working, outside])
    raise ConvergenceError(
        "The columns are too nearly collinear to tell which coefficients diverge. Drop some, or "
        "add a penalty."
    )


def _tightest(margins: Array, kinds: Array) -> Array:
    """The position of the smallest margin of each kind."""
    least = np.full(kinds.max() + 1, np.inf)
    np.minimum.at(least, kinds, margins)
    found = np.flatnonzero(margins == least[kinds])
    return found[np.unique(kinds[found], return_index=True)[1]]


def _balance(margins: Array, rows: Array) -> Array:
    """The move that makes the least of margins + rows @ move largest, then the next, and so on."""
    rows, floors = np.where(np.abs(rows) > 1e-9, rows, 0.0), np.zeros(len(margins))
    is_open, move = np.asarray(rows.any(axis=1)), np.zeros(rows.shape[1])
    while is_open.any():
        cost, matrix = np.append(np.zeros(len(move)), -1.0), np.column_stack([-rows, is_open])
        answer = optimize.linprog(cost, matrix, margins - floors, bounds=(None, None))
        if not answer.success:
            break
        move, pressures = answer.x[:-1], -answer.ineqlin.marginals * is_open
        binding = pressures >= 1e-6 * pressures.max()
        floors[binding], is_open[binding] = answer.x[-1], False
    return move


def _standardised_slopes(coordinates: Coordinates, directions: Array) -> Array:
    """What the ridge penalty measures; across classes it is centred, so none is singled out."""
    statement = coordinates.statement
    slopes = coordinates.direction_to_user(directions)[0][coordinates.scaling.kept]
    if statement.n_scores > 1:
        slopes = slopes - slopes.mean(axis=1, keepdims=True)
    return (slopes.T * coordinates.scaling.scale).T.reshape(-1, directions.shape[1])


def _widest_margin(system: RowInequalities, strict: Array, null: Array, slopes: Array) -> Array:
    """The direction in `null` with the shortest `slopes` that gives `strict` rows a margin of 1."""
    _, lengths, right = np.linalg.svd(np.linalg.qr(slopes, mode="r"))
    null, size = null @ right.T, len(right)
    ridge = np.zeros(size)
    ridge[: len(lengths)] = np.where(lengths > 1e-9, lengths**2, 0.0)
    per_row, batch = system.on_scores.shape[1], 3 * size + 100
    kinds = system.codes[strict // per_row] * np.intp(per_row) + strict % per_row
    # A row of every kind keeps the intercepts, which nothing shrinks, from drifting.
    working = np.union1d(
        np.random.default_rng(0).choice(strict, min(batch, len(strict)), replace=False),
        strict[np.unique(kinds, return_index=True)[1]],
    )
    for _ in range(MOST_ROUNDS):
        ones = np.ones(len(working))
        rows, nothing = Design(system.rows(working) @ null), np.zeros((0, size))
        program = HingeProgram(rows, ones, nothing, ones, np.inf * ones, ridge, np.zeros(size))
        direction = null @ solve_hinge_program(program, lambda _: False).params
        margins = system.dot(direction)[strict]
        short = np.setdiff1d(strict[_worst(1 - 1e-9 - margins, batch)], working)
        if not len(short):
            break
        working = np.concatenate([working, short])
    if len(short) or not margins.min() > 0.999:
        raise ConvergenceError(
            "The gap between the classes is too narrow to find the direction of widest margin. "
            "Add a penalty."
        )
    if ridge.all():
        return direction
    # An intercept with room to spare goes midway between the rows on either side of it.
    tightest, loose = _tightest(margins, kinds), null[:, ridge == 0]
    return direction + loose @ _balance(margins[tightest], system.rows(strict[tightest]) @ loose)


def runs_off(problem: "Problem", combination: Array) -> bool:
    """Whether some separating direction raises this combination of the scaled parameters."""
    risk, extra = problem.scaled.risk, combination[None] / np.linalg.norm(combination)
    return bool(partition(RowInequalities(risk, np.ones(risk.size, dtype=bool), extra)).strict[-1])


def solve_or_limit(problem: "Problem", solver: Any) -> tuple[Solution, Limit | None]:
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


def _solve_limit(problem: "Problem", separation: Separation) -> Limit:
    started, scaled, coordinates = time.perf_counter(), problem.scaled, problem.coordinates
    system = RowInequalities(scaled.risk, np.ones(scaled.risk.size, dtype=bool))
    strict, tied = np.flatnonzero(separation.strict), np.flatnonzero(~separation.strict)
    with serial_blas(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        span, null = _split(system, tied)
        risk = _remaining_risk(scaled.risk.with_host_vectors(), separation.strict)
        point, certificate, n_iter = minimise_over(risk, span @ (scaled.start @ span), span)
        direction = _widest_margin(system, strict, null, _standardised_slopes(coordinates, null))
        noise = np.abs(system.dot(direction)[tied]).max(initial=0.0)
        jacobian = coordinates.jacobian()
        lead = in_user_terms(jacobian, direction[:, None])[:, 0]
    warn_of_aliased(problem.data.columns, problem.coordinates.aliased)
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
    return Limit(solution, separation, risk, span, lead, in_user_terms(jacobian, null), tolerance)
