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

from steadfit._data.inputs import Matrix
from steadfit._solvers.robust.linear import Solver, semidefinite_solver

ROWS_AT_A_TIME = 1024
_MAX_STEPS = 100
_RELATIVE_GAP = 1e-12
_SIDES = np.array([[1.0], [-1.0]])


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

    def terms(self, b: np.ndarray) -> np.ndarray:
        return np.concatenate([self.y, -self.offset[self.penalised]]) - self.times(b)

    def times(self, b: np.ndarray) -> np.ndarray:
        """A·b, where A is z above a row of the identity for each L1 penalty."""
        return np.concatenate([self.z @ b, b[self.penalised]])

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        product = values[: len(self.y)] @ self.z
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
    b, weights = np.zeros_like(program.offset), program.weights
    terms = program.terms(b)
    typical = max(program.objective(b) / weights.sum(), noise)
    parts = np.maximum(_SIDES * terms, 0) + typical  # u and v
    slacks = np.ones_like(parts)  # 1 − a and 1 + a
    floor = noise * program.w.sum() / _RELATIVE_GAP
    for n_steps in range(_MAX_STEPS + 1):
        gap = (parts * slacks).sum(axis=0) @ weights / (program.objective(b) + floor)
        if gap <= _RELATIVE_GAP or n_steps == _MAX_STEPS:
            break
        _advance(program, b, parts, slacks)
    at_zero = parts.sum(axis=0) < typical * slacks.min(axis=0)
    multipliers = (slacks[1] - slacks[0])[: len(program.y)] / 2
    return Solution(_onto_face(program, b, at_zero, noise), multipliers, float(gap), n_steps)


def _advance(program: Program, b: np.ndarray, parts: np.ndarray, slacks: np.ndarray) -> None:
    """One predictor-corrector step, in place."""
    weights, ratios = program.weights, parts / slacks
    d = 1 / (ratios[0] + ratios[1])
    solve = program.normal_solver(weights * d)
    terms = program.terms(b)
    imbalance = program.transposed_times(weights * (slacks[1] - slacks[0]) / 2)
    imbalance -= program.l2 * (program.offset + b)

    def direction(aim: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
        # Newton's step towards parts * slacks = aim * slacks, and how far it stays positive.
        target = terms - aim[0] + aim[1]
        db = solve(program.transposed_times(weights * d * target) + imbalance)
        d_slacks = _SIDES * (d * (program.times(db) - target))
        d_parts = aim - parts - ratios * d_slacks
        primal = 1 / max(1.0, -(d_parts / parts).min() / 0.9995)
        dual = 1 / max(1.0, -(d_slacks / slacks).min() / 0.9995)
        if program.l2.any():  # a quadratic term ties the two together
            primal = dual = min(primal, dual)
        return db, d_parts, d_slacks, primal, dual

    _, d_parts, d_slacks, primal, dual = direction(np.zeros_like(parts))
    gap = (parts * slacks).sum(axis=0) @ weights
    reached = ((parts + primal * d_parts) * (slacks + dual * d_slacks)).sum(axis=0) @ weights
    mu = (reached / gap) ** 3 * gap / (2 * weights.sum())
    db, d_parts, d_slacks, primal, dual = direction((mu - d_parts * d_slacks) / slacks)
    b += primal * db
    parts += primal * d_parts
    slacks += dual * d_slacks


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
