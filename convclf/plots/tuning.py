"""The cross-validation curve.

The parameter with the most values runs across, from the simplest model on the left, and each
setting of the others is a curve. Where no parameter is common to all, the candidates run across.
"""

import math
import textwrap
from numbers import Real
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import listing
from .canvas import GUIDE, axes, legend, literal, log_scale, palette, size_in_points

_MOST_TICKS = 25


def cross_validation(model: Any, ax: Axes | None = None, *, along: str | None = None) -> Axes:
    """The held-out loss, one standard error either side, and the choice of each rule.

    `along` names the parameter that runs across. Failed candidates are crosses along the top.
    """
    check_is_fitted(model)
    if not hasattr(model, "curve_"):
        raise TypeError(f"model must be a CrossValidated, but it is a {type(model).__name__}.")
    settings = model.curve_.drop(columns=["mean", "se"])
    mean, se = model.curve_[["mean", "se"]].to_numpy(float).T
    across, others = _split(settings, along)
    group, names = pd.factorize(np.array(_describe(settings[others]), dtype=object))
    ax = axes(ax)
    x, is_numeric = _place(ax, settings[across])
    if not is_numeric:
        x = x + 0.5 * (group - (len(names) - 1) / 2) / len(names)
    scored = np.isfinite(mean)
    for code, colour in enumerate(_colours(len(names))):
        rows = np.flatnonzero(group == code)
        rows = rows[np.argsort(x[rows], kind="stable")]
        heights = np.where(scored[rows], mean[rows], np.nan)
        # The bars of many curves would hide them all, and the rules use only the lowest one's.
        if len(names) <= 4 or code == group[model.min_index_] or not is_numeric:
            bars = heights - se[rows], heights + se[rows]
            ax.vlines(x[rows], *bars, color=colour, alpha=0.45, linewidth=1, gid="errors")
        ax.plot(
            x[rows],
            heights,
            "o-" if is_numeric else "o",
            color=colour,
            markersize=2.5 if len(rows) > 40 else 4,
            linewidth=1.2,
            label=literal(names[code], 60) if others else None,
            gid="curve",
        )
    if mean[scored].max() > 20 * mean[scored].min() > 0:
        ax.set_yscale("log")
    if not scored.all():
        ax.set_ymargin(0.1)
        crosses: dict[str, Any] = {
            "color": "C3",
            "transform": ax.get_xaxis_transform(),
            "label": "failed",
        }
        ax.plot(x[~scored], np.full((~scored).sum(), 0.97), "x", **crosses)
    # A tick already names a candidate that is not a number.
    texts = [f": {literal(text)}" * is_numeric for text in _describe(settings)]
    _mark_rules(ax, model, x, mean, se, texts)
    ax.set_ylabel(f"cross-validated {literal(model.scoring_)}")
    legend(ax)
    return ax


def _is_absent(value: Any) -> bool:
    return isinstance(value, float) and np.isnan(value)


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())


def _describe(settings: pd.DataFrame) -> list[str]:
    """Each row, such as "lam = 0.1, q = 2". Names lose their prefixes if they still differ."""
    names = [name.rpartition("__")[2] for name in settings]
    names = names if len(set(names)) == len(names) else list(settings)
    return [
        ", ".join(f"{n} = {_text(v)}" for n, v in zip(names, row, strict=True) if not _is_absent(v))
        for row in settings.astype(object).to_numpy()
    ]


def _is_numeric(column: pd.Series) -> bool:
    return all(isinstance(v, Real) and not isinstance(v, bool) and math.isfinite(v) for v in column)


def _split(settings: pd.DataFrame, along: str | None) -> tuple[list[str], list[str]]:
    """The parameters that run across, and those that tell the curves apart."""
    counts = {name: len(set(map(str, column))) for name, column in settings.items()}
    common = [name for name, column in settings.items() if not any(map(_is_absent, column))]
    if along is not None and along not in common:
        raise ValueError(
            f"along must be a parameter that every candidate has ({listing(common)}), but it is "
            f"{along!r}."
        )
    varying = [name for name in counts if counts[name] > 1] or list(counts)
    if along is None:
        if not (choices := [name for name in common if name in varying]):
            return varying, []
        along = max(choices, key=lambda name: (_is_numeric(settings[name]), counts[name]))
    return [along], [name for name in varying if name != along and counts[name] > 1]


def _place(ax: Axes, settings: pd.DataFrame) -> tuple[Array, bool]:
    """Each candidate's position, and whether that is its value. Sets the axis up to match."""
    is_single = settings.shape[1] == 1
    ax.set_xlabel(literal(settings.columns[0], 60) if is_single else "candidate")
    if is_single and _is_numeric(column := settings.iloc[:, 0]):
        x = column.to_numpy(float)
        values = np.unique(x)
        positive = values[values > 0]
        is_wide = len(positive) > 1 and values[0] >= 0 and positive[-1] >= 10 * positive[0]
        if is_wide and np.diff(values)[-1] > 4 * np.diff(values)[0]:
            log_scale(ax, values)
            if values[0] >= 1 and values[-1] <= 1000:  # counts, such as k
                ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                ax.xaxis.set_major_formatter("{x:g}")
        elif not (values % 1).any():
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.xaxis.set_inverted(bool(x[0] > np.median(values)))
        return x, True
    texts = list(map(_text, settings.iloc[:, 0])) if is_single else _describe(settings)
    codes, names = pd.factorize(np.array(texts, dtype=object))
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    room = int(size_in_points(ax)[0] / (5.5 * len(ticks)))  # in characters
    wrapped = [textwrap.wrap(names[k], max(room, 1), break_long_words=False) for k in ticks]
    if all(len(lines) < 4 and all(len(line) <= room for line in lines) for lines in wrapped):
        ax.set_xticks(ticks, ["\n".join(map(literal, lines)) for lines in wrapped], size="small")
    else:
        labels = [literal(names[k]) for k in ticks]
        ax.set_xticks(ticks, labels, rotation=35, ha="right", rotation_mode="anchor", size="small")
    ax.set_xlim(-0.5, len(names) - 0.5)
    return codes.astype(float), False


def _colours(count: int) -> list[Any]:
    """Many curves come in order of complexity, which a gradient shows."""
    gradient = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count))
    return palette(count) if count <= 6 else list(gradient)


def _mark_rules(ax: Axes, model: Any, x: Array, mean: Array, se: Array, texts: list[str]) -> None:
    lowest = model.min_index_
    rules = [("min", "minimum", lowest, "o")]
    if np.isfinite(se[lowest]):
        ax.axhline(mean[lowest] + se[lowest], linestyle="--", gid="threshold", **GUIDE)
        rules.append(("1se", "one SE", model.one_se_index_, "s"))
    for rule, name, row, marker in rules:
        chosen = " (chosen)" if rule == model.rule else ""
        ax.axvline(x[row], linestyle=":", **GUIDE)
        ax.plot(
            x[row],
            mean[row],
            marker,
            color="black",
            markerfacecolor="none",
            markersize=10,
            markeredgewidth=1.8 if chosen else 1,
            label=f"{name}{chosen}{texts[row]}",
            gid=rule,
        )
