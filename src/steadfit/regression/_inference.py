"""The inference methods of `LinearRegression`. A plain fit pays for none of them."""

from typing import Any

import numpy as np

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_integer
from steadfit._data.dataset import Dataset
from steadfit._data.inputs import check_weights
from steadfit._data.moments import Moments
from steadfit._solvers.least_squares.factor import factor_moments
from steadfit.evaluation.coefficients import FTest, coefficient_columns, t_quantile
from steadfit.evaluation.inference import Inference, Influence
from steadfit.evaluation.table import Table, feature_labels
from steadfit.regression._base import LinearModel


class _NoInferenceError(ValueError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "stderr_")`` is False."""


class InferenceMixin(LinearModel):
    moments_: Moments
    centred_: bool
    residual_rms_: np.ndarray

    def _inference(self, weights: str = "frequency") -> Inference:
        self._require_fitted()
        precision = check_choice("weights", weights, ("frequency", "precision")) == "precision"
        if not hasattr(self, "residual_rms_"):
            raise _NoInferenceError(
                "this fit has no inference: it needs positive=False, more rows than columns, and "
                'for a large sparse X, solver="normal"'
            )
        with _kernels.around_lapack(self.n_features_in_):
            factor = factor_moments(self.moments_, self.centred_)
        return Inference(factor, self.centred_, self.residual_rms_, precision)

    def _training_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, np.ndarray]:
        """The data of the fit, given again, and its residuals."""
        data = Dataset.from_input(X, y, sample_weight)
        self._check_columns(X, data.n_features)
        moments, p = self.moments_, data.n_features
        same = (data.n_used, p + data.n_targets) == (moments.n_rows, len(moments.scale))
        if not (same and np.isclose(data.weight, moments.weight, atol=0)):
            raise ValueError("X, y and sample_weight must be those that the model was fitted to")
        return data, data.targets - self._predict(data.design).reshape(data.targets.shape)

    @property
    def stderr_(self) -> np.ndarray:
        return self._inference().stderr()[1:].T.reshape(self.coef_.shape)

    @property
    def intercept_stderr_(self) -> Any:
        stderr = self._inference().stderr()[0]
        return float(stderr[0]) if self.coef_.ndim == 1 else stderr

    @property
    def condition_number_(self) -> float:
        return self._inference().condition_number()

    @property
    def singular_(self) -> np.ndarray:
        factor = self._inference().factor
        singular = np.zeros(min(self.moments_.n_rows, self.n_features_in_))
        singular[: factor.rank] = np.linalg.svd(factor.steps * factor.scale, compute_uv=False)
        return singular * np.sqrt(self.moments_.weight)

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        weights: str = "frequency",
        level: float = 0.95,
        target: int | None = None,
    ) -> Table:
        """The table of coefficients, with the statistics of the fit.

        Parameters
        ----------
        X, y, sample_weight : optional
            The data of the fit. ``cov="HC3"`` needs it, and so does the likelihood under
            precision weights.
        cov : {"classical", "HC3"}
            HC3 standard errors stay valid when the noise differs from row to row.
        weights : {"frequency", "precision"}
            Whether a weight counts observations, or is one observation's inverse variance as in
            R's ``lm``.
        level : float
            The confidence level of the intervals.
        target : int, optional
            Which column of y, if it has several.

        Returns
        -------
        Table
            Columns coef, stderr, t, p, low and high. Statistics n, df_resid, sigma, rss, r2,
            adj_r2, f_statistic and f_p_value (both classical), log_likelihood, aic and bic (which
            count sigma as a parameter, as R does), and condition_number.
        """
        inference, target = self._inference(weights), self._target(target)
        robust = check_choice("cov", cov, ("classical", "HC3")) == "HC3"
        if robust and (X is None or y is None):
            raise ValueError('cov="HC3" needs the data of the fit: summary(X, y, cov="HC3")')
        stderr, row_weights = inference.stderr()[:, target], None
        if X is not None:
            data, residuals = self._training_rows(X, y, sample_weight)
            row_weights = np.ones(1) if data.weights is None else data.weights
            stderr = inference.hc3_stderr(data, residuals[:, target]) if robust else stderr
        coef = np.r_[np.atleast_1d(self.intercept_)[target], np.atleast_2d(self.coef_)[target]]
        rows = slice(not self.centred_, None)
        unique = inference.factor.rank == self.n_features_in_
        return Table(
            f"Least squares: {cov} standard errors, {100 * level:g}% intervals",
            ["intercept", *feature_labels(self)][rows],
            coefficient_columns(coef[rows], stderr[rows], inference.df_resid, level),
            inference.statistics(target, row_weights),
            () if unique else ("Coefficients that dependent columns leave open have no stderr.",),
        )

    def _target(self, target: int | None) -> int:
        n_targets = len(self.residual_rms_)
        if target is None and n_targets > 1:
            raise ValueError(f"y has {n_targets} columns; choose one with target=")
        return check_integer("target", target or 0, at_least=0, at_most=n_targets - 1)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        kind: str = "prediction",
        weights: str = "frequency",
        sample_weight: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(low, high)`` for a new observation, or with ``kind="mean"`` for its mean.

        `weights` is as in `summary`; `sample_weight` gives the precisions of the new rows.
        """
        inference, design = self._inference(weights), self._read_design(X)
        prediction = self._predict(design)
        stderr = np.outer(np.sqrt(inference.distances(design)), inference.mean_stderr)
        precisions = check_weights(sample_weight, design.n_rows)
        if check_choice("kind", kind, ("prediction", "mean")) == "prediction":
            with np.errstate(divide="ignore"):
                spreads = np.ones(1) if precisions is None else precisions**-0.5
            stderr = np.hypot(stderr, np.outer(spreads, inference.sigma))
        margin = t_quantile(level, inference.df_resid) * stderr.reshape(prediction.shape)
        return prediction - margin, prediction + margin

    def influence(
        self, X: Any, y: Any, sample_weight: Any = None, *, weights: str = "frequency"
    ) -> Influence:
        """Leverage, residuals and Cook's distance of the rows that the model was fitted to.

        With frequency weights they describe one of a row's observations; see `summary`.
        """
        return self._inference(weights).influence(*self._training_rows(X, y, sample_weight))

    def f_test(
        self, smaller: "InferenceMixin", *, weights: str = "frequency", target: int | None = None
    ) -> FTest:
        """Test a `LinearRegression` on some of the columns, and the same rows, against this one.

        A small p-value says that the other columns matter.
        """
        if not isinstance(smaller, InferenceMixin):
            raise TypeError(f"smaller must be a LinearRegression, got {type(smaller).__name__}")
        full, part = self._inference(weights), smaller._inference(weights)
        target = self._target(target)
        ours, theirs = (
            np.r_[m.n_rows, m.weight, m.spread[m.n_features :]]
            for m in (full.moments, part.moments)
        )
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=0):
            raise ValueError("the two models must be fitted to the same y and sample_weight")
        df = full.n_parameters - part.n_parameters
        rms, smaller_rms = full.residual_rms[target], part.residual_rms[target]
        if df <= 0 or smaller_rms < rms * (1 - 1e-8):
            raise ValueError("smaller is not nested in this model; call larger.f_test(smaller)")
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = max((smaller_rms / rms) ** 2 - 1, 0)
        return FTest.from_statistic(gain * full.df_resid / df, df, full.df_resid)
