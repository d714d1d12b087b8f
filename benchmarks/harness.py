"""Racing our call against its peers, each at the loosest setting that is accurate enough."""

import math
import time
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

EQUAL_ACCURACY = 1e-6


class Timed(NamedTuple):
    """Returned by a peer that runs in another process, and so times itself."""

    answer: Any
    seconds: float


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


def _once(call: Callable[[], Any]) -> Timed:
    started = time.perf_counter()
    answer = call()
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - started)


def _fastest(call: Callable[[], Any], so_far: float) -> float:
    """The best of as many runs as fit in about a second, and of at least three."""
    count = int(np.clip(1 / so_far, 2, 500))
    return min(so_far, *(_once(call).seconds for _ in range(count)))


def _excess(score: Any, best: Any) -> float:
    return float(np.max((score - best) / np.maximum(np.abs(best), 1e-300)))


def run_race(race: Race) -> tuple[Result, list[Result], float]:
    """Our result, the peers' with the one to beat first, and our added peak memory in bytes."""
    race.ours()  # compiles, if anything needs to
    answer, seconds = _once(race.ours)
    ours = Result(
        "convclf", _fastest(race.ours, seconds), np.asarray(race.score(race.read(answer)))
    )
    tracemalloc.start()
    race.ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    results, best = [], ours.score
    with warnings.catch_warnings(action="ignore"):
        for peer in race.peers:
            quickest = min(
                (r.seconds for r in results if r.error <= EQUAL_ACCURACY), default=np.inf
            )
            for setting in peer.settings:
                answer, seconds = _once(call := lambda p=peer, s=setting: p.run(s))
                score = np.asarray(race.score(peer.read(answer)))
                best = np.fmin(best, score)
                # A tighter setting is only slower, so a peer that has already lost can stop.
                if _excess(score, best) <= EQUAL_ACCURACY or seconds > 3 * quickest + 1:
                    break
            if seconds < min(3 * quickest + 1, 5):
                seconds = _fastest(call, seconds) if seconds < 2 else seconds
                if peer.uses_blas:
                    with threadpool_limits(1):
                        single = _once(call).seconds
                        seconds = min(seconds, _fastest(call, single) if single < 1 else single)
            results.append(Result(peer.name, seconds, score, _excess(score, best)))
    for result in ours, *results:
        result.error = _excess(result.score, best)
    results.sort(key=lambda result: (not result.error <= EQUAL_ACCURACY, result.seconds))
    return ours, results, peak
