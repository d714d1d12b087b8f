"""The products of one block of rows: dense, sparse, or either seen through a scaling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix, all_of, scale_rows
from ..caching import cached_property
from ..jit import Kernel
from ..namespaces import beside, namespace, to_host

MANY_GRAMS = 6
# Up to this width BLAS's symmetric update spends longer packing than multiplying. A general product
# of no more than `SMALL_PRODUCT` multiplications is not packed, and is up to three times quicker.
NARROW, SMALL_PRODUCT = 24, 1_000_000


@dataclass(frozen=True)
class Scaling:
    """Z = [1, (X[:, kept] - center) / scale], after which Z[:, mixed] is multiplied by `mixing`."""

    ones: bool
    kept: Array
    center: Array
    scale: Array
    mixed: Array | None = None
    mixing: Array | None = None

    @classmethod
    def none(cls, n_columns: int) -> "Scaling":
        return cls(False, np.arange(n_columns), np.zeros(n_columns), np.ones(n_columns))

    @property
    def width(self) -> int:
        return self.ones + len(self.kept)

    @property
    def can_be_deferred(self) -> bool:
        """Centring after a product cancels digits, in step with (center / scale) ** 2."""
        return self.mixed is None and not (np.abs(self.center) > 32 * self.scale).any()

    def keeps_few_of(self, values: Matrix) -> bool:
        return bool(4 * len(self.kept) < values.shape[1])

    def can_be_deferred_on(self, values: Matrix) -> bool:
        """A deferred product takes every column of `values`, kept or not."""
        return self.can_be_deferred and not self.keeps_few_of(values)

    def compact(self) -> "Scaling":
        """For values that hold the kept columns alone."""
        return replace(self, kept=np.arange(len(self.kept)))

    def apply(self, values: Matrix) -> Array:
        if len(self.kept) < values.shape[1]:
            values = values[:, self.kept]
        if sparse.issparse(values):
            values = values.toarray()
        by_column = np.empty((self.width, len(values)))
        by_column[: self.ones] = 1.0
        body, result = by_column[self.ones :], by_column.T
        np.subtract(values.T, self.center[:, None], out=body)
        body /= self.scale[:, None]
        if self.mixing is not None:
            result[:, self.mixed] = result[:, self.mixed] @ self.mixing
        return result

    def select(self, index: Array) -> "Scaling":
        """The scaling of the sorted columns `index`, which hold all or none of the mixed ones."""
        ones = self.ones and len(index) > 0 and bool(index[0] == 0)
        body = index[ones:] - self.ones
        chosen = Scaling(ones, self.kept[body], self.center[body], self.scale[body])
        if self.mixed is None or self.mixed[0] not in index:
            return chosen
        return replace(chosen, mixed=np.searchsorted(index, self.mixed), mixing=self.mixing)


def _times(left: Array, right: Matrix) -> Array:
    """Other threads wait for `@` unless its result is large, but `dot` copies a strided array."""
    is_contiguous = isinstance(right, np.ndarray) and right.flags.forc and left.flags.forc
    return left.dot(right) if is_contiguous else left @ right


class Block:
    """Rows held as a dense array. `weights` are per row, and never negative."""

    def __init__(self, values: Matrix) -> None:
        self.values = values

    def dot(self, coef: Array) -> Array:
        # With few columns of `coef`, BLAS is up to three times quicker the second way round.
        return self.values @ coef if coef.ndim == 1 else (coef.T @ self.values.T).T

    def transpose_dot(self, residuals: Array) -> Array:
        if residuals.strides == (0,):  # equal shares, which BLAS cannot read as they are stored
            residuals = residuals.copy()
        return _times(residuals.T, self.values).T

    def gram(self, weights: Array) -> Array:
        """Z' diag(weights) Z. Several columns of weights add a last axis."""
        return self._one_gram(weights) if weights.ndim == 1 else self._grams(weights)

    def _grams(self, weights: Array) -> Array:
        """Here the weights may be negative."""
        if all_of(weights[0] == weights[-1]) and all_of(weights == weights[0]):
            return np.multiply.outer(self._one_gram(np.ones(len(weights))), weights[0])
        if sparse.issparse(self.values) or (weights.shape[1] < MANY_GRAMS and weights.min() >= 0):
            return np.array([self._one_gram(column) for column in weights.T]).transpose(1, 2, 0)
        # Each product of two columns is formed once, and a batch of them meets all the weights.
        columns, weights = np.ascontiguousarray(self.values.T), np.ascontiguousarray(weights)
        size, upper, filled = len(columns), [], 0
        products = np.empty((size + 100, len(weights)))
        for j, column in enumerate(columns):
            np.multiply(columns[j:], column, out=products[filled : filled + size - j])
            filled += size - j
            if filled >= 100 or j == size - 1:
                upper.append(products[:filled] @ weights)
                filled = 0
        grams, (first, second) = np.empty((size, size, weights.shape[1])), np.triu_indices(size)
        grams[first, second] = grams[second, first] = np.concatenate(upper)
        return grams

    def _one_gram(self, weights: Array) -> Array:
        values, first = self.values, weights[0]
        if first == weights[-1] and all_of(weights == first):
            return first * self._unweighted_gram
        if 0 < values.shape[1] <= NARROW:
            height = SMALL_PRODUCT // values.shape[1] ** 2
            gram = _times(values[:height].T * weights[:height], values[:height])
            for start in range(height, len(values), height):
                rows = slice(start, start + height)
                gram += _times(values[rows].T * weights[rows], values[rows])
            return gram
        rooted = values.T * np.sqrt(weights)
        return rooted @ rooted.T  # one operand twice selects BLAS's symmetric update

    @cached_property
    def _unweighted_gram(self) -> Array:
        return self.values.T @ self.values

    def squares(self, weights: Array) -> Array:
        """The Gram matrix's diagonal, for one column of weights or several."""
        if weights.ndim == 1 and (weights == weights[0]).all():
            return weights[0] * np.einsum("ij,ij->j", self.values, self.values)
        return (weights.T @ (self.values * self.values)).T

    def kernel(self, column_weights: Array) -> Array:
        """Z diag(column_weights) Z'."""
        return Block(self.values.T).gram(column_weights)

    def toarray(self) -> Array:
        return self.values


def _add_upper_gram(
    starts: Array, indices: Array, data: Array, weights: Array, gram: Array
) -> None:
    for row in range(len(weights)):
        if weights[row] == 0.0:
            continue
        stop = starts[row + 1]
        for first in range(starts[row], stop):
            line = gram[indices[first]]
            weighted = weights[row] * data[first]
            for second in range(first, stop):
                line[np.uint32(indices[second])] += weighted * data[second]


_upper_gram = Kernel(_add_upper_gram)


class SparseBlock(Block):
    """Rows held as a CSR matrix with sorted indices."""

    def __init__(self, values: Matrix) -> None:
        super().__init__(values)
        # `values.T` would copy a block that shares its storage with the whole matrix.
        self.transposed = sparse.csc_array(values.shape[::-1])
        for part in "data", "indices", "indptr":
            setattr(self.transposed, part, getattr(values, part))

    def dot(self, coef: Array) -> Array:
        return self.values @ coef

    def transpose_dot(self, residuals: Array) -> Array:
        return self.transposed @ residuals

    def _one_gram(self, weights: Array) -> Array:
        rows = self.values
        upper = np.zeros((rows.shape[1],) * 2)
        arguments = rows.indptr, rows.indices, rows.data, np.ascontiguousarray(weights), upper
        _upper_gram(*arguments, steps=rows.nnz**2 / len(weights))
        return upper + np.triu(upper, 1).T

    def squares(self, weights: Array) -> Array:
        return self.transposed.power(2) @ weights

    def kernel(self, column_weights: Array) -> Array:
        return (self.values @ sparse.diags_array(column_weights) @ self.transposed).toarray()

    def toarray(self) -> Array:
        return self.values.toarray()


def _totals(by_row: Any) -> Any:
    if (xp := namespace(by_row)) is not np:
        return to_host(xp.sum(by_row, axis=0))
    return by_row.sum() if by_row.ndim == 1 else np.ones(len(by_row)) @ by_row


class ScaledBlock(Block):
    """A raw block whose scaling is applied to the small side of each product, not to its rows."""

    def __init__(self, raw: Block, scaling: Scaling) -> None:
        self.raw = raw
        self.scaling = scaling
        self.kept = scaling.kept if len(scaling.kept) < raw.values.shape[1] else slice(None)

    def _on_raw_columns(self, values: Array) -> Array:
        spread = np.zeros((self.raw.values.shape[1], *values.shape[1:]))
        spread[self.kept] = values
        return spread

    def _finish(self, products: Array, totals: Array) -> Array:
        """Z'R from X'R and 1'R."""
        centred = products[self.kept] - np.multiply.outer(self.scaling.center, totals)
        body = (centred.T / self.scaling.scale).T
        return np.concatenate([totals[None], body]) if self.scaling.ones else body

    def dot(self, coef: Array) -> Array:
        scaling = self.scaling
        raw_coef = (coef[scaling.ones :].T / scaling.scale).T
        scores = self.raw.dot(self._on_raw_columns(raw_coef))
        scores += beside(scores, (coef[0] if scaling.ones else 0.0) - scaling.center @ raw_coef)
        return scores

    def transpose_dot(self, residuals: Array) -> Array:
        return self._finish(self.raw.transpose_dot(residuals), _totals(residuals))

    def gram(self, weights: Array) -> Array:
        if type(self.raw) is Block and weights.ndim == 2 and weights.shape[1] >= MANY_GRAMS:
            return Block(self.toarray()).gram(weights)  # which lays the rows out afresh anyway
        sums = self.raw.transpose_dot(weights)
        half = self._finish(self.raw.gram(weights), sums)
        return self._finish(half.swapaxes(0, 1), self._finish(sums, _totals(weights)))

    def squares(self, weights: Array) -> Array:
        center, totals = self.scaling.center, _totals(weights)
        sums = scale_rows(center, self.raw.transpose_dot(weights)[self.kept])
        centred = self.raw.squares(weights)[self.kept] - 2 * sums
        centred += np.multiply.outer(center**2, totals)
        body = np.maximum(scale_rows(self.scaling.scale**-2, centred), 0.0)
        return np.concatenate([totals[None], body]) if self.scaling.ones else body

    def kernel(self, column_weights: Array) -> Array:
        scaling = self.scaling
        raw_weights = column_weights[scaling.ones :] / scaling.scale**2
        if np.allclose(raw_weights, raw_weights[:1], 1e-15, 0):  # so that X needs no weighted copy
            raw_weights = raw_weights[:1].repeat(len(raw_weights))
        cross = self.raw.dot(self._on_raw_columns(raw_weights * scaling.center))
        constant = raw_weights @ scaling.center**2 + column_weights[: scaling.ones].sum()
        kernel = self.raw.kernel(self._on_raw_columns(raw_weights))
        return kernel - cross - cross[:, None] + constant

    def toarray(self) -> Array:
        return self.scaling.apply(to_host(self.raw.values))
