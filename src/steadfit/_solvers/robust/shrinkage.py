"""A redescending loss beside a penalty.

A penalty enlarges the residuals, and a loss tuned to the noise alone would then reject every row.
So the scale is the M-scale of the fit's own residuals, and the two are found together, from a
start that outliers do not steer.
"""

from collections.abc import Callable
from functools import cached_property
from math import inf, log

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.breakdown import ROUGH
from steadfit._solvers.robust.convex import first_estimate, fit_at_own_scale
from steadfit._solvers.robust.descent import Descent, Estimate
from steadfit._solvers.robust.efficiency import Outcome
from steadfit._solvers.robust.frame import lower_median
from steadfit._solvers.robust.joint import MedianRule, SRule, TunedRule, fit_jointly, measured_at
from steadfit._solvers.robust.problem import Problem
from steadfit._solvers.robust.steps import Penalty
from steadfit._solvers.robust.tuning import TEXTBOOK_EFFICIENCY, scale_loss, sigma_in_scales
from steadfit._solvers.robust.working_set import on_working_set

_MAX_SEARCH_COLUMNS = 300
_FEWEST_ROWS_PER_COLUMN, _AMPLE_ROWS_PER_COLUMN = 3, 10


class Shrinker:
    """The fits of one problem at any penalty. What does not depend on it is found once."""

    def __init__(
        self,
        problem: Problem,
        name: str,
        cutoff: float | None,
        efficiency: float | None,
        unpenalised: Callable[[], Outcome],
    ) -> None:
        self.problem, self.name, self.cutoff = problem, name, cutoff
        self.bounded = scale_loss(name)
        self._huber: Estimate | None = None
        rows_per_column = problem.data.n_used / problem.rank
        is_narrow = (
            problem.rank <= _MAX_SEARCH_COLUMNS and rows_per_column >= _FEWEST_ROWS_PER_COLUMN
        )
        self._plain = unpenalised() if is_narrow else None
        self._needs_huber = not is_narrow or rows_per_column < _AMPLE_ROWS_PER_COLUMN
        chosen = None if self._plain is None else self._plain.efficiency
        self.efficiency = efficiency or chosen or TEXTBOOK_EFFICIENCY

    def fit(self, penalty: Penalty, tol: float) -> Estimate:
        ratio = sigma_in_scales(self.name, self.efficiency)
        rule = TunedRule(self.bounded, penalty, self.name, ratio, self.cutoff, self._log_bias)

        def refine(start: Estimate, tol: float) -> Estimate:
            def stage(problem: Problem, start: Estimate) -> Estimate:
                return fit_jointly(problem, rule, start, tol, 0.5)

            return on_working_set(self.problem, penalty, stage, start)

        starts = [measured_at(self.problem, rule, *start) for start in self._starts(penalty)]
        if len(starts) > 1:
            starts = [refine(start, ROUGH) for start in starts]
        return refine(min(starts, key=lambda fit: fit.scale**2 / 2 + penalty.value(fit.coef)), tol)

    @cached_property
    def _log_bias(self) -> float:
        """What makes the scale that of the S-estimate as the penalty vanishes; see `TunedRule`."""
        if self._plain is None or self._plain.fit.scale == 0:
            return 0.0
        problem, fit = self.problem, self._plain.fit
        own = measured_at(problem, SRule(self.bounded), fit.coef, fit.scale).scale or fit.scale
        return log(own / fit.scale) * problem.data.sample_size / problem.rank

    def _starts(self, penalty: Penalty) -> list[tuple[np.ndarray, float]]:
        """Coefficients, with a guess at their scale."""
        starts = []
        if self._plain is not None:
            # The elastic net with the weights of the unpenalised fit.
            plain, descent = self._plain.fit, Descent(self.problem, 1.0)
            step = descent.run(plain.coef, plain.loss, penalty, lambda point: inf)[1]
            starts.append((plain.coef + step.change, plain.scale or 1.0))
        if self._needs_huber:
            rule = MedianRule("huber", sigma_in_scales("huber", TEXTBOOK_EFFICIENCY), penalty)
            near = self._without_leverage
            self._huber = fit_at_own_scale(
                near, rule, self._huber or first_estimate(near, None), ROUGH
            )
            starts.append((self._huber.coef, self._huber.scale or 1.0))
        return starts

    @cached_property
    def _without_leverage(self) -> Problem:
        problem, data = self.problem, self.problem.data
        if not isinstance(data, Dataset):
            return problem
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        distances = problem.frame.distances(data.design)
        excess = distances - lower_median(distances, weights)
        near = weights * (excess <= 4.5 * lower_median(abs(excess), weights))
        return problem.on(data.with_weights(near))
