"""The candidates of a search, from the simplest to the most complex.

The order decides ties and the one-standard-error rule, so it never depends on how a grid of numbers
was written down. With several parameters, a penalty's `lam` varies fastest.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..columns import listing
from ..design.weighting import tidy
from ..estimators.components import ComponentModel
from ..estimators.knn import KNN
from ..estimators.linear import LinearModel
from ..estimators.margins import SVM
from ..estimators.qda import QDA
from ..inputs import Inputs
from ..losses import Squared
from ..observations import Observations
from ..parameters import check_number
from ..penalties import Penalty, Ridge
from ..solvers.path import lambda_grid, penalty_at
from .samples import Outcomes, Sample
from .subsets import SubsetSelection
from .sweeps import Candidate, configured

# For every other number, such as degree, size, n_components, q or C, less is simpler.
MORE_IS_SIMPLER = frozenset(
    """lam l1_ratio shrinkage pooling smoothing bandwidth n_neighbors radius alpha reg_param
    reg_covar var_smoothing ccp_alpha min_samples_leaf min_samples_split""".split()  # noqa: SIM905
)
# The values past which a grid cannot be extended.
ENDS = {"lam": (0,), "size": (0,), "q": (1, 2)}
ENDS |= dict.fromkeys(("k", "n_neighbors", "degree", "n_components", "max_depth"), (1,))
ENDS |= dict.fromkeys(("l1_ratio", "shrinkage", "pooling"), (0, 1))
MOST_COMPONENTS = 100


def read_grid(model: Any, grid: Any, sample: Sample, outcomes: Outcomes) -> list[Candidate]:
    candidates = [
        candidate
        for part in _parts(model, grid)
        for candidate in _expand(model, part, sample, outcomes)
    ]
    names = parameter_names(candidates)
    keys = [_complexities(model, name, candidates) for name in names]
    ranks = list(zip(*keys, strict=True)) or [()]
    # Equal ranks are equal settings, of which one is enough.
    distinct = dict(zip(ranks, candidates, strict=False))
    return [distinct[rank] for rank in sorted(distinct)]


def parameter_names(candidates: list[Candidate]) -> list[str]:
    names = {name for candidate in candidates for name in candidate}
    return sorted(names, key=lambda name: (_leaf(name) == "lam", name))


def _leaf(name: str) -> str:
    return name.rpartition("__")[2]


def _parts(model: Any, grid: Any) -> list[Mapping[str, Any]]:
    if isinstance(grid, Mapping):
        return [grid]
    if grid is None:
        return [_natural(model)]
    if isinstance(grid, str) or not np.iterable(grid) or not len(values := list(grid)):
        raise ValueError(f"grid must be such as {{'penalty__lam': [0.1, 1]}}, but it is {grid!r}.")
    if all(isinstance(part, Mapping) for part in values):
        return values
    if not (natural := _natural(model)):
        raise ValueError(
            f"{model!r} has no natural parameter for these values. Name a penalty, such as "
            "Lasso(), or give grid as a dict by parameter."
        )
    return [{name: values if own is None else own for name, own in natural.items()}]


def _natural(model: Any) -> dict[str, Any]:
    """The grid that varies a model's own measure of complexity, or else no parameter at all."""
    if isinstance(model, Pipeline):
        grids = ((step, _natural(part)) for step, part in reversed(model.steps))
        return next(({f"{step}__{k}": v for k, v in own.items()} for step, own in grids if own), {})
    if isinstance(model, SVM) and model.penalty is None:
        return {"penalty": [Ridge()], "penalty__lam": None}
    if isinstance(model, LinearModel) and isinstance(getattr(model, "penalty", None), Penalty):
        if hasattr(model.penalty, "lam"):
            return {"penalty__lam": None}
        return {"penalty": None} if _strength(model.penalty) else {}
    kinds = {KNN: "k", ComponentModel: "n_components", SubsetSelection: "size", QDA: "shrinkage"}
    return {name: None for kind, name in kinds.items() if isinstance(model, kind)}


def _expand(
    model: Any, grid: Mapping[str, Any], sample: Sample, outcomes: Outcomes
) -> Iterator[Candidate]:
    """None stands for a parameter's natural values, which depend on the other settings."""
    given = {name: _read_values(name, own) for name, own in grid.items() if own is not None}
    for values in product(*given.values()):
        common = dict(zip(given, values, strict=True))
        if len(given) == len(grid):
            yield common
            continue
        own = _checked(model, common)
        found = {n: _natural_values(own, n, sample, outcomes) for n in grid if n not in given}
        for more in product(*found.values()):
            yield common | dict(zip(found, more, strict=True))
    _checked(model, {name: values[0] for name, values in given.items()})


def _checked(model: Any, candidate: Candidate) -> Any:
    try:
        return configured(model, candidate)
    except (AttributeError, ValueError) as error:
        raise ValueError(
            f"grid names {listing(candidate)}, but the parameters of {model!r} are "
            f"{listing(model.get_params(), 30)}. To tune a penalty, give the estimator one, as in "
            "Logit(Lasso())."
        ) from error


def _read_values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values) or not len(own := list(values)):
        raise ValueError(f"grid[{name!r}] must be a list of values, but it is {values!r}.")
    for value in own if _leaf(name) == "lam" else ():
        check_number(f"Each of grid[{name!r}]", value)
    return [value.item() if isinstance(value, np.generic) else value for value in own]


def _natural_values(model: Any, name: str, sample: Sample, outcomes: Outcomes) -> list[Any]:
    step, _, rest = name.partition("__")
    if isinstance(model, Pipeline) and step in model.named_steps:
        if position := list(model.named_steps).index(step):
            sample = sample.through(configured(model, {})[:position])
        values = _natural_values(model[step], rest, sample, outcomes)
        # A later step needs a column.
        return [v for v in values if v or rest != "size" or position == len(model) - 1]
    if _natural(model).get(name, ()) is not None:
        raise ValueError(f"{model!r} has no natural values of {name!r}. List some in grid.")
    count = tidy(outcomes.weights.sum())
    if isinstance(model, KNN):
        most = max(min(count / 2, max(50, 2 * count**0.5)), 1)
        return np.unique(np.geomspace(1, most, 40).astype(int)).tolist()
    if isinstance(model, QDA):
        return [1.0, 0.8, 0.6, 0.4, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001]
    if isinstance(model, SubsetSelection):
        problem = model.estimator.problem(sample.X, sample.y, **sample.options)
        if model.method == "best":  # or every size past the limits would fail in every fold
            model._scorer(problem, "best", int(count / 2), "every")
        useful = np.setdiff1d(range(problem.data.columns.count), problem.coordinates.aliased)
        most = min(len({problem.data.columns.terms[j] for j in useful}), int(count / 2))
        return list(range(not problem.intercept, most + 1))
    if isinstance(model, ComponentModel):
        inputs = Inputs.gather(sample.X, sample.y, **sample.options, missing=model.missing)
        zeros = np.zeros(sample.n_rows)
        data = Observations.read(inputs.X, zeros, Squared(), inputs.weights)
        return list(
            range(1, max(min(data.columns.count, int(0.8 * count), MOST_COMPONENTS), 1) + 1)
        )
    return _natural_penalties(model, name, sample, outcomes)


def _natural_penalties(model: Any, name: str, sample: Sample, outcomes: Outcomes) -> list[Any]:
    model = configured(model, {"penalty": penalty_at(model.penalty, 1.0)})
    inputs = model._gather(sample.X, sample.y, **sample.options)
    if isinstance(model, SVM) and np.size(outcomes.classes) > 2:  # type: ignore[arg-type]
        # Every pair of classes has a plane. The commonest class against the rest gives the scale.
        y = np.zeros(sample.n_rows)
        y[outcomes.rows] = outcomes.target == np.bincount(outcomes.target).argmax()
        inputs = replace(inputs, y=y, class_weight=None)
    problem = model.problem(inputs)
    # Fewer where each is a fit of its own.
    is_quick = name != "penalty" and problem.statement.is_convex and problem.loss.smooth
    lams = lambda_grid(problem, 100 if is_quick else 25).tolist()
    return [penalty_at(model.penalty, lam) for lam in lams] if name == "penalty" else lams


def _strength(penalty: Penalty) -> float:
    return sum(getattr(part, "lam", 0.0) for part in penalty.summands())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _complexities(model: Any, name: str, candidates: list[Candidate]) -> list[tuple[Any, ...]]:
    """Keys that sort simple values first. None is no limit, so it comes last."""
    owner, _, leaf = name.rpartition("__")
    is_neighbours = leaf == "k" and isinstance(model.get_params().get(owner, model), KNN)
    sign = -1 if leaf in MORE_IS_SIMPLER or is_neighbours else 1
    places: dict[Any, int] = {}

    def key(candidate: Candidate) -> tuple[Any, ...]:
        if name not in candidate:
            return (-1,)
        if (value := candidate[name]) is None:
            return (3,)
        if _is_number(value):
            return 0, sign * value
        if leaf == "formula":
            return 1, len(value), value
        place = places.setdefault(id(value), len(places))
        return 2, -_strength(value) if isinstance(value, Penalty) else 0.0, place

    return [key(candidate) for candidate in candidates]


def edges(candidates: list[Candidate], position: int) -> list[str]:
    """The numeric parameters whose value in one candidate is the least or greatest of three or
    more that were tried."""
    chosen, found = candidates[position], []
    for name, value in chosen.items():
        # Each setting of the other parameters can have lambdas of its own.
        fixed = [key for key in chosen if key != name] if _leaf(name) == "lam" else []
        peers = (c for c in candidates if all(c.get(key) is chosen[key] for key in fixed))
        tried = {c[name] for c in peers if _is_number(c.get(name))}
        if _is_number(value) and len(tried) > 2 and value in (min(tried), max(tried)):
            found.append(name)
    return found


def can_be_extended(name: str, value: Any, is_natural: bool) -> bool:
    is_whole_range = is_natural and _leaf(name) in ("size", "n_components")
    return not is_whole_range and value not in ENDS.get(_leaf(name), ())
