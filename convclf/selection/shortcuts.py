"""One computation for every value of a parameter: a path, a neighbour search, a subset search.

Each returns a forecast for the values that it can serve exactly as a refit would. They are found by
an estimator's exact type, since a subclass may fit or predict otherwise.
"""

import copy
from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..arrays import Array
from ..design.weighting import tidy
from ..estimators.components import PCR, PLS
from ..estimators.knn import KNN
from ..estimators.lda import LDA
from ..estimators.least_squares import LeastSquares, LinearProbability
from ..estimators.likelihood import Logit, OrderedLogit, OrderedProbit, Probit
from ..estimators.margins import SVM
from .samples import Fold
from .scoring import Forecast
from .subsets import SubsetSelection

Forecasts = dict[Any, Forecast]
Shortcut = Callable[[Any, list[Any], Fold], Forecasts]


def score_reader(model: Any, classes: Array | None) -> Any:
    """A linear model whose X is its problem's scores, so that its own rules turn them into
    predictions."""
    reader = copy.copy(model)
    if classes is not None:
        vars(reader).update(model._sorted({"levels_": classes}))
    is_paired = isinstance(model, LDA) and classes is not None and len(classes) == 2

    def given(scores: Array, offset: None = None, finish: Any = np.asarray) -> Array:
        if is_paired:
            return finish(np.diff(scores)[:, 0])
        is_by_class = classes is not None and scores.shape[1:] == classes.shape
        return finish(reader._to_classes(scores) if is_by_class else scores)

    reader._scores = given
    return reader


def _along_path(model: Any, values: list[Any], fold: Fold) -> Forecasts:
    # With no penalty the factors are coded otherwise, and the data may separate.
    lams = [lam for lam in values if isinstance(lam, Real) and 0 < float(lam) < np.inf]
    if not lams or getattr(model, "n_components", None) is not None:
        return {}
    sample = fold.training
    problem = model.set_params(penalty__lam=lams[0]).problem(sample.X, sample.y, **sample.options)
    # Where there are several minima, a warm start need not find the one that a refit would.
    if not problem.statement.is_convex:
        return {}
    path = problem.path(lams, solver=model.solver)
    reader = score_reader(model, problem.data.levels)
    offset = fold.offset if problem.classes is None else reader._to_levels(fold.offset)
    scores = path.scores(fold.held_out(path), offset)
    return {lam: Forecast(reader, own) for lam, own in zip(lams, scores, strict=True)}


def _counts(values: list[Any], lowest: int, highest: float = np.inf) -> list[int]:
    return [int(v) for v in values if isinstance(v, Integral) and lowest <= int(v) <= highest]


def _from_one_search(model: KNN, values: list[Any], fold: Fold) -> Forecasts:
    X = fold.held_out(fold.training.fit(model.set_params(k=1)))
    ks = _counts(values, 1, tidy(model._search.weights.sum()))
    shares = cache(lambda: model.predict_proba_for(X, ks))
    labels = cache(lambda: model.predict_for(X, ks))

    def polled(number: int) -> Forecast:
        def predict_proba(X: Any) -> Array:
            return shares()[number]

        def predict(X: Any) -> Array:
            return labels()[number]

        one: Any = copy.copy(model)
        one.predict_proba, one.predict = predict_proba, predict
        return Forecast(one, X)

    return {k: polled(number) for number, k in enumerate(ks)}


def _by_truncation(model: Any, values: list[Any], fold: Fold) -> Forecasts:
    counts = _counts(values, 1)
    X = fold.held_out(fold.training.fit(model.set_params(n_components=max(counts, default=1))))
    return {count: Forecast(model.truncated(count), X) for count in counts}


def _by_size(model: SubsetSelection, values: list[Any], fold: Fold) -> Forecasts:
    sample = fold.training
    fits = model.fit_sizes(sample.X, sample.y, **sample.options, sizes=_counts(values, 0))
    return {size: Forecast(fit, fold.held_out(fit), fold.offset) for size, fit in fits.items()}


PENALISED = Logit, Probit, OrderedLogit, OrderedProbit, LeastSquares, LinearProbability, LDA, SVM
SHORTCUTS: dict[type, tuple[str, Shortcut]] = {
    **dict.fromkeys(PENALISED, ("penalty__lam", _along_path)),
    KNN: ("k", _from_one_search),
    PCR: ("n_components", _by_truncation),
    PLS: ("n_components", _by_truncation),
    SubsetSelection: ("size", _by_size),
}
