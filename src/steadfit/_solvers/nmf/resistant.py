"""The start of every entrywise robust loss."""

import numpy as np

from steadfit import losses
from steadfit._solvers.nmf import starts
from steadfit._solvers.nmf.iteration import Descent, descend
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.noise import CUTOFF, SIGMAS, SQUARED
from steadfit._solvers.nmf.objective import Objective
from steadfit._solvers.nmf.rows import repaired
from steadfit._solvers.nmf.sample import Sample
from steadfit._solvers.nmf.scales import FINE, EntryScale
from steadfit._solvers.nmf.updates import Penalty

ITERATIONS = 12
AFTER_REPAIR = 4


def resistant_start(
    matrix: Matrix, sample: Sample, rank: int, fixed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """W, H and their noise scale: the better of two short fits, by a bounded loss.

    The mixture, from typical values, never fits the outliers. Least squares never takes a minority
    of the signal for outliers.
    """
    objective = Objective(matrix, SQUARED, (Penalty(), Penalty(n_fixed=fixed.shape[1])))
    central = starts.holding_fixed(*starts.central_factors(matrix, sample, rank, rng), fixed)
    scale = EntryScale("adaptive", sample)
    cautious = _fit_mixture(objective, scale, *central)
    plain = descend(objective, *central, max_iter=ITERATIONS, tol=0.0)
    plain_scale = sample.scale(plain.W, plain.H)
    if _is_better(plain, cautious, sample, min(plain_scale, sample.scale(cautious.W, cautious.H))):
        return plain.W, plain.H, max(plain_scale, FINE * sample.spread)
    return cautious.W, cautious.H, scale.scale


def _fit_mixture(objective: Objective, scale: EntryScale, W: np.ndarray, H: np.ndarray) -> Descent:
    objective, widest = scale.begin(objective, W, H), scale.scale
    found = descend(objective, W, H, max_iter=ITERATIONS, tol=0.0, rescale=scale.update)
    objective = found.objective
    H = repaired(objective.half(1, found.W), found.H, widest)
    W = repaired(objective.half(0, H), found.W, widest)
    return descend(objective, W, H, max_iter=AFTER_REPAIR, tol=0.0, rescale=scale.update)


def _is_better(one: Descent, other: Descent, sample: Sample, scale: float) -> bool:
    entries = sample.uniform
    # A repeated value far above all others is a marker or a fault. Fitting it earns nothing.
    if sample.top > sample.inner.values.max(initial=0) + CUTOFF * scale:
        entries = entries[entries.values < sample.top]
    judge = losses.Welsch(SIGMAS["welsch"] * scale)
    first, second = (
        judge.value(entries.values - entries.predict(found.W, found.H)).sum()
        for found in (one, other)
    )
    return first < second
