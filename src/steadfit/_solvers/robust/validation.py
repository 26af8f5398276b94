"""Held-out errors of a penalised robust fit along a falling grid of alphas."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset
from steadfit._data.folds import Split
from steadfit._solvers.robust.fitter import Fitter, Settings
from steadfit._solvers.robust.problem import Problem
from steadfit._solvers.robust.solve import Tick, penalised_problem, principal_components
from steadfit._solvers.robust.spread import OUTLIER_SCALES, Spread
from steadfit._solvers.robust.working_set import slope_pulls

_PER_DECADE = 8
_MAX_ALPHAS = 120
_PATIENCE = 4
_DEPTH = 1e-3
_EXACT = 1e-6  # a held-out scale, in deviations of y, at which the fit counts as exact


class Curve(NamedTuple):
    alphas: np.ndarray
    errors: np.ndarray
    """(folds, alphas): the mean of min(r², (2.5·scale)²), with the least held-out scale of all."""
    fold_weights: np.ndarray
    unit: float
    """`errors` are in units of its square."""


class _Fold:
    def __init__(self, problem: Problem, data: Dataset, split: Split, settings: Settings) -> None:
        # Weights of zero stand in for a copy of the training rows.
        train, self.test = split
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        kept = weights * np.bincount(train, minlength=data.n_rows)
        self.fitter = Fitter(problem.on(data.with_weights(kept)), settings)
        self.data, self.weights = data, weights[self.test]
        self.held_out: list[np.ndarray] = []
        self.is_full = False

    def advance(self, alpha: float) -> None:
        problem, coef = self.fitter.problem, self.fitter.fit(alpha).fit.coef
        self.held_out.append(abs(problem.reader.residuals(self.data, coef)[self.test]))
        room = min(self.data.n_features, problem.data.n_used // 2)
        self.is_full = bool(np.count_nonzero(coef[1:]) >= room)

    def errors(self, limit: float) -> np.ndarray:
        squares = (np.minimum(sizes, limit) ** 2 for sizes in self.held_out)
        return np.array([self.weights @ values for values in squares]) / self.weights.sum()


def cross_validate(
    data: Dataset,
    splits: list[Split],
    alphas: np.ndarray | int | None,
    settings: Settings,
    on_alpha: Tick,
) -> Curve:
    """With `alphas` None, the grid goes down until the error has risen or has settled."""
    with _kernels.parallel():
        data = principal_components(data, settings)[0]
        problem = penalised_problem(data, settings, lambda: None)
        folds = [_Fold(problem, data, split, settings) for split in splits]
        weights = np.concatenate([fold.weights for fold in folds])
        fold_weights = np.array([fold.weights.sum() for fold in folds])
        grid, scale = [], np.inf
        for alpha in _grid(problem, settings, alphas):
            for fold in folds:
                fold.advance(alpha)
            grid.append(alpha)
            pooled = Spread(np.concatenate([fold.held_out[-1] for fold in folds]), weights)
            scale = min(scale, pooled.median_scale)
            errors = np.array([fold.errors(OUTLIER_SCALES * scale) for fold in folds])
            on_alpha()
            if alphas is None and (scale < _EXACT or _is_done(fold_weights @ errors, folds)):
                break
    return Curve(np.array(grid), errors, fold_weights, problem.frame.y_unit)


def _grid(problem: Problem, settings: Settings, alphas: np.ndarray | int | None) -> Iterator[float]:
    if isinstance(alphas, np.ndarray):
        return iter(alphas)
    largest = _null_alpha(problem, settings)
    if alphas is None:
        return (largest * 10 ** (-i / _PER_DECADE) for i in range(_MAX_ALPHAS))
    return iter(largest * np.geomspace(1, _DEPTH if settings.l1_ratio else _DEPTH**2, alphas))


def _null_alpha(problem: Problem, settings: Settings) -> float:
    """About the least alpha that leaves no slopes, or with ridge's penalty next to none."""
    per_alpha = Fitter(problem, settings).penalty(1.0)
    if per_alpha.l1 == 0:
        curvature = np.sum((problem.frame.reach / problem.frame.scale)[:-1] ** 2)
        return 100 * (curvature or 1.0) / per_alpha.l2
    null = Fitter(problem, replace(settings, l1_ratio=1.0)).fit(np.inf).fit
    return (slope_pulls(problem, null).max() or 1.0) / per_alpha.l1


def _is_done(errors: np.ndarray, folds: list[_Fold]) -> bool:
    if len(errors) <= 2 * _PER_DECADE and errors[0] < 1.1 * errors.min():
        return False  # the fits have not begun to explain anything
    recent = errors[-_PATIENCE:]
    has_risen = recent.min() > 1.1 * errors.min()
    has_settled = recent.min() >= (1 - 1e-3) * errors[:-_PATIENCE].min(initial=np.inf)
    is_full = all(fold.is_full for fold in folds)
    return bool(has_risen or (has_settled and is_full))
