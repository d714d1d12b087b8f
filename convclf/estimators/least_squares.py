"""Least squares on a numeric response, and on class indicators."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ..arrays import Array
from ..losses import Indicator, Loss, Squared
from ..problem import Problem
from ..solution import Solution
from .linear import LinearClassifier, LinearModel


class LeastSquares(RegressorMixin, LinearModel):
    """Linear regression, with any penalty and constraints. y is a vector or a matrix of numbers."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Squared()

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        shaped = {"coef_": solution.coef.T.copy(), "intercept_": solution.intercept.copy()}
        return super()._fitted(problem, solution) | shaped

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset)


class LinearProbability(LinearClassifier):
    """Regression of a class's indicator on X. With three or more, the largest fitted value wins."""

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Indicator()

    def fitted_values(self, X: Any, offset: Any = None) -> Array:
        """The regression's own predictions, which can leave [0, 1]."""
        return self._scores(X, offset)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        fitted = self.fitted_values(X, offset)
        return fitted - 0.5 if fitted.ndim == 1 else fitted

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The fitted values, with negative ones raised to 0 and each row scaled to sum to 1."""
        fitted = self.fitted_values(X, offset)
        if fitted.ndim == 1:
            fitted = np.stack([1 - fitted, fitted], axis=1)
        fitted = np.maximum(fitted, 1e-300)
        return fitted / fitted.sum(axis=1, keepdims=True)
