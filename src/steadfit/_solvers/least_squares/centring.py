"""Weighted, centred data for the shapes where a Gram matrix of the columns is too large."""

import numpy as np
from scipy.linalg import blas

from steadfit._data.dataset import Dataset, Source
from steadfit._data.design import Design
from steadfit._data.inputs import Matrix
from steadfit._data.limits import require_memory
from steadfit._data.moments import measure
from steadfit._data.triangles import power_of_two

_ALWAYS_TALL = 64
"""Up to this many columns, `Moments` are cheap whatever the number of rows."""


def is_wide(data: Source) -> bool:
    return isinstance(data, Dataset) and data.n_features > max(data.n_used - 1, _ALWAYS_TALL)


class Centred:
    """Z = √(w / Σw)·(X − mean) and its targets likewise, over the rows in use. Z is not formed."""

    def __init__(self, data: Dataset, fit_intercept: bool) -> None:
        self.data = data = data.without_unused()
        self.fit_intercept = fit_intercept
        self.shares = np.full(data.n_rows, 1.0) if data.weights is None else data.weights.copy()
        self.shares /= data.weight
        self.roots = np.sqrt(self.shares)[:, None]
        self.x_mean, self.y_mean = self._mean(data.design), self._mean(Design(data.targets))
        self.design = data.design.centred(self.x_mean)
        self.targets = self.roots * (data.targets - self.y_mean)

    def _mean(self, design: Design) -> np.ndarray:
        # Measured from a row of the data, so that a constant column centres to exactly zero.
        origin = design.take(slice(1)).to_array()[0]
        with np.errstate(invalid="ignore"):
            mean = origin + design.centred(origin).tdot(self.shares)
        if not np.isfinite(mean).all():
            design.require_finite()
        return mean if self.fit_intercept else np.zeros_like(mean)

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        """Z @ coefs, for a matrix of coefficients."""
        return self.roots * self.design.dot(coefs)

    def tdot(self, values: np.ndarray) -> np.ndarray:
        """Z.T @ values, for a matrix of values."""
        return self.design.tdot(self.roots * values)

    def to_array(self, order: str = "K") -> np.ndarray:
        """Z itself."""
        array = self.design.to_array(order)
        array *= self.roots
        return array

    def row_products(self) -> tuple[np.ndarray, float]:
        """(Z / unit) @ (Z / unit).T, and the unit that keeps it in range."""
        n = self.data.n_rows
        require_memory(48.0 * n * n, f"the products of {n:,} rows with each other", "use fewer")
        products, unit = _uncentred_products(self.design.matrix)
        if self.fit_intercept:
            cross = products @ self.shares
            level = cross @ self.shares
            if level > 0.9 * products.diagonal() @ self.shares and not self.design.is_sparse:
                # The means dwarf the spread, so they must go before the products are taken.
                products, unit = _uncentred_products(self.design.to_array())
            else:
                products -= cross - level / 2
                products -= (cross - level / 2)[:, None]
        products *= self.roots
        products *= self.roots.T
        return products, unit


def _uncentred_products(matrix: Matrix) -> tuple[np.ndarray, float]:
    p = matrix.shape[1]
    moments = measure(Design(matrix.T), np.empty((p, 0)), None, [None], False)[0]
    unit = float(power_of_two(np.hypot(moments.spread, moments.mean).max()))
    relative = np.sqrt(p) * np.where(moments.spread > 0, moments.scale, 0) / unit
    products, mean = moments.matrix, np.sqrt(p) * (moments.mean / unit)
    products *= relative
    products *= relative[:, None]
    return blas.dger(1.0, mean, mean, a=products.T, overwrite_a=True).T, unit
