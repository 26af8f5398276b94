"""Ridge regression at given penalties."""

import numpy as np
from scipy.linalg import lapack

from steadfit import _kernels
from steadfit._data.dataset import Dataset, Source
from steadfit._data.moments import Moments
from steadfit._data.triangles import cholesky
from steadfit._solvers.least_squares.centring import Centred, is_wide
from steadfit._solvers.least_squares.dual import solve_dual, trace_of_inverse
from steadfit._solvers.least_squares.iterative import solve_if_large
from steadfit._solvers.least_squares.ordinary import MAX_ITER, TOL, solve_least_squares
from steadfit._solvers.least_squares.solution import Solution
from steadfit._solvers.least_squares.spectrum import Spectrum, decompose

_MAX_CONDITION = 300


def solve_ridge(
    data: Source,
    fit_intercept: bool,
    alphas: np.ndarray,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Solution:
    """Minimise RSS + α‖β‖², with one alpha for each target."""
    if not alphas.any():
        return solve_least_squares(data, fit_intercept, "auto", max_iter, tol)
    solution = solve_if_large(data, fit_intercept, alphas, max_iter, tol)
    moments = None
    if solution is None and (alphas == alphas[0]).all():
        if isinstance(data, Dataset) and is_wide(data):
            solution = solve_dual(Centred(data, fit_intercept), alphas[0])
        else:
            with _kernels.parallel():
                moments = data.moments(False if isinstance(data, Dataset) else "auto")
                solution = _by_cholesky(moments, fit_intercept, alphas[0])
    return solution or from_spectrum(decompose(data, fit_intercept, moments), alphas)


def from_spectrum(spectrum: Spectrum, alphas: np.ndarray) -> Solution:
    return Solution(*spectrum.solve(alphas), spectrum.moments, df=spectrum.df(alphas))


def _by_cholesky(moments: Moments, fit_intercept: bool, alpha: float) -> Solution | None:
    about, p = (moments if fit_intercept else moments.about_zero()).to_gram(), moments.n_features
    # Scaled so that the penalised matrix has a unit diagonal, whatever the units of the columns.
    root_penalty, spread = np.sqrt(alpha / about.weight), about.spread[:p]
    size = np.hypot(spread, root_penalty)
    relative, penalties = about.scale[:p] * (spread > 0) / size, (root_penalty / size) ** 2
    system = about.matrix[:p, :p] * relative
    system *= relative[:, None]
    system.flat[:: p + 1] += penalties
    triangle = cholesky(system, _MAX_CONDITION)
    if triangle is None:
        return None
    scaled = lapack.dpotrs(triangle, about.matrix[:p, p:] * relative[:, None])[0]
    coefs, mean = scaled * about.scale[p:] / size[:, None], about.mean
    df = np.full(coefs.shape[1], max(p - trace_of_inverse(triangle, penalties), 0.0))
    return Solution(coefs, mean[p:] - mean[:p] @ coefs, moments, df=df)
