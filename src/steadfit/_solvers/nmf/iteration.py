"""The outer iteration: extrapolation with restarts, a shrinking noise scale, and the stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from steadfit._solvers.nmf.objective import Momentum, Point

WINDOW = 8  # iterations over which the decrease is averaged
RESCALE_EVERY = 4
EAGER_FAILURES = 6


class Descendable(Protocol):
    @property
    def reported_scale(self) -> float: ...
    @property
    def resolution(self) -> float: ...
    @property
    def inlier_share(self) -> float: ...
    def value(self, W: Any, H: np.ndarray) -> float: ...
    def advance(self, point: Point, momentum: Momentum) -> tuple[float, Point]: ...


class Rescaler(Protocol):
    slack: float

    def update(self, objective: Any, W: Any, H: np.ndarray) -> Any: ...


@dataclass(frozen=True)
class Descent:
    """`decrease` is the relative fall of the objective per iteration, at the end."""

    objective: Any
    W: Any
    H: np.ndarray
    curve: list[float]
    decrease: float


class Schedule:
    """The momentum: eager at first, by Ang and Gillis's rule, and later Nesterov's.

    Fitting H to the extrapolated W gains most in the early iterations, but is unstable beyond a
    limit that has to be found by failing. Without it the momentum can near 1, which the slow
    directions of the later iterations need.
    """

    def __init__(self) -> None:
        self.size, self.cap = 0.5, 1.0
        self.n_failures, self.age = 0, 8.0

    @property
    def momentum(self) -> Momentum:
        if self.n_failures < EAGER_FAILURES:
            return Momentum(self.size)
        return Momentum(self.age / (self.age + 2.5), eager=False)

    def succeed(self) -> None:
        self.size, self.cap = min(self.cap, 1.05 * self.size), min(1.0, 1.01 * self.cap)
        self.age += 1

    def fail(self) -> None:
        self.size, self.cap = self.size / 1.5, self.size
        self.n_failures, self.age = self.n_failures + 1, self.age / 2


def descend(
    objective: Descendable,
    W: Any,
    H: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    extrapolated: bool = True,
    scale: Rescaler | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Descent:
    """Iterate until the objective falls by less than `tol` of itself per iteration.

    Each pass gives the objective at a point along with the next point. A point that extrapolation
    made worse is dropped, so the objective never rises; a smaller scale only lowers it.
    """
    schedule = Schedule()
    point, applied = Point.at(W, H), 0.0
    curve: list[float] = []
    values: list[float] = []  # since the objective last changed
    decrease = last = np.inf
    for iteration in range(max_iter + 1):
        momentum = schedule.momentum if iteration and extrapolated else Momentum()
        if iteration < max_iter:
            value, following = objective.advance(point, momentum)
        else:
            value, following = objective.value(point.W, point.H), point
        if applied and not value <= last:
            schedule.fail()
            value, point, applied = last, following, 0.0
            if iteration < max_iter:
                del point, following
                point = objective.advance(Point.at(W, H), Momentum())[1]
        else:
            schedule.succeed()
            W, H, point, applied = point.W, point.H, following, momentum.size
        values.append(last := value)
        curve.append(value * objective.reported_scale)
        tick()
        decrease = _decrease(values, objective, scale.slack if scale else 1.0)
        if decrease < tol or iteration == max_iter:
            break
        if scale and (len(values) == 1 or len(values) % RESCALE_EVERY == 0):
            rescaled = scale.update(objective, W, H)
            if rescaled is not objective:
                objective, values = rescaled, []
    return Descent(objective, W, H, curve[1:], decrease)


def _decrease(values: list[float], objective: Descendable, slack: float) -> float:
    if len(values) <= WINDOW:
        return np.inf
    fall = (values[-1 - WINDOW] - values[-1]) / WINDOW
    size = min(values[-1], slack * objective.inlier_share)
    return fall / size if fall > objective.resolution and size > 0 else 0.0
