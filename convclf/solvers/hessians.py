"""Where Newton's method gets its curvature, and when it pays for a new one.

Rows are reached only through the risk's `evaluate`, `hessian_product` and `sample`.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array, add_diagonal, any_of
from ..risks import Curvature, Point, Risk
from ..scaled import ScaledProblem
from ..terms import Terms
from .prices import hessian_price


def sample_problem(problem: ScaledProblem) -> tuple[ScaledProblem, float]:
    """The problem on the risk's sample of rows, and the precision that its fit deserves."""
    sample, ridge = _ridged_sample(problem.risk)
    terms = problem.terms + Terms(sample.size, {2.0: np.full(sample.size, ridge)})
    # Its sampling error is about size / rows, and there is no use in going far below that.
    return replace(problem, risk=sample, terms=terms), sample.size * ridge


def _ridged_sample(risk: Risk) -> tuple[Risk, float]:
    """A fraction of one row's weight keeps its fit finite if it misses a rare dummy or class."""
    assert risk.sample is not None
    return risk.sample[0], 0.01 / risk.sample[0].design.shape[0]


class FreshHessians:
    """The exact Hessian at every point, which is best where it costs little.

    `curvature` belongs to the latest point, and `is_exact` says whether it is the true one there.
    """

    curvature: Curvature
    is_exact = True

    def __init__(self, problem: ScaledProblem, precision: float) -> None:
        self.problem, self.precision = problem, precision

    def begin(self, params: Array) -> Point:
        point = self.problem.risk.evaluate(params, hessian=True)
        self.move(point, point)
        return point

    def accuracy(self, previous: float) -> float:
        """For the next model, after a step of relative measure `previous`: Newton's own error."""
        return min(0.1, previous**0.25)

    def is_precise(self, measure: float, point: Point, magnitude: float) -> bool:
        return measure <= self.precision

    def wants_hessian(self, measure: float, previous: float) -> bool:
        """Whether to form one at the end of this step, in the same pass as the gradient."""
        return True

    def move(self, earlier: Point, later: Point) -> None:
        known = later.hessian
        self.curvature = self.problem.risk.hessian(later.params) if known is None else known


class KeptHessians(FreshHessians):
    """A dear Hessian is mended by BFGS for as long as it gives fast progress.

    On tall data the first is that of a sample of the rows.
    """

    n_secants = 0  # since the latest Hessian

    def __init__(self, problem: ScaledProblem, precision: float) -> None:
        super().__init__(problem, precision)
        price = hessian_price(problem.risk, every_step_factorises=True)
        # Far from the optimum a few secant steps still gain much for their arithmetic, but not
        # for a pass over tall data, or beside a Hessian that costs about one step.
        self.secants_pay = problem.risk.sample is None and price >= 1.25
        # A new Hessian is followed by a few steps of its own.
        self.patience = 1.5 * price + 4
        # An unrestricted fit needs its last Hessian for standard errors.
        terms = problem.terms
        self.ends_on_hessian = terms.bounds is None and not any_of(terms.penalised)

    def begin(self, params: Array) -> Point:
        point = self.problem.risk.evaluate(params, hessian=self.problem.risk.sample is None)
        self.is_exact = point.hessian is not None
        if point.hessian is not None:
            self.curvature = point.hessian
        else:
            sample, ridge = _ridged_sample(self.problem.risk)
            self.curvature = add_diagonal(sample.hessian(params), ridge)
        return point

    def is_precise(self, measure: float, point: Point, magnitude: float) -> bool:
        """One more digit is not worth a second last Hessian."""
        return measure <= self.precision * (10 if self.ends_on_hessian and self.is_exact else 1)

    def wants_hessian(self, measure: float, previous: float) -> bool:
        if self.is_exact:
            rate, is_slow = measure, measure > 1e-2 and not self.secants_pay
        elif self.secants_pay and measure > 1e-5 and self.n_secants < 3:
            return False
        else:
            rate = min(measure / previous, 1.0)
            is_slow = measure * rate**self.patience > self.precision
        is_last = 0 < measure * rate <= 5 * self.precision
        return is_slow or (self.ends_on_hessian and is_last)

    def move(self, earlier: Point, later: Point) -> None:
        self.is_exact = later.hessian is not None
        self.n_secants = 0 if self.is_exact else self.n_secants + 1
        if later.hessian is not None:
            self.curvature = later.hessian
            return
        step, change = later.params - earlier.params, later.gradient - earlier.gradient
        predicted = self.curvature @ step
        found, expected = step.dot(change), step.dot(predicted)
        if found > 1e-6 * expected > 0:
            # As a fit sharpens its curvature falls, and in other directions than the step's too.
            fall = (found / expected) ** 0.5 if found < 0.9 * expected else 1.0
            both = np.array([change, predicted])
            update = (both.T * [1 / found, -fall / expected]).dot(both)
            update += self.curvature if fall == 1 else fall * np.asarray(self.curvature)
            self.curvature = update


class HessianProducts(FreshHessians):
    """For a Hessian too large to form. Each digit of a model's minimiser then costs passes."""

    latest_accuracy = 1.0

    def begin(self, params: Array) -> Point:
        self.curvature = self.problem.risk.hessian_product(params)
        return self.problem.risk.evaluate(params)

    def accuracy(self, previous: float) -> float:
        expected = previous * max(self.latest_accuracy**2, previous)
        needed = 0.3 * np.sqrt(self.precision / (expected + 1e-300))
        self.latest_accuracy = min(0.3, max(previous**0.25, needed))
        return self.latest_accuracy

    def is_precise(self, measure: float, point: Point, magnitude: float) -> bool:
        """A model that is solved roughly can have a short step beside a large residual."""
        if measure > self.precision:
            return False
        terms, (params, _, gradient, _) = self.problem.terms, point
        squares = terms.residual(params, gradient) ** 2 / (2 * magnitude)
        # The duality gap charges for a residual at the penalty's curvature, where that has any.
        charged = np.where(terms.curved, squares, 0.0) / (
            terms.curvature(params, gradient) + 1e-300
        )
        others = np.where(terms.curved, 0.0, squares) / (self.curvature.diagonal() + 1e-300)
        return charged.sum() <= max(500 * self.precision, 1e-12) and others.sum() <= self.precision

    def wants_hessian(self, measure: float, previous: float) -> bool:
        return False

    def move(self, earlier: Point, later: Point) -> None:
        self.curvature = self.problem.risk.hessian_product(later.params)


def choose_hessians(problem: ScaledProblem, precision: float, dense: bool) -> FreshHessians:
    risk = problem.risk
    if not dense:
        return HessianProducts(problem, precision)
    is_dear = risk.pass_cost * risk.size > 1e6 or risk.sample is not None
    policy = KeptHessians if is_dear and not risk.loss.quadratic else FreshHessians
    return policy(problem, precision)
