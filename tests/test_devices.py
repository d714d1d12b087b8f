"""Arrays on a device give NumPy's answers, and stay there.

array-api-strict's second device refuses to become a NumPy array, as a GPU's memory does. The same
tests run on PyTorch and CuPy where those are installed.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import assert_same_fit, raw_units
from scipy import special
from sklearn.base import clone

import convclf as cc
from convclf.design import elsewhere
from convclf.namespaces import erfcx, to_host


def strict():
    xp = pytest.importorskip("array_api_strict")
    return lambda values: xp.asarray(values, device=xp.Device("device1"))


def torch_on(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return lambda values: torch.tensor(values, device=device)


LIBRARIES = [
    pytest.param(strict, id="strict"),
    pytest.param(lambda: torch_on("cpu"), id="torch-cpu"),
    pytest.param(lambda: torch_on("cuda"), id="torch-cuda", marks=pytest.mark.gpu),
    pytest.param(lambda: pytest.importorskip("cupy").asarray, id="cupy", marks=pytest.mark.gpu),
]


@pytest.fixture(params=LIBRARIES)
def move(request, monkeypatch):
    monkeypatch.setattr(elsewhere, "DEVICE_ENTRIES", 20_000)  # so that there are several blocks
    return request.param()


MODELS = [
    ("binary", cc.Logit()),
    ("binary", cc.Logit(cov="HC3")),
    ("binary", cc.Logit(cc.Firth())),
    ("binary", cc.Logit(cc.Ridge(0.01))),
    ("binary", cc.Logit(cc.Lasso(0.02))),
    ("binary", cc.Logit(constraints=[cc.Bounds(lower=0)])),
    ("binary", cc.Probit(cov="HC1")),
    ("binary", cc.Probit(cc.Lasso(0.02))),
    ("binary", cc.LinearProbability()),
    ("binary", cc.SVM(cc.Ridge(0.01), standardize=True)),
    ("binary", cc.SVM(cc.Lasso(0.01), standardize=True)),
    ("binary", cc.SVM(cc.Ridge(0.01), "squared_hinge", standardize=True)),
    ("levels", cc.SVM(cc.Ridge(0.01), standardize=True)),
    ("levels", cc.Logit()),
    ("levels", cc.Logit(cc.Lasso(0.01))),
    ("levels", cc.OrderedLogit(cov="HC0")),
    ("levels", cc.OrderedProbit(cc.Ridge(0.01))),
    ("levels", cc.LinearProbability()),
    ("levels", cc.LDA()),
    ("numbers", cc.LeastSquares()),
    ("numbers", cc.LeastSquares(cc.Ridge(0.3))),
]


@pytest.mark.parametrize("variant", ["plain", "weighted", "zero weights and float32"])
@pytest.mark.parametrize(("kind", "model"), MODELS, ids=repr)
def test_fit_and_predictions_equal_numpy(move, kind, model, variant):
    X, y = raw_units(kind, 12_000 if variant == "plain" else 3000)
    weights = np.random.default_rng(1).integers(variant == "weighted", 4, len(y))
    data = [X, y] if variant == "plain" else [X, y, weights]
    if "float32" in variant:
        data[0] = X = X.astype(np.float32)
    elif variant == "weighted":
        X[:, -1] -= 170  # near the origin, scaling is applied after the products
    here, there = clone(model).fit(*data), clone(model).fit(*map(move, data))
    assert_same_fit(there, here)
    for method in "predict", "predict_proba", "decision_function", "transform":
        if hasattr(model, method):
            result = getattr(there, method)(move(X))
            assert type(result) is type(move(X)) and result.device == move(X).device
            assert_allclose(to_host(result), getattr(here, method)(X), 1e-6, 1e-6)
    assert there.score(move(X), move(y)) == pytest.approx(here.score(X, y))


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("binary", cc.Logit()),
        ("binary", cc.Probit(cc.Lasso(0.01))),
        ("levels", cc.Logit(cov="HC1")),
        ("levels", cc.OrderedLogit()),
        ("levels", cc.LDA()),
        ("numbers", cc.LeastSquares(cov="HC1")),
    ],
    ids=repr,
)
def test_only_a_sample_and_summaries_leave_the_device(monkeypatch, kind, model):
    move, (X, y), sizes, from_dlpack = strict(), raw_units(kind, 100_000), [], np.from_dlpack
    X, y = move(X), move(y)
    monkeypatch.setattr(np, "from_dlpack", lambda a: sizes.append(a.size) or from_dlpack(a))
    clone(model).fit(X, y)
    assert 0 < sum(sizes) < y.size / 3


def test_text_labels_offsets_clusters_and_missing_values(move):
    X, y = raw_units("binary", 3000)
    labels, random = np.where(y, "yes", "no"), np.random.default_rng(0)
    offset, firms = random.normal(size=3000), random.integers(30, size=3000)
    there = cc.Logit().fit(move(X), labels, offset=move(offset), cluster=move(firms))
    assert_same_fit(there, here := cc.Logit().fit(X, labels, offset=offset, cluster=firms))
    assert_array_equal(there.predict(move(X), move(offset)), here.predict(X, offset))
    there = cc.Logit().fit(move(X), move(y > 0), offset=move(offset))
    assert_same_fit(there, cc.Logit().fit(X, y > 0, offset=offset))
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in column 2, row 7"):
        cc.Logit().fit(move(X), move(y))
    with pytest.raises(ValueError, match="NaN in column 2, row 7"):
        there.predict(move(X), move(offset))
    with pytest.warns(cc.DroppedRowsWarning):
        there = cc.Logit(missing="drop").fit(move(X), move(y))
    assert_same_fit(there, cc.Logit().fit(np.delete(X, 7, axis=0), np.delete(y, 7)))


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(cc.Ridge(0.1)),
        cc.LinearProbability(cc.Ridge(0.1)),
        cc.LDA(cc.Ridge(0.1)),
        cc.MaxMargin(),
        cc.SVM(),
    ],
    ids=repr,
)
def test_more_columns_than_rows(move, model):
    X = np.random.default_rng(0).normal(size=(60, 4000))
    y = X[:, :3].sum(axis=1) > 0
    assert_same_fit(clone(model).fit(move(X), move(y)), clone(model).fit(X, y))


def test_a_wide_lasso(move):
    """NumPy's own route stops a digit earlier by default, so it is solved more tightly."""
    X = np.random.default_rng(0).normal(size=(60, 4000))
    model, y = cc.Logit(cc.Lasso(0.05)), X[:, :3].sum(axis=1) > 0
    there, here = model.fit(move(X), move(y)).solution_, model.problem(X, y).solve(tol=1e-12)
    assert_allclose(there.coef, here.coef, rtol=0, atol=1e-8)
    assert there.objective == pytest.approx(here.objective, rel=1e-13)


def test_separation_the_hard_margin_and_aliased_columns(move):
    X = np.random.default_rng(3).normal(size=(5000, 6))
    y = X @ np.arange(6) > 0.5
    there, here = cc.MaxMargin().fit(move(X), move(y)), cc.MaxMargin().fit(X, y)
    assert_same_fit(there, here)
    assert_array_equal(there.support_vectors_, here.support_vectors_)
    with pytest.raises(cc.SeparationError, match="Complete"):
        cc.Logit().fit(move(X), move(y))
    X, y = raw_units("binary", 5000)
    with pytest.raises(cc.NotSeparableError):
        cc.MaxMargin(standardize=True).fit(move(X), move(y))
    X = np.column_stack(
        [X, X[:, 0] - X[:, 3], X[:, 0] + 1e-4 * X[:, 0] ** 2, np.arange(5000) > 4996]
    )
    assert_array_equal(cc.check_separation(move(X), move(y)).rows, [4997, 4998, 4999])
    model = cc.Logit(on_separation="limit")
    with pytest.warns(cc.AliasedColumnsWarning):
        there, here = clone(model).fit(move(X), move(y)), clone(model).fit(X, y)
    assert_allclose(to_host(there.predict_proba(move(X))), here.predict_proba(X), atol=1e-7)


def test_lasso_path(move):
    X, y = raw_units("binary", 5000)
    parts = cc.losses.Logistic(), cc.Lasso()
    here = cc.Problem(X, y, *parts, standardize=True).path(n_lams=10, tol=1e-12)
    there = cc.Problem(move(X), move(y), *parts, standardize=True).path(n_lams=10, tol=1e-12)
    assert_allclose(there.objectives, here.objectives, 1e-10)
    assert_array_equal(there.n_nonzero, here.n_nonzero)


def test_the_normal_tail_on_a_device_is_scipys(move):
    values = np.append(0, np.geomspace(1e-8, 1e12, 2000))
    assert_allclose(to_host(erfcx(move(values))), special.erfcx(values), 2e-14)


@pytest.mark.parametrize(
    "model", [cc.KNN(), cc.QDA(), cc.PLS(2), cc.CrossValidated(cc.Logit(cc.Lasso()))], ids=repr
)
def test_what_cannot_stay_on_the_device_is_refused_by_name(model):
    X, y = map(strict(), raw_units("binary", 100))
    with pytest.raises(ValueError, match=rf"{type(model).__name__}\.fit cannot run on the device"):
        model.fit(X, y)


def test_a_prediction_that_cannot_stay_on_the_device_is_refused_by_name():
    (X, y), move = raw_units("binary", 100), strict()
    with pytest.raises(ValueError, match=r"QDA\.predict cannot run on the device"):
        cc.QDA().fit(X, move(y)).predict(move(X))


def test_blocks_are_as_large_as_their_temporaries_allow(monkeypatch):
    monkeypatch.setattr(elsewhere, "DEVICE_ENTRIES", 1000)
    move, random, block, heights = strict(), np.random.default_rng(0), elsewhere.DeviceBlock, []
    X, y = random.normal(size=(8000, 100)), random.integers(2, size=8000)
    risk, dot = cc.Logit().problem(move(X), move(y)).scaled.risk, block.dot
    monkeypatch.setattr(block, "dot", lambda b, c: heights.append(b.values.shape[0]) or dot(b, c))
    risk.evaluate(np.zeros(101))
    risk.hessian(np.zeros(101))
    assert heights[0] == 8000 and max(heights[1:]) <= 1000


def test_unusual_tensors():
    torch, (X, y) = pytest.importorskip("torch"), raw_units("binary", 3000)
    for kind in torch.float16, torch.bfloat16:
        half = torch.tensor(X[:, :4], dtype=kind, requires_grad=True)
        there = cc.Logit().fit(half, torch.tensor(y, dtype=kind))
        assert_same_fit(there, cc.Logit().fit(half.detach().double().numpy(), y))
    for message, tensor in {"Complex": half.float() * 1j, "sparse": half.to_sparse()}.items():
        with pytest.raises(ValueError, match=message):
            cc.Logit().fit(tensor, y)


@pytest.mark.parametrize("narrows", [False, True])
def test_a_device_without_float64_is_refused(monkeypatch, narrows):
    xp, (X, y) = pytest.importorskip("array_api_strict"), raw_units()
    singles = xp.asarray(X, dtype=xp.float32, device=xp.Device("no_float64"))
    if narrows:  # as JAX does by default
        monkeypatch.setattr(xp, "astype", lambda values, dtype, **_: values)
    for call in lambda: cc.Logit().fit(singles, y), lambda: cc.LDA().fit(X, y).predict(singles):
        with pytest.raises(ValueError, match="cannot hold float64"):
            call()
