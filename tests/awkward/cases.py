"""One awkward problem for each seed, in plain arrays that the independent checks can read."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
from scipy import sparse

import convclf as cc

LOSSES = {
    "logit": cc.losses.Logistic(),
    "probit": cc.losses.Probit(),
    "multinomial": cc.losses.Multinomial(),
    "ordered logit": cc.losses.Ordinal(),
    "ordered probit": cc.losses.Ordinal("probit"),
    "squared": cc.losses.Squared(),
    "hinge": cc.losses.Hinge(),
    "squared hinge": cc.losses.SquaredHinge(),
    "hard margin": cc.losses.HardMargin(),
    "discriminant": cc.losses.Discriminant(),
}
THREE_CLASSES = "multinomial", "ordered logit", "ordered probit", "discriminant"
TALL = 10_500  # enough rows for a fit to start from a sample of them


@dataclass(repr=False)
class Fused(cc.Penalty):
    """A penalty that only cvxpy can read."""

    lam: float

    standardized = True

    def expression(self, coef):
        return self.lam * cp.sum(cp.abs(coef[1:] - coef[:-1]))


@dataclass
class Limits:
    """lower <= b <= upper, least <= sum(b) <= most, and sum(|units * b| ** q) <= budget."""

    lower: float = -np.inf
    upper: float = np.inf
    least: float = -np.inf
    most: float = np.inf
    budget: float = np.inf
    q: float = 1.0
    in_cvxpy: bool = False

    def stated(self, n_columns, spares_first_class):
        if self.in_cvxpy:
            return [lambda coef: self._written(coef[:, 1:] if spares_first_class else coef)]
        stated = [cc.Budget(self.budget, self.q)] if self.budget < np.inf else []
        if np.isfinite([self.lower, self.upper]).any():
            stated.append(cc.Bounds(self.lower, self.upper))
        if np.isfinite([self.least, self.most]).any():
            stated.append(cc.Linear(np.ones(n_columns), self.least, self.most))
        return stated

    def _written(self, coef):
        total = cp.sum(coef, axis=0)
        if self.upper == -self.lower < np.inf:
            return [cp.abs(coef) <= self.upper]
        if self.least == self.most:
            return [total == self.most, *([coef >= 0] if self.lower == 0 else [])]
        floors = [a >= b for a, b in [(coef, self.lower), (total, self.least)] if b > -np.inf]
        return floors + [a <= b for a, b in [(coef, self.upper), (total, self.most)] if b < np.inf]

    @property
    def are_feasible(self):
        return not (self.upper <= 0 < self.least)


@dataclass
class Case:
    loss: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    standardize: bool
    is_sparse: bool
    solver_choice: float | None  # None for "auto", or else a position among the solvers able
    traits: list[str]
    penalty: cc.Penalty | None = None
    # The penalty again: lam for each q, the columns' weights, and lam for pairs and differences.
    powers: dict[float, float] = field(default_factory=dict)
    column_weights: np.ndarray | float = 1.0
    grouped: float = 0.0
    fused: float = 0.0
    limits: Limits = field(default_factory=Limits)
    has_path: bool = False  # that ends at the penalty's lambda

    @property
    def units(self):
        """What the penalty and the budget multiply each coefficient by."""
        centred = self.X - np.average(self.X, axis=0, weights=self.weights)
        deviation = np.sqrt(np.average(centred**2, axis=0, weights=self.weights))
        return np.where((np.ptp(self.X, axis=0) > 0) & self.standardize, deviation, 1.0)

    @property
    def is_firth(self):
        return isinstance(self.penalty, cc.Firth)

    @property
    def has_reference(self):
        """An unpenalised multinomial holds its first class at zero, where no limit applies."""
        is_shrunk = self.grouped or self.fused or (self.powers and np.any(self.column_weights))
        return self.loss == "multinomial" and not is_shrunk and self.limits.budget == np.inf

    def problem(self):
        return cc.Problem(
            sparse.csr_array(self.X) if self.is_sparse else self.X,
            self.y,
            LOSSES[self.loss],
            self.penalty,
            self.limits.stated(self.X.shape[1], self.has_reference),
            sample_weight=self.weights,
            standardize=self.standardize,
        )

    def __str__(self):
        limits = {name: x for name, x in vars(self.limits).items() if x != getattr(Limits, name)}
        kind = type(self.penalty).__name__ if self.penalty else "no penalty"
        strengths = self.powers or self.grouped or self.fused
        parts = self.loss, "{} x {}".format(*self.X.shape), kind, strengths, limits, *self.traits
        return ", ".join(str(part) for part in parts if part)


def draw(seed):
    rng, traits = np.random.default_rng(seed), []

    def happens(trait, chance):
        if has := rng.random() < chance:
            traits.append(trait)
        return has

    loss = pick(rng, list(LOSSES))
    if is_tall := happens("tall and sorted", 0.015 * (not LOSSES[loss].quadratic)):
        n_rows, n_columns = TALL, pick(rng, [2, 4])
    else:
        n_rows, n_columns = pick(rng, [8, 25, 25, 70, 200]), pick(rng, [1, 3, 3, 8, 8, 30])
    common = pick(rng, [0, 1, 30]) * rng.standard_normal((n_rows, 1))
    X = common + rng.standard_normal((n_rows, n_columns))
    score = X @ rng.standard_normal(n_columns)
    if 1 < n_columns < 10 and happens("raw powers", 0.1):
        low, high = pick(rng, [(0, 1), (1, 2), (19, 20)])
        x = rng.uniform(0, 1, n_rows)
        X, score = (low + x * (high - low))[:, None] ** np.arange(1, n_columns + 1), np.sin(6 * x)
    elif happens("discrete", 0.25):
        X = X.round()
    noise = pick(rng, [0, 0, 1] if loss == "hard margin" else [0, 0.05, 1])
    noisy = score + noise * score.std() * rng.logistic(size=n_rows)
    n_classes = 3 if loss in THREE_CLASSES else 2
    y = noisy if loss == "squared" else np.argsort(np.argsort(noisy)) * n_classes // n_rows
    if loss != "squared" and happens("a class of one row", 0.1):
        y = np.minimum(y, n_classes - 2)
        y[noisy.argmax()] = n_classes - 1
    elif loss != "squared" and not noise and happens("nearly separated", 0.3):
        y[np.argsort(noisy)[n_rows // n_classes + 1]] = 0
    if happens("leverage", 0.15):
        X[0] *= 1e3
    if is_tall:
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
        rows = pick(rng, [[5, n_rows // 2, n_rows - 5], [5, 6, 7], rng.choice(n_rows, 3, False)])
        X[:, -1] = np.isin(np.arange(n_rows), rows)
    elif n_columns > 2:
        rare = np.arange(n_rows) < 2
        for trait, column in ("duplicate", X[:, 0]), ("constant", 2.5), ("rare dummy", rare):
            if happens(trait, 0.11):
                X[:, -1] = column
                break
    if happens("units", 0.4):
        X = (X + rng.choice([0, 100], n_columns)) * 10.0 ** rng.uniform(-3, 3, n_columns)
    weights = np.ones(n_rows)
    if happens("extreme weights", 0.2):
        weights += 10.0 ** rng.uniform(-2, 5, n_rows)
    standardize, is_sparse = happens("standardised", 0.6), happens("sparse", 0.2)
    solver_choice = rng.random() if rng.random() < 0.3 else None
    case = Case(loss, X, y, weights, standardize, is_sparse, solver_choice, traits)
    if loss == "hard margin" or rng.random() > (0.4 if LOSSES[loss].is_likelihood else 0.15):
        _penalise(case, rng)
    if loss != "hard margin" and not case.is_firth and rng.random() < 0.3:
        case.limits = _draw_limits(rng)
    is_convex = min(case.powers, default=1) >= 1 and not case.is_firth
    case.has_path = case.penalty is not None and is_convex and happens("path", 0.35)
    return case


def pick(rng, options):
    return options[rng.integers(len(options))]


def _penalise(case, rng):
    n_rows, n_columns = case.X.shape
    lam = float(f"{10.0 ** rng.uniform(*pick(rng, [(-5, 0)] * 9 + [(-10, -5)])):.1e}")
    kind = pick(rng, ["ridge", "lasso", "net", "bridge", "groups"] * 3 + ["sum", "unusual"])
    v = None
    if kind != "groups" and case.loss != "hard margin" and rng.random() < 0.2:
        case.column_weights = v = rng.choice([0.0, 1, 1, 3], n_columns)
        case.traits.append("free columns")
    if kind == "unusual":
        kind = pick(rng, ["concave", "fused" if n_columns > 1 else "concave"])
        if case.loss in ("logit", "probit") and n_rows > 2 * n_columns and rng.random() < 0.6:
            kind = "firth"
        if kind == "concave" and (case.loss == "discriminant" or n_columns > 8):
            kind = "bridge"
    q = pick(rng, [1.1, 1.5, 3.0])
    case.penalty, case.powers = {
        "ridge": (cc.Ridge(lam, v), {2: lam}),
        "lasso": (cc.Lasso(lam, v), {1: lam}),
        "net": (cc.ElasticNet(lam, 0.5, v), {1: lam / 2, 2: lam / 2}),
        "bridge": (cc.Bridge(lam, q, v), {q: lam}),
        "concave": (cc.Bridge(lam, 0.5, v), {0.5: lam}),
        "sum": (cc.Lasso(lam, v) + cc.Bridge(lam, q, v), {1: lam, q: lam}),
        "groups": (cc.GroupLasso(lam, np.arange(n_columns) // 2), {}),
        "fused": (Fused(lam), {}),
        "firth": (cc.Firth(), {}),
    }[kind]
    case.grouped, case.fused = lam * (kind == "groups"), lam * (kind == "fused")


def _draw_limits(rng):
    size = pick(rng, [0.1, 1.0, 1.0, 100.0])
    limits = pick(
        rng,
        [
            *[Limits(lower=0), Limits(lower=-size, upper=size)] * 3,
            *[Limits(budget=size, q=pick(rng, [1, 1.5, 2]))] * 6,
            *[Limits(least=size, most=size), Limits(most=size)] * 2,
            *[Limits(lower=0, least=size, most=size)] * 2,
            Limits(lower=0, budget=size),
            Limits(upper=0, least=size),
        ],
    )
    limits.in_cvxpy = limits.budget == np.inf and rng.random() < 0.15
    return limits
