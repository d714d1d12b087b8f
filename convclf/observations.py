"""The data of a problem, validated once: X, the encoded response, weights and offsets."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .arrays import Array, Matrix
from .columns import Columns
from .design import Moments, column_moments, read_matrix
from .losses import Loss, Multinomial, Squared
from .responses import Response, read_numbers, read_weights


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows of weight zero are left out; `row_numbers` then says which of the user's remain."""

    values: Matrix
    columns: Columns
    response: Response
    weights: Array
    shares: Array
    offset: Array | None
    moments: Moments
    n_given: int
    row_numbers: Array | None

    @classmethod
    def read(
        cls, X: Any, y: Any, loss: Loss, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """The default `Loss()` reads y as class labels, for models that are not problems."""
        values, columns = read_matrix(X)
        n_rows = values.shape[0]
        weights = read_weights(sample_weight, n_rows)
        response = loss.read(y, weights)
        if offset is not None:
            offset = read_numbers(offset, n_rows, "offset", matrix=True)
            wanted = response.target.shape[1:] if isinstance(loss, Squared) else ()
            if isinstance(loss, Multinomial) and response.classes is not None:
                wanted = response.classes.shape
            if offset.shape[1:] != wanted:
                raise ValueError(
                    f"offset has shape {offset.shape}, but the scores to which it is added have "
                    f"shape {(n_rows, *wanted)}. Give it that shape."
                )
        rows = None if weights.all() else np.flatnonzero(weights)
        if rows is not None:
            values, weights = values[rows], weights[rows]
            offset = None if offset is None else offset[rows]
        shares = weights / weights.sum()
        moments = column_moments(values, columns, shares, rows)
        return cls(values, columns, response, weights, shares, offset, moments, n_rows, rows)

    def given_rows(self, positions: Array) -> Array:
        """The user's row numbers for positions among the rows that remain."""
        return positions if self.row_numbers is None else self.row_numbers[positions]

    def on_given_rows(self, values: Array) -> Array:
        """`values` with zeros put back for the rows of weight zero."""
        spread = np.zeros(self.n_given)
        spread[self.given_rows(np.arange(len(values)))] = values
        return spread
