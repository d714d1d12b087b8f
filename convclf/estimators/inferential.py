"""Linear models that also report on their sampling error: tables, effects, intervals and tests.

A fitted model keeps no rows, so the methods that need them take X.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import counted
from ..design.frames import as_pandas
from ..errors import quiet_fits
from ..inference.complexity import effective_df
from ..inference.covariance import Clusters, check_kind
from ..inference.effects import marginal_effects
from ..inference.estimates import Estimates
from ..inference.hypotheses import HypothesisTest, wald_test
from ..inference.lost_levels import has_lost_level, lost_levels
from ..inference.predictions import prediction_intervals
from ..inference.report import summarise
from ..inference.scenarios import Scenario
from ..inference.summary import Summary
from ..inputs import BY_ROW, Counting, per_row
from ..problem import Problem
from ..responses import as_rows
from ..solution import Solution
from ..solvers.limit import Limit
from ..threads import serial_blas
from .class_order import ClassOrder
from .linear import LinearModel


class InferentialModel(LinearModel):
    """`cov` is "model", "HC0" to "HC3", or with clusters "cluster", "CV3" or "CV3L".

    `covariance_` covers the intercepts and then `solution_.coef.ravel()`, whose classes are in the
    order of `levels_`. It is None for a penalised or constrained fit, and zero for aliased columns
    and a reference class. With over 10,000 coefficients, most of them aliased, it is sparse.
    """

    _title: ClassVar[str]
    _estimates: Estimates
    _counting: Counting
    _lost_levels: Mapping[Any, list[Any]] = MappingProxyType({})
    cov: str
    n_dropped_: int

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        cluster: Any = None,
        *,
        trials: Any = None,
    ) -> Self:
        """Any of the arguments after X may name a column of it. With `trials`, y counts successes.

        `cluster` labels the groups within which rows may be dependent, and clusters the errors.
        """
        check_kind(self.cov, cluster)
        inputs = self._gather(X, y, sample_weight, offset, trials=trials, cluster=cluster)
        with serial_blas():  # once, and not for each stage
            problem = self.problem(inputs)
            clusters = None if cluster is None else Clusters.read(problem.data, cluster, self.cov)
            solution, limit = self._solve(problem)
            estimates = Estimates.of(problem, solution, self.cov, clusters, limit)
        fitted = self._fitted(problem, solution) | {"_estimates": estimates}
        fitted["_counting"] = inputs.counting
        fitted["_lost_levels"] = lost_levels(inputs, problem.data)
        fitted["covariance_"] = estimates.covariance and estimates.covariance.matrix()
        if problem.loss.is_likelihood:
            fitted["separation_"] = limit and limit.separation
        self._store_linear(problem.data, **fitted)
        return self

    def _solve(self, problem: Problem) -> tuple[Solution, Limit | None]:
        return problem.solve(self.solver), None

    def _inference(self) -> Estimates:
        check_is_fitted(self)
        return self._estimates

    def _solve_again(self, X: Any, y: Any, **data: Any) -> tuple[Problem, Solution, Limit | None]:
        """The fit's own problem, from rows that are checked to be the ones it was fitted to."""
        known, problem = self._inference(), self.problem(X, y, **data)
        if problem.data.columns == known.columns and np.isclose(
            problem.data.count, known.goodness.count, rtol=1e-12
        ):
            with quiet_fits():
                solution, limit = self._solve(problem)
            if np.isclose(solution.objective, known.solution.objective, rtol=1e-6, atol=0):
                return problem, solution, limit
        raise ValueError(
            "These are not the data and settings of the fit. Pass the same X, y, sample_weight, "
            "offset, trials and cluster as you passed to fit."
        )

    def _own_statistics(self) -> dict[str, Any]:
        return {"Rows dropped as missing": self.n_dropped_} if self.n_dropped_ else {}

    def summary(self, X: Any = None, y: Any = None, *, level: float = 0.95, **data: Any) -> Summary:
        """The coefficients and the fit's statistics, for printing, a notebook, LaTeX or pandas.

        Only a large penalised fit needs its data again, to give exact effective degrees of freedom.
        """
        estimates = self._inference()
        if isinstance(X, Real) or (data and X is None) or set(data) - set(BY_ROW):
            raise TypeError(
                "summary takes level=, such as level=0.9, and otherwise only what was passed to "
                f"fit: X, y, {', '.join(BY_ROW)}."
            )
        if X is not None and estimates.restriction is not None:
            problem, solution, _ = self._solve_again(X, y, **data)
            with serial_blas():
                estimates = replace(
                    estimates, complexity=effective_df(problem, solution, cheap=False)
                )
        is_multinomial = estimates.loss.is_likelihood and estimates.width > 1
        title = "Multinomial logit" if is_multinomial else self._title
        return summarise(estimates, title, level, self._own_statistics())

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> HypothesisTest:
        """Test that linear combinations of the coefficients equal `value`, with the fit's errors.

        Parameters
        ----------
        hypothesis : name, dict, list or matrix
            A name (of a coefficient, or of a term such as a factor), a dict of weights by name, a
            list of those, or a matrix with a column for each row of the summary.
        value : float or array, default=0.0
            What the combinations are tested against: one number, or one for each.

        Returns
        -------
        HypothesisTest
            Among collinear columns it tests as much as the data determine, which `df` counts. It is
            NaN if they determine nothing of some name, dict or row in the hypothesis.
        """
        return wald_test(self._inference(), hypothesis, value)

    def marginal_effects(
        self,
        X: Any,
        *,
        at: Any = None,
        discrete: Any = (),
        sample_weight: Any = None,
        offset: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each variable's effect on the prediction, through all its terms, averaged over X.

        A number's effect is a derivative, and a factor's or a boolean's is a change from the base
        level. An effect that the training rows cannot determine is NaN.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to average over. They count as in the fit: by the columns of weights or trials
            that it named, where X has them, and not at all if `missing="drop"` would leave them out
            or left out every row of their level.
        at : dict or "mean", optional
            Values at which to hold some variables, or "mean" for the effects at the mean row.
        discrete : name or list of names, default=()
            Columns of 0 and 1 whose effect is the change from 0 to 1.
        sample_weight : array or column name, optional
            The rows' weights, in place of those that the fit named.
        offset : array or column name, optional
            The rows' offsets, which are held fixed.
        level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            `effect`, `se`, `z`, `p`, `lower` and `upper`, for each variable and outcome.
        """
        X = as_pandas(X)
        estimates, X = self._inference(), X.to_frame() if isinstance(X, pd.Series) else X
        frame, variables = X if isinstance(X, pd.DataFrame) else None, estimates.columns.variables
        shared = {name for each in vars(self)["_offsets"] for name in each.variables} & {*variables}
        if shared and offset is None:
            raise ValueError(
                f"The offset changes with the {counted('variable', shared)}, which the effects "
                "would miss. Pass its values as offset= for the effects with the offset held fixed."
            )
        X = self._read_unchecked(X) if frame is None else X
        weights = self._counting.weights(X, variables, sample_weight, offset)
        if frame is not None and self.n_dropped_ and estimates.columns.encoding is not None:
            is_lost = has_lost_level(frame, weights > 0, estimates.columns, self._lost_levels)
            weights = np.where(is_lost, 0.0, weights)
        if not weights.all():
            rows = np.flatnonzero(weights)
            if (offset := per_row(offset, frame, "offset")) is not None:
                offset = as_rows(offset, len(weights), "offset", matrix=True)[rows]
            X, weights = X[rows] if frame is None else X.take(rows), weights[rows]
        values = self._read(X)
        data = values if estimates.columns.encoding is None else X
        scenario = Scenario(estimates.columns, data, weights / weights.sum()).at(at)
        offset = self._offset_by_level(X, offset, len(weights))
        return marginal_effects(estimates, scenario, offset, discrete, level)

    def _offset_by_level(self, X: Any, offset: Any, n_rows: int) -> Array | None:
        offset = self._offset(X, offset, n_rows)
        return self._to_levels(offset) if isinstance(self, ClassOrder) else offset

    def _intervals(self, X: Any, offset: Any, level: float, noise: float) -> pd.DataFrame:
        values = self._read(X)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        offset = self._offset_by_level(X, offset, values.shape[0])
        order = self._order if isinstance(self, ClassOrder) else None
        return prediction_intervals(self._estimates, values, offset, level, index, noise, order)

    def predict_interval(self, X: Any, offset: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        """Each row's predicted probability or mean, with its error and confidence interval.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        offset : array or column name, optional
            The rows' offsets, if the fit had them and X lacks their columns.
        level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            `prediction`, `se`, `lower` and `upper`. All are NaN for a row that breaks a dependency
            among the training columns, since the data cannot determine its prediction. With two
            classes they are of the event, `levels_[1]`; with more, of each of `classes_`.
        """
        return self._intervals(X, offset, level, 0.0)
