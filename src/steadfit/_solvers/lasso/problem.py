"""One elastic-net problem in the user's units, solved at any sequence of penalties."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.limits import require_memory
from steadfit._solvers.lasso.columns import Standardised

DEFAULT_TOL = 1e-8
DEFAULT_MAX_ITER = 1000

_HUGE = 1e300
_MIN_TOL = 1e-14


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
        # In the kernel, b_j = coef_j / unit_j and the objective is divided by y_norm^2.
        settings, p = self.settings, design.n_features
        self.design = design
        self._y_mean, y_norm = design.means[p + self.target], design.norms[p + self.target]
        self._y_norm = float(y_norm) or 1.0
        varies = design.norms[:p] > 0
        norms = np.where(varies, design.norms[:p], self._y_norm)
        self._units, self._terms = np.empty((2, p)), np.empty((5, p))
        self._units[0], self._units[1] = self._y_norm / norms, design.means[:p]
        l1_factor, root_l2_factor, lower, upper, start = self._terms
        l1_factor[:], root_l2_factor[:] = settings.penalty_factor, np.sqrt(settings.penalty_factor)
        lower[:], upper[:] = settings.lower, settings.upper
        start[:] = 0.0 if self._start is None else self._start
        if not varies.all():
            lower[~varies] = upper[~varies] = np.clip(0, lower, upper)[~varies]
        self._bounds = self._terms[2:4].copy() if _limits(settings) else None
        with np.errstate(over="ignore"):
            self._terms[2:] /= self._units[0]
            if not settings.standardize:
                self._terms[:2] = np.minimum(self._terms[:2] / norms, _HUGE)
        self._solver = _kernels.lasso.Solver(
            design.columns, design.targets[self.target], float(y_norm > 0), self._terms
        )

    def solve(self, alphas: np.ndarray) -> Solutions:
        """Solve at each alpha in turn; decreasing order is quickest."""
        ratio = self.settings.l1_ratio
        with np.errstate(over="ignore"):
            l1 = np.minimum(alphas * ratio / self._y_norm, _HUGE)
        return self._solve(l1, np.sqrt(alphas * (1 - ratio)))

    def _solve(self, l1: np.ndarray, root_l2: np.ndarray) -> Solutions:
        design, tol = self.design, max(self.settings.tol, _MIN_TOL)
        require_memory(8.0 * len(l1) * design.n_features, "the path", "use fewer alphas")
        coefs, reports = np.zeros((len(l1), design.n_features)), np.empty((4, len(l1)))
        limits = (tol, self.settings.max_iter, design.max_loaded)
        with _kernels.parallel() as n_threads:
            n_done = self._solver.solve(
                l1, root_l2, *limits, self._units, coefs, reports, n_threads
            )
        if design.fallback and (n_done < len(l1) or self._solver.smallest_pivot < design.min_pivot):
            self._open(design.fallback())
            return self._solve(l1, root_l2)
        if self._bounds is not None:
            self._restore_bounds(coefs, self._bounds)
        offsets, gaps, rounds, certified = reports
        with np.errstate(over="ignore"):
            gaps = gaps * self._y_norm * self._y_norm
        return Solutions(coefs, self._y_mean - offsets, gaps, rounds.astype(int), certified.all())

    def _restore_bounds(self, coefs: np.ndarray, bounds: np.ndarray) -> None:
        """Scaling a bound and scaling it back can change its last digit."""
        for bound, scaled in zip(bounds, self._terms[2:4], strict=True):
            np.copyto(coefs, bound, where=coefs == scaled * self._units[0])
        np.clip(coefs, *bounds, out=coefs)

    def alpha_max(self) -> float:
        """The smallest alpha at which every penalised coefficient is as near zero as it may be."""
        self._solve(np.array([_HUGE]), np.zeros(1))
        return self._solver.entry_level() * self._y_norm / self.settings.l1_ratio

    def alpha_floor(self) -> float:
        """An alpha so small that the L1 penalty of every column is lost in rounding."""
        return 1e-15 * self._y_norm / self._terms[0].max()

    def unused_correlation(self) -> float:
        """The largest correlation between the residual and a column whose coefficient is zero."""
        return self._solver.unused_correlation()

    def penalty_weights(self) -> np.ndarray:
        """The weight of each |coef| in the L1 penalty."""
        scale = self.design.norms[: self.design.n_features] if self.settings.standardize else 1.0
        return np.broadcast_to(self.settings.penalty_factor * scale, self.design.n_features)


def _limits(settings: Settings) -> bool:
    """Whether any bound is neither zero nor infinite."""
    return any(
        not isinstance(bound, float) or 0 < abs(bound) < np.inf
        for bound in (settings.lower, settings.upper)
    )


def alpha_grid(alpha_max: float, count: int, eps: float) -> np.ndarray:
    """`count` alphas from `alpha_max` down to `eps` times it, evenly spaced in the logarithm."""
    return alpha_max * eps ** (np.arange(count) / max(count - 1, 1))
