"""From checked data and settings to a `RobustFit`."""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt
from typing import TypeVar

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.design import Design
from steadfit._data.triangles import power_of_two
from steadfit._solvers.least_squares.centring import is_wide
from steadfit._solvers.least_squares.ordinary import solve_least_squares
from steadfit._solvers.least_squares.spectrum import Spectrum, decompose
from steadfit._solvers.robust.columns import Columns, find_columns
from steadfit._solvers.robust.covariance import convex_deviation, sandwich_factor
from steadfit._solvers.robust.descent import Estimate
from steadfit._solvers.robust.efficiency import Outcome
from steadfit._solvers.robust.fitter import Fitter, Settings
from steadfit._solvers.robust.frame import Frame, measure_frame
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.result import RobustFit, Uncertainty, in_data_units, judge_rows
from steadfit._solvers.robust.steps import NO_PENALTY
from steadfit._solvers.robust.tuning import REDESCENDING
from steadfit.losses import Squared

Tick = Callable[[], object]
Rows = TypeVar("Rows", bound=RowSource)

_MAX_COMPONENTS = 2000  # of a sparse X, whose components are dense


def solve_robust(
    data: RowSource, alpha: float, settings: Settings, on_pass: Tick = lambda: None
) -> RobustFit:
    """Minimise mean loss(r) + the elastic net's penalty, with a smooth loss rescaled to r²/2."""
    with _kernels.parallel():
        if alpha > 0:
            reduced, spectrum = principal_components(data, settings)
            fitter = Fitter(penalised_problem(reduced, settings, on_pass), settings)
            fit = _report(fitter, fitter.fit(alpha))
            if spectrum is None:
                return fit
            coef = spectrum.expand(fit.coef[:, None])[:, 0]
            return replace(fit, coef=coef, intercept=float(fit.intercept - spectrum.x_mean @ coef))
        if isinstance(data, Dataset) and is_wide(data):
            return _solve_wide(data, settings, on_pass)
        return _solve_unpenalised(data, settings, on_pass)


def principal_components(data: Rows, settings: Settings) -> tuple[Rows | Dataset, Spectrum | None]:
    """Wide data as its few principal components, under ridge's penalty, which is unchanged."""
    if settings.l1_ratio > 0 or not (isinstance(data, Dataset) and is_wide(data)):
        return data, None
    if data.design.is_sparse and data.n_used > _MAX_COMPONENTS:
        return data, None
    spectrum = decompose(data, settings.fit_intercept)
    if (rank := len(spectrum.singular)) == 0:
        return data, None
    centred = data.design.centred(spectrum.x_mean)
    axes = np.array_split(np.eye(rank), rank // 256 + 1, axis=1)
    components = np.hstack([centred.dot(spectrum.expand(some)) for some in axes])
    return Dataset(Design(components), data.y, data.weights), spectrum


def penalised_problem(data: RowSource, settings: Settings, on_pass: Tick) -> Problem:
    """The problem in which all columns have one unit, as the penalty needs."""
    if isinstance(data, Dataset):
        data.design.require_finite()
    frame = _frame(data, settings)
    reaches = np.sort(frame.reach[:-1][frame.reach[:-1] > 0])
    frame = frame.with_x_scale(power_of_two(reaches[len(reaches) // 2]) if len(reaches) else 1.0)
    free = np.arange(1 - settings.fit_intercept, 1 + data.n_features)
    return Problem(data, Reader(frame, data.weight / data.n_used, free), settings.max_iter, on_pass)


def _frame(data: RowSource, settings: Settings) -> Frame:
    frame = measure_frame(data, settings.fit_intercept)
    if frame is None:
        data.moments()  # which names the value
    assert frame is not None
    return frame


def _solve_unpenalised(data: RowSource, settings: Settings, on_pass: Tick) -> RobustFit:
    resist = settings.loss in REDESCENDING
    columns = find_columns(data, _frame(data, settings), settings.fit_intercept, resist)
    problem = Problem(data, columns.reader, settings.max_iter, on_pass)
    fitter = Fitter(problem, settings, columns.orthonormal)
    if problem.rank in (0, data.n_used):
        return _report(fitter, Outcome(_only_fit(problem, columns)), columns)
    return _report(fitter, fitter.fit(0.0), columns)


def _only_fit(problem: Problem, columns: Columns) -> Estimate:
    """With no coefficient, or with one for each row, the loss makes no difference."""
    coef = np.zeros(1 + problem.data.n_features)
    for _ in range(2):  # the second refines
        score = problem.evaluate(coef, Squared(), None, 1.0).score
        coef = coef + columns.orthonormal @ (score @ columns.orthonormal)
    spread = problem.spread(coef, 1.0)
    return Estimate(
        coef, 0.0 if problem.rank else spread.median_scale, Squared(), NO_PENALTY, spread
    )


def _solve_wide(data: Dataset, settings: Settings, on_pass: Tick) -> RobustFit:
    """With more columns than rows: the shortest coefficients that give the robust fitted values."""
    shortest = solve_least_squares(data, settings.fit_intercept)
    if shortest.rank is None or shortest.rank + settings.fit_intercept == data.n_used:
        used = np.ones(data.n_rows) if data.weights is None else 1.0 * (data.weights > 0)
        sigma = _sigma(settings, 0.0)
        fit = RobustFit(np.empty(0), 0.0, 0.0, used, used < 0, data.n_used, sigma=sigma)
    else:
        assert shortest.dependent is not None
        independent = np.delete(np.arange(data.n_features), shortest.dependent)
        design = Design(data.design.by_columns[:, independent if shortest.rank else [0]])
        fit = _solve_unpenalised(Dataset(design, data.y, data.weights), settings, on_pass)
        fitted = Dataset(data.design, design.dot(fit.coef) + fit.intercept, data.weights)
        shortest = solve_least_squares(fitted, settings.fit_intercept)
    coef, intercept = shortest.coefs[:, 0], float(shortest.intercepts[0])
    fit = replace(fit, stderr=None, uncertainty=None)
    return replace(fit, coef=coef, intercept=intercept, dependent=shortest.dependent)


def _sigma(settings: Settings, estimated: float) -> float | None:
    return None if settings.loss in ("squared", "absolute") else settings.sigma or estimated


def _report(fitter: Fitter, outcome: Outcome, columns: Columns | None = None) -> RobustFit:
    problem, settings, fit = fitter.problem, fitter.settings, outcome.fit
    unit = problem.frame.y_unit
    coef = fit.coef if columns is None else columns.shortest(fit.coef[:, None])[:, 0]
    uncertainty = None if columns is None else _uncertainty(fitter, outcome, columns)
    width = unit if fit.scale or settings.sigma else 0
    sigma, cutoff = (width * getattr(fit.loss, name, 0) for name in ("sigma", "cutoff"))
    weights, outliers = judge_rows(problem, fit)
    is_flat = fit.scale == 0 and abs(coef[1:]).max() <= 1e-12
    return RobustFit(
        *in_data_units(problem.frame, coef),
        float(unit * fit.scale),
        weights,
        outliers,
        rank=None if columns is None else problem.rank,
        dependent=None if columns is None else columns.factor.dependent,
        stderr=None if columns is None or uncertainty is None else _stderr(uncertainty, columns),
        uncertainty=uncertainty,
        tied=bool(is_flat and outliers is not None and outliers.any() and not settings.sigma),
        sigma=_sigma(settings, float(sigma)),
        cutoff=(settings.cutoff or float(cutoff)) if settings.loss == "truncated_cauchy" else None,
        efficiency=outcome.efficiency,
        slid=outcome.slid,
        optimality=float(fit.optimality),
        converged=bool(fit.converged),
        n_iter=max(fit.n_iter, 1),
    )


def _uncertainty(fitter: Fitter, outcome: Outcome, columns: Columns) -> Uncertainty | None:
    problem, fit, frame = fitter.problem, outcome.fit, fitter.problem.frame
    if problem.rank in (0, problem.data.n_used):
        return None
    noise, name = fit.scale, fitter.settings.loss
    if fit.scale == 0 and name != "squared":
        factor = 0 * columns.orthonormal
    elif name in REDESCENDING:
        factor = sandwich_factor(problem, fit, outcome.start, fitter.bounded)
    else:
        deviation = convex_deviation(problem, fit)
        if deviation == np.inf:
            return None
        factor = columns.orthonormal * (deviation / sqrt(problem.data.sample_size))
        noise = deviation if name == "squared" else noise
    factor = columns.shortest(factor) * frame.y_unit / np.append(1, frame.scale[:-1])[:, None]
    return Uncertainty(frame.origin[:-1], factor, frame.y_unit * noise, columns.profile)


def _stderr(uncertainty: Uncertainty, columns: Columns) -> np.ndarray:
    loadings = uncertainty.factor.copy()
    loadings[0] -= uncertainty.origin @ loadings[1:]
    unit = power_of_two(abs(loadings).max(axis=1))
    stderr = unit * np.linalg.norm(loadings / unit[:, None], axis=1)
    return np.where(columns.factor.estimable, stderr, np.nan)
