"""Each NMF kernel against a few lines of NumPy, at every CPU level."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.special import kl_div

from steadfit import _kernels
from steadfit._solvers.nmf import noise
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.objective import extrapolate

pytestmark = pytest.mark.usefixtures("cpu_level")

CONTAINERS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype("f4"),
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "csr": sp.csr_array,
    "csc": sp.csc_array,
}


def problem(n_rows=70, n_columns=530, rank=7):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 9, (n_rows, n_columns)).clip(0) / 4
    return X, rng.random((n_rows, rank)) / 2, rng.random((n_columns, rank))


def residual_case(name):
    model = noise.residual_noise(name, 0.5, 1.0)
    return model, lambda X, P: (model.loss.value(X - P), model.loss.weight(X - P))


def mixture_terms(X, P):
    u, odds = (
        np.hypot(1, (X - P) / 0.5),
        np.array([2, 0.1, 0.3])[np.minimum(X // 0.6, 2).astype(int)],
    )
    density = np.exp(noise.INLIER_SHAPE * (1 - u))
    return np.log((1 + odds) / (density + odds)), density / (density + odds) / u


NOISES = {
    **{name: residual_case(name) for name in ("huber", "truncated_cauchy", "welsch")},
    "mixture": (noise.mixture(0.5, np.array([2, 0.1, 0.3]), 0.6, 0, np.inf), mixture_terms),
    "kl": (noise.divergence(1), lambda X, P: (kl_div(X, P), 1 / P)),
    "beta": (noise.divergence(0.5), lambda X, P: (2 * (P**0.5 + X / P**0.5) - 4 * X**0.5, P**-1.5)),
}


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("order", "CF")
def test_tiles_weigh_each_entry(name, order):
    (model, terms), (X, W, H) = NOISES[name], problem()
    given = np.random.default_rng(1).random(X.shape)
    values, Q = terms(X, P := W @ H.T)
    holes = np.where(given < 0.1, np.nan, X).copy(order)
    matrix = Matrix.of(holes, 1.0, True, given)
    values, Q = values * given * (given >= 0.1), Q * given * (given >= 0.1)
    gradient, grams, losses = matrix.accumulate(model, "gram", W, H)
    assert_allclose(gradient, (Q * (X - P)) @ H, atol=1e-10)
    assert_allclose(np.triu(grams), np.triu(np.einsum("ij,ja,jb->iab", Q, H, H)), atol=1e-10)
    assert_allclose(losses, values.sum(axis=1))
    above, below, losses = matrix.T.accumulate(model, "ratio", H, W)
    assert_allclose([above, below], [(Q * X).T @ W, (Q * P).T @ W])
    assert_allclose(losses, values.sum(axis=0))


@pytest.mark.parametrize("top", [np.inf, 0.25])
def test_the_mixture_pulls_rejected_entries_towards_its_centre_and_ceiling(top):
    X, W, H = problem()
    model = replace(noise.mixture(0.5, np.array([0.3]), 1.0, 0.7, 2.0), top=top)

    def values(P):
        inlier = np.exp(noise.INLIER_SHAPE * (1 - np.hypot(1, (X - P) / 0.5)))
        over = np.maximum(P - top - 1, 0) * (top > X)
        return -np.log((inlier + 0.3 / (1 + ((P - 0.7) / 2) ** 2) / (1 + over**2) ** 8) / 1.3)

    matrix, P = Matrix.of(X, 1.0), W @ H.T
    slopes = (values(P - 1e-6) - values(P + 1e-6)) / 2e-6 / model.value_scale
    gradient, _, losses = matrix.accumulate(model, "gradient", W, H)
    assert_allclose(losses, values(P).sum(axis=1))
    assert_allclose(gradient, slopes @ H, atol=1e-7)
    assert_allclose(np.subtract(*matrix.accumulate(model, "ratio", W, H)[:2]), gradient, atol=1e-10)


@pytest.mark.parametrize("name", noise.BOUNDED)
def test_a_bounded_loss_pulls_predictions_towards_its_ceiling(name):
    (X, W, H), model = problem(), replace(noise.residual_noise(name, 0.5, 1.0), top=0.5)

    def values(P):
        over = np.maximum(P - 1, 0) * (X < 0.5)
        return model.loss.value(X - P) / model.value_scale + np.log1p(over**2) / 4

    matrix, P = Matrix.of(X, 1.0), W @ H.T
    gradient, _, losses = matrix.accumulate(model, "gradient", W, H)
    assert_allclose(losses / model.value_scale, values(P).sum(axis=1))
    assert_allclose(gradient, (values(P - 1e-7) - values(P + 1e-7)) / 2e-7 @ H, atol=1e-6)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(70, 530, 7), (1, 1, 1), (1100, 3, 2), (5, 2100, 21)])
def test_every_container_and_shape(container, shape):
    X, W, H = problem(*shape)
    matrix = Matrix.of(CONTAINERS[container](4 * X), 4.0)
    for side, array, factor, other in ((matrix, X, W, H), (matrix.T, X.T, H, W)):
        R = array - factor @ other.T
        assert_allclose(side @ other, array @ other)
        assert_allclose(side.row_squares, (array**2).sum(axis=1))
        gradient = side.accumulate(noise.SQUARED, "gradient", factor, other)[0]
        assert_allclose(gradient, R @ other, atol=1e-10)


@pytest.mark.parametrize("container", ["csr", "csc"])
def test_stored_entries_of_a_range_of_rows(container):
    X, W, H = problem(40, 900)
    matrix, X, W = Matrix.of(CONTAINERS[container](X), 1.0), X[9:30], W[9:30]
    sums, grams, losses = matrix.accumulate_stored(
        W, H, first_row=9, with_grams=True, with_losses=True
    )
    P = W @ H.T
    assert_allclose(sums, (X / P) @ H)
    assert_allclose(grams, np.triu(np.einsum("ij,ja,jb->iab", X / P**2, H, H)))
    assert_allclose(losses, (kl_div(X, P) - P).sum(axis=1))


@pytest.mark.parametrize("container", ["C", "csc"])
def test_folds_hide_entries(container):
    X, _, H = problem()
    parts = Matrix.of(CONTAINERS[container](X), 1.0).without_folds(3, np.random.default_rng(0))
    hidden = np.isnan([part.to_array() for part in parts])
    assert_array_equal(hidden.sum(axis=0), 1)
    assert abs(hidden.mean(axis=2) - 1 / 3).max() < 0.1
    assert_allclose(parts[1] @ H, (X * ~hidden[1]) @ H)
    assert_array_equal(np.isnan(parts[1].take(np.array([4, 2])).to_array()), hidden[1, [4, 2]])


@pytest.mark.parametrize("name", NOISES)
def test_newton_uses_second_derivatives(name):
    (model, terms), (X, W, H) = NOISES[name], problem()
    P, step, floored = W @ H.T, 1e-7, (X > 0) | (name not in ("kl", "beta"))
    before, after = (terms(X, P + h)[1] * (X - P - h) for h in (-step, step))
    Q = np.maximum((before - after) / (2 * step), 0.01 * terms(X, P)[1] * floored)
    grams = Matrix.of(X, 1.0).accumulate(model, "newton", W, H)[1]
    assert_allclose(np.triu(grams), np.triu(np.einsum("ij,ja,jb->iab", Q, H, H)), rtol=1e-4)


def test_sweeps_are_coordinate_descent():
    X, W, H = problem()
    gram, softness, expected = H.T @ H, np.linspace(1, 2, len(X)), W.copy()
    for j in [*range(2, 7)] * 3:
        slope = expected @ gram[j] - X @ H[:, j] + softness * (3 + 5 * expected[:, j])
        expected[:, j] = np.maximum(expected[:, j] - slope / (gram[j, j] + 5 * softness), 0)
    shared, own = X @ H, X @ H
    _kernels.nmf_steps.sweep(shared, gram, W, softness, (3, 5, 2), 3, 2)
    _kernels.nmf_steps.solve(
        own, np.tile(gram, (len(X), 1, 1)), W, softness, (3, 5, 2), 3, False, 2
    )
    assert_allclose([shared, own], [expected, expected], atol=1e-12)


@pytest.mark.parametrize("n_columns", [30, 6])
def test_exact_solve_is_nnls_even_when_singular(n_columns):
    X, W, H = problem(50, n_columns, 12)
    H[:, 3], H[:, 5] = H[:, 0], 0
    found = X @ H
    _kernels.nmf_steps.solve(found, (H.T @ H)[None], W, np.ones(50), (0, 0, 0), 0, True, 2)
    assert found.min() >= 0
    assert_allclose(np.linalg.norm(X - found @ H.T, axis=1), [nnls(H, x)[1] for x in X], atol=1e-6)


def test_elementwise_steps():
    new, old, start = np.random.default_rng(0).random((3, 3001, 7))
    steps, change = _kernels.nmf_steps, 0.8 * (new - old)
    assert_allclose(extrapolate(new, old, 0.8, False), (new + change).clip(0), atol=1e-15)
    bent = np.where(change > 0, new + change, new**2 / (new - change))
    assert_allclose(extrapolate(new, old, 0.8, True), bent)
    expected = start * np.sqrt(new / (old + 1 + 2 * start))
    steps.multiply(new, old, start, np.ones(3001), (1, 2, 0), 0.5, 0, 0, 2)
    assert_allclose(new, expected)


def test_kernels_refuse_mismatched_shapes():
    X, W, H = problem()
    index = np.array([len(W)])
    with pytest.raises(ValueError, match="differ in shape"):
        Matrix.of(X, 1.0).accumulate(noise.SQUARED, "loss", W, H, first_row=1)
    with pytest.raises(ValueError, match="differ in shape"):
        Matrix.of(sp.csr_array(X), 1.0) @ W
    with pytest.raises(ValueError, match="differ in shape"):
        _kernels.nmf_steps.sweep(W, H.T @ H, H, np.ones(len(W)), (0, 0, 0), 1, 1)
    with pytest.raises(IndexError):
        _kernels.nmf_entries.predict(W, H, index, index)
