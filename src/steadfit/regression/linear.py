"""Ordinary least squares."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit._data.arguments import check_choice, check_flag, check_integer, check_number
from steadfit._data.dataset import Source
from steadfit._solvers.least_squares.descent import descend
from steadfit._solvers.least_squares.factor import factor_data
from steadfit._solvers.least_squares.ordinary import MAX_ITER, TOL, solve_least_squares
from steadfit._solvers.least_squares.positive import solve_positive
from steadfit._solvers.least_squares.solution import Solution
from steadfit.regression._base import StreamingModel, linear_attributes, warn_of_rank
from steadfit.regression._inference import InferenceMixin

__all__ = ["LinearRegression"]

_NORMAL_ADVICE = ' The normal equations resolve 7 digits, and solver="auto" resolves 13.'


class LinearRegression(InferenceMixin, StreamingModel):
    """Least squares: minimise Σ wᵢ(yᵢ − intercept − xᵢ·β)².

    Where columns are dependent, or outnumber the rows, β is the solution of minimum norm and a
    `RankWarning` names the dependent columns. Rank is decided on scaled columns, so their units
    play no part in it.

    Parameters
    ----------
    fit_intercept : bool
    solver : {"auto", "normal", "gram_schmidt", "gradient"}
        ``"auto"`` solves the normal equations where the conditioning allows, and otherwise uses
        Gram-Schmidt. All three then refine the answer against the data in twice the working
        precision. For a sparse X with over 1,000 columns, ``"auto"`` tries conjugate
        gradients first. ``"gradient"`` is gradient descent on standardised columns.
    positive : bool
        Keep β ≥ 0. This has a solver of its own, and no inference.
    learning_rate : float, optional
        The step of ``solver="gradient"``, for the loss RSS/2n on columns of unit variance. By
        default it is the safe step, with momentum. A step that would diverge is an error.
    max_iter : int
    tol : float
        Iteration stops at this relative error of β (gradient descent), or of the normal equations
        (conjugate gradients).
    copy_X, n_jobs
        Accepted from scikit-learn code, with no effect: X is never changed, and threadpoolctl
        sets the threads.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The rank of the centred X, so the intercept is not counted. None with ``positive`` or
        conjugate gradients, which do not find it.
    stderr_, intercept_stderr_
        Classical standard errors; NaN for a coefficient that is not unique.
    condition_number_ : float
        Of the independent columns, once centred and scaled to equal length.
    singular_ : ndarray
        The singular values of the centred X.
    residual_rms_ : ndarray of shape (n_targets,)
        √(RSS / Σw).
    centred_ : bool
        Whether the fit has an intercept.
    moments_ : Moments
        What inference and `partial_fit` work from; absent for wide data.
    n_iter_ : int
        Iterations, or passes of refinement.
    optimality_ : float
        The relative size of the last correction, or the measure that `tol` bounds.
    loss_curve_ : ndarray
        RSS/2n after each step of gradient descent.
    """

    _multi_output = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        solver: str = "auto",
        positive: bool = False,
        learning_rate: float | None = None,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.positive = positive
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def _fit(self, data: Source) -> dict[str, Any]:
        solution = self._solve(data)
        rank = getattr(data, "n_used", np.inf) if solution.rank is None else solution.rank
        if rank < data.n_features and not self.positive:
            advice = _NORMAL_ADVICE if self.solver == "normal" else ""
            warn_of_rank(data, self.fit_intercept, solution.dependent, advice)
        warn_if_unconverged(solution)
        fitted = linear_attributes(solution.coefs, solution.intercepts, data.flat) | {
            "rank_": solution.rank,
            "centred_": bool(self.fit_intercept),
            "n_iter_": solution.n_iter,
            "optimality_": solution.optimality,
        }
        optional = {
            "moments_": solution.moments,
            "residual_rms_": None if solution.moments is None else solution.residual_rms,
            "loss_curve_": solution.loss_curve,
        }
        return fitted | {name: value for name, value in optional.items() if value is not None}

    def _solve(self, data: Source) -> Solution:
        solver = check_choice("solver", self.solver, ("auto", "normal", "gram_schmidt", "gradient"))
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        tol = max(check_number("tol", self.tol, at_least=0), 1e-14)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, above=0)
            if solver != "gradient":
                raise ValueError('learning_rate applies only to solver="gradient"')
        if check_flag("positive", self.positive):
            if solver != "auto":
                raise ValueError('positive=True has a solver of its own; use solver="auto"')
            return solve_positive(data, self.fit_intercept, np.zeros(data.n_targets))
        if solver == "gradient":
            return descend(factor_data(data, self.fit_intercept), self.learning_rate, max_iter, tol)
        return solve_least_squares(data, self.fit_intercept, solver, max_iter, tol)


def warn_if_unconverged(solution: Solution) -> None:
    if not solution.converged:
        message = (
            f"The fit is off by about {solution.optimality:.1e} after {solution.n_iter} steps, "
            'since X is ill conditioned. Use solver="auto", raise max_iter, or add a penalty.'
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
