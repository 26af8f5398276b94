"""The error of a rank on held-out entries, and a search over ranks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from steadfit import losses
from steadfit._solvers.nmf.fit import fit
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.model import Settings, Units
from steadfit._solvers.nmf.noise import SQUARED, Family, Noise, divergence
from steadfit._solvers.nmf.updates import Half, Penalty

GROWTH = 1.4
PATIENCE = 2  # ranks that must fail to improve before the search turns back


class HeldOut:
    """Folds of entries, and the error on them of fits to the other entries."""

    def __init__(
        self, matrix: Matrix, settings: Settings, n_folds: int, rng: np.random.Generator
    ) -> None:
        self.matrix, self.settings, self.seed = matrix, settings, rng.integers(2**32)
        folds = matrix.without_folds(n_folds, rng)
        self.training = [part for part in folds if 0 < part.total_weight < matrix.total_weight]
        self.weights = np.array([matrix.total_weight - part.total_weight for part in self.training])
        # Robust losses have a scale for each rank, so they are compared by the absolute error.
        score = settings.loss if settings.loss in ("squared", "divergence") else "absolute"
        self.units = Units(score, settings.beta, matrix.unit)
        self.noise = {
            "squared": SQUARED,
            "divergence": divergence(settings.beta),
            "absolute": Noise(Family.RESIDUAL, losses.Absolute()),
        }[score]

    def errors(self, rank: int) -> np.ndarray:
        """Each fold's mean error, in the solver's unit."""
        errors = []
        for part in self.training:
            found = fit(part, replace(self.settings, rank=rank), np.random.default_rng(self.seed))
            whole, trained = (
                Half(entries, self.noise, found.H, Penalty()).losses(found.W).sum()
                for entries in (self.matrix, part)
            )
            errors.append(whole - trained)
        # Exact fits differ only in how far they converged, so they tie.
        exact = (1e-3 * self.matrix.mean) ** 2 if self.noise.is_squared else 0.0
        return np.maximum(np.array(errors) / self.weights, exact)


def search(error: Callable[[int], float], least: int, most: int) -> Iterator[int]:
    """The ranks to try: growing ones until the error stops falling, then the gaps by the best.

    `error` is asked only about ranks that have been yielded.
    """
    tried = [least]
    yield least
    while tried[-1] < most and len(tried) - 1 - tried.index(min(tried, key=error)) < PATIENCE:
        tried.append(min(max(round(GROWTH * tried[-1]), tried[-1] + 1), most))
        yield tried[-1]
    while True:
        place = tried.index(min(tried, key=error))
        gaps = {(tried[place] + rank) // 2 for rank in tried[max(place - 1, 0) : place + 2]}
        if not (untried := sorted(gaps.difference(tried))):
            return
        yield from untried
        tried = sorted(tried + untried)
