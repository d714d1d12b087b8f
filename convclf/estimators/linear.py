"""Estimators that are a `Problem`: they state it, solve it, and keep the coefficients."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Array, Matrix
from ..columns import counted, renaming
from ..design import Block, Design, check_finite
from ..design.elsewhere import DeviceMatrix
from ..design.formula_response import offset_from
from ..design.frames import as_frame, as_pandas
from ..elsewhere import gather
from ..inputs import Inputs, per_row
from ..losses import Loss
from ..observations import Observations
from ..problem import Problem
from ..responses import in_class_order, read_numbers
from ..solution import Solution
from .base import Classifier, Estimator
from .by_rows import by_rows


class LinearModel(Estimator):
    """`coef_` has a row for each score, as in scikit-learn; `solution_` is the problem's own."""

    coef_: Array
    intercept_: Any
    solution_: Solution
    formula: str | None = None
    missing: str = "raise"
    _predicts_on_devices = True

    def __init__(
        self,
        penalty: Any = None,
        constraints: Any = (),
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        solver: Any = "auto",
        formula: str | None = None,
        missing: str = "raise",
    ) -> None:
        self.penalty = penalty
        self.constraints = constraints
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.formula = formula
        self.missing = missing

    def __sklearn_clone__(self) -> Any:
        """Constraint functions are kept, since copies would part the variables that they share."""
        twin, given = super().__sklearn_clone__(), vars(self).get("constraints")
        if isinstance(given, list | tuple):
            pairs = zip(given, twin.constraints, strict=True)
            twin.constraints = type(given)(
                own if callable(own) else copied for own, copied in pairs
            )
        elif callable(given):
            twin.constraints = given
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @cached_property
    def n_iter_(self) -> Any:
        """The solver's iterations; an array where there is a solution for each pair of classes."""
        if isinstance(self.solution_, tuple):
            return np.array([each.n_iter for each in self.solution_])
        return self.solution_.n_iter

    def _loss(self, y: Any, sample_weight: Any) -> Loss:
        raise NotImplementedError

    def _penalty(self, inputs: Inputs) -> Any:
        return self.penalty

    def _gather(self, X: Any, *data: Any, **more: Any) -> Inputs:
        if isinstance(penalty := vars(self).get("penalty"), str) and "~" in penalty:
            raise TypeError(f"The first argument is the penalty. Write formula={penalty!r}.")
        if isinstance(X, Inputs):
            return X
        more |= {"formula": self.formula, "missing": self.missing, "is_offset_sorted": True}
        return self._reading(gather(X, *data, **more))

    def problem(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        cluster: Any = None,
    ) -> Problem:
        """The problem that `fit` would solve. A `cluster` column is kept out of the predictors."""
        inputs = self._gather(X, y, sample_weight, offset, trials=trials, cluster=cluster)
        return Problem(
            inputs,
            None,
            self._loss(inputs.y, inputs.weights),
            self._penalty(inputs),
            self.constraints,
            intercept=self.fit_intercept,
            standardize=self.standardize,
        )

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
    ) -> Self:
        """The arguments after X may name columns of it. With `trials`, y counts successes."""
        problem = self.problem(X, y, sample_weight, offset, trials=trials)
        return self._keep(problem, problem.solve(self.solver))

    def _keep(self, problem: Problem, solution: Solution) -> Self:
        self._store_linear(problem.data, **self._fitted(problem, solution))
        return self

    def _store_linear(self, data: Observations, **fitted: Any) -> None:
        origin: dict[str, Any] = {"_had_offset": data.offset is not None, "_offsets": data.offsets}
        origin |= {"n_dropped_": data.n_dropped, "_weighting": data.weighting}
        self._store(data.columns, **origin | fitted)

    def _fitted(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        """The fitted attributes."""
        fitted = {
            "solution_": solution,
            "_deviations": problem.data.moments.deviation,
            "coef_": np.array(solution.coef.T, ndmin=2),
            "intercept_": np.array(solution.intercept, ndmin=1),
        }
        return fitted if problem.classes is None else fitted | {"levels_": problem.data.levels}

    def _offset(self, X: Any, offset: Any, n_rows: int) -> Array | None:
        """That of new rows: as given, or else from the columns that the fit took it from."""
        if offset is None and not vars(self).get("_had_offset"):
            return None
        frame = as_frame(X)
        if offset is None:
            sources = vars(self).get("_offsets", ())
            names = [name for source in sources for name in source.variables]
            if frame is None or not sources or any(name not in frame.columns for name in names):
                columns = f" or the {counted('column', names)}" if names else ""
                raise ValueError(
                    f"This model was fitted with an offset, so pass offset={columns} for these "
                    "rows too; use zeros to leave it out."
                    + renaming(names, () if frame is None else frame.columns)
                )
            offset = offset_from(sources, frame)
        offset = in_class_order(per_row(offset, frame, "offset"), vars(self).get("classes_"))
        return read_numbers(offset, n_rows, "offset", matrix=True)

    def _block_scores(self, block: Block, offset: Array | None) -> Array:
        """A vector if there is one score."""
        scores = block.dot(self.coef_[0] if self.coef_.shape[:-1] == (1,) else self.coef_.T)
        if offset is not None:
            if offset.shape != scores.shape:
                raise ValueError(f"offset needs {scores[0].size} values a row, one for each score.")
            scores = scores + offset
        return (scores[:, None] if "cutpoints_" in vars(self) else scores) + self.intercept_

    def _scores(
        self, X: Any, offset: Any = None, finish: Callable[[Array], Array] = np.asarray
    ) -> Array:
        """`finish` is applied to each block of scores, while that is still in cache."""
        X = as_pandas(X)
        values = self._read_unchecked(X)
        offset = self._offset(X, offset, values.shape[0])
        return self._by_blocks(values, self._block_scores, offset, finish)

    def _by_blocks(
        self,
        values: Matrix,
        scores_of: Callable[[Block, Array | None], Array],
        offset: Array | None = None,
        finish: Callable[[Array], Array] = np.asarray,
    ) -> Array:
        def work(block: Block, offset: Array | None) -> Array:
            with np.errstate(invalid="ignore"):
                scores = scores_of(block, offset)
            if not np.isfinite(scores).all():  # a NaN or infinity in X shows here, at no cost
                check_finite(values, self._columns)
            return finish(scores)

        is_small = values.shape[0] < 10_000 and not isinstance(values, DeviceMatrix)
        return work(Block(values), offset) if is_small else Design(values).map(work, offset)


class LinearClassifier(Classifier, LinearModel):
    _by_score: ClassVar[tuple[str, ...]] = "coef_", "intercept_"

    def _decide(self, scores: Array) -> Array:
        """From a block of linear scores, the event's lead or a score for each of `classes_`."""
        return scores

    @by_rows
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset, lambda scores: self._decision(self._decide(scores)))

    @by_rows
    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._scores(X, offset, lambda scores: self._choose(self._decide(scores)))
