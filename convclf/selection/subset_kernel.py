"""Branch and bound for least squares, as one compiled loop.

A node holds some fixed terms, already projected out, and an ordered list of free ones whose columns
are in echelon form. Each leading run of the free terms is then a regression whose residual can be
read off. Child i fixes the first i free terms and drops the next, which a few Givens rotations
repair. Every subset is a leading run of exactly one node, and none fits better than its node's
whole list, which is the bound. Rotations never square the condition number, and a collinear column
simply takes no row of its own.

A node's matrix has a line for each of its columns, and then for each response. `heights` says how
many entries of a line can be nonzero.
"""

import math

import numpy as np

from ..arrays import Array
from ..jit import Kernel

TIE = 1e-6  # criteria this close are equal, and the subset of earlier terms wins


def _echelon(lines: Array, heights: Array, count: int, total: int, negligible: float) -> int:
    """Rotate the first `count` of `total` lines to echelon form, and return their rank."""
    rank = 0
    for j in range(count):
        for row in range(heights[j] - 1, rank, -1):
            upper, lower = lines[j, row - 1], lines[j, row]
            if abs(lower) > 1e-100:
                length = math.sqrt(upper * upper + lower * lower)
                cosine, sine = upper / length, lower / length
                for k in range(j, total):
                    upper, lower = lines[k, row - 1], lines[k, row]
                    lines[k, row - 1] = cosine * upper + sine * lower
                    lines[k, row] = cosine * lower - sine * upper
        if heights[j] > rank and abs(lines[j, rank]) > negligible:
            rank += 1
        elif heights[j] > rank:
            lines[j, rank] = 0.0
        heights[j] = rank
    return rank


def _tail(lines: Array, first: int, last: int, start: int, stop: int) -> float:
    total = 0.0
    for k in range(first, last):
        for row in range(start, stop):
            total += lines[k, row] * lines[k, row]
    return total


def _drop(
    lines: Array,
    heights: Array,
    depth: int,
    start: int,
    stop: int,
    count: int,
    total: int,
    negligible: float,
) -> tuple[int, float]:
    """Make the child that fixes the lines before `start` and drops those up to `stop`.

    Returns its rank, and what it adds to the residual.
    """
    top, bottom = heights[depth, start - 1] if start else 0, heights[depth, count - 1]
    for k in range(stop, total):
        heights[depth + 1, k - stop] = heights[depth, k] - top
        for row in range(top, bottom):
            lines[depth + 1, k - stop, row - top] = lines[depth, k, row]
    child = lines[depth + 1]
    rank = _echelon(child, heights[depth + 1], count - stop, total - stop, negligible)
    return rank, _tail(child, count - stop, total - stop, rank, bottom - top)


def _has_idle_term(root: Array, starts: Array, chosen: Array, rank: int, negligible: float) -> bool:
    """Whether the subset has the same rank without one of its terms."""
    lines, heights = np.empty_like(root), np.empty(len(root), dtype=np.int64)
    for left_out in chosen:
        count = 0
        for term in chosen:
            for k in range(starts[term], starts[term if term == left_out else term + 1]):
                for row in range(root.shape[1]):
                    lines[count, row] = root[k, row]
                heights[count] = root.shape[1]
                count += 1
        if _echelon(lines, heights, count, count, negligible) == rank:
            return True
    return False


def _search(
    root: Array,
    starts: Array,
    margins: Array,
    unexplained: float,
    floor: float,
    negligible: float,
    scale: float,
    cost: float,
    fewest: int,
    window: float,
    effort: float,
    criteria: Array,
    members: Array,
    weights: Array,
) -> bool:
    """Minimise scale * log(residual) + cost * rank for each size; False if `effort` runs out.

    `criteria` and `members` have an entry for each size, of which those from `fewest` are proved.
    `margins` has a row (term, other) where the first needs the second. With a `window`, only
    subsets that near the best of all count, and `weights` sums exp(-excess / 2) over those with
    each term, and last over all.
    """
    n_terms, largest, n_responses = len(starts) - 1, len(criteria) - 1, len(root) - starts[-1]
    widths = starts[1:] - starts[:-1]
    lines = np.zeros((n_terms + 1, root.shape[0], root.shape[1]))
    heights = np.full((n_terms + 1, root.shape[0]), root.shape[1])
    # A node's `order` lists its fixed terms and then its free ones: n_terms - depth in all.
    order = np.zeros((n_terms + 1, n_terms), dtype=np.int64)
    n_fixed, fixed_rank = np.zeros(n_terms + 1, np.int64), np.zeros(n_terms + 1, np.int64)
    next_child, residual = np.zeros(n_terms + 1, np.int64), np.zeros(n_terms + 1)
    edges = np.zeros((n_terms + 1, n_terms + 1), dtype=np.int64)  # of the free terms' lines
    harm, present = np.zeros(n_terms), np.zeros(n_terms, dtype=np.bool_)
    lowest = criteria.min()
    for k in range(root.shape[0]):
        for row in range(root.shape[1]):
            lines[0, k, row] = root[k, row]
    for term in range(n_terms):
        order[0, term], edges[0, term + 1] = term, starts[term + 1]
    rank = _echelon(lines[0], heights[0], starts[-1], len(root), negligible)
    residual[0] = unexplained + _tail(lines[0], starts[-1], len(root), rank, root.shape[1])
    # What a term adds to a subset's rank at the least.
    step = widths.min() if rank == starts[-1] else 1

    depth, is_new = 0, True
    while depth >= 0 and effort > 0:
        fixed = n_fixed[depth]
        n_free = n_terms - depth - fixed
        count = edges[depth, n_free]
        total, rank = count + n_responses, heights[depth, count - 1]
        if is_new and n_free > max(n_terms * 0.55, 5) and (largest - fixed > 3 or depth == 0):
            # With the most useful terms first, the largest subtrees have the worst bounds.
            for i in range(n_free):
                start, stop = edges[depth, i], edges[depth, i + 1]
                harm[i] = _drop(lines, heights, depth, start, stop, count, total, negligible)[1]
            for k in range(count):
                for row in range(rank):
                    lines[depth + 1, k, row] = lines[depth, k, row]
            for i in range(n_free):
                order[depth + 1, i] = order[depth, fixed + i]
                edges[depth + 1, i] = edges[depth, i]
            for i in range(n_free):
                source = harm[:n_free].argmax()
                harm[source], term = -1.0, order[depth + 1, source]
                order[depth, fixed + i], edges[depth, i + 1] = term, edges[depth, i] + widths[term]
                for k in range(widths[term]):
                    heights[depth, edges[depth, i] + k] = rank
                    for row in range(rank):
                        value = lines[depth + 1, edges[depth + 1, source] + k, row]
                        lines[depth, edges[depth, i] + k, row] = value
            rank = _echelon(lines[depth], heights[depth], count, total, negligible)
            effort -= count**3
        if is_new:
            is_new, next_child[depth] = False, min(n_free - 2, largest - fixed - 1)
            fixed_width = 0
            for i in range(fixed):
                fixed_width += widths[order[depth, i]]
            left, below = residual[depth], rank
            for size in range(fixed + n_free, fixed, -1):
                used = heights[depth, edges[depth, size - fixed] - 1]
                left, below = left + _tail(lines[depth], count, total, used, below), used
                if size > largest:
                    continue
                used += fixed_rank[depth]
                value = scale * math.log(max(left, floor)) + cost * used
                if value > (lowest + window if window else criteria[size] + TIE):
                    continue
                chosen = order[depth, :size]
                present[:] = False
                for term in chosen:
                    present[term] = True
                is_valid = used >= size
                for k in range(len(margins)):
                    is_valid &= present[margins[k, 1]] or not present[margins[k, 0]]
                if is_valid and used < fixed_width + edges[depth, size - fixed]:
                    is_valid = not _has_idle_term(root, starts, chosen, used, negligible)
                    effort -= used**4
                if not is_valid:
                    continue
                if value < lowest:
                    weights *= math.exp((value - lowest) / 2)
                    lowest = value
                weight = math.exp((lowest - value) / 2)
                weights[n_terms] += weight
                for term in chosen:
                    weights[term] += weight
                last = n_terms - 1
                while last > 0 and present[last] == members[size, last]:
                    last -= 1
                if value < criteria[size] + (TIE if members[size, last] else -TIE):
                    criteria[size] = value
                    for term in range(n_terms):
                        members[size, term] = present[term]

        child = next_child[depth]
        if child < 0:
            depth -= 1
            continue
        next_child[depth] -= 1
        start, stop = edges[depth, child], edges[depth, child + 1]
        kept_rank = fixed_rank[depth] + (heights[depth, start - 1] if start else 0)
        # The child is worth a visit if its whole list leaves less than `bar`.
        bar = -np.inf
        for size in range(max(fixed + child + 1, fewest), min(fixed + n_free - 1, largest) + 1):
            goal = lowest + window if window else criteria[size]
            bar = max(bar, goal - cost * (kept_rank + step * (size - fixed - child)))
        # Among perfect fits every superset ties, so those ties are not followed.
        slack = TIE if bar > scale * math.log(floor) + TIE else -TIE
        bar = math.exp(min((bar + slack) / scale, 700.0))
        if max(residual[depth], floor) >= bar or kept_rank < fixed + child:
            continue
        added = _drop(lines, heights, depth, start, stop, count, total, negligible)[1]
        effort -= (total - start) ** 2 + 100
        if residual[depth] + added < bar:
            for i in range(n_terms - depth - 1):
                order[depth + 1, i] = order[depth, i + (i >= fixed + child)]
            for i in range(n_free - child):
                edges[depth + 1, i] = edges[depth, child + 1 + i] - stop
            depth, is_new = depth + 1, True
            n_fixed[depth], fixed_rank[depth] = fixed + child, kept_rank
            residual[depth] = residual[depth - 1] + added
    return depth < 0


least_squares_search = Kernel(_search, _echelon, _tail, _drop, _has_idle_term)
