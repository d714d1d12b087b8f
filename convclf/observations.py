"""The data of a problem, validated once: X, the encoded response, weights and offsets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .arrays import Array, Matrix
from .caching import cached_property
from .columns import Columns, counted
from .design import Moments, column_moments
from .design.elsewhere import DeviceMatrix
from .design.encoding import Coding, encode_frame, read_design
from .design.formula_response import ClassCodes, as_coded, refuse_other_response
from .design.remote import derived, in_brief, is_remote
from .design.sources import Source
from .design.stacking import take
from .design.weighting import Weighting, tidy
from .inputs import Inputs, per_row
from .losses import Discriminant, HardMargin, Indicator, Loss, Multinomial, Ordinal, Squared
from .responses import Response, as_levels, as_rows, read_numbers, sorted_order

LONG = 2**18  # rows beyond which a vector of equal shares is not worth its memory


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows of weight zero are left out; `row_numbers` then says which of the user's remain.

    `n_dropped` of them were left out for a missing value. With grouped counts a user's row appears
    twice if it has both successes and failures. Unless `is_weighted`, `weights` is a read-only
    view of a single 1, which takes no memory but is slow in a matrix product: use `shares` there.

    `weights` sum to N, the number of observations, and `weighting` says how they came to. `counts`
    are those of `Entries`. For data on Dask or a device, whatever has an entry for each row may be
    a `Remote`.
    """

    values: Matrix
    columns: Columns
    response: Response
    weights: Array
    is_weighted: bool
    offset: Array | None
    n_given: int
    row_numbers: Array | None
    n_dropped: int = 0
    frame: pd.DataFrame | None = None
    offsets: tuple[Source, ...] = ()
    weighting: Weighting | None = None
    counts: Array | None = None
    class_codes: ClassCodes = None
    is_excerpt: bool = False  # of rows too many for a vector over them all

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        loss: Loss,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        formula: Any = None,
        missing: str = "raise",
        all_levels: bool = False,
        intercept: bool = True,
        shrinks: Callable[[Any], bool] | None = None,
        may_be_sparse: bool = False,
        vet: bool = True,
    ) -> Self:
        """The default `Loss()` reads y as class labels, for models that are not problems.

        A factor's first level has no column, unless `all_levels` is set; see `Coding` for that and
        the keywords after it. X may be `Inputs`, which then stand for the other data too.

        `vet=False` saves a pass over X for a caller that makes its own. That caller must call
        `vet()` if it meets a value that is not finite.
        """
        options = {"trials": trials, "formula": formula, "missing": missing}
        inputs = Inputs.gather(X, y, sample_weight, offset, **options).for_loss(loss)
        X, rows, offset, counts = inputs.X, inputs.rows, inputs.offset, inputs.counts
        n_given = X.shape[0]
        n_rows = n_given if rows is None else len(rows)
        is_weighted = inputs.weights is not None or inputs.class_weight is not None
        weights, weighting = (
            inputs.scaled_weights() if is_weighted else (_repeated(1, n_rows), None)
        )
        y = as_levels(inputs.y, weights) if isinstance(loss, Ordinal) else inputs.y
        formula = inputs.formula
        if formula is not None and isinstance(loss, Ordinal | Discriminant):
            formula = replace(formula, intercept=True)  # cut-points and priors cannot be removed
        codes = inputs.class_codes
        if codes is not None and isinstance(loss, Squared) and not isinstance(loss, Indicator):
            refuse_other_response()  # only classes have codes
        response = loss.read(y, weights)
        if rows is not None and response.classes is None:
            raise ValueError(
                "Successes out of trials are classes, so use LinearProbability or Logit. For "
                "several numeric responses, pass them as the columns of y."
            )
        if offset is not None:
            offset = _read_offset(offset, n_rows, loss, response)
        if is_weighted and not weights.all():
            kept = np.flatnonzero(weights)
            rows, weights = kept if rows is None else rows[kept], weights[kept]
            offset, counts = take(offset, kept), take(counts, kept)
        if weighting is not None and inputs.class_weight is not None:
            assert response.codes is not None and response.classes is not None
            totals = np.bincount(response.codes, weights)
            weighting = weighting.with_classes(inputs.class_weight, response.classes, totals)
            weights = weights * np.asarray(weighting.factors)[response.codes]
        is_frame, columns = isinstance(X, pd.DataFrame), inputs.columns
        if rows is not None:
            X = X.take(rows) if is_frame or isinstance(X, DeviceMatrix) else X[rows]
        if columns is None:
            numbers = rows if inputs.whole is None else inputs.whole.numbers
            coding = Coding(all_levels, intercept, shrinks, may_be_sparse)
            values, columns = read_design(X, formula, coding, weights, numbers)
        else:
            values = encode_frame(X, columns) if is_frame else X
        origin = n_given, rows, inputs.n_dropped, inputs.frame, inputs.offsets, weighting, counts
        data = cls(values, columns, response, weights, is_weighted, offset, *origin, codes)
        if isinstance(loss, Discriminant | HardMargin):
            data.require_predictors(f"The {type(loss).__name__} loss")
        elif not (columns.count or (intercept and columns.allow_intercept)):
            data.require_predictors("A model with no intercept")
        if inputs.whole is not None:
            data = inputs.whole.extend(data, loss)
        if offset is not None and offset.ndim == 2 and inputs.is_offset_sorted:
            data = data._with_offset_unsorted()
        if vet:
            data.vet()
        return data

    def _with_offset_unsorted(self) -> Self:
        """The offset's columns, which follow the sorted classes, in the response's order."""
        classes = self.response.classes
        if classes is None or (order := sorted_order(classes)) is None:
            return self
        ranks = np.argsort(order)
        return replace(self, offset=derived(lambda offset: offset[:, ranks], self.offset))

    def require_predictors(self, what: str) -> None:
        """For a model that has nothing to fit under a formula such as y ~ 1."""
        if not self.columns.count:
            raise ValueError(
                f"{what} needs a predictor, but the formula has none. Name one, or fit the "
                "intercept alone with Logit or LeastSquares."
            )

    def vet(self) -> None:
        """Refuse NaN, infinity and unsafe sizes in X."""
        _ = self.moments

    @cached_property
    def count(self) -> float:
        """N, the total weight."""
        is_plain = not (self.is_weighted or is_remote(self.weights))
        return float(len(self.weights) if is_plain else tidy(self.weights.sum()))

    @property
    def levels(self) -> Any:
        """The classes as an estimator predicts them."""
        return as_coded(self.response.classes, self.class_codes)

    @property
    def is_uneven(self) -> bool:
        """Whether there are sampling weights or class weights."""
        return self.weighting is not None and self.weighting.is_uneven

    @property
    def copies(self) -> Array:
        """How many observations each row is. That is its weight, unless `is_uneven`."""
        if self.weighting is None or not self.weighting.is_uneven:
            return self.weights
        return derived(self.weighting.copies, self.weights, self.response.codes, self.counts)

    @cached_property
    def shares(self) -> Array:
        """The weights, scaled to sum to 1."""
        if self.is_weighted or is_remote(self.weights):
            return self.weights / self.count
        count = len(self.weights)
        return np.full(count, 1 / count) if count <= LONG else _repeated(1 / count, count)

    @cached_property
    def moments(self) -> Moments:
        shares = self.shares if self.is_weighted or is_remote(self.weights) else None
        return column_moments(self.values, self.columns, shares, self.row_numbers)

    @cached_property
    def class_weights(self) -> Array:
        """The total weight of each class. It goes by parts, because `bincount` copies its input."""
        (weights, codes), classes = (
            in_brief(self.weights, self.response.codes),
            self.response.classes,
        )
        assert classes is not None
        if len(classes) == 2 and not (self.is_weighted or is_remote(self.weights)):
            later = np.count_nonzero(codes)
            return np.array([len(codes) - later, later], dtype=float)
        totals = np.zeros(len(classes))
        for start in range(0, len(codes), 32_768):
            part = slice(start, start + 32_768)
            totals += np.bincount(codes[part], weights[part], len(classes))
        return totals

    def given_rows(self, positions: Array) -> Array:
        """The user's row numbers for positions among the rows that remain."""
        return positions if self.row_numbers is None else self.row_numbers[positions]

    def on_given_rows(self, values: Array) -> Any:
        """`values` summed for each of the user's rows, so zero for those that were left out."""
        if self.is_excerpt:
            used = np.flatnonzero(values)
            return sparse.coo_array((values[used], (self.given_rows(used),)), (self.n_given,))
        return np.bincount(self.given_rows(np.arange(len(values))), values, self.n_given)

    def align(self, values: Any, name: str) -> Any:
        """Another input with a value for each of the user's rows, or the name of such a column, on
        the rows in use: an array, or a Categorical. `name` is for messages."""
        values = as_rows(per_row(values, self.frame, name), self.n_given, name)
        values = values if self.row_numbers is None else values[self.row_numbers]
        if len(absent := np.flatnonzero(pd.isna(values))):
            where = counted("row", np.unique(self.given_rows(absent)))
            raise ValueError(f"{name} has a missing value in {where}. Drop or mend those rows.")
        return values


def _repeated(value: float, count: int) -> Array:
    """A read-only view of one number."""
    return np.ndarray(count, np.float64, np.float64(value).tobytes(), strides=(0,))


def _read_offset(given: Any, n_rows: int, loss: Loss, response: Response) -> Array:
    offset = read_numbers(given, n_rows, "offset", matrix=True)
    wanted = response.target.shape[1:] if isinstance(loss, Squared) else ()
    if isinstance(loss, Multinomial) and response.classes is not None:
        wanted = response.classes.shape
    if offset.shape[1:] != wanted:
        raise ValueError(
            f"offset has shape {offset.shape}, but the scores to which it is added have "
            f"shape {(n_rows, *wanted)}. Give it that shape."
        )
    return offset
