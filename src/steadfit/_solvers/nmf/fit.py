"""A whole fit in memory: the start, the descent, and what is kept of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from steadfit._solvers.nmf import starts
from steadfit._solvers.nmf.iteration import WINDOW, Descent, descend
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.model import Model, Settings, Units
from steadfit._solvers.nmf.noise import REJECTING, SIGMAS, SQUARED, divergence
from steadfit._solvers.nmf.objective import Objective, Point
from steadfit._solvers.nmf.resistant import group_start, recover_lost, resistant_start
from steadfit._solvers.nmf.sample import Sample
from steadfit._solvers.nmf.scales import GroupScale, Scale
from steadfit._solvers.nmf.starts import Factors
from steadfit._solvers.nmf.updates import LEAST_ENTRY, Penalty


@dataclass(frozen=True)
class Fit:
    """The factors are in the model's unit, and the curve in that of the data.

    W is None where it stays on the workers.
    """

    W: Any
    H: np.ndarray
    model: Model
    curve: np.ndarray
    decrease: float


def fit(
    matrix: Matrix,
    settings: Settings,
    rng: np.random.Generator,
    start: Factors | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Fit:
    """The best of `settings.n_init` runs. The first goes from `start`, if one is given."""
    problem = _Problem(matrix, settings, rng)
    best = problem.run(start, False, tick)
    for _ in range(settings.n_init - 1):
        rival = problem.run(None, True, tick)
        # Each run has its own scale, so both are judged by the loss of the holder.
        if best.objective.value(rival.W, rival.H) < best.objective.value(best.W, best.H):
            best = rival
    curve = problem.units.restore(best.curve)
    if settings.multiplies:
        free = best.H[:, settings.fixed.shape[1] :]
        free[free <= LEAST_ENTRY] = 0
    if start is None and settings.is_scale_free:
        lengths = starts.relative_lengths(best.H)
        best = replace(best, W=best.W * lengths, H=best.H / lengths)
    return Fit(best.W, best.H, problem.model(best), curve, best.decrease)


class _Problem:
    def __init__(self, matrix: Matrix, settings: Settings, rng: np.random.Generator) -> None:
        self.matrix, self.settings, self.rng = matrix, settings, rng
        self.units = Units(settings.loss, settings.beta, matrix.unit, matrix.heaviest)
        self.fixed = settings.fixed / np.sqrt(matrix.unit)

    @cached_property
    def sample(self) -> Sample:
        return Sample.draw(self.matrix, self.rng)

    def run(self, start: Factors | None, again: bool, tick: Callable[[], object]) -> Descent:
        settings = self.settings
        noise = divergence(settings.beta) if settings.loss == "divergence" else SQUARED
        on_W, on_H = map(self.units.convert, settings.penalties)
        scale = self._scale()
        go = partial(
            descend,
            tol=settings.tol,
            accelerated=not settings.multiplicative,
            scale=scale,
            tick=tick,
        )
        found = go(
            Objective(self.matrix, noise, (on_W, on_H), settings.multiplicative),
            self._start(scale, again) if start is None else self._point(*start),
            max_iter=settings.max_iter,
        )
        spare = settings.max_iter - len(found.curve)
        if (
            not (scale and settings.loss in REJECTING and spare > 2 * WINDOW)
            or settings.multiplicative
        ):
            return found
        if (mended := recover_lost(found, scale, settings.tol)) is None:
            return found
        further = go(found.objective, mended, max_iter=spare)
        return replace(further, curve=found.curve + further.curve)

    def _scale(self) -> Scale | None:
        settings, sharpest = self.settings, SIGMAS["absolute"]
        if settings.loss == "l21":
            return GroupScale("l21", self.sample, rounding=sharpest, axis=settings.l21_axis)
        if settings.loss not in SIGMAS:
            return None
        sigma, cutoff = (
            size and size / self.matrix.unit for size in (settings.sigma, settings.cutoff)
        )
        # The classical updates are too slow to sharpen the absolute loss by stages.
        rounding = sharpest if settings.multiplicative else SIGMAS["huber"]
        return Scale(settings.loss, self.sample, sigma, cutoff, rounding=rounding)

    def _point(self, W: np.ndarray, H: np.ndarray) -> Point:
        return Point.at(*starts.holding_fixed(W, H, self.fixed))

    def _start(self, scale: Scale | None, again: bool) -> Point:
        settings, matrix, rank, rng = self.settings, self.matrix, self.settings.rank, self.rng
        if settings.init in (None, "custom") and (scale or not matrix.is_complete):
            W, H = self._from_centres(scale)[:2]
        elif settings.init == "random" or again or rank > min(matrix.shape) or self.fixed.size:
            W, H = starts.random_factors(matrix, rank, rng)
        else:
            W, H = starts.singular_factors(matrix, rank, rng)
        if share := starts.lift(settings.init, settings.multiplies):
            jittered = settings.init == "nndsvdar"
            W, H = (
                starts.lifted(F, share * (rng.random(F.shape) if jittered else 1), F.mean(axis=0))
                for F in (W, H)
            )
        if settings.shuffle:
            order = np.arange(rank)
            rng.shuffle(order[self.fixed.shape[1] :])
            W, H = W.take(order, axis=1), H.take(order, axis=1)
        return self._point(W, H)

    def _from_centres(self, scale: Scale | None) -> Point:
        centres = starts.column_centres(self.matrix, self.sample, self.rng)
        n_rows, seed = self.matrix.shape[0], int(self.rng.integers(2**63))

        def central() -> Point:  # made when needed, to hold one pair of factors fewer
            return self._point(*starts.central_factors(n_rows, centres, self.settings.rank, seed))

        squared = Objective(self.matrix, SQUARED, (Penalty(), Penalty(n_fixed=self.fixed.shape[1])))
        if isinstance(scale, GroupScale):
            return group_start(squared, central, scale)
        return resistant_start(squared, central, scale) if scale else central()

    def model(self, best: Descent) -> Model:
        settings, objective, W, H = self.settings, best.objective, best.W, best.H
        model = Model(settings.loss, settings.beta, self.matrix.unit, *settings.penalties[0][:2])
        if objective.groups:
            axis, corner, _ = objective.groups
            weights = 1 / np.maximum(objective.norms(1, W, H), corner) if axis else None
            return model._replace(sigma=corner, column_weights=weights)
        if settings.loss not in SIGMAS:
            return model
        scale, guide = self.sample.scale(W, H), objective.noise
        if settings.loss != "adaptive":
            guide = self.sample.mixture(W, H, scale)
        # The mean row of W, which a few huge ones must not decide.
        sizes = W @ H.sum(axis=0)
        typical = W[sizes <= np.quantile(sizes, 0.9)].mean(axis=0)
        _, sigma, cutoff = objective.noise.loss.kernel_arguments
        return model._replace(
            sigma=sigma,
            cutoff=cutoff,
            scale=scale,
            widest=self.sample.scale(np.tile(typical, (len(W), 1)), H),
            mixture=(guide.sigma, guide.odds, guide.bin_width, guide.centre, guide.reach),
            typical=typical,
        )
