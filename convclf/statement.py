"""A penalty and constraints, resolved against the columns into terms and conditions on `coef`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import Array, all_of
from .conditions import BudgetLimit, Condition, LinearRows
from .constraints import Bounds, Budget, Linear, contradictions
from .errors import InfeasibleError
from .firth import Firth
from .losses import Discriminant, Loss, Multinomial, Ordinal
from .losses.binary import BinaryLikelihood
from .observations import Observations
from .penalties import Penalty
from .terms import Terms
from .user_code import Piece, coded_conditions, constraint_piece, penalty_piece


@dataclass(frozen=True, eq=False)
class Statement:
    """The problem in the user's units. `terms` and `conditions` act on `coef.ravel()`."""

    data: Observations
    loss: Loss
    intercept: bool
    coef_shape: tuple[int, ...]
    reference: int | None  # the class whose coefficients are zero
    firth: bool
    terms: Terms
    conditions: tuple[Condition, ...]
    # For each of the user's constraints, its position among the conditions, if it became one.
    # A function has no multiplier to report, and so no position.
    condition_of: tuple[int | None, ...]

    def is_same(self, other: "Statement") -> bool:
        """Whether both state one problem on the same data. Code is never known to be the same."""
        if not (
            (self.intercept, self.reference, self.firth, self.condition_of)
            == (other.intercept, other.reference, other.firth, other.condition_of)
            and self.terms.is_same(other.terms)
            and len(self.conditions) == len(other.conditions)
        ):
            return False
        return all(map(_is_same, self.conditions, other.conditions))

    @property
    def n_scores(self) -> int:
        return self.coef_shape[1] if len(self.coef_shape) > 1 else 1

    @property
    def is_convex(self) -> bool:
        return self.terms.is_convex and not self.firth

    @property
    def n_cuts(self) -> int:
        classes = self.data.response.classes
        return len(classes) - 1 if isinstance(self.loss, Ordinal) and classes is not None else 0

    @property
    def intercept_shape(self) -> tuple[int, ...]:
        return (self.n_cuts,) if self.n_cuts else self.coef_shape[1:]


def state(
    data: Observations,
    loss: Loss,
    penalty: Penalty | None,
    constraints: Sequence[Any],
    intercept: bool,
    standardize: bool,
) -> Statement:
    columns, classes = data.columns, data.response.classes
    score_shape = data.response.target.shape[1:]
    if classes is not None and isinstance(loss, Multinomial | Discriminant):
        score_shape = classes.shape
    shape, n_scores = (columns.count, *score_shape), score_shape[0] if score_shape else 1
    size = columns.count * n_scores
    units = data.moments.deviation if standardize else np.ones(columns.count)
    # A constant column adds nothing, so its penalty may as well hold it at zero.
    if intercept and not all_of(units):
        units = np.where(units > 0, units, 1.0)

    def on_coef(terms: Terms) -> Terms:
        return terms if n_scores == 1 else terms.take(np.arange(size) // n_scores)

    terms = Terms(size)
    conditions: list[Condition] = []
    summands = [] if penalty is None else list(penalty.summands())
    firth = any(isinstance(summand, Firth) for summand in summands)
    if firth and not loss.is_plain(BinaryLikelihood):
        raise ValueError(
            f"Firth() takes the Logistic and Probit losses, with two classes, and not {loss!r}. "
            "Use Ridge instead."
        )
    pieces: list[Piece] = []
    for summand in summands:
        summand.check()
        if standardize and summand.standardized is None:
            raise ValueError(
                f"Under standardize=True, the class {type(summand).__name__} must say which "
                "coefficients it sees. Set `standardized = True` in its body for those of the "
                "standardised columns, as the built-in penalties do, or `standardized = False` "
                "for those in your own units, as in coef_."
            )
        seen = units if summand.standardized else np.ones(columns.count)
        if (own := summand.terms(columns)) is None:
            pieces.append(penalty_piece(summand, shape, seen.repeat(n_scores)))
        elif own.group is not None and terms.group is not None:
            pieces.append(Piece(on_coef(own.stretched(seen)).expression, True, repr(summand)))
        else:
            terms += on_coef(own.stretched(seen))

    condition_of: list[int | None] = []
    for number, constraint in enumerate(constraints, start=1):
        count = len(conditions)
        if isinstance(constraint, Bounds):
            terms += on_coef(constraint.terms(columns))
        elif isinstance(constraint, Budget):
            spent = on_coef(constraint.terms(columns).stretched(units))
            if constraint.s == 0:
                reach = np.where(spent.penalised, 0.0, np.inf)
                terms += Terms(size, bounds=np.stack([-reach, reach]))
            elif spent.penalised.any():
                conditions.append(BudgetLimit(spent, constraint.s / constraint.q))
        elif isinstance(constraint, Linear):
            conditions.append(LinearRows(*constraint.rows(columns, n_scores)))
        elif callable(constraint):
            pieces.append(constraint_piece(constraint, shape, number))
        else:
            raise TypeError(
                f"{constraint!r} is not a constraint. Use Budget, Bounds, Linear, or a function "
                "from the cvxpy coefficient variable to a list of cvxpy constraints."
            )
        condition_of.append(count if len(conditions) > count else None)
    if pieces:
        conditions += coded_conditions(pieces, size)
    if terms.bounds is not None and len(empty := contradictions(*terms.bounds)):
        where = columns.describe(np.unique(empty // n_scores))
        raise InfeasibleError(f"The lower bound on {where} is above its upper bound. Widen them.")

    reference = None
    if classes is not None and isinstance(loss, Multinomial):
        shrinks = (
            isinstance(c, BudgetLimit) or getattr(c, "is_penalty", False) for c in conditions
        )
        reference = loss.reference_position(classes, any([terms.penalised.any(), *shrinks]))
    if reference is not None:
        is_reference = np.arange(size) % n_scores == reference
        terms = terms.take(np.where(is_reference, -1, np.arange(size)))
        conditions = [_sparing(condition, is_reference) for condition in conditions]
    return Statement(
        data,
        loss,
        intercept,
        shape,
        reference,
        firth,
        terms,
        tuple(conditions),
        tuple(condition_of),
    )


def _is_same(one: Condition, other: Condition) -> bool:
    if isinstance(one, BudgetLimit) and isinstance(other, BudgetLimit):
        return one.limit == other.limit and one.terms.is_same(other.terms)
    if not (isinstance(one, LinearRows) and isinstance(other, LinearRows)):
        return False
    is_alike = np.array_equal([one.lower, one.upper], [other.lower, other.upper])
    return is_alike and not (one.matrix != other.matrix).nnz


def _sparing(condition: Condition, is_reference: Array) -> Condition:
    """Linear rows that were copied to the reference class do not bind it."""
    if not isinstance(condition, LinearRows):
        return condition
    spared = (abs(condition.matrix) @ is_reference > 0) & (
        abs(condition.matrix) @ ~is_reference == 0
    )
    lower = np.where(spared, -np.inf, condition.lower)
    return replace(condition, lower=lower, upper=np.where(spared, np.inf, condition.upper))
