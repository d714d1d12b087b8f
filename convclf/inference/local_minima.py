"""A search for the other local minima of Firth's objective, from seeded random starts.

The determinant of the information is a sum over sets of rows, and each set can have a minimum of
its own, at which its rows lie near the boundary. That takes rows whose scores are poorly known:
where a logit's scores all have a variance below 2, the objective is convex.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, smallest_eigenvalue
from ..design import Block
from ..risks import FirthRisk, Point
from ..solvers.subspace import minimise_over
from .covariance import inverse_root

# On small separated samples, about one start in three reaches a lower minimum that exists.
STARTS, STARTS_A_MINIMUM, MOST_STARTS = 12, 12, 96
FEWEST_STARTS, MOST_WORK = 4, 1e7  # the second is starts times the multiplications of a pass
SAME_DEVIANCE = 1e-5


def _is_locally_convex(risk: FirthRisk, root: Array) -> bool:
    """`root` is a square root of the parameters' covariance."""

    def work(block: Block) -> tuple[list[float]]:
        return ([np.square(block.dot(root)).sum(axis=1).max()],)

    (variances,) = risk.design.reduce(work, width=root.shape[1])
    most_information = risk.loss.derivatives(np.ones(1), np.zeros(1)).slope[0] ** 2
    return bool(max(variances) * most_information < 0.5)


def local_minima(
    risk: FirthRisk, known: Point, free: Array, hints: Sequence[Array] = ()
) -> list[Point]:
    """Over `known.params` plus the span of `free`, lowest first. `known` is one of them, and
    `hints` are further starts."""
    if not free.size:
        return [known]
    params, count, found = known.params, risk.count, [known]
    information = risk.plain.hessian(params)
    basis = free @ inverse_root(free.T @ information @ free)

    def descend(move: Array) -> None:
        # Newton's method crawls from where the information has vanished.
        for _ in range(40):
            if smallest_eigenvalue(basis.T @ risk.plain.hessian(params + move) @ basis) > 1e-7:
                break
            move = 0.7 * move
        # One short run, which is worth finishing only if it has already done better.
        point, certificate, _ = minimise_over(risk, params + move, basis, slack=np.inf)
        if not certificate.holds:
            if not point.value < min(each.value for each in found):
                return
            point = minimise_over(risk, point.params, basis, slack=1e-8 / count).point
        if all(2 * count * abs(point.value - each.value) > SAME_DEVIANCE for each in found):
            found.append(point)

    for hint in hints:
        descend(hint - params)
    if not _is_locally_convex(risk, root := basis / count**0.5):
        # Lower minima mostly lie further out, where fewer rows are near the boundary.
        outward, random = count * params @ information @ root, np.random.default_rng(0)
        outward /= max(1.0, np.linalg.norm(outward) / 6)  # both are in standard errors
        for number in range(int(np.clip(MOST_WORK / risk.pass_cost, FEWEST_STARTS, MOST_STARTS))):
            if number >= STARTS + STARTS_A_MINIMUM * len(found):
                break
            descend(root @ (random.uniform(0, 4) * outward + random.normal(0, 2.5, len(outward))))
    return sorted(found, key=lambda point: point.value)
