"""Ridge regression with its penalty chosen by cross-validation."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_flag, check_grid
from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.folds import FoldMoments, Folds
from steadfit._solvers.least_squares import validation
from steadfit._solvers.least_squares.centring import is_wide
from steadfit._solvers.least_squares.ridge import from_spectrum
from steadfit._solvers.least_squares.spectrum import Spectrum, decompose
from steadfit.evaluation.cv_result import RULES, CVResult, pool_errors
from steadfit.evaluation.splitting import make_folds
from steadfit.regression._base import LinearModel
from steadfit.regression.ridge import ridge_attributes

__all__ = ["RidgeCV"]

_MAX_KEPT_ERRORS = 200_000


class _Curves(NamedTuple):
    """Errors by (curve, alpha), in units of `unit` squared; one curve, or one for each target."""

    mean: np.ndarray
    stderr: np.ndarray
    fold_errors: np.ndarray | None
    unit: float


class _GivenPrediction(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, prediction: np.ndarray) -> np.ndarray:
        return prediction


class RidgeCV(LinearModel):
    """`Ridge`, with alpha chosen by exact leave-one-out or by K-fold cross-validation.

    Parameters
    ----------
    alphas : int or array-like
        The penalties to try; or how many to take from the spectrum of X, from nearly the null
        model to nearly least squares. A given grid that cuts the search short gives a warning.
    cv : int, splitter or list of splits, optional
        By default each row in turn is left out, with all its weight. An integer means that many
        shuffled folds.
    rule : {"min", "1se"}
        The lowest error, or the largest alpha within one standard error of it.
    fit_intercept : bool
    scoring : str or callable, optional
        A scikit-learn scorer, whose negative replaces the mean squared error. It sees the
        held-out predictions, not the model.
    alpha_per_target : bool
        Choose an alpha for each column of y.
    store_cv_results : bool
        Keep every leave-one-out error as `cv_results_`.
    random_state : int, Generator or None
        Shuffles the folds of an integer `cv`.
    gcv_mode
        Accepted from scikit-learn code, with no effect.

    Attributes
    ----------
    coef_, intercept_, alpha_, df_, moments_
        As in `Ridge`.
    cv_result_ : CVResult, or with `alpha_per_target` a list of them
    best_score_ : float or ndarray of shape (n_targets,)
        Minus the error at `alpha_`.
    cv_results_ : ndarray of shape (n_samples, [n_targets,] n_alphas)
        The weighted squared errors, or with `scoring` the held-out predictions.
    """

    _multi_output = True

    def __init__(
        self,
        alphas: Any = 100,
        *,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        scoring: Any = None,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        random_state: Any = 0,
        gcv_mode: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.alpha_per_target = alpha_per_target
        self.store_cv_results = store_cv_results
        self.random_state = random_state
        self.gcv_mode = gcv_mode

    def _fit(self, data: RowSource) -> dict[str, Any]:
        with _kernels.around_lapack(data.n_used, data.n_features):
            return self._choose(data)

    def _choose(self, data: RowSource) -> dict[str, Any]:
        given, rule = check_grid(self.alphas), check_choice("rule", self.rule, RULES)
        self._check_options(data)
        folds = None if self.cv is None else make_folds(self.cv, data, self.random_state)
        moments = None
        if folds is not None and self.scoring is None and not is_wide(data):
            moments = folds.moments(data, "auto")
        spectrum = decompose(data, self.fit_intercept, moments and moments.total)
        alphas = spectrum.default_alphas(given) if isinstance(given, int) else given
        if folds is None:
            curves, stored = self._leave_one_out(data, spectrum, alphas)
        else:
            curves, stored = self._k_fold(data, folds, moments, spectrum, alphas), {}

        results = [_curve_result(curves, k, alphas) for k in range(len(curves.mean))]
        if not isinstance(given, int):
            _warn_at_edge(results, spectrum.default_alphas(2))
        chosen = np.resize([alphas[result.index(rule)] for result in results], data.n_targets)
        scores = np.array([-result.mean[result.index(rule)] for result in results])
        shared = len(results) == 1
        return (
            ridge_attributes(from_spectrum(spectrum, chosen), chosen, shared, data.flat)
            | stored
            | {
                "cv_result_": results[0] if shared else results,
                "best_score_": float(scores[0]) if shared else scores,
            }
        )

    def _check_options(self, data: RowSource) -> None:
        check_flag("alpha_per_target", self.alpha_per_target)
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        if check_flag("store_cv_results", self.store_cv_results) and self.cv is not None:
            raise ValueError("store_cv_results needs cv=None; see cv_result_.fold_errors instead")
        if (self.store_cv_results or self.scoring is not None) and not isinstance(data, Dataset):
            raise ValueError("scoring and store_cv_results need the rows in memory")
        if self.cv is None and data.n_used < 2:
            raise ValueError("leave-one-out needs at least 2 rows, got n_samples=1")

    def _leave_one_out(
        self, data: Any, spectrum: Spectrum, alphas: np.ndarray
    ) -> tuple[_Curves, dict[str, np.ndarray]]:
        small = data.n_rows * data.n_targets * len(alphas) <= _MAX_KEPT_ERRORS
        keep = small or self.store_cv_results or self.scoring is not None
        unit = validation.target_unit(spectrum)
        left = validation.leave_one_out(data, spectrum, self.fit_intercept, alphas, keep)
        if self.scoring is not None:
            stored = data.targets[:, :, None] - left.residuals * unit
            mean = self._errors(data, stored)
            curves = _Curves(mean, np.full_like(mean, np.nan), None, 1.0)
        else:
            errors = self._by_curve(left.residuals**2) if keep else None
            curves = _Curves(self._by_curve(left.mean), self._by_curve(left.stderr), errors, unit)
        if not self.store_cv_results:
            return curves, {}
        if self.scoring is None:
            weights = 1 if data.weights is None else data.weights[:, None, None]
            stored = weights * (left.residuals * unit) ** 2
        return curves, {"cv_results_": stored.reshape(*data.y.shape, -1)}

    def _k_fold(
        self,
        data: Any,
        folds: Folds,
        moments: FoldMoments | None,
        spectrum: Spectrum,
        alphas: np.ndarray,
    ) -> _Curves:
        unit = 1.0 if self.scoring is not None else validation.target_unit(spectrum)
        if moments is not None:
            by_target = validation.errors_from_moments(moments, self.fit_intercept, alphas, unit)
            errors, weights = self._by_curve(by_target), [test.weight for test in moments.test]
        else:
            held_out = validation.held_out_predictions(data, folds, self.fit_intercept, alphas)
            scored = [(self._errors(test, values, unit), test.weight) for test, values in held_out]
            errors, weights = np.array([e for e, _ in scored]), [weight for _, weight in scored]
        pooled = pool_errors(errors.reshape(len(errors), -1), np.array(weights))
        mean, stderr = (values.reshape(errors.shape[1:]) for values in pooled)
        return _Curves(mean, stderr, errors, unit)

    def _by_curve(self, by_target: np.ndarray) -> np.ndarray:
        return by_target if self.alpha_per_target else by_target.mean(axis=-2, keepdims=True)

    def _errors(self, data: Dataset, predictions: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """(curves, alphas), from predictions of shape (rows, targets, alphas)."""
        if self.scoring is None:
            squares = ((data.targets[:, :, None] - predictions) / unit) ** 2
            return self._by_curve(np.average(squares, axis=0, weights=data.weights))
        from sklearn.metrics import get_scorer

        scorer = get_scorer(self.scoring)
        weights = {} if data.weights is None else {"sample_weight": data.weights}
        apart = self.alpha_per_target or data.flat
        scores = [
            [
                scorer(_GivenPrediction(), p[:, k], data.targets[:, k], **weights)
                for p in np.moveaxis(predictions, -1, 0)
            ]
            for k in (range(data.n_targets) if apart else [slice(None)])
        ]
        return -np.array(scores, dtype=float)


def _curve_result(curves: _Curves, k: int, alphas: np.ndarray) -> CVResult:
    folds = None if curves.fold_errors is None else curves.fold_errors[:, k]
    result = CVResult.from_curve(
        "alpha", alphas, curves.mean[k], curves.stderr[k], folds, "largest"
    )
    return result._times_square(curves.unit)


def _warn_at_edge(results: list[CVResult], useful: np.ndarray) -> None:
    grid, best = results[0].grid, [result.best_min for result in results]
    cut_low = grid.min() in best and grid.min() > useful.min()
    cut_high = grid.max() in best and grid.max() < useful.max()
    if len(grid) > 2 and (cut_low or cut_high):
        edge = grid.min() if cut_low else grid.max()
        message = (
            f"The best alpha is at the edge of the grid, {edge:g}; "
            "widen alphas, or leave it out to take the grid from the data."
        )
        warnings.warn(message, UserWarning, stacklevel=5)
