"""A problem's mathematics as text and as LaTeX. Users' names and labels stay out of the LaTeX."""

import re
from collections.abc import Sequence
from typing import Any

from .columns import listing
from .constraints import Budget, Constraint
from .losses import BinaryLoss, Discriminant, HardMargin
from .penalties import Penalty
from .statement import Statement

_TO_LATEX = [
    (r"(\d)e([+-]\d+)", lambda m: rf"{m[1]} \cdot 10^{{{int(m[2])}}}"),
    (r"\^([\d.]+)", r"^{\1}"),
    (r"_(ik|iy)\b", r"_{\1}"),
    (r"mean_i", r"\\frac{1}{\\sum_i w_i} \\sum_i w_i \\,"),
    (r"(?<![\\\w])(sum|log|exp|max|Phi)(?![a-zA-Z])", r"\\\1"),
    (r"(?<![\\\w])([a-zA-Z]{3,})", r"\\operatorname{\1}"),
    (r"\\operatorname\{in\}| in ", r" \\in "),
    (r"\bb(?![a-z])", r"\\beta"),
    (r"<=", r"\\le"),
    (r">=", r"\\ge"),
    (r"\|\|", r"\\|"),
    (r"'", r"^\\top "),
]


def _lines(
    statement: Statement, penalty: Penalty | None, constraints: Sequence[Any], standardize: bool
) -> list[tuple[str, str]]:
    def scaled(formula: str) -> str:
        if not standardize:
            return formula
        formula = formula.replace("b_j^2", "(b_j)^2")
        return re.sub(r"\bb(_[jg])?\b", r"s\1 b\1", formula)

    loss, data = statement.loss, statement.data
    summands = penalty.summands() if penalty else ()
    penalties = [
        scaled(each.formula()) if each.standardized else each.formula() for each in summands
    ]
    is_hard = isinstance(loss, HardMargin)
    costs = filter(None, [None if is_hard else loss.formula(), *penalties])
    limits = [loss.formula()] if is_hard else []
    for number, constraint in enumerate(constraints, start=1):
        formula = constraint.formula() if isinstance(constraint, Constraint) else f"b in C_{number}"
        limits.append(scaled(formula) if isinstance(constraint, Budget) else formula)
    lines = [("minimise", " + ".join(costs) or "0")]
    lines += [("" if row else "subject to", limit) for row, limit in enumerate(limits)]
    if not isinstance(loss, Discriminant):
        offset = "" if data.offset is None else "offset_i + "
        intercept = "b_0 + " if statement.intercept and not statement.n_cuts else ""
        lines.append(("where", f"f_i = {offset}{intercept}x_i'b"))
    return lines


def as_text(
    statement: Statement, penalty: Penalty | None, constraints: Sequence[Any], standardize: bool
) -> str:
    lines = _lines(statement, penalty, constraints, standardize)
    data, classes = statement.data, statement.data.response.classes
    if isinstance(statement.loss, Discriminant):
        lines.append(
            ("where", "S is the pooled covariance, m_k a class's mean and m the overall mean")
        )
    if classes is not None and isinstance(statement.loss, BinaryLoss):
        lines.append(
            ("", f"y_i is +1 for {listing(classes[1:])} and -1 for {listing(classes[:1])}")
        )
    elif classes is not None:
        lines.append(("", f"the classes are {listing(classes)}"))
    if statement.n_cuts:
        lines.append(("", "c holds the cut-points"))
    scales = [each.standardized for each in (penalty.summands() if penalty else ())]
    if standardize and (any(scales) or any(isinstance(c, Budget) for c in constraints)):
        lines.append(("", "s_j is the standard deviation of column j"))
    is_plain = data.weights.min() == 1 and data.weights.sum() == len(data.weights)
    weighted = "" if is_plain else "weighted "
    lines.append(("on", f"{len(data.weights):,} {weighted}rows and {data.columns.count:,} columns"))
    return "\n".join(f"{heading:<12}{body}" for heading, body in lines)


def as_latex(
    statement: Statement, penalty: Penalty | None, constraints: Sequence[Any], standardize: bool
) -> str:
    rows = []
    for heading, body in _lines(statement, penalty, constraints, standardize):
        for pattern, replacement in _TO_LATEX:
            body = re.sub(pattern, replacement, body)  # type: ignore[call-overload]
        rows.append(rf"\text{{{heading}}} \quad & {body}")
    return "$$\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}$$"
