"""Questions about a problem as a whole: is it separated, and how do the solvers fare on it?"""

import time
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from .elsewhere import gather
from .errors import ConvergenceError, quiet_fits
from .losses import Logistic, Loss, Multinomial
from .losses.binary import BinaryLikelihood
from .problem import Problem
from .responses import has_two_classes
from .solvers import Solver
from .solvers.dispatch import adapt, every_solver, find_solver
from .solvers.separation import Separation, find_separation
from .threads import serial_blas


def check_separation(
    X: Any, y: Any = None, loss: Loss | None = None, *, intercept: bool = True, **data: Any
) -> Separation:
    """Decide exactly whether the unpenalised likelihood has a maximum.

    `loss` is logistic or multinomial by default; pass `Ordinal()` for ordered levels. `data` holds
    any of `sample_weight`, `trials`, `formula` and `missing`, as for a `Problem`.
    """
    inputs = gather(X, y, **data)
    if loss is None or isinstance(loss, BinaryLikelihood):
        inputs = inputs.with_proportions()
    if loss is None:
        loss = Logistic() if has_two_classes(inputs.y, inputs.weights) else Multinomial()
    if not loss.is_likelihood:
        raise ValueError(f"Separation concerns likelihoods such as Logistic(), not {loss!r}.")
    with serial_blas():
        return find_separation(Problem(inputs, None, loss, intercept=intercept))


def compare_solvers(
    problem: Problem, solvers: Iterable[str | Solver] | None = None, *, tol: float = 1e-8
) -> pd.DataFrame:
    """A row for each solver, by default all that are installed.

    `above_best` is the objective's relative excess over the best certified one, and `distance` the
    largest difference from that answer's coefficients. A solver that refuses or fails has its
    `reason`. A problem with no optimum raises its error, since no solver is then at fault.
    """
    rows, answers = [], []
    for number, solver in enumerate(
        every_solver() if solvers is None else map(find_solver, solvers)
    ):
        # A fresh copy, so that no solver inherits a Gram matrix from the one before it.
        fresh = problem.with_penalty(problem.penalty)
        solution, reason = None, adapt(solver, fresh.scaled).refusal(fresh.scaled)
        status, started = "refused", time.perf_counter()
        if reason is None:
            try:
                with quiet_fits() if number else nullcontext():
                    solution = fresh.solve(solver, tol=tol)
                status = solution.status
            except ConvergenceError as error:
                status, solution, reason = "failed", error.solution, str(error)
        row: dict[str, Any] = {"solver": solver.name, "status": status, "reason": reason or ""}
        if solution is not None:
            row |= {"objective": solution.objective, "certificate": float(solution.certificate)}
            row |= {"iterations": solution.n_iter, "seconds": time.perf_counter() - started}
        rows.append(row)
        answers.append(solution)
    certified = [each for each in answers if each is not None and each.certificate.holds]
    if certified:
        best = min(certified, key=lambda solution: solution.objective)
        for row, solution in zip(rows, answers, strict=True):
            if solution is not None:
                row["above_best"] = (solution.objective - best.objective) / (
                    abs(best.objective) or 1
                )
                row["distance"] = np.abs(solution.coef - best.coef).max(initial=0.0)
    columns = "solver status objective above_best distance certificate iterations seconds reason"
    return pd.DataFrame(rows, columns=columns.split()).astype({"iterations": "Int64"})
