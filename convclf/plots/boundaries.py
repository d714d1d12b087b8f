"""Decision boundaries of any classifier on two columns.

Only `predict` is trusted, since thresholds, votes and cut-points make it differ from the largest
score. A grid finds the cells where the class changes, and bisection then places each vertex.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from scipy import ndimage, sparse, spatial

from ..arrays import Array
from ..design import check_finite, read_matrix
from ..design.frames import as_pandas
from ..parameters import check_number
from .canvas import (
    axes,
    class_codes,
    jitter,
    legend,
    levels_of,
    literal,
    palette,
    scatter_classes,
    unwrap,
)

_OVERLAY_COLOURS = ("black", "darkviolet", "darkgreen", "crimson", "saddlebrown", "teal")
_OVERLAY_STYLES = ("-", "--", "-.", ":")


class _Plane:
    """X's two columns as coordinates. A factor's levels lie at 0, 1, 2 and so on."""

    def __init__(self, X: Any) -> None:
        X = as_pandas(X)
        if len(shape := np.shape(X)) != 2 or shape[1] != 2:
            raise ValueError(
                f"A decision boundary needs X with two columns, but its shape is {shape}. Fit the "
                "model on two, or see discriminant_coordinates."
            )
        self.frame = X if isinstance(X, pd.DataFrame) else None
        self.levels: dict[int, pd.Index] = {}
        if self.frame is not None:
            X = X.copy()
            for j, (_, column) in enumerate(self.frame.items()):
                if column.dtype.kind in "bOSU":
                    factor = pd.Categorical(column).remove_unused_categories()
                    self.levels[j] = factor.categories
                    X.isetitem(j, np.where(factor.isna(), np.nan, factor.codes))
        values, columns = read_matrix(X)
        check_finite(values, columns)
        self.points = _dense(values).astype(float)
        self.names = columns.names or ("column 0", "column 1")
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        padding = np.where(high > low, 0.06 * (high - low), np.maximum(1e-3 * abs(low), 1))
        padding[list(self.levels)] = 0.499
        self.low, self.span = low - padding, high - low + 2 * padding

    def at(self, fractions: Array) -> Array:
        return self.low + fractions * self.span

    def rows(self, points: Array) -> Any:
        """Points in the form in which the model was given X."""
        if self.frame is None:
            return points
        rows = pd.DataFrame(points, columns=self.frame.columns)
        for j, levels in self.levels.items():
            chosen = levels.take(np.rint(points[:, j]).astype(int))
            rows.isetitem(j, pd.Series(chosen).astype(self.frame.dtypes.iloc[j]))
        return rows


def decision_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    line_only: bool = False,
    resolution: int = 200,
    **style: Any,
) -> Axes:
    """The classes' regions, the boundary between them, and the rows; an SVM's margins too.

    `model` is a fitted classifier, or a function from an (n, 2) array to labels, to a probability
    (cut at 1/2), to a score (cut at 0) or to a column for each class. `line_only` draws just the
    boundary, named `label`, so that several overlay. `style` goes to that line.
    """
    plane = _Plane(X)
    ticks = np.linspace(0, 1, int(check_number("resolution", resolution, 2)))
    grid = plane.at(np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2))
    predict, predicted = _rule(model, plane, grid)
    classes = levels_of(model)
    if y is not None:
        codes, classes = class_codes(y, len(plane.points), classes)
    regions, classes = class_codes(predicted, len(grid), classes)
    regions = regions.reshape(len(ticks), -1)
    line = _trace(regions, lambda at: classes.get_indexer(predict(plane.at(at)).astype(object)))

    ax = axes(ax)
    if not line_only:
        _shade(ax, plane, regions, len(classes))
        if y is not None:
            shown = plane.points.copy()
            shown[:, list(plane.levels)] += jitter(len(shown), 0.25)[:, None]
            scatter_classes(ax, shown, codes, classes)
    earlier = sum(each.get_gid() == "boundary" for each in ax.lines)
    if line_only and label is None:
        label = getattr(model, "__name__", type(unwrap(model)[0]).__name__)
    (drawn,) = ax.plot(
        *plane.at(line).T,
        color=_OVERLAY_COLOURS[earlier % len(_OVERLAY_COLOURS)],
        linestyle=_OVERLAY_STYLES[earlier % len(_OVERLAY_STYLES)],
        linewidth=1.5 if len(classes) < 5 else 0.9,
        label=None if label is None else literal(label),
        gid="boundary",
        zorder=3,
    )
    drawn.set(**style)
    if not line_only and not plane.levels:
        _draw_margins(ax, model, plane, grid, len(ticks))
    if not earlier:
        _frame(ax, plane)
    legend(ax, beside=len(ax.get_legend_handles_labels()[0]) > 5)
    return ax


def _dense(values: Any) -> Array:
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def _rule(model: Any, plane: _Plane, grid: Array) -> tuple[Callable[[Array], Array], Array]:
    """A function from points to labels, and its values on the grid."""
    if hasattr(model, "predict"):

        def predict(points: Array) -> Array:
            return np.asarray(model.predict(plane.rows(points)))

        labels = predict(grid)
        if labels.dtype.kind == "f" and not hasattr(model, "classes_") and (labels % 1).any():
            raise ValueError(
                f"{type(model).__name__} predicts numbers, not classes. Pass a classifier, or a "
                "function such as lambda points: model.predict(points) > 0.5."
            )
        return predict, labels
    if not callable(model):
        raise TypeError(f"model must be a fitted classifier or a function, but it is {model!r}.")
    values = np.asarray(model(grid))
    if values.shape[:1] != (len(grid),) or pd.isna(values).any():
        raise ValueError("The function must return a value, not NaN, for each row of its argument.")
    is_score = values.dtype.kind == "f" and (values != np.rint(values)).any()
    cut = 0.5 if is_score and values.min() >= 0 and values.max() <= 1 else 0.0

    def choose(values: Array) -> Array:
        if values.size > len(values):
            return values.argmax(axis=1)
        return (values.ravel() > cut).astype(int) if is_score else values.ravel()

    return lambda points: choose(np.asarray(model(points))), choose(values)


def _trace(regions: Array, classify: Callable[[Array], Array]) -> Array:
    """Every border once, as fractions of the grid, with rows of NaN between the pieces."""
    pieces = []
    for code in np.unique(regions)[:-1]:
        generator = contour_generator(z=regions == code, line_type="ChunkCombinedNan")
        vertices: Any = generator.lines(0.5)[0][0]
        pieces.append(np.vstack([vertices, [np.nan, np.nan]]))
    if not pieces:
        return np.empty((0, 2))
    line = np.vstack(pieces)
    owner = np.repeat(np.unique(regions)[:-1], list(map(len, pieces)))
    real = ~np.isnan(line[:, 0])
    # Each vertex is the middle of a grid edge that has one end in its owner's region.
    ends = np.stack([np.floor(line[real] + 0.25), np.ceil(line[real] - 0.25)]).astype(int)
    sides, owner = regions[ends[..., 1], ends[..., 0]], owner[real]
    inner, outer = np.where((sides[0] == owner)[:, None], ends, ends[::-1]) / (len(regions) - 1)
    for _ in range(7):
        middle = (inner + outer) / 2
        inside = (classify(middle) == owner)[:, None]
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    line[real] = (inner + outer) / 2
    # The earlier class draws a shared border; one vertex more closes the gap at a junction.
    kept = real.copy()
    kept[real] = sides.min(axis=0) == owner
    line[~ndimage.binary_dilation(kept)] = np.nan
    return line


def _shade(ax: Axes, plane: _Plane, regions: Array, count: int) -> None:
    half = 0.5 / (len(regions) - 1)
    (left, bottom), (right, top) = plane.at(np.array([[-half], [1 + half]]))
    ax.imshow(
        regions,
        ListedColormap(palette(count)),
        vmin=-0.5,
        vmax=count - 0.5,
        alpha=0.13,
        extent=(left, right, bottom, top),
        origin="lower",
        aspect=ax.get_aspect(),
        interpolation="nearest",
    )


def _frame(ax: Axes, plane: _Plane) -> None:
    limits = plane.at(np.array([[0], [1]])).T
    ax.set(xlim=limits[0], ylim=limits[1])
    for j, axis in enumerate([ax.xaxis, ax.yaxis]):
        axis.set_label_text(literal(plane.names[j], 60))
        if j in plane.levels:
            axis.set_ticks(range(len(plane.levels[j])), [literal(v) for v in plane.levels[j]])


def _draw_margins(ax: Axes, model: Any, plane: _Plane, grid: Array, size: int) -> None:
    final, transformers = unwrap(model)
    if not hasattr(final, "support_vectors_"):
        return

    def features(points: Array) -> Any:
        rows = plane.rows(points)
        for transformer in transformers:
            rows = transformer.transform(rows)
        return rows

    on_grid = features(grid)
    scores = final.decision_function(on_grid).reshape(size, size, -1)
    surfaces = [scores[..., 0]] if len(final.classes_) == 2 else []
    if len(final.classes_) > 2 and hasattr(final, "pairs_"):
        # One against one: a pair's margins matter only in its own two regions, if those meet.
        winners = scores.argmax(axis=-1)
        planes = final.signed_distance(on_grid) * np.linalg.norm(final.coef_, axis=1)
        for pair, values in zip(final.pairs_, planes.T, strict=True):
            first, second = (winners == k for k in pd.Index(final.classes_).get_indexer(pair))
            if (ndimage.binary_dilation(first) & second).any():
                surfaces.append(np.ma.array(values.reshape(size, size), mask=~(first | second)))
    pieces = [
        np.vstack([np.asarray(piece), [np.nan, np.nan]])
        for surface in surfaces
        for level in (-1, 1)
        for piece in contour_generator(z=surface, line_type="Separate").lines(level)
    ]
    if pieces:
        margins = plane.at(np.vstack(pieces) / (size - 1))
        ax.plot(*margins.T, "--", color="0.3", linewidth=0.9, label="margin")
    vectors = _dense(final.support_vectors_)
    if transformers:
        # They are stored transformed, so find the rows of X that become them.
        rows = _dense(features(plane.points)).astype(float)
        spread = np.ptp(rows, axis=0)
        used = spread > 0
        tree = spatial.KDTree(vectors[:, used] / spread[used])
        vectors = plane.points[tree.query(rows[:, used] / spread[used])[0] < 1e-6]
    ring: dict[str, Any] = {
        "facecolors": "none",
        "edgecolors": "black",
        "linewidths": 0.8,
        "zorder": 3,
    }
    ax.scatter(
        vectors[:, 0],
        vectors[:, 1],
        s=90 if len(vectors) < 60 else 35,
        label="support vector",
        **ring,
    )
