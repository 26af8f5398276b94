"""The S-estimate from which a redescending loss starts: half the rows cannot carry it away."""

from dataclasses import replace
from math import sqrt

import numpy as np

from steadfit._data.limits import require_memory
from steadfit._solvers.robust.descent import Estimate, minimise
from steadfit._solvers.robust.joint import SRule, fit_jointly, measured_at
from steadfit._solvers.robust.problem import Problem
from steadfit._solvers.robust.search import Candidate, sample_size, search
from steadfit._solvers.robust.steps import NO_PENALTY
from steadfit._solvers.robust.tuning import ScaleLoss
from steadfit.losses import Huber

ROUGH = 1e-3
"""The tolerance at which starts are compared."""


def s_estimate(problem: Problem, bounded: ScaleLoss, seed: int, tol: float) -> Estimate:
    """The coefficients with the smallest M-scale: found on a sample, refined on all the rows."""
    rule = SRule(bounded)
    starts = _starts(problem, rule, seed)
    if len(starts) > 1:
        starts = [fit_jointly(problem, rule, start, ROUGH, 0.1) for start in starts]
    return fit_jointly(problem, rule, min(starts, key=lambda fit: fit.scale), tol, 0.1)


def _starts(problem: Problem, rule: SRule, seed: int) -> list[Estimate]:
    data, size = problem.data, sample_size(problem.rank)
    n_bytes = 48.0 * min(size, data.n_used) * data.n_features
    require_memory(n_bytes, "the search for a robust start", 'use loss="huber" or a penalty')
    found: list[Candidate] = data.on_sample(size, seed, search, problem.reader, rule.bounded, seed)
    starts = [measured_at(problem, rule, *candidate) for candidate in found]
    free = problem.reader.free
    rare = free[np.append(0, problem.frame.deviation[:-1])[free] == 0]
    if len(rare) > problem.fit_intercept and starts[0].scale > 0:
        starts.append(measured_at(problem, rule, _refit(problem, starts[0], rare), starts[0].scale))
    return starts


def _refit(problem: Problem, start: Estimate, rare: np.ndarray) -> np.ndarray:
    """A sample may miss a dummy's few rows, or hold only a bad one. Such columns have no
    leverage, so a nearly absolute loss on all the rows fits them safely.
    """
    problem = replace(problem, reader=replace(problem.reader, free=rare, basis=None))
    tol = 0.1 / sqrt(problem.data.n_used)
    return minimise(problem, start, Huber(start.scale / 2), NO_PENALTY, tol, 1.0).coef
