"""Triangular factors of small matrices, and the scaling that they rely on."""

import numpy as np
from scipy.linalg import lapack

from steadfit import _kernels
from steadfit._data.design import count_stripes

EPSILON = float(np.finfo(np.float64).eps)


def power_of_two(sizes: np.ndarray) -> np.ndarray:
    """The power of two just above each size, and 1 for 0. Dividing by it is exact."""
    return np.ldexp(1.0, np.minimum(np.maximum(np.frexp(sizes)[1], -1000), 1023))


def orthogonalise(
    columns: np.ndarray, noise: np.ndarray | None = None, max_rank: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Modified Gram-Schmidt in place on a Fortran-ordered float64 matrix; see the kernel."""
    n_rows, n_columns = columns.shape
    n_stripes = count_stripes(n_rows, max(128, 2**17 / n_columns))
    with _kernels.parallel() as n_threads:
        return _kernels.gram_schmidt.orthogonalise(
            columns, noise, n_columns if max_rank is None else max_rank, n_stripes, n_threads
        )


def triangularise(rows: np.ndarray) -> np.ndarray:
    """The square upper triangular R with R'R = rows'rows and no negative diagonal entry."""
    factor, used = np.zeros((rows.shape[1], rows.shape[1])), rows.any(axis=1)
    if used.any():
        steps, pivots = orthogonalise(np.asfortranarray(rows[used]))
        factor[pivots] = steps
    return factor


def cholesky(gram: np.ndarray, max_condition: float) -> np.ndarray | None:
    """The upper factor R of a Gram matrix with a diagonal near 1, if it is well conditioned.

    Zero columns give zero rows and are left out of the condition number of R, which is estimated.
    """
    if np.count_nonzero(gram.diagonal()) < len(gram):
        filler = np.diag(gram.diagonal() == 0)
        factor = cholesky(gram + filler, max_condition)
        return None if factor is None else factor - filler
    factor, failed = lapack.dpotrf(gram.T)
    return None if failed or lapack.dpocon(factor, 1.0)[0] * max_condition**2 < 1 else factor


def square_root(gram: np.ndarray) -> np.ndarray:
    """A triangular factor of any Gram matrix with a diagonal near 1, singular or not."""
    factor = cholesky(gram, 1e6)
    if factor is not None:
        return factor
    pivoted, order, rank, _ = lapack.dpstrf(gram)
    rows = np.zeros_like(gram)
    rows[:rank, order - 1] = np.triu(pivoted[:rank])
    return triangularise(rows)
