"""The iterates of bisection and Newton-Raphson.

A `Root` does not say which method made it, and Newton-Raphson may damp a step or bisect instead.
So brackets are drawn where the steps halve, and a tangent only where a step followed one.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..roots import Root
from .canvas import GUIDE, axes, legend, literal, size_in_points

_MOST_BRACKETS = 7


def root_iterates(
    f: Callable[[Any], Any],
    root: Root,
    ax: Axes | None = None,
    *,
    residuals: bool = False,
    label: str | None = None,
) -> Axes:
    """Numbered iterates on the graph of f; for two unknowns, among the curves where each f is 0.

    With `residuals`, or more than two unknowns, it is the largest |f| at each iterate instead.
    Several of those overlay, each named by its `label`.
    """
    if not isinstance(root, Root):
        raise TypeError("root must be the Root that cc.roots.bisect or cc.roots.newton returns.")
    iterates = root.history.reshape(len(root.history), -1)

    def evaluate(points: Array) -> Array:
        values = np.full(points.shape, np.nan)
        for row, point in zip(values, points, strict=True):
            # The picture reaches beyond the iterates, perhaps out of f's domain.
            try:
                with np.errstate(all="ignore"):
                    value = np.ravel(f(point.copy() if root.history.ndim > 1 else point.item()))
            except (ArithmeticError, ValueError):
                continue
            if np.isrealobj(value):
                row[:] = value
        return np.where(np.isfinite(values), values, np.nan)

    ax, name = axes(ax), None if label is None else literal(label)
    if residuals or iterates.shape[1] > 2:
        _residuals(ax, np.abs(evaluate(iterates)).max(axis=1), name)
    elif iterates.shape[1] == 2:
        _system(ax, evaluate, iterates, name or "iterates")
    else:
        _graph(ax, lambda x: evaluate(x[:, None])[:, 0], iterates[:, 0], name or "iterates")
    legend(ax)
    return ax


def _residuals(ax: Axes, sizes: Array, name: str | None) -> None:
    # An exact zero has no place on a log axis, so it stands at the rounding of the largest value.
    floor = 1e-17 * (np.nanmax(sizes, initial=0) or 1)
    ax.plot(np.where(sizes == 0, floor, sizes), ".-", label=name)
    ax.set(yscale="log", xlabel="iterate", ylabel="largest |f|")
    ax.locator_params(axis="x", integer=True)


def _window(points: Array, margin: float) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    reach = np.where(high > low, margin * (high - low), 0.5 * np.maximum(abs(low), 1))
    return np.array([low - reach, high + reach])


def _graph(ax: Axes, f: Callable[[Array], Array], x: Array, name: str) -> None:
    steps = np.abs(np.diff(x[: _MOST_BRACKETS + 1]))
    is_bisection = len(steps) > 1 and np.allclose(steps[1:] / steps[:-1], 0.5, rtol=1e-6)
    # A midpoint is followed by a step of a quarter of its bracket.
    brackets = (x[: len(steps), None] + 2 * steps[:, None] * [-1, 1]) if is_bisection else x[:0]
    left, right = _window(np.append(x, brackets), 0.05 if is_bisection else 0.15)
    grid, heights = np.linspace(left, right, 400), f(x)
    curve = f(grid)
    # Percentiles keep a pole from flattening the rest, as the iterates that close in on one would.
    seen = np.concatenate([[0], curve, heights[:1]])
    bottom, top = np.nanpercentile(seen, [5, 95])
    near = np.abs(seen - (bottom + top) / 2) <= 3 * (top - bottom)
    bottom, top = _window(np.append(seen[near], 0), 0.07)
    through_pole = (curve[1:] * np.sign(curve[:-1]) < 0) & (np.abs(np.diff(curve)) > top - bottom)
    curve[1:][through_pole] = np.nan
    ax.axhline(0, **GUIDE)
    ax.plot(grid, curve, color="black", linewidth=1.2, gid="f")
    ax.vlines(x, 0, heights, colors="C1", linestyles=":", linewidth=1)
    ax.plot(x, heights, "o", color="C1", markersize=5, label=name)
    if is_bisection:
        rows = bottom - 0.045 * (top - bottom) * np.arange(len(brackets))
        ax.hlines(rows, brackets[:, 0], brackets[:, 1], colors="C0", linewidth=2, label="brackets")
        ax.plot(x[: len(rows)], rows, "|", color="C1", markeredgewidth=2)
        bottom = rows[-1] - 0.05 * (top - bottom)
    elif tangents := _tangents(f, x, heights, right - left):
        ax.plot(*np.vstack(tangents).T, color="C0", linewidth=1, label="tangents")
    ax.plot(x[-1], heights[-1], "*", color="C3", markersize=11, label=f"ends at {x[-1]:.7g}")
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel="x", ylabel="f(x)")
    _number(ax, np.column_stack([x, heights]))


def _tangents(f: Callable[[Array], Array], x: Array, heights: Array, span: float) -> list[Array]:
    spacing = np.maximum(1e-6 * span, 1e-13 * np.abs(x))
    slopes = (f(x + spacing) - f(x - spacing)) / (2 * spacing)
    return [
        np.array([[start, height], [end, 0], [np.nan, np.nan]])
        for (start, end), height, slope in zip(pairwise(x), heights, slopes, strict=False)
        if abs(height + slope * (end - start)) < 1e-3 * abs(height)
    ]


def _system(ax: Axes, f: Callable[[Array], Array], iterates: Array, name: str) -> None:
    low, high = _window(iterates, 0.3)
    across, up = np.linspace(low, high, 60).T
    grid = np.stack(np.meshgrid(across, up), axis=-1)
    values = f(grid.reshape(-1, 2)).reshape(grid.shape)
    for k, (colour, style) in enumerate([("black", "-"), ("C0", "--")]):
        ax.contour(across, up, values[..., k], [0], colors=colour, linestyles=style, linewidths=1)
        ax.plot([], [], color=colour, linestyle=style, linewidth=1, label=f"f[{k}] = 0")
    ax.plot(*iterates.T, "o-", color="C1", markersize=5, label=name)
    end = "ends at ({:.5g}, {:.5g})".format(*iterates[-1])
    ax.plot(*iterates[-1], "*", color="C3", markersize=11, label=end)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel="x[0]", ylabel="x[1]")
    _number(ax, iterates)


def _number(ax: Axes, points: Array) -> None:
    """Number each iterate that stands clear of those already numbered."""
    places = ax.transLimits.transform(points) * size_in_points(ax)
    taken: list[int] = []
    for k, place in enumerate(places):
        if np.isfinite(place).all() and (np.hypot(*(places[taken] - place).T) > 14).all():
            taken.append(k)
            ax.annotate(
                str(k), points[k], xytext=(0, 7), textcoords="offset points", ha="center", size=9
            )
