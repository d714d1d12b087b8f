"""DataFrames: factors and their coding, dropped rows, grouped counts, and reading new rows."""

import enum
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import convclf as cc
from convclf import DroppedRowsWarning
from convclf.losses import Logistic, Loss
from convclf.observations import Observations


def survey(n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 10, n),
            "region": rng.choice(["east", "north", "south", "west"], n, p=[0.4, 0.3, 0.2, 0.1]),
            "sex": rng.choice(["f", "m"], n),
            "owner": rng.random(n) < 0.4,
            "children": rng.integers(0, 4, n),
        }
    )
    effect = frame.region.map({"east": 0, "north": 1, "south": -1, "west": 0.5}).astype(float)
    score = (frame.age - 40) / 10 + effect + 0.7 * (frame.sex == "m") - frame.owner
    return frame, (score + rng.logistic(size=n) > 0).astype(int)


def dummies(frame):
    return pd.get_dummies(frame, drop_first=True).astype(float)


def test_a_mixed_frame_matches_statsmodels():
    X, y = survey()
    model = cc.Logit().fit(X, y)
    peer = smf.logit("y ~ age + region + sex + owner + children", X.assign(y=y)).fit(disp=0)
    expected = peer.params.rename(lambda name: name.replace("[T.True]", "").replace("T.", ""))
    assert_allclose(model.coef_[0], expected[list(model.column_names_)], rtol=1e-6)
    assert_allclose(model.predict_proba(X)[:, 1], peer.predict(X), rtol=1e-6)
    assert list(model.feature_names_in_) == list(X.columns)
    assert model.n_features_in_ == 5


def test_columns_know_their_terms_and_variables():
    X, y = survey()
    columns = Observations.read(X, y, Loss()).columns
    assert columns.terms == ("age", "region", "region", "region", "sex", "owner", "children")
    assert columns.variables == {
        "age": None,
        "region": ("east", "north", "south", "west"),
        "sex": ("f", "m"),
        "owner": (False, True),
        "children": None,
    }
    assert Observations.read(X, y, Loss(), all_levels=True).columns.count == 9
    assert Observations.read(np.eye(400, 2), y, Loss()).columns.terms == (0, 1)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(object),
        lambda X: X.convert_dtypes(),
        lambda X: X.astype({"region": "category", "sex": "string", "age": "Float64"}),
    ],
)
def test_storage_types_do_not_matter(convert):
    X, y = survey()
    model, other = cc.Logit().fit(X, y), cc.Logit().fit(convert(X), y.astype("Int64"))
    assert other.column_names_ == model.column_names_
    assert_allclose(other.predict_proba(X), model.predict_proba(convert(X)), rtol=1e-9)


def test_categories_set_the_reference_and_unused_ones_are_left_out():
    X, y = survey()
    X["region"] = pd.Categorical(X.region, ["moon", "west", "south", "north", "east"])
    names = cc.Logit().fit(X, y).column_names_
    assert names[1:4] == ("region[south]", "region[north]", "region[east]")


def test_a_numeric_frame_is_not_copied_and_no_frame_is_changed():
    X, y = survey()
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=list("abc"))
    assert np.shares_memory(cc.Logit().problem(numbers, y).data.values, numbers.to_numpy())
    before = X.copy()
    cc.Logit(formula="~ center(age) * region").fit(X, y).predict(X)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(),
        cc.Logit(fit_intercept=False),
        cc.Logit(cc.Ridge(0.05)),
        cc.Logit(cc.Ridge(0.05), fit_intercept=False),
        cc.Logit(cc.Lasso(0.01)),
        cc.Logit(cc.Lasso(0.005), standardize=False),
        cc.Logit(cc.GroupLasso(0.01)),
        cc.Logit(cc.Ridge(0.05, weights={"region": 0})),
        cc.Logit(constraints=[cc.Budget(1.0)]),
        cc.Logit(cc.Ridge(0.05), formula="~ region * sex + age * sex"),
        cc.LeastSquares(cc.Lasso(0.01)),
        cc.LDA(cc.Lasso(0.02)),
        cc.SVM(loss="squared_hinge"),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_predictions_do_not_depend_on_which_level_sorts_first(model):
    X, y = survey()
    renamed = X.replace({"east": "z-east", "f": "woman"})
    scores = [
        getattr(model.fit(frame, y), "decision_function", model.predict)(frame)
        for frame in (X, renamed)
    ]
    assert_allclose(*scores, atol=1e-4)


def test_saheart_from_its_file(read_csv):
    frame = read_csv("saheart.csv")
    frame["famhist"] = frame.famhist.replace({0: "Absent", 1: "Present"})
    names = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
    ridge = [-4.012971, 0.005969, 0.075183, 0.166993, 0.853129, -0.025078, 0.000651, 0.037321]
    lasso = [-3.718622, 0.001648, 0.063348, 0.126863, 0.730057, 0, 0, 0.036781]
    for penalty, expected in (cc.Ridge(0.02), ridge), (cc.Lasso(0.02), lasso):
        plain = cc.Logit(penalty).fit(frame[names], frame.chd)
        by_formula = cc.Logit(penalty, formula="chd ~ " + " + ".join(names)).fit(frame)
        for model in plain, by_formula:
            assert_allclose(np.r_[model.intercept_, model.coef_[0]], expected, atol=2e-6)


def test_penalties_and_constraints_take_a_factor_by_name():
    X, y = survey()

    def region(*arguments):
        model = cc.Logit(*arguments).fit(X, y)
        return pd.Series(model.coef_[0], model.column_names_).filter(like="region")

    free = region(cc.Lasso(10, weights={"region": 0}))
    assert_allclose(free, cc.Logit().fit(X[["region"]], y).coef_[0], atol=1e-6)
    assert_allclose(region(None, [cc.Bounds(lower={"region": 0})])["region[south]"], 0)
    bounds = cc.Bounds(upper={"region[north]": 0.5, "region": -0.3})
    assert_allclose(region(None, [bounds]).iloc[[0, 2]], [0.5, -0.3])
    assert abs(region(cc.Ridge(0.01), [cc.Linear({"region": 1}, 1, 1)]).sum() - 1) < 1e-6
    by_term = region(cc.Ridge(0.1, weights=[1, 5, 1, 1, 1]))
    assert_allclose(by_term, region(cc.Ridge(0.1, weights={"region": 5})))


def test_the_group_lasso_keeps_a_factor_whole():
    X, y = survey()
    seen = set()
    for lam in np.geomspace(0.2, 0.01, 8):
        model = cc.Logit(cc.GroupLasso(lam)).fit(X, y)
        seen.add(np.count_nonzero(model.coef_[0, 1:5]))
    assert seen == {0, 4}
    problem = cc.Problem(X, y, Logistic(), cc.GroupLasso(0.1, [["region", "age"]]))
    assert_array_equal(problem.statement.terms.group, [1, 1, 1, 1, 1, 2, 3, 4])


def test_dropped_rows_equal_rows_that_were_never_there():
    X, y = survey()
    X = X.astype({"children": "Int64", "owner": "boolean"}).assign(w=1.0 + np.arange(400) % 2)
    y = y.astype("Int64")
    X.loc[3, "age"] = X.loc[5, "region"] = X.loc[7, "children"] = X.loc[9, "owner"] = None
    X.loc[11, "sex"], X.loc[13, "w"], y[15], X.loc[15, "region"] = " ", np.nan, None, "only here"
    kept = np.setdiff1d(np.arange(400), [3, 5, 7, 9, 11, 13, 15])
    for make in cc.Logit, cc.LDA, cc.SVM:
        with pytest.warns(DroppedRowsWarning, match="7 of 400"):
            model = make(missing="drop").fit(X, y, "w")
        assert model.n_dropped_ == 7
        assert model.classes_.dtype.kind == "i"
        assert_allclose(model.coef_, make().fit(X.loc[kept], y[kept], "w").coef_, atol=1e-7)
    with pytest.warns(DroppedRowsWarning):
        data = cc.Logit(missing="drop").problem(X, y, "w").data
    assert_array_equal(data.given_rows(np.arange(393)), kept)
    assert_array_equal(data.align("sex", "cluster"), X.sex[kept])
    with pytest.raises(ValueError, match="indexes of X and cluster"):
        data.align(X.sex[::-1], "cluster")


@pytest.mark.filterwarnings("ignore::convclf.DroppedRowsWarning")
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_matrices_drop_rows_too(container):
    X, y = survey()
    values = dummies(X).to_numpy(copy=True)
    values[0, 0] = values[1, 2] = np.nan
    model = cc.Logit(missing="drop").fit(container(values), y.tolist())
    assert_allclose(model.coef_, cc.Logit().fit(values[2:], y[2:]).coef_, atol=1e-7)
    assert cc.Logit(missing="drop").fit(container(values), y, trials=2).n_dropped_ == 2


def counts():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"dose": rng.uniform(1, 5, 24), "drug": list("abc") * 8})
    table["n"] = rng.integers(0, 9, 24)
    table["cured"] = rng.binomial(table.n, 1 / (1 + np.exp(3 - table.dose)))
    rows = table.loc[table.index.repeat(table.n)]
    outcome = rows.groupby(level=0).cumcount().to_numpy() < rows.cured.to_numpy()
    return table, rows[["dose", "drug"]].reset_index(drop=True), outcome.astype(int)


@pytest.mark.parametrize(
    "make", [cc.Logit, cc.Probit, partial(cc.LinearProbability, cov="model"), cc.LDA, cc.SVM]
)
def test_grouped_counts_equal_the_expanded_rows(make):
    table, rows, outcome = counts()
    expanded = make().fit(rows, outcome)
    by_formula = make(formula="cbind(cured, n - cured) ~ dose + drug").fit(table)
    for model in make().fit(table, "cured", trials="n"), by_formula:
        assert_allclose(model.decision_function(rows), expanded.decision_function(rows), atol=1e-5)
        if hasattr(expanded, "covariance_"):
            assert_allclose(model.covariance_, expanded.covariance_, rtol=1e-5)


def test_grouped_counts_match_a_binomial_glm_and_weigh_transforms():
    table, rows, outcome = counts()
    table = table[table.n > 0]
    outcomes = np.column_stack([table.cured, table.n - table.cured])
    peer = sm.GLM(outcomes, sm.add_constant(table[["dose"]]), sm.families.Binomial()).fit()
    model = cc.Logit().fit(table[["dose"]].to_numpy(), table.cured, trials=table.n)
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], peer.params, rtol=1e-6)
    terms = "~ scale(dose) + bs(dose, df=4)"
    grouped = cc.Logit(cc.Ridge(0.1), formula="cured " + terms).fit(table, trials="n")
    expanded = cc.Logit(cc.Ridge(0.1), formula=terms).fit(rows, outcome)
    assert_allclose(grouped.coef_, expanded.coef_, atol=1e-7)
    data = cc.Logit().problem(table, "cured", trials="n").data
    assert_array_equal(data.on_given_rows(data.weights), table.n)


def test_new_rows_match_by_name_and_the_model_keeps_no_rows():
    X, y = survey(4000)
    X["base"] = X.age / 100
    model = cc.Logit().fit(X, y, offset="base")
    assert "base" not in model.column_names_
    expected = model.predict_proba(X, offset=X.base.to_numpy())
    stored = pickle.dumps(model)
    assert len(stored) < 10_000
    new = X.iloc[[5], ::-1].assign(note="ignored").astype({"region": "category"})
    assert_allclose(pickle.loads(stored).predict_proba(new), expected[[5]])
    with pytest.raises(ValueError, match="offset= or the column 'base'"):
        model.predict(X.drop(columns="base"))


def test_every_pair_of_classes_shares_one_encoding():
    X, _ = survey()
    y = np.where(X.region == "west", "c", np.where(X.age > 40, "a", "b"))
    weights = np.r_[0, np.ones(399)]
    model = cc.SVM().fit(X, y, weights)
    values = pd.get_dummies(X).drop(columns="sex_f").astype(float)
    plain = cc.SVM().fit(values, y, weights)
    assert_allclose(model.signed_distance(X), plain.signed_distance(values), atol=1e-4)
    assert_array_equal(model.support_vectors_[:, 0], X.age[model.support_])


def test_many_levels_are_held_sparse_with_the_same_answer():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=40_000), "z": rng.normal(size=40_000)})
    X["shop"] = pd.Categorical(rng.integers(0, 30, len(X)))
    y = X.x + X.shop.cat.codes / 30 * X.z + rng.normal(size=len(X))
    model = cc.LeastSquares(formula="~ x + z * shop")
    assert sparse.issparse(model.problem(X, y).data.values)
    shops = dummies(X[["shop"]]).to_numpy()
    dense = np.column_stack([X.x, X.z, shops, shops * X[["z"]].to_numpy(), np.ones(len(X))])
    expected = np.linalg.solve(dense.T @ dense, dense.T @ y)
    assert_allclose(model.fit(X, y).coef_, expected[:-1], atol=1e-8)
    assert_allclose(model.predict(X), dense @ expected, atol=1e-8)
    assert_allclose(model.predict(X[:3]), dense[:3] @ expected, atol=1e-8)


Answer = enum.Enum("Answer", "NO YES")


@pytest.mark.parametrize(
    "labels",
    [
        ("no", "yes"),
        (False, True),
        (-1.5, 2.5),
        ((0, "a"), (1, "b")),
        (Answer.NO, Answer.YES),
        (pd.Timestamp("2020-01-01"), pd.Timestamp("2021-01-01")),
    ],
    ids=str,
)
def test_labels_of_any_type(labels):
    X, y = survey()
    predicted = cc.Logit().fit(X, pd.Series([labels[k] for k in y])).predict(X)
    assert pd.Series(predicted).tolist() == [labels[k] for k in cc.Logit().fit(X, y).predict(X)]


def test_separation_names_the_dummy_and_the_users_rows():
    X, y = survey()
    y[X.region == "west"] = 1
    found = cc.check_separation(X, y)
    assert list(found.columns) == ["region[west]"]
    assert_array_equal(found.rows, np.flatnonzero(X.region == "west"))


def test_a_group_lasso_reads_a_series_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc"))
    groups = pd.Series({"c": "alone", "a": "pair", "b": "pair"})
    penalty = cc.GroupLasso(0.1, groups, weights=pd.Series({"pair": 2.0, "alone": 7.0}))
    problem = cc.Problem(X, X @ [3, 4, 1], cc.losses.Squared(), penalty)
    assert problem.objective([3, 4, 1]) == pytest.approx(0.1 * (2 * 5 + 7 * 1))


def test_warnings_of_what_is_left_out_point_at_the_users_line():
    X = np.random.default_rng(0).normal(size=(30, 1)).repeat(2, axis=1)
    X[0] = np.nan
    with pytest.warns(UserWarning) as caught:
        cc.Logit(missing="drop").fit(X, np.arange(30) % 2)
    assert [each.filename for each in caught] == [__file__] * 2


def test_limits_kinds_and_coefficients_in_a_series_are_read_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    rows = pd.DataFrame(np.eye(2), ["first", "second"], X.columns)
    limit = cc.Linear(rows, upper=pd.Series({"second": 9.0, "first": 0.5}))
    problem = cc.Problem(X, X.a.to_numpy(), cc.losses.Squared(), None, limit)
    assert problem.solve().coef[0] == pytest.approx(0.5)
    assert problem.objective(pd.Series({"b": 0.0, "a": 1.0})) == pytest.approx(0)
    kinds = pd.Series({"b": "kernel", "a": "gaussian"})
    assert cc.NaiveBayes(kinds).fit(X, X.a > 0).kinds_ == dict(kinds)


def test_a_multinomials_offset_is_read_by_the_names_of_its_classes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.choice(list("abc"), 200)
    offset = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    plain = cc.Logit().fit(X, y, offset=offset.to_numpy())
    named = cc.Logit().fit(X, y, offset=offset[list("cab")])
    expected = plain.predict_proba(X, offset.to_numpy())
    assert named.predict_proba(X, offset[list("bca")]) == pytest.approx(expected)
