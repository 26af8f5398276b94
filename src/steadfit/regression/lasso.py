"""The lasso and the elastic net at one penalty."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.metadata_routing import UNUSED

from steadfit._data.arguments import check_flag, check_number
from steadfit._data.dataset import Source
from steadfit._solvers.lasso.columns import standardise
from steadfit._solvers.lasso.problem import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Problem,
    Settings,
    Solutions,
)
from steadfit._solvers.lasso.radius import solve_for_radius
from steadfit._solvers.lasso.tall import solve_on_few_columns
from steadfit.regression._base import StreamingModel
from steadfit.regression._lasso_arguments import check_inert, check_settings, warn_unconverged
from steadfit.regression.lasso_path import lasso_path

__all__ = ["ElasticNet", "Lasso"]


def fitted_attributes(found: list[Solutions], flat: bool) -> dict[str, Any]:
    """From the last solution for each target, in scikit-learn's shapes."""
    intercepts = np.array([each.intercepts[-1] for each in found])
    coefs = [each.coefs[-1].copy() for each in found]
    gaps = [float(each.dual_gaps[-1]) for each in found]
    n_iter = [int(each.n_iter[-1]) for each in found]
    single = len(found) == 1
    return {
        "coef_": coefs[0] if single else np.array(coefs),
        "intercept_": float(intercepts[0]) if flat else intercepts,
        "dual_gap_": gaps[0] if single else np.array(gaps),
        "n_iter_": n_iter[0] if single else n_iter,
    }


def _solve(
    data: Source, settings: Settings, alpha: float, radius: float | None, starts: Any
) -> tuple[list[Solutions], dict[str, Any]]:
    """The solution for each target, and the attributes `alpha_` and `moments_`."""
    many_solves = radius is not None or data.n_targets > 4
    design = standardise(data, settings.fit_intercept, many_solves)
    alphas, found = [], []
    for target, start in enumerate(starts):
        problem = Problem(design, settings, target, start)
        if radius is None:
            solutions = problem.solve(np.array([alpha]))
        else:
            alpha, solutions = solve_for_radius(problem, radius)
        alphas.append(alpha)
        found.append(solutions)
        design = problem.design
    fitted = {"alpha_": alpha if radius is None or len(alphas) == 1 else np.array(alphas)}
    return found, fitted if design.moments is None else fitted | {"moments_": design.moments}


class ElasticNet(StreamingModel):
    """Least squares with L1 and L2 penalties.

    Minimises, with weights w, ρ = `l1_ratio` and f = `penalty_factor`::

        Σ wᵢ (yᵢ − intercept − xᵢ·β)² / (2 Σ wᵢ) + alpha Σ fⱼ (ρ |βⱼ| + (1 − ρ) βⱼ² / 2)

    The non-zero coefficients are solved for exactly, and the fit stops when the optimality
    conditions hold to rounding error. If they are too many to factorise (several hundred or
    more), it iterates until they hold to `tol`.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty; 0 is allowed.
    l1_ratio : float, default=0.5
        The share of L1 in the penalty, from 0 to 1.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    penalty_factor : array-like of shape (n_features,), optional
        Each coefficient's share of the penalty, used as given; 0 leaves it unpenalised.
    positive : bool, default=False
        Allow no negative coefficient.
    bounds : pair (lower, upper), optional
        Limits on the coefficients. Each is a number, an array of shape (n_features,) or None.
    standardize : bool, default=False
        Penalise each coefficient as if its column had unit standard deviation (unit root mean
        square, without an intercept). `coef_` and `bounds` stay in the units of X.
    tol : float, default=1e-8
        The largest duality gap accepted, as a share of the variance of y.
    max_iter : int, default=1000
        The most rounds, each of coordinate steps and then a solve on the non-zero coefficients.
    warm_start : bool, default=False
        Start from the coefficients of the previous fit.
    precompute, copy_X, selection, random_state
        Accepted as in scikit-learn. They have no effect: the solver picks its own form, never
        changes X, and uses no randomness.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Several targets are fitted apart.
    sparse_coef_ : sparse array of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_ : float
        The penalty used.
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is above its minimum.
    n_iter_ : int or list of int
        The number of rounds.
    moments_ : Moments
        What `partial_fit` continues from; absent after a `fit` that needed no Gram matrix.
    """

    _multi_output = True
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        standardize: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        warm_start: bool = False,
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.bounds = bounds
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. If this fails, an earlier fit stays usable.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: a weight of 2 counts the row twice, and 0 drops it.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked, since that costs no pass.
        """
        return super().fit(X, y, sample_weight)

    @property
    def sparse_coef_(self) -> sp.csr_array:
        return sp.csr_array(np.atleast_2d(self.coef_))

    def _radius(self) -> float | None:
        return None

    def _fit(self, data: Source) -> dict[str, Any]:
        check_inert(vars(self))
        settings = check_settings(data, self.l1_ratio, vars(self))
        alpha, radius = check_number("alpha", self.alpha, at_least=0), self._radius()
        starts = self._starts(data)
        few = solve_on_few_columns(data, alpha, settings) if radius is None else None
        found, fitted = (
            ([few], {"alpha_": alpha}) if few else _solve(data, settings, alpha, radius, starts)
        )
        if not all(each.converged for each in found):
            warn_unconverged(settings, stacklevel=4)
        return fitted | fitted_attributes(found, data.flat)

    def _starts(self, data: Source) -> Any:
        if not (check_flag("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return [None] * data.n_targets
        starts = np.atleast_2d(self.coef_)
        if starts.shape != (data.n_targets, data.n_features) or not np.isfinite(starts).all():
            raise ValueError(
                f"warm_start needs finite coefficients for {data.n_features} columns and "
                f"{data.n_targets} target(s), but coef_ has shape {np.shape(self.coef_)}"
            )
        return starts


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets coefficients to exactly zero.

    Minimises, with weights w and f = `penalty_factor`::

        Σ wᵢ (yᵢ − intercept − xᵢ·β)² / (2 Σ wᵢ) + alpha Σ fⱼ |βⱼ|

    This is `ElasticNet` with ``l1_ratio=1``, and has its stopping rule and attributes.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty; 0 is allowed.
    radius : float, optional
        Instead of using `alpha`, minimise the squared error subject to Σ fⱼ |βⱼ| ≤ radius (over
        the standardised coefficients, with `standardize`).
    fit_intercept, penalty_factor, positive, bounds, standardize, tol, max_iter, warm_start
        As for `ElasticNet`.
    precompute, copy_X, selection, random_state
        Accepted as in scikit-learn; they have no effect.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, moments_
        As for `ElasticNet`.
    alpha_ : float or ndarray of shape (n_targets,)
        The penalty used. With `radius`, the one that gives the same solution: 0 if the
        constraint does not bind.
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        radius: float | None = None,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        positive: bool = False,
        bounds: Any = None,
        standardize: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        warm_start: bool = False,
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.radius = radius
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.bounds = bounds
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def _radius(self) -> float | None:
        if self.radius is None:
            return None
        if self.alpha != 1.0:
            raise ValueError("give alpha or radius, not both")
        return check_number("radius", self.radius, at_least=0)
