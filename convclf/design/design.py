"""X as the solvers see it: a pass over row blocks, and the products built from one."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Expression, Matrix
from ..caching import cached_property
from ..threads import map_shares, serial_blas
from .blocks import Block, ScaledBlock, Scaling, SparseBlock
from .remote import add_lists

# A block stays in cache between the products of one pass, yet outlasts a handover between threads.
BLOCK_ENTRIES = 320_000
FEWEST_ROWS, MOST_TEMPORARIES = 256, 20_000_000
# Up to this size a scaled copy is cheaper than scaling inside every product.
COPIED_ENTRIES = 300_000
# Products on fewer entries than this, with a row's temporary counted as 16, do not repay threads.
BRIEF_PASS = 1_000_000


class Design:
    """`values` seen through `scaling`. It is read, and never written.

    Values that live elsewhere name their own kind of design, which this class then makes.
    """

    is_local = True
    free_hessian = 0  # up to this many parameters, a Hessian adds little to the time of a pass

    def __new__(cls, values: Matrix = None, scaling: Scaling | None = None) -> "Design":
        return super().__new__(getattr(values, "design", cls))

    def __init__(self, values: Matrix, scaling: Scaling | None = None) -> None:
        self.is_sparse = sparse.issparse(values)
        if scaling is not None and values.shape[0] * scaling.width <= COPIED_ENTRIES:
            values, scaling, self.is_sparse = scaling.apply(values), None, False
        elif scaling is not None and self.is_sparse:
            if scaling.keeps_few_of(values):
                values, scaling = values[:, scaling.kept], scaling.compact()
            values, scaling = _centre_full_columns(values, scaling)
        self.values = values
        self.scaling = scaling
        self.shape: tuple[int, int] = (
            values.shape[0],
            (scaling.width if scaling else values.shape[1]),
        )
        self._rewrites_blocks = scaling is not None and not scaling.can_be_deferred_on(values)
        self._sparse_blocks: dict[tuple[int, int], SparseBlock] = {}

    @property
    def entries(self) -> int:
        """The numbers that one pass reads."""
        return self.values.nnz + self.shape[0] if self.is_sparse else self.values.size

    def block(self, rows: slice = slice(None)) -> Block:
        if self.is_sparse:
            key = rows.indices(self.shape[0])[:2]
            if key not in self._sparse_blocks:
                self._sparse_blocks[key] = SparseBlock(_shared_rows(self.values, *key))
            raw: Block = self._sparse_blocks[key]
        else:
            raw = Block(self.values[rows].astype(np.float64, copy=False))
        if self.scaling is None:
            return raw
        if self._rewrites_blocks:
            return Block(self.scaling.apply(raw.values))
        return ScaledBlock(raw, self.scaling)

    def _count_blocks(self, width: int) -> int:
        n_rows, n_columns = self.shape
        # A wide pass returns a width-square matrix, which only a tall enough block repays.
        fewest = max(FEWEST_ROWS, min(8 * width, n_rows // 16, MOST_TEMPORARIES // width))
        width = max(width, self.entries // n_rows, n_columns if self._rewrites_blocks else 1)
        # Each block returns a column's worth of results, which must not outweigh its own rows.
        entries = max(BLOCK_ENTRIES, 16 * n_columns)
        count = -(-n_rows // min(max(entries // width, fewest), 32_768))
        return count + count % 2 if count > 1 else count

    def _slices(self, width: int) -> list[slice]:
        n_rows, count = self.shape[0], self._count_blocks(width)
        return [slice(k * n_rows // count, (k + 1) * n_rows // count) for k in range(count)]

    @cached_property
    def _only_block(self) -> Block | None:
        return self.block() if self._count_blocks(1) == 1 else None

    def reduce(
        self,
        work: Callable[..., Sequence[Any]],
        *by_row: Any,
        width: int = 1,
        portable: bool = False,
    ) -> list[Any]:
        """Sum over blocks each result of `work(block, *that block's part of by_row)`.

        `by_row` holds arrays with one entry a row, or None. If `work` makes temporaries wider than
        X, `width` is their number of columns. `portable` work keeps to the array API.
        """
        if self._is_one_block(width):
            return list(work(self._only_block, *by_row))

        def on_block(rows: slice) -> Sequence[Any]:
            return work(self.block(rows), *(None if a is None else a[rows] for a in by_row))

        def run(share: Sequence[slice]) -> Sequence[Any]:
            return reduce(add_lists, map(on_block, share))

        cost = self.entries + 16 * width * self.shape[0]
        if portable and not self.is_sparse and cost < BRIEF_PASS:
            with serial_blas():
                return list(run(self._slices(width)))
        return list(reduce(add_lists, map_shares(run, self._slices(width))))

    def map(self, work: Callable[..., Array], *by_row: Any, width: int = 1) -> Array:
        """`work` returns a row for each of a block's rows; arguments are as for `reduce`."""
        n_rows, lock = self.shape[0], threading.Lock()
        if self._is_one_block(width):
            return work(self._only_block, *by_row)
        stacked: list[Array] = []

        # Each thread copies its own results into place, while they are still in cache.
        def place(block: Block, rows: range, *parts: Any) -> tuple[()]:
            result = work(block, *parts)
            with lock:
                if not stacked:
                    stacked.append(np.empty_like(result, shape=(n_rows, *result.shape[1:])))
            stacked[0][rows.start : rows.stop] = result
            return ()

        self.reduce(place, range(n_rows), *by_row, width=width)
        return stacked[0]

    def _is_one_block(self, width: int) -> bool:
        return self._only_block is not None and width * self.shape[0] <= BLOCK_ENTRIES

    def dot(self, coef: Array) -> Array:
        return self.map(lambda block: block.dot(coef))

    def transpose_dot(self, residuals: Array) -> Array:
        return self._product("transpose_dot", residuals)

    def gram(self, weights: Array) -> Array:
        return self._product("gram", weights, 1 if self.is_sparse else self.shape[1])

    def squares(self, weights: Array) -> Array:
        return self._product("squares", weights)

    def _product(self, name: str, by_row: Array, width: int = 1) -> Array:
        def work(block: Block, part: Array) -> tuple[Array]:
            return (getattr(block, name)(part),)

        return self.reduce(work, by_row, width=width, portable=True)[0]

    def sampled(self, by_row: Any) -> "Design":
        """The rows of the sample that the remote vector `by_row` has at home."""
        return Design(by_row.home.sample.values, self.scaling)

    def kernel(self, column_weights: Array) -> Array:
        """Z diag(column_weights) Z'. Dense X is taken in blocks of columns, and never copied."""
        scaling, (n_rows, n_columns) = self.scaling, self.shape
        if self.is_sparse or scaling is None or scaling.mixed is not None or not len(scaling.kept):
            return self.block().kernel(column_weights)

        def work(index: Array) -> Array:
            part = scaling.select(index)
            first, last = part.kept[0], part.kept[-1]
            columns = Design(
                self.values[:, first : last + 1], replace(part, kept=part.kept - first)
            )
            return columns.block().kernel(column_weights[index])

        count = -(-n_columns // max(2 * n_rows, 2 * BLOCK_ENTRIES // n_rows))
        blocks = np.array_split(np.arange(n_columns), count)
        return np.asarray(sum(map_shares(lambda share: sum(map(work, share)), blocks)))

    def toarray(self) -> Array:
        """A dense form, for use on a few chosen rows or columns. It may be X itself."""
        return self.block().toarray()

    def rows(self, index: Array) -> "Design":
        return Design(self.values[index], self.scaling)

    def columns(self, index: Array) -> "Design":
        """The columns at the sorted positions `index`; copied unless that takes much memory."""
        if len(index) == self.shape[1]:
            return self
        if self.scaling is None:
            return Design(self.values[:, index])
        scaling = self.scaling.select(index)
        is_large = self.shape[0] * len(index) > max(self.entries // 4, 4_000_000)
        if is_large and not self.is_sparse:
            return Design(self.values, scaling)
        return Design(self.values[:, scaling.kept], scaling.compact())

    def expression(self, coef: Expression) -> tuple[Expression, list[Any]]:
        """Z @ coef for cvxpy, with the constraints that it needs to stay sparse."""
        import cvxpy as cp

        scaling = self.scaling
        if scaling is None or not self.is_sparse or self._rewrites_blocks:
            return (self.values if scaling is None else self.toarray()) @ coef, []
        scaled = self.values[:, scaling.kept] @ sparse.diags_array(1 / scaling.scale)
        constant_row = np.concatenate([np.ones(int(scaling.ones)), -scaling.center / scaling.scale])
        constant = cp.Variable((1, *coef.shape[1:]))
        scores = scaled @ coef[int(scaling.ones) :] + np.ones((self.shape[0], 1)) @ constant
        return scores, [constant == constant_row[None] @ coef]


def _shared_rows(matrix: Any, start: int, stop: int) -> Any:
    """matrix[start:stop] on the same storage. SciPy's slicing and its constructor both copy."""
    stored = slice(matrix.indptr[start], matrix.indptr[stop])
    rows = sparse.csr_array((stop - start, matrix.shape[1]))
    rows.data, rows.indices = matrix.data[stored], matrix.indices[stored]
    rows.indptr = matrix.indptr[start : stop + 1] - matrix.indptr[start]
    return rows


def _centre_full_columns(matrix: Any, scaling: Scaling) -> tuple[Any, Scaling]:
    """A column far from the origin has hardly a zero to lose, so it is centred in storage."""
    far = np.abs(scaling.center) > 32 * scaling.scale
    if not far.any():
        return matrix, scaling
    shift = np.zeros((1, matrix.shape[1]))
    shift[0, scaling.kept[far]] = scaling.center[far]
    shifted = matrix - sparse.csr_array(np.ones((matrix.shape[0], 1))) @ sparse.csr_array(shift)
    shifted.sort_indices()
    return shifted, replace(scaling, center=np.where(far, 0.0, scaling.center))
