"""Least squares by gradient descent on standardised columns."""

import numpy as np

from steadfit._solvers.least_squares.factor import Factor
from steadfit._solvers.least_squares.solution import Solution


def descend(factor: Factor, learning_rate: float | None, max_iter: int, tol: float) -> Solution:
    """Minimise RSS/2n from zero, until the coefficients are certainly within `tol` of the optimum.

    The gradient comes from the triangular factor, so a step costs nothing for each row. The
    automatic step is 1/L, L being the largest curvature, with Nesterov's momentum; the momentum is
    dropped for a step that would raise the loss. A given `learning_rate` is used as it is.
    """
    norms = np.linalg.norm(factor.triangle, axis=0)
    triangle = factor.triangle / norms
    curvatures = np.linalg.svd(triangle, compute_uv=False) ** 2 if factor.rank else np.ones(1)
    largest, smallest = curvatures[0], curvatures[-1]
    if learning_rate is not None and learning_rate >= 2 / largest:
        raise ValueError(
            f"gradient descent diverges at learning_rate={learning_rate:g}: on these standardised "
            f"columns it must be below {2 / largest:.4g}; use None for a safe step"
        )
    ratio = np.sqrt(smallest / largest)
    rate = learning_rate or 1 / largest
    momentum = 0.0 if learning_rate else (1 - ratio) / (1 + ratio)

    unit = abs(factor.projections).max(axis=0, initial=np.finfo(float).tiny)
    goal = factor.projections / unit
    slopes = previous = np.zeros_like(goal)
    gradient = earlier_gradient = -triangle.T @ goal
    excess, error = [(goal**2).sum(axis=0)], 0.0
    for _ in range(max_iter):
        plain = slopes - rate * gradient
        trial = plain + momentum * (slopes - previous - rate * (gradient - earlier_gradient))
        rises = ((triangle @ trial - goal) ** 2).sum(axis=0) > excess[-1]
        previous, slopes = slopes, np.where(rises, plain, trial)
        misfit = triangle @ slopes - goal
        earlier_gradient, gradient = gradient, triangle.T @ misfit
        excess.append((misfit**2).sum(axis=0))
        # ‖slopes − optimum‖ ≤ ‖gradient‖ / smallest curvature
        error = np.linalg.norm(gradient) / smallest / (np.linalg.norm(slopes) or 1.0)
        if error <= tol:
            break

    rms = np.hypot(np.sqrt(excess) * unit, factor.residual_rms)
    coefs = factor.minimum_norm(slopes * unit / (norms * factor.scale[factor.independent])[:, None])
    with np.errstate(over="ignore"):
        loss_curve = (rms[1:] ** 2).sum(axis=1) / 2
    return Solution(
        coefs,
        factor.y_mean - factor.x_mean @ coefs,
        factor.moments,
        factor.rank,
        factor.dependent,
        rms[-1],
        n_iter=len(loss_curve),
        converged=bool(error <= tol),
        optimality=float(error),
        loss_curve=loss_curve,
    )
