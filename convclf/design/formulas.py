"""Formulas, which formulaic parses into terms.

The formula is the user's code, but column names are data. So each name is swapped for a numbered
alias before anything is parsed or evaluated, and swapped back only to make labels.
"""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from ..columns import listing, spelt_alike, suggestion
from .sources import ALIAS, Source, is_known_to_code, show_names
from .variables import is_unnamed

_TEXT = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_NAME = re.compile(
    rf"`(?P<ticked>[^`]*)`|\bQ\(\s*(?P<quoted>{_TEXT})\s*\)|{_TEXT}|\^"
    r"|(?<![\w.])(?P<bare>[^\W\d][\w.]*)(?P<use>\s*(?:\(|=(?!=)))?"
)
_OPENING = re.compile(rf"{_TEXT}|(?P<code>\w\s*\(|\{{)|(?P<group>\()")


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
        """The columns that the terms use."""
        sources = [source for term in self.terms for source in term]
        return list(dict.fromkeys(name for source in sources for name in source.variables))

    @classmethod
    def parse(cls, text: Any, names: Sequence[Any], reserved: Sequence[Any] = ()) -> Self:
        """`names` are the frame's columns, of which "." leaves out the `reserved` ones."""
        import formulaic

        if not isinstance(text, str):
            raise TypeError(f"formula must be text such as 'y ~ a + b', but it is {text!r}.")
        aliases = {f"_column{position}_": name for position, name in enumerate(names)}
        hidden = _wrap_comparisons(_hide_names(text, aliases))
        _check_precedence(hidden, aliases)
        offset_code = _offset_code(hidden)
        unused = [
            alias
            for alias, name in aliases.items()
            if not (name in reserved or alias in offset_code or is_unnamed(name))
        ]
        try:
            parsed: Any = formulaic.Formula(
                hidden, _context={"__formulaic_variables_available__": unused}
            )
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            reason = show_names(str(error).splitlines()[0], aliases)
            raise ValueError(
                f"The formula {text!r} cannot be read: {reason}{_syntax_remedy(text, names)}"
            ) from None
        sources: dict[str, Source] = {}

        def source(factor: Any) -> Source:
            return sources.setdefault(factor.expr, _source(factor, aliases))

        left_side, right_side = getattr(parsed, "lhs", []), getattr(parsed, "rhs", parsed)
        is_simple = isinstance(right_side, formulaic.SimpleFormula) and not isinstance(
            left_side, tuple
        )
        if not is_simple or sum(len(term.factors) for term in left_side) > 1:
            raise ValueError(
                f"The formula {text!r} must have one response and one part, as in 'y ~ a + b'. "
                "Write counts as 'cbind(successes, failures) ~ a + b'."
            )
        terms = [tuple(map(source, term.factors)) for term in right_side if str(term) != "1"]
        response = source(left_side[0].factors[0]) if len(left_side) else None
        _check_terms(terms, response, hidden, aliases)
        offsets = tuple(term[0] for term in terms if _is_offset(term[0]))
        kept = tuple(term for term in terms if not _is_offset(term[0]))
        return cls(kept, len(terms) < len(right_side), response, offsets)


def _up_to_closing(text: str) -> str:
    """The text before the bracket that closes one already open. Quoted brackets do not count."""
    bare = re.sub(_TEXT, lambda match: " " * len(match[0]), text)
    depths = accumulate((character in "({") - (character in ")}") for character in bare)
    return text[: next((k for k, depth in enumerate(depths) if depth < 0), None)]


def _offset_code(text: str) -> str:
    """What lies inside each offset()."""
    return " ".join(map(_up_to_closing, re.split(r"\boffset\(", text)[1:]))


def _is_comparison(code: str) -> bool:
    """Whether it is one, or several joined by & or |."""
    try:
        node = ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        return False
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        node = node.right if isinstance(node.right, ast.Compare) else node.left
    return isinstance(node, ast.Compare)


def _wrap_comparisons(text: str) -> str:
    """As in R, a comparison needs no I() in brackets of its own, or as the response."""
    left, tilde, right = text.partition("~")
    if tilde and _is_comparison(left):
        text = f"I({left.strip()}) ~{right}"
    wrapped, start = "", 0
    while match := _OPENING.search(text, start):
        wrapped, end = wrapped + text[start : match.start()], match.end()
        if match["code"] or match["group"]:
            inside = _up_to_closing(text[end:])
            is_comparison = bool(match["group"]) and _is_comparison(inside)
            wrapped += "I" * is_comparison
            end += len(inside) if is_comparison or match["code"] else 0
        wrapped, start = wrapped + text[match.start() : end], end
    return wrapped + text[start:]


def _check_precedence(text: str, aliases: dict[str, Any]) -> None:
    """Python reads x > 0 & owner as x > (0 & owner), which runs, and is not what R would mean."""
    for opening in (match for match in _OPENING.finditer(text) if match.lastgroup):
        inside = _up_to_closing(text[opening.end() :])
        own = re.sub(_TEXT, "", inside)
        while own != (outer := re.sub(r"[({\[][^(){}\[\]]*[)}\]]", "", own)):
            own = outer
        if any(
            re.search("[&|]", part) and re.search("[=!]=|[<>]", part) for part in own.split(",")
        ):
            raise ValueError(
                f"In the formula's ({show_names(inside, aliases)}), & and | would act before the "
                "comparison. Put each comparison in brackets, as in ((k == 1) & (x > 0))."
            )


def _syntax_remedy(text: str, names: Sequence[Any]) -> str:
    unquoted = re.sub(rf"`[^`]*`|{_TEXT}", "", text).casefold()
    for name in map(str, names):
        if " " in name.strip() and name.strip().casefold() in unquoted:
            return f" Put backticks round a name that has spaces, as in `{name}`."
    if re.search(r"[=!]=|[<>&]", unquoted):
        return " Put a whole comparison in brackets, as in (k == 1) or ((k == 1) & (x > 0))."
    return ""


def _is_offset(source: Source) -> bool:
    return source.code is not None and source.code.startswith("offset(")


def _check_terms(
    terms: list[tuple[Source, ...]], response: Source | None, hidden: str, aliases: dict[str, Any]
) -> None:
    """Refuse what parses, but cannot be what was meant."""
    if any(len(term) > 1 and any(map(_is_offset, term)) for term in terms):
        raise ValueError("An offset() has no coefficient, so it cannot be in an interaction.")
    sources = [source for term in terms for source in term]
    if response is not None and response in sources:
        raise ValueError(f"The response {response.label!r} is on both sides of the formula.")
    code = "".join(source.code or "" for source in (*sources, response or Source(None)))
    for alias in re.findall(r"(_column\d+_)\s*\*\*", hidden):
        if hidden.replace(" ", "").count(f"{alias}**") > code.count(f"{alias} **"):
            name = aliases[alias]
            raise ValueError(
                f"In a formula, a power of {name} means its interaction with itself, which is "
                f"just {name}. Write I({name}**2) or poly({name}, 2)."
            )


def _no_such_column(name: str, aliases: dict[str, Any]) -> ValueError:
    return ValueError(
        f"The formula names {name!r}, but the columns of X are {listing(aliases.values(), 20)}."
        f"{suggestion(name, aliases.values())} Put backticks round a name that has spaces or "
        "symbols."
    )


def _hide_names(text: str, aliases: dict[str, Any]) -> str:
    alias_of = {str(name): alias for alias, name in aliases.items()}

    def swap(match: re.Match[str]) -> str:
        if match["bare"] is not None:
            if match["use"] is None and match["bare"] in alias_of:
                return alias_of[match["bare"]]
            stem, dot, rest = match[0].partition(".")
            is_method = dot and stem not in ("np", "contr")
            return alias_of.get(stem, stem) + dot + rest if is_method else match[0]
        if match["ticked"] is None and match["quoted"] is None:
            return "**" if match[0] == "^" else match[0]  # a power inside I() too, as in R
        name = match["ticked"] if match["quoted"] is None else ast.literal_eval(match["quoted"])
        if name not in alias_of:
            raise _no_such_column(name, aliases)
        return alias_of[name]

    return _NAME.sub(swap, text)


def _source(factor: Any, aliases: dict[str, Any]) -> Source:
    if factor.expr in aliases:
        return Source(aliases[factor.expr])
    # formulaic takes when.dt.year for one name, but here it starts with a column.
    if factor.eval_method.value != "python" and not ALIAS.match(factor.expr):
        raise _no_such_column(factor.expr, aliases)
    for match in _NAME.finditer(factor.expr):
        name = match["bare"] if match["use"] is None else None
        if name and not is_known_to_code(name) and spelt_alike(name, aliases.values()):
            raise _no_such_column(name, aliases)
    used = {match[0]: aliases[match[0]] for match in ALIAS.finditer(factor.expr)}
    # formulaic's exp10 is x ** 10. Models that 0.2.0 pickled were fitted to that, so it stays.
    code = _NAME.sub(lambda call: "power_of_ten(" if call[0] == "exp10(" else call[0], factor.expr)
    return Source(show_names(factor.expr, used), code, used)
