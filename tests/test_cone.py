import os
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris, load_svmlight_file
from threadpoolctl import threadpool_limits

from convclf.errors import ConvergenceError
from convclf.solvers import cone_dense
from convclf.solvers.cone import partition, positive_dependence


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


class Matrix:
    def __init__(self, A):
        self.A, self.shape, self.passes, self.fetched = A, A.shape, 0, 0

    def dot(self, directions):
        self.passes += 1
        return self.A @ directions

    def rows(self, index):
        self.fetched += len(index)
        return self.A[index].toarray() if sparse.issparse(self.A) else self.A[index]


def signed(X, y, standardize=True):
    X = np.asarray(X, dtype=float).reshape(len(y), -1)
    if standardize:
        X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    return np.where(y, 1.0, -1.0)[:, None] * np.column_stack([np.ones(len(y)), X])


def multinomial(X, y):
    rows, classes = signed(X, np.ones(len(y))), np.eye(y.max() + 1)
    row, rival = np.nonzero(classes[y] == 0)
    contrast = classes[y[row]] - classes[rival]
    return (contrast[:, :, None] * rows[row, None, :]).reshape(len(row), -1)


def strict_by_lp(A):
    """Maximise the sum of t subject to A v >= t and 0 <= t <= 1."""
    m, d = A.shape
    result = linprog(
        np.r_[np.zeros(d), -np.ones(m)],
        sparse.hstack([-sparse.csr_array(A), sparse.eye_array(m)]),
        np.zeros(m),
        bounds=[(None, None)] * d + [(0, 1)] * m,
    )
    assert result.status == 0
    return result.x[d:] > 0.5


def check(A, expected):
    """Both functions give the expected verdict, with evidence that holds."""
    found, weights = partition(Matrix(A)), positive_dependence(Matrix(A))
    np.testing.assert_array_equal(found.strict, np.broadcast_to(expected, A.shape[0]))
    values, length = A @ found.direction, np.sqrt((A * A).sum(axis=1))
    assert (values[found.strict] > 0).all()
    assert (abs(values) <= 1e-10 * length)[~found.strict].all()
    assert found.direction.any() == found.strict.any()
    assert (weights is None) == found.strict.all()
    if weights is not None:
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
        assert np.linalg.norm(weights @ A) <= 2.1e-12 * (weights @ length)
    return found.direction


def random_system(seed):
    random = np.random.default_rng(seed)
    d = random.integers(1, 13)
    m = random.integers(1, 4 * d + 2) if seed % 3 else random.integers(150, 500)
    match seed % 5:
        case 0:
            A = random.integers(-2, 3, (m, d)).astype(float)
        case 1:
            A = random.integers(-1, 2, (m, d)) * (random.random((m, d)) < 0.25) * 1.0
        case 2:
            A = random.standard_normal((m, d))
        case 3:
            X = random.random((m, d)) < random.random(d) ** 4
            return signed(X, random.random(m) < 0.2)
        case _:
            X = random.integers(0, 3, (m // 2 + 2, d // 3 + 1))
            y = (X @ random.integers(-2, 3, (X.shape[1], 3)) + random.random((len(X), 3))).argmax(1)
            y[0] = 2
            return multinomial(X, y)
    for _ in range(random.integers(3)):  # each plane leaves ties for the next to split
        A[A @ random.integers(-1, 2, d) < 0] *= -1
    if random.random() < 0.5:
        A = A @ random.integers(-2, 3, (d, d + 2))
    return A


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_agrees_with_a_linear_programme(first):
    for seed in range(first, first + 50):
        A = random_system(seed)
        scales = 10.0 ** np.random.default_rng(seed).uniform(-8, 8, (len(A), 1))
        direction = check(A * scales, strict_by_lp(A))
        assert np.linalg.pinv(A, rtol=1e-11) @ (A @ direction) == pytest.approx(direction, abs=1e-9)


@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (1, 1), (1000, 3)])
def test_empty_and_zero_systems(shape):
    check(np.zeros(shape), False)


def test_one_zero_row_among_many_strict_ones():
    A = np.random.default_rng(0).random((5000, 3))
    A[4321] = 0
    check(A, np.arange(5000) != 4321)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_extreme_row_lengths(scale):
    found = partition(Matrix(scale * np.array([[1.0, 0], [-2, 0], [1, 1]])))
    assert found.strict.tolist() == [False, False, True]
    assert found.direction.tolist() == [0, 1]


def oblique(seed, n, p, offset=0):
    """Decimals on both sides of a plane, and a cloud of both classes exactly on it."""
    random = np.random.default_rng(seed)
    tenths = random.integers(-50, 50, (n, p))
    side = random.integers(-9, 10, n) * (np.arange(n) >= 12 * p)
    tenths[:, -1] = tenths[:, :-1] @ random.integers(1, 4, p - 1) + side
    return (tenths + 10 * offset) / 10, np.where(side == 0, random.random(n) < 0.5, side > 0), side


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(("n", "p"), [(40, 2), (100, 5), (5000, 3), (5000, 20)])
def test_decimals_tie_on_an_oblique_plane(n, p, offset):
    X, y, side = oblique(n + p, n, p, offset)
    check(signed(X, y), side != 0)


@pytest.mark.parametrize("gap", [1e-6, 1e-9, -1e-9, -1e-6])
@pytest.mark.parametrize(("n", "p"), [(40, 2), (5000, 3), (3000, 20)])
def test_tiny_gaps_and_overlaps_are_not_ties(n, p, gap):
    X, y, _ = oblique(n + p, n, p)
    X[:, -1] += np.where(y, gap, -gap) * X[:, -1].std()
    check(signed(X, y), gap > 0)


@pytest.mark.parametrize("gap", [1e-9, 0, -1e-9])
def test_one_close_pair_decides(gap):
    x, y = [-3, -2, -1, 0.3, 0.3 + gap, 1, 2, 3], np.arange(8) >= 4
    check(signed(x, y), gap > 0 if gap else [1, 1, 1, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", ["overlap", "complete", "dummy", "spoiler"])
def test_leverage_points(kind, standardize):
    random = np.random.default_rng(1)
    X = random.standard_normal((2000, 4))
    X[:2, :2] *= 1e8
    y = X.sum(axis=1) > 0 if kind in ("complete", "spoiler") else random.random(2000) < 0.5
    expected = kind == "complete"
    if kind == "dummy":
        X[:, 3] = expected = y & (np.arange(2000) > 1990)
    if kind == "spoiler":
        X[0] = 1e8
        y[0] = False
    check(signed(X, y, standardize), expected)


def test_three_rows_in_a_million_sorted_by_label():
    m = 1_000_000
    A = np.random.default_rng(2).standard_normal((m, 24))
    A[:, 0], A[:, 7] = 1, 0
    A[-3:, 7] = 1
    A[: m // 2] *= -1
    system = Matrix(A)
    tracemalloc.start()
    found = partition(system)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(found.strict).tolist() == [m - 3, m - 2, m - 1]
    assert np.flatnonzero(found.direction).tolist() == [7]
    assert system.fetched < 2000
    assert peak < 18 * 8 * m


def test_overlap_needs_no_pass_over_the_data():
    random = np.random.default_rng(3)
    system = Matrix(signed(random.standard_normal((20_000, 30)), np.arange(20_000) < 10_000))
    assert not partition(system).strict.any()
    assert positive_dependence(system) is not None
    assert system.passes == 0


def test_direction_names_only_the_separating_column():
    random = np.random.default_rng(4)
    X, y = random.standard_normal((3000, 8)), random.random(3000) < 0.5
    X[:, 2] = X[:, 1] + 1e-5 * X[:, 2]
    X[:, 5] = y & (random.random(3000) < 0.01)
    X[:, 7] = X[:, 0] - X[:, 3]
    assert np.flatnonzero(check(signed(X, y), X[:, 5] > 0)).tolist() == [0, 6]


def test_a_noisy_product_does_not_break_ties():
    class Centred(Matrix):
        def dot(self, directions):
            return (self.A + 1e7) @ directions - 1e7 * directions.sum(axis=0)

    X, y, side = oblique(5, 3000, 4)
    np.testing.assert_array_equal(partition(Centred(signed(X, y))).strict, side != 0)


def test_breast_cancer_and_iris():
    check(signed(*load_breast_cancer(return_X_y=True)), True)
    X, y = load_iris(return_X_y=True)
    A = multinomial(X, y)
    check(A, A[:, 0] != 0)  # the comparisons that involve setosa


@pytest.mark.parametrize(("lower", "degree"), [(0, 6), (0, 12), (-1, 12), (-1, 20)])
def test_a_polynomial_separates_as_many_changes_of_sign_as_its_degree(lower, degree):
    x = np.linspace(lower, 1, 400)
    powers = x[:, None] ** np.arange(1, degree + 1)
    for changes in degree, degree + 1, 150:
        y = np.arange(400) * (changes + 1) // 400 % 2
        check(signed(powers, y), changes == degree)


def test_powers_of_a_skewed_column_raise_no_false_alarm():
    for seed in range(10):
        random = np.random.default_rng(seed)
        x = random.lognormal(size=2000)
        y = x + random.logistic(size=2000) > 1
        check(signed(x[:, None] ** np.arange(1, 7), y), False)
        with suppress(ConvergenceError):  # these columns are collinear to rounding
            assert not partition(Matrix(signed(x[:, None] ** np.arange(1, 15), y))).strict.any()


@pytest.mark.parametrize("name", ["a9a", "w8a"])
def test_sparse_binary_data(name):
    if "CONVCLF_DATA" not in os.environ:
        pytest.skip("CONVCLF_DATA is not set")
    X, y = load_svmlight_file(str(Path(os.environ["CONVCLF_DATA"]) / f"{name}.gz"))
    A = sparse.csr_array(sparse.hstack([np.ones((len(y), 1)), X]).multiply(y[:, None]))
    strict = partition(Matrix(A)).strict
    one_sided = abs(A.sum(axis=0)) == abs(A).sum(axis=0)
    assert strict[abs(A) @ one_sided > 0].all()
    assert strict.sum() == {"a9a": 87, "w8a": 7739}[name]  # HiGHS confirms that the rest tie
    check(A, strict)


@pytest.mark.parametrize("function", [partition, positive_dependence])
def test_a_wrong_inner_answer_is_refused(function, monkeypatch):
    monkeypatch.setattr(cone_dense, "nnls", lambda A, b, maxiter: (np.eye(A.shape[1])[0], 0.0))
    with pytest.raises(ConvergenceError):
        function(Matrix(np.array([[1.0, 0], [-1, 1], [-1, -1]])))


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        partition(Matrix(np.array([[1.0, np.nan]])))
