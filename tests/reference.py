"""Independent answers, and small data sets that several test modules share."""

import json
from fractions import Fraction

import numpy as np

rng = np.random.default_rng


def base(n=60):
    generator = rng(0)
    X = generator.normal(size=(n, 3))
    return X, X @ [1, -2, 3] + 5 + 0.1 * generator.normal(size=n)


def parameters(model):
    return np.r_[model.intercept_, model.coef_]


def exact_ridge(X, y, alpha=0, weights=None):
    """[intercept, slopes], by rational arithmetic on the stored floats."""
    exact = np.vectorize(Fraction, otypes=[object])
    table = exact(np.c_[np.ones(len(X)), X, y])
    weighted = table if weights is None else table * exact(weights * 1.0)[:, None]
    system = weighted[:, :-1].T @ table
    for j in range(len(system)):
        system[j, j] += Fraction(alpha) * (j > 0)
    for j in range(len(system)):
        system[j] /= system[j, j]
        others = np.arange(len(system)) != j
        system[others] -= np.outer(system[others, j], system[j])
    return system[:, -1].astype(float)


def svd_ridge(X, y, alpha=0, weights=None, fit_intercept=True):
    """[intercept, slopes] of minimum norm, by NumPy's least squares."""
    weights = np.ones(len(X)) if weights is None else weights
    x_mean, y_mean = (np.average(a, axis=0, weights=weights) * fit_intercept for a in (X, y))
    roots, p = np.sqrt(weights), X.shape[1]
    stack = np.r_[roots[:, None] * (X - x_mean), np.sqrt(alpha) * np.eye(p)]
    coef = np.linalg.lstsq(stack, np.r_[roots * (y - y_mean), np.zeros(p)], rcond=1e-11)[0]
    return np.r_[y_mean - x_mean @ coef, coef]


def expected(data_dir, folder):
    return json.loads((data_dir / folder / "expected.json").read_text())


def prostate(data_dir):
    """X and y for training, then for testing, standardised as in Hastie et al."""
    table = np.loadtxt(data_dir / "prostate" / "prostate.csv", delimiter=",", skiprows=1)
    X, y, train = table[:, :8], table[:, 8], table[:, 9] == 1
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    return X[train], y[train], X[~train], y[~train]
