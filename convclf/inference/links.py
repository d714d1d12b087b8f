"""From a row's scores to what is predicted of it, with the derivatives that the delta method needs.

Scores are rows by m, and means are rows by outcomes. `slopes` is rows by outcomes by m, and
`bends(scores, change)` is the derivative in the scores of `slopes(scores) @ change`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Array
from ..losses import Loss, Multinomial, Ordinal
from ..losses.binary import BinaryLikelihood
from ..losses.ordinal import FAR

# A score this far out gives a probability of exactly 0 or 1, yet sorts and subtracts as a number.
CERTAIN = 1e6


class Link:
    """The identity, for least squares."""

    def means(self, scores: Array) -> Array:
        return scores

    def slopes(self, scores: Array) -> Array:
        return np.broadcast_to(np.eye(scores.shape[1]), (*scores.shape, scores.shape[1]))

    def bends(self, scores: Array, change: Array) -> Array:
        return np.zeros((*scores.shape, scores.shape[1]))

    def interval(self, scores: Array, reach: Array) -> tuple[Array, Array]:
        """Limits for the means, where `reach` is the half-width that each would have as it is."""
        return scores - reach, scores + reach

    def leads(self, scores: Array) -> Array:
        """Scores along a separating direction, measured from the value at which they tie."""
        return scores


class _Probabilities(Link):
    def interval(self, scores: Array, reach: Array) -> tuple[Array, Array]:
        """Made on the log odds of each class, so it stays inside [0, 1]."""
        means = self.means(scores)
        rest = means @ (1 - np.eye(means.shape[1]))  # 1 - means would round to 0
        means, rest = np.maximum(means, 1e-300), np.maximum(rest, 1e-300)
        centre, reach = np.log(means) - np.log(rest), reach / (means * rest)
        return special.expit(centre - reach), special.expit(centre + reach)


class Softmax(_Probabilities):
    def means(self, scores: Array) -> Array:
        return special.softmax(scores, axis=1)

    def slopes(self, scores: Array) -> Array:
        means = self.means(scores)
        return means[:, :, None] * (np.eye(means.shape[1]) - means[:, None, :])

    def bends(self, scores: Array, change: Array) -> Array:
        means = self.means(scores)
        excess = change - np.sum(means * change, axis=1, keepdims=True)
        own = self.slopes(scores) * excess[:, :, None]
        return own - means[:, :, None] * (means * excess)[:, None, :]

    def leads(self, scores: Array) -> Array:
        return scores - scores.max(axis=1, keepdims=True)


def _density(binary: BinaryLikelihood, scores: Array) -> Array:
    tail = -np.abs(scores.ravel())
    hazard = -binary.derivatives(np.ones(len(tail)), tail).slope
    return (hazard * binary.probability(tail)).reshape(scores.shape)


@dataclass(frozen=True)
class Binary(Link):
    """The one outcome is the later class."""

    binary: BinaryLikelihood

    def means(self, scores: Array) -> Array:
        return self.binary.probability(scores)

    def slopes(self, scores: Array) -> Array:
        return _density(self.binary, scores)[:, :, None]

    def bends(self, scores: Array, change: Array) -> Array:
        return self.slopes(scores) * (self.binary.density_slope(scores) * change)[:, :, None]

    def interval(self, scores: Array, reach: Array) -> tuple[Array, Array]:
        reach = reach / np.maximum(_density(self.binary, scores), 1e-300)
        return self.means(scores - reach), self.means(scores + reach)


@dataclass(frozen=True)
class Cumulative(_Probabilities):
    """Score k is that of exceeding level k."""

    binary: BinaryLikelihood

    def means(self, scores: Array) -> Array:
        ends = np.pad(scores, ((0, 0), (1, 1)), constant_values=((0, 0), (FAR, -FAR)))
        upper, lower = ends[:, :-1], ends[:, 1:]
        side = np.where(upper + lower > 0, -1.0, 1.0)  # mirrored to where F is small
        return np.abs(self.binary.probability(side * upper) - self.binary.probability(side * lower))

    def slopes(self, scores: Array) -> Array:
        count = scores.shape[1]
        differences = np.eye(count + 1, count, -1) - np.eye(count + 1, count)
        return differences * _density(self.binary, scores)[:, None, :]

    def bends(self, scores: Array, change: Array) -> Array:
        return self.slopes(scores) * (self.binary.density_slope(scores) * change)[:, None, :]


def link_of(loss: Loss) -> Link:
    if isinstance(loss, Ordinal):
        return Cumulative(loss.binary)
    if isinstance(loss, BinaryLikelihood):
        return Binary(loss)
    return Softmax() if isinstance(loss, Multinomial) else Link()
