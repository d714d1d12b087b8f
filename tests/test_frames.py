"""Polars and Arrow frames give what the same pandas frame gives."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import every_estimator, outputs, sample_for
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import convclf as cc

pytestmark = pytest.mark.filterwarnings("ignore::convclf.TuningWarning")


def to_arrow(frame):
    """In two chunks, as a file of several row groups is read."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.concat_tables([table[:7], table[7:]])


@pytest.fixture(params=[pl.from_pandas, to_arrow], ids=["polars", "arrow"])
def convert(request):
    return request.param


@pytest.fixture
def people():
    rng, n = np.random.default_rng(0), 200
    frame = pd.DataFrame({"age": rng.uniform(20, 70, n), "town": rng.choice(list("zma"), n)})
    frame["owner"], frame["firm"] = rng.random(n) < 0.4, rng.integers(20, size=n)
    frame["w"], frame["o"] = rng.integers(1, 4, n), rng.normal(size=n)
    score = (frame.age - 45) / 15 + (frame.town == "m") + rng.logistic(size=n)
    return frame.assign(y=np.where(score > 0, "yes", "no"))


@every_estimator
def test_every_estimator_reads_names_and_factors(model, convert):
    X, y = sample_for(model)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["g"] = pd.Categorical(np.random.default_rng(1).choice(list("qpr"), len(y)))
    foreign, expected = convert(frame.assign(y=y)), clone(model).fit(frame, y)
    backwards = convert(frame.iloc[:, ::-1])
    for fitted in clone(model).fit(foreign, "y"), clone(model).fit(convert(frame), foreign["y"]):
        assert list(fitted.feature_names_in_) == list("abcdg")
        assert_allclose(outputs(fitted, backwards), outputs(expected, frame), 1e-7, 1e-9)
        assert fitted.score(foreign, "y") == pytest.approx(expected.score(frame, y))
    if hasattr(model, "transform"):
        found = expected.transform(backwards)
        found = found.to_pandas() if hasattr(found, "to_pandas") else found
        assert_allclose(found, expected.transform(frame))


def test_formula_weights_offset_and_cluster(people, convert):
    model, foreign = cc.Logit(formula="y ~ log(age) * owner + town"), convert(people)
    expected = clone(model).fit(people, None, "w", "o", "firm")
    columns = [foreign[name] for name in ("w", "o", "firm")]
    labelled = people.set_axis(np.arange(len(people))[::-1])  # which a foreign frame cannot match
    for X, by_row in (
        (foreign, ["w", "o", "firm"]),
        (foreign, columns),
        (labelled, columns),
        (foreign, [labelled.w, labelled.o, labelled.firm]),
    ):
        fitted = clone(model).fit(X, None, *by_row)
        pd.testing.assert_frame_equal(fitted.summary().table, expected.summary().table)
        assert_allclose(fitted.predict_proba(X, by_row[1]), expected.predict_proba(people))
    pd.testing.assert_frame_equal(
        expected.predict_interval(foreign), expected.predict_interval(people)
    )


ORDER = ["low", "mid", "unused", "high"]
GRADES = ["mid", "high", None, "low", "low", "high", "mid", "low", "high", "mid", "mid", None]


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pl.Series(GRADES), ["high", "low", "mid"]),
        (pl.Series(GRADES, dtype=pl.Categorical), ["high", "low", "mid"]),
        (pl.Series(GRADES, dtype=pl.Enum(ORDER)), ["low", "mid", "high"]),
        (pa.array(GRADES), ["high", "low", "mid"]),
        (pa.array(pd.Categorical(GRADES, ORDER)), ["low", "mid", "high"]),
        (pa.array(pd.Categorical(GRADES, ORDER, ordered=True)), ["low", "mid", "high"]),
        (
            pa.chunked_array([pa.array(p).dictionary_encode() for p in (GRADES[:3], GRADES[3:])]),
            ["mid", "high", "low"],
        ),
    ],
)
def test_levels_keep_their_order_and_nulls_are_missing(column, levels):
    values = np.arange(12.0) ** 2
    frame = (pl.DataFrame if isinstance(column, pl.Series) else pa.table)({"g": column})
    with pytest.raises(ValueError, match=r"missing value.*'g', rows 2, 11"):
        cc.LeastSquares().fit(frame, values)
    with pytest.warns(cc.DroppedRowsWarning, match="2 of 12"):
        model = cc.LeastSquares(fit_intercept=False, missing="drop").fit(frame, values)
    assert model.column_names_ == tuple(f"g[{level}]" for level in levels)
    assert_allclose(model.coef_, pd.Series(values).groupby(np.array(GRADES)).mean()[levels])


def test_only_an_ordered_column_orders_a_response():
    X, grades = np.arange(10.0)[:, None], [each for each in GRADES if each]
    expected = cc.OrderedLogit(order=ORDER).fit(X, grades)
    for y in pl.Series(grades, dtype=pl.Enum(ORDER)), pa.array(pd.Categorical(grades, ORDER, True)):
        assert_allclose(cc.OrderedLogit().fit(X, y).coef_, expected.coef_)
    for y in pl.Series(grades, dtype=pl.Categorical), pa.array(grades).dictionary_encode():
        with pytest.raises(ValueError, match="have no order"):
            cc.OrderedLogit().fit(X, y)


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.filterwarnings("ignore::convclf.DroppedRowsWarning")
def test_types_that_numpy_lacks(convert):
    rng, n = np.random.default_rng(0), 60
    k, flag, cents = rng.integers(3, size=n), rng.random(n) < 0.5, rng.integers(500, size=n)
    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    hours, y = rng.integers(24, size=n), rng.integers(2, size=n)
    frame = convert(
        {
            "k": [None, *(k[1:] + 2**60).tolist()],
            "flag": [None, *flag[1:].tolist()],
            "price": [decimal.Decimal(int(each)).scaleb(-2) for each in cents],
            "when": [start + datetime.timedelta(hours=int(each)) for each in hours],
            "unused": [{"a": 1, "b": 2}] * n,
            "y": [None, *y[1:].tolist()],
        }
    )
    if convert is pl.DataFrame:
        frame = frame.with_columns(pl.col("when").dt.convert_time_zone("Asia/Tokyo"))
        hours = (hours + 9) % 24
    model = cc.Logit(formula="y ~ C(k) + flag + price + when.dt.hour", missing="drop").fit(frame)
    by_hand = np.column_stack([k == 1, k == 2, flag, cents / 100, hours])
    assert_allclose(model.coef_, cc.Logit().fit(by_hand[1:], y[1:]).coef_, 1e-6)
    assert model.classes_.dtype.kind == "i"


def test_tools_that_take_a_frame(people, convert):
    frame = people[["age", "town", "firm", "y"]]
    foreign, tuned = convert(frame), cc.CrossValidated(cc.Logit(cc.Ridge()), [0.1, 0.01], 3)
    for call in (
        lambda X: clone(tuned).fit(X, "y", groups="firm").curve_,
        lambda X: cc.compare_penalties(X, "y", [None, cc.Ridge(0.1)], cv=3, groups=X["firm"]),
    ):
        pd.testing.assert_frame_equal(call(foreign), call(frame))
    for call in (
        lambda X: cc.Problem(X, "y", cc.losses.Logistic()).solve().coef,
        lambda X: cc.ridge_df(X, 0.5),
        lambda X: cross_val_predict(cc.Logit(formula="y ~ age"), X, frame.y) == "yes",
        lambda X: cc.Logit().fit(X, "y").profile_intervals(X, "y", names="age"),
    ):
        assert_allclose(call(foreign), call(frame))
    assert cc.check_separation(convert(frame.assign(z=frame.y)), "y").columns == ("z[yes]",)


def test_a_pipeline_keeps_the_users_own_frame(people):
    logs = FunctionTransformer(lambda rows: rows.with_columns(pl.col("age").log()))
    pipeline, frame = make_pipeline(logs, cc.Logit()), people[["age", "town", "firm"]]
    by_hand, foreign = frame.assign(age=np.log(frame.age)), pl.from_pandas(frame)
    found = cc.CrossValidated(pipeline, cv=3).fit(foreign, people.y, groups="firm")
    expected = cc.CrossValidated(cc.Logit(), cv=3).fit(by_hand, people.y, groups="firm")
    assert found.best_loss_ == pytest.approx(expected.best_loss_)
    found = cc.NeymanPearson(pipeline, 0.2).fit(foreign, people.y)
    expected = cc.NeymanPearson(cc.Logit(), 0.2).fit(by_hand, people.y)
    assert found.score(foreign, people.y) == expected.score(by_hand, people.y)


def test_a_selection_returns_the_users_own_frame(people, convert):
    foreign = convert(people[["o", "age", "y"]])
    chosen = cc.SubsetSelection(cc.Logit(), size=1).fit(foreign, "y").transform(foreign)
    assert chosen.equals(foreign.select(["age"]))


def test_plots_name_the_columns(people, convert):
    X, y = people[["age", "town"]], convert(people)["y"]
    model = cc.Logit().fit(X, y)
    found, expected = (
        cc.plots.decision_boundary(model, each, y, Figure().subplots(), resolution=20)
        for each in (convert(X), X)
    )
    assert [label.get_text() for label in found.get_yticklabels()] == list("amz")
    assert_array_equal(found.lines[0].get_xydata(), expected.lines[0].get_xydata())
    X = convert(X.assign(when=pd.Timestamp("2020")))
    separation = cc.check_separation(people[["age"]], people.age > 40)
    ax = cc.plots.separating_direction(separation, X, people.age > 40, Figure().subplots())
    assert "by age" in ax.get_title()


def test_what_is_refused(people):
    frame, model = people[["age", "y"]], cc.Logit().fit(people[["age"]], people.y)
    with pytest.raises(ValueError, match="includes the response"):
        cc.Logit().fit(frame.set_axis(frame.index + 1), pl.from_pandas(frame.y))
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(pl.from_pandas(frame[:0]))
    for saved in pl.read_csv(frame.to_csv().encode()), pa.table(frame.take([3, 1, 2, 9])):
        with pytest.raises(ValueError, match="saved row labels"):
            cc.Logit().fit(saved, "y")
    lazy = pl.from_pandas(frame).lazy()
    for call in cc.Logit().fit, model.score, cc.CrossValidated(model).fit, model.predict:
        with pytest.raises(TypeError, match=r"X is a lazy LazyFrame.*collect"):
            call(lazy, "y")


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import convclf as cc, polars as pl
frame = pl.DataFrame({"g": list("baba"), "s": list("uuvv"), "y": [1, 3, 5, 7]})
for kind, slope in (pl.String, -2), (pl.Categorical, -2), (pl.Enum(["b", "a"]), 2):
    coef = cc.LeastSquares().fit(frame.cast({"g": kind}), "y").coef_
    assert abs(coef - [slope, 4]).max() < 1e-9
"""
    subprocess.run([sys.executable, "-c", script], check=True)
