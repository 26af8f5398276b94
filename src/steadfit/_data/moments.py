"""`Moments`: all that least squares needs to know about any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from steadfit import _kernels
from steadfit._data.design import Design
from steadfit._data.inputs import check_targets, check_weights
from steadfit._data.scan import Rows, Scanner
from steadfit._data.triangles import cholesky, power_of_two, square_root, triangularise

Form = bool | Literal["auto"]

_MAX_CONDITION = 300
"""Up to this condition number, a Cholesky factor loses no more than about 1e-11."""


@dataclass(frozen=True, eq=False)
class Moments:
    """The weight, the means and the centred second moments of the columns [X y].

    Make them with `from_data`. Two `Moments` merge with ``+`` into those of all their rows.

    Attributes
    ----------
    n_features : int
        The number of columns of X; the rest belong to y.
    n_rows : int
        The number of rows with positive weight.
    weight : float
        The sum of the weights.
    origin, offset : ndarray
        The means, as a sum of two parts, so that large offsets merge without loss.
    scale : ndarray
        Powers of two near the standard deviations. Dividing by them is exact, and keeps squares
        from overflowing or vanishing.
    matrix : ndarray
        The covariance matrix C of the columns divided by `scale`; if `triangular`, the upper
        triangular R with R'R = C. A constant column is exactly zero.
    triangular : bool
        Which form `matrix` has. The Gram form is quicker to make, and the triangular form keeps
        twice as many digits on ill-conditioned data.
    """

    n_features: int
    n_rows: int
    weight: float
    origin: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    matrix: np.ndarray
    triangular: bool

    @classmethod
    def from_data(
        cls, X: Any, y: Any = None, sample_weight: Any = None, *, triangular: Form = False
    ) -> "Moments":
        """Read X once, in its own layout and dtype, and sum in float64.

        ``triangular=True`` builds the triangular form by Gram-Schmidt. ``"auto"`` builds it from
        the Gram matrix where that is accurate, and by Gram-Schmidt otherwise.
        """
        if triangular not in (True, False, "auto"):
            raise ValueError(f"triangular must be True, False or 'auto'; got {triangular!r}")
        design = Design.from_input(X)
        n_rows = design.n_rows
        y = np.empty((n_rows, 0)) if y is None else check_targets(y, n_rows).reshape(n_rows, -1)
        return measure(design, y, check_weights(sample_weight, n_rows), [None], triangular)[0]

    @property
    def sample_size(self) -> float:
        """The sum of the weights, once they are scaled up to average at least 1."""
        return max(self.weight, float(self.n_rows))

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    @property
    def spread(self) -> np.ndarray:
        """The standard deviations, dividing by `weight`."""
        if self.triangular:
            return np.linalg.norm(self.matrix, axis=0) * self.scale
        return np.sqrt(self.matrix.diagonal()) * self.scale

    @property
    def gram(self) -> np.ndarray:
        """Σ wᵢ(zᵢ − mean)(zᵢ − mean)' over the rows zᵢ of [X y], in the original units."""
        return self.weight * self.scale[:, None] * self.to_gram().matrix * self.scale

    def to_gram(self) -> "Moments":
        """The same moments in the Gram form."""
        if not self.triangular:
            return self
        return replace(self, matrix=self.matrix.T @ self.matrix, triangular=False)

    def to_triangular(self) -> "Moments":
        """The same moments in the triangular form, no more accurate than they were."""
        if self.triangular:
            return self
        return replace(self, matrix=square_root(self.matrix), triangular=True)

    def about_zero(self) -> "Moments":
        """Second moments about zero, with zero means: what a model without an intercept needs."""
        zero = np.zeros_like(self.origin)
        scale, matrix = _combine([(self, 1.0)], self.mean)
        return replace(self, origin=zero, offset=zero, scale=scale, matrix=matrix)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of the rows of both; triangular if either is."""
        if (self.n_features, len(self.scale)) != (other.n_features, len(other.scale)):
            raise ValueError("only the Moments of the same columns can be merged")
        if self.n_rows == 0 or other.n_rows == 0:
            return self if self.n_rows else other
        if self.triangular != other.triangular:
            return self.to_triangular().merge(other.to_triangular())
        if other.weight > self.weight:
            return other.merge(self)  # the heavier part's origin is nearer the joint mean
        weight = self.weight + other.weight
        own, share = self.weight / weight, other.weight / weight
        step = (other.origin - self.origin) + (other.offset - self.offset)
        scale, matrix = _combine([(self, own), (other, share)], step * np.sqrt(own * share))
        n_rows, offset = self.n_rows + other.n_rows, self.offset + share * step
        return Moments(
            self.n_features, n_rows, weight, self.origin, offset, scale, matrix, self.triangular
        )

    __add__ = merge

    def mean_squared_error(
        self, coefs: np.ndarray, intercepts: np.ndarray | float, target: int = 0, unit: float = 1.0
    ) -> np.ndarray:
        """The weighted mean of ((y − intercept − X @ coef) / unit)², for each column of `coefs`."""
        p = self.n_features
        coefs = np.asarray(coefs, dtype=np.float64)
        directions = np.zeros((len(self.scale), coefs.size // p))
        directions[:p], directions[p + target] = -coefs.reshape(p, -1), 1
        bias = (self.origin @ directions - intercepts) + self.offset @ directions
        directions *= np.where(self.spread > 0, self.scale, 0)[:, None] / unit
        product = self.matrix @ directions
        variance = np.einsum("ij,ij->j", product, product if self.triangular else directions)
        return (np.maximum(variance, 0) + (bias / unit) ** 2).reshape(coefs.shape[1:])


def _combine(parts: list[tuple[Moments, float]], row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale and matrix of Σ share × covariance + row'row."""
    spreads = [part.spread * np.sqrt(share) for part, share in parts]
    scale = power_of_two(np.hypot.reduce([*spreads, row]))
    row = row / scale
    factors = [
        np.where(spread > 0, part.scale, 0) / scale * np.sqrt(share)
        for (part, share), spread in zip(parts, spreads, strict=True)
    ]
    scaled = [part.matrix * factor for (part, _), factor in zip(parts, factors, strict=True)]
    if parts[0][0].triangular:
        return scale, triangularise(np.vstack([*scaled, row]))
    matrix = np.multiply.outer(row, row)
    for block, factor in zip(scaled, factors, strict=True):
        block *= factor[:, None]
        matrix += block
    return scale, matrix


def measure(
    design: Design,
    targets: np.ndarray,
    weights: np.ndarray | None,
    groups: Sequence[Rows],
    triangular: Form,
) -> list[Moments]:
    """The `Moments` of each group of rows (None for all), in one pass for the Gram form."""
    p, size = design.n_features, design.n_features + targets.shape[1]
    relative = weights
    if weights is not None:
        if not weights.all():
            design.require_finite()  # the pass will not see every row
            groups = [np.flatnonzero(weights) if g is None else g[weights[g] > 0] for g in groups]
        relative = weights / power_of_two(weights.max())
    scanner = Scanner(design, targets, relative)
    occupied = [rows for rows in groups if rows is None or len(rows)]
    by_gram = not triangular or (triangular == "auto" and design.n_rows > size)
    grams = iter(scanner.grams(occupied) if by_gram and occupied else ())

    def summarise(rows: Rows) -> Moments:
        n_rows = design.n_rows if rows is None else len(rows)
        if n_rows == 0:
            zero = np.zeros(size)
            return Moments(p, 0, 0.0, zero, zero, zero + 1, np.diag(zero), bool(triangular))
        weight = n_rows if weights is None else (weights if rows is None else weights[rows]).sum()
        scan = next(grams, None)
        if scan is not None and triangular:
            factor = cholesky(scan.matrix, _MAX_CONDITION)
            scan = None if factor is None else scan._replace(matrix=factor)
        return Moments(p, n_rows, float(weight), *scan or scanner.triangle(rows), bool(triangular))

    with _kernels.parallel():
        return [summarise(rows) for rows in groups]
