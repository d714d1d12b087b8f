"""Exact zeros and bounds for answers that interior and first-order methods leave just off them."""

import numpy as np

from ..certificate import Iterate, assess
from ..conditions import BudgetLimit
from ..scaled import ScaledProblem


def sharpen(problem: ScaledProblem, iterate: Iterate, tolerance: float) -> Iterate:
    """Round at several thresholds, and let the certificate choose among the results."""
    terms, params = problem.terms, problem.terms.clip(iterate.params)
    may_vanish = terms.kinked | (False if terms.group is None else terms.group > 0)
    for condition in problem.conditions:
        if isinstance(condition, BudgetLimit):
            may_vanish = may_vanish | condition.terms.kinked
    corners = np.vstack([terms.limits, terms.clip(np.where(may_vanish, 0.0, np.inf))])
    nearest = corners[np.abs(corners - params).argmin(axis=0), np.arange(len(params))]
    distance = np.abs(nearest - params) / (1 + np.abs(params).max())
    masks = {(distance <= limit).tobytes(): distance <= limit for limit in np.logspace(-3, -13, 11)}
    candidates = [iterate._replace(params=np.where(m, nearest, params)) for m in masks.values()]
    if len(candidates) == 1:
        return candidates[0]
    # Certificates far below the tolerance differ by noise, and then the sparsest comes first.
    enough, best, lowest = 1e-4 * tolerance, candidates[-1], np.inf
    for candidate in candidates:
        if (certificate := assess(problem, candidate, enough).certificate) < lowest:
            best, lowest = candidate, certificate
        if certificate.holds:
            break
    return best
