"""Several scores a row: the multinomial logit, and least squares on a matrix of responses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from ..arrays import Array, with_zero_column
from ..design import Block
from ..losses.base import Derivatives
from ..namespaces import at_least, beside, namespace
from .base import HessianProduct, Minorant, Point
from .rows import RowRisk


@lru_cache(maxsize=4)
def _pairs(n_classes: int) -> tuple[Array, ...]:
    return np.triu_indices(n_classes, 1)


@dataclass(eq=False)
class VectorRisk(RowRisk):
    """`reference` is the position of a further score that is held at zero.

    Without one, the likelihood ignores a shift common to all classes. Where nothing else settles
    that shift (the columns in `centred`), a term is added that is zero once they sum to zero.
    """

    reference: int | None = None
    centred: Array | None = None

    def on_columns(self, columns: Array) -> Self:
        risk = super().on_columns(columns)
        return (
            risk
            if self.centred is None or risk is self
            else replace(risk, centred=self.centred[columns])
        )

    def coefficients(self, params: Array) -> Array:
        coef = params.reshape(-1, self.n_scores)
        return coef if self.reference is None else with_zero_column(coef, self.reference)

    def differentiate(self, block: Block, params: Array, target: Array, offset: Any) -> Any:
        scores = block.dot(self.coefficients(params))
        local = self.loss.derivatives(target, scores if offset is None else scores + offset)
        return self._without_reference(local)

    def _move(
        self, block: Block, params: Array, steps: Sequence[Array], target: Array, offset: Any
    ) -> tuple[Any, Array]:
        scores = block.dot(self.coefficients(params)) + (0.0 if offset is None else offset)
        local = self.loss.derivatives(target, scores)
        moves: Any = sum(block.dot(self.coefficients(step)) for step in steps)
        if local.coupling is not None:
            moves = moves - namespace(moves).sum(local.coupling * moves, axis=1, keepdims=True)
        change, gaps = self.loss.move_slopes(target, scores, local, local.curvature * moves)
        return self._without_reference(local._replace(slope=change)), gaps

    def _without_reference(self, local: Derivatives) -> Derivatives:
        if self.reference is None:
            return local
        if self.reference == 0:  # the usual one, which needs no copies
            slope, probabilities = local.slope[:, 1:], local.curvature[:, 1:]
        else:
            others = beside(local.slope, np.delete(np.arange(self.n_scores + 1), self.reference))
            slope, probabilities = (namespace(a).take(a.T, others, axis=0).T for a in local[1:3])
        return Derivatives(local.value, slope, probabilities, probabilities)

    def _gradient(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        return block.transpose_dot(shares[:, None] * local.slope).ravel()

    def _hessian(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        # A row's Hessian is the sum over pairs of classes of p_k p_l (e_k - e_l)(e_k - e_l)'. That
        # form takes half the products of the usual one, and does not cancel as p nears 1.
        xp, by_class = namespace(shares), local.coupling.T
        if self.reference is not None:
            rest = at_least(1 - xp.sum(by_class, axis=0, keepdims=True), 0.0)
            by_class = xp.concat([by_class, rest])
        first, second = _pairs(by_class.shape[0])
        weights = xp.take(shares * by_class, beside(shares, first), axis=0)
        weights *= xp.take(by_class, beside(shares, second), axis=0)
        return block.gram(weights.T)

    def _assemble(self, grams: Array) -> Array:
        n_classes = self.n_scores + (self.reference is not None)
        first, second = _pairs(n_classes)
        pairs = np.zeros((n_classes, n_classes, len(grams), len(grams)))
        pairs[first, second] = pairs[second, first] = -grams.transpose(2, 0, 1)
        every = np.arange(n_classes)
        pairs[every, every] = -pairs.sum(axis=1)
        kept = pairs[: self.n_scores, : self.n_scores]
        return kept.transpose(2, 0, 3, 1).reshape(self.size, self.size)

    def _diagonal(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        coupled = 0.0 if local.coupling is None else local.coupling**2
        squares = block.squares(shares[:, None] * np.maximum(local.curvature - coupled, 0.0))
        return np.broadcast_to(squares, (len(squares), self.n_scores)).ravel()

    def _times(
        self, block: Block, local: Any, target: Array, shares: Array, vector: Array
    ) -> Array:
        change = block.dot(vector.reshape(-1, self.n_scores))
        product = local.curvature * change
        if local.coupling is not None:
            product -= local.coupling * np.einsum("ik,ik->i", local.coupling, change)[:, None]
        return block.transpose_dot(shares[:, None] * product).ravel()

    def common_shift(self, params: Array) -> Array:
        """The gradient of the centring term."""
        return (self.centred * params.reshape(-1, self.n_scores).mean(axis=1)).repeat(self.n_scores)

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        point = super()._evaluate(params, hessian)
        if self.centred is None:
            return point
        shift = self.common_shift(params)
        if point.hessian is not None:
            for start in self.n_scores * np.flatnonzero(self.centred):
                own = slice(start, start + self.n_scores)
                point.hessian[own, own] += 1 / self.n_scores
        return Point(params, point.value + shift @ shift / 2, point.gradient + shift, point.hessian)

    def _tilt(self, params: Array, steps: Sequence[Array]) -> Minorant:
        gap, change = super()._tilt(params, steps)
        if self.centred is None:
            return Minorant(gap, change)
        shift: Any = sum(map(self.common_shift, steps))
        return Minorant(gap + shift @ shift / 2, change + shift)

    def hessian_product(self, params: Array) -> HessianProduct:
        product = super().hessian_product(params)
        if self.centred is None:
            return product
        diagonal = product.diagonal() + self.centred.repeat(self.n_scores) / self.n_scores
        return HessianProduct(lambda v: product.times(v) + self.common_shift(v), diagonal)
