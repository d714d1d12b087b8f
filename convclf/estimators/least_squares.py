"""Least squares on a numeric response, and on class indicators."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..design import Block, Design
from ..design.weighting import tidy
from ..losses import Indicator, Loss, Squared
from ..problem import Problem
from ..solution import Solution
from .base import Regressor
from .by_rows import by_rows
from .inferential import InferentialModel
from .linear import LinearClassifier


class LeastSquares(Regressor, InferentialModel):
    """Linear regression, with any penalty and constraints. y is a vector or a matrix of numbers.

    Parameters
    ----------
    penalty : Penalty, optional
        Such as `Ridge(0.1)` or `Lasso(0.01)`.
    constraints : constraint or list, default=()
        `Bounds`, `Budget`, `Linear`, or a function that returns cvxpy constraints.
    standardize : bool, default=True
        Whether the penalty acts on the coefficients of standardised columns.
    fit_intercept : bool, default=True
        Whether to add an intercept, which is never penalised.
    solver : str or Solver, default="auto"
        The method. Every one answers to the same certificate.
    cov : str, default="model"
        The errors: "model", "HC0" to "HC3", "cluster", "CV3" or "CV3L".
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    """

    _title = "Least squares"

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        cov: str = "model",
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, formula=formula, missing=missing, **options)
        self.cov = cov
        self.weight_type = weight_type

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Squared()

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        shaped = {"coef_": solution.coef.T.copy(), "intercept_": solution.intercept.copy()}
        return super()._fitted(problem, solution) | shaped

    @by_rows
    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset)

    def predict_interval(
        self, X: Any, offset: Any = None, *, level: float = 0.95, observation: bool = False
    ) -> pd.DataFrame:
        """An interval for each row's mean, or with `observation` for a new response in that row.

        The second takes the errors to be normal, with one variance.
        """
        estimates, noise = self._inference(), 0.0
        if observation:
            if estimates.require_covariance("intervals").is_robust or estimates.width > 1:
                raise ValueError(
                    "An interval for a new observation needs one response with a constant "
                    "variance. Fit each response alone, with cov='model', no cluster and no "
                    "sampling weights."
                )
            noise = estimates.goodness.deviance / estimates.df
        return self._intervals(X, offset, level, noise)


class LinearProbability(InferentialModel, LinearClassifier):
    """Regression of a class's indicator on X. With three or more, the largest fitted value wins.

    An indicator's variance changes with its mean, so the errors are robust by default.
    `n_outside_` counts the training rows that have a fitted value outside [0, 1].

    Parameters
    ----------
    penalty : Penalty, optional
        Such as `Ridge(0.1)` or `Lasso(0.01)`.
    constraints : constraint or list, default=()
        `Bounds`, `Budget`, `Linear`, or a function that returns cvxpy constraints.
    standardize : bool, default=True
        Whether the penalty acts on the coefficients of standardised columns.
    fit_intercept : bool, default=True
        Whether to add an intercept, which is never penalised.
    solver : str or Solver, default="auto"
        The method. Every one answers to the same certificate.
    cov : str, default="HC1"
        The errors: "model", "HC0" to "HC3", "cluster", "CV3" or "CV3L".
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
    """

    _title = "Linear probability"
    _takes_proportions = True
    n_outside_: float

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        cov: str = "HC1",
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, formula=formula, missing=missing, **options)
        self.cov = cov
        self.weight_type = weight_type
        self.class_weight = class_weight

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Indicator()

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        def work(block: Block, weights: Array, offset: Any) -> tuple[float]:
            fitted = block.dot(solution.coef) + solution.intercept
            distance = np.abs(fitted + (0.0 if offset is None else offset) - 0.5)
            return (weights @ (distance.reshape(len(weights), -1) > 0.5 + rounding).any(axis=1),)

        # A cell of one class is fitted at exactly 0 or 1, which rounding must not push outside.
        data, rounding = problem.data, 1e-9 + 1e-14 * np.abs(solution.intercept).max()
        outside = float(tidy(Design(data.values).reduce(work, data.copies, data.offset)[0]))
        count = int(outside) if outside.is_integer() else outside
        return super()._fitted(problem, solution) | {"n_outside_": count}

    def _own_statistics(self) -> dict[str, Any]:
        return {"Fitted outside [0, 1]": self.n_outside_} | super()._own_statistics()

    @by_rows
    def fitted_values(self, X: Any, offset: Any = None) -> Array:
        """The regression's own predictions, which can leave [0, 1]: of the event, `levels_[1]`,
        or else of each of `classes_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        offset : array or column name, optional
            The rows' offsets, if the fit had them and X lacks their columns.
        """
        return self._scores(X, offset)

    def _decide(self, scores: Array) -> Array:
        return scores - 0.5 if scores.ndim == 1 else scores

    @by_rows
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The fitted values, with negative ones raised to 0 and each row scaled to sum to 1."""
        return self._scores(X, offset, self._clipped)

    @by_rows
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The log of `predict_proba`, which is about -690 where a fitted value is not positive.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        offset : array or column name, optional
            The rows' offsets, if the fit had them and X lacks their columns.
        """
        return self._scores(X, offset, lambda fitted: np.log(self._clipped(fitted)))

    def _clipped(self, fitted: Array) -> Array:
        if fitted.ndim == 1:
            fitted = self._to_classes(np.array([1 - fitted, fitted]).T)
        by_class = np.maximum(fitted.T, 1e-300)
        return (by_class / by_class.sum(axis=0)).T
