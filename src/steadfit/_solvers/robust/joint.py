"""Fitting the coefficients together with the scale of their own residuals."""

from dataclasses import dataclass
from math import exp, inf, sqrt

import numpy as np

from steadfit._solvers.robust.descent import Descent, Estimate, attainable
from steadfit._solvers.robust.problem import Point, Problem
from steadfit._solvers.robust.spread import NORMAL_MEDIAN, Spread
from steadfit._solvers.robust.steps import NO_PENALTY, Penalty
from steadfit._solvers.robust.tuning import ScaleLoss, make_loss
from steadfit.losses import Cauchy, Loss

_SMOOTH_RANGE = 0.01
_COUNTING_ROUNDS = 6
"""For how many rounds a penalised fit recounts its coefficients; a count can cycle."""
_MEASURING_ROUNDS = 50
"""And for how many it measures its scale, which need not settle where the solution jumps."""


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
    """A bounded loss, at its M-scale. The solutions are the local minima of that scale."""

    bounded: ScaleLoss
    penalty: Penalty = NO_PENALTY

    def loss(self, scale: float) -> Loss:
        return self.bounded.at(scale)

    def penalty_at(self, scale: float) -> Penalty:
        return self.penalty

    def measure(self, spread: Spread, share_fitted: float, floor: float, guess: float) -> float:
        return spread.m_scale(self.bounded, (1 - share_fitted) / 2, floor, guess)


@dataclass(frozen=True)
class TunedRule(SRule):
    """An efficient loss, at the M-scale of the bounded one.

    An efficient fit has a larger M-scale than the S-estimate, which minimises it. The log of that
    ratio is taken as `log_bias` times the share fitted, and is removed.
    """

    name: str = "welsch"
    sigma_in_scales: float = 1.0
    cutoff: float | None = None
    log_bias: float = 0.0

    def loss(self, scale: float) -> Loss:
        return make_loss(self.name, self.sigma_in_scales * scale, self.cutoff)

    def measure(self, spread: Spread, share_fitted: float, floor: float, guess: float) -> float:
        own = super().measure(spread, share_fitted, floor, guess)
        return own * exp(-self.log_bias * share_fitted)


class LikelihoodRule(SRule):
    """The Cauchy loss, at the scale that maximises its likelihood."""

    def loss(self, scale: float) -> Loss:
        return Cauchy(scale)

    def measure(self, spread: Spread, share_fitted: float, floor: float, guess: float) -> float:
        return spread.cauchy_scale(floor)


def measured_at(problem: Problem, rule: SRule, coef: np.ndarray, guess: float) -> Estimate:
    """These coefficients, with the scale that the rule gives them."""
    spread, floor = problem.spread(coef, guess), exact_floor(problem, coef)
    scale = rule.measure(spread, share_fitted(problem, coef, rule.penalty), floor, guess)
    return Estimate(coef, scale, rule.loss(max(scale, floor)), rule.penalty, spread)


def share_fitted(problem: Problem, coef: np.ndarray, penalty: Penalty) -> float:
    """The degrees of freedom of the fit, as a share of the sample size."""
    n = problem.data.sample_size
    if not penalty:
        return problem.rank / n
    used = coef[1:] != 0
    count = min(float(used.sum()), n)
    if penalty.l2 and count:  # as if the columns in use had equal singular values
        deviations = (problem.frame.reach / problem.frame.scale)[:-1][used] / NORMAL_MEDIAN
        count /= 1 + count * penalty.l2 / (deviations @ deviations or 1.0)
    return min((count + problem.fit_intercept) / n, 0.5)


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
    start: Estimate,
    tol: float,
    damping: float,
) -> Estimate:
    """Coefficients that minimise the rule's loss at the scale that it measures from them."""
    descent, fixed_point = Descent(problem, damping), _FixedPoint()
    coef, scale = start.coef, start.scale
    descent.focus = NORMAL_MEDIAN * scale
    share = share_fitted(problem, coef, rule.penalty)
    scale = measured = max(scale, exact_floor(problem, coef))

    def precision(point: Point) -> float:
        # There is no use in coefficients much more exact than the scale.
        nonlocal measured
        measured = scale
        if n_rounds < _MEASURING_ROUNDS or not rule.penalty:
            measured = rule.measure(point.spread, share, exact_floor(problem, point.coef), scale)
        descent.focus = NORMAL_MEDIAN * (measured or scale)
        slack = 0.1 * abs(measured - scale) if 0 < measured < 1.5 * scale else inf
        return max(attainable(problem, point.coef, scale, tol), slack)

    point: Point | None = None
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
        proposal = measured
        # An S-estimate has many minima, so its path is smooth only over short distances.
        if type(rule) is not SRule or abs(measured - scale) < _SMOOTH_RANGE * scale:
            proposal = fixed_point.propose(scale, measured)
            step = descent.anticipate(point, step, proposal / scale - 1)
        else:
            fixed_point = _FixedPoint()
        coef, scale = point.coef + step.change, proposal
        if n_rounds < _COUNTING_ROUNDS:
            share = share_fitted(problem, coef, rule.penalty)
    assert point is not None
    coef = point.coef + converged * step.change
    return Estimate(
        coef, scale, loss, penalty, point.spread, error / scale, converged, descent.n_iter
    )
