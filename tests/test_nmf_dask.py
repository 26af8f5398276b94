"""NMF on Dask arrays gives the fit in memory."""

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from steadfit import NMF
from steadfit._solvers.nmf import blocks

X = np.random.default_rng(0).gamma(0.5, size=(200, 20))
LAZY = da.from_array(X, chunks=((90, 0, 1, 109), (15, 5)))
SHORT = {"max_iter": 12, "tol": 0}


def assert_same_fit(**arguments):
    model, expected = NMF(4, **arguments), NMF(4, **arguments)
    W = model.fit_transform(LAZY)
    assert isinstance(W, da.Array)
    assert_allclose(W.compute(), expected.fit_transform(X), atol=1e-8)
    assert_allclose(model.components_, expected.components_, atol=1e-8)
    assert_allclose(model.loss_curve_, expected.loss_curve_)
    assert model.reconstruction_err_ == pytest.approx(expected.reconstruction_err_)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"solver": "mu", **SHORT},
        {"init": "random", "n_init": 2, "alpha_W": 0.01, "l1_ratio": 0.5, **SHORT},
    ],
)
def test_the_local_scheduler(arguments):
    assert_same_fit(**arguments)


def test_one_pass_for_each_iteration_and_none_to_transform():
    reads = []
    counted = da.from_array(X, chunks=(200, 20)).map_blocks(lambda b: reads.append(1) or b, meta=X)
    counts = []
    for max_iter in (3, 8):
        reads.clear()
        model = NMF(4, solver="mu", tol=0, max_iter=max_iter).fit(counted)
        counts.append(len(reads))
    assert counts[1] - counts[0] == 5
    restored = model.inverse_transform(model.transform(counted))
    assert len(reads) == counts[1]
    assert_allclose(restored.compute(), model.transform(X) @ model.components_)


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_a_worker(monkeypatch):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        advance, calls = blocks._Objective.advance, []

        def advance_and_lose_a_worker(self, point, momentum):
            calls.append(None)
            if len(calls) == 4:
                holder = next(iter(client.who_has(point.W.blocks).values()))[0]
                client.sync(cluster.scheduler.remove_worker, holder, stimulus_id="test")
            return advance(self, point, momentum)

        monkeypatch.setattr(blocks._Objective, "advance", advance_and_lose_a_worker)
        assert_same_fit(**SHORT)
        assert len(cluster.scheduler.workers) == 1


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (NMF(2, loss="cauchy"), LAZY, "a loss other than 'squared'"),
        (NMF(2), da.where(X[95, 3] == LAZY, -1, LAZY), "column 3, row 95"),
        (NMF(2), LAZY * np.nan, "NaN"),
    ],
)
def test_what_cannot_run_is_refused(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data)
