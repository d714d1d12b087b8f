"""The one immutable result of a solve."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .certificate import Certificate


class Step(NamedTuple):
    seconds: float
    objective: float


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients are in the user's units, so that the scores are `X @ coef + intercept`.

    `status` is "optimal", or "local" for a non-convex problem; the last iterate inside a
    `ConvergenceError` is "uncertified", and a separated likelihood's limit is "limit". `duals` has
    a multiplier for each row under the margin losses. `multipliers` has an entry for each
    constraint: positive where an upper limit binds, negative where a lower one does, and None for a
    function.
    """

    coef: Array
    intercept: Any
    objective: float
    status: str
    certificate: Certificate
    solver: str
    n_iter: int
    seconds: float
    aliased: tuple[Any, ...]
    equivalent_lambda: float | None  # of a problem's one Budget
    equivalent_budget: float | None  # of a penalty that has a single power q
    duals: Array | None = field(repr=False)
    multipliers: tuple[Any, ...] = field(repr=False)
    history: tuple[Step, ...] = field(repr=False)
    params: Array = field(repr=False)  # the same answer in the solvers' scaled coordinates

    def __post_init__(self) -> None:
        for values in self.coef, self.intercept, self.duals, self.params, *self.multipliers:
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
