"""What a loss provides. A new smooth loss needs `derivatives`; `expression` adds cvxpy."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..arrays import Array, Expression
from ..columns import listing
from ..parameters import Parameters
from ..responses import Response, read_labels


class Derivatives(NamedTuple):
    """By row. With several scores the Hessian is diag(curvature) - outer(coupling, coupling)."""

    value: Array
    slope: Array
    curvature: Array
    coupling: Array | None = None


class Loss(Parameters):
    smooth: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    # A likelihood keeps falling as any row is fitted better, so separation leaves it no minimum.
    is_likelihood: ClassVar[bool] = False
    # Whether `derivatives` keeps to the array API. If not, a device's scores are brought to NumPy.
    is_portable: ClassVar[bool] = False
    # For a likelihood, a bound on a row's curvature divided by the size of its slope.
    curvature_to_slope: ClassVar[float] = 100.0
    # Accuracy is relative to the objective, or to this where a perfect fit makes that zero.
    negligible: ClassVar[float] = 1e-10

    def read(self, y: Any, weights: Array) -> Response:
        """Validate y, and encode it for the rows with positive weight."""
        codes, classes = read_labels(y, weights)
        return Response(codes, codes, classes)

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        raise NotImplementedError

    def value(self, target: Array, scores: Array) -> Array:
        return self.derivatives(target, scores).value

    def mean(self, target: Array, scores: Array, weights: Array) -> float:
        return float(np.sum(weights @ self.value(target, scores)) / weights.sum())

    def expression(
        self, target: Array, scores: Expression, weights: Array
    ) -> tuple[Expression, list[Any]]:
        """`mean` for cvxpy, and any constraints that it needs."""
        raise NotImplementedError

    @property
    def has_conic_form(self) -> bool:
        return type(self).expression is not Loss.expression

    def null_scores(self, target: Array, shares: Array) -> Array | float:
        """The best constant scores, or a guess at them."""
        return 0.0

    def formula(self) -> str:
        return f"mean_i {type(self).__name__}(y_i, f_i)"


class BinaryLoss(Loss):
    """Two classes. The target is +1 for the later class in sorted order, and -1 for the other."""

    def read(self, y: Any, weights: Array) -> Response:
        codes, classes = read_labels(y, weights)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. {type(self).__name__} takes two "
                f"classes, but y has {len(classes)}: {listing(classes)}. Merge some, or use the "
                "Multinomial loss or an estimator such as Logit or SVM."
            )
        return Response(2.0 * codes - 1.0, codes, classes)
