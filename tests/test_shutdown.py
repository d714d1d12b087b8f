"""A thread that outlives the main one, and is the first to use the package."""

import subprocess
import sys

import pytest

SCRIPT = """
import threading
import convclf as cc

def outlive():
    threading.main_thread().join()
    import dask, dask.array as da, numpy as np, pandas as pd

    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.logistic(size=400) > 0
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    direct = cc.Logit(cc.Ridge(0.1), formula="y ~ a + b").fit(frame)
    with dask.config.set(scheduler="synchronous"):
        path = cc.Logit(cc.Ridge()).problem(da.from_array(X, (200, -1)), y).path([1, 0.1])
    print(np.allclose(path.coefs[1], direct.coef_[0], atol=1e-3))

threading.Thread(target=outlive).start()
"""


@pytest.mark.skipif((3, 12) <= sys.version_info < (3, 12, 3), reason="starts no threads by then")
def test_the_first_fit_may_come_after_the_main_thread_has_ended():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split() == ["True"], done.stderr
