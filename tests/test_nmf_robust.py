"""What the robust losses recover, and what they must not break."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from steadfit import NMF

BOUNDED = ["truncated_cauchy", "welsch", "bisquare", "adaptive"]
ENTRYWISE = ["absolute", "huber", "hypersurface", "cauchy", *BOUNDED]


def planted(rng, n=120, m=80, rank=4):
    return rng.random((n, rank)) @ rng.random((rank, m))


def error(model, X, clean):
    restored = model.inverse_transform(model.fit_transform(X))
    return np.linalg.norm(restored - clean) / np.linalg.norm(clean)


@pytest.mark.parametrize("loss", ENTRYWISE)
@pytest.mark.parametrize("largest", [10, 1e9])
def test_a_planted_matrix_is_recovered_under_gross_errors(loss, largest):
    rng = np.random.default_rng(0)
    V = planted(rng)
    X = np.where(rng.random(V.shape) < 0.1, rng.uniform(0, largest, V.shape), V)
    assert error(NMF(4, loss=loss), X, V) < 5e-3


@pytest.mark.parametrize("loss", ENTRYWISE)
def test_one_corrupt_cell_takes_no_component(loss):
    X = planted(np.random.default_rng(0), 30, 12, 3)
    X[0, 0] = 1000
    model = NMF(3, loss=loss)
    assert (model.fit_transform(X) @ model.components_)[0, 0] == pytest.approx(0.8381262, abs=1e-3)


@pytest.mark.parametrize("axis", ["samples", "features"])
@pytest.mark.parametrize("largest", [3, 10])
def test_l21_recovers_the_good_samples(axis, largest):
    rng = np.random.default_rng(0)
    X = planted(rng)
    X[:12] = rng.uniform(0, largest, (12, 80))
    turn = np.transpose if axis == "features" else np.asarray
    model = NMF(4, loss="l21", l21_axis=axis)
    restored = turn(model.fit_transform(turn(X)) @ model.components_)
    assert np.linalg.norm((restored - X)[12:]) < 0.01 * np.linalg.norm(X[12:])


def zero_heavy(name):
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.2, size=(150, 5)) @ rng.gamma(0.2, size=(5, 100))
    if name == "digits":
        return load_digits().data[:300]
    return rng.poisson(rates) > 0 if name == "binary" else rng.poisson(10 * rates)


@pytest.mark.parametrize("loss", [*ENTRYWISE, "l21"])
@pytest.mark.parametrize("name", ["digits", "counts", "binary"])
def test_true_zeros_do_not_collapse_the_fit(loss, name):
    X = zero_heavy(name) * 1.0
    assert error(NMF(5, loss=loss), X, X) < 1.2 * error(NMF(5), X, X)


@pytest.mark.parametrize("loss", BOUNDED)
def test_a_minority_of_unusual_rows_is_signal(loss):
    rng = np.random.default_rng(0)
    V = (np.eye(3)[np.arange(100) // 45] * [1, 1, 20]) @ rng.uniform(1, 5, (3, 40))
    assert error(NMF(3, loss=loss), V + rng.uniform(0, 0.1, V.shape), V + 0.05) < 0.01


def spiked():
    rng = np.random.default_rng(0)
    V, spikes = planted(rng) + 0.1, rng.random((120, 80)) < 0.05
    return V + rng.uniform(-0.02, 0.02, V.shape) + spikes * rng.uniform(1, 5, V.shape), spikes


@pytest.mark.parametrize("loss", ["cauchy", "truncated_cauchy", "adaptive"])
def test_outliers_are_the_spikes(loss):
    X, spikes = spiked()
    X[0, 0], spikes[0, 0] = np.nan, False
    assert_array_equal(NMF(5, loss=loss).fit(X).outliers(X).toarray() > 0, spikes)


def test_huber_gives_the_error_matrix_of_the_l1_regularised_model():
    X, _ = spiked()
    model = NMF(4, loss="huber", sigma=0.05, tol=1e-8)
    R, E = X - model.fit_transform(X) @ model.components_, model.outliers(X).toarray()
    assert_allclose(E, R - R.clip(-0.05, 0.05), atol=1e-12)
    assert model.loss_curve_[-1] == pytest.approx(((R - E) ** 2).sum() + 0.1 * abs(E).sum())


@pytest.mark.parametrize("loss", ["squared", "kl", "l21", "cauchy"])
@pytest.mark.parametrize("sparse", [False, True])
def test_no_temporary_is_the_size_of_the_dense_matrix(loss, sparse):
    X = sp.random_array((2000, 1000), density=0.05, format="csr", rng=0)
    X = X if sparse else X.toarray()
    tracemalloc.start()
    NMF(3, loss=loss, tol=0, max_iter=2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 8 * 2000 * 1000


@pytest.mark.parametrize(
    ("loss", "share", "bound"), [("adaptive", 0.6, 0.131), ("truncated_cauchy", 0.3, 0.118)]
)
def test_faces_under_salt_and_pepper(data_dir, loss, share, bound):
    faces, rng = np.load(data_dir / "nmf/orl32.npz")["X"] * 1.0, np.random.default_rng(0)
    X = np.where(rng.random(faces.shape) < share, 235 * rng.integers(2, size=faces.shape), faces)
    assert error(NMF(40, loss=loss), X, faces) < bound


@pytest.mark.parametrize(
    ("loss", "share", "seed"), [("adaptive", 0.3, 3), ("welsch", 0, 3), ("bisquare", 0.05, 4)]
)
def test_no_component_runs_away_on_a_block_of_rejected_entries(data_dir, loss, share, seed):
    faces, rng = np.load(data_dir / "nmf/orl32.npz")["X"] * 1.0, np.random.default_rng(seed)
    X = np.where(rng.random(faces.shape) < share, 235 * rng.integers(2, size=faces.shape), faces)
    model = NMF(40, loss=loss, random_state=seed)
    assert model.inverse_transform(model.fit_transform(X)).max() < 1.5 * 235


def test_the_adaptive_loss_restores_values_above_saturation():
    V = planted(np.random.default_rng(0))
    assert error(NMF(4, loss="adaptive"), np.minimum(V, np.quantile(V, 0.9)), V) < 5e-3


@pytest.mark.parametrize("loss", ["adaptive", "truncated_cauchy"])
def test_spectra_with_corrupted_bands(data_dir, loss):
    spectra, rng = np.load(data_dir / "nmf/samson.npz")["X"][::9] * 1.0, np.random.default_rng(0)
    hit = (rng.random(spectra.shape) < 0.4) & (np.arange(156) % 5 == 0)
    X = np.where(hit, rng.uniform(0, 1402, hit.shape), spectra)
    assert error(NMF(3, loss=loss), X, spectra) < 1.3 * error(NMF(3), spectra, spectra)
