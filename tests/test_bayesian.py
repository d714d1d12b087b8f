"""BayesianLogit against a Laplace approximation written out in full, and against integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, sparse, special, stats
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import convclf as cc
from convclf.inference.predictive import predictive_log_odds


def sample(n_rows, n_columns, signal=1.0):
    rng = np.random.default_rng(n_rows)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    scores = X @ rng.normal(0, signal * 2 / n_columns**0.5, n_columns)
    return X, (scores + rng.logistic(size=n_rows) > 0).astype(int)


def laplace(X, y, sd):
    """The mode, covariance and log evidence, with the intercept first."""
    fit = LogisticRegression(C=sd**2, solver="newton-cholesky", tol=1e-12).fit(X, y)
    design, chances = np.column_stack([np.ones(len(X)), X]), fit.predict_proba(X)
    precision = design.T * chances.prod(axis=1) @ design + np.diag([0] + [sd**-2] * X.shape[1])
    evidence = np.log(chances[np.arange(len(y)), y]).sum()
    evidence += stats.norm.logpdf(fit.coef_, scale=sd).sum()
    evidence -= np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
    return np.r_[fit.intercept_, fit.coef_[0]], np.linalg.inv(precision), evidence


@pytest.mark.parametrize("shape", [(200, 5), (30, 60)])
@pytest.mark.parametrize("standardize", [True, False])
def test_posterior(shape, standardize):
    X, y = sample(*shape)
    units = X.std(axis=0) if standardize else np.ones(shape[1])
    mode, covariance, evidence = laplace(X / units, y, 0.7)
    model = cc.BayesianLogit(0.7, standardize=standardize).fit(X, y)
    table, units = model.summary().table, np.r_[1, units]
    assert table.coef.to_numpy() == pytest.approx(mode / units, abs=1e-6)
    assert table.se.to_numpy() == pytest.approx(covariance.diagonal() ** 0.5 / units)
    assert table.p.isna().all() and model.log_evidence_ == pytest.approx(evidence)
    new = sample(7, shape[1])[0]
    design = np.column_stack([np.ones(7), new]) / units
    mean, sd = model.score_distribution(new)
    assert mean == pytest.approx(design @ mode, abs=1e-6)
    assert sd**2 == pytest.approx((design @ covariance @ design.T).diagonal())
    assert model.predict_proba(new)[:, 1] == pytest.approx(
        special.expit(predictive_log_odds(mean, sd))
    )


@pytest.mark.parametrize(("shape", "signal"), [((300, 8), 1), ((40, 60), 3), ((60, 3), 1000)])
def test_the_prior_has_the_greatest_evidence(shape, signal):
    X, y = sample(*shape, signal)
    widest = np.log(10 / X.std(axis=0).min())  # which separated rows reach
    best = optimize.minimize_scalar(lambda t: -laplace(X, y, np.exp(t))[2], bounds=(-4, widest))
    model = cc.BayesianLogit(standardize=False).fit(X, y)
    assert model.prior_sd_ == pytest.approx(np.exp(best.x), rel=2e-3)
    assert model.log_evidence_ == pytest.approx(-best.fun, abs=1e-3)


def test_evidence_is_near_the_integral():
    X, y = sample(300, 1)
    a, b = np.meshgrid(*[np.linspace(-5, 5, 151)] * 2)
    logs = special.log_expit((a[..., None] + b[..., None] * X[:, 0]) * (2 * y - 1)).sum(axis=2)
    exact = special.logsumexp(logs + stats.norm.logpdf(b)) + 2 * np.log(10 / 150)
    model = cc.BayesianLogit(1.0, standardize=False).fit(X, y)
    assert model.log_evidence_ == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("sd", [0.01, 0.3, 0.31, 1.0, 1.2, 1.3, 6.0, 300.0])
@pytest.mark.parametrize("mean", [-9.0, 0.3])
def test_quadrature(mean, sd):
    def integrand(z):
        return special.expit(mean + sd * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    points = np.clip((np.array([-30, 0, 30]) - mean) / sd, -9, 9)
    exact = integrate.quad(integrand, -12, 12, points=points, epsabs=1e-13, epsrel=1e-11)[0]
    odds = predictive_log_odds(np.array([mean]), np.array([sd]))
    assert special.expit(odds[0]) == pytest.approx(exact, rel=1e-7)


def test_useless_columns_are_shrunk_away():
    X, y = np.tile([[0.0], [1.0], [0.0], [1.0]], (20, 1)), np.tile([0, 0, 1, 1], 20)
    model = cc.BayesianLogit().fit(X, y)
    assert model.prior_sd_ < 1e-3 and model.predict_proba(X) == pytest.approx(0.5)


def test_units_weights_labels_and_redundant_columns():
    X, y = sample(80, 3)
    X = np.column_stack([X, X[:, 0], np.ones(80)])
    weights = np.random.default_rng(0).integers(4, size=80)
    expected = cc.BayesianLogit().fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    for changed in X * [1e-6, 1e9, 1e4, 1, 1] + [0, 0, 1.7e9, 0, 0], sparse.csr_array(X):
        model = cc.BayesianLogit().fit(changed, np.array(["z", "a"])[y], weights)
        assert model.predict_proba(changed)[:, ::-1] == pytest.approx(expected, abs=1e-5)


def test_three_classes_against_sampling():
    X, y = load_iris(return_X_y=True)
    X = X[:, :2] - X[:, :2].mean(axis=0)
    model = cc.BayesianLogit(2.0, standardize=False).fit(X, y)
    fit = LogisticRegression(C=4.0, tol=1e-10, solver="newton-cg").fit(X, y)
    assert model.coef_ == pytest.approx(fit.coef_, abs=1e-5)
    design = np.column_stack([np.ones(150), X])
    precision = np.diag([0.0] * 3 + [0.25] * 6)
    for row, p in zip(design, fit.predict_proba(X), strict=True):
        precision += np.kron(np.outer(row, row), np.diag(p) - np.outer(p, p))
    mode = np.r_[fit.intercept_, fit.coef_.T.ravel()]
    draws = np.random.default_rng(0).multivariate_normal(
        mode, np.linalg.pinv(precision, 1e-9), 20_000
    )
    sampled = special.softmax(design[::10] @ draws.reshape(-1, 3, 3), axis=2).mean(axis=0)
    assert model.predict_proba(X[::10]) == pytest.approx(sampled, abs=0.01)
    renamed = cc.BayesianLogit(2.0, standardize=False).fit(X, 2 - y)
    assert renamed.predict_proba(X)[:, ::-1] == pytest.approx(model.predict_proba(X))


def test_formula_and_factors():
    X, y = sample(90, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(g=np.tile(list("uvw"), 30), y=y)
    dummies = pd.get_dummies(frame[["a", "g"]])
    expected = cc.BayesianLogit().fit(dummies, y).predict_proba(dummies)
    model = cc.BayesianLogit(formula="y ~ a + g").fit(frame)
    assert model.predict_proba(frame) == pytest.approx(expected)
    assert "g[u]" in str(model.summary())


def test_refusals():
    X, y = sample(20, 2)
    with pytest.raises(ValueError, match="prior_sd"):
        cc.BayesianLogit(0).fit(X, y)
    with pytest.raises(ValueError, match="too large"):
        cc.BayesianLogit().fit(sparse.eye_array(4000), np.arange(4000) % 2)


def test_a_wide_posterior_keeps_its_digits_beside_a_column_in_huge_units():
    rows, y = np.random.default_rng(0).normal(size=(43, 90)), np.arange(40) % 2

    def deviations(unit):
        X = rows * np.where(np.arange(90) == 5, unit, 1.0)
        model = cc.BayesianLogit(1.0, standardize=False).fit(X[:40], y)
        return [*model.score_distribution(X[38:])[1], model.coef_sd_[0, 5] * unit]

    # Either prior is as good as flat for that column.
    assert deviations(1e9) == pytest.approx(deviations(1e3), rel=1e-4)
