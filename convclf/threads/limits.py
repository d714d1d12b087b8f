"""The user's limits on threads: reading them, holding BLAS to one, and putting them back.

OpenBLAS, BLIS and FlexiBLAS have one count of threads for the process, which the last of several
concurrent solves restores. MKL, OpenMP and OpenBLAS on OpenMP have a count for each calling thread.
Accelerate has none that threadpoolctl can see.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

LIMIT_VARIABLES = (
    "VECLIB_MAXIMUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)


class _Library(NamedTuple):
    get_count: Callable[[], int]
    set_count: Callable[[int], Any]
    is_per_thread: bool
    is_mkl: bool = False


Limits = list[tuple[_Library, int]]


class _ThreadState(threading.local):
    allowed: int | None = None  # inside `serial_blas`, the user's limit, or 0 if no BLAS has one


_local = _ThreadState()
_lock = threading.Lock()
_holders: set[int] = set()  # the threads inside `serial_blas`
_process_counts: dict[int, int] = {}  # the counts to restore, by position in `_blas_libraries`


@cache
def _blas_libraries() -> list[_Library]:
    """Those with a count for each thread come first, since FlexiBLAS would also set theirs."""
    found = []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        is_mkl, is_openblas = library.internal_api == "mkl", library.internal_api == "openblas"
        is_per_thread = is_mkl or (is_openblas and library.threading_layer == "openmp")
        set_count = library.set_num_threads
        if is_openblas and not is_per_thread:
            # threadpoolctl obeys only the first thread that sets this count, for as long as that
            # thread lives. OpenBLAS's own function works from any thread, and claims nothing.
            getter = next(name for name in library.check_symbols if hasattr(library.dynlib, name))
            set_count = getattr(library.dynlib, getter.replace("_get_", "_set_"))
        found.append(_Library(library.get_num_threads, set_count, is_per_thread, is_mkl))
    return sorted(found, key=lambda blas: not blas.is_per_thread)


@lru_cache(maxsize=1)
def _openmp_runtimes(n_modules: int) -> list[_Library]:
    """Keyed by the number of modules, since an import of scikit-learn, say, loads a runtime."""
    return [  # Microsoft's has one count for the process
        _Library(runtime.get_num_threads, runtime.set_num_threads, runtime.prefix != "vcomp")
        for runtime in ThreadpoolController().select(user_api="openmp").lib_controllers
    ]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. A count that the user changes meanwhile is left as they set it."""
    if _local.allowed is not None:
        yield
        return
    libraries, thread = _blas_libraries(), threading.get_ident()
    thread_counts: Limits = []
    try:
        allowed, is_serial = 0, True
        with _lock:
            _holders.add(thread)
            for position, blas in enumerate(libraries):
                count = blas.get_count()
                if position in _process_counts:
                    is_serial &= count == 1
                    count = _process_counts[position]
                elif count > 1:
                    if blas.is_per_thread:
                        thread_counts.append((blas, count))
                    else:
                        _process_counts[position] = count
                    blas.set_count(1)
                allowed = max(allowed, count)
        # Under a limit set during another thread's fit, BLAS's own threads are all there may be.
        _local.allowed = allowed if is_serial else 1
        yield
    finally:
        _local.allowed = None
        with _lock:
            _holders.discard(thread)
            if not _holders:
                for position, count in _process_counts.items():
                    if libraries[position].get_count() == 1:
                        libraries[position].set_count(count)
                _process_counts.clear()
        for blas, count in thread_counts:
            if blas.is_mkl:
                blas.set_count(0)  # drops the thread's own count, which would mask the process's
            if blas.get_count() != count:
                blas.set_count(count)


def worker_limits(n_workers: int) -> Limits:
    """What a worker would not inherit: its part of this thread's OpenMP limit, and serial BLAS."""
    runtimes = _openmp_runtimes(len(sys.modules))
    limits = [(runtime, max(runtime.get_count() // n_workers, 1)) for runtime in runtimes]
    limits += [(blas, 1) for blas in _blas_libraries()]
    return [(library, limit) for library, limit in limits if library.is_per_thread]


@contextmanager
def as_worker(limits: Limits) -> Iterator[None]:
    """The counts of the process must be held already, by this thread or the one it works for."""
    allowed = _local.allowed
    thread_counts: Limits = []
    try:
        _local.allowed = 1
        for library, limit in limits:
            if (count := library.get_count()) != limit:
                thread_counts.append((library, count))
                library.set_count(limit)
        yield
    finally:
        _local.allowed = allowed
        for library, count in thread_counts:
            library.set_count(count)


@contextmanager
def one_thread() -> Iterator[None]:
    """For work that someone else's threads already run in parallel."""
    with serial_blas(), as_worker(worker_limits(sys.maxsize)):
        yield


def worker_count() -> int:
    """As many threads as the user allows BLAS; one inside a worker, so that nesting is safe."""
    with serial_blas():
        return _local.allowed or _limit_without_blas()


def _limit_without_blas() -> int:
    """Where threadpoolctl finds no BLAS, its limits reach OpenMP alone."""
    limits = [runtime.get_count() for runtime in _openmp_runtimes(len(sys.modules))]
    for name in LIMIT_VARIABLES:
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[name].split(",")[0]))  # OpenMP's may list nested levels
    return min(limit for limit in [os.cpu_count() or 1, *limits] if limit > 0)


def _forget_other_threads() -> None:
    """A forked child inherits the lock and BLAS's count, but only the forking thread."""
    global _lock
    _lock = threading.Lock()
    _holders.intersection_update({threading.get_ident()})
    if _process_counts:
        with serial_blas():  # whose last holder restores them
            pass


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_other_threads)
