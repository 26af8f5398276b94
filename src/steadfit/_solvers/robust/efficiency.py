"""The efficient fit that follows an S-estimate, and whether it has slid away from that start."""

from typing import NamedTuple

import numpy as np
from scipy import special

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.descent import Estimate, minimise
from steadfit._solvers.robust.joint import exact_floor, share_fitted
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.spread import OUTLIER_SCALES
from steadfit._solvers.robust.steps import Penalty
from steadfit._solvers.robust.tuning import ScaleLoss, gaussian_efficiency
from steadfit._solvers.robust.working_set import on_working_set
from steadfit.losses import Loss

LADDER = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5)
"""The efficiencies that "auto" tries in turn."""

_FAR_SCALES = 5.0
_SIGNIFICANCE = 0.05


class Outcome(NamedTuple):
    fit: Estimate
    start: Estimate | None = None
    """The S-estimate, if the fit took its scale from one."""
    efficiency: float | None = None
    slid: bool = False


def descend_from(
    problem: Problem, start: Estimate, loss: Loss, penalty: Penalty, tol: float
) -> Estimate:
    """The local minimum that reweighting reaches from `start`."""

    def stage(problem: Problem, start: Estimate) -> Estimate:
        # On few rows the objective has many basins, and a bold first step could change basin.
        return minimise(problem, start, loss, penalty, tol, 1.0 if problem.is_small else 0.05)

    return on_working_set(problem, penalty, stage, start)


def has_slid(problem: Problem, bounded: ScaleLoss, start: Estimate, fit: Estimate) -> bool:
    """Whether the fit has moved towards rows far from its start, at a significant cost in scale.

    Either sign alone is common in good fits: a start on few rows rejects some good ones, and under
    skewed noise the two fits differ in earnest.
    """
    share, n = share_fitted(problem, start.coef, fit.penalty), problem.data.sample_size
    floor = exact_floor(problem, fit.coef)
    ratio = fit.spread.m_scale(bounded, (1 - share) / 2, floor, start.scale) / start.scale
    # For normal noise, the fits differ by a vector whose variance is the difference of theirs, and
    # the log of the ratio of scales is half its squared length.
    variance = 1 / gaussian_efficiency(bounded.unit.name, bounded.sigma_in_scales) - 1 / LADDER[0]
    if ratio <= 1 or 2 * n * np.log(ratio) / variance <= special.chdtri(n * share, _SIGNIFICANCE):
        return False
    return problem.data.reduce(_count_neared, problem.reader, start.coef, fit.coef, start.scale) > 0


def _count_neared(
    block: Dataset, reader: Reader, start: np.ndarray, fit: np.ndarray, scale: float
) -> int:
    before, after = (abs(reader.residuals(block, coef)) / scale for coef in (start, fit))
    neared = (before > _FAR_SCALES) & (after < np.minimum(0.75 * before, before - OUTLIER_SCALES))
    return int(neared[block.used_rows].sum())
