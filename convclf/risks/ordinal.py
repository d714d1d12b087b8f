"""Ordered levels: one score a row, which falls between two of the intercepts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, any_of
from ..design import Block
from ..losses.ordinal import FAR
from ..namespaces import at_least, indicators, look_up, namespace, sums_by
from .base import Point
from .rows import RowRisk

GRAIN = 2.0**-36  # over which a slope is linear to rounding


class OrdinalRisk(RowRisk):
    """A row at level k has upper = intercept[k - 1] + score and lower = intercept[k] + score."""

    def is_ordered(self, params: Array) -> bool:
        return not any_of(params[1 : self.n_cuts] >= params[: self.n_cuts - 1])

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        if not self.is_ordered(params):
            return Point(params, np.inf, np.full(self.size, np.nan))
        return super()._evaluate(params, hessian)

    def _ends(self, scores: Array, params: Array, target: Array, far: float) -> tuple[Array, Array]:
        intercepts = np.concatenate([[far], params[: self.n_cuts], [-far]])
        return scores + look_up(intercepts, target), scores + look_up(intercepts[1:], target)

    def _row_ends(
        self, block: Block, params: Array, target: Array, offset: Any
    ) -> tuple[Array, Array]:
        scores = block.dot(params[self.n_cuts :]) + (0.0 if offset is None else offset)
        return self._ends(scores, params, target, FAR)

    def differentiate(self, block: Block, params: Array, target: Array, offset: Any) -> Any:
        return self.loss.interval_derivatives(*self._row_ends(block, params, target, offset))

    def _move(
        self, block: Block, params: Array, steps: Sequence[Array], target: Array, offset: Any
    ) -> tuple[Any, Array]:
        """The loss has no closed conjugate, so the dual point is its slope at the moved ends.
        By convexity the gap is at most the change in the slopes times that in the ends."""
        if not self.is_ordered(params + sum(steps)):
            steps = [0 * params]
        ends = self._row_ends(block, params, target, offset)
        moves = [self._ends(block.dot(each[self.n_cuts :]), each, target, 0.0) for each in steps]
        top, bottom = (sum(side) for side in zip(*moves, strict=True))
        # A move's last digits would be lost in the sum, so they act through the curvature.
        coarse = [GRAIN * namespace(move).round(move / GRAIN) for move in (top, bottom)]
        here = self.loss.interval_derivatives(*ends)
        there = self.loss.interval_derivatives(ends[0] + coarse[0], ends[1] + coarse[1])
        fine = top - coarse[0], bottom - coarse[1]
        upper = there.upper_slope - here.upper_slope
        upper = upper + (there.upper_curvature * fine[0] + there.cross_curvature * fine[1])
        lower = there.lower_slope - here.lower_slope
        lower = lower + (there.cross_curvature * fine[0] + there.lower_curvature * fine[1])
        gaps = abs(upper * top + lower * bottom)
        return here._replace(upper_slope=upper, lower_slope=lower), gaps

    def _by_level(self, values: Array, target: Array) -> Array:
        return sums_by(target, values, self.n_cuts + 1)

    def _by_cut(self, upper: Array, lower: Array, target: Array) -> Array:
        return self._by_level(upper, target)[1:] + self._by_level(lower, target)[:-1]

    def _pull_back(self, block: Block, upper: Array, lower: Array, target: Array) -> Array:
        return np.concatenate(
            [self._by_cut(upper, lower, target), block.transpose_dot(upper + lower)]
        )

    def _gradient(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        return self._pull_back(
            block, shares * local.upper_slope, shares * local.lower_slope, target
        )

    def _curvatures(self, local: Any, shares: Array) -> tuple[Array, Array, Array, Array]:
        """Upper, lower, cross, and that of the score, which moves both ends."""
        upper, lower, cross = (shares * curvature for curvature in local[3:])
        return upper, lower, cross, at_least(upper + lower + 2 * cross, 0.0)

    def _hessian(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        upper, lower, cross, both = self._curvatures(local, shares)
        hessian, count, cuts = np.zeros((self.size, self.size)), self.n_cuts, np.arange(self.n_cuts)
        hessian[cuts, cuts] = self._by_cut(upper, lower, target)
        neighbours = self._by_level(cross, target)[1:-1]
        hessian[cuts[1:], cuts[:-1]] = hessian[cuts[:-1], cuts[1:]] = neighbours
        with_cuts = indicators(target, upper + cross, self.n_cuts + 2)
        with_cuts += indicators(target + 1, lower + cross, self.n_cuts + 2)
        mixed = block.transpose_dot(with_cuts[:, 1:-1])
        hessian[count:, :count], hessian[:count, count:] = mixed, mixed.T
        hessian[count:, count:] = block.gram(both)
        return hessian

    def _diagonal(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        upper, lower, _, both = self._curvatures(local, shares)
        return np.concatenate([self._by_cut(upper, lower, target), block.squares(both)])

    def _times(
        self, block: Block, local: Any, target: Array, shares: Array, vector: Array
    ) -> Array:
        upper, lower, cross, _ = self._curvatures(local, shares)
        top, bottom = self._ends(block.dot(vector[self.n_cuts :]), vector, target, 0.0)
        return self._pull_back(
            block, upper * top + cross * bottom, cross * top + lower * bottom, target
        )
