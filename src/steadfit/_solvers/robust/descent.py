"""Minimising a smooth loss whose sigma is fixed.

Each step takes the curvature of a row to be damping·weight + (1 − damping)·ψ′. Damping 1 is
iteratively reweighted least squares, which never raises the objective; damping 0 is Newton's
method, which converges in a few steps. The damping falls while steps succeed, and rises otherwise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steadfit._solvers.robust.problem import Point, Problem
from steadfit._solvers.robust.spread import NORMAL_MEDIAN, Spread
from steadfit._solvers.robust.steps import (
    GramModel,
    Penalty,
    Step,
    is_too_wide_for_gram,
    step_by_rows,
)
from steadfit.losses import Loss

_MIN_DAMPING = 1e-9


class Estimate(NamedTuple):
    """Where a stage of the fit ended."""

    coef: np.ndarray
    scale: float
    loss: Loss
    penalty: Penalty
    spread: Spread
    optimality: float = 0.0
    """The size of one more step, in scales; for the absolute loss, the relative duality gap."""
    converged: bool = True
    n_iter: int = 1
    score: np.ndarray | None = None
    """For the absolute loss in memory, the subgradient at each row."""


class Descent:
    """It keeps its damping and its model from one call of `run` to the next."""

    def __init__(self, problem: Problem, damping: float) -> None:
        self.problem, self.damping, self.n_iter = problem, damping, 0
        self.focus = 1.0
        self._model: GramModel | None = None
        self._model_sigma, self._relief = 0.0, 8.0

    @property
    def exhausted(self) -> bool:
        return self.n_iter >= self.problem.max_iter

    def run(
        self,
        coef: np.ndarray,
        loss: Loss,
        penalty: Penalty,
        precision: Callable[[Point], float],
        fallback: Point | None = None,
    ) -> tuple[Point, Step]:
        """Descend until the next step is no larger than ``precision(point)``, and return both.

        If `coef` is a guess, `fallback` is where to start should that be clearly lower.
        """
        self._loss, self._penalty = loss, penalty
        sigma = getattr(loss, "sigma", np.inf)
        refresh = self._model is None or abs(sigma - self._model_sigma) > 0.1 * sigma
        point, previous = self._evaluate(coef, refresh), np.inf
        if fallback is not None:
            lower = objective(fallback.coef, fallback.spread, loss, penalty)
            if point.value + penalty.value(point.coef) > (1 + 1e-6) * lower:
                point = self._retreat(fallback)
        self._adopt(point)
        while True:
            step = self._step(point)
            if step is not None and (step.size <= precision(point) or self.exhausted):
                return point, step
            if step is not None:
                certain = self.damping == 1 and (point.gram.size > 0 or self._model is None)
                damping = self.damping
                self.damping = max(damping / self._relief, _MIN_DAMPING)
                refresh = step.size > min(0.05 * sigma, 0.1 * previous)
                trial = self._evaluate(point.coef + step.change, refresh)
                if certain or self._is_better(trial, point):
                    point, previous, self._relief = trial, step.size, min(2 * self._relief, 16)
                    self._adopt(point)
                    continue
                self.damping = damping
            point = self._retreat(point)
            self._adopt(point)

    def anticipate(self, point: Point, step: Step, growth: float) -> Step:
        """What `step` would be if sigma were larger by the share `growth`, where that is cheap."""
        if self._model is None:
            return step
        guess = self._model.step(point.coef, point.score + growth * point.drift, self._penalty)
        return (
            guess if guess and guess.size <= step.size + self._model_sigma * abs(growth) else step
        )

    def _step(self, point: Point) -> Step | None:
        if self._model is None:
            return step_by_rows(self.problem, point.coef, self._loss, self.damping, self._penalty)
        return self._model.step(point.coef, point.score, self._penalty)

    def _evaluate(self, coef: np.ndarray, refresh: bool) -> Point:
        self.n_iter += 1
        wanted = refresh or self.problem.is_small
        wanted = wanted and not is_too_wide_for_gram(self.problem, self._penalty)
        return self.problem.evaluate(coef, self._loss, self.damping if wanted else None, self.focus)

    def _retreat(self, point: Point) -> Point:
        self.damping, self._relief = min(max(8 * self.damping, self.damping**0.5 / 8), 1), 2
        return self._evaluate(point.coef, True)

    def _adopt(self, point: Point) -> None:
        if point.gram.size:
            self._model = GramModel(self.problem, point.gram, self.damping)
            self._model_sigma = getattr(self._loss, "sigma", 0.0)

    def _is_better(self, trial: Point, point: Point) -> bool:
        step, change = trial.coef - point.coef, trial.value - point.value
        noise = self.problem.frame.rounding(point.coef)[0] * getattr(self._loss, "sigma", 1.0)
        if abs(change) <= 1e-13 * point.value + noise:
            # Lost in rounding, as beside a huge outlier: integrate the gradient instead.
            change = -step @ (point.score + trial.score) / 2
        return bool(change + self._penalty.increase(point.coef, step) <= 0)


def objective(coef: np.ndarray, spread: Spread, loss: Loss, penalty: Penalty) -> float:
    return spread.mean(loss.value(spread.sizes)) / loss.derivative_scale + penalty.value(coef)


def attainable(problem: Problem, coef: np.ndarray, unit: float, tol: float) -> float:
    """`tol` units, or the size of step that rounding alone gives, if that is larger."""
    basis = problem.reader.basis
    condition = 0.0 if basis is None else abs(basis).max()
    return max(tol * unit, 4 * problem.frame.rounding(coef)[0], 1e-16 * condition * unit)


def minimise(
    problem: Problem, start: Estimate, loss: Loss, penalty: Penalty, tol: float, damping: float
) -> Estimate:
    """The local minimum below `start`, whose scale is kept."""
    unit = min(getattr(loss, "sigma", np.inf), start.scale or np.inf, 1e100)
    descent = Descent(problem, damping)
    descent.focus = NORMAL_MEDIAN * start.scale
    point, step = descent.run(
        start.coef, loss, penalty, lambda point: attainable(problem, point.coef, unit, tol)
    )
    converged = step.size <= attainable(problem, point.coef, unit, tol)
    coef = point.coef + converged * step.change
    return Estimate(
        coef, start.scale, loss, penalty, point.spread, step.size / unit, converged, descent.n_iter
    )
