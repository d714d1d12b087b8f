"""What collinear columns leave undetermined gets no number, and all else keeps its own."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import convclf as cc
from convclf.design import Scaling
from convclf.inference.estimates import Estimates
from convclf.inference.support import Support

pytestmark = pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")

MODELS = {
    "logit": (cc.Logit, "top"),
    "probit": (cc.Probit, "top"),
    "firth": (lambda **options: cc.Logit(cc.Firth(), **options), "top"),
    "multinomial": (cc.Logit, "level"),
    "ordered": (cc.OrderedProbit, "level"),
    "indicators": (cc.LinearProbability, "level"),
    "least squares": (cc.LeastSquares, "latent"),
}


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(0), 600
    person, year = np.arange(n) % 6, np.arange(n) // 6 % 4
    frame = pd.DataFrame({"x": rng.normal(size=n), "person": list("abcdef") * 100, "year": year})
    frame["school"] = np.array([9.0, 12, 12, 16, 10.5, 14])[person]
    frame["age"] = np.array([20, 31, 25, 44, 38, 29])[person] + year
    frame["region"], frame["tall"] = np.where(person < 3, "north", "south"), person % 2 == 0
    frame["latent"] = frame.x + person / 5 + rng.logistic(size=n)
    frame["level"] = np.digitize(frame.latent, [-0.3, 1.2])
    return frame.assign(top=frame.level == 2)


def fit(name, terms, frame):
    make, response = MODELS[name]
    return make(formula=f"{response} ~ {terms}").fit(frame)


def rows_of(table, name):
    return table[table.index.get_level_values(-1) == name]


@pytest.mark.parametrize(
    ("terms", "aliased", "clause"),
    [
        ("school + x + person", "school", "'school' is determined by 'person'"),
        ("person + x + school", "school", "'school' is determined by 'person'"),
        ("0 + school + person", "school", "'school' is determined by 'person'"),
        ("school + C(person, contr.sum)", "school", "'school' is determined by 'person'"),
        ("tall + person", "tall", "'tall' is determined by 'person'"),
        ("region + person", "region[south]", "'region[south]' is determined by 'person'"),
        ("age + C(year) + person", "age", "'age' is determined by 'year', 'person'"),
        ("I(age * year) + person * C(year)", "I(age * year)", "'year', 'person:year'"),
        ("x + age + I(x - age)", "I(x - age)", "is determined by 'x', 'age'"),
    ],
)
def test_the_spanned_variable_is_left_out_and_its_sources_are_named(panel, terms, aliased, clause):
    with pytest.warns(cc.AliasedColumnsWarning) as caught:
        model = fit("logit", terms, panel)
    assert model.solution_.aliased == (aliased,)
    assert clause in str(caught[0].message) and clause in " ".join(model.summary().notes)


def test_paths_limits_and_dask_name_the_dependency(panel):
    frame, clause = panel[["school", "x", "person", "top"]], "'school' is determined by 'person'"
    free = cc.Lasso(weights={"school": 0, "person": 0})
    for solve in (
        lambda: cc.Problem(frame, "top", cc.losses.Logistic(), free).path(n_lams=3),
        lambda: cc.Logit(on_separation="limit").fit(
            frame.assign(top=frame.top & panel.tall), "top"
        ),
        lambda: cc.LDA().fit(frame, "top"),
        lambda: cc.Logit().fit(dd.from_pandas(frame, 3), "top"),
    ):
        with pytest.warns(cc.AliasedColumnsWarning, match=clause):
            solve()


def test_every_term_of_a_long_dependency_is_named():
    X = np.random.default_rng(0).normal(size=(60, 14))
    with pytest.warns(cc.AliasedColumnsWarning, match="by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12."):
        cc.LeastSquares().fit(np.c_[X[:, :13], X[:, 1:13].sum(axis=1)], X[:, 13])


def test_reordered_columns_are_still_mixed_rightly(panel):
    frame = panel.assign(twin=panel.x + 1e-6 * np.random.default_rng(1).normal(size=600))
    for name in "firth", "ordered":
        model = fit(name, "school + x + twin + person", frame)
        plain = fit(name, "x + I((twin - x) * 1e6) + person", frame)
        assert_allclose(model.predict_proba(frame), plain.predict_proba(frame), atol=1e-7)
        problem, found = model.problem(frame), model.solution_
        assert problem.objective(found.coef, found.intercept) == pytest.approx(found.objective)


@pytest.mark.parametrize("name", MODELS)
def test_only_what_the_rows_determine_has_a_number(panel, name):
    model = pickle.loads(pickle.dumps(fit(name, "school + x + person", panel)))
    plain = fit(name, "x + person", panel)
    for at in None, "mean":
        effects = model.marginal_effects(panel, at=at)
        assert_allclose(
            effects.dropna(how="all"), rows_of(plain.marginal_effects(panel, at=at), "x")
        )
    moved = rows_of(model.marginal_effects(panel, at={"school": 11}), "x")
    assert moved.effect.isna().all() == (not model._estimates.loss.quadratic)

    new = panel.assign(school=panel.school + 0.001 * (panel.index % 7 == 0))
    found, expected = model.predict_interval(new), plain.predict_interval(new)
    expected[new.school != panel.school] = np.nan
    assert_allclose(found, expected, atol=1e-9)

    for hypothesis in "school", "person[b]", ["x", "school"], ["school", {"school": 3}]:
        test = model.wald_test(hypothesis)
        assert np.isnan([test.statistic, test.p]).all()
    assert model.wald_test("x").p == pytest.approx(plain.wald_test("x").p)
    alike = {"person[b]": 1, "person[c]": -1}  # they have the same schooling
    assert model.wald_test(alike).p == pytest.approx(plain.wald_test(alike).p)
    value = 0.0 if name == "indicators" else 0.2  # their coefficients sum to zero
    whole = model.wald_test({"person[d]": 1, "school": 16 - 9}, value)
    assert whole.p == pytest.approx(plain.wald_test("person[d]", value).p)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_a_term_is_tested_on_as_much_as_is_estimable(panel):
    empty_cell = panel[(panel.person != "a") | (panel.year != 0)]
    for frame, small, term in (
        (panel, "school + age", "person"),
        (empty_cell, "person + C(year)", "person:C(year)"),
    ):
        test = fit("least squares", f"{small} + {term}", frame).wald_test(
            term.replace("C(year)", "year")
        )
        peers = [smf.ols(f"latent ~ {t}", frame).fit() for t in (f"{small} + {term}", small)]
        assert_allclose([test.statistic, test.p, test.df], peers[0].compare_f_test(peers[1]))


def test_odds_ratios_need_a_column_that_can_change_alone(panel):
    summary = fit("logit", "school + x + person", panel).summary()
    expected = fit("logit", "x + person", panel).summary().odds_ratios.loc[["x"]]
    assert_allclose(summary.odds_ratios.dropna(how="all"), expected)
    twice = fit("multinomial", "x + I(2 * x) + age", panel).summary().odds_ratios
    assert set(twice.dropna().index.get_level_values(-1)) == {"Intercept", "age"}


def test_a_variable_that_moves_all_its_collinear_terms_has_an_effect(panel):
    twice = fit("logit", "I(x**2) + I(x**2 / 3 + 1) + x", panel).marginal_effects(panel)
    assert_allclose(twice, fit("logit", "I(x**2) + x", panel).marginal_effects(panel), rtol=1e-6)
    assert fit("logit", "log(school) + person", panel).marginal_effects(panel).isna().all().all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_estimability_agrees_with_the_rank_of_the_rows(container, intercept):
    rng = np.random.default_rng(0)
    for _ in range(10):
        loadings = rng.integers(-1, 2, (4, 8)) * (rng.random((4, 8)) < 0.5)
        X = rng.integers(5, size=(60, 4)) @ loadings + rng.integers(2, size=8) * 3.0
        new = np.vstack([X[0] + np.eye(8), X[:5] * 40 - X[5:10] * 39])
        rows, candidates = (np.c_[np.full(len(a), 1.0 * intercept), a] for a in (X, new))
        rank = np.linalg.matrix_rank(rows)
        outside = [np.linalg.matrix_rank(np.vstack([rows, row])) > rank for row in candidates]
        units = 10.0 ** rng.integers(-6, 7, 8)
        model = cc.LeastSquares(fit_intercept=intercept).fit(container(X * units), rng.random(60))
        assert_array_equal(model.predict_interval(container(new * units)).se.isna(), outside)
        assert_array_equal(model.marginal_effects(container(X * units)).effect.isna(), outside[:8])
        assert [np.isnan(model.wald_test(f"x{j}").p) for j in range(8)] == outside[:8]


def test_a_second_counts_among_timestamps():
    rng = np.random.default_rng(0)
    start, seconds = 1.7e9 + rng.uniform(0, 3e7, 300), rng.exponential(60, 300)
    X = pd.DataFrame({"start": start, "end": start + seconds, "seconds": seconds})
    y = seconds / 60 + rng.normal(size=300)
    for frame in X, X[["seconds", "start", "end"]]:
        model = cc.LeastSquares().fit(frame, y)
        assert model.predict_interval(frame).se.notna().all()
        assert model.predict_interval(frame.assign(seconds=seconds + 1)).se.isna().all()
        assert model.marginal_effects(frame).effect.isna().all()
        plain = cc.LeastSquares().fit(X[["start", "seconds"]], y).wald_test("seconds")
        longer = model.wald_test({"end": 1, "seconds": 1})
        assert longer.statistic == pytest.approx(plain.statistic, rel=1e-6)


def test_a_copy_of_one_twin_does_not_involve_the_other():
    a, b, y = np.random.default_rng(0).normal(size=(3, 200))
    X = np.c_[a, a + 1e-5 * b, 3 * a]
    with pytest.warns(cc.AliasedColumnsWarning, match="2 is determined by 0\\."):
        model = cc.LeastSquares().fit(X, y)
    assert model.marginal_effects(X).effect.isna().tolist() == [True, False, True]
    assert model.predict_interval(X).se.notna().all()


@pytest.mark.parametrize("n_columns", [40, 1500])
def test_more_columns_than_rows(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, n_columns))
    model = cc.LeastSquares().fit(X, X[:, 0], sample_weight=np.full(20, 2))
    new = np.vstack([X, X[:10] * 2 - X[10:], X[:3] + 0.01 * np.eye(3, n_columns, 30)])
    assert model.predict_interval(new).se.isna().tolist() == [False] * 30 + [True] * 3
    assert np.isnan(model.wald_test("x0").p)


def test_a_penalty_settles_only_the_columns_that_it_reaches(panel):
    X = panel[["x", "age", "school"]].assign(again=2 * panel.x)
    assert cc.Logit(cc.Ridge(0.1)).fit(X, panel.top).marginal_effects(X).effect.notna().all()
    partial = cc.Logit(cc.Ridge(0.1, weights=[0, 1, 1, 0])).fit(X, panel.top)
    assert partial.marginal_effects(X).effect.isna().tolist() == [True, False, False, True]


def test_a_pickle_of_0_2_0_still_knows_its_dependency(panel):
    X = panel[["x", "age"]].assign(both=panel.x + 2 * panel.age + 3)
    model = cc.Logit().fit(X, panel.top)
    scaling = Scaling(True, np.arange(2), np.array([1.0, 5]), np.array([2.0, 4]))
    state = vars(replace(model._estimates))
    del state["null_space"]
    state["support"] = Support(np.array([0.0, 0, 1]), 10.0, scaling, np.array([4.0, 2, 8]))
    model._estimates = Estimates.__new__(Estimates)
    model._estimates.__setstate__(state)
    assert model.predict_interval(X).se.notna().all()
    assert model.predict_interval(X + 1).se.isna().all()


@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
def test_very_many_empty_columns():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((2000, 600), density=0.05, rng=rng), rng.normal(size=2000)
    X = sparse.hstack([X, sparse.csr_array((2000, 200_000))], format="csr")
    narrow = cc.Logit().fit(X[:, 597:600], y > 0)
    wide = cc.Logit().fit(X[:, 597:], y > 0)
    assert wide.covariance_.shape == (200_004, 200_004) and wide.covariance_.nnz == 16
    assert_allclose(wide.covariance_[:4, :4].toarray(), narrow.covariance_)
    refused = cc.LeastSquares().fit(X, y)
    assert refused.covariance_ is None and "200,000 of its columns" in refused.summary().reason
