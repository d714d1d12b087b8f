"""Long work in parallel: a bar where a person is watching, and a clean stop on Ctrl-C."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from sklearn import config_context, get_config

from .progress_bars import progress_bar
from .threads import map_shares, serial_blas, worker_count

Item = TypeVar("Item")
Step = TypeVar("Step")


def run_with_progress(
    work: Callable[[Item], Iterable[Step]],
    items: Sequence[Item],
    n_steps: int,
    description: str,
    *,
    in_parallel: bool = True,
) -> list[list[Step]]:
    """The `n_steps` steps that `work` yields for each item. Threads take items as they fall free.

    After an error or Ctrl-C no further step begins, and those under way end before it is raised.
    """
    if not items:
        return []
    results: list[list[Step]] = [[] for _ in items]
    waiting, stop, config = iter(range(len(items))), threading.Event(), get_config()
    busy = [threading.Lock() for _ in range(min(worker_count() if in_parallel else 1, len(items)))]
    shared = threading.Lock()

    def next_position() -> int | None:
        with shared:
            return None if stop.is_set() else next(waiting, None)

    def serve(share: Sequence[Any]) -> None:
        # scikit-learn keeps its settings by thread.
        with share[0], config_context(**config):
            try:
                for position in iter(next_position, None):
                    for step in work(items[position]):
                        results[position].append(step)
                        with shared:
                            bar.update()
                        if stop.is_set():
                            return
            except BaseException:
                stop.set()
                raise

    with serial_blas(), progress_bar(len(items) * n_steps, description) as bar:
        try:
            map_shares(serve, busy, is_long=True)
        finally:
            stop.set()
            for lock in busy:
                lock.acquire()
                lock.release()
    return results
