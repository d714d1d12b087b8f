"""The logit and probit likelihoods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array, Expression
from ..namespaces import at_least, at_most, erfcx, namespace
from .base import BinaryLoss, Derivatives

# Past this the probit's tail nears underflow, and its curvature is a difference that cancels.
FAR_TAIL = 20.0
TINY = 1e-300


class BinaryLikelihood(BinaryLoss):
    """-log F(y f) for a symmetric distribution function F."""

    is_likelihood = True
    is_nonnegative = True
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

    def move_slopes(
        self, target: Array, scores: Array, local: Derivatives, change: Array
    ) -> tuple[Array, Array]:
        # With p the probability of the wrong class, the slope is -y p and the curvature c is
        # p (1 - p). The gap is a relative entropy, at most change^2 / max(2 c - |change|, c).
        xp, curvature = namespace(scores), local.curvature + TINY
        lowest = target * local.slope
        rise = xp.minimum(xp.maximum(-target * change, lowest), curvature / (TINY**0.5 - lowest))
        return -target * rise, rise * rise / (2 * curvature - xp.minimum(abs(rise), curvature))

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
        has_far_rows = not xp.all(margins >= -FAR_TAIL)
        near = at_least(margins, -FAR_TAIL) if has_far_rows else margins
        sizes = abs(near) * 0.5**0.5
        bell = xp.exp(-sizes * sizes)
        tails = special.erfc(sizes) if xp is np else erfcx(sizes) * bell
        # Twice each class's probability, with the smaller exact. This is quicker than `where`.
        side = xp.asarray(near > 0, dtype=xp.float64) * 2.0
        own, other = abs(side - tails), abs((2.0 - side) - tails)
        value, hazard = xp.log1p(other / own), bell / own * (2 / np.pi) ** 0.5
        excess = hazard + near
        if has_far_rows:
            is_far, depth = margins < -FAR_TAIL, at_least(-margins, FAR_TAIL)
            fraction = 0.0
            for k in range(8, 0, -1):  # Laplace's continued fraction for the hazard less `depth`
                fraction = k / (depth + fraction)
            far_value = depth * depth / 2 + xp.log((depth + fraction) * (2 * np.pi) ** 0.5)
            value, excess = xp.where(is_far, far_value, value), xp.where(is_far, fraction, excess)
            hazard = xp.where(is_far, depth + fraction, hazard)
        return Derivatives(value, -target * hazard, hazard * excess)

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
