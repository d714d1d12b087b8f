"""The two orders of a classifier's classes.

`levels_` is the order of y itself, in which problems are stated and tables are printed. `classes_`
is sorted, as scikit-learn's tools assume, and orders every array with an entry for each class.
A lone score is that of the event, `levels_[1]`, until `_decision` gives it to scikit-learn.
"""

from typing import Any, ClassVar

import numpy as np

from ..arrays import Array
from ..columns import listing
from ..errors import ClassOrderWarning, warn_at_caller
from ..responses import sorted_order


class ClassOrder:
    classes_: Array
    levels_: Array
    _order: Array | None = None  # classes_ is levels_[_order]; None if the two are the same
    # Fitted attributes with an entry for each class. Those in the second have none with one score.
    _by_class: ClassVar[tuple[str, ...]] = ()
    _by_score: ClassVar[tuple[str, ...]] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.2.0 had one order, which stays: a calibrator or a tuned threshold that was
        pickled round the model has learnt its columns by position."""
        if "classes_" in state and "levels_" not in state:
            state["levels_"] = classes = state["classes_"]
            if sorted_order(classes) is not None:
                warn_at_caller(
                    f"This {type(self).__name__} was saved by convclf 0.2.0, and keeps its order "
                    f"of classes_ ({listing(classes)}). Refit it before you give it to "
                    "scikit-learn's scorers, which assume that they are sorted.",
                    ClassOrderWarning,
                )
        super().__setstate__(state)  # type: ignore[misc]

    def _sorted(self, fitted: dict[str, Any]) -> dict[str, Any]:
        """Fitted attributes that follow `levels_`, with `classes_` added and in its order."""
        levels = fitted["levels_"]
        if (order := sorted_order(levels)) is None:
            return fitted | {"classes_": levels, "_order": None}
        names = self._by_class + self._by_score * (len(fitted.get("coef_", ())) > 1)
        moved = {name: _take(fitted[name], order) for name in names if name in fitted}
        return fitted | moved | {"classes_": levels[order], "_order": order}

    def _to_classes(self, by_level: Array) -> Array:
        return by_level if self._order is None else by_level[..., self._order]

    def _to_levels(self, values: Any) -> Any:
        """A matrix with a column for each of `classes_`. A vector, or None, has no order."""
        if self._order is None or np.ndim(values) < 2:
            return values
        return values[:, np.argsort(self._order)]

    def _decision(self, scores: Array) -> Array:
        """From the event's score, or one for each of `classes_`. With two classes, the lead of
        `classes_[1]`."""
        if scores.ndim == 1:
            return scores if self._order is None else 0.0 - scores
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _choose(self, scores: Array) -> Array:
        """From the same scores. A tie goes to the earlier level."""
        if scores.ndim == 1:
            return self.levels_.take(scores > 0)
        return self.levels_.take(self._to_levels(scores).argmax(axis=1))


def _take(value: Any, order: Array) -> Any:
    if isinstance(value, dict):
        return {key: _take(each, order) for key, each in value.items()}
    if isinstance(value, list):
        return [value[position] for position in order]
    return None if value is None else value.take(order, axis=0)


def warn_if_reversed(fitted: dict[str, Any]) -> None:
    """With two classes the second column is read, out of habit, as the event's."""
    if fitted["_order"] is not None and len(fitted["levels_"]) == 2:
        first, second = fitted["classes_"].tolist()
        warn_at_caller(
            f"classes_ is sorted, so column 0 of predict_proba is {first!r}, and column 1 and a "
            f"positive decision_function are {second!r}. The event, which coefficients and "
            f"summaries describe, is {first!r}, the last of levels_. For one order throughout, "
            f"fit to y == {first!r}.",
            ClassOrderWarning,
        )
