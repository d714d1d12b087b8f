"""A quadratic model plus a penalty, by the barrier method, for when coordinate descent crawls."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, submatrix
from ..losses import Loss
from ..risks import HessianProduct, Point, Risk
from ..scaled import ScaledProblem
from .barrier import Barrier
from .base import Progress


@dataclass(eq=False)
class _Model(Risk):
    """The second-order expansion at `origin`."""

    origin: Point = field(kw_only=True)
    matrix: Array = field(kw_only=True)

    @property
    def size(self) -> int:
        return len(self.matrix)

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        step, (_, value, gradient, _) = params - self.origin.params, self.origin
        change = self.matrix @ step
        return Point(params, value + step @ (gradient + change / 2), gradient + change, self.matrix)

    def columns_of(self, mask: Array) -> Array:
        """It has no columns of its own, so callers must treat the design as a single one."""
        return np.flatnonzero(mask.any())

    def hessian_product(self, params: Array) -> HessianProduct:
        return HessianProduct(self.matrix.dot, self.matrix.diagonal())

    def hessian_on(self, params: Array, mask: Array) -> Array:
        return submatrix(self.matrix, mask)


def improve_by_barrier(problem: ScaledProblem, point: Point, hessian: Array, guess: Array) -> Array:
    """The better of `guess` and the barrier's minimiser of the model at `point`."""
    risk, terms = problem.risk, problem.terms
    # Rounding can leave the Hessian a little indefinite, and the model with no floor.
    matrix = hessian + np.diag(1e-14 * hessian.diagonal())
    model = _Model(risk.design, Loss(), risk.target, risk.shares, origin=point, matrix=matrix)
    found = Barrier().run(ScaledProblem(model, terms, (), point.params), None, Progress(1e-9, 150))
    return min(guess, found.params, key=lambda x: model.evaluate(x).value + terms.value(x))
