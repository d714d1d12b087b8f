"""Makes requests that cannot fit, under a cap on memory, and prints the outcome of each as JSON.

`test_limits.py` runs it. The output also has each request's seconds, for a reader to judge.
"""

import json
import resource
import time
from functools import partial

import numpy as np
from catalogue import ESTIMATORS
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.mixture import GaussianMixture

import convclf as cc

CAP = 2 * 2**30
SIDE = 200_000


def requests():
    """A name, the call, and words from the alternative that its refusal must offer."""
    rng = np.random.default_rng(0)

    def two_classes(X):
        return X, rng.integers(2, size=X.shape[0])

    square = two_classes(sparse.random_array((2 * SIDE, SIDE), density=3 / SIDE, rng=rng).tocsr())
    wide, many = (two_classes(rng.standard_normal(shape)) for shape in [(20, SIDE), (2000, 500)])
    numeric = rng.standard_normal((100_000, 20)), rng.permutation(100_000)
    classes = numeric[0], numeric[1] % 1000
    tall = np.zeros((1_000_000, 2)), np.arange(1_000_000) % 1000
    unpenalised = "Logit Probit OrderedLogit OrderedProbit LinearProbability LeastSquares LDA"
    table = [(ESTIMATORS[name], square, "Add a penalty") for name in unpenalised.split()]
    table += [
        (cc.Logit(cc.Firth()), square, "Ridge"),
        (cc.Logit(cc.Ridge(), solver="newton-cvxpy"), square, "These can: 'newton'"),
        (cc.LeastSquares(cc.Ridge(), solver="closed-form"), square, "These can: 'newton'"),
        (cc.SVM(solver="interior"), square, "These can: '"),
        (cc.QDA(0.1), square, "LDA with a penalty"),
        (cc.NaiveBayes(), square, "Logit or SVM"),
        (cc.BayesianLogit(), square, "Logit(Ridge(lam))"),
        (cc.PCR(50_000), square, "Ask for fewer"),
        (cc.PLS(5000), square, "Ask for fewer"),
        (cc.PLS(response="classes"), tall, "LDA"),
        (cc.DensityClassifier(GaussianMixture()), wide, "covariance_type='diag'"),
        (cc.SubsetSelection(cc.Logit()), square, "Lasso"),
        (cc.SubsetSelection(cc.Logit()), wide, "method='forward'"),
        (cc.SubsetSelection(cc.Logit()), many, "method='forward'"),
        (cc.SubsetSelection(cc.LeastSquares(), size=250), many, "method='forward'"),
        (cc.CrossValidated(cc.SubsetSelection(cc.LeastSquares())), many, "method='forward'"),
        (cc.SubsetSelection(cc.Logit()), classes, "merge classes"),
        (cc.Logit(), classes, "Add a penalty"),
    ]
    table += [(m, numeric, "Use LeastSquares") for m in ESTIMATORS.values() if is_classifier(m)]
    for model, data, remedy in table:
        yield f"{model!r} on {data[0].shape}", partial(model.fit, *data), remedy
    yield "check_separation", partial(cc.check_separation, *square), "Add a penalty"
    # This one shows that the cap binds.
    yield "ridge_df", partial(cc.ridge_df, square[0], 1.0), "CrossValidated"
    yield "control", partial(np.zeros, CAP, np.uint8), ""


def outcome(name, call, remedy):
    started, error = time.perf_counter(), None
    try:
        call()
    except (ValueError, MemoryError) as caught:
        error = caught
    kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    seconds = round(time.perf_counter() - started, 3)
    return {"name": name, "error": kind, "text": str(error), "remedy": remedy, "seconds": seconds}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    print(json.dumps([outcome(*request) for request in requests()], indent=1))
