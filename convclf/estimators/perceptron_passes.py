"""Rosenblatt's updates, a row at a time, on dense or sparse rows.

The plane is always held in the user's units. An update is the one that the plain rule would make
on the columns `(x - center) / scale`, mapped back, so X is neither copied nor changed.
"""

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..jit import Kernel


def _dense_score(row: Array, plane: Array) -> float:
    # Four running sums let the processor overlap the additions.
    first = second = third = fourth = 0.0
    whole = len(row) // 4 * 4
    for j in range(0, whole, 4):
        first += plane[np.uint64(j)] * row[np.uint64(j)]
        second += plane[np.uint64(j + 1)] * row[np.uint64(j + 1)]
        third += plane[np.uint64(j + 2)] * row[np.uint64(j + 2)]
        fourth += plane[np.uint64(j + 3)] * row[np.uint64(j + 3)]
    for j in range(whole, len(row)):
        first += plane[j] * row[j]
    return (first + second) + (third + fourth)


def _make_passes(
    values: Array,
    starts: Array,
    indices: Array,
    signs: Array,
    weights: Array,
    order: Array,
    center: Array,
    precision: Array,
    rate: float,
    most_passes: int,
    plane: Array,
    pockets: Array,
    updates: Array,
) -> tuple[int, int]:
    """Returns the passes made and the mistakes in the last. `plane` ends with its intercept.

    Sparse rows come as CSR, with the data as the only row of `values`. Each of `pockets` gets the
    plane that went longest without a mistake, of those given up in its stretch of `order`.
    """
    is_sparse, last = len(starts) > 0, len(plane) - 1
    longest = np.full(len(pockets), -1)
    run = mistakes = 0
    for number in range(most_passes):
        mistakes = 0
        for place in range(len(order)):
            i = order[place]
            if is_sparse:
                row, score = values[0, starts[i] : starts[i + 1]], 0.0
                for k in range(len(row)):
                    score += plane[np.uint64(indices[starts[i] + k])] * row[k]
            else:
                row = values[i]
                score = _dense_score(row, plane)
            # A row within rounding of the plane could fall on either side when it is predicted.
            shortfall = 1e-14 * (abs(plane[last]) + rate) - signs[i] * (score + plane[last])
            if shortfall < 0:
                run += 1
                continue
            slot = place * len(pockets) // len(order)
            if run > longest[slot]:
                longest[slot] = run
                for j in range(len(plane)):
                    pockets[slot, j] = plane[j]
            copies = weights[i]
            if copies > 1:  # only the copies that are still misclassified in their turn
                gain = 1.0
                for k in range(len(row)):
                    j = indices[starts[i] + k] if is_sparse else k
                    gain += (row[k] - center[j]) ** 2 * precision[j]
                copies = min(copies, np.floor(shortfall / (rate * gain)) + 1)
            step, moved = rate * copies * signs[i], 0.0
            for k in range(len(row)):
                j = indices[starts[i] + k] if is_sparse else k
                change = step * (row[k] - center[j]) * precision[j]
                plane[j] += change
                moved += change * center[j]
            plane[last] += step - moved
            updates[i] += copies
            mistakes += 1
            run = 0
        if mistakes == 0:
            return number + 1, 0
    return most_passes, mistakes


_passes = Kernel(_make_passes, _dense_score)


def make_passes(values: Matrix, *arguments: object, steps: float) -> tuple[int, int]:
    """`arguments` are those of the kernel, from `signs` on."""
    if sparse.issparse(values):
        return _passes(values.data[None], values.indptr, values.indices, *arguments, steps=steps)
    none = np.zeros(0, dtype=np.int32)
    return _passes(values, none, none, *arguments, steps=steps)
