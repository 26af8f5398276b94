"""The step that minimises a quadratic model of the loss, plus the penalty."""

from typing import Any, NamedTuple

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._solvers import lasso
from steadfit._solvers.robust.linear import Solver, positive_solver, semidefinite_solver
from steadfit._solvers.robust.problem import Problem
from steadfit.losses import Loss

_MAX_GRAM_COLUMNS = 1000
_LASSO_TOL = 1e-12


class Penalty(NamedTuple):
    """l1·‖slopes‖₁ + l2·‖slopes‖²/2."""

    l1: float = 0.0
    l2: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    def times(self, factor: float) -> "Penalty":
        return Penalty(factor * self.l1, factor * self.l2)

    def value(self, coef: np.ndarray) -> float:
        slopes = coef[1:]
        return self.l1 * abs(slopes).sum() + self.l2 * (slopes @ slopes) / 2 if self else 0.0

    def increase(self, coef: np.ndarray, change: np.ndarray) -> float:
        """value(coef + change) − value(coef), without the cancellation."""
        if not self:
            return 0.0
        slopes, change, signs = coef[1:], change[1:], np.sign(coef[1:])
        beyond_zero = np.maximum(-signs * (slopes + change), 0).sum()
        lengthening = signs @ change + 2 * beyond_zero + abs(change[signs == 0]).sum()
        return self.l1 * lengthening + self.l2 * change @ (slopes + change / 2)


NO_PENALTY = Penalty()


class Step(NamedTuple):
    change: np.ndarray
    size: float
    """The root of the first-order fall in the objective. Without a penalty, that is the root mean
    square change of the fitted values, with rows weighted by their curvature.
    """

    @classmethod
    def of(cls, change: np.ndarray, fall: float, coef: np.ndarray, penalty: Penalty) -> "Step":
        """From the first-order fall in the loss."""
        if penalty:
            fall += penalty.l2 * (change[1:] @ change[1:]) / 2 - penalty.increase(coef, change)
        return cls(change, max(fall, 0) ** 0.5)


class GramModel:
    """The model whose curvature is a Gram matrix. It may serve for several steps."""

    def __init__(self, problem: Problem, gram: np.ndarray, damping: float) -> None:
        self.reader, self.gram, self.damping = problem.reader, gram, damping
        self._is_slope = problem.reader.free > 0
        self._factored: tuple[Any, Solver | None] = (None, None)

    def step(self, coef: np.ndarray, score: np.ndarray, penalty: Penalty) -> Step | None:
        """None if the model has no minimum."""
        pull = self.reader.restrict(score)
        if penalty:
            change = self._penalised_step(coef[self.reader.free], pull, penalty)
        else:
            solve = self._solver(None, 0.0)
            change = None if solve is None else solve(pull)
        if change is None:
            return None
        change = self.reader.expand(change)
        return Step.of(change, score @ change, coef, penalty)

    def _solver(self, active: np.ndarray | None, l2: float) -> Solver | None:
        key = (None if active is None else active.tobytes(), l2)
        if key != self._factored[0]:
            gram = self.gram
            if active is not None:
                gram = gram[active][:, active]
                gram.flat[:: len(gram) + 1] += l2 * self._is_slope[active]
            factorise = semidefinite_solver if self.damping == 1 else positive_solver
            self._factored = key, factorise(gram)
        return self._factored[1]

    def _penalised_step(
        self, coef: np.ndarray, pull: np.ndarray, penalty: Penalty
    ) -> np.ndarray | None:
        # While the support and the signs hold, the penalty is smooth and one solve is enough.
        signs = np.sign(coef) * self._is_slope * (penalty.l1 > 0)
        active = (signs != 0) | ~self._is_slope | (penalty.l1 == 0)
        change, solve = np.zeros_like(coef), self._solver(active, penalty.l2)
        if solve is None:
            return None
        change[active] = solve(
            (pull - penalty.l1 * signs - penalty.l2 * self._is_slope * coef)[active]
        )
        left_out = abs(pull - self.gram @ change)[~active]
        if (signs * (coef + change) >= 0).all() and (left_out <= penalty.l1).all():
            return change
        if self.damping < 1 and positive_solver(self.gram, 1e-11) is None:
            return None
        alpha = penalty.l1 + penalty.l2
        settings = lasso.Settings(penalty.l1 / alpha, False, 1.0 * self._is_slope, tol=_LASSO_TOL)
        linear = pull + self.gram @ coef
        return lasso.solve_quadratic(self.gram, linear, alpha, settings, coef).coef - coef


def is_too_wide_for_gram(problem: Problem, penalty: Penalty) -> bool:
    data = problem.data
    if not (penalty and isinstance(data, Dataset) and data.n_features > _MAX_GRAM_COLUMNS):
        return False
    return data.design.is_sparse or data.n_features > 2 * data.n_used


def step_by_rows(
    problem: Problem, coef: np.ndarray, loss: Loss, damping: float, penalty: Penalty
) -> Step:
    """The same step as a weighted elastic net of the rows, with no negative curvature."""
    data: Any = problem.data
    x_unit, reader = problem.frame.scale[0], problem.reader
    residuals = reader.residuals(data, coef)
    weight = loss.weight(residuals)
    curvature = damping * weight + (1 - damping) * np.maximum(loss.curvature(residuals), 0)
    score = weight * residuals
    # The floor keeps an outlier's working response within reach of the others.
    curvature = np.maximum(curvature, 1e-3 * abs(score) / getattr(loss, "sigma", np.inf))
    design = problem.centred
    fitted = coef[0] + design.dot(coef[1:] / x_unit)
    response = fitted + np.divide(score, curvature, out=np.zeros_like(score), where=curvature > 0)
    weights = curvature if data.weights is None else curvature * reader.weights(data)
    if not weights.any():
        return Step(-coef * (np.arange(len(coef)) > 0), 0.0)
    l1, l2 = np.array([x_unit, x_unit**2]) * penalty * (data.n_used / weights.sum())
    settings = lasso.Settings(l1 / (l1 + l2), problem.fit_intercept, tol=_LASSO_TOL)
    working = Dataset(data.design, response, weights)
    found = lasso.solve_elastic_net(working, l1 + l2, settings, coef[1:] / x_unit)
    moved = design.dot(found.coef - coef[1:] / x_unit)
    # The level that goes with these slopes, free of the cancellation in the solver's intercept.
    level = np.average(response - fitted - moved, weights=weights) * problem.fit_intercept
    change = np.append(level, found.coef * x_unit - coef[1:])
    fall = (weights * (response - fitted)) @ (moved + level) / data.n_used
    return Step.of(change, fall, coef, penalty)
