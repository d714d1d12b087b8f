"""Logit, probit and their ordered forms."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..arrays import Array
from ..inference.covariance import model_covariance
from ..losses import Logistic, Loss, Multinomial, Ordinal
from ..losses import Probit as ProbitLoss
from ..losses.binary import BinaryLikelihood
from ..problem import Problem
from ..responses import has_two_classes
from ..solution import Solution
from .linear import LinearClassifier


class LikelihoodModel(LinearClassifier):
    """`covariance_` covers the intercepts and then `solution_.coef.ravel()`; None if penalised."""

    _link: ClassVar[BinaryLikelihood] = Logistic()

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        covariance = model_covariance(problem, solution)
        return super()._fitted(problem, solution) | {"covariance_": covariance}

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        scores = self._scores(X, offset)
        if scores.ndim == 2:
            return special.softmax(scores, axis=1)
        # Each column comes from its own tail, since 1 - p would round small probabilities to 0.
        return self._link.probability(scores[:, None] * np.array([-1.0, 1.0]))


class Logit(LikelihoodModel):
    """Logistic regression; multinomial with three or more classes.

    `reference` is the class whose coefficients are zero in a multinomial fit: by default the first
    when there is no penalty, and none when there is. Separated data raise `SeparationError`.
    """

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        reference: Any = None,
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, **options)
        self.reference = reference

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        is_binary = self.reference is None and has_two_classes(y, sample_weight)
        return Logistic() if is_binary else Multinomial(self.reference)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        scores = self._scores(X, offset)
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores


class Probit(LikelihoodModel):
    """Probit regression for two classes."""

    _link = ProbitLoss()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return ProbitLoss()


class OrderedLogit(LikelihoodModel):
    """P(y <= k) = F(cutpoints_[k] - x'b) with a logistic F; `classes_` run from lowest to highest.

    The order comes from `order`, an ordered Categorical, or numbers. Other labels are refused.
    """

    _link_name: ClassVar[str] = "logit"

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        solver: Any = "auto",
        order: Any = None,
    ) -> None:
        self.penalty = penalty
        self.constraints = constraints
        self.standardize = standardize
        self.solver = solver
        self.order = order

    fit_intercept = True  # the cut-points

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Ordinal(self._link_name, self.order)

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        return super()._fitted(problem, solution) | {"cutpoints_": -solution.intercept}

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        scores = self._linear(X, offset)[:, None] + self.intercept_
        loss, levels = Ordinal(self._link_name), range(len(self.classes_))
        return -np.stack([loss.value(np.full(len(scores), k), scores) for k in levels], axis=1)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        return np.exp(self.predict_log_proba(X, offset))

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Log probabilities, or their difference for two levels. x'b itself is `X @ coef_[0]`."""
        logs = self.predict_log_proba(X, offset)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs


class OrderedProbit(OrderedLogit):
    """P(y <= k) = Phi(cutpoints_[k] - x'b). Levels are ordered as in `OrderedLogit`."""

    _link_name = "probit"
