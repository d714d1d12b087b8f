"""Formulas, against statsmodels and against columns made by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import convclf as cc


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 500
    frame = pd.DataFrame({"x": rng.uniform(1, 5, n), "z": rng.normal(size=n)})
    frame["a"], frame["b"] = rng.choice(list("pqr"), n), rng.choice(list("uv"), n)
    frame["k"] = rng.integers(1, 5, n)
    frame["y"] = (frame.x - 3 + (frame.a == "q") * frame.z + rng.logistic(size=n) > 0).astype(int)
    return frame


@pytest.mark.parametrize(
    "terms",
    [
        "a * b * z",
        "a + a:x",
        "a:x + b:x",
        "a / b",
        "0 + a + b + x",
        "a:b - 1",
        "(x + z + a) ** 2",
        "np.log(x) + I(z ** 2) + C(k)",
        "C(a, Treatment('q')) * z + C(k, Sum)",
        "bs(x, df=5) + center(z):b",
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_fits_and_new_rows_match_statsmodels(frame, terms):
    model, peer = cc.Logit(formula=f"y ~ {terms}").fit(frame), smf.logit(f"y ~ {terms}", frame)
    peer = peer.fit(disp=0)
    assert model.coef_.size + ("Intercept" in peer.params) == len(peer.params)
    new = frame.drop(columns="y").iloc[[7, 3]]
    restored = pickle.loads(pickle.dumps(model))
    assert_allclose(restored.predict_proba(new)[:, 1], peer.predict()[[7, 3]], rtol=1e-6)


def test_names_and_contrasts(frame):
    model = cc.Logit(formula="y ~ z * C(a, contr.treatment('q')) + C(k, contr.sum)").fit(frame)
    coef = pd.Series(model.coef_[0], model.column_names_)
    peer = smf.logit("y ~ z * C(a, Treatment('q')) + C(k, Sum)", frame).fit(disp=0).params
    assert_allclose(coef["a[p]"], peer["C(a, Treatment('q'))[T.p]"], rtol=1e-6)
    assert_allclose(coef["z:a[r]"], peer["z:C(a, Treatment('q'))[T.r]"], rtol=1e-6)
    assert_allclose(coef["k[contrast 2]"], peer["C(k, Sum)[S.2]"], rtol=1e-6)
    listed = cc.Logit(formula="y ~ C(a, levels=['r', 'q', 'p'])").fit(frame)
    assert listed.column_names_ == ("a[q]", "a[p]")
    with pytest.raises(ValueError, match="'k' has the unseen level 9"):
        model.predict(frame.assign(k=9))


def test_polynomials_remember_the_training_rows_and_do_not_overflow(frame):
    frame["big"] = (frame.x * 1e9).astype(np.int64)
    scores = [
        cc.Logit(formula=f"y ~ {terms}").fit(frame).decision_function(frame[:2])
        for terms in ("poly(big, 3)", "big + I(big^2) + I(big ** 3)")
    ]
    powers = np.vander(frame.big / 1e9, 4)[:, :3]
    assert_allclose(
        scores, [cc.Logit().fit(powers, frame.y).decision_function(powers[:2])] * 2, 1e-6
    )


def test_offsets_weights_and_the_dot(frame):
    model = cc.Logit(formula="y ~ . + offset(np.log(x))").fit(frame, sample_weight="k")
    assert model.column_names_ == ("z", "a[q]", "a[r]", "b[v]")
    options = {"offset": np.log(frame.x), "freq_weights": frame.k, "family": sm.families.Binomial()}
    peer = smf.glm("y ~ z + a + b", frame, **options).fit()
    assert_allclose(model.predict_proba(frame)[:, 1], peer.fittedvalues, rtol=1e-6)


def test_dates_enter_through_an_expression(frame):
    frame["when"] = pd.date_range("2020", periods=len(frame))
    model = cc.Logit(formula="y ~ when.dt.year + C(when.dt.quarter)").fit(frame)
    by_hand = pd.DataFrame(
        {"year": frame.when.dt.year, "q": frame.when.dt.quarter.astype("category")}
    )
    assert_allclose(model.coef_, cc.Logit().fit(by_hand, frame.y).coef_)


def test_least_squares_does_not_take_two_responses_for_counts(frame):
    with pytest.raises(ValueError, match="columns of y"):
        cc.LeastSquares(formula="cbind(y, k) ~ x").fit(frame)


def test_cross_validation_may_pass_the_response_too(frame):
    by_formula = cross_val_score(cc.Logit(formula="y ~ x + a"), frame, frame.y, error_score="raise")
    assert_allclose(by_formula, cross_val_score(cc.Logit(), frame[["x", "a"]], frame.y))
    with pytest.raises(ValueError, match="differs from the formula's response"):
        cc.Logit(formula="y ~ x").fit(frame, 1 - frame.y)


@pytest.mark.parametrize(
    "name", ["a b", "it's", 'say "x"', "<script>", "$", "1/0", "class", "log", "x.y", "z~", "\\", 7]
)
def test_names_are_never_code(frame, name):
    expected = cc.Logit(formula="y ~ log(x) + center(x):a").fit(frame).coef_
    renamed = frame.rename(columns={"x": name})
    model = cc.Logit(formula=f"y ~ log(`{name}`) + center(`{name}`):a").fit(renamed)
    assert_allclose(model.coef_, expected)
    assert model.column_names_[0] == f"log({name})"


def test_backticks_in_names_and_levels_stay_text(frame):
    name = "`1/0`"
    odd = frame[["y", "x", "a"]].rename(columns={"x": name}).replace({"q": "q`{1/0}`"})
    assert cc.Logit(formula="y ~ .").fit(odd).column_names_ == (name, "a[q`{1/0}`]", "a[r]")
    assert cc.Logit(formula=f"y ~ log(Q('{name}'))").fit(odd).column_names_ == (f"log({name})",)


@pytest.mark.filterwarnings("ignore::convclf.DroppedRowsWarning")
def test_a_comparison_does_not_hide_a_missing_value(frame):
    frame.loc[4, "z"] = frame["unused"] = np.nan
    for formula in "y ~ I(z > 0)", "I(z > 0) ~ x":
        with pytest.raises(ValueError, match=r"missing.*row 4"):
            cc.Logit(formula=formula).fit(frame)
        model = cc.Logit(formula=formula, missing="drop").fit(frame)
        assert model.n_dropped_ == 1
        assert_allclose(model.coef_, cc.Logit(formula=formula).fit(frame.drop(index=4)).coef_)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ xx", "names 'xx', but the columns"),
        ("y ~ log(xx)", "'xx' is not defined"),
        ("y ~ x +* z", "cannot be read"),
        ("y ~ x + x^2", r"Write I\(x\*\*2\)"),
        ("y ~ I(x - x.mean())", "depends on other rows"),
        ("y ~ I(x > np.median(x))", "depends on other rows"),
        ("y ~ log(z)", r"log\(z\) is undefined \(NaN\) in rows"),
        ("y ~ y + x", "both sides"),
        ("y + k ~ x", "one response"),
        ("y ~ x | a", "one part"),
        ("y ~ I((x > 2) + (z > 0))", "adds booleans"),
        ("y ~ 1", "no predictors"),
        ("y ~ C(a, contr.treatment('s'))", "contrasts"),
        ("x + z", "y is None"),
    ],
)
def test_formulas_that_are_refused(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        cc.Logit(formula=formula).fit(frame)


def test_the_dot_leaves_out_every_column_of_an_offset():
    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 4)), columns=list("abcy"))
    fit = cc.LeastSquares(formula="y ~ offset(log(a) - log(b)) + .").fit(rows)
    assert fit.column_names_ == ("c",)


def test_an_offset_may_not_depend_on_other_rows():
    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 3)), columns=list("aby"))
    with pytest.raises(ValueError, match="depends on other rows"):
        cc.LeastSquares(formula="y ~ a + offset(b - b.mean())").fit(rows)
