"""A real cluster on the loopback interface."""

import math
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from samples import assert_same_fit, raw_units
from sklearn.base import clone

import convclf as cc
from convclf import progress_bars

WORKERS, MEMORY_LIMIT = 2, 480_000_000
# The size of the Parquet data, over the workers' total memory. `make test-large` sets it to 4.
OVERFLOW = float(os.environ.get("CONVCLF_OVERFLOW", 0.125))
FILES, FILE_ROWS, COLUMNS = 4, 40_000, 50


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["local_directory"] = tmp_path_factory.mktemp("workers")
    # Arrow's own allocator keeps over 100 MB that it no longer uses.
    options["env"] = {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    # Nothing can be spilled, so a worker that paused would never resume. At the limit it is killed.
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),
        LocalCluster(n_workers=WORKERS, memory_limit=MEMORY_LIMIT, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def peak_memory():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_every_kind_of_work_reaches_the_workers_and_shows_progress(client, monkeypatch, capsys):
    X, y = raw_units("levels", 6000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, town=np.resize(list("abc"), 6000))
    stored = dd.from_pandas(frame, npartitions=2)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress_bars, "QUIET_SECONDS", 0)
    model = cc.OrderedProbit(formula="y ~ x0 + np.abs(x1) + town")
    there, here = (clone(model).fit(each, cluster="town") for each in (stored, frame))
    assert_allclose(there.coef_, here.coef_, 1e-6)
    assert "pass 2" in capsys.readouterr().err
    assert_allclose(there.predict_proba(stored).compute(), here.predict_proba(frame), 1e-6)
    for model in cc.LDA(), cc.QDA():
        assert_same_fit(clone(model).fit(stored, "y"), clone(model).fit(frame, "y"))
    assert cc.check_separation(stored, stored.x0 > 0).kind == "complete"
    paths = [
        cc.Problem(each, "y", cc.losses.Multinomial(), cc.Lasso(), standardize=True).path(
            [0.1, 0.05]
        )
        for each in (stored, frame)
    ]
    assert_allclose(paths[0].objectives, paths[1].objectives, 1e-6)
    with pytest.raises(ValueError, match=r"partition 1.*'x0'"):
        cc.Logit().fit(stored.assign(x0=stored.x0.where(stored.y < 3)), "y")


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_parquet_within_the_memory_limit_with_a_worker_killed_midway(client, tmp_path):
    """Each file is listed many times, so the answer is that of the files once, with weights."""
    random = np.random.default_rng(0)
    X = random.normal(size=(FILES * FILE_ROWS, COLUMNS)) + random.normal(
        size=(FILES * FILE_ROWS, 1)
    )
    frame = pd.DataFrame(X).add_prefix("x")
    frame["y"] = X @ random.normal(size=COLUMNS) / 7 + random.logistic(size=len(X)) > 0
    copies = math.ceil(OVERFLOW * WORKERS * MEMORY_LIMIT / X.nbytes)
    for k in range(FILES):
        rows = frame.iloc[k * FILE_ROWS : (k + 1) * FILE_ROWS]
        rows.to_parquet(tmp_path / f"{k}", index=False, compression=None, use_dictionary=False)
        for copy in range(copies):
            os.link(tmp_path / f"{k}", tmp_path / f"{copy}-{k}.parquet")
    stored = dd.read_parquet(tmp_path / "*.parquet")
    before, peaks = client.run(os.getpid), []
    victim = min(before)

    def finished():
        return client.run(lambda dask_worker: dask_worker.state.executed_count, workers=[victim])

    def kill_midway(start=finished()[victim]):  # noqa: B008
        while finished()[victim] < start + 3 * stored.npartitions:
            time.sleep(0.05)
        peaks.extend(client.run(peak_memory).values())
        os.kill(before[victim], signal.SIGKILL)

    (killer := threading.Thread(target=kill_midway, daemon=True)).start()
    there = cc.Logit().fit(stored, "y")
    assert not killer.is_alive()
    here = cc.Logit().fit(frame, "y", np.full(len(frame), copies))
    assert_allclose(there.summary().table.coef, here.summary().table.coef, atol=1e-6)
    assert_allclose(there.summary().table.se, here.summary().table.se, rtol=1e-6)
    # The other worker was never restarted, as its nanny would have done at the limit.
    assert set(before.values()) - set(client.run(os.getpid).values()) == {before[victim]}
    assert max([*peaks, *client.run(peak_memory).values()]) < MEMORY_LIMIT
