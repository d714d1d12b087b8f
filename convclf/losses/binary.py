"""The logit and probit likelihoods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array, Expression
from ..namespaces import at_most, erfcx, namespace
from .base import BinaryLoss, Derivatives


class BinaryLikelihood(BinaryLoss):
    """-log F(y f) for a symmetric distribution function F."""

    is_likelihood = True
    negligible = 1e-100

    def probability(self, scores: Array) -> Array:
        raise NotImplementedError

    def probabilities(self, scores: Array) -> Array:
        """Of both classes. The smaller comes from its own tail, since 1 - p would round it to 0."""
        is_high, tail = scores > 0, self.probability(-np.abs(scores))
        tail *= 1 - 2.0 * is_high
        both = np.empty((len(scores), 2))
        np.subtract(~is_high, tail, out=both[:, 0])
        np.add(is_high, tail, out=both[:, 1])
        return both

    def quantile(self, probability: Any) -> Array:
        raise NotImplementedError

    def density_slope(self, scores: Array) -> Array:
        """The derivative of log F'."""
        raise NotImplementedError

    def density_curvature(self, scores: Array) -> Array:
        """The second derivative of log F'."""
        raise NotImplementedError

    def null_scores(self, target: Array, shares: Array) -> Array:
        return self.quantile(min(max((1 + shares @ target) / 2, 1e-15), 1 - 1e-15))


@dataclass(repr=False)
class Logistic(BinaryLikelihood):
    """log(1 + exp(-y f))."""

    is_portable = True
    curvature_to_slope = 1.0

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        xp, against = namespace(scores), -target
        wrongness = against * scores
        # Past the cap exp would overflow, and the loss equals its argument to rounding.
        odds = xp.exp(at_most(wrongness, 300.0))
        total = odds + 1.0
        wrong = odds / total
        return Derivatives(xp.maximum(xp.log1p(odds), wrongness), against * wrong, wrong / total)

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return weights / weights.sum() @ cp.logistic(-cp.multiply(target, scores)), []

    def probability(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):  # several times quicker than SciPy's expit
            return 1 / (1 + np.exp(-scores))

    def quantile(self, probability: Any) -> Array:
        return special.logit(probability)

    def density_slope(self, scores: Array) -> Array:
        return -namespace(scores).tanh(scores / 2)

    def density_curvature(self, scores: Array) -> Array:
        return (np.tanh(scores / 2) ** 2 - 1) / 2

    def formula(self) -> str:
        return "mean_i log(1 + exp(-y_i f_i))"


@dataclass(repr=False)
class Probit(BinaryLikelihood):
    """-log Phi(y f). cvxpy only approximates this function, so the loss has no conic form."""

    is_portable = True

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        xp, margins = namespace(scores), target * scores
        exponent = 0.5 * margins * margins
        density = xp.exp(-exponent)
        # The tail beyond |margin| divided by `density`, which cannot underflow.
        scaled_tail = 0.5 * erfcx(abs(margins) * 0.5**0.5)
        tail = scaled_tail * density
        # Both sides' formulas are finite everywhere, and blending them is quicker than selecting.
        right = xp.asarray(margins > 0, dtype=xp.float64)
        wrong = 1 - right
        value = wrong * (exponent - xp.log(scaled_tail)) - xp.log1p(-right * tail)
        hazard = (right * density / (1 - tail) + wrong / scaled_tail) * (2 * np.pi) ** -0.5
        curvature = hazard * (hazard + margins)
        if xp.min(margins) < -1e3:  # there the sum above cancels, and its series is exact
            curvature = xp.where(margins < -1e3, 1 - at_most(margins, -1e3) ** -2.0, curvature)
        return Derivatives(value, -target * hazard, curvature)

    def probability(self, scores: Array) -> Array:
        return special.ndtr(scores)

    def quantile(self, probability: Any) -> Array:
        return special.ndtri(probability)

    def density_slope(self, scores: Array) -> Array:
        return -scores

    def density_curvature(self, scores: Array) -> Array:
        return np.full(len(scores), -1.0)

    def formula(self) -> str:
        return "mean_i -log Phi(y_i f_i)"
