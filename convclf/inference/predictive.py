"""A logit's probabilities, averaged over Gaussian uncertainty in its scores."""

import numpy as np
from scipy import special

from ..arrays import Array

# Up to each standard deviation, so many Gauss-Hermite nodes give at least eight digits.
_NORMAL_RULES = {0.3: special.roots_hermitenorm(8), 1.2: special.roots_hermitenorm(20)}
_LOGISTIC_NODES = np.linspace(-36, 36, 109)
_LOGISTIC_WEIGHTS = np.cosh(_LOGISTIC_NODES / 2) ** -2
_LOGISTIC_WEIGHTS /= _LOGISTIC_WEIGHTS.sum()
FAR = 20.0  # past this, a tail's log and its log odds agree to eight digits


def _over_normal(mean: Array, sd: Array, nodes: Array, weights: Array) -> Array:
    terms = np.multiply.outer(nodes, sd)
    terms -= mean
    with np.errstate(over="ignore"):  # several times quicker than SciPy's expit
        np.exp(terms, out=terms)
    terms += 1
    return weights / weights.sum() @ np.reciprocal(terms, out=terms)


def _tail(low: Array, sd: Array) -> Array:
    """E sigmoid(f) for a Gaussian f with the mean `low`, by quadrature.

    That is P(logistic < f), and the sum runs over whichever of the two is narrower, so that the
    function under it is smooth.
    """
    tail, is_left = np.empty(low.shape), np.ones(low.shape, dtype=bool)
    for widest, rule in _NORMAL_RULES.items():
        if (own := is_left & (sd <= widest)).any():
            tail[own], is_left = _over_normal(low[own], sd[own], *rule), is_left & ~own
    scores = (low[is_left, None] - _LOGISTIC_NODES) / sd[is_left, None]
    tail[is_left] = special.ndtr(scores) @ _LOGISTIC_WEIGHTS
    return tail


def predictive_log_odds(mean: Array, sd: Array) -> Array:
    """The log odds of E sigmoid(f) for a Gaussian f. The smaller tail keeps its digits.

    Far out, the sum's nodes miss the mass, or it underflows. There the tail at m comes from the
    identity E sigmoid(f; m) = exp(m + sd^2 / 2) E sigmoid(f; -m - sd^2).
    """
    low = -np.abs(mean)
    tail = _tail(low, sd)
    with np.errstate(divide="ignore"):
        odds = np.log(tail / (1 - tail))
        if low.min(initial=0.0) < -FAR:
            is_far = low < -FAR - sd * sd / 2
            far, spread = low[is_far], sd[is_far]
            odds[is_far] = far + spread**2 / 2 + np.log(_tail(-far - spread**2, spread))
    # Averaging never moves a probability away from a half, which bounds a tail that underflows.
    return -np.sign(mean) * np.minimum(np.maximum(odds, low), 0.0)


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
