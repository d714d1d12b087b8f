import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import convclf as cc

LEADING = ["status", "deviance", "cv_error", "cv_log_loss", "nonzero", "reason"]
X_B, Y_B = np.arange(1.0, 9)[:, None], np.array([0, 0, 1, 0, 1, 0, 1, 1])


def test_default_remedies_on_completely_separated_rows():
    table = cc.compare_penalties([[1], [2], [3], [5], [6], [7]], [0, 0, 0, 1, 1, 1])
    assert table.columns.tolist() == [*LEADING, "intercept", "x0"]
    assert [name[:5] for name in table.index] == ["none", "Ridge", "Lasso", "Bridg", "Firth"]
    assert table["status"].tolist() == ["separated", "optimal", "optimal", "optimal", "local"]
    none = table.loc["none"]
    assert (none["reason"], none["deviance"], none["x0"]) == ("complete separation", 0, np.inf)
    assert none["cv_error"] == 0 and np.isnan(none["cv_log_loss"])
    assert np.isfinite(table.iloc[1:][["deviance", "cv_log_loss", "x0"]]).all(axis=None)


def test_separation_in_some_folds_only_is_reported():
    x, y = np.arange(8.0)[:, None], [0, 0, 0, 1, 0, 1, 1, 1]
    row = cc.compare_penalties(x, y, [None]).iloc[0]
    assert (row["status"], row["reason"]) == ("optimal", "separated in 2 of 8 folds")
    assert row["cv_error"] == 0.25 and np.isnan(row["cv_log_loss"])


def test_endometrial(read_csv):
    table = cc.compare_penalties(read_csv("endometrial.csv"), "HG", {"ml": None, "F": cc.Firth()})
    assert table["reason"].tolist() == ["quasi-complete separation", ""]
    expected = [
        [4.304518, np.inf, -0.042183, -2.902606],
        [3.774560, 2.929273, -0.034752, -2.604164],
    ]
    np.testing.assert_allclose(table[["intercept", "NV", "PI", "EH"]], expected, atol=1e-6)


def test_errors_are_those_of_plain_cross_validation():
    X, y = load_iris(return_X_y=True, as_frame=True)
    folds, model = StratifiedKFold(5), cc.Logit(cc.Lasso(0.05))
    row = cc.compare_penalties(X, y, [model.penalty], cv=folds).iloc[0]
    held_out = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    assert row["cv_log_loss"] == pytest.approx(log_loss(y, held_out))
    assert row["cv_error"] == pytest.approx(np.mean(held_out.argmax(axis=1) != y))
    assert row["deviance"] == pytest.approx(300 * log_loss(y, model.fit(X, y).predict_proba(X)))
    assert row["2: petal width (cm)"] == model.coef_[2, 3]
    assert row["nonzero"] == np.count_nonzero(model.coef_) < 12


def test_a_penalty_that_does_not_apply_is_a_row_not_an_error():
    row = cc.compare_penalties(*load_iris(return_X_y=True), [cc.Firth(), cc.Ridge()], cv=2).iloc[0]
    assert row["status"] == "failed" and "Firth" in row["reason"]


def test_weights_count_rows():
    weights, ridge = np.array([1, 2, 3, 1, 0, 2, 1, 2]), [cc.Ridge(0.1)]
    rows = np.arange(8).repeat(weights)
    weighted = cc.compare_penalties(X_B, Y_B, ridge, sample_weight=weights)
    pd.testing.assert_frame_equal(
        weighted, cc.compare_penalties(X_B[rows], Y_B[rows], ridge, groups=rows)
    )


def test_names_that_collide_and_factors():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((60, 2)), columns=["status", "intercept"])
    X["arm"], y = list("abc") * 20, rng.integers(0, 2, 60)
    table = cc.compare_penalties(X, y, [None, cc.Ridge(0.1)], cv=3, estimator=cc.Probit())
    names = ["intercept", "status (column)", "intercept (column)", "arm[a]", "arm[b]", "arm[c]"]
    assert table.columns.tolist() == LEADING + names
    fit = cc.Probit().fit(X, y)
    expected = [*fit.intercept_, *np.insert(fit.coef_[0], 2, 0.0)]
    np.testing.assert_allclose(table.loc["none", names].to_numpy(float), expected)


def test_ordered_levels_have_cut_points():
    table = cc.compare_penalties(
        X_B, [0, 1, 0, 2, 1, 0, 2, 2], [cc.Ridge()], estimator=cc.OrderedLogit()
    )
    assert table.columns.tolist()[6:] == ["0|1: cut-point", "1|2: cut-point", "x0"]


def test_bad_input_raises():
    with pytest.raises(ValueError, match="row 7"):
        cc.compare_penalties(np.where(X_B == 8, np.nan, X_B), Y_B)
    with pytest.raises(TypeError, match="such as"):
        cc.compare_penalties(X_B, Y_B, ["l1"])
    with pytest.raises(ValueError, match="empty"):
        cc.compare_penalties(X_B, Y_B, [])
