"""Coefficients and marginal effects, a row a term, with their intervals.

What has no position or no interval is still shown: an infinite value is an arrow at the edge, and
an aliased or undefined one is a word. Several classes share a term's row, each in its own colour.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..inference.any_model import summary_of
from ..inference.summary import Summary
from ..parameters import check_number
from .canvas import GUIDE, MARKERS, axes, column_text, legend, literal, palette, scales, unwrap


def coefficients(
    model_or_summary: Any,
    ax: Axes | None = None,
    *,
    intercept: bool = False,
    scale: Any = None,
    max_terms: int = 30,
) -> Axes:
    """Estimates, with intervals where the fit has valid ones. A hollow marker is an exact zero.

    `intercept` adds the intercept or cut-points. `scale` multiplies each column's coefficient:
    `X.std()` makes their sizes comparable. Beyond `max_terms`, only the largest are drawn.
    """
    summary = _summary(model_or_summary)
    rows = _rows(summary.table, "coef", summary.marks)
    is_intercept = summary.is_constant
    columns = pd.Index(rows.term[~is_intercept].unique(), tupleize_cols=False)
    factors = np.append(scales(scale, tuple(columns)), 1.0)
    factors = factors[np.where(is_intercept, -1, columns.get_indexer(rows.term))]
    rows[["value", "lower", "upper"]] = rows[["value", "lower", "upper"]].mul(factors, axis=0)
    if not intercept and not is_intercept.all():
        rows = rows[~is_intercept]
    ax = _forest(ax, rows, max_terms)
    name = "coefficient" if scale is None else "scaled coefficient"
    has_intervals = rows.lower.notna().any()
    detail = f"with {100 * summary.level:g}% interval" if has_intervals else "with no interval"
    ax.set_xlabel(f"{name}{' (log odds)' * summary.is_log_odds}, {detail}")
    return ax


def marginal_effects(effects: pd.DataFrame, ax: Axes | None = None, *, max_terms: int = 30) -> Axes:
    """The table from `model.marginal_effects(X)`, or some of its rows, with its intervals."""
    if not isinstance(effects, pd.DataFrame) or not {"effect", "lower", "upper"} <= set(effects):
        raise TypeError(
            "effects must be the table that model.marginal_effects(X) returns, with its columns "
            "effect, lower and upper."
        )
    rows = _rows(effects, "effect", {})
    ax = _forest(ax, rows, max_terms)
    detail = "with confidence interval" if rows.lower.notna().any() else "with no interval"
    ax.set_xlabel(f"marginal effect, {detail}")
    return ax


def _summary(given: Any) -> Summary:
    if isinstance(given, Summary):
        return given
    if isinstance(given, Pipeline):
        return _summary(given[-1])
    model = unwrap(given)[0]
    if hasattr(model, "summary"):
        # A search's own summary withholds the intervals that its choice made wrong.
        return (given if hasattr(given, "summary") else model).summary()
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        raise TypeError(
            f"This {type(model).__name__} has no coefficients. Pass a fitted linear model, or its "
            "summary()."
        )
    return summary_of(model)


def _rows(table: pd.DataFrame, value: str, marks: Mapping[int, str]) -> pd.DataFrame:
    index = table.index
    return pd.DataFrame(
        {
            "group": index.get_level_values(0) if index.nlevels > 1 else "",
            "term": pd.Series(list(index.get_level_values(-1)), dtype=object),
            "value": table[value].to_numpy(),
            "lower": table["lower"].to_numpy(),
            "upper": table["upper"].to_numpy(),
            "mark": [marks.get(position, "") for position in range(len(table))],
        }
    )


def _forest(ax: Axes | None, rows: pd.DataFrame, max_terms: int) -> Axes:
    most = int(check_number("max_terms", max_terms, 1))
    if rows.empty:
        raise ValueError("The table has no rows to draw.")
    term, terms = pd.factorize(rows.term)
    group, groups = pd.factorize(rows.group)
    sizes = rows.value.abs().groupby(term).max().fillna(0).to_numpy()
    shown = np.sort(np.argsort(-sizes, kind="stable")[:most])
    if len(shown) < len(terms) and sizes.any():
        shown = shown[sizes[shown] > 0]
    dodge = 0.75 * (group - (len(groups) - 1) / 2) / len(groups)
    rows = rows.assign(group=group, height=np.searchsorted(shown, term) + dodge)
    rows = rows[np.isin(term, shown)]

    ax = axes(ax, np.clip(1.2 + len(shown) * (0.17 + 0.09 * len(groups)), 2.6, 14))
    ends = np.append(rows[["value", "lower", "upper"]].to_numpy(), 0)
    low, high = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
    margins = 0.06 + 0.16 * np.isin([-np.inf, np.inf], ends)
    left, right = np.array([low, high]) + (high - low or 1) * margins * [-1, 1]
    inset = 0.02 * (right - left)
    ax.axvline(0, **GUIDE)
    for code, colour in enumerate(palette(len(groups))):
        style = {"color": colour, "marker": MARKERS[code % len(MARKERS)], "linestyle": "none"}
        style["markersize"] = 6 if len(groups) < 4 else 4
        label = literal(groups[code]) if len(groups) > 1 else None
        _draw(ax, rows[rows.group == code], (left + inset, right - inset), style, label)
    ax.set_yticks(range(len(shown)), [column_text(terms[k]) for k in shown])
    ax.set(xlim=(left, right), ylim=(len(shown) - 0.5, -0.5))
    if len(shown) > 15:
        ax.tick_params(axis="y", labelsize="small")
    if len(shown) < len(terms):
        kind = "non-zero" if np.count_nonzero(sizes) == len(shown) else "largest"
        ax.set_ylabel(f"the {len(shown)} {kind} of {len(terms):,} terms")
    if len(groups) > 1:
        for k in range(1, len(shown), 2):
            ax.axhspan(k - 0.5, k + 0.5, color="0.5", alpha=0.08, linewidth=0)
        legend(ax, beside=True)
    return ax


def _draw(
    ax: Axes, rows: pd.DataFrame, edges: tuple[float, float], style: Any, label: str | None
) -> None:
    colour, placed = style["color"], rows[np.isfinite(rows.value) & (rows.mark != "aliased")]
    bounded = rows.dropna(subset=["lower", "upper"])
    ax.hlines(bounded.height, *bounded[["lower", "upper"]].clip(*edges).T.to_numpy(), color=colour)
    moved, zero = placed[placed.value != 0], placed[placed.value == 0]
    ax.plot(moved.value, moved.height, **style, label=label, gid="estimates")
    ax.plot(zero.value, zero.height, **style, markerfacecolor="white", gid="zeros")
    for limit, edge, marker in zip((-np.inf, np.inf), edges, "<>", strict=True):
        heights = rows.height[(rows[["value", "lower", "upper"]] == limit).any(axis=1)]
        ax.plot(np.full(len(heights), edge), heights, marker, color=colour, gid="infinite")
    for value, height, mark in rows[["value", "height", "mark"]].itertuples(index=False):
        word = f"{value:+}" if np.isinf(value) else mark or "undefined" * bool(np.isnan(value))
        if word:
            x = np.clip(np.nan_to_num(value), *edges)
            side = -1 if x > np.mean(edges) else 1
            ax.annotate(
                word,
                (x, height),
                xytext=(7 * side, 0),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="center",
                color=colour,
                fontsize="small",
                bbox={"color": ax.get_facecolor(), "pad": 0.5},
            )
