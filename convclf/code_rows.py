"""Piecewise linear cvxpy code as matrices, which our own solvers and checks can read exactly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Expression

Code = Callable[[Expression], tuple[Expression, list[Any]]]  # gives a cost and constraints


class Rows(NamedTuple):
    """lower <= on_params @ params + on_own @ own <= upper, where `own` costs `prices`."""

    on_params: Array
    lower: Array
    upper: Array
    on_own: Array
    prices: Array

    @classmethod
    def plain(cls, matrix: Array, lower: Array, upper: Array) -> "Rows":
        return cls(matrix, lower, upper, np.zeros((len(matrix), 0)), np.zeros(0))


def _compile(code: Code, size: int) -> Any:
    """Clarabel's matrices, or None unless the code is piecewise linear."""
    import cvxpy as cp

    point, ceiling = cp.Variable(size), cp.Variable()
    cost, constraints = code(point)
    if not cost.is_constant():  # so that only the code's own variables have a price
        cost, constraints = ceiling, [*constraints, cost <= ceiling]
    # The first rows are there only to show which columns cvxpy gave to the parameters.
    marked = cp.Problem(cp.Minimize(cost), [point == 0, *constraints])
    return marked.get_problem_data("CLARABEL")[0] if marked.is_qp() else None


def linear_size(code: Code, size: int) -> tuple[int, int] | None:
    """The rows and the further variables of `linear_form`, if there is one."""
    data = _compile(code, size)
    return data and (data["A"].shape[0] - size, data["A"].shape[1] - size)


def linear_form(code: Code, size: int) -> Rows:
    data = _compile(code, size)
    columns, matrix = abs(data["A"][:size]).argmax(axis=1), data["A"][size:].toarray()
    upper, own = data["b"][size:], np.delete(np.arange(matrix.shape[1]), columns)
    lower = np.where(np.arange(len(upper)) < data["dims"].zero - size, upper, -np.inf)
    # Those variables are in the user's units. Each takes the size of the rows that it is in.
    on_own, sizes = matrix[:, own], np.abs(matrix[:, columns]).max(axis=1, initial=0)
    units = np.zeros(len(own))
    for _ in range(3):
        reach = (sizes[:, None] / np.where(on_own, np.abs(on_own), np.inf)).max(axis=0, initial=0)
        units = np.where(units > 0, units, reach)
        sizes = np.maximum(sizes, np.abs(on_own * units).max(axis=1, initial=0))
    units[units == 0] = 1.0
    return Rows(matrix[:, columns], lower, upper, on_own * units, data["c"][own] * units)
