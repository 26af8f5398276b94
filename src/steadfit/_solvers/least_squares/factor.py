"""The rank-revealing triangular factor that least squares, ridge and inference share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from steadfit._data.dataset import Dataset, Source
from steadfit._data.moments import Moments
from steadfit._data.triangles import EPSILON, cholesky, orthogonalise, power_of_two
from steadfit._solvers.least_squares.centring import Centred, is_wide
from steadfit._solvers.least_squares.orthogonal import rounding_noise

_GRAM_NOISE = 2e-7
"""A Gram matrix cannot tell a column from a combination of others that is this close."""


@dataclass
class Factor:
    """√(w / Σw)·(X − x_mean) / scale = Q @ steps, for an orthonormal Q that is not kept."""

    steps: np.ndarray
    """(rank, features); the `independent` columns are triangular."""
    independent: np.ndarray
    mean: np.ndarray
    units: np.ndarray
    """The means and scales of [X y]."""
    noise: np.ndarray
    """The rounding error of each scaled column."""
    projections: np.ndarray
    """(rank, targets): Q' times the weighted, centred y."""
    remainders: np.ndarray
    """The squared length of what Q leaves of each target, in its units."""
    moments: Moments | None

    def __post_init__(self) -> None:
        p = self.steps.shape[1]
        self.rank, self.scale = len(self.independent), self.units[:p]
        self.x_mean, self.y_mean = self.mean[:p], self.mean[p:]
        self.triangle = np.asfortranarray(
            self.steps if self.rank == p else self.steps[:, self.independent]
        )

    @property
    def residual_rms(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.remainders, 0)) * self.units[len(self.scale) :]

    @property
    def dependent(self) -> np.ndarray:
        if self.rank == len(self.scale):
            return self.independent[:0]
        return np.delete(np.arange(len(self.scale)), self.independent)

    def solve(self, values: np.ndarray, transposed: bool = False) -> np.ndarray:
        """inv(triangle) @ values, or the same with its transpose."""
        if values.size == 0:
            return values
        return lapack.dtrtrs(self.triangle, values, trans=transposed)[0]

    @cached_property
    def coupling(self) -> np.ndarray:
        """The scaled dependent columns as combinations of the scaled independent ones."""
        coupling = self.solve(self.steps[:, self.dependent])
        # Noise left here would tie a column to others of unrelated units.
        coupling[abs(coupling) <= self.noise[self.dependent]] = 0
        return coupling

    @property
    def estimable(self) -> np.ndarray:
        """Which of the intercept and the slopes are the same in every least-squares solution."""
        kept, mean, sizes = self.independent, self.x_mean / self.scale, abs(self.coupling)
        gap = abs(mean[self.dependent] - mean[kept] @ self.coupling)
        estimable = np.zeros(1 + len(self.scale), dtype=bool)
        estimable[0] = (gap <= _GRAM_NOISE * (1 + abs(mean[kept]) @ sizes)).all()
        estimable[1 + kept] = (sizes <= _GRAM_NOISE).all(axis=1)
        return estimable

    def minimum_norm(self, basic: np.ndarray) -> np.ndarray:
        """The shortest coefficients that predict like `basic`, those of the independent columns."""
        if self.rank == len(self.scale):
            return basic
        coefs = np.zeros((len(self.scale), basic.shape[1]))
        coefs[self.independent] = basic
        rows, columns = self.coupling.any(axis=1), self.coupling.any(axis=0)
        if rows.any():
            tied, free = self.independent[rows], self.dependent[columns]
            coupling = self.coupling[rows][:, columns] * self.scale[free] / self.scale[tied, None]
            coefs[tied], coefs[free] = _share_out(coupling, basic[rows])
        return coefs


def _share_out(coupling: np.ndarray, basic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shortest (a, b) with a + coupling @ b = basic."""
    rank, n_free = coupling.shape
    if n_free < rank:
        stack, order = _by_size(np.vstack([coupling, np.eye(n_free)]))
        q, r = scipy.linalg.qr(stack, mode="economic")
        values = np.vstack([basic, np.zeros((n_free, basic.shape[1]))])[order]
        free = scipy.linalg.solve_triangular(r, q.T @ values)
        return basic - coupling @ free, free
    stack, order = _by_size(np.vstack([np.eye(rank), coupling.T]))
    q, r, pivots = scipy.linalg.qr(stack, mode="economic", pivoting=True)
    shortest = (q @ scipy.linalg.solve_triangular(r, basic[pivots], trans="T"))[np.argsort(order)]
    return shortest[:rank], shortest[rank:]


def _by_size(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Householder QR keeps each row's relative accuracy when the large rows come first.
    order = np.argsort(-abs(rows).max(axis=1), kind="stable")
    return rows[order], order


def factor_data(
    data: Source, fit_intercept: bool, solver: str = "auto", gram: Moments | None = None
) -> Factor:
    """Factor by the normal equations where they are accurate enough, else by Gram-Schmidt.

    `gram` is the data's moments, if they are at hand.
    """
    if not isinstance(data, Dataset):
        moments = gram or data.moments(solver == "gram_schmidt" or "auto")
        return factor_moments(moments, fit_intercept)
    if is_wide(data):
        return _factor_copy(Centred(data, fit_intercept))
    if solver == "gram_schmidt":
        return factor_moments(data.moments(True), fit_intercept)
    gram = gram or data.moments()
    if solver == "normal":
        return factor_moments(gram, fit_intercept)
    # Standard errors lose the square of the condition number: 1e-9 at most, and next to nothing
    # where the second pass costs next to nothing.
    small = data.n_rows * data.n_features**2 < 1e7
    factor = _by_cholesky(gram, fit_intercept, 30 if small else 3000)
    return factor or factor_moments(data.moments(True), fit_intercept)


def factor_moments(moments: Moments, fit_intercept: bool) -> Factor:
    """Factor the moments in the form that they have."""
    factor = None if moments.triangular else _by_cholesky(moments, fit_intercept, 1e6)
    if factor is not None:
        return factor
    about = moments.to_triangular() if fit_intercept else moments.to_triangular().about_zero()
    columns = np.array(about.matrix, order="F")
    floor = 0 if moments.triangular else _GRAM_NOISE
    max_rank = moments.n_rows - fit_intercept
    return _reveal_rank(
        columns, about.scale, about.mean, about.n_features, max_rank, floor, moments
    )


def _factor_copy(centred: Centred) -> Factor:
    """Factor a copy of wide data, with no matrix of columns by columns."""
    X = centred.to_array("F")
    columns = np.concatenate([X.T, centred.targets.T]).T
    scale = power_of_two(np.maximum(columns.max(axis=0), -columns.min(axis=0)))
    columns /= scale
    mean = np.r_[centred.x_mean, centred.y_mean]
    max_rank = centred.data.n_rows - centred.fit_intercept
    return _reveal_rank(np.asfortranarray(columns), scale, mean, X.shape[1], max_rank, 0, None)


def _noise(norms: np.ndarray, scaled_mean: np.ndarray, n_rows: int) -> np.ndarray:
    # The values were rounded before they were centred.
    return rounding_noise(norms, n_rows) + EPSILON * abs(scaled_mean)


def _reveal_rank(
    columns: np.ndarray,
    scale: np.ndarray,
    mean: np.ndarray,
    p: int,
    max_rank: int,
    floor: float,
    moments: Moments | None,
) -> Factor:
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    noise = _noise(norms, mean / scale, max_rank + 1) + floor * norms
    noise[p:] = np.inf  # the targets are projected, but never join Q
    steps, independent = orthogonalise(columns, noise, max_rank)
    projections, remainders = steps[:, p:] * scale[p:], (columns[:, p:] ** 2).sum(axis=0)
    return Factor(steps[:, :p], independent, mean, scale, noise, projections, remainders, moments)


def _by_cholesky(moments: Moments, fit_intercept: bool, max_condition: float) -> Factor | None:
    about, p = moments if fit_intercept else moments.about_zero(), moments.n_features
    gram, scale, mean = about.matrix, about.scale, about.mean
    triangle = cholesky(gram[:p, :p], max_condition)
    if triangle is None:
        return None
    variances, pivots = gram.diagonal(), triangle.diagonal()
    noise = _noise(np.sqrt(variances), mean / scale, moments.n_rows)
    independent = (pivots > noise[:p]).nonzero()[0]
    steps, cross = triangle, gram[:p, p:]
    if len(independent) < p:
        if not 0 < len(independent) == np.count_nonzero(pivots):
            return None
        steps, cross = triangle[independent], cross[independent]
        triangle = steps[:, independent]
    scaled = lapack.dtrtrs(triangle, cross, trans=True)[0]
    remainders = variances[p:] - np.vecdot(scaled.T, scaled.T)
    return Factor(steps, independent, mean, scale, noise, scaled * scale[p:], remainders, moments)
