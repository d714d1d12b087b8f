"""After a shuffle, what comes with each row is paired rightly or refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import convclf as cc

NAMES = ["a", "b"]
KEYS = pd.DataFrame({"k": range(50)})
SHUFFLES = {
    "disk": lambda rows: rows.shuffle("k", ignore_index=True, shuffle_method="disk"),
    "tasks": lambda rows: rows.shuffle("k", ignore_index=True, shuffle_method="tasks"),
    "merge": lambda rows: rows.merge(dd.from_pandas(KEYS, npartitions=3), on="k"),
    "broadcast": lambda rows: rows.merge(dd.from_pandas(KEYS, npartitions=2), broadcast=True),
    "sort": lambda rows: rows.sort_values("k"),
    "index": lambda rows: rows.set_index("k"),
}


@pytest.fixture(autouse=True)
def one_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=[*NAMES, "unused"])
    frame["k"], frame["w"] = rng.integers(50, size=400), rng.integers(1, 4, 400)
    return frame.assign(y=1 * (3 * frame.a + rng.logistic(size=400) > 0))


@pytest.fixture(scope="module")
def stored(frame, tmp_path_factory):
    dd.from_pandas(frame, npartitions=4).to_parquet(folder := tmp_path_factory.mktemp("rows"))
    return dd.read_parquet(folder)


@pytest.fixture(params=SHUFFLES.values(), ids=list(SHUFFLES))
def shuffled(request, stored):
    return request.param(stored)


def test_columns_of_one_shuffle_stay_paired(frame, shuffled):
    rows, kept = shuffled[shuffled.b > -1], frame[frame.b > -1]
    expected = cc.LDA().fit(kept[NAMES], kept.y, 2 * kept.w)
    found = cc.LDA().fit(rows[NAMES], rows.y, 2 * rows.w)
    assert_allclose(found.coef_, expected.coef_)
    assert found.score(rows, rows.y, rows.w) == pytest.approx(found.score(kept, "y", "w"))


def test_other_pairings_are_refused(frame, stored, shuffled):
    X, model = shuffled[NAMES], cc.LDA().fit(frame[NAMES], frame.y)
    for rows, y in (
        (X, shuffled.y.values),
        (X.values, shuffled.y.values),
        (X, stored.y),
        (X, frame.y.to_numpy()),
        (stored[NAMES], shuffled.y),
        (frame[NAMES], shuffled.y),
    ):
        for call in cc.LDA().fit, model.score:
            with pytest.raises(ValueError, match=r"y cannot be paired.*persist"):
                call(rows, y)
    with pytest.raises(ValueError, match="sample_weight cannot be paired"):
        cc.LDA().fit(shuffled, "y", frame.w.to_numpy())
    with pytest.raises(ValueError, match="results could not be paired"):
        model.predict(shuffled)


def test_the_remedies_work(frame, shuffled):
    model, held = cc.LDA().fit(frame[NAMES], frame.y), shuffled.persist()
    accuracy = model.score(frame, "y")
    assert_allclose(cc.LDA().fit(shuffled[[*NAMES, "y"]], "y").coef_, model.coef_)
    assert_allclose(cc.LDA().fit(held[NAMES].values, held.y.values).coef_, model.coef_)
    assert np.mean(model.predict(held).compute() == held.y.compute()) == pytest.approx(accuracy)
    labelled = shuffled.map_partitions(
        lambda rows: rows.assign(label=model.predict(rows)),
        meta=shuffled.dtypes.to_dict() | {"label": int},
    )
    assert (labelled.label == labelled.y).mean().compute() == pytest.approx(accuracy)


def test_slices_of_one_shuffled_array_stay_paired(frame, stored):
    values = SHUFFLES["disk"](stored)[[*NAMES, "y"]].values
    expected = cc.LDA().fit(frame[NAMES], frame.y)
    assert_allclose(cc.LDA().fit(values[:, :2], values[:, 2]).coef_, expected.coef_)


def test_the_shuffles_of_a_cluster_are_seen_too(frame):
    rows = dd.from_pandas(frame, npartitions=4)
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        for name in "merge", "sort":
            with pytest.raises(ValueError, match="cannot be paired"):
                cc.LDA().fit(SHUFFLES[name](rows)[NAMES], frame.y)


def test_an_arrays_own_permutation_is_no_shuffle(frame):
    order, X = np.random.default_rng(0).permutation(400), frame[NAMES].to_numpy()
    found = cc.LDA().fit(dask.array.from_array(X, 100)[order], frame.y.to_numpy()[order])
    assert_allclose(found.coef_, cc.LDA().fit(X, frame.y).coef_)


@pytest.mark.parametrize("wrap", [pd.Categorical, pd.CategoricalIndex])
def test_a_bare_categorical_keeps_its_order(frame, wrap):
    y, rows = wrap(np.where(frame.y, "high", "low"), ["low", "high"]), dd.from_pandas(frame, 3)
    for X in rows[NAMES], rows[NAMES].values:
        with pytest.warns(cc.ClassOrderWarning):
            found = cc.Logit().fit(X, y)
        assert_allclose(found.coef_, cc.Logit().fit(frame[NAMES], frame.y).coef_, 1e-6)


def test_masked_labels_are_missing(frame):
    y, rows = np.ma.masked_array(frame.y, frame.index < 5), dd.from_pandas(frame, 3)
    with pytest.raises(ValueError, match="missing label in rows 0, 1, 2, 3, 4"):
        cc.Logit().fit(rows[NAMES], y)


@pytest.mark.parametrize(
    "aggregate",
    [
        lambda groups: groups.max(),
        lambda groups: groups.mean().reset_index(),
        lambda groups: groups.agg({"a": "sum", "b": "std", "y": "mean"}).fillna(0.0),
    ],
    ids=["max", "mean", "agg"],
)
def test_the_order_of_groups_depends_on_how_files_were_merged(frame, stored, aggregate):
    def grouped(rows, **options):
        return aggregate(rows.assign(k=(rows.unused * 1e3).round()).groupby("k", **options))

    expected, groups = grouped(frame), grouped(stored)
    model = cc.Logit().fit(expected[NAMES], expected.y)
    assert_allclose(cc.Logit().fit(groups[NAMES], groups.y).coef_, model.coef_, 1e-6)
    for y in groups.y.values, groups.y.compute().to_numpy():
        with pytest.raises(ValueError, match="y cannot be paired"):
            cc.Logit().fit(groups[NAMES], y)
    with pytest.raises(ValueError, match="results could not be paired"):
        model.predict(groups)
    for fixed in grouped(stored, sort=True), groups.persist(), grouped(dd.from_pandas(frame, 4)):
        found = cc.Logit().fit(fixed[NAMES], fixed.y.compute().to_numpy())
        assert_allclose(found.coef_, model.coef_, 1e-6)


def test_a_columns_own_mean_is_no_groupby(frame, stored):
    X = stored[NAMES].assign(a=stored.a - stored.a.mean())
    expected = cc.LDA().fit(frame[NAMES], frame.y)
    assert_allclose(cc.LDA().fit(X, frame.y.to_numpy()).coef_, expected.coef_)
