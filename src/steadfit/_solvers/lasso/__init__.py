"""The lasso and the elastic net: single solves here, paths through `Problem`."""

from typing import NamedTuple

import numpy as np

from steadfit._data.dataset import Source
from steadfit._data.moments import Moments
from steadfit._solvers.lasso.columns import Standardised, from_gram, standardise
from steadfit._solvers.lasso.problem import Problem, Settings

__all__ = ["Settings", "Solution", "solve_elastic_net", "solve_once", "solve_quadratic"]


class Solution(NamedTuple):
    coef: np.ndarray
    intercept: float
    dual_gap: float
    n_iter: int
    converged: bool


def solve_elastic_net(
    data: Source | Moments,
    alpha: float,
    settings: Settings,
    start: np.ndarray | None = None,
    target: int = 0,
) -> Solution:
    """Minimise RSS / (2 Σw) + alpha Σ f_j (ρ |b_j| + (1 − ρ) b_j² / 2) within the bounds."""
    return solve_once(standardise(data, settings.fit_intercept), alpha, settings, start, target)


def solve_quadratic(
    gram: np.ndarray,
    linear: np.ndarray,
    alpha: float,
    settings: Settings,
    start: np.ndarray | None = None,
) -> Solution:
    """Minimise b' gram b / 2 − linear' b plus the same penalty, for a positive semidefinite `gram`.

    There is no intercept: make it a column with a penalty factor of 0.
    """
    p, diagonal = len(linear), gram.diagonal()
    bordered = np.empty((p + 1, p + 1))
    bordered[:p, :p], bordered[:p, p], bordered[p, :p] = gram, linear, linear
    # In place of y'y, which only sets the scale of the tolerances: the most one column explains.
    bordered[p, p] = np.max(linear**2 / np.where(diagonal > 0, diagonal, np.inf))
    return solve_once(from_gram(bordered, p), alpha, settings, start, 0)


def solve_once(
    design: Standardised, alpha: float, settings: Settings, start: np.ndarray | None, target: int
) -> Solution:
    """The same, on columns that are already prepared."""
    found = Problem(design, settings, target, start).solve(np.array([alpha], dtype=np.float64))
    intercept, gap = float(found.intercepts[0]), float(found.dual_gaps[0])
    return Solution(found.coefs[0], intercept, gap, int(found.n_iter[0]), found.converged)
