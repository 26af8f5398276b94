"""Ordinary least squares: the route that suits the shape and the conditioning."""

from dataclasses import replace

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset, Source
from steadfit._solvers.least_squares.centring import Centred, is_wide
from steadfit._solvers.least_squares.dual import solve_dual
from steadfit._solvers.least_squares.factor import factor_data
from steadfit._solvers.least_squares.iterative import solve_if_large
from steadfit._solvers.least_squares.refinement import refine
from steadfit._solvers.least_squares.solution import Solution

MAX_ITER = 10_000
TOL = 1e-10


def solve_least_squares(
    data: Source,
    fit_intercept: bool,
    solver: str = "auto",
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Solution:
    """The minimum-norm least-squares fit, by "auto", "normal" or "gram_schmidt"."""
    if solver == "auto":
        solution = solve_if_large(data, fit_intercept, np.zeros(data.n_targets), max_iter, tol)
        if solution is not None:
            return solution
    if solver != "gram_schmidt" and isinstance(data, Dataset) and is_wide(data):
        solution = solve_dual(Centred(data, fit_intercept), 0.0)
        if solution is not None:
            return replace(solution, rank=data.n_used - fit_intercept)
    with _kernels.parallel():
        factor = factor_data(data, fit_intercept, solver)
        if isinstance(data, Dataset) and factor.moments is not None:
            return refine(data, factor, factor.moments, fit_intercept)
        basic = factor.solve(factor.projections) / factor.scale[factor.independent, None]
        coefs = factor.minimum_norm(basic)
    intercepts = factor.y_mean - factor.x_mean @ coefs
    return Solution(
        coefs, intercepts, factor.moments, factor.rank, factor.dependent, factor.residual_rms
    )
