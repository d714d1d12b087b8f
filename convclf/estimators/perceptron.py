"""The perceptron, made to end: with a separating plane, or with a verdict and its best plane.

It starts as the textbook rule, on the rows as given. That rule crawls when columns are far from the
origin or unlike in size, and cycles on inseparable rows. So when the mistakes of a pass stop
falling it carries on with standardised columns and shuffled rows, and when they stop again the
exact separation check decides whether more passes can succeed.
"""

import warnings
from copy import deepcopy
from itertools import combinations
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..arrays import Array
from ..columns import listing
from ..design import Block, Design
from ..inputs import Inputs
from ..losses import Logistic, Loss
from ..observations import Observations
from ..parameters import check_number
from ..problem import Problem
from ..solvers.separation import find_separation
from ..threads import serial_blas
from .class_moments import labels_of
from .margins import MarginModel
from .perceptron_passes import make_passes, update_rule

DEFAULT_ENTRIES = 2_000_000_000  # read by all the passes together, unless max_passes is given
MOST_CHECKED_COLUMNS = 1000


class Perceptron(MarginModel):
    """A misclassified row moves `coef` by `learning_rate * y * x`, for y = -1 or 1.

    `converged_` says whether a pass made no mistake, `separable_` whether any plane could (None if
    undecided), `n_errors_` counts misclassified training rows, and `support_` holds the rows that
    moved the plane. Three or more classes are fitted one against one, with an entry for each of
    `pairs_`.

    Parameters
    ----------
    learning_rate : float, default=1.0
        The size of each step.
    start : tuple or "random", optional
        The first plane, as `(coef, intercept)`. By default it is zero.
    max_passes : int, optional
        By default enough to read 2 billion entries, and at least 1,000.
    shuffle : bool, default=False
        Whether to shuffle the rows from the first pass.
    standardize : bool, default=False
        Whether to standardise the columns from the first pass.
    random_state : int or Generator, default=0
        Fixes the shuffles and a random start.
    formula : str, optional
        Such as "y ~ age + region", on the columns of a frame.
    missing : {"raise", "drop"}, default="raise"
        What becomes of training rows that lack a value.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether a weight counts copies of its row, or has no scale. "auto" takes whole numbers for
        counts.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, and leaves their number alone.
    """

    weight_type = "auto"

    def __init__(
        self,
        learning_rate: float = 1.0,
        start: Any = None,
        *,
        max_passes: int | None = None,
        shuffle: bool = False,
        standardize: bool = False,
        random_state: Any = 0,
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
        class_weight: Any = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.start = start
        self.max_passes = max_passes
        self.shuffle = shuffle
        self.standardize = standardize
        self.random_state = random_state
        self.formula = formula
        self.missing = missing
        self.weight_type = weight_type
        self.class_weight = class_weight

    def problem(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "The perceptron accepts any separating plane, so it states no problem with one "
            "optimum. MaxMargin states the one whose answer is the widest such plane."
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        check_number("learning_rate", self.learning_rate, strict=True)
        if self.max_passes is not None and check_number("max_passes", self.max_passes, 1) % 1:
            raise ValueError(f"max_passes must be a whole number, but it is {self.max_passes!r}.")
        inputs = Inputs.gather(X, y, sample_weight, formula=self.formula, missing=self.missing)
        # A NaN or an infinity shows in the plane or in the margins, so X is not vetted.
        data = Observations.read(self._reading(inputs), None, Loss(), may_be_sparse=True, vet=False)
        if data.offset is not None or not data.columns.allow_intercept:
            raise ValueError(
                "A perceptron always has an intercept and never an offset. Mend the formula."
            )
        data.require_predictors("A perceptron")
        codes, classes = labels_of(data)[0], data.levels
        random = np.random.default_rng(self.random_state)
        start = self._first_plane(data, random)
        pairs = list(combinations(range(len(classes)), 2))
        reports, moved = [], np.zeros(len(codes), dtype=bool)
        for pair in pairs:
            rows = np.flatnonzero((codes == pair[0]) | (codes == pair[1]))
            # Each pair gets the same draws, because the order of pairs comes from the labels.
            search = _Search(self, data, rows, 2.0 * (codes[rows] == pair[1]) - 1, deepcopy(random))
            with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
                reports.append(search.run(start))
            moved[rows[search.updates > 0]] = True
        planes = np.stack([report.pop("plane") for report in reports])
        labels = [tuple(classes[list(pair)].tolist()) for pair in pairs]
        _warn_of_failures(labels, reports)
        if len(pairs) > 1:
            reports = [{name: np.array([each[name] for each in reports]) for name in reports[0]}]
        self._store_linear(
            data,
            levels_=classes,
            pairs_=labels,
            coef_=planes[:, :-1].copy(),
            intercept_=planes[:, -1].copy(),
            support_=data.given_rows(np.flatnonzero(moved)),
            **reports[0],
        )
        return self

    def _first_plane(self, data: Observations, random: np.random.Generator) -> Array:
        if self.start is None:
            return np.zeros(data.columns.count + 1)
        if isinstance(self.start, str) and self.start == "random":
            mean, deviation = data.moments
            coef = random.standard_normal(len(mean)) / np.where(deviation > 0, deviation, np.inf)
            return np.append(coef, random.standard_normal() - mean @ coef)
        if isinstance(self.start, tuple | list) and len(self.start) == 2:
            coef, intercept = self.start
            coef = coef[0] if np.ndim(coef) == 2 and len(coef) == 1 else coef
            plane = np.append(data.columns.spread(coef, 0.0, "The starting coef"), intercept)
            if len(plane) == data.columns.count + 1 and np.isfinite(plane).all():
                return plane
        raise ValueError(
            f"start must be None, 'random' or a finite (coef, intercept), but it is {self.start!r}."
        )


class _Search:
    """The passes over the rows of one pair of classes."""

    def __init__(
        self,
        model: Perceptron,
        data: Observations,
        rows: Array,
        signs: Array,
        random: np.random.Generator,
    ) -> None:
        self.model, self.signs, self.random, self.data = model, signs, random, data
        self.values = data.values if len(rows) == len(data.weights) else data.values[rows]
        if self.values.dtype == np.float16:  # numba has no such type
            self.values = self.values.astype(np.float32)
        self.weights, self.updates = data.weights[rows], np.zeros(len(rows))
        self.copies = data.copies[rows] if data.is_uneven else self.weights
        self.design = Design(self.values)
        # Even the shortest row takes as long as this many entries.
        self.cost = self.design.entries + 20 * len(rows)
        self.most_passes = int(model.max_passes or max(DEFAULT_ENTRIES // self.cost, 1000))
        self.passes, self.shuffle, self.in_order = 0, model.shuffle, np.arange(len(rows))
        width = data.columns.count
        self.rule = update_rule(self.values, np.zeros(width), np.ones(width))
        # What steers the search must not depend on whether the same rows are sparse or dense.
        self.size = len(rows) * (20 + min(width, 100))
        # Small data can afford to score every plane that a pass visits.
        self.n_pockets = int(np.clip(5_000_000 // max(self.size, 10 * width), 8, len(rows)))
        self.candidates: list[Array] = []

    def run(self, start: Array) -> dict[str, Any]:
        self.plane = start.copy()
        converged = not self.model.standardize and self._pass_until_stalled()
        if not converged and self.passes < self.most_passes:
            self._standardise()
            converged = self._pass_until_stalled()
        if not converged:
            self.data.vet()
        separable = converged or self._is_separable()
        while separable and not converged and self.passes < self.most_passes:
            converged = self._make_passes(max(10_000_000 // self.size, 1)) == 0
        plane = self.plane if converged else self._best_plane()
        margins = self.signs * (self.design.dot(plane[:-1]) + plane[-1])
        if not np.isfinite(margins).all():
            self.data.vet()
        length, errors = np.linalg.norm(plane[:-1]), self.copies[margins <= 0].sum()
        return {
            "plane": plane,
            "converged_": converged,
            "separable_": True if errors == 0 else separable,
            "n_errors_": float(errors),
            "n_iter_": self.passes,
            "n_updates_": float(self.updates.sum()),
            "margin_": float(np.abs(margins).min() / length) if length else np.inf,
        }

    def _make_passes(self, count: int) -> int:
        count, n_rows = min(count, self.most_passes - self.passes), len(self.signs)
        order = self.random.permutation(n_rows) if self.shuffle else self.in_order
        pockets = self.plane[None].repeat(self.n_pockets, axis=0)
        rule = *self.rule, float(self.model.learning_rate), count
        state = self.plane, pockets, self.updates
        made, mistakes = make_passes(
            self.values, self.signs, self.weights, order, *rule, *state, steps=count * self.cost
        )
        if not np.isfinite(self.plane).all():
            self.data.vet()
        self.passes += made
        # Scoring waits, since a search that ends in a separating plane has no use for it.
        self.candidates.append(pockets)
        if len(self.candidates) * pockets.size > 1_000_000:
            self.candidates = [self._best_plane()[None]]
        return mistakes

    def _pass_until_stalled(self) -> bool:
        patience = np.clip(1_000_000 // self.size, 5, 100)
        fewest, record = np.inf, self.passes
        while self.passes < min(record + patience, self.most_passes):
            if (mistakes := self._make_passes(1)) == 0:
                return True
            if mistakes < fewest:
                fewest, record = mistakes, self.passes
            if 1000 * mistakes < len(self.signs):  # so near the end, the count is mostly noise
                patience = max(patience, 30)
        return False

    def _standardise(self) -> None:
        center, scale = self.data.moments
        self.rule = update_rule(self.values, center, scale)
        if self.passes:
            # Only a plane's direction matters, and a long one would take too many steps to turn.
            coef, intercept = self.plane[:-1], self.plane[-1]
            length = np.hypot(np.linalg.norm(coef * scale), intercept + center @ coef)
            longest = self.model.learning_rate * np.sqrt(np.count_nonzero(self.updates))
            self.plane *= longest / max(length, longest)
            self.shuffle = True

    def _is_separable(self) -> bool | None:
        if min(self.values.shape) > MOST_CHECKED_COLUMNS:
            return None
        return find_separation(Problem(self.values, self.signs, Logistic())).kind == "complete"

    def _best_plane(self) -> Array:
        visited = np.vstack([*self.candidates, self.plane])
        # On noisy rows each visited plane is off the mark, and their average is often far better.
        planes = np.vstack([visited[len(visited) // 2 :].mean(axis=0), visited])
        # A pocket that was never filled repeats a plane, which needs scoring only at its last turn.
        keys = np.einsum("ij,j->i", planes[::-1], np.sin(np.arange(1, len(self.plane) + 1)))
        planes = planes[np.sort(len(planes) - 1 - np.unique(keys, return_index=True)[1])]

        def work(block: Block, signs: Array, weights: Array) -> tuple[Array]:
            margins = block.dot(planes[:, :-1].T)
            margins += planes[:, -1]
            margins *= signs[:, None]
            return (weights @ np.less_equal(margins, 0, out=margins),)

        (errors,) = self.design.reduce(work, self.signs, self.weights, width=len(planes))
        return planes[len(planes) - 1 - errors[::-1].argmin()]


def _warn_of_failures(pairs: list[tuple[Any, ...]], reports: list[dict[str, Any]]) -> None:
    verdicts = {
        False: "are not linearly separable, so no pass can be free of mistakes. Use SVM or Logit",
        True: "are separable, but only narrowly. Raise max_passes, or use MaxMargin",
        None: "may not be linearly separable. Use SVM or Logit with a penalty",
    }
    for pair, report in zip(pairs, reports, strict=True):
        if report["n_errors_"]:
            warnings.warn(
                f"Classes {listing(pair)} {verdicts[report['separable_']]}. The perceptron "
                f"stopped after {report['n_iter_']:,} passes and kept its best plane, which "
                f"misclassifies {report['n_errors_']:,.12g} training row(s).",
                ConvergenceWarning,
                stacklevel=3,
            )
