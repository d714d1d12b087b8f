"""Logistic regression with a Gaussian prior and a Laplace posterior.

The posterior is kept as a square root of its covariance, about the columns' means, so variances
keep their digits far from the origin. With more columns than rows the fit is made in the rows'
span; across it the data say nothing, and the posterior is the prior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, Matrix
from ..design import Block, Design, Scaling
from ..inference.covariance import plain_risk
from ..inference.estimates import by_outcome, intercept_name
from ..inference.laplace import Evidence, sandwich_root
from ..inference.predictive import predictive_scores
from ..inference.summary import Summary, coefficient_table
from ..inference.units import units_of
from ..inputs import Inputs
from ..losses import Logistic, Multinomial
from ..parameters import check_number
from ..penalties import Ridge
from ..problem import Problem
from ..responses import has_two_classes
from ..solvers.dispatch import solve
from ..threads import serial_blas
from .base import Classifier, Estimator
from .probabilities import log_probabilities

MOST_PARAMETERS = 3000
MOST_SPANNING_ENTRIES = 20_000_000  # of the dense basis of wide, sparse rows
# A squared distance from the span that is this small a share is measured again, not by subtraction.
FEW_DIGITS = 1e-6


@dataclass(frozen=True, eq=False)
class _Posterior:
    """Over Z = [1, X through `scaling`, then through `span`], with a column for each score.

    The covariance is `root` times its transpose, plus `prior_variance` across the span.
    """

    scaling: Scaling
    span: Array | None
    mode: Array
    root: Array
    prior_variance: float

    def scores(self, block: Block) -> tuple[Array, Array]:
        """The mean and covariance of the scores of each row, as seen through `scaling`."""
        n_scores, across = self.mode.shape[1], np.zeros(1)
        if self.span is not None:
            rows = block.toarray()
            inside = rows[:, 1:] @ self.span
            squares = np.sum(rows[:, 1:] ** 2, axis=1)
            unseen = squares - np.sum(inside**2, axis=1)
            lost = unseen < FEW_DIGITS * squares
            unseen[lost] = np.sum((rows[lost, 1:] - inside[lost] @ self.span.T) ** 2, axis=1)
            across = np.multiply.outer(unseen, self._prior_covariance(n_scores))
            block = Block(np.hstack([rows[:, :1], inside]))
        both = block.dot(np.hstack([self.mode, self.root.reshape(len(self.root), -1)]))
        roots = both[:, n_scores:].reshape(len(both), n_scores, -1)
        return both[:, :n_scores], np.einsum("ikm,ilm->ikl", roots, roots) + across

    def _prior_covariance(self, n_scores: int) -> Array:
        return self.prior_variance * (np.eye(n_scores) - (n_scores > 1) / n_scores)

    def coefficients(self, n_columns: int) -> tuple[Array, Array]:
        """The means and standard deviations in the user's units, with the intercepts in row 0."""
        scaling, n_scores = self.scaling, self.mode.shape[1]
        slopes, root = self.mode[1:], self.root[1:]
        if self.span is None:
            variances = np.sum(root**2, axis=2)
        else:
            slopes, unseen = self.span @ slopes, 1 - np.sum(self.span**2, axis=1)
            for j in np.flatnonzero(unseen < FEW_DIGITS):
                unseen[j] = np.sum((self.span @ self.span[j] - (np.arange(len(unseen)) == j)) ** 2)
            seen = [np.sum((self.span @ root[:, k]) ** 2, axis=1) for k in range(n_scores)]
            variances = (
                np.transpose(seen) + unseen[:, None] * self._prior_covariance(n_scores)[0, 0]
            )
        means, deviations = np.zeros((2, 1 + n_columns, n_scores))
        means[1 + scaling.kept] = slopes / scaling.scale[:, None]
        deviations[1 + scaling.kept] = np.sqrt(variances) / scaling.scale[:, None]
        at_origin, covariance = self.scores(Block(scaling.apply(np.zeros((1, n_columns)))))
        means[0], deviations[0] = at_origin[0], np.sqrt(covariance[0].diagonal())
        return means, deviations


class BayesianLogit(Classifier, Estimator):
    """Each coefficient has the prior N(0, prior_sd^2), per standard deviation of its column.

    `coef_` is the posterior mode and `coef_sd_` its standard deviation; `predict_proba` averages
    over the posterior. With three or more classes the coefficients sum to zero over the classes.

    Parameters
    ----------
    prior_sd : float, optional
        By default the one with the greatest evidence.
    standardize : bool, default=True
        Whether the prior is per standard deviation of a column, or per unit.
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

    coef_: Array
    coef_sd_: Array
    intercept_: Array
    intercept_sd_: Array
    prior_sd_: float
    log_evidence_: float
    _posterior: _Posterior
    _n_rows: float
    _takes_proportions = True
    _by_score = "coef_", "coef_sd_", "intercept_", "intercept_sd_"

    def __init__(
        self,
        prior_sd: float | None = None,
        *,
        standardize: bool = True,
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.prior_sd = prior_sd
        self.standardize = standardize
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None) -> Self:
        if self.prior_sd is not None:
            check_number("prior_sd", self.prior_sd, strict=True)
        options = {"trials": trials, "formula": self.formula, "missing": self.missing}
        inputs = self._reading(Inputs.gather(X, y, sample_weight, **options))
        loss = Logistic() if has_two_classes(inputs.y, inputs.weights) else Multinomial()
        problem = Problem(inputs, None, loss, Ridge(1.0), standardize=self.standardize)
        data = problem.data
        _check_problem(problem)
        with serial_blas(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            posterior, log_evidence, n_iter = self._approximate(problem)
            means, deviations = posterior.coefficients(data.columns.count)
        self._store(
            data.columns,
            _posterior=posterior,
            _n_rows=data.count,
            _weighting=data.weighting,
            n_dropped_=data.n_dropped,
            levels_=data.levels,
            prior_sd_=posterior.prior_variance**0.5,
            log_evidence_=log_evidence,
            n_iter_=n_iter,
            _deviations=data.moments.deviation,
            coef_=means[1:].T,
            intercept_=means[0],
            coef_sd_=deviations[1:].T,
            intercept_sd_=deviations[0],
        )
        return self

    def _approximate(self, problem: Problem) -> tuple[_Posterior, float, int]:
        data, n_scores, span = problem.data, problem.statement.n_scores, None
        scaling, count = problem.coordinates.scaling, data.count
        units = scaling.scale if self.standardize else np.ones(len(scaling.kept))
        variances, independent = (scaling.scale / units) ** 2, units_of(problem)
        if len(scaling.kept) > len(data.weights):
            scaling = Scaling(True, scaling.kept, scaling.center, units)
            span, triangle = linalg.qr(scaling.apply(data.values)[:, 1:].T, mode="economic")
            codes, loss = data.response.codes, problem.loss
            problem = Problem(triangle.T, codes, loss, Ridge(1.0), sample_weight=data.weights)
            span = span[:, problem.coordinates.scaling.kept]
        evidence = Evidence(problem.scaled, count)
        is_searched = self.prior_sd is None and len(variances)  # y ~ 1 has no slope to shrink
        precision = (
            evidence.best_precision(variances) if is_searched else (self.prior_sd or 1) ** -2.0
        )
        final = problem.with_penalty(Ridge(precision / count))
        solution = solve(final, "auto", 1e-8, None, evidence.params)
        params = solution.params
        log_evidence, factor = evidence.at(params, precision)
        root = linalg.lapack.dtrtri(factor)[0]
        if data.is_uneven:
            root = sandwich_root(plain_risk(problem, None), params, root, independent, count)
        both = np.column_stack([params, root])
        both = both.reshape(-1, n_scores, 1 + len(params))
        if n_scores > 1:
            both = both - both.mean(axis=1, keepdims=True)
        if span is not None:
            inner = problem.coordinates.scaling
            both[1:] /= inner.scale[:, None, None]
            both[0] -= np.tensordot(inner.center, both[1:], 1)
        posterior = _Posterior(scaling, span, both[..., 0], both[..., 1:], 1 / precision)
        return posterior, log_evidence, solution.n_iter

    def _by_block(self, values: Matrix, work: Any) -> Array:
        posterior = self._posterior

        def run(block: Block) -> Array:
            return work(*posterior.scores(block))

        width = max(posterior.root[0].size, posterior.scaling.width)
        with serial_blas():
            return Design(values, posterior.scaling).map(run, width=width)

    def score_distribution(self, X: Any) -> tuple[Array, Array]:
        """The posterior mean and standard deviation of each row's log odds of the event,
        `levels_[1]`, or of its score for each of `classes_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        both = self._by_block(
            self._read(X), lambda mean, cov: np.stack([mean, cov.diagonal(0, 1, 2) ** 0.5], axis=1)
        )
        both = both[..., 0] if both.shape[2] == 1 else self._to_classes(both)
        return both[:, 0], both[:, 1]

    def _predictive(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` gets the event's log odds, or the log probability of each of `classes_`."""

        def work(means: Array, covariances: Array) -> Array:
            scores = predictive_scores(means, covariances)
            return finish(scores if scores.ndim == 1 else self._to_classes(scores))

        return self._by_block(self._read(X), work)

    def predict(self, X: Any) -> Array:
        return self._choose(self._predictive(X, np.asarray))

    def decision_function(self, X: Any) -> Array:
        """The predictive log odds of `classes_[1]`, or with more than two the log probabilities.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        return self._predictive(X, self._decision)

    def predict_proba(self, X: Any) -> Array:
        def finish(scores: Array) -> Array:
            if scores.ndim == 2:
                return np.exp(scores)
            return Logistic().probabilities(self._decision(scores))

        return self._predictive(X, finish)

    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`, which stays accurate where that rounds to 0 or 1.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to predict.
        """
        return self._predictive(X, lambda s: log_probabilities(Logistic(), self._decision(s)))

    def summary(self, level: float = 0.95) -> Summary:
        """Posterior modes, standard deviations and credible intervals."""
        check_is_fitted(self)
        titles = self._columns.titles
        index = pd.Index([intercept_name(titles), *titles], tupleize_cols=False)
        means = np.column_stack([self.intercept_, self.coef_])
        deviations = np.column_stack([self.intercept_sd_, self.coef_sd_])
        notes = []
        if len(self.coef_) > 1:
            index = by_outcome("class", self.levels_.tolist(), index)
            means, deviations = self._to_levels(means.T).T, self._to_levels(deviations.T).T
        else:
            notes.append("Models {1!r} against {0!r}.".format(*self.levels_.tolist()))
        if (weighting := self._weighting) is not None:
            notes += weighting.notes
            if weighting.is_uneven:
                notes.append("The posterior's spread is adjusted to the weights by a sandwich.")
        table = coefficient_table(index, means.ravel(), deviations.ravel(), level)
        statistics = {
            "Observations": self._n_rows,
            "Prior standard deviation": self.prior_sd_,
            "Log evidence": self.log_evidence_,
        }
        reason = "se and the intervals describe the posterior, in its Laplace approximation."
        return Summary(
            "BayesianLogit",
            table.assign(z=np.nan, p=np.nan),
            statistics,
            notes,
            reason,
            level=level,
            is_log_odds=len(self.coef_) == 1,
        )


def _check_problem(problem: Problem) -> None:
    data = problem.data
    if data.offset is not None or not problem.intercept:
        raise ValueError("BayesianLogit needs an intercept and takes no offset. Edit the formula.")
    n_rows, n_varying = len(data.weights), int(np.count_nonzero(data.moments.deviation))
    if data.columns.count and not n_varying:
        raise ValueError("Every column of X is constant, so there is nothing to fit.")
    size = min(n_rows, n_varying) * problem.statement.n_scores
    is_wide_sparse = sparse.issparse(data.values) and n_varying > n_rows
    if size > MOST_PARAMETERS or (is_wide_sparse and n_rows * n_varying > MOST_SPANNING_ENTRIES):
        raise ValueError(
            f"The posterior of {n_varying:,} columns on {n_rows:,} rows is too large to hold: the "
            f"limits are {MOST_PARAMETERS:,} for min(rows, columns) times the scores a row, and "
            f"{MOST_SPANNING_ENTRIES:,} for rows times columns if X is wide and sparse. "
            "Logit(Ridge(lam)) gives the same mode."
        )
