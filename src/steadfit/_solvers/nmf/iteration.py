"""The outer iteration: extrapolation with restarts, a shrinking noise scale, and the stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from steadfit._solvers.nmf.objective import Point, Step

WINDOW = 8  # iterations over which the decrease is averaged
RESCALE_EVERY = 4
EAGER_FAILURES = 6
EXACT_GAIN = 10


class Descendable(Protocol):
    @property
    def reported_scale(self) -> float: ...
    @property
    def resolution(self) -> float: ...
    @property
    def inlier_share(self) -> float: ...
    def value(self, W: Any, H: np.ndarray) -> float: ...
    def advance(self, point: Point, step: Step) -> tuple[float, Point]: ...


class Rescaler(Protocol):
    slack: float

    def begin(self, objective: Any, W: Any, H: np.ndarray) -> Any: ...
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
    """The momentum, and whether the factors are solved for exactly.

    Momentum is eager at first, by Ang and Gillis's rule. That gains most in the early iterations,
    but is unstable beyond a limit that has to be found by failing. Then it is Nesterov's, which can
    near 1, as the slow directions of the later iterations need.

    A few sweeps of coordinate descent stall where components are nearly parallel. So once progress
    is slow, one iteration is exact, and all later ones are if that one gained much.
    """

    def __init__(self) -> None:
        self.size, self.cap = 0.5, 1.0
        self.n_failures, self.age = 0, 8.0
        self.probed = self.exact = False

    def next_step(self, slow: bool) -> Step:
        probe, self.probed = slow and not self.probed, slow or self.probed
        if probe:
            return Step(exact=True)
        if self.n_failures < EAGER_FAILURES:
            return Step(self.size, True, self.exact)
        return Step(self.age / (self.age + 2.5), False, self.exact)

    def succeed(self) -> None:
        self.size, self.cap = min(self.cap, 1.05 * self.size), min(1.0, 1.01 * self.cap)
        self.age += 1

    def fail(self) -> None:
        self.size, self.cap = self.size / 1.5, self.size
        self.n_failures, self.age = self.n_failures + 1, self.age / 2


def descend(
    objective: Descendable,
    point: Point,
    *,
    max_iter: int,
    tol: float,
    accelerated: bool = True,
    scale: Rescaler | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Descent:
    """Iterate until the objective falls by less than `tol` of itself per iteration.

    Each pass gives the objective at a point along with the next point. A point that extrapolation
    made worse is dropped, so the objective never rises; a smaller scale only lowers it.
    """
    W, H, schedule, taken = point.W, point.H, Schedule(), Step()
    objective = scale.begin(objective, W, H) if scale else objective
    curve: list[float] = []
    values: list[float] = []  # since the objective last changed
    decrease = latest = last = np.inf
    for iteration in range(max_iter + 1):
        step = schedule.next_step(latest < 2 * tol) if iteration and accelerated else Step()
        held = point.W, point.H
        if iteration < max_iter:
            value, point = objective.advance(point, step)
        else:
            value = objective.value(*held)
        if taken.momentum and not value <= last:
            schedule.fail()
            value, step, held, point = last, Step(exact=step.exact), (W, H), Point.at(W, H)
            if iteration < max_iter:
                point = objective.advance(point, step)[1]
        else:
            schedule.succeed()
        W, H = held
        values.append(last := value)
        curve.append(value * objective.reported_scale)
        tick()
        slack = scale.slack if scale else 1.0
        decrease, latest = (_decrease(values, span, objective, slack) for span in (WINDOW, 3))
        schedule.exact |= taken.exact and EXACT_GAIN * tol < latest < np.inf
        taken = step
        if decrease < tol or iteration == max_iter:
            break
        if scale and (len(values) == 1 or len(values) % RESCALE_EVERY == 0):
            rescaled = scale.update(objective, W, H)
            if rescaled is not objective:
                objective, values = rescaled, []
    return Descent(objective, W, H, curve[1:], decrease)


def _decrease(values: list[float], span: int, objective: Descendable, slack: float) -> float:
    """The relative fall per iteration, over the last `span` of them."""
    if len(values) <= span:
        return np.inf
    fall = (values[-1 - span] - values[-1]) / span
    size = min(values[-1], slack * objective.inlier_share)
    return fall / size if fall > objective.resolution and size > 0 else 0.0
