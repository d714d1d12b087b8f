"""Which of the margin solvers is likely to be fastest, from the shape of X."""

from ..losses import Hinge
from ..scaled import ScaledProblem
from .base import LARGEST_SYSTEM, Solver
from .dual_descent import DualDescent
from .multipliers import Multipliers

# Up to this many rows or columns, the interior-point method's steps are cheap.
FEW = 64


def favourite(problem: ScaledProblem) -> type[Solver] | None:
    """The solver to try ahead of the usual order, if there is one."""
    design = problem.risk.design
    n_rows, n_columns = design.shape
    side = min(n_rows, n_columns)
    # Hundreds of sweeps over the entries, against dozens of factorisations.
    sweeps_pay = side**3 > 250 * design.entries and (design.is_sparse or side > LARGEST_SYSTEM)
    if sweeps_pay and DualDescent().refusal(problem) is None:
        return DualDescent
    if problem.loss.smooth:
        return None
    if n_rows < n_columns:  # the interior-point method shrinks a wide problem only under ridge
        return Multipliers if n_columns > 4 * FEW and not problem.terms.is_smooth else None
    # Its Hessians take every working row, and the method of multipliers' only those on the margin.
    is_tall = n_rows >= (2 if problem.terms.is_smooth else 20) * n_columns
    return Multipliers if is_tall and side > FEW and isinstance(problem.loss, Hinge) else None
