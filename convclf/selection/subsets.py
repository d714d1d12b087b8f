"""Subset selection around a linear model.

The data are read once. A `Scorer` rates subsets of the terms, a search finds the best of each size,
and the chosen one is refitted by the estimator itself, with its certificate and separation check.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import TransformerTags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import listing
from ..constraints import Bounds
from ..design.encoding import check_columns
from ..design.frames import as_frame, with_columns
from ..errors import SeparationError
from ..estimators.base import Estimator
from ..estimators.least_squares import LeastSquares, LinearProbability
from ..estimators.likelihood import LikelihoodModel
from ..inference.summary import Summary
from ..inputs import Inputs
from ..observations import Observations
from ..problem import Problem
from ..threads import serial_blas
from .subset_kernel import TIE
from .subset_likelihood import LikelihoodScorer
from .subset_limits import check_limits
from .subset_scores import Scorer
from .subset_search import exact, stepwise
from .subset_squares import SquaresScorer
from .subset_terms import margins, term_numbers, with_terms

METHODS = {"best": "Best subset", "forward": "Forward selection", "backward": "Backward selection"}

SELECTED = (
    "the terms were chosen on these rows, so the usual errors and p-values would overstate the "
    "evidence. Fit the chosen terms to new rows to test them."
)


class _Search(NamedTuple):
    inputs: Inputs
    data: Observations
    table: pd.DataFrame
    is_proved: bool
    inclusion: Array


def _inner_has(name: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, name))


def _fitted_as(estimator: Any, positions: Array, n_columns: int) -> dict[str, Any]:
    """The attributes that a selection takes from its fit to the columns at `positions`."""
    coef = np.zeros((*estimator.coef_.shape[:-1], n_columns))
    coef[..., positions] = estimator.coef_
    shared = "intercept_", "classes_", "levels_", "cutpoints_", "n_dropped_", "n_iter_"
    return {"coef_": coef} | {k: getattr(estimator, k) for k in shared if hasattr(estimator, k)}


class SubsetSelection(MetaEstimatorMixin, TransformerMixin, Estimator):
    """Chooses terms for an unpenalised `estimator`: `size` of them, or else by `criterion`.

    `method` is "best" (exact), "forward" or "backward", and `criterion` is "aic" or "bic". A factor
    is one term. `support_` is a mask over `terms_`, `subsets_` has the best subset of each size
    that the search reached, and `estimator_` is the fit on the chosen terms.
    """

    def __init__(
        self, estimator: Any, method: str = "best", size: int | None = None, criterion: str = "bic"
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.size = size
        self.criterion = criterion

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "classes_" in state and "levels_" not in state:  # pickled by version 0.2.0
            state |= _fitted_as(state["estimator_"], state["_positions"], state["_columns"].count)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        return replace(get_tags(self.estimator), transformer_tags=TransformerTags())

    def _check(self, sizes: Iterable[Any]) -> None:
        if not isinstance(self.estimator, LeastSquares | LinearProbability | LikelihoodModel):
            raise TypeError(
                "SubsetSelection takes LeastSquares, LinearProbability, Logit, Probit, "
                f"OrderedLogit or OrderedProbit, but the estimator is {self.estimator!r}."
            )
        if self.estimator.penalty is not None or self.estimator.constraints:
            raise ValueError(
                "Subsets are compared by their unrestricted fits, so the estimator can have no "
                "penalty or constraints. Remove them; to shrink afterwards, refit on transform(X)."
            )
        for name, known in ("method", METHODS), ("criterion", ("aic", "bic")):
            if (value := getattr(self, name)) not in list(known):
                raise ValueError(f"{name} must be one of {listing(known)}, but it is {value!r}.")
        for size in sizes:
            if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 0:
                raise ValueError(f"size must be None or a whole number from 0, but it is {size!r}.")

    def _scorer(self, problem: Problem, method: str, size: int | None, need: str) -> Scorer:
        """For a search that is within the limits."""
        columns, criterion = problem.data.columns, "bic" if need == "inclusion" else self.criterion
        kind = SquaresScorer if problem.loss.quadratic else LikelihoodScorer
        scorer = kind(problem, term_numbers(columns), margins(columns), criterion)
        check_limits(scorer, method, size, need)
        return scorer

    def _search(self, inputs: Inputs, method: str, size: int | None, need: str) -> _Search:
        """A search that goes no further than `size`. `need` is as for `exact`."""
        problem = self.estimator.problem(inputs)
        with serial_blas(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            scorer = self._scorer(problem, method, size, need)
            n_terms = len(scorer.terms)
            if method == "backward":
                found = stepwise(scorer, False, size or 0)
            else:
                largest = n_terms if size is None else min(size, n_terms)
                if method == "forward":
                    found = stepwise(scorer, True, largest)
                else:
                    found = exact(scorer, largest, need)
        sizes, labels = sorted(found.best), list(problem.data.columns.members)
        subsets, scores = (
            zip(*(found.best[size] for size in sizes), strict=True) if sizes else ((), ())
        )
        deviance, ranks = np.reshape(scores, (-1, 2)).T
        counts = scorer.n_parameters(ranks.astype(int))
        varying = [labels[term] for term in scorer.varying]
        table = {
            "terms": [tuple(varying[term] for term in subset) for subset in subsets],
            "n_parameters": counts,
            "loglikelihood": -deviance / 2,
            "aic": deviance + 2 * counts,
            "bic": deviance + np.log(scorer.n_rows) * counts,
        }
        inclusion = np.zeros(len(labels))
        if found.inclusion is not None:
            inclusion[scorer.varying] = found.inclusion
        frame = pd.DataFrame(table, index=pd.Index(sizes, name="size"))
        return _Search(inputs, problem.data, frame, found.is_proved, inclusion)

    def _gather(self, X: Any, y: Any, sample_weight: Any, offset: Any, trials: Any) -> Inputs:
        options = {"formula": self.estimator.formula, "missing": self.estimator.missing}
        options |= {"trials": trials, "is_offset_sorted": True}
        return self.estimator._reading(Inputs.gather(X, y, sample_weight, offset, **options))

    def _keep(self, search: _Search, size: int | None) -> Self:
        table, columns = search.table, search.data.columns
        if size is None:
            values = table[self.criterion].to_numpy()
            size = int(table.index[np.argmax(values <= values.min() + TIE)])
        elif size not in table.index:
            raise ValueError(
                f"There is no subset of size {size}: X has {columns.count} feature(s) in "
                f"{len(columns.members)} terms, a constant or collinear term adds nothing, and a "
                "model with no intercept needs a term. Change size."
            )
        chosen, labels = table["terms"][size], list(columns.members)
        estimator = clone(self.estimator)
        if not chosen:  # an estimator needs a column, so the first is there, held at zero
            estimator.set_params(constraints=Bounds(0, 0), solver="auto")
        inputs, positions = with_terms(search.inputs, search.data, chosen or labels[:1])
        try:
            estimator.fit(inputs)
        except SeparationError as error:
            raise SeparationError(
                f"The best subset of size {size} ({listing(chosen)}) has no finite fit. "
                f"{str(error).splitlines()[0]}\nGive a smaller size, drop a column that separates, "
                "give the estimator on_separation='limit', or select with a Lasso penalty instead.",
                error.separation,
            ) from None
        estimator._estimates = replace(estimator._estimates, covariance=None, reason=SELECTED)
        estimator.covariance_ = None
        self._store(
            columns,
            _positions=positions,
            _deviations=search.data.moments.deviation,
            estimator_=estimator,
            terms_=tuple(labels),
            support_=np.array([label in chosen for label in labels]),
            selected_=chosen,
            size_=size,
            subsets_=table,
            subsets_are_best_=search.is_proved,
            **_fitted_as(estimator, positions, columns.count),
        )
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
    ) -> Self:
        self._check([] if self.size is None else [self.size])
        inputs = self._gather(X, y, sample_weight, offset, trials)
        need = "criterion" if self.size is None else "largest"
        return self._keep(self._search(inputs, self.method, self.size, need), self.size)

    def fit_sizes(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        sizes: Iterable[int] | None = None,
    ) -> dict[int, Self]:
        """A fitted copy for each of `sizes` (by default all), from one search.

        A size is left out if it has no subset, or if its best subset has no finite fit.
        """
        wanted = [] if sizes is None else list(sizes)
        self._check(wanted)
        last = (min if self.method == "backward" else max)(wanted, default=None)
        inputs = self._gather(X, y, sample_weight, offset, trials)
        search, fits = self._search(inputs, self.method, last, "every"), {}
        for size in search.table.index.tolist():
            with suppress(SeparationError):
                if sizes is None or size in wanted:
                    fits[size] = clone(self).set_params(size=size)._keep(search, size)
        return fits

    def inclusion_probabilities(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
    ) -> pd.Series:
        """Each term's share of the weights exp(-BIC / 2), over all subsets. It needs no fit."""
        self._check([])
        search = self._search(
            self._gather(X, y, sample_weight, offset, trials), "best", None, "inclusion"
        )
        # BIC approximates the evidence around a finite fit, so the likeliest subset must have one.
        labels = clone(self).set_params(criterion="bic")._keep(search, None).terms_
        return pd.Series(search.inclusion, pd.Index(labels, tupleize_cols=False), name="inclusion")

    def _narrowed(self, X: Any) -> Any:
        """What `estimator_` reads. It finds its own columns in a frame, which needs no others."""
        check_is_fitted(self)
        if (frame := as_frame(X)) is not None and self._columns.names is not None:
            return frame
        return self._read(X)[:, self._positions]

    def transform(self, X: Any) -> Any:
        """The chosen columns of X; with a formula, the columns that the chosen terms use."""
        narrowed = self._narrowed(X)
        if isinstance(narrowed, pd.DataFrame):
            names = list(self.estimator_._columns.variables) if self.size_ else []
            check_columns(narrowed, names)
            return with_columns(X, names)
        return narrowed if self.size_ else narrowed[:, :0]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if not self.size_:
            return given[:0]
        if self._columns.names is None:
            return given[self._positions]
        variables = pd.Index(list(self._columns.variables), tupleize_cols=False)
        return given[variables.get_indexer(list(self.estimator_._columns.variables))]

    def predict(self, X: Any, offset: Any = None) -> Array:
        narrowed = self._narrowed(X)
        return self.estimator_.predict(narrowed, offset)

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        narrowed = self._narrowed(X)
        return self.estimator_.predict_proba(narrowed, offset)

    @_inner_has("predict_log_proba")
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        narrowed = self._narrowed(X)
        return self.estimator_.predict_log_proba(narrowed, offset)

    @_inner_has("decision_function")
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        narrowed = self._narrowed(X)
        return self.estimator_.decision_function(narrowed, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        narrowed = self._narrowed(X)
        return self.estimator_.score(narrowed, y, sample_weight)

    def summary(self) -> Summary:
        """The coefficients of the chosen terms, with no p-values."""
        check_is_fitted(self)
        summary, estimates = self.estimator_.summary(), self.estimator_._estimates
        if not self.size_:  # leave out the column that is held at zero
            table = summary.table[estimates.rows.positions < estimates.n_intercepts]
            notes = () if estimates.weighting is None else estimates.weighting.notes
            summary = replace(summary, table=table, notes=notes, marks={})
        rule = (
            f"{METHODS[self.method]} by {self.criterion.upper() if self.size is None else 'size'}"
        )
        note = f"{rule} kept {self.size_} of {len(self.terms_)} terms."
        return replace(summary, notes=[note, *summary.notes])
