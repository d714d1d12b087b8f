"""Which solver is likely to be fastest, where the shape of X overturns the usual order."""

from ..arrays import reciprocal_or_zero
from ..losses import Hinge, Squared
from ..scaled import ScaledProblem
from .base import LARGEST_SYSTEM, Solver
from .closed_form import closed_form_price
from .dual_descent import DualDescent
from .multipliers import Multipliers
from .newton import Newton
from .rounded_hinge import LARGEST_HESSIAN

# Up to this many rows or columns, the interior-point method's steps are cheap.
FEW = 64


def favourite(problem: ScaledProblem) -> type[Solver] | None:
    """The solver to try ahead of the usual order, if there is one."""
    design = problem.risk.design
    n_rows, n_columns = design.shape
    if problem.loss.is_plain(Squared):
        # Newton's method hands back to the closed form if its passes go slowly.
        is_well_shaped = design.is_sparse or n_rows >= 4 * n_columns
        is_dear = problem.terms.l2.any() and closed_form_price(problem.risk) > 50
        return Newton if is_well_shaped and is_dear and problem.terms.is_smooth else None
    if _sweeps_pay(problem) and DualDescent().refusal(problem) is None:
        return DualDescent
    if problem.loss.smooth:
        return None
    if n_rows < n_columns:
        # Under a lasso the interior-point method forms a kernel of every column at each step.
        is_dear = design.entries > max(12 * n_rows, 4 * FEW) * n_rows
        return Multipliers if is_dear and not problem.terms.is_smooth else None
    # Its Hessians take every working row, and the method of multipliers' only those on the margin.
    is_tall = n_rows >= (4 if problem.terms.is_smooth else 20) * n_columns
    return Multipliers if is_tall and n_columns > FEW and isinstance(problem.loss, Hinge) else None


def _sweeps_pay(problem: ScaledProblem) -> bool:
    """Hundreds of sweeps over the entries, against dozens of factorisations."""
    design = problem.risk.design
    n_rows, n_columns = design.shape
    side = min(n_rows, n_columns)
    if not design.is_sparse and side <= LARGEST_SYSTEM:
        return False
    price = side**3 / design.entries
    if problem.loss.smooth:
        return price > 250
    if n_rows < n_columns:  # here a few factorisations of the kernel are usually enough
        return price > 5000
    if side > LARGEST_HESSIAN or not isinstance(problem.loss, Hinge):
        return price > 250
    # The weaker the ridge, the more sweeps it takes to share the margin among so many rows.
    return bool(reciprocal_or_zero(problem.terms.l2).mean() < 10 + price / 4)
