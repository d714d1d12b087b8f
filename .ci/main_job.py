"""What a new user does first, run by .ci/install against an installed copy with no extras."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import assert_type

import numpy as np
from sklearn.datasets import load_breast_cancer

import convclf as cc

is_writable = sys.argv[1] == "writable"
package = Path(cc.__file__).parent
assert package.is_relative_to(sys.prefix), package
for folder in package, Path.cwd(), Path.home():
    assert os.access(folder, os.W_OK, effective_ids=True) == is_writable, folder
for name in "py.typed", "__init__.pyi", "plots/__init__.pyi":
    assert (package / name).exists(), name
for extra in "matplotlib", "dask":
    assert importlib.util.find_spec(extra) is None, extra
for name in dir(cc):
    getattr(cc, name)

# mypy rejects these if the lazy names are hidden from it, and so are Any.
assert_type(cc.Logit(), cc.Logit)
assert_type(cc.roots.bisect(lambda x: x - 1, 0, 3).iterations, int)

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
try:
    cc.Logit().fit(X, y)
except cc.SeparationError as error:
    assert error.separation.kind == "complete"
else:
    raise AssertionError("The separated fit was accepted.")
assert cc.Logit(cc.Ridge(0.01)).fit(X, y).score(X, y) > 0.98

firth = cc.Logit(cc.Firth(), formula="target ~ `mean radius` + `mean texture`")
assert "mean texture" in str(firth.fit(X.assign(target=y)).summary())

problem = cc.Problem(X, y, cc.losses.Logistic(), cc.Lasso(0.01), standardize=True)
assert assert_type(problem.solve(), cc.Solution).certificate.holds
assert abs(problem.solve("cvxpy").objective / problem.solve().objective - 1) < 1e-7

rng = np.random.default_rng(0)
wide = rng.standard_normal((500, 2000))
labels = wide[:, :20].sum(axis=1) + rng.logistic(size=500) > 0
path = cc.Problem(wide, labels, cc.losses.Logistic(), cc.Lasso()).path()
assert path.coefs[-1, :20].min() > 0
assert "numba" in sys.modules, "The path was too small to compile anything."
assert any(package.rglob("*.nbi")) == is_writable, "numba's cache"
print(f"The main job runs from a {sys.argv[1]} install.")
