"""One robust model of one problem, fitted at any penalty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit._solvers.robust import convex
from steadfit._solvers.robust.breakdown import s_estimate
from steadfit._solvers.robust.descent import Estimate, minimise, objective
from steadfit._solvers.robust.efficiency import LADDER, Outcome, descend_from, has_slid
from steadfit._solvers.robust.joint import (
    LikelihoodRule,
    MedianRule,
    SRule,
    exact_floor,
    fit_jointly,
    measured_at,
)
from steadfit._solvers.robust.problem import Problem
from steadfit._solvers.robust.shrinkage import Shrinker
from steadfit._solvers.robust.steps import NO_PENALTY, Penalty
from steadfit._solvers.robust.tuning import (
    REDESCENDING,
    TEXTBOOK_EFFICIENCY,
    make_loss,
    scale_loss,
    sigma_in_scales,
)
from steadfit.losses import Bisquare

EXACT_WIDTH = 100
"""How many times the floor of the scale a residual of an exact fit may be."""


@dataclass(frozen=True)
class Settings:
    """A robust model, in the units of the data. An `efficiency` of None is chosen by the fit."""

    loss: str = "welsch"
    sigma: float | None = None
    cutoff: float | None = None
    efficiency: float | None = None
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    tol: float = 1e-10
    max_iter: int = 1000
    seed: int = 0
    likeliest: bool = False
    """Whether the sigma of an unpenalised Cauchy fit maximises the likelihood."""


class Fitter:
    """`orthonormal`, as in `Columns`, gives a convex fit its start from least squares."""

    def __init__(
        self, problem: Problem, settings: Settings, orthonormal: np.ndarray | None = None
    ) -> None:
        self.problem, self.settings, self.orthonormal = problem, settings, orthonormal
        self.bounded = scale_loss(settings.loss)
        self.sigma, self.cutoff = (
            value and value / problem.frame.y_unit for value in (settings.sigma, settings.cutoff)
        )
        self._previous: Estimate | None = None

    def penalty(self, alpha: float) -> Penalty:
        """The elastic net's penalty in the frame, whose columns then share one unit."""
        ratio, frame = self.settings.l1_ratio, self.problem.frame
        with np.errstate(over="ignore"):
            strength = np.float64(alpha) / frame.scale[0]
            l1, l2 = strength / frame.y_unit, strength / frame.scale[0]
            if self.settings.loss == "absolute":
                l1, l2 = strength, l2 * frame.y_unit
        return Penalty(ratio * min(l1, 1e100), (1 - ratio) * min(l2, 1e100))

    def fit(self, alpha: float) -> Outcome:
        penalty = self.penalty(alpha)
        if self.settings.loss not in REDESCENDING:
            return self._convex(penalty)
        if not penalty and not self.sigma:
            return self._unpenalised()
        start = self._shrinker.fit(penalty, self.settings.tol) if penalty else self._s_estimate()
        if self.sigma:
            return Outcome(self._at_sigma(start, self.sigma, penalty))
        return Outcome(start, efficiency=self._shrinker.efficiency)

    @cached_property
    def _shrinker(self) -> Shrinker:
        name, efficiency = self.settings.loss, self.settings.efficiency
        return Shrinker(self.problem, name, self.cutoff, efficiency, self._unpenalised)

    def _s_estimate(self) -> Estimate:
        return s_estimate(self.problem, self.bounded, self.settings.seed, self.settings.tol)

    def _convex(self, penalty: Penalty) -> Outcome:
        problem, name, tol = self.problem, self.settings.loss, self.settings.tol
        pilot = name != "squared" and not penalty
        start = self._previous or convex.first_estimate(problem, self.orthonormal, pilot)
        if self.sigma or name in ("squared", "absolute"):
            self._previous = convex.fit_at_sigma(
                problem, name, self.sigma or 1, penalty, start, tol
            )
            return Outcome(self._previous)
        efficiency = self.settings.efficiency or TEXTBOOK_EFFICIENCY
        rule = MedianRule(name, sigma_in_scales(name, efficiency), penalty)
        self._previous = fit = convex.fit_at_own_scale(problem, rule, start, tol)
        return Outcome(fit if fit.scale else self._exact(fit), efficiency=efficiency)

    def _unpenalised(self) -> Outcome:
        name, given, start = self.settings.loss, self.settings.efficiency, self._s_estimate()
        if start.scale == 0:
            return Outcome(self._exact(start))
        if self.settings.likeliest:
            rule = LikelihoodRule(self.bounded)
            return Outcome(fit_jointly(self.problem, rule, start, self.settings.tol, 1.0))
        for efficiency in LADDER if given is None else [given]:
            loss = make_loss(name, sigma_in_scales(name, efficiency) * start.scale, self.cutoff)
            fit = descend_from(self.problem, start, loss, NO_PENALTY, self.settings.tol)
            if not (slid := has_slid(self.problem, self.bounded, start, fit)):
                break
        fit = fit._replace(converged=fit.converged and start.converged)
        return Outcome(fit, start, efficiency, slid)

    def _at_sigma(self, start: Estimate, sigma: float, penalty: Penalty) -> Estimate:
        problem, loss = self.problem, make_loss(self.settings.loss, sigma, self.cutoff)
        starts = [start._replace(scale=start.scale or sigma)]
        if penalty:  # it can make the basin about zero the lower one
            starts.append(convex.first_estimate(problem, None))
        fits = [descend_from(problem, one, loss, penalty, self.settings.tol) for one in starts]
        fit = min(fits, key=lambda fit: objective(fit.coef, fit.spread, loss, penalty))
        rule = SRule(self.bounded, penalty)
        return fit._replace(scale=measured_at(problem, rule, fit.coef, fit.scale).scale)

    def _exact(self, fit: Estimate) -> Estimate:
        """Least squares on the rows that are fitted exactly, which sheds the last of the bias."""
        if fit.penalty:
            return fit
        loss = Bisquare(EXACT_WIDTH * exact_floor(self.problem, fit.coef))
        return minimise(self.problem, fit, loss, NO_PENALTY, 0.0, 1.0)._replace(optimality=0.0)
