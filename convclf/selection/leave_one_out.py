"""Leave-one-out for least squares, ridge and LDA, equal to n refits without making them.

This decides whether a search has that form, and tallies the scores that `downdate` gives.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..estimators.lda import LDA
from ..estimators.least_squares import LeastSquares, LinearProbability
from ..penalties import Ridge, column_weights
from ..progress import run_with_progress
from ..threads import serial_blas
from .downdate import BLOCK_ENTRIES, Downdate
from .folds import Partition, Split
from .held_out import Tally
from .samples import Outcomes, Sample
from .scoring import Forecast, Scoring
from .shortcuts import score_reader
from .sweeps import Candidate, configured


def closed_form(
    model: Any,
    candidates: Sequence[Candidate],
    sample: Sample,
    outcomes: Outcomes,
    folds: Sequence[Split],
    scoring: Scoring,
) -> tuple[list[Tally], list[int]] | None:
    """Tallies of most rows, and the folds that still need a fit; None if there is no such form."""
    if not (isinstance(folds, Partition) and folds.leaves_one_out and scoring.by_row):
        return None
    if len(folds.rows) < len(outcomes.rows) or not _is_ridge(model, candidates):
        return None
    own = getattr(model.penalty, "lam", 0.0)
    lams = np.array([candidate.get("penalty__lam", own) for candidate in candidates], dtype=float)
    largest = configured(model, candidates[int(lams.argmax())])
    problem = largest.problem(sample.X, sample.y, **sample.options)
    encoding = problem.data.columns.encoding
    if encoding is not None and any(source.state for source in encoding.levels):
        return None  # knots and the like are learnt from each training set
    strengths = column_weights(getattr(model.penalty, "weights", None), problem.data.columns)
    if not (problem.intercept and strengths.all() and lams.min() >= 0):
        return None
    with serial_blas():
        downdate = Downdate(problem, lams, strengths, getattr(model, "priors", None) is not None)
        if not downdate.is_accurate:
            return None
    reader, entries = score_reader(model, problem.data.levels), np.flatnonzero(folds.labels >= 0)
    height = max(BLOCK_ENTRIES // downdate.entries_a_row, 1)

    def work(start: int) -> Iterator[tuple[list[Tally], list[int]]]:
        rows = entries[start : start + height]
        with np.errstate(divide="ignore", invalid="ignore"):
            scores, is_sound = downdate.scores(rows)
        truth, tallies = outcomes.take(rows[is_sound]), []
        if is_sound.any():
            scores = scores if is_sound.all() else scores[is_sound]
            repeated = replace(truth, target=truth.target.repeat(len(lams), axis=0))
            forecast = Forecast(reader, scores.reshape(-1, *scores.shape[2:]))
            losses = scoring.loss(forecast, repeated).reshape(-1, len(lams))
            total = truth.weights.sum()
            mean = truth.weights @ losses / total
            scatter = truth.weights @ (losses - mean) ** 2
            tallies.append(Tally(len(losses), total, mean[:, None], scatter[:, None]))
        yield tallies, folds.labels[rows[~is_sound]].tolist()

    blocks = run_with_progress(work, range(0, len(entries), height), 1, "Leaving one out")
    return [t for (part,) in blocks for t in part[0]], [k for (part,) in blocks for k in part[1]]


def _is_ridge(model: Any, candidates: Sequence[Candidate]) -> bool:
    return (
        type(model) in (LeastSquares, LinearProbability, LDA)
        and (model.penalty is None or type(model.penalty) is Ridge)
        and not model.constraints
        and model.class_weight is None
        and getattr(model, "n_components", None) is None
        and all(set(candidate) <= {"penalty__lam"} for candidate in candidates)
    )
