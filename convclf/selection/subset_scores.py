"""How well each subset of the terms fits: what least squares and likelihoods share.

A subset is a sorted tuple of terms, and a term is one or more columns that move together. Subsets
are charged for their rank, not their width. One that holds a term that adds nothing to the others
is a smaller model in disguise, and is never reported.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, smallest_eigenvalue
from ..design import Basis, Design, independent_columns
from ..design.compression import Compressed, compress, storage_error
from ..design.dependencies import without_single_rounding
from ..design.rank import COLLINEAR, WELL_CONDITIONED
from ..penalties import Ridge
from ..problem import Problem

Subset = tuple[int, ...]


class Score(NamedTuple):
    deviance: float  # minus twice the loglikelihood
    rank: int


class Scorer:
    """`term_of` numbers the term of each column of X. `varying` lists those that can be chosen."""

    n_scores: int
    floor: float  # the deviance of a perfect fit

    def __init__(self, problem: Problem, term_of: Array, margins: Array, criterion: str) -> None:
        # Under a ridge, scaling neither drops collinear columns nor mixes them. It is never solved.
        ridged = problem.with_penalty(Ridge(1.0))
        self.scaled, self.coordinates = ridged.scaled, ridged.coordinates
        self.values, self.shares = problem.data.values, problem.data.shares
        self.n_rows = problem.data.count
        self.smallest = 0 if problem.intercept else 1
        self.per_parameter = 2.0 if criterion == "aic" else float(np.log(self.n_rows))
        scaling = self.coordinates.scaling
        self.scaling = replace(scaling, ones=False)
        self.varying, self._owners = np.unique(term_of[scaling.kept], return_inverse=True)
        self.widths = np.bincount(self._owners).tolist()
        self.margins = np.searchsorted(self.varying, margins[np.isin(margins, self.varying).all(1)])
        self.rounding = storage_error(self.values, scaling)
        self.negligible = 10 * (COLLINEAR + self.rounding.max(initial=0.0))
        self._ranks: dict[Subset, int] = {}

    @cached_property
    def terms(self) -> list[Array]:
        """The columns of each. They are listed late, so that too many are refused quickly."""
        return np.split(np.argsort(self._owners, kind="stable"), np.cumsum(self.widths)[:-1])

    def _response(self) -> Array:
        return np.empty((len(self.shares), 0))

    @cached_property
    def data(self) -> Compressed:
        data = compress(Design(self.values, self.scaling), self.shares, self._response())
        return data._replace(root=without_single_rounding(data.root, self.values, self.scaling))

    @cached_property
    def is_well_conditioned(self) -> bool:
        """If so, then every subset is too."""
        root = self.data.root
        safe = max(WELL_CONDITIONED, self.negligible**2)
        return len(root) >= root.shape[1] and smallest_eigenvalue(root.T @ root) > safe

    @cached_property
    def is_independent(self) -> bool:
        return self.is_well_conditioned or bool(self.basis(self.everything).independent.all())

    @property
    def everything(self) -> Subset:
        return tuple(range(len(self.terms)))

    @property
    def cost(self) -> float:
        """What the criterion charges for one more column."""
        return self.per_parameter * self.n_scores

    def n_parameters(self, rank: int) -> int:
        return self.scaled.risk.n_cuts + (rank + self.coordinates.scaling.ones) * self.n_scores

    def columns(self, subset: Sequence[int]) -> Array:
        return np.sort(np.concatenate([np.zeros(0, int), *(self.terms[t] for t in subset)]))

    def basis(self, subset: Subset) -> Basis:
        columns = self.columns(subset)
        if self.is_well_conditioned or len(columns) < 2:
            return Basis(np.ones(len(columns), dtype=bool), None)
        root = self.data.root[:, columns]
        return independent_columns(Design(root), np.ones(len(root)), self.rounding[columns], False)

    def rank(self, subset: Subset) -> int:
        if self.is_independent:
            return sum(self.widths[term] for term in subset)
        if subset not in self._ranks:
            self._ranks[subset] = int(self.basis(subset).independent.sum())
        return self._ranks[subset]

    def idle_term(self, subset: Subset) -> int | None:
        """The last term that adds nothing to the others."""
        if self.is_independent or (rank := self.rank(subset)) == len(self.columns(subset)):
            return None
        needed = {other for term, other in self.margins.tolist() if term in subset}
        order = sorted(subset, key=lambda term: (term in needed, -term))
        return next((t for t in order if self.rank(toggled(subset, t)) == rank), None)

    def has_margins(self, subset: Subset) -> bool:
        """Whether each interaction comes with its main effects."""
        return all(other in subset or term not in subset for term, other in self.margins.tolist())

    def is_valid(self, subset: Subset) -> bool:
        is_allowed = len(subset) >= self.smallest and self.has_margins(subset)
        return is_allowed and self.idle_term(subset) is None

    def score(self, subset: Subset, near: Subset | None = None) -> Score:
        """`near` is a similar subset that has been scored."""
        raise NotImplementedError

    def steps(self, subset: Subset, terms: Array) -> tuple[Array, Array]:
        """The deviances and ranks after each of `terms` alone is added or removed."""
        scores = np.array([self.score(toggled(subset, t), subset) for t in terms.tolist()])
        return scores[:, 0], scores[:, 1].astype(int)


def toggled(subset: Subset, term: int) -> Subset:
    return tuple(sorted({*subset} ^ {term}))
