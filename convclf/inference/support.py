"""What a model pickled by version 0.2.0 holds in place of a `NullSpace`."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..design import Scaling
from ..design.null_space import NullSpace


class Support(NamedTuple):
    """In the training rows, X @ combination = mean + scaled X @ coef."""

    combination: Array
    mean: float
    scaling: Scaling
    coef: Array

    def null_space(self) -> NullSpace:
        scaling, coef, vector = self.scaling, self.coef.copy(), self.combination.copy()
        if scaling.mixing is not None:
            coef[scaling.mixed] = scaling.mixing @ coef[scaling.mixed]
        coef[np.abs(coef) < 1e-9] = 0.0
        slopes = coef[scaling.ones :] / scaling.scale
        vector[scaling.kept] -= slopes
        constant = scaling.center @ slopes - self.mean - scaling.ones * coef[0]
        vectors = sparse.csc_array(vector[:, None])
        return NullSpace(
            np.array([-1]), vectors, 0 * vectors, *np.array([[constant], [1e-6], [0.0]])
        )
