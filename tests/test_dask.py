"""Dask data give the in-memory answers, in few passes, and nothing as long as X comes back."""

import pickle
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import QUASI, assert_same_fit, raw_units
from scipy import sparse
from sklearn.base import clone

import convclf as cc
from convclf.elsewhere import dask_passes

ROWS = 12_000
CHUNKS = (5000, 0, 1, 2999, 4000)


@pytest.fixture(autouse=True)
def one_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(values, chunks=CHUNKS):
    return da.from_array(values, (chunks, *values.shape[1:]))


MODELS = [
    ("binary", cc.Logit()),
    ("binary", cc.Logit(cov="HC3")),
    ("binary", cc.Logit(fit_intercept=False)),
    ("binary", cc.Logit(cc.Firth())),
    ("binary", cc.Logit(cc.Ridge(0.01))),
    ("binary", cc.Logit(cc.Lasso(0.02))),
    ("binary", cc.Logit(cc.Bridge(0.02, 1.5))),
    ("binary", cc.Logit(cc.GroupLasso(0.02, [0, 0, 1, 1, 2]))),
    ("binary", cc.Logit(constraints=[cc.Bounds(lower=0)])),
    ("binary", cc.Logit(constraints=[cc.Budget(0.5, 1)])),
    ("binary", cc.Logit(constraints=[cc.Linear([[1, 0, 0, 1, 0]], upper=0.5)])),
    ("binary", cc.Probit(cov="HC1")),
    ("binary", cc.Probit(cc.ElasticNet(0.02, 0.5))),
    ("binary", cc.LinearProbability()),
    ("levels", cc.Logit()),
    ("levels", cc.Logit(cc.Lasso(0.01))),
    ("levels", cc.OrderedLogit(cov="HC0")),
    ("levels", cc.OrderedProbit(cc.Ridge(0.01))),
    ("levels", cc.LinearProbability()),
    ("levels", cc.LDA()),
    ("levels", cc.LDA(cc.Lasso(0.02))),
    ("levels", cc.QDA()),
    ("levels", cc.NaiveBayes()),
    ("numbers", cc.LeastSquares()),
    ("numbers", cc.LeastSquares(cc.Lasso(0.3))),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("kind", "model"), MODELS, ids=repr)
def test_fit_and_predictions_equal_those_in_memory(kind, model, weighted):
    X, y = raw_units(kind)
    y = np.where(y, "yes", "no") if kind == "binary" else y
    weights = np.random.default_rng(1).integers(0, 4, ROWS) if weighted else None
    here = clone(model).fit(X, y, weights)
    there = clone(model).fit(chunked(X), chunked(y, (7000, 5000)), weights)
    assert_same_fit(there, here)
    method = "predict" if kind == "numbers" else "predict_proba"
    lazy = getattr(there, method)(chunked(X))
    assert isinstance(lazy, da.Array) and lazy.shape == (ROWS, *getattr(here, method)(X).shape[1:])
    assert_allclose(lazy.compute(), getattr(here, method)(X), 1e-6, 1e-7)
    assert there.score(chunked(X), y, weights) == pytest.approx(here.score(X, y, weights))


def mixed_frame():
    random = np.random.default_rng(2)
    frame = pd.DataFrame(
        {
            "age": random.normal(40, 10, ROWS),
            "town": np.sort(random.choice(["Leeds", "Bath", "York"], ROWS)),
            "grade": pd.Categorical(random.choice(list("cab"), ROWS), list("cabz")),
            "owner": random.random(ROWS) < 0.3,
            "firm": random.integers(0, 40, ROWS),
            "w": random.integers(1, 4, ROWS),
            "exposure": random.normal(size=ROWS),
        }
    )
    frame["y"] = (frame.age / 10 - 4 + frame.owner + random.logistic(size=ROWS) > 0).astype(int)
    frame["hits"] = random.binomial(frame.w, 0.3)
    # A level that one partition has in four rows.
    frame.loc[[9000, 9001, 9002, 9003], ["town", "y"]] = [["Wells", k % 2] for k in range(4)]
    return frame


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (cc.Logit(formula="y ~ age * owner + town + grade + np.log(w)"), {}),
        (cc.Logit(formula="y ~ age + C(firm) + offset(exposure)"), {"sample_weight": "w"}),
        (cc.Logit(formula="hits ~ age + grade"), {"trials": "w", "cluster": "firm"}),
        (cc.Logit(cc.Lasso(0.005), formula="y ~ age + town + grade"), {}),
        (cc.LeastSquares(formula="age ~ town * grade"), {"cluster": "firm", "offset": "exposure"}),
        (cc.OrderedLogit(formula="w ~ age + town"), {"cluster": "firm"}),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
def test_parquet_with_formulas_factors_and_clusters(tmp_path, model, data):
    frame = mixed_frame()
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    there, here = clone(model).fit(stored, **data), clone(model).fit(frame, **data)
    assert there.column_names_ == here.column_names_
    assert_same_fit(there, here)
    assert_allclose(there.predict(stored).compute(), here.predict(frame), 1e-6)


def test_columns_of_one_file_stay_paired_when_dask_would_merge_partitions(tmp_path):
    X, y = raw_units(n=2000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, **{f"unused{k}": 0.0 for k in range(20)})
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    stored, names = dd.read_parquet(tmp_path), ["x0", "x1", "x2"]
    here = cc.Logit().fit(frame[names], y)
    apart = dd.from_pandas(frame.y, npartitions=4)
    for labels in stored.y, apart, apart.repartition(npartitions=3), y, frame.y, stored.y.values:
        assert_same_fit(cc.Logit().fit(stored[names], labels), here)
    assert_same_fit(cc.Logit().fit(stored[names].values, stored.y), here)


def test_missing_values_are_dropped_or_named():
    frame = mixed_frame()[["age", "town", "y"]]
    frame.loc[:2399, "age"] = frame.loc[[5000], "town"] = np.nan
    stored = dd.from_pandas(frame, npartitions=5)
    with pytest.warns(cc.DroppedRowsWarning, match="2,401 of 12,000"):
        there = cc.Logit(missing="drop").fit(stored, "y")
    assert there.n_dropped_ == 2401
    assert_same_fit(there, cc.Logit().fit(frame.dropna(), "y"))
    with pytest.raises(ValueError, match=r"partition 2.*column 'town', row 200"):
        cc.Logit().fit(stored.drop(columns="age"), "y")
    with pytest.raises(ValueError, match=r"partition 0.*NaN in column 'age', rows 0, 1"):
        cc.Logit().fit(stored.drop(columns="town"), "y")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[1:]), "12,000 rows but y has 11,999"),
        (lambda X, y: (X, np.where(np.arange(ROWS) == 5002, np.nan, y)), "partition 3.*row 1"),
        (lambda X, y: (X, 0 * y), "only one class"),
        (lambda X, y: (X, np.arange(ROWS)), "looks continuous"),
        (lambda X, y: (X, y, 0 * y), "positive weight"),
        (lambda X, y: (X, y, y - 1), "negative"),
    ],
)
def test_bad_input_is_named(spoil, message):
    X, *rest = spoil(*raw_units("levels"))
    with pytest.raises(ValueError, match=message):
        cc.Logit().fit(chunked(X), *rest)


def test_aliased_nearly_collinear_and_sparse_columns():
    X, y = raw_units()
    X = np.column_stack([X, X[:, 0] - X[:, 3], np.full(ROWS, 0.1), X[:, 0] + 1e-4 * X[:, 0] ** 2])
    for model in cc.Logit(), cc.LDA(), cc.QDA():
        with pytest.warns(cc.AliasedColumnsWarning, match="5, 6"):
            there, here = clone(model).fit(chunked(X), y), clone(model).fit(X, y)
        assert_allclose(there.predict_proba(X), here.predict_proba(X), atol=1e-7)
    thin = sparse.random_array((ROWS, 200), density=0.02, rng=0, format="csr")
    blocks = da.from_array(sparse.csr_matrix(thin), (4000, 200), asarray=False, fancy=False)
    model = cc.Logit(cc.Lasso(0.006))
    assert_same_fit(clone(model).fit(blocks, y), clone(model).fit(thin, y))


@pytest.mark.parametrize("kind", ["binary", "levels"])
def test_separation_is_decided_as_in_memory(kind):
    X, y = raw_units(kind)
    assert not cc.check_separation(chunked(X), y)
    rare = np.isin(np.arange(ROWS), [11_000, 11_500, 11_900])  # no sample sees these
    for columns in rare, y == y[-1]:
        wider = np.column_stack([X, columns])
        here, there = cc.check_separation(wider, y), cc.check_separation(chunked(wider), y)
        assert (there.kind, there.columns) == (here.kind, here.columns) and here
        assert isinstance(there.rows, da.Array)
        assert_array_equal(there.rows.compute(), here.rows)
        with pytest.raises(cc.SeparationError) as far:
            cc.Logit().fit(chunked(wider), y)
        with pytest.raises(cc.SeparationError) as near:
            cc.Logit().fit(wider, y)
        assert str(far.value) == str(near.value)
    rare[0] = True  # one row of another class mends it
    if kind == "binary":
        wider = np.column_stack([X, rare])
        assert_same_fit(cc.Logit().fit(chunked(wider), y), cc.Logit().fit(wider, y))


def test_a_column_that_restates_the_label_is_named_by_lda():
    X, y = raw_units()
    with pytest.raises(cc.SeparationError, match="column 5 does not vary"):
        cc.LDA().fit(chunked(np.column_stack([X, y])), y)


@pytest.mark.parametrize(("standardize", "cuts"), [(False, [0.5]), (True, [0.5]), (True, [-5, 5])])
def test_hard_margin_by_row_generation(standardize, cuts):
    X = np.random.default_rng(3).normal(size=(ROWS, 8))
    y = np.digitize(X @ np.arange(8), cuts)
    here = cc.MaxMargin(standardize=standardize).fit(X, y)
    there = cc.MaxMargin(standardize=standardize).fit(chunked(X), y)
    assert_same_fit(there, here)
    assert there.margin_ == pytest.approx(here.margin_, rel=1e-6)
    assert_array_equal(there.support_, here.support_)
    assert_array_equal(there.support_vectors_, here.support_vectors_)
    assert_allclose(there.duals_, here.duals_, 1e-5)
    y[(X @ np.arange(8)).argmax()] = 0
    with pytest.raises(cc.NotSeparableError, match="convex hull"):
        cc.MaxMargin().fit(chunked(X), y)


@pytest.mark.parametrize(
    ("kind", "loss", "penalty"),
    [
        ("binary", cc.losses.Logistic(), cc.Lasso()),
        ("binary", cc.losses.Probit(), cc.Ridge()),
        ("levels", cc.losses.Multinomial(), cc.Lasso()),
        ("levels", cc.losses.Ordinal(), cc.ElasticNet(1.0, 0.5)),
        ("numbers", cc.losses.Squared(), cc.Lasso()),
    ],
    ids=repr,
)
def test_paths_share_their_passes(kind, loss, penalty):
    X, y = raw_units(kind)
    near, far = (cc.Problem(each, y, loss, penalty, standardize=True) for each in (X, chunked(X)))
    here, there = near.path(n_lams=20, tol=1e-13), far.path(n_lams=20, tol=1e-13)
    assert far.data.values.home.n_passes < 30  # one by one they would take over 60
    assert_allclose(there.lams, here.lams, 1e-8)
    assert_allclose(there.objectives, here.objectives, 1e-9)
    assert_allclose(there.scores(X[::100]), here.scores(X[::100]), 1e-6, 1e-5)
    answer = here.coefs[9], here.intercepts[9]
    assert far.objective(*answer) == pytest.approx(near.objective(*answer))


@pytest.mark.parametrize(
    ("model", "most"),
    [(cc.Logit(), 5), (cc.LDA(), 2), (cc.QDA(), 2), (cc.NaiveBayes(), 2)],
    ids=repr,
)
def test_few_passes_and_only_summaries_come_back(monkeypatch, model, most):
    X, y = raw_units(n=200_000)
    sizes, run_pass = [], dask_passes.run_pass

    def measured(*arguments):
        sizes.append(len(pickle.dumps(result := run_pass(*arguments))))
        return result

    monkeypatch.setattr("convclf.elsewhere.dask_survey.run_pass", measured)
    reads = []
    counted = chunked(X, (50_000,) * 4).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    fitted = clone(model).fit(counted, y)
    assert len(reads) == 4 * len(sizes) and len(sizes) <= most
    assert sizes[0] < X.nbytes / 6 and max(sizes[1:]) < 5000
    assert len(pickle.dumps(fitted)) < 20_000
    fitted.predict(counted)
    assert len(reads) == 4 * len(sizes)


def test_a_lazy_prediction_is_that_of_the_fit_that_made_it():
    X, y = raw_units()
    model = cc.Logit().fit(X, y)
    lazy, expected = model.predict(chunked(X)), model.predict(X)
    model.fit(X, y[::-1])
    assert_array_equal(lazy.compute(), expected)


def never(*_, **__):
    raise AssertionError("the data were computed")


@pytest.mark.parametrize(
    "call",
    [
        cc.KNN().fit,
        cc.Perceptron().fit,
        cc.DensityClassifier("kernel").fit,
        cc.BayesianLogit().fit,
        cc.PCR(2).fit,
        cc.PLS(2).fit,
        cc.SubsetSelection(cc.Logit()).fit,
        cc.NeymanPearson(cc.Logit()).fit,
        cc.CrossValidated(cc.Logit(cc.Lasso())).fit,
        cc.compare_penalties,
    ],
    ids=lambda call: type(getattr(call, "__self__", call)).__name__,
)
def test_what_cannot_run_distributed_is_refused_by_name(call):
    X, y = raw_units()
    name = type(call.__self__).__name__ if hasattr(call, "__self__") else call.__name__
    with dask.config.set(scheduler=never), pytest.raises(ValueError, match=f"{name}.* cannot run"):
        call(chunked(X), chunked(y))


def test_options_that_need_every_row_are_refused():
    frame = dd.from_pandas(mixed_frame(), npartitions=3)
    numbers = frame[["age", "exposure", "y"]]
    fitted = cc.Logit().fit(numbers, "y")
    for message, call in {
        "soft margin": lambda: cc.SVM().fit(numbers, "y"),
        "scale": lambda: cc.Logit(formula="y ~ scale(age)").fit(frame),
        "other rows": lambda: cc.Logit(formula="I(age > age.mean()) ~ w").fit(frame),
        "jackknife": lambda: cc.Logit(cov="CV3", formula="y ~ age").fit(frame, cluster="firm"),
        "column 'town'": lambda: cc.NaiveBayes().fit(frame[["age", "town", "y"]], "y"),
        "cvxpy": lambda: cc.Logit(solver="cvxpy").fit(numbers, "y"),
        "marginal_effects": lambda: fitted.marginal_effects(numbers),
        "predict_interval": lambda: fitted.predict_interval(numbers),
        "limit": lambda: cc.Logit(on_separation="limit").fit(numbers.assign(copy=frame.y), "y"),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def as_partitions(*frames):
    return dd.from_map(
        lambda k: frames[k], range(len(frames)), meta=frames[0][:0], enforce_metadata=False
    )


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_classes_and_levels_do_not_depend_on_which_partition_comes_first(dtype):
    frame = mixed_frame()[::-3].reset_index(drop=True)[["age", "town", "y"]]
    frame = frame.assign(y=frame.y.map({0: "no", 1: "yes"})).sort_values(["y", "town"])[::-1]
    types = {"town": dtype, "y": dtype}
    parts = [frame[k : k + 500].astype(types) for k in range(0, len(frame), 500)]
    here = cc.Logit(cc.Ridge(0.01)).fit(frame, "y")
    there = cc.Logit(cc.Ridge(0.01)).fit(as_partitions(*parts), "y")
    assert there.column_names_ == here.column_names_
    assert_same_fit(there, here)


def test_partitions_that_disagree_on_their_columns_or_lengths():
    X, y = raw_units(n=2000)
    frame, model = pd.DataFrame(X).add_prefix("x").assign(y=y), cc.Logit(cc.Lasso(0.02))
    here, first, second = clone(model).fit(frame, "y"), frame[:1000], frame[1000:]
    assert_same_fit(model.fit(as_partitions(first, second.iloc[:, ::-1]), "y"), here)
    stored = dd.from_pandas(frame, npartitions=2).drop(columns="y")
    assert_same_fit(model.fit(stored, dd.from_pandas(frame.y, chunksize=1200)), here)
    with pytest.raises(ValueError, match="1,000 rows, but that of y has"):
        model.fit(stored, dd.from_pandas(frame.y, chunksize=1200).clear_divisions())
    with pytest.raises(ValueError, match="Some partitions of X have the columns 'x1'"):
        model.fit(as_partitions(first, second.drop(columns="x1")), "y")


def test_a_formula_and_its_predictions_read_only_their_columns():
    frame, asked = mixed_frame()[:2000], set()

    def read(k, columns=None):
        asked.update(frame.columns if columns is None else columns)
        return frame[k : k + 1000][frame.columns if columns is None else columns]

    stored = dd.from_map(read, [0, 1000], meta=frame[:0])
    model = cc.Logit(formula="y ~ age + offset(exposure)").fit(stored, sample_weight="w")
    assert_allclose(model.predict_proba(stored).compute(), model.predict_proba(frame))
    assert asked == {"y", "age", "exposure", "w"}
    with pytest.raises(ValueError, match="lacks the column 'age'"):
        model.predict(stored.drop(columns="age"))


def test_large_chunks_in_memory_are_spared_hessians(monkeypatch):
    monkeypatch.setattr(dask_passes, "LARGE", 1000)
    X, y = raw_units()
    held = chunked(X).persist()
    problems = [cc.Logit().problem(each, y) for each in (held, held + 0)]
    assert [bool(each.scaled.risk.design.free_hessian) for each in problems] == [False, True]
    assert_same_fit(cc.Logit().fit(held, y), cc.Logit().fit(X, y))


def test_scores_and_lazy_results_fail_as_in_memory():
    X, y = raw_units()
    model = cc.LDA().fit(X, y)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(chunked(X[:, :3]))
    with pytest.raises(ValueError, match=r"NaN|missing label"), np.errstate(invalid="ignore"):
        model.score(chunked(X), np.where(y, np.nan, 0))
    with pytest.raises(ValueError, match="transform with pandas output cannot run"):
        model.set_output(transform="pandas").transform(chunked(X))
    line, ones = cc.LeastSquares().fit(X, y), np.ones(ROWS)
    assert line.score(chunked(X), ones) == line.score(X, ones)


def test_a_separation_error_can_be_pickled():
    X, y = QUASI
    with pytest.raises(cc.SeparationError) as caught:
        cc.Logit().fit(chunked(X, (5, 6)), y)
    assert_array_equal(pickle.loads(pickle.dumps(caught.value)).separation.rows, [7, 8, 9, 10])


def test_the_hard_margin_notices_rows_that_move_between_passes():
    X, random = raw_units()[0][:, [0, 3]], np.random.default_rng(0)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=X[:, 0] > 0)
    stored = dd.from_pandas(frame, npartitions=2)
    moving = stored.map_partitions(
        lambda rows: rows.sample(frac=1, random_state=random), meta=frame[:0]
    )
    with pytest.raises(ValueError, match="rows have moved"):
        cc.MaxMargin().fit(moving, "y")


def test_the_hard_margin_sees_both_outcomes_of_a_grouped_row():
    X = np.arange(64.0)[:, None]
    successes = np.clip(np.arange(64) - 62, 0, 1)  # the last row has a success and a failure
    with pytest.raises(cc.NotSeparableError):
        cc.MaxMargin().fit(chunked(X, (64,)), successes, trials=2)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interrupted_path_leaves_no_thread_waiting(error):
    (X, y), reads = raw_units(n=2000), []

    def read(block):
        reads.append(1)
        if len(reads) == 5:
            raise error
        return block

    problem = cc.Logit(cc.Lasso()).problem(chunked(X, (2000,)).map_blocks(read, meta=X[:0]), y)
    before = set(threading.enumerate())
    with pytest.raises(error):
        problem.path(n_lams=10)
    assert not [each for each in set(threading.enumerate()) - before if not each.daemon]
