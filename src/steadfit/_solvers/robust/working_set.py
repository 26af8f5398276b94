"""Fitting an L1 penalty on few columns, and adding those that the optimality conditions ask for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.descent import Estimate
from steadfit._solvers.robust.problem import Problem
from steadfit._solvers.robust.steps import Penalty

Stage = Callable[[Problem, Estimate], Estimate]

_MIN_COLUMNS = 100
_MIN_GROWTH = 20


def on_working_set(problem: Problem, penalty: Penalty, stage: Stage, start: Estimate) -> Estimate:
    """``stage(problem, start)``, at the cost of the columns that end up in the model."""
    data = problem.data
    if not (penalty.l1 and isinstance(data, Dataset) and data.n_features > _MIN_COLUMNS):
        return stage(problem, start)
    estimate, chosen = start, start.coef[1:] != 0
    pulls = slope_pulls(problem, start)
    wanted = ~chosen
    while wanted.any() or estimate is start:
        ranked = np.flatnonzero(wanted)[np.argsort(-pulls[wanted], kind="stable")]
        chosen[ranked[: max(np.count_nonzero(estimate.coef) // 2, _MIN_GROWTH)]] = True
        # A copy of many columns of a tall matrix would cost more memory than it saves time.
        if chosen.mean() > (0.1 if data.n_rows > 20 * data.n_features else 0.7):
            return stage(problem, estimate)
        columns = np.flatnonzero(chosen)
        entries = np.append(0, 1 + columns)
        estimate = stage(problem.select(columns), estimate._replace(coef=estimate.coef[entries]))
        coef = np.zeros_like(start.coef)
        coef[entries] = estimate.coef
        estimate = estimate._replace(coef=coef)
        pulls = slope_pulls(problem, estimate)
        wanted = ~chosen & (pulls > estimate.penalty.l1 * (1 + 1e-9))
    return estimate


def slope_pulls(problem: Problem, estimate: Estimate) -> np.ndarray:
    """The size of the loss's gradient in each slope, for rows in memory."""
    data: Any = problem.data
    score = estimate.score
    if score is None:
        support = np.append(0, 1 + np.flatnonzero(estimate.coef[2:]))  # never empty
        narrow: Any = problem.select(support)
        residuals = narrow.reader.residuals(narrow.data, estimate.coef[np.append(0, 1 + support)])
        score = estimate.loss.derivative(residuals) / estimate.loss.derivative_scale
    weights = problem.reader.weights(data)
    pulls = problem.centred.tdot(score if weights is None else weights * score)
    return abs(pulls) / problem.frame.scale[:-1] / data.n_used
