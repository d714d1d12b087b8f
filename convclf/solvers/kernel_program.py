"""A hinge program with about as many columns as rows or more, stated through its rows' kernel.

Ridge makes a column's coefficient a linear function of the duals, so such columns enter only by
the rows' inner products, and each system is as large as the rows. The intercept has no ridge, and a
column in large units would swamp the others in those products. These stay as columns.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, add_diagonal, cholesky, reciprocal_or_zero, solve_factored, typical_size
from ..design import Design
from .hinge_program import Candidate, HingeProgram, System, only_vertex, solve_hinge_program

FEW_COLUMNS = 64  # up to this many, a kernel saves nothing


@dataclass
class KernelProgram(HingeProgram):
    """Each row's margin is a_i' x + (kernel @ duals)_i."""

    kernel: Array

    def measure(self, params: Array, duals: Array) -> tuple[float, Array, Array]:
        penalty, shortfall, residual = super().measure(params, duals)
        margins = self.kernel @ duals
        return penalty + duals @ margins / 2, shortfall - margins, residual

    def start(self, params: Array) -> tuple[Array, Array]:
        duals = np.minimum(self.caps / 2, 1 / typical_size(self.kernel.diagonal()))
        room = np.where(self.soft, self.caps - duals, duals)
        surplus = np.full(len(duals), 1 + np.abs(self.kernel @ duals).mean())
        return np.array([duals, room, surplus, surplus * self.soft * duals / room]), duals

    def system(self, give: Array) -> System:
        rows = self.rows.take(np.arange(len(give)))
        return by_rows(add_diagonal(self.kernel, give), rows, self.ridge)

    @property
    def side(self) -> int:
        return len(self.kernel)

    def hold(
        self, index: Array, duals: Array, shortfall: Array, residual: Array
    ) -> tuple[Array, Array]:
        kernel, rows = self.kernel[index].take(index, axis=1), self.rows.take(index)
        longest = self.kernel.diagonal().max()
        # Rows that coincide need some damping, and a second solve takes out its effect.
        solve = by_rows(add_diagonal(kernel, 1e-12 * longest), rows, self.ridge)
        move, change = solve(shortfall, residual)
        # Rows aim beyond the margin by their rounding, since falling short may cost far more.
        rounding = 2e-15 * longest * (np.linalg.norm(duals) + np.linalg.norm(change))
        shortfall = shortfall + rounding - rows @ move - kernel @ change
        more = solve(shortfall, residual + self.ridge * move - change @ rows)
        return move + more[0], change + more[1]


def by_rows(matrix: Array, rows: Array, ridge: Array) -> System:
    factor = cholesky(matrix)
    pulls = solve_factored(factor, rows) if rows.size else rows
    reduced = cholesky(add_diagonal(rows.T @ pulls, ridge))

    def solve(demand: Array, residual: Array) -> tuple[Array, Array]:
        move = solve_factored(reduced, demand @ pulls - residual)
        return move, solve_factored(factor, demand) - pulls @ move

    return solve


def solve_by_kernel(
    design: Design,
    signs: Array,
    goals: Array,
    caps: Array,
    ridge: Array,
    record: Callable[[float], bool],
    accuracy: float,
) -> Candidate:
    """As `solve_hinge_program`, where ridge is the only penalty."""
    n_rows = len(signs)
    is_loose = ridge < 1e-6 * typical_size(ridge)
    loose = np.flatnonzero(is_loose if np.count_nonzero(is_loose) < n_rows else ridge == 0)
    softness = reciprocal_or_zero(ridge)
    softness[loose] = 0.0
    kernel = design.kernel(softness) * signs * signs[:, None]
    columns = design.columns(loose).toarray() if len(loose) else np.zeros((n_rows, 0))
    zeros, nobody = np.zeros(len(loose)), np.zeros(n_rows, dtype=bool)
    program = KernelProgram(
        Design(columns), signs, columns[:0], goals, caps, ridge[loose], zeros, kernel
    )
    # The wider X is, the more of its rows end on the margin. So that is the first guess.
    answer = None
    if len(ridge) > n_rows:
        answer = only_vertex(program, Candidate(1.0, 0.0, zeros, np.zeros(n_rows)), nobody, nobody)
    if answer is None:
        answer = solve_hinge_program(program, record, accuracy)
    else:
        record(answer.objective)
    params = softness * design.transpose_dot(signs * answer.duals)
    params[loose] = answer.params
    return answer._replace(params=params)
