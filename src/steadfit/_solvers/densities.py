"""Centred Gaussian, Laplace and Cauchy densities, and their most likely scales."""

import numpy as np

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.triangles import EPSILON
from steadfit._solvers.robust.spread import Spread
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
    mean = data.reduce(_sizes, coef, intercept) / data.weight
    if family == "laplace" or mean == 0:
        return mean
    if family == "gaussian":
        return mean * np.sqrt(data.reduce(_squares, coef, intercept, mean) / data.weight)
    return mean * data.reduce(_spread, coef, intercept, mean).cauchy_scale(1e-100)


def _residuals(block: Dataset, coef: np.ndarray, intercept: float) -> tuple[np.ndarray, np.ndarray]:
    """|r| and the weight of the rows in use. What is only rounding counts as 0."""
    rows, slopes = block.used_rows, block.design.dot(coef)
    sizes = abs(block.y - intercept - slopes)[rows]
    rounding = abs(intercept) + abs(slopes[rows]) + np.median(abs(slopes[rows]))
    sizes[sizes <= 64 * EPSILON * rounding] = 0
    return sizes, np.ones(len(rows)) if block.weights is None else block.weights[rows]


def _sizes(block: Dataset, coef: np.ndarray, intercept: float) -> float:
    sizes, weights = _residuals(block, coef, intercept)
    return float(weights @ sizes)


def _squares(block: Dataset, coef: np.ndarray, intercept: float, unit: float) -> float:
    sizes, weights = _residuals(block, coef, intercept)
    return weights @ (sizes / unit) ** 2


def _spread(block: Dataset, coef: np.ndarray, intercept: float, unit: float) -> Spread:
    sizes, weights = _residuals(block, coef, intercept)
    return Spread(sizes / unit, weights, focus=1.0)
