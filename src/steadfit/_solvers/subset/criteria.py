"""Scores that weigh the fit of a subset against its size."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

INFORMATION = ("bic", "aic", "ebic")


@dataclass(frozen=True)
class Criteria:
    """Each takes sizes, and their RSS as a fraction of the null model's."""

    sample_size: float
    intercept: bool
    null_spread: float  # the null model's root mean squared residual
    n_kept: int
    n_free: int

    def penalty(self, name: str, sizes: np.ndarray) -> np.ndarray:
        """The intercept and the noise variance count as parameters, as in R."""
        price = 2 if name == "aic" else math.log(self.sample_size)
        penalty = price * (sizes + self.intercept + 1.0)
        if name == "ebic":
            chosen = np.maximum(sizes - self.n_kept, 0)
            log_count = gammaln(self.n_free + 1) - gammaln(chosen + 1)
            penalty += 2 * (log_count - gammaln(self.n_free - chosen + 1))
        return penalty

    def discount(self, name: str, largest: int) -> np.ndarray:
        """[size]: ranking by rss / discount[size] is ranking by the information criterion."""
        exponent = self.penalty(name, np.arange(largest + 1)) / self.sample_size
        return np.exp(-np.minimum(exponent, 600))

    def information(self, name: str, sizes: np.ndarray, rss: np.ndarray) -> np.ndarray:
        """−2 log-likelihood + penalty; −∞ for an exact fit."""
        with np.errstate(divide="ignore"):
            log_variance = np.log(rss) + 2 * math.log(self.null_spread)
        return self.sample_size * (log_variance + math.log(2 * math.pi) + 1) + self.penalty(
            name, sizes
        )

    def variance(self, sizes: np.ndarray, rss: np.ndarray) -> np.ndarray:
        """RSS over the residual degrees of freedom; NaN where there are none."""
        freedom = self.sample_size - self.intercept - sizes
        return rss / np.where(freedom > 0, freedom, np.nan)

    def adj_r2(self, sizes: np.ndarray, rss: np.ndarray) -> np.ndarray:
        return 1 - self.variance(sizes, rss) * (self.sample_size - self.intercept)

    def cp(self, sizes: np.ndarray, rss: np.ndarray, rank: int, full_rss: float) -> np.ndarray:
        """Mallows' Cp. The noise variance is that of the fit on all columns.

        If that fit is exact for want of rows, it is that of the largest inexact subset.
        """
        variances = self.variance(np.append(sizes, rank), np.append(rss, full_rss))
        if variances[-1] == 0:
            scaled = np.where(rss > 0, np.inf, 0)
        else:
            usable = np.flatnonzero(variances > 0)
            scaled = rss / variances[usable[-1]] if len(usable) else np.zeros(len(rss))
        return scaled - self.sample_size + 2 * (sizes + self.intercept)
