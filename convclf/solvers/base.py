"""What a solver is. A new one subclasses `Solver` and is passed as `solver=`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..arrays import Array, any_of, largest_size
from ..certificate import Iterate
from ..conditions import BudgetLimit, CvxpyCode
from ..scaled import ScaledProblem
from ..solution import Step

# The most parameters, or rows of a wide problem, for which a square matrix is formed.
LARGEST_SYSTEM = 5000


@dataclass
class Progress:
    """The record of one solve. Solvers call `struggling` when the optimum may not exist."""

    tolerance: float
    max_iter: int | None = None
    struggling: Callable[[], None] = lambda: None
    started: float = field(default_factory=time.perf_counter)
    history: list[Step] = field(default_factory=list)
    n_iter: int = 0

    def record(self, objective: float, iterations: int = 1) -> None:
        self.history.append(Step(time.perf_counter() - self.started, float(objective)))
        self.n_iter += iterations

    @property
    def exhausted(self) -> bool:
        return self.max_iter is not None and self.n_iter >= self.max_iter


class Solver:
    name: str
    # Whether it stops on an estimate of its own, and can go on from there if that was too hopeful.
    can_resume = False

    def refusal(self, problem: ScaledProblem) -> str | None:
        """Why this solver cannot take the problem, or None if it can. The problem is convex."""
        raise NotImplementedError

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        """The solver's best attempt, from `start` if that is given. The caller certifies it."""
        raise NotImplementedError


def needs_smooth_loss(problem: ScaledProblem) -> str | None:
    return None if problem.loss.smooth else f"the {type(problem.loss).__name__} loss has a kink"


def needs_no_conditions(problem: ScaledProblem) -> str | None:
    for condition in problem.conditions:
        if isinstance(condition, CvxpyCode):
            return "it takes no penalty or constraint that is written in cvxpy"
        if not isinstance(condition, BudgetLimit):
            return "it takes no Linear constraint"
    return "it takes a Budget only alone and on a smooth loss" if problem.conditions else None


def needs_smooth_terms(problem: ScaledProblem) -> str | None:
    if problem.terms.group is not None or (problem.terms.powers and any_of(problem.terms.kinked)):
        return "the penalty has no second derivative at zero"
    return None if problem.terms.bounds is None else "it takes no Bounds"


def first_length(params: Array, step: Array) -> float:
    """Where a line search starts. If every probability has saturated, the step is absurdly long."""
    size = largest_size(step)
    return min(1.0, 30 * (1 + largest_size(params)) / size) if size > 30 else 1.0
