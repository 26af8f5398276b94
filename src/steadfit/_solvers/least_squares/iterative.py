"""Least squares and ridge by conjugate gradients, for sparse X with many rows and many columns."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from steadfit._data.dataset import Dataset, Source
from steadfit._data.triangles import power_of_two
from steadfit._solvers.least_squares.centring import Centred
from steadfit._solvers.least_squares.solution import Solution

_ALWAYS_DIRECT = 200
_DIRECT_FOR_INFERENCE = 1000
"""Least squares is solved directly up to this many columns, for its rank and standard errors."""
_AFFORDABLE_SIZE = 8000


def is_large_and_sparse(data: Dataset) -> bool:
    return data.design.is_sparse and min(data.n_used, data.n_features) > _ALWAYS_DIRECT


def solve_if_large(
    data: Source, fit_intercept: bool, alphas: np.ndarray, max_iter: int, tol: float
) -> Solution | None:
    """Iterate where a factorisation would cost more; None where one should be used instead."""
    if not (isinstance(data, Dataset) and is_large_and_sparse(data)):
        return None
    size, stored = min(data.n_used, data.n_features), data.design.matrix.nnz + data.n_rows
    direct_cost = size**2 * (size + 1000) / 100 / stored / len(alphas)  # in iterations
    if direct_cost < 30 or (data.n_features <= _DIRECT_FOR_INFERENCE and not alphas.any()):
        return None
    affordable = size <= _AFFORDABLE_SIZE
    budget = min(max_iter, int(direct_cost)) if affordable else max_iter
    solution = _solve(Centred(data, fit_intercept), alphas / data.weight, budget, tol)
    return solution if solution.converged or not affordable else None


def _solve(centred: Centred, penalties: np.ndarray, max_iter: int, tol: float) -> Solution:
    X, p = centred.design.matrix, centred.data.n_features
    shift = np.asarray(centred.design.shift)
    unit = float(power_of_two(abs(X.data).max(initial=0)))
    variances = (X / unit).power(2).T @ centred.shares - (shift / unit) ** 2
    coefs, n_iter, worst = np.zeros((p, len(penalties))), 0, 0.0
    for target, penalty in enumerate(penalties / unit / unit):
        y = centred.targets[:, [target]]
        y_unit = float(power_of_two(abs(y).max()))
        system = _NormalEquations(centred, unit, penalty, np.maximum(variances, 0) + penalty)
        x, error = system.solve(centred.tdot(y / y_unit)[:, 0] / unit, max_iter, tol)
        coefs[:, target] = x * (y_unit / unit)
        n_iter, worst = max(n_iter, system.n_products), max(worst, error)
    intercepts = centred.y_mean - centred.x_mean @ coefs
    return Solution(coefs, intercepts, n_iter=n_iter, converged=worst <= 2 * tol, optimality=worst)


class _NormalEquations:
    """(Z'Z / unit² + penalty) x = b, judged by the residual of the standardised columns."""

    def __init__(self, centred: Centred, unit: float, penalty: float, diagonal: np.ndarray) -> None:
        self.centred, self.unit, self.penalty = centred, unit, penalty
        self.balance = np.divide(1, np.sqrt(diagonal), np.zeros_like(diagonal), where=diagonal > 0)
        self.n_products = 0

    def multiply(self, x: np.ndarray) -> np.ndarray:
        self.n_products += 1
        design = self.centred.design
        fitted = design.dot(x / self.unit) * self.centred.shares
        return design.tdot(fitted) / self.unit + self.penalty * x

    def solve(self, b: np.ndarray, max_iter: int, tol: float) -> tuple[np.ndarray, float]:
        balance, shape, x, residual = self.balance, (len(b), len(b)), np.zeros_like(b), b
        goal = np.linalg.norm(balance * b) or 1.0
        if self.penalty == 0 or self.centred.data.n_rows < len(b):
            # Unscaled steps stay in the row space of X, which gives the minimum norm.
            operator = LinearOperator(shape, self.multiply, dtype=float)
            x = cg(operator, b, rtol=tol / 2, maxiter=max_iter // 2 + 1)[0]
            residual = b - self.multiply(x)
        operator = LinearOperator(
            shape, lambda z: balance * self.multiply(balance * z), dtype=float
        )
        x += (
            balance * cg(operator, balance * residual, rtol=0, atol=tol * goal, maxiter=max_iter)[0]
        )
        return x, float(np.linalg.norm(balance * (b - self.multiply(x))) / goal)
