"""scikit-learn's parameter protocol for losses, penalties and constraints, without importing it."""

import math
from collections.abc import Sized
from copy import copy
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any, Self


class Parameters:
    """Makes a dataclass's fields reachable as nested parameters, such as `penalty__lam`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        names: list[str] = [field.name for field in fields(self)] if is_dataclass(self) else []
        values = {name: getattr(self, name) for name in names}
        for name in names if deep else ():
            if isinstance(values[name], Parameters):
                values |= {f"{name}__{key}": v for key, v in values[name].get_params().items()}
        return values

    def set_params(self, **changes: Any) -> Self:
        for key, value in changes.items():
            if key not in (known := self.get_params()):
                raise ValueError(f"{self!r} has no parameter {key!r}. It has: {', '.join(known)}.")
            name, _, nested = key.partition("__")
            if nested:
                getattr(self, name).set_params(**{nested: value})
            else:
                setattr(self, name, value)
        return self

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's own way would lose attributes that are not fields, and would part a cvxpy
        variable from the other functions that share it."""
        twin = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Parameters):
                vars(twin)[name] = value.__sklearn_clone__()
            elif isinstance(value, Sized) and not type(value).__module__.startswith("cvxpy"):
                vars(twin)[name] = copy(value)
        return twin

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in self.get_params(deep=False).items() if v is not None)
        return f"{type(self).__name__}({', '.join(given)})"


def check_number(
    name: str, value: Any, lowest: float = 0.0, highest: float = math.inf, *, strict: bool = False
) -> float:
    """`value` as a finite float within the limits, which `strict` excludes."""
    is_real = isinstance(value, (float, int, Real))  # the abstract class is slow, so it comes last
    if is_real and math.isfinite(number := float(value)):
        inside = lowest < number < highest if strict else lowest <= number <= highest
        if inside:
            return number
    if highest < math.inf:
        wanted = f"{'strictly ' if strict else ''}between {lowest:g} and {highest:g}"
    else:
        wanted = f"above {lowest:g}" if strict else f"that is at least {lowest:g}"
    raise ValueError(f"{name} must be a finite number {wanted}, but it is {value!r}.")
