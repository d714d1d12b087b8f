"""python -m benchmarks.growth: time and peak memory at ten times the rows."""

import timeit
import tracemalloc

import convclf as cc

from .data import logit_data, multiclass_data, separable_data

MODELS = [
    (cc.Logit(), logit_data),
    (cc.Logit(cc.Lasso(0.01)), logit_data),
    (cc.Logit(cc.Firth()), logit_data),
    (cc.Logit(cc.Ridge(0.001)), lambda *shape: multiclass_data(*shape, 4)),
    (cc.OrderedProbit(), lambda *shape: multiclass_data(*shape, 4)),
    (cc.LinearProbability(), logit_data),
    (cc.LDA(), logit_data),
    (cc.QDA(), logit_data),
    (cc.NaiveBayes(), logit_data),
    (cc.SVM(), logit_data),
    (cc.MaxMargin(), separable_data),
    (cc.PLS(3), logit_data),
]


def cost(model, X, y):
    seconds = min(timeit.repeat(lambda: model.fit(X, y), number=1, repeat=3))
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


if __name__ == "__main__":
    print("| 100,000 to 1,000,000 rows of 50 | time grows | memory grows | memory / X |")
    print("|---|---|---|---|")
    for model, simulate in MODELS:
        small = cost(model, *simulate(0, 100_000, 50))
        large = cost(model, *simulate(0, 1_000_000, 50))
        growth = f"{large[0] / small[0]:.1f}x | {large[1] / small[1]:.1f}x"
        print(f"| `{model!r}` | {growth} | {large[1] / 4e8:.2f} |", flush=True)
