"""Updates of one factor with the other held still. Every row of the factor is its own problem."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm

from steadfit import _kernels
from steadfit._solvers.nmf.matrix import Matrix, Sums
from steadfit._solvers.nmf.noise import Family, Noise

SWEEPS = 6
LEAST_ENTRY = 1e-20  # multiplicative updates stop here, short of the slow subnormal numbers


class Penalty(NamedTuple):
    """l1 * sum(x) + l2 * sum(x²) / 2 on a factor, whose first `n_fixed` columns never move."""

    l1: float = 0.0
    l2: float = 0.0
    n_fixed: int = 0

    def of_rows(self, factor: np.ndarray) -> np.ndarray | float:
        if self.l1 == self.l2 == 0:
            return 0.0
        return self.l1 * factor.sum(axis=1) + self.l2 / 2 * row_dots(factor, factor)


def row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out += a @ b, with no temporary. A C-ordered array is its own transpose to BLAS."""
    dgemm(1.0, b.T, a.T, 1.0, out.T, overwrite_c=True)


def sweep(
    targets: np.ndarray,
    gram: np.ndarray,
    start: np.ndarray,
    softness: np.ndarray,
    penalty: Penalty,
    n_sweeps: int = SWEEPS,
    exact: bool = False,
) -> np.ndarray:
    """Coordinate descent on x'Gx / 2 - t'x + softness * penalty, overwriting the targets t."""
    steps, swept = _kernels.nmf_steps, targets.copy() if exact else targets
    with _kernels.parallel() as n_threads:
        steps.sweep(swept, gram, start, softness, penalty, n_sweeps, n_threads)
        if exact:
            steps.solve(targets, gram[None], swept, softness, penalty, 0, True, n_threads)
    return targets


def multiply(
    above: np.ndarray,
    below: np.ndarray,
    start: np.ndarray,
    softness: np.ndarray,
    penalty: Penalty,
    power: float = 1.0,
    revival: float = 0.0,
) -> np.ndarray:
    """start * (above / (below + softness * the penalty's gradient))^power, overwriting `above`."""
    with _kernels.parallel() as n_threads:
        _kernels.nmf_steps.multiply(
            above, below, start, softness, penalty, power, LEAST_ENTRY, revival, n_threads
        )
    return above


@dataclass(frozen=True)
class Half:
    """The fit of the rows of `matrix` by the columns of `other`.

    Row i weighs `row_weights[i]`, and column j `column_weights[j]`, on top of the entries' weights.
    The losses that the updates return are those of `factor`, without these two or the penalty.
    """

    matrix: Matrix
    noise: Noise
    other: np.ndarray
    penalty: Penalty
    row_weights: np.ndarray | None = None
    column_weights: np.ndarray | None = None

    @cached_property
    def basis(self) -> np.ndarray:
        weights = self.column_weights
        return self.other if weights is None else self.other * weights[:, None]

    @cached_property
    def gram(self) -> np.ndarray:
        return self.other.T @ self.basis

    @cached_property
    def softness(self) -> np.ndarray:
        """How much the penalty counts in each row, beside a loss whose weights reach 1."""
        softness = np.full(self.matrix.shape[0], self.noise.softness)
        return softness if self.row_weights is None else softness / self.row_weights

    @property
    def is_least_squares(self) -> bool:
        return self.noise.is_squared and self.matrix.is_complete

    @property
    def is_sparse_kl(self) -> bool:
        return self.noise.is_kl and self.matrix.is_complete and self.matrix.is_sparse

    def losses(self, factor: np.ndarray) -> np.ndarray:
        """The loss of each row."""
        if self.is_least_squares and self.matrix.is_sparse:
            fitted = factor @ (self.other.T @ self.other) - 2 * (self.matrix @ self.other)
            return np.maximum(self.matrix.row_squares + row_dots(factor, fitted), 0)
        if self.is_sparse_kl:
            return self._stored_sums(factor, with_losses=True)[2]
        return self.matrix.accumulate(self.noise, "loss", factor, self.other)[2]

    def descend(self, factor: np.ndarray, with_loss: bool, exact: bool) -> tuple[np.ndarray, float]:
        """Coordinate descent on a quadratic that lies above the loss and touches it at `factor`.

        No weight exceeds 1, so the Gram matrix of `other` bounds the curvature of every row.
        """
        if self.is_least_squares:
            targets = self.matrix @ self.basis
            loss = self._squared_loss(factor, targets, factor @ self.gram) if with_loss else 0.0
        else:
            targets, _, losses = self._sums("gradient", factor, with_losses=with_loss)
            add_product(targets, factor, self.gram)
            loss = losses.sum() if with_loss else 0.0
        return self.minimise(targets, factor, SWEEPS, exact=exact), loss

    def multiply(
        self, factor: np.ndarray, with_loss: bool, revival: float = 0.0
    ) -> tuple[np.ndarray, float]:
        """The multiplicative update."""
        if self.is_least_squares:
            above, below = self.matrix @ self.basis, factor @ self.gram
            loss = self._squared_loss(factor, above, below) if with_loss else 0.0
        else:
            if self.noise.is_kl and self.matrix.is_complete:
                below = np.broadcast_to(self._column_sums, factor.shape)
                if self.matrix.is_sparse:
                    above, _, losses = self._stored_sums(factor, with_losses=with_loss)
                else:  # the gradient is the difference of the two
                    above, _, losses = self._sums("gradient", factor, with_losses=with_loss)
                    np.maximum(above + below, 0, out=above)
            else:
                above, below, losses = self._sums("ratio", factor, with_losses=with_loss)
            loss = losses.sum() if with_loss else 0.0
        # Févotte and Idier's exponent keeps the update a descent for every beta.
        beta = self.noise.shape if self.noise.family == Family.DIVERGENCE else 2
        power = 1 / max(2 - beta, beta - 1, 1)
        return multiply(above, below, factor, self.softness, self.penalty, power, revival), loss

    def minimise(
        self,
        targets: np.ndarray,
        start: np.ndarray,
        n_sweeps: int,
        *,
        exact: bool = False,
        stiffness: np.ndarray | None = None,
    ) -> np.ndarray:
        """Minimise stiffness * (x'Gx / 2 - targets'x) plus the penalty, overwriting `targets`."""
        softness = self.softness if stiffness is None else self.softness / stiffness
        return sweep(targets, self.gram, start, softness, self.penalty, n_sweeps, exact)

    def row_steps(
        self, factor: np.ndarray, mode: str, stiffness: np.ndarray, exact: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A step on each row's own curvature times `stiffness`, and the losses before it."""
        moved, losses = np.empty_like(factor), np.empty(len(factor))
        rank = factor.shape[1]
        for rows in self.matrix.batches(rank * rank):
            start = factor[rows]
            if self.is_sparse_kl:
                descent, grams, losses[rows] = self._stored_sums(
                    start, first_row=rows.start, with_grams=True, with_losses=True
                )
                descent -= self._column_sums
            else:
                descent, grams, losses[rows] = self._sums(mode, start, first_row=rows.start)
            if self.noise.family == Family.DIVERGENCE:
                self._damp(grams, start)
            _kernels.nmf_steps.mirror(grams)
            moved[rows] = descent / stiffness[rows, None] + (grams @ start[:, :, None])[:, :, 0]
            softness = self.softness[rows] / stiffness[rows]
            with _kernels.parallel() as n_threads:
                _kernels.nmf_steps.solve(
                    moved[rows], grams, start, softness, self.penalty, SWEEPS, exact, n_threads
                )
        return moved, losses

    def _damp(self, grams: np.ndarray, start: np.ndarray) -> None:
        # A row with fewer positive entries than components has a singular Hessian.
        sums = self._column_sums
        diagonal = np.arange(len(sums))
        fitted = np.maximum(start @ sums, self.noise.floor)
        grams[:, diagonal, diagonal] += 1e-3 * sums**2 / fitted[:, None]

    def _sums(self, mode: str, factor: np.ndarray, **options: Any) -> Sums:
        return self.matrix.accumulate(self.noise, mode, factor, self.other, self.basis, **options)

    def _stored_sums(self, factor: np.ndarray, **options: Any) -> Sums:
        sums = self.matrix.accumulate_stored(factor, self.other, self.noise.floor, **options)
        if sums[2] is not None:
            sums[2][:] += factor @ self._column_sums
        return sums

    @cached_property
    def _column_sums(self) -> np.ndarray:
        return np.ones(len(self.other)) @ self.other

    def _squared_loss(self, factor: np.ndarray, targets: np.ndarray, fitted: np.ndarray) -> float:
        loss = (
            self.matrix.row_squares.sum() - 2 * np.vdot(factor, targets) + np.vdot(factor, fitted)
        )
        return max(loss, 0.0)
