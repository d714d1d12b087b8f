"""One problem at many lambdas: solved from the largest down, and certified at each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..aliasing import warn_of_dependencies
from ..arrays import Array, Matrix, positions_of
from ..certificate import Certificate
from ..columns import Columns
from ..coordinates import Coordinates
from ..design import Design, check_finite, read_matrix
from ..design.encoding import encode_frame
from ..design.formula_response import offset_from
from ..design.frames import as_frame
from ..design.remote import is_distributed
from ..design.sources import Source
from ..errors import ConvergenceError
from ..inputs import per_row
from ..parameters import check_number
from ..penalties import Bridge, ElasticNet, Lasso, Ridge
from ..problem import Problem
from ..responses import in_class_order, read_numbers
from ..solution import Solution
from ..threads import serial_blas
from .base import Progress, Solver
from .continuation import Answer, can_follow, follow
from .dispatch import solve
from .outliers import check_outliers, suspect_columns
from .path_grid import NullFit, lambda_grid, penalty_at
from .prox_newton import ProxNewton

__all__ = ["Path", "lambda_grid", "penalty_at", "solve_path"]

PROPORTIONAL = Lasso, Ridge, ElasticNet, Bridge
MOST_AT_ONCE = 100_000  # coefficients that are brought to the user's units together
# Solves that share passes, and the entries of the Hessians that one partition returns for them.
MOST_SHARING, SHARED_ENTRIES = 128, 4_000_000


@dataclass(frozen=True, eq=False)
class Path:
    """Row k of everything belongs to `lams[k]`. Coefficients are in the user's units.

    `status` is "optimal", or "local" for a non-convex penalty. `names` are those of X's columns,
    or their positions. `sparse_coefs` holds each row of `coefs` flattened, in far less memory.
    """

    lams: Array
    intercepts: Array
    objectives: Array
    certificates: tuple[Certificate, ...]
    status: str
    classes: Array | None
    coef_shape: tuple[int, ...]
    sparse_coefs: Matrix
    _columns: Columns
    _offsets: tuple[Source, ...] | None  # where rows have their offset; None if they have none

    def __post_init__(self) -> None:
        for values in self.lams, self.intercepts, self.objectives, self.sparse_coefs.data:
            values.flags.writeable = False

    @cached_property
    def coefs(self) -> Array:
        coefs = self.sparse_coefs.toarray().reshape(len(self.lams), *self.coef_shape)
        coefs.flags.writeable = False
        return coefs

    @property
    def names(self) -> tuple[Any, ...]:
        return self._columns.names or tuple(range(self._columns.count))

    @property
    def n_nonzero(self) -> Array:
        return np.diff(self.sparse_coefs.indptr)

    def scores(self, X: Any, offset: Any = None) -> Array:
        """`offset + intercept + X @ coef`, with an axis for lambda, then one for rows.

        An ordered model has a last axis for its intercepts. A DataFrame is read by name and encoded
        as the problem's was, and gives its own offset if that came from its columns.
        """
        columns, frame = self._columns, as_frame(X)
        if frame is not None and columns.names is not None:
            values = encode_frame(frame, columns)
        elif columns.encoding is not None:
            raise ValueError("This path encodes its columns by name, so X must be a DataFrame.")
        elif (values := read_matrix(X)[0]).shape[1] != columns.count:
            raise ValueError(f"X has {values.shape[1]} columns, but the path has {columns.count}.")
        check_finite(values, columns)
        if offset is None and self._offsets is not None:
            needed = {name for source in self._offsets for name in source.variables}
            if frame is None or not self._offsets or not needed <= set(frame.columns):
                raise ValueError("The problem has an offset, so pass offset=; zeros leave it out.")
            offset = offset_from(self._offsets, frame)
        n_lams, n_rows, width = len(self.lams), values.shape[0], (*self.coef_shape, 1)[1]
        used = np.unique(self.sparse_coefs.indices // width)
        coefs = self.sparse_coefs[:, (width * used[:, None] + np.arange(width)).ravel()].toarray()
        by_column = coefs.reshape(n_lams, len(used), width).transpose(1, 0, 2)
        linear = Design(values).columns(used).dot(by_column.reshape(len(used), n_lams * width))
        linear = linear.reshape(-1, n_lams, width).transpose(1, 0, 2)
        if offset is not None:
            offset = in_class_order(per_row(offset, frame, "offset"), self.classes)
            offset = read_numbers(offset, n_rows, "offset", matrix=True)
            linear = linear + offset.reshape(n_rows, -1)
        scores = linear + self.intercepts.reshape(n_lams, 1, -1)
        return scores.reshape(n_lams, n_rows, *self.intercepts.shape[1:])

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """The coefficients against lambda. Returns the matplotlib Axes."""
        return import_module("convclf.plots").coefficient_path(self, ax, **options)

    def __repr__(self) -> str:
        return (
            f"Path({len(self.lams)} lambdas from {self.lams[0]:.4g} to {self.lams[-1]:.4g}, "
            f"{self.n_nonzero[0]} to {self.n_nonzero[-1]} non-zero coefficients, "
            f"worst certificate {max(self.certificates)!r})"
        )


class Fit(NamedTuple):
    positions: Array  # in coef.ravel()
    values: Array
    intercept: Any
    objective: float
    certificate: Certificate


def solve_path(
    problem: Problem,
    lams: Any = None,
    *,
    n_lams: int = 100,
    ratio: float | None = None,
    tol: float = 1e-6,
    solver: str | Solver = "auto",
) -> Path:
    """A certified fit at every lambda, or else an error that names the one that failed."""
    check_number("tol", tol, 0, 1, strict=True)
    with serial_blas():
        null = NullFit(problem)
        lams = null.grid(n_lams, ratio) if lams is None else _read_lams(lams)
        rising, place = np.unique(lams, return_inverse=True)
        falling = rising[::-1]
        found, start = _by_continuation(null, falling[falling > 0], tol, solver)
        if found:
            warn_of_dependencies(null.unit.coordinates)
        found += _one_by_one(null.unit, falling[len(found) :], tol, solver, start)
    fits, statement = [found[-1 - k] for k in place], null.unit.statement
    positions, values, intercepts, objectives, certificates = zip(*fits, strict=True)
    starts = np.cumsum([0, *map(len, values)], dtype=np.int32)
    return Path(
        lams=lams,
        intercepts=np.array(intercepts),
        objectives=np.array(objectives),
        certificates=certificates,
        status="optimal" if statement.is_convex else "local",
        classes=problem.classes,
        coef_shape=statement.coef_shape,
        sparse_coefs=sparse.csr_array(
            (np.concatenate(values), np.concatenate(positions), starts),
            shape=(len(lams), statement.terms.size),
        ),
        _columns=problem.data.columns,
        _offsets=None if problem.data.offset is None else problem.data.offsets,
    )


def _read_lams(lams: Any) -> Array:
    given = np.atleast_1d(lams)
    if given.ndim != 1 or not len(given):
        raise ValueError(f"lams must be a list of numbers, but its shape is {given.shape}.")
    return np.array([check_number("Each of lams", lam) for lam in given.tolist()])


def _by_continuation(
    null: NullFit, lams: Array, tolerance: float, solver: str | Solver
) -> tuple[list[Fit], Array | None]:
    """As many of the first fits as continuation can make, and the last one's parameters."""
    unit, scaled = null.unit, null.unit.scaled
    assert unit.penalty is not None
    # A user's own penalty need not be proportional to its lam.
    is_proportional = all(type(part) in PROPORTIONAL for part in unit.penalty.summands())
    if not (solver in ("auto", ProxNewton.name) and is_proportional and can_follow(scaled)):
        return [], None
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        answers = list(follow(scaled, lams, null.iterate.params, tolerance, Progress(tolerance)))
    if answers and len(suspect_columns(unit)):
        check_outliers(unit, np.array([each.on_all_columns(scaled.risk) for each in answers]).T)
    fits: list[Fit] = []
    for _, alike in groupby(answers, lambda answer: id(answer.columns)):
        while batch := list(islice(alike, 1 + MOST_AT_ONCE // unit.statement.terms.size)):
            fits += _to_user(unit.coordinates, batch)
    return fits, answers[-1].on_all_columns(scaled.risk) if answers else None


def _narrowed(coordinates: Coordinates, columns: Array) -> Coordinates:
    """For a working set's columns alone, since X may have far more."""
    if len(columns) == coordinates.scaling.width:
        return coordinates
    return replace(coordinates, scaling=coordinates.scaling.select(columns))


def _to_user(coordinates: Coordinates, answers: list[Answer]) -> Iterator[Fit]:
    """`answers` are on the same columns."""
    coordinates = _narrowed(coordinates, answers[0].columns)
    scaling, width = coordinates.scaling, coordinates.statement.n_scores
    params = np.array([answer.params for answer in answers]).T
    coefs, intercepts = coordinates.to_user(params)
    places = (width * scaling.kept[:, None] + np.arange(width)).ravel().astype(np.int32)
    by_answer = coefs[scaling.kept].reshape(-1, len(answers)).T
    for answer, values, intercept in zip(answers, by_answer, intercepts.T, strict=True):
        used, objective = positions_of(values), coordinates.objective_to_user(answer.objective)
        yield Fit(places[used], values[used], intercept, objective, answer.certificate)


def _one_by_one(
    unit: Problem, lams: Array, tolerance: float, solver: str | Solver, start: Array | None
) -> Iterator[Fit]:
    """Each lambda as a problem of its own, started from the last one's answer.

    On Dask, convex problems start apart instead, so that they can share their passes.
    """

    def solve_at(lam: float, start: Array | None = None) -> Solution:
        problem = unit.with_penalty(penalty_at(unit.penalty, lam))
        try:
            # With no penalty, aliased columns and a reference class change the coordinates.
            return solve(problem, solver, tolerance, None, start if lam else None)
        except ConvergenceError as error:
            raise ConvergenceError(f"At lambda = {lam:g}: {error}", error.solution) from None

    count = 1
    if is_distributed(unit.data.values) and unit.statement.is_convex:
        count = min(max(SHARED_ENTRIES // unit.scaled.risk.size**2, 1), MOST_SHARING)
    for first in range(0, len(lams), count):
        if count == 1:
            solutions = [solve_at(float(lams[first]), start)]
        else:
            solves = [partial(solve_at, lam) for lam in lams[first : first + count].tolist()]
            solutions = unit.data.values.home.together(solves)
        for each in solutions:
            start, used = each.params, np.flatnonzero(flat := each.coef.ravel())
            yield Fit(used, flat[used], each.intercept, each.objective, each.certificate)
