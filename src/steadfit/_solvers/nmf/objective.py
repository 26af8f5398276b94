"""The objective of a factorisation, and one iteration on it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.noise import SQUARED, Family, Noise
from steadfit._solvers.nmf.updates import Half, Penalty

UNEVEN = 0.45
REVIVAL = 0.05  # of a row's mean: vanished entries come back from there
EXACT = 1e-14  # of the data's own size: a loss found by subtraction is no more precise


class Point(NamedTuple):
    """Factors, and the plain iterates that they were extrapolated from."""

    W: Any
    H: np.ndarray
    plain_W: Any
    plain_H: np.ndarray

    @classmethod
    def at(cls, W: Any, H: np.ndarray) -> "Point":
        return cls(W, H, W, H)


class Step(NamedTuple):
    """The extrapolation of both factors; whether H is fitted to the extrapolated W; and whether
    each factor's quadratic is minimised exactly."""

    momentum: float = 0.0
    eager: bool = True
    exact: bool = False


class Groups(NamedTuple):
    """The L2,1 loss: the norms of the rows (axis 0) or columns, rounded off within `corner`."""

    axis: int
    corner: float
    cautious: bool = False  # their logarithms instead, so that huge groups lose their pull


def extrapolate(
    new: np.ndarray, old: np.ndarray, momentum: float, positive: bool, reuse: bool = False
) -> np.ndarray:
    """A step beyond `new`, away from `old`, whose memory it takes if `reuse`."""
    if momentum == 0:
        return new
    out = old if reuse else old.copy()
    with _kernels.parallel() as n_threads:
        _kernels.nmf_steps.extrapolate(new, out, momentum, positive, n_threads)
    return out


@dataclass(frozen=True)
class Objective:
    """The loss of X - W @ H.T plus the penalties, lowered by multiplying or by descending."""

    matrix: Matrix
    noise: Noise = SQUARED
    penalties: tuple[Penalty, Penalty] = (Penalty(), Penalty())
    multiplicative: bool = False
    groups: Groups | None = None
    sharp: bool = False  # the loss gives most entries a weight far below 1

    def with_noise(self, noise: Noise) -> "Objective":
        return replace(self, noise=noise, sharp=False)

    def half(self, axis: int, other: np.ndarray, weights: np.ndarray | None = None) -> Half:
        """The problem of W (axis 0) or of H, with `weights` on the groups."""
        matrix = self.matrix.T if axis else self.matrix
        own = self.groups is not None and self.groups.axis == axis
        line_weights = (weights, None) if own else (None, weights)
        return Half(matrix, self.noise, other, self.penalties[axis], *line_weights)

    def norms(self, axis: int, W: np.ndarray, H: np.ndarray) -> np.ndarray:
        """The norm of each row or column of the residual."""
        factor, other = (H, W) if axis else (W, H)
        return np.sqrt(self.with_noise(SQUARED).half(axis, other).losses(factor))

    def value(self, W: np.ndarray, H: np.ndarray) -> float:
        if self.groups:
            return self._group_loss(W, H)[0] + self._penalty(W, H)
        return self._total(self.half(0, H).losses(W).sum(), W, H)

    def advance(self, point: Point, step: Step) -> tuple[float, Point]:
        """The objective at `point`, and the point after an update of W and then of H.

        The plain iterates of `point` are used up.
        """
        group_loss, weights = self._group_loss(point.W, point.H) if self.groups else (0.0, None)
        beyond = partial(
            extrapolate,
            momentum=step.momentum,
            positive=self._multiplies,
            reuse=point.plain_W is not point.W,
        )
        half = self.half(0, point.H, weights)
        plain_W, loss = self._update(half, point.W, not self.groups, step.exact)
        W = beyond(plain_W, point.plain_W)
        half = self.half(1, W if step.eager else plain_W, weights)
        plain_H, _ = self._update(half, point.H, False, step.exact)
        H = beyond(plain_H, point.plain_H)
        if self.groups:
            value = group_loss + self._penalty(point.W, point.H)
        else:
            value = self._total(loss, point.W, point.H)
        return value, Point(W, H, plain_W, plain_H)

    @property
    def reported_scale(self) -> float:
        """The loss in its published form over its share of `value`."""
        return 1.0 if self.groups or self.noise.absolute else self.noise.value_scale

    @property
    def inlier_share(self) -> float:
        """The most that inliers add to `value`. The stop must not be relative to gross errors."""
        if self.groups:
            return 20 * self.groups.corner * self.matrix.shape[self.groups.axis]
        if self.noise.family == Family.DIVERGENCE or self.noise.is_squared:
            return np.inf
        sigma = self.noise.sigma
        return self.matrix.total_weight * (20 * sigma if self.noise.absolute else sigma**2)

    @cached_property
    def resolution(self) -> float:
        """Changes of `value` below this are rounding errors, or mean an exact fit."""
        if self.noise.family == Family.DIVERGENCE:
            return EXACT * self.matrix.total_weight * self.matrix.mean**self.noise.shape
        if self.groups:
            return 1e-9 * self.groups.corner * self.matrix.shape[self.groups.axis]
        rounding = EXACT * self.matrix.row_squares.sum() / self.noise.softness
        return min(rounding, 1e-9 * self.inlier_share)

    @property
    def _multiplies(self) -> bool:
        # No quadratic lies above a divergence, so its descent takes multiplicative steps too.
        return self.multiplicative or self.noise.family == Family.DIVERGENCE

    def _update(
        self, half: Half, factor: np.ndarray, with_loss: bool, exact: bool
    ) -> tuple[np.ndarray, float]:
        if self._multiplies:
            return half.multiply(factor, with_loss, 0.0 if self.multiplicative else REVIVAL)
        # Under weights far below 1, the shared Gram matrix would make the steps far too short.
        if self.sharp or self.matrix.total_weight < UNEVEN * len(factor) * len(half.other):
            moved, losses = half.row_steps(factor, "gram", np.ones(len(factor)), exact)
            return moved, losses.sum()
        return half.descend(factor, with_loss, exact)

    def _group_loss(self, W: np.ndarray, H: np.ndarray) -> tuple[float, np.ndarray]:
        assert self.groups is not None
        norms = self.norms(self.groups.axis, W, H)
        rounded = np.maximum(norms, self.groups.corner)
        if self.groups.cautious:
            corner = self.groups.corner
            values = (norms / rounded) ** 2 / 2 + np.log(rounded / corner)
            return float(corner * values.sum()), corner / rounded**2
        return float(np.sum(norms**2 / rounded + rounded) / 2), 1 / rounded

    def _total(self, loss: float, W: np.ndarray, H: np.ndarray) -> float:
        # The rounded |r| lies above |r|, so it falls when its sigma does.
        offset = self.noise.sigma / 2 * self.matrix.total_weight if self.noise.absolute else 0.0
        return float(loss / self.noise.value_scale + offset + self._penalty(W, H))

    def _penalty(self, W: np.ndarray, H: np.ndarray) -> float:
        if not any(penalty.l1 or penalty.l2 for penalty in self.penalties):
            return 0.0
        return float(np.sum(self.penalties[0].of_rows(W)) + np.sum(self.penalties[1].of_rows(H)))
