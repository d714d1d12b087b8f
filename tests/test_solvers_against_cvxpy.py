"""Every solver against `to_cvxpy()`, which shares none of the solvers' scaling or derivatives."""

import cvxpy as cp
import numpy as np
import pytest
from samples import simulate
from scipy import optimize, sparse

import convclf as cc
from convclf import losses
from convclf.solvers.barrier import Barrier
from convclf.solvers.dispatch import OWN_SOLVERS, adapt

X, SCORE, NOISY = simulate()
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(X))
RESPONSES = {
    "Logistic": NOISY > 0,
    "Squared": 10 * NOISY + 100,
    "Hinge": NOISY > 0,
    "SquaredHinge": NOISY > 0,
    "HardMargin": SCORE > 0,
    "Discriminant": np.digitize(NOISY, [-1, 1]),
    "Multinomial": np.digitize(NOISY, [-1, 1]),
    "Ordinal": np.digitize(NOISY, [-1, 0, 1]),
    "Indicator": np.digitize(NOISY, [-1, 1]),
}
PENALTIES = {
    "none": None,
    "ridge": cc.Ridge(0.05),
    "lasso": cc.Lasso(0.03),
    "weighted net": cc.ElasticNet(0.05, 0.5, weights=[0, 1, 2, 1, 1, 1]),
    "bridge 1.5": cc.Bridge(0.05, 1.5),
    "bridge 3": cc.Bridge(0.05, 3),
    "sum": cc.Lasso(0.01) + cc.Bridge(0.02, 1.2),
    "groups": cc.GroupLasso(0.04, [0, 0, 1, 1, 2, 2]) + cc.Lasso(0.005),
}
CONSTRAINTS = {
    "bounds": cc.Bounds([-50, -50, -50, 0.02, -50, -50], [50, 50, 50, 50, 0, 50]),
    "l1 budget": cc.Budget(0.6, 1, weights=[0, 0, 0, 1, 1, 1]),
    "l2 budget": cc.Budget(0.001, 2, weights=[0, 0, 0, 1, 1, 1]),
    "linear": cc.Linear([[0, 0, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]], [0.1, -np.inf], [0.1, -0.05]),
    "function": lambda b: [cp.norm_inf(b[3:] - 0.1) <= 0.05],
}


def oracle(problem):
    program = problem.to_cvxpy()
    program.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return program.value


def assert_solvers_match(problem, solvers=(*OWN_SOLVERS, "cvxpy:CLARABEL")):
    expected, n_solved = oracle(problem), 0
    for solver in solvers:
        if isinstance(solver, str) or not adapt(solver, problem.scaled).refusal(problem.scaled):
            solution = problem.solve(solver)
            assert solution.status == "optimal"
            assert solution.objective == pytest.approx(expected, rel=2e-8), solution.solver
            recomputed = problem.objective(solution.coef, solution.intercept)
            assert recomputed == pytest.approx(solution.objective, rel=1e-9)
            n_solved += 1
    assert n_solved


pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", RESPONSES)
def test_losses_and_penalties(loss, penalty):
    arguments = X, RESPONSES[loss], getattr(losses, loss)(), PENALTIES[penalty]
    if (loss, penalty) == ("HardMargin", "none"):
        with pytest.raises(ValueError, match="Add a penalty"):
            cc.Problem(*arguments)
    else:
        standardize = len(penalty) % 2 == 0
        assert_solvers_match(cc.Problem(*arguments, sample_weight=WEIGHTS, standardize=standardize))


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("loss", RESPONSES)
def test_constraints(loss, constraint, penalty):
    loss, y = getattr(losses, loss)(), RESPONSES[loss]
    assert_solvers_match(cc.Problem(X, y, loss, PENALTIES[penalty], [CONSTRAINTS[constraint]]))


@pytest.mark.parametrize("loss", ["Logistic", "Squared", "Hinge", "SquaredHinge", "Multinomial"])
@pytest.mark.parametrize("intercept", [True, False])
def test_offsets_and_intercepts(loss, intercept):
    shape = (len(X), 3) if loss == "Multinomial" else len(X)
    offset = np.random.default_rng(2).normal(1, 1, shape)
    loss, y = getattr(losses, loss)(), RESPONSES[loss]
    assert_solvers_match(cc.Problem(X, y, loss, cc.Ridge(0.02), intercept=intercept, offset=offset))


@pytest.mark.parametrize("back_end", ["SCS", "OSQP", "HIGHS"])
@pytest.mark.parametrize("loss", ["Squared", "Hinge"])
def test_other_back_ends_give_exact_zeros(loss, back_end):
    problem = cc.Problem(
        X, RESPONSES[loss], getattr(losses, loss)(), cc.ElasticNet(0.2 if loss == "Hinge" else 4)
    )
    native, theirs = problem.solve(), problem.solve(f"cvxpy:{back_end}")
    assert theirs.objective == pytest.approx(native.objective, rel=1e-8)
    assert 0 < np.count_nonzero(native.coef) < 6
    np.testing.assert_array_equal(theirs.coef == 0, native.coef == 0)


@pytest.mark.parametrize("penalty", [cc.Ridge(0.3), cc.ElasticNet(0.2, 0.7)], ids=repr)
@pytest.mark.parametrize("loss", [name for name in RESPONSES if name != "Indicator"])
def test_wide(loss, penalty):
    wide, score, noisy = simulate(3, 24, 220)
    y = {"Squared": noisy}.get(loss, score > 0 if RESPONSES[loss].max() == 1 else np.arange(24) % 3)
    problem = cc.Problem(wide, y, getattr(losses, loss)(), penalty, standardize=True)
    assert_solvers_match(problem, OWN_SOLVERS[:4])


@pytest.mark.parametrize("loss", RESPONSES)
@pytest.mark.parametrize("layout", ["sparse", "dense", "float32"])
def test_blocked_passes_equal_the_copied_design(loss, layout, monkeypatch):
    values = np.where(np.abs(X) > 1.5, X, 0).astype(np.float32).astype(float)
    values[:, 0] = (4 * X[:, 0]).round() / 4 + (0 if layout == "float32" else 1.7e9)
    values[:, 1:3] = (10 * X[:, 1:3]).round()
    y = values[:, 1] > values[:, 2] if loss == "HardMargin" else RESPONSES[loss]
    arguments = y, getattr(losses, loss)(), cc.ElasticNet(0.03)
    expected = cc.Problem(values, *arguments, sample_weight=WEIGHTS, standardize=True).solve()
    monkeypatch.setattr("convclf.design.design.COPIED_ENTRIES", 0)
    monkeypatch.setattr("convclf.design.design.FEWEST_ROWS", 1)
    monkeypatch.setattr("convclf.design.design.BLOCK_ENTRIES", 150)
    given = {"sparse": sparse.csc_array, "dense": np.asfortranarray, "float32": np.float32}[layout]
    problem = cc.Problem(given(values), *arguments, sample_weight=WEIGHTS, standardize=True)
    np.testing.assert_allclose(problem.solve().coef, expected.coef, atol=1e-6)
    assert problem.solve("cvxpy").objective == pytest.approx(expected.objective, rel=1e-7)


@pytest.mark.parametrize("loss", ["Hinge", "HardMargin", "Logistic", "Ordinal", "Multinomial"])
def test_tall_sorted_data_with_a_rare_dummy(loss):
    """The row samples that start tall fits miss the dummy, and must not show in the answer."""
    tall, score, noisy = simulate(4, 12_000, 3)
    y = {"HardMargin": score > 0, "Hinge": noisy > 0, "Logistic": noisy > 0}.get(
        loss, np.digitize(noisy, [-1, 1])
    )
    order = np.argsort(y, kind="stable")
    dummy = np.isin(np.arange(len(y)), [5, 6_001, 11_990])
    problem = cc.Problem(
        np.column_stack([tall[order], dummy]), y[order], getattr(losses, loss)(), cc.Ridge(1e-5)
    )
    solution = problem.solve()

    def objective(flat):
        coef, intercept = np.split(flat, [solution.coef.size])
        return problem.objective(coef.reshape(solution.coef.shape), intercept)

    if loss in ("Hinge", "HardMargin"):
        assert solution.objective == pytest.approx(oracle(problem), rel=1e-7)
    else:
        flat = np.append(solution.coef, solution.intercept)
        slopes = [
            (objective(flat + 1e-5 * e) - objective(flat - 1e-5 * e)) / 2e-5
            for e in np.eye(len(flat))
        ]
        assert np.abs(slopes).max() < 1e-7


@pytest.mark.parametrize("loss", [losses.Probit(), losses.Ordinal("probit")], ids=repr)
def test_probit_takes_general_constraints(loss):
    y = RESPONSES["Ordinal" if isinstance(loss, losses.Ordinal) else "Logistic"]
    problem = cc.Problem(X, y, loss, cc.Ridge(0.01), [cc.Linear(np.ones(6), 1, 1)])
    solution = problem.solve()
    expected = optimize.minimize(
        lambda flat: problem.objective(flat[:6], flat[6:]),
        np.append(np.full(6, 1 / 6), [0.0] if y.max() == 1 else [1, 0, -1]),
        constraints=[{"type": "eq", "fun": lambda flat: flat[:6].sum() - 1}],
        tol=1e-13,
    )
    assert solution.solver == "newton-cvxpy"
    np.testing.assert_allclose(solution.coef, expected.x[:6], atol=1e-5)
    with pytest.raises(ValueError, match=r"no exact conic form.*\n.*newton-cvxpy"):
        problem.solve("cvxpy:CLARABEL")


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("loss", ["Multinomial", "Ordinal", "HardMargin"])
def test_the_barrier_method(loss, constraint):
    arguments = X, RESPONSES[loss], getattr(losses, loss)(), PENALTIES["groups"]
    assert_solvers_match(cc.Problem(*arguments, [CONSTRAINTS[constraint]]), [Barrier()])
