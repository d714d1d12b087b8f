"""The searches over subsets: forward, backward, and exact by branch and bound.

Each returns the best subset that it saw of every size. Subsets of one size are compared by the
criterion, which is by deviance unless factors give them different ranks. Ties go to earlier terms.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .subset_kernel import TIE, least_squares_search
from .subset_scores import Score, Scorer, Subset, toggled
from .subset_squares import SquaresScorer

# The weights that inclusion probabilities leave out sum to less than this.
NEGLECTED_WEIGHT = 1e-6
MOST_EFFORT = 2e10  # of the least-squares search, roughly in multiplications
MOST_FITS = 50_000
SPARE_WORK = 0.04  # the share of those limits that goes on sizes which were not asked for


class Found(NamedTuple):
    best: dict[int, tuple[Subset, Score]]  # by size
    is_proved: bool = False  # that each is the best of its size
    inclusion: Array | None = None  # by term


def stepwise(scorer: Scorer, forward: bool, last_size: int) -> Found:
    subset = () if forward else scorer.everything
    while (idle := scorer.idle_term(subset)) is not None:
        subset = toggled(subset, idle)
    best = {}
    if len(subset) >= scorer.smallest:
        best[len(subset)] = subset, scorer.score(subset)
    rank, (needing, needed) = scorer.rank(subset) if subset else 0, scorer.margins.T
    present = np.isin(scorer.everything, subset)
    while len(subset) < last_size if forward else len(subset) > max(last_size, scorer.smallest):
        movable = present != forward
        movable[needing[~present[needed]] if forward else needed[present[needing]]] = False
        if not len(terms := np.flatnonzero(movable)):
            break
        deviances, ranks = scorer.steps(subset, terms)
        values = np.where(ranks == rank, np.inf, deviances + scorer.cost * ranks)
        while np.isfinite(lowest := values.min()):
            i = np.flatnonzero(values <= lowest + TIE)[0 if forward else -1]
            moved = toggled(subset, int(terms[i]))
            if not forward or ranks[i] == len(moved) or scorer.idle_term(moved) is None:
                break
            values[i] = np.inf
        else:
            break
        subset, rank, present[terms[i]] = moved, int(ranks[i]), forward
        best[len(subset)] = subset, Score(float(deviances[i]), rank)
    return Found(best)


class Aim(NamedTuple):
    """The best of each size from `fewest` up, or else all within `window` of the best of all."""

    fewest: int = 0
    window: float = 0.0


def exact(scorer: Scorer, largest: int, need: str) -> Found:
    """`need` is "every" size, the "largest" size, the lowest "criterion", or "inclusion".

    Sizes that are not needed are proved too if that takes little work. Where many terms matter
    about equally it does not, although the size that is needed may still be easy.
    """
    search: _Squares | _Likelihood
    if isinstance(scorer, SquaresScorer):
        search = _Squares(scorer, largest)
    else:
        search = _Likelihood(scorer, largest)
    if need in ("largest", "criterion") and search.run(Aim(), SPARE_WORK):
        return Found(search.best, True)
    aims = {
        "every": Aim(),
        "largest": Aim(fewest=largest),
        "criterion": Aim(window=2 * TIE),
        "inclusion": Aim(window=2 * math.log(2 ** len(scorer.terms) / NEGLECTED_WEIGHT)),
    }
    if not search.run(aims[need], 1.0):
        raise ValueError(
            "The exact search reached its limit of work, because very many subsets fit about "
            "equally well. Give a small size, drop columns, or use method='forward' or 'backward'."
        )
    return Found(search.best, need == "every", search.inclusion() if need == "inclusion" else None)


class _Squares:
    """The arrays of the compiled search. A second run starts from the subsets of the first."""

    def __init__(self, scorer: SquaresScorer, largest: int) -> None:
        self.scorer, n_terms = scorer, len(scorer.terms)
        self.criteria, self.weights = np.full(largest + 1, np.inf), np.zeros(n_terms + 1)
        self.members = np.zeros((largest + 1, n_terms), dtype=bool)
        if not scorer.smallest:
            self.criteria[0], self.weights[-1] = scorer.score(()).deviance - scorer.constant, 1.0

    def run(self, aim: Aim, work: float) -> bool:
        scorer = self.scorer
        root, response, unexplained = scorer.data
        lines = np.ascontiguousarray(np.hstack([root[:, np.concatenate(scorer.terms)], response]).T)
        starts, margins = np.cumsum([0, *scorer.widths]), np.ascontiguousarray(scorer.margins)
        numbers = unexplained, scorer.least_residual, scorer.negligible, scorer.scale, scorer.cost
        return least_squares_search(
            *(lines, starts, margins, *map(float, numbers), *aim, work * MOST_EFFORT),
            *(self.criteria, self.members, self.weights),
            steps=2.0 ** min(len(scorer.terms), 30) * lines.size,
        )

    @property
    def best(self) -> dict[int, tuple[Subset, Score]]:
        scorer, best = self.scorer, {}
        for size in np.flatnonzero(np.isfinite(self.criteria)).tolist():
            subset = tuple(np.flatnonzero(self.members[size]).tolist())
            rank = scorer.rank(subset)
            deviance = self.criteria[size] - scorer.cost * rank + scorer.constant
            best[size] = subset, Score(deviance, rank)
        return best

    def inclusion(self) -> Array:
        return self.weights[:-1] / self.weights[-1]


class _Likelihood:
    """A node is some fixed terms and some free ones; no subset of it has a lower deviance."""

    def __init__(self, scorer: Scorer, largest: int) -> None:
        self.scorer, self.largest = scorer, largest
        self.best: dict[int, tuple[Subset, Score]] = {}
        self.criteria = [math.inf] * (largest + 1)
        self.seen: dict[Subset, float] = {}
        # A forward pass gives good subsets to beat, and an order with the most useful terms first.
        self.order: list[int] = []
        for subset, _ in stepwise(scorer, True, largest).best.values():
            self._deviance(subset, None)
            self.order += [term for term in subset if term not in self.order]
        self.order += [term for term in scorer.everything if term not in self.order]

    def run(self, aim: Aim, work: float) -> bool:
        self.aim, self.most_fits = aim, work * MOST_FITS
        self._visit([], self.order, self.scorer.floor, None)
        return len(self.seen) <= self.most_fits

    def inclusion(self) -> Array:
        lowest, totals = min(self.criteria), np.zeros(len(self.order) + 1)
        for subset, value in self.seen.items():
            totals[[*subset, -1]] += math.exp((lowest - value) / 2)
        return totals[:-1] / totals[-1]

    def _deviance(self, terms: Iterable[int], near: Subset | None) -> float:
        """Fit a subset, and record it."""
        scorer, subset = self.scorer, tuple(sorted(terms))
        if (size := len(subset)) < scorer.smallest:
            return math.inf
        score = scorer.score(subset, near)
        is_valid = size <= self.largest and scorer.is_valid(subset)
        value = self.seen[subset] = (
            score.deviance + scorer.cost * score.rank if is_valid else np.inf
        )
        if is_valid:
            is_earlier = size in self.best and subset[::-1] < self.best[size][0][::-1]
            if value < self.criteria[size] + (TIE if is_earlier else -TIE):
                self.criteria[size], self.best[size] = value, (subset, score)
        return score.deviance

    def _open_sizes(self, fixed: list[int], free: list[int], bound: float) -> list[int]:
        """How many free terms a subset that matters could have, if its deviance were `bound`."""
        scorer = self.scorer
        rank = scorer.rank(tuple(sorted(fixed)))
        widths = sorted(scorer.widths[t] if scorer.is_independent else 1 for t in free)
        # Among perfect fits every superset ties, so those ties are not followed.
        slack = TIE if bound > scorer.floor else -TIE
        overall, counts = min(self.criteria) + self.aim.window, []
        fewest = max(self.aim.fewest - len(fixed), 0)
        for count in range(fewest, min(len(free), self.largest - len(fixed)) + 1):
            goal = overall if self.aim.window else self.criteria[len(fixed) + count]
            if bound + scorer.cost * (rank + sum(widths[:count])) < goal + slack:
                counts.append(count)
        return counts

    def _visit(self, fixed: list[int], free: list[int], bound: float, near: Subset | None) -> None:
        counts = self._open_sizes(fixed, free, bound)
        if not counts or len(self.seen) > self.most_fits:
            return
        if counts == [0] or not free:
            self._deviance(fixed, near)
            return
        whole = tuple(sorted(fixed + free))
        # A fit much wider than any subset in question costs more than its bound would save.
        if len(free) <= counts[-1] + 20:
            bound, near = self._deviance(whole, near), whole
        for i in reversed(range(min(len(free), counts[-1] + 1))):
            self._visit(fixed + free[:i], free[i + 1 :], bound, near)
