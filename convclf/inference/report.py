"""Putting a fit's estimates into words: the rows, marks, statistics and notes of its summary."""

import math
from typing import Any

import numpy as np

from ..aliasing import describe_dependencies
from ..losses import Logistic, Multinomial, Ordinal
from ..solvers.base import LARGEST_SYSTEM
from .estimates import Estimates
from .summary import Summary, coefficient_table


def _marks(estimates: Estimates, errors: Any) -> dict[int, str]:
    positions = estimates.rows.positions
    marks = {}
    if estimates.covariance is not None:
        unknown = np.isnan(errors) & np.isfinite(estimates.flat[positions])
        marks = dict.fromkeys(np.flatnonzero(unknown).tolist(), "undetermined")
    aliased = np.isin(estimates.column_of(positions), estimates.aliased)
    return marks | dict.fromkeys(np.flatnonzero(aliased).tolist(), "aliased")


def _statistics(estimates: Estimates) -> dict[str, Any]:
    goodness, complexity = estimates.goodness, estimates.complexity
    df = None if complexity is None else complexity.df
    found: dict[str, Any] = {"Observations": goodness.count}
    if estimates.restriction is not None and df is not None:
        found["Effective degrees of freedom"] = df
    if estimates.loss.quadratic:
        return found | goodness.of_least_squares(df, estimates.has_intercept, estimates.width)
    return found | goodness.of_likelihood(df)


def _notes(estimates: Estimates, marks: dict[int, str]) -> list[str]:
    covariance, complexity, classes = estimates.covariance, estimates.complexity, estimates.classes
    notes = []
    if estimates.restriction is not None:
        notes.append(f"Fitted with {estimates.restriction}.")
        if complexity is None or not complexity.is_exact:
            what = "were not computed" if complexity is None else "come from a sample of the rows"
            notes.append(
                f"The effective degrees of freedom {what}. summary(X, y) gives them exactly, for "
                f"up to {LARGEST_SYSTEM:,} free coefficients."
            )
    elif estimates.is_firth:
        notes.append("Fitted with Firth's penalty; the statistics leave it out.")
    if classes is not None and estimates.outcomes is None:
        notes.append("Models {1!r} against {0!r}.".format(*classes.tolist()))
    elif classes is not None and estimates.reference is not None:
        notes.append(f"The reference class is {classes.tolist()[estimates.reference]!r}.")
    if (weighting := estimates.weighting) is not None:
        notes += weighting.notes
        if weighting.is_uneven:
            notes.append("The likelihood is a weighted sum, so AIC and BIC are only rough guides.")
        elif weighting.is_grouped and not (weighting.has_trials or weighting.kind):
            notes.append("Each proportion counts as one trial.")
            if covariance is not None and not covariance.is_robust:
                notes[-1] += " Pass trials, or if there are none, use cov='HC1'."
    if covariance is not None and covariance.root.any():
        by_t = f"; t with {covariance.df:,.10g} degrees of freedom" * (covariance.df < math.inf)
        notes.append(f"Standard errors: {covariance.description}{by_t}.")
        # The indicators of several classes sum to 1, which is a blind spot of no consequence.
        is_indicators = classes is not None and estimates.loss.quadratic and estimates.width > 1
        if covariance.has_blind_spots and not is_indicators and covariance.unsettled is None:
            notes.append(
                "Some coefficients rest on a single row or cluster, as its own dummy does, and "
                "their errors are far too small. HC3 and CV3 mark them."
            )
    if classes is not None and estimates.loss.quadratic and estimates.width == 1:
        notes.append("The likelihood is that of normal errors, and not comparable with a logit's.")
    if estimates.runaway is not None:
        notes.append(estimates.runaway.description)
    if "aliased" in marks.values():
        notes.append("Aliased: constant or collinear with other columns, and held at 0.")
        if (space := estimates.null_space) is not None:
            notes[-1] += f" {describe_dependencies(estimates.columns, space)}"
            if np.count_nonzero(space.involved) > len(estimates.aliased):
                notes[-1] += " The coefficients that remain include the aliased columns' effects."
    if "undetermined" in marks.values():
        notes.append(
            "Undetermined: it rests on separated rows, or on a single row or cluster, so its "
            "error cannot be estimated."
        )
    return notes


def summarise(estimates: Estimates, title: str, level: float, counts: dict[str, Any]) -> Summary:
    """`counts` are the estimator's own statistics."""
    labels, positions, signs = estimates.rows
    errors, loss = estimates.errors()[positions], estimates.loss
    coef = signs * estimates.flat[positions] + 0.0
    marks = _marks(estimates, errors)
    is_log_odds = isinstance(loss, Logistic) or (isinstance(loss, Ordinal) and loss.link == "logit")
    return Summary(
        title,
        coefficient_table(labels, coef, errors, level, estimates.df),
        _statistics(estimates) | counts,
        _notes(estimates, marks),
        estimates.reason,
        marks,
        level,
        estimates.df,
        is_log_odds or (isinstance(loss, Multinomial) and estimates.reference is not None),
        n_constants=estimates.n_cuts or int(estimates.has_intercept),
        confounded=np.flatnonzero(~estimates.is_estimable[positions]).tolist(),
    )
