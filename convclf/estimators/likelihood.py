"""Logit, probit and their ordered forms."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..arrays import Array
from ..design import Block
from ..inference.hypotheses import require_likelihood, table_rows
from ..inference.profile import profile_table
from ..inference.summary import Summary
from ..inputs import Inputs
from ..losses import Logistic, Loss, Multinomial, Ordinal
from ..losses import Probit as ProbitLoss
from ..losses.binary import BinaryLikelihood
from ..losses.multinomial import softmax
from ..problem import Problem
from ..responses import has_two_classes
from ..solution import Solution
from ..solvers.limit import Limit, solve_or_limit
from .by_rows import by_rows
from .inferential import InferentialModel
from .linear import LinearClassifier


class LikelihoodModel(InferentialModel, LinearClassifier):
    """Separated data raise `SeparationError`, unless `on_separation` is "limit". The fit is then
    the likelihood's limit, with infinite coefficients, and `separation_` holds the diagnosis.
    """

    _link: ClassVar[BinaryLikelihood] = Logistic()

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        cov: str = "model",
        on_separation: str = "raise",
        formula: str | None = None,
        missing: str = "raise",
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, formula=formula, missing=missing, **options)
        self.cov = cov
        self.on_separation = on_separation

    def _solve(self, problem: Problem) -> tuple[Solution, Limit | None]:
        if self.on_separation not in ("raise", "limit"):
            raise ValueError(
                f"on_separation must be 'raise' or 'limit', but it is {self.on_separation!r}."
            )
        if self.on_separation == "raise":
            return super()._solve(problem)
        return solve_or_limit(problem, self.solver)

    def _block_scores(self, block: Block, offset: Array | None) -> Array:
        """For ordered levels, a score for each cut-point."""
        estimates = vars(self).get("_estimates")
        if estimates is None or estimates.runaway is None:
            return super()._block_scores(block, offset)
        scores = estimates.scores(block, self._to_levels(offset))
        if estimates.outcomes is None:
            return scores[:, 0]
        return scores if estimates.n_cuts else self._to_classes(scores)

    def profile_intervals(
        self, X: Any, y: Any = None, *, names: Any = None, level: float = 0.95, **data: Any
    ) -> pd.DataFrame:
        """Profile-likelihood intervals and likelihood-ratio p-values, penalised under `Firth()`.

        X, y and `data` are what `fit` was given. `names` picks coefficients or terms.
        """
        estimates = self._inference()
        require_likelihood(estimates, "profile interval")
        rows = np.arange(len(estimates.rows.labels))
        if names is not None:
            names = names if isinstance(names, list) else [names]
            rows = np.concatenate([table_rows(estimates, name) for name in names])
        problem, solution, limit = self._solve_again(X, y, **data)
        return profile_table(estimates, problem, solution.params, limit, rows, level)

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        profile: bool = False,
        **data: Any,
    ) -> Summary:
        """The coefficients and the fit's statistics, for printing, a notebook, LaTeX or pandas.

        With `profile`, the intervals and p-values are those of `profile_intervals(X, y, **data)`.
        """
        summary = super().summary(X, y, level=level, **data)
        if not profile:
            return summary
        if X is None:
            raise ValueError("A profile refits the model, so call summary(X, y, profile=True).")
        found = self.profile_intervals(X, y, level=level, **data)
        table = summary.table.assign(z=np.nan, **{name: found[name].to_numpy() for name in found})
        kind = "penalised profile" if self._estimates.is_firth else "profile"
        note = f"Intervals and p-values are from the {kind} likelihood."
        return replace(summary, table=table, notes=[*summary.notes, note])

    def _probabilities(self, scores: Array) -> Array:
        if scores.ndim == 2:
            return softmax(scores)
        return self._link.probabilities(self._decision(scores))

    @by_rows
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset, self._probabilities)


class Logit(LikelihoodModel):
    """Logistic regression; multinomial with three or more classes.

    `reference` is the class whose coefficients are zero in a multinomial fit: by default the first
    when there is no penalty, and none when there is.
    """

    _title = "Logit"

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        cov: str = "model",
        on_separation: str = "raise",
        formula: str | None = None,
        missing: str = "raise",
        reference: Any = None,
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        options |= {"cov": cov, "on_separation": on_separation}
        super().__init__(penalty, constraints, formula=formula, missing=missing, **options)
        self.reference = reference

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        is_binary = self.reference is None and has_two_classes(y, sample_weight)
        return Logistic() if is_binary else Multinomial(self.reference)

    def _decide(self, scores: Array) -> Array:
        if scores.shape[1:] <= (2,):
            return scores
        # Tools that read one column at a time would learn nothing from a reference class's zeros.
        return scores - scores.mean(axis=1, keepdims=True)


class Probit(LikelihoodModel):
    """Probit regression for two classes."""

    _title = "Probit"
    _link = ProbitLoss()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return ProbitLoss()


class OrderedLogit(LikelihoodModel):
    """P(y <= k) = F(cutpoints_[k] - x'b) with a logistic F; `levels_` run from lowest to highest.

    The order comes from `order`, an ordered Categorical, or numbers. Other labels are refused.
    """

    _title = "Ordered logit"
    _link_name: ClassVar[str] = "logit"

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        solver: Any = "auto",
        cov: str = "model",
        on_separation: str = "raise",
        formula: str | None = None,
        missing: str = "raise",
        order: Any = None,
    ) -> None:
        self.penalty = penalty
        self.constraints = constraints
        self.standardize = standardize
        self.solver = solver
        self.cov = cov
        self.on_separation = on_separation
        self.formula = formula
        self.missing = missing
        self.order = order

    fit_intercept = True  # the cut-points

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on test classes, which have no order
        return tags

    def _gather(self, *data: Any, **more: Any) -> Inputs:
        """Codes that stand for a formula's labels are in the alphabet's order, not the levels'."""
        inputs = super()._gather(*data, **more)
        if inputs.labels is None:
            return inputs
        is_text = any(isinstance(label, str) for label in inputs.labels.values())
        if self.order is None and (inputs.y.cat.ordered or not is_text):
            return inputs
        return replace(inputs, y=inputs.y.cat.rename_categories(inputs.labels), labels=None)

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Ordinal(self._link_name, self.order)

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        return super()._fitted(problem, solution) | {"cutpoints_": -solution.intercept}

    @by_rows
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        scores = self._scores(X, offset)
        loss, codes = Ordinal(self._link_name), self._to_classes(np.arange(len(self.levels_)))
        return -np.stack([loss.value(np.full(len(scores), k), scores) for k in codes], axis=1)

    def _probabilities(self, scores: Array) -> Array:
        return self._to_classes(Ordinal(self._link_name).probabilities(scores))

    _decide = _probabilities

    @by_rows
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Log probabilities, or their difference for two levels. x'b itself is `X @ coef_[0]`."""
        return self._decision(self.predict_log_proba(X, offset))


class OrderedProbit(OrderedLogit):
    """P(y <= k) = Phi(cutpoints_[k] - x'b). Levels are ordered as in `OrderedLogit`."""

    _title = "Ordered probit"
    _link_name = "probit"
