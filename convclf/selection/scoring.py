"""Held-out losses. Lower is always better, and weights count rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..arrays import Array
from .samples import Outcomes

# As in scikit-learn, so that one row given no chance at all does not make a loss infinite.
LEAST_PROBABILITY = np.finfo(float).eps


class Forecast(NamedTuple):
    """A model and the X from which it predicts the held-out rows."""

    model: Any
    X: Any
    offset: Array | None = None

    def ask(self, method: str) -> Array:
        options = {} if self.offset is None else {"offset": self.offset}
        return np.asarray(getattr(self.model, method)(self.X, **options))

    def by_class(self, method: str, classes: Any) -> Array:
        """A column for each of `classes`, which are in y's order and not the model's."""
        values = self.ask(method)
        values = np.column_stack([-values, values]) if values.ndim == 1 else values
        if np.array_equal(self.model.classes_, classes):
            return values
        return values[:, pd.Index(self.model.classes_).get_indexer(classes)]


def _log_loss(forecast: Forecast, truth: Outcomes) -> Array:
    probabilities = forecast.by_class("predict_proba", truth.classes)
    own = probabilities[np.arange(len(probabilities)), truth.target]
    return -np.log(np.maximum(own, LEAST_PROBABILITY))


def _error(forecast: Forecast, truth: Outcomes) -> Array:
    return (forecast.ask("predict") != truth.labels).astype(float)


def _brier(forecast: Forecast, truth: Outcomes) -> Array:
    misses = forecast.by_class("predict_proba", truth.classes).copy()
    misses[np.arange(len(misses)), truth.target] -= 1
    return np.sum(misses**2, axis=1) / (2 if misses.shape[1] == 2 else 1)


def _of_residuals(size: Callable[[Array], Array]) -> Callable[[Forecast, Outcomes], Array]:
    def loss(forecast: Forecast, truth: Outcomes) -> Array:
        sizes = size(forecast.ask("predict").reshape(truth.target.shape) - truth.target)
        return sizes if sizes.ndim == 1 else sizes.mean(axis=1)

    return loss


def _area_above_curve(forecast: Forecast, truth: Outcomes) -> float:
    """1 - AUC, averaged over each class against the rest."""
    assert truth.classes is not None
    # Scores still rank rows whose probabilities have rounded to 1.
    by_score = len(truth.classes) == 2 and hasattr(forecast.model, "decision_function")
    by_score = by_score or not hasattr(forecast.model, "predict_proba")
    scores = forecast.by_class("decision_function" if by_score else "predict_proba", truth.classes)
    areas = []
    for code in [1] if len(truth.classes) == 2 else range(len(truth.classes)):
        ranks, is_own = np.unique(scores[:, code], return_inverse=True)[1], truth.target == code
        own, rest = (np.bincount(ranks, truth.weights * mask) for mask in (is_own, ~is_own))
        if not (own.any() and rest.any()):
            raise ValueError(
                "AUC needs every class among the held-out rows of each fold. Use fewer folds, or "
                "scoring='log_loss'."
            )
        areas.append(rest @ (np.cumsum(own) - own / 2) / (own.sum() * rest.sum()))
    return float(np.mean(areas))


@dataclass(frozen=True)
class Scoring:
    """`loss` gives a number for each row if `by_row`, and otherwise one for the fold.

    `needs_model` marks a user's function, which may look at more of a model than its predictions.
    """

    name: str
    loss: Callable[[Forecast, Outcomes], Any]
    by_row: bool = True
    needs_model: bool = False

    def __call__(self, forecast: Forecast, truth: Outcomes) -> float:
        loss = self.loss(forecast, truth)
        return float(loss @ truth.weights / truth.weights.sum() if self.by_row else loss)


LOG_LOSS, BRIER = Scoring("log loss", _log_loss), Scoring("Brier score", _brier)
ERROR, AUC = Scoring("error rate", _error), Scoring("1 - AUC", _area_above_curve, by_row=False)
SQUARED = Scoring("mean squared error", _of_residuals(np.square))
ABSOLUTE = Scoring("mean absolute error", _of_residuals(np.abs))
NAMES = {
    LOG_LOSS: ("log_loss", "neg_log_loss"),
    ERROR: ("error", "error_rate", "accuracy"),
    AUC: ("auc", "roc_auc", "roc_auc_ovr"),
    BRIER: ("brier", "neg_brier_score"),
    SQUARED: ("squared_error", "mse", "neg_mean_squared_error"),
    ABSOLUTE: ("absolute_error", "mae", "neg_mean_absolute_error"),
}


def find_scoring(choice: Any, model: Any) -> Scoring:
    has_probabilities = hasattr(model, "predict_proba")
    if choice is None:
        return SQUARED if not is_classifier(model) else LOG_LOSS if has_probabilities else ERROR
    if callable(choice):
        return _from_scorer(choice, getattr(choice, "__name__", "score"), needs_model=True)
    for scoring, names in NAMES.items():
        if choice not in names:
            continue
        is_suited = is_classifier(model) != (scoring in (SQUARED, ABSOLUTE))
        if not is_suited or (scoring in (LOG_LOSS, BRIER) and not has_probabilities):
            raise ValueError(
                f"A {type(model).__name__} does not predict what the {scoring.name} measures. "
                f"Use scoring={NAMES[find_scoring(None, model)][0]!r}."
            )
        return scoring
    from sklearn.metrics import get_scorer, get_scorer_names

    if choice not in get_scorer_names():
        raise ValueError(
            f"scoring must be one of {', '.join(repr(names[0]) for names in NAMES.values())}, the "
            f"name of a scikit-learn scorer or a function scorer(model, X, y), not {choice!r}."
        )
    return _from_scorer(get_scorer(choice), choice, needs_model=False)


def _from_scorer(scorer: Any, name: str, needs_model: bool) -> Scoring:
    def loss(forecast: Forecast, truth: Outcomes) -> float:
        if forecast.offset is not None:
            raise ValueError("A scorer cannot pass an offset to the model. Use scoring='log_loss'.")
        options = {} if (truth.weights == 1).all() else {"sample_weight": truth.weights}
        return -scorer(forecast.model, forecast.X, truth.labels, **options)

    shown = name.removeprefix("neg_") if name.startswith("neg_") else f"negative {name}"
    return Scoring(shown.replace("_", " "), loss, by_row=False, needs_model=needs_model)
