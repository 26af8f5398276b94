"""One strong penalty on large tall data, without the Gram matrix of all the columns.

A sample of the rows shows which columns may be needed. The problem is solved on those, with all
the rows, and one product with X then proves that every other coefficient is zero.
"""

from dataclasses import replace

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset, Source
from steadfit._data.design import Design
from steadfit._solvers.lasso.columns import heaviest_row, prefers_gram, standardise
from steadfit._solvers.lasso.problem import Problem, Settings, Solutions

_SAMPLE_STEP = 47  # a prime, so that periodic rows are seldom all alike
_MAX_SHARE = 1 / 6  # of the columns; they are copied
_ATTEMPTS = 3


def solve_on_few_columns(data: Source, alpha: float, settings: Settings) -> Solutions | None:
    """The solution, or None if the Gram matrix is the quicker way to it."""
    if not isinstance(data, Dataset) or data.design.is_sparse or settings.standardize:
        return None
    n, p = data.n_used, data.n_features
    if data.n_targets > 1 or p < 128 or n * p * p < 1e9 or not prefers_gram(data, False):
        return None
    limit = alpha * settings.l1_ratio * np.asarray(settings.penalty_factor)
    with _kernels.parallel():
        needed = _guess_columns(data, alpha, settings, limit)
        for _ in range(_ATTEMPTS):
            if needed.sum() > _MAX_SHARE * p:
                break
            found, pull = _solve_within(data, alpha, settings, np.flatnonzero(needed))
            if not (pull > limit)[~needed].any():
                return found
            needed |= pull > 0.8 * limit
    return None


def _guess_columns(
    data: Dataset, alpha: float, settings: Settings, limit: np.ndarray
) -> np.ndarray:
    """The columns whose pull in a sample is within three standard errors of their limit."""
    sample = data.take(np.arange(0, data.n_rows, _SAMPLE_STEP))
    if sample.n_used < 2 or not np.isfinite(sample.design.matrix).all():
        return np.ones(data.n_features, dtype=bool)
    design = standardise(sample, settings.fit_intercept)
    # Not even a residual a tenth the size of y would let the sample rule these out.
    unclear = 0.3 * design.norms[:-1] * design.norms[-1] / np.sqrt(sample.n_used) >= limit
    if unclear.mean() > _MAX_SHARE:
        return unclear
    coef = Problem(design, settings).solve(np.array([alpha])).coefs[0]
    residuals = _residuals(sample, sample.design, coef, settings.fit_intercept)
    error = design.norms[:-1] * np.sqrt(residuals @ residuals)
    return (coef != 0) | (_pull(sample, residuals, settings) + 3 * error >= limit)


def _solve_within(
    data: Dataset, alpha: float, settings: Settings, columns: np.ndarray
) -> tuple[Solutions, np.ndarray]:
    """The solution with every other coefficient zero, and the pull on each column there."""
    columns = columns if len(columns) else np.array([0])
    X = data.design.matrix
    few = Design(X.take(columns, axis=1) if X.flags.c_contiguous else X[:, columns])
    if not np.isfinite(few.matrix.sum()):
        data.design.require_finite()  # names the column as the user knows it
    narrowed = {
        name: np.broadcast_to(getattr(settings, name), data.n_features)[columns]
        for name in ("penalty_factor", "lower", "upper")
    }
    design = standardise(Dataset(few, data.y, data.weights), settings.fit_intercept)
    found = Problem(design, replace(settings, **narrowed)).solve(np.array([alpha]))
    coefs = np.zeros((1, data.n_features))
    coefs[:, columns] = found.coefs
    residuals = _residuals(data, few, found.coefs[0], settings.fit_intercept)
    return found._replace(coefs=coefs), _pull(data, residuals, settings)


def _shifted(design: Design, data: Dataset, center: bool) -> Design:
    """Less a row in use, so that an offset costs no digits."""
    row = heaviest_row(data)
    return design.centred(design.matrix[row].astype(np.float64)) if center else design


def _residuals(data: Dataset, design: Design, coef: np.ndarray, center: bool) -> np.ndarray:
    """Each residual times its row's share of the weight."""
    y = data.targets[:, 0]
    residuals = y - center * y[heaviest_row(data)] - _shifted(design, data, center).dot(coef)
    if center:
        residuals -= np.average(residuals, weights=data.weights)
    return residuals * ((1 if data.weights is None else data.weights) / data.weight)


def _pull(data: Dataset, residuals: np.ndarray, settings: Settings) -> np.ndarray:
    """How fast the squared error falls as each coefficient leaves zero in an allowed direction."""
    gradient = _shifted(data.design, data, settings.fit_intercept).tdot(residuals)
    if not np.isfinite(gradient).all():
        data.design.require_finite()
        return np.full(data.n_features, np.inf)
    up, down = np.greater(settings.upper, 0), np.less(settings.lower, 0)
    return np.maximum(gradient * up, -gradient * down)
