"""What every estimator shares: remembering the columns of X, and reading them again to predict."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing

from ..arrays import Array, Matrix
from ..columns import Columns, counted, rows_where
from ..design import check_finite, read_matrix
from ..design.counts import are_proportions
from ..design.encoding import encode_frame
from ..design.frames import as_pandas
from ..design.gaps import empty_rows
from ..design.weighting import Weighting
from ..inputs import Inputs, per_row
from ..namespaces import is_dask, to_host
from ..responses import as_rows, read_weights
from .class_order import ClassOrder, warn_if_reversed


class Estimator(BaseEstimator):
    """`feature_names_in_` are the variables that the user gives; `column_names_` are the columns
    that they are encoded as, which are what coefficients refer to."""

    n_features_in_: int
    _columns: Columns
    _predicts_on_devices = False
    _takes_proportions = False
    _weighting: Weighting | None = None
    weight_type: str = "auto"
    class_weight: Any = None

    def _reading(self, inputs: Inputs) -> Inputs:
        """What was passed to `fit`, with y and the weights read as this estimator reads them."""
        inputs = inputs.with_proportions() if self._takes_proportions else inputs
        return inputs.weighted_as(self.weight_type, self.class_weight)

    def _store(self, columns: Columns, **fitted: Any) -> None:
        """Replace every fitted attribute at once, so that a failed refit changes nothing."""
        fitted |= {"_columns": columns, "n_features_in_": columns.count}
        if columns.names is not None:
            fitted |= {"column_names_": columns.names, "n_features_in_": len(columns.variables)}
            if all(isinstance(name, str) for name in columns.variables):
                fitted["feature_names_in_"] = np.array(list(columns.variables), dtype=object)
        self.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")} | fitted

    @property
    def feature_importances_(self) -> Array:
        """For each variable that the user gives, the length of its columns' standardised
        coefficients. Unlike `coef_` it has one entry for a factor, and does not depend on units."""
        if "coef_" not in vars(self) or "_deviations" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no feature_importances_.")
        squares = np.sum((np.atleast_2d(vars(self)["coef_"]) * vars(self)["_deviations"]) ** 2, 0)
        if (encoding := self._columns.encoding) is None:
            return np.sqrt(squares)
        totals = dict.fromkeys(self._columns.variables, 0.0)
        for term in encoding.terms:
            for name in {name for part in term.parts for name in part.source.variables}:
                totals[name] += squares[self._columns.members[term.label]].sum()
        return np.sqrt(list(totals.values()))

    def _read(self, X: Any) -> Matrix:
        """The values of new rows. Columns are matched by name, if both sides have names."""
        values = self._read_unchecked(X)
        check_finite(values, self._columns)
        return values

    def _read_unchecked(self, X: Any) -> Matrix:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fitted, X = self._columns, as_pandas(X)
        if fitted.names is not None and isinstance(X, pd.DataFrame | pd.Series):
            return encode_frame(pd.DataFrame(X) if X.ndim == 1 else X, fitted)
        if fitted.encoding is not None:
            raise ValueError(
                f"This {type(self).__name__} encodes its columns by name, so X must be a DataFrame "
                f"with the {counted('column', fitted.variables)}."
            )
        values, columns = read_matrix(X)
        if columns.count != self.n_features_in_:
            raise ValueError(
                f"X has {columns.count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return values


class Classifier(ClassOrder, ClassifierMixin):
    """`classes_` is sorted, and `levels_` keeps the order of a Categorical."""

    def _store(self, columns: Columns, **fitted: Any) -> None:
        """`fitted` has `levels_`, and follows their order."""
        warn_if_reversed(fitted := self._sorted(fitted))
        super()._store(columns, **fitted)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly, or for proportions that of trials.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        y : array or column name
            Their labels or proportions.
        sample_weight : array or column name, optional
            Their weights.
        """
        return _score(self, X, y, sample_weight, _accuracy)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R-squared. y and the weights may name columns."""
        from sklearn.metrics import r2_score

        return _score(self, X, y, sample_weight, r2_score)


def _accuracy(y: Any, predicted: Array, sample_weight: Any) -> float:
    """scikit-learn's refuses labels that a fit takes, such as 0.5 and 1.5, or intervals."""
    labels = np.asarray(as_rows(y, len(predicted), "y"))
    if (absent := pd.isna(labels)).any():
        raise ValueError(f"y has a missing label in {rows_where(absent)}. Drop those rows.")
    if isinstance(labels[0], str) != isinstance(predicted[0], str):
        raise ValueError("One of y and classes_ is text, and the other not. Use the fit's labels.")
    weights = read_weights(sample_weight, len(labels))
    is_share = predicted.dtype.kind == "i" and predicted.max() <= 1 and are_proportions(y, weights)
    correct = np.where(predicted == 1, labels, 1 - labels) if is_share else labels == predicted
    return float(weights @ correct / weights.sum())


def _score(model: Any, X: Any, y: Any, sample_weight: Any, metric: Any) -> float:
    if is_dask(X):
        from ..elsewhere.dask_predictions import score_rows

        return score_rows(model, X, y, sample_weight)
    rows = as_pandas(X)
    frame = rows if isinstance(rows, pd.DataFrame) else None
    y, weights = per_row(y, frame, "y"), per_row(sample_weight, frame, "sample_weight")
    # What a NeymanPearson wraps may be another library's, and need X as it was given.
    X, y, weights = rows if isinstance(model, Estimator) else X, to_host(y), to_host(weights)
    if frame is not None and y is not None and (empty := empty_rows(frame, y)) is not None:
        kept = np.flatnonzero(~empty)
        X, y, weights = (v if v is None else _safe_indexing(v, kept) for v in (X, y, weights))
    return float(metric(y, to_host(model.predict(X)), sample_weight=weights))
