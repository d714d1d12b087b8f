"""How many coefficients count in the small-sample factor (N - 1) / (N - K) of clustered errors.

A dummy whose rows all lie in one cluster only takes out a part of that cluster's own mean, which a
clustered sandwich has already allowed for. So it is not counted, as if it had been absorbed.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..design import Block, Design
from ..design.remote import Remote, is_remote
from ..problem import Problem
from ..solvers.limit import Limit


def cluster_codes(values: Remote, labels: Any) -> Remote:
    """For rows on Dask's workers, the position of each one's cluster among `labels`."""
    return Remote(values.home, lambda part: labels.get_indexer(part.clusters), values.shape[:1])


def _contrast_terms(problem: Problem) -> list[tuple[list[int], Array]]:
    """The columns and the coding of each lone factor that is coded by contrasts, not by dummies."""
    columns = problem.data.columns
    return [
        (columns.members[term.label], term.parts[0].contrasts)
        for term in (columns.encoding.terms if columns.encoding else ())
        if len(term.parts) == 1 and term.parts[0].contrasts is not None
    ]


def _is_in_one_cluster(counts: Array) -> Array:
    """A set of rows has a row of `counts`: its size, and how many have each bit of the code set."""
    counts = counts.round()
    return ((counts == 0) | (counts == counts[:, :1])).all(axis=1)


def _nested_columns(problem: Problem, codes: Any, n_clusters: int) -> tuple[Array, bool]:
    """A mask of the fit's nested dummies, and whether every row has one."""
    data, coded = problem.data, _contrast_terms(problem)
    mean, deviation = data.moments
    is_nested = (deviation > 0) & np.isclose(deviation**2, mean * (1 - mean), rtol=1e-9, atol=0)
    places = np.arange(n_clusters.bit_length())

    def work(block: Block, codes: Array) -> tuple[Array, Array]:
        bits = np.column_stack([np.ones(len(codes)), (codes[:, None] >> places) & 1])
        return block.transpose_dot(bits), bits.sum(axis=0)

    if is_nested.any() and not is_remote(data.values):  # a few rows refute most, and save a pass
        rows = np.arange(0, len(codes), 1 + len(codes) // 1000)
        is_nested &= _is_in_one_cluster(Design(data.values[rows]).reduce(work, codes[rows])[0])
    if not (is_nested.any() or coded):
        return is_nested, False
    counts, totals = Design(data.values).reduce(work, codes, width=1 + len(places))
    is_nested &= _is_in_one_cluster(counts)
    for positions, contrasts in coded:
        coding = np.column_stack([np.ones(len(contrasts)), contrasts])
        by_level = np.linalg.lstsq(coding.T, np.vstack([totals, counts[positions]]))[0]
        is_nested[positions] = _is_in_one_cluster(by_level).all()
    is_nested[problem.coordinates.aliased] = False
    return is_nested, bool(counts[is_nested, 0].sum() >= totals[0])


def counted_coefficients(problem: Problem, codes: Any, n_clusters: int, limit: Limit | None) -> int:
    """Over all the equations. `codes` number each row's cluster."""
    coordinates, size = problem.coordinates, problem.scaled.risk.size
    is_nested, cover_every_row = _nested_columns(problem, codes, n_clusters)
    if not is_nested.any():
        return size if limit is None else limit.basis.shape[1]
    # Dummies for every level stand in for the intercept, which always counts.
    n_nested = np.count_nonzero(is_nested) - (cover_every_row and not problem.intercept)
    count = size - int(n_nested) * len(coordinates.score_columns)
    if limit is None:
        return count
    width = problem.statement.n_scores
    others = limit.unsettled[-width * len(is_nested) :][~is_nested.repeat(width)]
    others = others[others.any(axis=1)]
    if not len(others):
        return count
    others = others / np.linalg.norm(others, axis=1, keepdims=True)
    return count - int(np.linalg.matrix_rank(others, tol=1e-7))
