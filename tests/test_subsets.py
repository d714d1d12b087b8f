"""Subset selection against brute force, statsmodels and the tables of ESL."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, special

import convclf as cc

pytestmark = pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
METHODS = "best", "forward", "backward"


def sample(seed, n_rows=80, n_columns=6):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    coef = rng.standard_normal(n_columns) * (rng.random(n_columns) < 0.6) * 0.7
    return X, X @ coef + rng.logistic(size=n_rows)


def every_subset(terms):
    return [s for size in range(len(terms) + 1) for s in combinations(terms, size)]


def squares_bic(frame, y):
    """The BIC of every subset in which each term adds rank, by numpy alone."""
    blocks = {name: pd.get_dummies(frame[[name]]).to_numpy(float) for name in frame}
    fits = {}
    for subset in every_subset(list(frame)):
        design = np.column_stack([np.ones(len(y)), *(blocks[name] for name in subset)])
        coef, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-9)
        mean_square = np.mean((y - design @ coef) ** 2)
        fits[subset] = len(y) * (np.log(2 * np.pi * mean_square) + 1) + np.log(len(y)) * rank, rank
    return {
        subset: bic
        for subset, (bic, rank) in fits.items()
        if all(fits[tuple(t for t in subset if t != term)][1] < rank for term in subset)
    }


def best_by_size(values):
    return pd.Series(list(values.values())).groupby([len(s) for s in values]).min().to_numpy()


def inclusion_from(values, terms):
    weights = special.softmax(-np.array(list(values.values())) / 2)
    return [weights @ [term in subset for subset in values] for term in terms]


def greedy(values, terms, forward):
    path = [() if forward else tuple(terms)]
    for _ in terms:
        size = len(path[-1]) + (1 if forward else -1)
        near = (s for s in values if len(s) == size and len({*s} ^ {*path[-1]}) == 1)
        path.append(min(near, key=values.get))
    return sorted(path, key=len)


def awkward_frame(seed):
    """Factors that nest and overlap, a copy, a sum and a constant."""
    X, y = sample(seed, 90, 3)
    rng = np.random.default_rng(seed + 100)
    town = rng.integers(4, size=90)
    plan = np.where(town == 0, "none", rng.choice(["basic", "full"], 90))
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        one=1.0, town=np.array(list("wxyz"))[town], region=np.where(town < 2, "n", "s"), plan=plan
    )
    frame = frame.assign(copy=2 * frame.a, total=frame.b + frame.c)
    return frame, y + np.array([0, 1, 2, -1])[town] + (plan == "full")


def test_prostate_best_pair(read_csv):
    frame = read_csv("prostate.csv")
    X, y, train = frame.iloc[:, :8], frame.lpsa, frame.train == 1
    model = cc.SubsetSelection(cc.LeastSquares(), size=2).fit(X[train], y[train])
    assert list(X.columns[model.support_]) == ["lcavol", "lweight"]
    assert np.mean((model.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(0.492, abs=5e-4)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_saheart_backward_selection(read_csv, criterion):
    formula = "chd ~ sbp + tobacco + ldl + famhist + obesity + alcohol + age"
    model = cc.SubsetSelection(cc.Logit(formula=formula), "backward", criterion=criterion)
    model.fit(read_csv("saheart.csv"))
    assert model.selected_ == ("tobacco", "ldl", "famhist", "age")
    assert model.estimator_.coef_[0] == pytest.approx([0.081, 0.168, 0.924, 0.044], abs=5e-4)


@pytest.mark.parametrize("seed", range(4))
def test_least_squares_against_brute_force(seed):
    X, y = sample(seed, 40, 9)
    values = squares_bic(pd.DataFrame(X), y)
    model = cc.SubsetSelection(cc.LeastSquares()).fit(X, y)
    assert model.subsets_.bic.to_numpy() == pytest.approx(best_by_size(values), abs=1e-7)
    assert model.selected_ == min(values, key=values.get)
    assert model.inclusion_probabilities(X, y).to_numpy() == pytest.approx(
        inclusion_from(values, range(9)), abs=1e-6
    )
    for method in "forward", "backward":
        table = cc.SubsetSelection(cc.LeastSquares(), method).fit(X, y).subsets_
        assert list(table.terms) == greedy(values, range(9), method == "forward")
        assert list(table.bic) == pytest.approx([values[s] for s in table.terms], abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_collinear_terms_against_brute_force(seed):
    frame, y = awkward_frame(seed)
    values = squares_bic(frame, y)
    model = cc.SubsetSelection(cc.LeastSquares())
    assert model.fit(frame, y).subsets_.bic.to_numpy() == pytest.approx(best_by_size(values))
    assert not any("copy" in terms for terms in model.subsets_.terms)  # its original comes first
    assert model.inclusion_probabilities(frame, y).to_numpy() == pytest.approx(
        inclusion_from(values, frame), abs=1e-6
    )
    for method in "forward", "backward":
        table = model.set_params(method=method).fit(frame, y).subsets_
        assert list(table.bic) == pytest.approx([values[s] for s in table.terms])


def test_collinear_terms_under_a_likelihood():
    frame, y = awkward_frame(0)
    frame, labels = frame.drop(columns=["b", "c", "total"]), y > np.median(y)
    values = {}
    for subset in squares_bic(frame, y):
        design = pd.get_dummies(frame[["one", *subset]]).to_numpy(float)
        basis, lengths, _ = np.linalg.svd(design, full_matrices=False)
        values[subset] = sm.Logit(labels, basis[:, lengths > 1e-8]).fit(disp=0).bic
    table = cc.SubsetSelection(cc.Logit()).fit(frame, labels).subsets_
    assert table.bic.to_numpy() == pytest.approx(best_by_size(values))


@pytest.mark.parametrize(
    ("kind", "n_classes"),
    [(cc.Logit, 2), (cc.Probit, 2), (cc.Logit, 3), (cc.OrderedLogit, 4), (cc.OrderedProbit, 3)],
)
def test_likelihoods_against_brute_force(kind, n_classes):
    X, latent = sample(n_classes, 150, 6)
    y = pd.qcut(latent, n_classes, labels=False)
    counts, values = np.bincount(y), {}
    width = n_classes - 1 if kind is cc.Logit else 1
    for subset in every_subset(range(6)):
        if subset:
            deviance = 300 * kind().fit(X[:, subset], y).solution_.objective
        else:
            deviance = -2 * counts @ np.log(counts / 150)
        values[subset] = deviance + np.log(150) * (n_classes - 1 + width * len(subset))
    model = cc.SubsetSelection(kind()).fit(X, y)
    assert model.subsets_.bic.to_numpy() == pytest.approx(best_by_size(values), abs=1e-6)
    assert model.inclusion_probabilities(X, y).to_numpy() == pytest.approx(
        inclusion_from(values, range(6)), abs=1e-6
    )
    for method in "forward", "backward":
        table = cc.SubsetSelection(kind(), method).fit(X, y).subsets_
        assert list(table.terms) == greedy(values, range(6), method == "forward")
    pair = min(combinations(range(6), 2), key=values.get)
    assert model.set_params(size=2).fit(X, y).selected_ == pair
    direct = kind().fit(X[:, pair], y).predict_proba(X[:, pair])
    assert pickle.loads(pickle.dumps(model)).predict_proba(X) == pytest.approx(direct)


@pytest.mark.parametrize("kind", [cc.LeastSquares, cc.Logit])
def test_the_choice_stays_exact_with_no_work_to_spare(kind, monkeypatch):
    X, y = sample(6, 60, 10)
    y = y if kind is cc.LeastSquares else y > 0
    proved = cc.SubsetSelection(kind()).fit(X, y)
    monkeypatch.setattr("convclf.selection.subset_search.SPARE_WORK", 1e-9)
    for size in None, 2, 4, 7:
        model = cc.SubsetSelection(kind(), size=size).fit(X, y)
        assert proved.subsets_are_best_ and not model.subsets_are_best_
        assert model.selected_ == proved.subsets_.terms[size or proved.size_]
    monkeypatch.setattr("convclf.selection.subset_search.MOST_FITS", 12)
    monkeypatch.setattr("convclf.selection.subset_search.MOST_EFFORT", 12)
    with pytest.raises(ValueError, match="limit of work"):
        model.fit(X, y)


def test_criteria_match_statsmodels():
    X, y = sample(0)
    for ours, theirs, target in (cc.LeastSquares, sm.OLS, y), (cc.Probit, sm.Probit, y > 0):
        row = cc.SubsetSelection(ours()).fit(X, target).subsets_.loc[3]
        fit = theirs(target, sm.add_constant(X[:, row.terms])).fit(disp=0)
        assert [row.loglikelihood, row.aic, row.bic] == pytest.approx([fit.llf, fit.aic, fit.bic])


def test_indicator_regression_minimises_the_total_residual():
    X, latent = sample(1, 120)
    y = np.array(["b", "a", "c"])[pd.qcut(latent, 3, labels=False)]

    def residual(pair):
        design = sm.add_constant(X[:, pair])
        return np.linalg.lstsq(design, pd.get_dummies(y).to_numpy(float))[1].sum()

    model = cc.SubsetSelection(cc.LinearProbability(), size=2).fit(X, y)
    assert model.selected_ == min(combinations(range(6), 2), key=residual)
    assert set(model.predict(X)) <= {"a", "b", "c"}


def test_thirty_columns_hold_a_pair_that_greedy_search_misses():
    X, _ = sample(0, 200, 30)
    rng = np.random.default_rng(1)
    X[:, 29] = X[:, 4] + 0.05 * rng.standard_normal(200)
    y = 20 * (X[:, 29] - X[:, 4]) + 0.1 * rng.standard_normal(200)
    best, forward = (cc.SubsetSelection(cc.LeastSquares(), m).fit(X, y) for m in METHODS[:2])
    assert best.subsets_.terms[2] == (4, 29) != forward.subsets_.terms[2]
    assert (best.subsets_.bic <= forward.subsets_.bic + 1e-6).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_perfect_fit_takes_no_extra_terms(method):
    X, _ = sample(0, 100, 30)
    model = cc.SubsetSelection(cc.LeastSquares(), method).fit(X, X[:, 3] - 2 * X[:, 17])
    assert model.selected_ == (3, 17)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [cc.LeastSquares, cc.Logit])
def test_units_weights_and_sparsity_change_nothing(method, kind):
    X, y = sample(2, n_columns=5)
    y = y if kind is cc.LeastSquares else y > 0
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = cc.SubsetSelection(kind(), method)
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).subsets_
    for changed in X * [1e-6, 1e9, 1e5, 1, 1] + [0, 0, 1.7e9, 0, 0], sparse.csr_array(X):
        table = model.fit(changed, y, weights).subsets_
        assert list(table.terms) == list(expected.terms)
        assert list(table.bic) == pytest.approx(list(expected.bic))


@pytest.mark.parametrize("kind", [cc.LeastSquares, cc.Logit])
@pytest.mark.parametrize("method", METHODS)
def test_nearly_collinear_powers(kind, method):
    rng = np.random.default_rng(0)
    year = rng.uniform(-1, 1, 300)
    y = 8 * year**3 - 4 * year + rng.logistic(size=300)
    y = y if kind is cc.LeastSquares else y > 0
    raw, centred = (np.vander(x, 4, increasing=True)[:, 1:] for x in (2000 + 10 * year, year))
    first, second = (cc.SubsetSelection(kind(), method).fit(X, y) for X in (raw, centred))
    assert first.subsets_.bic[3] == pytest.approx(second.subsets_.bic[3], abs=1e-3)


@pytest.mark.parametrize("kind", [cc.LeastSquares, cc.Logit, cc.OrderedLogit])
def test_noise_gives_the_empty_model(kind):
    X, y = sample(0, 300, 3)[0], np.tile([0, 1, 1, 2], 75)
    model = cc.SubsetSelection(kind()).fit(X, y)
    assert model.size_ == 0 and not model.support_.any() and not model.coef_.any()
    assert model.transform(X).shape == (300, 0)
    if kind is cc.LeastSquares:
        assert model.predict(X) == pytest.approx(1.0)
    else:
        assert model.predict_proba(X)[7] == pytest.approx([0.25, 0.5, 0.25])


@pytest.mark.parametrize("method", METHODS)
def test_separated_subsets_compete_by_their_limit(method):
    X, latent = sample(0, 200, 4)
    y = X[:, 1] - X[:, 3] > 0
    with pytest.raises(cc.SeparationError, match=r"size 2 \(1, 3\)"):
        cc.SubsetSelection(cc.Logit(), method).fit(X, y)
    assert list(cc.SubsetSelection(cc.Logit(), method).fit_sizes(X, y)) == [0, 1]
    limit = cc.SubsetSelection(cc.Logit(on_separation="limit"), method).fit(X, y)
    assert list(limit.coef_[0]) == [0, np.inf, 0, -np.inf] and (limit.predict(X) == y).all()
    # A dummy that separates one row costs more than it gains, so it is simply not chosen.
    y = latent + 2 * X[:, 0] > 0
    rare = np.arange(200) == np.argmax(X[:, 0] * y)
    model = cc.SubsetSelection(cc.Logit(), method).fit(np.column_stack([X, rare]), y)
    assert model.support_[0] and not model.support_[4]
    limit = sm.Logit(y[~rare], sm.add_constant(X[~rare])).fit(disp=0).llf
    assert model.subsets_.loglikelihood[5] == pytest.approx(limit, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [cc.LeastSquares, cc.Logit])
def test_interactions_keep_their_main_effects(method, kind):
    X, noise = sample(3, 400, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(g=np.tile(list("uvwx"), 100))
    y = 3 * frame.a * frame.b + np.random.default_rng(0).logistic(size=400)
    frame = frame.assign(y=y if kind is cc.LeastSquares else y > 0, shift=noise / 20)
    model = cc.SubsetSelection(kind(formula="y ~ a * b + c * g + offset(shift)"), method).fit(frame)
    # Forward selection cannot see a:b until both a and b are in, so it may pick up more on the way.
    assert model.selected_ == ("a", "b", "a:b") or method == "forward"
    assert all("c:g" not in terms or {"c", "g"} <= {*terms} for terms in model.subsets_.terms)
    direct = kind(formula=f"y ~ {' + '.join(model.selected_)} + offset(shift)").fit(frame)
    assert model.predict(frame.drop(columns="g")) == pytest.approx(direct.predict(frame))


def test_a_selected_fit_shows_no_p_values():
    X, y = sample(0)
    model = cc.SubsetSelection(cc.Logit(), size=2).fit(X, y > 0)
    for summary in model.summary(), model.estimator_.summary():
        assert list(summary.table.index) == ["Intercept", *(f"x{j}" for j in model.selected_)]
        assert summary.table.p.isna().all() and "chosen on these rows" in " ".join(
            str(summary).split()
        )
    assert list(model.set_params(size=0).fit(X, y > 0).summary().table.index) == ["Intercept"]


@pytest.mark.parametrize("method", METHODS)
def test_offsets_and_grouped_counts_against_statsmodels(method):
    X, latent = sample(4, 60, 5)
    rng = np.random.default_rng(0)
    offset = rng.standard_normal(60)
    successes = rng.binomial(3, special.expit(latent / 4 + offset))
    rows, y = np.arange(60).repeat(3), (np.arange(3) < successes[:, None]).ravel()
    design = sm.add_constant(X)[rows]
    values = {
        s: sm.Logit(y, design[:, [0, *(j + 1 for j in s)]], offset=offset[rows]).fit(disp=0).bic
        for s in every_subset(range(5))
    }
    model = cc.SubsetSelection(cc.Logit(), method).fit(X, successes, offset=offset, trials=3)
    path = [values[s] for s in greedy(values, range(5), method == "forward")]
    expected = best_by_size(values) if method == "best" else path
    assert list(model.subsets_.bic) == pytest.approx(list(expected))


@pytest.mark.filterwarnings("ignore:Dropped")
def test_missing_rows_are_dropped_once_for_all_subsets():
    frame, y = awkward_frame(0)
    frame.loc[:9, "total"] = np.nan
    model = cc.SubsetSelection(cc.LeastSquares(missing="drop"), size=1).fit(frame, y)
    complete = cc.SubsetSelection(cc.LeastSquares(), size=1).fit(frame[10:], y[10:])
    assert model.n_dropped_ == 10 and model.coef_ == pytest.approx(complete.coef_)


@pytest.mark.parametrize("method", METHODS)
def test_one_search_gives_every_size(method):
    X, y = sample(5)
    fits = cc.SubsetSelection(cc.LeastSquares(fit_intercept=False), method).fit_sizes(X, y)
    assert list(fits) == [1, 2, 3, 4, 5, 6]
    for size, fit in fits.items():
        alone = cc.SubsetSelection(cc.LeastSquares(fit_intercept=False), method, size).fit(X, y)
        assert fit.size == size and fit.coef_ == pytest.approx(alone.coef_)


def test_wide_data_need_a_size():
    X, _ = sample(0, 40, 3000)
    y = 3 * X[:, 7] - 3 * X[:, 2500] + np.random.default_rng(1).normal(0, 0.1, 40)
    assert cc.SubsetSelection(cc.LeastSquares(), "forward", 2).fit(X, y).selected_ == (7, 2500)
    narrower = X[:, np.r_[:60, 2500]]
    assert cc.SubsetSelection(cc.LeastSquares(), size=2).fit(narrower, y).selected_ == (7, 60)
    with pytest.raises(ValueError, match="with a size"):
        cc.SubsetSelection(cc.LeastSquares(), "forward").fit(X, y)


@pytest.mark.parametrize(
    ("model", "n_columns", "message"),
    [
        (cc.SubsetSelection(cc.LeastSquares()), 46, "45 terms"),
        (cc.SubsetSelection(cc.Logit()), 21, "20 terms"),
        (cc.SubsetSelection(cc.Logit(), "forward"), 250, "likelihood fits"),
        (cc.SubsetSelection(cc.Logit(cc.Ridge(1))), 3, "no penalty"),
        (cc.SubsetSelection(cc.Logit(), size=4), 3, "no subset of size 4"),
        (cc.SubsetSelection(cc.Logit(), size=1.5), 3, "whole number"),
        (cc.SubsetSelection(cc.Logit(), "sideways"), 3, "method must be"),
        (cc.SubsetSelection(cc.Logit(), criterion="cp"), 3, "criterion must be"),
    ],
)
def test_refusals(model, n_columns, message):
    X, y = sample(0, 300, n_columns)
    with pytest.raises(ValueError, match=message):
        model.fit(X, (y > 0).astype(int))
