"""A slice of the search in `awkward`. Each problem ends in a certified answer that no rival beats,
or in the named error that an independent check confirms. CONVCLF_PROBLEMS sets how many are drawn.
"""

import os

import pytest
from awkward.cases import draw
from awkward.judge import judge


@pytest.mark.parametrize("seed", range(int(os.environ.get("CONVCLF_PROBLEMS", 150))))
def test_awkward_problem(seed):
    judge(draw(seed))
