"""A least-squares problem in the form that the search takes: unit columns with few rows."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from steadfit._data.moments import Moments
from steadfit._data.triangles import EPSILON

TIE = 1e-10
"""Residual norms within this fraction of each other are equal."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Each row of `columns` stands for a column of [X y], with the same inner products.

    They have unit norm or are zero, so every RSS here is a fraction of the null model's.
    """

    columns: np.ndarray  # (n_features + 1, rank + 1); only y reaches the last dimension
    spread: np.ndarray
    mean: np.ndarray
    tolerance: float  # a column this close to the span of others depends on them
    saturated: bool  # whether the columns could fit any y exactly

    @classmethod
    def from_moments(cls, moments: Moments, fit_intercept: bool) -> "Problem":
        if not fit_intercept:
            moments = moments.about_zero()
        spread, mean = moments.spread, moments.mean
        # Values are stored to about EPSILON of their mean, so a large offset blurs a column.
        blur = 4 * EPSILON * abs(mean)
        varies = spread > blur
        tolerance = min(np.max(blur[varies] / spread[varies], initial=1e-12), 1e-6)
        spread = np.where(varies, spread, 1)
        unit = moments.matrix * (varies * (moments.scale / spread))
        if len(unit) < len(mean) or abs(unit.diagonal()[:-1]).min() < 1e3 * tolerance:
            unit = _without_spare_rows(unit, tolerance)
        if _is_rounding(unit):
            unit[-1, -1] = 0
        saturated = len(unit) - 1 >= moments.n_rows - fit_intercept
        return cls(np.ascontiguousarray(unit.T), spread, mean, float(tolerance), saturated)

    @property
    def n_features(self) -> int:
        return len(self.columns) - 1

    @property
    def rank(self) -> int:
        return self.columns.shape[1] - 1

    @property
    def exact(self) -> float:
        """An RSS up to this is an exact fit."""
        return max(self.tolerance, 1e-11) ** 2

    @property
    def full_rss(self) -> float:
        """The RSS of all the columns together."""
        return float(self.columns[-1, -1] ** 2)

    def solve(self, chosen: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients of all columns, and the intercept, of the fit on the chosen ones."""
        coef = np.zeros(self.n_features)
        if len(chosen):
            design, target = self.columns[chosen].T, self.columns[-1]
            cutoff = self.tolerance / len(chosen)
            unit = linalg.lstsq(design, target, cutoff, check_finite=False, lapack_driver="gelsy")
            coef[chosen] = unit[0] * (self.spread[-1] / self.spread[chosen])
        return coef, float(self.mean[-1] - self.mean[:-1] @ coef)

    def new_direction(self, basis: np.ndarray, column: int) -> np.ndarray:
        """The unit vector that a column adds to the orthonormal rows of `basis`, or zeros."""
        vector = self.columns[column]
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        norm = np.linalg.norm(vector)
        return vector / norm if norm > self.tolerance else np.zeros_like(vector)

    def independent(self, group: np.ndarray) -> np.ndarray:
        """The earliest columns that span the group; at least one, if it has any."""
        if len(group) <= 1 or self.rank == self.n_features:
            return group
        basis = np.zeros((len(group), self.rank + 1))
        for place, column in enumerate(group):
            basis[place] = self.new_direction(basis[:place], column)
        return group[basis.any(axis=1)] if basis.any() else group[:1]

    def repeats(self, among: np.ndarray) -> list[int]:
        """Those of these columns that are multiples of an earlier one of them."""
        # Multiples have equal projections on any direction, so sorting brings them together.
        probe = np.cos(np.arange(1.0, self.rank + 2) ** 2)
        keys = abs(self.columns[among] @ probe) / np.linalg.norm(probe)
        order = among[np.argsort(keys)]
        found = []
        for i in np.flatnonzero(np.diff(np.sort(keys)) <= self.tolerance):
            first, second = self.columns[order[i : i + 2]]
            if np.linalg.norm(first - np.copysign(1, first @ second) * second) <= self.tolerance:
                found.append(int(order[i : i + 2].max()))
                order[i + 1] = order[i : i + 2].min()
        return found


def _is_rounding(unit: np.ndarray) -> bool:
    """Whether the residual of the full fit is no more than its coefficients make of rounding."""
    residual = abs(unit[-1, -1])
    if not 0 < residual < 1e-4:
        return False
    coef = linalg.lstsq(unit[:, :-1], unit[:, -1], check_finite=False, lapack_driver="gelsy")[0]
    return bool(residual <= 8 * EPSILON * (1 + abs(coef).sum()))


def _without_spare_rows(unit: np.ndarray, tolerance: float) -> np.ndarray:
    """An equivalent factor with one row for each dimension of X, and a last one for y alone."""
    in_use = abs(unit).max(axis=1) > 1e-2 * tolerance
    in_use[-1] = True
    unit = unit[in_use]
    q, triangle, order = linalg.qr(unit[:, :-1], pivoting=True, check_finite=False)
    rank = np.count_nonzero(abs(triangle.diagonal()) > tolerance)
    target = unit[:, -1] @ q
    reduced = np.zeros((rank + 1, unit.shape[1]))
    reduced[:rank, order] = triangle[:rank]
    reduced[:, -1] = np.append(target[:rank], np.linalg.norm(target[rank:]))
    return reduced
