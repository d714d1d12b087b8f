"""The hard and soft margins. Three or more classes are fitted one against one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Array, Matrix
from ..constraints import shrunk_terms
from ..design.remote import is_distributed
from ..design.stacking import stack
from ..design.weighting import read_class_weight
from ..elsewhere import check_loss
from ..inputs import Inputs
from ..losses import HardMargin, Hinge, Loss, SquaredHinge
from ..observations import Observations
from ..penalties import Ridge
from ..responses import has_two_classes, read_labels
from ..solution import Solution
from ..solvers.row_generation import solve_by_rows
from .by_rows import by_rows
from .linear import LinearClassifier


class MarginModel(LinearClassifier):
    """`margin_` is the distance from the plane to the nearest training row, in the units of X.

    `support_` holds the positions of rows whose dual is positive, and `duals_` their duals. With
    three or more classes each of `coef_`, `margin_`, `duals_` and `solution_` has an entry for each
    of `pairs_`, whose second class is on the positive side.
    """

    weight_type = "frequency"  # a weight multiplies C, whether or not it is whole
    _by_score = ()  # the planes follow `pairs_`
    _ties: Any = 0.0  # for each plane, the size up to which a score is rounding

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
    ) -> Self:
        check_loss(X, loss := self._loss(y, sample_weight))
        inputs = self._gather(X, y, sample_weight, offset, trials=trials).for_loss(loss)
        if has_two_classes(inputs.y, inputs.weights):
            problem = self.problem(inputs)
            return self._keep_planes([problem], problem.data)
        if inputs.offset is not None:
            raise ValueError(
                "An offset favours one of two classes, so it cannot serve three or more."
            )
        # Every pair needs the same columns, so levels are learnt once, from all the rows.
        shrinks = shrunk_terms(self._penalty(inputs), self.constraints)
        data = Observations.read(
            inputs, None, Loss(), intercept=self.fit_intercept, shrinks=shrinks, may_be_sparse=True
        )
        return self._keep_planes(map(self.problem, _pairs(inputs, data)), data)

    def _keep_planes(self, problems: Any, data: Observations) -> Self:
        solutions: list[Solution] = []
        margins, pairs, excerpts = [], [], []
        for problem in problems:
            if is_distributed(data.values):
                problem, solution = solve_by_rows(problem, self.solver)
                excerpts.append(problem.data)
            else:
                solution = problem.solve(self.solver)
            solutions.append(solution)
            nearest = np.abs(problem.scaled.risk.scores(solution.params)).min()
            length = np.linalg.norm(solution.coef)
            margins.append(float(nearest / length) if length else np.inf)
            pairs.append(tuple(problem.data.levels.tolist()))
        every: list[Any] = [solution.duals for solution in solutions]
        support = reduce(add, every).nonzero()[0]
        duals = np.stack([_at(each, support) for each in every])
        is_binary = len(solutions) == 1
        self._store_linear(
            data,
            levels_=data.levels,
            pairs_=pairs,
            _deviations=data.moments.deviation,
            solution_=solutions[0] if is_binary else tuple(solutions),
            coef_=np.stack([solution.coef for solution in solutions]),
            intercept_=np.array([solution.intercept for solution in solutions]),
            margin_=margins[0] if is_binary else np.array(margins),
            support_=support,
            support_vectors_=_given_rows(excerpts or [data], support),
            duals_=duals[0] if is_binary else duals,
            _ties=1e-9 * np.abs([solution.coef for solution in solutions]) @ data.moments.deviation,
        )
        return self

    @by_rows
    def signed_distance(self, X: Any, offset: Any = None) -> Array:
        """From the plane, positive on the later level's side; a column for each of `pairs_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        offset : array or column name, optional
            The rows' offsets, if the fit had them and X lacks their columns.
        """
        scores = self._scores(X, offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            return scores / np.linalg.norm(self.coef_, axis=1)

    def _decide(self, scores: Array) -> Array:
        """The score; or each class's votes, plus less than half a vote for its summed scores."""
        # Discrete rows can lie on the plane, and rounding must not choose their side.
        scores[np.abs(scores) <= self._ties] = 0.0
        if scores.ndim == 1:
            return scores
        first, second = np.eye(len(self.classes_))[np.array(np.triu_indices(len(self.classes_), 1))]
        first, second = self._to_classes(first), self._to_classes(second)
        wins, strength = (1 + np.sign(scores)) / 2, scores @ (second - first)
        return wins @ second + (1 - wins) @ first + strength / (4 * (1 + np.abs(strength)))


def _pairs(inputs: Inputs, data: Observations) -> Iterator[Inputs]:
    """Rows of the other classes get weight zero, so that row numbers stay the user's."""
    classes: Any = data.response.classes
    pairs = map(list, combinations(range(len(classes)), 2))
    if inputs.whole is not None:
        for pair in pairs:
            own = inputs.whole.of_classes(classes[pair])
            labels = pd.Categorical(np.asarray(own.y), classes, ordered=True)
            yield replace(own, y=labels, columns=data.columns)
        return
    codes = data.on_given_rows(data.response.target).astype(int)
    class_weight = data.weighting and data.weighting.class_weights  # as balanced over all classes
    weights = data.on_given_rows(data.copies)
    labels = pd.Categorical.from_codes(codes, classes, ordered=True)
    for pair in pairs:
        own = replace(
            inputs, y=labels, columns=data.columns, weights=weights * np.isin(codes, pair)
        )
        yield own.weighted_as("frequency", class_weight)


def _at(duals: Any, rows: Array) -> Array:
    """The duals of Dask data are sparse."""
    return duals[rows] if isinstance(duals, np.ndarray) else duals.tocsr()[rows].toarray()


def _given_rows(sources: list[Observations], numbers: Array) -> Matrix:
    """The user's rows with these numbers, each from any source that has it."""
    if sources[0].row_numbers is None:
        return sources[0].values[numbers]
    known = np.concatenate([np.asarray(each.row_numbers) for each in sources])
    distinct, first = np.unique(known, return_index=True)
    return stack([each.values for each in sources])[first[distinct.searchsorted(numbers)]]


class MaxMargin(MarginModel):
    """The separating plane with the widest margin. Inseparable data raise `NotSeparableError`."""

    def __init__(
        self,
        *,
        constraints: Any = (),
        standardize: bool = False,
        fit_intercept: bool = True,
        solver: Any = "auto",
        formula: str | None = None,
        missing: str = "raise",
    ) -> None:
        self.constraints = constraints
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.formula = formula
        self.missing = missing

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return HardMargin()

    def _penalty(self, inputs: Inputs) -> Any:
        return Ridge(1.0)


class SVM(MarginModel):
    """The soft margin. `loss` is "hinge" or "squared_hinge"; `Ridge(lam)` means C = 1 / (n lam).

    A margin is measured by a penalty, so `penalty=None` stands for C = 1. A row's weight and
    its `class_weight` multiply its C, so their scale matters.

    Parameters
    ----------
    penalty : Penalty, optional
        Such as `Ridge(0.1)` or `Lasso(0.01)`.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        The cost of a row inside the margin.
    constraints : constraint or list, default=()
        `Bounds`, `Budget`, `Linear`, or a function that returns cvxpy constraints.
    standardize : bool, default=False
        Whether the penalty acts on the coefficients of standardised columns.
    fit_intercept : bool, default=True
        Whether to add an intercept, which is never penalised.
    solver : str or Solver, default="auto"
        The method. Every one answers to the same certificate.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    class_weight : dict or "balanced", optional
        Multiplies C for each class's rows.
    """

    def __init__(
        self,
        penalty: Any = None,
        loss: Any = "hinge",
        *,
        constraints: Any = (),
        standardize: bool = False,
        fit_intercept: bool = True,
        solver: Any = "auto",
        formula: str | None = None,
        missing: str = "raise",
        class_weight: Any = None,
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, formula=formula, missing=missing, **options)
        self.loss = loss
        self.class_weight = class_weight

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        if isinstance(self.loss, Hinge | SquaredHinge):
            return self.loss
        if self.loss not in ("hinge", "squared_hinge"):
            raise ValueError(f"loss must be 'hinge' or 'squared_hinge', but it is {self.loss!r}.")
        return Hinge() if self.loss == "hinge" else SquaredHinge()

    def _penalty(self, inputs: Inputs) -> Any:
        if self.penalty is not None:
            return self.penalty
        if inputs.weights is None and inputs.class_weight is None:
            return Ridge(1 / max(inputs.X.shape[0], 1))
        weights = inputs.scaled_weights()[0]
        if inputs.class_weight is None:
            return Ridge(1 / weights.sum())
        codes, classes = read_labels(inputs.y, weights)
        totals = np.bincount(codes, weights[weights > 0])
        return Ridge(1 / float(totals @ read_class_weight(inputs.class_weight, classes, totals)))
