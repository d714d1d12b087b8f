"""The designs of X on Dask's workers and on a device. Every product comes back as NumPy's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NoReturn, Self

import numpy as np

from ..arrays import Array, Expression
from ..namespaces import beside, namespace, to_host
from .blocks import Block, ScaledBlock, Scaling
from .design import Design
from .remote import Part, add_lists, is_remote, piece, refuse_on_dask

# Each block costs a device dozens of launches and waits, so blocks are as large as their
# temporaries allow: this many entries, or else this fraction of X.
DEVICE_ENTRIES, DEVICE_BLOCKS = 2**24, 8
VECTORS_A_SCORE = 12  # the temporaries of a loss


def _most_entries(shape: tuple[int, ...]) -> int:
    return max(DEVICE_ENTRIES, shape[0] * shape[1] // DEVICE_BLOCKS)


def _runs(n_rows: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class DistantDesign(Design):
    """It is never copied, so every choice of columns is a scaling."""

    is_local = False

    def __init__(self, values: Any, scaling: Scaling | None = None) -> None:
        self.values, self.scaling, self.is_sparse = values, scaling, False
        self.shape = values.shape[0], scaling.width if scaling else values.shape[1]

    @property
    def entries(self) -> int:
        return self.values.shape[0] * self.values.shape[1]

    def columns(self, index: Array) -> Design:
        if len(index) == self.shape[1]:
            return self
        return Design(self.values, (self.scaling or Scaling.none(self.shape[1])).select(index))

    def expression(self, coef: Expression) -> NoReturn:
        raise ValueError(
            "cvxpy needs all of X in memory, so it takes neither Dask data nor a device's. Use a "
            "native solver, or pass X as a NumPy array."
        )


class DaskDesign(DistantDesign):
    """A worker makes an ordinary design of each partition."""

    def __init__(self, values: Any, scaling: Scaling | None = None) -> None:
        super().__init__(values, scaling)
        # Reading a partition, or scheduling a small one, takes longer than a Hessian of this size.
        self.free_hessian = 0 if values.home.is_held else 150

    def reduce(
        self,
        work: Callable[..., Sequence[Any]],
        *by_row: Any,
        width: int = 1,
        portable: bool = False,
    ) -> list[Any]:
        values, scaling = self.values, self.scaling
        if not all(each is None or is_remote(each) for each in by_row):
            self._refuse()

        def on_part(part: Part) -> list[Any]:
            pieces = (piece(each, part) for each in by_row)
            return Design(values.on(part), scaling).reduce(work, *pieces, width=width)

        return list(values.home.fold(on_part, add_lists))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse_on_dask(
            "A step that holds a number for every row, as fits with more columns than rows do,"
        )

    map = block = kernel = rows = _refuse


class DeviceMatrix:
    """X on a device. Indexing brings the chosen entries to the host."""

    ndim = 2

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, tuple(array.shape)
        self.dtype = to_host(array[:1, :1]).dtype

    @property
    def design(self) -> type:
        return DeviceDesign

    def take(self, index: Array, axis: int = 0) -> Self:
        """The chosen rows or columns, still on the device."""
        array = self.array
        return type(self)(namespace(array).take(array, beside(array, index), axis=axis))

    def incomplete_rows(self) -> Array:
        xp = namespace(self.array)
        return to_host(xp.any(xp.isnan(self.array), axis=1))

    def faulty_columns(self) -> Array:
        xp = namespace(self.array)
        return np.flatnonzero(~to_host(xp.all(xp.isfinite(self.array), axis=0)))

    def __getitem__(self, index: Any) -> Array:
        index, axis = (index[1], 1) if isinstance(index, tuple) else (index, 0)
        if not len(index):
            return np.zeros((self.shape[0], 0) if axis else (0, self.shape[1]), self.dtype)
        return to_host(self.take(np.asarray(index), axis).array)


class DeviceBlock(Block):
    """Rows on a device. Scores stay there if the block `is_resident`, and else come to the host."""

    def __init__(self, values: Any, is_resident: bool) -> None:
        self.xp, self.is_resident = namespace(values), is_resident
        self.values = self.xp.astype(values, self.xp.float64, copy=False)

    def _here(self, values: Any) -> Any:
        return beside(self.values, values)

    def dot(self, coef: Array) -> Any:
        scores = self.values @ self._here(coef)
        return scores if self.is_resident else to_host(scores)

    def transpose_dot(self, residuals: Any) -> Array:
        return to_host(self.values.T @ self._here(residuals))

    def gram(self, weights: Any) -> Array:
        weights = self._here(weights)
        if weights.ndim == 1:
            return self.transpose_dot(self.values * weights[:, None])
        return np.stack([self.gram(weights[:, k]) for k in range(weights.shape[1])], axis=-1)

    def squares(self, weights: Any) -> Array:
        """In runs, because a block may be the whole of X."""
        values, weights = self.values, self._here(weights)
        runs = _runs(values.shape[0], _most_entries(values.shape) // values.shape[1])
        return to_host(sum((values[k, :] * values[k, :]).T @ weights[k, ...] for k in runs))

    def kernel(self, column_weights: Array) -> Array:
        return to_host((self.values * self._here(column_weights)) @ self.values.T)

    def toarray(self) -> Array:
        return to_host(self.values)

    def scaled(self, scaling: Scaling) -> Block:
        xp, values = self.xp, self.values
        if scaling.can_be_deferred_on(values):
            return ScaledBlock(self, scaling)
        centred = replace(scaling, center=np.zeros_like(scaling.center))
        if centred.can_be_deferred_on(values):  # one copy, in place of the four below
            center = np.zeros(values.shape[1])
            center[scaling.kept] = scaling.center
            return ScaledBlock(DeviceBlock(values - self._here(center), self.is_resident), centred)
        kept = xp.take(values, self._here(scaling.kept), axis=1)
        values = (kept - self._here(scaling.center)) / self._here(scaling.scale)
        if scaling.ones:
            values = xp.concat([xp.ones_like(self.values[:, :1]), values], axis=1)
        if scaling.mixed is not None:
            mixing = np.eye(scaling.width)
            mixing[np.ix_(scaling.mixed, scaling.mixed)] = scaling.mixing
            values = values @ self._here(mixing)
        return DeviceBlock(values, self.is_resident)


class DeviceDesign(DistantDesign):
    """Portable work on remote vectors runs on the device. Other work gets scores on the host."""

    def block(self, rows: slice = slice(None), is_resident: bool = False) -> Block:
        raw = DeviceBlock(self.values.array[rows, :], is_resident)
        return raw if self.scaling is None else raw.scaled(self.scaling)

    def _blocks(self, width: int, is_resident: bool) -> list[slice]:
        values, scaling = self.values, self.scaling
        n_rows, held = values.shape
        is_read_in_place = scaling is None or scaling.can_be_deferred_on(values)
        if is_resident and is_read_in_place and values.dtype == np.float64:
            held = min(held, VECTORS_A_SCORE * width)
        entries = _most_entries(values.shape) if is_resident else DEVICE_ENTRIES
        return _runs(n_rows, entries // max(width, held))

    def reduce(
        self,
        work: Callable[..., Sequence[Any]],
        *by_row: Any,
        width: int = 1,
        portable: bool = False,
    ) -> list[Any]:
        is_resident = portable and any(map(is_remote, by_row))
        whole = [each.home.reach(each, is_resident) if is_remote(each) else each for each in by_row]

        def on_block(rows: slice) -> list[Any]:
            index = (rows, ...) if is_resident else rows
            pieces = (None if each is None else each[index] for each in whole)
            return list(map(to_host, work(self.block(rows, is_resident), *pieces)))

        return reduce(add_lists, map(on_block, self._blocks(width, is_resident)))

    def _is_one_block(self, width: int) -> bool:
        return False

    def kernel(self, column_weights: Array) -> Array:
        return self.block().kernel(column_weights)

    def rows(self, index: Array) -> Design:
        """A working set, on the host unless it is a large part of a large X."""
        if len(index) * self.values.shape[1] > _most_entries(self.values.shape):
            return Design(self.values.take(index), self.scaling)
        return Design(self.values[index], self.scaling)
