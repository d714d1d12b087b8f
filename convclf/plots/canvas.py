"""What the plots share: the Axes, literal text, the classes' colours and markers, and legends."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline

from ..arrays import Array
from ..columns import Columns
from ..responses import as_rows

MARKERS = "o^sDvPX<>p*"
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}


def axes(ax: Axes | None, height: float = 4.8) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it chooses a back end, which a user's own Axes do not need

    return pyplot.subplots(figsize=(7.2, height), layout="constrained")[1]


def literal(name: Any, most: int = 40) -> str:
    """A user's name as text that matplotlib shows unchanged, shortened in the middle if long.

    The protection is in the string, so that it survives the user's own call of `ax.legend()`.
    """
    text = " ".join(str(name).splitlines())
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    if matplotlib.rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    # Legends skip labels that are empty or start with an underscore.
    return f" {text}" if text[:1] in ("", "_") else text


def palette(count: int) -> list[Any]:
    """Distinct colours: the style's own, if it has enough."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return cycle[:count]
    if count <= 20:
        darker = matplotlib.colormaps["tab20b"]([0, 4, 8, 12, 16, 2, 6, 10, 14, 18])
        return [*matplotlib.colormaps["tab10"](range(10)), *darker][:count]
    return list(matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def class_codes(y: Any, n_rows: int, known: Any = ()) -> tuple[Array, pd.Index]:
    """Each row's position among the classes: those `known`, then any others of y in order."""
    labels = pd.Categorical(as_rows(y, n_rows, "y")).remove_unused_categories()
    if labels.isna().any():
        raise ValueError("y has missing labels. Drop those rows from X and y.")
    classes = pd.Index([*known, *labels.categories], dtype=object).unique()
    return classes.get_indexer(labels.categories.astype(object))[labels.codes], classes


def levels_of(model: Any) -> Any:
    """A model's classes in y's own order, so that a class has one colour in every plot."""
    return getattr(unwrap(model)[0], "levels_", getattr(model, "classes_", ()))


def scatter_classes(ax: Axes, points: Array, codes: Array, classes: Any) -> None:
    """One labelled collection a class. Markers differ too, for print and for colour blindness."""
    crowded = len(points) > 1000
    for code, colour in enumerate(palette(len(classes))):
        if (codes == code).any():
            ax.scatter(
                points[codes == code, 0],
                points[codes == code, 1],
                s=7 if crowded else 20,
                color=colour,
                marker=MARKERS[code % len(MARKERS)],
                alpha=0.5 if crowded else 0.8,
                linewidths=0,
                label=literal(classes[code]),
                rasterized=len(points) > 10_000,
                zorder=2,
            )


def jitter(count: int, reach: float) -> Array:
    """Offsets within the reach, by the golden ratio: even, and the same in every call."""
    return reach * (2 * ((0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1) - 1)


def legend(ax: Axes, *, beside: bool = False, place: Any = "best") -> None:
    """Of everything labelled so far; beside the Axes if it is too long to fit among the data."""
    count = len(ax.get_legend_handles_labels()[0])
    if beside or count > 7:
        side: dict[str, Any] = {
            "loc": "upper left",
            "bbox_to_anchor": (1.01, 1),
            "borderaxespad": 0,
        }
        ax.legend(fontsize="small", frameon=False, ncols=-(-count // 20), **side)
    elif count:
        ax.legend(fontsize="small", loc=place)


def size_in_points(ax: Axes) -> Array:
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def unwrap(model: Any) -> tuple[Any, list[Any]]:
    """The estimator inside pipelines and searches, and the transformers that come before it."""
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if isinstance(model, Pipeline):
        final, later = unwrap(model[-1])
        return final, [model[:-1], *later] if len(model) > 1 else later
    return model, []


def column_text(name: Any, most: int = 40) -> str:
    """A bare position would read as a value, so it is called a column."""
    return literal(f"column {name}" if isinstance(name, int) else name, most)


def scales(scale: Any, names: tuple[Any, ...]) -> Array:
    """A multiplier for each column, from None, a sequence, or a dict or Series by name."""
    factors = Columns(len(names), names).spread(scale, 1.0, "scale")
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("scale must be finite and not negative, as X.std() is.")
    return factors


def log_scale(ax: Axes, values: Array) -> None:
    """A logarithmic x axis, which turns linear below the least positive value to reach a 0."""
    if values.min() > 0:
        ax.set_xscale("log")
    elif values.max() > 0:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(values[values > 0].min())))
