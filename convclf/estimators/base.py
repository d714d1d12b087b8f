"""What every estimator shares: remembering the columns of X, and reading them again to predict."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from ..arrays import Array, Matrix
from ..columns import Columns, counted
from ..design import check_finite, read_matrix
from ..design.reading import check_frame


class Estimator(BaseEstimator):
    n_features_in_: int

    def _store(self, columns: Columns, **fitted: Any) -> None:
        """Replace every fitted attribute at once, so that a failed refit changes nothing."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._columns, self.n_features_in_ = columns, columns.count
        if columns.names is not None:
            self.column_names_, self.n_features_in_ = columns.names, len(columns.variables)
            if all(isinstance(name, str) for name in columns.variables):
                self.feature_names_in_ = np.array(list(columns.variables), dtype=object)
        for name, value in fitted.items():
            setattr(self, name, value)

    def _read(self, X: Any) -> Matrix:
        """The values of new rows. Columns are matched by name, if both sides have names."""
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fitted = self._columns
        if isinstance(X, pd.Series):
            X = X.to_frame()
        if isinstance(X, pd.DataFrame) and fitted.names is not None:
            if tuple(X.columns) != (names := tuple(fitted.variables)):
                if missing := [name for name in names if name not in X.columns]:
                    raise ValueError(f"X lacks the {counted('column', missing)} that the fit used.")
                X = X.loc[:, list(names)]
            if fitted.encoding is not None:
                check_frame(X)
                values = fitted.encoding.encode(X)
                check_finite(values, fitted)
                return values
        elif fitted.encoding is not None:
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
        check_finite(values, columns)
        return values


class Classifier(ClassifierMixin):
    """Predicts from `decision_function`: one score for two classes, or a score for each."""

    classes_: Array

    def decision_function(self, X: Any) -> Array:
        raise NotImplementedError

    def _choose(self, scores: Array) -> Array:
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def predict(self, X: Any) -> Array:
        return self._choose(self.decision_function(X))
