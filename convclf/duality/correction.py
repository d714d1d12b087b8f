"""The search for a dual point with a small gap.

The multipliers at a candidate leave a residual r in the optimality conditions. Moving them as
Newton's step d = -H^-1 r would move the parameters cancels it, at a gap of about r' H^-1 r / 2.
Each way of finding d here is dearer than the last, and the search ends at the first that suffices.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, add_diagonal, any_of, cholesky, largest_size, solve_factored
from ..terms import Terms
from .lagrangian import ROUNDING, Lagrangian
from .multipliers import Slopes, Zeros
from .penalty import radial_residual

Solve = Callable[[Array], Array]
Solver = Callable[[Lagrangian, Array, Array], Solve]  # from a mask and the penalty's curvature

MOST_ROUNDS, MOST_PRODUCTS = 12, 500
# Up to the first size a Hessian is formed at once, and up to the second if products fall short.
CHEAP_FACTOR, LARGEST_FACTOR = 1500, 5000
# A sample's Hessian costs less than a pass over all the rows up to this size.
CHEAP_SAMPLE = 200


class Route(NamedTuple):
    """Which multipliers move, for which parameters, and how Newton's equations are solved."""

    lagrangian: Lagrangian
    mask: Array
    solver: Solver
    is_complete: bool  # so that a large gap by this route is the candidate's own


def least_gap(lagrangian: Lagrangian, enough: float, useless: float) -> float:
    """The smallest gap found, by a search that stops at `enough`, or gives up at `useless`."""
    slackness = lagrangian.minorant.gap + lagrangian.unspent
    best = lagrangian.gap(lagrangian.minorant)
    if best <= enough or not largest_size(lagrangian.minorant.gradient) < np.inf:
        return best
    for route in _routes(lagrangian, enough):
        search = _Search(route.lagrangian, enough, useless)
        search.follow(route.mask, route.solver, route.is_complete)
        if route.is_complete and search.best == np.inf:
            search.rescue()
        best = min(best, search.best)
        is_hopeless = slackness > enough and (best < 4 * slackness or route.is_complete)
        if best <= enough or (search.is_over and route.is_complete) or is_hopeless:
            break
    return best


def _routes(lagrangian: Lagrangian, enough: float) -> Iterator[Route]:
    risk, terms, params = lagrangian.risk, lagrangian.terms, lagrangian.params
    moving = terms.is_smooth_at(params)
    if not terms.is_smooth:
        moving = moving | (lagrangian.residual != 0)
    if not any_of(moving):
        return
    own = params[: risk.size]
    is_known = risk.loss.smooth and risk.known_hessian(own) is not None

    # Far along a separating direction the rows have no curvature left to correct them by.
    if len(lagrangian.parts) > 1 and risk.loss.smooth and risk.loss.is_nonnegative:
        value, others = risk.evaluate(own).value, lagrangian.parts[1:]
        if value < enough and len(params) <= CHEAP_FACTOR:
            rest = replace(lagrangian, parts=[Zeros(value, risk.size), *others])
            yield Route(rest, moving, _by_factor, False)
    # On tall data the multipliers of a sample of the rows can take the whole correction.
    sampled = None
    if risk.loss.smooth and risk.sample is not None:
        parts = [Slopes(risk, own, risk.sample), *lagrangian.parts[1:]]
        sampled = replace(lagrangian, parts=parts)
    # A ridge takes up any residual, so perhaps only the other parameters need a correction.
    uncurved = moving & ~terms.curved if terms.powers and not is_known else moving
    is_mostly_curved = np.count_nonzero(uncurved) < np.count_nonzero(moving) / 4
    if is_mostly_curved and any_of(uncurved):
        solver = _by_factor if _side(lagrangian, uncurved) <= CHEAP_FACTOR else _by_products
        yield Route(sampled or lagrangian, uncurved, solver, False)
    size = _side(lagrangian, moving)
    largest = CHEAP_SAMPLE if is_known and risk.design.is_local else CHEAP_FACTOR
    if sampled is not None and size <= largest:
        yield Route(sampled, moving, _by_factor, False)
    # Under a ridge a few products are enough.
    cheap = CHEAP_FACTOR // 5 if is_mostly_curved else CHEAP_FACTOR
    if is_known or size <= cheap:
        yield Route(lagrangian, moving, _by_factor, True)
    else:
        yield Route(lagrangian, moving, _by_products, True)
    if size <= LARGEST_FACTOR:
        yield Route(lagrangian, moving, partial(_by_products, preconditioned=True), True)


def _side(lagrangian: Lagrangian, mask: Array) -> int:
    """A Hessian is formed for all the scores of a column, and away from memory for all in use."""
    risk, params = lagrangian.risk, lagrangian.params
    if risk.n_scores == 1 and risk.design.is_local:
        return int(np.count_nonzero(mask))
    used = (mask if risk.design.is_local else mask | (params != 0))[: risk.size]
    return len(risk.columns_of(used)) * risk.n_scores + len(params) - risk.size


class _Search:
    """Corrections of one dual point, each of what the last has left.

    It `is_over` once the gap is enough, or about the true excess, or too large to be of use.
    """

    def __init__(self, lagrangian: Lagrangian, enough: float, useless: float) -> None:
        self.lagrangian, self.enough, self.useless = lagrangian, enough, useless
        self.first, self.residual = lagrangian, lagrangian.residual
        terms, params = lagrangian.terms, lagrangian.params
        self.curvature = terms.curvature(params, lagrangian.minorant.gradient)
        self.steps: list[Array] = []
        self.best, self.is_over = np.inf, False

    def follow(self, mask: Array, solver: Solver, is_thorough: bool) -> None:
        terms, params = self.lagrangian.terms, self.lagrangian.params
        solve, size, is_fresh = solver(self.lagrangian, mask, self.curvature), np.inf, False
        for number in range(MOST_ROUNDS):
            if (gradient := self._correct(mask, solve)) is None:
                return
            if number == 0:
                inner = _inside(terms, params, self.enough)
                sides = _off_kinks(terms, params, self.residual, mask)
                floor = 0.0 if is_thorough else ROUNDING * np.max(self.lagrangian.term_size)
            # A parameter that the correction pulls off its zero or its bound joins in.
            residual = terms.residual(params, gradient)
            if is_thorough and any_of(joining := (residual != 0) & ~(mask | terms.curved)):
                mask, sides = mask | joining, _off_kinks(terms, sides, residual, joining)
                solve, size = solver(self.lagrangian, mask, self.curvature), np.inf
            self.residual = radial_residual(inner, sides, gradient)
            size, earlier = largest_size(self.residual[mask]), size
            if floor < size < earlier / 2:
                is_fresh = False
            elif is_fresh or not is_thorough or self.lagrangian.places is None:
                return
            else:  # some multipliers have met the edges of their cones, and can move no further
                self.lagrangian, is_fresh = self.lagrangian.after(self.steps), True
                solve = solver(self.lagrangian, mask, self.curvature)

    def _correct(self, mask: Array, solve: Solve) -> Array | None:
        """The gradient after one more step, with the powers' response, unless it is over."""
        lagrangian = self.lagrangian
        self.steps.append(np.zeros(len(mask)))
        self.steps[-1][mask] = solve(-self.residual[mask])
        minorant, step = lagrangian.tilted(self.steps), sum(self.steps[1:], self.steps[0])
        bend = self.curvature * step
        gap = lagrangian.gap(minorant, bend)
        self.best = min(self.best, gap)
        if not minorant.gap < self.useless:
            self.lagrangian, self.steps, self.is_over = self.first, [], True
            self.residual = self.first.residual
            return None
        if gap <= self.enough or gap <= 2 * (minorant.gap + lagrangian.unspent) + step.dot(bend):
            self.is_over = True
            return None
        return minorant.gradient + bend

    def rescue(self) -> None:
        """A singular Hessian may leave some residual everywhere. Only the free parameters must be
        rid of it, since the others' gradients can be shrunk."""
        free, was_over = _free(self.lagrangian), self.is_over
        if 0 < np.count_nonzero(free) < min(len(free), CHEAP_FACTOR):
            self.follow(free, _by_factor, False)
        self.is_over = was_over


def _inside(terms: Terms, params: Array, enough: float) -> Terms:
    """The penalty with its kinks weakened as far as a quarter of `enough` pays for. A gradient that
    aims for these has room to miss, which a singular Hessian or a curved boundary needs."""
    kinks = Terms(terms.size, {1.0: terms.l1}, None, terms.group, terms.group_scale)
    kept = max(1 - enough / (4 * kinks.value(params) + 1e-300), 1e-100)
    scale = None if terms.group_scale is None else kept * terms.group_scale
    return replace(terms, powers={**terms.powers, 1.0: kept * terms.l1}, group_scale=scale)


def _off_kinks(terms: Terms, params: Array, residual: Array, mask: Array) -> Array:
    """Moved by the least float down the residual, so that each keeps to one side of its kink."""
    is_held = mask & ~terms.is_smooth_at(params) & (residual != 0)
    return np.where(is_held, np.nextafter(params, np.copysign(np.inf, -residual)), params)


def _by_factor(lagrangian: Lagrangian, mask: Array, curvature: Array) -> Solve:
    terms, matrix = lagrangian.terms, lagrangian.hessian(mask)
    if terms.powers:
        matrix = add_diagonal(matrix, curvature[mask])
    if terms.group is not None:
        matrix = matrix + terms.group_hessian(lagrangian.params, mask)(np.eye(len(matrix)))
    return partial(solve_factored, cholesky(matrix))


def _by_products(
    lagrangian: Lagrangian, mask: Array, curvature: Array, preconditioned: bool = False
) -> Solve:
    """Conjugate gradients. Products keep the faint curvature between collinear columns that a
    formed Hessian rounds away, so they also refine the answer of its factor."""
    from scipy.sparse.linalg import LinearOperator, cg

    terms, product = lagrangian.terms, lagrangian.hessian_product()
    groups = None if terms.group is None else terms.group_hessian(lagrangian.params, mask)
    spread, extra = np.zeros(len(mask)), curvature[mask]
    diagonal = product.diagonal()[mask] + extra + 1e-100

    def times(vector: Array) -> Array:
        spread[mask] = vector
        result = (product @ spread)[mask] + extra * vector
        return result if groups is None else result + groups(vector)

    operator: Any = partial(LinearOperator, (len(extra),) * 2, dtype=float)
    if preconditioned:
        inverse = operator(_by_factor(lagrangian, mask, curvature))
        return lambda right: cg(operator(times), right, M=inverse, rtol=1e-6, maxiter=30)[0]
    # Free parameters may keep no residual, and the rest often need only a little less of it.
    free, accuracies = _free(lagrangian) & mask, chain([3e-2], repeat(1e-4))
    is_few = 0 < _side(lagrangian, free) <= CHEAP_FACTOR
    on_free = _by_factor(lagrangian, free, curvature) if is_few else None

    def solve(right: Array) -> Array:
        limits = {"rtol": next(accuracies), "maxiter": MOST_PRODUCTS}
        step = cg(operator(times), right, M=operator(lambda v: v / diagonal), **limits)[0]
        if on_free is not None:
            step[free[mask]] += on_free((right - times(step))[free[mask]])
        return step

    return solve


def _free(lagrangian: Lagrangian) -> Array:
    """The parameters on which any gradient makes the gap infinite, and shrinking cannot help."""
    terms = lagrangian.terms
    free = ~terms.penalised & np.isinf(terms.limits).any(axis=0)
    return free & terms.is_smooth_at(lagrangian.params)
