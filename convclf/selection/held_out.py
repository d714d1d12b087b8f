"""Every candidate's loss in every fold, pooled into a mean and a standard error.

The mean weighs each fold by its held-out rows, so a loss by row is simply averaged over them. The
standard error is the folds' weighted standard deviation over the root of their number, as in
glmnet. A candidate that fails in any fold has neither: its other folds would flatter it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..design.vetted import KnownLevels, within_whole
from ..errors import quiet_fits
from ..estimators.base import Estimator
from ..estimators.components import ComponentModel
from ..penalties import Penalty
from ..progress import run_with_progress
from .folds import Split
from .samples import Fold, Outcomes, Sample, last_step, take_rows
from .scoring import Forecast, Scoring
from .sweeps import FAILURES, Candidate, sweep

# Our fits to less are mostly Python, so threads would only queue for the interpreter.
FEWEST_PARALLEL_ENTRIES = 50_000


class Tally(NamedTuple):
    """Some folds' number and weight, and the mean and weighted scatter of their losses."""

    n_folds: int
    weight: float
    mean: Array
    scatter: Any = 0.0

    @classmethod
    def pool(cls, parts: Sequence["Tally"]) -> "Tally":
        weights, means = np.array([p.weight for p in parts]), np.array([p.mean for p in parts])
        mean = np.tensordot(weights / weights.sum(), means, 1)
        scatter = sum(p.scatter for p in parts) + np.tensordot(weights, (means - mean) ** 2, 1)
        return cls(sum(p.n_folds for p in parts), weights.sum(), mean, scatter)

    @property
    def se(self) -> Array:
        if self.n_folds == 1:
            return np.full(self.mean.shape, np.nan)
        return np.sqrt(self.scatter / self.weight / (self.n_folds - 1))


@dataclass(frozen=True)
class HeldOut:
    """The tally has a row a candidate and a column a scoring. `errors` has a list a candidate."""

    tally: Tally
    errors: list[list[Exception]]
    recoded: set[Any]  # factors with a level that some training set lacked


def evaluate(
    model: Any,
    candidates: Sequence[Candidate],
    sample: Sample,
    outcomes: Outcomes,
    folds: Sequence[Split],
    scorings: Sequence[Scoring],
    known: tuple[list[Tally], Sequence[int]] | None = None,
) -> HeldOut:
    """`known` holds the tallies of folds that need no fit, and the numbers of those that do."""
    tallies, numbers = known or ([], range(len(folds)))
    shares_work = not any(scoring.needs_model for scoring in scorings)
    recoded: set[Any] = set()
    weights: dict[int, float] = {}
    row_weights = np.bincount(outcomes.rows, outcomes.weights)

    def work(number: int) -> Iterator[tuple[int, Any]]:
        training, held_out = folds[number]
        truth = outcomes.of_rows(held_out)
        weights[number] = truth.weights.sum()
        X = take_rows(sample.X, truth.rows)
        fold = Fold(sample.take(training), row_weights[training], X, truth.offset, recoded)
        for position, result in sweep(model, dict(enumerate(candidates)), fold, shares_work):
            losses = result if isinstance(result, Exception) else _losses(result, truth, scorings)
            # A traceback would keep the fold's rows alive.
            yield position, losses.with_traceback(None) if isinstance(losses, Exception) else losses

    is_small = getattr(sample.X, "size", np.inf) < FEWEST_PARALLEL_ENTRIES
    in_parallel = not (is_small and isinstance(last_step(model), Estimator))
    # A rare dummy is often constant in one training set. The final fit warns about all rows.
    levels = _levels_to_keep(model, candidates, outcomes.levels)
    with quiet_fits(), within_whole(levels, outcomes.reading):
        results = run_with_progress(
            work, numbers, len(candidates), "Cross-validating", in_parallel=in_parallel
        )
    errors: list[list[Exception]] = [[] for _ in candidates]
    for number, steps in zip(numbers, results, strict=True):
        table = np.full((len(candidates), len(scorings)), np.nan)
        for position, step in steps:
            if isinstance(step, Exception):
                errors[position].append(step)
            else:
                table[position] = step
        tallies.append(Tally(1, weights[number], table))
    return HeldOut(Tally.pool(tallies), errors, recoded)


def _levels_to_keep(
    model: Any, candidates: Sequence[Candidate], levels: KnownLevels
) -> KnownLevels:
    """Those of the factors that must have the same columns in every fold. Any other is coded from
    the fold's own rows, as in a plain refit."""
    settings = [vars(model), *candidates]
    if isinstance(model, ComponentModel) or any(map(_refers_to_columns, settings)):
        return levels
    # Contrasts name their levels, and no column holds an expression's, for `held_out` to recode.
    return {
        source: own
        for source, own in levels.items()
        if source.code is not None and (source.declares is None or "," in source.code)
    }


def _refers_to_columns(settings: Mapping[str, Any]) -> bool:
    """Whether these parameters may give something for a dummy, by its name or its position."""
    given = {name.rpartition("__")[2]: value for name, value in settings.items()}
    if given.get("constraints") or any(given.get(k) is not None for k in ("weights", "groups")):
        return True
    parts = penalty.summands() if isinstance(penalty := given.get("penalty"), Penalty) else ()
    return any(
        not type(part).__module__.startswith("convclf.") or _refers_to_columns(vars(part))
        for part in parts
    )


def _losses(
    forecast: Forecast, truth: Outcomes, scorings: Sequence[Scoring]
) -> list[float] | Exception:
    try:
        losses = [scoring(forecast, truth) for scoring in scorings]
    except FAILURES as error:
        return error
    return losses if np.isfinite(losses).all() else ValueError("Its score is not finite.")
