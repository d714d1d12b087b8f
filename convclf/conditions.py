"""The parts of a problem that tie parameters together: budgets, linear rows, and cvxpy code.

Each is written over a flat vector, and can be restated for another by a linear map. It poses itself
to cvxpy, and says by how much a point violates it, relative to the size of the point.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Array, Expression, Matrix
from .caching import cached_property
from .code_rows import Code, ConicForm, conic_form
from .conic import solve_precisely
from .terms import Terms, between, limit_kinds

MOST_SIMPLIFIED = 2000  # rows or columns of a matrix that is read from cvxpy in dense form


class Posed(NamedTuple):
    cost: Expression
    constraints: list[Any]
    multiplier: Callable[[], Array]  # to be called after cvxpy has solved


@dataclass(frozen=True, eq=False)
class BudgetLimit:
    """terms(x) <= limit. Its multiplier is the lambda of the equivalent penalty."""

    terms: Terms
    limit: float

    @property
    def touched(self) -> Array:
        return self.terms.penalised

    def pose(self, point: Expression) -> Posed:
        constraint = (self.terms * (1 / self.limit)).expression(point)[0] <= 1
        return Posed(0.0, [constraint], lambda: np.atleast_1d(constraint.dual_value) / self.limit)

    def violation(self, point: Array) -> float:
        return self.terms.value(point) / self.limit - 1


@dataclass(frozen=True, eq=False)
class LinearRows:
    """lower <= matrix @ x <= upper. A multiplier is positive where the upper limit binds."""

    matrix: Matrix
    lower: Array
    upper: Array

    @property
    def touched(self) -> Array:
        return abs(self.matrix).sum(axis=0) > 0

    @cached_property
    def row_lengths(self) -> Array:
        lengths = np.sqrt(self.matrix.power(2).sum(axis=1))
        return np.where(lengths > 0, lengths, 1.0)

    @cached_property
    def with_unit_rows(self) -> tuple[Matrix, Array, Array]:
        lengths = self.row_lengths
        matrix = sparse.csr_array(sparse.diags_array(1 / lengths) @ self.matrix).sorted_indices()
        return matrix, self.lower / lengths, self.upper / lengths

    def composed(self, mapping: Matrix) -> "LinearRows":
        return replace(self, matrix=self.matrix @ mapping)

    def pose(self, point: Expression) -> Posed:
        lengths, (matrix, lower, upper) = self.row_lengths, self.with_unit_rows
        constraints = between(matrix @ point, lower, upper)

        def multiplier() -> Array:
            total, duals = np.zeros(len(lengths)), (each.dual_value for each in constraints)
            for rows, sign in zip(limit_kinds(self.lower, self.upper), (1, -1, 1), strict=True):
                if len(rows):
                    total[rows] += sign * next(duals)
            return total / lengths

        return Posed(0.0, constraints, multiplier)

    def violation(self, point: Array) -> float:
        values = self.matrix @ point
        excess = np.maximum(values - self.upper, self.lower - values)
        size = self.row_lengths * (1 + np.abs(point).max())
        # A limit that is tiny in the solvers' units may be anything but tiny in the user's.
        nearer = np.abs(np.where(values - self.upper > self.lower - values, self.upper, self.lower))
        size = np.where(
            nearer > 0, np.minimum(size, abs(self.matrix) @ np.abs(point) + nearer), size
        )
        return float((excess / size).max(initial=0.0))


@dataclass(frozen=True, eq=False)
class CvxpyCode:
    """A penalty or constraints known only to cvxpy: `code(mapping @ x)` gives (cost, constraints).

    It acts on a copy of x, and the multiplier of "copy == x" is then a subgradient of it. The cost
    is minimised over any other variables. `variables` are those that the user holds, and
    `constants` the values that the user's parameters had when the problem was stated, by `id`.
    """

    code: Code
    mapping: Matrix
    is_penalty: bool
    is_constraint: bool
    variables: tuple[Any, ...] = ()
    constants: Mapping[int, Any] = field(default_factory=dict)
    weight: float = 1.0

    @property
    def touched(self) -> Array:
        return abs(self.mapping).sum(axis=0) > 0

    def composed(self, mapping: Matrix) -> "CvxpyCode":
        return replace(self, mapping=self.mapping @ mapping)

    def simplified(self) -> "CvxpyCode | LinearRows":
        """Code that states only linear rows becomes them, so that separation is decided exactly."""
        import cvxpy as cp

        if self.is_penalty or (size := self.mapping.shape[1]) > MOST_SIMPLIFIED:
            return self
        constraints = self.on(point := cp.Variable(size))[1]
        plain = cp.constraints.Equality | cp.constraints.Inequality
        is_linear = all(isinstance(each, plain) and each.expr.is_affine() for each in constraints)
        others = {variable.id for each in constraints for variable in each.variables()} ^ {point.id}
        if others or not is_linear or sum(each.size for each in constraints) > MOST_SIMPLIFIED:
            return self
        rows = self.form.as_rows()
        return LinearRows(sparse.csr_array(rows.on_params), rows.lower, rows.upper)

    @cached_property
    def form(self) -> ConicForm:
        return conic_form(self.on, self.mapping.shape[1])

    def on(self, point: Expression) -> tuple[Expression, list[Any]]:
        cost, constraints = self._in_private(self.mapping @ point)
        return self.weight * cost, constraints

    def _in_private(self, coef: Expression) -> tuple[Expression, list[Any]]:
        """With copies of the user's variables, whose values folds in other threads would share."""
        import cvxpy as cp

        cost, constraints = self.code(coef)
        if not (self.variables or self.constants):
            return cost, constraints
        copies = {id(each): cp.Variable(each.shape, **each.attributes) for each in self.variables}
        copies |= self.constants
        return cost.tree_copy(copies), [each.tree_copy(copies) for each in constraints]

    def value(self, point: Array) -> float:
        import cvxpy as cp

        if not self.is_penalty:
            return 0.0
        cost, constraints = self.on(cp.Constant(point))
        if not cost.variables():
            return float(cost.value)
        if not np.isfinite(point).all():
            return np.nan
        return solve_precisely(cp.Minimize(cost), [c for c in constraints if c.variables()])

    @cached_property
    def is_nonnegative(self) -> bool:
        import cvxpy as cp

        return self.on(cp.Variable(self.mapping.shape[1]))[0].is_nonneg()

    def resolution(self, point: Array) -> float:
        """A value that is as good as zero here: the penalty's rounding is 1e-10 of it."""
        point = point / max(1.0, 1e-4 * np.abs(point).max())  # running away must earn nothing
        nudged = point * (1 + 1e-5 * np.cos(np.arange(len(point))))
        change = abs(self.value(nudged) - self.value(point))
        return change if np.isfinite(change) else 0.0

    def room(self, point: Array, direction: Array) -> float:
        """How far the constraints let one go, less a hair; infinite if no end was found."""
        import cvxpy as cp

        length, radius = cp.Variable(), 1 + np.abs(point).max()
        constraints = self.on(point + radius * length * direction)[1]
        guess = abs(solve_precisely(cp.Maximize(length), constraints))
        if not np.isfinite(guess):
            return np.inf
        # Clarabel's answer can be off in the sixth digit, and the constraints can be evaluated.
        inside, outside = 0.0, 1.001 * guess
        for _ in range(36):
            length.value = middle = (inside + outside) / 2
            fits = all(np.all(each.violation() <= 1e-11 * radius) for each in constraints)
            inside, outside = (middle, outside) if fits else (inside, middle)
        return radius * inside * (1 - 1e-10)

    def pose(self, point: Expression) -> Posed:
        import cvxpy as cp

        copy = cp.Variable(point.shape)
        cost, constraints = self.on(copy)
        link = point == copy
        return Posed(cost, [link, *constraints], lambda: np.atleast_1d(link.dual_value))

    def violation(self, point: Array) -> float:
        import cvxpy as cp

        step = cp.Variable(len(point), value=np.zeros(len(point)))
        constraints = self.on(point + step)[1]
        is_known = all(v.value is not None for each in constraints for v in each.variables())
        if is_known and not any(np.any(each.violation()) for each in constraints):
            return 0.0
        # The distance to the set counts in the solvers' units and in the user's.
        coef, shift = self.mapping @ point, cp.Variable(self.mapping.shape[0])
        in_user_units = self._in_private(coef + (1 + np.abs(coef).max()) * shift)[1]
        distance = solve_precisely(cp.Minimize(cp.norm_inf(shift)), in_user_units)
        violation = solve_precisely(cp.Minimize(cp.norm_inf(step)), constraints)
        return max(violation / (1 + np.abs(point).max()), distance if distance < np.inf else 0.0)


Condition = BudgetLimit | LinearRows | CvxpyCode
