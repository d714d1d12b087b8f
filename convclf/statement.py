"""A penalty and constraints, resolved against the columns into terms and conditions on `coef`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Expression, all_of
from .conditions import BudgetLimit, Condition, CvxpyCode, LinearRows
from .constraints import Bounds, Budget, Linear, contradictions
from .errors import InfeasibleError
from .firth import Firth
from .losses import Discriminant, Loss, Multinomial, Ordinal
from .losses.binary import BinaryLikelihood
from .observations import Observations
from .penalties import Penalty
from .terms import Terms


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
    condition_of: tuple[int | None, ...]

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
    if firth and not isinstance(loss, BinaryLikelihood):
        raise ValueError(
            f"Firth() takes the Logistic and Probit losses, with two classes, and not {loss!r}. "
            "Use Ridge instead."
        )
    for summand in summands:
        summand.check()
        own = summand.terms(columns)
        if own is None:
            scaling = sparse.diags_array(units.repeat(n_scores), format="csr")
            conditions.append(CvxpyCode(_penalty_code(summand, shape), scaling, is_penalty=True))
        elif own.group is not None and terms.group is not None:
            code = on_coef(own.stretched(units)).expression
            conditions.append(
                CvxpyCode(code, sparse.eye_array(size, format="csr"), is_penalty=True)
            )
        else:
            terms += on_coef(own.stretched(units))

    condition_of: list[int | None] = []
    for constraint in constraints:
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
            limits = _constraint_code(constraint, shape)
            conditions.append(CvxpyCode(limits, sparse.eye_array(size, format="csr"), False))
        else:
            raise TypeError(
                f"{constraint!r} is not a constraint. Use Budget, Bounds, Linear, or a function "
                "from the cvxpy coefficient variable to a list of cvxpy constraints."
            )
        condition_of.append(count if len(conditions) > count else None)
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


def _sparing(condition: Condition, is_reference: Array) -> Condition:
    """Linear rows that were copied to the reference class do not bind it."""
    if not isinstance(condition, LinearRows):
        return condition
    spared = (abs(condition.matrix) @ is_reference > 0) & (
        abs(condition.matrix) @ ~is_reference == 0
    )
    lower = np.where(spared, -np.inf, condition.lower)
    return replace(condition, lower=lower, upper=np.where(spared, np.inf, condition.upper))


def _penalty_code(penalty: Penalty, shape: tuple[int, ...]) -> Callable[[Expression], Any]:
    def code(flat: Expression) -> tuple[Expression, list[Any]]:
        cost = penalty.expression(flat.reshape(shape, order="C"))
        if not (cost.is_scalar() and cost.is_convex()):
            raise ValueError(f"{penalty!r} must be a scalar that cvxpy's rules show to be convex.")
        return cost, []

    return code


def _constraint_code(function: Any, shape: tuple[int, ...]) -> Callable[[Expression], Any]:
    def code(flat: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        made = function(flat.reshape(shape, order="C"))
        made = list(made) if isinstance(made, list | tuple) else [made]
        for each in made:
            if not (isinstance(each, cp.Constraint) and each.is_dcp()):
                raise ValueError(
                    f"A constraint function returned {each}, which is not a cvxpy constraint that "
                    "follows its convexity (DCP) rules. Return a list such as [b[0] >= b[1]]."
                )
        return cp.Constant(0.0), made

    return code
