"""Which of the user's columns a fit leaves out, and how each depends on those that it keeps."""

from math import prod

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from ..arrays import Array, Matrix, smallest_eigenvalue
from ..columns import Columns
from .blocks import Scaling
from .compression import storage_error
from .design import Design
from .null_space import DOUBLE_PRECISION, NullSpace
from .rank import (
    COLLINEAR,
    WELL_CONDITIONED,
    Admitted,
    Basis,
    Root,
    admit_in_order,
    root_if_collinear,
)
from .single_precision import SINGLE_EPSILON, SinglePrecision

# With more columns than rows, dependencies beyond this many give way to a few random combinations.
MOST_WIDE_DEPENDENCIES, PROBES = 1000, 8


def find_dependencies(
    design: Design, values: Matrix, scaling: Scaling, shares: Array, columns: Columns, centred: bool
) -> tuple[Basis, NullSpace | None]:
    """`design` is `values` seen through `scaling`, which gives it unit columns."""
    rounding, count = storage_error(values, scaling), len(scaling.kept)
    if (root := root_if_collinear(design, shares, rounding, centred)) is None:
        return Basis(np.ones(count, dtype=bool), None), None
    single = SinglePrecision(values, scaling)
    order = np.argsort(-_fineness(columns)[scaling.kept], kind="stable")
    admitted = admit_in_order(root, order, rounding, single.explains)
    basis = admitted.basis(count)
    if not len(aliased := np.flatnonzero(~basis.independent)):
        return basis, None
    return basis, _null_space(root, admitted, aliased, single, rounding)


def without_single_rounding(root: Array, values: Matrix, scaling: Scaling) -> Array:
    """A square root of the unit columns' Gram matrix, with each dependency that holds but for
    single precision made exact. It is for methods that keep every column."""
    count = root.shape[1]
    if not 1 < count <= len(root) or smallest_eigenvalue(root.T @ root) > WELL_CONDITIONED:
        return root
    admitted = admit_in_order(
        Root(lambda index: root[:, index], root.dot, len(root), count),
        np.arange(count),
        storage_error(values, scaling),
        SinglePrecision(values, scaling).explains,
    )
    exact = root.copy()
    for position in np.setdiff1d(np.arange(count), admitted.positions):
        earlier = admitted.axes[: np.searchsorted(admitted.positions, position)]
        exact[:, position] = (earlier @ root[:, position]) @ earlier
    return exact


def _fineness(columns: Columns) -> Array:
    """For a factor's columns, the cells of the finest term of factors that holds it; otherwise 0.

    Admitting the finest first leaves out a variable that factors span, and none of their levels.
    """
    if (encoding := columns.encoding) is None:
        return np.zeros(columns.count)
    sources = [frozenset(part.source for part in term.parts) for term in encoding.terms]
    cells = [prod(len(encoding.levels[each] or ()) for each in own) for own in sources]
    interactions = [pair for pair in zip(sources, cells, strict=True) if len(pair[0]) > 1]
    fineness = [
        count and max([count, *(finer for other, finer in interactions if own < other)])
        for own, count in zip(sources, cells, strict=True)
    ]
    return np.repeat(np.array(fineness, dtype=float), [term.width for term in encoding.terms])


def _null_space(
    root: Root, admitted: Admitted, aliased: Array, single: SinglePrecision, rounding: Array
) -> NullSpace:
    scaling, triangle, count = single.scaling, admitted.triangle, len(rounding)
    if count > root.height and len(aliased) > MOST_WIDE_DEPENDENCIES:
        vectors, owners = np.zeros((count, PROBES)), np.full(PROBES, -1)
        vectors[aliased] = np.random.default_rng(0).uniform(1, 2, (len(aliased), PROBES))
        targets = root.dot(vectors)
    else:
        vectors, owners = 1.0 * (np.arange(count)[:, None] == aliased), scaling.kept[aliased]
        targets = root.columns(aliased)
    loadings = admitted.axes @ targets
    lengths = np.linalg.norm(targets - admitted.axes.T @ loadings, axis=0)
    coef = solve_triangular(triangle, loadings)

    sizes = single.sizes @ vectors + single.sizes[admitted.positions] @ np.abs(coef)
    noise = DOUBLE_PRECISION + 4 * np.finfo(float).eps * sizes
    is_coarse = lengths > COLLINEAR + noise
    noise += 4 * lengths
    # A change of length e in the columns moves a coefficient by at most e times this.
    gains = np.linalg.norm(solve_triangular(triangle, np.eye(len(triangle))), axis=1)
    errors = np.minimum(np.outer(gains, noise), 1e-2 * np.abs(coef).max(axis=0))
    is_used = np.abs(coef) > errors
    moved = np.linalg.norm(triangle @ np.where(is_used, 0.0, coef), axis=0)
    coef *= is_used
    for k in np.flatnonzero(moved > noise):  # the noise in nearly collinear columns had cancelled
        part = triangle[:, is_used[:, k]]
        coef[is_used[:, k], k] = np.linalg.lstsq(part, loadings[:, k], rcond=0)[0]
    lengths += np.linalg.norm(triangle @ coef - loadings, axis=0)

    def in_user_units(unit: Array) -> Matrix:
        columns, rows = unit.T.nonzero()
        starts = np.searchsorted(columns, np.arange(len(owners) + 1))
        entries = unit[rows, columns] / scaling.scale[rows], scaling.kept[rows], starts
        return sparse.csc_array(entries, (single.values.shape[1], len(owners)))

    margins = np.zeros_like(vectors)
    vectors[admitted.positions], margins[admitted.positions] = -coef, errors * is_used
    stored = float((rounding / single.sizes).max())
    return NullSpace(
        owners,
        in_user_units(vectors),
        in_user_units(margins),
        -(scaling.center / scaling.scale) @ vectors,
        1e-8 + 30 * lengths,
        np.where(is_coarse, 4 * max(stored, SINGLE_EPSILON), DOUBLE_PRECISION),
    )
