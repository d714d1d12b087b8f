"""Penalties on the coefficients. They add with `+`, and `lam` means what it does in glmnet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array, Expression
from .columns import Columns, is_by_name, listing
from .parameters import Parameters, check_number
from .terms import Terms


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("convclf.")


class Penalty(Parameters):
    """A new penalty defines `expression`. One that also defines `terms` gets the native solvers.

    Attributes
    ----------
    standardized : bool or None
        What the penalty sees under `standardize=True`: the coefficients of the standardised columns
        if True, or those in `coef_` if False. A subclass must choose, to be used in that way.
    """

    standardized: bool | None = None

    def __init_subclass__(cls) -> None:
        def owner(name: str) -> type:
            return next(each for each in cls.__mro__ if name in vars(each))

        # A parent's arrays, formula and units describe the parent's expression.
        for name in "terms", "formula", "shrinks", "standardized":
            is_stale = cls.__mro__.index(owner("expression")) < cls.__mro__.index(owner(name))
            is_chosen = name in ("shrinks", "standardized") and not _is_built_in(owner(name))
            if is_stale and not is_chosen:
                setattr(cls, name, vars(Penalty)[name])

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        """Refuse bad parameters. Problems call it again, since `set_params` can change them."""

    def terms(self, columns: Columns) -> Terms | None:
        """The penalty as arrays with one entry for each column, if it has that form."""
        return None

    def expression(self, coef: Expression) -> Expression:
        """The penalty as a convex cvxpy expression of the coefficients."""
        raise NotImplementedError(f"{type(self).__name__} must define expression(coef).")

    def shrinks(self, term: Any) -> bool:
        """Whether this acts on a term's columns, so that a factor needs no reference level."""
        lam = getattr(self, "lam", None)
        return not (isinstance(lam, Real) and lam == 0)

    def summands(self) -> Iterator["Penalty"]:
        yield self

    def formula(self) -> str:
        return "h(b)"

    def __add__(self, other: "Penalty") -> "Penalty":
        return Sum(self, other) if isinstance(other, Penalty) else NotImplemented


@dataclass(repr=False)
class Sum(Penalty):
    left: Penalty
    right: Penalty

    def summands(self) -> Iterator[Penalty]:
        yield from self.left.summands()
        yield from self.right.summands()

    def shrinks(self, term: Any) -> bool:
        return self.left.shrinks(term) or self.right.shrinks(term)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


def column_weights(weights: Any, columns: Columns) -> Array:
    values = columns.spread(weights, 1.0, "weights")
    if weights is not None and (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(
            f"The penalty weight of {columns.describe(np.flatnonzero(bad))} is negative or "
            "infinite. Use 0 to free a column, and Bounds to hold one at zero."
        )
    return values


def is_weighted(weights: Any, term: Any) -> bool:
    """Whether `weights` leaves a term penalised."""
    return not (isinstance(weights, Mapping | pd.Series) and weights.get(term) == 0)


def power_formula(q: float, weights: Any) -> str:
    power = {1: "|b_j|", 2: "b_j^2"}.get(q, f"|b_j|^{q:g}")  # type: ignore[call-overload]
    return f"sum_j {'' if weights is None else 'v_j '}{power}"


class Selecting(Parameters):
    """Equal to "l1" if it sets coefficients to zero. Only from that does scikit-learn's
    `SelectFromModel` learn to keep every other column, and not just those above the mean."""

    def _sets_zeros(self) -> bool:
        return True

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, str):
            return other == "l1" and self._sets_zeros()
        return type(other) is type(self) and other.get_params() == self.get_params()


class PowerPenalty(Penalty):
    """lam * sum_j v_j |b_j|^q / q, mixed over one or more q.

    `weights` gives v by position, or as a dict by column or factor in which the rest are 1.
    """

    lam: float
    weights: Any

    standardized = True

    def mixture(self) -> dict[float, float]:
        """The share of `lam` for each q."""
        raise NotImplementedError

    def check(self) -> None:
        check_number("lam", self.lam)
        self.mixture()

    def shrinks(self, term: Any) -> bool:
        return self.lam != 0 and is_weighted(self.weights, term)

    def _strengths(self) -> dict[float, float]:
        return {q: self.lam * share for q, share in self.mixture().items() if self.lam * share}

    def terms(self, columns: Columns) -> Terms:
        weights = column_weights(self.weights, columns)
        return Terms(columns.count, {q: lam * weights for q, lam in self._strengths().items()})

    def formula(self) -> str:
        return " + ".join(
            f"{lam:g} {power_formula(q, self.weights)}{'' if q == 1 else f' / {q:g}'}"
            for q, lam in self._strengths().items()
        )


@dataclass(repr=False)
class Ridge(PowerPenalty):
    """lam * sum_j v_j b_j^2 / 2."""

    lam: float = 1.0
    weights: Any = None

    def mixture(self) -> dict[float, float]:
        return {2.0: 1.0}


@dataclass(repr=False, eq=False)
class Lasso(Selecting, PowerPenalty):
    """lam * sum_j v_j |b_j|."""

    lam: float = 1.0
    weights: Any = None

    def mixture(self) -> dict[float, float]:
        return {1.0: 1.0}


@dataclass(repr=False, eq=False)
class Bridge(Selecting, PowerPenalty):
    """lam * sum_j v_j |b_j|^q / q. Below q = 1 it is not convex, and solutions are local."""

    lam: float = 1.0
    q: float = 1.5
    weights: Any = None

    def mixture(self) -> dict[float, float]:
        return {check_number("q", self.q, strict=True): 1.0}

    def _sets_zeros(self) -> bool:
        return self.q <= 1


@dataclass(repr=False, eq=False)
class ElasticNet(Selecting, PowerPenalty):
    """Lasso(lam * l1_ratio) + Ridge(lam * (1 - l1_ratio))."""

    lam: float = 1.0
    l1_ratio: float = 0.5
    weights: Any = None

    def mixture(self) -> dict[float, float]:
        ratio = check_number("l1_ratio", self.l1_ratio, 0, 1)
        return {1.0: ratio, 2.0: 1 - ratio}

    def _sets_zeros(self) -> bool:
        return self.l1_ratio > 0


@dataclass(repr=False, eq=False)
class GroupLasso(Selecting, Penalty):
    """lam * sum_g v_g |b_g|, which keeps or drops each group of columns whole, in every class.

    `groups` is a label for each column (in order, or as a Series by name), a list of lists of
    columns or factors, or a dict of such lists. A column or factor in no group is a group of its
    own, so None keeps each factor's dummies together, and each column across the classes. `weights`
    gives v by group label, or in the groups' order; by default v_g is the square root of the
    group's number of columns.
    """

    lam: float = 1.0
    groups: Any = None
    weights: Any = None

    standardized = True

    def check(self) -> None:
        check_number("lam", self.lam)

    def shrinks(self, term: Any) -> bool:
        return self.lam != 0 and is_weighted(self.weights, term)

    def _members(self, columns: Columns) -> dict[Any, list[int]]:
        groups = {} if self.groups is None else self.groups
        if isinstance(groups, pd.Series) and is_by_name(groups) and not any(map(np.ndim, groups)):
            groups = {label: groups.index[groups == label] for label in groups.unique()}
        if not isinstance(groups, Mapping) and all(np.ndim(group) == 1 for group in groups):
            groups = dict(groups.items() if is_by_name(groups) else enumerate(groups))
        if isinstance(groups, Mapping):
            return {
                name: [position for key in keys for position in columns.positions(key)]
                for name, keys in groups.items()
            }
        codes, labels = pd.factorize(np.array(columns.for_each_column(groups), dtype=object))
        if len(codes) != columns.count:
            raise ValueError(
                f"groups has {len(codes)} labels, but X has {columns.count} columns. Give one "
                "label a column, or a list of lists of columns."
            )
        return {label: list(np.flatnonzero(codes == code)) for code, label in enumerate(labels)}

    def terms(self, columns: Columns) -> Terms:
        members = self._members(columns)
        group = np.zeros(columns.count, dtype=int)
        for number, positions in enumerate(members.values(), start=1):
            if shared := [j for j in positions if group[j]]:
                raise ValueError(f"Groups overlap in {columns.describe(shared)}. Choose one each.")
            group[positions] = number
        alone = np.flatnonzero(group == 0)
        numbers: dict[Any, int] = {}
        own = [numbers.setdefault(columns.terms[j], len(numbers)) for j in alone]
        group[alone] = len(members) + 1 + np.array(own, dtype=int)
        names = (*members, *numbers)
        weights = np.sqrt(np.bincount(group, minlength=len(names) + 1)[1:])
        if is_by_name(self.weights):
            given = dict(self.weights.items())
            if unknown := [name for name in given if name not in names]:
                raise ValueError(f"No group is called {listing(unknown)}. Use {listing(names)}.")
            weights[[names.index(name) for name in given]] = list(given.values())
        elif self.weights is not None:
            weights = np.asarray(self.weights, dtype=float)
        if weights.shape != (len(names),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"Give a finite weight, at least 0, to each of {len(names)} groups.")
        scale = self.lam * weights[group - 1]
        if not scale.any():
            return Terms(columns.count)
        return Terms(columns.count, group=np.where(scale > 0, group, 0), group_scale=scale)

    def formula(self) -> str:
        return f"{self.lam:g} sum_g v_g ||b_g||"
