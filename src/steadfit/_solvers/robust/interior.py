"""Least absolute deviations by a primal-dual interior-point method.

Each absolute value in the objective is a term t = u − v, with u, v > 0, and has a multiplier a in
(−1, 1). The method (Frisch-Newton, with Mehrotra's corrector) follows u(1 − a) = v(1 + a) = μ down
to 0. Each term's barrier carries its weight, so that a weight acts as repeated rows do even where
the minimum is not unique.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lstsq

from steadfit import _kernels
from steadfit._data.inputs import Matrix
from steadfit._solvers.robust.linear import Solver, semidefinite_solver

ROWS_AT_A_TIME = 1024
_MAX_STEPS = 100
_RELATIVE_GAP = 1e-12


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise Σ w·|y − z·b| + Σ l1·|offset + b| + Σ l2·(offset + b)²/2 over b."""

    z: Matrix
    y: np.ndarray
    w: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    offset: np.ndarray

    @cached_property
    def penalised(self) -> np.ndarray:
        return np.flatnonzero(self.l1)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the terms: first the rows, then the coefficients with an L1 penalty."""
        return np.concatenate([self.w, self.l1[self.penalised]])

    @cached_property
    def _first_terms(self) -> np.ndarray:
        return np.concatenate([self.y, -self.offset[self.penalised]])

    def terms(self, b: np.ndarray) -> np.ndarray:
        return self._first_terms - self.times(b)

    def times(self, b: np.ndarray) -> np.ndarray:
        """A·b, where A is z above a row of the identity for each L1 penalty."""
        product = self.z @ b
        return np.concatenate([product, b[self.penalised]]) if len(self.penalised) else product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        product = values[: len(self.y)] @ self.z
        if len(self.penalised):
            product[self.penalised] += values[len(self.y) :]
        return product

    def objective(self, b: np.ndarray) -> float:
        return self.weights @ abs(self.terms(b)) + self.l2 @ (self.offset + b) ** 2 / 2

    def normal_solver(self, d: np.ndarray) -> Solver:
        """v ↦ (A'·diag(d)·A + diag(l2))⁻¹·v."""
        n, k = self.z.shape
        gram, roots, step = np.diag(self.l2), np.sqrt(d[:n])[:, None], max(ROWS_AT_A_TIME, 4 * k)
        for start in range(0, n, step):
            rows = self.z[start : start + step] * roots[start : start + step]
            gram += (rows.T @ rows.tocsr()).toarray() if sp.issparse(rows) else rows.T @ rows
        gram[self.penalised, self.penalised] += d[n:]
        return semidefinite_solver(gram)


class Solution(NamedTuple):
    b: np.ndarray
    multipliers: np.ndarray
    """Of the rows: the sign of each residual, or a value between where it is 0."""
    gap: float
    """The duality gap, relative to the objective."""
    n_steps: int


def solve_program(program: Program, noise: float) -> Solution:
    """Minimise, taking residuals below `noise` for rounding error."""
    b, weights, kernel = np.zeros_like(program.offset), program.weights, _kernels.interior
    total_weight, has_ridge = weights.sum(), bool(program.l2.any())
    typical = max(program.objective(b) / total_weight, noise)
    state = kernel.begin(program.terms(b), weights, typical)
    floor = noise * program.w.sum() / _RELATIVE_GAP
    for n_steps in range(_MAX_STEPS + 1):
        gap, absolutes, curvatures = kernel.linearise(state, program.terms(b))
        coef = program.offset + b
        ridge = program.l2 * coef
        relative_gap = gap / (absolutes + ridge @ coef / 2 + floor)
        if relative_gap <= _RELATIVE_GAP or n_steps == _MAX_STEPS:
            break
        solve = program.normal_solver(curvatures)
        for is_predictor in (True, False):
            step = solve(program.transposed_times(kernel.pulls(state)) - ridge)
            # A quadratic term ties the lengths of the primal and the dual step together.
            primal, dual = kernel.follow(state, program.times(step), has_ridge)
            if is_predictor:
                kernel.correct(state, primal, dual, gap, total_weight)
        kernel.move(state, primal, dual)
        b += primal * step
    u, v, below, above = state[:4]
    at_zero = u + v < typical * np.minimum(below, above)
    multipliers = (above - below)[: len(program.y)] / 2
    return Solution(_onto_face(program, b, at_zero, noise), multipliers, relative_gap, n_steps)


def _onto_face(program: Program, b: np.ndarray, at_zero: np.ndarray, noise: float) -> np.ndarray:
    """The nearest point at which the terms that tend to zero are exactly zero."""
    n = len(program.y)
    rows, dropped = np.flatnonzero(at_zero[:n]), program.penalised[at_zero[n:]]
    exact, free = b.copy(), np.ones(len(b), dtype=bool)
    exact[dropped], free[dropped] = -program.offset[dropped], False
    if len(rows) and free.any():
        z = program.z[rows].toarray() if sp.issparse(program.z) else program.z[rows]
        exact[free] += lstsq(
            z[:, free], program.y[rows] - z @ exact, cond=1e-10, lapack_driver="gelsy"
        )[0]
    allowed = program.objective(b) * (1 + _RELATIVE_GAP) + noise * program.w.sum()
    return exact if program.objective(exact) <= allowed else b
