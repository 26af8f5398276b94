"""Our default fit is timed, and then each peer until it reaches the same loss."""

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.cases import reference
from benchmarks.nmf_accuracy import salt_and_pepper
from benchmarks.peers.nmf import numpy_updates, scikit_learn, time_to_reach
from steadfit import NMF

PATIENCE = 1.5  # a peer is stopped at this many times the target ratio


def load(name):
    path = reference(f"nmf/{name}.npz")
    return sp.load_npz(path).astype(float).log1p() if name == "pbmc" else np.load(path)["X"] * 1.0


def noisy_faces():
    return salt_and_pepper(load("orl32"), 20, np.random.default_rng(0))


def run(race, X, model, name, peer, loss):
    goal = loss(race.ours(lambda: model.fit_transform(X)), model.components_)
    with race.optional(name):
        seconds, reached = time_to_reach(*peer, loss, goal, PATIENCE * race.target * race.seconds)
    race.record(name if reached <= goal else f"{name} over", seconds)
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    memory = race.peak_memory(lambda: model.fit(X)) / size
    race.accuracy = f"{goal:.4g}, peer {reached:.4g}; memory {memory:.2f} X"


@pytest.mark.parametrize(
    ("name", "rank", "target"), [("orl", 40, 5), ("jasper", 10, 5), ("pbmc", 20, 3)]
)
def test_squared(race, name, rank, target):
    X = load(name)
    squares = (X.power(2) if sp.issparse(X) else X**2).sum()

    def error(W, H):
        return np.sqrt(1 + np.vdot(W, W @ (H @ H.T) - 2 * (X @ H.T)) / squares)

    race.describe("`NMF`, squared", f"{name}, rank {rank}", target)
    run(race, X, NMF(rank), "scikit-learn", scikit_learn(X, rank), error)


def test_kl(race):
    X = load("pbmc").tocsr()[::3]
    entries = X.tocoo()

    def divergence(W, H):
        predicted = np.einsum("ij,ij->i", W[entries.row], H.T[entries.col])
        logs = np.log(entries.data / np.maximum(predicted, 1e-30))
        return (entries.data @ (logs - 1) + W.sum(axis=0) @ H.sum(axis=1)) / entries.nnz

    race.describe("`NMF`, KL", "a third of pbmc, rank 10", target=3)
    peer = scikit_learn(X, 10, solver="mu", beta_loss=1)
    run(race, X, NMF(10, loss="kl"), "scikit-learn", peer, divergence)


def test_robust(race):
    X = noisy_faces()

    def loss(W, H):
        return np.log1p(((X - W @ H) / 20) ** 2).mean()

    race.describe("`NMF`, Cauchy", "orl32, 20% salt and pepper, rank 40", target=20)
    run(race, X, NMF(40, loss="cauchy", sigma=20), "NumPy updates", numpy_updates(X, 40, 20), loss)


@pytest.mark.parametrize(("loss", "sigma"), [("cauchy", 20), ("squared", None)])
def test_multiplicative_update(race, loss, sigma):
    X, count = noisy_faces(), 200
    start, step = numpy_updates(X, 40, sigma)
    W, H = start()
    model = NMF(40, loss=loss, sigma=sigma, solver="mu", init="custom", max_iter=count, tol=0)
    race.describe(f'`NMF`, {count} `"mu"` iterations', f"orl32, {loss}, rank 40", target=2)
    race.ours(lambda: model.fit(X, W=W, H=H))
    expected = race.peer("NumPy", lambda: step(W, H, count))[1]
    race.accuracy = f"difference {abs(model.components_ - expected).max() / expected.max():.0e}"
