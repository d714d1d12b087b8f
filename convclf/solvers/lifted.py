"""A problem restated without kinks, for the barrier method.

The vector is the parameters, then a ceiling on the size of each that has a kink, then a slack for
each row of a hinge, then whatever variables cvxpy needs to state the user's code as linear rows.
Bounds, margins and `Linear` are linear rows too. Budgets are the only curved constraints.
"""

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..certificate import Iterate
from ..code_rows import Rows
from ..conditions import BudgetLimit, CvxpyCode, LinearRows
from ..risks import Risk
from ..scaled import ScaledProblem
from ..terms import Terms, limit_kinds
from .faint_curvature import hessian_root


def _margin_rows(risk: Risk) -> Rows:
    matrix, count = risk.target[:, None] * risk.design.toarray(), len(risk.target)
    demands = np.ones(count) if risk.offset is None else 1 - risk.target * risk.offset
    if np.isinf(caps := risk.loss.dual_caps(risk.shares)).any():
        return Rows.plain(matrix, demands, np.full(count, np.inf))
    on_params, lower = np.vstack([matrix, 0 * matrix]), np.append(demands, np.zeros(count))
    return Rows(on_params, lower, np.full(2 * count, np.inf), np.tile(np.eye(count), (2, 1)), caps)


def kinked(problem: ScaledProblem) -> Array:
    budgets = (c.terms.kinked for c in problem.conditions if isinstance(c, BudgetLimit))
    return np.any([problem.terms.kinked, *budgets], axis=0)


class Lifted:
    """Minimise `cost` subject to equalities @ v = targets, rows @ v <= limits and the budgets."""

    def __init__(self, problem: ScaledProblem) -> None:
        self.problem, risk = problem, problem.risk
        self.kinked, every = np.flatnonzero(kinked(problem)), np.eye(risk.size)
        self.budgets = [c for c in problem.conditions if isinstance(c, BudgetLimit)]
        count, picks = len(self.kinked), every[self.kinked]
        sides = np.zeros(2 * count), np.full(2 * count, np.inf)
        ceilings = np.tile(np.eye(count), (2, 1)), np.zeros(count)
        self.blocks = [Rows(np.vstack([picks, -picks]), *sides, *ceilings)]
        self.blocks.append(Rows.plain(every, *problem.terms.limits))
        if not problem.loss.smooth:
            self.blocks.append(_margin_rows(risk))
        for each in problem.conditions:
            if isinstance(each, LinearRows):
                self.blocks.append(Rows.plain(each.matrix.toarray(), each.lower, each.upper))
            elif isinstance(each, CvxpyCode):
                self.blocks.append(each.form.as_rows())
        on_params, lower, upper, on_own, prices = zip(*self.blocks, strict=True)
        matrix = np.hstack([np.vstack(on_params), sparse.block_diag(on_own).toarray()])
        self.lengths = np.linalg.norm(matrix, axis=1)
        self.lengths[self.lengths == 0] = 1.0
        low, high = (np.concatenate(side) / self.lengths for side in (lower, upper))
        matrix, self.kinds = matrix / self.lengths[:, None], limit_kinds(low, high)
        fixed, floored, capped = self.kinds
        # A row of zeros that holds has no slack to give, and nothing to say.
        is_idle = ~matrix.any(axis=1) & (low <= 0) & (high >= 0)
        self.kinds = fixed, floored, capped = tuple(kind[~is_idle[kind]] for kind in self.kinds)
        self.equalities, self.targets = matrix[fixed], high[fixed]
        self.rows = np.vstack([-matrix[floored], matrix[capped]])
        self.limits = np.concatenate([-low[floored], high[capped]])
        self.prices = np.concatenate([np.zeros(risk.size), *prices])
        self.start = np.pad(problem.start, (0, len(self.prices) - risk.size))
        self.start[risk.size :][:count] = 1 + np.abs(problem.start[self.kinked])

    def powers(self, terms: Terms, vector: Array) -> tuple[float, Array, Array]:
        """Value, gradient and curvatures, with each power below 2 acting on the ceiling."""
        value, gradient, curvature = 0.0, np.zeros(len(vector)), np.zeros(len(vector))
        for q, weights in terms.powers.items():
            where = np.arange(terms.size)
            if q < 2:
                where, weights = terms.size + np.arange(len(self.kinked)), weights[self.kinked]
            size = np.abs(vector[where]) + 1e-150
            value += float(weights @ size**q) / q
            gradient[where] += weights * size ** (q - 1) * (np.sign(vector[where]) if q >= 2 else 1)
            curvature[where] += (q - 1) * weights * size ** (q - 2)
        return value, gradient, curvature

    def cost(self, vector: Array, blur: float) -> tuple[float, Array]:
        """Value and gradient. A group's norm is what its cone's barrier, times `blur`, makes it."""
        risk, terms = self.problem.risk, self.problem.terms
        params, (value, gradient, _) = vector[: risk.size], self.powers(terms, vector)
        if risk.loss.smooth:
            point = risk.evaluate(params)
            value += point.value
            gradient[: risk.size] += point.gradient
        if terms.group is not None and terms.group_scale is not None:
            norms = np.sqrt(np.bincount(terms.group, (terms.group_scale * params) ** 2))
            ceilings = blur + np.hypot(blur, norms)
            value += np.sum(ceilings - 2 * blur - blur * np.log(ceilings / (2 * blur)))
            gradient[: risk.size] += terms.group_scale**2 * params / ceilings[terms.group]
        return value + self.prices @ vector, gradient + self.prices

    def root(self, params: Array, blur: float, diagonal: Array) -> Array:
        """R such that R'R is the Hessian of the loss and the groups, beside `diagonal`."""
        risk, terms = self.problem.risk, self.problem.terms
        roots = [np.zeros((0, risk.size))]
        if risk.loss.smooth:
            roots.append(hessian_root(risk, params, np.ones(risk.size, dtype=bool), diagonal))
        if terms.group is not None:
            roots.append(terms.group_root(params, blur))
        return np.vstack(roots)

    def iterate(self, params: Array, on_equalities: Array, on_inequalities: Array) -> Iterate:
        """The multipliers, sorted into those of the rows of X and those of each condition."""
        fixed, floored, capped = self.kinds
        total = np.zeros(len(self.lengths))
        on_floors, on_caps, spent = np.split(
            on_inequalities, np.cumsum([len(floored), len(capped)])
        )
        total[fixed], total[floored] = on_equalities, -on_floors
        total[capped] += on_caps
        ends = np.cumsum([len(block.lower) for block in self.blocks])
        parts = list(zip(self.blocks, np.split(total / self.lengths, ends[:-1]), strict=True))[2:]
        duals = (
            None if self.problem.loss.smooth else -parts.pop(0)[1][: len(self.problem.risk.target)]
        )
        multipliers, lams = [], iter(spent)
        for each in self.problem.conditions:
            if isinstance(each, BudgetLimit):
                multipliers.append(np.array([next(lams) / each.limit]))
            else:
                block, own = parts.pop(0)
                multipliers.append(own @ block.on_params if isinstance(each, CvxpyCode) else own)
        return Iterate(params, duals, tuple(multipliers))
