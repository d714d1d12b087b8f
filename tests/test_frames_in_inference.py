"""Paths, effects, constraints and tests read any library's frame by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import convclf as cc


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 3)), columns=["Age", "b", "o"])
    frame["g"], frame["w"] = rng.choice(list("qp"), 100), rng.integers(1, 4, 100)
    return frame.assign(y=frame.Age + rng.logistic(size=100) > 0)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_frames_are_read_by_name(frame, convert):
    foreign, model = convert(frame.iloc[:, ::-1]), cc.Logit().fit(frame, "y", "w", "o")
    pd.testing.assert_frame_equal(model.marginal_effects(foreign), model.marginal_effects(frame))
    path = cc.Logit(cc.Lasso()).problem(frame, "y", "w", "o").path(n_lams=3)
    assert_allclose(path.scores(foreign), path.scores(frame))
    row = convert(pd.DataFrame({"b": [1.0], "Age": [0.0]}))
    assert model.wald_test(row).statistic == pytest.approx(model.wald_test("b").statistic)
    held = cc.Logit(None, [cc.Linear(row, 0, 0)]).fit(frame[["Age", "b"]], frame.y)
    assert_allclose(
        held.coef_, [[cc.Logit().fit(frame[["Age"]], frame.y).coef_[0, 0], 0]], 1e-6, 1e-8
    )


def test_an_unknown_name_suggests_the_one_that_is_spelt_alike(frame):
    model = cc.Logit().fit(frame, "y")
    for call in (
        lambda: model.wald_test("age"),
        lambda: model.profile_intervals(frame, "y", names="age"),
        lambda: model.marginal_effects(frame, at={"age": 1}),
        lambda: model.marginal_effects(frame, discrete="age"),
    ):
        with pytest.raises(ValueError, match="Did you mean 'Age'"):
            call()
