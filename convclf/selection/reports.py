"""A search's result as tables and sentences."""

from typing import Any

import numpy as np
import pandas as pd

from .grids import can_be_extended, parameter_names
from .held_out import HeldOut
from .sweeps import Candidate


def describe(candidate: Candidate) -> str:
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in candidate.items()
    )


def first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")


def curve_table(candidates: list[Candidate], held_out: HeldOut) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in parameter_names(candidates):
        values = [candidate.get(name, np.nan) for candidate in candidates]
        # pandas would make None a NaN, and take a pipeline for a list of its steps.
        column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
        column = column if any(value is None for value in values) else column.infer_objects()
        columns[f"{name} (parameter)" if name in ("mean", "se") else name] = column
    return pd.DataFrame(
        columns | {"mean": held_out.tally.mean[:, 0], "se": held_out.tally.se[:, 0]}
    )


def failure_table(curve: pd.DataFrame, held_out: HeldOut) -> pd.DataFrame:
    failed = {row: errors for row, errors in enumerate(held_out.errors) if errors}
    return curve.iloc[list(failed), :-2].assign(
        folds=[len(errors) for errors in failed.values()],
        reason=[first_sentence(errors[0]) for errors in failed.values()],
    )


def failure_notes(candidates: list[Candidate], held_out: HeldOut, n_folds: int) -> list[str]:
    failed = [(c, errors) for c, errors in zip(candidates, held_out.errors, strict=True) if errors]
    if not failed:
        return []
    candidate, errors = failed[0]
    return [
        f"{len(failed)} of {len(candidates)} candidates failed and could not be chosen; see "
        f"failures_. The simplest, {describe(candidate)}, failed in {len(errors)} of {n_folds} "
        f"folds: {first_sentence(errors[0])}."
    ]


def edge_note(name: str, value: Any, is_choice: bool, is_natural: bool) -> list[str]:
    if not can_be_extended(name, value, is_natural):
        return []
    return [
        f"The {'choice' if is_choice else 'lowest loss'}, at {describe({name: value})}, is on the "
        "edge of the grid. A value beyond it may be better: widen the grid."
    ]
