"""Regression stated as a noise model and a prior."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_number
from steadfit._data.dataset import Dataset, RowSource
from steadfit._solvers.densities import likeliest_scale, log_density
from steadfit._solvers.least_squares.evidence import maximise_evidence
from steadfit._solvers.least_squares.spectrum import decompose
from steadfit.regression._base import LinearModel, linear_attributes
from steadfit.regression.lasso import Lasso
from steadfit.regression.lasso_cv import LassoCV
from steadfit.regression.linear import LinearRegression
from steadfit.regression.robust import RobustRegression
from steadfit.regression.robust_cv import RobustRegressionCV

__all__ = ["MAPRegression"]

_LOSS_OF_NOISE = {"gaussian": "squared", "laplace": "absolute", "cauchy": "cauchy"}


class MAPRegression(LinearModel):
    """Minimise −log likelihood − log prior: the MAP fit, or with no prior the most likely one.

    y = intercept + Xβ + noise, where the noise of each row is independent, and so is the prior of
    each slope. The intercept has a flat prior. The fit is that of `LinearRegression`, `Ridge`,
    `Lasso` or `RobustRegression` at the matching `alpha_`.

    Scales left as None are estimated. With no prior, by maximum likelihood. With Gaussian noise
    and a Gaussian prior, by maximising the evidence. Otherwise from a cross-validated fit: the
    noise from its residuals, allowing for its degrees of freedom, and the prior from its penalty.

    Parameters
    ----------
    noise : {"gaussian", "laplace", "cauchy"}
    prior : {None, "gaussian", "laplace"}
    noise_scale, prior_scale : float, optional
        The ``scale`` of `scipy.stats.norm`, `laplace` or `cauchy`.
    fit_intercept : bool
    random_state : int, Generator or None
        Seeds the folds, and the start of a Cauchy fit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    noise_, prior_ : str or None
        The families of the fit.
    noise_scale_, prior_scale_ : float or None
        The scales used. The noise scale of an exact fit is 0.
    alpha_ : float
        The penalty of the matching estimator.
    log_evidence_ : float
        log p(y), with β and the intercept integrated out. This and the rest are there only for
        Gaussian noise with a Gaussian prior.
    covariance_ : ndarray of shape (n_features, n_features)
        The posterior covariance of β.
    axes_, axis_scales_, x_mean_, level_scale_
        The posterior as it is stored: the directions that X spans and the standard deviation of β
        along each (across them it is the prior's); the mean row, and that of the fit there.
    """

    noise_: str
    prior_: str | None
    noise_scale_: float
    prior_scale_: Any
    axes_: np.ndarray
    axis_scales_: np.ndarray
    x_mean_: np.ndarray
    level_scale_: float

    def __init__(
        self,
        noise: str = "gaussian",
        prior: str | None = None,
        *,
        noise_scale: float | None = None,
        prior_scale: float | None = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.noise = noise
        self.prior = prior
        self.noise_scale = noise_scale
        self.prior_scale = prior_scale
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def _fit(self, data: RowSource) -> dict[str, Any]:
        check_choice("noise", self.noise, _LOSS_OF_NOISE)
        check_choice("prior", self.prior, (None, "gaussian", "laplace"))
        for name in ("noise_scale", "prior_scale"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)
        if self.prior is None and self.prior_scale is not None:
            raise ValueError('prior_scale needs prior="gaussian" or prior="laplace"')
        with _kernels.around_lapack(data.n_used, data.n_features):
            if self.prior is None:
                fitted = self._maximise_likelihood(data)
            elif self.noise == self.prior == "gaussian":
                fitted = self._gaussian_posterior(data)
            else:
                fitted = self._maximise_posterior(data)
        return fitted | {"noise_": self.noise, "prior_": self.prior}

    def _solve(self, data: RowSource, alpha: float, noise_scale: float | None) -> dict[str, Any]:
        if self.noise != "gaussian":
            sigma = noise_scale or None if self.noise == "cauchy" else None
            model = RobustRegression(sigma=sigma, alpha=alpha, **self._robust_arguments())
            fitted = model._solve(data, replace(model._settings(), likeliest=True))
        elif alpha:
            fitted = Lasso(alpha, fit_intercept=self.fit_intercept)._fit(data)
        else:
            fitted = LinearRegression(fit_intercept=self.fit_intercept)._fit(data)
        return {"coef_": fitted["coef_"], "intercept_": fitted["intercept_"], "alpha_": alpha}

    def _robust_arguments(self) -> dict[str, Any]:
        return {
            "loss": _LOSS_OF_NOISE[self.noise],
            "l1_ratio": float(self.prior != "gaussian"),
            "fit_intercept": self.fit_intercept,
            "random_state": self.random_state,
        }

    def _scale_of(self, data: RowSource, fitted: dict[str, Any]) -> float:
        return float(likeliest_scale(self.noise, data, fitted["coef_"], fitted["intercept_"]))

    def _maximise_likelihood(self, data: RowSource) -> dict[str, Any]:
        fitted = self._solve(data, 0.0, self.noise_scale)
        scale = self.noise_scale or self._scale_of(data, fitted)
        return fitted | {"noise_scale_": scale, "prior_scale_": None}

    def _maximise_posterior(self, data: RowSource) -> dict[str, Any]:
        noise_scale, prior_scale, alpha = self.noise_scale, self.prior_scale, 0.0
        if noise_scale is None or prior_scale is None:
            alpha, estimate = self._cross_validate(data)
            noise_scale = noise_scale or estimate
        # −log likelihood = Σ loss / unit + constant, with the loss scaled as beside a penalty.
        unit = {"gaussian": noise_scale**2, "laplace": noise_scale, "cauchy": noise_scale**2 / 2}
        share, power = unit[self.noise] / data.weight, 2 if self.prior == "gaussian" else 1
        if prior_scale is None:
            prior_scale = (share / alpha) ** (1 / power) if alpha else np.inf
        else:
            alpha = share / prior_scale**power
        scales = {"noise_scale_": float(noise_scale), "prior_scale_": float(prior_scale)}
        return self._solve(data, alpha, noise_scale) | scales

    def _cross_validate(self, data: RowSource) -> tuple[float, float]:
        """The best alpha, and the noise scale of its fit."""
        model: LinearModel
        if self.noise == "gaussian":
            model = LassoCV(fit_intercept=self.fit_intercept, random_state=self.random_state)
        else:
            model = RobustRegressionCV(**self._robust_arguments())
        pilot = model._fit(data)
        df = float(np.count_nonzero(pilot["coef_"]))
        if self.prior == "gaussian":
            ridge_alphas = np.array([pilot["alpha_"] * data.weight])
            df = decompose(data, self.fit_intercept).df(ridge_alphas)[0]
        spare = max(data.sample_size - df - self.fit_intercept, 1)
        return pilot["alpha_"], self._scale_of(data, pilot) * np.sqrt(data.sample_size / spare)

    def _gaussian_posterior(self, data: RowSource) -> dict[str, Any]:
        known = self.noise_scale is not None
        df = (data.weight if known else data.sample_size) - self.fit_intercept
        if df <= 0 and not known:
            raise ValueError("noise_scale cannot be estimated from n_samples=1")
        # Where the noise is estimated, weights that average below 1 are scaled up to average 1.
        boost = 1.0 if known else np.sqrt(data.sample_size / data.weight)
        spectrum = decompose(data, self.fit_intercept).reweighted(boost)
        sigma, xi, log_evidence = maximise_evidence(
            spectrum, df, self.noise_scale, self.prior_scale
        )
        weight, alpha = data.weight * boost**2, (sigma / xi) ** 2
        return linear_attributes(*spectrum.solve(np.array([alpha])), flat=True) | {
            "noise_scale_": sigma,
            "prior_scale_": xi,
            "alpha_": float(alpha / boost**2),
            "log_evidence_": float(log_evidence - np.log(weight) / 2 * self.fit_intercept),
            "axes_": spectrum.expand(np.eye(len(spectrum.singular))),
            "axis_scales_": sigma / np.hypot(spectrum.singular, sigma / xi),
            "x_mean_": spectrum.x_mean,
            "level_scale_": float(sigma / np.sqrt(weight) * self.fit_intercept),
        }

    @property
    def covariance_(self) -> np.ndarray:
        along, p = self.axes_ * self.axis_scales_, self.n_features_in_
        if self.axes_.shape[1] == p:
            return along @ along.T
        return along @ along.T + self.prior_scale_**2 * (np.eye(p) - self.axes_ @ self.axes_.T)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(low, high)`` of the posterior of a new y, or with ``kind="mean"`` of its mean.

        It needs Gaussian noise and a Gaussian prior, and takes their scales as known.
        """
        design = self._read_design(X)
        if not hasattr(self, "axes_"):
            raise ValueError('intervals need noise="gaussian" and prior="gaussian"')
        noisy = check_choice("kind", kind, ("prediction", "mean")) == "prediction"
        quantile = special.ndtri(0.5 + check_number("level", level, above=0, below=1) / 2)
        prediction, spreads = self._predict(design), []
        for part in design.parts():
            rows = part.centred(self.x_mean_)
            along = rows.dot(self.axes_)
            spread = np.hypot.reduce(along * self.axis_scales_, axis=1, initial=self.level_scale_)
            if along.shape[1] < design.n_features:
                across = (rows.to_array() - along @ self.axes_.T) * self.prior_scale_
                spread = np.hypot(spread, np.linalg.norm(across, axis=1))
            spreads.append(spread)
        margin = quantile * np.hypot(np.concatenate(spreads), self.noise_scale_ * noisy)
        return prediction - margin, prediction + margin

    def log_likelihood(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Σ wᵢ log p(yᵢ | xᵢ) at the fitted coefficients and scale, with all its constants."""
        design = self._read_design(X)
        data = Dataset.from_input(design.matrix, y, sample_weight)
        if data.n_targets > 1:
            raise ValueError(f"y must have one column, got {data.n_targets}")
        if self.noise_scale_ == 0:
            raise ValueError("the fit is exact, so its likelihood is infinite; give noise_scale")
        residuals = data.targets[:, 0] - self._predict(design)
        terms = log_density(self.noise_, residuals[data.used_rows], self.noise_scale_)
        return float(terms.sum() if data.weights is None else data.weights[data.used_rows] @ terms)

    def log_posterior(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The log-likelihood plus the log-density of the prior at `coef_`, with its constants.

        It is not divided by the evidence.
        """
        likelihood = self.log_likelihood(X, y, sample_weight)
        if self.prior_ is None:
            return likelihood
        return likelihood + float(log_density(self.prior_, self.coef_, self.prior_scale_).sum())
