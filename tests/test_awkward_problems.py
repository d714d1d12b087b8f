"""A slice of the search in `awkward`. Each problem ends in a certified answer that no rival beats,
or in the named error that an independent check confirms. CONVCLF_PROBLEMS sets how many are drawn.
"""

import os
from dataclasses import replace

import pytest
from awkward.cases import draw
from awkward.judge import judge

HARD_SEEDS = {
    "separation that a cvxpy penalty leaves free": 1347,
    "quasi-separation beside raw powers": 4494,
    "a loose cvxpy bound on large units": 4819,
    "a bridge beside a lasso": 409,
    "a wide bridge under cvxpy code": 423,
    "a first step that crosses the cut-points": 119,
    "a budget that no lambda matches": 3068,
    "a loose budget on separated data": 4302,
    "a discriminant that cvxpy code does not bound": 6397,
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("CONVCLF_PROBLEMS", 110))))
def test_awkward_problem(seed):
    judge(draw(seed))


@pytest.mark.parametrize("kind", HARD_SEEDS)
def test_hard_problem(kind):
    assert "Convergence" not in judge(draw(HARD_SEEDS[kind]))


def test_columns_collinear_to_rounding_are_named_as_the_cause():
    """At a condition number of 1e15 the last bit decides whether a fit can be certified."""
    case = draw(2182)
    verdicts = (judge(replace(case, X=case.X * (1 + k * 2e-16))) for k in range(5))
    assert any(each.startswith("ConvergenceError that blames rounding") for each in verdicts)
