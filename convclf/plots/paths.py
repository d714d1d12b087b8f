"""Coefficients against lambda, with the largest named at the end of their lines.

Only coefficients that are ever non-zero are drawn, and the unnamed ones as one artist. Names are
spaced so as not to collide, and a thin leader joins each to its line.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.optimize import isotonic_regression

from ..arrays import Array
from ..columns import listing
from ..parameters import check_number
from ..solvers.path import Path
from .canvas import (
    GUIDE,
    axes,
    column_text,
    legend,
    literal,
    log_scale,
    palette,
    scales,
    size_in_points,
)

_FONT_SIZE = 8


def coefficient_path(
    path: Path,
    ax: Axes | None = None,
    *,
    scale: Any = None,
    of_class: Any = None,
    max_names: int = 20,
) -> Axes:
    """From the largest lambda on the left. Up to `max_names` lines are named, as room allows.

    `scale` multiplies each column's coefficient: `X.std()` makes their sizes comparable. Several
    classes get a colour each, unless `of_class` picks one.
    """
    check_number("max_names", max_names, 0)
    order = np.argsort(-path.lams)
    lams, width = path.lams[order], (*path.coef_shape, 1)[1]
    groups = list(range(width)) if path.classes is None else path.classes.tolist()
    flat = path.coefs.reshape(len(lams), -1)
    used = np.flatnonzero(flat.any(axis=0))
    if of_class is not None:
        if width == 1 or of_class not in groups:
            choices = f"one of {listing(groups)}" if width > 1 else "None for a single score"
            raise ValueError(f"of_class must be {choices}, but it is {of_class!r}.")
        used = used[used % width == groups.index(of_class)]
    column, group = np.divmod(used, width)
    coefs = flat[np.ix_(order, used)]
    coefs *= scales(scale, path.names)[column]

    ax = axes(ax)
    room = int(size_in_points(ax)[1] / (1.5 * _FONT_SIZE))
    ranked = np.argsort(-np.abs(coefs).max(axis=0), kind="stable")
    named, rest = np.split(ranked, [min(int(max_names), room)])
    by_class = width > 1 and of_class is None
    if by_class:
        colours = [palette(width)[k] for k in group[named]]
        for label, colour in zip(groups, palette(width), strict=True):
            ax.plot([], [], color=colour, label=literal(label))
    else:
        colours = [f"C{k}" for k in range(len(named))]
    log_scale(ax, lams)
    ax.set_xlabel("lambda")
    ax.plot(lams[[0, -1]], [0, 0], **GUIDE)
    if len(rest):
        segments = np.stack(np.broadcast_arrays(lams, coefs[:, rest].T), axis=-1)
        faint = np.array(palette(width))[group[rest]] if by_class else "0.6"
        others = LineCollection(list(segments), colors=faint, linewidths=0.5, alpha=0.35, zorder=1)
        others.set(rasterized=len(rest) > 1000, label=None if by_class else f"{len(rest):,} more")
        ax.add_collection(others)
    marker = "o" if len(lams) < 10 else None
    for k, colour in zip(named, colours, strict=True):
        ax.plot(lams, coefs[:, k], color=colour, linewidth=1.3, marker=marker, gid="coefficient")
    ax.autoscale_view()
    if not ax.xaxis_inverted():
        ax.invert_xaxis()
    ylabel = "coefficient" if scale is None else "scaled coefficient"
    ax.set_ylabel(ylabel if of_class is None else f"{ylabel} for {literal(of_class)}")
    names = [path.names[j] for j in column[named]]
    texts = [column_text(name, 28) for name in names]
    _name_ends(ax, lams[-1], coefs[-1, named], texts, colours)
    _count_axis(ax, lams, np.count_nonzero(coefs, axis=1))
    if ax.get_legend_handles_labels()[0]:
        legend(ax, beside=by_class and width > 5, place="upper left")
    return ax


def _count_axis(ax: Axes, lams: Array, counts: Array) -> None:
    """Along the top, as glmnet has it. Lambdas are picked for even spacing on the page."""
    across = ax.xaxis.get_transform().transform(lams)
    most = 6 if counts.max() < 1000 else 4
    picked = np.unique(
        np.abs(across - np.linspace(across[0], across[-1], most)[:, None]).argmin(axis=1)
    )
    # A secondary axis would do, but it cannot follow the scale that a lambda of 0 needs.
    top = ax.inset_axes((0, 1, 1, 1e-6), frame_on=False, yticks=[])
    log_scale(top, lams)
    top.xaxis.set(ticks_position="top", label_position="top")
    top.set_xticks(lams[picked], [f"{count:,}" for count in counts[picked]], fontsize="small")
    top.tick_params(which="minor", top=False, labeltop=False)
    top.set_xlabel("non-zero coefficients", fontsize="small")
    top.set_xlim(ax.get_xlim())
    ax.callbacks.connect("xlim_changed", lambda moved: top.set_xlim(moved.get_xlim()))


def _name_ends(ax: Axes, end: float, heights: Array, texts: list[str], colours: list[Any]) -> None:
    if not texts:
        return
    width, height = size_in_points(ax)
    bottom, top = ax.get_ylim()
    order = np.argsort(heights, kind="stable")
    # The nearest positions that keep a line's height apart are an isotonic regression.
    steps = np.arange(len(order)) * 1.35 * _FONT_SIZE / height
    wanted = (heights[order] - bottom) / (top - bottom)
    edge = _FONT_SIZE / height
    places = np.clip(isotonic_regression(wanted - steps).x, edge, 1 - edge - steps[-1]) + steps
    labels = [
        ax.annotate(
            texts[k],
            (end, heights[k]),
            xytext=(1, place),
            textcoords="axes fraction",
            color=colours[k],
            fontsize=_FONT_SIZE,
            va="center",
        )
        for k, place in zip(order, places, strict=True)
    ]
    # Widen the axis to hold the names, so that they need no room from the figure's layout.
    widest = max(label.get_window_extent().width for label in labels) / ax.bbox.width
    share = min(1.08 * widest + 24 / width, 0.6)
    scale = ax.xaxis.get_transform()
    left, last = scale.transform([ax.get_xlim()[0], end])
    ax.set_xlim(*scale.inverted().transform([left, left + (last - left) / (1 - share)]))
    for label, k, place in zip(labels, order, places, strict=True):
        start = 1 - share + 20 / width
        label.set_x(start)
        ends = [wanted[order == k][0], place]
        leader = {"color": colours[k], "linewidth": 0.6, "linestyle": ":"}
        ax.plot([1 - share, start - 2 / width], ends, transform=ax.transAxes, **leader)
    # No lambda was solved under the names, so no tick belongs there.
    for minor in False, True:
        ticks = ax.get_xticks(minor=minor)
        ax.set_xticks(ticks[(ticks >= end) & (ticks <= ax.get_xlim()[0])], minor=minor)
