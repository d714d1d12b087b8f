"""A logit's probabilities, averaged over Gaussian uncertainty in its scores."""

import numpy as np
from scipy import special

from ..arrays import Array

# Up to each standard deviation, so many Gauss-Hermite nodes give at least eight digits.
_NORMAL_RULES = {0.3: special.roots_hermitenorm(8), 1.2: special.roots_hermitenorm(20)}
_LOGISTIC_NODES = np.linspace(-36, 36, 109)
_LOGISTIC_WEIGHTS = np.cosh(_LOGISTIC_NODES / 2) ** -2
_LOGISTIC_WEIGHTS /= _LOGISTIC_WEIGHTS.sum()


def _over_normal(mean: Array, sd: Array, nodes: Array, weights: Array) -> Array:
    terms = np.multiply.outer(nodes, sd)
    terms -= mean
    with np.errstate(over="ignore"):  # several times quicker than SciPy's expit
        np.exp(terms, out=terms)
    terms += 1
    return weights / weights.sum() @ np.reciprocal(terms, out=terms)


def predictive_log_odds(mean: Array, sd: Array) -> Array:
    """The log odds of E sigmoid(f) for a Gaussian f, by quadrature.

    That is P(logistic < f), and the sum runs over whichever of the two is narrower, so that the
    function under it is smooth. The smaller tail is taken, to keep its digits.
    """
    low, tail, is_left = -np.abs(mean), np.empty(mean.shape), np.ones(mean.shape, dtype=bool)
    for widest, rule in _NORMAL_RULES.items():
        if (own := is_left & (sd <= widest)).any():
            tail[own], is_left = _over_normal(low[own], sd[own], *rule), is_left & ~own
    scores = (low[is_left, None] - _LOGISTIC_NODES) / sd[is_left, None]
    tail[is_left] = special.ndtr(scores) @ _LOGISTIC_WEIGHTS
    with np.errstate(divide="ignore"):
        odds = np.log(tail / (1 - tail))
    # Averaging never moves a probability away from a half, which bounds a tail that underflows.
    return -np.sign(mean) * np.clip(odds, low, 0.0)


def predictive_scores(means: Array, covariances: Array) -> Array:
    """Exact for two classes. For more, each pair's odds are averaged, and then combined."""
    if means.shape[1] == 1:
        return predictive_log_odds(means[:, 0], np.sqrt(covariances[:, 0, 0]))
    first, second = np.triu_indices(means.shape[1], 1)
    variances = covariances.diagonal(0, 1, 2)
    spread = variances[:, first] + variances[:, second] - 2 * covariances[:, first, second]
    against = np.zeros(covariances.shape)
    against[:, first, second] = predictive_log_odds(
        means[:, second] - means[:, first], np.sqrt(np.maximum(spread, 0.0))
    )
    against -= against.swapaxes(1, 2)
    return special.log_softmax(-special.logsumexp(against, axis=2), axis=1)
