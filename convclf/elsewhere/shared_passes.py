"""Many solves on the same partitions, which read them once for each round of steps.

Each solve runs in a thread of its own, and waits whenever it asks for a pass. Once all are waiting,
one pass answers them together. So a path takes about as many passes as its slowest lambda.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..threads import one_thread

Fold = Callable[[Callable[[Any], Any], Callable[[Any, Any], Any]], Any]

_local = threading.local()


class Request(NamedTuple):
    work: Callable[[Any], Any]
    combine: Callable[[Any, Any], Any]
    answer: Future[Any]


def shared_or(fold: Fold) -> Fold:
    """The way in which this thread takes a pass."""
    requests = getattr(_local, "requests", None)

    def wait(work: Any, combine: Any) -> Any:
        requests.put(request := Request(work, combine, Future()))  # type: ignore[union-attr]
        return request.answer.result()

    return fold if requests is None else wait


def run_together(fold: Fold, solves: Sequence[Callable[[], Any]]) -> list[Any]:
    requests: SimpleQueue[Request | None] = SimpleQueue()

    def run(solve: Callable[[], Any], result: Future[Any]) -> None:
        _local.requests = requests
        try:
            with one_thread():
                result.set_result(solve())
        except BaseException as error:
            result.set_exception(error)
        finally:
            requests.put(None)

    # Threads of their own, since an executor refuses work once the main thread has ended.
    results: list[Future[Any]] = [Future() for _ in solves]
    threads = [
        threading.Thread(target=copy_context().run, args=(run, *job))
        for job in zip(solves, results, strict=True)
    ]
    for thread in threads:
        thread.start()
    waiting: list[Request] = []
    n_running, failure = len(solves), None
    while n_running:
        try:
            if len(waiting) == n_running and failure is None:
                _answer(fold, waiting)
            elif (request := requests.get()) is None:
                n_running -= 1
            else:
                waiting.append(request)
        except BaseException as error:  # Ctrl-C too: no thread may be left waiting
            failure = error
        while failure is not None and waiting:
            waiting.pop().answer.set_exception(failure)
    for thread in threads:
        thread.join()
    if failure is not None:
        raise failure
    return [result.result() for result in results]


def _answer(fold: Fold, waiting: list[Request]) -> None:
    works, combines = [each.work for each in waiting], [each.combine for each in waiting]
    answers = fold(
        lambda part: [work(part) for work in works],
        lambda *pair: [combine(*each) for combine, *each in zip(combines, *pair, strict=True)],
    )
    while waiting:
        waiting.pop().answer.set_result(answers.pop())
