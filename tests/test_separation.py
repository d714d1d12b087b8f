import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from samples import OVERLAPPING, QUASI, SEPARATED, column, simulate
from scipy import optimize, sparse

import convclf as cc
from convclf.losses import HardMargin, Logistic, Multinomial, Ordinal, Probit

SOLVERS = "auto", "newton", "prox-newton", "newton-cvxpy", "cvxpy:CLARABEL", "cvxpy:SCS"
THREE_CLASSES = column(1, 2, 3, 4, 2, 3, 4, 5, 9, 10), [0] * 4 + [1] * 4 + [2] * 2


def separation_of(problem, solver="auto"):
    with pytest.raises(cc.SeparationError) as caught:
        problem.solve(solver)
    return caught.value


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_solver_hides_separation(solver):
    assert separation_of(cc.Problem(*SEPARATED, Logistic()), solver).separation.kind == "complete"
    error = separation_of(
        cc.Problem(pd.DataFrame({"dose": QUASI[0][:, 0]}), QUASI[1], Logistic()), solver
    )
    found = pickle.loads(pickle.dumps(error)).separation
    assert (found.kind, found.columns, found.rows.tolist()) == (
        "quasi-complete",
        ("dose",),
        [7, 8, 9, 10],
    )
    assert "column 'dose'" in str(error)


def test_the_remedies_in_the_message_work():
    message = str(separation_of(cc.Problem(*QUASI, Probit())))
    remedies = [line.split("#")[0].strip() for line in message.splitlines() if "penalty=" in line]
    assert len(remedies) == 4
    for remedy in remedies:
        assert np.isfinite(
            eval(f"convclf.Probit({remedy})", {"convclf": cc}).fit(*QUASI).coef_
        ).all()


@pytest.mark.parametrize("penalty", [cc.Ridge, cc.Lasso])
def test_a_freed_column_still_separates(penalty):
    X = np.column_stack([SEPARATED[0], [0.3, -1, 0.5, 0.2, -0.7, 1]])
    error = separation_of(cc.Problem(X, SEPARATED[1], Logistic(), penalty(0.1, weights=[0, 1])))
    assert error.separation.columns == (0,)
    assert cc.check_separation(X, SEPARATED[1]).columns == (0,)


@pytest.mark.parametrize(
    "constraint", [cc.Bounds(upper=2), cc.Budget(2), cc.Linear([1], upper=2), lambda b: [b <= 2]]
)
def test_a_constraint_in_the_way_gives_a_finite_fit(constraint):
    assert cc.Problem(*SEPARATED, Logistic(), None, [constraint]).solve().coef[0] == pytest.approx(
        2, abs=1e-7
    )


@pytest.mark.parametrize("data", [SEPARATED, QUASI])
@pytest.mark.parametrize(
    "constraint", [cc.Bounds(lower=1), cc.Linear([1], lower=1), lambda b: [cp.abs(b - 1) <= b]]
)
def test_a_constraint_out_of_the_way_does_not(constraint, data):
    assert (
        separation_of(cc.Problem(*data, Logistic(), None, [constraint])).separation.direction[0] > 0
    )


def test_endometrial(read_csv):
    frame = read_csv("endometrial.csv")
    found = cc.check_separation(frame[["NV", "PI", "EH"]], frame.HG)
    assert (found.kind, found.columns) == ("quasi-complete", ("NV",))
    assert found.rows.tolist() == np.flatnonzero(frame.NV).tolist()


def test_a_class_apart_separates_the_multinomial_but_not_the_ordered_model():
    assert separation_of(cc.Logit().problem(*THREE_CLASSES)).separation.kind == "quasi-complete"
    assert not cc.check_separation(*THREE_CLASSES, Ordinal())
    assert cc.OrderedLogit().fit(*THREE_CLASSES).coef_[0, 0] == pytest.approx(1.1687, abs=1e-4)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordered_separation(link):
    X, y = column(*[0] * 6, 1, 1, 1), [0, 0, 1, 1, 2, 2, 2, 2, 2]
    assert separation_of(cc.Problem(X, y, Ordinal(link))).separation.rows.tolist() == [6, 7, 8]


def test_a_gap_and_an_overlap_of_one_billionth():
    y = [0, 0, 1, 1]
    assert cc.check_separation(column(0, 1, 1 + 1e-9, 2), y).kind == "complete"
    assert cc.check_separation(column(0, 1, 1, 2), y).kind == "quasi-complete"
    assert cc.check_separation(column(0, 1, 1 - 1e-9, 2), y).kind == "none"


def test_a_dummy_in_three_rows_of_many():
    X, _, noisy = simulate(0, 60_000, 4)
    y, rows = noisy > 0, np.flatnonzero(noisy > 0)[[10, 9_000, 20_000]]
    X = np.column_stack([X, np.isin(np.arange(len(y)), rows)])
    found = separation_of(cc.Problem(sparse.csr_array(X), y, Logistic())).separation
    assert (found.columns, found.rows.tolist()) == ((4,), rows.tolist())


def test_rows_of_weight_zero_are_ignored_and_keep_their_numbers():
    found = cc.check_separation(*OVERLAPPING, sample_weight=[1, 1, 0, 1, 0, 1, 1, 1])
    assert (found.kind, found.rows.tolist()) == ("complete", [0, 1, 3, 5, 6, 7])


def test_a_well_posed_fit_needs_no_exact_check(monkeypatch):
    monkeypatch.setattr("convclf.solvers.existence.find_separation", None)
    X, _, noisy = simulate(1, 2000)
    for loss, y in (Logistic(), noisy > 0), (Multinomial(), np.digitize(noisy, [-1, 1])):
        assert cc.Problem(X, y, loss).solve().certificate.holds


def inequalities(X, y, loss):
    """Each row's conditions on a separating direction, written out from the definitions."""
    n_classes, rows = y.max() + 1, []
    for x, label in zip(X, y, strict=True):
        if isinstance(loss, Ordinal):
            cuts = np.eye(n_classes - 1)
            own = [np.append(x, cuts[label - 1])] * int(label > 0)
            rows.append(own + ([-np.append(x, cuts[label])] if label < n_classes - 1 else []))
        else:
            unit = np.eye(n_classes)
            rows.append(
                [
                    np.kron(np.append(x, 1), unit[label] - unit[k])
                    for k in range(n_classes)
                    if k != label
                ]
            )
    return np.vstack(rows), np.repeat(np.arange(len(y)), [len(own) for own in rows])


@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
@pytest.mark.parametrize("loss", [Logistic(), Multinomial(), Ordinal()], ids=repr)
def test_verdicts_match_a_linear_program(loss):
    rng, kinds = np.random.default_rng(5), set()
    for _ in range(80):
        n_rows, n_classes = rng.integers(5, 16), 2 if isinstance(loss, Logistic) else 3
        X = rng.integers(0, 3, (n_rows, rng.integers(1, 4))).astype(float)
        ranks = np.argsort(np.argsort(X.sum(axis=1) + rng.normal(0, rng.choice([0.1, 2]), n_rows)))
        y = ranks * n_classes // n_rows
        A, owner = inequalities(X, y, loss)
        count, width = A.shape
        bounds = [(None, None)] * width + [(0, 1)] * count
        gains = optimize.linprog(
            np.repeat([0, -1], [width, count]),
            np.hstack([-A, np.eye(count)]),
            np.zeros(count),
            bounds=bounds,
        ).x[width:]
        strict = gains > 0.5
        found = cc.check_separation(X, y, loss)
        assert found.kind == (
            "complete" if strict.all() else "quasi-complete" if strict.any() else "none"
        )
        assert found.rows.tolist() == np.unique(owner[strict]).tolist()
        if isinstance(loss, Logistic):
            margins = (2 * y - 1) * (X @ found.direction + found.intercept)
            assert margins.min() > -1e-9 and ((margins > 1e-9) == strict).all()
        if found:
            separation_of(cc.Problem(X, y, loss))
        else:
            assert cc.Problem(X, y, loss).solve().certificate.holds
        kinds.add(found.kind)
    assert len(kinds) == 3


@pytest.mark.parametrize("solver", ["auto", "cvxpy:CLARABEL"])
def test_inseparable_data_give_a_witness(solver):
    with pytest.raises(cc.NotSeparableError, match="soft margin") as caught:
        cc.MaxMargin(solver=solver).fit(column(0, 1, 2), [0, 1, 0])
    assert caught.value.witness == pytest.approx([1])


def test_the_witness_lies_in_both_hulls():
    X, _, noisy = simulate(2, 3000)
    with pytest.raises(cc.NotSeparableError) as caught:
        cc.Problem(X, noisy > 0, HardMargin(), cc.Ridge(1)).solve()
    for rows in X[noisy > 0], X[noisy <= 0]:
        with_ones = np.column_stack([rows, np.ones(len(rows))]).T
        assert optimize.nnls(with_ones, np.append(caught.value.witness, 1))[1] < 1e-9


@pytest.mark.parametrize("penalty", [None, cc.Lasso(0.01)], ids=repr)
def test_lda_names_a_column_that_restates_the_label(penalty):
    X, _, noisy = simulate()
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(leak=1.0 * (noisy > 0))
    with pytest.raises(cc.SeparationError, match="column 'leak' does not vary"):
        cc.LDA(penalty).fit(frame, noisy > 0)
    assert cc.LDA(cc.Ridge(0.01)).fit(frame, noisy > 0).score(frame, noisy > 0) == 1
