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
from .probabilities import log_probabilities


class LikelihoodModel(InferentialModel, LinearClassifier):
    """Separated data raise `SeparationError`, unless `on_separation` is "limit". The fit is then
    the likelihood's limit, with infinite coefficients, and `separation_` holds the diagnosis.
    """

    _link: ClassVar[BinaryLikelihood] = Logistic()
    _takes_proportions = True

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
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, formula=formula, missing=missing, **options)
        self.cov = cov
        self.on_separation = on_separation
        self.weight_type = weight_type
        self.class_weight = class_weight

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

    def _log_probabilities(self, scores: Array) -> Array:
        return log_probabilities(self._link, scores if scores.ndim == 2 else self._decision(scores))

    @by_rows
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The log of `predict_proba`, which stays accurate where that rounds to 0 or 1.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        offset : array or column name, optional
            The rows' offsets, if the fit had them and X lacks their columns.
        """
        return self._scores(X, offset, self._log_probabilities)


class Logit(LikelihoodModel):
    """Logistic regression; multinomial with three or more classes.

    A y between 0 and 1 holds proportions. With two classes `coef_` is for the event, `levels_[1]`.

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
    on_separation : {"raise", "limit"}, default="raise"
        Whether separated data are an error, or give the likelihood's limit.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    reference : label, optional
        The class whose coefficients are zero in a multinomial fit: by default `levels_[0]` when
        there is no penalty, and none when there is.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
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
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        options |= {"cov": cov, "on_separation": on_separation}
        options |= {"weight_type": weight_type, "class_weight": class_weight}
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
    """Probit regression for two classes.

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
    on_separation : {"raise", "limit"}, default="raise"
        Whether separated data are an error, or give the likelihood's limit.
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

    Parameters
    ----------
    penalty : Penalty, optional
        Such as `Ridge(0.1)` or `Lasso(0.01)`.
    constraints : constraint or list, default=()
        `Bounds`, `Budget`, `Linear`, or a function that returns cvxpy constraints.
    standardize : bool, default=True
        Whether the penalty acts on the coefficients of standardised columns.
    solver : str or Solver, default="auto"
        The method. Every one answers to the same certificate.
    cov : str, default="model"
        The errors: "model", "HC0" to "HC3", "cluster", "CV3" or "CV3L".
    on_separation : {"raise", "limit"}, default="raise"
        Whether separated data are an error, or give the likelihood's limit.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    order : list, optional
        The levels, from lowest to highest.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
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
        weight_type: str = "auto",
        class_weight: Any = None,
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
        self.weight_type = weight_type
        self.class_weight = class_weight

    fit_intercept = True  # the cut-points
    _takes_proportions = False  # 0, 0.5 and 1 are levels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on test classes, which have no order
        return tags

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return Ordinal(self._link_name, self.order)

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        return super()._fitted(problem, solution) | {"cutpoints_": -solution.intercept}

    def _log_probabilities(self, scores: Array) -> Array:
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
    """P(y <= k) = Phi(cutpoints_[k] - x'b). Levels are ordered as in `OrderedLogit`.

    Parameters
    ----------
    penalty : Penalty, optional
        Such as `Ridge(0.1)` or `Lasso(0.01)`.
    constraints : constraint or list, default=()
        `Bounds`, `Budget`, `Linear`, or a function that returns cvxpy constraints.
    standardize : bool, default=True
        Whether the penalty acts on the coefficients of standardised columns.
    solver : str or Solver, default="auto"
        The method. Every one answers to the same certificate.
    cov : str, default="model"
        The errors: "model", "HC0" to "HC3", "cluster", "CV3" or "CV3L".
    on_separation : {"raise", "limit"}, default="raise"
        Whether separated data are an error, or give the likelihood's limit.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    order : list, optional
        The levels, from lowest to highest.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
    """

    _title = "Ordered probit"
    _link_name = "probit"
