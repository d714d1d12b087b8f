"""Formulas: formulaic parses them and supplies the transforms and contrasts.

The formula is the user's code, but column names are data. So each name is swapped for a numbered
alias before anything is parsed or evaluated, and swapped back only to make labels.
"""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..columns import listing
from .variables import as_numbers, recode

_TEXT = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_NAME = re.compile(
    rf"`(?P<ticked>[^`]*)`|\bQ\(\s*(?P<quoted>{_TEXT})\s*\)|{_TEXT}"
    r"|(?<![\w.])(?P<bare>[^\W\d][\w.]*)(?P<use>\s*(?:\(|=(?!=)))?"
)
_ALIAS = re.compile(r"\b_column(\d+)_\b")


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
    def declares(self) -> Any:
        """The column that this source makes a factor, as in C(column); otherwise None."""
        match = re.match(r"C\((_column\d+_)[,)]", self.code or "")
        return match and self.aliases[match[1]]

    def evaluate(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame | Declared:
        if self.code is None:
            return frame[self.label]
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.stateful_transforms import stateful_eval

        names = TRANSFORMS | {"C": _declare, "sqrt": np.sqrt, "offset": TRANSFORMS["I"]}
        names["cbind"] = lambda *columns: np.column_stack(columns)
        for alias, name in self.aliases.items():
            column = frame[name].reset_index(drop=True)
            # Whole numbers overflow silently in powers and products.
            is_operand = column.dtype.kind in "fiu" and self.declares is None
            names[alias] = (
                pd.Series(as_numbers(column, None), dtype=float) if is_operand else column
            )
        try:
            with np.errstate(all="ignore"):  # the NaN that results is reported with its rows
                result = stateful_eval(self.code, names, {}, self.state, None)
        except Exception as error:
            reason = _ALIAS.sub(lambda match: str(self.aliases.get(match[0])), str(error))
            raise ValueError(
                f"The formula's {self.label} cannot be computed: {reason}. Its names must be "
                "columns of X, numpy as np, or formulaic's transforms."
            ) from error
        return self._labelled(getattr(result, "__wrapped__", result), result, len(frame))

    def _labelled(self, plain: Any, result: Any, n_rows: int) -> Any:
        if isinstance(plain, Declared):
            name = self.label if self.declares is None else self.declares
            return Declared(plain.column.rename(name), plain.contrasts)
        if isinstance(plain, dict):
            plain = pd.DataFrame({k: v for k, v in plain.items() if not str(k).startswith("__")})
        if np.ndim(plain) not in (1, 2) or len(plain) != n_rows:
            raise ValueError(f"The formula's {self.label} must give a value for each row.")
        if np.ndim(plain) == 1:
            return pd.Series(plain, name=self.label)
        if isinstance(plain, pd.DataFrame):
            return plain
        return pd.DataFrame(plain, columns=range(1, plain.shape[1] + 1))

    def learn(self, frame: pd.DataFrame, rows: Array | None) -> pd.Series | pd.DataFrame | Declared:
        """Evaluate on training rows, from which transforms such as center and bs take state."""
        self.state = {}
        return self.evaluate(frame)


@dataclass(frozen=True)
class Formula:
    terms: tuple[tuple[Source, ...], ...]
    intercept: bool = True
    response: Source | None = None
    offsets: tuple[Source, ...] = ()

    @classmethod
    def of_columns(cls, names: Iterable[Any]) -> Self:
        return cls(tuple((Source(name),) for name in names))

    @property
    def variables(self) -> list[Any]:
        """The columns that the right side uses."""
        sources = [source for term in (*self.terms, self.offsets) for source in term]
        return list(dict.fromkeys(name for source in sources for name in source.variables))

    @classmethod
    def parse(cls, text: Any, names: Sequence[Any], reserved: Sequence[Any] = ()) -> Self:
        """`names` are the frame's columns, of which "." leaves out the `reserved` ones."""
        import formulaic

        if not isinstance(text, str):
            raise TypeError(f"formula must be text such as 'y ~ a + b', but it is {text!r}.")
        aliases = {f"_column{position}_": name for position, name in enumerate(names)}
        hidden = _hide_names(text, aliases)
        left = _ALIAS.findall(hidden.rpartition("~")[0])
        left += [k for part in re.findall(r"offset\(.*?\)", hidden) for k in _ALIAS.findall(part)]
        unused = [
            alias
            for position, (alias, name) in enumerate(aliases.items())
            if name not in reserved and str(position) not in left
        ]
        try:
            parsed: Any = formulaic.Formula(
                hidden, _context={"__formulaic_variables_available__": unused}
            )
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            reason = _ALIAS.sub(lambda m: str(aliases[m[0]]), str(error).splitlines()[0])
            raise ValueError(f"The formula {text!r} cannot be read: {reason}") from None
        sources: dict[str, Source] = {}

        def source(factor: Any) -> Source:
            return sources.setdefault(factor.expr, _source(factor, aliases))

        left_side, right_side = getattr(parsed, "lhs", ()), getattr(parsed, "rhs", parsed)
        if not isinstance(right_side, formulaic.SimpleFormula) or len(left_side) > 1:
            raise ValueError(
                f"The formula {text!r} must have one response and one part, as in 'y ~ a + b'. "
                "Write counts as 'cbind(successes, failures) ~ a + b'."
            )
        terms = [tuple(map(source, term.factors)) for term in right_side if str(term) != "1"]
        offsets = [term for term in terms if (term[0].code or "").startswith("offset(")]
        if not (kept := tuple(term for term in terms if term not in offsets)):
            raise ValueError(f"The formula {text!r} has no predictors. Name at least one.")
        response = source(left_side[0].factors[0]) if len(left_side) else None
        return cls(kept, len(terms) < len(right_side), response, tuple(t[0] for t in offsets))


def _no_such_column(name: str, aliases: dict[str, Any]) -> ValueError:
    return ValueError(
        f"The formula names {name!r}, but the columns of X are {listing(aliases.values(), 20)}. "
        "Put backticks round a name that has spaces or symbols."
    )


def _hide_names(text: str, aliases: dict[str, Any]) -> str:
    alias_of = {str(name): alias for alias, name in aliases.items()}

    def swap(match: re.Match[str]) -> str:
        if match["bare"] is not None:
            if match["use"] is None and match["bare"] in alias_of:
                return alias_of[match["bare"]]
            stem, dot, rest = match[0].partition(".")
            return alias_of.get(stem, stem) + dot + rest if dot and stem != "np" else match[0]
        if match["ticked"] is None and match["quoted"] is None:
            return match[0]
        name = match["ticked"] if match["quoted"] is None else ast.literal_eval(match["quoted"])
        if name not in alias_of:
            raise _no_such_column(name, aliases)
        return alias_of[name]

    return _NAME.sub(swap, text)


def _source(factor: Any, aliases: dict[str, Any]) -> Source:
    if factor.expr in aliases:
        return Source(aliases[factor.expr])
    if factor.eval_method.value != "python":
        raise _no_such_column(factor.expr, aliases)
    used = {match[0]: aliases[match[0]] for match in _ALIAS.finditer(factor.expr)}
    return Source(_ALIAS.sub(lambda match: str(used[match[0]]), factor.expr), factor.expr, used)
