"""What a loss provides. A new smooth loss needs `derivatives`; `expression` adds cvxpy."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..arrays import Array, Expression
from ..columns import listing
from ..namespaces import namespace
from ..parameters import Parameters
from ..responses import Response, read_labels

# What holds for a built-in loss's own `derivatives`, and so is not passed on without them.
SHORTCUTS = (
    *("quadratic", "is_portable", "curvature_to_slope", "negligible", "is_nonnegative"),
    *("move_slopes", "expression", "formula"),
)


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
    # If so, multipliers of zero are a dual point, and others may be shrunk towards it.
    is_nonnegative: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if cls.overrides("derivatives"):
            for name in SHORTCUTS:
                if not cls.overrides(name):
                    setattr(cls, name, vars(Loss)[name])

    @classmethod
    def overrides(cls, name: str) -> bool:
        """Whether a class from outside convclf gives this attribute a meaning of its own."""
        owner = next((each for each in cls.__mro__ if name in vars(each)), Loss)
        is_default = vars(owner).get(name) is vars(Loss).get(name)
        return not (owner.__module__.startswith("convclf.") or is_default)

    def is_plain(self, kind: type) -> bool:
        """Whether this is a built-in loss of that kind, or a subclass that keeps its function."""
        return isinstance(self, kind) and not self.overrides("derivatives")

    def read(self, y: Any, weights: Array) -> Response:
        """Validate y, and encode it for the rows with positive weight."""
        codes, classes = read_labels(y, weights)
        return Response(codes, codes, classes)

    def derivatives(self, target: Array, scores: Array) -> Derivatives:
        raise NotImplementedError

    def move_slopes(
        self, target: Array, scores: Array, local: Derivatives, change: Array
    ) -> tuple[Array, Array]:
        """As much of `change` as keeps u = slope + change in the domain of the conjugate f*, and
        for each row an upper bound on its Fenchel-Young gap, f(score) + f*(u) - u score.

        If u lies between the slopes at the score and at score + reach, then it is the slope at a
        point between them. Fenchel's equality there bounds the gap by change * reach.
        """
        xp, is_curved = namespace(scores), local.curvature > 0
        reach = 1.25 * change / xp.where(is_curved, local.curvature, xp.inf)
        reach = reach + 1e-12 * xp.sign(change) * (1 + abs(scores))  # past the slopes' rounding
        room = self.derivatives(target, scores + reach).slope - local.slope
        change = xp.sign(change) * xp.minimum(abs(change), abs(room))
        return change, change * reach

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
