"""Constraints on the coefficients, in the user's units. The intercept is never constrained.

A plain function from the cvxpy coefficient variable to a list of cvxpy constraints is one too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .arrays import Array, Matrix
from .columns import Columns, counted, is_by_name, listing
from .design.frames import as_pandas
from .errors import InfeasibleError
from .parameters import Parameters, check_number
from .penalties import Penalty, column_weights, is_weighted, power_formula
from .terms import Terms


class Constraint(Parameters):
    def formula(self) -> str:
        raise NotImplementedError


def _two_sided(lower: Any, middle: str, upper: Any) -> str:
    def show(limit: Any, name: str) -> str:
        return f"{limit:g}" if isinstance(limit, int | float) else name

    low, high = show(lower, "lower"), show(upper, "upper")
    if lower is None or upper is None:
        return f"{middle} <= {high}" if lower is None else f"{middle} >= {low}"
    return f"{middle} = {low}" if low == high else f"{low} <= {middle} <= {high}"


def contradictions(lower: Array, upper: Array) -> Array:
    return np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))


@dataclass(repr=False)
class Budget(Constraint):
    """sum_j v_j |b_j|^q <= s: the constrained form of `Bridge(lam, q, weights)`."""

    s: float
    q: float = 1.0
    weights: Any = None

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        if check_number("q", self.q, strict=True) < 1:
            raise ValueError(
                f"A budget with q = {self.q:g} < 1 is not a convex set, and no lambda need match "
                "it. Use the penalty Bridge(lam, q), which is solved to a local minimum."
            )
        if isinstance(self.s, int | float) and self.s < 0:
            raise InfeasibleError(f"No coefficients fit a negative budget, s = {self.s:g}.")
        check_number("s", self.s)

    def terms(self, columns: Columns) -> Terms:
        """The bridge penalty with lam = 1, whose value the budget limits to s / q."""
        self.check()
        return Terms(columns.count, {float(self.q): column_weights(self.weights, columns)})

    def formula(self) -> str:
        return f"{power_formula(self.q, self.weights)} <= {self.s:g}"


def shrunk_terms(penalty: Any, constraints: Any) -> Callable[[Any], bool]:
    """A test of whether a term is shrunk, by the penalty or by a `Budget`."""
    constraints = constraints if isinstance(constraints, Sequence) else (constraints,)

    def shrinks(term: Any) -> bool:
        budgets = (isinstance(c, Budget) and is_weighted(c.weights, term) for c in constraints)
        return (isinstance(penalty, Penalty) and penalty.shrinks(term)) or any(budgets)

    return shrinks


@dataclass(repr=False)
class Bounds(Constraint):
    """lower <= b_j <= upper. Each is None, a number, a sequence or a dict by name."""

    lower: Any = None
    upper: Any = None

    def terms(self, columns: Columns) -> Terms:
        lower = columns.spread(self.lower, -np.inf, "lower")
        limits = np.stack([lower, columns.spread(self.upper, np.inf, "upper")])
        is_free = (limits[0] == -np.inf).all() and (limits[1] == np.inf).all()
        return Terms(columns.count, bounds=None if is_free else limits)

    def formula(self) -> str:
        return _two_sided(self.lower, "b_j", self.upper)


@dataclass(repr=False)
class Linear(Constraint):
    """lower <= A @ b <= upper; equal limits make an equality.

    `A` is a matrix, one row, or a DataFrame or dict by name, in which a factor stands for the sum
    of its dummies. Where the coefficients have a column for each class, the rows apply to each; or
    give A a column for each of `coef.ravel()`.
    """

    A: Any
    lower: Any = None
    upper: Any = None

    def _in_order(self, limit: Any) -> Any:
        """Limits by name follow the rows of a DataFrame that names them."""
        is_named = isinstance(self.A, pd.DataFrame) and not isinstance(self.A.index, pd.RangeIndex)
        if not (is_named and is_by_name(limit)) or list(limit.keys()) == list(self.A.index):
            return limit
        if set(limit.keys()) != set(self.A.index):
            raise ValueError(
                f"The limits name {listing(limit.keys())}, but the rows of A are "
                f"{listing(self.A.index)}. Use the same names."
            )
        return [limit[name] for name in self.A.index]

    def rows(self, columns: Columns, n_scores: int) -> tuple[Matrix, Array, Array]:
        """(A, lower, upper), with A sparse and acting on `coef.ravel()`."""
        given = as_pandas(self.A, "A")
        if isinstance(given, Mapping | pd.Series):
            given = columns.spread(given, 0.0, "A")
        elif isinstance(given, pd.DataFrame):
            given = [columns.spread(dict(row), 0.0, "A") for _, row in given.iterrows()]
        matrix = sparse.csr_array(given if sparse.issparse(given) else np.atleast_2d(given))
        if matrix.shape[1] not in (columns.count, columns.count * n_scores):
            raise ValueError(
                f"A has {matrix.shape[1]} columns, but X has {columns.count}. Give A one for each "
                "coefficient, and none for the intercept."
            )
        lower, upper = (
            np.array(default if limit is None else limit, dtype=float)
            for limit, default in (
                (self._in_order(self.lower), -np.inf),
                (self._in_order(self.upper), np.inf),
            )
        )
        if {lower.shape, upper.shape} - {(), (1,), matrix.shape[:1]}:
            raise ValueError(f"A has {matrix.shape[0]} rows. Give one limit, or one for each row.")
        if not np.isfinite(matrix.data).all() or np.isnan(lower).any() or np.isnan(upper).any():
            raise ValueError("A must be finite, and its limits must not be NaN.")
        lower, upper = (np.broadcast_to(limit, matrix.shape[0]) for limit in (lower, upper))
        if len(rows := contradictions(lower, upper)):
            raise InfeasibleError(f"In {counted('row', rows)} of A, lower is above upper.")
        if matrix.shape[1] == columns.count and n_scores > 1:
            matrix = sparse.kron(matrix, sparse.eye_array(n_scores), format="csr")
            lower, upper = lower.repeat(n_scores), upper.repeat(n_scores)
        return matrix.astype(float), lower, upper

    def formula(self) -> str:
        return _two_sided(self.lower, "A b", self.upper)
