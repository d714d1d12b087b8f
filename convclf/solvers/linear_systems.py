"""Newton's equations: by Cholesky where the Hessian is formed, or else conjugate gradients."""

import numpy as np

from ..arrays import Array, add_diagonal, solve_semidefinite, submatrix
from ..risks import Curvature
from ..terms import Terms


def newton_step(
    curvature: Curvature,
    terms: Terms,
    params: Array,
    gradient: Array,
    accuracy: float,
    residual: Array | None = None,
) -> tuple[Array, float]:
    """The step on the parameters where `terms` is smooth, and twice the gain that it promises.

    It cancels `residual`, by default the objective's own gradient.
    """
    free = terms.is_smooth_at(params)
    residual = (terms.residual(params, gradient) if residual is None else residual)[free]
    extra = terms.curvature(params, gradient)[free]
    step = np.zeros(len(params))
    if not residual.any():
        return step, 0.0
    group_hessian = None if terms.group is None else terms.group_hessian(params, free)
    if isinstance(curvature, np.ndarray):
        matrix = add_diagonal(submatrix(curvature, free), extra)
        if group_hessian is not None:
            matrix += group_hessian(np.eye(len(matrix)))
        step[free] = solve_semidefinite(matrix, -residual)
    else:
        from scipy.sparse.linalg import LinearOperator, cg

        diagonal = curvature.diagonal()[free] + extra + 1e-100

        def times(vector: Array) -> Array:
            step[free] = vector
            product = (curvature @ step)[free] + (extra + 1e-13 * diagonal) * vector
            return product if group_hessian is None else product + group_hessian(vector)

        # Scaling the system, not preconditioning it, makes the stopping rule free of units too.
        root = diagonal**-0.5
        system = LinearOperator((len(root),) * 2, lambda v: root * times(root * v), dtype=float)
        step[free] = root * cg(system, -root * residual, rtol=accuracy, maxiter=1000)[0]
    return step, -float(residual @ step[free])
