"""Answers from elsewhere: cvxpy's, or SciPy's for the probits and for logits on tall data."""

import cvxpy as cp
import numpy as np
from scipy import optimize, special

LINKS = {
    "probit": (special.log_ndtr, lambda x: -(x**2 + np.log(2 * np.pi)) / 2),
    "logit": (special.log_expit, lambda x: special.log_expit(x) + special.log_expit(-x)),
}


def reference_is_zero(case):
    """An unpenalised multinomial holds its first class at zero, and no limit applies to that."""
    is_shrunk = case.grouped or case.fused or (case.powers and np.any(case.column_weights))
    return case.loss == "multinomial" and not is_shrunk and case.limits.budget == np.inf


def made_feasible(case, coef):
    """A point nearby that keeps the limits to rounding, so that a breach gains a rival nothing."""
    limits, coef = case.limits, np.array(coef)
    body = coef.reshape(len(coef), -1)[:, int(reference_is_zero(case)) :]
    body[:] = np.clip(body, limits.lower, limits.upper)
    spent = np.sum(np.abs(case.units[:, None] * body) ** limits.q)
    body *= min(1.0, limits.budget / (spent or 1.0)) ** (1 / limits.q)
    for column in body.T:
        # The coefficient that matters least to the scores takes up the whole difference.
        excess = column.sum() - np.clip(column.sum(), limits.least, limits.most)
        able = column - excess >= limits.lower
        column[np.where(able, case.X.std(axis=0), np.inf).argmin()] -= excess
    return coef


def by_cvxpy(case, problem):
    """Clarabel's point, whatever its status."""
    program = problem.to_cvxpy()
    try:
        program.solve("CLARABEL", max_iter=60, accept_unknown=True, canon_backend="SCIPY")
    except cp.SolverError:
        return None
    found = {name: variable.value for name, variable in program.var_dict.items()}
    if found["coef"] is None:
        return None
    coef, intercept = made_feasible(case, found["coef"]), found.get("intercept", 0.0)
    if case.loss == "hard margin":
        nearest = np.min((2 * case.y - 1) * (case.X @ coef + intercept))
        return (coef / nearest, intercept / nearest) if nearest > 0 else None
    return coef, intercept


def interval_loss(case, index, intercepts):
    """The mean of -log(F(upper) - F(lower)), with its slopes by index and by intercept."""
    log_below, log_density = LINKS[case.loss.split()[-1]]
    ends = np.concatenate([[np.inf], np.atleast_1d(intercepts), [-np.inf]])
    upper, lower = index + ends[case.y], index + ends[case.y + 1]
    near, far = np.where(upper > -lower, [-lower, -upper], [upper, lower])
    log_near = log_below(near)
    log_mass = log_near + np.log1p(-np.exp(log_below(far) - log_near))
    shares = case.weights / case.weights.sum()
    at_upper, at_lower = (shares * np.exp(log_density(end) - log_mass) for end in (upper, lower))
    by_end = np.bincount(case.y + 1, at_lower, len(ends)) - np.bincount(case.y, at_upper, len(ends))
    return -shares @ log_mass, at_lower - at_upper, by_end[1:-1]


def by_scipy(case):
    """SLSQP on standardised columns, with each coefficient split into two positive parts."""
    limits, n_columns, n_cuts = case.limits, case.X.shape[1], case.y.max()
    mean, spread = case.X.mean(axis=0), np.where(np.ptp(case.X, axis=0), case.X.std(axis=0), 1.0)
    scaled, units, pairs = (case.X - mean) / spread, case.units / spread, np.arange(n_columns) // 2

    def parts(flat):
        plus, minus = flat[n_cuts:].reshape(2, -1)
        return plus - minus, np.abs(plus + minus)

    def objective(flat):
        coef, size = parts(flat)
        value, by_index, by_cut = interval_loss(case, scaled @ coef, flat[:n_cuts])
        by_coef, by_size = by_index @ scaled, np.zeros(n_columns)
        for q, lam in case.powers.items():
            value += lam * np.sum(case.column_weights * (units * size) ** q) / q
            by_size += lam * case.column_weights * units**q * size ** (q - 1)
        norms = np.sqrt(np.bincount(pairs, (units * size) ** 2) + 1e-300)
        strengths, jumps = case.grouped * np.sqrt(np.bincount(pairs)), np.diff(units * coef)
        by_size += (strengths / norms)[pairs] * units**2 * size
        by_coef -= case.fused * units * np.diff(np.sign(jumps), prepend=0, append=0)
        value += strengths @ norms + case.fused * np.abs(jumps).sum()
        return value, np.concatenate([by_cut, by_size + by_coef, by_size - by_coef])

    def spent(flat):
        return np.sum((units * parts(flat)[1]) ** limits.q)

    def spending(flat):
        slopes = limits.q * units**limits.q * parts(flat)[1] ** (limits.q - 1)
        return np.concatenate([np.zeros(n_cuts), slopes, slopes])

    constraints = []
    if limits.budget < np.inf:
        constraints.append(optimize.NonlinearConstraint(spent, -np.inf, limits.budget, spending))
    if np.isfinite([limits.least, limits.most]).any():
        total = np.concatenate([np.zeros(n_cuts), 1 / spread, -1 / spread])
        constraints.append(optimize.LinearConstraint(total, limits.least, limits.most))
    reach = np.concatenate([limits.upper * spread, -limits.lower * spread])
    found = optimize.minimize(
        objective,
        np.concatenate([-np.arange(n_cuts), np.zeros(2 * n_columns)]),
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * n_cuts + [(0, each) for each in reach],
        constraints=constraints,
        options={"ftol": 1e-13, "maxiter": 150},
    ).x
    coef = made_feasible(case, parts(found)[0] / spread)
    return coef, found[:n_cuts] - mean @ coef
