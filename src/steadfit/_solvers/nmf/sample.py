"""A fixed sample of entries, on which the noise is measured while a fit goes on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from steadfit import _kernels
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.noise import Noise, learn_mixture

SIZE = 10_000
TRIM = 3.0  # residuals beyond this many scales do not count towards the scale
MANY_ZEROS = 0.4  # beyond this share, zeros are signal and not dead entries


@dataclass(frozen=True)
class Entries:
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def at(cls, matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> "Entries":
        """Those of the given entries that are observed."""
        values, weights = matrix.entries(rows, columns)
        small = np.min_scalar_type(max(matrix.shape))
        return cls(rows.astype(small), columns.astype(small), values)[weights > 0]

    def __getitem__(self, chosen: np.ndarray) -> "Entries":
        return Entries(self.rows[chosen], self.columns[chosen], self.values[chosen])

    def predict(self, W: np.ndarray, H: np.ndarray) -> np.ndarray:
        rows, columns = self.rows.astype(np.intp), self.columns.astype(np.intp)
        return _kernels.nmf_entries.predict(W, H, rows, columns)


@dataclass(frozen=True)
class Sample:
    """`uniform` stands for all entries. `inner` leaves out the zeros and a repeated maximum: dead,
    saturated and empty entries say nothing of the size of the noise."""

    uniform: Entries
    inner: Entries
    top: float  # inner values lie below this
    zero_heavy: bool
    n_observed: float
    middle: float  # the median of the inner values
    spread: float  # their median distance from it

    @classmethod
    def draw(cls, matrix: Matrix, rng: np.random.Generator) -> "Sample":
        n_rows, n_columns = matrix.shape
        size = n_rows * n_columns
        flat = np.arange(size) if size <= SIZE else np.sort(rng.integers(size, size=SIZE))
        uniform = Entries.at(matrix, *np.divmod(flat, n_columns))
        n_observed = size * len(uniform.values) / len(flat)
        positive = uniform[uniform.values > 0]
        zero_heavy = len(positive.values) <= (1 - MANY_ZEROS) * len(uniform.values)
        if len(positive.values) < SIZE / 4 < size / 4:
            positive = _draw_positive(matrix, (len(positive.values) + 1) / SIZE, rng)
            uniform = uniform if len(uniform.values) >= 100 else positive
        values = positive.values
        if len(values) == 0:
            return cls(uniform, uniform, np.inf, True, n_observed, 0.0, 1.0)
        n_top = np.count_nonzero(values == values.max())
        top = values.max() if 1 < n_top < 0.8 * len(values) else np.inf
        inner = positive[values < top]
        middle = np.median(inner.values)
        spread = np.median(np.abs(inner.values - middle)) or middle
        return cls(uniform, inner, top, zero_heavy, n_observed, middle, max(spread, 1e-5 * middle))

    @property
    def least_scale(self) -> float:
        """Below this, a fit counts as exact."""
        return 1e-4 * self.spread

    def mixture(self, W: np.ndarray, H: np.ndarray, scale: float) -> Noise:
        values, predictions = self.uniform.values, self.uniform.predict(W, H)
        return learn_mixture(values, predictions, scale, self.middle, self.spread, self.zero_heavy)

    def scale(self, W: np.ndarray, H: np.ndarray) -> float:
        """The standard deviation of the inlier noise.

        It is measured twice, and the larger is kept: over the entries alike, and where the signal
        is. Noise often grows with the signal, and the large entries must not all become outliers.
        """
        if len(self.inner.values) == 0:
            return self.least_scale
        predictions = self.inner.predict(W, H)
        sizes = np.abs(self.inner.values - predictions)
        order = sizes.argsort()
        signal = np.minimum(self.inner.values, predictions)[order] ** 2
        # Each free parameter can bring one residual to zero, so that many are passed over.
        level = min(0.5 + 0.5 * (W.size + H.size) / self.n_observed, 0.8)
        sizes = sizes[order]
        masses = np.arange(1.0, len(sizes) + 1), signal.cumsum()
        return max(self.least_scale, *(_trimmed_scale(sizes, mass, level) for mass in masses))


def _trimmed_scale(sizes: np.ndarray, mass: np.ndarray, level: float) -> float:
    """A Gaussian scale from a quantile of the sorted sizes that are not far out by that scale."""
    count, scale = len(sizes), 0.0
    for _ in range(6):
        scale = sizes[mass.searchsorted(level * mass[count - 1])] / ndtri(0.75)
        count = max(int(sizes.searchsorted(TRIM * scale, side="right")), 1)
    return float(scale)


def _draw_positive(matrix: Matrix, share: float, rng: np.random.Generator) -> Entries:
    n_rows, n_columns = matrix.shape
    count = min(n_rows, max(256, int(SIZE / (share * n_columns))))
    chosen = np.sort(rng.choice(n_rows, count, replace=False))
    rows, columns = (matrix if count == n_rows else matrix.take(chosen)).nonzero()
    if len(rows) == 0:
        return Entries(rows, columns, np.empty(0))
    entries = Entries.at(matrix, chosen[rows], columns)
    return entries[np.sort(rng.permutation(len(entries.values))[:SIZE])]
