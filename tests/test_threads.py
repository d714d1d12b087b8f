"""What a fit does to the process: limits on threads, forks, shutdown and Ctrl-C."""

import copy
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster  # noqa: F401  (loads OpenMP)
from threadpoolctl import ThreadpoolController, threadpool_limits

import convclf as cc
from convclf.progress import run_with_progress
from convclf.threads import limits as thread_limits
from convclf.threads import map_shares, one_thread, serial_blas, worker_count

PATIENCE = 60  # seconds after which a wait counts as a deadlock
LOADED = ThreadpoolController()
BLAS = [
    library
    for library in LOADED.select(user_api="blas").lib_controllers
    if getattr(library, "threading_layer", None) != "disabled"
]
OPENMP = LOADED.select(user_api="openmp").lib_controllers
pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
needs_blas = pytest.mark.skipif(not BLAS, reason="needs a BLAS that threadpoolctl controls")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def counts(libraries=BLAS):
    return {library.get_num_threads() for library in libraries}


def sample(n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    return X, X[:, 0] + rng.logistic(size=n) > 0


def on_two_threads(read):
    """What `read` returns in each of two shares that run at the same time."""
    barrier = threading.Barrier(2, timeout=PATIENCE)

    def work(_):
        barrier.wait()
        return read()

    return map_shares(work, range(2))


def run_script(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=5 * PATIENCE
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.split()


@pytest.fixture(autouse=True)
def two_threads_and_no_owner(monkeypatch):
    """A `with` would make this thread the only one that threadpoolctl obeys."""
    for name in thread_limits.LIMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)

    def give_up_control():
        with LOADED.limit():
            pass

    limiter = LOADED.limit(limits=2)
    give_up_control()
    yield
    limiter.restore_original_limits()
    give_up_control()


@pytest.fixture
def elsewhere():
    """Calls a function in another thread, which lives until the test ends."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result(PATIENCE)


@contextmanager
def fitting(elsewhere):
    """The other thread is in the middle of a fit."""
    hold = serial_blas()
    elsewhere(hold.__enter__)
    try:
        yield
    finally:
        elsewhere(hold.__exit__, None, None, None)


def obeyed_limits():
    found = []
    for limit in 1, 2:
        with threadpool_limits(limit):
            found.append((counts(), worker_count()))
    return found == [({1}, 1), ({2}, 2)]


# The BLAS that is installed


@needs_blas
def test_limits_are_obeyed_after_dask_has_fitted_and_predicted():
    X, y = sample(2000)
    chunks = da.from_array(X, chunks=(250, -1))
    cc.Logit().fit(chunks, y).predict_proba(chunks).compute()
    assert counts() == {2} and obeyed_limits()


@needs_blas
def test_a_fit_in_one_thread_leaves_another_its_limits(elsewhere):
    cc.Logit().fit(*sample())
    assert elsewhere(obeyed_limits)
    elsewhere(cc.Logit().fit, *sample())
    assert counts() == {2} and obeyed_limits()


@needs_blas
def test_blas_is_serial_in_a_thread_other_than_the_one_that_set_the_limit(elsewhere):
    def read():
        with serial_blas():
            return counts()

    with threadpool_limits(2):
        before = elsewhere(counts)
        assert elsewhere(read) == {1} and elsewhere(counts) == before


@needs_blas
def test_the_first_fit_to_begin_may_be_the_first_to_end(elsewhere):
    hold, before = serial_blas(), elsewhere(counts)
    with serial_blas():
        elsewhere(hold.__enter__)
    during = elsewhere(counts)
    elsewhere(hold.__exit__, None, None, None)
    assert during == {1} and counts() == {2} and elsewhere(counts) == before


@needs_blas
def test_a_fit_beside_another_has_its_threads(elsewhere):
    with fitting(elsewhere):
        assert on_two_threads(counts) == [{1}, {1}]


@needs_blas
def test_a_limit_that_ends_during_a_fit_is_not_brought_back(elsewhere):
    hold = serial_blas()
    with threadpool_limits(1):
        elsewhere(hold.__enter__)
    elsewhere(hold.__exit__, None, None, None)
    assert counts() == {2}


@needs_blas
def test_a_limit_set_during_a_fit_outlasts_it(elsewhere):
    with fitting(elsewhere):
        threadpool_limits(3)
        chosen = counts()
        with serial_blas():
            assert worker_count() * max(counts()) <= 3
    assert counts() == chosen


def test_workers_share_the_limit_on_openmp():
    """The BLAS of some builds holds one of these runtimes to a single thread."""
    with threadpool_limits(6, "openmp"), threadpool_limits(2, "blas"):
        with serial_blas():
            shares = {max(count // 2, 1) for count in counts(OPENMP)}
        before = counts(OPENMP)
        assert on_two_threads(lambda: counts(OPENMP)) == [shares, shares]
        with one_thread():
            assert counts(OPENMP) == {1}
        assert counts(OPENMP) == before


# Other builds


class MKL:
    """As threadpoolctl drives it: a thread's own count masks the process's, until it is 0."""

    user_api, internal_api, process_count = "blas", "mkl", 4

    def __init__(self):
        self.own = threading.local()

    def get_num_threads(self):
        return getattr(self.own, "count", 0) or self.process_count

    def set_num_threads(self, count):
        self.own.count = count


@pytest.fixture
def install(monkeypatch):
    """Makes threadpoolctl find the given libraries and no others."""

    def forget():
        thread_limits._blas_libraries.cache_clear()
        thread_limits._openmp_runtimes.cache_clear()

    def install(*libraries):
        controller = copy.copy(LOADED)
        controller.lib_controllers = list(libraries)
        monkeypatch.setattr(thread_limits, "ThreadpoolController", lambda: controller)
        forget()

    yield install
    forget()


def test_mkl_is_serial_in_every_thread_of_a_fit_and_restored_in_each(install, elsewhere):
    install(mkl := MKL())
    mkl.set_num_threads(3)
    with fitting(elsewhere):
        assert worker_count() == 3 and elsewhere(worker_count) == 4
        assert on_two_threads(mkl.get_num_threads) == [1, 1]
        assert mkl.get_num_threads() == 3 and elsewhere(mkl.get_num_threads) == 1
    assert elsewhere(mkl.get_num_threads) == 4


@pytest.mark.parametrize("count", [1, 4])
def test_mkl_follows_its_process_wide_count_after_a_fit(install, count):
    install(mkl := MKL())
    mkl.process_count = count
    cc.Logit().fit(*sample())
    with one_thread():
        pass
    mkl.process_count = 2
    assert mkl.get_num_threads() == 2


@pytest.mark.parametrize("limit", [1, 2])
def test_without_a_blas_threadpool_limits_still_hold(install, monkeypatch, limit):
    install(*OPENMP)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    with threadpool_limits(limit):
        assert len(map_shares(len, range(100))) == limit


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 8),
        ({"VECLIB_MAXIMUM_THREADS": "1"}, 1),
        ({"VECLIB_MAXIMUM_THREADS": "4", "OMP_NUM_THREADS": "3,2"}, 3),
        ({"VECLIB_MAXIMUM_THREADS": "0", "OMP_NUM_THREADS": "", "MKL_NUM_THREADS": "99"}, 8),
    ],
)
def test_without_a_blas_the_environment_still_holds(install, monkeypatch, variables, expected):
    install()
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert worker_count() == expected


# The pool


def test_nested_work_takes_no_more_threads():
    assert on_two_threads(lambda: map_shares(list, range(4))) == [[[0, 1, 2, 3]]] * 2


def test_a_worker_may_wait_for_a_thread_that_needs_the_pool(install):
    """As when the folds fit an ensemble that has threads of its own."""
    install(mkl := MKL())
    mkl.process_count = n_workers = os.cpu_count()
    barrier = threading.Barrier(n_workers, timeout=PATIENCE)

    def work(_):
        barrier.wait()
        total = ensemble.submit(map_shares, sum, range(1000)).result(PATIENCE)
        barrier.wait()
        return sum(total)

    with ThreadPoolExecutor(n_workers) as ensemble:
        assert map_shares(work, range(n_workers), is_long=True) == [499500] * n_workers


def test_the_error_of_the_first_rows_is_the_one_raised():
    second_failed = threading.Event()

    def work(share):
        if share[0] == 0:
            second_failed.wait(PATIENCE)
        second_failed.set()
        raise ValueError(f"row {share[0]}")

    with pytest.raises(ValueError, match="row 0"):
        map_shares(work, range(2))


@needs_posix
def test_ctrl_c_is_seen_when_it_does_not_interrupt_a_wait():
    """Importing Polars has this effect."""
    begun = []

    def work(item):
        begun.append(item)
        if item == 4:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        yield item

    signal.siginterrupt(signal.SIGINT, False)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_with_progress(work, range(200), 1, "Sleeping")
    finally:
        signal.siginterrupt(signal.SIGINT, True)
    assert len(begun) < 100


@needs_blas
@needs_posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_fit_starts_afresh(elsewhere):
    on_two_threads(counts)
    with fitting(elsewhere), thread_limits._lock:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(PATIENCE)
                is_restored = counts() == {2}
                # GNU OpenMP's threads do not survive a fork, so the child does no arithmetic.
                os._exit(not (is_restored and on_two_threads(counts) == [{1}, {1}]))
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_fits_after_the_main_thread_has_ended():
    script = """
import atexit, threading
import numpy as np
from threadpoolctl import threadpool_limits
import convclf as cc

rng = np.random.default_rng(0)
X = rng.normal(size=(80_000, 20))
y = X[:, 0] + rng.logistic(size=len(X)) > 0

def fit():
    with threadpool_limits(2):
        search = cc.CrossValidated(cc.Logit(cc.Ridge()), {"penalty__lam": [0.1, 1]}, 2).fit(X, y)
        print(search.predict_proba(X)[0, 0].round(9), flush=True)

def outlive():
    threading.main_thread().join()
    fit()

fit()
atexit.register(fit)
threading.Thread(target=outlive).start()
"""
    first, *later = run_script(script)
    assert later == [first, first]
