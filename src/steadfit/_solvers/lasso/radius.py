"""The constrained lasso: least squares within an L1 ball."""

import numpy as np
from scipy.optimize import brentq

from steadfit._solvers.lasso.problem import Problem, Solutions, penalty_weights

_STEP = 0.6


def solve_for_radius(problem: Problem, radius: float) -> tuple[float, Solutions]:
    """The alpha whose solution has the L1 norm `radius`, and that solution.

    The norm is piecewise linear in alpha and falls as alpha rises, so a bracketing search ends
    exactly. Alpha is 0 if a least-squares solution lies within the ball.
    """
    weights = penalty_weights(problem.design, problem.settings)
    least = weights @ abs(
        np.clip(np.zeros(len(weights)), problem.settings.lower, problem.settings.upper)
    )
    if radius < least * (1 - 1e-12):
        raise ValueError(f"radius must be at least {least:g}, the smallest norm within the bounds")

    n_iter = 0

    def solve(alpha: float) -> Solutions:
        nonlocal n_iter
        found = problem.solve(np.array([alpha]))
        n_iter += int(found.n_iter[0])
        return found._replace(n_iter=np.array([n_iter]))

    def excess(alpha: float) -> float:
        return float(weights @ abs(solve(alpha).coefs[0]) - radius)

    alpha = problem.alpha_max()
    if alpha > 0 and radius > least:
        floor, above = problem.alpha_floor(), 2 * alpha
        while alpha > floor and excess(alpha) < 0:
            above, alpha = alpha, alpha * _STEP
        if alpha > floor:
            alpha *= brentq(lambda t: excess(t * alpha), 1, above / alpha, xtol=1e-15)
        else:
            return 0.0, solve(above)
    return alpha, solve(alpha)
