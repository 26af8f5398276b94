"""One elastic-net problem in the user's units, solved at any sequence of penalties."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.limits import require_memory
from steadfit._solvers.lasso.columns import Standardised

DEFAULT_TOL = 1e-8
DEFAULT_MAX_ITER = 1000


@dataclass(frozen=True, eq=False)
class Settings:
    """Everything about a problem but its data and alpha. Arrays have an entry for each column."""

    l1_ratio: float = 1.0
    fit_intercept: bool = True
    penalty_factor: np.ndarray | float = 1.0
    lower: np.ndarray | float = -np.inf
    upper: np.ndarray | float = np.inf
    standardize: bool = False
    tol: float = DEFAULT_TOL
    max_iter: int = DEFAULT_MAX_ITER


class Solutions(NamedTuple):
    """The solution at each of several alphas, which are the first axis."""

    coefs: np.ndarray
    intercepts: np.ndarray
    dual_gaps: np.ndarray
    n_iter: np.ndarray
    converged: bool


class Problem:
    """The elastic net for one target. Each solve starts from the one before."""

    def __init__(
        self,
        design: Standardised,
        settings: Settings,
        target: int = 0,
        start: np.ndarray | None = None,
    ) -> None:
        self.settings, self.target, self._start = settings, target, start
        self._open(design)

    def _open(self, design: Standardised) -> None:
        self.design = design
        self._solver = _kernels.lasso.Solver(design, self.settings, self.target, self._start)

    def _threads(self) -> AbstractContextManager[int]:
        # A tiny problem calls no BLAS, and takes less time than limiting BLAS's threads would.
        return nullcontext(1) if self.design.n_features <= 32 else _kernels.parallel()

    def solve(self, alphas: np.ndarray) -> Solutions:
        """Solve at each alpha in turn; decreasing order is quickest."""
        design = self.design
        require_memory(8.0 * len(alphas) * design.n_features, "the path", "use fewer alphas")
        with self._threads() as n_threads:
            found = self._solver.solve(alphas, design.max_loaded, n_threads)
        if design.fallback and (found is None or self._solver.smallest_pivot < design.min_pivot):
            self._open(design.fallback())
            return self.solve(alphas)
        assert found is not None
        return Solutions(*found)

    def alpha_max(self) -> float:
        """The smallest alpha at which every penalised coefficient is as near zero as it may be."""
        with self._threads() as n_threads:
            return self._solver.alpha_max(n_threads)

    def alpha_floor(self) -> float:
        """An alpha so small that the L1 penalty of every column is lost in rounding."""
        return self._solver.alpha_floor()

    def unused_correlation(self) -> float:
        """The largest correlation between the residual and a column whose coefficient is zero."""
        return self._solver.unused_correlation()


def penalty_weights(design: Standardised, settings: Settings) -> np.ndarray:
    """The weight of each |coef| in the L1 penalty."""
    scale = design.norms[: design.n_features] if settings.standardize else 1.0
    return np.broadcast_to(settings.penalty_factor * scale, design.n_features)


def alpha_grid(alpha_max: float, count: int, eps: float) -> np.ndarray:
    """`count` alphas from `alpha_max` down to `eps` times it, evenly spaced in the logarithm."""
    return alpha_max * eps ** (np.arange(count) / max(count - 1, 1))
