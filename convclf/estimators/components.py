"""Principal components regression and partial least squares.

Each finds directions whose scores are uncorrelated, and regresses y on those scores. So a fit with
k components holds every smaller one, and `truncated` returns it without the data. As transformers
they also take class labels: PCR ignores them, and PLS follows the class indicators.
"""

import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import listing
from ..design import Design, Scaling
from ..losses import Loss
from ..observations import Observations
from ..responses import Response, as_rows, has_two_classes, read_labels, read_numbers
from ..threads import serial_blas
from .base import Estimator, Regressor
from .directions import Spread, check_entries

MOST_GUESSED_CLASSES = 50
KINDS = "auto", "numeric", "classes"


@dataclass(repr=False)
class _AnyResponse(Loss):
    """Reads numbers into `target`, and labels into `codes`. Whole numbers may be both."""

    kind: str
    is_optional: bool

    def read(self, y: Any, weights: Array) -> Response:
        nothing = np.empty((np.count_nonzero(weights), 0))
        if y is None and self.is_optional:
            return Response(nothing)
        values = as_rows(y, len(weights), "y", matrix=True)
        is_text = isinstance(values, pd.Categorical) or (
            values.dtype.kind in "OUS" and any(isinstance(v, str | bytes) for v in values.flat)
        )
        if self.kind == "classes" or (self.kind == "auto" and is_text):
            return Response(nothing, *read_labels(values, weights))
        numbers = read_numbers(values, len(weights), "y", matrix=True)
        numbers = numbers if len(nothing) == len(numbers) else numbers[weights > 0]
        if self.kind == "auto" and not self.is_optional and _could_be_classes(numbers, weights):
            return Response(numbers, *read_labels(values, weights))
        return Response(numbers)


def _could_be_classes(numbers: Array, weights: Array) -> bool:
    """Two values need no guess, since their indicators give the same directions as they do."""
    if numbers.ndim > 1 or has_two_classes(numbers) or (numbers != np.rint(numbers)).any():
        return False
    # A hash table would be sized for the rows, and take several times the memory of this sort.
    return len(np.unique(numbers)) <= min(MOST_GUESSED_CLASSES, weights.sum() / 2)


class ComponentModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Regressor, Estimator):
    """`transform(X)` is `(X - mean_) @ components_.T`, and `coef_` is in the units of X.

    `n_components_` is below `n_components` where the data have no more to give.
    """

    components_: Array
    n_components_: int
    explained_variance_ratio_: Array
    mean_: Array
    _scaling: Scaling
    _regression: tuple[Array, Array, Array]

    def __init__(
        self, n_components: int = 2, *, standardize: bool = True, missing: str = "raise"
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # a few components may miss the signal
        return tags

    def _reader(self) -> _AnyResponse:
        raise NotImplementedError

    def _directions(self, spread: Spread, n_numbers: int) -> tuple[Array, Array]:
        """For `transform`, and for the regression on the first `n_numbers` responses."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        reader = self._reader()
        data = Observations.read(X, y, reader, sample_weight, missing=self.missing, all_levels=True)
        _check_count(self.n_components, data.columns.count, "feature(s) that X has")
        target, codes, classes = data.response.target, data.response.codes, data.response.classes
        y_mean = data.shares @ target
        response = (target - y_mean).reshape(len(target), -1)
        n_numbers = response.shape[1]
        y_scale = np.sqrt(np.einsum("i,ij,ij->j", data.shares, response, response))
        is_flat = y_scale <= 1e-14 * np.abs(y_mean)
        y_scale = np.where(is_flat | (not self.standardize), 1.0, y_scale)
        response *= ~is_flat / y_scale
        if classes is not None and not reader.is_optional:
            size, what = len(target) * len(classes), f"the indicators of {len(classes):,} classes"
            check_entries(size, data, what, "Merge classes, or use LDA's transform")
            indicators = (np.eye(len(classes)) - data.class_weights / data.weights.sum())[codes]
            response = np.hstack([response, indicators])
        with serial_blas():
            spread = Spread(data, response, self.standardize, self.n_components)
            shown, regressed = self._directions(spread, n_numbers)
            scores = spread.times(regressed)
            slopes = scores.T @ spread.response[:, :n_numbers] / np.sum(scores**2, axis=0)[:, None]
            explained = spread.explained(scores if shown is regressed else spread.times(shown))
        fitted = {
            "_scaling": spread.scaling,
            "_regression": (spread.in_user_units(regressed), slopes * y_scale, y_mean),
            "n_dropped_": data.n_dropped,
            "_weighting": data.weighting,
            "_deviations": data.moments.deviation,
            "mean_": data.moments.mean,
            "components_": spread.in_user_units(shown),
            "explained_variance_ratio_": explained,
        }
        self._store(data.columns, **fitted | _leading(fitted, self.n_components))
        return self

    def truncated(self, n_components: int) -> Self:
        """The fit with fewer components, exactly as a new `fit` would give it."""
        check_is_fitted(self)
        _check_count(n_components, self.n_components, "that were fitted")
        other = copy.copy(self)
        other.__dict__.update(_leading(self.__dict__, n_components), n_components=n_components)
        return other

    def _centred_times(self, values: Any, coef: Array) -> Array:
        """(values - mean_) @ coef.T, without the cancellation that a far origin would cause."""
        scaling = self._scaling
        with serial_blas():
            return Design(values, scaling).dot((coef[..., scaling.kept] * scaling.scale).T)

    def transform(self, X: Any) -> Array:
        return self._centred_times(self._read(X), self.components_)

    def predict(self, X: Any) -> Array:
        values = self._read(X)
        if not hasattr(self, "coef_"):
            raise ValueError(
                f"This {type(self).__name__} was fitted with no numeric y, so it only transforms. "
                f"To classify, use make_pipeline({type(self).__name__}(...), Logit())."
            )
        return self._centred_times(values, self.coef_) + self._regression[2]


def _leading(fitted: dict[str, Any], count: int) -> dict[str, Any]:
    """The fitted attributes that depend on the number of components, for the first `count`."""
    cut = {name: fitted[name][:count] for name in ("components_", "explained_variance_ratio_")}
    cut["n_components_"] = cut["_n_features_out"] = len(cut["components_"])
    directions, slopes, y_mean = fitted["_regression"]
    if np.size(y_mean):
        cut["coef_"] = (slopes[:count].T @ directions[:count]).reshape(*np.shape(y_mean), -1)
        cut["intercept_"] = y_mean - cut["coef_"] @ fitted["mean_"]
    return cut


def _check_count(count: Any, most: int, what: str) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise ValueError(
            f"n_components must be a whole number from 1 to the {most} {what}, but it is {count!r}."
        )


class PCR(ComponentModel):
    """Regression on the leading principal components of X."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _reader(self) -> _AnyResponse:
        return _AnyResponse("auto", is_optional=True)

    def _directions(self, spread: Spread, n_numbers: int) -> tuple[Array, Array]:
        directions = spread.principal()
        return directions, directions


class PLS(ComponentModel):
    """Partial least squares: each direction has the most covariance with what is left of y.

    `response` is "numeric", "classes" or "auto". With "auto", text and Categoricals are classes. A
    few distinct whole numbers could be either, so they are classes to `transform`, which feeds a
    classifier, and numbers to `predict`.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        standardize: bool = True,
        response: str = "auto",
        missing: str = "raise",
    ) -> None:
        super().__init__(n_components, standardize=standardize, missing=missing)
        self.response = response

    def _reader(self) -> _AnyResponse:
        if self.response not in KINDS:
            raise ValueError(f"response must be one of {listing(KINDS)}, not {self.response!r}.")
        return _AnyResponse(self.response, is_optional=False)

    def _directions(self, spread: Spread, n_numbers: int) -> tuple[Array, Array]:
        numbers, indicators = np.hsplit(spread.response, [n_numbers])
        found = [spread.partial(part) for part in (indicators, numbers) if part.size]
        return found[0], found[-1]
