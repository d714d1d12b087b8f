"""The Laplace approximation to a logit's posterior, and its evidence.

A Gaussian prior with precision a is the ridge penalty a / n, so the mode is a Newton fit, and each
precision starts from the last. At one fit the likelihood's quadratic model gives the evidence of
every precision in closed form. Its peak says where to search the real evidence, whose Hessian moves
with the mode.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from ..arrays import Array, add_diagonal, cholesky
from ..risks import RowRisk, VectorRisk
from ..scaled import ScaledProblem
from ..solvers.base import Progress
from ..solvers.newton import Newton
from .influence import gradient_products
from .units import EVEN, Units

# Under separation the evidence can grow with the prior's width for ever, as ever more intercepts
# fit perfectly. So the search ends at this standard deviation, per unit of the narrowest column.
WIDEST_PRIOR = 10.0


class Evidence:
    """`problem` has the penalty Ridge(1), and `count` rows. The intercepts have a flat prior."""

    def __init__(self, problem: ScaledProblem, count: float) -> None:
        self.problem, self.count = problem, count
        self.shrunk = problem.terms.l2 > 0
        self.units = problem.terms.l2[self.shrunk]
        self.params: Array | None = None

    def move_to(self, precision: float) -> None:
        penalised = replace(self.problem, terms=self.problem.terms * (precision / self.count))
        self.params = Newton().run(penalised, self.params, Progress(1e-5)).params

    def at(self, params: Array, precision: float) -> tuple[float, Array]:
        """The log evidence at the mode `params`, and the posterior precision's Cholesky factor."""
        risk, prior = self.problem.risk, precision * self.problem.terms.l2
        point = risk.evaluate(params, hessian=True)
        factor = cholesky(add_diagonal(self.count * risk.hessian(params), prior))
        value = np.log(prior[self.shrunk]).sum() / 2 - np.log(factor.diagonal()).sum()
        value += np.count_nonzero(~self.shrunk) * np.log(2 * np.pi) / 2
        if isinstance(risk, VectorRisk):  # a shift of all intercepts is no parameter
            value += np.log(self.count / (2 * np.pi)) / 2
        return float(value - self.count * point.value - prior @ params**2 / 2), factor

    def _modelled_peak(self, log_precision: float, grid: Array) -> float:
        self.move_to(precision := np.exp(log_precision))
        assert self.params is not None
        hessian, own = self.count * self.problem.risk.hessian(self.params), self.shrunk
        cross = hessian[~own][:, own]
        profiled = hessian[own][:, own] - cross.T @ np.linalg.solve(hessian[~own][:, ~own], cross)
        roots = np.sqrt(self.units)
        strengths, axes = np.linalg.eigh(profiled / np.outer(roots, roots))
        strengths, trials = np.maximum(strengths, 0.0), np.exp(grid)[:, None]
        pulls = (strengths + precision) * (axes.T @ (roots * self.params[own]))
        modelled = pulls**2 / (strengths + trials) - np.log1p(strengths / trials)
        return float(grid[modelled.sum(axis=1).argmax()])

    def best_precision(self, variances: Array) -> float:
        """`variances` are the columns', in the prior's units.

        The search starts where the prior gives the scores unit variance. Columns that explain
        nothing send it to the highest precision, which leaves them no say.
        """
        guess = float(np.log(variances.sum()))
        lowest, highest = np.log(variances.min() / WIDEST_PRIOR**2), guess + np.log(self.count) + 14
        grid = np.arange(lowest, highest, 0.05)
        for _ in range(4):
            earlier, guess = guess, self._modelled_peak(guess, grid)
            if abs(guess - earlier) < 1 or self.count > 1000 * len(self.units):
                break

        def loss(log_precision: float) -> float:
            self.move_to(precision := np.exp(log_precision))
            assert self.params is not None
            return -self.at(self.params, precision)[0]

        reach = 0.25
        while True:
            ends = max(guess - reach, lowest), min(guess + reach, highest)
            guess = optimize.minimize_scalar(loss, bounds=ends, options={"xatol": 1e-3}).x
            if all(abs(guess - end) > 2e-3 or end in (lowest, highest) for end in ends):
                return float(np.exp(guess))
            reach *= 4


def sandwich_root(risk: RowRisk, params: Array, root: Array, units: Units, count: float) -> Array:
    """From a root of the posterior covariance, one that allows for uneven weights.

    Where `root` makes that covariance I, let J be the meat of the weighted scores, and C what it
    would be if the weights were counts. With B = max(C, I), the covariance becomes
    I + B^-1/2 (J - C) B^-1/2. That is the sandwich J in large samples, where C tends to I. It stays
    I where the scores vanish and the prior rules, as under separation, and for equal weights.
    """
    weighted, counted = (
        count * root.T @ gradient_products(risk, params, each) @ root for each in (units, EVEN)
    )
    sizes, axes = np.linalg.eigh(counted)
    shrink = axes / np.sqrt(np.maximum(sizes, 1.0)) @ axes.T
    excess, axes = np.linalg.eigh(shrink @ (weighted - counted) @ shrink)
    return root @ axes * np.sqrt(np.maximum(1 + excess, 0.0))
