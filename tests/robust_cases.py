"""Contaminated data, and independent checks of a robust fit."""

import numpy as np
import scipy.sparse as sp
from reference import base, expected, rng
from scipy.optimize import linprog

from steadfit.losses import LOSSES

REDESCENDING = ["cauchy", "truncated_cauchy", "welsch", "bisquare"]
BOUNDED = REDESCENDING[1:]
SMOOTH = ["squared", "huber", "hypersurface", *REDESCENDING]


def shifted_base():
    X, y = base()
    y[:6] += 50
    return X, y


def published(data_dir, name):
    """X, y and the results of R for one of the classical data sets."""
    table = np.loadtxt(data_dir / "robust" / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1], expected(data_dir, "robust")[name]


def contaminated(n, p, share=0.1, seed=0, n_active=None):
    """X, y and the true slopes. The intercept is 2, the noise 0.5, and the first rows are bad."""
    generator = rng(seed)
    X = generator.normal(size=(n, p))
    coef = (
        generator.choice([-1, 1], p) * generator.uniform(1, 2, p) * (np.arange(p) < (n_active or p))
    )
    y = 2 + X @ coef + 0.5 * generator.normal(size=n)
    y[: int(share * n)] += generator.uniform(15, 40, int(share * n))
    return X, y, coef


def fitted_loss(model):
    widths = [width for width in (model.sigma_, model.cutoff_) if width is not None]
    return LOSSES[model.loss](*widths)


def violation(model, X, y, weights=None, alpha=None):
    """How far a fit with a smooth loss is from its optimality conditions, over its scale."""
    alpha = model.alpha if alpha is None else alpha
    residuals = y - model.predict(X)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    psi = shares * residuals * fitted_loss(model).weight(residuals)
    pull = X.T @ psi - alpha * (1 - model.l1_ratio) * model.coef_
    l1 = alpha * model.l1_ratio
    excess = np.where(model.coef_ != 0, abs(pull - l1 * np.sign(model.coef_)), abs(pull) - l1)
    return max(excess.max(), abs(psi.sum()) * model.fit_intercept) / model.scale_


def absolute_objective(model, X, y, weights=None):
    ratio, coef = model.l1_ratio, model.coef_
    penalty = model.alpha * (ratio * abs(coef).sum() + (1 - ratio) * coef @ coef / 2)
    return np.average(abs(y - model.predict(X)), weights=weights) + penalty


def least_absolute_objective(X, y, weights=None, alpha=0.0, fit_intercept=True):
    """The minimum of mean|r| + alpha·‖β‖₁, by HiGHS."""
    n, p = X.shape
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    columns = sp.hstack([sp.csr_array(X), np.full((n, 1), float(fit_intercept)), sp.eye(n)])
    costs = np.r_[np.full(p, alpha), 0, shares]
    return linprog(np.r_[costs, costs], A_eq=sp.hstack([columns, -columns]), b_eq=y).fun
