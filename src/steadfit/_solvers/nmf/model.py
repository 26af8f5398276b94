"""What a fit is asked for, and what it leaves behind for transforming new rows."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from steadfit._solvers.nmf import rows
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.noise import (
    CUTOFF,
    SIGMAS,
    SQUARED,
    Noise,
    divergence,
    mixture,
    residual_noise,
)
from steadfit._solvers.nmf.sample import Sample
from steadfit._solvers.nmf.updates import Half, Penalty


@dataclass(frozen=True)
class Settings:
    """In the units of the data. `loss` is a name in `SIGMAS`, "squared", "l21" or "divergence"."""

    rank: int
    loss: str = "squared"
    beta: float = 2.0
    sigma: float | None = None
    cutoff: float | None = None
    l21_axis: int = 0
    multiplicative: bool = False
    init: str | None = None
    penalties: tuple[Penalty, Penalty] = (Penalty(), Penalty())
    fixed: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # columns of H
    n_init: int = 1
    max_iter: int = 1000
    tol: float = 1e-4
    shuffle: bool = False

    @property
    def multiplies(self) -> bool:
        """Whether the steps are multiplicative, as they are for a divergence with any solver."""
        return self.multiplicative or self.loss == "divergence"

    @property
    def is_scale_free(self) -> bool:
        """Whether nothing decides the length of each component."""
        return not any(map(any, self.penalties))


class Units(NamedTuple):
    """Between the units of the data and those of the solver, where X and the weights are near 1."""

    loss: str
    beta: float
    unit: float
    heaviest: float = 1.0

    @property
    def _degree(self) -> float:
        """The power of the data's unit in which the objective is measured."""
        return 1.0 if self.loss in ("absolute", "l21") else self.beta

    @property
    def _weight(self) -> float:
        return self.heaviest ** (0.5 if self.loss == "l21" else 1)

    def convert(self, penalty: Penalty) -> Penalty:
        l1, l2 = (
            strength and _times_power(strength / self._weight, self.unit, power - self._degree)
            for strength, power in ((penalty.l1, 0.5), (penalty.l2, 1.0))
        )
        return Penalty(l1, l2, penalty.n_fixed)

    def restore(self, values: Any) -> np.ndarray:
        """Values of the loss, in the units of the data."""
        unitless = self.loss in ("cauchy", "truncated_cauchy", "bisquare", "adaptive")
        return _times_power(
            np.multiply(values, self._weight), self.unit, 0 if unitless else self._degree
        )


def _times_power(values: Any, base: float, power: float) -> Any:
    """values * base^power, where the power alone may overflow."""
    with np.errstate(over="ignore", under="ignore"):
        root = np.float64(base) ** (power / 2)
        return values * root * root


class Model(NamedTuple):
    """Plain numbers and arrays. The penalty is in the units of the data, the rest in `unit`."""

    loss: str
    beta: float
    unit: float
    l1: float
    l2: float
    sigma: float = 0.0  # for L2,1, its corner
    cutoff: float = np.inf
    scale: float = 0.0
    widest: float = 0.0  # the scale of the residuals from a typical row
    mixture: Any = None  # the arguments of noise.mixture
    typical: Any = None  # a row of W
    column_weights: Any = None

    @property
    def noise(self) -> Noise:
        if self.loss == "adaptive":
            return mixture(*self.mixture)
        if self.loss in SIGMAS:
            return residual_noise(self.loss, self.sigma, self.cutoff)
        return divergence(self.beta) if self.loss == "divergence" else SQUARED

    def solve(self, matrix: Matrix, H: np.ndarray) -> rows.Rows:
        """The rows of W for `matrix`, which like H is in this model's unit."""
        units = Units(self.loss, self.beta, self.unit, matrix.heaviest)
        half = Half(matrix, self.noise, H, units.convert(Penalty(self.l1, self.l2)))
        if self.loss in SIGMAS:
            return rows.robust_rows(half, mixture(*self.mixture), self.typical, self.widest)
        if self.loss == "divergence":
            return rows.divergence_rows(half)
        if self.loss == "l21" and self.column_weights is None:
            return rows.norm_rows(half, self.sigma)
        return rows.least_squares_rows(replace(half, column_weights=self.column_weights))

    def error(self, matrix: Matrix, W: np.ndarray, H: np.ndarray) -> float:
        """The norm of the residual, or the root of twice a divergence, in the units of the data."""
        is_divergence = self.loss == "divergence"
        total = Half(matrix, self.noise if is_divergence else SQUARED, H, Penalty()).losses(W).sum()
        root = np.sqrt(max(total, 0) * (2 if is_divergence else 1) * matrix.heaviest)
        return float(_times_power(root, self.unit, self.beta / 2))

    def outliers(self, matrix: Matrix, W: np.ndarray, H: np.ndarray) -> sp.csr_array:
        """The gross errors, in the units of the data."""
        scale = self.scale or Sample.draw(matrix, np.random.default_rng(0)).scale(W, H)
        limit = {"huber": self.sigma, "truncated_cauchy": self.cutoff}.get(
            self.loss, CUTOFF * scale
        )
        parts = []
        for batch in matrix.batches(4 * matrix.shape[1]):
            values = matrix.take(batch).to_array()
            residuals = values - W[batch] @ H.T
            if self.loss == "adaptive":
                gross = self.noise.is_outlier(values, residuals)
            else:
                gross = np.abs(residuals) > limit
            if self.loss == "huber":
                residuals -= np.copysign(limit, residuals)
            parts.append(sp.csr_array(np.where(gross, residuals * self.unit, 0)))
        return sp.vstack(parts, format="csr")
