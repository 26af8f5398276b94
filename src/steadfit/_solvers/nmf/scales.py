"""Keeping the scale of a robust loss in step with the residuals."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit._solvers.nmf.noise import CUTOFF, SIGMAS, Noise, learn_mixture, residual_noise
from steadfit._solvers.nmf.objective import Groups, Objective
from steadfit._solvers.nmf.sample import Sample

# A scale is replaced only by one this much smaller, so it changes a finite number of times.
NOTABLY_SMALLER = 0.95
# Nor does it fall faster than this in an iteration: first while it is large beside the spread of
# the data, and then near an exact fit. Entries that are slow to fit would be left as outliers.
COARSE_RATE, FINE_RATE, FINE = 0.75, 0.9, 0.1
GROUP_CORNER = 0.05


@dataclass
class EntryScale:
    """The noise of the loss `name`. With a given `sigma`, the first noise stays."""

    name: str
    sample: Sample
    sigma: float | None = None
    cutoff: float | None = None
    scale: float = np.inf
    rounding: float = SIGMAS["huber"]  # the absolute loss's sigma over the scale
    n_calm: int = 0

    def begin(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        if self.scale == np.inf or self.sigma is not None:
            self.scale = self.sample.scale(W, H)
        return objective.with_noise(self._noise(W, H))

    def update(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        """A new objective if the noise has changed, and otherwise the same one."""
        if self.sigma is not None:
            return objective
        measured = self.sample.scale(W, H)
        if measured < NOTABLY_SMALLER * self.scale:
            rate = COARSE_RATE if self.scale > FINE * self.sample.spread else FINE_RATE
            self.scale = max(measured, rate * self.scale)
        elif self._sharpens() and self.n_calm:
            self.rounding = max(self.rounding / 2.5, SIGMAS["absolute"])
        else:
            self.n_calm += 1
            return objective
        self.n_calm = 0
        return objective.with_noise(self._noise(W, H))

    def mixture(self, W: np.ndarray, H: np.ndarray, scale: float) -> Noise:
        entries = self.sample.uniform
        return learn_mixture(entries.values, entries.predict(W, H), scale, self.sample.zero_heavy)

    def _sharpens(self) -> bool:
        # The exact absolute loss fits a median, which is zero where most entries are.
        rounded = self.name == "absolute" and self.rounding > SIGMAS["absolute"]
        return rounded and not self.sample.zero_heavy

    def _noise(self, W: np.ndarray, H: np.ndarray) -> Noise:
        ratio = self.rounding if self.name == "absolute" else SIGMAS[self.name]
        sigma = self.sigma or ratio * self.scale
        if self.name == "adaptive":
            return self.mixture(W, H, sigma / ratio)
        return residual_noise(
            self.name, sigma, self.cutoff or CUTOFF * max(self.scale, sigma / ratio)
        )


@dataclass
class GroupScale:
    """The corner of the L2,1 loss: far below the typical norm, so that it rarely applies."""

    axis: int
    sample: Sample

    def begin(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        return replace(objective, groups=self._groups(objective, W, H))

    def update(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        groups = self._groups(objective, W, H)
        if objective.groups and groups.corner < objective.groups.corner / 2:
            return replace(objective, groups=groups)
        return objective

    def _groups(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Groups:
        least = self.sample.least_scale * np.sqrt(len(W if self.axis else H))
        norms = objective.norms(self.axis, W, H)
        typical = np.median(norms[norms > 0]) if norms.any() else 0.0
        return Groups(self.axis, GROUP_CORNER * max(typical, least))
