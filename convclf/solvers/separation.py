"""Separation: a direction in which the likelihood rises for ever.

Each row gives inequalities that such a direction must keep: its own class's score against each
rival's, or its score against the cut-points on either side. Penalties rule columns out, and
constraints add inequalities of their own. `cone.partition` then decides exactly.
"""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, cast

import numpy as np

from ..arrays import Array
from ..conditions import BudgetLimit, LinearRows
from ..design import Design
from ..design.remote import is_distributed
from ..errors import ConvergenceError
from ..problem import Problem
from ..risks import Risk, VectorRisk
from ..scaled import ScaledProblem
from .cone import partition
from .distributed_cone import StrictRows, partition_parts
from .outliers import check_outliers


@dataclass(frozen=True, eq=False)
class Separation:
    """`kind` is "none", "quasi-complete" or "complete".

    Moving the coefficients along `direction`, and the intercept along `intercept`, improves the fit
    of `rows` (positions in X) without end and harms no other row. `columns` are those that it uses.
    For Dask data `rows` is a lazy array.
    """

    kind: str
    columns: tuple[Any, ...]
    rows: Array
    direction: Array
    intercept: Any
    # For each row of positive weight, which of its inequalities the direction makes strict.
    strict: Array = field(repr=False)

    def __bool__(self) -> bool:
        return self.kind != "none"


def contrasts(risk: Risk) -> tuple[Array, Array]:
    """For each class and each of its inequalities, the weights on the scores and on the cuts."""
    if risk.n_cuts:
        # An end level has one cut-point, and states that inequality twice.
        levels = np.arange(risk.n_cuts + 1)
        signs = np.stack([np.where(levels > 0, 1, -1), np.where(levels < risk.n_cuts, -1, 1)], 1)
        cuts = np.eye(risk.n_cuts)[levels[:, None] - (signs > 0)]
        return signs[:, :, None].astype(float), signs[:, :, None] * cuts
    if not isinstance(risk, VectorRisk):
        return np.array([[[-1.0]], [[1.0]]]), np.zeros((2, 1, 0))
    own = np.eye(risk.n_scores + (risk.reference is not None))
    pairs = np.stack([own[k] - np.delete(own, k, axis=0) for k in range(len(own))])
    if risk.reference is not None:
        pairs = np.delete(pairs, risk.reference, axis=2)
    return pairs, np.zeros((*pairs.shape[:2], 0))


class RowInequalities:
    """The rows' inequalities on the parameters in `free`, followed by the rows of `extra`."""

    def __init__(self, risk: Risk, free: Array, extra: Array | None = None) -> None:
        risk, columns = risk.with_host_vectors(), risk.columns_of(free)
        self.risk, self.free = risk.on_columns(columns), free[risk.positions(columns)]
        self.extra = np.zeros((0, free.sum())) if extra is None else extra[:, free]
        self.on_scores, self.on_cuts = contrasts(risk)
        self.codes = risk.codes
        self.count = len(self.codes) * self.on_scores.shape[1]
        self.shape = self.count + len(self.extra), int(free.sum())

    def dot(self, directions: Array, /) -> Array:
        risk, width = self.risk, directions[0].size
        full = np.zeros((risk.size, width))
        full[self.free] = directions.reshape(-1, width)
        scores = risk.design.dot(full[risk.n_cuts :].reshape(-1, risk.n_scores * width))
        values = self._compare(scores.reshape(-1, risk.n_scores, width))
        if risk.n_cuts:
            values += (self.on_cuts @ full[: risk.n_cuts])[self.codes]
        values = values.reshape(self.count, *directions.shape[1:])
        return np.concatenate([values, self.extra @ directions]) if len(self.extra) else values

    def _compare(self, scores: Array) -> Array:
        if self.risk.n_scores == 1:
            return self.on_scores.take(self.codes, axis=0) * scores
        values = np.empty((len(scores), self.on_scores.shape[1], scores.shape[2]))
        for code, weights in enumerate(self.on_scores):
            values[self.codes == code] = weights @ scores[self.codes == code]
        return values

    def rows(self, index: Array, /) -> Array:
        own = index < self.count
        result = np.empty((len(index), self.shape[1]))
        result[~own] = self.extra[index[~own] - self.count]
        if own.any():
            rows, which = np.divmod(index[own], self.on_scores.shape[1])
            values, pattern = self.risk.design.rows(rows).toarray(), (self.codes[rows], which)
            body = (values[:, :, None] * self.on_scores[pattern][:, None, :]).reshape(len(rows), -1)
            result[own] = np.hstack([self.on_cuts[pattern], body])[:, self.free]
        return result


def free_parameters(problem: ScaledProblem) -> Array:
    """The parameters that no penalty, budget or pair of bounds keeps finite."""
    held = problem.terms.penalised
    if problem.terms.bounds is not None:
        held = held | np.isfinite(problem.terms.bounds).all(axis=0)
    for condition in problem.conditions:
        if isinstance(condition, BudgetLimit):
            held = held | condition.touched
    return ~held


def constraint_rows(problem: ScaledProblem, free: Array) -> Array:
    """c with c'd >= 0 for every direction d that can be followed for ever."""
    blocks = []
    for sign, limits in zip((1.0, -1.0), problem.terms.limits, strict=True):
        bounded = np.flatnonzero(np.isfinite(limits) & free)
        blocks.append(sign * (bounded[:, None] == np.arange(problem.risk.size)))
    for condition in problem.conditions:
        if isinstance(condition, LinearRows):
            blocks.append(condition.matrix[np.isfinite(condition.lower)].toarray())
            blocks.append(-condition.matrix[np.isfinite(condition.upper)].toarray())
    return np.vstack(blocks)


def strict_rows(risk: Risk, free: Array, extra: Array | None = None) -> tuple[StrictRows, Array]:
    """The rows that can be strict, and a direction over all the parameters that makes them so."""
    direction, shares = np.zeros(len(free)), cast(Any, risk.shares)
    if is_distributed(shares):
        strict, direction[free] = partition_parts(
            shares.home, lambda part: RowInequalities(risk.on_part(part), free, extra)
        )
        return strict, direction
    found = partition(system := RowInequalities(risk, free, extra))
    direction[free], mask = found.direction, found.strict[: system.count].reshape(len(shares), -1)
    return StrictRows(int(mask.sum()), mask, np.flatnonzero(mask.any(axis=1))), direction


def unmixed(problem: Problem) -> Problem:
    """The same problem, with its columns only centred and scaled. Mixing nearly collinear columns
    rounds away the exact ties that quasi-separation rests on."""
    twin, scaling = (
        copy.copy(problem),
        replace(problem.coordinates.scaling, mixed=None, mixing=None),
    )
    risk = replace(problem.scaled.risk, design=Design(problem.data.values, scaling))
    coordinates = replace(problem.coordinates, scaling=scaling)
    vars(twin)["_scaled_form"] = replace(problem.scaled, risk=risk), coordinates
    return twin


def find_separation(problem: Problem) -> Separation:
    """Decide for the problem's penalty, bounds and linear rows. cvxpy code is not consulted."""
    scaled, coordinates = problem.scaled, problem.coordinates
    free = free_parameters(scaled)

    def among(mask: Array) -> tuple[StrictRows, Array]:
        return strict_rows(scaled.risk, mask, constraint_rows(scaled, mask))

    try:
        strict, direction = among(free)
    except ConvergenceError:
        if coordinates.scaling.mixed is None:
            raise
        return find_separation(unmixed(problem))
    if strict.n_strict:
        check_outliers(problem)
    if coordinates.scaling.mixed is not None:
        with suppress(ConvergenceError):
            plain = find_separation(unmixed(problem))
            if plain and plain.strict.sum() >= strict.n_strict:
                return plain
    if strict.n_strict and coordinates.scaling.mixed is None:
        # If one or two columns do all of it, they are the diagnosis, and the rest only confuse.
        column = coordinates.source // coordinates.statement.n_scores  # -1 for an intercept
        sizes = np.bincount(column[column >= 0], direction[column >= 0] ** 2)
        for count in range(1, min(3, int(np.count_nonzero(sizes)))):
            chosen = (column < 0) | np.isin(column, np.argsort(-sizes)[:count])
            if (simpler := among(free & chosen))[0].n_strict == strict.n_strict:
                strict, direction = simpler
                break
    return describe(problem, direction, strict)


def every_row(problem: Problem) -> StrictRows:
    values, count = problem.data.values, len(problem.data.weights)
    if not is_distributed(values):
        return StrictRows(count, np.ones((count, 1), dtype=bool), np.arange(count))
    home = values.home
    rows = home.lazy(attrgetter("numbers"), home.lengths[home.lengths > 0], np.arange(0))
    return StrictRows(count, np.broadcast_to(True, (count, 1)), rows)


def describe(problem: Problem, params: Array, strict: StrictRows) -> Separation:
    """A direction in the solvers' coordinates, in the user's terms and with largest entry 1."""
    data = problem.data
    direction, intercept = problem.coordinates.direction_to_user(params)
    by_column = direction if direction.ndim == 2 else direction[:, None]
    effects = np.abs(by_column).max(axis=1) * np.where(
        data.moments.deviation > 0, data.moments.deviation, 1
    )
    used = effects > 1e-9 * effects.max(initial=0.0)
    by_column[~used] = 0.0
    size = np.abs(direction).max(initial=0.0) or 1.0
    count, mask, rows = strict
    kind = "complete" if count == mask.size else "quasi-complete" if count else "none"
    columns = data.columns.labels(np.flatnonzero(used))
    rows = data.given_rows(rows)
    return Separation(kind, columns, rows, direction / size, (intercept / size)[()], mask)
