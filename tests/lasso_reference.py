"""The elastic net's optimality conditions in plain NumPy, and data to try them on."""

import numpy as np
import scipy.sparse as sp


def violation(
    X,
    y,
    coef,
    alpha,
    weights=None,
    *,
    l1_ratio=1.0,
    fit_intercept=True,
    penalty_factor=1.0,
    bounds=(-np.inf, np.inf),
    standardize=False,
):
    """The steepest allowed descent along any coefficient, free of units; 0 at the optimum."""
    table = np.c_[X.toarray() if sp.issparse(X) else X, y].astype(float)
    shares = np.ones(len(y)) if weights is None else weights
    shares = shares / shares.sum()
    if fit_intercept:
        table -= table[shares.argmax()]
        table -= shares @ table
    X, y = table[:, :-1], table[:, -1]
    spread, y_spread = np.sqrt(shares @ X**2), np.sqrt(shares @ y**2) or 1
    unit = spread if standardize else 1
    l1 = alpha * l1_ratio * penalty_factor * unit
    pull = (
        X.T @ (shares * (y - X @ coef)) - alpha * (1 - l1_ratio) * penalty_factor * unit**2 * coef
    )
    lower, upper = bounds
    assert ((lower <= coef) & (coef <= upper)).all()
    up = np.where(coef < upper, pull - np.where(coef >= 0, l1, -l1), 0)
    down = np.where(coef > lower, -pull - np.where(coef <= 0, l1, -l1), 0)
    descent = np.maximum(up, down).clip(0) / np.where(spread > 0, spread, np.inf)
    return descent.max() / (y_spread + abs(coef) @ spread)


def objective(X, y, model, alpha, l1_ratio=1.0):
    penalty = l1_ratio * abs(model.coef_).sum() + (1 - l1_ratio) * model.coef_ @ model.coef_ / 2
    return np.mean((y - model.predict(X)) ** 2) / 2 + alpha * penalty


def correlated(n, p, seed=0, density=1.0, noise=1.0):
    """Columns that share a factor, thinned to `density`, and a response from up to five of them."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * (rng.random((n, p)) < density)
    return X, X[:, :5] @ np.array([3, -2, 1.5, -1, 0.5])[:p] + 2 + noise * rng.normal(size=n)


def large_sparse(seed=0):
    """At a weak penalty its support is too large to factorise."""
    rng = np.random.default_rng(seed)
    X = sp.random_array((4000, 5000), density=0.003, format="csc", rng=rng)
    return X, X[:, :300] @ rng.normal(size=300) + 0.3 * rng.normal(size=4000)
