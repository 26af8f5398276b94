"""The lasso and the elastic net, with alpha chosen by cross-validation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadfit import _kernels
from steadfit._data.arguments import check_choice
from steadfit._data.dataset import RowSource
from steadfit._progress import progress
from steadfit._solvers.lasso.problem import DEFAULT_MAX_ITER, DEFAULT_TOL, Problem, Settings
from steadfit._solvers.lasso.validation import Curve, Prepared, extend, prepare, stops_short
from steadfit.evaluation.cv_result import RULES, CVResult, pool_errors
from steadfit.evaluation.splitting import make_folds
from steadfit.regression._base import LinearModel
from steadfit.regression._lasso_arguments import (
    check_eps,
    check_inert,
    check_settings,
    default_grid,
    falling_grid,
    warn_unconverged,
)
from steadfit.regression.lasso import fitted_attributes
from steadfit.regression.lasso_path import lasso_path

__all__ = ["ElasticNetCV", "LassoCV"]

_MAX_EXTENSIONS = 30


class ElasticNetCV(LinearModel):
    """`ElasticNet`, with alpha and optionally `l1_ratio` chosen by cross-validation.

    Each fold is centred and scaled on its own training rows, and the squared errors are pooled
    over all held-out rows. The model is then fitted to all the rows. Tall data is read once.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        With a list, the value whose curve has the lowest error is used.
    alphas : int or array-like, default=100
        The values to try, or the size of a default grid. A default grid starts at the smallest
        alpha that makes every penalised coefficient zero. It is extended downwards, at the same
        spacing, while the error is still falling at its end or a useful column has yet to enter.
    eps : float, optional
        The end of a default grid over its start: 1e-3, or 1e-2 with more columns than rows.
    cv : int, splitter or list of splits, default=None
        A number means shuffled folds; None means 5.
    rule : {"min", "1se"}, default="min"
        Take the alpha with the lowest error, or the largest within one standard error of it.
    fit_intercept, penalty_factor, positive, bounds, standardize, tol, max_iter
        As for `ElasticNet`.
    random_state : int, Generator or None, default=0
        Seeds the shuffle.
    verbose : bool, default=False
        Show a progress bar.
    precompute, copy_X, selection, n_jobs
        Accepted as in scikit-learn; they have no effect. Threads follow threadpoolctl.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice. Several targets share it, by their mean error.
    cv_result_ : CVResult
        The curve for `l1_ratio_`, with its standard errors and the choices of both rules.
    alphas_ : ndarray of shape (n_alphas,), or (n_l1_ratios, n_alphas) for several default grids
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_
        As for `ElasticNet`.
    """

    _multi_output = True
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float | None = None,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        standardize: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        random_state: Any = 0,
        verbose: bool = False,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.bounds = bounds
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.n_jobs = n_jobs

    def _candidates(self, data: RowSource) -> list[Settings]:
        check_inert(vars(self))
        ratios = list(self.l1_ratio) if np.ndim(self.l1_ratio) else [self.l1_ratio]
        if not ratios:
            raise ValueError("l1_ratio must hold at least one value")
        return [check_settings(data, ratio, vars(self)) for ratio in ratios]

    def _fit(self, data: RowSource) -> dict[str, Any]:
        candidates, rule = self._candidates(data), check_choice("rule", self.rule, RULES)
        alphas = falling_grid(self.alphas)
        eps = check_eps(self.eps, data.sample_size, data.n_features)
        folds = make_folds(self.cv, data, self.random_state)
        with _kernels.parallel(), progress(self.verbose, folds.n_folds, "fold") as tick:
            prepared = prepare(data, folds, self.fit_intercept)
            curves, results = _search(data, prepared, candidates, alphas, eps, tick)
            best = int(np.argmin([result.mean.min() for result in results]))
            result, settings = results[best], candidates[best]
            alpha = result.grid[[result.index(rule)]]
            found = [each.solve(alpha) for each in _problems(data, prepared, settings)]
        if not (all(curve.converged for curve in curves) and all(each.converged for each in found)):
            warn_unconverged(settings, stacklevel=3)
        grids = np.array([curve.alphas for curve in curves])
        errors = np.array([curve.errors.T for curve in curves])
        return fitted_attributes(found, data.flat) | {
            "alpha_": float(alpha[0]),
            "l1_ratio_": settings.l1_ratio,
            "cv_result_": result,
            "alphas_": grids if len(curves) > 1 and isinstance(alphas, int) else grids[0],
            "mse_path_": errors if len(curves) > 1 else errors[0],
        }


def _problems(data: RowSource, prepared: Prepared, settings: Settings) -> list[Problem]:
    return [Problem(prepared.whole, settings, target) for target in range(data.n_targets)]


def _search(
    data: RowSource,
    prepared: Prepared,
    candidates: list[Settings],
    alphas: int | np.ndarray,
    eps: float,
    tick: Callable[[], object],
) -> tuple[list[Curve], list[CVResult]]:
    """The curve of each candidate. Default grids are extended together, a decade at a time."""
    weights = np.array([fold.weight for fold in prepared.folds])
    curves = [Curve.empty(settings, len(weights), data.n_targets) for settings in candidates]
    if isinstance(alphas, int):
        grids = [default_grid(_problems(data, prepared, each), alphas, eps) for each in candidates]
    else:
        grids = [alphas] * len(candidates)
    curves = extend(curves, grids, prepared.folds, tick)
    if isinstance(alphas, int) and alphas > 1 and eps < 1:
        step = eps ** (1 / (alphas - 1))
        decade = step ** np.arange(1, min(round(np.log(0.1) / np.log(step)), alphas) + 2)
        for _ in range(_MAX_EXTENSIONS):
            pooled = [pool_errors(curve.errors, weights) for curve in curves]
            best = int(np.argmin([mean.min() for mean, _ in pooled]))
            if not stops_short(curves[best], *pooled[best], data, prepared):
                break
            grids = [curve.alphas[-1] * decade for curve in curves]
            curves = extend(curves, grids, prepared.folds, tick)
    return curves, [
        CVResult.from_folds("alpha", curve.alphas, curve.errors, weights, "largest")
        for curve in curves
    ]


class LassoCV(ElasticNetCV):
    """`Lasso`, with alpha chosen by cross-validation.

    This is `ElasticNetCV` with ``l1_ratio=1``, and has its other parameters and its attributes.

    Parameters
    ----------
    alphas : int or array-like, default=100
        The values to try, or the size of a default grid, which is extended downwards as needed.
    eps : float, optional
        The end of a default grid over its start: 1e-3, or 1e-2 with more columns than rows.
    cv : int, splitter or list of splits, default=None
        A number means shuffled folds; None means 5.
    rule : {"min", "1se"}, default="min"
        Take the alpha with the lowest error, or the largest within one standard error of it.

    Attributes
    ----------
    alpha_ : float
    cv_result_ : CVResult
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_
        As for `ElasticNet`.
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float | None = None,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        standardize: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        random_state: Any = 0,
        verbose: bool = False,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.bounds = bounds
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.n_jobs = n_jobs
