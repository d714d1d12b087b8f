"""A fold accepts what the whole fit accepts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import convclf as cc

pytestmark = pytest.mark.filterwarnings("ignore::convclf.TuningWarning")
SPLIT = [(np.arange(10, 100), np.arange(10))]


@pytest.fixture
def frame():
    """The first row, which is held out, has the only "far" level and the largest x."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=100), "g": ["far", *rng.choice(["a", "z"], 99)]})
    frame.loc[0, "x"] = 4
    return frame.assign(y=frame.x + (frame.g == "z") + rng.normal(size=100))


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(cc.Lasso(0.05)),
        cc.NaiveBayes(),
        cc.KNN(),
        make_pipeline(cc.PCR(), cc.LDA()),
    ],
    ids=repr,
)
def test_pairs_of_rows_do_not_become_an_identifier(frame, model):
    X, y = frame[["x"]].assign(state=[f"s{k // 2}x" for k in range(100)]), frame.y > 0
    found, expected = (
        cc.CrossValidated(model, {}, 4).fit(each, y)
        for each in (X, X.astype({"state": "category"}))
    )
    assert found.best_loss_ == pytest.approx(expected.best_loss_)


def test_the_whole_is_still_vetted(frame):
    X = frame[["x"]].assign(name=[f"s{k}x" for k in range(100)])
    for model in cc.Logit(cc.Ridge(0.1)), make_pipeline(cc.Logit(cc.Ridge(0.1))):
        with pytest.raises(ValueError, match="100 distinct values in 100 rows"):
            cc.CrossValidated(model, {}, 3).fit(X, frame.y > 0)


def test_levels_do_not_become_numbers_stored_as_text(frame):
    codes = [*"abcd" * 2, "a", "a", *["1", "2", "e"] * 15, *"e" * 45]
    table = cc.compare_penalties(frame[["x"]].assign(g=codes), frame.y > 0, [cc.Ridge(1)], cv=SPLIT)
    assert table["reason"].tolist() == [""] and np.isfinite(table["cv_error"]).all()


@pytest.mark.parametrize(
    "model",
    [
        cc.LeastSquares(cc.Ridge(0.1, weights={"g[far]": 5})),
        cc.LeastSquares(cc.Ridge(0.1, weights=[1, 1, 5, 1])),
        cc.LeastSquares(cc.Lasso(0.01) + cc.GroupLasso(0.1, [0, 1, 1, 2])),
        cc.LeastSquares(cc.Ridge(0.1), [cc.Bounds(upper={"g[far]": 0, "g[z]": 0.1})]),
        cc.LeastSquares(cc.Ridge(0.1), [lambda b: [b[3] <= 0.1]]),
        cc.PCR(4),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
def test_settings_by_column_find_their_columns(frame, model):
    found = cc.CrossValidated(model, {}, SPLIT).fit(frame, "y").best_loss_
    dummies = pd.get_dummies(frame.drop(columns="y"), prefix="", prefix_sep="", dtype=float)
    dummies.columns = ["x", "g[a]", "g[far]", "g[z]"]
    dummies.loc[0, ["g[far]", f"g[{frame.g[10:].mode()[0]}]"]] = 0, 1
    predicted = model.fit(dummies[10:], frame.y[10:]).predict(dummies[:10])
    assert found == pytest.approx(np.mean((predicted - frame.y[:10]) ** 2), rel=1e-5)


@pytest.mark.parametrize(
    ("terms", "plain"),
    [
        ("x + C(g, contr.treatment('far'))", "x + g"),
        ("C(np.floor(x / 4))", "((x >= 0) & (x < 4))"),
        ("bs(x, df=3)", "poly(x, 3)"),
    ],
)
def test_formulas_meet_values_that_the_training_rows_lack(frame, terms, plain):
    found, expected = (
        cc.CrossValidated(cc.LeastSquares(formula=f"y ~ {each}"), {}, SPLIT).fit(frame)
        for each in (terms, plain)
    )
    assert found.best_loss_ == pytest.approx(expected.best_loss_)
