"""Forks, Python threads, Ctrl-C and the thread limits."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from estimators import FACTORISERS, REGRESSORS, outcome, sample
from numpy.testing import assert_allclose
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import steadfit
from steadfit import _kernels

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def run(script, **environment):
    environment = os.environ | environment | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@posix_only
def test_a_forked_child_gets_the_same_fits():
    script = """
        import multiprocessing
        from estimators import FACTORISERS, REGRESSORS, outcome, sample
        X, y = sample(2500, 8)
        def fit_all():
            return [outcome(m.fit(X, y), X).tobytes() for m in REGRESSORS + FACTORISERS[:4]]
        in_parent = fit_all()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(fit_all).get(timeout=200) == in_parent)
    """
    assert run(script, OMP_NUM_THREADS="2").strip() == "True"


def test_concurrent_fits_agree_and_restore_the_blas_limit():
    X, y = sample(2500, 8)
    models, before = REGRESSORS + FACTORISERS[:4], threadpool_info()

    def fit(model):
        return outcome(clone(model).fit(X, y), X)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, models))
    assert threadpool_info() == before
    for model, found in zip(models, together, strict=True):
        assert_allclose(found, fit(model), atol=1e-8)


@posix_only
def test_ctrl_c_stops_long_fits():
    # Each job would run for many seconds. The delay is CPU time, which other load does not inflate.
    script = """
        import signal, time
        import numpy as np, steadfit as sf
        rng = np.random.default_rng(0)
        X = rng.normal(size=(3000, 3000))
        y = X.sum(axis=1)
        tall = np.lib.stride_tricks.sliding_window_view(X.ravel(), 500)[:3_000_000]
        jobs = {
            "moments": lambda: sf.LinearRegression().fit(tall, tall[:, 0]),
            "triangle": lambda: sf.Moments.from_data(tall, triangular=True),
            "gram_schmidt": lambda: sf.gram_schmidt(X),
            "lasso": lambda: sf.LassoCV(cv=50, eps=1e-4).fit(X[:1500], y[:1500]),
            "subset": lambda: sf.BestSubset("cp").fit(X[:, :120], y),
            "robust": lambda: sf.RobustRegression().fit(tall[:400_000], tall[:400_000, 0] ** 3),
            "nmf": lambda: sf.NMF(50, loss="cauchy", tol=0).fit(abs(X)),
        }
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        for name, job in jobs.items():
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, 0.5)
            try:
                job()
                print(name, "inf")
            except KeyboardInterrupt:
                print(name, time.process_time() - start - 0.5)
    """
    delays = dict(line.split() for line in run(script, OMP_NUM_THREADS="2").splitlines())
    assert len(delays) == 7
    assert {name: delay for name, delay in delays.items() if float(delay) > 2 * 1.0} == {}


@pytest.mark.skipif(not _kernels.cpu.has_openmp(), reason="built without OpenMP")
def test_threads_follow_threadpoolctl_and_the_environment(capsys):
    with threadpool_limits(3):
        steadfit.show_config()
    assert "Threads: 3" in capsys.readouterr().out
    script = "import steadfit; steadfit.show_config()"
    report = run(script, OMP_NUM_THREADS="5", STEADFIT_CPU="baseline")
    assert "Threads: 5" in report
    assert "CPU level: baseline" in report
    assert "BLAS: " in report
