"""A classifier as a declared problem: data, a loss, a penalty and constraints."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import display
from .arrays import Array
from .caching import cached_property
from .certificate import Certificate, Iterate, assess
from .columns import is_by_name
from .conditions import CvxpyCode
from .constraints import shrunk_terms
from .coordinates import Coordinates
from .design import Block, Design
from .design.remote import in_brief, is_distributed, is_remote
from .elsewhere import check_loss, gather
from .inputs import Inputs
from .losses import Discriminant, HardMargin, Indicator, Loss, Ordinal
from .losses.binary import BinaryLikelihood
from .losses.vetting import vet_loss
from .observations import Observations
from .penalties import Penalty
from .responses import read_numbers, read_priors
from .risks import VectorRisk
from .scaled import ScaledProblem, scale
from .solution import Solution
from .statement import state
from .threads import serial_blas

if TYPE_CHECKING:
    from .solvers import Solver
    from .solvers.path import Path


class Problem:
    """minimise sum_i w_i loss(y_i, offset_i + b0 + x_i'b) / sum_i w_i + penalty(b), subject to
    `constraints`.

    `standardize=True` puts the penalty and any `Budget` on b_j * sd_j. X is not copied, so do not
    change it while the problem is in use. The penalty and the constraints may be changed.

    `weight_type` sets N, which only Firth's penalty and the discriminant's covariance use: the
    total weight if it is "frequency", and the number of rows if "sampling". "auto" is the first for
    whole weights. `classes` keeps y's own order, and so does whatever goes by class.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: Loss,
        penalty: Penalty | None = None,
        constraints: Any = (),
        *,
        intercept: bool = True,
        sample_weight: Any = None,
        offset: Any = None,
        standardize: bool = False,
        trials: Any = None,
        formula: str | None = None,
        missing: str = "raise",
        weight_type: str = "auto",
    ) -> None:
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must be such as convclf.losses.Logistic(), but it is {loss!r}.")
        check_loss(X, loss)
        if not isinstance(X, Inputs):  # which an estimator has read in its own way
            X = gather(X, y, sample_weight, offset, trials=trials, formula=formula, missing=missing)
            X = X.with_proportions() if isinstance(loss, BinaryLikelihood | Indicator) else X
            X = X.weighted_as(weight_type)
        self.data = data = Observations.read(
            X,
            None,
            loss,
            intercept=intercept,
            shrinks=shrunk_terms(penalty, constraints),
            may_be_sparse=True,
        )
        intercept = intercept and data.columns.allow_intercept
        if not intercept and isinstance(loss, Ordinal | Discriminant):
            raise ValueError(f"The {type(loss).__name__} loss needs intercept=True.")
        if data.offset is not None and isinstance(loss, Discriminant):
            raise ValueError("The Discriminant loss takes no offset. Shift classes with priors.")
        self.loss, self.intercept, self.standardize = loss, bool(intercept), bool(standardize)
        self.classes = data.response.classes
        if self.classes is not None and isinstance(loss, Discriminant):
            self.priors = read_priors(loss.priors, self.classes, data.class_weights)
        self._as_read = loss, self.intercept, vars(loss).copy()
        self._is_own_loss = not type(loss).__module__.startswith("convclf.")
        if self._is_own_loss:
            vet_loss(loss, in_brief(data.weights, data.response.target)[1])
        self._state(penalty, constraints)

    def _refresh(self) -> None:
        """Follow any change to the penalty, the constraints or their cvxpy parameters."""
        earlier = self.statement
        if self._is_bare and self.penalty is None and self.constraints == ():
            return self._check_unchanged()
        self._state(self.penalty, self.constraints)
        if self._is_own_loss or not earlier.is_same(self.statement):
            vars(self).pop("_scaled_form", None)

    def _check_unchanged(self) -> None:
        loss, intercept, fields = self._as_read
        # A user's loss is asked afresh at each solve, whatever its fields.
        now = {} if self._is_own_loss else vars(loss)
        kept = (v is fields[k] or (np.isscalar(v) and v == fields[k]) for k, v in now.items())
        if not (self.loss is loss and self.intercept == intercept and all(kept)):
            raise ValueError(
                "The loss or the intercept was changed after the data were read for them. State a "
                "new Problem."
            )

    def _state(self, penalty: Penalty | None, constraints: Any) -> None:
        self._check_unchanged()
        if not (penalty is None or isinstance(penalty, Penalty)):
            raise TypeError(
                f"penalty must be None or such as convclf.Ridge(0.1) or convclf.Lasso(0.01), "
                f"but it is {penalty!r}."
            )
        constraints = () if constraints is None else constraints
        self.penalty = penalty
        self.constraints = (
            tuple(constraints) if isinstance(constraints, Sequence) else (constraints,)
        )
        self._is_bare = penalty is None and not self.constraints and not self._is_own_loss
        self.statement = statement = state(
            self.data, self.loss, penalty, self.constraints, self.intercept, self.standardize
        )
        coded = (isinstance(c, CvxpyCode) and c.is_penalty for c in statement.conditions)
        if isinstance(self.loss, HardMargin) and not (
            statement.terms.penalised.any() or any(coded)
        ):
            raise ValueError(
                "HardMargin alone scores every separating plane the same. Add a penalty: Ridge(1) "
                "gives the plane with the widest margin."
            )

    def with_penalty(self, penalty: Penalty | None) -> "Problem":
        """The same problem under another penalty, without reading the data again."""
        return self.restated(self.data, penalty)

    def restated(self, data: Observations, penalty: Penalty | None) -> "Problem":
        """The same loss and constraints, on observations with the same columns and classes."""
        other = copy.copy(self)
        vars(other).pop("_scaled_form", None)
        other.data = data
        other._state(penalty, self.constraints)
        return other

    @cached_property
    def _scaled_form(self) -> tuple[ScaledProblem, Coordinates]:
        with serial_blas():
            return scale(self.statement)

    @property
    def scaled(self) -> ScaledProblem:
        return self._scaled_form[0]

    @property
    def coordinates(self) -> Coordinates:
        return self._scaled_form[1]

    def solve(
        self, solver: "str | Solver" = "auto", *, tol: float = 1e-8, max_iter: int | None = None
    ) -> Solution:
        """A solution whose certificate is at most `tol`, or else an error that says why not."""
        from .solvers.dispatch import solve

        self._refresh()
        if isinstance(self.loss, HardMargin) and is_distributed(self.data.values):
            from .solvers.row_generation import solve_by_rows

            return solve_by_rows(self, solver, tol, max_iter)[1]
        return solve(self, solver, tol, max_iter)

    def path(
        self,
        lams: Any = None,
        *,
        n_lams: int = 100,
        ratio: float | None = None,
        tol: float = 1e-6,
        solver: "str | Solver" = "auto",
    ) -> "Path":
        """A certified fit at each of `lams`, which replace the penalty's own `lam`.

        By default they are `n_lams` values from the largest useful lambda down to `ratio` times it.
        """
        from .solvers.path import solve_path

        return solve_path(self, lams, n_lams=n_lams, ratio=ratio, tol=tol, solver=solver)

    def _read_answer(self, coef: Any, intercept: Any) -> tuple[Array, Array]:
        if is_by_name(coef) and set(coef.keys()) == set(self.data.columns.names or ()):
            coef = self.data.columns.spread(coef, 0.0, "coef")
        coef, intercept = np.asarray(coef, dtype=float), np.asarray(intercept, dtype=float)
        coef_shape, intercept_shape = self.statement.coef_shape, self.statement.intercept_shape
        if len(coef_shape) == 1 and coef.shape == (1, *coef_shape):  # as estimators hold them
            coef = coef[0]
        if coef.shape != coef_shape or intercept.shape not in ((), (1,), intercept_shape):
            raise ValueError(
                f"coef must have shape {coef_shape} and intercept {intercept_shape}, but they "
                f"have {coef.shape} and {intercept.shape}."
            )
        return coef, np.broadcast_to(intercept.squeeze(), intercept_shape)

    def objective(self, coef: Any, intercept: Any = 0.0) -> float:
        """The mean loss plus the penalty, whether or not `constraints` hold."""
        self._refresh()
        coef, intercept = self._read_answer(coef, intercept)
        data, statement = self.data, self.statement
        coded = (c.value(coef.ravel()) for c in statement.conditions if isinstance(c, CvxpyCode))
        penalty = statement.terms.value(coef.ravel()) + sum(coded)
        if statement.firth or (is_remote(data.weights) and isinstance(self.loss, Discriminant)):
            point = self.scaled.risk.evaluate(self.coordinates.from_user(coef, intercept))
            return self.coordinates.objective_to_user(point.value) + penalty
        loss, design = self.loss, Design(data.values)
        if isinstance(loss, Discriminant):  # no sum over rows
            return loss.mean(data.response.target, design.dot(coef), data.weights) + penalty
        n_cuts = statement.n_cuts

        def work(block: Block, target: Array, shares: Array, offset: Any) -> tuple[float]:
            scores = _scores(block.dot(coef), intercept, offset, n_cuts)
            return (loss.mean(target, scores, shares) * shares.sum(),)

        return (
            float(design.reduce(work, data.response.target, data.shares, data.offset)[0]) + penalty
        )

    def certify(
        self, coef: Any, intercept: Any = 0.0, duals: Any = None, *, tol: float = 1e-8
    ) -> Certificate:
        """The certificate of an answer from anywhere. The margin losses need its `duals` too.

        A discriminant's intercepts are not part of its objective, and are not judged.
        """
        from .solvers.outliers import check_outliers

        self._refresh()
        if self.statement.conditions:
            raise ValueError("certify takes only Bounds: other constraints need their multipliers.")
        if not self.loss.smooth:
            if duals is None:
                raise ValueError(
                    "A margin problem is certified by its duals. Pass one for each row."
                )
            duals = read_numbers(duals, self.data.n_given, "duals")
            duals = duals[self.data.given_rows(np.arange(len(self.data.weights)))]
        if not self.intercept and np.any(intercept):
            raise ValueError("This problem has no intercept, so the answer's must be 0.")
        params, risk = (
            self.coordinates.from_user(*self._read_answer(coef, intercept)),
            self.scaled.risk,
        )
        if isinstance(risk, VectorRisk) and risk.centred is not None:
            params = params - risk.common_shift(params)  # it changes no probability
        for bound in self.scaled.terms.limits:
            params = np.where(np.isclose(params, bound, rtol=1e-15, atol=0), bound, params)
        with serial_blas():
            check_outliers(self, params)
            return assess(self.scaled, Iterate(params, duals), tol).certificate

    def to_cvxpy(self) -> Any:
        """A `cvxpy.Problem` in the user's units; `var_dict` holds "coef" and "intercept"."""
        import cvxpy as cp

        self._refresh()
        data, statement = self.data, self.statement
        if not self.loss.has_conic_form:
            raise ValueError(f"cvxpy cannot state the loss {self.loss!r} exactly. Use solve().")
        if not statement.is_convex:
            raise ValueError(f"cvxpy cannot state {self.penalty!r}: it is not convex. Use solve().")
        coef = cp.Variable(statement.coef_shape, name="coef")
        intercept = cp.Variable(statement.intercept_shape, name="intercept")
        if not self.intercept or isinstance(self.loss, Discriminant):
            intercept = cp.Constant(np.zeros(statement.intercept_shape))
        linear = Design(data.values).expression(coef)[0]
        scores = _scores(linear, intercept, data.offset, statement.n_cuts)
        cost, constraints = self.loss.expression(data.response.target, scores, data.weights)
        flat = coef if coef.ndim == 1 else coef.flatten(order="C")
        penalty, bounds = statement.terms.expression(flat)
        cost, constraints = cost + penalty, constraints + bounds
        for condition in statement.conditions:
            pose = condition.code if isinstance(condition, CvxpyCode) else condition.pose
            extra_cost, extra_constraints, *_ = pose(flat)
            cost, constraints = cost + extra_cost, constraints + extra_constraints
        if (reference := statement.reference) is not None:
            constraints += [coef[:, reference] == 0, intercept[reference] == 0]
        return cp.Problem(cp.Minimize(cost), constraints)

    def __repr__(self) -> str:
        return display.as_text(self.statement, self.penalty, self.constraints, self.standardize)

    def _repr_latex_(self) -> str:
        return display.as_latex(self.statement, self.penalty, self.constraints, self.standardize)


def _scores(linear: Any, intercept: Any, offset: Array | None, n_cuts: int) -> Any:
    """From X @ coef, as arrays or as cvxpy expressions."""
    if offset is not None:
        linear = linear + offset
    if n_cuts:
        linear = linear[:, None] @ np.ones((1, n_cuts))
    ones = np.ones((linear.shape[0], 1))
    return linear + (ones @ intercept[None] if intercept.ndim else intercept)
