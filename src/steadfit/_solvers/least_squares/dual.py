"""Wide problems through the products of rows with each other: coefs = Z'(ZZ' + λ)⁻¹y."""

import numpy as np
from scipy.linalg import lapack

from steadfit import _kernels
from steadfit._data.triangles import cholesky
from steadfit._solvers.least_squares.centring import Centred
from steadfit._solvers.least_squares.solution import Solution

_MAX_CONDITION = 1e4


def lifted_products(centred: Centred) -> tuple[np.ndarray, float, float]:
    """ZZ' / unit² with the zero eigenvalue that centring leaves raised to `lift`; unit; lift.

    At twice the trace, the lifted eigenvalue is clear above the others.
    """
    products, unit = centred.row_products()
    lift = 2 * float(np.trace(products)) * centred.fit_intercept
    products += lift * centred.roots * centred.roots.T
    return products, unit, lift


@_kernels.in_parallel
def solve_dual(centred: Centred, alpha: float) -> Solution | None:
    """Ridge, or the minimum-norm interpolant at alpha 0; None if ZZ' + λ is ill conditioned."""
    system, unit, lift = lifted_products(centred)
    penalty = alpha / centred.data.weight / unit / unit
    system[np.diag_indices_from(system)] += penalty
    size = np.trace(system) / len(system)
    triangle = cholesky(system / size, _MAX_CONDITION) if 0 < size < np.inf else None
    if triangle is None or not triangle.diagonal().all():
        return None
    duals = np.zeros_like(centred.targets)
    coefs = np.zeros((centred.data.n_features, duals.shape[1]))
    residuals = centred.targets
    for n_passes in range(2):  # the second wins back the digits that ZZ' loses
        if n_passes:
            residuals = centred.targets - centred.dot(coefs) - penalty * duals
        step = lapack.dpotrs(triangle, residuals)[0] / size
        duals += step
        coefs += centred.tdot(step / unit) / unit
    df = len(system) - trace_of_inverse(triangle, penalty / size) - lift / (lift + penalty or 1)
    intercepts = centred.y_mean - centred.x_mean @ coefs
    return Solution(coefs, intercepts, df=np.full(len(intercepts), df))


def trace_of_inverse(triangle: np.ndarray, weights: np.ndarray | float) -> float:
    """Σ weights[j] · inv(R'R)[j, j], overwriting R."""
    if not np.any(weights):
        return 0.0
    inverse = lapack.dtrtri(triangle, overwrite_c=True)[0]
    return float(np.sum(weights * np.einsum("ij,ij->i", inverse, inverse)))
