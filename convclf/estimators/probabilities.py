"""Log probabilities that keep their digits in both tails, where the probability is 0 or 1."""

import numpy as np

from ..arrays import Array
from ..losses.binary import BinaryLikelihood


def log_softmax(scores: Array) -> Array:
    """The rivals of the leading class are summed alone, since 1 + their sum would round to 1."""
    leading = np.arange(len(scores)), scores.argmax(axis=1)
    shifted = scores - scores[leading][:, None]
    odds = np.exp(shifted)
    odds[leading] = 0.0
    return shifted - np.log1p(odds.sum(axis=1, keepdims=True))


def log_probabilities(link: BinaryLikelihood, scores: Array) -> Array:
    """From a score for each class, or from the second class's alone."""
    if scores.ndim == 2:
        return log_softmax(scores)
    ones = np.ones(len(scores))
    return -np.column_stack([link.value(-ones, scores), link.value(ones, scores)])
