"""Dask collections as aligned partitions, and one pass over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from dask.task_spec import TaskRef

from ..columns import listing
from ..design.frames import as_pandas
from ..design.row_order import refuse_pairing, shuffles
from ..design.stacking import stack, take
from ..namespaces import is_dask
from ..progress_bars import progress_bar
from ..responses import as_rows
from ..threads import one_thread

FAN_IN = 8
LARGE = 1_000_000  # entries, whose products outlast the scheduling of their task


def _pack(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _is_by_row(value: Any) -> bool:
    return is_dask(value) or np.ndim(value) > 0


def partitions(X: Any, given: dict[Any, Any]) -> tuple[list[Any], dict[Any, Any]]:
    """For each partition a delayed (X, its share of `given`), and those that have no rows."""
    if isinstance(X, da.Array) and X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}. Reshape it.")
    given = {name: as_pandas(value, name) for name, value in given.items()}
    by_row = {name: value for name, value in given.items() if _is_by_row(value)}
    reorderings = shuffles(X) if by_row else frozenset()
    for name, value in by_row.items():
        if shuffles(value) != reorderings:
            refuse_pairing(name)
    # Dask's optimiser would give each collection a shuffle of its own, of only its own columns.
    optimize = not reorderings
    frames = {name: value for name, value in by_row.items() if _seem_cut_alike(X, value)}
    # Dask would merge partitions of some of them and not of others, and then drop the rest.
    with dask.config.set({"optimization.tune.active": False}):
        packed = _blocks(X, list(frames.values()), optimize)
        others = {name: value for name, value in by_row.items() if name not in frames}
        cut = [_cut_like(X, packed, value, name, optimize) for name, value in others.items()]
    columns = X.columns if _is_frame(X) and X.ndim == 2 else None
    assemble = dask.delayed(partial(_assemble, columns, [*frames, *others]))
    parts = [assemble(*pieces) for pieces in zip(packed, *cut, strict=True)]
    return parts, {name: value for name, value in given.items() if name not in by_row}


def _assemble(columns: Any, names: list[Any], own: tuple[Any, ...], *more: Any) -> tuple[Any, Any]:
    """Dask checks neither that a partition has the frame's columns in order, nor its length."""
    X, given = own[0], dict(zip(names, [*own[1:], *more], strict=True))
    if columns is not None and not X.columns.equals(columns):
        if len(odd := columns.symmetric_difference(X.columns, sort=False)):
            raise ValueError(f"Some partitions of X have the columns {listing(odd)}, but not all.")
        X = X[columns]
    for name, values in zip(names, own[1:], strict=False):
        if len(values) != len(X):
            raise ValueError(
                f"A partition of X has {len(X):,} rows, but that of {name} has {len(values):,}. "
                "Take both from one frame, or pair them by position with .to_dask_array()."
            )
    return X, given


def is_in_memory(X: Any) -> bool:
    """Whether X is an array of large chunks that are held, so that a pass is only arithmetic."""
    if not isinstance(X, da.Array) or X.numblocks[1] > 1 or not X.size >= LARGE * X.npartitions:
        return False
    return all(isinstance(each, np.ndarray | TaskRef) for each in X.dask.values())


def only_columns(X: Any, names: Iterable[Any]) -> Any:
    """So that Parquet reads no others. A name that X lacks is left for the readers to report."""
    wanted = set(names)
    if not (_is_frame(X) and X.ndim == 2 and wanted and wanted < set(X.columns)):
        return X
    return X[[name for name in X.columns if name in wanted]]


def _seem_cut_alike(X: Any, value: Any) -> bool:
    if not (_is_frame(X) and _is_frame(value) and value.npartitions == X.npartitions):
        return False
    return not (X.known_divisions and value.known_divisions) or X.divisions == value.divisions


def _is_frame(value: Any) -> bool:
    return is_dask(value) and hasattr(value, "divisions")


def _row_blocks(array: Any, optimize: bool) -> list[Any]:
    whole_rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return list(whole_rows.to_delayed(optimize).ravel())


def _blocks(X: Any, frames: list[Any], optimize: bool) -> list[Any]:
    """Frames go through one expression, so that a file is read once, and only for their columns."""
    if not _is_frame(X):
        return [dask.delayed(_pack)(block) for block in _row_blocks(X, optimize)]
    options = dict.fromkeys(["enforce_metadata", "align_dataframes", "transform_divisions"], False)
    packed = X.map_partitions(_pack, *frames, meta=pd.Series(dtype=object), **options)
    return list(packed.to_delayed(optimize))


def _cut_like(X: Any, packed: list[Any], value: Any, name: str, optimize: bool) -> list[Any]:
    """`value` in the partitions of X, paired by position."""
    lengths = X.chunks[0] if isinstance(X, da.Array) else (np.nan,)
    if np.isnan(lengths).any():
        lengths = dask.compute(*(dask.delayed(lambda own: own[0].shape[0])(p) for p in packed))
    if _is_frame(value):
        pieces = value.to_delayed(optimize)
        sizes = dask.compute(*map(dask.delayed(len), pieces))
    elif is_dask(value):
        value = value[:].compute_chunk_sizes() if np.isnan(value.shape[0]) else value
        pieces, sizes = _row_blocks(value, optimize), value.chunks[0]
    else:
        if not isinstance(value, pd.Series | pd.DataFrame):  # whose index is checked later
            value = as_rows(value, len(value), name, matrix=True)
        pieces, sizes = None, (len(value),)
    if sum(sizes) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths):,} rows but {name} has {sum(sizes):,}: inconsistent numbers of "
            "samples. Give one value for each row."
        )
    ends, edges = np.cumsum([0, *lengths]), np.cumsum([0, *sizes])
    if pieces is None:
        return [_slice([value], *ends[k : k + 2]) for k in range(len(lengths))]
    firsts = np.minimum(edges.searchsorted(ends[:-1], "right") - 1, len(pieces) - 1)
    lasts = np.maximum(edges.searchsorted(ends[1:]), firsts + 1)
    return [
        dask.delayed(_slice)(pieces[first:last], *(ends[k : k + 2] - edges[first]))
        for k, (first, last) in enumerate(zip(firsts, lasts, strict=True))
    ]


def _slice(pieces: list[Any], start: int, stop: int) -> Any:
    return take(stack(pieces), slice(start, stop))


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise ValueError(f"In partition {number}, whose rows count from 0: {error}") from None


def in_pairs(combine: Callable[[Any, Any], Any]) -> Callable[[list[Any]], Any]:
    return partial(reduce, combine)


class Job:
    """What a worker does with each partition, and with a list of results to make one of them.

    Dask's threads are all the parallelism there is.
    """

    def __init__(self, work: Callable[[Any, int], Any], combine: Any = None) -> None:
        self.work, self.combine, self.float_errors = work, combine, np.geterr()

    def __getstate__(self) -> bytes:
        """Work is closures, and a lazy result that holds them may meet the ordinary pickle."""
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def run(self, partition: Any, number: int) -> Any:
        with one_thread(), np.errstate(**self.float_errors), naming_partition(number):
            return self.work(partition, number)

    def merge(self, *results: Any) -> Any:
        """None is the result of a partition with no rows."""
        present = [result for result in results if result is not None]
        with np.errstate(**self.float_errors):
            return self.combine(present) if present else None


def tasks(parts: Sequence[Any], job: Job) -> tuple[Any, list[Any]]:
    """The job, as one node that is sent once, and its result on each partition."""
    node, run = dask.delayed(job, traverse=False), dask.delayed(Job.run)
    return node, [run(node, part, number) for number, part in enumerate(parts)]


def run_pass(parts: Sequence[Any], job: Job, description: str) -> Any:
    """The results are combined on the workers, in a tree, so that only one comes back."""
    node, leaves = tasks(parts, job)
    level, merge = leaves, dask.delayed(Job.merge)
    while len(level) > 1:
        level = [merge(node, *level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
    with progress_bar(len(leaves), description, "partition") as bar:
        return level[0].compute() if bar.disable else _compute_watched(level[0], leaves, bar)


def _compute_watched(root: Any, leaves: list[Any], bar: Any) -> Any:
    client: Any = getattr(dask.base.get_scheduler(collections=[root]), "__self__", None)
    if client is None:
        keys = {leaf.key for leaf in leaves}
        watch = Callback(posttask=lambda key, *_: key in keys and bar.update())
        return root.compute(callbacks=[watch._callback])
    from dask.distributed import as_completed

    # Markers, since futures of the results themselves would keep them all in memory.
    result, *markers = client.compute([root, *map(dask.delayed(callable), leaves)])
    try:
        for marker in as_completed(markers):
            if marker.status != "finished":
                break
            bar.update()
        return result.result()
    finally:  # after an error or Ctrl-C, whose traceback would keep the rest of the pass running
        for future in result, *markers:
            future.release()
