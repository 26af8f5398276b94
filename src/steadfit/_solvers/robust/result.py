"""A robust fit in the units of the data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.descent import Estimate
from steadfit._solvers.robust.fitter import EXACT_WIDTH
from steadfit._solvers.robust.frame import Frame
from steadfit._solvers.robust.joint import exact_floor
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.spread import OUTLIER_SCALES
from steadfit.losses import Absolute, Huber, Loss, Squared

MAX_REPORTED_ROWS = 10_000_000
"""Up to how many rows of a distributed source a weight and a flag are sent back for each."""


class Uncertainty(NamedTuple):
    """The fitted value at x has the variance ‖[1, x − origin] @ factor‖²."""

    origin: np.ndarray
    factor: np.ndarray
    noise: float
    """The standard deviation of a good row about the true line."""
    profile: np.ndarray
    """See `Columns`. By it, a column is recognised in another fit to the same rows."""


@dataclass(frozen=True)
class RobustFit:
    coef: np.ndarray
    intercept: float
    scale: float
    weights: np.ndarray | None
    outliers: np.ndarray | None
    rank: int | None = None
    """Of an unpenalised fit, counting the intercept."""
    dependent: np.ndarray | None = None
    """The columns that are combinations of earlier ones, where they are known."""
    stderr: np.ndarray | None = None
    """The intercept's first."""
    uncertainty: Uncertainty | None = None
    sigma: float | None = None
    cutoff: float | None = None
    efficiency: float | None = None
    slid: bool = False
    tied: bool = False
    """Whether the fit is a constant that most rows have, and the others do not."""
    optimality: float = 0.0
    converged: bool = True
    n_iter: int = 1


def in_data_units(frame: Frame, coef: np.ndarray) -> tuple[np.ndarray, float]:
    """The slopes and the intercept."""
    slopes = coef[1:] * frame.y_unit / frame.scale[:-1] + 0.0
    return slopes, float(frame.origin[-1] - frame.origin[:-1] @ slopes + frame.y_unit * coef[0])


def judge_rows(problem: Problem, fit: Estimate) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each row's robustness weight, and whether it is an outlier; 0 and no for dropped rows."""
    data = problem.data
    if not isinstance(data, Dataset) and data.n_rows > MAX_REPORTED_ROWS:
        return None, None
    limit = OUTLIER_SCALES * fit.scale or EXACT_WIDTH * exact_floor(problem, fit.coef)
    # 1 / |r| has no bound and depends on the units, so the absolute loss reports it capped.
    loss = Huber(fit.scale or limit) if isinstance(fit.loss, Absolute) else fit.loss
    by_flag = fit.scale == 0 and not isinstance(loss, Squared)
    parts = data.reduce(_judge, problem.reader, fit.coef, None if by_flag else loss, limit)
    weights, outliers = np.zeros(data.n_rows), np.zeros(data.n_rows, dtype=bool)
    for rows, part_weights, part_outliers in parts:
        weights[rows], outliers[rows] = part_weights, part_outliers
    return weights, outliers


def _judge(
    block: Dataset, reader: Reader, coef: np.ndarray, loss: Loss | None, limit: float
) -> list[tuple[slice, np.ndarray, np.ndarray]]:
    sizes = abs(reader.residuals(block, coef))
    outliers = sizes > limit
    weights = 1.0 - outliers if loss is None else loss.weight(sizes)
    if block.weights is not None:
        weights, outliers = weights * (block.weights > 0), outliers & (block.weights > 0)
    first = block.design.first_row
    return [(slice(first, first + block.n_rows), weights, outliers)]
