"""Estimators that are a `Problem`: they state it, solve it, and keep the coefficients."""

from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..design import Design
from ..losses import Loss
from ..problem import Problem
from ..responses import read_numbers
from ..solution import Solution
from .base import Classifier, Estimator


class LinearModel(Estimator):
    """`coef_` has a row for each score, as in scikit-learn; `solution_` is the problem's own."""

    coef_: Array
    intercept_: Any
    solution_: Solution

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
    ) -> None:
        self.penalty = penalty
        self.constraints = constraints
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.solver = solver

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        raise NotImplementedError

    def _penalty(self, y: Any, sample_weight: Any) -> Any:
        return self.penalty

    def problem(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Problem:
        """The problem that `fit` would solve."""
        return Problem(
            X,
            y,
            self._loss(y, sample_weight),
            self._penalty(y, sample_weight),
            self.constraints,
            intercept=self.fit_intercept,
            sample_weight=sample_weight,
            offset=offset,
            standardize=self.standardize,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        problem = self.problem(X, y, sample_weight, offset)
        return self._keep(problem, problem.solve(self.solver))

    def _keep(self, problem: Problem, solution: Solution) -> Self:
        fitted = self._fitted(problem, solution)
        self._store(problem.data.columns, _had_offset=problem.data.offset is not None, **fitted)
        return self

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        """The fitted attributes."""
        fitted = {
            "solution_": solution,
            "coef_": np.array(solution.coef.T, ndmin=2),
            "intercept_": np.array(solution.intercept, ndmin=1),
        }
        return fitted if problem.classes is None else fitted | {"classes_": problem.classes}

    def _linear(self, X: Any, offset: Any = None) -> Array:
        """offset + X @ coef, as a vector if there is one score."""
        values = self._read(X)
        coef = self.coef_[0] if self.coef_.shape[:-1] == (1,) else self.coef_.T
        scores = values @ coef if values.shape[0] < 10_000 else Design(values).dot(coef)
        if offset is not None:
            return scores + read_numbers(offset, len(scores), "offset", matrix=True).reshape(
                scores.shape
            )
        if vars(self).get("_had_offset"):
            raise ValueError(
                "This model was fitted with an offset, so pass offset= for these rows too; use "
                "zeros to leave it out."
            )
        return scores

    def _scores(self, X: Any, offset: Any = None) -> Array:
        return self._linear(X, offset) + self.intercept_


class LinearClassifier(Classifier, LinearModel):
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._choose(self.decision_function(X, offset))
