"""Linear regression that outliers do not carry away."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit._data.arguments import check_choice, check_integer, check_number
from steadfit._data.dataset import RowSource
from steadfit._progress import progress
from steadfit._solvers.robust import Settings, solve_robust
from steadfit.evaluation.coefficients import FTest, t_quantile
from steadfit.evaluation.table import feature_labels
from steadfit.regression._base import warn_of_rank
from steadfit.regression._robust_base import RobustModel

__all__ = ["RobustRegression"]


class RobustRegression(RobustModel):
    """Minimise mean loss(yᵢ − intercept − xᵢ·β) + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2).

    Beside a penalty, a smooth loss is rescaled to r²/2 near zero, so ``loss="squared"`` is
    `ElasticNet`. The Cauchy, truncated Cauchy, Welsch and bisquare losses have many minima: the fit
    is the one below a high-breakdown S-estimate, which also gives the scale. Huber and hypersurface
    take the scale median|r| / 0.6745 from their own residuals. The absolute loss is solved exactly.
    These three convex losses resist outliers in y, but not outliers in X. With a penalty, every
    loss takes its scale from its own residuals.

    Parameters
    ----------
    loss : str
        "welsch", "bisquare", "cauchy", "truncated_cauchy", "huber", "hypersurface", "absolute" or
        "squared"; see `steadfit.losses`.
    sigma : float, optional
        The width of the loss, in the units of y. By default it is the multiple of the scale that
        gives the `efficiency`. The squared and the absolute loss have none.
    efficiency : float or "auto"
        The precision of the fit under normal noise, as a share of that of least squares. "auto"
        is 0.95, lowered if the fit would slide away from its start. It plays no part once `sigma`
        is given.
    cutoff : float, optional
        Where the truncated Cauchy loss stops rising, in the units of y; by default twice sigma.
    alpha : float
        The strength of the penalty.
    l1_ratio : float
        ρ: 1 is the lasso's penalty, and 0 is ridge's.
    fit_intercept : bool
    max_iter : int
        The most passes over the rows for one stage of the fit.
    tol : float
        The fit stops when a Newton step would move the fitted values by less than this many
        scales, in root mean square, or by no more than rounding does.
    random_state : int, Generator or None
        Seeds the search for the start.
    verbose : bool
        Count the passes on a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Of minimum norm, where columns are dependent.
    intercept_ : float
    scale_ : float
        The robust standard deviation of the residuals; 0 if half of the rows are fitted exactly.
    sigma_, cutoff_, efficiency_ : float or None
        The values used, where the fit has them.
    weights_ : ndarray of shape (n_samples,)
        The weight of each row under the loss, from 0 to 1. For the absolute loss it is
        min(1, scale / |r|).
    outliers_ : ndarray of shape (n_samples,)
        Whether each residual is beyond 2.5 scales. Like `weights_`, it is None for a Dask array
        of over ten million rows.
    stderr_, intercept_stderr_
        Robust standard errors; NaN with a penalty, and for a coefficient that is not unique.
    df_resid_ : float
        The sample size less the rank of [1, X]; NaN with a penalty.
    origin_, covariance_factor_, noise_
        The fitted value at x has the standard error ``norm([1, x - origin_] @ covariance_factor_)``
        and a new row scatters about it by `noise_`. Absent for fits without standard errors.
    profile_ : ndarray of shape (n_features, 2)
        Each column's standard deviation and correlation with y, by which `f_test` recognises it.
    loss_ : str
    centred_ : bool
        The `loss` and the `fit_intercept` of the fit.
    optimality_ : float
        The size of the last step, as `tol` measures it; for the absolute loss, the relative
        duality gap.
    n_iter_ : int
        The steps of the last stage.
    """

    origin_: np.ndarray
    covariance_factor_: np.ndarray
    noise_: float
    profile_: np.ndarray

    def __init__(
        self,
        loss: str = "welsch",
        *,
        sigma: float | None = None,
        efficiency: float | str = "auto",
        cutoff: float | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-10,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.sigma = sigma
        self.efficiency = efficiency
        self.cutoff = cutoff
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: RowSource) -> dict[str, Any]:
        return self._solve(data, self._settings())

    def _solve(self, data: RowSource, settings: Settings) -> dict[str, Any]:
        alpha = check_number("alpha", self.alpha, at_least=0)
        with progress(self.verbose, None, "pass") as on_pass:
            fit = solve_robust(data, alpha, settings, on_pass)
        if fit.rank is not None and fit.rank - self.fit_intercept < data.n_features:
            warn_of_rank(data, self.fit_intercept, fit.dependent)
        names = ("origin_", "covariance_factor_", "noise_", "profile_")
        return self._attributes(fit, data) | dict(zip(names, fit.uncertainty or (), strict=False))

    def _require_inference(self) -> None:
        self._require_fitted()
        if not hasattr(self, "covariance_factor_"):
            raise ValueError(
                "this fit has no inference: it needs alpha=0, and more rows than columns"
            )

    def predict_interval(
        self, X: Any, level: float = 0.95, *, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(low, high)`` for a new row that is no outlier, or with ``kind="mean"`` for
        the fitted value.
        """
        self._require_inference()
        noise = self.noise_ * (check_choice("kind", kind, ("prediction", "mean")) == "prediction")
        quantile, design = t_quantile(level, self.df_resid_), self._read_design(X)
        prediction = self._predict(design)
        unit = abs(self.covariance_factor_[0]).max() or self.noise_ or 1.0
        factor = self.covariance_factor_ / unit
        loadings = (
            part.centred(self.origin_).dot(factor[1:]) + factor[0] for part in design.parts()
        )
        spreads = np.concatenate([np.linalg.norm(part, axis=1) for part in loadings])
        margin = quantile * np.hypot(unit * spreads, noise)
        return prediction - margin, prediction + margin

    def f_test(self, smaller: "RobustRegression | Sequence[int | str]") -> FTest:
        """Test a nested model against this one, by Wald's test with the robust covariance.

        Parameters
        ----------
        smaller : RobustRegression, or list of int or str
            A fit to some of the columns and the same rows; or just those columns, by position or
            by name. A small p-value says that the other columns matter.
        """
        self._require_inference()
        dropped = np.delete(np.arange(self.n_features_in_), self._positions(smaller))
        if len(dropped) == 0:
            raise ValueError("the smaller model must leave out at least one column")
        stderr = self.stderr_[dropped]
        if not (stderr > 0).all():
            raise ValueError("the columns to test must be independent, and the fit not exact")
        loadings = self.covariance_factor_[1 + dropped] / stderr[:, None]
        whitened = np.linalg.lstsq(loadings, self.coef_[dropped] / stderr)[0]
        return FTest.from_statistic(
            whitened @ whitened / len(dropped), len(dropped), self.df_resid_
        )

    def _positions(self, smaller: Any) -> list[int]:
        if isinstance(smaller, RobustRegression):
            smaller._require_inference()
            same = np.isclose(smaller.profile_[:, None], self.profile_, 1e-9, [0, 1e-9]).all(axis=2)
            if (same.sum(axis=1) != 1).any() or smaller.centred_ != self.centred_:
                raise ValueError(
                    "smaller is not nested in this model: it needs the same rows, y and "
                    "fit_intercept, and each of its columns must match just one of these"
                )
            return same.argmax(axis=1).tolist()
        if isinstance(smaller, str) or not np.iterable(smaller):
            raise TypeError(f"smaller must be a list of columns or a fitted model, got {smaller!r}")
        labels, last = feature_labels(self), self.n_features_in_ - 1
        return [
            labels.index(check_choice("each column of smaller", column, labels))
            if isinstance(column, str)
            else check_integer("each column of smaller", column, at_least=0, at_most=last)
            for column in smaller
        ]
