"""What is solved is what was declared: after changes, with users' code, and in subclasses."""

from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.base import clone

import convclf as cc
from convclf.losses.base import Derivatives

L = cc.losses
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)) * [1, 1, 1, 10]
Y = (X @ [1.4, -2.0, 0.4, 0.05] + RNG.logistic(size=300) > 0).astype(int)


def logit(*declared, **options):
    return cc.Problem(X, Y, L.Logistic(), *declared, **options)


def by_hand(extra):
    """`extra(b)` gives a cost and constraints."""
    b, b0 = cp.Variable(4), cp.Variable()
    cost, constraints = extra(b)
    loss = cp.mean(cp.logistic(-cp.multiply(2 * Y - 1, X @ b + b0)))
    return cp.Problem(cp.Minimize(loss + cost), constraints).solve("CLARABEL")


def doubled_in_place(values):
    values *= 2


CHANGES = {
    "a field": lambda p: setattr(p.penalty.left, "lam", 0.1),
    "set_params": lambda p: p.penalty.set_params(right__lam=1.0),
    "another penalty": lambda p: setattr(p, "penalty", cc.Bridge(0.1)),
    "no penalty": lambda p: setattr(p, "penalty", None),
    "weights in place": lambda p: doubled_in_place(p.penalty.left.weights),
    "a bound": lambda p: setattr(p.constraints[0], "upper", 0.1),
    "a limit in place": lambda p: doubled_in_place(p.constraints[1].lower),
    "a row in place": lambda p: doubled_in_place(p.constraints[1].A),
    "a budget": lambda p: setattr(p.constraints[2], "s", 0.5),
    "no constraints": lambda p: setattr(p, "constraints", []),
    "standardize": lambda p: setattr(p, "standardize", True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_followed(change):
    limits = [cc.Bounds(upper=1), cc.Linear(np.ones(4), np.array([0.2])), cc.Budget(9)]
    problem = logit(cc.Lasso(0.01, np.ones(4)) + cc.Ridge(0.01), limits)
    before = problem.solve()
    CHANGES[change](problem)
    fresh = logit(problem.penalty, problem.constraints, standardize=problem.standardize)
    assert str(problem) == str(fresh)
    expected = fresh.solve().objective
    assert expected != pytest.approx(before.objective, rel=1e-5)
    assert problem.solve().objective == pytest.approx(expected)


def test_every_method_follows_a_change():
    def changed():
        problem = logit(cc.Lasso(0.01))
        problem.solve()
        problem.penalty.lam = 0.1
        return problem

    right = logit(cc.Lasso(0.1)).solve()
    assert changed().objective(right.coef, right.intercept) == pytest.approx(right.objective)
    assert changed().certify(right.coef, right.intercept).holds
    assert changed().to_cvxpy().solve("CLARABEL") == pytest.approx(right.objective)
    assert cc.compare_solvers(changed(), ["prox-newton"]).objective[0] == right.objective


def test_a_changed_loss_is_refused():
    problem = cc.Problem(X, np.digitize(X[:, 0] + RNG.normal(size=300), [-1, 1]), L.Ordinal())
    problem.loss.link = "probit"
    with pytest.raises(ValueError, match="State a new Problem"):
        problem.solve()


@dataclass
class Coded(cc.Penalty):
    function: object
    standardized: bool = False

    def expression(self, coef):
        return self.function(coef)


def test_parameters_are_followed_and_stay_parameters_in_cvxpy():
    limit, lam = cp.Parameter(value=0.5), cp.Parameter(nonneg=True, value=0.01)
    problem = logit(Coded(lambda b: lam * cp.norm1(b)), [lambda b: [b[0] <= limit]])
    problem.solve()
    program = problem.to_cvxpy()
    limit.value, lam.value = 0.1, 0.05
    expected = by_hand(lambda b: (0.05 * cp.norm1(b), [b[0] <= 0.1]))
    assert problem.solve().objective == pytest.approx(expected)
    assert program.solve("CLARABEL") == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["auto", "barrier", "cvxpy"])
def test_shared_variables(solver):
    first, second = cp.Variable(), cp.Variable(nonneg=True)
    chain = [lambda b: b[0] <= first, lambda b: second <= b[2], lambda b: first <= second]
    expected = by_hand(lambda b: (0, [b[0] <= b[2], b[2] >= 0]))
    assert logit(None, chain).solve(solver).objective == pytest.approx(expected)
    assert first.value is None  # folds in other threads would otherwise share it
    # The penalty pays for a variable that a constraint defines.
    problem = logit(Coded(lambda b: 0.1 * first), [lambda b: cp.abs(b) <= first])
    expected = by_hand(lambda b: (0.1 * cp.norm_inf(b), []))
    assert problem.solve(solver).objective == pytest.approx(expected)


def test_a_penalty_with_a_variable_of_its_own():
    def envelope(b):
        u = cp.Variable(4)
        return 0.02 * (2 * cp.norm1(u) + cp.sum_squares(b - u))

    problem = logit(Coded(envelope))
    solution, expected = problem.solve(), by_hand(lambda b: (0.02 * cp.sum(cp.huber(b)), []))
    assert solution.objective == pytest.approx(expected)
    assert problem.objective(solution.coef, solution.intercept) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ((None, [lambda b: cp.FiniteSet(b, [0, 1])]), "Constraint 1 uses a finite set"),
        ((None, [cc.Budget(1), lambda b: b == cp.Variable(4, integer=True)]), "2 uses an integer"),
        ((None, [lambda b: b[0] <= cp.Parameter(name="cap")]), "'cap', which has no value"),
        ((None, [lambda b: cp.norm(b) >= 1]), "DCP"),
        ((None, [lambda b: None]), "not a cvxpy constraint"),
        ((Coded(lambda b: cp.norm1(b - cp.Variable(4, boolean=True))),), "penalty .* boolean"),
        ((Coded(lambda b: cp.Parameter(nonneg=True) * cp.norm1(b)),), "no value"),
        ((Coded(lambda b: -cp.norm1(b)),), "convex"),
        ((Coded(lambda b: 1.0),), "scalar"),
    ],
)
def test_code_that_states_no_convex_problem_is_refused(declared, words):
    with pytest.raises(ValueError, match=words):
        logit(*declared)


def test_a_users_penalty_says_which_coefficients_it_sees():
    last_month = np.array([1.0, -1.0, 0.0, 0.3])

    class Unsure(cc.Penalty):
        def expression(self, coef):
            return 1e4 * cp.sum_squares(coef - last_month)

    with pytest.raises(ValueError, match=r"Unsure must say.*standardized = True.*= False"):
        cc.Logit(Unsure(), standardize=True).fit(X, Y)
    assert logit(Unsure()).solve().coef == pytest.approx(last_month, abs=1e-3)
    for standardized, units in (False, 1.0), (True, X.std(axis=0)):
        model = cc.Logit(Coded(Unsure().expression, standardized), standardize=True).fit(X, Y)
        assert model.coef_[0] * units == pytest.approx(last_month, abs=1e-3)


def test_a_factor_keeps_every_level_under_a_users_penalty():
    frame = pd.DataFrame({"x": X[:, 0], "group": pd.cut(X[:, 1], 3, labels=list("abc"))})
    ours = cc.Logit(Coded(lambda b: 0.05 * cp.sum_squares(b)), standardize=False).fit(frame, Y)
    ridge = cc.Logit(cc.Ridge(0.1), standardize=False).fit(frame, Y)
    assert ours.coef_.shape == (1, 4) and ours.coef_ == pytest.approx(ridge.coef_, abs=1e-5)


def test_a_penaltys_subclass_is_solved_by_its_own_expression():
    class Shifted(cc.Ridge):
        def expression(self, coef):
            return self.lam * cp.sum_squares(coef - 1)

    class Mixin:
        expression = Shifted.expression

    class Mixed(Mixin, cc.Lasso):
        pass

    class WithTerms(cc.Ridge):
        def terms(self, columns):
            return super().terms(columns)

    class Child(WithTerms):
        expression = Shifted.expression

    expected = by_hand(lambda b: (0.1 * cp.sum_squares(b - 1), []))
    for kind in Shifted, Mixed, Child:
        assert logit(kind(0.1)).solve().objective == pytest.approx(expected)
    with pytest.raises(ValueError, match="Shifted must say"):
        logit(Shifted(0.1), standardize=True)


def test_a_clone_keeps_what_a_penalty_holds():
    class Towards(cc.Penalty):
        standardized = False

        def __init__(self, center=0.0):
            self.center = center

        def expression(self, coef):
            return 1e3 * cp.sum_squares(coef - self.center)

    assert clone(cc.Logit(Towards(0.5))).fit(X, Y).coef_ == pytest.approx(0.5, abs=0.01)


def test_a_search_keeps_variables_shared():
    def within(b, size):
        return cp.abs(b) <= size

    def capped(b, size):
        return size <= 0.05

    size = cp.Variable()
    model = cc.Logit(cc.Ridge(), [partial(within, size=size), partial(capped, size=size)])
    search = cc.CrossValidated(model, {"penalty__lam": [0.01, 0.001]}, cv=2).fit(X, Y)
    assert np.abs(search.best_estimator_.coef_).max() == pytest.approx(0.05)


def test_a_path_of_a_frozen_penalty_with_a_parameter():
    @dataclass(frozen=True)
    class Frozen(cc.Penalty):
        lam: object

        def expression(self, coef):
            return self.lam * cp.norm1(coef)

    path = logit(Frozen(cp.Parameter(nonneg=True, value=2.0)) + cc.Ridge(1.0)).path([0.02])
    expected = logit(cc.Lasso(0.02) + cc.Ridge(0.01)).solve().objective
    assert path.objectives[0] == pytest.approx(expected)


def test_a_penaltys_lam_may_be_a_parameter_beside_a_factor():
    @dataclass
    class Scaled(cc.Penalty):
        lam: object

        def expression(self, coef):
            return self.lam * cp.sum_squares(coef) / 2

    frame = pd.DataFrame({"x": X[:, 0], "group": pd.cut(X[:, 1], 3, labels=list("abc"))})
    penalties = Scaled(cp.Parameter(nonneg=True, value=0.1)), cc.Ridge(0.1)
    ours, ridge = (cc.Problem(frame, Y, L.Logistic(), each).solve() for each in penalties)
    assert ours.objective == pytest.approx(ridge.objective)


def test_a_loss_is_tried_near_the_response_too():
    class Cauchy(L.Squared):
        def derivatives(self, target, scores):
            error = np.clip(scores - target, -5, 5)
            return Derivatives(
                np.log1p(error**2), 2 * error / (1 + error**2) * (abs(error) < 5), 1.0
            )

    with pytest.raises(TypeError, match="not those of a convex function"):
        cc.Problem(X, 1000 + X[:, 0], Cauchy())


def test_a_curvature_that_is_one_number():
    class Half(L.Squared):
        def derivatives(self, target, scores):
            return Derivatives((scores - target) ** 2 / 2, scores - target, 1.0)

    ours, squared = (
        cc.Problem(X, Y, loss, cc.Lasso()).path([0.01]) for loss in (Half(), L.Squared())
    )
    assert ours.objectives == pytest.approx(squared.objectives)


class Huber(L.Squared):
    def derivatives(self, target, scores):
        residual = scores - target
        value = np.where(abs(residual) < 1, residual**2 / 2, abs(residual) - 0.5)
        return Derivatives(value, np.clip(residual, -1, 1), 1.0 * (abs(residual) < 1))


class Costly(L.Logistic):
    """Mistakes on the later class cost three times as much."""

    def derivatives(self, target, scores):
        return Derivatives(*((2 + target) * d for d in super().derivatives(target, scores)[:3]))


class Shifted(L.SquaredHinge):
    def derivatives(self, target, scores):
        return super().derivatives(target, scores - target)


@pytest.mark.parametrize("penalty", [cc.Ridge(0.05), cc.Lasso(0.02)], ids=repr)
@pytest.mark.parametrize("loss", [Huber(), Costly(), Shifted()], ids=lambda x: type(x).__name__)
def test_a_subclass_is_solved_by_its_own_derivatives(loss, penalty):
    target = 30 * X[:, 0] + RNG.standard_t(2, 300) if isinstance(loss, Huber) else 2.0 * Y - 1
    problem, q = cc.Problem(X, target, loss, penalty), 2 if isinstance(penalty, cc.Ridge) else 1

    def objective(flat):
        """The coefficients are split into their positive and negative parts."""
        value, slope, *_ = loss.derivatives(target, X @ (flat[:4] - flat[4:8]) + flat[8])
        pull, own = slope @ X / 300, penalty.lam * flat[:8] ** (q - 1)
        return value.mean() + own @ flat[:8] / q, [*(np.r_[pull, -pull] + own), slope.mean()]

    limits = [(0, None)] * 8 + [(None, None)]
    best = optimize.minimize(objective, np.zeros(9), jac=True, bounds=limits, tol=1e-14).fun
    table = cc.compare_solvers(problem).query("status != 'refused'")
    assert len(table) > 1 and list(table.objective) == pytest.approx([best] * len(table))
    assert problem.path([penalty.lam]).objectives[0] == pytest.approx(best)
    assert type(loss).__name__ in str(problem) and not loss.has_conic_form


def test_firth_refuses_a_likelihood_that_it_does_not_know():
    with pytest.raises(ValueError, match="Firth"):
        cc.Problem(X, Y, Costly(), cc.Firth())


class OtherExpression(L.Logistic):
    def expression(self, target, scores, weights):
        return cp.max(cp.logistic(-cp.multiply(target, scores))), []


class OtherValue(L.Logistic):
    def value(self, target, scores):
        return np.exp(-target * scores)


class WrongSlope(L.BinaryLoss):
    def derivatives(self, target, scores):
        value = np.exp(-target * scores)
        return Derivatives(value, -2 * target * value, value)


class Sigmoid(L.BinaryLoss):
    def derivatives(self, target, scores):
        wrong = special.expit(-target * scores)
        return Derivatives(wrong, -target * wrong * (1 - wrong), wrong * (1 - wrong))


class Smoothed(L.Logistic):
    def derivatives(self, target, scores):
        own, other = (L.Logistic().derivatives(sign * target, scores)[:3] for sign in (1, -1))
        return Derivatives(*(0.9 * a + 0.1 * b for a, b in zip(own, other, strict=True)))


class Wider(L.Hinge):
    def value(self, target, scores):
        return np.maximum(2 - target * scores, 0)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (OtherExpression, "`expression` of OtherExpression disagrees"),
        (OtherValue, "`value` or `mean` of OtherValue disagrees"),
        (WrongSlope, "not those of a convex function"),
        (Sigmoid, "not those of a convex function"),
        (Smoothed, "Set is_likelihood = False"),
        (Wider, "kinks or several scores"),
    ],
)
def test_a_loss_at_odds_with_itself_is_caught_before_the_solve(loss, words):
    with pytest.raises(TypeError, match=words):
        cc.Problem(X, Y, loss(), cc.Ridge(0.01))
