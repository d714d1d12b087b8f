"""Problems of any size whose optimum is known, because the data are built around it.

Scores, coefficients and a subgradient of the penalty are drawn first. The weights then balance the
rows' slopes, each column is nudged until its gradient cancels the subgradient, and the offset makes
up the scores. No solver is involved.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

import convclf as cc

LOSSES = {
    "logit": (cc.losses.Logistic(), lambda y, s: -y * special.expit(-y * s)),
    "probit": (
        cc.losses.Probit(),
        lambda y, s: -y * np.exp(-s * s / 2 - special.log_ndtr(y * s)) / np.sqrt(2 * np.pi),
    ),
    "squared": (cc.losses.Squared(), lambda y, s: s - y),
    "squared hinge": (cc.losses.SquaredHinge(), lambda y, s: -2 * y * np.maximum(1 - y * s, 0)),
}
PENALTIES = "none", "ridge", "lasso", "net", "bridge", "groups", "bounds"
WIDTHS = 5, 30, 520, 6000


@dataclass
class Planted:
    problem: cc.Problem
    coef: np.ndarray
    intercept: float
    description: str
    # Moves that change the objective far more than they seem to, and points that the coefficient
    # of a far outlier's column makes look stationary.
    traps: list[np.ndarray]

    def __str__(self):
        return self.description

    def excess(self, coef, intercept):
        """The share of the objective that lies above the optimum, less its rounding."""
        here = self.problem.objective(coef, intercept)
        best = self.problem.objective(self.coef, self.intercept)
        return (here - best) / here - self.rounding

    @property
    def rounding(self):
        """Of an objective whose scores are sums of terms as large as the scaled parameters."""
        return 1e-14 + 2e-15 * np.abs(self.coef * self.problem.data.moments.deviation).max()


def plant(seed, n_columns=None, loss=None, penalty=None):
    rng = np.random.default_rng(seed)
    n_columns = n_columns or rng.choice(WIDTHS, p=[0.35, 0.35, 0.2, 0.1])
    loss = loss or rng.choice(list(LOSSES))
    penalty = penalty or rng.choice(PENALTIES[int(n_columns > 1000) :])
    is_sparse = rng.random() < (0.3 if n_columns < 1000 else 0.7)
    is_wide = penalty not in ("none", "bounds") and n_columns > 5 and rng.random() < 0.4
    n_rows = max(n_columns // 20, 20) if is_wide else int(np.clip(20 * n_columns, 400, 2500))
    n_rows = n_rows if is_sparse or n_columns < 1000 else 300
    X = rng.standard_normal((n_rows, n_columns))
    X *= rng.random(X.shape) < (min(0.5, 0.01 + 10 / n_columns) if is_sparse else 1)
    X[:, :3] = rng.standard_normal((n_rows, 3))
    lam = 10.0 ** rng.uniform(-8 if n_rows > n_columns else -3, -2)

    y = np.resize([1.0, -1.0], n_rows)
    scores, offset = 0.3 * y + 0.3 * rng.standard_normal(n_rows).clip(-2, 2), np.zeros(n_rows)
    coef = rng.standard_normal(n_columns)
    if penalty in ("lasso", "net", "groups", "bounds"):
        coef *= (rng.random(n_columns) < min(0.5, n_rows / n_columns / 8)).repeat(2)[:n_columns]
    coef[:4] = 0.5, 0.7, 1.0, 0.3
    traits, traps = ["sparse"] * is_sparse, []
    if has_twins := rng.random() < 0.5:
        apart = 10.0 ** rng.uniform(-7, -3)
        X[:, 1] = X[:, 0] + apart * rng.standard_normal(n_rows)
        traits.append(f"twins {apart:.0e} apart")
        if penalty in ("none", "lasso") and (penalty == "none" or lam < 0.01 * apart):
            coef[:2] = 1 / apart, -1 / apart
        if penalty not in ("none", "bounds") and coef[0] < 1:
            coef[1] = coef[0]
        traps.append(np.pad([-1 / apart, 1 / apart], (0, n_columns - 2)))
    has_outlier = loss != "squared" and rng.random() < 0.5
    slopes = LOSSES[loss][1](y, scores)
    slopes[0] *= not has_outlier
    weights = rng.uniform(1, 2, n_rows)
    weights[y > 0] *= (weights @ (slopes * (y < 0))) / -(weights @ (slopes * (y > 0)))
    pulls = weights * slopes / weights.sum()

    declared, constraints, subgradient = _penalty(penalty, lam, coef, rng)
    nudged = pulls * (X != 0).T if is_sparse else np.tile(pulls, (n_columns, 1))
    nudged[~nudged.any(axis=1), 1] = 1.0
    if has_twins:
        nudged[:2] = pulls
    X -= (nudged * ((pulls @ X + subgradient) / (nudged @ pulls))[:, None]).T
    offset = scores - X @ coef - 0.2
    if has_outlier:
        X[0, 2] = code = 10.0 ** rng.integers(5, 10)
        traits.append(f"outlier {code:.0e}")
        traps += [-np.eye(1, n_columns, 2)[0] * (1 - reach / code) for reach in (15, 25, 35)]
    problem = cc.Problem(
        sparse.csr_array(X) if is_sparse else X,
        y if loss == "squared" else y > 0,
        LOSSES[loss][0],
        declared,
        constraints,
        sample_weight=weights,
        offset=offset,
    )
    parts = loss, f"{n_rows} x {n_columns}", f"{penalty} {lam:.0e}", *traits
    return Planted(problem, coef, 0.2, ", ".join(parts), traps)


def _penalty(kind, lam, coef, rng):
    """The penalty, the constraints, and a subgradient of the two at `coef`."""
    slack = rng.uniform(-0.9, 0.9, len(coef))
    signs = np.where(coef == 0, slack, np.sign(coef))
    if kind == "groups":
        pairs = np.arange(len(coef)) // 2
        norms, sizes = np.sqrt(np.bincount(pairs, coef**2))[pairs], np.bincount(pairs)[pairs]
        unit = np.where(norms > 0, coef / (norms + 1e-300), slack / 2)
        return cc.GroupLasso(lam, pairs), [], lam * np.sqrt(sizes) * unit
    if kind == "bounds":
        coef[:] = np.abs(coef)
        return cc.Ridge(lam), [cc.Bounds(lower=0)], lam * coef - 0.01 * np.abs(slack) * (coef == 0)
    declared, subgradient = {
        "none": (None, 0 * coef),
        "ridge": (cc.Ridge(lam), coef),
        "lasso": (cc.Lasso(lam), signs),
        "net": (cc.ElasticNet(lam, 0.5), (coef + signs) / 2),
        "bridge": (cc.Bridge(lam, 1.5), signs * np.abs(coef) ** 0.5),
    }[kind]
    return declared, [], lam * subgradient


def check_points(planted, seed, tol=1e-8):
    """Certificates near the optimum, far from it and at the traps are never below the excess."""
    rng, coef, problem = np.random.default_rng(seed), planted.coef, planted.problem
    moves = [size * rng.standard_normal(len(coef)) * (coef != 0) for size in (1e-6, 1e-3)]
    moves += [rng.standard_normal(len(coef)) / len(coef) ** 0.5]
    moves += [share * trap for trap in planted.traps for share in (1, 1e-3)[: 1 + (trap[0] != 0)]]
    for move in moves:
        point = np.maximum(coef + move, 0) if problem.constraints else coef + move
        certificate = problem.certify(point, planted.intercept, tol=tol)
        assert certificate.is_bound
        assert certificate >= planted.excess(point, planted.intercept), "it is below the excess"
    assert problem.certify(coef, planted.intercept, tol=tol).holds, "the optimum is not certified"


def judge(planted, seed):
    check_points(planted, seed)
    check_solve(planted)
    if planted.problem.penalty is not None:
        check_path(planted)
    return "every certificate covers the excess over the planted optimum"


def check_solve(planted):
    solution = planted.problem.solve()
    assert planted.excess(solution.coef, solution.intercept) <= solution.certificate


def check_path(planted):
    """The path ends at the planted lambda."""
    path = planted.problem.path(planted.problem.penalty.lam * np.array([8, 4, 2, 1]))
    assert planted.excess(path.coefs[-1], path.intercepts[-1]) <= path.certificates[-1] <= 1e-6
