"""Time a logit on rows that are already on a GPU, beside scikit-learn on that machine.

It needs CuPy or PyTorch, and a GPU with about 20 GB free.
"""

import argparse
import os

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's array API route needs it before SciPy loads

import numpy as np
import sklearn
from sklearn.linear_model import LogisticRegression

import convclf as cc
from convclf.namespaces import to_host

from . import report
from .data import logit_data, shape_of
from .harness import Peer, Race, Workload, run_race


def mover(library, device):
    if library == "cupy":
        import cupy

        return cupy.asarray
    import torch

    return lambda values: torch.asarray(values, device=device)


def coefficients(model):
    return to_host(model.coef_)[0], to_host(model.intercept_)[0]


def scikit_learn(X, y, solver, on_device):
    def run(tol):
        with sklearn.config_context(array_api_dispatch=on_device):
            return LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000).fit(X, y)

    name = f"scikit-learn {solver}, {'array API' if on_device else 'NumPy'}"
    return Peer(name, run, (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8), coefficients)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device", description=__doc__)
    parser.add_argument("library", choices=["cupy", "torch"])
    parser.add_argument("--device", default="cuda", help="PyTorch's name for it")
    parser.add_argument("--rows", type=int, default=5_000_000)
    options = parser.parse_args()
    X, y = logit_data(0, options.rows, 100)
    there, problem = (
        list(map(mover(options.library, options.device), (X, y))),
        cc.Logit().problem(X, y),
    )
    peers = [scikit_learn(*there, "lbfgs", True)]
    peers += [scikit_learn(X, y, solver, False) for solver in ("lbfgs", "newton-cholesky")]
    # Every fit ends by bringing its coefficients to the host, so the device has finished by then.
    race = Race(
        shape_of(X),
        lambda: cc.Logit().fit(*there),
        peers,
        lambda answer: problem.objective(*answer),
        read=coefficients,
    )
    ours, results, peak = run_race(race, "", True)
    title = Workload(f"logit, {options.library}", 2.0, lambda *_: race)
    print(report.HEADER, *(report.row(title, race, ours, each, peak) for each in results), sep="\n")


if __name__ == "__main__":
    main()
