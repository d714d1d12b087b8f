"""Small inputs with known answers, and a simulator of ordinary ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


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


def raw_units(kind="binary", n=12_000):
    """Columns of unlike sizes and origins, with the rows sorted by y."""
    random = np.random.default_rng(0)
    Z = random.normal(size=(n, 5)) + random.normal(size=(n, 1))
    latent = Z @ [0.8, -0.5, 0.0, 0.3, 0.0] + random.logistic(size=n)
    y = {
        "binary": (latent > 1).astype(int),
        "levels": np.digitize(latent, [-1, 0.5, 2]),
        "numbers": 3 * latent + 100,
    }[kind]
    order = np.argsort(y, kind="stable")
    return (Z * [1, 1e3, 1e-3, 1, 1] + [0, 0, 0, 5, 170])[order], y[order]


def assert_same_fit(there, here):
    """To 1e-6 of each coefficient's size plus its standard error, or plus 1 if it has none."""
    errors = 1.0
    if (covariance := getattr(here, "covariance_", None)) is not None:
        sizes = np.sqrt(covariance.diagonal())
        assert (abs(there.covariance_ - covariance) <= 1e-6 * np.outer(sizes, sizes)).all()
        errors = sizes[np.size(here.intercept_) :].reshape(here.coef_.T.shape).T
    if hasattr(here, "coef_"):
        assert (abs(there.coef_ - here.coef_) <= 1e-6 * (abs(here.coef_) + errors)).all()
    for name in "intercept_", "means_", "covariances_", "variances_":
        if hasattr(here, name):
            assert_allclose(
                getattr(there, name),
                getattr(here, name),
                1e-6,
                1e-6 * (name == "intercept_"),
                err_msg=name,
            )
    assert_array_equal(getattr(there, "classes_", []), getattr(here, "classes_", []))
    if hasattr(here, "summary"):
        for name in "Observations", "Deviance", "Null deviance", "R-squared":
            found, expected = (each.summary().statistics.get(name, 0) for each in (there, here))
            assert found == pytest.approx(expected, rel=1e-7), name
