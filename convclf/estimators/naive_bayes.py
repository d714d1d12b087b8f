"""Naive Bayes: within a class the columns are independent, and each has its own kind of density.

Every default is in proportion to the column that it serves, so no prediction depends on units.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..aliasing import warn_of_aliased
from ..arrays import Array, Matrix
from ..columns import Columns, counted, is_by_name, listing
from ..design import Block, Design, Scaling
from ..design.moments import without_rounding
from ..design.remote import is_remote, refuse_on_dask
from ..design.variables import BOOLEAN, recode
from ..elsewhere import gather
from ..losses import Loss
from ..observations import Observations
from ..parameters import check_number
from .bayes_rule import BayesRule, check_counts
from .class_moments import class_moments, labels_of, overall_moments, weights_within_classes
from .factor_codes import with_factor_codes
from .kernel_density import KernelSum, silverman_bandwidth

KINDS = "gaussian", "categorical", "kernel"
MOST_SPARSE_COLUMNS = 2000


class NaiveBayes(BayesRule):
    """Text, categorical and boolean columns are "categorical", and numbers are "gaussian".

    `kinds_` has the kind of each column in use. `means_` and `variances_` have a row for each class
    and a column for each Gaussian column; `tables_` and `bandwidths_` are dicts by column.

    Parameters
    ----------
    kinds : str, list or dict, optional
        "gaussian", "categorical" or "kernel": one for every numeric column, one for each column, or
        a dict by column.
    priors : dict or sequence, optional
        By label, or in the order of `classes_`. By default the classes' shares of the weight.
    smoothing : float, default=1.0
        Added to the count of each level in each class.
    bandwidth : float or dict, optional
        Of the kernel columns. By default Silverman's, for each class.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
    """

    means_: Array
    variances_: Array
    tables_: dict[Any, pd.DataFrame]
    _gaussian: Array
    _kernels: dict[Any, list[KernelSum]]
    _by_class = "priors_", "means_", "variances_", "tables_", "bandwidths_", "_kernels"

    def __init__(
        self,
        kinds: Any = None,
        priors: Any = None,
        *,
        smoothing: float = 1.0,
        bandwidth: Any = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.kinds = kinds
        self.priors = priors
        self.smoothing = smoothing
        self.bandwidth = bandwidth
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _observe(self, X: Any, y: Any, sample_weight: Any) -> Observations:
        inputs = self._reading(gather(X, y, sample_weight, devices=False, missing=self.missing))
        return Observations.read(with_factor_codes(inputs), None, Loss(), vet=False)

    def _fit_densities(self, data: Observations, counts: Array) -> dict[str, Any]:
        smoothing = check_number("smoothing", self.smoothing)
        columns, kinds = data.columns, _read_kinds(self.kinds, data)
        others = [name for name in kinds if kinds[name] != "gaussian"]
        if others and is_remote(data.values):
            what = f"NaiveBayes with the categorical or kernel {counted('column', others)}"
            refuse_on_dask(what, "Use Gaussian columns alone.")
        means, variances, deviation = _means_and_variances(data, counts, kinds)
        constant = np.flatnonzero(deviation == 0)
        warn_of_aliased(columns, constant, "constant")
        for name in columns.labels(constant):
            del kinds[name]
        names = {kind: [name for name in kinds if kinds[name] == kind] for kind in KINDS}
        if names["gaussian"] or names["kernel"]:
            check_counts(counts)
        gaussian, smooth = (
            np.array([columns.members[name][0] for name in names[kind]], dtype=np.intp)
            for kind in ("gaussian", "kernel")
        )
        deviations = np.sqrt(variances[:, smooth])
        weights = weights_within_classes(data, counts) if others else data.weights
        kernels = {
            name: _fit_kernels(data, weights, name, self._bandwidth_of(name, columns), spreads)
            for name, spreads in zip(names["kernel"], deviations.T, strict=True)
        }
        return {
            "kinds_": kinds,
            "means_": means[:, gaussian],
            "variances_": variances[:, gaussian],
            "tables_": {k: _fit_table(data, weights, k, smoothing) for k in names["categorical"]},
            "bandwidths_": {
                name: np.array([each.bandwidth for each in kernels[name]]) for name in kernels
            },
            "_gaussian": gaussian,
            "_kernels": kernels,
        }

    def _bandwidth_of(self, name: Any, columns: Columns) -> float | None:
        given = self.bandwidth
        if is_by_name(given):
            given = _by_name(given, columns).get(name)
        return None if given is None else check_number("bandwidth", given, strict=True)

    def _log_densities(self, values: Matrix) -> Array:
        logs = self._gaussian_logs(values)
        for name, table in self.tables_.items():
            codes = _column(values, self._columns, name)
            if self._columns.variables[name] is None:
                codes = recode(pd.Series(codes, name=name), tuple(table.columns))
            with np.errstate(divide="ignore"):
                logs += np.log(table.to_numpy().T).take(codes.astype(np.intp), axis=0)
        for name, kernels in self._kernels.items():
            numbers = _column(values, self._columns, name).astype(np.float64)
            places, position = np.unique(numbers, return_inverse=True)
            scores = np.column_stack([each.score_samples(places[:, None]) for each in kernels])
            logs += (scores - scores.max(axis=1, keepdims=True))[position]
        return logs

    def _gaussian_logs(self, values: Matrix) -> Array:
        if not len(self._gaussian):
            return np.zeros((values.shape[0], len(self.classes_)))
        constants, precisions = np.log(self.variances_).sum(axis=1), 1 / self.variances_

        def work(block: Block) -> Array:
            rows = block.toarray()
            distances, squares = np.empty((len(constants), len(rows))), np.empty_like(rows)
            for code, mean in enumerate(self.means_):
                np.square(np.subtract(rows, mean, out=squares), out=squares)
                distances[code] = squares @ precisions[code]
            return -(constants + distances.T) / 2

        return _chosen(values, self._gaussian).map(work, width=2 * len(self._gaussian))


def _by_name(given: Mapping[Any, Any], columns: Columns) -> dict[Any, Any]:
    """`given`, whose keys are names or positions, keyed by name."""
    return {columns.labels([columns.position(key)])[0]: value for key, value in given.items()}


def _read_kinds(given: Any, data: Observations) -> dict[Any, str]:
    variables = data.columns.variables
    numeric = [name for name, levels in variables.items() if levels is None]
    kinds = dict.fromkeys(variables, "categorical")
    if data.values.dtype.kind != "b":
        kinds |= dict.fromkeys(numeric, "gaussian")
    if isinstance(given, str):
        asked = dict.fromkeys(numeric, given)
    elif given is None or is_by_name(given):
        asked = _by_name({} if given is None else given, data.columns)
    elif np.shape(given) == (len(variables),):
        asked = dict(zip(variables, given, strict=True))
    else:
        raise ValueError(
            f"kinds is {given!r}, but X has {len(variables)} columns. Give one kind, a kind for "
            "each column, or a dict by column."
        )
    for name, kind in asked.items():
        if kind not in KINDS:
            raise ValueError(f"The kind of column {name!r} is {kind!r}. Use {listing(KINDS)}.")
        if kind != "categorical" and variables[name] not in (None, BOOLEAN):
            raise ValueError(
                f"Column {name!r} is a factor, so its kind cannot be {kind!r}. Leave it "
                "'categorical', or convert it to numbers."
            )
    if sparse.issparse(data.values) and len(numeric) > MOST_SPARSE_COLUMNS:
        raise ValueError(
            f"NaiveBayes evaluates every cell, zero or not, so it takes at most "
            f"{MOST_SPARSE_COLUMNS:,} sparse columns, and X has {len(numeric):,}. Use Logit or SVM "
            "with a penalty."
        )
    return kinds | asked


def _chosen(values: Matrix, positions: Array) -> Design:
    """Those columns as they are, picked out a block at a time."""
    if len(positions) == values.shape[1]:
        return Design(values)
    unchanged = np.zeros(len(positions)), np.ones(len(positions))
    return Design(values, Scaling(False, positions, *unchanged))


def _means_and_variances(
    data: Observations, counts: Array, kinds: dict[Any, str]
) -> tuple[Array, Array, Array]:
    """Those of each class, which are 0 for a categorical column, and the overall deviations."""
    members = data.columns.members
    numeric = np.array([members[name][0] for name in kinds if kinds[name] != "categorical"], int)
    means, scatter = np.zeros((2, len(counts), data.columns.count))
    if len(numeric):
        design = _chosen(data.values, numeric)
        means[:, numeric], scatter[:, numeric] = class_moments(design, data, full=False)
    is_numeric = len(numeric) == data.columns.count
    deviation = (overall_moments(data, means, scatter) if is_numeric else data.moments).deviation
    freedom = np.where(counts > 1, counts - 1, np.inf)[:, None]
    if data.is_uneven:
        scatter *= (counts / data.class_weights)[:, None]
    variances = without_rounding(scatter / freedom, means)
    # A class that shows no spread gets what one more row, a deviation away, would have given it.
    # A tiny floor would instead let that one column overrule all the others.
    assumed = deviation**2 / (counts[:, None] + 1)
    return means, np.where(variances > 0, variances, assumed), deviation


def _column(values: Matrix, columns: Columns, name: Any) -> Array:
    """A numeric variable's values, or a factor's codes."""
    (position,) = columns.members[name]
    return values[:, [position]].toarray()[:, 0] if sparse.issparse(values) else values[:, position]


def _fit_table(data: Observations, weights: Array, name: Any, smoothing: float) -> pd.DataFrame:
    """The probability of each level, in a row for each class."""
    (labels, classes), levels = labels_of(data), data.columns.variables[name]
    codes = _column(data.values, data.columns, name)
    if levels is None:
        codes, levels = pd.factorize(codes, sort=True)
    cells = codes.astype(np.intp)
    cells *= len(classes)
    cells += labels
    table = np.bincount(cells, weights, len(levels) * len(classes)) + smoothing
    table = table.reshape(len(levels), len(classes))
    index = pd.Index(levels, tupleize_cols=False)
    return pd.DataFrame((table / table.sum(axis=0)).T, index=classes, columns=index)


def _fit_kernels(
    data: Observations, weights: Array, name: Any, bandwidth: float | None, deviations: Array
) -> list[KernelSum]:
    labels, numbers, kernels = labels_of(data)[0], _column(data.values, data.columns, name), []
    for code, deviation in enumerate(deviations):
        points, own = numbers[labels == code].astype(np.float64), weights[labels == code]
        width = bandwidth or silverman_bandwidth(points, own, deviation)
        kernels.append(KernelSum(points[:, None], own, width))
    return kernels
