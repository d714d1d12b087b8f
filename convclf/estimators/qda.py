"""Quadratic discriminant analysis: a Gaussian for each class, with its own covariance.

The Gaussians are fitted in coordinates chosen once for all classes: usually the user's own columns;
orthonormal mixtures of them, if they are nearly collinear; and with more columns than rows, a basis
for the rows. Off that basis every class has the same density, so no p x p matrix is needed.
"""

from typing import Any

import numpy as np
from scipy import linalg

from ..aliasing import warn_of_aliased
from ..arrays import Array, Matrix
from ..columns import listing
from ..design import Block, Design, Moments, Scaling
from ..design.dependencies import find_dependencies
from ..design.moments import without_rounding
from ..design.null_space import NullSpace
from ..design.remote import is_remote
from ..elsewhere import gather
from ..losses import Loss
from ..observations import Observations
from ..parameters import check_number
from .bayes_rule import BayesRule, check_counts
from .class_moments import class_moments, class_size, labels_of, overall_moments

MOST_COVARIANCE_ENTRIES = 50_000_000
# The share of a column's variance within a class that the earlier columns must leave unexplained.
SINGULAR = 1e-12


class QDA(BayesRule):
    """Gaussian classes. Class k's covariance S_k divides by N_k - 1, and the pooled S by N - K.

    The covariance in use is `(1 - shrinkage) * ((1 - pooling) * S_k + pooling * S) + shrinkage *
    diag(S)`, so `pooling=1` is LDA, and no setting depends on a column's units. `covariances_`
    holds it for the columns that are not `aliased_`; it is None with more columns than rows.

    Parameters
    ----------
    shrinkage : float, default=0.0
        From 0 to 1, towards the diagonal of the pooled covariance.
    priors : dict or sequence, optional
        By label, or in the order of `classes_`. By default the classes' shares of the weight.
    pooling : float, default=0.0
        From 0 to 1, towards the pooled covariance.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
    """

    _scaling: Scaling | None
    _basis: Array | None
    _centres: Array
    _whitening: Array
    _constants: Array
    _by_class = "priors_", "means_", "covariances_", "_centres", "_whitening", "_constants"

    def __init__(
        self,
        shrinkage: float = 0.0,
        priors: Any = None,
        *,
        pooling: float = 0.0,
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.pooling = pooling
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _observe(self, X: Any, y: Any, sample_weight: Any) -> Observations:
        # Shrinkage would favour a level that had no column.
        options: dict[str, Any] = {"formula": self.formula, "missing": self.missing}
        inputs = self._reading(gather(X, y, sample_weight, devices=False, **options))
        return Observations.read(
            inputs, None, Loss(), shrinks=lambda term: self.shrinkage != 0, vet=False
        )

    def _fit_densities(self, data: Observations, counts: Array) -> dict[str, Any]:
        shrinkage = check_number("shrinkage", self.shrinkage, 0, 1)
        pooling = check_number("pooling", self.pooling, 0, 1)
        check_counts(counts)
        _check_size(data, counts)
        is_tall = data.columns.count <= len(data.weights)
        means, scatter = class_moments(Design(data.values), data, full=is_tall)
        squares = scatter.diagonal(axis1=1, axis2=2) if is_tall else scatter
        moments = overall_moments(data, means, squares)
        scaling, null_space = _usable_columns(data, moments, drop_collinear=shrinkage == 0)
        kept, basis = scaling.kept, None
        aliased = np.setdiff1d(np.arange(data.columns.count), kept)
        warn_of_aliased(data.columns, aliased, null_space=null_space)

        is_wide = shrinkage > 0 and len(kept) > len(data.weights)
        is_plain = scaling.mixing is None and not len(aliased) and is_tall
        is_flat = without_rounding(squares / data.class_weights[:, None], means)[:, kept] == 0
        freedom = np.maximum(counts - 1, 0)
        # A column that is constant within every class is shrunk towards its whole variance.
        is_always_flat = is_flat.all(axis=0)
        within = squares.sum(axis=0)[kept] / freedom.sum()
        centres, target = means, np.where(is_always_flat, scaling.scale**2, within)
        if shrinkage == 0 and is_always_flat.any():
            raise _singular(data, 0, "constant", kept[is_always_flat.argmax()])
        if shrinkage == pooling == 0:
            for code in range(len(counts)):
                _check_class(data, code, counts[code], kept, is_flat[code])
        if not is_plain:
            if shrinkage > 0:
                scaling = Scaling(False, kept, scaling.center, np.sqrt(target))
            design = Design(data.values, scaling)
            if is_wide:
                basis = _row_basis(design)
                design = Design(design.dot(basis))
            centres, scatter = class_moments(design, data, full=True)
            target = np.ones(design.shape[1])

        pooled = scatter.sum(axis=0) / freedom.sum()
        covariances, whitening = np.empty_like(scatter), np.empty_like(scatter)
        for code in range(len(counts)):
            weight = data.class_weights[code] / counts[code]  # of its average observation
            own = scatter[code] / (weight * freedom[code]) if freedom[code] else pooled
            mixed = (1 - pooling) * own + pooling * pooled
            covariances[code] = (1 - shrinkage) * mixed + shrinkage * np.diag(target)
            factor, position = _factorise(covariances[code])
            if position is not None:
                culprit = None if is_wide else kept[position]
                raise _singular(data, code, "collinear with earlier columns", culprit)
            whitening[code] = linalg.solve_triangular(factor, np.eye(len(factor)))
        if not (is_plain or is_wide):
            covariances = _in_user_units(covariances, scaling)
        return {
            "means_": means,
            "covariances_": None if is_wide else covariances,
            "aliased_": data.columns.labels(aliased),
            "_scaling": None if is_plain else scaling,
            "_basis": basis,
            "_centres": centres,
            "_whitening": whitening,
            "_constants": np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1),
        }

    def _log_densities(self, values: Matrix) -> Array:
        def work(block: Block) -> Array:
            rows = block.toarray() if self._basis is None else block.dot(self._basis)
            distances = np.empty((len(self._centres), len(rows)))
            for code, centre in enumerate(self._centres):
                whitened = (rows - centre) @ self._whitening[code]
                np.einsum("ij,ij->i", whitened, whitened, out=distances[code])
            return self._constants - distances.T / 2

        return Design(values, self._scaling).map(work, width=2 * self._centres.shape[1])


def _check_size(data: Observations, counts: Array) -> None:
    side = min(data.values.shape)
    if len(counts) * side**2 > MOST_COVARIANCE_ENTRIES:
        raise ValueError(
            f"QDA would need {len(counts)} covariances of {side:,} x {side:,}, and the limit is "
            f"{MOST_COVARIANCE_ENTRIES:,} entries. Use fewer columns, or LDA with a penalty."
        )


def _usable_columns(
    data: Observations, moments: Moments, *, drop_collinear: bool
) -> tuple[Scaling, NullSpace | None]:
    mean, deviation = moments
    kept, mixing, null_space = np.flatnonzero(deviation), None, None
    if not len(kept):
        raise ValueError("Every column of X is constant, so there is nothing to fit.")
    if drop_collinear and len(kept) > 1:
        scaling = Scaling(False, kept, mean[kept], deviation[kept])
        (independent, mixing), null_space = find_dependencies(
            Design(data.values, scaling), data.values, scaling, data.shares, data.columns, True
        )
        kept = kept[independent]
    mixed = None if mixing is None else np.arange(len(kept))
    return Scaling(False, kept, mean[kept], deviation[kept], mixed, mixing), null_space


def _row_basis(design: Design) -> Array:
    """Orthonormal columns that span the centred rows."""
    if design.is_sparse:
        raise ValueError(
            "QDA with more columns than rows needs a dense basis as large as X, so it does not "
            "take sparse X. Pass X.toarray() if that fits in memory, or use LDA with a penalty."
        )
    return linalg.qr(design.toarray().T, mode="economic", check_finite=False)[0]


def _factorise(covariance: Array) -> tuple[Array, int | None]:
    """The upper Cholesky factor, and the first column that the earlier ones explain, if any."""
    factor, failed = linalg.lapack.dpotrf(covariance)
    pivots = factor.diagonal()[: failed - 1 if failed else None]
    explained = np.flatnonzero(pivots**2 <= SINGULAR * covariance.diagonal()[: len(pivots)])
    return factor, int(explained[0]) if len(explained) else failed - 1 if failed else None


def _check_class(data: Observations, code: int, count: float, kept: Array, is_flat: Array) -> None:
    """The causes of a singular covariance that are known without the risk of rounding."""
    if is_flat.any():
        raise _singular(data, code, "constant", kept[is_flat.argmax()])
    if count <= 1:
        raise ValueError(
            f"Class {listing(labels_of(data)[1][[code]])} has a total sample_weight of {count:g}, "
            "and a covariance needs more than 1. Set weight_type='sampling', or shrinkage above 0."
        )
    codes: Any = labels_of(data)[0]
    if is_remote(codes) and np.count_nonzero(codes.sampled() == code) > len(kept):
        return
    if (n_rows := class_size(data, code)) <= len(kept):
        raise _singular(data, code, "collinear with earlier columns", kept[n_rows - 1])


def _singular(data: Observations, code: int, fault: str, column: int | None) -> ValueError:
    classes = labels_of(data)[1]
    culprit = "a column" if column is None else data.columns.describe([column])
    return ValueError(
        f"The covariance of class {listing(classes[[code]])} is singular: {culprit} is {fault} "
        f"over that class's {class_size(data, code):,} sample(s). Raise the shrinkage, as "
        "in QDA(shrinkage=0.1), drop the column, or use LDA."
    )


def _in_user_units(covariances: Array, scaling: Scaling) -> Array:
    unmixing = np.diag(scaling.scale)
    if scaling.mixing is not None:
        unmixing = linalg.solve_triangular(scaling.mixing, unmixing)
    return unmixing.T @ covariances @ unmixing
