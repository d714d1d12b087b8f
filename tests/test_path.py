import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import convclf as cc
from convclf.solvers.path import lambda_grid, penalty_at, solve_path

L = cc.losses


def simulate(loss, n_rows=80, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    latent = X[:, 0] - X[:, 1] + 0.5 * X[:, 2] + rng.logistic(size=n_rows)
    X = X * rng.uniform(0.5, 3, n_columns) + rng.normal(0, 2, n_columns)
    if type(loss) is L.Squared:
        return X, 7 * latent + 3
    many = isinstance(loss, L.Multinomial | L.Ordinal | L.Discriminant)
    return X, np.digitize(latent, [-1, 1] if many else [0.3])


def at(problem, lam):
    return problem.with_penalty(penalty_at(problem.penalty, lam))


def assert_matches_single_fits(problem, path, every=1):
    assert all(c.holds and c.tolerance == 1e-6 for c in path.certificates)
    for k in range(len(path.lams) - 1, -1, -every):
        single = at(problem, path.lams[k])
        best = single.solve().objective
        assert path.objectives[k] == pytest.approx(best, rel=1e-6, abs=1e-12)
        reached = single.objective(path.coefs[k], path.intercepts[k])
        assert reached == pytest.approx(path.objectives[k], rel=1e-9, abs=1e-12)


LOSSES = [
    L.Logistic(),
    L.Probit(),
    L.Squared(),
    L.Multinomial(),
    L.Multinomial(reference=1),
    L.Ordinal(),
    L.Discriminant(),
    L.SquaredHinge(),
    L.Hinge(),
]
GROUPS = [0, 0, 1, 1, 2, 2]
PENALTIES = [
    cc.Lasso(),
    cc.Ridge(),
    cc.ElasticNet(0.3, 0.4, weights={0: 0, 3: 2}),
    cc.Bridge(q=1.5),
    cc.GroupLasso(groups=GROUPS),
    cc.GroupLasso(0.2, GROUPS) + cc.Lasso(0.1),
]


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_every_loss_and_penalty(loss, penalty):
    problem = cc.Problem(*simulate(loss), loss, penalty, standardize=True)
    path = solve_path(problem, n_lams=4)
    assert path.coefs.shape == (4, *problem.statement.coef_shape)
    assert_matches_single_fits(problem, path, every=2)


@pytest.mark.parametrize("penalty", [PENALTIES[k] for k in (0, 2, 4, 5)], ids=repr)
@pytest.mark.parametrize("loss", LOSSES[:7], ids=repr)
def test_the_grid_starts_at_the_exact_largest_lambda(loss, penalty):
    X, y = simulate(loss, seed=1)
    weights = np.arange(len(y)) % 3
    problem = cc.Problem(X, y, loss, penalty, sample_weight=weights)
    top = lambda_grid(problem)[0]
    path = solve_path(problem, [top, top * (1 - 1e-3)], tol=1e-12)
    assert not path.coefs[0][1:].any()
    assert path.n_nonzero[1] > path.n_nonzero[0]


@pytest.mark.parametrize("bounds", [{"upper": 0}, {"lower": 0}, {"lower": {1: 0.1, 0: -1}}])
def test_the_largest_lambda_knows_of_offsets_and_bounds(bounds):
    X, y = simulate(L.Logistic())
    offset = np.sin(np.arange(len(y)))
    problem = cc.Problem(X, y, L.Logistic(), cc.Lasso(), [cc.Bounds(**bounds)], offset=offset)
    top = lambda_grid(problem)[0]
    far, exact, below = (at(problem, top * t).solve().coef for t in (100, 1 + 1e-9, 0.999))
    assert (exact == far).all() and (below != far).any()
    assert_matches_single_fits(problem, solve_path(problem, n_lams=6))


def test_the_largest_lambda_of_the_hinge():
    problem = cc.Problem(*simulate(L.Hinge()), L.Hinge(), cc.Lasso())
    top = lambda_grid(problem)[0]
    assert solve_path(problem, [top, 0.99 * top]).n_nonzero.astype(bool).tolist() == [False, True]


def test_known_small_case():
    X, y = np.arange(1.0, 9)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
    problem = cc.Problem(X, y, L.Logistic(), cc.Lasso(0.3))
    assert lambda_grid(problem, 3) == pytest.approx([0.625, 0.00625, 0.0000625], rel=1e-9)
    path = solve_path(problem, [0.1, 0.7, 0, 0.1], tol=1e-13)
    assert path.lams.tolist() == [0.1, 0.7, 0, 0.1] and path.coefs[1, 0] == 0
    assert path.coefs[:, 0] == pytest.approx([0.461974, 0, 0.594084, 0.461974], abs=1e-6)
    assert path.intercepts == pytest.approx([-2.078882, 0, -2.673380, -2.078882], abs=2e-6)
    assert problem.penalty.lam == 0.3


def test_a_sum_keeps_its_proportions():
    X, y = simulate(L.Logistic())
    summed = solve_path(cc.Problem(X, y, L.Logistic(), cc.Lasso(0.1) + cc.Ridge(0.3)), [0.01])
    net = cc.Problem(X, y, L.Logistic(), cc.ElasticNet(0.04, 0.25)).solve()
    assert summed.objectives[0] == pytest.approx(net.objective, rel=1e-6)


@pytest.mark.parametrize("constraint", [cc.Budget(0.5, 2), cc.Linear(np.ones((1, 6)), 1, 1)])
def test_constraints(constraint):
    problem = cc.Problem(*simulate(L.Logistic()), L.Logistic(), cc.Lasso(), [constraint])
    assert_matches_single_fits(problem, solve_path(problem, n_lams=3))


def test_a_concave_bridge_is_local_and_starts_empty():
    problem = cc.Problem(*simulate(L.Logistic()), L.Logistic(), cc.Bridge(q=0.5))
    path = solve_path(problem, n_lams=5)
    assert path.status == "local" and all(c.holds for c in path.certificates)
    assert path.n_nonzero[0] == 0 and path.n_nonzero[-1] >= 4


@pytest.mark.parametrize("lams", [None, [0.1]])
def test_separation_by_a_free_column(lams):
    X = pd.DataFrame({"x": [1, 2, 3, 5, 6, 7], "noise": [1, -1, 0.5, 0.2, -2, 1]})
    problem = cc.Problem(X, [0, 0, 0, 1, 1, 1], L.Logistic(), cc.Lasso(weights={"x": 0}))
    with pytest.raises(cc.SeparationError, match="'x'"):
        solve_path(problem, lams)


def test_separable_data_reach_the_last_lambda_but_not_zero():
    problem = cc.Problem(
        [[1], [2], [3], [5], [6], [7]], [0, 0, 0, 1, 1, 1], L.Logistic(), cc.Lasso()
    )
    path = solve_path(problem, n_lams=20, ratio=1e-9)
    assert_matches_single_fits(problem, path, every=5)
    with pytest.raises(cc.SeparationError):
        solve_path(problem, [0.1, 0])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("loss", [L.Logistic(), L.Multinomial(), L.Ordinal()], ids=repr)
def test_scores(loss, convert):
    X, y = simulate(loss)
    problem = cc.Problem(convert(X), y, loss, cc.Lasso())
    for path in solve_path(problem, n_lams=3, ratio=0.3), solve_path(problem, [100.0]):
        scores = path.scores(convert(X))
        for k, coef in enumerate(path.coefs):
            linear = (X @ coef)[:, None] if isinstance(loss, L.Ordinal) else X @ coef
            assert scores[k] == pytest.approx(linear + path.intercepts[k])


@pytest.mark.parametrize(
    ("penalty", "options", "message"),
    [
        (None, {}, "varies the penalty's lam"),
        (cc.Lasso(0) + cc.Ridge(1), {}, "whose lam is 0"),
        (cc.Lasso(weights=0), {}, "Pass lams"),
        (cc.Lasso(), {"lams": [0.1, -1]}, "Each of lams"),
        (cc.Lasso(), {"lams": [np.nan]}, "Each of lams"),
        (cc.Lasso(), {"lams": []}, "list of numbers"),
        (cc.Lasso(), {"n_lams": 0}, "n_lams"),
        (cc.Lasso(), {"ratio": 1.5}, "ratio"),
        (cc.Lasso(), {"solver": "newton"}, "cannot take"),
    ],
)
def test_bad_requests(penalty, options, message):
    with pytest.raises(ValueError, match=message):
        solve_path(cc.Problem(*simulate(L.Logistic()), L.Logistic(), penalty), **options)


def test_an_unreachable_tolerance_names_its_lambda():
    problem = cc.Problem(*simulate(L.Logistic()), L.Logistic(), cc.Lasso())
    with pytest.raises(cc.ConvergenceError, match=r"At lambda = 0\.01"):
        solve_path(problem, [0.01], tol=1e-200, solver="prox-newton")


def test_scores_read_the_frame_that_the_problem_did():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((60, 3)), columns=["x", "base", "y"])
    frame["kind"] = rng.choice(["a", "b", "c"], 60)
    model = cc.LeastSquares(cc.Ridge(0.1), formula="y ~ center(x) * kind + offset(base)")
    path, new = model.problem(frame).path([0.1], tol=1e-14), frame.iloc[:5, ::-1]
    assert path.scores(new)[0] == pytest.approx(model.fit(frame).predict(new))
    with pytest.raises(ValueError, match="pass offset="):
        path.scores(new.drop(columns="base"))


@pytest.mark.parametrize("penalty", [cc.Lasso, cc.Ridge])
@pytest.mark.parametrize("lam", [1e-8, 1e-10, 1e-12, 1e-14])
def test_raw_powers_are_never_falsely_certified(penalty, lam):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, 300)
    y = 2 * np.sin(9 * x) + rng.standard_normal(300)
    problem = cc.Problem(x[:, None] ** np.arange(1, 11), y, L.Squared(), penalty(lam))
    try:
        path = problem.path([lam], solver="prox-newton")
    except cc.ConvergenceError:
        assert lam < 1e-8
    else:
        assert problem.certify(path.coefs[0], path.intercepts[0]) < 2e-6


@pytest.mark.parametrize("seed", [1, 6, 9])
def test_a_hessian_that_rounding_makes_indefinite_does_not_end_the_fit(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 2, 300)
    y = 2 * np.sin(9 * x) + rng.standard_normal(300)
    problem = cc.Problem(x[:, None] ** np.arange(1, 11), y, L.Squared(), cc.Lasso())
    assert problem.path([1e-8], solver="prox-newton").certificates[0].holds
