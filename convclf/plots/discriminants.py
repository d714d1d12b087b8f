"""The rows in Fisher's discriminant coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from .canvas import axes, class_codes, legend, levels_of, literal, palette, scatter_classes, unwrap


def discriminant_coordinates(
    model: Any,
    X: Any,
    y: Any,
    ax: Axes | None = None,
    *,
    coordinates: int | Sequence[int] | None = None,
) -> Axes:
    """Two coordinates as a scatter with the classes' means, or one as a histogram a class.

    `model` is a fitted LDA, or a pipeline or search that ends in one. `coordinates` counts from 1,
    as the axes do; by default it is the first two.
    """
    final, transformers = unwrap(model)
    if not hasattr(final, "scalings_"):
        raise ValueError(
            f"This {type(final).__name__} has no discriminant coordinates. Pass a fitted LDA."
        )
    for transformer in transformers:
        X = transformer.transform(X)
    values = np.asarray(final.transform(X))
    available = range(1, values.shape[1] + 1)
    chosen = np.atleast_1d(available[:2] if coordinates is None else coordinates)
    if len(chosen) not in (1, 2) or not all(k in available for k in chosen):
        raise ValueError(
            f"This model has {len(available)} coordinate(s), counted from 1. Choose one or two of "
            f"them, not {coordinates!r}."
        )
    chosen = chosen.astype(int)
    values = values[:, chosen - 1]
    codes, classes = class_codes(y, len(values), levels_of(final))
    ax = axes(ax)
    (_histograms if len(chosen) == 1 else _scatter)(ax, values, codes, classes)
    for axis, k in zip([ax.xaxis, ax.yaxis], chosen, strict=False):
        share = final.explained_variance_ratio_[k - 1]
        axis.set_label_text(f"coordinate {k} ({share:.1%} of between-class variance)")
    legend(ax)
    return ax


def _histograms(ax: Axes, values: Array, codes: Array, classes: Any) -> None:
    # The pooled deviation is 1, so bins are a fraction of that however far apart the classes lie.
    width = 2 * (len(values) / len(classes)) ** (-1 / 3)
    edges = np.histogram_bin_edges(values, int(np.clip(np.ptp(values) / width, 10, 200)))
    for code, colour in enumerate(palette(len(classes))):
        if (codes == code).any():
            counts = np.histogram(values[codes == code], edges)[0]
            ax.stairs(
                counts, edges, fill=True, color=colour, alpha=0.5, label=literal(classes[code])
            )
    ax.set_ylabel("rows")
    ax.locator_params(axis="y", integer=True)


def _scatter(ax: Axes, values: Array, codes: Array, classes: Any) -> None:
    scatter_classes(ax, values, codes, classes)
    present = np.unique(codes)
    means = np.array([values[codes == code].mean(axis=0) for code in present])
    colours = [palette(len(classes))[code] for code in present]
    ax.scatter(
        means[:, 0],
        means[:, 1],
        s=110,
        facecolors=colours,
        edgecolors="black",
        zorder=3,
        gid="means",
    )
    ax.scatter([], [], s=70, facecolors="white", edgecolors="black", label="class mean")
    # LDA classifies by distance in these coordinates, so distances must look as they are.
    is_shared = len(ax.get_shared_x_axes().get_siblings(ax)) > 1
    ax.set_aspect("equal", adjustable="box" if is_shared else "datalim")
