"""The multinomial logit likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Expression
from ..columns import listing
from ..namespaces import OwnEntries, at_least, at_most, namespace
from .base import Derivatives, Loss
from .binary import TINY


@dataclass(repr=False)
class Multinomial(Loss):
    """log(sum_k exp(f_k)) - f_y, with one score for each class.

    The coefficients of the class `reference` are 0. By default that is the first class when there
    is no penalty or budget; with one, no class is singled out.
    """

    reference: Any = None

    is_likelihood = True
    is_portable = True
    curvature_to_slope = 1.0
    is_nonnegative = True
    negligible = 1e-100

    def reference_position(self, classes: Array, penalised: bool) -> int | None:
        if self.reference is None:
            return None if penalised else 0
        if self.reference not in (labels := classes.tolist()):
            raise ValueError(
                f"The reference class {self.reference!r} is not in y. Use one of {listing(labels)}."
            )
        return labels.index(self.reference)

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        # With classes along the first axis every reduction runs over long contiguous rows.
        xp, own = namespace(scores), OwnEntries(target, scores.shape[1])
        by_class = xp.reshape(xp.reshape(scores.T, (-1,)), scores.T.shape)
        shifted = by_class - xp.max(by_class, axis=0)
        odds = xp.exp(shifted)
        own_odds = own.get(odds)
        # The rivals are summed alone, since 1 - P(own class) cancels when the fit is good.
        odds = own.set(odds, 0.0)
        rivals = xp.sum(odds, axis=0)
        total = rivals + own_odds
        odds /= total
        slope = own.set(xp.asarray(odds, copy=True), -rivals / total)
        probabilities = own.set(odds, own_odds / total)
        value = xp.log1p(rivals + (own_odds - 1)) - own.get(shifted)
        return Derivatives(value, slope.T, probabilities.T, probabilities.T)

    def move_slopes(
        self, target: Array, scores: Array, local: Derivatives, change: Array
    ) -> tuple[Array, Array]:
        """Each row of `change` is made to sum to zero, and cut short where a probability ends."""
        xp, by_class, change = namespace(scores), local.curvature.T + TINY, change.T
        change = change - by_class * xp.sum(change, axis=0)
        change = change / at_least(xp.max(-change / by_class, axis=0), 1.0)
        # The gap is a relative entropy. For q = p + change, this is at least q log(q / p) - q + p.
        return change.T, xp.sum(change * change / (2 * by_class + at_most(change, 0.0)), axis=0)

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        own = cp.sum(cp.multiply(np.eye(scores.shape[1])[target], scores), axis=1)
        return weights / weights.sum() @ (cp.log_sum_exp(scores, axis=1) - own), []

    def formula(self) -> str:
        return "mean_i (log sum_k exp(f_ik) - f_iy)"


def softmax(scores: Array) -> Array:
    by_class = np.array(scores.T, order="C")  # so that each step runs along contiguous rows
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return by_class.T
