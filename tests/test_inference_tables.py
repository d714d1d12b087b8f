"""What summaries and comparisons show, and what they withhold."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

import convclf as cc


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 4)) + rng.normal(size=(120, 1)), columns=list("abcd"))
    return X, X @ [1.0, -1.0, 0.3, 0.0] + rng.logistic(size=120)


def effective_df(model, *data):
    return model.summary(*data).statistics["Effective degrees of freedom"]


def test_a_logit_shows_odds_ratios(data):
    summary = cc.Logit().fit(data[0], data[1] > 0).summary(level=0.9)
    assert_allclose(summary.odds_ratios, np.exp(summary.table[["coef", "lower", "upper"]]))
    for text in str(summary), summary._repr_html_(), summary.to_latex():
        assert "odds ratio" in text and f"{summary.table.se['a']:.4f}" in text and "95" in text
    assert "odds ratio" not in str(cc.Probit().fit(data[0], data[1] > 0).summary())
    with pytest.raises(NotFittedError):
        cc.Logit().summary()


def test_names_stay_text(data):
    names = ["<script>a</script>", r"50%_of $5 & \input{x}", "[b]\n#~^", "Intercept"]
    labels = np.where(data[1] > 0, "<b>", "a&b")
    model = cc.Logit().fit(data[0].set_axis(names, axis=1), labels)
    for table in model.summary(), cc.compare_models({"<i>_": model}, title="<u>%"):
        page = ElementTree.fromstring(table.to_html())
        assert not {"script", "b", "i", "u"} & {element.tag for element in page.iter()}
        assert set(names) <= {cell.text for cell in page.iter("th")}
        latex = table.to_latex()
        assert r"50\%\_of \$5 \& \textbackslash{}input\{x\}" in latex
        assert r"{}[b] \#\textasciitilde{}\textasciicircum{}" in latex and "<" not in latex
    assert model.summary().table.index.is_unique


def test_aliased_columns_are_marked(data):
    X, y = data[0].assign(again=data[0]["a"] * 2, constant=1.0), data[1] > 0
    with pytest.warns(cc.AliasedColumnsWarning):
        model = cc.Logit().fit(X, y)
    summary, plain = model.summary(), cc.Logit().fit(data[0], y).summary()
    assert "again (aliased)" in str(summary) and "constant (aliased)" in str(summary)
    assert_allclose(summary.table[:5], plain.table)
    assert_allclose(summary.table[["coef", "se", "p"]][5:], [[0, np.nan, np.nan]] * 2)
    assert summary.statistics == pytest.approx(plain.statistics)
    assert model.profile_intervals(X, y)["lower"].isna().tolist() == [False] * 5 + [True] * 2
    assert "aliased" in str(cc.compare_models(model)).split("again")[1].split("\n")[0]


@pytest.mark.parametrize(
    "options",
    [{"penalty": cc.Lasso(0.05)}, {"penalty": cc.Ridge(0.1)}, {"constraints": cc.Bounds(lower=0)}],
)
def test_a_restricted_fit_prints_no_p_values(data, options):
    model = cc.Logit(**options).fit(data[0], data[1] > 0)
    summary = model.summary()
    assert summary.table.drop(columns="coef").isna().all(axis=None) and model.covariance_ is None
    assert repr(*options.values()) in str(summary) and "No p-values" in str(summary)
    if not isinstance(options.get("penalty"), cc.Ridge):
        assert effective_df(model) == 1 + np.count_nonzero(model.coef_) < 5
    assert model.marginal_effects(data[0])["se"].isna().all()
    for call in lambda: model.wald_test("a"), lambda: model.predict_interval(data[0]):
        with pytest.raises(ValueError, match="would be wrong"):
            call()


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": cc.Ridge(0.5)},
        {"penalty": cc.ElasticNet(0.2, 0.5)},
        {"penalty": cc.Bridge(0.2, 1.5)},
        {"penalty": cc.GroupLasso(0.1, [0, 0, 1, 1])},
        {"constraints": cc.Linear([[1, 1, 0, 0]], 1, 1)},
    ],
)
def test_effective_df_is_the_sensitivity_of_the_fit_to_y(data, options):
    X, y = data[0].to_numpy()[:12], data[1].to_numpy()[:12]
    model, total = cc.LeastSquares(**options), 0.0
    for row, nudge in enumerate(1e-3 * np.eye(12)):
        ends = [model.fit(X, y + sign * nudge).predict(X)[row] for sign in (1, -1)]
        total += (ends[0] - ends[1]) / 2e-3
    assert effective_df(model.fit(X, y)) == pytest.approx(total, rel=1e-3)


def test_effective_df_of_wide_tall_and_multinomial_fits(data):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 200)), rng.normal(size=30)
    wide = cc.LeastSquares(cc.Ridge(2.0)).fit(X, y)
    assert effective_df(wide) == pytest.approx(1 + cc.ridge_df(X, 2.0))
    X, y = rng.normal(size=(30_000, 40)), rng.integers(2, size=30_000)
    tall = cc.Logit(cc.Ridge(0.25)).fit(X, y)
    assert effective_df(tall, X, y) == pytest.approx(21, rel=2e-3)
    assert effective_df(tall) == pytest.approx(21, rel=2e-2)
    levels = np.digitize(data[1], [-1, 1])
    assert effective_df(cc.Logit(cc.Ridge(1e-7)).fit(data[0], levels)) == pytest.approx(10, 1e-4)
    assert effective_df(cc.Logit(cc.Lasso(10)).fit(data[0], levels)) == 2


def test_linear_probability_is_robust_and_counts_impossible_values(data):
    X, y, weights = data[0], data[1] > 0, np.arange(120) % 3
    model = cc.LinearProbability().fit(X, y, weights)
    fitted = model.fitted_values(X)
    assert model.n_outside_ == weights @ ((fitted < 0) | (fitted > 1)) > 0
    assert model.summary().statistics["Fitted outside [0, 1]"] == model.n_outside_
    assert "HC1" in str(model.summary())
    assert cc.LinearProbability().fit(np.c_[[0, 0, 0.3, 0.3]], [0, 1, 1, 1]).n_outside_ == 0


def test_a_saturated_fit_says_why_it_has_no_errors():
    summary = cc.LeastSquares().fit([[0], [1]], [1, 3]).summary()
    assert summary.table["se"].isna().all() and "no more observations" in summary.reason


def test_models_line_up_by_coefficient(data):
    X, y = data[0], data[1] > 0
    short, long = cc.Logit().fit(X[["b"]], y), cc.LinearProbability().fit(X, y)
    comparison = cc.compare_models({"short": short, "long": long.summary()}, stars=[0.5, 1e-3])
    assert comparison.table.index.tolist() == ["Intercept", "b", "a", "c", "d"]
    assert_allclose(comparison.table["long"].loc[long.summary().table.index], long.summary().table)
    assert comparison.table["short"].loc["a"].isna().all()
    lines, row = str(comparison).splitlines(), long.summary().table.loc["a"]
    at = next(k for k, line in enumerate(lines) if line.startswith("a "))
    assert lines[at].split() == ["a", f"{row['coef']:.3f}**"]
    assert lines[at + 1].split() == [f"({row['se']:.3f})"]
    assert str(cc.compare_models([short, long])) == str(cc.compare_models(short, long))


def test_ridge_df_codes_factors_as_a_ridge_does(data):
    X = data[0].assign(group=np.resize(list("uvwx"), 120))
    fit = cc.LeastSquares(cc.Ridge(1.0)).fit(X, data[1])
    assert 1 + cc.ridge_df(X, 1.0) == pytest.approx(effective_df(fit))


@pytest.mark.parametrize("n_columns", [5, 90])
def test_ridge_df_beside_a_column_in_huge_units(n_columns):
    X = np.random.default_rng(0).normal(size=(40, n_columns))
    # Such a column is as good as free: it counts 1, and the others count for what it leaves.
    free = np.linalg.qr(np.column_stack([np.ones(40), X[:, 2]]))[0]
    variances = np.linalg.svd(X - free @ (free.T @ X), compute_uv=False) ** 2 / 40
    expected = 1 + np.sum(variances / (variances + 0.5))
    X[:, 2] *= 1e9
    assert cc.ridge_df(X, 0.5, standardize=False) == pytest.approx(expected)
    assert cc.ridge_lambda(X, expected, standardize=False) == pytest.approx(0.5)
    fit = cc.LeastSquares(cc.Ridge(0.5), standardize=False).fit(X, np.arange(40))
    assert effective_df(fit) == pytest.approx(1 + expected)
