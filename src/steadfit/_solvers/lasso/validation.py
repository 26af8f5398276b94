"""Held-out error along a grid of alphas, and how far down a default grid has to go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.design import Design
from steadfit._data.folds import Folds
from steadfit._data.moments import Moments
from steadfit._solvers.lasso.columns import (
    Standardised,
    from_moments,
    guard_gram,
    prefers_gram,
    standardise,
)
from steadfit._solvers.lasso.problem import Problem, Settings, Solutions, penalty_weights

_MAX_FOLD_BYTES = 2**28
"""Beyond this and a quarter of X, the moments of all the folds are not held at once."""


class Fold(NamedTuple):
    """`train` is a function, so that only one fold's copy of the rows exists at a time."""

    train: Callable[[], Standardised]
    error: Callable[[Solutions, int], np.ndarray]
    weight: float


class Prepared(NamedTuple):
    whole: Standardised
    folds: list[Fold]
    gain_floor: float
    """A relative fall in error too small to be worth further alphas."""


def prepare(data: RowSource, folds: Folds, center: bool) -> Prepared:
    """All the data and each fold, centred and scaled on their own training rows."""
    if isinstance(data, Dataset) and not _moments_suit(data, folds):
        whole = standardise(data, center, many_solves=True)
        return Prepared(
            whole, [_row_fold(data, *split, center) for split in folds.splits(data)], 1e-4
        )
    moments = folds.moments(data, False if isinstance(data, Dataset) else "auto")
    parts = [
        Fold(partial(from_moments, train, center), partial(_moment_error, test), test.weight)
        for train, test in zip(moments.train, moments.test, strict=True)
    ]
    return Prepared(guard_gram(from_moments(moments.total, center), data, center), parts, 1e-6)


def _moments_suit(data: Dataset, folds: Folds) -> bool:
    n_bytes = 32 * folds.n_folds * data.n_features**2
    limit = max(_MAX_FOLD_BYTES, 2 * data.design.matrix.size)
    return prefers_gram(data, many_solves=True) and n_bytes <= limit


def _moment_error(test: Moments, found: Solutions, target: int) -> np.ndarray:
    return test.mean_squared_error(found.coefs.T, found.intercepts, target)


def _row_fold(data: Dataset, train: np.ndarray, test: np.ndarray, center: bool) -> Fold:
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    held_out = weights[test]

    def training_rows() -> Standardised:
        # Zero weights leave rows out without a copy of X, which pays while most rows stay in.
        if 2 * len(train) < data.n_rows:
            return standardise(data.take(train), center, many_solves=True)
        counts = np.bincount(train, minlength=data.n_rows)
        return standardise(data.with_weights(weights * counts), center, many_solves=True)

    def error(found: Solutions, target: int) -> np.ndarray:
        used = np.flatnonzero(found.coefs.any(axis=0))
        residuals = data.targets[test, target, None] - found.intercepts
        if len(used):
            X = data.design.by_columns
            rows = X[:, used][test] if data.design.is_sparse else X[np.ix_(test, used)]
            residuals -= Design(rows).dot(found.coefs[:, used].T)
        return held_out @ residuals**2 / held_out.sum()

    return Fold(training_rows, error, float(held_out.sum()))


@dataclass(frozen=True, eq=False)
class Curve:
    """The errors (folds × alphas, averaged over targets) for one l1_ratio.

    `ends` holds each fold's coefficients at the last alpha, for each target, and `unused` the
    mean, over the folds, of the strongest correlation that they leave to a zero coefficient.
    """

    settings: Settings
    alphas: np.ndarray
    errors: np.ndarray
    ends: list[list[np.ndarray | None]]
    unused: float = 0.0
    converged: bool = True

    @classmethod
    def empty(cls, settings: Settings, n_folds: int, n_targets: int) -> "Curve":
        return cls(settings, np.empty(0), np.empty((n_folds, 0)), [[None] * n_targets] * n_folds)


def extend(
    curves: Sequence[Curve],
    grids: Sequence[np.ndarray],
    folds: Sequence[Fold],
    tick: Callable[[], object],
) -> list[Curve]:
    """Continue each curve along its grid. Each fold is prepared once for all the curves."""
    results = []
    for index, fold in enumerate(folds):
        design = fold.train()
        results.append(
            [
                _follow(design, fold, curve.settings, grid, curve.ends[index])
                for curve, grid in zip(curves, grids, strict=True)
            ]
        )
        tick()
    extended = []
    for curve, grid, by_fold in zip(curves, grids, zip(*results, strict=True), strict=True):
        errors, ends, unused, converged = zip(*by_fold, strict=True)
        extended.append(
            replace(
                curve,
                alphas=np.concatenate([curve.alphas, grid]),
                errors=np.concatenate([curve.errors, errors], axis=1),
                ends=list(ends),
                unused=float(np.mean(unused)),
                converged=curve.converged and all(converged),
            )
        )
    return extended


def _follow(
    design: Standardised,
    fold: Fold,
    settings: Settings,
    alphas: np.ndarray,
    starts: list[np.ndarray | None],
) -> tuple[np.ndarray, list[np.ndarray], float, bool]:
    errors, ends, unused, converged = np.zeros(len(alphas)), [], 0.0, True
    for target, start in enumerate(starts):
        problem = Problem(design, settings, target, start)
        found = problem.solve(alphas)
        errors += fold.error(found, target) / len(starts)
        ends.append(found.coefs[-1].copy())
        unused, converged = max(unused, problem.unused_correlation()), converged and found.converged
    return errors, ends, unused, converged


def stops_short(
    curve: Curve, mean: np.ndarray, stderr: np.ndarray, data: RowSource, prepared: Prepared
) -> bool:
    """Whether smaller alphas may do better.

    They may if the error is lowest at the end and still falling. They may also if a column is
    left out although it clearly correlates with the residual, or before it had a chance: one in
    small units enters only far below the others, after a level stretch that can hold a false
    minimum.
    """
    best = int(mean.argmin())
    if len(mean) < 2 or not mean[best] > 1e-13 * mean[0]:
        return False
    # The fall that the last slope would add on the way to alpha = 0
    gain = (mean[-2] - mean[-1]) / (curve.alphas[-2] / curve.alphas[-1] - 1)
    if best == len(mean) - 1 and gain > prepared.gain_floor * mean[best]:
        return True
    by_chance = np.sqrt(2 * np.log(data.n_features) / data.n_used)
    level = mean[-1] <= mean[best] + stderr[best]
    if not (level or curve.unused > 0.2):
        return False
    return curve.unused > min(by_chance, 0.7) or _is_early(curve, prepared.whole)


def _is_early(curve: Curve, design: Standardised) -> bool:
    """Whether a typical unused column would need a correlation of over 0.1 with y to enter."""
    p, settings = design.n_features, curve.settings
    norms = design.norms[:p]
    unused = (curve.ends[0][0] == 0) & (norms > 0)
    limits = curve.alphas[-1] * settings.l1_ratio * penalty_weights(design, settings)
    return bool(unused.any() and np.median(limits[unused] / norms[unused]) > 0.1 * design.norms[p])
