"""The covariance of an unpenalised robust fit, as a factor F with covariance F·F'."""

from math import sqrt

import numpy as np
from scipy import special

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.descent import Estimate
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.tuning import ScaleLoss
from steadfit.losses import Absolute, Loss


def convex_deviation(problem: Problem, fit: Estimate) -> float:
    """The d for which the covariance of a convex fit is d²·(Z'Z)⁻¹."""
    n, k, spread, loss = problem.data.sample_size, problem.rank, fit.spread, fit.loss
    if isinstance(loss, Absolute):
        # 1 / (2 × the density at 0), from the residuals within Hall and Sheather's bandwidth,
        # passing over those that the fit has made zero.
        share = min(2 * (0.75 * special.ndtri(0.975) ** 2 / np.pi / n) ** (1 / 3), 0.9)
        return spread.quantile((k + share * (n - k)) / n) / share
    # Huber's estimate, with his correction for small samples.
    curvature = loss.curvature(spread.sizes)
    slope = spread.mean(curvature)
    if slope == 0:
        return np.inf
    correction = 1 + k / (n - 1) * spread.mean((curvature - slope) ** 2) / slope**2
    mean_square = spread.mean((loss.weight(spread.sizes) * spread.sizes) ** 2)
    return sqrt(mean_square * n / (n - k)) * correction / slope


def sandwich_factor(
    problem: Problem, fit: Estimate, start: Estimate | None, bounded: ScaleLoss
) -> np.ndarray:
    """The sandwich of a redescending fit, which holds for skewed and unequal noise too.

    If the scale is that of the S-estimate `start`, its own error is counted, as in robustbase.
    """
    reader = problem.reader
    scale_fit = None if start is None else (start.coef, bounded.at(start.scale))
    hessian, variance, stretch, cross = problem.mean(_moments, fit.coef, fit.loss, scale_fit)
    if start is not None:
        sizes, narrow = start.spread.sizes, bounded.at(start.scale)
        bound = narrow.value(np.inf)
        stretch = reader.restrict(stretch) / start.spread.mean(
            narrow.derivative(sizes) * sizes / bound
        )
        shared = np.outer(stretch, reader.restrict(cross))
        excess = start.spread.mean((narrow.value(sizes) / bound) ** 2) - 0.25
        variance += excess * np.outer(stretch, stretch) - shared - shared.T
    diagonal = hessian.diagonal()
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    inverse = np.linalg.pinv(hessian * unit * unit[:, None], 1e-14, hermitian=True)
    values, vectors = np.linalg.eigh(inverse @ (variance * unit * unit[:, None]) @ inverse)
    roots = np.sqrt(np.maximum(values, 0) / problem.data.sample_size)
    return reader.expand(unit[:, None] * vectors * roots)


def _moments(
    block: Dataset,
    reader: Reader,
    coef: np.ndarray,
    loss: Loss,
    scale_fit: tuple[np.ndarray, Loss] | None,
) -> tuple[np.ndarray, ...]:
    """The sums of ψ′·zz', ψ²·zz', ψ′·r·z and ψ·χ·z, where χ is the start's loss over its bound."""
    residuals, sums, hessian = reader.sweep(block, coef, loss, 0.0)
    score = np.multiply(residuals, loss.weight(residuals), out=residuals)
    if scale_fit is None:
        weighted = score.copy()
    else:
        start, narrow = scale_fit
        weighted = narrow.value(reader.residuals(block, start))
        weighted /= narrow.value(np.inf)
        weighted *= score
    cross, variance = reader.multiply(block, weighted, np.square(score, out=score))
    return hessian, variance, sums[: len(coef)] - sums[len(coef) : -1], cross
