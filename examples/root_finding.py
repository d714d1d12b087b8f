"""Bisection against Newton-Raphson: on a cubic, on a logit score, and where no root exists."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from convclf.errors import ConvergenceError
from convclf.plots import root_iterates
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

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
for ax, name in zip(axes[0], ("bisection", "Newton-Raphson"), strict=True):
    root_iterates(cubic, runs[name], ax).set_title(f"$x^3 - 2x - 5$ by {name}")
for name, run in runs.items():
    root_iterates(cubic, run, axes[1, 0], residuals=True, label=name)
axes[1, 0].set_title("How fast each closes in")
root_iterates(score, fit, axes[1, 1])
axes[1, 1].set(title="A logit's two score equations", xlabel="intercept", ylabel="slope")

target = Path("figures/root_finding.png")
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=120)
print(f"\nSaved {target}")
