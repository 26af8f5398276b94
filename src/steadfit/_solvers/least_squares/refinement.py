"""Iterative refinement of a least-squares solution against the original data."""

import numpy as np
from scipy.linalg import lapack

from steadfit import _kernels
from steadfit._data.dataset import Dataset
from steadfit._data.design import count_stripes
from steadfit._data.moments import Moments
from steadfit._data.triangles import EPSILON, power_of_two
from steadfit._solvers.least_squares.factor import Factor
from steadfit._solvers.least_squares.solution import Solution

_MAX_PASSES = 10
_FAR = 1024
"""A column this many spreads from zero is within a factor 2 of its mean: subtracting is exact."""


def refine(data: Dataset, factor: Factor, moments: Moments, fit_intercept: bool) -> Solution:
    """Solve, then correct by inv(R'R) @ gradient until the next correction would be rounding.

    The work is in the table's units, ([X, y] − origin) / scale, which are exact.
    """
    p, kept = data.n_features, factor.independent
    mean, scale = factor.mean, factor.units
    origin = mean * (abs(mean) > _FAR * scale)
    centre = ((moments.origin - origin) + moments.offset) / scale if fit_intercept else mean
    slopes = factor.solve(factor.projections / scale[p:])
    coefs = np.zeros((data.n_targets, 1 + p))
    coefs[:, 0], coefs[:, 1:][:, kept] = centre[p:] - centre[kept] @ slopes, slopes.T

    condition = 1 / lapack.dtrcon(factor.triangle)[0] if len(kept) else 1.0
    contraction = min(1.0, 1e3 * EPSILON * condition**2)
    # Compensated sums cost a pass over dense tiles for each target. Where that would dwarf the
    # rest of a well-conditioned fit, plain sums do nearly as well.
    costly = data.n_rows * p * data.n_targets > max(1e6, 4 * data.design.matrix.size)
    gradient = _plain if costly and condition < 3000 else _compensated
    if data.weights is not None:
        data = data.with_weights(data.weights / power_of_two(data.weights.max()))
    n_passes, size, last = 0, np.inf, np.inf
    while n_passes < _MAX_PASSES and contraction * size > 1e-8 * EPSILON and size <= last / 2:
        sums = gradient(data, origin, scale, coefs)
        n_passes, last = n_passes + 1, size
        size = _kernels.compensated.correct(
            factor.triangle, kept, centre, sums, data.weight, fit_intercept, coefs
        )

    slopes = coefs[:, 1:].T[kept]
    basic = slopes * scale[p:] / scale[kept, None]
    intercepts = (origin[p:] - origin[kept] @ basic) + coefs[:, 0] * scale[p:]
    shortest = factor.minimum_norm(basic)
    if factor.rank < p:
        intercepts += mean[kept] @ basic - mean[:p] @ shortest
    return Solution(
        shortest,
        intercepts,
        moments,
        factor.rank,
        factor.dependent,
        np.sqrt(sums[:, -1]) * scale[p:],
        n_iter=n_passes,
        converged=contraction * size < 1e-6,
        optimality=size,
    )


def _compensated(
    data: Dataset, origin: np.ndarray, scale: np.ndarray, coefs: np.ndarray
) -> np.ndarray:
    """For each target, the weighted sums of r, of r times each column, and of r²."""
    view, n_stripes = data.view(origin, scale), count_stripes(data.n_rows, 1024)
    with _kernels.parallel() as n_threads:
        return _kernels.compensated.gradient(view, data.weights, coefs, n_stripes, n_threads)


def _plain(data: Dataset, origin: np.ndarray, scale: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    p = data.n_features
    design = data.design.centred(origin[:p]) if origin[:p].any() else data.design
    residuals = (data.targets - origin[p:]) / scale[p:] - coefs[:, 0]
    residuals -= design.dot((coefs[:, 1:] / scale[:p]).T)
    weighted = residuals if data.weights is None else residuals * data.weights[:, None]
    squares = np.einsum("ij,ij->j", weighted, residuals)
    sums = [weighted.sum(axis=0), design.tdot(weighted) / scale[:p, None], squares]
    return np.vstack(sums).T.copy()
