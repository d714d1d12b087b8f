import dataclasses
import math

import numpy as np
import pytest
from scipy.special import expit

from convclf.errors import ConvergenceError
from convclf.roots import Root, bisect, newton


def bracketed_newton(f, a, b, **options):
    return newton(f, 0.75 * a + 0.25 * b, bracket=(a, b), **options)


bracketed = pytest.mark.parametrize("solve", [bisect, bracketed_newton])


def score_equations(x, y):
    X = np.column_stack([np.ones(len(x)), x])

    def jacobian(b):
        return -(X.T * expit(X @ b) * expit(-X @ b)) @ X

    return lambda b: X.T @ (np.array(y) - expit(X @ b)), jacobian


@bracketed
@pytest.mark.parametrize(
    ("f", "a", "b", "root"),
    [
        (lambda x: 1e-200 * (x - 0.3), 0, 1, 0.3),
        (lambda x: 1e200 * (x * x - 2), 0, 2, 2**0.5),
        (lambda x: x - 0.5, 0, 1, 0.5),
        (lambda x: x * x - 2, 2, 0, 2**0.5),
        (lambda x: x - 1, 0, 1, 1),
        (np.arctan, -1, 2, 0),
        (lambda x: np.arctan(x - 3), -1.7e308, 1.7e308, 3),
        (lambda x: x - 1e-250, -1e300, 1e300, 1e-250),
        (lambda x: np.cbrt(x * x - 2), 0, 2, 2**0.5),
        (lambda x: (x * x - 2) ** 9, 0, 3, 2**0.5),
        (lambda x: np.tanh(1e12 * (x * x - 2)), 0, 2, 2**0.5),
        (np.log, 0, 5, 1),
        (lambda x: (x - 0.3) * np.exp(-x * x), -1, 1000, 0.3),
    ],
)
def test_bracketed_roots(solve, f, a, b, root):
    found = solve(f, a, b)
    assert found.root == pytest.approx(root, rel=1e-15, abs=0)
    assert found.history[-1] == found.root


@bracketed
def test_rounding_noise_is_not_a_jump(solve):
    expanded = np.poly([0.7] * 5)
    assert solve(lambda x: np.polyval(expanded, x) + 1e-19, 0, 2).root == pytest.approx(
        0.7, abs=2e-3
    )


@bracketed
@pytest.mark.parametrize("xtol", [0, 1e-3])
@pytest.mark.parametrize(
    ("f", "a", "b", "reason"),
    [
        (lambda x: 1 / (x - 0.3), 0, 1, "pole"),
        (lambda x: 1 / (np.float64(x) - 0.3), 0, 1, "pole"),
        (lambda x: 1e-200 * np.tan(x), 1, 2, "pole"),
        (lambda x: 1.0 if x > 0.3 else -1.0, 0, 1, "jump"),
        (lambda x: x + (0.1 if x > 0 else -0.1), -1e300, 1e299, "jump"),
        (lambda x: np.exp(100 * (x - 0.3)) if x > 0.3 else -1.0, 0, 1, "jump"),
        (lambda x: math.nan if 0.4 < x < 0.6 else x - 0.5, 0, 1, "NaN"),
    ],
)
def test_a_change_of_sign_is_not_enough(solve, xtol, f, a, b, reason):
    with pytest.raises(ConvergenceError, match=reason) as failure:
        solve(f, a, b, **({"xtol": xtol} if solve is bisect else {}))
    assert a <= failure.value.solution.root <= b


@bracketed
@pytest.mark.parametrize(
    ("f", "a", "b", "options", "message"),
    [
        (lambda x: x + 1, 0, 1, {}, "sign"),
        (lambda x: 1e-200 * (x + 1), 0, 1, {}, "sign"),
        (np.exp, -2000, 1, {}, "sign"),
        (lambda x: 1 - expit(x), 0, 50, {}, "sign"),
        (lambda x: math.nan, 0, 1, {}, "NaN"),
        (np.sin, 0, math.inf, {}, "finite"),
        (np.sin, 1, 1, {}, "different"),
        (lambda x: [x, x], -1, 1, {}, "shape"),
        (lambda x: x + 1j, -1, 1, {}, "real"),
        (np.sin, -1, 1, {"ftol": -1}, "ftol"),
        (np.sin, -1, 1, {"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_brackets(solve, f, a, b, options, message):
    with pytest.raises(ValueError, match=message):
        solve(f, a, b, **options)


def test_bisection_halves_and_stops_when_asked():
    found = bisect(lambda x: x - 0.3, 0, 1, xtol=1e-3)
    assert list(found.history[:4]) == [0.5, 0.25, 0.375, 0.3125]
    assert found.iterations == 10
    assert abs(found.root - 0.3) <= 1e-3
    assert bisect(lambda x: x - 0.3, 0, 1, ftol=0.02).root == 0.3125
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.root = 0


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("f", "fprime", "x0", "root", "tolerance"),
    [
        (np.arctan, lambda x: 1 / (1 + x * x), 2, 0, 0),
        (lambda x: 1e-200 * (x * x - 2), lambda x: 2e-200 * x, 1, 2**0.5, 5e-16),
        (lambda x: x * x - 1e-40, lambda x: 2 * x, 1, 1e-20, 1e-35),
        (lambda x: x - 1e15, lambda x: 1, 0, 1e15, 0),
        (np.log, lambda x: 1 / x, 30, 1, 3e-16),
        (lambda x: x * x, lambda x: 2 * x, 1, 0, 0),
        (lambda x: x**3, lambda x: 3 * x * x, 0, 0, 0),
        (lambda x: (x * x - 2) ** 2, lambda x: 4 * x * (x * x - 2), 3, 2**0.5, 2e-15),
        (lambda x: x * x - 0.6 * x + 0.09, lambda x: 2 * x - 0.6, 1, 0.3, 2e-8),
        (lambda x: np.cos(x) - 1, lambda x: -np.sin(x), 1, 0, 5e-8),
    ],
)
def test_newton_roots(exact, f, fprime, x0, root, tolerance):
    found = newton(f, x0, fprime if exact else None)
    assert abs(found.root - root) <= tolerance
    assert (found.history[0], found.history[-1]) == (x0, found.root)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("x0", [-800, -3, 0.5, 1, 2])
@pytest.mark.parametrize(
    ("f", "fprime"),
    [
        (lambda x: x**4 - 2 * x**2 + 3, lambda x: 4 * x**3 - 4 * x),
        (lambda x: 1e-200 * (x * x + 1), lambda x: 2e-200 * x),
        (lambda x: x * x + 1e-40, lambda x: 2 * x),
        (lambda x: (x - 0.3) ** 2 + 1e-20, lambda x: 2 * (x - 0.3)),
        (lambda x: abs(x - 0.3) + 1e-12, lambda x: np.sign(x - 0.3)),
        (lambda x: x + (1 if x > 0.3 else -1), lambda x: 1),
        (lambda x: 1 / (x - 0.3), lambda x: -1 / (x - 0.3) ** 2),
        (np.exp, np.exp),
        (lambda x: 1 - expit(x), lambda x: -expit(x) * expit(-x)),
    ],
)
def test_newton_invents_no_root(exact, x0, f, fprime):
    with pytest.raises(ConvergenceError) as failure:
        newton(f, x0, fprime if exact else None)
    assert isinstance(failure.value.solution, Root)


def test_newton_converges_quadratically():
    errors = newton(lambda x: x * x - 2, 2, lambda x: 2 * x).history[:5] - 2**0.5
    assert (errors[1:] < errors[:-1] ** 2 / 2).all()


def test_limit_on_iterations_and_ftol():
    with pytest.raises(ConvergenceError, match="3 iterations") as failure:
        newton(lambda x: x * x - 2, 100, max_iter=3)
    assert failure.value.solution.iterations == 3
    assert newton(lambda x: x * x - 2, 2, lambda x: 2 * x, ftol=0.3).root == 1.5


def test_bracket_rescues_a_cycle_and_a_wrong_derivative():
    for fprime in (lambda x: 3 * x * x - 2), (lambda x: -1), (lambda x: 0):
        found = newton(lambda x: x**3 - 2 * x + 2, 0, fprime, bracket=(-3, 1))
        assert found.root == pytest.approx(-1.7692923542386314, rel=1e-15)


@pytest.mark.parametrize("budget", [0.05, 1, 4, 9])
def test_bracketed_secant_is_frugal(budget):
    calls = []

    def excess(lam):
        calls.append(lam)
        return np.maximum(np.array([0.3, 1, 2, 3, 5]) - lam, 0).sum() / (1 + lam) - budget

    root = newton(excess, 2.5, bracket=(0, 5), ftol=1e-10).root
    assert len(calls) == len(set(calls)) <= 10
    assert all(0 <= lam <= 5 for lam in calls)
    assert abs(excess(root)) <= 1e-10


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_logit_score_equations(exact, unit):
    score, jacobian = score_equations(unit * np.arange(1, 9), [0, 0, 1, 0, 1, 0, 1, 1])
    found = newton(score, [0, 0], jacobian if exact else None)
    assert found.root * [1, unit] == pytest.approx([-2.673380, 0.594084], abs=1e-6)
    assert found.history.shape == (found.iterations + 1, 2)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3, 5, 6, 7], [0, 0, 0, 1, 1, 1]),
        ([0] * 7 + [1] * 4, [0] * 4 + [1] * 7),
        ([1, 2, 3, 3, 3, 4, 5], [0, 0, 0, 1, 1, 1, 1]),
    ],
)
def test_separated_score_equations_have_no_root(exact, x, y):
    score, jacobian = score_equations(x, y)
    with pytest.raises(ConvergenceError):
        newton(score, [0, 0], jacobian if exact else None)


def test_system_with_a_double_root_and_mixed_units():
    found = newton(lambda v: [v[0] ** 2, 1e-100 * (v[1] ** 2 - 2)], [1, 1])
    assert found.root == pytest.approx([0, 2**0.5], abs=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: newton(np.sin, math.nan), "finite"),
        (lambda: newton(np.sin, [[1.0]]), "vector"),
        (lambda: newton(np.sin, "1"), "real"),
        (lambda: newton(np.log, -1), "not finite"),
        (lambda: newton(np.sum, [1, 2]), "shape"),
        (lambda: newton(np.sin, [1, 2], np.cos), "fprime"),
        (lambda: newton(np.sin, [1, 2], bracket=(0, 3)), "scalar"),
        (lambda: newton(np.sin, 5, bracket=(-1, 1)), "outside"),
    ],
)
def test_bad_newton_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
