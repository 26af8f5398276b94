import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import base, rng
from threadpoolctl import threadpool_limits

from steadfit import LinearRegression, gram_schmidt


def conditioned(n, p, condition):
    left, right = (np.linalg.qr(rng(size).normal(size=(size, p)))[0] for size in (n, p))
    return left * np.geomspace(1, 1 / condition, p) @ right


def assert_factors(result, X):
    assert_allclose(result.q.T @ result.q, np.eye(result.rank), atol=1e-13)
    sizes = abs(X).max(axis=0) + 1e-300
    assert_allclose(result.q @ (result.r / sizes), X / sizes, atol=1e-13)
    assert not np.tril(result.r[:, result.independent], -1).any()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_matches_the_textbook_loop(cpu_level, dtype):
    X = rng(0).normal(size=(300, 70)).astype(dtype)
    q = X.astype("f8")
    for j in range(70):
        q[:, j] /= np.linalg.norm(q[:, j])
        q[:, j + 1 :] -= np.outer(q[:, j], q[:, j] @ q[:, j + 1 :])
    assert_allclose(gram_schmidt(X).q, q, atol=1e-14)


@pytest.mark.parametrize("condition", [1, 90, 1e4, 1e10])
@pytest.mark.parametrize("shape", [(5, 5), (200, 37), (9000, 100)])
def test_orthonormal_at_any_condition_number(cpu_level, shape, condition):
    X = conditioned(*shape, condition)
    result = gram_schmidt(X)
    assert result.rank == shape[1]
    assert_factors(result, X)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
def test_dependent_columns_are_dropped_in_order_whatever_their_units(container):
    a, b, c = rng(0).normal(size=(3, 500))
    near = a + 1e-6 * b
    X = np.c_[0 * a, a, 3 * a, near, near - a, c, c - a] * [1, 1e-170, 1, 1e170, 1, 1e-9, 1]
    result = gram_schmidt(container(X))
    assert_array_equal(result.independent, [1, 3, 5])
    assert_allclose(result.q.T @ result.q, np.eye(3), atol=1e-14)
    assert_allclose(result.q @ result.r[:, 6], X[:, 6], atol=1e-13)


@pytest.mark.parametrize("X", [rng(0).normal(size=(40, 90)), np.zeros((3, 2)), np.ones((1, 3))])
def test_wide_and_degenerate(X):
    result = gram_schmidt(X)
    assert result.rank == np.linalg.matrix_rank(X)
    assert_factors(result, X)


def test_threads_do_not_change_a_bit():
    X = conditioned(20_000, 40, 1e6)
    with threadpool_limits(1):
        serial = gram_schmidt(X)
    assert_array_equal(gram_schmidt(X).q, serial.q)


def test_the_last_coefficient_comes_from_the_last_residual():
    X, y = base()
    result = gram_schmidt(np.c_[np.ones(60), X])
    z = result.q[:, -1] * result.r[-1, -1]
    assert y @ z / (z @ z) == pytest.approx(LinearRegression().fit(X, y).coef_[-1], rel=1e-13)


def test_nan_is_located():
    X, _ = base()
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* column 2, row 7"):
        gram_schmidt(X)
