"""Fits with the four convex losses, whose start affects only speed."""

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.absolute import fit_absolute
from steadfit._solvers.robust.descent import Estimate, minimise
from steadfit._solvers.robust.joint import MedianRule, exact_floor, fit_jointly
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.spread import NORMAL_MEDIAN
from steadfit._solvers.robust.steps import NO_PENALTY, Penalty
from steadfit._solvers.robust.tuning import TEXTBOOK_EFFICIENCY, make_loss, sigma_in_scales
from steadfit._solvers.robust.working_set import on_working_set
from steadfit.losses import Huber

_CLIP = 100.0  # in units of y, which are about its median deviation
_NARROWING = 8
_PILOT_ROWS, _PILOT_STEPS = 2000, 12


def first_estimate(
    problem: Problem, orthonormal: np.ndarray | None, pilot: bool = False
) -> Estimate:
    """Least squares on a clipped y if Z·`orthonormal` is orthonormal, and otherwise no slopes.

    With `pilot`, a rough Huber fit to a sample of many rows follows, which saves passes.
    """
    coef = np.zeros(1 + problem.data.n_features)
    if orthonormal is not None:
        coef = orthonormal @ (problem.evaluate(coef, Huber(_CLIP), None, 1.0).score @ orthonormal)
    size = max(_PILOT_ROWS, 80 * problem.rank)
    if pilot and problem.data.n_used > 8 * size:
        return problem.data.on_sample(size, 0, _pilot_fit, problem.reader, coef)
    return _with_median_scale(problem, coef)


def _pilot_fit(sample: Dataset, reader: Reader, coef: np.ndarray) -> Estimate:
    problem = Problem(sample, reader, _PILOT_STEPS, lambda: None).on(sample)
    rule = MedianRule("huber", sigma_in_scales("huber", TEXTBOOK_EFFICIENCY), NO_PENALTY)
    return _with_median_scale(
        problem, fit_jointly(problem, rule, _with_median_scale(problem, coef), 0.01, 0.5).coef
    )


def _with_median_scale(problem: Problem, coef: np.ndarray) -> Estimate:
    spread = problem.spread(coef, 1.0)
    scale = max(spread.median_scale, exact_floor(problem, coef))
    return Estimate(coef, scale, Huber(scale), NO_PENALTY, spread)


def fit_at_own_scale(problem: Problem, rule: MedianRule, start: Estimate, tol: float) -> Estimate:
    def stage(problem: Problem, start: Estimate) -> Estimate:
        return fit_jointly(problem, rule, start._replace(scale=start.scale or 1.0), tol, 0.05)

    return on_working_set(problem, rule.penalty, stage, start)


def fit_at_sigma(
    problem: Problem, name: str, sigma: float, penalty: Penalty, start: Estimate, tol: float
) -> Estimate:
    """The minimum for a given sigma, which the squared and the absolute loss ignore."""

    def stage(problem: Problem, estimate: Estimate) -> Estimate:
        if name == "absolute":
            return fit_absolute(problem, penalty, estimate)
        # A loss far narrower than the residuals is all corner; approach it through wider ones.
        wider = estimate.scale / _NARROWING
        while name != "squared" and wider > 2 * sigma:
            loss, stronger = make_loss(name, wider), penalty.times(wider / sigma)
            estimate = minimise(problem, estimate, loss, stronger, 1e-3, 0.1)
            wider /= _NARROWING
        return minimise(problem, estimate, make_loss(name, sigma), penalty, tol, 0.1)

    estimate = on_working_set(problem, penalty, stage, start)
    # The absolute loss fits one row exactly for each coefficient; those say nothing of the noise.
    n_exact = np.count_nonzero(estimate.coef) if penalty else problem.rank
    share = (1 + (name == "absolute") * min(n_exact / problem.data.sample_size, 0.9)) / 2
    scale = estimate.spread.quantile(share) / NORMAL_MEDIAN
    return estimate._replace(scale=scale if scale > exact_floor(problem, estimate.coef) else 0.0)
