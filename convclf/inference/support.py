"""Which rows the data say nothing about, because an interaction has an empty cell.

The fit then leaves a column out, and its prediction for that cell depends on which. In the training
rows that column is a linear function of the others, so a row that breaks the function is such a
case. One random combination of the aliased columns tests all of them at once.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, Matrix, solve_semidefinite
from ..design import Block, Design, Scaling
from ..problem import Problem
from ..risks import RowRisk


class Support(NamedTuple):
    """In the training rows, X @ combination = mean + scaled X @ coef."""

    combination: Array
    mean: float
    scaling: Scaling
    coef: Array

    def lacks(self, values: Matrix) -> Array:
        """A mask of the rows whose prediction the data do not settle."""
        expected = self.mean + Design(values, self.scaling).dot(self.coef)
        return np.abs(values @ self.combination - expected) > 1e-6


def find_support(problem: Problem, risk: RowRisk) -> Support | None:
    """Other aliased columns are simply not in the model, so only interactions are looked at."""
    data, aliased = problem.data, problem.coordinates.aliased
    if data.columns.encoding is None or not len(aliased):
        return None
    products = {term.label for term in data.columns.encoding.terms if len(term.parts) > 1}
    if not (chosen := [j for j in aliased if data.columns.terms[j] in products]):
        return None
    combination, sizes = np.zeros(data.columns.count), np.hypot(*data.moments)[chosen]
    combination[chosen] = np.random.default_rng(0).uniform(1, 2, len(chosen))
    combination[chosen] /= np.where(sizes > 0, sizes, 1.0)
    mean, scaling = (
        float(data.moments.mean @ combination) * problem.intercept,
        problem.coordinates.scaling,
    )

    def work(block: Block, shares: Array) -> tuple[Array]:
        weighted = shares * (block.dot(combination) - mean)
        return (Design(block.values, scaling).transpose_dot(weighted),)

    (products,) = Design(data.values).reduce(work, data.shares)
    return Support(combination, mean, scaling, solve_semidefinite(risk.gram, products))
