"""Fitting the coefficients together with the scale of their own residuals."""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from steadfit._solvers.robust.descent import Descent, Estimate, attainable
from steadfit._solvers.robust.problem import Point, Problem
from steadfit._solvers.robust.spread import NORMAL_MEDIAN, Spread
from steadfit._solvers.robust.steps import Penalty
from steadfit._solvers.robust.tuning import ScaleLoss, make_loss, normal_moments
from steadfit.losses import Loss

_COUNTING_ROUNDS = 6
"""For how many rounds a penalised S-estimate recounts its coefficients; a count can cycle."""


@dataclass(frozen=True)
class MedianRule:
    """A convex loss, at the scale median|r| / 0.6745."""

    name: str
    sigma_in_scales: float
    penalty: Penalty
    as_absolute: bool = False
    """Whether the penalty is that of the absolute loss, for which this loss stands in."""

    def loss(self, scale: float) -> Loss:
        return make_loss(self.name, self.sigma_in_scales * scale)

    def penalty_at(self, scale: float) -> Penalty:
        return self.penalty.times(self.sigma_in_scales * scale if self.as_absolute else 1)

    def measure(self, spread: Spread, share_fitted: float, floor: float, guess: float) -> float:
        return spread.median_scale if spread.median_scale > floor else 0.0


@dataclass(frozen=True)
class SRule:
    """A bounded loss, at its M-scale. Without a penalty, the solutions are minima of that scale."""

    bounded: ScaleLoss
    penalty: Penalty

    def loss(self, scale: float) -> Loss:
        return self.bounded.at(scale)

    def penalty_at(self, scale: float) -> Penalty:
        # So narrow a loss has a fifth of the squared loss's mean curvature. With the penalty
        # reduced alike, it shrinks the coefficients as the elastic net would.
        slope, _ = normal_moments(self.bounded.unit.name, self.bounded.sigma_in_scales)
        return self.penalty.times(slope)

    def measure(self, spread: Spread, share_fitted: float, floor: float, guess: float) -> float:
        return spread.m_scale(self.bounded, (1 - share_fitted) / 2, floor, guess)


def share_fitted(problem: Problem, coef: np.ndarray, penalty: Penalty) -> float:
    """The degrees of freedom of the fit, as a share of the sample size."""
    if not penalty:
        return problem.rank / problem.data.sample_size
    count = np.count_nonzero(coef[1:]) + problem.fit_intercept
    return min(count / problem.data.sample_size, 0.5)


def exact_floor(problem: Problem, coef: np.ndarray) -> float:
    """The scale below which a fit is exact."""
    return 4 * problem.frame.rounding(coef)[1]


class _FixedPoint:
    """Solves measured(scale) = scale by secant steps, whose length may only grow gradually."""

    def __init__(self) -> None:
        self.low, self.high = 0.0, inf
        self.previous: tuple[float, float] | None = None
        self.stretch, self.shrink = 1.0, 0.5

    def propose(self, scale: float, measured: float) -> float:
        excess = measured - scale
        self.low, self.high = (scale, self.high) if excess > 0 else (self.low, scale)
        if self.high - self.low < 0.2 * abs(excess):  # an end was set by an inexact measurement
            self.low, self.high = (scale, inf) if excess > 0 else (0.0, scale)
        if self.previous is not None:
            fall = (self.previous[1] - excess) / (scale - self.previous[0])
            self.stretch = 1 / max(fall, 1 / (2 * max(self.stretch, 1)))
        self.previous = scale, excess
        proposal, least = scale + self.stretch * excess, self.shrink * measured
        self.shrink = max(self.shrink**2, 1e-3) if proposal < least else 0.5
        proposal = max(proposal, least)
        if self.low < proposal < self.high:
            return proposal
        return sqrt(self.low * self.high) if self.low > 0 and self.high < inf else measured


def fit_jointly(
    problem: Problem,
    rule: MedianRule | SRule,
    coef: np.ndarray,
    scale: float,
    tol: float,
    damping: float,
) -> Estimate:
    """Coefficients that minimise the rule's loss at the scale that it measures from them."""
    descent, fixed_point = Descent(problem, damping), _FixedPoint()
    descent.focus = NORMAL_MEDIAN * scale
    share = share_fitted(problem, coef, rule.penalty)
    scale = measured = max(scale, exact_floor(problem, coef))

    def precision(point: Point) -> float:
        # There is no use in coefficients much more exact than the scale.
        nonlocal measured
        measured = rule.measure(point.spread, share, exact_floor(problem, point.coef), scale)
        descent.focus = NORMAL_MEDIAN * (measured or scale)
        slack = 0.1 * abs(measured - scale) if 0 < measured < 1.5 * scale else inf
        return max(attainable(problem, point.coef, scale, tol), slack)

    point = None
    for n_rounds in range(problem.max_iter):
        loss, penalty = rule.loss(scale), rule.penalty_at(scale)
        point, step = descent.run(coef, loss, penalty, precision, point)
        if measured == 0:
            return Estimate(point.coef, 0.0, loss, penalty, point.spread, n_iter=descent.n_iter)
        error = max(step.size, abs(measured - scale) / 10)
        # A scale on its way to 0 soon changes by less than rounding, yet it has not arrived.
        is_vanishing = measured < (1 - 1e-3) * scale
        converged = error <= attainable(problem, point.coef, scale, tol)
        converged = converged and (error <= tol * scale or not is_vanishing)
        if converged or descent.exhausted:
            break
        proposal = fixed_point.propose(scale, measured)
        growth = proposal / scale - 1
        if isinstance(rule, MedianRule) or abs(growth) < 0.1:
            step = descent.anticipate(point, step, growth)
        coef, scale = point.coef + step.change, proposal
        if n_rounds < _COUNTING_ROUNDS:
            share = share_fitted(problem, coef, rule.penalty)
    coef = point.coef + converged * step.change
    return Estimate(
        coef, scale, loss, penalty, point.spread, error / scale, converged, descent.n_iter
    )
