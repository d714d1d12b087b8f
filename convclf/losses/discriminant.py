"""Linear discriminant analysis as a quadratic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Expression
from ..responses import Response
from .base import Loss


@dataclass(repr=False)
class Discriminant(Loss):
    """b_k' S b_k / 2 - (mean_k - mean)' b_k, summed over classes; S is the pooled covariance.

    In scores, that is half their variance within classes less each class's lead on its own score.
    Intercepts do not enter it: they are set afterwards from `priors`, by Bayes' rule.
    """

    priors: Any = None

    quadratic = True
    is_portable = True

    def read(self, y: Any, weights: Array) -> Response:
        response = super().read(y, weights)
        assert response.classes is not None
        if weights.sum() <= len(response.classes):
            raise ValueError(
                f"The pooled covariance needs more rows than classes, but there are "
                f"{weights.sum():g} rows and {len(response.classes)} classes. Add rows, or if "
                "the weights do not count rows, set weight_type='sampling'."
            )
        return response

    def _parts(self, target: Array, scores: Any, weights: Array) -> tuple[Any, Array, Array]:
        """Class means of the scores, each row's weight in the variance, and the leads' weights."""
        counts = np.bincount(target, weights)
        averaging = sparse.csr_array((weights / counts[target], (target, np.arange(len(target)))))
        leads = np.eye(len(counts)) - counts[:, None] / counts.sum()
        return averaging @ scores, weights / (counts.sum() - len(counts)), leads

    def mean(self, target: Array, scores: Array, weights: Array) -> float:
        means, shares, leads = self._parts(target, scores, weights)
        return float(np.sum(shares @ (scores - means[target]) ** 2) / 2 - np.sum(leads * means))

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        averages, shares, leads = self._parts(target, scores, weights)
        means = cp.Variable(averages.shape)  # naming them keeps the problem sparse
        variance = cp.sum(shares @ cp.square(scores - means[target]))
        return variance / 2 - cp.sum(cp.multiply(leads, means)), [means == averages]

    def formula(self) -> str:
        return "sum_k (b_k' S b_k / 2 - (m_k - m)' b_k)"
