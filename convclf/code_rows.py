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
    """With z the parameters and then the code's own variables, limits - matrix @ z lies in a
    product of cones, and the cost is z' quadratic z / 2 + prices' z + constant.

    The cones are in Clarabel's order, and `sizes` has the number of rows of each. Every equation
    and every inequality counts as a cone.
    """

    matrix: Matrix
    limits: Array
    quadratic: Matrix
    prices: Array
    constant: float
    dims: Any  # cvxpy's ConeDims
    sizes: Array
    n_own: int

    @property
    def is_polyhedral(self) -> bool:
        return len(self.limits) == self.dims.zero + self.dims.nonneg and not self.quadratic.nnz

    def as_rows(self) -> Rows:
        count = len(self.prices) - self.n_own
        on_params, on_own = np.hsplit(self.matrix.toarray(), [count])
        lower = np.where(np.arange(len(self.limits)) < self.dims.zero, self.limits, -np.inf)
        return Rows(on_params, lower, self.limits, on_own, self.prices[count:])


def conic_form(code: Code, size: int) -> ConicForm:
    """Each own variable is in the units of the rows that it is in, and each cone of size 1."""
    import cvxpy as cp

    point, ceiling = cp.Variable(size), cp.Variable()
    cost, constraints = code(point)
    # `Rows` has prices only for own variables. A square would lose digits as a cone.
    if not (cost.is_zero() or cost.has_quadratic_term()):
        cost, constraints = ceiling, [*constraints, cost <= ceiling]
    program = cp.Problem(cp.Minimize(cost + 0 * cp.sum(point)), constraints)
    data, _, inverses = program.get_problem_data("CLARABEL", canon_backend="SCIPY")
    limits, dims = data["b"], data["dims"]
    inequalities = dims.zero + np.arange(dims.nonneg)
    idle = inequalities[limits[inequalities] == np.inf]
    rows, dims.nonneg = np.delete(np.arange(len(limits)), idle), dims.nonneg - len(idle)
    whole = sparse.csr_array(data["A"])[rows]
    whole.eliminate_zeros()
    columns = data["param_prob"].var_id_to_col[point.id] + np.arange(size)
    order = np.append(columns, np.delete(np.arange(whole.shape[1]), columns))
    sizes = np.array(
        [1] * (dims.zero + dims.nonneg)
        + dims.soc
        + [side * (side + 1) // 2 for side in dims.psd]
        + [3] * (dims.exp + len(dims.p3d))
        + [len(powers) + 1 for powers in dims.pnd],
        dtype=int,
    )
    cones = np.arange(len(sizes)).repeat(sizes)
    units, lengths = _equilibrate(whole[:, order].tocoo(), cones, size)
    in_units = sparse.eye_array(len(order), format="csc")[:, order] @ sparse.diags_array(units)
    return ConicForm(
        matrix=sparse.csr_array(sparse.diags_array(1 / lengths[cones]) @ whole @ in_units),
        limits=limits[rows] / lengths[cones],
        quadratic=in_units.T @ data.get("P", sparse.csc_array((len(order),) * 2)) @ in_units,
        prices=data["c"] @ in_units,
        constant=float(inverses[-1]["offset"]),
        dims=dims,
        sizes=sizes,
        n_own=len(order) - size,
    )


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
