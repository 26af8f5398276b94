"""The loss of one entry, as the kernels take it, and how each follows from a noise scale."""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from scipy.special import k1e

from steadfit import losses

# Each loss's sigma, in standard deviations of the inlier noise. Huber, Cauchy, Welsch and bisquare
# have 95% efficiency at Gaussian noise. The absolute loss is rounded off within its sigma.
SIGMAS = {
    "absolute": 0.1,
    "huber": 1.345,
    "hypersurface": 1.0,
    "cauchy": 2.385,
    "truncated_cauchy": 3.5,
    "welsch": 2.985,
    "bisquare": 4.685,
    "adaptive": 2.5,
}
BOUNDED = ("truncated_cauchy", "welsch", "bisquare")
REJECTING = ("cauchy", *BOUNDED, "adaptive")
CUTOFF = 4.0  # residuals beyond this many standard deviations are gross errors
INLIER_SHAPE = 4.5
FAR = 4.5
FAR_AT_ENDS = 2.0
MAX_BINS = 2048
PRIOR_REACH = 5.0


class Family(IntEnum):
    RESIDUAL = 0
    MIXTURE = 1
    DIVERGENCE = 2


@dataclass(frozen=True)
class Noise:
    """A loss of the residual, a mixture of inliers and outliers, or a beta-divergence.

    The fields are those of _kernels/nmf_noise.pxd. With `absolute`, a Huber loss stands for |r|
    rounded off within sigma.
    """

    family: Family
    loss: losses.Loss = field(default_factory=losses.Squared)
    absolute: bool = False
    shape: float = 0.0
    floor: float = 0.0
    odds: np.ndarray = field(default_factory=lambda: np.ones(1))
    bin_width: float = 1.0
    centre: float = 0.0
    reach: float = math.inf
    top: float = math.inf

    @property
    def is_squared(self) -> bool:
        return self.family == Family.RESIDUAL and self.loss.name == "squared"

    @property
    def is_kl(self) -> bool:
        return self.family == Family.DIVERGENCE and self.shape == 1

    @property
    def sigma(self) -> float:
        return self.loss.kernel_arguments[1]

    @property
    def scale(self) -> float:
        """The standard deviation that a mixture was learned for."""
        return self.sigma / SIGMAS["adaptive"]

    @property
    def softness(self) -> float:
        """The objective has the derivative -weight * residual / softness."""
        return self.sigma if self.absolute else 1.0

    @property
    def value_scale(self) -> float:
        """The kernel's value over the objective's, which is r²/2 near zero for a smooth loss."""
        if self.family == Family.RESIDUAL:
            return self.loss.derivative_scale * self.softness
        return self.shape / self.sigma**2 if self.family == Family.MIXTURE else 1.0

    def is_outlier(self, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Where a mixture finds an outlier more likely than an inlier."""
        bins = np.fmin(values / self.bin_width, len(self.odds) - 1).astype(np.intp)
        return self.value_scale * self.loss.value(residuals) > -np.log(self.odds)[bins]

    def widened(self, factor: float) -> "Noise":
        """The same mixture, with inliers spread `factor` times as widely."""
        sigma, odds = factor * self.sigma, factor * self.odds
        return mixture(sigma, odds, self.bin_width, self.centre, self.reach)


SQUARED = Noise(Family.RESIDUAL)


def divergence(beta: float) -> Noise:
    # Predictions stop at a floor whose weight, floor^(beta - 2), is far from overflow.
    return Noise(Family.DIVERGENCE, shape=beta, floor=1e-60 ** (1 / max(2 - beta, 2)))


def residual_noise(name: str, sigma: float, cutoff: float = math.inf) -> Noise:
    if name == "absolute":
        return Noise(Family.RESIDUAL, losses.Huber(sigma), absolute=True)
    arguments = (sigma, cutoff) if name == "truncated_cauchy" else (sigma,)
    return Noise(Family.RESIDUAL, losses.LOSSES[name](*arguments))


def mixture(sigma: float, odds: np.ndarray, bin_width: float, centre: float, reach: float) -> Noise:
    # The least reach keeps the prior's weight far below that of an inlier.
    loss, reach = losses.Hypersurface(sigma), max(reach, 2.5 * sigma)
    return Noise(Family.MIXTURE, loss, False, INLIER_SHAPE, 0.0, odds, bin_width, centre, reach)


def learn_mixture(
    values: np.ndarray,
    predictions: np.ndarray,
    scale: float,
    centre: float,
    spread: float,
    trust_zeros: bool,
) -> Noise:
    """Hyperbolic inliers of the given scale, and the histogram of the outliers' values.

    An outlier's value does not depend on the prediction. So its rate in a bin can be counted among
    the entries predicted far from that bin, where no inlier falls. Values that are common because
    they are signal, such as the zeros of a sparse image, are not counted that way.

    The true value behind an outlier is expected within a few `spread` of `centre`. That holds the
    factors in place where most entries are rejected, and fades with the noise. Nor is it expected
    far above the largest value: a component could otherwise do the work of two, by giving up a
    small block of entries and growing there without bound.
    """
    top = max(float(values.max()), scale)
    width = max(scale / 2, min(top, 4 * float(values.mean()) + 50 * scale) / MAX_BINS)
    n_bins = int(min(top / width + 2, MAX_BINS + 1))
    bins = np.minimum(values / width, n_bins - 1).astype(np.intp)
    centres, reach = (np.arange(n_bins) + 0.5) * width, np.full(n_bins, FAR * scale + width / 2)
    reach[[0, bins.max()]] = FAR_AT_ENDS * scale + width / 2
    outliers = np.bincount(bins[np.abs(values - predictions) > reach[bins]], minlength=n_bins)
    ordered = np.sort(predictions)
    near = ordered.searchsorted(centres + reach) - ordered.searchsorted(centres - reach)
    if trust_zeros:
        outliers[0] = 0
    rates = (outliers + 10 / n_bins) / (len(values) - near + 1000)
    rates[-1] /= max(top / width - n_bins, 1)  # the last bin takes all larger values
    sigma = SIGMAS["adaptive"] * scale
    inlier_peak = max(1 - rates.sum(), 0.2) / (2 * sigma * k1e(INLIER_SHAPE))
    odds = rates / min(width, scale / 2) / inlier_peak
    prior_reach = math.inf if trust_zeros else PRIOR_REACH * spread
    return replace(mixture(sigma, odds, width, centre, prior_reach), top=top)
