"""Ordered levels: one score a row, which falls between two of the intercepts."""

from typing import Any

import numpy as np

from ..arrays import Array, any_of
from ..design import Block
from ..losses.ordinal import FAR
from ..namespaces import at_least, indicators, look_up, sums_by
from .base import Point
from .rows import RowRisk


class OrdinalRisk(RowRisk):
    """A row at level k has upper = intercept[k - 1] + score and lower = intercept[k] + score."""

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        if any_of(params[1 : self.n_cuts] >= params[: self.n_cuts - 1]):
            return Point(params, np.inf, np.full(self.size, np.nan))
        return super()._evaluate(params, hessian)

    def _ends(self, scores: Array, params: Array, target: Array, far: float) -> tuple[Array, Array]:
        intercepts = np.concatenate([[far], params[: self.n_cuts], [-far]])
        return scores + look_up(intercepts, target), scores + look_up(intercepts[1:], target)

    def differentiate(self, block: Block, params: Array, target: Array, offset: Any) -> Any:
        scores = block.dot(params[self.n_cuts :]) + (0.0 if offset is None else offset)
        return self.loss.interval_derivatives(*self._ends(scores, params, target, FAR))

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
