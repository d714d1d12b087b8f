"""Racing our call against its peers, each at the loosest setting that is accurate enough.

Only the fastest accurate peer is reported, so no time goes on one that can no longer be it: a peer
that has fallen clearly behind is not tightened or repeated, and a very slow one is stopped.
"""

import math
import signal
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

EQUAL_ACCURACY = 1e-6
REPEAT_FOR = 0.25  # seconds
# A peer in another process spends up to this long starting and reading its input, untimed.
LAUNCH_SECONDS = 6.0


class Timed(NamedTuple):
    """Returned by a peer that runs in another process, and so times itself."""

    answer: Any
    seconds: float


class Repeated(Timed):
    """The same, where that process has already taken the best of several runs."""


@dataclass
class Peer:
    """`run(setting)` is tried with each of `settings`, loosest first. `read` is not timed."""

    name: str
    run: Callable[[Any], Any]
    settings: Sequence[Any] = (None,)
    read: Callable[[Any], Any] = lambda answer: answer
    uses_blas: bool = True


@dataclass
class Race:
    """`score` maps an answer to a number or array to minimise, such as the objective."""

    shape: str
    ours: Callable[[], Any]
    peers: Sequence[Peer]
    score: Callable[[Any], Any]
    data_bytes: int = 0
    read: Callable[[Any], Any] = lambda answer: answer


@dataclass
class Workload:
    name: str
    target: float
    build: Callable[[float, int], Race]  # from a multiple of the usual rows, and a seed


WORKLOADS: list[Workload] = []


def workload(name: str, target: float = 2.0):
    def register(build):
        WORKLOADS.append(Workload(name, target, build))
        return build

    return register


@dataclass
class Result:
    name: str
    seconds: float
    score: Any
    error: float = math.nan


class TooSlow(BaseException):
    """Not an Exception, so that the call being stopped does not swallow it."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises TooSlow, which also ends a child process. Compiled code first runs to its return."""

    def stop(*_: Any) -> None:
        raise TooSlow

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds if seconds < math.inf else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def once(call: Callable[[], Any]) -> Timed:
    started = time.perf_counter()
    answer = call()
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - started)


def fastest(call: Callable[[], Any], so_far: float, at_least: int = 2) -> float:
    """The best of a run that took `so_far` and its repeats. Over two seconds, noise is small."""
    # By the clock, since a peer in another process takes longer to run than it reports.
    until, count = time.perf_counter() + REPEAT_FOR, 0
    while so_far < 2 and count < 500 and (count < at_least or time.perf_counter() < until):
        so_far, count = min(so_far, once(call).seconds), count + 1
    return so_far


def _excess(score: Any, best: Any) -> float:
    return float(np.max((score - best) / np.maximum(np.abs(best), 1e-300)))


def _time_ours(race: Race) -> tuple[Result, float]:
    first = once(race.ours).seconds  # compiles, if anything needs to
    answer, seconds = once(race.ours)
    seconds = fastest(race.ours, min(first, seconds), at_least=1)
    result = Result("convclf", seconds, np.asarray(race.score(race.read(answer))))
    tracemalloc.start()
    race.ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def _time_peer(race: Race, peer: Peer, best: Any, to_beat: float) -> Result:
    """At its first setting that comes near the score `best`, or that is well over `to_beat`."""
    lost = 1.3 * to_beat + 0.2  # allows for noise, and for a first call's imports
    for number, setting in enumerate(peer.settings, start=1):
        call = partial(peer.run, setting)
        # A peer that uses BLAS may yet win on one thread, so it is never stopped.
        with time_limit(math.inf if peer.uses_blas else lost + LAUNCH_SECONDS):
            answer, seconds = timed = once(call)
        score = np.asarray(race.score(peer.read(answer)))
        is_last = number == len(peer.settings) or _excess(score, best) <= EQUAL_ACCURACY
        single = math.inf
        if peer.uses_blas and (is_last or seconds > lost):
            with threadpool_limits(1):
                single = once(call).seconds
        # A tighter setting is only slower.
        if is_last or min(seconds, single) > lost:
            break
    if min(seconds, single) <= lost and not isinstance(timed, Repeated):
        seconds = fastest(call, seconds, 1 if peer.uses_blas else 2)
        if single < 1.3 * seconds + 0.01:
            with threadpool_limits(1):
                single = fastest(call, single, 1)
    return Result(peer.name, min(seconds, single), score)


def run_race(
    race: Race, favourite: str = "", every_peer: bool = False
) -> tuple[Result, list[Result], float]:
    """Our result, the peers' with the one to beat first, and our added peak memory in bytes.

    The peer named `favourite` runs first, so that the others can drop out early. With `every_peer`
    none drops out.
    """
    ours, peak = _time_ours(race)
    results: list[Result] = []
    best = ours.score
    with warnings.catch_warnings(action="ignore"):
        for peer in sorted(race.peers, key=lambda peer: peer.name != favourite):
            accurate = [r.seconds for r in results if _excess(r.score, best) <= EQUAL_ACCURACY]
            to_beat = math.inf if every_peer else min(accurate, default=math.inf)
            with suppress(TooSlow):
                results.append(_time_peer(race, peer, best, to_beat))
                best = np.fmin(best, results[-1].score)
    for result in ours, *results:
        result.error = _excess(result.score, best)
    results.sort(key=lambda result: (not result.error <= EQUAL_ACCURACY, result.seconds))
    return ours, results, peak
