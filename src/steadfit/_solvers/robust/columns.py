"""Which columns an unpenalised fit can use, and the coordinates in which it is well conditioned."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.moments import Moments
from steadfit._data.triangles import cholesky
from steadfit._solvers.least_squares.factor import Factor, factor_moments
from steadfit._solvers.robust.frame import Frame
from steadfit._solvers.robust.problem import Reader

_MAX_CONDITION = 1e4
_FAR = 100
"""Deviations from the median beyond which a row may not dominate the choice of coordinates."""


@dataclass(frozen=True, eq=False)
class Columns:
    reader: Reader
    factor: Factor
    orthonormal: np.ndarray
    """The steps T in `coef` for which Z·T has orthonormal columns, in the mean over the rows."""
    profile: np.ndarray
    """(features, 2): each column's standard deviation, and its correlation with y."""

    def shortest(self, coefs: np.ndarray) -> np.ndarray:
        """For each column of `coefs`, the one with the same fit and the shortest slopes."""
        factor, frame = self.factor, self.reader.frame
        scale = frame.scale[:-1, None]
        if factor.rank == len(scale):
            return coefs
        slopes = factor.minimum_norm((coefs[1:] / scale)[factor.independent]) * scale
        centre = (factor.x_mean - frame.origin[:-1]) / frame.scale[:-1]
        return np.vstack([coefs[0] + centre @ (coefs[1:] - slopes), slopes])


def find_columns(data: RowSource, frame: Frame, fit_intercept: bool, resist: bool) -> Columns:
    """With `resist`, ill-conditioning from a few far rows is ignored, as they will be."""
    p = data.n_features
    moments = data.moments()
    norms = np.sqrt(moments.matrix.diagonal())
    correlations = moments.matrix[:p, p] / np.maximum(norms[:p] * norms[p], 1e-300)
    profile = np.column_stack([moments.spread[:p], correlations])
    about = moments if fit_intercept else moments.about_zero()
    if cholesky(about.matrix[:p, :p], _MAX_CONDITION) is None:
        moments = data.reduce(_triangular_moments, frame if resist else None)
    factor = factor_moments(moments, fit_intercept)
    frame = frame.with_x_scale(factor.scale)

    inverse = factor.solve(np.eye(factor.rank))
    centre = (factor.x_mean - frame.origin[:-1]) / factor.scale
    orthonormal = np.zeros((1 + p, 1 + factor.rank), order="F")
    orthonormal[0] = np.append(1, -centre[factor.independent] @ inverse)
    orthonormal[1 + factor.independent, 1:] = inverse
    orthonormal = orthonormal[:, 1 - fit_intercept :]
    free = np.append(0, 1 + factor.independent)[1 - fit_intercept :]
    is_sound = factor.rank == 0 or lapack.dtrcon(factor.triangle)[0] * _MAX_CONDITION * p > 1
    reader = Reader(frame, data.weight / data.n_used, free, None if is_sound else orthonormal)
    return Columns(reader, factor, orthonormal, profile)


def _triangular_moments(block: Dataset, frame: Frame | None) -> Moments:
    if frame is not None:
        weights = np.clip(frame.distances(block.design) / _FAR, 1, 1e150) ** -2.0
        block = block.with_weights(weights if block.weights is None else weights * block.weights)
    return block.moments(triangular=True)
