"""Classification as a hypothesis test: the umbrella algorithm of Tong, Feng and Li.

Of n held-out scores of the null class, the k-th smallest lies below the scores' true 1 - alpha
quantile with probability at most P(Binomial(n, 1 - alpha) >= k), whatever their distribution. The
threshold is the lowest for which that is at most delta. Only scores strictly above it reject, so
ties make the test cautious and never invalid.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import _safe_indexing, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import listing
from ..design.formula_response import ClassCodes, as_coded
from ..design.frames import as_frame, as_pandas, without_columns
from ..design.gaps import leave_out_empty
from ..design.reading import refuse_elsewhere
from ..inputs import Inputs, per_row
from ..losses import Loss
from ..observations import Observations
from ..parameters import check_number
from ..responses import as_rows, read_labels, read_weights
from ..threads import map_shares
from .base import Classifier, Estimator
from .class_order import warn_if_reversed
from .linear import LinearModel

FEWEST_TRAINING_ROWS = 2  # of each class
MOST_COUNTED_ROWS = 10_000_000
BATCH = 8192  # held-out rows that are copied and scored at a time


class NeymanPearson(MetaEstimatorMixin, Classifier, BaseEstimator):
    """Thresholds `estimator`'s scores so that P(type I error > alpha) <= delta.

    A type I error is a row of the class `null` that is given the other label.

    Parameters
    ----------
    estimator : classifier
        It has `decision_function` or `predict_proba`.
    alpha : float, default=0.05
        The type I error that is allowed.
    delta : float, default=0.05
        The chance that is allowed of exceeding it.
    null : label, optional
        The null class, by default `levels_[0]`.
    holdout : float, default=0.5
        The share of the null rows that sets `threshold_`, or more if the guarantee needs it.
    power_holdout : float, default=0.25
        The share of the other rows that measures `power_`.
    prefit : bool, default=False
        Whether the estimator was fitted on other rows, so that all of these are held out.
    random_state : int or RandomState, default=0
        Fixes the split.
    """

    estimator_: Any
    threshold_: float
    _rounding: float
    _null: int  # its position in levels_
    _null_scores: Array

    def __init__(
        self,
        estimator: Any,
        alpha: float = 0.05,
        delta: float = 0.05,
        *,
        null: Any = None,
        holdout: float = 0.5,
        power_holdout: float = 0.25,
        prefit: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.delta = delta
        self.null = null
        self.holdout = holdout
        self.power_holdout = power_holdout
        self.prefit = prefit
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # accuracy is not the aim
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        for name in "alpha", "delta", "holdout", "power_holdout":
            check_number(name, getattr(self, name), 0, 1, strict=True)
        X, labels, sample_weight, class_codes = self._gather(X, y, sample_weight)
        weights = read_weights(sample_weight, len(labels))
        codes, classes = read_labels(labels, weights)
        null, classes = self._null_position(classes), as_coded(classes, class_codes)
        y = labels if class_codes is None else as_rows(y, len(labels), "y")
        rows = np.flatnonzero(weights)
        if sample_weight is not None:
            copies = _copies(weights[rows])
            rows, codes = rows.repeat(copies), codes.repeat(copies)
        is_null = codes == null
        held = self._held_out(is_null, classes[null])
        try:
            estimator = self.estimator
            if not self.prefit:
                training = rows.compress(~held)
                estimator = clone(estimator).fit(_take(X, training), y[training])
            evidence = partial(_evidence_against, estimator, classes, null)
            if isinstance(estimator, LinearModel) and sample_weight is None:
                scores = evidence(X).compress(held)  # to score a row costs less than to copy it
            else:
                batches = np.array_split(rows.compress(held), 1 + np.count_nonzero(held) // BATCH)
                scores = np.concatenate([evidence(_take(X, batch)) for batch in batches])
        except ValueError:
            if isinstance(self.estimator, Estimator):  # a fault in X, by the user's row numbers
                formula = getattr(self.estimator, "formula", None)
                Observations.read(X, y, Loss(), weights, formula=formula, may_be_sparse=True)
            raise
        is_null = is_null.compress(held)
        null_scores, other_scores = np.sort(scores.compress(is_null)), scores.compress(~is_null)

        def risk(position: int) -> float:
            return float(special.bdtrc(position, len(null_scores), 1 - self.alpha))

        position = bisect_left(
            range(len(null_scores) - 1), True, key=lambda k: risk(k) <= self.delta
        )
        # Equal rows can score a few bits apart in different batches, and must still count as tied.
        size = np.median(np.abs(scores)) + abs(null_scores[position])
        rounding = float(np.finfo(scores.dtype).eps ** 0.6 * size)
        threshold = float(null_scores[position]) + rounding
        found, count = int(np.count_nonzero(other_scores > threshold)), len(other_scores)
        classes_in_order = self._sorted({"levels_": classes})
        if self.prefit or getattr(estimator, "_order", None) is None:  # or else its fit has warned
            warn_if_reversed(classes_in_order)
        self.__dict__.update(
            classes_in_order,
            _rounding=rounding,
            _null=null,
            _null_scores=null_scores,
            estimator_=estimator,
            null_=classes[null],
            threshold_=threshold,
            violation_probability_=risk(position),
            type_one_error_=float(np.mean(null_scores > threshold)),
            power_=found / count,
            power_interval_=_exact_interval(found, count),
        )
        return self

    def _gather(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any, ClassCodes]:
        """X without the columns that y and the weights name, and those two as values."""
        refuse_elsewhere(X)
        rows = as_pandas(X)
        if not hasattr(rows, "iloc"):
            X = X.tocsr() if sparse.issparse(X) else np.asanyarray(X)
        elif isinstance(self.estimator, Estimator):  # any other gets X in the user's own library
            X = rows
        frame, class_codes = as_frame(rows), None
        named = {name for name in (y, sample_weight) if isinstance(name, str)}
        formula, missing = (getattr(self.estimator, name, None) for name in ("formula", "missing"))
        if formula is None and missing != "drop":
            given = {"y": y, "sample_weight": sample_weight}
            given = {name: per_row(value, frame, name) for name, value in given.items()}
            if frame is not None:
                leave_out_empty(frame, given)
            y, sample_weight = given.values()
        else:
            inputs = Inputs.gather(X, y, sample_weight, formula=formula, missing=str(missing))
            if inputs.rows is not None:
                raise ValueError("NeymanPearson takes no grouped counts. Give each row one label.")
            y, sample_weight, class_codes = inputs.y, inputs.weights, inputs.class_codes
            if inputs.formula is not None and inputs.formula.response is not None:
                named -= set(inputs.formula.response.variables)
        X = without_columns(X, list(named)) if named else X
        return X, as_rows(y, X.shape[0], "y"), sample_weight, class_codes

    def _null_position(self, classes: Array) -> int:
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {listing(classes)}. Merge "
                "them into a null class and an alternative."
            )
        if self.null is not None and self.null not in classes.tolist():
            raise ValueError(f"null={self.null!r} is not in y. Use one of {listing(classes)}.")
        return 0 if self.null is None else classes.tolist().index(self.null)

    def _held_out(self, is_null: Array, label: Any) -> Array:
        needed = math.ceil(math.log(self.delta) / math.log1p(-self.alpha) - 1e-12)
        spare = 0 if self.prefit else FEWEST_TRAINING_ROWS
        if (n_null := np.count_nonzero(is_null)) < needed + spare:
            in_all = f" ({needed + spare:,} with some to train on)" if spare else ""
            raise ValueError(
                f"alpha={self.alpha:g} with delta={self.delta:g} needs at least {needed:,} "
                f"held-out rows of the null class {listing([label])}{in_all}, but y has "
                f"{n_null:,}. Add rows, or raise alpha or delta."
            )
        if len(is_null) - n_null <= spare:
            raise ValueError(
                f"The alternative class needs at least {spare + 1} rows, to train on and to "
                f"measure the power, but y has {len(is_null) - n_null}. Add rows."
            )
        held = np.full(len(is_null), bool(self.prefit))
        if not self.prefit:
            shuffled = check_random_state(self.random_state).permutation(len(is_null))
            for wanted, share, least in (
                (True, self.holdout, needed),
                (False, self.power_holdout, 1),
            ):
                rows = shuffled.compress(is_null[shuffled] == wanted)  # quicker than a mask
                held[rows[: np.clip(round(share * len(rows)), least, len(rows) - spare)]] = True
        return held

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        refuse_elsewhere(X)
        return _evidence_against(self.estimator_, self.levels_, self._null, X).astype(float)

    def decision_function(self, X: Any) -> Array:
        """Positive where `classes_[1]` is predicted, whichever class is the null."""
        excess = self._scores(X) - self.threshold_
        is_null_last = self.null_ == self.classes_[1]
        return np.nextafter(-excess, np.inf) if is_null_last else excess

    def predict(self, X: Any) -> Array:
        is_last = self.decision_function(X) > 0
        return self.classes_.take(is_last)

    def p_values(self, X: Any) -> Array:
        """For each row, the chance of so high a score under the null, from its held-out rank."""
        scores = self._scores(X)
        below = np.searchsorted(self._null_scores, scores - self._rounding)
        return 1 - below / (len(self._null_scores) + 1)


def _take(X: Any, rows: Array) -> Any:
    if type(X) is not np.ndarray or not X.flags.c_contiguous:
        return _safe_indexing(X, rows)
    taken = np.empty((len(rows), *X.shape[1:]), X.dtype)

    def work(share: Sequence[int]) -> None:
        part = slice(share[0], share[-1] + 1)
        X.take(rows[part], axis=0, out=taken[part], mode="clip")  # "raise" would copy twice

    map_shares(work, range(len(rows)))
    return taken


def _exact_interval(found: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    return (
        float(special.betaincinv(found, count - found + 1, 0.025)) if found else 0.0,
        float(special.betaincinv(found + 1, count - found, 0.975)) if found < count else 1.0,
    )


def _copies(weights: Array) -> Array:
    if (weights % 1).any() or weights.sum() > max(MOST_COUNTED_ROWS, len(weights)):
        raise ValueError(
            "The guarantee counts independent rows, so sample_weight must be whole numbers that "
            f"sum to at most {MOST_COUNTED_ROWS:,}. Pass counts, or no weights."
        )
    return weights.astype(int)


def _evidence_against(estimator: Any, classes: Array, null: int, X: Any) -> Array:
    """Scores that are high where the null class is unlikely."""
    check_is_fitted(estimator)
    own = np.asarray(getattr(estimator, "classes_", classes)).tolist()
    if len(own) != 2 or set(own) != set(classes.tolist()):
        raise ValueError(
            f"The estimator was fitted to the classes {listing(own)}, but y has "
            f"{listing(classes)}. Use the same labels."
        )
    if hasattr(estimator, "decision_function"):
        scores = np.asarray(estimator.decision_function(X))
    elif hasattr(estimator, "predict_proba"):
        # Log odds keep apart the probabilities that round to 1.
        probabilities = np.asarray(estimator.predict_proba(X))
        logs = np.log(probabilities + np.finfo(probabilities.dtype).tiny)
        scores = logs[:, 1] - logs[:, 0]
    else:
        raise TypeError(
            f"{type(estimator).__name__} gives no scores. Use a classifier that has "
            "decision_function or predict_proba."
        )
    if np.isnan(scores).any():
        raise ValueError("The estimator gave NaN scores, which cannot be ranked. Mend its fit.")
    scores = scores if scores.dtype.kind == "f" else scores.astype(float)
    far = np.finfo(scores.dtype).max / 8
    return scores.clip(-far, far) * (1 if own[0] == classes[null] else -1)
