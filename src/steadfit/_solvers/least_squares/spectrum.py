"""The singular values of X, from which ridge follows at any alpha."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.linalg import lapack
from scipy.optimize import brentq

from steadfit._data.dataset import Dataset, Source
from steadfit._data.moments import Moments
from steadfit._solvers.least_squares.centring import Centred, is_wide
from steadfit._solvers.least_squares.dual import lifted_products
from steadfit._solvers.least_squares.factor import factor_data

_MAX_SPREAD = 1e6
"""Eigenvalues of a product matrix are used down to the largest over this: ten good digits.

Nearly square data has eigenvalues 100 times smaller still, which only a vanishing alpha feels.
"""


@dataclass(frozen=True)
class Spectrum:
    """√w·(X − x_mean) = U diag(singular) V', with the singular values positive and falling."""

    singular: np.ndarray
    projections: np.ndarray
    """(rank, targets): U' times the weighted, centred y."""
    residual_norms: np.ndarray
    """(targets,): the length of what U leaves of it."""
    expand: Callable[[np.ndarray], np.ndarray]
    """Multiplies by V, which wide data never forms."""
    x_mean: np.ndarray
    y_mean: np.ndarray
    moments: Moments | None = None
    left: np.ndarray | None = None
    """U, over the rows in use, where it came for free."""

    def reweighted(self, root: float) -> "Spectrum":
        """With every weight multiplied by root²."""
        parts = self.singular * root, self.projections * root, self.residual_norms * root
        return replace(self, singular=parts[0], projections=parts[1], residual_norms=parts[2])

    def shares(self, alphas: np.ndarray) -> np.ndarray:
        """(alphas, rank): α / (s² + α), the share of each direction that the penalty takes."""
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (1 + (self.singular / np.sqrt(alphas)[:, None]) ** 2)

    def df(self, alphas: np.ndarray) -> np.ndarray:
        """Σ s² / (s² + α)"""
        with np.errstate(over="ignore"):
            return (1 / (1 + (np.sqrt(alphas)[:, None] / self.singular) ** 2)).sum(axis=1)

    def _gains(self, alphas: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (self.singular[:, None] + alphas / self.singular[:, None])

    def solve(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients (features, targets) and intercepts, with one alpha for each target."""
        coefs = self.expand(self._gains(alphas) * self.projections)
        return coefs, self.y_mean - self.x_mean @ coefs

    def path(self, alphas: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients (features, alphas) and intercepts of one target."""
        coefs = self.expand(self._gains(alphas) * self.projections[:, [target]])
        return coefs, self.y_mean[target] - self.x_mean @ coefs

    def alpha_for_df(self, df: float) -> float:
        if df > len(self.singular):
            raise ValueError(f"df must be at most the rank of X, {len(self.singular)}; got {df:g}")
        return self._alpha_where(lambda alphas: self.df(alphas)[0], df)

    def alpha_for_radius(self, radius: float, target: int) -> float:
        def norm(alphas: np.ndarray) -> float:
            return scipy.linalg.norm(self._gains(alphas)[:, 0] * self.projections[:, target])

        return self._alpha_where(norm, radius)

    def _alpha_where(self, falling: Callable[[np.ndarray], float], goal: float) -> float:
        """The least alpha at which a function that falls to zero is at most `goal`."""
        if falling(np.zeros(1)) <= goal:
            return 0.0
        if goal == 0:
            return np.inf

        def excess(log_alpha: float) -> float:
            return falling(np.exp([log_alpha])) / goal - 1

        if not excess(-744) > 0 > excess(709):
            raise ValueError("the alpha that meets this radius or df is beyond float64; rescale X")
        return float(np.exp(brentq(excess, -744, 709, xtol=1e-15, maxiter=500)))

    def default_alphas(self, count: int) -> np.ndarray:
        """A falling grid from all but the null model to all but least squares."""
        if len(self.singular) == 0:
            return np.geomspace(1e3, 1e-3, count)
        low = 1e-4
        if self.moments is not None:
            # The best alpha shrinks by about the noise variance over the signal's sum of squares.
            spread = self.moments.spread[self.moments.n_features :] * np.sqrt(self.moments.weight)
            explained = ((self.projections / np.where(spread > 0, spread, 1)) ** 2).sum(axis=0)
            low = np.clip((1 - explained.max()) / self.moments.sample_size / 10, 1e-12, low)
        ends = np.clip(2 * np.log(self.singular[[0, -1]]) + np.log([1e3, low]), -744, 709)
        return np.exp(np.linspace(ends[0], ends[1], count))


def decompose(data: Source, fit_intercept: bool, gram: Moments | None = None) -> Spectrum:
    """By the eigenvalues of the smaller product matrix where they are accurate, else by an SVD."""
    if isinstance(data, Dataset) and is_wide(data):
        spectrum, weight = _from_rows(Centred(data, fit_intercept)), data.weight
    else:
        gram = gram or data.moments(False if isinstance(data, Dataset) else "auto")
        spectrum, weight = _from_gram(gram, fit_intercept), gram.weight
    if spectrum is not None:
        return spectrum
    factor = factor_data(data, fit_intercept, gram=gram)
    left, singular, right = _graded_svd(factor.steps, factor.scale)
    parts = singular, left.T @ factor.projections, factor.residual_rms
    spectrum = Spectrum(*parts, right.dot, factor.x_mean, factor.y_mean, factor.moments)
    return spectrum.reweighted(np.sqrt(weight))


def _from_gram(moments: Moments, fit_intercept: bool) -> Spectrum | None:
    about, p = (moments if fit_intercept else moments.about_zero()).to_gram(), moments.n_features
    unit = about.scale[:p].max()
    relative = about.scale[:p] / unit
    if relative.min() ** 2 * _MAX_SPREAD < 1:
        return None
    values, vectors = np.linalg.eigh(about.matrix[:p, :p] * relative * relative[:, None])
    if values[0] * _MAX_SPREAD <= values[-1]:
        return None
    singular, right, mean = np.sqrt(values[::-1]), vectors[:, ::-1].copy(), about.mean
    scaled = right.T @ (about.matrix[:p, p:] * relative[:, None]) / singular[:, None]
    rest = np.sqrt(np.maximum(about.matrix.diagonal()[p:] - (scaled**2).sum(axis=0), 0))
    parts = singular * unit, scaled * about.scale[p:], rest * about.scale[p:]
    return Spectrum(*parts, right.dot, mean[:p], mean[p:], moments).reweighted(about.weight**0.5)


def _from_rows(centred: Centred) -> Spectrum | None:
    products, unit, _ = lifted_products(centred)
    values, vectors = np.linalg.eigh(products)
    keep = slice(len(values) - centred.fit_intercept)
    values, left = values[keep][::-1], vectors[:, keep][:, ::-1].copy()
    if len(values) == 0 or values[-1] * 100 * _MAX_SPREAD <= values[0]:
        return None
    singular = np.sqrt(values) * unit

    def expand(rotated: np.ndarray) -> np.ndarray:
        return centred.tdot(left @ (rotated / singular[:, None]))

    parts = singular, left.T @ centred.targets, np.zeros(centred.data.n_targets)
    spectrum = Spectrum(*parts, expand, centred.x_mean, centred.y_mean, left=left)
    return spectrum.reweighted(centred.data.weight**0.5)


def _graded_svd(steps: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of steps * scale. Columns in very different units need the Jacobi method."""
    used = scale[steps.any(axis=0)]
    if len(used) == 0 or used.max() <= 1e3 * used.min():
        left, singular, right = np.linalg.svd(steps * scale, full_matrices=False)
        return left, singular, right.T
    singular, right, left, work, _, failed = lapack.dgejsv((steps * scale).T, joba=2, jobr=0)
    if failed:
        raise np.linalg.LinAlgError("the singular value decomposition of X did not converge")
    return left, singular * (work[0] / work[1]), right
