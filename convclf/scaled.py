"""The problem as solvers receive it: centred, scaled, of full rank, over one flat vector.

None of this changes the objective, except to divide it by the square of a numeric response's unit.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .arrays import Array, Matrix, any_of, positions_of
from .conditions import BudgetLimit, Condition, CvxpyCode
from .coordinates import Coordinates
from .design import Design, Moments, Scaling
from .design.dependencies import find_dependencies
from .design.null_space import NullSpace
from .design.remote import in_brief, is_distributed
from .losses import Discriminant, Loss, Multinomial, Ordinal, Squared
from .risks import DiscriminantRisk, FirthRisk, OrdinalRisk, Risk, ScalarRisk, VectorRisk
from .statement import Statement
from .terms import Terms

# A discriminant objective below this puts class means 400,000 pooled deviations apart.
UNBOUNDED = -1e11
FAR = 1e3  # times the usual distance from a column's median, for its deviation to be an outlier's


@dataclass(frozen=True, eq=False)
class ScaledProblem:
    """Minimise risk + terms subject to the conditions. `start` is the fit with no columns."""

    risk: Risk
    terms: Terms
    conditions: tuple[Condition, ...]
    start: Array
    # The last answer that was certified, since a solver often asks before its caller does.
    certified: dict[bytes, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def loss(self) -> Loss:
        return self.risk.loss

    def penalty(self, params: Array) -> float:
        total = self.terms.value(params)
        for condition in self.conditions:
            if isinstance(condition, CvxpyCode):
                total += condition.value(params)
        return total

    def magnitude(self, objective: float) -> float:
        """What errors in the objective are measured against."""
        return max(abs(objective), self.risk.loss.negligible)

    def has_run_away(self, objective: float) -> bool:
        """Whether the objective is so low that it has no floor, as only a discriminant's can be."""
        if not objective < UNBOUNDED:
            return False
        held = np.isfinite(self.terms.limits).all(axis=0)
        for q, weights in self.terms.powers.items():
            # A bridge just above q = 1 has a floor, which may lie further than floats can follow.
            held |= (weights > 0) & (q >= 2 or (q > 1 and objective > 1e4 * UNBOUNDED))
        for condition in self.conditions:
            held |= condition.touched & isinstance(condition, BudgetLimit)
        return not held.all()

    def on_columns(self, columns: Array) -> "ScaledProblem":
        """The problem with the other columns at zero. It must have no conditions."""
        positions = self.risk.positions(columns)
        risk = self.risk.on_columns(columns)
        return ScaledProblem(risk, self.terms.take(positions), (), self.start[positions])


def scale(statement: Statement) -> tuple[ScaledProblem, Coordinates]:
    data = statement.data
    design, scaling, aliased, null_space = _choose_design(statement)
    target, offset = data.response.target, data.offset
    origin: Any = 0.0
    unit = 1.0
    if statement.loss.is_plain(Squared):
        target, offset = target if offset is None else target - offset, None
        shares, seen = in_brief(data.shares, target)
        origin = shares @ seen if statement.intercept else 0.0
        target = target - origin
        unit = _response_unit(statement, *in_brief(data.shares, target))
        target /= unit
    coordinates = Coordinates(statement, scaling, aliased, origin, unit, null_space)
    risk = _build_risk(coordinates, design, target, offset)

    def restate(terms: Terms) -> Terms:
        if not terms.powers and terms.is_smooth:
            return Terms(risk.size)
        return terms.take(coordinates.source).stretched(coordinates.factors) * unit**-2

    conditions: list[Condition] = []
    for condition in statement.conditions:
        if isinstance(condition, BudgetLimit):
            conditions.append(BudgetLimit(restate(condition.terms), condition.limit / unit**2))
        elif isinstance(condition, CvxpyCode):
            coded = replace(condition.composed(coordinates.matrix), weight=unit**-2)
            conditions.append(coded.simplified())
        else:
            conditions.append(condition.composed(coordinates.matrix))
    terms = restate(statement.terms)
    start = np.zeros(risk.size)
    if risk.n_cuts or (scaling.ones and risk.n_scores == 1):
        shares, target, offset = in_brief(data.shares, target, offset)
        start[: max(risk.n_cuts, 1)] = statement.loss.null_scores(target, shares)
        if offset is not None and offset.ndim == 1:
            start[: max(risk.n_cuts, 1)] -= shares @ offset
    return ScaledProblem(risk, terms, tuple(conditions), terms.clip(start)), coordinates


def _response_unit(statement: Statement, shares: Array, centred: Array) -> float:
    largest = max(centred.max(), -centred.min())
    if largest and not 1e-100 < largest < 1e100:
        raise ValueError(
            "The values of y are beyond 1e100 or below 1e-100 in size, where their squares are "
            "unsafe. Change their units."
        )
    spreads = np.sqrt(shares @ centred**2)
    if not spreads.ndim:
        return float(spreads) or 1.0
    is_exact = statement.terms.bounds is None and set(statement.terms.powers) <= {2.0}
    is_exact = is_exact and statement.terms.group is None and not statement.conditions
    is_uneven = spreads.max() > 1e3 * spreads.min(where=spreads > 1e-15 * largest, initial=np.inf)
    if is_uneven and not is_exact and statement.data.response.classes is None:
        raise ValueError(
            "The columns of y differ over 1,000 times in spread, so the summed objective would "
            "all but ignore the smaller. Fit them one at a time, or bring them to like units."
        )
    return float(np.sqrt(np.mean(spreads**2))) or 1.0


def _build_risk(
    coordinates: Coordinates, design: Design, target: Array, offset: Array | None
) -> Risk:
    statement, scaling = coordinates.statement, coordinates.scaling
    data, loss, n_scores = statement.data, statement.loss, len(coordinates.score_columns)
    parts = design, loss, target, data.shares, offset, n_scores
    if isinstance(loss, Ordinal):
        return OrdinalRisk(*parts, statement.n_cuts)
    if isinstance(loss, Discriminant):
        return DiscriminantRisk(*parts, inflation=1 / (1 - n_scores / data.count))
    if len(statement.coef_shape) == 1:
        plain = ScalarRisk(*parts)
        return FirthRisk.around(plain, data.count) if statement.firth else plain
    if isinstance(loss, Multinomial) and statement.reference is None:
        free = ~np.logical_or(*_held_columns(statement))[scaling.kept]
        return VectorRisk(*parts, centred=np.concatenate([np.ones(int(scaling.ones)), free]))
    return VectorRisk(*parts, reference=statement.reference)


def _held_columns(statement: Statement) -> tuple[Any, Any]:
    """Masks of the columns that are pulled to zero, and of those that are otherwise restricted."""
    terms = statement.terms
    shrunk, restricted = terms.penalised.copy(), np.zeros(terms.size, dtype=bool)
    if terms.bounds is not None:
        restricted |= np.isfinite(terms.bounds).any(axis=0)
    for condition in statement.conditions:
        (shrunk if isinstance(condition, BudgetLimit) else restricted)[condition.touched] = True
    if (width := statement.n_scores) == 1:
        return shrunk, restricted
    return shrunk.reshape(-1, width).any(axis=1), restricted.reshape(-1, width).any(axis=1)


def _past_outliers(values: Matrix, moments: Moments, columns: Array) -> Array:
    """The means, but the median for any of `columns` whose deviation is a far outlier's.

    Centred on its mean, such a column is all but constant in the other rows, and so collinear with
    the intercept. A penalty in the user's units is then too weak to hold the two apart.
    """
    center = moments.mean.copy()
    if len(columns):
        values = values.sampled() if is_distributed(values) else values
        rows = np.arange(0, values.shape[0], 1 + values.shape[0] // 32)
        seen = Design(values[rows]).columns(columns).toarray()
        middles = np.median(seen, axis=0)
        is_far = FAR * np.median(abs(seen - middles), axis=0) < moments.deviation[columns]
        is_far &= abs(middles - center[columns]) <= moments.deviation[columns]  # as a median is
        center[columns[is_far]] = middles[is_far]
    return center


def _choose_design(statement: Statement) -> tuple[Design, Scaling, Array, NullSpace | None]:
    """X scaled, the scaling, the columns left out because nothing else would settle them, and the
    dependencies that they are in."""
    data, centred = statement.data, statement.intercept
    ones = centred and not isinstance(statement.loss, (Ordinal, Discriminant))
    mean, deviation = data.moments
    center = mean if centred else np.zeros(len(mean))
    spread = deviation if centred else np.hypot(mean, deviation)
    empty = spread == 0
    if any_of(empty):
        spread = np.where(empty, np.maximum(np.abs(mean), 1.0), spread)
    shrunk, restricted = _held_columns(statement)
    if any_of(restricted) and all(isinstance(c, BudgetLimit) for c in statement.conditions):
        lower, upper = statement.terms.limits.reshape(2, len(mean), -1)
        restricted &= ~(empty & ((lower <= 0) & (upper >= 0)).all(axis=1))
    # Firth's determinant needs every column to be independent, whatever else holds it.
    held = np.zeros(len(mean), dtype=bool) if statement.firth else shrunk | restricted
    dropped = empty & ~(restricted & held)
    free = positions_of(~(held | empty))
    mixing = null_space = None
    if len(free) > 1:
        unit_columns = Scaling(ones, free, center[free], spread[free])
        candidates = Design(data.values, unit_columns)
        (independent, mixing), null_space = find_dependencies(
            candidates, data.values, unit_columns, data.shares, data.columns, centred
        )
        if mixing is None and np.count_nonzero(independent) == len(mean):
            return candidates, unit_columns, free[:0], None
        dropped[free[~independent]] = True
        free = free[independent]
        if (shrunk | restricted)[free].any():
            mixing = None
    if statement.firth and len(lost := np.flatnonzero(dropped & (restricted | shrunk & ~empty))):
        raise ValueError(
            f"Firth() needs independent columns, and a penalty or constraint acts on the constant "
            f"or collinear {data.columns.describe(lost)}. Drop such columns, or leave out Firth()."
        )
    kept = positions_of(~dropped)
    if not (len(kept) or ones or statement.n_cuts):
        raise ValueError("Every column of X is constant, so there is nothing to fit.")
    if centred and not statement.loss.quadratic and any_of(held) and deviation.max() > FAR:
        center = _past_outliers(data.values, data.moments, positions_of(held & (deviation > FAR)))
    mixed = None if mixing is None else ones + np.searchsorted(kept, free)
    scaling = Scaling(ones, kept, center[kept], spread[kept], mixed, mixing)
    aliased = positions_of(dropped & ~(shrunk & held))
    if len(constant := aliased[empty[aliased]]):
        null_space = NullSpace.of_constants(constant, mean).joined(null_space)
    return Design(data.values, scaling), scaling, aliased, null_space
