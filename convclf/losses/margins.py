"""Losses that are content once a row's margin, y f, reaches 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Expression
from .base import BinaryLoss, Derivatives


class MarginLoss(BinaryLoss):
    """The maximum of dual * (1 - y f) over duals from 0 to a cap.

    The first constraint of `expression` has those duals as its multipliers.
    """

    smooth = False
    is_nonnegative = True
    negligible = 1e-100

    def dual_caps(self, shares: Array) -> Array:
        raise NotImplementedError


@dataclass(repr=False)
class Hinge(MarginLoss):
    """max(0, 1 - y f): the soft margin."""

    def value(self, target: Array, scores: Array) -> Array:
        return np.maximum(1 - target * scores, 0.0)

    def dual_caps(self, shares: Array) -> Array:
        return shares

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        slack = cp.Variable(len(target), nonneg=True, name="slack")
        return weights / weights.sum() @ slack, [cp.multiply(target, scores) + slack >= 1]

    def formula(self) -> str:
        return "mean_i max(0, 1 - y_i f_i)"


@dataclass(repr=False)
class HardMargin(MarginLoss):
    """0 where y f >= 1, and infinite elsewhere. With `Ridge(1)` it is the max-margin QP."""

    def value(self, target: Array, scores: Array) -> Array:
        # Support vectors lie on the boundary, so their rounding must not count as a breach.
        return np.where(target * scores >= 1 - 1e-6, 0.0, np.inf)

    def dual_caps(self, shares: Array) -> Array:
        return np.full(len(shares), np.inf)

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.Constant(0.0), [cp.multiply(target, scores) >= 1]

    def formula(self) -> str:
        return "y_i f_i >= 1"


@dataclass(repr=False)
class SquaredHinge(BinaryLoss):
    """max(0, 1 - y f) ** 2, so that an SVM's `C` is 1 / (n lam) here too."""

    is_nonnegative = True

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        shortfall = np.maximum(1 - target * scores, 0.0)
        return Derivatives(shortfall**2, -2 * target * shortfall, 2.0 * (shortfall > 0))

    def move_slopes(
        self, target: Array, scores: Array, local: Derivatives, change: Array
    ) -> tuple[Array, Array]:
        # The dual -y u is at least 0, and its conjugate is dual^2 / 4 - dual.
        rise = np.maximum(-target * change, target * local.slope)
        return -target * rise, rise * (rise / 4 + np.maximum(target * scores - 1, 0.0))

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return weights / weights.sum() @ cp.square(cp.pos(1 - cp.multiply(target, scores))), []

    def null_scores(self, target: Array, shares: Array) -> Array:
        return shares @ target

    def formula(self) -> str:
        return "mean_i max(0, 1 - y_i f_i)^2"
