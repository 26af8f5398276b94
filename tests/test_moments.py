import pickle
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from threadpoolctl import threadpool_limits

from steadfit import Moments, _kernels
from steadfit._data.dataset import Dataset
from steadfit._data.design import Design
from steadfit.evaluation.splitting import make_folds

every_form = pytest.mark.parametrize("triangular", [False, True, "auto"])
CONTAINERS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "float32": lambda X: X.astype("f4"),
    "float32 F": lambda X: X.astype("f4", order="F"),
    "csr": sp.csr_array,
    "csc float32": lambda X: sp.csc_matrix(X.astype("f4")),
}


def sample(n, p, density=1.0, seed=0):
    """Values that float32 holds exactly, with one filled column far from zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < density)
    X[:, 0] = 1000 + rng.normal(size=n)
    return X.astype("f4").astype("f8"), rng.normal(size=n), rng.integers(0, 4, n) * 0.7


def assert_moments(moments, X, y, weights=None):
    table = np.c_[X, y]
    weights = np.ones(len(table)) if weights is None else weights
    shifted = table - table[weights.argmax()]
    centred = shifted - np.average(shifted, axis=0, weights=weights)
    gram = centred.T @ (weights[:, None] * centred)
    norms = np.sqrt(gram.diagonal()) + 1e-100
    assert moments.weight == pytest.approx(weights.sum(), rel=1e-13)
    assert moments.n_rows == np.count_nonzero(weights)
    assert_allclose(moments.mean, np.average(table, axis=0, weights=weights), 1e-12, 1e-13)
    assert_allclose((moments.gram - gram) / np.outer(norms, norms), 0, atol=1e-12)


@every_form
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 12, 1), (5003, 9, 1), (700, 140, 0.05)])
def test_moments_match_numpy(cpu_level, triangular, container, shape):
    X, y, weights = sample(*shape)
    weights[0] = 1
    given = CONTAINERS[container](X)
    assert_moments(Moments.from_data(given, y, triangular=triangular), X, y)
    assert_moments(Moments.from_data(given, y, weights, triangular=triangular), X, y, weights)


@every_form
@pytest.mark.parametrize("shape", [(20_000, 30), (900, 300)])
def test_threads_do_not_change_a_bit(triangular, shape):
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(Moments.from_data(*sample(*shape), triangular=triangular).matrix)
    assert_array_equal(*results)


@every_form
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_extreme_units_neither_vanish_nor_overflow(triangular, unit):
    X, y, _ = sample(500, 4)
    X[:, 1] = np.arange(500) == 3  # a value that a glance at a few rows misses
    plain = Moments.from_data(X, y)
    scaled = Moments.from_data(X * unit, y * unit, triangular=triangular)
    assert_allclose(scaled.spread / unit, plain.spread, rtol=1e-12)


@every_form
def test_weights_far_from_the_typical_row(triangular):
    X, y, _ = sample(500, 3)
    X[1:5] += 1e9
    weights = np.full(500, 1e-40)
    weights[1:5] = 1
    assert_moments(Moments.from_data(X, y, weights, triangular=triangular), X, y, weights)


@every_form
def test_uneven_parts_merge_under_a_large_offset(triangular):
    X, y, weights = sample(1000, 5)
    X += 1e10
    X[:, 2], weights[3:5] = 0.1, 0
    edges = [0, 3, 5, 6, 400, 1000]
    parts = [
        Moments.from_data(X[a:b], y[a:b], weights[a:b], triangular=triangular)
        for a, b in pairwise(edges)
    ]
    merged = pickle.loads(pickle.dumps(reduce(add, parts)))
    assert_moments(merged, X, y, weights)
    assert merged.spread[2] == 0
    assert_moments(
        merged + Moments.from_data(X, y, weights), np.r_[X, X], *np.tile([y, weights], 2)
    )


@every_form
def test_about_zero_and_mean_squared_error(triangular):
    X, y, weights = sample(200, 4)
    moments = Moments.from_data(X, y, weights, triangular=triangular)
    table = np.c_[X, y]
    assert_allclose(moments.about_zero().gram, table.T @ (weights[:, None] * table), rtol=1e-10)
    coefs, intercepts = np.random.default_rng(1).normal(size=(4, 3)), np.array([0, 5, -900.0])
    expected = np.average((y[:, None] - X @ coefs - intercepts) ** 2, axis=0, weights=weights)
    assert_allclose(moments.mean_squared_error(coefs, intercepts), expected, rtol=1e-11)


@pytest.mark.parametrize("triangular", [True, "auto"])
def test_triangular_form_keeps_small_singular_values(cpu_level, triangular):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.c_[np.ones(3000), rng.normal(size=(3000, 40))])[0][:, 1:]
    singular = np.geomspace(1, 1e-10, 40)
    X = basis * singular @ np.linalg.qr(rng.normal(size=(40, 40)))[0]
    moments = Moments.from_data(X, triangular=triangular)
    found = np.linalg.svd(moments.matrix * moments.scale, compute_uv=False) * np.sqrt(3000)
    assert_allclose(found, singular, rtol=1e-5)


@pytest.mark.parametrize(
    "cv", [4, KFold(3), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0), KFold(2)]
)
def test_fold_moments_are_those_of_their_rows(cv):
    X, y, weights = sample(3000, 6)
    X[:, 1] = np.arange(3000) // 1000 * 0.1
    data = Dataset.from_input(X, y, weights)
    folds = make_folds(cv, data)
    moments = folds.moments(data)
    assert_moments(moments.total, X, y, weights)
    for split, *parts in zip(folds.splits(data), moments.train, moments.test, strict=True):
        for rows, part in zip(split, parts, strict=True):
            assert_moments(part, X[rows], y[rows], weights[rows])


def test_integer_cv_gives_the_shuffled_folds_of_scikit_learn():
    data = Dataset.from_input(*sample(23, 2)[:2])
    expected = KFold(5, shuffle=True, random_state=3).split(data.y)
    for ours, theirs in zip(make_folds(5, data, 3).splits(data), expected, strict=True):
        assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("tail", [(), (3,)])
def test_centred_products_match_numpy(cpu_level, container, tail):
    X, _, _ = sample(2100, 270, 0.2)
    rng = np.random.default_rng(1)
    coefs, values = rng.normal(size=(270, *tail)), rng.normal(size=(2100, *tail))
    design = Design.from_input(CONTAINERS[container](X)).centred(X.mean(axis=0))
    assert_allclose(design.dot(coefs), (X - X.mean(axis=0)) @ coefs, atol=1e-12)
    assert_allclose(design.tdot(values), (X - X.mean(axis=0)).T @ values, atol=1e-12)


@pytest.mark.parametrize("index_type", ["i4", "i8"])
def test_the_sparse_normal_product(cpu_level, index_type):
    generator = np.random.default_rng(0)
    X = sp.csr_array(generator.normal(size=(90, 30)) * (generator.random((90, 30)) < 0.1))
    shift, weights, x = generator.normal(size=30), generator.random(90), generator.normal(size=30)
    parts = X.data, X.indices.astype(index_type), X.indptr.astype(index_type)
    found = _kernels.products.multiply_normal(*parts, shift, weights, x, 4, 2)
    Z = X.toarray() - shift
    assert_allclose(found, Z.T @ (weights * (Z @ x)))
