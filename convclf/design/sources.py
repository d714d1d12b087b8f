"""Where a term gets its values: a column, or an expression of columns in a formula.

Code sees a column only under a numbered alias, so no name or value in the data is ever evaluated.
formulaic supplies the transforms, and the state in which they remember the training rows.
"""

import ast
import re
from dataclasses import dataclass, field
from functools import cache
from keyword import iskeyword
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from .splines import b_spline, natural_spline
from .variables import as_numbers, recode
from .weighting import is_whole

ALIAS = re.compile(r"\b_column\d+_\b")
MOST_COPIES = 2**22


def show_names(text: str, aliases: dict[str, Any]) -> str:
    return ALIAS.sub(lambda match: str(aliases.get(match[0], match[0])), text)


class Declared(NamedTuple):
    """What `C` returns: a factor, with the contrasts that the user chose, if any."""

    column: pd.Series
    contrasts: Any


def _declare(values: Any, contrasts: Any = None, *, levels: Any = None) -> Declared:
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    column = pd.Series(values)
    if levels is not None:
        codes = recode(column, tuple(levels))
        column = pd.Series(pd.Categorical.from_codes(codes, list(levels), ordered=True))
    if isinstance(contrasts, type):
        contrasts = contrasts()
    if not (contrasts is None or isinstance(contrasts, Contrasts)):
        contrasts = CustomContrasts(contrasts)
    return Declared(column, contrasts)


@cache
def _transforms() -> dict[str, Any]:
    """What code can call."""
    from formulaic.transforms import TRANSFORMS, stateful_transform

    names = TRANSFORMS | {
        "C": _declare,
        "bs": stateful_transform(b_spline),
        "cbind": lambda *columns: np.column_stack(columns),
        "ns": stateful_transform(natural_spline),
        "offset": TRANSFORMS["I"],
        "power_of_ten": lambda x: 10.0**x,
        "sqrt": np.sqrt,
    }
    del names["hashed"]  # its codes would pass for numbers
    return names


def is_known_to_code(name: str) -> bool:
    return name in _transforms() or name in ("bool", "float", "int", "str") or iskeyword(name)


@dataclass(eq=False)
class Source:
    """A column called `label`, or else `code` in which `aliases` stand for columns."""

    label: Any
    code: str | None = None
    aliases: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # what transforms learnt at the fit

    @property
    def variables(self) -> tuple[Any, ...]:
        return (self.label,) if self.code is None else tuple(self.aliases.values())

    @property
    def name(self) -> Any:
        """What columns and terms call this source."""
        return self.label if self.declares is None else self.declares

    @property
    def declares(self) -> Any:
        """The column that this source makes a factor, as in C(column); otherwise None."""
        match = re.match(r"C\((_column\d+_)[,)]", self.code or "")
        return None if match is None else self.aliases[match[1]]

    def evaluate(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame | Declared:
        if self.code is None:
            return frame[self.label]
        from formulaic.utils.stateful_transforms import stateful_eval

        names = _transforms().copy()
        for alias, name in self.aliases.items():
            column = frame[name].reset_index(drop=True)
            # Whole numbers overflow silently in powers and products.
            is_operand = column.dtype.kind in "fiu" and not self.code.startswith("C(")
            names[alias] = (
                pd.Series(as_numbers(column, None), dtype=float) if is_operand else column
            )
        try:
            with np.errstate(all="ignore"):  # the NaN that results is reported with its rows
                result = stateful_eval(self.code, names, {}, self.state, None)
        except Exception as error:
            reason = show_names(str(error), self.aliases).rstrip(".")
            if isinstance(error, NameError):
                reason += ". Use columns of X, C() for a factor, np, and formulaic's transforms"
            elif "truth value of a Series" in reason:
                reason = "it needs one value a row. Write ((k > 0) & (k < 3)), or k.isin([1, 2])"
            raise ValueError(f"The formula's {self.label} cannot be computed: {reason}.") from error
        return self._labelled(getattr(result, "__wrapped__", result), len(frame))

    def _labelled(self, plain: Any, n_rows: int) -> Any:
        if isinstance(plain, Declared):
            return Declared(plain.column.rename(self.name), plain.contrasts)
        if isinstance(plain, dict):
            plain = pd.DataFrame({k: v for k, v in plain.items() if not str(k).startswith("__")})
        if np.ndim(plain) not in (1, 2) or len(plain) != n_rows:
            raise ValueError(f"The formula's {self.label} must give a value for each row.")
        if np.ndim(plain) == 1:
            return pd.Series(plain, name=self.label)
        if isinstance(plain, pd.DataFrame):
            return plain
        return pd.DataFrame(plain, columns=range(1, plain.shape[1] + 1))

    def learn(self, frame: pd.DataFrame, weights: Array) -> pd.Series | pd.DataFrame | Declared:
        """Evaluate on training rows, from which transforms such as center and bs take state."""
        self.state = {}
        values = self.evaluate(frame)
        if any(self.state.values()) and (weights != 1).any():
            self.state = {}
            self.evaluate(frame[list(self.variables)].take(_copies(weights)))
            values = self.evaluate(frame)
        if self.code is not None and self.declares is None:
            self._check_row_by_row(frame, _table(values))
        if isinstance(values, pd.Series) and values.dtype.kind == "b" and _is_sum(self.code):
            raise ValueError(
                f"The formula's {self.label} adds booleans, which in NumPy means 'or'. Write | for "
                "that, or 1 * a + b for a count."
            )
        return values

    def _check_row_by_row(self, frame: pd.DataFrame, values: pd.DataFrame) -> None:
        """An expression such as x - x.mean() would mean something else for each set of new rows."""
        sample = np.arange(0, len(frame), 1 + len(frame) // 100)
        sample = sample[values.iloc[sample, 0].rank(method="first").to_numpy().argsort()]
        for half in np.array_split(sample, min(2, len(sample))):
            whole, alone = values.take(half).to_numpy(), _table(self.evaluate(frame.take(half)))
            if whole.dtype.kind == "f" and alone.shape == whole.shape:
                size = np.abs(whole[np.isfinite(whole)]).max(initial=0.0)
                same = np.allclose(alone.to_numpy(float), whole, 1e-7, 1e-9 * size, equal_nan=True)
            else:
                same = np.array_equal(alone.to_numpy(), whole)
            if not same:
                raise ValueError(
                    f"The formula's {self.label} depends on other rows, so new rows could not be "
                    "encoded in the same way. Use center(), scale(), poly(), bs() or ns(), which "
                    "remember the training rows, or add it to X as a column."
                )


def _is_sum(code: str | None) -> bool:
    node = code and ast.parse(re.sub(r"^I\(", "(", code), mode="eval").body
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)


def _table(values: Any) -> pd.DataFrame:
    return pd.DataFrame(values.column if isinstance(values, Declared) else values)


def _copies(weights: Array) -> Array:
    """Each position as many times as its weight, since transforms take no weights. Weights that
    are fractional or too large for that are first scaled and rounded up."""
    if not is_whole(weights).all() or weights.sum() > max(MOST_COPIES, 4 * len(weights)):
        weights = np.ceil(weights * (max(MOST_COPIES // 32, 4 * len(weights)) / weights.sum()))
    return np.arange(len(weights)).repeat(np.rint(weights).astype(int))
