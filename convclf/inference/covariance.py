"""The covariance of an unpenalised fit, in the user's units."""

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, cholesky
from ..problem import Problem
from ..solution import Solution
from ..threads import serial_blas


def model_covariance(problem: Problem, solution: Solution) -> Array | None:
    """The inverse of the observed information, over the intercepts and then `coef.ravel()`.

    It is None for a penalised or constrained fit, whose estimates it does not describe. Rows and
    columns of aliased coefficients, and of a reference class, are zero.
    """
    statement, risk = problem.statement, problem.scaled.risk
    if statement.terms.penalised.any() or problem.constraints or statement.conditions:
        return None
    with serial_blas():
        factor = cholesky(risk.hessian(solution.params) * problem.data.weights.sum())
        # With R'R the information, the columns of this are the map to the user's units times R^-1.
        coef, intercept = problem.coordinates.direction_to_user(lapack.dtrtri(factor)[0])
        root = np.vstack([intercept.reshape(-1, risk.size), coef.reshape(-1, risk.size)])
        return root @ root.T
