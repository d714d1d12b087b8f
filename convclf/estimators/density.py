"""Bayes' rule over any density estimator that follows scikit-learn's conventions.

A copy of the estimator is fitted to each class, on its own thread. scikit-learn's Gaussian
`KernelDensity` is evaluated by `KernelSum`, because its tree loses small densities to rounding.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.utils.validation import has_fit_parameter

from ..aliasing import warn_of_aliased
from ..arrays import Array, Matrix
from ..columns import listing
from ..design import Scaling
from ..inputs import Inputs
from ..losses import Loss
from ..observations import Observations
from ..threads import map_shares
from .bayes_rule import BayesRule
from .class_moments import labels_of, weights_within_classes
from .kernel_density import KernelSum
from .mixture import fit_density

MOST_COPIED_ENTRIES = 50_000_000
MOST_COVARIANCE_COLUMNS = 10_000


class DensityClassifier(BayesRule):
    """Bayes' rule, with a copy of `density` fitted to each class and kept in `densities_`.

    `GaussianMixture` gives mixture discriminant analysis and `KernelDensity` the nonparametric
    kind. A bandwidth or a `reg_covar` depends on the columns' units, unless they are standardised.

    Parameters
    ----------
    density : estimator or dict
        It has `fit` and `score_samples`. A dict gives one for each label.
    priors : dict or sequence, optional
        By label, or in the order of `classes_`. By default the classes' shares of the weight.
    standardize : bool, default=False
        Whether the densities see columns of mean 0 and deviation 1.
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
    _scorers: list[Any]
    _by_class = "priors_", "densities_", "_scorers"

    def __init__(
        self,
        density: Any,
        priors: Any = None,
        *,
        standardize: bool = False,
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.density = density
        self.priors = priors
        self.standardize = standardize
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def _observe(self, X: Any, y: Any, sample_weight: Any) -> Observations:
        # With a column for every level, a density that measures distance treats levels alike.
        inputs = Inputs.gather(X, y, sample_weight, formula=self.formula, missing=self.missing)
        return Observations.read(self._reading(inputs), None, Loss(), shrinks=lambda term: True)

    def _fit_densities(self, data: Observations, counts: Array) -> dict[str, Any]:
        _refuse_sparse(data.values)
        (codes, classes), (mean, deviation) = labels_of(data), data.moments
        templates, scaling = self._templates(classes), None
        _check_covariances(templates, data.columns.count)
        if self.standardize:
            if not len(kept := np.flatnonzero(deviation)):
                raise ValueError("Every column of X is constant, so there is nothing to fit.")
            warn_of_aliased(data.columns, np.flatnonzero(deviation == 0), "constant")
            scaling = Scaling(False, kept, mean[kept], deviation[kept])
        every_weight = weights_within_classes(data, counts)

        def fit_class(code: int) -> tuple[Any, Any]:
            own = np.flatnonzero(codes == code)
            rows, weights = data.values[own], every_weight[own]
            rows = rows if scaling is None else scaling.apply(rows)
            try:
                density = _fit_counting_rows(clone(templates[code]), rows, weights)
            except ValueError as error:
                raise ValueError(
                    f"{type(templates[code]).__name__} could not be fitted to the {len(rows):,} "
                    f"sample(s) of class {listing(classes[[code]])}. {error}"
                ) from error
            if _is_gaussian_kernel(density):
                return density, KernelSum(rows, weights, density.bandwidth_)
            return density, density

        densities, scorers = zip(*_each(fit_class, range(len(classes))), strict=True)
        return {"densities_": list(densities), "_scorers": list(scorers), "_scaling": scaling}

    def _templates(self, classes: Array) -> list[Any]:
        by_label = self.density
        if not isinstance(by_label, Mapping):
            by_label = dict.fromkeys(classes.tolist(), self.density)
        if lacking := [label for label in classes.tolist() if label not in by_label]:
            raise ValueError(f"density has no entry for {listing(lacking)}. Give one a class.")
        for density in by_label.values():
            if isinstance(density, type) or not hasattr(density, "score_samples"):
                raise ValueError(
                    "density must be an estimator with fit and score_samples, such as "
                    f"GaussianMixture(2) or KernelDensity(), but it is {density!r}."
                )
        return [by_label[label] for label in classes.tolist()]

    def _log_densities(self, values: Matrix) -> Array:
        _refuse_sparse(values)
        rows = values if self._scaling is None else self._scaling.apply(values)
        scores = _each(lambda scorer: scorer.score_samples(rows), self._scorers)
        return np.array(scores, dtype=np.float64).T


def _refuse_sparse(values: Matrix) -> None:
    if sparse.issparse(values):
        raise ValueError(
            "DensityClassifier does not take sparse X, because densities need dense rows. Pass "
            "X.toarray() if that fits in memory, or use Logit or LDA with a penalty."
        )


def _check_covariances(templates: list[Any], n_columns: int) -> None:
    mixtures = [t for t in templates if isinstance(t, GaussianMixture | BayesianGaussianMixture)]
    is_square = any(mixture.covariance_type in ("full", "tied") for mixture in mixtures)
    if is_square and n_columns > MOST_COVARIANCE_COLUMNS:
        raise ValueError(
            f"The mixture would need covariances of {n_columns:,} x {n_columns:,}, and the limit "
            f"is {MOST_COVARIANCE_COLUMNS:,} columns. Give it covariance_type='diag', or use "
            "QDA(shrinkage=0.1)."
        )


def _each(work: Any, items: Sequence[Any]) -> list[Any]:
    shares = map_shares(lambda share: [work(item) for item in share], items)
    return [result for share in shares for result in share]


def _fit_counting_rows(density: Any, rows: Array, weights: Array) -> Any:
    """Copies come first: they suit every estimator, and a rule of thumb then counts them."""
    if (weights == 1).all():
        fit_density(density, rows)
    elif not (weights % 1).any() and weights.sum() * rows.shape[1] <= MOST_COPIED_ENTRIES:
        fit_density(density, rows.repeat(weights.astype(np.intp), axis=0))
    elif has_fit_parameter(density, "sample_weight"):
        density.fit(rows, sample_weight=weights)
    else:
        raise ValueError(
            "It takes no sample_weight, so rows are copied instead. Give whole-number weights "
            f"that make at most {MOST_COPIED_ENTRIES:,} entries, or use KernelDensity."
        )
    return density


def _is_gaussian_kernel(density: Any) -> bool:
    is_kernel = type(density) is KernelDensity
    return is_kernel and (density.kernel, density.metric) == ("gaussian", "euclidean")
