"""Nearest neighbours, and the perceptron."""

import numpy as np
from sklearn.linear_model import Perceptron
from sklearn.neighbors import KNeighborsClassifier

import convclf as cc

from ..data import correlated, logit_data, shape_of
from ..harness import Peer, Race, workload

for n_columns in 3, 10, 50:

    @workload(f"KNN, {n_columns} columns, fit and predict", 2)
    def nearest(scale, seed, n_columns=n_columns):
        X, y = logit_data(seed, 30_000 * scale, n_columns)
        (new, X), y = np.split(X, [len(X) // 3]), y[len(X) // 3 :]

        def scikit_learn(algorithm):
            model = KNeighborsClassifier(5, algorithm=algorithm, n_jobs=-1)
            return model.fit(X, y).predict(new)

        reference = scikit_learn("brute")
        algorithms = ["brute", "kd_tree"] if n_columns <= 15 else ["brute"]
        return Race(
            shape_of(X),
            lambda: cc.KNN(5).fit(X, y).predict(new),
            [Peer(f"scikit-learn {a}", scikit_learn, [a], uses_blas=False) for a in algorithms],
            lambda predicted: 1 + np.mean(predicted != reference),
        )


@workload("perceptron, separable", 2)
def perceptron(scale, seed):
    X, scores = correlated(np.random.default_rng(seed), 200_000 * scale, 50)
    scores = scores()
    clear = np.abs(scores) > 0.05 * scores.std()
    X, y = X[clear], (scores[clear] > 0).astype(int)

    def scikit_learn(shuffle):
        # It cannot stop at a clean pass, so it is given the fewest passes that do the job.
        def run(passes):
            return Perceptron(max_iter=passes, tol=None, shuffle=shuffle).fit(X, y)

        if shuffle:
            return Peer("scikit-learn, shuffled", run, [4, 8, 12, 16, 24], uses_blas=False)
        needed = cc.Perceptron().fit(X, y).n_iter_ - 1  # in the given order its updates are ours
        return Peer("scikit-learn", run, [needed, 2 * needed], uses_blas=False)

    return Race(
        shape_of(X),
        lambda: cc.Perceptron().fit(X, y),
        [scikit_learn(False), scikit_learn(True)],
        lambda fitted: 1.0 + np.sum(fitted.predict(X) != y),
        X.nbytes,
    )
