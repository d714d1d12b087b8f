"""Several models side by side, as a journal prints them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..columns import listing
from .layout import Layout, Printable, number
from .summary import Summary, row_label, statistic_text

STARS = (0.001, 0.01, 0.05)
STATISTICS = ("Observations", "Log-likelihood", "AIC", "BIC", "R-squared", "Pseudo R-squared")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    summaries: Mapping[str, Summary]
    title: str
    stars: Sequence[float]
    digits: int
    shown: Sequence[str]

    def _side_by_side(self) -> dict[str, pd.DataFrame]:
        tables = {
            name: each.table.set_axis([row_label(key) for key in each.table.index])
            for name, each in self.summaries.items()
        }
        labels = list(dict.fromkeys(label for table in tables.values() for label in table.index))
        return {name: table.reindex(labels) for name, table in tables.items()}

    @property
    def table(self) -> pd.DataFrame:
        """A row for each coefficient; the columns are (model, a column of its summary)."""
        return pd.concat(self._side_by_side(), axis=1)

    @property
    def statistics(self) -> pd.DataFrame:
        return pd.DataFrame({name: dict(each.statistics) for name, each in self.summaries.items()})

    def _notes(self) -> list[str]:
        owners: dict[str, list[str]] = {}
        for name, each in self.summaries.items():
            for note in each.footnotes:
                owners.setdefault(note, []).append(name)
        notes = [
            note if len(names) == len(self.summaries) else f"{', '.join(names)}: {note}"
            for note, names in owners.items()
        ]
        ranked = enumerate(sorted(self.stars, reverse=True), 1)
        key = ", ".join(f"{'*' * count} p < {limit:g}" for count, limit in ranked)
        return [f"Standard errors are in parentheses. {key}".strip(), *notes]

    def _layout(self) -> Layout:
        columns = []
        tables = self._side_by_side()
        for table, each in zip(tables.values(), self.summaries.values(), strict=True):
            aliased = {
                row_label(each.table.index[k]) for k, m in each.marks.items() if m == "aliased"
            }
            cells = []
            for label, coef, se, p in table[["coef", "se", "p"]].itertuples():
                stars = "*" * sum(p < limit for limit in self.stars)
                cells.append("aliased" if label in aliased else number(coef, self.digits) + stars)
                cells.append("" if math.isnan(se) else f"({number(se, self.digits)})")
            columns.append(cells)
        labels = [text for label in next(iter(tables.values())).index for text in (label, "")]
        body = [row for row in zip(labels, *columns, strict=True) if any(row)]
        facts = [
            [name, *(statistic_text(value, self.digits) for value in values)]
            for name, *values in self.statistics.reindex(self.shown).dropna(how="all").itertuples()
        ]
        return Layout(self.title, ["", *self.summaries], [body, facts], self._notes())


def compare_models(
    models: Any,
    *more: Any,
    title: str = "",
    stars: Sequence[float] = STARS,
    digits: int = 3,
    statistics: Sequence[str] = STATISTICS,
) -> Comparison:
    """One table from fitted models or summaries: a list, a dict by name, or several arguments.

    A coefficient gets a star for each of `stars` that its p-value is below.
    """
    if not isinstance(models, Mapping):
        models = [*models, *more] if isinstance(models, list | tuple) else [models, *more]
        models = {f"({count})": model for count, model in enumerate(models, 1)}
    elif more:
        raise TypeError("Give the models in one dict, or as separate arguments, but not both.")
    if not models:
        raise ValueError("There are no models to compare. Give at least one.")
    summaries = {}
    for name, model in models.items():
        if not (isinstance(model, Summary) or hasattr(model, "summary")):
            raise TypeError(f"{model!r} has no summary(). Give models such as Logit, once fitted.")
        summaries[str(name)] = model if isinstance(model, Summary) else model.summary()
    known = dict.fromkeys(name for each in summaries.values() for name in each.statistics)
    if unknown := [name for name in statistics if name not in (*known, *STATISTICS)]:
        raise ValueError(f"No model has {listing(unknown)}. They have {listing(known, 20)}.")
    return Comparison(summaries, title, stars or (), digits, statistics)
