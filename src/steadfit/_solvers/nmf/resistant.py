"""The starts of the robust losses."""

from dataclasses import replace

import numpy as np

from steadfit import losses
from steadfit._solvers.nmf import starts
from steadfit._solvers.nmf.iteration import Descent, descend
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.noise import CUTOFF, SIGMAS, SQUARED
from steadfit._solvers.nmf.objective import Objective
from steadfit._solvers.nmf.rows import repaired
from steadfit._solvers.nmf.sample import Sample
from steadfit._solvers.nmf.scales import FINE, GroupScale, Scale
from steadfit._solvers.nmf.updates import Penalty

ITERATIONS = 12
AFTER_REPAIR = 4
SETTLING_ROUNDS, SETTLING = 6, 40
SETTLED = 1e-3
TIGHTNESS = 0.45
UNSETTLED = 0.7


def resistant_start(
    matrix: Matrix, sample: Sample, rank: int, fixed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """W, H and their noise scale: the better of two short fits, by a bounded loss.

    The mixture, from typical values, never fits the outliers. Least squares never takes a minority
    of the signal for outliers.
    """
    objective, central = _begin(matrix, sample, rank, fixed, rng)
    scale = Scale("adaptive", sample)
    guided, widest = scale.begin(objective, *central), scale.scale
    scale.tightness = TIGHTNESS
    found = descend(guided, *central, max_iter=ITERATIONS, tol=0.0, scale=scale)
    scale = Scale("adaptive", sample, scale=max(scale.scale, sample.scale(found.W, found.H)))
    found = replace(found, objective=scale.begin(objective, found.W, found.H))
    found = _mend(found, scale, widest, AFTER_REPAIR)
    plain = descend(objective, *central, max_iter=ITERATIONS, tol=0.0)
    plain_scale = sample.scale(plain.W, plain.H)
    if _is_better(plain, found, sample, min(plain_scale, sample.scale(found.W, found.H))):
        scale = Scale("adaptive", sample, scale=max(plain_scale, FINE * sample.spread))
        found = replace(plain, objective=scale.begin(objective, plain.W, plain.H))
    # Near an exact fit the scale is still falling. A loss that rejects outright would lose the
    # entries that are slow to fit, so the mixture goes on until the scale rests.
    for _ in range(SETTLING_ROUNDS):
        if sample.scale(found.W, found.H) > UNSETTLED * scale.scale:
            break
        found = _mend(found, scale, widest, SETTLING)
    return found.W, found.H, scale.scale


def group_start(
    matrix: Matrix,
    sample: Sample,
    rank: int,
    fixed: np.ndarray,
    axis: int,
    rng: np.random.Generator,
) -> starts.Factors:
    """The start of the L2,1 loss, which on its own would drift towards large bad samples."""
    objective, central = _begin(matrix, sample, rank, fixed, rng)
    scale = GroupScale("l21", sample, axis=axis, cautious=True)
    guided = scale.begin(objective, *central)
    found = descend(guided, *central, max_iter=SETTLING_ROUNDS * SETTLING, tol=SETTLED, scale=scale)
    return found.W, found.H


def _begin(
    matrix: Matrix, sample: Sample, rank: int, fixed: np.ndarray, rng: np.random.Generator
) -> tuple[Objective, starts.Factors]:
    objective = Objective(matrix, SQUARED, (Penalty(), Penalty(n_fixed=fixed.shape[1])))
    return objective, starts.holding_fixed(
        *starts.central_factors(matrix, sample, rank, rng), fixed
    )


def _mend(found: Descent, scale: Scale, widest: float, max_iter: int) -> Descent:
    """Fit the worst columns and rows afresh, and go on."""
    objective = found.objective
    H = repaired(objective.half(1, found.W), found.H, widest)
    W = repaired(objective.half(0, H), found.W, widest)
    return descend(objective, W, H, max_iter=max_iter, tol=SETTLED, scale=scale)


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
