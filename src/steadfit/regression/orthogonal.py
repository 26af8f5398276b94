"""Gram-Schmidt orthogonalisation, for callers who want the factors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._data.design import Design
from steadfit._solvers.least_squares.orthogonal import factor_qr

__all__ = ["GramSchmidt", "gram_schmidt"]


@dataclass(frozen=True, eq=False)
class GramSchmidt:
    """X = q @ r.

    Attributes
    ----------
    q : ndarray of shape (n_samples, rank)
        Orthonormal columns.
    r : ndarray of shape (rank, n_features)
        ``r[:, independent]`` is upper triangular with a positive diagonal.
    rank : int
    independent : ndarray of shape (rank,)
        The indices of the columns of X that were kept, in order.
    """

    q: np.ndarray
    r: np.ndarray
    rank: int
    independent: np.ndarray


def gram_schmidt(X: Any) -> GramSchmidt:
    """Orthonormalise the columns of X from left to right, in float64.

    The method is blocked modified Gram-Schmidt, repeated when X is so ill conditioned that one
    pass would leave q less than orthonormal. A column that lies in the span of earlier ones, to
    within its rounding error, is dropped from q. The units of a column play no part in that.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)

    Returns
    -------
    GramSchmidt
    """
    q, r, independent = factor_qr(Design.from_input(X))
    return GramSchmidt(q, r, len(independent), independent)
