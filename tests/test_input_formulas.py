"""Formulas, against statsmodels and against columns made by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict, cross_val_score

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
        ("y ~ 0 + offset(x)", "no intercept needs a predictor"),
        ("y ~ x + k == 1", r"comparison in brackets, as in \(k == 1\)"),
        ("y ~ (x > 2) & (k == 1)", "comparison in brackets"),
        ("y ~ ns(x, df=0)", "df must be a whole number from 1"),
        ("y ~ ns(x, knots=[7])", "strictly between its bounds"),
        ("y ~ bs(x, df=4, upper_bound=4, extrapolation='raise')", "beyond"),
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


@pytest.mark.parametrize(
    ("short", "explicit"),
    [
        ("y ~ x + (k == 1)", "y ~ x + I(k == 1)"),
        ("y ~ (x + (k >= 3)) * (a != '(b)')", "y ~ (x + I(k >= 3)) * I(a != '(b)')"),
        ("y ~ ((k == 1) | (log(x) > 1))", "y ~ I((k == 1) | (log(x) > 1))"),
        ("y ~ I(2 * (k == 1)) + {x * (z > 0)}", "y ~ I(2 * I(k == 1)) + {x * I(z > 0)}"),
        ("(a == 'q') ~ x", "I(a == 'q') ~ x"),
        ("k > 2 ~ .", "I(k > 2) ~ x + z + a + b + y"),
    ],
)
def test_a_comparison_needs_no_wrapper(frame, short, explicit):
    frame.loc[::7, "a"] = "(b)"
    found, expected = (cc.Logit(cc.Ridge(0.01), formula=f).fit(frame) for f in (short, explicit))
    assert_allclose(found.coef_, expected.coef_)


def test_exp10_is_a_power_of_ten(frame):
    model = cc.LeastSquares(formula="v ~ exp10(z)").fit(frame.assign(v=3 * 10**frame.z))
    assert_allclose(model.coef_, [3])


@pytest.mark.parametrize("model", [cc.OrderedLogit, cc.OrderedProbit, cc.LDA])
def test_cut_points_and_priors_cannot_be_removed(frame, model):
    found, expected = (model(formula=f"k ~ {lead} a + x").fit(frame) for lead in ("0 +", ""))
    assert found.column_names_ == ("a[q]", "a[r]", "x")
    assert_allclose(found.predict_proba(frame), expected.predict_proba(frame))


SPREAD, TIED = [1, 2, 3, 5, 8, 13, 21, 22, 30, 34], [*[0] * 6, 1, 2, 4, *[7] * 6]


# From R 4.6.1: predict(splines::ns(x, ...), new), and the same for bs. Each line is a column.
@pytest.mark.parametrize(
    ("term", "x", "new", "columns"),
    [
        ("ns(x)", SPREAD, [-3, 4, 40], [[-0.09718590615, 0.07288942961, 0.947562585]]),
        (
            "ns(x, 3)",
            SPREAD,
            [-3, 4, 34, 40],
            [
                [0.1217336143, -0.07578224902, -0.1359048306, -0.5966113915],
                [-0.3932932155, 0.2778769164, 0.4390771449, 0.5428983417],
                [0.2715596012, -0.1918673947, 0.6968276857, 1.05371305],
            ],
        ),
        (
            "ns(x, knots=[13, 5], include_intercept=True)",
            SPREAD,
            [-3, 4, 34, 40],
            [
                [-1.075042137, 0.4052460075, 0, 0],
                [-0.4439746648, -0.1284329244, -0.1610259122, -0.5370174511],
                [1.057082535, 0.3463770928, 0.3833950291, 0.4214701216],
                [-0.6131078705, -0.2008987138, 0.7776308831, 1.115547329],
            ],
        ),
        (
            "ns(x, df=2, lower_bound=2, upper_bound=22)",
            SPREAD,
            [-3, 4, 34, 40],
            [
                [-0.457925575, 0.1801554922, -0.2347510046, -0.4992195192],
                [0.2693679853, -0.1040130346, 2.196912356, 2.881893835],
            ],
        ),
        (
            "ns(x, df=3)",
            TIED,
            [-1, 3, 8],
            [
                [0.0346616105, 0.2861814176, -0.5110427733],
                [-0.3119544945, 0.399521129, 0.6810176125],
                [0.277292884, -0.3127072273, 0.8300251607],
            ],
        ),
        (
            "bs(x, df=4, lower_bound=2, upper_bound=22)",
            SPREAD,
            [-3, 4, 34, 40],
            [
                [-6.012731481, 0.6181481481, -0.3085714286, -1.041428571],
                [0.9027777778, 0.08222222222, 2.600816327, 7.042040816],
                [-0.05208333333, 0.003333333333, -7.697492711, -16.94230321],
                [0, 0, 6.405247813, 11.94169096],
            ],
        ),
        (
            "bs(x, df=2, degree=1)",
            SPREAD,
            [-3, 4, 40],
            [[-0.4210526316, 0.3157894737, -0.2553191489], [0, 0, 1.255319149]],
        ),
    ],
)
def test_splines_match_r_within_and_beyond_their_range(term, x, new, columns):
    rows = pd.DataFrame({"x": x, "y": np.sin(x)})
    model = pickle.loads(pickle.dumps(cc.LeastSquares(formula=f"y ~ 0 + {term}").fit(rows)))
    for model.coef_, column in zip(np.eye(len(columns)), columns, strict=True):
        assert_allclose(model.predict(pd.DataFrame({"x": new})), column, 1e-8, 1e-12)


@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
def test_a_spline_with_a_knot_on_its_bound_does_not_jump_there():
    model = cc.LeastSquares(formula="y ~ bs(x, df=5)").fit(pd.DataFrame({"x": TIED, "y": TIED}))
    assert_allclose(model.predict(pd.DataFrame({"x": [-1e-6, 7 + 1e-6]})), [0, 7], atol=1e-5)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2], [0.5, 1.5]])
def test_cross_val_predict_passes_codes_for_the_response(frame, labels, method):
    rows = frame.assign(y=np.take(labels, frame.y))
    found = cross_val_predict(
        cc.Logit(formula="y ~ x + a"), rows, rows.y, cv=folds(), method=method
    )
    expected = cross_val_predict(cc.Logit(), frame[["x", "a"]], frame.y, cv=folds(), method=method)
    assert_allclose(found, expected)


def folds():
    return [(np.arange(250), np.arange(250, 500)), (np.arange(250, 500), np.arange(250))]


def test_codes_keep_the_order_of_the_levels_that_they_stand_for(frame):
    order = ["none", "low", "mid", "high"]
    text = frame.assign(k=np.take(order, frame.k - 1))
    ranked = text.assign(k=pd.Categorical(text.k, order, ordered=True))
    codes = np.unique(text.k, return_inverse=True)[1]
    expected = cc.OrderedLogit(formula="k ~ x").fit(frame).coef_
    assert_allclose(cc.OrderedLogit(formula="k ~ x").fit(ranked, codes).coef_, expected)
    assert_allclose(cc.OrderedLogit(formula="k ~ x", order=order).fit(text, codes).coef_, expected)
    search = cc.CrossValidated(cc.OrderedLogit(formula="k ~ x", order=order), cv=folds())
    assert search.fit(text, codes).best_loss_ == pytest.approx(search.fit(text).best_loss_)
    with pytest.raises(ValueError, match="have no order"):
        cc.OrderedLogit(formula="k ~ x").fit(text, codes)


@pytest.mark.filterwarnings("ignore::convclf.TuningWarning")
@pytest.mark.parametrize(
    ("response", "model"),
    [
        ("k", cc.Logit(class_weight={1: 5})),  # whose code is 0, while the code 1 is the label 2
        ("k", cc.OrderedLogit(order=[2, 1, 3, 4], class_weight={1: 5})),
        ("k", cc.SVM(class_weight={1: 5})),
        ("a", cc.Logit(cc.Ridge(0.1), reference="q")),
        ("a", cc.LDA(priors={"p": 0.1, "q": 0.2, "r": 0.7})),
        ("a", cc.QDA(priors={"p": 0.1, "q": 0.2, "r": 0.7})),
        ("a", cc.KNN(class_weight={"p": 3})),
        ("b", cc.BayesianLogit(class_weight={"u": 3})),
        ("b", cc.NeymanPearson(cc.Logit(), null="v")),
        ("a", cc.SubsetSelection(cc.Logit(class_weight={"p": 3}))),
        ("a", cc.CrossValidated(cc.Logit(cc.Ridge(), class_weight={"p": 3}), [1.0, 0.01], 2)),
        ("a", cc.CrossValidated(cc.LDA(cc.Ridge()), [1.0, 0.01], "loo", "error")),
    ],
)
def test_settings_name_the_labels_though_y_holds_their_codes(frame, response, model):
    name = "formula" if hasattr(model, "formula") else "estimator__formula"
    model = clone(model).set_params(**{name: f"{response} ~ x + z"})
    labels, codes = np.unique(frame[response], return_inverse=True)
    found, expected = clone(model).fit(frame, codes), clone(model).fit(frame)
    assert_allclose(found.decision_function(frame), expected.decision_function(frame))
    assert list(found.classes_) == list(range(len(labels)))
    assert (labels[found.predict(frame)] == expected.predict(frame)).all()
    assert getattr(found, "best_loss_", 0) == getattr(expected, "best_loss_", 0)


def test_the_ranks_of_proportions_are_no_classes(frame):
    rows = frame.assign(share=frame.k / 5)
    with pytest.raises(ValueError, match="differs from the formula's response"):
        cross_val_predict(cc.Logit(formula="share ~ x"), rows, rows.share, method="predict_proba")


def test_only_codes_of_classes_may_stand_for_the_response(frame):
    model = cc.Logit(formula="k ~ x")
    assert list(model.fit(frame, frame.k - 1).classes_) == [0, 1, 2, 3]
    for fit, y in (
        (model.fit, frame.k // 2),
        (model.fit, np.roll(frame.k, 1)),
        (cc.LeastSquares(formula="k ~ x").fit, frame.k - 1),
    ):
        with pytest.raises(ValueError, match="differs from the formula's response"):
            fit(frame, y)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (z > 0 & flag)",
        "y ~ (flag | z > 0)",
        "y ~ I(flag & np.abs(z) > 1)",
        "y ~ C(a == 'p' & flag)",
        "z > 0 & flag ~ x",
    ],
)
def test_a_comparison_beside_and_needs_its_own_brackets(frame, formula):
    with pytest.raises(ValueError, match="Put each comparison in brackets"):
        cc.Logit(formula=formula).fit(frame.assign(flag=frame.x > 3))


def test_conditions_with_their_brackets(frame):
    rows = frame.assign(flag=frame.x > 3, b=frame.b.replace("u", "u > 1 & v"))
    terms = "((z > 0) & flag) + np.where(z > 1, flag | (k == 1), 0) + (b == 'u > 1 & v')"
    columns = [(rows.z > 0) & rows.flag, (rows.z > 1) & (rows.flag | (rows.k == 1)), frame.b == "u"]
    found = cc.LeastSquares(formula=f"y ~ {terms} + k.isin([2, 3])").fit(rows)
    expected = cc.LeastSquares().fit(np.transpose([*columns, rows.k.between(2, 3)]), rows.y)
    assert_allclose(found.coef_, expected.coef_)
    for term in "(1 < k < 4)", "(k in [2, 3])", "I(k > 1 and k < 4)":
        with pytest.raises(ValueError, match=r"k\.isin"):
            cc.Logit(formula=f"y ~ {term}").fit(rows)


@pytest.mark.filterwarnings("ignore::convclf.TuningWarning")
def test_an_svm_of_many_classes_has_a_default_grid_under_a_formula(frame):
    rows = frame[:90].assign(w=frame.k[:90], square=frame.z**2)
    model = cc.SVM(formula="a ~ x + I(z ** 2)", class_weight={"p": 2})
    found = cc.CrossValidated(model, cv=2).fit(rows, sample_weight="w")
    plain = cc.CrossValidated(cc.SVM(class_weight={"p": 2}), cv=2)
    plain.fit(rows[["x", "square"]], rows.a, rows.w)
    assert_allclose(found.curve_[["penalty__lam", "mean"]], plain.curve_[["penalty__lam", "mean"]])


def test_a_released_pickle_keeps_the_exp10_that_it_was_fitted_to(frame):
    model = cc.Logit(formula="y ~ I(z ** 10)").fit(frame)
    expected, (source,) = model.predict_proba(frame), model._columns.encoding.levels
    source.code = f"exp10({next(iter(source.aliases))})"
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(frame), expected)
