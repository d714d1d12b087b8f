"""The remedies for separation side by side: what each fits, and how well it predicts."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .errors import AliasedColumnsWarning, ConvergenceError, SeparationError
from .estimators.likelihood import LikelihoodModel, Logit
from .firth import Firth
from .losses.binary import BinaryLikelihood
from .penalties import Bridge, Lasso, Penalty, Ridge
from .problem import Problem
from .selection.folds import make_folds, read_groups
from .selection.held_out import evaluate, first_sentence
from .selection.samples import Outcomes, Sample, take_rows
from .selection.scoring import ERROR, LOG_LOSS, Forecast, own_probability
from .selection.sweeps import configured

LEADING = "status", "deviance", "cv_error", "cv_log_loss", "nonzero", "reason"


def compare_penalties(
    X: Any,
    y: Any = None,
    penalties: Iterable[Penalty | None] | Mapping[Any, Penalty | None] | None = None,
    *,
    estimator: LikelihoodModel | None = None,
    cv: Any = 10,
    random_state: Any = 0,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    trials: Any = None,
) -> pd.DataFrame:
    """A row for each penalty: its fit to all rows, and its errors on the same held-out folds.

    By default the penalties are none, ridge, lasso and bridge (q = 1.5) at lam = 1 / n, and Firth's.
    A dict names the rows. `estimator` is `Logit()` unless another likelihood model is given.
    `deviance` is -2 times the loglikelihood. A fit that does not exist, on all rows or in a fold,
    says why under `reason`.
    """
    model = Logit() if estimator is None else estimator
    if not isinstance(model, LikelihoodModel):
        raise TypeError(f"estimator must be a logit or probit model, but it is {estimator!r}.")
    sample = Sample.of(X, y, sample_weight=sample_weight, offset=offset, trials=trials)
    sample, groups = read_groups(model, sample, groups)
    # Bad input is reported here, with the user's row numbers, and not as five failed remedies.
    problem = model.problem(sample.X, sample.y, **sample.options)
    names, chosen = _read_penalties(penalties, problem)
    outcomes, candidates = Outcomes.read(model, sample), [{"penalty": each} for each in chosen]
    folds, notes = make_folds(cv, sample, outcomes, groups, random_state)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    held_out = evaluate(model, candidates, sample, outcomes, folds, [ERROR, LOG_LOSS])
    rows, coefficients = [], []
    for candidate, losses, errors in zip(
        candidates, held_out.tally.mean, held_out.errors, strict=True
    ):
        row, coef = _fit(configured(model, candidate), sample, outcomes)
        if errors and row["status"] in ("optimal", "local"):
            is_separation = all(isinstance(error, SeparationError) for error in errors)
            where = f"in {len(errors)} of {len(folds)} folds"
            failure = f"failed {where}: {first_sentence(errors[0])}"
            row["reason"] = "; ".join(
                filter(None, [row["reason"], f"separated {where}" if is_separation else failure])
            )
        rows.append(row | {"cv_error": losses[0], "cv_log_loss": losses[1]})
        coefficients.append(coef)
    table = pd.DataFrame(rows, columns=LEADING).astype({"nonzero": "Int64"})
    table = pd.concat([table, _side_by_side(coefficients, problem)], axis=1)
    return table.set_axis(pd.Index(names, name="penalty"))


def _read_penalties(penalties: Any, problem: Problem) -> tuple[list[Any], list[Penalty | None]]:
    if penalties is None:
        # A unit normal prior on each standardised coefficient, or its like. A tuned lam would make
        # the cross-validated errors optimistic.
        lam = float(f"{1 / problem.data.weights.sum():.2g}")
        penalties = [None, Ridge(lam), Lasso(lam), Bridge(lam, 1.5)]
        penalties += [Firth()] * isinstance(problem.loss, BinaryLikelihood)
    if isinstance(penalties, Penalty):
        penalties = [penalties]
    chosen = list(penalties.values() if isinstance(penalties, Mapping) else penalties)
    if not chosen:
        raise ValueError("penalties is empty. List some, such as [None, convclf.Ridge(0.1)].")
    for penalty in chosen:
        if not (penalty is None or isinstance(penalty, Penalty)):
            raise TypeError(f"A penalty must be None or such as convclf.Ridge(0.1): {penalty!r}.")
    if isinstance(penalties, Mapping):
        return list(penalties), chosen
    return ["none" if penalty is None else repr(penalty) for penalty in chosen], chosen


def _fit(model: Any, sample: Sample, outcomes: Outcomes) -> tuple[dict[str, Any], dict[Any, float]]:
    """A row of the table, and the coefficients by (column, class); intercepts' column is None."""
    try:
        with warnings.catch_warnings(action="ignore", category=AliasedColumnsWarning):
            sample.fit(model)
    except SeparationError as error:
        return {"status": "separated", "reason": f"{error.separation.kind} separation"}, {}
    except ConvergenceError as error:
        return {"status": "failed", "reason": first_sentence(error)}, {}
    forecast = Forecast(model, take_rows(sample.X, outcomes.rows), outcomes.offset)
    with np.errstate(divide="ignore"):
        deviance = -2 * outcomes.weights @ np.log(own_probability(forecast, outcomes)) + 0.0
    aliased = model.solution_.aliased
    row = {
        "status": model.solution_.status,
        "deviance": deviance,
        "nonzero": np.count_nonzero(model.coef_),
        "reason": f"{len(aliased)} aliased" if aliased else "",
    }
    return row, _coefficients(model)


def _coefficients(model: Any) -> dict[Any, float]:
    classes = model.classes_.tolist()
    scores = classes if len(model.coef_) > 1 else [None]
    if hasattr(model, "cutpoints_"):
        values = {(None, f"{a}|{b}"): c for a, b, c in zip(classes, classes[1:], model.cutpoints_)}  # noqa: B905
    else:
        values = {(None, k): value for k, value in zip(scores, model.intercept_, strict=True)}
    names = getattr(model, "column_names_", [f"x{j}" for j in range(model.coef_.shape[1])])
    for name, column in zip(names, model.coef_.T, strict=True):
        values |= {(name, k): value for k, value in zip(scores, column, strict=True)}
    return values


def _side_by_side(coefficients: list[dict[Any, float]], problem: Problem) -> pd.DataFrame:
    """A penalised factor has a column for every level. Elsewhere its reference level reads 0."""
    keys = list(dict.fromkeys(k for fit in sorted(coefficients, key=len)[::-1] for k in fit))
    values = [[fit.get(key, 0.0 if fit else np.nan) for key in keys] for fit in coefficients]
    constant = "cut-point" if problem.statement.n_cuts else "intercept"
    labels = dict.fromkeys(LEADING)
    for name, score in keys:
        label = constant if name is None else name
        label = label if score is None else f"{score}: {label}"
        while label in labels:
            label = f"{label} (column)"
        labels[label] = None
    return pd.DataFrame(values, columns=list(labels)[len(LEADING) :])
