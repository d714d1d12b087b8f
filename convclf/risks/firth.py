"""A binary likelihood less log det(information) / (2 N)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, smallest_eigenvalue
from ..design import Block
from .base import HessianProduct, Point, Risk
from .rows import ScalarRisk


@dataclass(eq=False, kw_only=True)
class FirthRisk(Risk):
    """`count` is N. The information is always that of all of `plain`'s columns, of which this
    risk's parameters are those at `live`.
    """

    plain: ScalarRisk
    count: float
    live: Any

    @classmethod
    def around(cls, plain: ScalarRisk, count: float) -> Self:
        parts = plain.design, plain.loss, plain.target, plain.shares, plain.offset
        return cls(*parts, plain=plain, count=count, live=slice(None))

    def on_columns(self, columns: Array) -> Self:
        live = np.arange(self.plain.size)[self.live][columns]
        return replace(self, design=self.design.columns(columns), live=live)

    @cached_property
    def sample(self) -> tuple[Any, float] | None:
        """On tall data the penalty is slight, so the plain risk is the cheap stand-in."""
        is_tall = self.plain.sample is not None and self.size == self.plain.size
        return (self.plain, 1.0) if is_tall else None

    @property
    def pass_cost(self) -> int:
        return self.design.entries * self.plain.size

    def hessian_product(self, params: Array) -> HessianProduct:
        hessian = self.hessian(params)
        return HessianProduct(hessian.dot, hessian.diagonal())

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        plain, loss, full = self.plain, self.loss, np.zeros(self.plain.size)
        full[self.live] = params
        scores = plain.scores(full)
        own, other = (loss.derivatives(sign * self.target, scores) for sign in (1, -1))
        # A row's expected information is f^2 / (F (1 - F)), the product of its two possible slopes.
        weights = -self.shares * own.slope * other.slope
        log_weight_slope = 2 * loss.density_slope(scores) + own.slope + other.slope
        information = plain.design.gram(weights)
        factor, failed = lapack.dpotrf(information)
        if failed:
            return Point(params, np.inf, np.full(len(params), np.nan), np.eye(len(params)))
        inverse = lapack.dtrtri(factor)[0]

        def squared_lengths(block: Block) -> Array:
            whitened = block.dot(inverse)
            return np.einsum("ij,ij->i", whitened, whitened)

        leverages = weights * plain.design.map(squared_lengths, width=plain.size) / self.count
        value = self.shares @ own.value - np.log(factor.diagonal()).sum() / self.count
        slopes = self.shares * own.slope - leverages * log_weight_slope / 2
        # With the leverages held fixed, a row's curvature in the penalty is -(log weight)'' / 2.
        # The exact Hessian is no larger, and costs a factor of p more.
        bend = own.curvature + other.curvature + 2 * loss.density_curvature(scores)
        curvatures = self.shares * own.curvature - leverages * bend / 2
        is_close = np.abs(curvatures - weights).sum() < 0.01 * weights.sum()
        is_close = is_close and (leverages < 0.05 * self.shares).all()
        matrix: Any = information if is_close else plain.design.gram(np.maximum(curvatures, 0.0))
        if not is_close and len(weights) * plain.size**3 <= 3e8:
            exact = matrix + self._leverage_hessian(weights, log_weight_slope, inverse)
            matrix = exact if smallest_eigenvalue(exact) > 0 else matrix
        gradient = plain.design.transpose_dot(slopes)
        return Point(params, value, gradient[self.live], matrix[self.live][:, self.live])

    def _leverage_hessian(self, weights: Array, log_weight_slope: Array, inverse: Array) -> Array:
        """What the leverages' own movement adds: Z'A (P * P - diag(P)) A Z / (2 N), where P is
        the hat matrix and A holds the slopes of the log weights.
        """

        def work(block: Block, roots: Array, slopes: Array) -> tuple[Array, Array]:
            whitened, pulled = (
                block.dot(inverse) * roots[:, None],
                block.toarray() * slopes[:, None],
            )
            pairs = (whitened[:, :, None] * whitened[:, None, :]).reshape(len(roots), -1)
            return pairs.T @ pulled, Block(pulled).gram(np.sum(whitened**2, axis=1))

        by_row = np.sqrt(weights), log_weight_slope
        moments, own = self.plain.design.reduce(work, *by_row, width=len(inverse) ** 2)
        return (moments.T @ moments - own) / (2 * self.count)
