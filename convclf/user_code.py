"""A user's cvxpy functions: checked to state a convex problem, and joined by shared variables."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .arrays import Array, Expression
from .code_rows import Code
from .columns import listing
from .conditions import CvxpyCode
from .penalties import Penalty


@dataclass(frozen=True)
class Piece:
    """One penalty or constraint function, on `coef.ravel()`. `label` names it in messages."""

    code: Code
    is_penalty: bool
    label: str


def penalty_piece(penalty: Penalty, shape: tuple[int, ...], units: Array) -> Piece:
    """The penalty sees each coefficient times its entry of `units`."""
    label = f"The penalty {penalty!r}"

    def code(flat: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        cost = penalty.expression(cp.multiply(units, flat).reshape(shape, order="C"))
        if not (isinstance(cost, cp.Expression) and cost.is_scalar() and cost.is_convex()):
            raise ValueError(
                f"{label} must be a scalar that cvxpy's convexity (DCP) rules show to be convex, "
                "such as lam * cp.norm1(coef)."
            )
        return cp.sum(cost), []

    return Piece(code, True, label)


def constraint_piece(
    function: Callable[[Expression], Any], shape: tuple[int, ...], number: int
) -> Piece:
    label = f"Constraint {number}"

    def code(flat: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        made = function(flat.reshape(shape, order="C"))
        made = list(made) if isinstance(made, list | tuple) else [made]
        for each in made:
            if not (isinstance(each, cp.Constraint) and each.is_dcp()):
                raise ValueError(
                    f"{label} returned {each}, which is not a cvxpy constraint that follows its "
                    "convexity (DCP) rules. Return a list such as [b[0] >= b[1]]."
                )
        return cp.Constant(0.0), made

    return Piece(code, False, label)


def coded_conditions(pieces: Sequence[Piece], size: int) -> list[CvxpyCode]:
    """One condition for each set of pieces that have variables in common."""
    leaves = [_outside_leaves(piece, size) for piece in pieces]
    ids = [{variable.id for variable in variables} for variables, _ in leaves]
    shares = np.array([[bool(one & other) for one in ids] for other in ids])
    count, sets = connected_components(sparse.csr_array(shares))
    conditions = []
    for members in (np.flatnonzero(sets == number).tolist() for number in range(count)):
        kinds = {pieces[k].is_penalty for k in members}
        conditions.append(
            CvxpyCode(
                _joined([pieces[k].code for k in members]),
                sparse.eye_array(size, format="csr"),
                is_penalty=True in kinds,
                is_constraint=False in kinds,
                variables=tuple({v.id: v for k in members for v in leaves[k][0]}.values()),
                constants={key: value for k in members for key, value in leaves[k][1].items()},
            )
        )
    return conditions


def _joined(codes: Sequence[Code]) -> Code:
    def code(flat: Expression) -> tuple[Expression, list[Any]]:
        costs, constraints = zip(*(each(flat) for each in codes), strict=True)
        return sum(costs[1:], costs[0]), [each for own in constraints for each in own]

    return code


def _outside_leaves(piece: Piece, size: int) -> tuple[list[Any], dict[int, Any]]:
    """The variables that outlive a call of the code, and its parameters' values by `id`."""
    import cvxpy as cp

    def program() -> Any:
        cost, constraints = piece.code(cp.Variable(size, name="b"))
        return cp.Problem(cp.Minimize(cost), constraints)

    first, second = program(), program()
    _check_convex(first, piece.label)
    again = {each.id for each in [*second.variables(), *second.parameters()]}
    constants = {id(p): cp.Constant(copy(p.value)) for p in first.parameters() if p.id in again}
    return [variable for variable in first.variables() if variable.id in again], constants


def _check_convex(program: Any, label: str) -> None:
    import cvxpy as cp

    is_finite_set = any(isinstance(each, cp.FiniteSet) for each in program.constraints)
    if is_finite_set or program.is_mixed_integer():
        what = "a finite set" if is_finite_set else "an integer or boolean variable"
        raise ValueError(
            f"{label} uses {what}, which is not convex, so no answer could be certified. Relax it "
            "to an interval. To limit the number of columns, use SubsetSelection or a Lasso."
        )
    if unset := [each.name() for each in program.parameters() if each.value is None]:
        raise ValueError(
            f"{label} uses the cvxpy Parameter {listing(unset)}, which has no value. Set its "
            ".value first."
        )
    if any(each.is_complex() for each in program.variables()):
        raise ValueError(f"{label} uses a complex variable. Give each part a real one.")
