"""Small inputs with known answers, and a simulator of ordinary ones."""

import numpy as np


def column(*values):
    return np.array(values, dtype=float)[:, None]


SEPARATED = column(1, 2, 3, 5, 6, 7), np.array([0, 0, 0, 1, 1, 1])
OVERLAPPING = column(*range(1, 9)), np.array([0, 0, 1, 0, 1, 0, 1, 1])
NARROW = column(0, 0.1, 0.3, 0.4), np.array([0, 0, 1, 1])
QUASI = column(*[0] * 7, *[1] * 4), np.array([0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1])


def simulate(seed=0, n_rows=100, n_columns=6):
    """Correlated columns in mixed units, a true score, and that score with logistic noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    score = X[:, :3] @ [1.0, -0.8, 0.6]
    X = X * rng.uniform(0.5, 3, n_columns) + rng.uniform(-2, 2, n_columns)
    return X, score, score + rng.logistic(size=n_rows)
