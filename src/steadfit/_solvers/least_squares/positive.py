"""Least squares and ridge with non-negative coefficients, by the lasso's active-set solver."""

import numpy as np

from steadfit._data.dataset import Dataset, Source
from steadfit._solvers.lasso import Settings, solve_once
from steadfit._solvers.lasso.columns import standardise
from steadfit._solvers.least_squares.solution import Solution


def solve_positive(data: Source, fit_intercept: bool, alphas: np.ndarray) -> Solution:
    """Minimise RSS + α‖β‖² over β ≥ 0, with one alpha for each target."""
    settings = Settings(l1_ratio=0.0, fit_intercept=fit_intercept, lower=0.0)
    rows = data if isinstance(data, Dataset) else data.moments("auto")
    design, weight = standardise(rows, fit_intercept), rows.weight
    fits = [solve_once(design, alpha / weight, settings, None, k) for k, alpha in enumerate(alphas)]
    return Solution(
        np.column_stack([fit.coef for fit in fits]),
        np.array([fit.intercept for fit in fits]),
        design.moments,
        n_iter=max(fit.n_iter for fit in fits),
        converged=all(fit.converged for fit in fits),
        optimality=max(fit.dual_gap for fit in fits),
    )
