"""A robust origin and unit for each column of [X y], in which the solvers work."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.design import Design
from steadfit._data.triangles import EPSILON, power_of_two

_MAX_ROWS, _MIN_ROWS, _MAX_ENTRIES = 256, 32, 2**19
_CHUNK_ENTRIES = 2**16


@dataclass(frozen=True, eq=False)
class Frame:
    """Solvers see z = (x − origin) / scale, and likewise y. Their `coef` starts with the level:
    the fitted value at the origin.
    """

    origin: np.ndarray
    scale: np.ndarray
    median: np.ndarray
    deviation: np.ndarray
    """The median distance from `median`, which is 0 for dummy and sparse columns."""
    reach: np.ndarray
    """The usual distance from `origin`."""

    @property
    def y_unit(self) -> float:
        return float(self.scale[-1])

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([self.reach, self.reach + abs(self.origin)]) / self.scale

    def rounding(self, coef: np.ndarray) -> tuple[float, float]:
        """The rounding error of a residual: from our arithmetic, and from storing the data too."""
        errors = self._sizes[:, :-1] @ abs(coef[1:]) + self._sizes[:, -1] + (abs(coef[0]) + 0.1)
        return 2 * EPSILON * errors[0], 2 * EPSILON * errors[1]

    def with_x_scale(self, scale: np.ndarray | float) -> "Frame":
        scales = self.scale.copy()
        scales[:-1] = scale
        return replace(self, scale=scales)

    def select(self, columns: np.ndarray) -> "Frame":
        kept = np.append(columns, len(self.scale) - 1)
        fields = self.origin, self.scale, self.median, self.deviation, self.reach
        return Frame(*(values[kept] for values in fields))

    def table(self, block: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Dense copies of [1, z] and of y."""
        z = np.ones((block.n_rows, 1 + block.n_features))
        matrix = block.design.matrix
        np.subtract(
            matrix.toarray() if block.design.is_sparse else matrix, self.origin[:-1], z[:, 1:]
        )
        z[:, 1:] /= self.scale[:-1]
        with np.errstate(over="ignore"):
            return z, np.clip((block.y - self.origin[-1]) / self.scale[-1], -1e100, 1e100)

    def distances(self, design: Design) -> np.ndarray:
        """How far each row lies from the medians, in deviations, in its farthest column."""
        columns = np.flatnonzero(self.deviation[:-1])
        distances, step = np.zeros(design.n_rows), _CHUNK_ENTRIES // (len(columns) + 1) + 1
        for start in range(0, design.n_rows if len(columns) else 0, step):
            rows = Design(design.by_rows[start : start + step][:, columns]).to_array()
            sizes = abs(rows - self.median[columns]) / self.deviation[columns]
            distances[start : start + step] = sizes.max(axis=1)
        return distances


def lower_median(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Of each column. It is one of the values, so a constant column centres to exactly zero."""
    if weights is None:
        return np.sort(values, axis=0)[(len(values) - 1) // 2]
    order = np.argsort(values, axis=0)
    below = np.cumsum(weights[order], axis=0)
    middle = np.argmax(below >= below[-1] * (0.5 - 1e-12), axis=0, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, 0), 0)[0]


def measure_frame(data: RowSource, fit_intercept: bool) -> Frame | None:
    """From a few rows; None if they are not finite."""
    size = min(max(_MAX_ENTRIES // data.n_features, _MIN_ROWS), _MAX_ROWS)
    return data.on_sample(size, 0, _frame_of, fit_intercept)


def _frame_of(sample: Dataset, fit_intercept: bool) -> Frame | None:
    X, p, weights = sample.design.by_columns, sample.n_features, sample.weights
    if not np.isfinite(X.data if sample.design.is_sparse else X).all():
        return None
    shares = np.full(sample.n_rows, 1.0) if weights is None else weights
    shares = shares / shares.sum()
    median, deviation, mean_distance = np.zeros((3, p + 1))
    filled = np.arange(p + 1)
    if sample.design.is_sparse:
        mean_distance[:p] = abs(X).T @ shares
        filled = np.append(np.flatnonzero((X != 0).T @ shares > 0.49), p)
        X = X[:, filled[:-1]].toarray()
    values = np.column_stack([X, sample.y])
    median[filled] = lower_median(values, weights)
    distances = abs(values - median[filled])
    deviation[filled], mean_distance[filled] = lower_median(distances, weights), shares @ distances
    spread = np.where(deviation > 0, deviation, mean_distance)
    if deviation[p] == 0 < spread[p]:  # most of y is tied, and the mean may be an outlier's
        untied = distances[:, -1] > 0
        spread[p] = lower_median(distances[untied, -1], shares[untied])

    shifted = np.full(p + 1, fit_intercept)
    if sample.design.is_sparse:  # shifting fills a column, so do it only where digits are at stake
        shifted[:p] &= abs(median[:p]) / 100 > spread[:p]
    origin = np.where(shifted, median, 0)
    reach = spread + abs(median - origin)
    scale = power_of_two(np.where(reach > 0, reach, abs(origin)))
    return Frame(origin, scale, median, deviation, reach)
