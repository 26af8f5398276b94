"""Keeping the scale of a robust loss in step with the residuals."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit._solvers.nmf.noise import BOUNDED, CUTOFF, SIGMAS, residual_noise
from steadfit._solvers.nmf.objective import Groups, Objective
from steadfit._solvers.nmf.sample import Sample

# A scale is replaced only by one this much smaller, so it changes a finite number of times.
NOTABLY_SMALLER = 0.95
GROUP_RATE = 0.92
RATE = 0.8  # the fastest fall in one iteration
# Near an exact fit, most residuals vanish while a few rows and columns still lag. So below this
# share of the data's spread, the scale falls only if that turns no more of them into outliers.
FINE = 0.1
LEAST_ROUNDED = 3e-3  # a sharper corner at zero would slow the fit, and barely change it
LOST = 0.2
LOST_SIGMA = 3.0


def count_lost(objective: Objective, W: np.ndarray, H: np.ndarray, scale: float) -> int:
    """How many rows and columns have a much larger share of outliers than the typical one."""
    judge = objective.with_noise(residual_noise("bisquare", LOST_SIGMA * scale))
    count = 0
    for axis, (factor, other) in enumerate([(W, H), (H, W)]):
        shares = judge.half(axis, other).losses(factor) / len(other)
        count += int(np.sum(shares > np.median(shares) + LOST))
    return count


@dataclass
class Scale:
    """The noise of the loss `name`. With a given `sigma`, the first noise stays.

    The absolute loss is rounded off at zero, at first widely. It is sharpened whenever the scale
    has been calm, since descent is slow near a sharp corner.
    """

    name: str
    sample: Sample
    sigma: float | None = None
    cutoff: float | None = None
    scale: float = np.inf
    rounding: float = SIGMAS["huber"]  # in scales
    tightness: float = 1.0  # the share of the measured scale to aim at
    calm: bool = False
    n_lost: int | None = None
    slack: float = 1.0  # the inliers' loss over what the loss's sigma suggests

    def begin(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        if self.scale == np.inf or self.sigma is not None:
            self.scale = self._measure(objective, W, H)
        if self.sigma is not None:
            self.slack = max(self.scale / self.sigma, 1)
        return self._apply(objective, W, H)

    def update(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        """A new objective if the noise has changed, and otherwise the same one."""
        if self.sigma is not None:
            return objective
        smaller = self._next_scale(objective, W, H)
        if smaller < self.scale:
            self.scale = smaller
        elif self.calm and self.rounding > self._least_rounding:
            self.rounding = max(self.rounding / 2.5, self._least_rounding)
        else:
            self.calm = True
            return objective
        self.calm = False
        return self._apply(objective, W, H)

    def _next_scale(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> float:
        measured, fine = self.tightness * self._measure(objective, W, H), FINE * self.sample.spread
        if self.name in ("absolute", "l21"):
            measured = max(measured, LEAST_ROUNDED * self.sample.spread)
        self.slack = min(4 * measured / self.scale, 1) ** 2
        if not measured < NOTABLY_SMALLER * self.scale:
            return self.scale
        smaller = max(measured, RATE * self.scale)
        return smaller if smaller >= fine else self._near_exact(objective, W, H, smaller)

    def _near_exact(
        self, objective: Objective, W: np.ndarray, H: np.ndarray, smaller: float
    ) -> float:
        if self.n_lost is None:
            self.n_lost = count_lost(objective, W, H, FINE * self.sample.spread)
        n_lost = count_lost(objective, W, H, smaller)
        if n_lost > self.n_lost:
            return self.scale
        self.n_lost = n_lost
        return smaller

    @property
    def _least_rounding(self) -> float:
        # The exact absolute loss fits a median, which is zero where most entries are.
        sharp = self.name == "absolute" and not self.sample.zero_heavy
        return SIGMAS["absolute" if sharp else "huber"]

    def _measure(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> float:
        return self.sample.scale(W, H)

    def _apply(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        rounding = max(self.rounding, self._least_rounding)
        ratio = rounding if self.name == "absolute" else SIGMAS[self.name]
        sigma = self.sigma or ratio * self.scale
        if self.name == "adaptive":
            return objective.with_noise(self.sample.mixture(W, H, sigma / ratio))
        cutoff = self.cutoff or CUTOFF * max(self.scale, sigma / ratio)
        # A Gram matrix for each row costs as much as rank / 3 plain steps.
        sharp = self.scale / sigma > max(W.shape[1] / 2, 3)
        noise = residual_noise(self.name, sigma, cutoff)
        if self.name in BOUNDED and self.sigma is None:
            noise = replace(noise, top=self.sample.uniform.values.max())
        return replace(objective, noise=noise, sharp=sharp)


@dataclass
class GroupScale(Scale):
    """For the L2,1 loss, the size of an entry in a typical row (axis 0) or column of residuals."""

    axis: int = 0
    cautious: bool = False

    def _near_exact(
        self, objective: Objective, W: np.ndarray, H: np.ndarray, smaller: float
    ) -> float:
        # This loss rejects nothing, so a gentle fall is enough. Its cautious form stops here.
        return self.scale if self.cautious else max(smaller, GROUP_RATE * self.scale)

    def _measure(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> float:
        norms = objective.norms(self.axis, W, H)
        typical = np.median(norms[norms > 0]) if norms.any() else 0.0
        return max(typical / np.sqrt(len(W if self.axis else H)), self.sample.least_scale)

    def _apply(self, objective: Objective, W: np.ndarray, H: np.ndarray) -> Objective:
        corner = self.rounding * self.scale * np.sqrt(len(W if self.axis else H))
        return replace(objective, groups=Groups(self.axis, corner, self.cautious))
