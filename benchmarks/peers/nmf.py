"""Peers for NMF. Each is a `step(W, H, n)` that makes n iterations, raced to a given loss."""

import time
import warnings

import numpy as np
from sklearn.decomposition import non_negative_factorization


def time_to_reach(start, step, loss, goal, limit):
    """Seconds until `loss(W, H)` is at most `goal`, or until `limit` is passed; and that loss.

    Measuring the loss is not timed, nor is the last run of steps, which favours the peer.
    """
    began = time.perf_counter()
    W, H = start()
    seconds, done = time.perf_counter() - began, 0
    while True:
        count, began = max(done // 8, 5), time.perf_counter()
        W, H = step(W, H, count)
        spent, reached = time.perf_counter() - began, loss(W, H)
        if reached <= goal:
            return seconds, reached
        seconds, done = seconds + spent, done + count
        if seconds > limit:
            return seconds, reached


def scikit_learn(X, rank, **arguments):
    """The start and the step of scikit-learn, which must not stop by its own rule."""

    def run(W, H, count, init):
        with warnings.catch_warnings(action="ignore"):
            return non_negative_factorization(
                X, W, H, rank, init=init, max_iter=count, tol=0, random_state=0, **arguments
            )[:2]

    init = "nndsvda" if arguments.get("solver") == "mu" else "nndsvd"
    return lambda: run(None, None, 1, init), lambda W, H, count: run(W, H, count, "custom")


def numpy_updates(X, rank, sigma=None):
    """The start and the step of the papers' multiplicative updates: Cauchy's, or else squared."""

    def start():
        rng, size = np.random.default_rng(0), 2 * np.sqrt(X.mean() / rank)
        return size * rng.random((len(X), rank)), size * rng.random((rank, X.shape[1]))

    def weighted(W, H):
        P = W @ H
        Q = 1 / (1 + ((X - P) / sigma) ** 2)
        return Q * X, Q * P

    def step(W, H, count):
        for _ in range(count):
            if sigma is None:
                W = W * (X @ H.T) / (W @ (H @ H.T) + 1e-12)
                H = H * (W.T @ X) / ((W.T @ W) @ H + 1e-12)
                continue
            above, below = weighted(W, H)
            W = W * (above @ H.T) / (below @ H.T + 1e-12)
            above, below = weighted(W, H)
            H = H * (W.T @ above) / (W.T @ below + 1e-12)
        return W, H

    return start, step
