"""Spreading items over a pool of threads."""

import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from .limits import Limits, as_worker, serial_blas, worker_count, worker_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# Python runs a signal's handler only once a wait ends. A signal does not end a wait that begins
# just after it, nor any wait once a library, as Polars does, installs its handler with SA_RESTART.
LONGEST_WAIT_SECONDS = 0.02


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "convclf")


if sys.platform != "win32":  # a forked child has none of the pool's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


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
        serve = partial(_serve, waiting, finished, worker_limits(count))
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
            with as_worker(limits):
                result = run()
        except reported as error:
            finished.put((share, None, error))
        else:
            finished.put((share, result, None))
