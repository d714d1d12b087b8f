"""Rosenblatt's updates, a row at a time, on dense or sparse rows.

The plane is always held in the user's units. An update is the one that the plain rule would make
on the columns `(x - center) / scale`, mapped back, so X is neither copied nor changed.

Centring a sparse row would fill its gaps. But that part of every update has one direction, `drift`,
so only its multiple is kept, and it is taken off the plane at the end.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..jit import Kernel


def _make_passes(
    values: Array,
    starts: Array,
    indices: Array,
    signs: Array,
    weights: Array,
    order: Array,
    center: Array,
    precision: Array,
    drift: Array,
    row_drifts: Array,
    center_drift: float,
    rate: float,
    most_passes: int,
    plane: Array,
    pockets: Array,
    updates: Array,
) -> tuple[int, int]:
    """Returns the passes made and the mistakes in the last. `plane` ends with its intercept.

    Sparse rows come as CSR, with the data as the only row of `values`. Each of `pockets` gets the
    plane that went longest without a mistake, of those given up in its stretch of `order`.
    `row_drifts` and `center_drift` are the products of `drift` with the sparse rows and the centre.
    """
    is_sparse, last = len(starts) > 0, len(plane) - 1
    longest = np.full(len(pockets), -1)
    whole, run, passes, mistakes, owed = last // 4 * 4, 0, 0, 1, 0.0
    while mistakes and passes < most_passes:
        passes, mistakes = passes + 1, 0
        for place in range(len(order)):
            # Unsigned indices need no test for wrapping, and a view of the row would be refcounted.
            i = line = np.uint64(order[place])
            begin, end = 0, last
            first = second = third = fourth = 0.0  # four sums let the additions overlap
            if is_sparse:
                line, begin, end = np.uint64(0), starts[i], starts[order[place] + 1]
                for k in range(begin, end):
                    first += plane[np.uint64(indices[np.uint64(k)])] * values[0, np.uint64(k)]
                second = -owed * row_drifts[i]
            else:
                for k in range(0, whole, 4):
                    first += plane[np.uint64(k)] * values[i, np.uint64(k)]
                    second += plane[np.uint64(k + 1)] * values[i, np.uint64(k + 1)]
                    third += plane[np.uint64(k + 2)] * values[i, np.uint64(k + 2)]
                    fourth += plane[np.uint64(k + 3)] * values[i, np.uint64(k + 3)]
                for k in range(whole, last):
                    first += plane[np.uint64(k)] * values[i, np.uint64(k)]
            score = (first + second) + (third + fourth)
            # A row within rounding of the plane could fall on either side when it is predicted.
            shortfall = 1e-14 * (abs(plane[last]) + rate) - signs[i] * (score + plane[last])
            if shortfall < 0:
                run += 1
                continue
            slot = place * len(pockets) // len(order)
            if run > longest[slot]:
                longest[slot] = run
                for j in range(len(plane)):
                    pockets[slot, j] = plane[j] - owed * drift[j]
            copies, row_drift = weights[i], row_drifts[i] if is_sparse else 0.0
            if copies > 1:  # only the copies that are still misclassified in their turn
                gain = 1.0 + center_drift - 2 * row_drift
                for k in range(begin, end):
                    column = np.uint64(indices[k] if is_sparse else k)
                    centred = values[line, np.uint64(k)] - center[column]
                    gain += centred * centred * precision[column]
                copies = min(copies, np.floor(shortfall / (rate * gain)) + 1)
            step = rate * copies * signs[i]
            moved, owed = step * (row_drift - center_drift), owed + step
            for k in range(begin, end):
                column = np.uint64(indices[k] if is_sparse else k)
                change = step * (values[line, np.uint64(k)] - center[column]) * precision[column]
                plane[column] += change
                moved += change * center[column]
            plane[last] += step - moved
            updates[i] += copies
            mistakes += 1
            run = 0
    for j in range(last):
        plane[j] -= owed * drift[j]
    return passes, mistakes


_passes = Kernel(_make_passes)


def update_rule(values: Matrix, mean: Array, deviation: Array) -> tuple[Any, ...]:
    """The kernel's arguments from `center` to `center_drift`, to standardise by these moments."""
    precision = np.where(deviation > 0, deviation, np.inf) ** -2.0
    if not sparse.issparse(values):
        return mean, precision, np.zeros(len(mean) + 1), np.zeros(0), 0.0
    # A column without gaps may be far from the origin, and keeps its digits if centred in passing.
    is_full = np.bincount(values.indices, minlength=len(mean)) == values.shape[0]
    drift = ~is_full * mean * precision
    return is_full * mean, precision, np.append(drift, 0.0), values @ drift, float(mean @ drift)


def make_passes(values: Matrix, *arguments: object, steps: float) -> tuple[int, int]:
    """`arguments` are those of the kernel, from `signs` on."""
    if sparse.issparse(values):
        return _passes(values.data[None], values.indptr, values.indices, *arguments, steps=steps)
    none = np.zeros(0, dtype=np.int32)
    return _passes(values, none, none, *arguments, steps=steps)
