"""cvxpy code as matrices and cones, which our own solvers and checks can read exactly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Array, Expression, Matrix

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


class ConicForm(NamedTuple):
    """limits - matrix @ (params, own) lies in a product of cones, and `own` costs `prices`.

    The cones are in Clarabel's order, and `sizes` has the number of rows of each. Every equation
    and every inequality counts as a cone.
    """

    matrix: Matrix
    limits: Array
    prices: Array
    dims: Any  # cvxpy's ConeDims
    sizes: Array

    @property
    def is_polyhedral(self) -> bool:
        return len(self.limits) == self.dims.zero + self.dims.nonneg

    def as_rows(self) -> Rows:
        on_params, on_own = np.hsplit(self.matrix.toarray(), [self.n_params])
        lower = np.where(np.arange(len(self.limits)) < self.dims.zero, self.limits, -np.inf)
        return Rows(on_params, lower, self.limits, on_own, self.prices)

    @property
    def n_params(self) -> int:
        return int(self.matrix.shape[1]) - len(self.prices)


def conic_form(code: Code, size: int) -> ConicForm:
    """Each own variable is in the units of the rows that it is in, and each cone of size 1."""
    import cvxpy as cp

    point, ceiling = cp.Variable(size), cp.Variable()
    cost, constraints = code(point)
    if not cost.is_zero():  # so that only the code's own variables have a price
        cost, constraints = ceiling, [*constraints, cost <= ceiling]
    # The first rows are there only to show which columns cvxpy gave to the parameters.
    marked = cp.Problem(cp.Minimize(cost), [point == 0, *constraints])
    data = marked.get_problem_data("CLARABEL", canon_backend="SCIPY")[0]
    whole, dims = sparse.csr_array(data["A"]), data["dims"]
    whole.eliminate_zeros()
    dims.zero -= size
    columns = whole.indices[:size]
    own = np.delete(np.arange(whole.shape[1]), columns)
    matrix = whole[size:][:, np.concatenate([columns, own])]
    sizes = np.array(
        [1] * (dims.zero + dims.nonneg)
        + dims.soc
        + [side * (side + 1) // 2 for side in dims.psd]
        + [3] * (dims.exp + len(dims.p3d))
        + [len(powers) + 1 for powers in dims.pnd],
        dtype=int,
    )
    cones = np.arange(len(sizes)).repeat(sizes)
    units, lengths = _equilibrate(matrix.tocoo(), cones, size)
    matrix = sparse.diags_array(1 / lengths[cones]) @ matrix @ sparse.diags_array(units)
    limits, prices = data["b"][size:] / lengths[cones], data["c"][own] * units[size:]
    return ConicForm(sparse.csr_array(matrix), limits, prices, dims, sizes)


def _equilibrate(entries: Matrix, cones: Array, n_params: int) -> tuple[Array, Array]:
    """A unit for each column, spreading out from the parameters' 1, and each cone's size."""
    units, lengths = np.zeros(entries.shape[1]), np.zeros(cones.max(initial=-1) + 1)
    units[:n_params] = 1.0
    sizes, in_cone, column = np.abs(entries.data), cones[entries.row], entries.col
    while True:
        np.maximum.at(lengths, in_cone, sizes * units[column])
        reach = np.zeros(len(units))
        np.maximum.at(reach, column, lengths[in_cone] / sizes)
        if not reach[units == 0].any():
            return np.where(units > 0, units, 1.0), np.where(lengths > 0, lengths, 1.0)
        units = np.where(units > 0, units, reach)
