"""The data that the benchmarks run on."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp


def respond(X, rng, n_active=20):
    """A response from a few of the columns, with noise a third of the signal's spread."""
    coef = np.zeros(X.shape[1])
    active = rng.choice(X.shape[1], min(n_active, max(X.shape[1] // 4, 1)), replace=False)
    coef[active] = rng.normal(size=len(active))
    signal = X @ coef
    return signal + signal.std() / 3 * rng.normal(size=len(signal))


@lru_cache(maxsize=2)
def regression(n, p, rho=0.5, order="C", dtype="float64", seed=0):
    """Gaussian columns with AR(1) correlation `rho`, and a response."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(p, n))
    for j in range(1, p):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    X = np.asarray(X.T, dtype=dtype, order=order)
    return X, respond(X, rng)


@lru_cache(maxsize=1)
def sparse_regression(n, p, density, seed=0):
    """A CSC matrix of Gaussian entries, and a response."""
    rng = np.random.default_rng(seed)
    X = sp.random_array((n, p), density=density, format="csc", rng=rng, data_sampler=rng.normal)
    return X, respond(X, rng, n_active=100)


def reference(name):
    """The path of a reference data set; the row is skipped without them."""
    if "STEADFIT_DATA" not in os.environ:
        pytest.skip("set STEADFIT_DATA to the folder of reference data sets")
    return Path(os.environ["STEADFIT_DATA"]) / name
