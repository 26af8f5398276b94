"""Held-out errors of ridge regression along a grid of penalties."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset, RowSource, Summarised
from steadfit._data.design import Design, count_stripes
from steadfit._data.folds import FoldMoments, Folds
from steadfit._data.triangles import power_of_two
from steadfit._solvers.least_squares.spectrum import Spectrum, decompose


class LeftOut(NamedTuple):
    mean: np.ndarray
    """(targets, alphas): the weighted mean squared residual, in units of `unit` squared."""
    stderr: np.ndarray
    residuals: np.ndarray
    """(rows, targets, alphas), in units of `unit`; 0 for rows of zero weight. Empty unless kept."""


class _Job(NamedTuple):
    origin: np.ndarray
    scale: np.ndarray
    basis: np.ndarray
    projections: np.ndarray
    shares: np.ndarray
    intercept_leverage: float


def target_unit(spectrum: Spectrum) -> float:
    """A power of two near the size of y's variation, in which squared errors stay in range."""
    if spectrum.moments is not None:
        return float(power_of_two(spectrum.moments.spread[spectrum.moments.n_features :].max()))
    return float(power_of_two(abs(spectrum.projections).max(initial=0)))


def leave_one_out(
    data: RowSource, spectrum: Spectrum, fit_intercept: bool, alphas: np.ndarray, keep: bool
) -> LeftOut:
    """The exact errors when each row in turn, with all its weight, is left out. One pass."""
    rank, unit = len(spectrum.singular), target_unit(spectrum)
    x_mean = spectrum.x_mean
    if spectrum.left is not None and isinstance(data, Dataset):
        # Wide data has the same errors as its few principal components.
        roots = 1.0 if data.weights is None else np.sqrt(data.weights[data.used_rows, None])
        components = np.zeros((data.n_rows, rank))
        components[data.used_rows] = spectrum.left / roots
        data, basis = Dataset(Design(components), data.y, data.weights), np.eye(rank)
        x_mean = np.zeros(rank)
    else:
        basis = (spectrum.expand(np.eye(rank)) / spectrum.singular).T
    # At alpha 0 a row of leverage 1 gives 0/0, whose value is the limit from above.
    floor = 1e-20 * spectrum.singular[-1] ** 2 if rank else 0.0
    shares = spectrum.shares(np.maximum(alphas, floor))
    job = _Job(
        np.r_[x_mean, spectrum.y_mean],
        np.r_[np.ones_like(x_mean), np.full(data.n_targets, unit)],
        _for_kernel(basis),
        _for_kernel(spectrum.projections.T / unit),
        _for_kernel(shares),
        fit_intercept / data.weight,
    )
    sums, residuals = data.reduce(_block_errors, job, keep)
    mean, fourth = sums[..., 0] / data.weight, sums[..., 1] / data.weight
    stderr = np.sqrt(np.maximum(fourth - mean**2, 0) / (data.n_used - 1))
    return LeftOut(mean, stderr, np.concatenate(residuals) if keep else np.empty(0))


def _for_kernel(array: np.ndarray) -> np.ndarray:
    """In C order, with one direction of zeros for a spectrum of rank 0."""
    return np.ascontiguousarray(array) if array.size else np.zeros(np.maximum(array.shape, 1))


def _block_errors(block: Dataset, job: _Job, keep: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    n_alphas, rank = job.shares.shape
    residuals = np.empty((block.n_rows, block.n_targets, n_alphas)) if keep else None
    work = block.n_rows * rank * (block.n_features + n_alphas * (1 + block.n_targets))
    with _kernels.parallel() as n_threads:
        sums = _kernels.leave_one_out.residual_moments(
            block.view(job.origin, job.scale),
            block.weights,
            job.basis,
            job.projections,
            job.shares,
            job.intercept_leverage,
            residuals,
            count_stripes(block.n_rows, 128),
            int(work / 5e9) + 1,
            n_threads,
        )
    return sums.sum(axis=0), [] if residuals is None else [residuals]


def errors_from_moments(
    moments: FoldMoments, fit_intercept: bool, alphas: np.ndarray, unit: float
) -> np.ndarray:
    """(folds, targets, alphas): each fold's mean squared error, in units of `unit` squared."""
    errors = []
    for train, test in zip(moments.train, moments.test, strict=True):
        spectrum = decompose(Summarised(train, flat=False), fit_intercept, train)
        targets = range(len(spectrum.y_mean))
        errors.append(
            [test.mean_squared_error(*spectrum.path(alphas, k), k, unit) for k in targets]
        )
    return np.array(errors)


def held_out_predictions(
    data: Dataset, folds: Folds, fit_intercept: bool, alphas: np.ndarray
) -> Iterator[tuple[Dataset, np.ndarray]]:
    """For each fold, its test rows and their predictions, of shape (rows, targets, alphas)."""
    for train, test_rows in folds.splits(data):
        spectrum, test = decompose(data.take(train), fit_intercept), data.take(test_rows)
        centred = test.design.centred(spectrum.x_mean)
        slopes = [centred.dot(spectrum.path(alphas, k)[0]) for k in range(data.n_targets)]
        yield test, np.stack(slopes, axis=1) + spectrum.y_mean[:, None]
