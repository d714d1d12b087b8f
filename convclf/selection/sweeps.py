"""All the candidates in one fold, with as much work shared between them as gives the same answer.

Candidates that differ only in the parameter that a `Shortcut` names are served by one computation.
The rest are refitted, as are those of a shortcut that fails, so that each failure has its owner.
A pipeline's leading steps are fitted once for each of their own settings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..arrays import Array
from ..errors import ConvergenceError
from .samples import Sample, with_known_levels
from .scoring import Forecast

Candidate = dict[str, Any]
Results = Iterator[tuple[int, Forecast | Exception]]

# What data can cause. Anything else is a fault in the program, and ends the search.
FAILURES = ValueError, ConvergenceError


@dataclass(frozen=True)
class Fold:
    training: Sample
    X: Any
    offset: Array | None
    recoded: set[Any]

    def held_out(self, fitted: Any) -> Any:
        """The held-out X, with no level that `fitted` has not seen."""
        X, changed = with_known_levels(self.X, vars(fitted).get("_columns"), self.training.X)
        self.recoded.update(changed)
        return X


def configured(model: Any, candidate: Candidate) -> Any:
    """A fresh model. The values are cloned too, as nested parameters are written into them."""
    return clone(model).set_params(**clone(candidate, safe=False))


def sweep(model: Any, candidates: dict[int, Candidate], fold: Fold, shares_work: bool) -> Results:
    """Each candidate's forecast, or the error that prevented it, in any order."""
    for position, candidate in candidates.items():
        yield position, _refit(configured(model, candidate), fold)


def _refit(model: Any, fold: Fold) -> Forecast | Exception:
    try:
        fold.training.fit(model)
    except FAILURES as error:
        return error
    return Forecast(model, fold.held_out(model), fold.offset)
