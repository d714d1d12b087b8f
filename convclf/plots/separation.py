"""The rows along a separating direction.

Every model is drawn as contrasts that put some classes at or above 0 and the rest at or below it:
one for two classes, one a cut-point for ordered levels, and one a class for a multinomial.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from ..arrays import Array
from ..columns import counted
from ..design.frames import as_pandas
from ..losses import Loss
from ..observations import Observations
from ..solvers.separation import Separation
from .canvas import axes, column_text, jitter, legend, literal, scatter_classes


def separating_direction(separation: Separation, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Each row's score along the direction, with the gap shaded. Tied rows lie on the line at 0.

    Where a gap is too narrow to see, the axis is linear across it and logarithmic beyond.
    """
    if not separation:
        raise ValueError("These data are not separated, so there is no direction to draw.")
    scores, codes, classes = _scores(separation, X, y)
    # Ties are exact, so rounding must not open a gap between them.
    noise = 1e-11 * np.ptp(scores) + 1e-14 * np.abs(separation.intercept).max()
    if separation.direction.ndim == np.ndim(separation.intercept) == 1:
        # The loss may have been given an order that y lacks. The levels lie along the scores in it.
        middles = pd.Series(scores[:, 0]).groupby(codes).mean().to_numpy()
        order = np.argsort((middles[:, None] > middles + noise).sum(axis=1), kind="stable")
        codes, classes = np.argsort(order)[codes], classes[order]
    contrasts, above, names, meaning = _contrasts(separation, scores, classes)
    contrasts = np.where(np.abs(contrasts) > noise, contrasts, 0.0)
    is_binary = len(names) == 1
    ax = axes(ax, 3.6 if is_binary else max(3.6, 1.4 + 0.7 * len(names)))

    heights = np.arange(len(names)) + np.where(above[codes], 0.2, -0.2)
    heights += jitter(len(codes), 0.15)[:, None]
    points = np.column_stack([contrasts.ravel(), heights.ravel()])
    scatter_classes(ax, points, np.repeat(codes, len(names)), classes)
    ax.axvline(0, color="black", linewidth=0.8, zorder=1)
    lows = np.where(above[codes], -np.inf, contrasts).max(axis=0)
    highs = np.where(above[codes], contrasts, np.inf).min(axis=0)
    gaps, spread = highs - lows, np.ptp(contrasts)
    for k in np.flatnonzero(gaps > 0):
        band: dict[str, Any] = {"color": "gold", "alpha": 0.3, "linewidth": 0, "gid": "gap"}
        ax.fill_betweenx([k - 0.45, k + 0.45], lows[k], highs[k], **band)
        ax.annotate(
            f"gap {gaps[k]:.3g}",
            (0, k + 0.44),
            xytext=(3, 0),
            textcoords="offset points",
            va="top",
            fontsize="small",
        )
    narrowest = gaps[gaps > 0].min(initial=spread)
    if narrowest < 0.03 * spread:
        _magnify(ax, narrowest, np.abs(contrasts).max())
        meaning += " (log scale beyond the gap)"
    if is_binary:
        ax.set_yticks([-0.2, 0.2], [literal(label) for label in classes])
        ax.set_ylabel("class")
    else:
        ax.set_yticks(range(len(names)), names)
        for lane in range(1, len(names)):
            ax.axhline(lane - 0.5, color="0.85", linewidth=0.8)
        legend(ax, beside=True)
    ax.set(xlabel=meaning, ylim=(-0.5, len(names) - 0.5), title=_title(separation, contrasts))
    return ax


def _magnify(ax: Axes, gap: float, reach: float) -> None:
    first, last = np.floor(np.log10([gap, reach])).astype(int)
    decades = 10.0 ** np.arange(first, last + 1, (last - first) // 3 + 1)
    ax.set_xscale("symlog", linthresh=decades[0], linscale=max(1, (last - first) / 3))
    ax.xaxis.set_major_locator(FixedLocator([*-decades, 0, *decades]))


def _scores(separation: Separation, X: Any, y: Any) -> tuple[Array, Array, Array]:
    """A column for each intercept, the rows' class codes, and the classes."""
    direction = separation.direction.reshape(len(separation.direction), -1)
    X, used = as_pandas(X), list(separation.columns)
    if isinstance(X, pd.DataFrame) and used and set(used) <= set(X.columns):
        X = X[used]
    data = Observations.read(X, y, Loss(), all_levels=True)
    if data.columns.names is None or not set(used) <= set(data.columns.names):
        if data.columns.count != len(direction) or data.columns.encoding is not None:
            raise ValueError(
                f"The direction uses the {counted('column', used)}, which X does not supply. Pass "
                "the X that was checked; after a formula, give its terms as columns of those names."
            )
    else:
        coefs = np.zeros((data.columns.count, direction.shape[1]))
        coefs[[data.columns.position(name) for name in used]] = direction[direction.any(axis=1)]
        direction = coefs
    scores = data.values @ direction + np.atleast_1d(separation.intercept)
    assert data.response.codes is not None and data.response.classes is not None
    return scores, data.response.codes, data.response.classes


def _contrasts(
    separation: Separation, scores: Array, classes: Array
) -> tuple[Array, Array, list[str], str]:
    """Their values by row, which classes each puts above 0, their names, and the axis label."""
    count, labels = len(classes), [literal(label, 20) for label in classes]
    is_multinomial = separation.direction.ndim == 2
    if count != scores.shape[1] + (not is_multinomial):
        raise ValueError(f"y has {count} classes, unlike the y that was checked. Pass that one.")
    if is_multinomial:
        second, first = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
        contrasts = scores - np.where(scores == first, second, first)
        above, names = np.eye(count, dtype=bool), [f"{label} against\nthe rest" for label in labels]
        meaning = "lead over the best other class"
    else:
        contrasts, above = scores, np.arange(count)[:, None] > np.arange(count - 1)
        names = [f"above {label}" for label in labels[:-1]]
        meaning = "score along the direction" if count == 2 else "score less the cut-point"
    return contrasts, above, names, meaning


def _title(separation: Separation, contrasts: Array) -> str:
    columns = separation.columns
    names = [column_text(name, 20) for name in columns]
    source = " and ".join(names) if 0 < len(columns) < 3 else f"{len(columns):,} columns"
    title = f"{separation.kind.capitalize()} separation by {source}"
    tied = np.count_nonzero((contrasts == 0).any(axis=1))
    return f"{title}\n{tied:,} of {len(contrasts):,} rows are tied at 0" if tied else title
