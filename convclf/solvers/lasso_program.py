"""A hinge program whose last rows state a lasso and bounds, and so have one entry each.

Those rows are never stored. In Newton's equations they add to the ridge, so a wide program is
solved through its rows' kernel. One of them that is on the margin simply fixes its parameter.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, add_diagonal, reciprocal_or_zero
from ..terms import Terms
from .hinge_program import HingeProgram, System, by_columns, put_on_margin
from .kernel_program import FEW_COLUMNS, by_rows


class UnitRows(NamedTuple):
    """Row i is `signs[i]` at `positions[i]`."""

    positions: Array
    signs: Array
    goals: Array
    caps: Array

    @classmethod
    def of(cls, terms: Terms) -> "UnitRows":
        """A lasso's l1 |x| is l1 x + 2 l1 max(0, -x), and a bound is a hard row."""
        lower, upper = terms.limits
        lasso, low, high = map(np.flatnonzero, (terms.l1, np.isfinite(lower), np.isfinite(upper)))
        return cls(
            np.concatenate([lasso, low, high]),
            np.repeat([1.0, -1.0], [len(lasso) + len(low), len(high)]),
            np.concatenate([np.zeros(len(lasso)), lower[low], -upper[high]]),
            np.append(2 * terms.l1[lasso], np.full(len(low) + len(high), np.inf)),
        )


@dataclass
class LassoProgram(HingeProgram):
    """`goals` and `caps` are given for the stored rows, and those of `units` are added to them."""

    units: UnitRows

    def __post_init__(self) -> None:
        self.n_stored = len(self.goals)
        self.goals = np.append(self.goals, self.units.goals)
        self.caps = np.append(self.caps, self.units.caps)
        super().__post_init__()
        self.is_wide = len(self.ridge) > max(self.n_stored, FEW_COLUMNS) and not len(self.extra)

    def _by_parameter(self, by_unit: Array) -> Array:
        return np.bincount(self.units.positions, by_unit, len(self.ridge))

    def _by_unit(self, params: Array) -> Array:
        return self.units.signs * params[self.units.positions]

    def margins(self, params: Array) -> Array:
        return np.concatenate([self.rows.dot(params), self._by_unit(params)])

    def pull(self, duals: Array) -> Array:
        own = self._by_parameter(self.units.signs * duals[self.n_stored :])
        return self.rows.transpose_dot(duals[: self.n_stored]) + own

    def _slack_scales(self, weights: Array) -> Array:
        """Where a lasso outweighs a row of data, its coefficients are that much smaller than 1."""
        stored, own = np.split(weights, [self.n_stored])
        scale = stored.mean() / own.mean() if own.sum() > stored.mean() * len(own) else 1.0
        return np.repeat([1.0, scale], [len(stored), len(own)])

    @property
    def side(self) -> int:
        return self.n_stored if self.is_wide else len(self.ridge)

    def system(self, give: Array) -> System:
        count, stiffness = self.n_stored, 1 / give[self.n_stored :]
        ridge = self.ridge + self._by_parameter(stiffness)
        if self.is_wide:
            inner = self._through_kernel(give[:count], ridge)
        else:
            inner = by_columns(self.rows, give[:count], ridge)

        def solve(demand: Array, residual: Array) -> tuple[Array, Array]:
            asked = self._by_parameter(self.units.signs * stiffness * demand[count:])
            move, change = inner(demand[:count], residual - asked)
            own = stiffness * (demand[count:] - self._by_unit(move))
            return move, np.concatenate([change, own])

        return solve

    def _through_kernel(self, give: Array, ridge: Array) -> System:
        """Columns with no ridge stay as columns. Signs go on the vectors, not on the kernel."""
        design, signs = self.design, self.signs
        softness, loose = reciprocal_or_zero(ridge), np.flatnonzero(ridge == 0)
        columns = design.columns(loose).toarray() if len(loose) else np.zeros((len(give), 0))
        inner = by_rows(add_diagonal(design.kernel(softness), give), columns, ridge[loose])

        def solve(demand: Array, residual: Array) -> tuple[Array, Array]:
            own, change = inner(signs * demand + design.dot(softness * residual), residual[loose])
            move = softness * (design.transpose_dot(change) - residual)
            move[loose] = own
            return move, signs * change

        return solve

    def _split(self, index: Array) -> tuple[Array, Array, Array]:
        """The stored rows among `index`, a mask of the units, and the parameters left free."""
        count = index.searchsorted(self.n_stored)
        held = np.zeros(len(self.units.signs))
        held[index[count:] - self.n_stored] = 1.0
        return index[:count], held, np.flatnonzero(self._by_parameter(held) == 0)

    def is_worth_holding(self, index: Array) -> bool:
        """Any but a square system takes a singular value decomposition, worth many steps."""
        stored, _, free = self._split(index)
        return len(index) > 0 and (
            len(stored) == len(free) or len(stored) < len(free) <= FEW_COLUMNS
        )

    def hold_cost(self, index: Array) -> float:
        stored, _, free = self._split(index)
        return (
            max(len(stored), len(free)) * len(free) ** 2 / (20 if len(stored) == len(free) else 1)
        )

    def hold(
        self, index: Array, duals: Array, shortfall: Array, residual: Array
    ) -> tuple[Array, Array]:
        (stored, held, free), signs = self._split(index), self.units.signs
        # A lasso's row and a bound at zero may hold the same parameter, and then share the work.
        share = reciprocal_or_zero(self._by_parameter(held))
        wanted, change = np.zeros(len(self.goals)), np.zeros(len(self.goals))
        wanted[index] = shortfall
        move = share * self._by_parameter(signs * wanted[self.n_stored :])
        if len(free):
            own, pooled = np.split(stored, [stored.searchsorted(len(self.signs))])
            rows = self.extra[pooled - len(self.signs)][:, free]
            if len(own):
                dense = self.design.rows(own).columns(free).toarray()
                rows = np.vstack([self.signs[own, None] * dense, rows])
            left = wanted[stored] - self.rows.dot(move)[stored]
            move[free], change[stored] = put_on_margin(rows, self.ridge[free], left, residual[free])
        rest = residual + self.ridge * move - self.pull(change)
        change[self.n_stored :] = self._by_unit(share * rest)
        return move, change[index]
