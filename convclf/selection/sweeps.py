"""All the candidates in one fold, with as much work shared between them as gives the same answer.

Candidates that differ only in the parameter of a shortcut are served by one computation. The rest
are refitted, as are those that a shortcut fails on, so that each failure has its owner. A
pipeline's leading steps are fitted once for each of their own settings.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..errors import ConvergenceError
from .samples import Fold
from .scoring import Forecast
from .shortcuts import SHORTCUTS

Candidate = dict[str, Any]
Results = Iterator[tuple[int, Forecast | Exception]]

# What data can cause. Anything else is a fault in the program, and ends the search.
FAILURES = ValueError, ConvergenceError


def configured(model: Any, candidate: Candidate) -> Any:
    """A fresh model. The values are cloned too, as nested parameters are written into them."""
    return clone(model).set_params(**clone(candidate, safe=False))


def sweep(model: Any, candidates: dict[int, Candidate], fold: Fold, shares_work: bool) -> Results:
    """Each candidate's forecast, or the error that prevented it, in any order."""
    if shares_work and isinstance(model, Pipeline):
        yield from _sweep_pipeline(model, candidates, fold)
        return
    name, shortcut = SHORTCUTS.get(type(model), ("", None))
    for common, group in _grouped(candidates, lambda key: key == name):
        values = {position: own[name] for position, own in group.items() if own}
        served: dict[Any, Forecast] = {}
        if shares_work and shortcut is not None and len(values) > 1:
            with suppress(*FAILURES):
                served = shortcut(configured(model, common), list(values.values()), fold)
        for position, own in group.items():
            forecast = served.get(own.get(name)) if served else None
            yield position, forecast or _refit(configured(model, common | own), fold)


def _grouped(
    candidates: dict[int, Candidate], varies: Callable[[str], bool]
) -> list[tuple[Candidate, dict[int, Candidate]]]:
    """What each group has in common, and the parameters that vary within it."""
    groups: dict[Any, tuple[Candidate, dict[int, Candidate]]] = {}
    for position, candidate in candidates.items():
        common = {name: value for name, value in candidate.items() if not varies(name)}
        # A grid repeats the very same objects, which need be neither hashable nor comparable.
        key = tuple((name, id(value)) for name, value in common.items())
        own = {name: value for name, value in candidate.items() if varies(name)}
        groups.setdefault(key, (common, {}))[1][position] = own
    return list(groups.values())


def _refit(model: Any, fold: Fold) -> Forecast | Exception:
    try:
        fold.training.fit(model)
    except FAILURES as error:
        return error
    return Forecast(model, fold.held_out(model), fold.offset)


def _sweep_pipeline(model: Pipeline, candidates: dict[int, Candidate], fold: Fold) -> Results:
    prefix = f"{model.steps[-1][0]}__"
    for common, group in _grouped(candidates, lambda key: key.startswith(prefix)):
        pipeline, inner = configured(model, common), fold
        if len(pipeline) > 1:
            leading = pipeline[:-1]
            try:
                training = fold.training.through(leading)
                X = leading.transform(fold.held_out(leading))
            except FAILURES as error:
                yield from ((position, error) for position in group)
                continue
            inner = replace(fold, training=training, X=X)
        last = {
            position: {name.removeprefix(prefix): value for name, value in own.items()}
            for position, own in group.items()
        }
        yield from sweep(pipeline[-1], last, inner, True)
