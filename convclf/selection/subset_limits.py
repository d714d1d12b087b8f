"""The sizes of search that are taken on. Anything larger is refused before it starts."""

import math

from ..solvers.base import LARGEST_SYSTEM
from .subset_scores import Scorer
from .subset_squares import SquaresScorer

MOST_COLUMNS = 2000  # of a dense square matrix
MOST_EXACT_COLUMNS = 200
# By whether the fit is least squares. Branch and bound takes this many terms,
MOST_TERMS = {True: 45, False: 20}
# or more if the size is so small that even a full list of subsets would have at most this length.
MOST_SUBSETS = {True: 200_000, False: 20_000}
MOST_WEIGHED_TERMS = {True: 25, False: 15}


def _count_subsets(n_terms: int, largest: int) -> int:
    return sum(math.comb(n_terms, size) for size in range(min(largest, 20) + 1))


def check_limits(scorer: Scorer, method: str, size: int | None, need: str) -> None:
    """`need` is what the search must prove, as for `exact`."""
    is_linear, n_terms, n_columns = (
        isinstance(scorer, SquaresScorer),
        len(scorer.widths),
        sum(scorer.widths),
    )
    model = "least squares" if is_linear else "a likelihood"
    if not n_terms:
        raise ValueError(
            f"Every column of X is constant over its {len(scorer.shares)} sample(s), so there is "
            "nothing to select."
        )
    is_saturated = n_columns + 1 - scorer.smallest >= scorer.n_rows
    if is_saturated and (need in ("criterion", "inclusion") or method == "backward"):
        raise ValueError(
            f"{n_columns:,} columns can fit {scorer.n_rows:g} rows exactly, so "
            "AIC and BIC would choose a perfect fit, and backward selection has nowhere to start. "
            "Use method='forward' with a size, which cross-validation can choose."
        )
    is_wide = n_columns > len(scorer.shares)
    if n_columns > MOST_COLUMNS and (not is_wide or scorer.scaled.risk.design.is_sparse):
        raise ValueError(
            f"X has {n_columns:,} columns, and the limit for tall or sparse data is "
            f"{MOST_COLUMNS:,}. Screen them first, or use a Lasso penalty."
        )
    largest = None if method == "backward" else size
    n_parameters = scorer.n_parameters(sum(sorted(scorer.widths, reverse=True)[:largest]))
    if not is_linear and n_parameters > LARGEST_SYSTEM:
        raise ValueError(
            f"The largest subset has {n_parameters:,} coefficients over all the classes, and the "
            f"limit is {LARGEST_SYSTEM:,}. Give a small size, merge classes, or use Lasso."
        )
    if need == "inclusion" and n_terms > MOST_WEIGHED_TERMS[is_linear]:
        raise ValueError(
            f"Inclusion probabilities sum over every subset, so for {model} the limit is "
            f"{MOST_WEIGHED_TERMS[is_linear]} terms, but X has {n_terms:,}. Drop some."
        )
    if method == "best":
        # Where the full model fits exactly, its bound prunes nothing.
        most = MOST_TERMS[is_linear] // (2 if is_saturated else 1)
        n_subsets = _count_subsets(n_terms, n_terms if size is None else size)
        if n_columns > MOST_EXACT_COLUMNS or (
            n_terms > most and n_subsets > MOST_SUBSETS[is_linear]
        ):
            raise ValueError(
                f"The limit of the exact search for {model} is {most} terms (more with a small "
                f"size) and {MOST_EXACT_COLUMNS} columns, but X has {n_terms:,} terms in "
                f"{n_columns:,} columns. Use method='forward' or 'backward', or a Lasso penalty."
            )
    elif not is_linear:
        left = size or 0 if method == "backward" else 0 if size is None else n_terms - size
        n_fits = math.comb(n_terms + 1, 2) - math.comb(max(left, 0) + 1, 2)
        if n_fits > MOST_SUBSETS[False]:
            raise ValueError(
                f"This search takes {n_fits:,} likelihood fits, and the limit is "
                f"{MOST_SUBSETS[False]:,}. Use method='forward' with a small size, or a Lasso "
                "penalty."
            )
