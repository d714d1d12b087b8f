"""Whether solver="auto" is within 1.5 times the best of our solvers, over a grid of problems.

Every answer is certified to the same tolerance, so only time is compared.
"""

from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

import convclf as cc
from convclf.solvers.dispatch import OWN_SOLVERS, adapt, find_solver

from .data import logit_data, shape_of
from .harness import TooSlow, fastest, once, time_limit

ALLOWED = 1.5
# Clarabel cannot be stopped, and on more entries than this it takes seconds.
LARGEST_FOR_CVXPY = 20_000
SHAPES = [  # rows, columns and density
    (2_000, 5_000, 0.005),  # first, so that "auto" compiles the loops outside any time limit
    (200, 10, 1),
    (30_000, 20, 1),
    (5_000, 150, 1),
    (500, 500, 1),
    (150, 3_000, 1),
    (10_000, 200, 0.05),
]
LOSSES = cc.losses.Logistic(), cc.losses.Indicator(), cc.losses.Hinge(), cc.losses.SquaredHinge()
PENALTIES = cc.Ridge(0.01), cc.Lasso(0.02)


def simulate(seed, n_rows, n_columns, density):
    if density == 1:
        return logit_data(seed, n_rows, n_columns)
    rng = np.random.default_rng(seed)
    X = sparse.random_array((int(n_rows), n_columns), density=density, format="csr", rng=rng)
    scores = X @ rng.standard_normal(n_columns)
    return X, (2 * scores / scores.std() + rng.logistic(size=len(scores)) > 0) * 1


def race(problem):
    """The solver that "auto" chose and its seconds, and the best solver and its seconds."""

    def solve(solver):
        # A fresh copy, so that no run inherits a Gram matrix from the one before it.
        return problem.with_penalty(problem.penalty).solve(solver)

    solution, seconds = once(partial(solve, "auto"))
    if seconds < 10:  # or else any compiling was too small a part to matter
        seconds = fastest(partial(solve, "auto"), once(partial(solve, "auto")).seconds, at_least=1)
    chosen, scaled = solution.solver, problem.scaled
    times = {chosen: seconds}
    for solver in *OWN_SOLVERS, find_solver("cvxpy"):
        is_hopeless = "cvxpy" in solver.name and scaled.risk.design.entries > LARGEST_FOR_CVXPY
        if solver.name == chosen or is_hopeless or adapt(solver, scaled).refusal(scaled):
            continue
        with suppress(TooSlow, cc.ConvergenceError):
            with time_limit(1.5 * seconds + 0.5):  # allows for loading a compiled loop
                first = once(partial(solve, solver)).seconds
            times[solver.name] = fastest(partial(solve, solver), first, at_least=1)
    best = min(times, key=times.get)
    return chosen, seconds, best, times[best]


def print_table(scale: float, seed: int) -> None:
    print("\n| problem | shape | auto chose | its time, s | best solver | auto / best |")
    print("|---" * 6 + "|")
    for n_rows, n_columns, density in SHAPES:
        X, y = simulate(seed, max(n_rows * scale, 50), n_columns, density)
        shape = shape_of(X) + (", sparse" if density < 1 else "")
        for loss, penalty in product(LOSSES, PENALTIES):
            chosen, seconds, best, least = race(cc.Problem(X, y, loss, penalty, standardize=True))
            ratio = f"{seconds / least:.2f}x" + (" **missed**" if seconds > ALLOWED * least else "")
            cells = f"{loss!r}, {penalty!r}", shape, chosen, f"{seconds:.3g}", best, ratio
            print(f"| {' | '.join(cells)} |", flush=True)
