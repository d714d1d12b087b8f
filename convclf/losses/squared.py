"""Least squares, for one response or a matrix of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Expression
from ..columns import listing
from ..namespaces import namespace
from ..responses import Response, as_rows, read_labels, read_numbers
from .base import Derivatives, Loss


@dataclass(repr=False)
class Squared(Loss):
    """Half the squared residual, summed over the columns of y if it has several."""

    quadratic = True
    is_portable = True
    is_nonnegative = True

    def read(self, y: Any, weights: Array) -> Response:
        values = as_rows(y, len(weights), "y", matrix=True)
        is_text = values.dtype.kind in "OUS" and any(
            isinstance(v, str | bytes) for v in values.ravel()
        )
        if is_text or isinstance(values, pd.Categorical):
            raise ValueError(
                f"y holds class labels such as {listing(pd.unique(values.ravel())[:3])}, and least "
                "squares needs numbers. Coding classes as 1, 2, 3 would invent an order and equal "
                "gaps. Use LinearProbability, Logit or LDA, or convert y if it is really numeric."
            )
        numbers = read_numbers(values, len(weights), "y", matrix=True)
        return Response(numbers if weights.all() else numbers[weights > 0])

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        residuals = scores - target
        curvature = namespace(scores).ones_like(scores if scores.ndim == 1 else scores[:, :1])
        return Derivatives(0.5 * residuals * residuals, residuals, curvature)

    def move_slopes(
        self, target: Array, scores: Array, local: Derivatives, change: Array
    ) -> tuple[Array, Array]:
        return change, 0.5 * change * change

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.sum(weights / weights.sum() @ cp.square(scores - target)) / 2, []

    def formula(self) -> str:
        return "mean_i |y_i - f_i|^2 / 2"


@dataclass(repr=False)
class Indicator(Squared):
    """Least squares on class labels: on 0 and 1 for two classes, or on a dummy for each of more."""

    def read(self, y: Any, weights: Array) -> Response:
        codes, classes = read_labels(y, weights)
        target = codes.astype(float) if len(classes) == 2 else np.eye(len(classes))[codes]
        return Response(target, codes, classes)
