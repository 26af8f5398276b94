"""The sizes of the residuals, from which every robust scale is taken."""

from dataclasses import dataclass
from functools import cached_property
from math import exp, log

import numpy as np
from scipy.optimize import brentq

from steadfit import _kernels
from steadfit._solvers.robust.tuning import ScaleLoss
from steadfit.losses import Cauchy

NORMAL_MEDIAN = 0.6745
"""The median of |r| for standard normal r, rounded as is customary."""

OUTLIER_SCALES = 2.5
"""A row is an outlier if its residual is beyond this many scales."""

MAX_EXACT = 2**15
"""How many residuals of a distributed source travel as they are; more are first binned."""


@dataclass(frozen=True, eq=False)
class Spread:
    """Absolute residuals and their positive weights. Those of two blocks merge with ``+``.

    With a `focus`, a long list is thinned to the means of narrow bins. The bins narrow towards the
    focus, so a median near it stays exact, and a smooth mean changes by about 1e-8.
    """

    sizes: np.ndarray
    weights: np.ndarray | None
    focus: float | None = None

    @classmethod
    def of(cls, residuals: np.ndarray, weights: np.ndarray | None, focus: float | None) -> "Spread":
        """From residuals, which are overwritten."""
        if weights is not None and not weights.all():
            residuals, weights = residuals[weights > 0], weights[weights > 0]
        return cls(np.abs(residuals, out=residuals), weights, focus)._thinned()

    def __add__(self, other: "Spread") -> "Spread":
        sizes = np.concatenate([self.sizes, other.sizes])
        return Spread(sizes, np.concatenate([self._masses, other._masses]), self.focus)._thinned()

    @property
    def _masses(self) -> np.ndarray:
        return np.ones_like(self.sizes) if self.weights is None else self.weights

    def _thinned(self) -> "Spread":
        if self.focus is None or len(self.sizes) <= MAX_EXACT:
            return self
        distance = np.log(np.maximum(self.sizes / self.focus, 1e-300))
        position = np.arcsinh(1e6 * distance) * 256 + np.clip(distance, -6, 4) * 2048
        bins = (position - np.floor(position.min())).astype(np.intp)
        masses = np.bincount(bins, self._masses)
        sums = np.bincount(bins, self._masses * self.sizes)
        filled = masses > 0
        return Spread(sums[filled] / masses[filled], masses[filled], self.focus)

    def quantile(self, share: float) -> float:
        """As if each row were repeated by its weight; midway between two rows where it falls so."""
        if self.weights is None:
            position = share * len(self.sizes)
            high = min(int(position + 1e-9), len(self.sizes) - 1)
            sizes = np.partition(self.sizes, high)
            between = high > 0 and abs(position - high) < 1e-9
            return float((sizes[:high].max() + sizes[high]) / 2 if between else sizes[high])
        order = np.argsort(self.sizes)
        below = np.cumsum(self.weights[order])
        ends = np.searchsorted(below, share * below[-1] * np.array([1 - 1e-12, 1 + 1e-12]))
        return float(self.sizes[order[np.minimum(ends, len(order) - 1)]].mean())

    @cached_property
    def median_scale(self) -> float:
        return self.quantile(0.5) / NORMAL_MEDIAN

    def m_scale(self, loss: ScaleLoss, share: float, floor: float, guess: float) -> float:
        """The scale at which the mean loss is `share` of its bound, or 0 if below `floor`."""
        mass = len(self.sizes) if self.weights is None else self.weights.sum()
        unit, target = loss.sigma_in_scales, share * loss.bound * mass
        sigma = _kernels.s_estimate.m_scale(
            self.sizes, self.weights, loss.unit, target, unit * floor, unit * guess
        )
        return sigma / unit

    def cauchy_scale(self, floor: float) -> float:
        """The likeliest scale of Cauchy noise, or 0 if below `floor`: its weights average 1/2."""

        def excess(log_scale: float) -> float:
            return self.mean(Cauchy(exp(log_scale)).weight(self.sizes)) - 0.5

        if excess(log(floor)) >= 0:
            return 0.0
        return exp(brentq(excess, log(floor), log(2 * self.quantile(0.7)), xtol=1e-14))

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean of a value for each of `sizes`."""
        if self.weights is None:
            return float(values.sum()) / len(values)
        return float(self.weights @ values / self.weights.sum())
