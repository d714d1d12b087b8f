"""Which of the margin solvers is likely to be fastest, from the shape of X."""

from ..losses import Hinge
from ..scaled import ScaledProblem
from .base import Solver
from .dual_descent import DualDescent
from .multipliers import Multipliers

# Up to this many entries the interior-point method is quick whatever the shape.
SMALL = 100_000


def favourite(problem: ScaledProblem) -> type[Solver] | None:
    """The solver to try ahead of the usual order, if there is one."""
    design = problem.risk.design
    n_rows, n_columns = design.shape
    if design.entries <= SMALL and min(n_rows, n_columns) <= 300:
        return None
    # A few hundred sweeps over the entries, against a few dozen factorisations.
    sweeps_pay = design.is_sparse and min(n_rows, n_columns) ** 3 > 500 * design.entries
    if sweeps_pay and DualDescent().refusal(problem) is None:
        return DualDescent
    is_tall = n_rows >= 20 * n_columns
    return Multipliers if is_tall and isinstance(problem.loss, Hinge) else None
