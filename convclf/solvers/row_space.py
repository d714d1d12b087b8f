"""Ridge keeps an answer in the span of the rows, so a wide problem shrinks to a square one."""

import numpy as np

from ..arrays import Array, reciprocal_or_zero, scale_rows
from ..design import Design


class RowSpace:
    """The columns that `ridge` leaves free, followed by an orthogonal basis for all the others."""

    def __init__(self, wide: Design, ridge: Array) -> None:
        self.wide, self.free = wide, np.flatnonzero(ridge == 0)
        self.softness = reciprocal_or_zero(ridge)
        values, vectors = np.linalg.eigh(wide.kernel(self.softness))
        kept, n_rows = values > 1e-14 * values[-1], len(values)
        basis = vectors[:, kept] * np.sqrt(n_rows)
        self.to_rows = basis / values[kept]
        self.design = Design(np.hstack([wide.columns(self.free).toarray(), basis]))
        self.ridge = np.concatenate([np.zeros(len(self.free)), n_rows / values[kept]])

    def widen(self, coef: Array) -> Array:
        """The wide design's coefficients that give the same scores at the same penalty."""
        by_row = self.to_rows @ coef[len(self.free) :]
        wide = scale_rows(self.softness, self.wide.transpose_dot(by_row))
        wide[self.free] = coef[: len(self.free)]
        return wide
