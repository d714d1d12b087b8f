"""The remedies for separation side by side: what each fits, and how well it predicts."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .columns import listing
from .errors import SeparationError, quiet_fits
from .estimators.likelihood import LikelihoodModel, Logit
from .firth import Firth
from .inference.any_model import named_coefficients
from .losses.binary import BinaryLikelihood
from .penalties import Bridge, Lasso, Penalty, Ridge
from .problem import Problem
from .selection.folds import Split, make_folds, read_groups
from .selection.held_out import evaluate
from .selection.reports import first_sentence
from .selection.samples import Outcomes, Sample
from .selection.scoring import ERROR, LOG_LOSS
from .selection.sweeps import FAILURES, Candidate, configured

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

    The default penalties are none, ridge, lasso and bridge (q = 1.5) at lam = 1 / n, and Firth.
    A dict names the rows. `estimator` is `Logit()` unless another likelihood model is given.
    `deviance` is -2 times the loglikelihood. Where all rows or a fold's are separated, `reason`
    says so, and the likelihood's limit stands in for the fit.
    """
    model = Logit() if estimator is None else estimator
    if not isinstance(model, LikelihoodModel):
        raise TypeError(f"estimator must be a logit or probit model, but it is {estimator!r}.")
    model = configured(model, {"on_separation": "raise"})
    sample = Sample.of(X, y, model, sample_weight=sample_weight, offset=offset, trials=trials)
    sample, groups = read_groups(model, sample, groups)
    # Bad input is reported here, with the user's row numbers, and not as five failed remedies.
    problem = model.problem(sample.X, sample.y, **sample.options)
    names, chosen = _read_penalties(penalties, problem)
    candidates = [{"penalty": each} for each in chosen]
    with quiet_fits():
        outcomes = Outcomes.read(model, sample)
    folds, notes = make_folds(cv, sample, outcomes, groups, random_state)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    rows, coefficients = [], []
    scores = _cross_validate(model, candidates, sample, outcomes, folds)
    for candidate, (error, log_loss, trouble) in zip(candidates, scores, strict=True):
        row, coef = _fit(configured(model, candidate), sample)
        # Every fold of separated data is separated too, which needs no saying.
        reasons = [row["reason"], "" if row["status"] == "separated" else trouble]
        reason = "; ".join(filter(None, reasons))
        rows.append(row | {"cv_error": error, "cv_log_loss": log_loss, "reason": reason})
        coefficients.append(coef)
    table = pd.DataFrame(rows, columns=LEADING).astype({"nonzero": "Int64"})
    table = pd.concat([table, _side_by_side(coefficients, problem)], axis=1)
    return table.set_axis(pd.Index(names, name="penalty"))


def _read_penalties(penalties: Any, problem: Problem) -> tuple[list[Any], list[Penalty | None]]:
    if penalties is None:
        # A unit normal prior on each standardised coefficient, or its like. A tuned lam would make
        # the cross-validated errors optimistic.
        lam = float(f"{1 / problem.data.count:.2g}")
        penalties = [None, Ridge(lam), Lasso(lam), Bridge(lam, 1.5)]
        penalties += [Firth()] * problem.loss.is_plain(BinaryLikelihood)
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


def _cross_validate(
    model: Any,
    candidates: list[Candidate],
    sample: Sample,
    outcomes: Outcomes,
    folds: Sequence[Split],
) -> Iterator[tuple[float, float, str]]:
    """Each candidate's error rate and log loss, and what went wrong in its folds."""
    data = sample, outcomes, folds
    held_out = evaluate(model, candidates, *data, [ERROR, LOG_LOSS])
    for candidate, (error, log_loss), failures in zip(
        candidates, held_out.tally.mean, held_out.errors, strict=True
    ):
        where = f"in {len(failures)} of {held_out.tally.n_folds} folds"
        if not failures:
            yield error, log_loss, ""
        elif all(isinstance(failure, SeparationError) for failure in failures):
            # The limit still classifies, but its probabilities of 0 and 1 have no useful log loss.
            limit = evaluate(model, [candidate | {"on_separation": "limit"}], *data, [ERROR])
            yield limit.tally.mean[0, 0], np.nan, f"separated {where}"
        else:
            yield error, log_loss, f"failed {where}: {first_sentence(failures[0])}"


def _fit(model: Any, sample: Sample) -> tuple[dict[str, Any], dict[Any, float]]:
    """A row of the table, and the coefficients by (column, class); intercepts' column is None."""
    try:
        with quiet_fits():
            sample.fit(model.set_params(on_separation="limit"))
    except SeparationError as error:
        return {"status": "separated", "reason": f"{error.separation.kind} separation"}, {}
    except FAILURES as error:
        return {"status": "failed", "reason": first_sentence(error)}, {}
    separation, aliased = model.separation_, model.solution_.aliased
    reasons = [f"{separation.kind} separation"] if separation else []
    reasons += [f"aliased: {listing(aliased, 2)}"] if aliased else []
    row = {
        "status": "separated" if separation else model.solution_.status,
        "deviance": model._inference().goodness.deviance,
        "nonzero": np.count_nonzero(model.coef_),
        "reason": "; ".join(reasons),
    }
    return row, named_coefficients(model)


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
