"""Least squares and ridge by conjugate gradients, for sparse X with many rows and many columns."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from steadfit import _kernels
from steadfit._data.dataset import Dataset, Source
from steadfit._data.design import count_stripes
from steadfit._data.inputs import Matrix
from steadfit._data.triangles import power_of_two
from steadfit._solvers.least_squares.centring import Centred
from steadfit._solvers.least_squares.solution import Solution

_ALWAYS_DIRECT = 200
_DIRECT_FOR_INFERENCE = 1000
"""Least squares is solved directly up to this many columns, for its rank and standard errors."""
_AFFORDABLE_SIZE = 8000


def solve_if_large(
    data: Source, fit_intercept: bool, alphas: np.ndarray, max_iter: int, tol: float
) -> Solution | None:
    """Iterate where a factorisation would cost more; None where one should be used instead."""
    if not (isinstance(data, Dataset) and data.design.is_sparse):
        return None
    size, stored = min(data.n_used, data.n_features), data.design.matrix.nnz + data.n_rows
    direct_cost = size**2 * (size + 1000) / 100 / stored / len(alphas)  # in iterations
    for_inference = data.n_features <= _DIRECT_FOR_INFERENCE and not alphas.any()
    if size <= _ALWAYS_DIRECT or direct_cost < 30 or for_inference:
        return None
    affordable = size <= _AFFORDABLE_SIZE
    budget = min(max_iter, int(direct_cost)) if affordable else max_iter
    centred = Centred(data, fit_intercept)
    if centred.design.matrix.nnz == 0:
        return Solution(np.zeros((data.n_features, len(alphas))), centred.y_mean)
    solution = _solve(centred, alphas / data.weight, budget, tol)
    return solution if solution.converged or not affordable else None


@_kernels.in_parallel
def _solve(centred: Centred, penalties: np.ndarray, max_iter: int, tol: float) -> Solution:
    X, p = centred.design.by_rows, centred.data.n_features
    unit = float(power_of_two(abs(X.data).max()))
    X, shift = X / unit, np.asarray(centred.design.shift) / unit
    variances = np.maximum(X.power(2).T @ centred.shares - shift**2, 0)
    coefs, n_iter, worst = np.zeros((p, len(penalties))), 0, 0.0
    for target, penalty in enumerate(penalties / unit / unit):
        y = centred.targets[:, [target]]
        y_unit = float(power_of_two(abs(y).max()))
        system = _NormalEquations(X, shift, centred.shares, penalty, variances + penalty)
        x, error = system.solve(centred.tdot(y / y_unit)[:, 0] / unit, max_iter, tol)
        coefs[:, target] = x * (y_unit / unit)
        n_iter, worst = max(n_iter, system.n_products), max(worst, error)
    intercepts = centred.y_mean - centred.x_mean @ coefs
    return Solution(coefs, intercepts, n_iter=n_iter, converged=worst <= 2 * tol, optimality=worst)


class _NormalEquations:
    """(Z'Z + penalty) x = b, judged by the residual of the standardised columns."""

    def __init__(
        self, X: Matrix, shift: np.ndarray, shares: np.ndarray, penalty: float, diagonal: np.ndarray
    ) -> None:
        self._operands = X.data, X.indices, X.indptr, shift, shares
        self._n_stripes = count_stripes(X.nnz, 5000 + 2 * X.shape[1])
        self.n_rows, self.penalty = X.shape[0], penalty
        self.balance = np.divide(1, np.sqrt(diagonal), np.zeros_like(diagonal), where=diagonal > 0)
        self.n_products = 0

    def multiply(self, x: np.ndarray) -> np.ndarray:
        self.n_products += 1
        product = _kernels.products.multiply_normal(
            *self._operands, x.ravel(), self._n_stripes, _kernels.max_threads()
        )
        return product + self.penalty * x

    def solve(self, b: np.ndarray, max_iter: int, tol: float) -> tuple[np.ndarray, float]:
        balance, shape, x, residual = self.balance, (len(b), len(b)), np.zeros_like(b), b
        goal = np.linalg.norm(balance * b) or 1.0
        if self.penalty == 0 or self.n_rows < len(b):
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
