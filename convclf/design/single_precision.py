"""Columns that were rounded to single precision, whatever type they now have.

A copy, multiple or sum that was once stored in 32 bits differs from its sources by about 1e-7 of
its size. Fitting that difference would fit rounding. A difference as small between columns that use
all 64 bits is data, so the values themselves must show that they were rounded.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..caching import cached_property
from ..namespaces import beside, namespace, to_host
from .blocks import Block, Scaling
from .design import Design
from .remote import is_remote

SINGLE_EPSILON = float(np.finfo(np.float32).eps)


def _rounded_to(bits: int, values: Any) -> Any:
    """Veltkamp's splitting: the nearest numbers with this many significant bits."""
    stretched = values * (2.0 ** (53 - bits) + 1)
    return stretched - (stretched - values)


def _classify(values: Any, scales: Any) -> tuple[Any, Any]:
    """Masks of the values that need more than 24 bits, and of those that rounding may have made."""
    xp, single = namespace(values), _rounded_to(24, values)
    # A trip through a text file can change the last few of the 53 bits.
    is_double = xp.abs(values - single) > 1e-11 * xp.abs(values) + 1e-14 * scales
    # Counts, short fractions, round amounts and whole days in seconds all fit in 24 bits exactly.
    is_round = xp.where(xp.abs(single) > 2.0**24, single % 100 == 0, single % 1 == 0)
    return is_double, ~is_round & (_rounded_to(16, single) != single)


@dataclass(eq=False)
class SinglePrecision:
    """`values` seen through `scaling` have unit columns, to which all positions refer."""

    values: Matrix
    scaling: Scaling

    @cached_property
    def sizes(self) -> Array:
        """The root mean square of each column before it is centred."""
        return np.hypot(1.0, self.scaling.center / self.scaling.scale)

    def _counts(self, values: Matrix) -> list[Array]:
        """For each column, numbers that are positive if it has values of each of the two kinds."""
        width = values.shape[1]
        scales = np.zeros(width)
        scales[self.scaling.kept] = self.scaling.scale

        def work(block: Block) -> list[Array]:
            rows = block.values
            if sparse.issparse(rows):
                masks = _classify(rows.data, scales[rows.indices])
                return [np.bincount(rows.indices[mask], minlength=width) for mask in masks]
            masks = _classify(rows, beside(rows, scales))
            return [to_host(namespace(rows).any(mask, axis=0)).astype(int) for mask in masks]

        counts = Design(values).reduce(work, width=1 if sparse.issparse(values) else 4 * width)
        return [each[self.scaling.kept] for each in counts]

    @cached_property
    def may_be_rounded(self) -> Array:
        """A mask of the columns in which a few rows show no value of double precision."""
        values = self.values.sampled() if is_remote(self.values) else self.values
        n_rows = values.shape[0]
        return self._counts(values[np.arange(0, n_rows, 1 + n_rows // 100)])[0] == 0

    @cached_property
    def is_rounded(self) -> Array:
        """A mask of the columns that are in single precision. It takes a pass over the rows."""
        n_double, n_rounded = self._counts(self.values)
        return (n_double == 0) & (n_rounded > 0)

    def explains(self, positions: Array, combination: Array, triangle: Array) -> bool:
        """Whether the short vector `triangle @ combination` is only these columns' rounding."""
        length, sizes = triangle[-1, -1], self.sizes[positions]
        terms = np.abs(combination) * sizes
        errors = SINGLE_EPSILON * terms
        if (  # the first two spare most designs the pass
            length > errors.sum()
            or length > errors @ self.may_be_rounded[positions]
            or length > errors @ self.is_rounded[positions]
        ):
            return False
        # Exact powers of a rounded x can come as close: for unit columns 1, x, ..., x^d the least
        # singular values are about r^(d - 1) and r^d, with d >= 2. Rounding has no such forerunner.
        means = (self.scaling.center / self.scaling.scale)[positions]
        terms = np.append(abs(means @ combination), terms)
        uncentred = np.block([[1.0, means / sizes], [np.zeros((len(sizes), 1)), triangle / sizes]])
        singular = np.linalg.svd(uncentred[:, terms > 1e-2 * terms.max()], compute_uv=False)
        return len(singular) < 2 or bool(singular[-2] ** 2 > 100 * length / terms.max())
