"""Bayes' rule, for the classifiers that model each class's density.

A subclass supplies log densities, up to any term that all classes share. Everything stays on the
log scale until the end, so a row far from every class still gets probabilities that sum to 1.
"""

from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Array, Matrix
from ..columns import counted
from ..observations import Observations
from ..responses import priors_by_label, read_priors
from ..threads import serial_blas
from .base import Classifier, Estimator
from .by_rows import by_rows
from .class_moments import class_counts, labels_of
from .probabilities import log_softmax


class BayesRule(Classifier, Estimator):
    """`priors` is a dict by label, a sequence that follows `classes_`, or None for the classes'
    shares of the rows."""

    priors: Any
    priors_: Array
    _by_class: ClassVar[tuple[str, ...]] = ("priors_",)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """y and the weights may name columns of X."""
        check_one_weighting(self)
        data = self._observe(X, y, sample_weight)
        if data.offset is not None:
            raise ValueError(f"{type(self).__name__} takes no offset. Remove it from the formula.")
        data.require_predictors(type(self).__name__)
        classes = labels_of(data)[1]
        priors = read_priors(priors_by_label(self.priors, classes), classes, data.class_weights)
        with serial_blas():
            fitted = self._fit_densities(data, class_counts(data))
        fitted |= {"levels_": data.levels, "priors_": priors, "n_dropped_": data.n_dropped}
        self._store(data.columns, _weighting=data.weighting, **fitted)
        return self

    def _observe(self, X: Any, y: Any, sample_weight: Any) -> Observations:
        raise NotImplementedError

    def _fit_densities(self, data: Observations, counts: Array) -> dict[str, Any]:
        """The fitted attributes. `counts` is the number of observations in each class."""
        raise NotImplementedError

    def _log_densities(self, values: Matrix) -> Array:
        """A row for each row of `values`, and a column for each class."""
        raise NotImplementedError

    def _log_odds(self, X: Any) -> Array:
        """The log of each class's posterior, over that of the row's most probable class."""
        densities = self._log_densities(self._read(X))
        peak = densities.max(axis=1, keepdims=True)
        # A row that is impossible in every class tells them apart no better than the priors do.
        impossible = peak[:, 0] == -np.inf
        densities[impossible] = peak[impossible] = 0.0
        if not np.isfinite(peak).all():
            rows = counted("row", np.flatnonzero(~np.isfinite(peak)))
            raise ValueError(
                f"A class's density is NaN or infinite at {rows} of X. Check the size of the "
                "values there, and that no density has collapsed onto a point."
            )
        joint = densities - peak + np.log(self.priors_)
        return joint - joint.max(axis=1, keepdims=True)

    @by_rows
    def predict_proba(self, X: Any) -> Array:
        odds = np.exp(self._log_odds(X))
        return odds / odds.sum(axis=1, keepdims=True)

    @by_rows
    def predict_log_proba(self, X: Any) -> Array:
        """Finite even where the probability itself underflows."""
        return log_softmax(self._log_odds(X))

    @by_rows
    def decision_function(self, X: Any) -> Array:
        """The log odds of `classes_[1]`, or with more than two each class's log probability.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        return self._decision(self.predict_log_proba(X))

    @by_rows
    def predict(self, X: Any) -> Array:
        return self._choose(self._log_odds(X))


def check_one_weighting(model: Any) -> None:
    if model.priors is not None and model.class_weight is not None:
        raise ValueError(
            "priors and class_weight both set how much each class counts. Give one of them."
        )


def check_counts(counts: Array) -> None:
    if counts.max() <= 1:
        raise ValueError(
            "No class has more than 1 sample, so no variance can be estimated. Add rows, or if "
            "the weights do not count rows, set weight_type='sampling'."
        )
