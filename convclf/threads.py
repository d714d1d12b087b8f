"""Parallelism over row blocks, with BLAS held to one thread.

NumPy and SciPy each ship an OpenBLAS, and their spinning pools slow each other several times over.
So a solve runs BLAS on one thread and spreads blocks of rows over threads of its own.

OpenBLAS, BLIS and FlexiBLAS have one count of threads for the process, which the last of several
concurrent solves restores. MKL, OpenMP and OpenBLAS on OpenMP have a count for each calling thread.
Accelerate has none that threadpoolctl can see.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, lru_cache, partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Python runs a signal's handler only once a wait ends. A signal does not end a wait that begins
# just after it, nor any wait once a library, as Polars does, installs its handler with SA_RESTART.
LONGEST_WAIT_SECONDS = 0.02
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


def _worker_limits(n_workers: int) -> Limits:
    """What a worker would not inherit: its part of this thread's OpenMP limit, and serial BLAS."""
    runtimes = _openmp_runtimes(len(sys.modules))
    limits = [(runtime, max(runtime.get_count() // n_workers, 1)) for runtime in runtimes]
    limits += [(blas, 1) for blas in _blas_libraries()]
    return [(library, limit) for library, limit in limits if library.is_per_thread]


@contextmanager
def _as_worker(limits: Limits) -> Iterator[None]:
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
    with serial_blas(), _as_worker(_worker_limits(sys.maxsize)):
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


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "convclf")


def _forget_other_threads() -> None:
    """A forked child inherits the pool, the lock and BLAS's count, but only the forking thread."""
    global _lock
    _lock = threading.Lock()
    _pool.cache_clear()
    _holders.intersection_update({threading.get_ident()})
    if _process_counts:
        with serial_blas():  # whose last holder restores them
            pass


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_other_threads)


def map_shares(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], *, is_long: bool = False
) -> list[Result]:
    """Cut `items` into one run for each thread, and return what `work` makes of each, in order.

    The caller takes any run that the pool does not, because it is busy or because the main thread
    has ended. It takes one at once unless the work `is_long`, when it stays free to see Ctrl-C.
    """
    with serial_blas():
        count = min(worker_count(), len(items)) if len(items) > 1 else 1
        if count == 1:
            return [work(items)]
        waiting: deque[tuple[int, Callable[[], Any]]] = deque()
        for share in range(count):
            own = items[share * len(items) // count : (share + 1) * len(items) // count]
            waiting.append((share, partial(copy_context().run, work, own)))  # NumPy's error state
        finished: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()
        serve = partial(_serve, waiting, finished, _worker_limits(count))
        outcomes: dict[int, tuple[Any, BaseException | None]] = {}
        try:
            with suppress(RuntimeError):  # the interpreter is shutting down, or has no more threads
                for _ in range(count if is_long else count - 1):
                    _pool().submit(serve, BaseException)
            if not is_long:
                serve(Exception)
            while len(outcomes) < count:
                try:
                    share, result, error = finished.get(timeout=LONGEST_WAIT_SECONDS)
                    outcomes[share] = result, error
                    continue
                except Empty:
                    pass
                serve(Exception)  # outside the handler, whose Empty would be its errors' context
        finally:
            waiting.clear()
    for share in range(count):
        if (error := outcomes[share][1]) is not None:
            raise error
    return [outcomes[share][0] for share in range(count)]


def _serve(
    waiting: deque[tuple[int, Callable[[], Any]]],
    finished: SimpleQueue[tuple[int, Any, BaseException | None]],
    limits: Limits,
    reported: type[BaseException],
) -> None:
    """Run what is waiting. Errors of the `reported` kind go to `finished`; others are raised."""
    while True:
        try:
            share, run = waiting.popleft()
        except IndexError:
            return
        try:
            with _as_worker(limits):
                result = run()
        except reported as error:
            finished.put((share, None, error))
        else:
            finished.put((share, result, None))
