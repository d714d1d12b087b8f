"""From a row's scores to what is predicted of it, with the derivatives that the delta method needs.

Scores are rows by m, and means are rows by outcomes. `slopes` is rows by outcomes by m, and
`bends(scores, change)` is the derivative in the scores of `slopes(scores) @ change`.

Intervals are made on a scale that has no ends, and never through the means' own errors. Those
underflow far from the data, which is just where an interval should be widest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Array
from ..losses import Logistic, Loss, Multinomial, Ordinal
from ..losses.binary import BinaryLikelihood
from ..losses.multinomial import softmax
from ..losses.ordinal import FAR

# A score this far out gives a probability of exactly 0 or 1, yet sorts and subtracts as a number.
CERTAIN = 1e6


@dataclass(frozen=True)
class Link:
    """The identity, for least squares."""

    def means(self, scores: Array) -> Array:
        return scores

    def slopes(self, scores: Array) -> Array:
        return np.broadcast_to(np.eye(scores.shape[1]), (*scores.shape, scores.shape[1]))

    def bends(self, scores: Array, change: Array) -> Array:
        return np.zeros((*scores.shape, scores.shape[1]))

    def interval(self, scores: Array, moves: Array, critical: float) -> tuple[Array, Array, Array]:
        """The means' errors, lower and upper limits. `moves` is rows by m by independent shocks."""
        errors = _lengths(moves)
        return errors, scores - critical * errors, scores + critical * errors

    def leads(self, scores: Array) -> Array:
        """Scores along a separating direction, measured from the value at which they tie."""
        return scores


def _lengths(moves: Array) -> Array:
    return np.sqrt(np.einsum("ikr,ikr->ik", moves, moves))


class _Probabilities(Link):
    def logs(self, scores: Array) -> tuple[Array, Array]:
        """The logs of the means, and their slopes, up to terms that all classes share."""
        raise NotImplementedError

    def interval(self, scores: Array, moves: Array, critical: float) -> tuple[Array, Array, Array]:
        """Made on the log odds of each class against the rest."""
        logs, slopes = self.logs(scores)
        rivals = np.where(np.eye(logs.shape[1], dtype=bool), -np.inf, logs[:, None, :])
        peaks = rivals.max(axis=2)
        odds = np.exp(rivals - peaks[:, :, None])
        totals = odds.sum(axis=2)
        centres = logs - peaks - np.log(totals)
        spread = _lengths((slopes - odds @ slopes / totals[:, :, None]) @ moves)
        errors = special.expit(centres) * special.expit(-centres) * spread
        return errors, *(special.expit(centres + side * spread) for side in (-critical, critical))


class Softmax(_Probabilities):
    def means(self, scores: Array) -> Array:
        return softmax(scores)

    def logs(self, scores: Array) -> tuple[Array, Array]:
        return scores, np.eye(scores.shape[1])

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

    def interval(self, scores: Array, moves: Array, critical: float) -> tuple[Array, Array, Array]:
        spread, lower, upper = super().interval(scores, moves, critical)
        return _density(self.binary, scores) * spread, self.means(lower), self.means(upper)


@dataclass(frozen=True)
class Cumulative(_Probabilities):
    """Score k is that of exceeding level k."""

    binary: BinaryLikelihood

    @property
    def _loss(self) -> Ordinal:
        return Ordinal("logit" if isinstance(self.binary, Logistic) else "probit")

    def means(self, scores: Array) -> Array:
        return self._loss.probabilities(scores)

    def logs(self, scores: Array) -> tuple[Array, Array]:
        n_rows, count = scores.shape
        ends = np.pad(scores, ((0, 0), (1, 1)), constant_values=((0, 0), (FAR, -FAR)))
        with np.errstate(over="ignore"):
            local = self._loss.interval_derivatives(ends[:, :-1].ravel(), ends[:, 1:].ravel())
        value, upper, lower = (-part.reshape(n_rows, -1, 1) for part in local[:3])
        slopes = upper * np.eye(count + 1, count, -1) + lower * np.eye(count + 1, count)
        return value[:, :, 0], slopes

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
