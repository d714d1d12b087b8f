"""Frequency weights, sampling weights and class weights, in every estimator and back end."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from catalogue import ESTIMATORS, outputs, sample_for
from numpy.testing import assert_allclose
from samples import assert_same_fit
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

import convclf as cc

pytestmark = pytest.mark.filterwarnings("ignore::convclf.TuningWarning")

# A weight multiplies an SVM's C, and the Neyman-Pearson guarantee takes only counts.
SCALE_FREE = {k: v for k, v in ESTIMATORS.items() if k not in ("SVM", "NeymanPearson")} | {
    "Logit, HC3": cc.Logit(cov="HC3"),
    "Logit, ridge": cc.Logit(cc.Ridge(0.1)),
    "Probit, Firth": cc.Probit(cc.Firth()),
    "QDA, pooled": cc.QDA(0.1, pooling=0.5),
    "NaiveBayes, every kind": cc.NaiveBayes({0: "kernel", 1: "categorical"}),
    "CrossValidated, KNN": cc.CrossValidated(cc.KNN(), cv=2, scoring="brier"),
    "CrossValidated, subsets": cc.CrossValidated(cc.SubsetSelection(cc.LeastSquares()), cv=2),
}
BY_CLASS = {name: model for name, model in SCALE_FREE.items() if "class_weight" in vars(model)}
COSTS = {0: 3.0, 1: 0.7}


def among(models):
    return pytest.mark.parametrize("model", models.values(), ids=list(models))


def uneven(n_rows):
    return np.random.default_rng(1).uniform(0.3, 3, n_rows)


def counts(n_rows):
    return np.random.default_rng(1).integers(4, size=n_rows)


def assert_same_report(found, expected, X):
    assert_allclose(outputs(found, X), outputs(expected, X), 1e-6, 1e-7)
    if hasattr(expected, "summary"):
        first, second = found.summary(), expected.summary()
        assert_allclose(first.table, second.table, 1e-5, 1e-7)
        assert first.df == second.df and first.statistics == pytest.approx(second.statistics)


@among(SCALE_FREE)
def test_sampling_weights_have_no_scale(model):
    X, y = sample_for(model)
    small, large = (clone(model).fit(X, y, uneven(len(y)) * k) for k in (1e-4, 3e4))
    assert_same_report(small, large, X)
    if hasattr(model, "summary") and "Observations" in (summary := large.summary()).statistics:
        assert summary.statistics["Observations"] == len(y)


@among(SCALE_FREE)
def test_equal_sampling_weights_give_the_unweighted_fit(model):
    X, y = sample_for(model)
    found = clone(model).fit(X, y, np.full(len(y), 1 / len(y)))
    assert_allclose(outputs(found, X), outputs(clone(model).fit(X, y), X), 1e-6, 1e-7)


def test_a_spline_and_an_identifier_are_judged_by_rows():
    X, y = sample_for(cc.Probit())
    frame = pd.DataFrame({"x": X[:, 0] + uneven(150), "id": [f"id {k}" for k in range(150)]})
    model = cc.Logit(formula="~ bs(x, df=5)")
    assert_allclose(clone(model).fit(frame, y, np.full(150, 0.1)).coef_, model.fit(frame, y).coef_)
    frame["id"] = [
        "".join(np.array(list("abcdefghij"))[list(map(int, str(k)))]) for k in range(150)
    ]
    for model in cc.Logit(cc.Ridge()), cc.NaiveBayes():
        with pytest.raises(ValueError, match="identifier"):
            model.fit(frame, y, 1000 * uneven(150))


@pytest.fixture(scope="module")
def nhanes(read_csv):
    frame = read_csv("nhanes.csv.gz").dropna(subset="HI_CHOL")
    return frame.assign(psu=10 * frame.SDMVSTRA + frame.SDMVPSU)


@pytest.mark.parametrize(
    "kind, cov, cluster, se",
    [  # from R's survey 4.5 (svyglm) and sandwich 3.1.3 (vcovHC of glm and lm)
        (cc.Logit, "model", None, 0.09703017735),
        (cc.Logit, "model", "psu", 0.10824019096),
        (cc.Logit, "HC0", None, 0.09702399374),
        (cc.Logit, "HC1", None, 0.09707349578),
        (cc.Logit, "HC2", None, 0.09711922396),
        (cc.Logit, "HC3", None, 0.09721466039),
        (cc.LeastSquares, "model", None, 0.009177078364),
        (cc.LinearProbability, "HC3", None, 0.009188132802),
    ],
)
def test_survey_weights_against_r(nhanes, kind, cov, cluster, se):
    model = kind(formula="HI_CHOL ~ C(race) + agecat + RIAGENDR", cov=cov)
    summary = model.fit(nhanes, sample_weight="WTMEC2YR", cluster=cluster).summary()
    assert summary.table.loc["RIAGENDR", "se"] == pytest.approx(se, rel=1e-6)
    notes = " ".join(summary.notes)
    assert "sampling weights" in notes
    assert "7,846 rows with a total weight of 255,345,910.1" in notes
    if (kind, cov, cluster) == (cc.Logit, "model", None):
        assert summary.table.loc["RIAGENDR", "p"] == pytest.approx(0.02835648695, rel=1e-5)


@pytest.mark.parametrize("kind", [cc.Logit, cc.Probit, cc.OrderedLogit, cc.LeastSquares])
def test_sampling_errors_are_those_of_a_cluster_for_each_row(kind):
    X, y = sample_for(kind())
    weights = uneven(len(y)) * (counts(len(y)) > 0)
    by_row = kind().fit(X, y, weights, cluster=np.arange(len(y)))
    for stored in X, sparse.csr_array(X):
        assert_allclose(kind().fit(stored, y, weights).covariance_, by_row.covariance_, 1e-6, 1e-12)


def test_weight_type_overrides_the_guess():
    X, y = sample_for(cc.Probit())
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), freq_weights=uneven(150)).fit()
    summary = cc.Logit(weight_type="frequency").fit(X, y, uneven(150)).summary()
    assert_allclose(summary.table.se, peer.bse, rtol=1e-5)
    whole = 1 + counts(150)
    found = cc.Logit(weight_type="sampling").fit(X, y, whole)
    assert_same_report(found, cc.Logit().fit(X, y, whole / 7), X)
    with pytest.raises(ValueError, match="weight_type must be one of 'auto'"):
        cc.Logit(weight_type="survey").fit(X, y)


def test_rounding_leaves_a_count_a_count():
    X, y = sample_for(cc.Probit())
    whole = 1 + counts(150)
    rounded = whole * 0.1 / 0.1
    assert (rounded != whole).any()
    assert_same_report(cc.Logit().fit(X, y, rounded), cc.Logit().fit(X, y, whole), X)


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(),
        cc.LeastSquares(cc.Lasso(0.1)),
        cc.BayesianLogit(),
        cc.SubsetSelection(cc.Logit(), size=0),
        cc.CrossValidated(cc.Logit(cc.Ridge()), [1.0, 0.1], 2),
        cc.CrossValidated(cc.LDA(), cv=2),
        cc.CrossValidated(cc.KNN(), [3], 2),
    ],
    ids=repr,
)
def test_every_weighted_summary_says_how_it_read_them(model):
    X, y = sample_for(model)
    weights = np.append(np.full(140, 2.0), np.zeros(10))
    for k, reading, total in (1, "frequency", 280), (0.3, "sampling", 84):
        (note,) = [n for n in model.fit(X, y, k * weights).summary().notes if "Weights are" in n]
        assert f"{reading} weights" in note and f"140 rows with a total weight of {total}." in note
    assert "eights" not in " ".join(model.fit(X, y).summary().notes)


def test_dropped_rows_are_not_weights():
    X, y = sample_for(cc.Probit())
    X[0, 0] = np.nan
    with pytest.warns(cc.DroppedRowsWarning):
        found = cc.Logit(missing="drop", weight_type="sampling").fit(X, y)
    assert_allclose(found.covariance_, cc.Logit().fit(X[1:], y[1:]).covariance_)
    assert "eights" not in " ".join(found.summary().notes)


@pytest.mark.parametrize("options, weights", [({}, uneven(150)), ({"class_weight": COSTS}, None)])
def test_what_needs_a_likelihood_is_refused(options, weights):
    X, y = sample_for(cc.Probit())
    small, large = (cc.Logit(**options).fit(X[:, :k], y, weights) for k in (2, 4))
    with pytest.raises(ValueError, match=r"not one\. Use wald_test"):
        cc.likelihood_ratio_test(small, large)
    with pytest.raises(ValueError, match=r"not one\. Use wald_test"):
        large.profile_intervals(X, y, sample_weight=weights)
    assert large.wald_test("x0").p == pytest.approx(large.summary().table.p["x0"])


def test_divisors_count_rows():
    """Even where a class has less than one row's share of the weight."""
    X, y = sample_for(cc.QDA())
    weights = uneven(150) * np.where(y == 2, 1e-4, 1.0)
    spreads = [np.cov(X[y == k].T, aweights=weights[y == k], bias=True) for k in range(3)]
    own = np.array(spreads) * 50 / 49
    assert_allclose(cc.QDA().fit(X, y, weights).covariances_, own)
    assert_allclose(cc.NaiveBayes().fit(X, y, weights).variances_, own.diagonal(0, 1, 2))
    pooled = np.average(spreads, 0, np.bincount(y, weights)) * 150 / 147
    assert_allclose(cc.QDA(pooling=1).fit(X, y, weights).covariances_[0], pooled)
    lda = cc.LDA().fit(X, y, weights)
    assert_allclose(
        lda.coef_[1] - lda.coef_[0], np.linalg.solve(pooled, np.diff(lda.means_.T)[:, 0])
    )


def test_firths_penalty_and_bic_count_rows():
    X, y = sample_for(cc.Probit(), n_rows=40)
    weights = uneven(40)
    as_counts = {"sample_weight": weights / weights.mean()}
    found = cc.Logit(cc.Firth()).fit(X, y, 500 * weights)
    expected = cc.Logit(cc.Firth(), weight_type="frequency").fit(X, y, **as_counts)
    assert_allclose(found.coef_, expected.coef_, rtol=1e-6)
    found = cc.SubsetSelection(cc.Logit()).fit(X, y, 500 * weights)
    expected = cc.SubsetSelection(cc.Logit(weight_type="frequency")).fit(X, y, **as_counts)
    assert_allclose(found.subsets_.bic, expected.subsets_.bic)
    first, second = (cc.compare_penalties(X, y, cv=2, sample_weight=k * weights) for k in (1, 500))
    pd.testing.assert_frame_equal(first, second, rtol=1e-4)


@pytest.mark.parametrize("options, power", [({}, 3), ({"class_weight": {1: 20}}, None)])
def test_a_posterior_under_uneven_weights_is_as_wide_as_the_sandwich(options, power):
    X, y = sample_for(cc.Probit(), n_rows=40_000)
    weights = power and uneven(40_000) ** power
    sandwich = cc.Logit(**options).fit(X, y, weights).summary().table.se
    found = cc.BayesianLogit(100, **options).fit(X, y, weights).summary().table.se
    assert_allclose(found, sandwich, rtol=0.05)


def test_a_limit_counts_the_rows_that_inform_it():
    X, y = sample_for(cc.Probit())
    is_sure = (np.arange(150) < 30) & (y == 1)
    limit = cc.Logit(on_separation="limit").fit(np.c_[X, is_sure], y, uneven(150)).summary()
    rest = cc.Logit().fit(X[~is_sure], y[~is_sure], uneven(150)[~is_sure]).summary()
    assert_allclose(limit.table[:-1], rest.table, rtol=1e-5)
    assert f"in {is_sure.sum()} of 150 observations" in " ".join(limit.notes)


@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA(), cc.Probit(cc.Firth())], ids=repr)
def test_a_fold_reads_weights_as_the_whole_does(model):
    X, y = sample_for(model, n_rows=60)
    weights = np.append(np.full(59, 40.0), 40.5)
    options = {"cv": [(np.arange(40), np.arange(40, 60))]}
    found = cc.CrossValidated(model, [{}], **options).fit(X, y, weights)
    chances = clone(model).fit(X[:40], y[:40]).predict_proba(X[40:])[np.arange(20), y[40:]]
    assert found.best_loss_ == pytest.approx(np.average(-np.log(chances), weights=weights[40:]))


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}])
def test_leave_one_out_equals_refits(options):
    model = cc.LDA(cc.Ridge(), **options)
    X, y = sample_for(model, n_rows=24)
    splits = [(np.delete(np.arange(24), k), [k]) for k in range(24)]
    found, refitted = (
        cc.CrossValidated(model, [0.1], cv).fit(X, y, 9 * uneven(24)) for cv in ("loo", splits)
    )
    assert found.best_loss_ == pytest.approx(refitted.best_loss_, rel=1e-8)


@among(BY_CLASS)
@pytest.mark.parametrize("class_weight", ["balanced", COSTS])
def test_class_weights_are_sampling_weights(model, class_weight):
    X, y = sample_for(model)
    X, y = X[(kept := (y > 0) | (np.arange(150) % 3 == 0))], y[kept]
    found = clone(model).set_params(class_weight=class_weight).fit(X, y)
    given = clone(model).set_params(weight_type="sampling")
    assert_same_report(found, given.fit(X, y, compute_sample_weight(class_weight, y)), X)


@among({name: model for name, model in BY_CLASS.items() if "Perceptron" not in name})
def test_class_weights_leave_counts_as_copies(model):
    X, y = sample_for(model)
    model, rows = (
        clone(model).set_params(class_weight="balanced"),
        np.arange(150).repeat(counts(150)),
    )
    X[:, 1] = X[:, 1] > 0  # so that no level is lost with a row
    assert_same_report(clone(model).fit(X, y, counts(150)), model.fit(X[rows], y[rows]), X)


def test_class_weights_by_label():
    X, y = sample_for(cc.Logit())
    labels = pd.Categorical.from_codes(y, ["low", "middle", "high"])
    found = cc.Logit(class_weight=pd.Series({"high": 4})).fit(X, labels).summary()
    assert_allclose(found.table, cc.Logit(class_weight={2: 4}).fit(X, y).summary().table)
    assert "Class weights ('low': 1, 'middle': 1, 'high': 4)" in " ".join(found.notes)
    assert "sandwich" in " ".join(found.notes)
    search = cc.CrossValidated(cc.SVM(class_weight={"high": 4}), cv=2)
    assert np.mean(search.fit(X, labels).predict(X) == "high") > 0.4


@pytest.mark.parametrize(
    "model, message",
    [
        (cc.Logit(class_weight="equal"), "None, 'balanced' or a dict"),
        (cc.SVM(class_weight={"0": 2}), "names '0', but the classes are 0, 1, 2"),
        (cc.KNN(class_weight={0: 0}), r"class_weight\[0\] must be a finite number above 0"),
        (cc.LDA(priors=[0.2, 0.3, 0.5], class_weight="balanced"), "Give one of them"),
        (cc.QDA(priors=[0.2, 0.3, 0.5], class_weight="balanced"), "Give one of them"),
    ],
)
def test_bad_class_weights(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample_for(model))


WEIGHTINGS = {
    "sampling": ({}, lambda n: 1e-3 * uneven(n)),
    "one fraction": ({}, lambda n: np.append(np.full(n - 1, 2.0), 2.5)),
    "classes": ({"class_weight": COSTS}, lambda n: None),
    "classes and counts": ({"class_weight": "balanced"}, lambda n: 1.0 + counts(n)),
}
every_weighting = pytest.mark.parametrize("weighting", WEIGHTINGS)


def assert_same_elsewhere(model, weighting, move):
    options, weights = WEIGHTINGS[weighting]
    model = clone(model).set_params(**options)
    data = *sample_for(model, n_rows=600), weights(600)
    there = clone(model).fit(*(None if each is None else move(each) for each in data))
    assert_same_fit(there, here := model.fit(*data))
    if hasattr(here, "summary"):
        assert there.summary().notes == here.summary().notes


@every_weighting
@pytest.mark.parametrize("name", ["Logit, HC3", "Logit, ridge", "LinearProbability", "LDA", "QDA"])
def test_dask(name, weighting):
    with dask.config.set(scheduler="synchronous"):
        assert_same_elsewhere(SCALE_FREE[name], weighting, lambda v: da.from_array(v, chunks=300))


@every_weighting
@pytest.mark.parametrize("name", ["Logit", "OrderedProbit", "LinearProbability", "LDA", "SVM"])
def test_a_device(name, weighting):
    xp = pytest.importorskip("array_api_strict")
    assert_same_elsewhere(
        ESTIMATORS[name], weighting, lambda v: xp.asarray(v, device=xp.Device("device1"))
    )


def test_a_problem_reads_weights_and_proportions_as_an_estimator_does():
    X, y = sample_for(cc.Probit(), n_rows=40)
    stated, answers = (X, 0.1 + 0.8 * y, cc.losses.Logistic(), cc.Firth()), []
    for kind in "auto", "frequency":
        problem = cc.Problem(*stated, sample_weight=9 * uneven(40), weight_type=kind)
        model = cc.Logit(cc.Firth(), weight_type=kind).fit(*stated[:2], 9 * uneven(40))
        answers.append(problem.solve().coef)
        assert_allclose(answers[-1], model.coef_[0], rtol=1e-6)
    assert not np.allclose(*answers, rtol=0.01)
