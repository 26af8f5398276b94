"""The outer iteration: extrapolation with restarts, a shrinking noise scale, and the stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from steadfit._solvers.nmf.objective import Point

WINDOW = 8  # iterations over which the decrease is averaged
RESCALE_EVERY = 4
M0, GROW, GROWCAP, SHRINK = 0.5, 1.05, 1.01, 1.5


class Descendable(Protocol):
    @property
    def reported_scale(self) -> float: ...
    @property
    def resolution(self) -> float: ...
    @property
    def inlier_share(self) -> float: ...
    def value(self, W: Any, H: np.ndarray) -> float: ...
    def advance(self, point: Point, momentum: float) -> tuple[float, Point]: ...


@dataclass(frozen=True)
class Descent:
    """`decrease` is the relative fall of the objective per iteration, at the end."""

    objective: Any
    W: Any
    H: np.ndarray
    curve: list[float]
    decrease: float


class Momentum:
    """Ang and Gillis's rule: grow while the objective falls, and stay below what last failed."""

    def __init__(self, used: bool) -> None:
        self.value, self.cap = M0 if used else 0.0, 1.0

    def grow(self) -> None:
        self.value, self.cap = min(self.cap, GROW * self.value), min(1.0, GROWCAP * self.cap)

    def shrink(self) -> None:
        self.value, self.cap = self.value / SHRINK, self.value


def descend(
    objective: Descendable,
    W: Any,
    H: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    extrapolated: bool = True,
    rescale: Callable[[Any, Any, np.ndarray], Any] | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Descent:
    """Iterate until the objective falls by less than `tol` of itself per iteration.

    Each pass gives the objective at a point along with the next point. A point that extrapolation
    made worse is dropped, so the curve never rises unless `rescale` returns a new objective.
    """
    momentum = Momentum(extrapolated)
    point, applied = Point.at(W, H), 0.0
    curve: list[float] = []
    values: list[float] = []  # since the objective last changed
    decrease = np.inf
    for iteration in range(max_iter + 1):
        step = momentum.value if iteration else 0.0
        if iteration < max_iter:
            value, following = objective.advance(point, step)
        else:
            value, following = objective.value(point.W, point.H), point
        if applied and values and not value <= values[-1]:
            momentum.shrink()
            value, point, applied = values[-1], following, 0.0
            if iteration < max_iter:
                del point, following
                point = objective.advance(Point.at(W, H), 0.0)[1]
        else:
            momentum.grow()
            W, H, point, applied = point.W, point.H, following, step
        values.append(value)
        curve.append(value * objective.reported_scale)
        tick()
        decrease = _decrease(values, objective)
        if decrease < tol or iteration == max_iter:
            break
        if rescale and (len(values) == 1 or len(values) % RESCALE_EVERY == 0):
            rescaled = rescale(objective, W, H)
            if rescaled is not objective:
                objective, values = rescaled, []
    return Descent(objective, W, H, curve[1:], decrease)


def _decrease(values: list[float], objective: Descendable) -> float:
    if len(values) <= WINDOW:
        return np.inf
    fall = (values[-1 - WINDOW] - values[-1]) / WINDOW
    size = min(values[-1], objective.inlier_share)
    return fall / size if fall > objective.resolution and size > 0 else 0.0
