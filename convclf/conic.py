"""Calling cvxpy's back ends tightly enough that their answers can be certified."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix

TIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    "CLARABEL": {
        "tol_gap_abs": 1e-12,
        "tol_gap_rel": 1e-12,
        "tol_feas": 1e-12,
        "accept_unknown": True,
    },
    "SCS": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 20_000},
    "OSQP": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iter": 50_000, "polishing": True},
    "HIGHS": {
        "primal_feasibility_tolerance": 1e-10,
        "dual_feasibility_tolerance": 1e-10,
        "qp_regularization_value": 1e-12,
        "qp_iteration_limit": 50_000,
    },
}


def run_back_end(program: Any, back_end: str = "CLARABEL", **options: Any) -> str:
    """Solve in place, and return the back end's status or the text of its failure."""
    import cvxpy as cp

    options = TIGHT_OPTIONS.get(back_end, {}) | options
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            # The default way of compiling takes minutes on an ordered logit of 10,000 rows.
            program.solve(back_end, warm_start=False, canon_backend="SCIPY", **options)
        except cp.SolverError as error:
            return str(error)
    return program.status


def solve_precisely(objective: Any, constraints: list[Any]) -> float:
    """The optimal value of a small problem; infinite if it has none, or none was found."""
    import cvxpy as cp

    program = cp.Problem(objective, constraints)
    run_back_end(program)
    return np.inf if program.value is None else float(program.value)


def solve_conic(
    quadratic: Matrix, linear: Array, matrix: Matrix, limits: Array, dims: Any
) -> tuple[Array, Array]:
    """Clarabel's last x and dual point, whatever its status, for the problem of minimising
    x' quadratic x / 2 + linear'x with limits - matrix @ x in the cones of cvxpy's `dims`."""
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

    quadratic, matrix = sparse.csc_array(quadratic), sparse.csc_array(matrix)
    data = {"P": quadratic, "c": linear, "A": matrix, "b": limits, "dims": dims}
    options = TIGHT_OPTIONS["CLARABEL"] | {"max_step_fraction": 0.9}  # or exponential cones stall
    found = CLARABEL().solve_via_data(data, False, False, options)
    return np.array(found.x), np.array(found.z)
