"""Data as people save and type them: empty rows, names spelt otherwise, dates and half steps."""

import io

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import every_estimator, outputs, sample_for
from numpy.testing import assert_allclose
from sklearn.base import clone

import convclf as cc

pytestmark = pytest.mark.filterwarnings("error::convclf.DroppedRowsWarning")


@pytest.fixture(autouse=True)
def one_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def people():
    rng, n = np.random.default_rng(0), 90
    frame = pd.DataFrame({"Net Income": rng.normal(size=n), "town": rng.choice(list("abc"), n)})
    frame["owner"], frame["firm"] = rng.random(n) < 0.4, rng.integers(12, size=n)
    frame["w"], frame["o"] = rng.integers(1, 4, n), rng.normal(size=n)
    return frame.assign(y=np.where(frame["Net Income"] + rng.logistic(size=n) > 0, "yes", "no"))


def with_empty_rows(frame, read=pd.read_csv):
    """One in the middle and many at the end, as a spreadsheet saves cells that once had a value."""
    lines, empty = frame.to_csv(index=False).splitlines(), "," * (frame.shape[1] - 1)
    return read(io.BytesIO("\n".join([*lines[:9], empty, *lines[9:], *[empty] * 60]).encode()))


@every_estimator
@pytest.mark.filterwarnings("ignore::convclf.TuningWarning")
def test_every_estimator_leaves_out_empty_rows(model):
    X, y = sample_for(model)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    saved = with_empty_rows(frame)
    found, expected = clone(model).fit(saved, "y"), clone(model).fit(frame, "y")
    assert_allclose(outputs(found, frame), outputs(expected, frame), 1e-6, 1e-8)
    assert found.score(saved, "y") == pytest.approx(expected.score(frame, "y"))


@pytest.mark.parametrize(
    "read",
    [
        pd.read_csv,
        pl.read_csv,
        lambda file: pd.read_csv(file).fillna({"town": " ", "y": ""}),
        lambda file: dd.from_pandas(pd.read_csv(file), npartitions=3),
    ],
    ids=["pandas", "polars", "blank text", "dask"],
)
def test_empty_rows_beside_weights_offsets_and_clusters(people, read):
    model, saved = cc.Logit(formula="y ~ `Net Income` + town"), with_empty_rows(people, read)
    found, expected = (clone(model).fit(each, None, "w", "o", "firm") for each in (saved, people))
    assert str(found.summary()) == str(expected.summary())
    assert found.score(saved, "y", "w") == pytest.approx(expected.score(people, "y", "w"))


def test_empty_rows_in_arrays_counts_folds_and_effects(people):
    saved, names = with_empty_rows(people), ["Net Income", "o"]
    found, expected = (
        cc.LeastSquares().fit(each[names].to_numpy(), each.w.to_numpy()) for each in (saved, people)
    )
    assert_allclose(found.coef_, expected.coef_)
    for call in (
        lambda X: cc.Logit(formula="cbind(w, firm) ~ o").fit(X).coef_,
        lambda X: cc.CrossValidated(cc.Logit(), cv=3).fit(X, "y", groups="firm").best_loss_,
        lambda X: cc.Logit(formula="y ~ o + town").fit(X, None, "w").marginal_effects(X),
    ):
        assert_allclose(call(saved), call(people))


def test_a_row_with_any_value_is_not_empty(people):
    for name, value in ("firm", 3), ("y", "yes"):
        saved = with_empty_rows(people)
        saved.loc[100, name] = value
        with pytest.raises(ValueError, match=r"(NaN|missing).* row 100\b"):
            cc.Logit(formula="y ~ o").fit(saved)
    with pytest.raises(ValueError, match="Every row is empty"):
        cc.Logit().fit(saved[-9:], "y")


@pytest.mark.parametrize("name", ["net income", "Net Income ", "NetIncome", "net_income"])
def test_an_unknown_name_suggests_the_one_that_is_spelt_alike(people, name):
    X = people[["Net Income", "y"]]
    calls = [
        lambda: cc.LeastSquares().fit(X, name),
        lambda: cc.Logit().fit(X, "y", offset=name),
        lambda: cc.Logit().fit(X, "y", cluster=name),
        lambda: cc.Logit().fit(dd.from_pandas(X, npartitions=2), "y", name),
        lambda: cc.CrossValidated(cc.Logit()).fit(X, "y", groups=name),
        lambda: cc.Logit(formula=f"y ~ `{name}`").fit(X),
        lambda: cc.Logit(cc.Lasso(0.1, weights={name: 0})).fit(X, "y"),
        lambda: cc.Logit(None, [cc.Bounds({name: 0})]).fit(X, "y"),
        lambda: cc.NaiveBayes({name: "kernel"}).fit(X, "y"),
    ]
    if name.isidentifier():
        calls += [lambda: cc.Logit(formula=f"y ~ np.abs({name})").fit(X)]
    for call in calls:
        with pytest.raises(ValueError, match=r"Did you mean 'Net Income'\?"):
            call()
    for formula in "y ~ `Net Income`", "y ~ o + offset(`Net Income`)":
        model = cc.Logit(formula=formula).fit(people)
        with pytest.raises(ValueError, match=f"Rename '{name}' to 'Net Income'"):
            model.predict(people.rename(columns={"Net Income": name}))


def test_a_name_with_spaces_needs_backticks(people):
    with pytest.raises(ValueError, match="as in `Net Income`"):
        cc.Logit(formula="y ~ net income").fit(people)
    with pytest.raises(ValueError, match=r"'y'\.$"):  # nothing is like it
        cc.Logit().fit(people, "wealth")


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_arrays_of_dates_are_refused_by_name(unit):
    days, y = np.arange(8).astype("datetime64[D]").astype(f"datetime64[{unit}]"), [0, 1] * 4
    numbers = np.arange(8.0)[:, None]
    mixed = pd.DataFrame({"x": numbers[:, 0], "when": days}).to_numpy()
    for X, column in (days[:, None], 0), ((days - days[0])[:, None], 0), (mixed, 1):
        with pytest.raises(ValueError, match=f"dates or times in column {column}"):
            cc.Logit().fit(X, y)
    with pytest.raises(ValueError, match="y holds dates or times"):
        cc.LeastSquares().fit(numbers, days)
    with pytest.raises(ValueError, match="offset holds dates or times"):
        cc.Logit().fit(numbers, y, offset=days - days[0])


@pytest.mark.parametrize("model", [cc.OrderedLogit(), cc.OrderedProbit(cc.Ridge(0.1))], ids=repr)
def test_ordered_levels_may_be_half_steps(people, model):
    X, halves = people[["Net Income", "o"]], (people.w + 1) / 2
    expected = clone(model).fit(X, people.w)
    for rows in X, dd.from_pandas(X, npartitions=2):
        found = clone(model).fit(rows, halves)
        assert list(found.classes_) == [1, 1.5, 2]
        assert_allclose(found.predict_proba(X), expected.predict_proba(X), 1e-6)
    found, expected = (cc.CrossValidated(model, {}, 3).fit(X, y) for y in (halves, people.w))
    assert found.best_loss_ == pytest.approx(expected.best_loss_)
    for unfit, y in (model, people.o.to_numpy()), (cc.Logit(), halves):
        with pytest.raises(ValueError, match="looks continuous"):
            clone(unfit).fit(X, y)
