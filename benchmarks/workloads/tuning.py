"""Cross-validation: the lasso's lambda, the number of neighbours, and leave-one-out ridge.

Both sides get the same folds and the same grid, and both end with a model fitted to all rows.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier

import convclf as cc
from convclf import TuningWarning

from ..data import correlated, logit_data, public_file, shape_of
from ..external import run_r
from ..harness import EQUAL_ACCURACY, Peer, Race, workload
from .paths import SPAM_THRESHOLDS, glmnet, path_race


def tune(model, X, y, **options):
    with warnings.catch_warnings(action="ignore", category=TuningWarning):  # the grids are fixed
        return cc.CrossValidated(model, **options).fit(X, y)


@workload("cross-validated lasso logit, spam", 5)
def spam(scale, seed):
    frame = pd.read_csv(public_file("spam.csv"))
    X, y = frame.drop(columns=["spam", "test"]).to_numpy(float), frame["spam"].to_numpy(int)
    fold, model = np.random.default_rng(seed).permutation(len(y)) % 10, cc.Logit(cc.Lasso())
    # cv.glmnet keeps only its path on all rows, so accuracy is judged on that path for both sides.
    single = path_race(X, y, lambda lams: [glmnet(X, y, lams, SPAM_THRESHOLDS)])
    path, (peer,) = single.ours(), single.peers
    best = single.score(single.read(path))

    def is_accurate(threshold):
        objectives = single.score(peer.read(peer.run(threshold).answer))
        return np.max(objectives / best - 1) <= EQUAL_ACCURACY

    def cv_glmnet(threshold):
        options = f"family = 'binomial', lambda = lams, foldid = fold + 1, thresh = {threshold}"
        return run_r(
            f"cv.glmnet(X, y, {options}, maxit = 1e7)",
            "as.matrix(coef(fit$glmnet.fit))",
            setup="library(glmnet); glmnet.control(fdev = 0, devmax = 1)",
            X=X,
            y=y,
            fold=fold,
            lams=path.lams,
        )

    def read(search):
        np.testing.assert_allclose(search.curve_["penalty__lam"], path.lams)
        return single.read(path)

    # Trying each threshold on one path costs a tenth of trying it on eleven.
    threshold = next(filter(is_accurate, peer.settings[:-1]), peer.settings[-1])
    return Race(
        shape_of(X),
        lambda: tune(model, X, y, cv=PredefinedSplit(fold)),
        [Peer("R cv.glmnet", cv_glmnet, [threshold], peer.read, uses_blas=False)],
        single.score,
        read=read,
    )


@workload("choosing k of 1..25 by 10 folds", 20)
def neighbours(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 10)
    ks, folds = range(1, 26), KFold(10, shuffle=True, random_state=seed)

    def grid_search(algorithm):
        model = KNeighborsClassifier(algorithm=algorithm)
        return GridSearchCV(model, {"n_neighbors": ks}, cv=folds).fit(X, y)

    # An even k can tie the vote, which the two libraries settle differently.
    peer = Peer(
        "scikit-learn GridSearchCV",
        grid_search,
        ["brute"],  # quicker here than its default, a k-d tree
        lambda search: 1 - search.cv_results_["mean_test_score"][::2],
        uses_blas=False,
    )
    return Race(
        shape_of(X),
        lambda: tune(cc.KNN(), X, y, grid=ks, cv=folds, scoring="error"),
        [peer],
        lambda errors: errors,
        read=lambda search: search.curve_["mean"].to_numpy()[::-2],
    )


for label, n_rows, n_columns in ("tall", 20_000, 100), ("wide", 500, 5_000):

    @workload(f"leave-one-out ridge, {label}, 100 lambdas", 2)
    def leave_one_out(scale, seed, n_rows=n_rows, n_columns=n_columns):
        rng = np.random.default_rng(seed)
        X, scores = correlated(rng, n_rows * scale, n_columns)
        y, lams = scores() + 3 * rng.standard_normal(len(X)), np.geomspace(100, 1e-4, 100)
        model = cc.LeastSquares(cc.Ridge(), standardize=False)  # as RidgeCV has it
        peer = Peer(
            "scikit-learn RidgeCV",
            lambda mode: RidgeCV((len(y) - 1) * lams, gcv_mode=mode).fit(X, y),
            ["auto"],
            lambda search: -search.best_score_,
        )
        return Race(
            shape_of(X),
            lambda: tune(model, X, y, grid=lams, cv="loo"),
            [peer],
            lambda loss: loss,
            read=lambda search: search.best_loss_,
        )
