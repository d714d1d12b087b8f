"""A binary likelihood less log det(information) / (2 N)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, smallest_eigenvalue
from ..caching import cached_property
from ..design import Block
from ..losses import Logistic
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
    def is_convex(self) -> bool:
        return False

    @property
    def pass_cost(self) -> int:
        return self.design.entries * self.plain.size

    def hessian_product(self, params: Array) -> HessianProduct:
        hessian = self.hessian(params)
        return HessianProduct(hessian.dot, hessian.diagonal())

    def _weights(
        self, block: Block, params: Array, shares: Array, offset: Any
    ) -> tuple[Array, ...]:
        """Each row's expected information, f^2 / (F (1 - F)), and two derivatives of its log."""
        loss, scores = self.loss, block.dot(params) + (0.0 if offset is None else offset)
        ones = np.ones(len(scores))
        up, down = loss.derivatives(ones, scores), loss.derivatives(-ones, scores)
        slope = 2 * loss.density_slope(scores) + up.slope + down.slope
        bend = 2 * loss.density_curvature(scores) + up.curvature + down.curvature
        return -shares * up.slope * down.slope, slope, bend

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        plain, full = self.plain, np.zeros(self.plain.size)
        full[self.live] = params

        def over_rows(work: Any, width: int = plain.size) -> list[Any]:
            def with_weights(block: Block, shares: Array, offset: Any) -> Any:
                return work(block, *self._weights(block, full, shares, offset))

            return plain.design.reduce(with_weights, self.shares, self.offset, width=width)

        information = matrix = plain.hessian(full)
        _, value, gradient, _ = plain.evaluate(full)
        if not isinstance(self.loss, Logistic):  # only its observed information is the expected
            (information,) = over_rows(lambda block, weights, *_: (block.gram(weights),))
        factor, failed = lapack.dpotrf(information)
        if failed:
            return Point(params, np.inf, np.full(len(params), np.nan), np.eye(len(params)))
        inverse = lapack.dtrtri(factor)[0]

        def pull(block: Block, weights: Array, slope: Array, bend: Array) -> tuple[Any, ...]:
            whitened = block.dot(inverse)
            leverages = weights * np.einsum("ij,ij->i", whitened, whitened)
            # With the leverages held fixed, this is each row's curvature in the penalty.
            added = np.maximum(-leverages * bend, 0.0)
            hessian = block.gram(added) if leverages.max() > 0.05 else 0.0
            return block.transpose_dot(leverages * slope), hessian, leverages.max() > 0.3

        def shift(block: Block, weights: Array, slope: Array, _: Array) -> tuple[Array, Array]:
            """The parts of Z'A (P * P - diag(P)) A Z, for the hat matrix P and the slopes A."""
            whitened = block.dot(inverse) * np.sqrt(weights)[:, None]
            pairs = (whitened[:, :, None] * whitened[:, None, :]).reshape(len(weights), -1)
            pulled = block.toarray() * slope[:, None]
            return pairs.T @ pulled, Block(pulled).gram(np.sum(whitened**2, axis=1))

        slopes, added, has_high_leverage = over_rows(pull)
        matrix = matrix + added / (2 * self.count)
        if has_high_leverage and len(self.shares) * plain.size**3 <= 3e8:
            # The leverages' own movement lowers the Hessian, and costs a factor of p more.
            moments, own = over_rows(shift, plain.size**2)
            exact = matrix + (moments.T @ moments - own) / (2 * self.count)
            matrix = exact if smallest_eigenvalue(exact) > 0 else matrix
        value -= np.log(factor.diagonal()).sum() / self.count
        gradient = gradient - slopes / (2 * self.count)
        return Point(params, value, gradient[self.live], matrix[self.live][:, self.live])
