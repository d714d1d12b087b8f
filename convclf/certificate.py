"""How far a candidate is from optimal, judged from its numbers alone.

For a convex problem this is a duality gap (see `duality`), divided by the objective. Firth's
penalty and concave bridges have no such bound, and get the gap of their convex model at the point.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Array, largest_size
from .conditions import BudgetLimit, CvxpyCode, LinearRows
from .duality.cones import ConeMultipliers
from .duality.correction import least_gap
from .duality.lagrangian import Lagrangian
from .duality.multipliers import Multipliers, Slopes, of_linear_rows, of_margins
from .duality.proposed import Candidates, proposed_gaps
from .risks import Risk, ScalarRisk, VectorRisk
from .scaled import ScaledProblem
from .terms import Terms

BOUND, STATIONARITY = "duality gap", "KKT residual"


class Certificate(float):
    """How far the objective can be above the optimum, as a share of the objective, or the
    constraints' violation if that is larger.

    Attributes
    ----------
    kind : str
        "duality gap", or "KKT residual" for a problem that is not convex.
    is_bound : bool
        Whether the value is proved. If not, it measures only how near the point is to stationary.
    tolerance : float
        The largest value that was acceptable.
    holds : bool
        Whether the value is within `tolerance`.
    """

    kind: str
    tolerance: float
    is_bound = False

    def __new__(cls, value: float, kind: str = "", tolerance: float = 0.0) -> Self:
        self = super().__new__(cls, value if value == value else np.inf)
        self.kind, self.tolerance = kind, tolerance
        return self

    @classmethod
    def of(cls, value: float, tolerance: float, is_bound: bool) -> Self:
        self = cls(value, BOUND if is_bound else STATIONARITY, tolerance)
        self.is_bound = is_bound
        return self

    @property
    def holds(self) -> bool:
        return self <= self.tolerance

    def __repr__(self) -> str:
        return f"{float(self):.1e} ({self.kind})"


class Iterate(NamedTuple):
    """What a solver returns. All but the parameters only proposes a dual point.

    Attributes
    ----------
    params : array
        The answer, in the coordinates of the `ScaledProblem`.
    duals : array or None
        Under a margin loss, a multiplier for each row.
    multipliers : tuple of arrays
        One for each of the problem's conditions.
    report : str
        The solver's own account of a failure, which is used in messages and never believed.
    slopes : array or None
        Under a smooth loss with a lasso, ridge or bounds, a guess at the slopes at the optimum, by
        score and row, times each row's share. It may save the certificate a search.
    """

    params: Array
    duals: Array | None = None
    multipliers: tuple[Array, ...] = ()
    report: str = ""
    slopes: Array | None = None


class Assessment(NamedTuple):
    objective: float
    certificate: Certificate
    violation: float
    residual: Array
    bound_multipliers: Any


def assess(problem: ScaledProblem, iterate: Iterate, tolerance: float) -> Assessment:
    """The search for a dual point ends at `tolerance`, so a smaller one may give a smaller gap."""
    numbers = iterate.params, iterate.duals, *iterate.multipliers
    key = b"".join([np.asarray(each).tobytes() for each in numbers if each is not None])
    verdict: Assessment | None = problem.certified.get(key)
    if verdict is not None and (known := verdict.certificate) <= tolerance:
        return verdict._replace(certificate=Certificate.of(known, tolerance, known.is_bound))
    verdict = _assess(problem, iterate, tolerance)
    problem.certified.clear()
    problem.certified[key] = verdict
    return verdict


# A step that overflows gives an infinite gap, which is still a bound.
@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _assess(problem: ScaledProblem, iterate: Iterate, tolerance: float) -> Assessment:
    risk, params = problem.risk, iterate.params
    is_bound, radius = risk.is_convex and problem.terms.is_convex, 1 + largest_size(params)
    has_duals = risk.loss.smooth or iterate.duals is not None
    if not (
        math.isfinite(radius) and has_duals and len(iterate.multipliers) == len(problem.conditions)
    ):
        nothing, certificate = (
            np.full(len(params), np.nan),
            Certificate.of(np.inf, tolerance, is_bound),
        )
        return Assessment(np.nan, certificate, np.inf, nothing, nothing)

    penalty = problem.penalty(params)
    rows: Multipliers
    if risk.loss.smooth:
        rows = slopes = Slopes(risk, params)
        value, violation, magnitude = slopes.value, 0.0, problem.magnitude(slopes.value + penalty)
        if isinstance(risk, VectorRisk) and risk.centred is not None:
            magnitude = max(magnitude, 1e-10)  # its centring term's rounding hides anything finer
    else:
        assert isinstance(risk, ScalarRisk) and iterate.duals is not None
        rows, value, violation = of_margins(risk, params, iterate.duals, radius)
        # Unpenalised, the hinge can reach zero, and nothing is relative to that.
        magnitude = problem.magnitude(value + penalty if penalty else max(value, 1e-6))
    terms = problem.terms.linearised(params)
    if terms.bounds is not None:
        violation = max(violation, largest_size(terms.clip(params) - params) / radius)
    for condition in problem.conditions:
        violation = max(violation, condition.violation(params))
        if isinstance(condition, CvxpyCode) and condition.is_penalty:
            # A penalty on differences can be zero far out, where it is known only to rounding.
            magnitude = max(magnitude, condition.resolution(params))

    lagrangian = _lagrangian(problem, iterate, terms, rows, value, magnitude)
    enough, gap = max(tolerance, violation) * magnitude, np.inf
    if lagrangian.at_zero is not None:
        gap = lagrangian.at_zero + terms.value(params)
    if iterate.slopes is not None and not problem.conditions:
        gap = min(gap, _gap_at(risk, terms, params, iterate.slopes))
    if gap > enough:
        gap = min(gap, least_gap(lagrangian, enough, min(gap, 1e3 * magnitude)))
    # A loss whose least value is not known may yet be at it in every row.
    is_plain = type(risk) is ScalarRisk and risk.design.is_local and terms.group is None
    if gap > enough and lagrangian.at_zero is None and is_plain and not problem.conditions:
        gap = min(gap, _gap_at(risk, terms, params, np.zeros((1, len(risk.target)))))
    certificate = Certificate.of(max(gap / magnitude, violation), tolerance, is_bound)

    residual, pressure = lagrangian.residual[: risk.size], None
    if problem.terms.bounds is not None:
        point = lagrangian.params, lagrangian.minorant.gradient
        pressure = residual - lagrangian.terms.residual(*point, bounded=False)[: risk.size]
    return Assessment(value + penalty, certificate, violation, residual, pressure)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def assess_candidates(
    problem: ScaledProblem, candidates: Candidates, tolerance: float
) -> list[tuple[float, Certificate, Array]]:
    """The objective, the certificate and the dual point's gradient of each, with no search."""
    objectives, gaps, gradients = proposed_gaps(problem.risk, problem.terms, candidates)
    return [
        (objective, Certificate.of(gap / problem.magnitude(objective), tolerance, True), gradient)
        for objective, gap, gradient in zip(
            objectives.tolist(), gaps.tolist(), gradients, strict=True
        )
    ]


def _gap_at(risk: Risk, terms: Terms, params: Array, slopes: Array) -> float:
    answer = params[None], slopes[:, None].copy()
    candidates = Candidates(np.ones(1), risk.design, np.arange(risk.size), *answer)
    return float(proposed_gaps(risk, terms, candidates)[1][0])


def _lagrangian(
    problem: ScaledProblem,
    iterate: Iterate,
    terms: Terms,
    rows: Multipliers,
    loss: float,
    magnitude: float,
) -> Lagrangian:
    """At the solver's multipliers. A budget joins the penalty, with its multiplier as lambda."""
    params, parts, unspent = iterate.params, [rows], 0.0
    at_zero = loss if problem.loss.is_nonnegative and problem.risk.is_convex else None
    if not problem.conditions:
        return Lagrangian(problem.risk, terms, params, parts, None, at_zero)
    every, size = np.arange(len(params)), len(params)
    places = [every]
    for condition, multiplier in zip(problem.conditions, iterate.multipliers, strict=True):
        if isinstance(condition, BudgetLimit):
            lam = max(float(multiplier[0]), 0.0)
            unspent += lam * abs(condition.limit - condition.terms.value(params))
            terms += condition.terms * lam
        elif isinstance(condition, LinearRows):
            parts.append(of_linear_rows(condition, params, multiplier, rows.term_size))
            places.append(every)
        else:
            form, cost = condition.form, condition.value(params)
            parts.append(ConeMultipliers(form, params, multiplier, cost, magnitude))
            places.append(np.append(every, size + np.arange(form.n_own)))
            size += form.n_own
            at_zero = at_zero + cost if at_zero is not None and condition.is_nonnegative else None
    if size == len(params):
        return Lagrangian(problem.risk, terms, params, parts, None, at_zero, unspent)
    own = (0, size - len(params))
    terms = terms.take(np.pad(every, own, constant_values=-1))
    return Lagrangian(problem.risk, terms, np.pad(params, own), parts, places, at_zero, unspent)
