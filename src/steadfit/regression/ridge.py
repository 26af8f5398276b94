"""Ridge regression, and its path."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit import _kernels
from steadfit._data.arguments import (
    check_alphas,
    check_choice,
    check_flag,
    check_grid,
    check_integer,
    check_number,
)
from steadfit._data.dataset import Source
from steadfit._solvers.least_squares.ordinary import MAX_ITER, TOL
from steadfit._solvers.least_squares.positive import solve_positive
from steadfit._solvers.least_squares.ridge import from_spectrum, solve_ridge
from steadfit._solvers.least_squares.solution import Solution
from steadfit._solvers.least_squares.spectrum import decompose
from steadfit.regression._base import StreamingModel, linear_attributes, read_data, require_weight
from steadfit.regression.linear import warn_if_unconverged

__all__ = ["Ridge", "RidgePath", "ridge_path"]

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def ridge_attributes(
    solution: Solution, alphas: np.ndarray, shared: bool, flat: bool
) -> dict[str, Any]:
    """The fitted attributes; `alpha_` and `df_` are numbers if the targets share an alpha."""
    df = solution.df
    if df is None:
        df = np.full_like(alphas, np.nan if solution.rank is None else solution.rank)
    fitted = linear_attributes(solution.coefs, solution.intercepts, flat=len(alphas) == 1)
    if not flat:  # scikit-learn's ridge flattens only the coefficients of a one-column y
        fitted["intercept_"] = solution.intercepts
    fitted |= (
        {"alpha_": float(alphas[0]), "df_": float(df[0])}
        if shared
        else {"alpha_": alphas, "df_": df}
    )
    return fitted if solution.moments is None else fitted | {"moments_": solution.moments}


class Ridge(StreamingModel):
    """Ridge regression: minimise Σ wᵢ(yᵢ − intercept − xᵢ·β)² + α‖β‖².

    Parameters
    ----------
    alpha : float, or one for each target
        The penalty. At 0 the fit is that of `LinearRegression`.
    radius : float, optional
        In place of `alpha`: minimise the RSS subject to ‖β‖₂ ≤ radius.
    df : float, optional
        In place of `alpha`: the effective degrees of freedom Σ sⱼ²/(sⱼ² + α), the sⱼ being the
        singular values of the centred X. The intercept is not counted.
    fit_intercept : bool
    positive : bool
        Keep β ≥ 0; with `alpha` only.
    max_iter : int, optional
    tol : float
        A large sparse X is solved by conjugate gradients, to this
        relative residual of the standardised normal equations. All else is solved directly.
    solver, copy_X, random_state
        Accepted from scikit-learn code, with no effect: the method follows from the shape and
        the conditioning, X is never changed, and nothing is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_ : float or ndarray of shape (n_targets,)
        The penalty used.
    df_ : float or ndarray of shape (n_targets,)
        The effective degrees of freedom; NaN with ``positive`` or conjugate gradients.
    moments_ : Moments
        What `partial_fit` works from; absent for wide data.
    n_iter_ : int
    optimality_ : float
        The residual that `tol` bounds; 0 after a direct solve.
    """

    _multi_output = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        radius: float | None = None,
        df: float | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        max_iter: int | None = None,
        tol: float = TOL,
        solver: str = "auto",
        copy_X: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.radius = radius
        self.df = df
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.copy_X = copy_X
        self.random_state = random_state

    def _fit(self, data: Source) -> dict[str, Any]:
        check_choice("solver", self.solver, _SOLVERS)
        max_iter = MAX_ITER if self.max_iter is None else self.max_iter
        check_integer("max_iter", max_iter, at_least=1)
        tol = max(check_number("tol", self.tol, at_least=0), 1e-14)
        positive, alphas = check_flag("positive", self.positive), check_alphas("alpha", self.alpha)
        if len(alphas) not in (1, data.n_targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {data.n_targets} columns")
        shared = data.n_targets == 1 or (len(alphas) == 1 and self.radius is None)
        with _kernels.around_lapack(data.n_used, data.n_features):
            if self.radius is not None or self.df is not None:
                if positive or (alphas != 1).any() or None not in (self.radius, self.df):
                    raise ValueError("give one of alpha, radius and df; positive=True needs alpha")
                solution, alphas = self._solve_constrained(data)
            else:
                alphas = np.resize(alphas, data.n_targets)
                if positive:
                    solution = solve_positive(data, self.fit_intercept, alphas)
                else:
                    solution = solve_ridge(data, self.fit_intercept, alphas, max_iter, tol)
        warn_if_unconverged(solution)
        progress = {"n_iter_": solution.n_iter, "optimality_": solution.optimality}
        return ridge_attributes(solution, alphas, shared, data.flat) | progress

    def _solve_constrained(self, data: Source) -> tuple[Solution, np.ndarray]:
        name = "radius" if self.df is None else "df"
        bound = check_number(name, getattr(self, name), at_least=0)
        spectrum = decompose(data, self.fit_intercept)
        if name == "df":
            alphas = np.full(data.n_targets, spectrum.alpha_for_df(bound))
        else:
            alphas = np.array([spectrum.alpha_for_radius(bound, k) for k in range(data.n_targets)])
        return from_spectrum(spectrum, alphas), alphas


@dataclass(frozen=True, eq=False)
class RidgePath:
    """Ridge fits along a grid of penalties. With several targets, they are the first axis.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_features, n_alphas)
    intercepts : ndarray of shape (n_alphas,)
    dfs : ndarray of shape (n_alphas,)
        The effective degrees of freedom.
    eigenvalues : ndarray of shape (rank,)
        The positive eigenvalues of the centred X'WX, falling. Ridge adds alpha to each, which
        matters most to the smallest.
    feature_names : ndarray or None
    """

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    dfs: np.ndarray
    eigenvalues: np.ndarray
    feature_names: np.ndarray | None


def ridge_path(
    X: Any, y: Any, *, alphas: Any = 100, fit_intercept: bool = True, sample_weight: Any = None
) -> RidgePath:
    """Solve `Ridge` at many penalties from one decomposition.

    Parameters
    ----------
    X, y, sample_weight
        As in `Ridge.fit`.
    alphas : int or array-like
        The penalties, kept in their order; or how many to spread, falling, from nearly the null
        model to nearly least squares.
    fit_intercept : bool

    Returns
    -------
    RidgePath
    """
    grid, data = check_grid(alphas), read_data(X, y, sample_weight)
    require_weight(data)
    with _kernels.around_lapack(data.n_used, data.n_features):
        spectrum = decompose(data, check_flag("fit_intercept", fit_intercept))
        grid = spectrum.default_alphas(grid) if isinstance(grid, int) else grid
        paths = [spectrum.path(grid, target) for target in range(data.n_targets)]
    coefs, intercepts = paths[0] if data.flat else map(np.array, zip(*paths, strict=True))
    with np.errstate(over="ignore"):
        eigenvalues = spectrum.singular**2
    return RidgePath(grid, coefs, intercepts, spectrum.df(grid), eigenvalues, data.names)
