"""Whether a problem has an optimum at all, and the error that explains it when it has none."""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Array, any_of, smallest_eigenvalue
from ..caching import cached_property
from ..columns import counted, listing
from ..conditions import CvxpyCode
from ..conic import run_back_end, solve_precisely
from ..errors import InfeasibleError, NotSeparableError, SeparationError
from ..losses import Discriminant, HardMargin
from ..losses.binary import BinaryLikelihood
from ..problem import Problem
from ..risks import DiscriminantRisk
from ..scaled import UNBOUNDED, ScaledProblem
from ..terms import Terms
from .back_ends import pose_rest
from .base import LARGEST_SYSTEM
from .cone import positive_dependence
from .outliers import check_outliers
from .separation import (
    RowInequalities,
    Separation,
    constraint_rows,
    describe,
    every_row,
    find_separation,
    free_parameters,
)


class Existence:
    """The checks of one solve. Each raises the named error, or returns if it finds no fault."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.scaled = problem, problem.scaled
        self._free = free_parameters(self.scaled)
        if self._may_separate and (count := np.count_nonzero(self._free)) > LARGEST_SYSTEM:
            raise ValueError(
                f"{count:,} coefficients have no penalty, and the limit is {LARGEST_SYSTEM:,}, "
                "because checking that such a fit exists takes a dense square matrix of that "
                "size. Add a penalty such as Ridge."
            )

    def confirm(self, params: Array, objective: float, residual: Array) -> None:
        """After a certified answer: a likelihood can look converged on its way to infinity."""
        self._check_bounded(params, objective)
        check_outliers(self.problem, params)
        if self._may_separate and not self._overlap_is_proved(params, residual):
            self.check_separation()

    def diagnose(self, params: Array, objective: float, report: str) -> None:
        """After a failure. One that ends this low has met the limit of floats, floor or none."""
        self._check_bounded(params, -np.inf if objective < UNBOUNDED else objective)
        self._check_feasible()
        check_outliers(self.problem)
        self.check_separation()
        risk = self.scaled.risk
        direction = (
            _endless_direction(self.scaled, risk) if isinstance(risk, DiscriminantRisk) else None
        )
        if direction is not None:
            self._check_bounded(direction, -np.inf)
        if isinstance(self.scaled.loss, HardMargin):
            self._check_separable(report)

    @cached_property
    def _may_separate(self) -> bool:
        """Every class has rows, so the intercepts alone cannot run away."""
        if not self.scaled.loss.is_likelihood or self.problem.statement.firth:
            return False
        return any_of(self._free[self.problem.coordinates.n_intercepts :])

    def _overlap_is_proved(self, params: Array, residual: Array) -> bool:
        """Along a separating direction d every margin m_i is at least 0, and each row's curvature
        is at most k times its slope, so d'Hd <= k max(m) |gradient'd|. That bounds the Hessian's
        smallest eigenvalue by the residual. A fit that breaks the bound has no such direction.
        """
        risk, free, own = self.scaled.risk, self._free, residual[self._free]
        # A column's weighted mean square is 1, which limits how long any one row can be.
        reach = risk.loss.curvature_to_slope * math.sqrt(2 * (1 + len(own)) / risk.shares.min())
        if risk.n_cuts > 1:
            reach *= 1 + 1 / np.abs(np.diff(params[: risk.n_cuts])).min()
        limit = reach * (math.sqrt(own.dot(own)) + 1e-14)
        for floor in risk.hessian_floors(params, free):
            if (smallest := smallest_eigenvalue(floor)) > limit:
                return True
            measured = own @ np.linalg.solve(floor, own) if smallest > 1e-11 else np.inf
            if reach**2 * (measured + 1e-17) < smallest:  # the same bound, in the Hessian's metric
                return True
            if len(floor) < 100:  # the exact check is now cheaper than another Hessian
                break
        return False

    @cached_property
    def _separation(self) -> Separation | None:
        if not self._may_separate:
            return None
        found = find_separation(self.problem)
        return found if found and not self._code_prevents(found) else None

    def check_separation(self) -> None:
        if (found := self._separation) is not None:
            self._check_feasible()
            raise SeparationError(_separation_message(self.problem, found), found)

    def _code_prevents(self, found: Separation) -> bool:
        """Whether penalties or constraints in cvxpy code stop every separating direction."""
        scaled = self.scaled
        if not any(isinstance(condition, CvxpyCode) for condition in scaled.conditions):
            return False
        import cvxpy as cp

        free = self._free
        rows = RowInequalities(scaled.risk, free).rows(np.arange(found.strict.size))
        near, direction = cp.Variable(len(free)), cp.Variable(len(free))
        cost, constraints, _ = pose_rest(scaled, near)
        if not np.isfinite(solve_precisely(cp.Minimize(cost + cp.sum_squares(near)), constraints)):
            return True
        # No bound that a user would write allows a million, in the margins or in the coefficients.
        far, lowest = 1e6, scaled.penalty(near.value)
        if any(isinstance(c, CvxpyCode) and c.is_constraint for c in scaled.conditions):
            far /= min(1.0, self.problem.coordinates.factors.min())
        known = self.problem.coordinates.from_user(found.direction, found.intercept)
        growth = scaled.penalty(near.value + far * known / np.abs(known).max()) - lowest
        cost, constraints, _ = pose_rest(scaled, near.value + far * direction)
        # However weak a penalty is, it stops any direction along which it grows.
        constraints.append((cost - lowest) / (growth if growth > 0 else 1.0) <= 1e-8)
        margins = rows @ direction[free]
        constraints += [margins >= 0, cp.mean(margins) <= 1]
        return not 0.5 < solve_precisely(cp.Maximize(cp.mean(margins)), constraints) < np.inf

    def _check_bounded(self, params: Array, objective: float) -> None:
        if self.scaled.has_run_away(objective) and isinstance(self.scaled.loss, Discriminant):
            n_rows = len(self.problem.data.weights)
            leading = np.where(np.abs(params) > 1e-6 * np.abs(params).max(), params, 0.0)
            found = describe(self.problem, leading, every_row(self.problem))
            is_wide = self.problem.data.columns.count > n_rows - self.scaled.risk.n_scores
            raise SeparationError(
                f"Within each class, {_culprit(found)} does not vary, yet it differs between the "
                "classes, so the rule is infinite along it. "
                + ("That always happens with more columns than rows. " if is_wide else "")
                + "Drop a column that restates the label, or shrink the covariance with a ridge "
                "term: LDA(penalty=convclf.Ridge(0.1)), or ElasticNet for a sparse fit.",
                found,
            )

    def _check_feasible(self) -> None:
        if not self.scaled.conditions:
            return
        import cvxpy as cp

        params = cp.Variable(self.scaled.risk.size)
        constraints = self.scaled.terms.expression(params)[1]
        for condition in self.scaled.conditions:
            constraints += condition.pose(params).constraints
        if run_back_end(cp.Problem(cp.Minimize(0), constraints)).startswith("infeasible"):
            raise InfeasibleError(
                f"No coefficients satisfy the constraints {listing(self.problem.constraints)}"
                ". Loosen or remove one. Constant columns and a reference class count too."
            )

    def _check_separable(self, report: str) -> None:
        risk, data = self.scaled.risk, self.problem.data
        weights = positive_dependence(RowInequalities(risk, np.ones(risk.size, dtype=bool)))
        demands = 1.0 if risk.offset is None else 1 - risk.target * risk.offset
        if weights is not None and np.sum(weights * demands) > 0:
            remedy = "Allow mistakes with a soft margin: SVM(), or the Hinge loss."
            if not self.problem.intercept:
                raise NotSeparableError(
                    f"No plane through the origin separates the classes. {remedy}"
                )
            rows = np.flatnonzero(weights)
            witness = weights[rows] @ data.values[rows]
            shown = np.array2string(witness, precision=6, threshold=12, separator=", ")
            raise NotSeparableError(
                f"No plane separates the classes {listing(self.problem.classes)}: "  # type: ignore[arg-type]
                f"the point {shown} "
                f"lies in the convex hull of each ({counted('row', data.given_rows(rows))} make "
                f"it). {remedy}",
                witness,
            )
        if report.startswith("infeasible") and (
            self.problem.constraints or risk.offset is not None
        ):
            raise InfeasibleError(
                "The constraints allow no plane that puts every row at y f >= 1. Loosen them, or "
                "use the Hinge loss."
            )


def _endless_direction(problem: ScaledProblem, risk: DiscriminantRisk) -> Array | None:
    """Scores constant within classes, whose lead between them outruns a penalty that is linear."""
    import cvxpy as cp

    terms = problem.terms
    if any(isinstance(condition, CvxpyCode) for condition in problem.conditions):
        return None
    curved = {q: weights for q, weights in terms.powers.items() if q > 1}
    free = free_parameters(replace(problem, terms=Terms(risk.size, curved, terms.bounds)))
    linear = replace(terms, powers={1.0: terms.l1}, bounds=np.outer([-1.0, 1.0], free))
    direction, levels = cp.Variable(risk.size), cp.Variable((risk.n_scores, risk.n_scores))
    cost, constraints = linear.expression(direction)
    scores, links = risk.design.expression(direction.reshape(risk.leads.shape, order="C"))
    constraints += [*links, scores == levels[risk.target]]
    if len(rows := constraint_rows(problem, free)):
        constraints.append(rows @ direction >= 0)
    gain = solve_precisely(cp.Maximize(risk.leads.ravel() @ direction - cost), constraints)
    return direction.value if 1e-7 < gain < np.inf else None


def _culprit(found: Separation) -> str:
    named = counted("column", found.columns)
    return named if len(found.columns) == 1 else f"a combination of {named}"


def _separation_message(problem: Problem, found: Separation) -> str:
    if found.kind == "complete":
        effect = "puts every row on its own class's side"
    else:
        rules = "predicts" if found.strict.shape[1] == 1 else "rules classes out"
        effect = f"{rules} without error in {len(found.rows):,} of {len(found.strict):,} rows "
        effect += f"({counted('row', found.rows)}) and says nothing of the rest"
    firth = "    penalty=convclf.Firth()              # no tuning, and has standard errors\n"
    unreached = ""
    if problem.penalty is not None or problem.constraints:
        unreached = " The penalty and constraints that you gave leave that direction free."
    return (
        f"{found.kind.capitalize()} separation: {_culprit(found)} {effect}. Larger coefficients "
        f"always fit better, so no finite estimate exists.{unreached}\n"
        "Any of these gives a finite fit, as the `penalty` of your estimator or Problem:\n"
        f"{firth if problem.loss.is_plain(BinaryLikelihood) else ''}"
        "    penalty=convclf.Ridge(0.01)          # shrinks every coefficient\n"
        "    penalty=convclf.Lasso(0.01)          # also drops columns\n"
        "    penalty=convclf.Bridge(0.01, q=1.5)  # between the two\n"
        "convclf.compare_penalties(X, y) sets these side by side, and an estimator's "
        "on_separation='limit' reports the infinite coefficients as such. "
        "The error's .separation holds the direction, the columns and the rows."
    )
