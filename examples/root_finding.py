"""Bisection against Newton-Raphson: on a cubic, on a logit score, and where no root exists."""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from convclf.errors import ConvergenceError
from convclf.roots import bisect, newton


def cubic(x):
    return x**3 - 2 * x - 5


runs = {
    "bisection": bisect(cubic, 1, 4),
    "Newton-Raphson": newton(cubic, 4, lambda x: 3 * x**2 - 2),
    "bracketed secant": newton(cubic, 4, bracket=(1, 4)),
}
print(f"{'x^3 - 2x - 5 = 0':<18}{'root':>19}{'iterations':>12}{'|f(root)|':>11}")
for name, run in runs.items():
    print(f"{name:<18}{run.root:>19.15f}{run.iterations:>12}{abs(cubic(run.root)):>11.1e}")

# A logit's maximum likelihood estimate is the root of its score, X'(y - p).
X = np.column_stack([np.ones(8), np.arange(1, 9)])
y = np.array([0, 0, 1, 0, 1, 0, 1, 1])


def score(b):
    return X.T @ (y - expit(X @ b))


def hessian(b):
    return -(X.T * expit(X @ b) * expit(-X @ b)) @ X


fit = newton(score, [0, 0], hessian, ftol=1e-12)
print(f"\n{'logit score = 0':<18}{'intercept':>11}{'slope':>11}{'max |score|':>14}")
for step, b in enumerate(fit.history):
    print(f"{f'step {step}':<18}{b[0]:>11.6f}{b[1]:>11.6f}{abs(score(b)).max():>14.1e}")

print("\nEquations with no root")
for name, attempt in {
    "tan x on [1, 2]": lambda: bisect(np.tan, 1, 2),
    "exp x from 0": lambda: newton(np.exp, 0, np.exp),
}.items():
    try:
        attempt()
    except ConvergenceError as error:
        print(f"{name:<18}{error}")

figure, (tangents, errors, path) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
grid = np.linspace(1.5, 4.1, 200)
tangents.plot(grid, cubic(grid), color="black")
tangents.axhline(0, color="grey", linewidth=0.8)
iterates = runs["Newton-Raphson"].history
for start, end in pairwise(iterates[:5]):
    tangents.plot([start, start], [0, cubic(start)], ":", color="C1")
    tangents.plot([start, end], [cubic(start), 0], "o-", color="C1", markersize=4)
tangents.set(title="Newton-Raphson follows tangents", xlabel="$x$", ylabel="$x^3 - 2x - 5$")

for name, run in runs.items():
    errors.semilogy(np.maximum(abs(run.history - run.root), 1e-16), ".-", label=name)
errors.set(title="Distance to the root", xlabel="iteration")
errors.legend()

intercepts, slopes = np.meshgrid(np.linspace(-4.5, 0.5, 150), np.linspace(-0.15, 1.05, 150))
index = intercepts[..., None] + slopes[..., None] * X[:, 1]
loss = (np.logaddexp(0, index) - y * index).sum(axis=-1)
levels = loss.min() + np.geomspace(0.02, 8, 9)
path.contour(intercepts, slopes, loss, levels=levels, colors="lightgrey")
path.plot(*fit.history.T, "o-", color="C1")
path.set(title="Newton-Raphson on a logit's loglikelihood", xlabel="intercept", ylabel="slope")

target = Path("figures/root_finding.png")
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=120)
print(f"\nSaved {target}")
