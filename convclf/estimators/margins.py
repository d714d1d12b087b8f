"""The hard and soft margins. Three or more classes are fitted one against one."""

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Array, Matrix
from ..design import read_matrix
from ..losses import HardMargin, Hinge, Loss, SquaredHinge
from ..penalties import Ridge
from ..responses import has_two_classes, read_labels, read_weights
from ..solution import Solution
from .linear import LinearClassifier


class MarginModel(LinearClassifier):
    """`margin_` is the distance from the plane to the nearest training row, in the units of X.

    `support_` holds the positions of rows whose dual is positive, and `duals_` their duals. With
    three or more classes each of `coef_`, `margin_`, `duals_` and `solution_` has an entry for each
    of `pairs_`, whose second class is on the positive side.
    """

    classes_: Array

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        values = read_matrix(X)[0]
        if has_two_classes(y, sample_weight):
            problem = self.problem(X, y, sample_weight, offset)
            return self._keep_planes([problem], problem.classes, values)
        if offset is not None:
            raise ValueError(
                "An offset favours one of two classes, so it cannot serve three or more."
            )
        weights = read_weights(sample_weight, values.shape[0])
        codes, classes = read_labels(y, weights)
        on_all_rows = np.full(len(weights), -1)
        on_all_rows[weights > 0] = codes
        labels = pd.Categorical.from_codes(np.maximum(on_all_rows, 0), classes)
        # Rows of the other classes get weight zero, so that row numbers stay the user's.
        problems = (
            self.problem(X, labels, weights * np.isin(on_all_rows, pair))
            for pair in combinations(range(len(classes)), 2)
        )
        return self._keep_planes(problems, classes, values)

    def _keep_planes(self, problems: Any, classes: Any, values: Matrix) -> Self:
        solutions: list[Solution] = []
        margins, pairs = [], []
        for problem in problems:
            solutions.append(solution := problem.solve(self.solver))
            nearest = np.abs(problem.scaled.risk.scores(solution.params)).min()
            length = np.linalg.norm(solution.coef)
            margins.append(float(nearest / length) if length else np.inf)
            pairs.append(tuple(problem.classes.tolist()))
        support = np.flatnonzero(sum(solution.duals for solution in solutions))  # type: ignore[misc]
        duals = np.stack([solution.duals[support] for solution in solutions])  # type: ignore[index]
        is_binary = len(solutions) == 1
        self._store(
            problem.data.columns,
            _had_offset=problem.data.offset is not None,
            classes_=classes,
            pairs_=pairs,
            solution_=solutions[0] if is_binary else tuple(solutions),
            coef_=np.stack([solution.coef for solution in solutions]),
            intercept_=np.array([solution.intercept for solution in solutions]),
            margin_=margins[0] if is_binary else np.array(margins),
            support_=support,
            support_vectors_=values[support],
            duals_=duals[0] if is_binary else duals,
        )
        return self

    def signed_distance(self, X: Any, offset: Any = None) -> Array:
        """From the plane, positive on the later class's side; a column for each pair."""
        scores = self._scores(X, offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            return scores / np.linalg.norm(self.coef_, axis=1)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The score; or each class's votes, plus less than half a vote for its summed scores."""
        scores = self._scores(X, offset)
        if scores.ndim == 1:
            return scores
        first, second = np.eye(len(self.classes_))[np.array(np.triu_indices(len(self.classes_), 1))]
        wins, strength = (1 + np.sign(scores)) / 2, scores @ (second - first)
        return wins @ second + (1 - wins) @ first + strength / (4 * (1 + np.abs(strength)))


class MaxMargin(MarginModel):
    """The separating plane with the widest margin. Inseparable data raise `NotSeparableError`."""

    def __init__(
        self,
        *,
        constraints: Any = (),
        standardize: bool = False,
        fit_intercept: bool = True,
        solver: Any = "auto",
    ) -> None:
        self.constraints = constraints
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.solver = solver

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        return HardMargin()

    def _penalty(self, y: Any, sample_weight: Any) -> Any:
        return Ridge(1.0)


class SVM(MarginModel):
    """The soft margin. `loss` is "hinge" or "squared_hinge"; `Ridge(lam)` means C = 1 / (n lam).

    A margin is measured by a penalty, so `penalty=None` stands for C = 1.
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
    ) -> None:
        options = {"standardize": standardize, "fit_intercept": fit_intercept, "solver": solver}
        super().__init__(penalty, constraints, **options)
        self.loss = loss

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        if isinstance(self.loss, Hinge | SquaredHinge):
            return self.loss
        if self.loss not in ("hinge", "squared_hinge"):
            raise ValueError(f"loss must be 'hinge' or 'squared_hinge', but it is {self.loss!r}.")
        return Hinge() if self.loss == "hinge" else SquaredHinge()

    def _penalty(self, y: Any, sample_weight: Any) -> Any:
        if self.penalty is not None:
            return self.penalty
        if sample_weight is None:
            return Ridge(1 / max(np.size(y), 1))
        return Ridge(1 / read_weights(sample_weight, len(sample_weight)).sum())
