"""`classes_` is sorted and orders every array by class; `levels_` keeps y's own order.

The reference throughout is a fit to the levels' positions 0, 1, 2, whose two orders are the same.
"""

import enum
import pickle
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catalogue import ESTIMATORS, sample_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

import convclf as cc

pytestmark = pytest.mark.filterwarnings(
    "ignore::convclf.ClassOrderWarning", "ignore::convclf.TuningWarning"
)

# Sorting the three is a rotation, so a permutation mistaken for its inverse shows.
LEVELS = {2: ["low", "high"], 3: ["low", "middle", "high"]}
MODELS = {name: model for name, model in ESTIMATORS.items() if is_classifier(model)} | {
    "Logit, lasso": cc.Logit(cc.Lasso(0.02)),
    "LDA, one component": cc.LDA(n_components=1),
    "NaiveBayes, every kind": cc.NaiveBayes({0: "kernel", 1: "categorical"}),
    "CrossValidated, logit": cc.CrossValidated(cc.Logit(cc.Ridge()), [1.0, 0.01], 3),
    "CrossValidated, ordered": cc.CrossValidated(cc.OrderedLogit(cc.Ridge()), [1.0, 0.01], 3),
    "CrossValidated, SVM": cc.CrossValidated(cc.SVM(cc.Ridge()), [1.0, 0.01], 3, "auc"),
    "CrossValidated, KNN": cc.CrossValidated(cc.KNN(), [3, 9], 3, "brier"),
    "CrossValidated, loo": cc.CrossValidated(cc.LinearProbability(), cv="loo", scoring="brier"),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
two_and_three = pytest.mark.parametrize("n_classes", [2, 3])


def labelled(codes):
    return pd.Categorical.from_codes(codes, LEVELS[codes.max() + 1], ordered=True)


def assert_relabelled(found, plain, X):
    """`found` has the levels for classes, and `plain` their positions."""
    levels = LEVELS[len(plain.classes_)]
    order = np.argsort(levels)
    assert list(found.levels_) == levels and list(found.classes_) == sorted(levels)
    assert_array_equal(found.predict(X), np.take(levels, plain.predict(X)))
    for name in "predict_proba", "predict_log_proba", "decision_function":
        if hasattr(plain, name):
            values = getattr(plain, name)(X)
            expected = values[:, order] if values.ndim == 2 else -values
            assert_allclose(getattr(found, name)(X), expected, 1e-9, 1e-12, err_msg=name)
    has_rows = len(getattr(plain, "coef_", ())) > 1 and not hasattr(plain, "pairs_")
    for name in "coef_", "intercept_", "coef_sd_", "intercept_sd_", "cutpoints_":
        if hasattr(plain, name):
            values = getattr(plain, name)
            assert_allclose(getattr(found, name), values[order] if has_rows else values)
    for name in "priors_", "means_", "covariances_", "variances_":
        if hasattr(plain, name):
            assert_allclose(getattr(found, name), getattr(plain, name)[order])
    for name, table in getattr(plain, "tables_", {}).items():
        assert list(found.tables_[name].index) == sorted(levels)
        assert_allclose(found.tables_[name], table.to_numpy()[order])
    for name, widths in getattr(plain, "bandwidths_", {}).items():
        assert_allclose(found.bandwidths_[name], widths[order])


@every_model
@two_and_three
def test_arrays_follow_the_sorted_classes_and_tables_the_levels(model, n_classes):
    X, y = sample_for(model, n_classes=n_classes)
    found, plain = clone(model).fit(X, labelled(y)), clone(model).fit(X, y)
    assert_relabelled(found, plain, X)
    assert_array_equal(plain.levels_, plain.classes_)
    assert getattr(found, "best_loss_", 0) == pytest.approx(getattr(plain, "best_loss_", 0))
    if hasattr(plain, "summary"):
        assert_allclose(found.summary().table, plain.summary().table)


def as_released(model, levels):
    """A fit to positions, made into what version 0.2.0 kept of a fit to these levels."""
    state = vars(model)
    if "classes_" in state:
        state["classes_"] = levels
        state.pop("levels_"), state.pop("_order", None)
    if "null_" in state:
        state["null_"] = levels[state["null_"]]
    for table in state.get("tables_", {}).values():
        table.index = levels
    for name in {"estimator_", "best_estimator_"} & set(state):
        as_released(state[name], levels)
    return model


@every_model
@two_and_three
def test_a_released_pickle_keeps_its_columns(model, n_classes):
    X, y = sample_for(model, n_classes=n_classes)
    levels, plain = np.array(LEVELS[y.max() + 1], dtype=object), clone(model).fit(X, y)
    saved = pickle.dumps(as_released(clone(model).fit(X, y), levels))
    with pytest.warns(cc.ClassOrderWarning, match="keeps its order"):
        loaded = pickle.loads(saved)
    assert list(loaded.classes_) == list(loaded.levels_) == list(levels)
    assert_array_equal(loaded.predict(X), levels[plain.predict(X)])
    for name in "predict_proba", "decision_function", "predict_interval":
        if hasattr(plain, name) and (name != "predict_interval" or plain.penalty is None):
            assert_allclose(getattr(loaded, name)(X), getattr(plain, name)(X), err_msg=name)
    assert_relabelled(loaded.fit(X, labelled(y)), plain, X)


@every_model
def test_a_binary_fit_says_once_which_column_is_which(model):
    X, y = sample_for(model, n_classes=2)
    with pytest.warns(cc.ClassOrderWarning) as caught:
        clone(model).fit(X, labelled(y))
    (own,) = [each for each in caught if each.category is cc.ClassOrderWarning]
    assert "column 0 of predict_proba is 'high'" in str(own.message)
    assert own.filename == __file__


def test_no_warning_where_nothing_can_be_mistaken():
    X, y = sample_for(cc.Logit())
    with warnings.catch_warnings(action="error", category=cc.ClassOrderWarning):
        assert cc.Logit().fit(X, labelled(y)).levels_[0] == "low"
        assert cc.Logit().fit(X, pd.Categorical(np.where(y, "yes", "no"))).levels_[0] == "no"


def test_neyman_pearson_around_another_librarys_classifier():
    X, y = sample_for(cc.Probit())
    test = cc.NeymanPearson(LogisticRegression(tol=1e-10), 0.4, 0.7)
    with pytest.warns(cc.ClassOrderWarning):
        found = clone(test).fit(X, labelled(y))
    assert found.null_ == "low"
    assert_allclose(found.decision_function(X), -test.fit(X, y).decision_function(X), atol=1e-6)


@pytest.mark.parametrize("name", ["Logit", "OrderedProbit", "LDA", "NaiveBayes", "KNN"])
@two_and_three
def test_scikit_learns_scorers_and_calibration(name, n_classes):
    model = ESTIMATORS[name]
    X, y = sample_for(model, n_classes=n_classes)
    labels = pd.Series(labelled(y))
    for scoring in "neg_log_loss", "roc_auc" if n_classes == 2 else "roc_auc_ovr":
        found, plain = (
            cross_val_score(model, X, each, scoring=scoring, cv=KFold(2)) for each in (labels, y)
        )
        assert_allclose(found, plain)
    found, plain = (
        CalibratedClassifierCV(model, cv=KFold(2)).fit(X, each).predict_proba(X)
        for each in (labels, y)
    )
    assert_allclose(found, plain[:, np.argsort(LEVELS[n_classes])], atol=1e-4)


@pytest.mark.parametrize("kind", [cc.Logit, cc.OrderedLogit, cc.QDA])
@two_and_three
def test_codes_for_a_formulas_response_keep_its_order(kind, n_classes):
    X, y = sample_for(kind(), n_classes=n_classes)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": labelled(y)})
    options = {"method": "predict_proba", "cv": KFold(2)}
    found = cross_val_predict(kind(formula="y ~ a + b"), frame, frame.y, **options)
    plain = cross_val_predict(kind(), X[:, :2], y, **options)
    assert_allclose(found, plain[:, np.argsort(LEVELS[n_classes])])


def test_the_first_level_is_the_reference_and_order_ranks_numbers():
    X, y = sample_for(cc.Logit())
    model = cc.Logit().fit(X, labelled(y))
    assert not model.coef_[list(model.classes_).index("low")].any()
    assert_allclose(softmax(X @ model.coef_.T + model.intercept_, 1), model.predict_proba(X))
    falling, rising = cc.OrderedLogit(order=[2, 1, 0]).fit(X, y), cc.OrderedLogit().fit(X, y)
    assert list(falling.classes_) == [0, 1, 2] and list(falling.levels_) == [2, 1, 0]
    assert_allclose(falling.predict_proba(X), rising.predict_proba(X), atol=1e-8)
    assert_allclose(falling.coef_, -rising.coef_, atol=1e-8)


def test_two_classes_with_a_row_each():
    X, y = sample_for(cc.Probit())
    found, plain = cc.Logit(reference="high").fit(X, labelled(y)), cc.Logit(reference=1).fit(X, y)
    assert_relabelled(found, plain, X)


def test_labels_that_cannot_be_compared_are_sorted_as_text():
    grade = enum.Enum("grade", ["poor", "fair", "good"])
    X, y = sample_for(cc.Logit())
    declared = cc.LDA().fit(X, pd.Categorical.from_codes(y, list(grade)))
    plain = cc.LDA().fit(X, np.array(list(grade))[y])
    assert list(declared.classes_) == list(plain.classes_) != list(declared.levels_)
    assert_allclose(declared.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("kind", [cc.LDA, cc.QDA, cc.NaiveBayes])
@two_and_three
def test_a_sequence_of_priors_follows_the_classes(kind, n_classes):
    X, y = sample_for(kind(), n_classes=n_classes)
    priors = np.arange(1, n_classes + 1) / np.arange(1, n_classes + 1).sum()
    with pytest.warns(cc.ClassOrderWarning, match="priors are read in the order of classes_"):
        found = kind(priors=priors).fit(X, labelled(y))
    assert_allclose(found.priors_, priors)
    by_label = dict(zip(sorted(LEVELS[n_classes]), priors, strict=True))
    assert_allclose(kind(priors=by_label).fit(X, labelled(y)).priors_, priors)
    plain = kind(priors=[by_label[level] for level in LEVELS[n_classes]]).fit(X, y)
    assert_relabelled(found, plain, X)


@pytest.fixture
def shifted():
    """X, y, and an offset for each level: by position, in sorted order, and by name."""
    X, y = sample_for(cc.Logit())
    offset = np.random.default_rng(1).normal(0, 0.5, (len(y), 3))
    named = pd.DataFrame(offset, columns=LEVELS[3]).iloc[:, ::-1]
    return X, y, offset, offset[:, np.argsort(LEVELS[3])], named


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(),
        cc.LinearProbability(),
        cc.SubsetSelection(cc.Logit(), size=2),
        cc.CrossValidated(cc.Logit(cc.Ridge()), [1.0, 0.01], 3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_offsets_follow_the_classes_or_their_names(model, shifted):
    X, y, offset, in_sorted_order, named = shifted
    plain = clone(model).fit(X, y, offset=offset)
    expected = plain.predict_proba(X, offset=offset)[:, np.argsort(LEVELS[3])]
    with pytest.warns(cc.ClassOrderWarning, match="columns of offset"):
        by_position = clone(model).fit(X, labelled(y), offset=in_sorted_order)
    with warnings.catch_warnings(action="error", category=cc.ClassOrderWarning):
        by_name = clone(model).fit(X, labelled(y), offset=named)
    for found in by_position, by_name:
        assert getattr(found, "best_loss_", 0) == pytest.approx(getattr(plain, "best_loss_", 0))
        for given in in_sorted_order, named:
            assert_allclose(found.predict_proba(X, offset=given), expected, atol=1e-9)


def test_effects_and_intervals(shifted):
    X, y, offset, in_sorted_order, _ = shifted
    found = cc.Logit().fit(X, labelled(y), offset=in_sorted_order)
    effects = found.marginal_effects(X, offset=in_sorted_order)
    assert list(effects.index.unique("class")) == LEVELS[3]
    assert_allclose(effects, cc.Logit().fit(X, y, offset=offset).marginal_effects(X, offset=offset))
    interval = found.predict_interval(X, in_sorted_order)
    assert list(interval["lower"]) == list(found.classes_)
    assert_allclose(interval["prediction"], found.predict_proba(X, in_sorted_order))
    binary = cc.Logit().fit(X, labelled(y // 2))
    assert_allclose(binary.predict_interval(X)["prediction"], binary.predict_proba(X)[:, 0])


def test_a_problem_and_its_path_keep_ys_order(shifted):
    X, y, offset, _, named = shifted
    found, plain = (
        cc.Problem(X, each, cc.losses.Multinomial(), cc.Ridge(), offset=given).path([0.1])
        for each, given in [(labelled(y), named), (y, offset)]
    )
    assert list(found.classes) == LEVELS[3]
    assert_allclose(found.scores(X, named), plain.scores(X, offset))


@pytest.mark.parametrize("kind", [cc.Logit, cc.OrderedLogit])
def test_the_limit_under_separation(kind):
    X = np.repeat([0.0, 1.0], [9, 4])[:, None]
    y = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
    found, plain = (kind(on_separation="limit").fit(X, each) for each in (labelled(y), y))
    assert found.separation_
    assert_relabelled(found, plain, X)


@pytest.mark.parametrize("name", ["Logit", "OrderedLogit", "LDA", "QDA", "MaxMargin"])
@two_and_three
def test_dask(name, n_classes):
    model = ESTIMATORS[name]
    X, y = sample_for(model, n_classes=n_classes)
    frame = pd.DataFrame(X).add_prefix("x")
    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(frame.assign(y=labelled(y)), npartitions=2)
        found = clone(model).fit(lazy, "y")
        scores = found.decision_function(lazy).compute()
    here = clone(model).fit(frame, labelled(y))
    assert list(found.levels_) == list(here.levels_)
    assert_allclose(scores, here.decision_function(frame), atol=1e-5)


def test_offsets_on_dask(shifted):
    X, y, offset, in_sorted_order, _ = shifted
    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=labelled(y)), npartitions=2)
        given = dd.from_pandas(pd.DataFrame(in_sorted_order).add_prefix("o"), npartitions=2)
        found = cc.Logit().fit(lazy, "y", offset=given)
    plain = cc.Logit().fit(X, y, offset=offset)
    assert_allclose(found.coef_, plain.coef_[np.argsort(LEVELS[3])], atol=1e-7)


def test_a_device():
    xp = pytest.importorskip("array_api_strict")
    X, y = sample_for(cc.Logit())
    found = cc.Logit().fit(there := xp.asarray(X), labelled(y)).predict_proba(there)
    expected = cc.Logit().fit(X, y).predict_proba(X)[:, np.argsort(LEVELS[3])]
    assert_allclose(np.from_dlpack(found), expected, atol=1e-8)


def test_a_plots_legend_follows_the_levels():
    from matplotlib.figure import Figure

    X, y = sample_for(cc.Logit())
    model = cc.LDA().fit(X[:, :2], labelled(y))
    for plot in cc.plots.decision_boundary, cc.plots.discriminant_coordinates:
        ax = plot(model, X[:, :2], labelled(y), Figure().subplots())
        assert ax.get_legend_handles_labels()[1][:3] == LEVELS[3]
