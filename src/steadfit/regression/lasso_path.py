"""The lasso and the elastic net along a grid of penalties."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._progress import progress
from steadfit._solvers.lasso.columns import standardise
from steadfit._solvers.lasso.problem import DEFAULT_MAX_ITER, DEFAULT_TOL, Problem, Solutions
from steadfit.regression._base import read_data, require_weight
from steadfit.regression._lasso_arguments import (
    check_eps,
    check_settings,
    default_grid,
    falling_grid,
    warn_unconverged,
)

__all__ = ["LassoPath", "lasso_path"]


@dataclass(frozen=True, eq=False)
class LassoPath:
    """The solutions along a path. It unpacks as ``alphas, coefs, dual_gaps``.

    With several targets, every array but `alphas` has a first axis for them.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        In decreasing order.
    coefs : ndarray of shape (n_features, n_alphas)
    intercepts, dual_gaps, n_iter : ndarray of shape (n_alphas,)
    feature_names : ndarray or None
        The column names, if X had any.
    """

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    dual_gaps: np.ndarray
    n_iter: np.ndarray
    feature_names: np.ndarray | None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.alphas, self.coefs, self.dual_gaps))


def lasso_path(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    eps: float | None = None,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    standardize: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    verbose: bool = False,
) -> LassoPath:
    """Solve `ElasticNet`'s problem at each of a grid of alphas.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Several targets are fitted apart, on one grid.
    alphas : int or array-like, default=100
        The values, or their number. A default grid is evenly spaced in the logarithm, and starts
        at the smallest alpha that makes every penalised coefficient zero.
    l1_ratio : float, default=1.0
        The share of L1 in the penalty.
    fit_intercept : bool, default=True
    eps : float, optional
        The end of a default grid over its start: 1e-3, or 1e-2 with more columns than rows.
    sample_weight : array-like of shape (n_samples,), optional
    penalty_factor, positive, bounds, standardize, tol, max_iter
        As for `ElasticNet`. The limits apply to each alpha.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    LassoPath
    """
    given = locals()
    data = read_data(X, y, sample_weight)
    require_weight(data)
    settings = check_settings(data, l1_ratio, given)
    grid, eps = falling_grid(alphas), check_eps(eps, data.sample_size, data.n_features)
    design = standardise(data, settings.fit_intercept, many_solves=True)
    problems = [Problem(design, settings, target) for target in range(data.n_targets)]
    if isinstance(grid, int):
        grid = default_grid(problems, grid, eps)
    paths = [_solve_with_bar(each, grid) if verbose else each.solve(grid) for each in problems]
    found = paths[0] if data.flat else _combine(np.stack, paths)
    if not found.converged:
        warn_unconverged(settings, stacklevel=2)
    coefs = found.coefs.swapaxes(-1, -2)
    return LassoPath(grid, coefs, found.intercepts, found.dual_gaps, found.n_iter, data.names)


def _combine(join: Callable[[Any], np.ndarray], parts: list[Solutions]) -> Solutions:
    coefs, intercepts, gaps, n_iter, converged = zip(*parts, strict=True)
    return Solutions(join(coefs), join(intercepts), join(gaps), join(n_iter), all(converged))


def _solve_with_bar(problem: Problem, alphas: np.ndarray) -> Solutions:
    steps = []
    with progress(True, len(alphas), "alpha") as tick:
        for alpha in alphas[:, None]:
            steps.append(problem.solve(alpha))
            tick()
    return _combine(np.concatenate, steps)
