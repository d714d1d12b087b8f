"""The dual point of cvxpy code, which lies in the duals of the cones that state it.

For b - A z in a cone K and y in its dual, the code's cost is at least any of its tangents c'z + k,
less y'(b - A z). Here z is the parameters and then the code's own variables. Those are free, so
c + A'y must vanish on them.
Clarabel proposes y from the solver's subgradient, and y is then put inside the dual cones here.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..caching import cached_property
from ..code_rows import ConicForm
from ..conic import solve_conic
from ..risks import HessianProduct, Minorant
from .multipliers import ON_LIMIT


class ConeMultipliers:
    """`cost` is the code's value at `params`, and `typical` the size of the objective."""

    def __init__(
        self, form: ConicForm, params: Array, subgradient: Array, cost: float, typical: float
    ) -> None:
        self.form, matrix, quadratic = form, form.matrix, form.quadratic
        point, radius = np.pad(params, (0, form.n_own)), 1 + abs(params).max()
        # One proximal step from `params` has a dual point whose gradient is near the subgradient.
        linear = form.prices + quadratic @ point - np.pad(subgradient, (0, form.n_own))
        self.typical = unit = max(abs(linear).max(), 1e-6 * typical / radius)
        stiffness = np.full(len(params), 1e-2 * max(abs(subgradient).max() / unit, 1e-4))
        proximal = sparse.diags_array(np.pad(stiffness, (0, form.n_own)))
        limits = (form.limits - matrix @ point) / radius
        model = proximal + radius / unit * quadratic, linear / unit
        moves, duals = solve_conic(*model, matrix, limits, form.dims)
        point[len(params) :] = radius * moves[len(params) :]
        self.values, self.slacks = into_dual_cones(form, unit * duals), form.limits - matrix @ point
        self.start, self.n_taken, slopes = self.values, 0, form.prices + quadratic @ point
        self.excess = cost - (point @ (form.prices + slopes) / 2 + form.constant)
        gap = abs(self.excess + self.values @ self.slacks)
        self.minorant = Minorant(gap, slopes + matrix.T @ self.values)
        # The own variables' equations pass the largest sum's rounding on to all the others.
        sizes = abs(matrix).T @ abs(self.values) + abs(slopes)
        self.term_size = sizes.max() * (sizes > 0)

    @cached_property
    def _metric(self) -> tuple[Array, Matrix, Array]:
        """(a, V, s): y moves by diag(a) + V diag(s) V' times the change in the rows.

        It may grow or shrink along itself, turn along the cone's surface, and move towards that as
        far as it has room. Each is weighted by room over slack, as on a central path.
        """
        form, values, slacks = self.form, self.start, self.slacks
        weights = abs(values) / (abs(slacks) + ON_LIMIT)
        weights[: form.dims.zero] += 1e-3 * self.typical / ON_LIMIT
        n_plain = form.dims.zero + form.dims.nonneg
        directions, strengths = [np.zeros((n_plain, 0))], [np.zeros(0)]
        for kind, rows, shape in _curved_cones(form):
            dual, slack = values[rows], slacks[rows]
            length = np.linalg.norm(dual) + 1e-300
            weights[rows] = weight = length / (np.linalg.norm(slack) + ON_LIMIT)
            normals, room = _normals(kind, dual / length, shape)
            directions.append(np.column_stack([dual / length, normals]))
            radial = length / (abs(dual @ slack) / length + ON_LIMIT)
            strengths.append(np.append(radial, weight * (np.clip(room, 0.0, 1.0) - 1)))
        return weights, sparse.csr_array(sparse.block_diag(directions)), np.concatenate(strengths)

    def _response(self, step: Array) -> Array:
        weights, directions, strengths = self._metric
        moves = self.form.matrix @ step
        return weights * moves + directions @ (strengths * (moves @ directions))

    def _moved(self, steps: Sequence[Array]) -> Array:
        values = self.start
        for step in steps[self.n_taken :]:
            values = into_dual_cones(self.form, values + self._response(step))
        return values

    def after(self, steps: Sequence[Array]) -> Self:
        later = copy(self)
        later.start, later.n_taken = self._moved(steps), len(steps)
        vars(later).pop("_metric", None)
        return later

    def tilt(self, steps: Sequence[Array]) -> Minorant:
        values = self._moved(steps)
        bend: Any = sum(self.form.quadratic @ step for step in steps)
        gap = abs(self.excess + values @ self.slacks + sum(steps) @ bend / 2)
        return Minorant(gap, self.form.matrix.T @ (values - self.values) + bend)

    def hessian(self, mask: Array) -> Array:
        weights, directions, strengths = self._metric
        matrix = self.form.matrix[:, mask]
        along = directions.T @ matrix
        gram = matrix.T @ matrix.multiply(weights[:, None]) + self.form.quadratic[mask][:, mask]
        return np.asarray((gram + along.T @ along.multiply(strengths[:, None])).toarray())

    def hessian_product(self) -> HessianProduct:
        (weights, directions, strengths), (matrix, _, quadratic, *_) = self._metric, self.form
        diagonal = weights @ matrix.power(2) + strengths @ (directions.T @ matrix).power(2)
        return HessianProduct(
            lambda step: matrix.T @ self._response(step) + quadratic @ step,
            abs(diagonal) + quadratic.diagonal(),
        )


def _curved_cones(form: ConicForm) -> Iterator[tuple[str, slice, Any]]:
    """Each cone's kind, rows, and side or exponents. A second-order cone is a power cone."""
    dims = form.dims
    kinds = [("power", [1.0])] * len(dims.soc) + [("semidefinite", side) for side in dims.psd]
    kinds += [("exponential", None)] * dims.exp
    kinds += [("power", [a, 1 - a]) for a in dims.p3d] + [("power", each) for each in dims.pnd]
    start = dims.zero + dims.nonneg
    for (kind, shape), size in zip(kinds, form.sizes[start:], strict=True):
        yield kind, slice(start, start + size), shape
        start += size


def into_dual_cones(form: ConicForm, values: Array) -> Array:
    """A point of the dual cones, which is `values` if that is one."""
    values, dims = np.nan_to_num(values), form.dims
    plain = slice(dims.zero, dims.zero + dims.nonneg)
    values[plain] = np.maximum(values[plain], 0.0)
    for kind, rows, shape in _curved_cones(form):
        dual = values[rows]
        if kind == "power":  # prod (u_i / a_i)^a_i >= |w|
            count = len(shape)
            dual[:count] = np.maximum(dual[:count], 0.0)
            reach, length = np.prod((dual[:count] / shape) ** shape), np.linalg.norm(dual[count:])
            dual[count:] *= reach / length if length > reach else 1.0
        elif kind == "exponential":  # u < 0 < w and v >= u - u log(-u / w)
            dual[0], dual[2] = min(dual[0], -1e-300), max(dual[2], 1e-300)
            dual[1] = max(dual[1], dual[0] * (1 - np.log(-dual[0]) + np.log(dual[2])))
        else:
            levels, vectors = np.linalg.eigh(_unpacked(dual, shape))
            dual -= _packed((vectors * np.minimum(levels, 0.0)) @ vectors.T)
    return values


def _normals(kind: str, dual: Array, shape: Any) -> tuple[Array, Array]:
    """Orthonormal directions across the dual cone's surface, and the distance to it along each."""
    if kind == "semidefinite":
        levels, vectors = np.linalg.eigh(_unpacked(dual, shape))
        first, second = np.tril_indices(shape)
        pairs = (np.outer(vectors[:, i], vectors[:, j]) for i, j in zip(first, second, strict=True))
        sums = np.array([_packed(each + each.T) for each in pairs]).T
        return sums / np.linalg.norm(sums, axis=0), (levels[first] + levels[second]) / 2
    if kind == "power":
        sides, rest = dual[: len(shape)] + 1e-100, dual[len(shape) :]
        reach, length = np.prod((sides / shape) ** shape), np.linalg.norm(rest) + 1e-100
        normal, room = np.append(reach * np.divide(shape, sides), -rest / length), reach - length
    else:
        ratio = (1e-100 - dual[0]) / (dual[2] + 1e-100)
        normal, room = np.array([np.log(ratio), 1, ratio]), dual[1] - dual[0] * (1 - np.log(ratio))
    size = np.linalg.norm(normal) + 1e-300
    return (normal / size)[:, None], np.array([room / size])


def _packed(matrix: Array) -> Array:
    """Clarabel's layout: the upper triangle by columns, off the diagonal times root 2."""
    first, second = np.tril_indices(len(matrix))
    return matrix[first, second] * np.where(first == second, 1.0, 2.0**0.5)


def _unpacked(values: Array, side: int) -> Array:
    matrix, (first, second) = np.zeros((side, side)), np.tril_indices(side)
    entries = values / np.where(first == second, 1.0, 2.0**0.5)
    matrix[first, second] = matrix[second, first] = entries
    return matrix
