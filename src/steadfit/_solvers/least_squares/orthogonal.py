"""Q and R by modified Gram-Schmidt, repeated until Q is orthonormal."""

import numpy as np
from scipy.linalg import blas, lapack

from steadfit import _kernels
from steadfit._data.design import Design, count_stripes
from steadfit._data.limits import require_memory
from steadfit._data.triangles import EPSILON, orthogonalise, power_of_two

_MAX_CONDITION = 100
"""One pass loses orthogonality in proportion to the condition number: 1e-14 at this one."""
_MAX_LOSS = 3e-14
_ROWS_CHECKED = 24


def rounding_noise(norms: np.ndarray, n_rows: int) -> np.ndarray:
    """What may be left of a column with this norm, after projecting it off its own span."""
    return 8 * EPSILON * (1 + n_rows**0.5) * norms


@_kernels.in_parallel
def factor_qr(design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Q, R and the independent columns."""
    n, p = design.n_rows, design.n_features
    n_leading = min(p, n + 8)
    while True:
        leading = design if n_leading == p else Design(design.by_columns[:, :n_leading])
        q, r, independent = _orthonormalise(leading)
        if len(independent) == n or n_leading == p:
            break
        n_leading = min(p, 2 * n_leading)
    if len(independent) == n < p:
        # Once Q is square, the remaining columns need only their coordinates.
        first = independent[-1] + 1
        rest = Design(design.by_columns[:, first:]).tdot(q).T
        if not np.isfinite(rest).all():
            design.require_finite()
        r = np.hstack([r[:, :first], rest])
    return q, r, independent


def _orthonormalise(design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns, norms, scale = _scaled_copy(design)
    r, independent = orthogonalise(columns, rounding_noise(norms, design.n_rows))
    q = columns[:, : len(independent)]
    step = r / norms if len(independent) == len(norms) else r[:, independent] / norms[independent]
    while q.size and lapack.dtrcon(step)[0] * _MAX_CONDITION < 1 and _loss(q) > _MAX_LOSS:
        step, kept = orthogonalise(q)
        if len(kept) < len(independent):
            raise np.linalg.LinAlgError("Gram-Schmidt lost a column while reorthogonalising")
        r = blas.dtrmm(1.0, step, r, overwrite_b=True)
        if abs(step.diagonal() - 1).max() < 1e-3:
            break
    r *= scale
    return (q if 2 * q.size > columns.size else q.copy(order="F")), r, independent


def _loss(q: np.ndarray) -> float:
    """About the largest entry of Q'Q − I. Two vectors of erratic signs show its longest rows."""
    signs = np.sign(np.sin(np.arange(1.0, 2 * q.shape[1] + 1) ** 2)).reshape(-1, 2)
    lengths = abs(q.T @ (q @ signs) - signs).max(axis=1)
    if not _MAX_LOSS < lengths.max() < _MAX_LOSS * len(lengths) ** 0.5:
        return lengths.max()
    longest = np.argsort(lengths)[-_ROWS_CHECKED:]
    rows = q[:, longest].T @ q
    rows[np.arange(len(longest)), longest] -= 1
    return abs(rows).max()


def _scaled_copy(design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X / scale in Fortran order, its column norms, and a scale that keeps squares in range."""
    require_memory(8.0 * design.n_rows * design.n_features, "Q", "use LinearRegression, or Moments")

    def copy(scale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        view, n_stripes = design.view(scale=scale), count_stripes(design.n_rows, 1024)
        with _kernels.parallel() as n_threads:
            columns, squares = _kernels.products.copy_columns(view, n_stripes, n_threads)
        return columns, np.sqrt(squares.sum(axis=0)), scale

    columns, norms, scale = copy(np.ones(design.n_features))
    extreme = ~((norms > 1e-100) & (norms < 1e100))
    if not (extreme.any() and columns[:, extreme].any()):
        return columns, norms, scale
    design.require_finite()
    return copy(power_of_two(abs(columns).max(axis=0)))
