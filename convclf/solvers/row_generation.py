"""The hard margin on Dask data: solve it on a few rows in memory, fetch the nearest, and repeat.

Leaving rows out only loosens the problem. So an answer that no other row violates is the optimum,
with the same certificate, and rows that no plane separates are a witness for the whole.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..design import Design
from ..design.remote import Part
from ..design.stacking import stack, take
from ..problem import Problem
from ..responses import Response
from ..risks import ScalarRisk
from ..solution import Solution
from .base import Solver
from .dispatch import solve

BY_ROW = Part._fields.index("numbers") + 1  # the fields that have an entry for each row


def solve_by_rows(
    problem: Problem, solver: str | Solver, tolerance: float = 1e-8, max_iter: int | None = None
) -> tuple[Problem, Solution]:
    """The problem on the rows that settle it, and the solution, whose duals are a sparse vector."""
    started, home = time.perf_counter(), problem.data.values.home
    # A pass costs far more than a solve, so each brings many more rows than can be support vectors.
    batch = min(20 * problem.data.columns.count, 4 * problem.data.columns.count + 2000) + 500
    rows = _take(home.sample, np.argsort(_keys(home.sample)))
    while True:
        excerpt = _on_rows(problem, rows)
        solution = solve(excerpt, solver, tolerance, max_iter)
        margins, nearest = _nearest(home, excerpt, solution.params, _keys(rows), batch)
        if not len(margins) or margins.min() >= 1 - min(tolerance, 1e-12):
            return excerpt, replace(solution, seconds=time.perf_counter() - started)
        both = _stack(rows, nearest)
        rows = _take(both, np.argsort(_keys(both)))


def _keys(rows: Part) -> Array:
    """With grouped counts, one of the user's rows can be a row of each class."""
    return np.asarray(2 * rows.numbers + (rows.target > 0))


def _on_rows(problem: Problem, rows: Part) -> Problem:
    whole = problem.data
    data = replace(
        whole,
        values=rows.values,
        response=Response(rows.target, rows.codes, problem.classes),
        weights=rows.weights,
        is_weighted=True,
        offset=rows.offset,
        row_numbers=rows.numbers,
        is_excerpt=True,
    )
    vars(data)["moments"] = whole.moments  # on which a standardised penalty rests
    return problem.restated(data, problem.penalty)


def _nearest(
    home: Any, excerpt: Problem, params: Array, known: Array, count: int
) -> tuple[Array, Part]:
    """The smallest margins among the rows that are not `known`, and those rows."""
    scaling, risk = excerpt.coordinates.scaling, excerpt.scaled.risk
    assert isinstance(risk, ScalarRisk)
    expected = risk.target * risk.scores(params)

    def smallest(margins: Array, rows: Part) -> tuple[Array, Part]:
        index = np.argpartition(margins, min(count, len(margins) - 1))[:count]
        index = index[np.isfinite(margins[index])]
        return margins[index], _take(rows, index)

    def work(part: Part) -> tuple[Array, Part]:
        scores = Design(part.values, scaling).dot(params)
        margins = part.target * (scores if part.offset is None else scores + part.offset)
        is_known = np.isin(keys := _keys(part), known)
        own = expected[known.searchsorted(keys[is_known])]
        if not np.allclose(margins[is_known], own, 1e-3, 1e-3):  # as after one of Dask's shuffles
            raise ValueError("The rows have moved since an earlier pass. Persist the data.")
        return smallest(np.where(is_known, np.inf, margins), part)

    def combine(one: Any, other: Any) -> tuple[Array, Part]:
        return smallest(np.append(one[0], other[0]), _stack(one[1], other[1]))

    return home.fold(work, combine)


def _take(rows: Part, index: Array) -> Part:
    return Part(*(take(each, index) for each in rows[:BY_ROW]))


def _stack(one: Part, other: Part) -> Part:
    return Part(*map(stack, zip(one[:BY_ROW], other[:BY_ROW], strict=True)))
