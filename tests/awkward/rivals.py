"""Answers from elsewhere: cvxpy's, or SciPy's for the probits and any likelihood on tall data."""

import cvxpy as cp
import numpy as np
from scipy import optimize, special

LINKS = {
    "probit": (special.log_ndtr, lambda x: -(x**2 + np.log(2 * np.pi)) / 2),
    "logit": (special.log_expit, lambda x: special.log_expit(x) + special.log_expit(-x)),
}


def made_feasible(case, coef):
    """A point nearby that keeps the limits to rounding, so that a breach gains a rival nothing."""
    limits, coef = case.limits, np.array(coef)
    body = coef.reshape(len(coef), -1)[:, int(case.has_reference) :]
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


def softmax_loss(case, index, intercepts):
    """As `interval_loss`, for the multinomial."""
    logs, shares = (
        special.log_softmax(index + intercepts, axis=1),
        case.weights / case.weights.sum(),
    )
    slopes = shares[:, None] * (np.exp(logs) - np.eye(3)[case.y])
    return -shares @ logs[np.arange(len(logs)), case.y], slopes, slopes.sum(axis=0)


def likelihood(case, index, intercepts):
    if case.loss == "multinomial":
        return softmax_loss(case, index, intercepts)
    value, by_index, by_intercept = interval_loss(case, index.ravel(), intercepts)
    return value, by_index[:, None], by_intercept


def by_scipy(case):
    """SLSQP on standardised columns, with each coefficient split into two positive parts."""
    limits, n_columns = case.limits, case.X.shape[1]
    width, n_intercepts = (3, 3) if case.loss == "multinomial" else (1, case.y.max())
    mean, spread = case.X.mean(axis=0), np.where(np.ptp(case.X, axis=0), case.X.std(axis=0), 1.0)
    scaled, spread, pairs = (case.X - mean) / spread, spread[:, None], np.arange(n_columns) // 2
    units, weights = case.units[:, None] / spread, np.reshape(case.column_weights, (-1, 1))

    def parts(flat):
        plus, minus = flat[n_intercepts:].reshape(2, n_columns, width)
        return plus - minus, np.abs(plus + minus)

    def joined(by_intercept, by_plus, by_minus):
        return np.concatenate([by_intercept, by_plus.ravel(), by_minus.ravel()])

    def objective(flat):
        coef, size = parts(flat)
        value, by_index, by_intercept = likelihood(case, scaled @ coef, flat[:n_intercepts])
        by_coef, by_size = scaled.T @ by_index, np.zeros(coef.shape)
        for q, lam in case.powers.items():
            value += lam * np.sum(weights * (units * size) ** q) / q
            by_size += lam * weights * units**q * size ** (q - 1)
        norms = np.sqrt(np.bincount(pairs, np.sum((units * size) ** 2, axis=1)) + 1e-300)
        strengths = case.grouped * np.sqrt(np.bincount(pairs))
        by_size += (strengths / norms)[pairs, None] * units**2 * size
        jumps = np.diff(units * coef, axis=0)
        by_coef -= case.fused * units * np.diff(np.sign(jumps), axis=0, prepend=0, append=0)
        value += strengths @ norms + case.fused * np.abs(jumps).sum()
        return value, joined(by_intercept, by_size + by_coef, by_size - by_coef)

    def spent(flat):
        return np.sum((units * parts(flat)[1]) ** limits.q)

    def spending(flat):
        slopes = limits.q * units**limits.q * parts(flat)[1] ** (limits.q - 1)
        return joined(np.zeros(n_intercepts), slopes, slopes)

    constraints, classes = [], np.eye(width)[int(case.has_reference) :]
    if limits.budget < np.inf:
        constraints.append(optimize.NonlinearConstraint(spent, -np.inf, limits.budget, spending))
    if np.isfinite([limits.least, limits.most]).any():
        totals = [joined(np.zeros(n_intercepts), k / spread, -k / spread) for k in classes]
        constraints.append(optimize.LinearConstraint(totals, limits.least, limits.most))
    reach = [np.where(classes.any(axis=0), x * spread, 0.0) for x in (limits.upper, -limits.lower)]
    found = optimize.minimize(
        objective,
        np.pad(-1.0 * np.arange(n_intercepts), (0, 2 * n_columns * width)),
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * n_intercepts + [(0, each) for each in np.ravel(reach)],
        constraints=constraints,
        options={"ftol": 1e-13, "maxiter": 150},
    ).x
    coef = made_feasible(case, parts(found)[0] / spread)
    return coef if width > 1 else coef[:, 0], found[:n_intercepts] - mean @ coef
