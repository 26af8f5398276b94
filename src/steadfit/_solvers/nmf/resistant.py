"""The starts of the robust losses."""

from collections.abc import Callable

import numpy as np

from steadfit import losses
from steadfit._solvers.nmf.iteration import Descent, descend
from steadfit._solvers.nmf.noise import CUTOFF, SIGMAS
from steadfit._solvers.nmf.objective import Objective, Point
from steadfit._solvers.nmf.rows import repair
from steadfit._solvers.nmf.sample import Sample
from steadfit._solvers.nmf.scales import FINE, GroupScale, Scale, count_lost

ITERATIONS = 12
# Outliers spread over the range of the data inflate the scale, until none looks like one. Aiming
# below the measured scale at first breaks that circle.
TIGHTNESS = 0.45
AFTER_REPAIR = 4
SETTLING_ROUNDS, SETTLING, SETTLED = 6, 40, 1e-3
UNSETTLED = 0.7  # the scale is still falling if the residuals are below this share of it


def resistant_start(squared: Objective, central: Callable[[], Point], final: Scale) -> Point:
    """The better of two short fits from `central`, by a bounded loss; `final` gets its scale.

    The mixture never fits the outliers. Least squares never takes a minority of the signal for
    outliers.
    """
    sample = final.sample
    widest = sample.scale(*central()[:2])
    plain = descend(squared, central(), max_iter=ITERATIONS, tol=0.0)
    plain_scale, plain_fitted = (
        sample.scale(plain.W, plain.H),
        sample.uniform.predict(plain.W, plain.H),
    )
    del plain  # it is quick to find again, and its factors may be large
    scale = Scale("adaptive", sample, scale=widest, tightness=TIGHTNESS)
    found = descend(squared, central(), max_iter=ITERATIONS, tol=0.0, scale=scale)
    scale = Scale("adaptive", sample, scale=max(scale.scale, sample.scale(found.W, found.H)))
    found = _mend(found, scale, widest, AFTER_REPAIR)
    fitted = sample.uniform.predict(found.W, found.H)
    if _is_better(plain_fitted, fitted, sample, min(plain_scale, sample.scale(found.W, found.H))):
        del found
        found = descend(squared, central(), max_iter=ITERATIONS, tol=0.0)
        scale = Scale("adaptive", sample, scale=max(plain_scale, FINE * sample.spread))
    # Near an exact fit the scale is still falling. A loss that rejects outright would lose the
    # entries that are slow to fit, so the mixture goes on until the scale rests.
    for _ in range(SETTLING_ROUNDS):
        if sample.scale(found.W, found.H) > UNSETTLED * scale.scale:
            break
        found = _mend(found, scale, widest, SETTLING)
    final.scale = scale.scale
    return Point.at(found.W, found.H)


def recover_lost(found: Descent, scale: Scale, tol: float) -> Point | None:
    """Near an exact fit, the scale can fall past a lagging line, which is then rejected whole.

    Huber's loss still pulls on it. Returns the factors after that, if they are better.
    """
    objective, fine = found.objective, FINE * scale.sample.spread
    if scale.scale > fine or count_lost(objective, found.W, found.H, scale.scale) == 0:
        return None
    start, huber = Point.at(found.W, found.H), Scale("huber", scale.sample, scale=fine)
    pulled = descend(objective, start, max_iter=SETTLING_ROUNDS * SETTLING, tol=tol, scale=huber)
    is_better = objective.value(pulled.W, pulled.H) < objective.value(found.W, found.H)
    return Point.at(pulled.W, pulled.H) if is_better else None


def group_start(squared: Objective, central: Callable[[], Point], final: GroupScale) -> Point:
    """The same for the L2,1 loss, which on its own would drift towards large bad samples."""
    scale = GroupScale("l21", final.sample, axis=final.axis, cautious=True)
    most = SETTLING_ROUNDS * SETTLING
    found = descend(squared, central(), max_iter=most, tol=SETTLED, scale=scale)
    final.scale = scale.scale
    return Point.at(found.W, found.H)


def _mend(found: Descent, scale: Scale, widest: float, max_iter: int) -> Descent:
    """Fit the worst columns and rows afresh, and go on."""
    objective, W, H = scale.begin(found.objective, found.W, found.H), found.W, found.H
    repair(objective.half(1, W), H, widest)
    repair(objective.half(0, H), W, widest)
    return descend(objective, Point.at(W, H), max_iter=max_iter, tol=SETTLED, scale=scale)


def _is_better(one: np.ndarray, other: np.ndarray, sample: Sample, scale: float) -> bool:
    """From two fits' predictions of the sample."""
    values = sample.uniform.values
    counted = np.ones(len(values), dtype=bool)
    # A repeated value far above all others is a marker or a fault. Fitting it earns nothing.
    if sample.top > sample.inner.values.max(initial=0) + CUTOFF * scale:
        counted = values < sample.top
    judge = losses.Welsch(SIGMAS["welsch"] * scale)
    return np.sum(judge.value(values - one) - judge.value(values - other), where=counted) < 0
