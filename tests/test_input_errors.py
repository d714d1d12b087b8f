"""Spoilt frames are refused with the column, some rows and a remedy."""

import io

import numpy as np
import pandas as pd
import pytest

import convclf as cc

N = 60
Y = pd.Series(np.arange(N) % 2)


def frame(**columns):
    rng = np.random.default_rng(0)
    base = {"x": rng.normal(size=N), "kind": ["red", "green", "blue"] * (N // 3)}
    return pd.DataFrame(base | columns)


def spoilt(values, row, value):
    values = list(values)
    values[row] = value
    return values


KINDS, NUMBERS = frame().kind, [f"{k / 4}" for k in range(N)]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (spoilt(range(N), 7, np.nan), "NaN in column 'bad', row 7.*missing=\"drop\""),
        (pd.array(spoilt(range(N), 7, None), "Int64"), "NaN in column 'bad', row 7"),
        (spoilt([True, False] * 30, 7, None), "NaN in column 'bad', row 7"),
        (spoilt(KINDS, 7, None), "missing value.*'bad', row 7.*missing=\"drop\""),
        (spoilt(KINDS, 7, "  "), "missing value.*'bad', row 7"),
        (spoilt(range(N), 7, np.inf), "infinity in column 'bad', row 7"),
        (spoilt(NUMBERS, 7, "1,5"), r"'bad' holds numbers stored as text.*'1,5' \(row 7\)"),
        (spoilt(NUMBERS, 7, "?"), r"numbers stored as text.*'\?' \(row 7\)"),
        (spoilt(range(N), 7, "n/a"), r"numbers stored as text.*'n/a' \(row 7\)"),
        (spoilt(["0", "1"] * 30, 7, "."), r"numbers stored as text.*'\.' \(row 7\)"),
        (["12%", "7%", "3.5%"] * 20, "numbers stored as text.*'12%'"),
        (["$1,200", "$300", "($20)"] * 20, "numbers stored as text"),
        (["1\u00a0200,5 €", "\u22123 €"] * 30, "numbers stored as text"),
        ([f"{k % 15}.5 kg" for k in range(N)], "numbers stored as text"),
        (["2020-01-31", "2021-02-01"] * 30, "dates stored as text"),
        (pd.date_range("2020", periods=N), "'bad' of X holds dates"),
        (spoilt(KINDS, 7, "Red"), r"'bad'.*case or spaces: 'red' .* 'Red' \(row 7\)"),
        (pd.Categorical(spoilt(KINDS, 7, "red ")), r"case or spaces.*'red ' \(row 7\)"),
        (spoilt(KINDS, 7, "red."), r"'red\.' \(row 7\)"),
        (["caf\u00e9", "cafe\u0301"] * 30, "case or spaces"),
        (spoilt(KINDS, 7, 3), "'bad' mixes values of different types.*7"),
        ([f"id-{k}" for k in range(N)], "'bad' looks like an identifier.*'id-0'"),
    ],
)
def test_spoilt_columns(column, message):
    with pytest.raises(ValueError, match=message):
        cc.Logit().fit(frame(bad=column), Y)


def test_the_remedies_work():
    X = frame(
        code=pd.Categorical(["01", "02"] * 15 + ["03"] * 30),
        gene=pd.Categorical(["AA", "Aa", "aa", "AA"] * 15, ordered=True),
        band=["18-25", "26-40", "41-65", "41-65", "66+"] * 12,
    )
    assert len(cc.Logit(cc.Ridge(1)).fit(X, Y).column_names_) == 14


def test_thousands_of_dummies_are_refused_even_if_declared():
    X = pd.DataFrame({"id": pd.Categorical(np.arange(5000))})
    with pytest.raises(ValueError, match=r"'id' looks like an identifier.*5,000"):
        cc.Logit(cc.Ridge(1)).fit(X, np.arange(5000) % 2)


def test_messages_count_rows_as_the_user_does():
    with pytest.raises(ValueError, match=r"'Red' \(row 7\)"):
        cc.Logit().fit(frame(kind=spoilt(KINDS, 7, "Red")), Y, np.arange(N) > 3)


@pytest.mark.parametrize("formula", [None, "~ x + kind", "~ I(x > 0) + I(kind == 'red')"])
def test_spoilt_new_rows(formula):
    model = cc.Logit(formula=formula).fit(frame(), Y)
    for X, message in [
        (frame(kind=spoilt(KINDS, 7, "pink")), r"'kind' has the unseen level 'pink' \(row 7\)"),
        (frame(kind=spoilt(KINDS, 7, None)), "missing value.*'kind', row 7"),
        (frame(x=spoilt(range(N), 7, np.nan)), "NaN.* column 'x', row 7"),
        (frame(x=spoilt(range(N), 7, "1,5")), r"'x'.*'1,5' \(row 7\)"),
        (frame()[["x"]], "lacks the column 'kind'"),
        (np.zeros((2, 3)), "must be a DataFrame"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "trials"])
def test_indexes_must_agree(name):
    arguments = {"y": Y, name: pd.Series(1, index=np.arange(N)[::-1])}
    with pytest.raises(ValueError, match=f"indexes of X and {name} disagree in rows 0, 1"):
        cc.Logit().fit(frame(), **arguments)


def test_scores_check_the_index_too():
    with pytest.raises(ValueError, match="indexes of X and y"):
        cc.LDA().fit(frame(), Y).score(frame(), Y[::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": spoilt(["no", "yes"] * 30, 7, "Yes ")}, r"y has levels.*'Yes ' \(row 7\)"),
        ({"y": spoilt(["no", "yes"] * 30, 7, "")}, "missing label in row 7"),
        ({"y": "outcome"}, "y='outcome' is not a column"),
        ({"y": Y * 3, "trials": 2}, "counts successes.*rows 1, 3.*3 of 2"),
        ({"y": Y * 1.5, "trials": 2}, "proportion from 0 to 1.*1.5 of 2"),
        ({"y": Y / 2, "trials": 2.5}, "Trials are whole"),
    ],
)
def test_spoilt_responses(arguments, message):
    with pytest.raises(ValueError, match=message):
        cc.Logit().fit(frame(), **arguments)


def test_columns_that_cannot_be_meant_as_predictors():
    X = frame(y=Y)
    with pytest.raises(ValueError, match="includes the response, column 'y'"):
        cc.Logit(cc.Ridge(1)).fit(X, X.y)
    with pytest.raises(ValueError, match=r"'Unnamed: 0'.*index_col"):
        cc.Logit().fit(pd.read_csv(io.StringIO(X.to_csv())), "y")
    with pytest.raises(ValueError, match=r"Every row has a missing value \(60 in 'empty'"):
        cc.Logit(missing="drop").fit(frame(empty=np.nan), Y)
