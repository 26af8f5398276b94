"""Solving with a Gram matrix that may be singular or indefinite."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

Solver = Callable[[np.ndarray], np.ndarray]

_JITTERS = (1e-14, 1e-11, 1e-8, 1e-4, 1.0)


def positive_solver(gram: np.ndarray, jitter: float = _JITTERS[0]) -> Solver | None:
    """v ↦ gram⁻¹·v by Cholesky, or None if `gram` is not positive semidefinite.

    The diagonal is first scaled to 1 and raised by `jitter`, so that a direction with no
    curvature and no gradient gets no step.
    """
    diagonal = gram.diagonal()
    if len(diagonal) == 0:
        return lambda v: v
    if diagonal.min() < 0:
        return None
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scaled = gram * unit * unit[:, None]
    scaled.flat[:: len(unit) + 1] = 1 + jitter
    factor, failed = lapack.dpotrf(scaled.T, overwrite_a=True, clean=False)
    return None if failed else lambda v: unit * lapack.dpotrs(factor, unit * v)[0]


def semidefinite_solver(gram: np.ndarray) -> Solver:
    """`positive_solver` for a matrix that only rounding can have made indefinite."""
    for jitter in _JITTERS:
        if solver := positive_solver(gram, jitter):
            return solver
    raise ValueError("X holds values too large for float64 sums of squares")


def whitening(gram: np.ndarray) -> np.ndarray:
    """T with T'·gram·T = I, which has a column for each direction that `gram` resolves."""
    diagonal = gram.diagonal()
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    values, vectors = np.linalg.eigh(gram * unit * unit[:, None])
    kept = values > 1e-13 * values[-1]
    return unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])
