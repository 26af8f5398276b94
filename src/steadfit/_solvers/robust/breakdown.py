"""The S-estimate from which a redescending loss starts: half the rows cannot carry it away."""

from dataclasses import replace
from functools import cached_property
from math import sqrt

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._data.limits import require_memory
from steadfit._solvers.robust.convex import first_estimate, fit_at_own_scale
from steadfit._solvers.robust.descent import Estimate, minimise
from steadfit._solvers.robust.frame import lower_median
from steadfit._solvers.robust.joint import MedianRule, SRule, exact_floor, fit_jointly, share_fitted
from steadfit._solvers.robust.problem import Problem
from steadfit._solvers.robust.search import Candidate, sample_size, search
from steadfit._solvers.robust.steps import Penalty
from steadfit._solvers.robust.tuning import TEXTBOOK_EFFICIENCY, ScaleLoss, sigma_in_scales
from steadfit._solvers.robust.working_set import on_working_set
from steadfit.losses import Huber

_ROUGH = 1e-3  # the tolerance at which starts are compared
_MAX_PENALISED_SEARCH = 300  # columns; beyond, a penalised fit has no use for unpenalised starts


class SEstimator:
    """The S-estimate of one problem at any penalty. What does not depend on it is found once."""

    def __init__(self, problem: Problem, bounded: ScaleLoss, seed: int) -> None:
        self.problem, self.bounded, self.seed = problem, bounded, seed
        self._huber_fits: dict[int, Estimate] = {}

    def fit(self, penalty: Penalty, tol: float) -> Estimate:
        problem, rule = self.problem, SRule(self.bounded, penalty)
        rows_per_column = problem.data.n_used / problem.rank
        is_narrow = problem.rank <= _MAX_PENALISED_SEARCH and rows_per_column >= 3
        starts = list(self._unpenalised_starts) if is_narrow or not penalty else []
        if penalty and (rows_per_column < 10 or not is_narrow):
            starts += self._huber_starts(penalty)

        def refine(start: Estimate, tol: float) -> Estimate:
            def stage(problem: Problem, start: Estimate) -> Estimate:
                return fit_jointly(problem, rule, start.coef, start.scale, tol, 0.1)

            return on_working_set(problem, penalty, stage, start)

        if len(starts) > 1:
            starts = [refine(start, _ROUGH) for start in starts]
        return refine(min(starts, key=lambda fit: fit.scale**2 / 2 + penalty.value(fit.coef)), tol)

    @cached_property
    def _unpenalised_starts(self) -> list[Estimate]:
        problem, data = self.problem, self.problem.data
        size = sample_size(problem.rank)
        n_bytes = 48.0 * min(size, data.n_used) * data.n_features
        require_memory(n_bytes, "the search for a robust start", 'use loss="huber" or a penalty')
        found: list[Candidate] = data.on_sample(
            size, self.seed, search, problem.reader, self.bounded, self.seed
        )
        starts = [self._measured(*candidate) for candidate in found]
        free = problem.reader.free
        rare = free[np.append(0, problem.frame.deviation[:-1])[free] == 0]
        if len(rare) > problem.fit_intercept and starts[0].scale > 0:
            starts.append(self._with_rare_columns_refitted(starts[0], rare))
        return starts

    def _with_rare_columns_refitted(self, start: Estimate, rare: np.ndarray) -> Estimate:
        """A sample may miss a dummy's few rows, or hold only a bad one. Such columns have no
        leverage, so a nearly absolute loss on all the rows fits them safely.
        """
        reader = replace(self.problem.reader, free=rare, basis=None)
        problem, tol = replace(self.problem, reader=reader), 0.1 / sqrt(self.problem.data.n_used)
        refit = minimise(problem, start, Huber(start.scale / 2), Penalty(), tol, 1.0)
        return self._measured(refit.coef, start.scale)

    def _huber_starts(self, penalty: Penalty) -> list[Estimate]:
        rule = MedianRule("huber", sigma_in_scales("huber", TEXTBOOK_EFFICIENCY), penalty)
        for i, problem in enumerate(self._with_and_without_leverage):
            start = self._huber_fits.get(i) or first_estimate(problem, None)
            self._huber_fits[i] = fit_at_own_scale(problem, rule, start, _ROUGH)
        return [self._measured(fit.coef, fit.scale, penalty) for fit in self._huber_fits.values()]

    @cached_property
    def _with_and_without_leverage(self) -> list[Problem]:
        problem, data = self.problem, self.problem.data
        if not isinstance(data, Dataset):
            return [problem]
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        distances = problem.frame.distances(data.design)
        excess = distances - lower_median(distances, weights)
        near = weights * (excess <= 3 * lower_median(abs(excess), weights))
        return [problem, problem.on(data.with_weights(near))][: 1 + (near != weights).any()]

    def _measured(self, coef: np.ndarray, guess: float, penalty: Penalty = Penalty()) -> Estimate:
        problem, rule = self.problem, SRule(self.bounded, penalty)
        spread, floor = problem.spread(coef, guess), exact_floor(problem, coef)
        scale = rule.measure(spread, share_fitted(problem, coef, penalty), floor, guess)
        return Estimate(coef, scale, rule.loss(max(scale, floor)), penalty, spread)
