"""Inference for a least-squares fit: from its triangular factor, and row by row from the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset
from steadfit._data.design import Design
from steadfit._solvers.least_squares.factor import Factor
from steadfit.evaluation.coefficients import FTest

__all__ = ["Influence"]


@dataclass(frozen=True, eq=False)
class Influence:
    """How much each row matters to a least-squares fit. Rows of zero weight have no leverage.

    Attributes
    ----------
    leverage : ndarray of shape (n_samples,)
        The diagonal of the hat matrix.
    residuals, standardized_residuals, cooks_distance : ndarray shaped like y
        y − prediction; the same over its standard error; and how far the coefficients would move
        without the row, in units of their confidence region.
    """

    leverage: np.ndarray
    residuals: np.ndarray
    standardized_residuals: np.ndarray
    cooks_distance: np.ndarray


class Inference:
    """The sampling distribution of a fit, under frequency or precision weights.

    Sums are taken with the weights scaled to add up to 1. Since only `n` then depends on what the
    weights mean, one set of formulas serves both meanings.
    """

    def __init__(
        self, factor: Factor, fit_intercept: bool, residual_rms: np.ndarray, precision: bool
    ) -> None:
        assert factor.moments is not None
        self.factor, self.moments, self.fit_intercept = factor, factor.moments, fit_intercept
        self.residual_rms, self.precision = residual_rms, precision
        self.n = float(self.moments.n_rows) if precision else self.moments.sample_size
        self.n_parameters = factor.rank + fit_intercept
        self.df_resid = self.n - self.n_parameters
        self.mean_stderr = residual_rms / np.sqrt(self.df_resid if self.df_resid > 0 else np.nan)
        # The weight that one observation has, in the units of the given weights.
        self.unit_weight = 1.0 if precision else self.moments.weight / self.n
        self.sigma = self.mean_stderr * np.sqrt(self.moments.weight / self.unit_weight)

    @cached_property
    def _whitener(self) -> np.ndarray:
        """(features, rank): X − mean times this has orthonormal columns."""
        factor = self.factor
        whitener = np.zeros((len(factor.scale), factor.rank))
        with _kernels.around_lapack(factor.rank):
            inverse = factor.solve(np.eye(factor.rank))
        whitener[factor.independent] = inverse / factor.scale[factor.independent, None]
        return whitener

    @cached_property
    def _loadings(self) -> np.ndarray:
        """How the intercept and each slope depend on [1, whitened X]; NaN where not unique."""
        factor, p = self.factor, len(self.factor.scale)
        loadings = np.zeros((1 + p, 1 + factor.rank))
        loadings[0, 0], loadings[0, 1:] = self.fit_intercept, -factor.x_mean @ self._whitener
        loadings[1:, 1:] = self._whitener
        loadings[~factor.estimable] = np.nan
        return loadings

    def stderr(self) -> np.ndarray:
        """(1 + features, targets): the classical standard errors, the intercept's first."""
        return np.outer(np.hypot.reduce(self._loadings, axis=1), self.mean_stderr)

    def condition_number(self) -> float:
        """Of the independent columns, centred and scaled to equal length."""
        triangle = self.factor.triangle
        if triangle.size == 0:
            return 1.0
        with _kernels.around_lapack(len(triangle)):
            return float(np.linalg.cond(triangle / np.linalg.norm(triangle, axis=0)))

    def statistics(self, target: int, weights: np.ndarray | None) -> dict[str, float]:
        """The fit's statistics. Precision weights enter the likelihood, which needs them all."""
        moments, n, column = self.moments, self.n, self.moments.n_features + target
        spread = np.hypot(moments.spread[column], moments.mean[column] * (not self.fit_intercept))
        rms, root_weight = self.residual_rms[target], np.sqrt(moments.weight / self.unit_weight)
        with np.errstate(all="ignore"):
            unexplained = (rms / spread) ** 2
            explained = np.sum((self.factor.projections[:, target] / spread) ** 2)
            df_resid = np.float64(self.df_resid if self.df_resid > 0 else np.nan)
            test = FTest.from_statistic(
                explained / self.factor.rank / (unexplained / df_resid), self.factor.rank, df_resid
            )
            likelihood = -n / 2 * (np.log(2 * np.pi / n) + 2 * np.log(rms * root_weight) + 1)
            statistics = {
                "n": n,
                "df_resid": self.df_resid,
                "sigma": self.sigma[target],
                "rss": (rms * root_weight) ** 2,
                "r2": explained / (explained + unexplained),
                "adj_r2": 1 - unexplained * (n - self.fit_intercept) / df_resid,
                "f_statistic": test.statistic,
                "f_p_value": test.p_value,
            }
        if self.precision and weights is not None:
            likelihood += np.log(weights[weights > 0]).sum() / 2
        if not self.precision or weights is not None:
            k = self.n_parameters + 1  # sigma counts, as in R
            statistics["log_likelihood"] = likelihood
            statistics |= {"aic": 2 * k - 2 * likelihood, "bic": k * np.log(n) - 2 * likelihood}
        statistics["condition_number"] = self.condition_number()
        return {name: float(value) for name, value in statistics.items()}

    def _whiten(self, design: Design) -> np.ndarray:
        return design.centred(self.factor.x_mean).dot(self._whitener)

    def distances(self, design: Design) -> np.ndarray:
        """The variance of each row's fitted value, over that of the mean of y."""
        whitened = map(self._whiten, design.parts())
        return np.concatenate([np.einsum("ij,ij->i", z, z) for z in whitened]) + self.fit_intercept

    def _observation_shares(self, data: Dataset) -> np.ndarray:
        """The share of all the weight that one observation in each row has."""
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        return weights / data.weight if self.precision else (weights > 0) / self.n

    def influence(self, data: Dataset, residuals: np.ndarray) -> Influence:
        shares = self._observation_shares(data)
        leverage = np.minimum(shares * self.distances(data.design), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            standardized = (
                residuals / self.mean_stderr * np.sqrt(shares / _slack(leverage))[:, None]
            )
            cooks = standardized**2 * (leverage / _slack(leverage) / self.n_parameters)[:, None]
        columns = (values.reshape(data.y.shape) for values in (residuals, standardized, cooks))
        return Influence(leverage, *columns)

    @_kernels.in_parallel
    def hc3_stderr(self, data: Dataset, residuals: np.ndarray) -> np.ndarray:
        """(1 + features,): the sandwich standard errors, with residuals over 1 − leverage."""
        shares, unit = self._observation_shares(data), abs(residuals).max() or 1.0
        row_shares = (1.0 if data.weights is None else data.weights) / data.weight
        scores = np.sqrt(shares * row_shares) * residuals / unit
        meat = np.zeros((1 + self.factor.rank,) * 2)
        for part in data.design.parts():
            z, rows = self._whiten(part), slice(part.first_row, part.first_row + part.n_rows)
            z = np.c_[np.full(len(z), float(self.fit_intercept)), z]
            z *= (scores[rows] / _slack(shares[rows] * np.einsum("ij,ij->i", z, z)))[:, None]
            meat += z.T @ z
        sizes = np.hypot.reduce(self._loadings, axis=1)
        directions = self._loadings / np.where(sizes > 0, sizes, 1)[:, None]
        return unit * sizes * np.sqrt(np.einsum("ij,ij->i", directions @ meat, directions))


def _slack(leverage: np.ndarray) -> np.ndarray:
    """1 − leverage; NaN for a row that the fit must pass through, whose residual says nothing."""
    return np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
