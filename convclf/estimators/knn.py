"""k nearest neighbours, with ties that depend on neither the order of rows nor the classes' names.

Rows as far away as the k-th share the votes that are left. Repeated rows are stored once with their
total weight, so heavily tied data cost no more than their distinct rows.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..inputs import Inputs
from ..losses import Loss
from ..observations import Observations
from ..parameters import check_number
from .base import Classifier, Estimator
from .class_moments import labels_of
from .neighbours import Neighbourhoods, NeighbourSearch

Bounds = Callable[[], tuple[Array, Array]]


class KNN(Classifier, Estimator):
    """The classes' shares of the `k` nearest rows, by Euclidean distance.

    Any two levels of a factor are 1 apart. `standardize=True` gives each column, and each factor
    as a whole, a variance of 1. A tied vote goes to the class whose voters are nearer in total,
    then to the larger class, then to the class whose rows come first when sorted by their values.

    Parameters
    ----------
    k : int, default=5
        The total weight of the rows that vote.
    standardize : bool, default=False
        Whether distances are between standardised columns.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
    """

    _search: NeighbourSearch
    _codes: Array

    def __init__(
        self,
        k: int = 5,
        *,
        standardize: bool = False,
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.k = k
        self.standardize = standardize
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        inputs = Inputs.gather(X, y, sample_weight, formula=self.formula, missing=self.missing)
        data = Observations.read(self._reading(inputs), None, Loss(), all_levels=True)
        if data.offset is not None:
            raise ValueError("KNN takes no offset. Remove it from the formula.")
        data.require_predictors("KNN")
        _check_k(self.k, data.count)
        points, codes, weights = _distinct_rows(data.values, labels_of(data)[0], data.weights)
        factors = _column_factors(data, self.standardize)
        search = NeighbourSearch(points, weights, data.moments.mean, factors)
        self._store(
            data.columns,
            levels_=data.levels,
            _search=search,
            _codes=codes,
            n_dropped_=data.n_dropped,
            _weighting=data.weighting,
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        return self.predict_proba_for(X, [self.k])[0]

    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`, which is minus infinity for a class with no vote.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Array:
        """The lead in probability of `classes_[1]`, or with more than two each probability.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        return self._decision(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        return self.predict_for(X, [self.k])[0]

    def predict_proba_for(self, X: Any, ks: Iterable[int]) -> Array:
        """`predict_proba` at each of `ks`, from one search: shape (len(ks), rows, classes)."""
        values, ks = self._read(X), list(ks)
        shares = np.empty((len(ks), values.shape[0], len(self.classes_)))
        for number, rows, votes, _ in self._polls(values, ks):
            shares[number, rows] = (votes / votes.sum(axis=0)).T
        return self._to_classes(shares)

    def predict_for(self, X: Any, ks: Iterable[int]) -> Array:
        """`predict` at each of `ks`, from one search: shape (len(ks), rows)."""
        values, ks = self._read(X), list(ks)
        winners, seniority = np.empty((len(ks), values.shape[0]), dtype=np.intp), None
        for number, rows, votes, remoteness in self._polls(values, ks):
            leading = votes >= votes.max(axis=0) * (1 - 1e-12)
            if np.count_nonzero(leading) > len(rows):
                lowest, highest = (np.where(leading, bound, np.inf) for bound in remoteness())
                leading &= lowest <= highest.min(axis=0)
            if seniority is None and np.count_nonzero(leading) > len(rows):
                seniority = self._seniority()[:, None]
            winners[number, rows] = (leading * (1 if seniority is None else seniority)).argmax(0)
        return self.levels_.take(winners)

    def _polls(self, values: Matrix, ks: list[int]) -> Iterator[tuple[int, Array, Array, Bounds]]:
        """For each batch and each k: k's position, the rows, and what `_poll` returns."""
        n_classes, total = len(self.classes_), self._search.weights.sum()
        for near in self._search.around(values, max((_check_k(k, total) for k in ks), default=1)):
            n_rows, weights = len(near.rows), self._search.weights[near.points]
            cells = (np.arange(n_rows) + self._codes[near.points] * np.intp(n_rows)).ravel()
            for number, k in enumerate(ks if n_rows else ()):
                yield number, near.rows, *_poll(near, weights, cells, n_classes, k)

    def _seniority(self) -> Array:
        """A rank from 1 for each class, which is highest for the class that wins a dead heat."""
        points, weights = self._search.points, self._search.weights
        sizes = np.bincount(self._codes, weights)
        # Rounded, so that the order in which weights were added cannot matter.
        keys: list[Any] = [[-round(size / sizes.sum(), 12)] for size in sizes]
        if len({key[0] for key in keys}) < len(keys):
            ranks = _ranks_by_value(points)
            for code, key in enumerate(keys):
                own = self._codes == code
                key += sorted(zip(ranks[own].tolist(), weights[own].tolist(), strict=True))
        return len(keys) - np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _poll(
    near: Neighbourhoods, weights: Array, cells: Array, n_classes: int, k: int
) -> tuple[Array, Bounds]:
    """A row of votes for each class, and a way to bound the total distance to its voters."""

    def by_class(amounts: Array) -> Array:
        sums = np.bincount(cells, amounts.ravel(), len(near.rows) * n_classes)
        return sums.reshape(n_classes, -1)

    def remoteness() -> tuple[Array, Array]:
        least = by_class(nearer * near.distances) + shared * lower
        return least, least + k * (upper - lower)

    lower, upper = near.edge(k)
    nearer = weights * (near.distances < lower)
    votes = by_class(nearer)
    shared = by_class(weights * (near.distances <= upper) - nearer)
    shared *= (k - votes.sum(axis=0)) / shared.sum(axis=0)
    return votes + shared, remoteness


def _check_k(k: Any, total: float) -> float:
    if check_number("k", k, 1) % 1:
        raise ValueError(f"k must be a whole number, but it is {k!r}.")
    if k > total * (1 + 1e-12):
        raise ValueError(
            f"k is {k}, but there are only {total:,.12g} training sample(s), counting each as many "
            "times as any frequency weight. Lower k."
        )
    return float(k)


def _column_factors(data: Observations, standardize: bool) -> Array:
    """What each column is multiplied by. A constant one says nothing, and gets 0."""
    deviation = data.moments.deviation
    scale = deviation.copy() if standardize else np.ones(len(deviation))
    for members in data.columns.members.values() if data.columns.encoding else ():
        if len(members) > 1:  # two levels differ in two dummies
            scale[members] = np.linalg.norm(deviation[members]) if standardize else np.sqrt(2)
    return 1 / np.where(deviation > 0, scale, np.inf)


def _distinct_rows(values: Matrix, codes: Array, weights: Array) -> tuple[Matrix, Array, Array]:
    """A copy of the rows, with those that repeat within a class merged."""
    mixture = np.random.default_rng(0).standard_normal(values.shape[1])
    keys = values @ mixture if sparse.issparse(values) else np.einsum("ij,j->i", values, mixture)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        own = values.copy() if sparse.issparse(values) else np.array(values, float, order="C")
        return own, codes, weights.copy()
    order = np.lexsort((keys, codes))
    values, codes = values[order].astype(np.float64, copy=False), codes[order]
    differs = ((values[1:] != values[:-1]).sum(axis=1) > 0) | (codes[1:] != codes[:-1])
    first = np.flatnonzero(np.append(True, differs))
    return values[first], codes[first], np.add.reduceat(weights[order], first)


def _ranks_by_value(points: Matrix) -> Array:
    """Equal for equal rows, and otherwise in dictionary order."""
    if not sparse.issparse(points):
        return np.unique(points, axis=0, return_inverse=True)[1].ravel()
    lists = points.tolil()
    # An entry outranks a gap if it is positive, and the sooner it comes the more it matters.
    rows = [
        (*((np.sign(x), -np.sign(x) * j, x) for j, x in zip(*entries, strict=True) if x), (0, 0, 0))
        for entries in zip(lists.rows, lists.data, strict=True)
    ]
    ranks = {row: rank for rank, row in enumerate(sorted(set(rows)))}
    return np.array([ranks[row] for row in rows])
