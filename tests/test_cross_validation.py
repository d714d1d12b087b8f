"""Folds, rules, reports and the fitted search as an estimator."""

import io
import pickle
import signal
import sys
import threading
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from threadpoolctl import threadpool_limits

import convclf as cc
from convclf import TuningWarning, progress_bars
from convclf.selection.folds import make_folds
from convclf.selection.samples import Outcomes, Sample

pytestmark = pytest.mark.filterwarnings("ignore::convclf.selection.cross_validation.TuningWarning")
LAMS = [0.3, 0.03, 0.003]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 6))
    return X, (1.5 * X[:, 0] - X[:, 1] + rng.logistic(size=120) > 0).astype(int)


def lasso(grid=LAMS, cv=3, **options):
    return cc.CrossValidated(cc.Logit(cc.Lasso()), grid, cv, **options)


def test_natural_grid_rules_and_the_chosen_model(data):
    X, y = data
    search = lasso(None, 5, rule="1se").fit(X, y)
    curve, lowest, simplest = search.curve_, search.min_index_, search.one_se_index_
    assert curve.columns.tolist() == ["penalty__lam", "mean", "se"] and len(curve) == 100
    assert curve["penalty__lam"].is_monotonic_decreasing and search.scoring_ == "log loss"
    within = curve["mean"] <= curve["mean"].min() + curve["se"][lowest]
    assert search.best_index_ == simplest == within.idxmax() < lowest == curve["mean"].idxmin()
    plain = cc.Logit(cc.Lasso(curve["penalty__lam"][simplest])).fit(X, y)
    search = pickle.loads(pickle.dumps(search))
    for method in "predict", "predict_proba", "decision_function":
        np.testing.assert_array_equal(getattr(search, method)(X), getattr(plain, method)(X))
    np.testing.assert_array_equal(search.coef_, plain.coef_)
    assert search.estimator.penalty.lam == 1 and not hasattr(search.estimator, "coef_")


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (cc.Logit(cc.Ridge()), "penalty__lam", [0.3, 0.2, 0.1]),
        (cc.Logit(cc.Bridge(0.01)), "penalty__q", [1, 1.5, 2]),
        (cc.Logit(), "penalty", [cc.Ridge(0.2), cc.Lasso(0.1), cc.Ridge(0.01)]),
        (cc.KNN(), "k", [5, 3, 1]),
        (LogisticRegression(), "C", [1, 2, 3]),
        (make_pipeline(SelectKBest(), cc.KNN()), "selectkbest__k", [1, 2, 3]),
        (make_pipeline(StandardScaler(), cc.KNN()), "knn__k", [5, 3, 1]),
        (make_pipeline(PolynomialFeatures(), cc.KNN()), "polynomialfeatures__degree", [1, 2, 3]),
    ],
)
def test_ties_go_to_the_simpler_model_whatever_the_order(model, name, values):
    y = np.arange(24) % 2
    X = np.random.default_rng(0).random((24, 3)) + 20 * y[:, None]
    for grid in values, values[::-1], values[1:] + values[:1]:
        search = cc.CrossValidated(model, {name: grid}, 3, "error").fit(X, y)
        assert not search.curve_["mean"].any()
        assert search.curve_[name].tolist() == values and search.best_params_ == {name: values[0]}


def test_a_class_of_one_row_trains_every_fold_and_is_named():
    X, y = np.arange(13.0)[:, None], np.array(list("aaaaaabbbbbbc"))
    with pytest.warns(TuningWarning, match="one row of the class 'c'"):
        search = cc.CrossValidated(cc.Logit(cc.Ridge()), [1, 0.1], 3).fit(X, y)
    assert search.classes_.tolist() == list("abc") and np.isfinite(search.curve_["mean"]).all()
    with pytest.raises(ValueError, match="fold 3 lack the class 'c'"):
        lasso(cv=KFold(3)).fit(X, np.array(list("ababababababc")))
    with pytest.raises(ValueError, match="one row of the class 'c'"):
        lasso().fit(X[6:], y[6:])


def splits(y, cv=5, groups=None, seed=0):
    sample = Sample.of(np.zeros((len(y), 1)), y)
    return list(make_folds(cv, sample, Outcomes.read(cc.Logit(), sample), groups, seed)[0])


def test_default_folds_are_stratified_shuffled_seeded_and_blind_to_names():
    y = np.repeat([0, 1, 2], [50, 25, 25])
    held_out = np.array([test for _, test in splits(y)])
    assert sorted(held_out.ravel()) == list(range(100))
    assert all(np.bincount(y[rows]).tolist() == [10, 5, 5] for rows in held_out)
    np.testing.assert_array_equal(held_out, [test for _, test in splits(np.array(list("zyx"))[y])])
    assert not np.array_equal(held_out, [test for _, test in splits(y, seed=1)])
    groups = np.arange(100) % 13
    for train, test in splits(y, groups=groups):
        assert len(test) and not set(groups[train]) & set(groups[test])
    assert len(splits(y, "loo", groups)) == 13


def test_groups_by_name_by_cluster_and_by_splitter(data):
    X, y = data
    frame = pd.DataFrame(X).add_prefix("x").assign(site=np.arange(120) % 4)
    expected = lasso(cv=GroupKFold(4)).fit(X, y, groups=frame["site"]).curve_
    for options in {"groups": "site"}, {"cluster": "site"}:
        search = lasso(cv=4).fit(frame, y, **options)
        assert search.n_features_in_ == 6
        pd.testing.assert_frame_equal(search.curve_, expected)


@pytest.mark.parametrize("scoring", ["log_loss", "error", "auc"])
def test_weights_count_rows_in_scalers_fits_and_scores(data, scoring):
    X, y = data
    weights = np.arange(120) % 4
    rows = np.arange(120).repeat(weights)
    model = make_pipeline(StandardScaler(), cc.Logit(cc.Ridge(), standardize=False))
    weighted = cc.CrossValidated(model, LAMS, 3, scoring).fit(X, y, weights)
    copied = cc.CrossValidated(model, LAMS, 3, scoring).fit(X[rows], y[rows], groups=rows)
    np.testing.assert_allclose(weighted.curve_, copied.curve_, atol=1e-4)
    np.testing.assert_allclose(weighted.coef_, copied.coef_, rtol=1e-5)


def test_formulas_counts_offsets_and_missing_values(data):
    X, _ = data
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": X[:, 0], "o": X[:, 1], "n": rng.integers(1, 6, 120)})
    frame["s"] = rng.binomial(frame["n"], 1 / (1 + np.exp(-frame["x"] - frame["o"])))
    frame.loc[7, "x"] = np.nan
    model = cc.Logit(cc.Lasso(), formula="cbind(s, n - s) ~ x + offset(o)", missing="drop")
    with pytest.warns(UserWarning, match="Dropped 1 of 25") as caught:
        search = cc.CrossValidated(model, LAMS, "loo").fit(frame[:25])
    assert sum("Dropped" in str(each.message) for each in caught) == 1
    long = frame[:25].dropna().pipe(lambda own: own.loc[own.index.repeat(own["n"])])
    y = long.groupby(level=0).cumcount() < long["s"]
    plain = lasso(cv="loo").fit(long[["x"]], y, offset=long["o"], groups=long.index)
    np.testing.assert_allclose(search.curve_, plain.curve_, atol=1e-4)
    assert search.n_dropped_ == 1 and search.predict_proba(frame[:5]).shape == (5, 2)


def test_a_grid_of_formulas(data):
    frame = pd.DataFrame({"x": data[0][:, 0]}).assign(y=lambda own: own["x"] ** 2 + data[0][:, 1])
    formulas = [f"y ~ poly(x, {degree})" for degree in (10, 2, 1)]
    search = cc.CrossValidated(cc.LeastSquares(), {"formula": formulas}, 3).fit(frame)
    assert search.curve_["formula"].tolist() == formulas[::-1] and search.best_index_ == 1
    assert search.summary().table["p"].isna().all() and "No p-values" in str(search.summary())
    untuned = cc.CrossValidated(cc.LeastSquares(formula="y ~ x"), cv=3).fit(frame)
    assert untuned.summary().table["p"].notna().all()


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize(
    "model", [cc.Logit(cc.Ridge()), cc.KNN(), make_pipeline(cc.PCR(), cc.LDA())]
)
def test_a_level_that_only_a_held_out_fold_has(data, model, dtype):
    X, y = data
    levels = np.array([*"a" * 30, *"b" * 89, "z"])
    frame = pd.DataFrame({"x": X[:, 0], "level": levels}).astype({"level": dtype})
    split = [(np.arange(100), np.arange(100, 120))]
    grid = LAMS if isinstance(model, cc.Logit) else [1, 2]
    search = cc.CrossValidated(model, grid, split).fit(frame, y)
    assert frame["level"].iloc[-1] == "z" and "column 'level'" in search.notes_[-1]
    frame.loc[119, "level"] = "b"
    pd.testing.assert_frame_equal(
        search.curve_, cc.CrossValidated(model, grid, split).fit(frame, y).curve_
    )


def test_selection_happens_inside_each_fold():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 2000)), np.arange(60) % 2
    model = make_pipeline(SelectKBest(k=20), cc.Logit(cc.Ridge()))
    assert cc.CrossValidated(model, LAMS, 5, "error").fit(X, y).best_loss_ > 0.35
    assert lasso(cv=5, scoring="error").fit(model[0].fit_transform(X, y), y).best_loss_ < 0.2


def test_a_candidate_that_separates_in_a_fold_is_reported_and_never_chosen():
    X, y = np.arange(8.0)[:, None], [0, 0, 0, 1, 0, 1, 1, 1]
    with pytest.warns(TuningWarning, match="penalty__lam=0, failed in 2 of 8 folds"):
        search = lasso([0, 1.0], "loo").fit(X, y)
    assert search.best_params_ == {"penalty__lam": 1} and np.isnan(search.curve_["mean"][1])
    assert search.failures_["folds"].to_dict() == {1: 2}
    with pytest.raises(cc.SeparationError, match="2 of 8"):
        cc.CrossValidated(cc.Logit()).fit(X, y)


def test_a_choice_on_the_edge_is_reported(data):
    with pytest.warns(TuningWarning, match="penalty__lam=0.1, is on the edge"):
        search = lasso([0.1, 0.2, 0.4]).fit(*data)
    assert search.at_edge_ == ("penalty__lam",) and "edge" in str(search.summary())
    with warnings.catch_warnings(action="error"):
        assert lasso([0.3, 0.02, 1e-4]).fit(*data).at_edge_ == ()


@pytest.mark.parametrize(
    ("model", "grid", "names"),
    [
        (
            cc.Logit(cc.Bridge()),
            {"penalty__lam": None, "penalty__q": [2, 1]},
            ["penalty__q", "penalty__lam"],
        ),
        (cc.Logit(cc.Lasso(0.1) + cc.Ridge(0.2)), None, ["penalty"]),
        (cc.SVM(), None, ["penalty", "penalty__lam"]),
        (cc.QDA(), None, ["shrinkage"]),
        (cc.KNN(), None, ["k"]),
        (make_pipeline(StandardScaler(), cc.PLS(), cc.LDA()), None, ["pls__n_components"]),
    ],
    ids=str,
)
def test_natural_grids(data, model, grid, names):
    X, y = data
    search = cc.CrossValidated(model, grid, 2).fit(X[:60], (y + (X[:, 2] > 0.5) * (2 - y))[:60])
    assert search.curve_.columns.tolist() == [*names, "mean", "se"] and search.failures_.empty
    assert search.curve_["mean"].nunique() > 4 and "Cross-validated" in str(search.summary())


def test_other_libraries_text_and_scorer_functions():
    rng = np.random.default_rng(0)
    y = pd.Categorical(["spam", "ham"] * 20, ["spam", "ham"])
    texts = [" ".join(rng.choice(["win", "cash", "hello", label], 3)) for label in y]
    model, folds = make_pipeline(CountVectorizer(), LogisticRegression()), StratifiedKFold(2)
    grid = {"logisticregression__C": [0.1, 10]}
    for scoring in "neg_log_loss", lambda fit, X, y: np.abs(fit[-1].coef_).sum():
        search = cc.CrossValidated(model, grid, folds, scoring).fit(texts, y)
        peer = GridSearchCV(model, grid, cv=folds, scoring=scoring).fit(texts, y)
        np.testing.assert_allclose(search.curve_["mean"], -peer.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lasso(cv=1), "at least 2"),
        (lasso(cv=[0, 1] * 60), "groups="),
        (lasso(rule="best"), "'1se'"),
        (lasso([]), "grid must"),
        (lasso({"lam": [1]}), "penalty__lam"),
        (lasso({"penalty__lam": 0.1}), "list of values"),
        (lasso([0.1, -1]), "at least 0"),
        (lasso({"solver": None}), "no natural values"),
        (lasso(scoring="auc", cv="loo", grid=[0.1]), "AUC needs"),
        (lasso(scoring="wrong"), "'log_loss'"),
        (cc.CrossValidated(cc.Logit(), {"penalty__lam": [1]}), "give the estimator one"),
        (cc.CrossValidated(cc.SVM(), scoring="log_loss"), "scoring='error'"),
    ],
)
def test_bad_settings(data, search, message):
    with pytest.raises(ValueError, match=message):
        search.fit(*data)


def test_bad_data_is_reported_with_the_users_row_numbers(data):
    X, y = data
    X[117, 2] = np.nan
    with pytest.raises(ValueError, match="column 2, row 117"):
        lasso().fit(X, y)


@pytest.fixture
def threaded(monkeypatch):
    monkeypatch.setattr("convclf.selection.held_out.FEWEST_PARALLEL_ENTRIES", 0)


def test_threads_change_nothing(data, threaded):
    curves = []
    for count in 1, 2:
        with threadpool_limits(count):
            curves.append(lasso(cv=7).fit(*data).curve_)
    pd.testing.assert_frame_equal(*curves, check_exact=True)


@pytest.mark.parametrize(
    ("module", "is_terminal", "is_shown"),
    [("io", True, True), ("ipykernel.iostream", False, True), ("io", False, False)],
)
def test_the_bar_shows_only_to_a_person(data, monkeypatch, module, is_terminal, is_shown):
    stream = type(
        "Stream", (io.StringIO,), {"__module__": module, "isatty": lambda _: is_terminal}
    )()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress_bars, "QUIET_SECONDS", 0)
    lasso().fit(*data)
    assert ("Cross-validating" in stream.getvalue()) == bool(stream.getvalue()) == is_shown


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_stops_all_work_and_keeps_the_last_fit(data, count, threaded):
    search, calls = lasso().fit(*data), []
    curve = search.curve_

    def scorer(model, X, y):
        calls.append(model)
        if len(calls) > 2 and calls[2] is model:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        return 0.0

    with threadpool_limits(count), pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=scorer, cv=30).fit(*data)
    made = len(calls)
    time.sleep(0.05)
    assert len(calls) == made < 20 and search.curve_ is curve


@pytest.fixture
def table(data):
    return pd.DataFrame(data[0][:, :2], columns=["a", "b"]).assign(y=data[1])


@pytest.mark.filterwarnings("ignore::convclf.errors.DroppedRowsWarning")
def test_formulas_are_compared_on_the_same_rows_and_response(table):
    table.loc[:9, "b"] = np.nan
    search = cc.CrossValidated(cc.Logit(missing="drop"), {"formula": ["y ~ a", "y ~ a + b"]}, 3)
    expected = search.fit(table.dropna()).curve_
    pd.testing.assert_frame_equal(search.fit(table).curve_, expected)
    with pytest.raises(ValueError, match="differ in their response"):
        cc.CrossValidated(cc.LeastSquares(), {"formula": ["a ~ y", "np.exp(a) ~ y"]}).fit(table)


def test_groups_are_no_predictor_because_a_formula_has_their_letters(table):
    model = cc.Logit(formula="y ~ . + np.exp(a)")
    search = cc.CrossValidated(model, cv=3).fit(table.assign(x=np.arange(120) // 4), groups="x")
    assert "x" not in search.column_names_


def test_weights_reach_nested_pipelines(data):
    weights, steps = 1 + np.arange(120) % 3, [StandardScaler(), cc.Logit(cc.Ridge(0.5))]
    steps[1].standardize = False
    flat, nested = (
        cc.CrossValidated(make_pipeline(*parts), {}, 3).fit(*data, weights)
        for parts in (steps, map(make_pipeline, steps))
    )
    assert nested.best_loss_ == pytest.approx(flat.best_loss_, rel=1e-12)
    assert nested.coef_ == pytest.approx(flat.coef_, rel=1e-12)


def test_nested_searches_meet_unseen_levels(table):
    X = table[["a"]].assign(kind=["rare"] + ["u", "v"] * 59 + ["u"])
    assert "'kind'" in cc.CrossValidated(lasso(), {}, 3).fit(X, table["y"]).notes_[-1]


def test_natural_sizes_are_those_that_exist(table):
    X, subsets = table[["a", "b"]].assign(twin=table["a"], one=1.0), cc.SubsetSelection(cc.Logit())
    for model, sizes in (subsets, [0, 1, 2]), (make_pipeline(subsets, cc.LDA()), [1, 2]):
        search = cc.CrossValidated(model, cv=3).fit(X, table["y"])
        assert search.curve_.iloc[:, 0].tolist() == sizes and search.failures_.empty
