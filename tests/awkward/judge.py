"""Solve one case, and say what happened. A wrong outcome raises."""

import time
import warnings

import numpy as np
import pytest

import convclf as cc
from convclf.solvers.dispatch import adapt, every_solver

from . import existence, rivals
from .cases import LOSSES, TALL

SLOWEST = 10.0  # seconds of processor time
# Other packages' precision is not ours to mend, and a first-order method crawls by its nature.
MAY_FALL_SHORT = "cvxpy", "dual-descent"


def choose_solver(case, problem):
    if case.solver_choice is None:
        return "auto"
    scaled = problem.scaled
    able = [s.name for s in every_solver() if adapt(s, scaled).refusal(scaled) is None]
    if case.X.size > 600:  # only to keep the search quick
        able = [name for name in able if not name.startswith("cvxpy")] or ["auto"]
    # Two turns for each of our own solvers, and one for each back end.
    able += [name for name in able if not name.startswith("cvxpy")]
    return able[int(case.solver_choice * len(able))]


def judge(case):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        problem = case.problem()
        solver = choose_solver(case, problem)
        result = _solve(problem, solver)
        with np.errstate(all="ignore"):
            if isinstance(result, cc.ConvergenceError) and solver.startswith(MAY_FALL_SHORT):
                outcome = _check(case, problem, _solve(problem, "auto"))
                is_settled = not outcome.startswith("ConvergenceError")
                return f"{solver} fell short and said so; auto was right" if is_settled else outcome
            return _check(case, problem, result)


def _solve(problem, solver):
    started = time.process_time()
    try:
        result = problem.solve(solver)
    except (cc.SeparationError, cc.NotSeparableError, cc.InfeasibleError) as error:
        result = error
    except cc.ConvergenceError as error:
        error.add_note(f"solver={solver!r}")
        result = error
    assert time.process_time() - started < SLOWEST, f"solver={solver!r} is slow"
    return result


def _check(case, problem, result):
    if isinstance(result, cc.ConvergenceError):
        if "rounding blurs" in str(result) and existence.condition(case) > 1e8:
            return "ConvergenceError that blames rounding, and the condition number is over 1e8"
        raise result
    assert isinstance(result, cc.InfeasibleError) != case.limits.are_feasible, repr(result)
    if isinstance(result, cc.InfeasibleError):
        return "InfeasibleError, as built"
    if isinstance(result, cc.NotSeparableError):
        verdict = existence.is_separable(case)
        assert not verdict, "the LP finds a plane"
        return "NotSeparableError, " + ("beyond the LP" if verdict is None else "as the LP finds")
    if isinstance(result, cc.SeparationError):
        if case.loss == "discriminant":
            return _check_endless_discriminant(case, problem, result.separation)
        return _check_separation(case, result.separation)
    doubt = ""
    if LOSSES[case.loss].is_likelihood and not case.is_firth:
        strict = existence.strict_margins(case)
        assert strict is None or not strict.any(), "the LP finds separation"
        doubt = "; overlap beyond the LP" if strict is None else ""
    outcome = _check_answer(case, problem, result) + doubt
    return _check_path(case, problem, result) or outcome if case.has_path else outcome


def _check_path(case, problem, solution):
    """Its last certificate must cover its excess over the answer that has just been checked."""
    lam = next(case.penalty.summands()).lam
    try:
        path = problem.path([9 * lam, 3 * lam, 1.2 * lam, 1.1 * lam, lam])
    except cc.ConvergenceError as error:
        if existence.condition(case) > 1e8:
            return "ConvergenceError on a path, and the condition number is over 1e8"
        error.add_note("on a path")
        raise
    ours = problem.objective(path.coefs[-1], path.intercepts[-1])
    rounding = _rounding(case, problem, solution.coef, solution.intercept)
    # A penalty on differences is known only to a share of the terms that cancel in it.
    size = max(abs(ours), 1e-5 * case.fused * np.abs(case.units * solution.coef.T).sum())
    allowance = (path.certificates[-1] + 2e-8) * size + 2 * rounding
    assert ours <= solution.objective + allowance, "a path's certificate is below its excess"
    return None


def _check_separation(case, found):
    assert LOSSES[case.loss].is_likelihood and not case.is_firth
    rows = existence.inequalities(case, case.X)
    direction = np.append(found.direction, found.intercept)
    rounding = 1e-9 * (np.abs(rows) @ np.abs(direction)).max()
    assert (rows @ direction >= -rounding).all(), "the direction harms a row"
    if (strict := existence.strict_margins(case)) is None:
        return "SeparationError, beyond the LP; its direction harms no row"
    assert strict.any(), "the LP finds no separation"
    if case.fused:  # the kind and the rows are found without the penalty's cvxpy code
        return "SeparationError, as the LP finds; its kind is not judged"
    assert found.kind == ("complete" if strict.all() else "quasi-complete"), "the kind differs"
    assert np.array_equal(found.rows, np.flatnonzero(strict.any(axis=1))), "the rows differ"
    return "SeparationError, as the LP finds"


def _check_endless_discriminant(case, problem, found):
    """A bridge with q just above 1 has an optimum, but it may lie beyond what floats can fit."""
    scores = case.X @ found.direction
    within = sum(np.var(scores[case.y == k], axis=0) for k in range(3))
    assert within.max() < 1e-4 * scores.var(axis=0).max(), "the direction varies within classes"
    falls = [problem.objective(length * found.direction) for length in np.logspace(0, 24, 13)]
    assert min(falls) < -1e4, "the objective does not fall far along the direction"
    return "SeparationError, with a discriminant that is constant within classes"


def _rounding(case, problem, coef, intercept):
    """How far the objective moves when the scores' terms are rounded, as they are in any check."""
    here = problem.objective(coef, intercept)
    signs = np.random.default_rng(0).choice([-1, 1], (3, *coef.shape))
    moved = [problem.objective(coef * (1 + 2e-15 * each), intercept) for each in signs]
    floor = 1e-14 * (np.var(case.y) if case.loss == "squared" else 1.0)
    if case.loss == "hard margin":  # all is penalty, and only a fused one can cancel to zero
        floor *= case.fused * np.abs(case.units * coef).sum()
    elif case.loss == "hinge":  # a row on the margin pays for its score's rounding in full
        floor *= 1 + np.max(np.abs(case.X) @ np.abs(coef))
    floor += 2e-15 * case.fused * np.abs(case.units * coef.T).sum()  # differences that cancel
    return max(abs(value - here) for value in moved) + floor


def _check_answer(case, problem, solution):
    coef, intercept = solution.coef, solution.intercept
    assert solution.certificate.is_bound == (solution.status == "optimal")
    breach = np.abs(rivals.made_feasible(case, coef) - coef).max()
    assert breach <= 1e-7 * (1 + np.abs(coef).max()), "a constraint is broken"
    ours = problem.objective(coef, intercept)
    allowance = 2e-8 * abs(ours) + _rounding(case, problem, coef, intercept)
    assert ours == pytest.approx(solution.objective, rel=1e-7, abs=allowance)
    if solution.status == "local":
        moves = np.random.default_rng(0).normal(0, 1e-3, (10, *coef.shape)) * coef
        nearby = [rivals.made_feasible(case, coef + move) for move in [*moves, *-moves]]
        best = min(problem.objective(each, intercept) for each in nearby)
        assert ours <= best + 5 * allowance, "a point nearby is better"
        return "a local minimum that no point nearby beats"
    if "probit" in case.loss or (LOSSES[case.loss].is_likelihood and len(case.y) == TALL):
        name, found = "SciPy", rivals.by_scipy(case)
        loss = rivals.likelihood(case, case.X @ coef, intercept)[0]
        plain = problem.with_penalty(None).objective(coef, intercept)
        assert plain == pytest.approx(loss, rel=1e-9, abs=allowance), "the likelihood differs"
    else:
        name, found = "cvxpy", rivals.by_cvxpy(case, problem)
    theirs = np.nan if found is None else problem.objective(*found)
    assert not ours > theirs + allowance, f"{name} reaches {theirs}, and {solution.solver} {ours}"
    if not np.isfinite(theirs):
        return f"optimal; {name} has no answer"
    return f"optimal; {name} " + (
        "agrees" if theirs < ours + 1e-5 * abs(ours) + 1e-8 else "is worse"
    )
