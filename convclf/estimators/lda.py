"""Linear discriminant analysis, and Fisher's discriminant coordinates."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..arrays import Array
from ..design import Design
from ..losses import Discriminant, Logistic, Loss
from ..losses.multinomial import softmax
from ..parameters import check_number
from ..problem import Problem
from ..responses import priors_by_label, read_labels, read_weights
from ..risks import DiscriminantRisk
from ..solution import Solution
from .bayes_rule import check_one_weighting
from .by_rows import by_rows
from .linear import LinearClassifier
from .probabilities import log_probabilities


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearClassifier):
    """Gaussian classes with one covariance, pooled with divisor N - K.

    `Ridge(lam)` shrinks that covariance and `Lasso(lam)` makes the rule sparse; with more columns
    than rows the penalty needs a ridge part. `transform` gives Fisher's coordinates, and
    `n_components` keeps the leading ones, for classifying too (reduced-rank LDA).

    Parameters
    ----------
    penalty : Penalty, optional
        Such as `Ridge(0.1)` or `Lasso(0.01)`.
    priors : dict or sequence, optional
        By label, or in the order of `classes_`. By default the classes' shares of the weight.
    n_components : int, optional
        How many of Fisher's coordinates to keep.
    standardize : bool, default=True
        Whether the penalty acts on the coefficients of standardised columns.
    solver : str or Solver, default="auto"
        The method. Every one answers to the same certificate.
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

    fit_intercept = True
    # Two classes' `coef_` is a difference of scores, which constraints on each would not bind.
    constraints = ()
    _by_class = "priors_", "means_"

    def __init__(
        self,
        penalty: Any = None,
        priors: Any = None,
        *,
        n_components: int | None = None,
        standardize: bool = True,
        solver: Any = "auto",
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.penalty = penalty
        self.priors = priors
        self.n_components = n_components
        self.standardize = standardize
        self.solver = solver
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        check_one_weighting(self)
        if self.priors is None or not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            return Discriminant(self.priors)
        levels = read_labels(y, read_weights(sample_weight, len(y)))[1]
        return Discriminant(priors_by_label(self.priors, levels))

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None
    ) -> Self:
        return super().fit(X, y, sample_weight, trials=trials)

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        risk, priors, mean = problem.scaled.risk, problem.priors, problem.data.moments.mean
        assert isinstance(risk, DiscriminantRisk)
        leads = _class_leads(problem, risk)
        centre = mean + leads @ priors
        mixtures, variances = _discriminant_directions(risk, solution.params, problem)
        scalings = solution.coef @ mixtures
        positions = (solution.params.reshape(risk.leads.shape) @ mixtures).T @ risk.leads
        positions -= (positions @ priors)[:, None]
        coef, intercept, count = solution.coef, solution.intercept, len(variances)
        if self.n_components is not None:
            most = min(len(priors) - 1, len(mean))
            count = min(count, int(check_number("n_components", self.n_components, 1, most)))
        if count < len(variances):
            coef = scalings[:, :count] @ positions[:count]
            intercept = np.log(priors) - np.sum(positions[:count] ** 2, axis=0) / 2 - centre @ coef
        if len(priors) == 2:
            coef, intercept = np.diff(coef), np.diff(intercept)
        return super()._fitted(problem, solution) | {
            "coef_": coef.T.copy(),
            "intercept_": intercept.copy(),
            "priors_": priors,
            "means_": mean + leads.T,
            "center_": centre,
            "scalings_": scalings[:, :count],
            "explained_variance_ratio_": variances[:count] / variances.sum(),
        }

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    @by_rows
    def predict_proba(self, X: Any) -> Array:
        return self._scores(X, None, self._probabilities)

    def _probabilities(self, scores: Array) -> Array:
        if scores.ndim == 2:
            return softmax(scores)
        return Logistic().probabilities(self._decision(scores))

    @by_rows
    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`, which stays accurate where that rounds to 0 or 1.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        return self._scores(X, None, lambda s: log_probabilities(Logistic(), self._decision(s)))

    @by_rows
    def transform(self, X: Any) -> Array:
        """Coordinates in which classes have unit pooled covariance, most separated first."""
        values = self._read_unchecked(X)
        shift = self.center_ @ self.scalings_
        return self._by_blocks(values, lambda block, _: block.dot(self.scalings_) - shift)


def _class_leads(problem: Problem, risk: DiscriminantRisk) -> Array:
    """mean_k - mean in the user's units. Only mixed or aliased columns need another pass."""
    scaling, data = problem.coordinates.scaling, problem.data
    if scaling.mixed is None and not len(problem.coordinates.aliased):
        leads = np.zeros((data.columns.count, risk.n_scores))
        leads[scaling.kept] = risk.leads * scaling.scale[:, None]
        return leads
    return replace(risk, design=Design(data.values)).leads


def _discriminant_directions(
    risk: DiscriminantRisk, params: Array, problem: Problem
) -> tuple[Array, Array]:
    """Fisher's directions as mixtures of the classes' coefficients, and their between-class
    variances. The coefficients span them, so the eigenproblem is only as large as the classes.
    """
    coef, priors = params.reshape(risk.leads.shape), problem.priors
    ridge = problem.scaled.terms.l2.reshape(coef.shape)
    values, vectors = np.linalg.eigh(coef.T @ (risk.covariance_times(coef) + ridge * coef))
    kept = values > 1e-12 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    positions = (coef @ whitening).T @ risk.leads
    spread = (positions - (positions @ priors)[:, None]) * np.sqrt(priors)
    rotation, lengths, classes = np.linalg.svd(spread, full_matrices=False)
    # Signs are arbitrary, so each axis points at the class that is farthest out along it.
    signs = np.sign(classes[np.arange(len(classes)), np.abs(classes).argmax(axis=1)])
    count = min(len(lengths), len(priors) - 1)
    return (whitening @ (rotation * signs))[:, :count], lengths[:count] ** 2
