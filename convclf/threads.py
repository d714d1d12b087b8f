"""Parallelism over row blocks, with BLAS held to one thread.

NumPy and SciPy each ship an OpenBLAS, and their spinning pools slow each other several times over.
So a solve runs BLAS on one thread and spreads blocks of rows over threads of its own.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders = 0
_original_threads: list[int] = []
_local = threading.local()


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """The setting is the whole process's, so the last of several concurrent users restores it."""
    global _holders
    with _lock:
        if _holders == 0:
            _original_threads[:] = [library.get_num_threads() for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                for library, count in zip(_blas_libraries(), _original_threads, strict=True):
                    library.set_num_threads(count)


@contextmanager
def one_thread() -> Iterator[None]:
    """For work that someone else's threads already run in parallel."""
    was_worker, _local.in_worker = getattr(_local, "in_worker", False), True
    try:
        with serial_blas():
            yield
    finally:
        _local.in_worker = was_worker


def worker_count() -> int:
    """As many threads as the user allows BLAS; one inside a worker, so that nesting is safe."""
    if getattr(_local, "in_worker", False):
        return 1
    with serial_blas():
        return max(_original_threads or [os.cpu_count() or 1])


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(
        os.cpu_count(), "convclf", initializer=lambda: setattr(_local, "in_worker", True)
    )


def map_shares(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> list[Result]:
    """Cut `items` into one run for each thread, and return what `work` makes of each, in order."""
    count = min(worker_count(), len(items))
    context = copy_context()  # which holds NumPy's error state

    def run(share: int) -> Result:
        own = items[share * len(items) // count : (share + 1) * len(items) // count]
        return context.copy().run(work, own)

    with serial_blas():
        return [work(items)] if count <= 1 else list(_pool(os.getpid()).map(run, range(count)))
