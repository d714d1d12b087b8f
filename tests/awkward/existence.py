"""Whether an optimum exists, by linear programs that HiGHS solves."""

import numpy as np
from scipy import optimize, sparse


def inequalities(case, columns):
    """A block for each row of X: the margins that a separating direction must keep at 0 or more.

    They act on the coefficients, class by class, and then on the intercepts.
    """
    y, ones = case.y, np.ones((len(case.y), 1))
    if case.loss == "multinomial":
        leads = np.eye(3)[y][:, None] - np.eye(3)[(y[:, None] + [1, 2]) % 3]
        slopes = (columns[:, None, :, None] * leads[:, :, None, :]).reshape(len(y), 2, -1)
        return np.concatenate([slopes, leads], axis=2)
    if case.loss.startswith("ordered"):  # an end level has one cut-point, and states it twice
        cuts, signs = (
            np.array([[0, 0], [0, 1], [1, 1]])[y],
            np.array([[-1, -1], [1, -1], [1, 1]])[y],
        )
        both = np.concatenate([np.stack([columns] * 2, axis=1), np.eye(2)[cuts]], axis=2)
        return signs[:, :, None] * both
    return ((2 * y - 1)[:, None] * np.hstack([columns, ones]))[:, None]


def endless_directions(case, n_intercepts):
    """(basis, rows): nothing but the loss stops basis @ v, so long as rows @ basis @ v >= 0."""
    limits, n_columns = case.limits, case.X.shape[1]
    basis = np.eye(n_columns)
    if case.powers:
        basis = basis[:, np.broadcast_to(case.column_weights, n_columns) == 0]
    if case.fused:
        basis = 1 / case.units[:, None]
    if case.grouped or limits.budget < np.inf or np.isfinite([limits.lower, limits.upper]).all():
        basis = basis[:, :0]
    every, total = np.eye(n_columns), np.ones((1, n_columns))
    sides = [(every, limits.lower), (-every, limits.upper), (total, limits.least)]
    sides.append((-total, limits.most))
    rows = np.vstack([total[:0], *(side for side, limit in sides if np.isfinite(limit))])
    if case.loss == "multinomial":
        classes = np.eye(3)[:, int(case.has_reference) :]
        basis, rows = np.kron(basis, classes), np.kron(rows, classes.T)
    basis = sparse.block_diag([basis, np.eye(n_intercepts)]).toarray()
    return basis, np.pad(rows, ((0, 0), (0, n_intercepts)))


def _well_scaled(matrix):
    """The same cone with orthonormal columns and unit rows; None if rounding blurs its rank."""
    for axis in 0, 1, 0:
        matrix = matrix / (np.linalg.norm(matrix, axis=axis, keepdims=True) + 1e-300)
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    if ((singular > 3e-15 * singular[0]) & (singular < 1e-8)).any():
        return None
    left = left[:, singular >= 1e-8]
    return left / np.maximum(np.linalg.norm(left, axis=1, keepdims=True), 1e-6)


def _centred(case):
    return np.where(np.ptp(case.X, axis=0) > 0, case.X - np.median(case.X, axis=0), 0.0)


def condition(case):
    """Of the standardised columns that vary and are distinct."""
    centred = np.unique(case.X[:, np.ptp(case.X, axis=0) > 0], axis=1)
    centred = centred - centred.mean(axis=0)
    singular = np.linalg.svd(centred / centred.std(axis=0), compute_uv=False)[: len(centred) - 1]
    return singular[0] / singular[-1]


def strict_margins(case):
    """Which margins some endless direction makes positive; None if HiGHS cannot tell."""
    margins = inequalities(case, _centred(case))
    n_intercepts = {"multinomial": 3, "ordered logit": 2, "ordered probit": 2}.get(case.loss, 1)
    basis, rows = endless_directions(case, n_intercepts)
    flat = margins.reshape(-1, margins.shape[2])
    strict = np.zeros(len(flat), dtype=bool)
    if basis.shape[1] == n_intercepts:
        return strict.reshape(len(margins), -1)
    if (cone := _well_scaled(np.vstack([flat, rows]) @ basis)) is None:
        return None
    # Each round finds a direction for some of the margins left, and a sum of directions serves all.
    left = np.ones(len(cone), dtype=bool)
    while not strict.all():
        gains = cone[: len(flat)][~strict].sum(axis=0)
        values = cone @ _best_in_cone(gains, cone[left])
        if np.isnan(values).any() or values[left].min() < -1e-9:
            return None
        if values[: len(flat)][~strict].max() < 1e-9:
            break
        if not (found := left & (values > 1e-7)).any():
            return None
        strict, left = strict | found[: len(flat)], left & ~found
    return strict.reshape(len(margins), -1)


def _best_in_cone(gains, rows):
    """The v in the unit box with rows @ v >= 0 that gains most. Rows join as they are broken."""
    used = np.arange(len(rows)) % (1 + len(rows) // 400) == 0
    tight = {"primal_feasibility_tolerance": 1e-10, "presolve": False}
    while True:
        zeros = np.zeros(used.sum())
        best = optimize.linprog(-gains, -rows[used], zeros, bounds=(-1, 1), options=tight).x
        if best is None:
            return np.full(len(gains), np.nan)
        values = np.where(used, 0.0, rows @ best)
        if values.min() > -1e-10:
            return best
        used[np.argsort(values)[:100]] = True


def is_separable(case):
    """Whether a plane puts every row strictly on its side, whatever the penalty."""
    plain = type(case)(case.loss, case.X, case.y, case.weights, False, False, None, [])
    strict = strict_margins(plain)
    return None if strict is None else bool(strict.all())
