"""Centred Gaussian, Laplace and Cauchy densities, and their most likely scales."""

import numpy as np

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.triangles import EPSILON
from steadfit.losses import Cauchy


def log_density(family: str, values: np.ndarray, scale: float) -> np.ndarray:
    z = values / scale
    if family == "gaussian":
        return -(z**2) / 2 - np.log(np.sqrt(2 * np.pi) * scale)
    if family == "laplace":
        return -abs(z) - np.log(2 * scale)
    return -Cauchy(1.0).value(z) - np.log(np.pi * scale)


def likeliest_scale(family: str, data: RowSource, coef: np.ndarray, intercept: float) -> float:
    """The scale that maximises the likelihood of a fit's residuals; 0 for an exact fit."""
    total, nonzero, smallest = data.reduce(_sizes, coef, intercept)
    mean = total / data.weight
    if family == "laplace" or mean == 0:
        return mean
    if family == "gaussian":
        return mean * np.sqrt(data.reduce(_squares, coef, intercept, mean) / data.weight)
    if 2 * nonzero <= data.weight:
        return 0.0
    # The Cauchy weights average 1/2 at the maximum. Newton's method in log scale, bracketed.
    low, high = np.log(min(smallest) * EPSILON), np.log(2 * mean)
    log_scale = np.log(mean)
    for _ in range(100):
        weights, slope = data.reduce(_cauchy_sums, coef, intercept, np.exp(log_scale))
        excess = weights - data.weight / 2
        low, high = (low, log_scale) if excess > 0 else (log_scale, high)
        if abs(excess) <= 1e-12 * slope:
            break
        log_scale -= excess / max(slope, abs(excess) / 100)
        log_scale = log_scale if low < log_scale < high else (low + high) / 2
    return float(np.exp(log_scale))


def _residuals(block: Dataset, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, np.ndarray]:
    """|r| and the weight of the rows in use. What is only rounding counts as 0."""
    rows, slopes = block.used_rows, block.design.dot(coef)
    sizes = abs(block.y - intercept - slopes)[rows]
    rounding = abs(intercept) + abs(slopes[rows]) + np.median(abs(slopes[rows]))
    sizes[sizes <= 64 * EPSILON * rounding] = 0
    return sizes, np.ones(len(rows)) if block.weights is None else block.weights[rows]


def _sizes(block: Dataset, coef: np.ndarray, intercept: float) -> tuple[float, float, list[float]]:
    sizes, weights = _residuals(block, coef, intercept)
    positive = sizes > 0
    return float(weights @ sizes), weights @ positive, [sizes[positive].min(initial=np.inf)]


def _squares(block: Dataset, coef: np.ndarray, intercept: float, unit: float) -> float:
    sizes, weights = _residuals(block, coef, intercept)
    return weights @ (sizes / unit) ** 2


def _cauchy_sums(block: Dataset, coef: np.ndarray, intercept: float, scale: float) -> np.ndarray:
    sizes, weights = _residuals(block, coef, intercept)
    shares = Cauchy(scale).weight(sizes)
    return np.array([shares, 2 * shares * (1 - shares)]) @ weights
