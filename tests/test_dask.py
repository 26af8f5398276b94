import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from estimators import CROSS_VALIDATED, STREAMING, each, sample
from numpy.testing import assert_allclose
from reference import exact_ridge, rng
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

import steadfit as sf

CHUNKS = (1, 0, 170, 29, 0, 400)
ONE_PASS = [
    *STREAMING,
    *CROSS_VALIDATED,
    sf.BestSubset(),
    sf.LassoCV(cv=TimeSeriesSplit(3)),
    sf.LinearRegression(positive=True),
    sf.MAPRegression(prior="gaussian"),
]
SEVERAL_PASSES = [sf.RidgeCV(), sf.RobustRegression(), sf.RobustRegression("huber")]
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    if request.param == "local":
        yield
    else:
        with request.getfixturevalue("cluster").as_current():
            yield


def chunked(values):
    return da.from_array(values, (CHUNKS, *values.shape[1:]))


@each(ONE_PASS + SEVERAL_PASSES)
def test_blocks_give_the_fit_in_memory(scheduler, model):
    (X, y), weights = sample(600), np.arange(600) % 3
    X += [1e8, 0, 0, -1e5, 0]
    lazy = clone(model).fit(chunked(X), da.from_array(y, 250), chunked(weights))
    eager = clone(model).fit(X, y, weights)
    assert_allclose(lazy.coef_, eager.coef_, atol=1e-7)
    prediction = lazy.predict(chunked(X))
    assert isinstance(prediction, da.Array)
    assert_allclose(prediction.compute(), eager.predict(X), atol=1e-5)


def test_nmf_on_blocks_is_as_good_as_in_memory(scheduler):
    X = sample(600)[0]
    lazy, eager = sf.NMF(2).fit(chunked(X)), sf.NMF(2).fit(X)
    scores = lazy.transform(chunked(X))
    assert isinstance(scores, da.Array)
    error = np.linalg.norm(X - scores.compute() @ lazy.components_)
    assert error == pytest.approx(eager.reconstruction_err_, rel=1e-3)


@each(ONE_PASS)
def test_each_block_is_read_once(model):
    (X, y), reads = sample(600), []

    def read(block):
        reads.append(len(block))
        return block

    table = da.from_array(np.c_[X, y], (150, 6)).map_blocks(read, meta=X[:0, :0])
    clone(model).fit(table[:, :5], table[:, 5])
    assert reads == [150] * 4


def test_ill_conditioned_blocks_keep_their_accuracy(scheduler):
    X = np.vander(rng(0).uniform(1, 2, 600), 9, increasing=True)[:, 1:]
    y = X.sum(axis=1) + 1e-3 * rng(1).normal(size=600)
    assert_allclose(sf.LinearRegression().fit(chunked(X), y).coef_, exact_ridge(X, y)[1:], 1e-5)


@each([sf.LassoCV(), sf.RobustRegression()])
def test_a_fit_outlives_a_worker(cluster, model, tmp_path):
    (X, y), mark = sample(600), tmp_path / "killed"

    def kill_once(block):
        if len(block) == 400 and not mark.exists():
            mark.touch()
            os._exit(1)
        return block

    with cluster.as_current():
        lazy = clone(model).fit(chunked(X).map_blocks(kill_once, meta=X[:0, :0]), y)
    assert mark.exists()
    assert_allclose(lazy.coef_, clone(model).fit(X, y).coef_, atol=1e-7)
    cluster.wait_for_workers(2)


def test_column_chunks_and_unknown_sizes():
    X, y = sample(600)
    lazy, kept = da.from_array(X, (100, 2)), da.from_array(y > 5, 100)
    model = sf.Ridge().fit(lazy[kept], da.from_array(y, 100)[kept])
    assert_allclose(model.coef_, sf.Ridge().fit(X[y > 5], y[y > 5]).coef_)


def test_what_cannot_run_is_refused():
    X, y = sample(600)
    X[300, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, row 300"):
        sf.Ridge().fit(chunked(X), y)
    with pytest.raises(ValueError, match="100,000 columns"):
        sf.Lasso().fit(da.zeros((10**7, 10**5), chunks=(10**5, -1)), da.zeros(10**7))
    with pytest.raises(ValueError, match="y has 599"):
        sf.Ridge().fit(chunked(X), y[1:])
