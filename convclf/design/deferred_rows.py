"""Rows of X that are copied only when somebody asks for them."""

from typing import Any

import numpy as np

from ..arrays import Array, Matrix
from .design import Design

# Fewer entries than this, or a smaller share of the rows, are copied at once.
FEW_ENTRIES, SMALL_SHARE = 1_000_000, 0.05


class DeferredRows:
    """`values[index]` as it is now. Until it is copied, it holds on to `values` and a fingerprint
    of the rows, so that a change to them cannot pass unnoticed."""

    def __init__(self, values: Matrix, index: Array) -> None:
        self.rows: Matrix = None
        self.source: tuple[Array, Array, Array] | None = None
        is_few = len(index) <= max(FEW_ENTRIES / values.shape[1], SMALL_SHARE * values.shape[0])
        if is_few or not isinstance(values, np.ndarray):
            self.rows = values[index]
        else:
            self.source = values, index, _fingerprint(values, index)

    def copy_out(self) -> Matrix:
        """The rows, or None if they were overwritten first. Either way `values` is let go."""
        if (source := self.source) is not None:
            values, index, fingerprint = source
            if np.array_equal(_fingerprint(values, index), fingerprint):
                self.rows = values[index]
            self.source = None
        return self.rows

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.copy_out(), "source": None}


def _fingerprint(values: Array, index: Array) -> Array:
    probe = np.random.default_rng(0).standard_normal(values.shape[1:2])
    with np.errstate(all="ignore"):
        return Design(values).dot(probe)[index]
