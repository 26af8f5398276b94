"""The search, on a sample of rows, for the coefficients with the smallest M-scale.

Candidates are exact fits to random subsamples, and least-squares fits to promising halves. All are
improved a little, and the better ones further (Fast-S, of Salibian-Barrera and Yohai).
"""

from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.frame import lower_median
from steadfit._solvers.robust.linear import semidefinite_solver, whitening
from steadfit._solvers.robust.problem import Reader
from steadfit._solvers.robust.starts import promising_halves, robust_scores, squared_norms
from steadfit._solvers.robust.tuning import ScaleLoss

_MAX_SUBSAMPLES = 500
_SUBSAMPLE_WORK = 3e8  # multiplications; with many columns, more draws would find nothing
_WORK_PER_CALL = 1e10  # multiplications between polls for Ctrl-C


class Candidate(NamedTuple):
    coef: np.ndarray
    scale: float


def sample_size(rank: int) -> int:
    return max(2000, min(20 * rank, 2**24 // rank), 4 * rank)


class _Sample(NamedTuple):
    """Rows whose columns z are close to orthonormal, for the rows that are not outlying."""

    z: np.ndarray
    y: np.ndarray
    w: np.ndarray
    size: float
    bounded: ScaleLoss
    floor: float

    def head(self, n_rows: int) -> "_Sample":
        w = self.w[:n_rows]
        size = self.size * w.sum() / self.w.sum()
        return self._replace(z=self.z[:n_rows], y=self.y[:n_rows], w=w, size=size)

    def improve(
        self, coefs: np.ndarray, sigmas: np.ndarray, n_steps: int, tol: float, n_kept: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best candidates after some steps of reweighting, and their scales as sigmas."""
        (n, k), z = self.z.shape, np.asfortranarray(self.z)
        target = self.bounded.bound * self.w.sum() * max(1 - k / self.size, 1e-3) / 2
        arguments = z, self.y, self.w, self.bounded.unit, target, self.floor
        work = len(coefs) * n * k * (k + 30)
        steps_per_call = min(int(_WORK_PER_CALL / work) + 1, n_steps)
        with _kernels.parallel() as n_threads:
            batch = max(int(len(coefs) * _WORK_PER_CALL / work), n_threads)
            for _ in range(0, n_steps, steps_per_call):
                for start in range(0, len(coefs), batch):
                    part = coefs[start : start + batch], sigmas[start : start + batch]
                    _kernels.s_estimate.concentrate(
                        *arguments, steps_per_call, tol, *part, n_threads
                    )
        best = np.argsort(sigmas, kind="stable")[:n_kept]
        return coefs[best], sigmas[best]

    def least_squares(self, half: np.ndarray) -> np.ndarray:
        y, w, z = self.y[half], self.w[half], self.z[half]
        limit = 1e3 * lower_median(abs(y), w) or np.inf
        weighted = z.T * w
        return semidefinite_solver(weighted @ z)(weighted @ np.clip(y, -limit, limit))


def search(rows: Dataset, reader: Reader, bounded: ScaleLoss, seed: int) -> list[Candidate]:
    """The best fits that are clearly different from each other, best first."""
    rng = np.random.default_rng(seed)
    z, y, w = _distinct_rows(rows, reader, rng)
    x_scores = robust_scores(z[:, 1:], w)
    halves = [w > 0, *promising_halves(x_scores, robust_scores(y[:, None], w), w)]
    tempered = w / np.maximum(squared_norms(x_scores) / (25 * z.shape[1]), 1)
    del x_scores
    z = reader.restrict(z)
    basis = whitening((z.T * (tempered / w.sum())) @ z)
    if basis.size == 0:
        return [Candidate(np.zeros(1 + rows.n_features), 1.0)]
    z = (basis.T @ z.T).T
    floor = 16 * reader.frame.rounding(np.zeros(1 + rows.n_features))[1]
    sample = _Sample(z, y, w, rows.sample_size, bounded, floor)

    is_small = z.size * z.shape[1] < 1e5
    fitted = [sample.least_squares(half) for half in halves]
    coefs = np.vstack([*fitted, _from_subsamples(sample, rng, 20 if is_small else 6)])
    coefs, sigmas = sample.improve(coefs, np.ones(len(coefs)), 3, 1e-3, 20 if is_small else 4)
    coefs, sigmas = sample.improve(coefs, sigmas, *((200, 1e-4) if is_small else (20, 3e-3)), 20)
    return [
        Candidate(reader.expand(basis @ coefs[i]), sigmas[i] / bounded.sigma_in_scales)
        for i in _contenders(sample, coefs, sigmas)
    ]


def _distinct_rows(
    rows: Dataset, reader: Reader, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[1, z], y and the weights, shuffled, with equal rows merged.

    The result depends neither on the rows' order, nor on whether they are weighted or repeated.
    """
    z, y = reader.frame.table(rows)
    weights = reader.weights(rows)
    order = np.argsort(y)
    is_new = np.append(True, np.diff(y[order]) != 0)
    if not is_new.all():
        order = np.lexsort([*z.T, y])
        is_new[1:] |= np.diff(z[order], axis=0).any(axis=1)
    w = np.bincount(np.cumsum(is_new) - 1, None if weights is None else weights[order])
    shuffle = rng.permutation(len(w))
    kept = order[is_new][shuffle]
    return z[kept], y[kept], w[shuffle] / w.mean()


def _from_subsamples(sample: _Sample, rng: np.random.Generator, n_kept: int) -> np.ndarray:
    k = sample.z.shape[1]
    head = sample.head(max(200, 6 * k))
    count = min(int(_SUBSAMPLE_WORK / (2 * head.z.size * k)), _MAX_SUBSAMPLES, 50 * 2 ** min(k, 9))
    coefs = np.empty((count, k))
    if count == 0:
        return coefs
    below = np.cumsum(sample.w)
    draws = np.searchsorted(below[:-1], below[-1] * rng.random((count, k + 8)))
    with _kernels.parallel() as n_threads:
        rows = np.ascontiguousarray(sample.z)
        _kernels.s_estimate.elemental_fits(rows, sample.y, draws, coefs, n_threads)
    return head.improve(coefs, np.ones(count), 2, 1e-2, n_kept)[0]


def _contenders(sample: _Sample, coefs: np.ndarray, sigmas: np.ndarray) -> list[int]:
    """The best candidate, and others that could prove better on all the rows."""
    fitted = coefs @ sample.z.T
    if sigmas[0] <= 1e3 * sample.floor:  # of the exact fits, the one through the most rows
        missed = (abs(fitted - sample.y) > 1e4 * sample.floor) @ sample.w
        return [int(np.argmin(np.where(sigmas <= 1e3 * sample.floor, missed, np.inf)))]
    chosen = [0]
    for i in np.flatnonzero(sigmas < 1.5 * sigmas[0]):
        if (np.mean(abs(fitted[chosen] - fitted[i]) > 2 * sigmas[0], axis=1) > 0.02).all():
            chosen.append(int(i))
    return chosen
