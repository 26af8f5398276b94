"""The losses that regression and factorisation share.

A loss is the negative log-density of a noise model. Each class here evaluates the same compiled
functions as the solvers. ``sigma`` is in the units of the residuals.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steadfit import _kernels
from steadfit._data.arguments import check_number

__all__ = [
    "LOSSES",
    "Absolute",
    "Bisquare",
    "Cauchy",
    "Huber",
    "Hypersurface",
    "Loss",
    "Squared",
    "Stationarity",
    "TruncatedCauchy",
    "Welsch",
    "stationarity",
]


@dataclass(frozen=True)
class Loss:
    """What every loss offers. The methods take a number or an array of any shape."""

    name: ClassVar[str]

    @property
    def derivative_scale(self) -> float:
        """The constant c in ``derivative(r) = c * r * weight(r)``.

        For a smooth loss, ``value(r) / c`` is r²/2 near zero.
        """
        return 1.0

    @property
    def kernel_arguments(self) -> tuple[int, float, float]:
        """The loss as the kernels know it: its number, sigma and cutoff."""
        kind = list(LOSSES).index(self.name)
        return kind, getattr(self, "sigma", 1.0), getattr(self, "cutoff", math.inf)

    def value(self, r: ArrayLike) -> np.ndarray:
        """The loss of each residual."""
        return self._evaluate("value", r)

    def derivative(self, r: ArrayLike) -> np.ndarray:
        """The derivative of the loss at each residual."""
        return self.derivative_scale * (self.weight(r) * np.asarray(r))

    def weight(self, r: ArrayLike) -> np.ndarray:
        """``derivative(r) / r``, scaled to 1 at r = 0; 1/|r| for the absolute loss."""
        return self._evaluate("weight", r)

    def curvature(self, r: ArrayLike) -> np.ndarray:
        """The second derivative, scaled to 1 at r = 0; 0 for the absolute loss."""
        return self._evaluate("curvature", r)

    def _evaluate(self, quantity: str, r: ArrayLike) -> np.ndarray:
        r = np.asarray(r)
        if r.dtype.kind not in "biuf":
            raise TypeError(f"r must hold real numbers, got dtype {r.dtype}")
        r = np.require(r, np.float32 if r.dtype == np.float32 else np.float64, ["C", "A"])
        out = np.empty_like(r)
        _kernels.losses.evaluate(self, quantity, r.reshape(-1), out.reshape(-1))
        return out[()]


@dataclass(frozen=True)
class _ScaledLoss(Loss):
    sigma: float = 1.0

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, above=0)


@dataclass(frozen=True)
class Squared(Loss):
    """r², for Gaussian noise."""

    name = "squared"

    @property
    def derivative_scale(self) -> float:
        return 2.0


@dataclass(frozen=True)
class Absolute(Loss):
    """|r|, for Laplace noise. Its derivative at 0 is taken as 0."""

    name = "absolute"

    def derivative(self, r: ArrayLike) -> np.ndarray:
        return np.sign(r) * 1.0


@dataclass(frozen=True)
class Huber(_ScaledLoss):
    """r² up to σ, then 2σ|r| − σ², for Gaussian noise plus sparse errors."""

    name = "huber"

    @property
    def derivative_scale(self) -> float:
        return 2.0


@dataclass(frozen=True)
class Hypersurface(_ScaledLoss):
    """σ²(√(1 + r²/σ²) − 1), for hyperbolic noise; also called pseudo-Huber."""

    name = "hypersurface"


@dataclass(frozen=True)
class Cauchy(_ScaledLoss):
    """log(1 + r²/σ²), for Cauchy noise."""

    name = "cauchy"

    @property
    def derivative_scale(self) -> float:
        return 2.0 / self.sigma / self.sigma


@dataclass(frozen=True)
class TruncatedCauchy(Cauchy):
    """log(1 + min(r², cutoff²)/σ²), for Cauchy noise plus gross errors."""

    name = "truncated_cauchy"
    cutoff: float = math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("cutoff", self.cutoff, above=0, finite=False)


@dataclass(frozen=True)
class Welsch(_ScaledLoss):
    """(σ²/2)(1 − exp(−r²/σ²)), the correntropy loss."""

    name = "welsch"


@dataclass(frozen=True)
class Bisquare(_ScaledLoss):
    """1 − (1 − min(r²/σ², 1))³, Tukey's loss."""

    name = "bisquare"

    @property
    def derivative_scale(self) -> float:
        return 6.0 / self.sigma / self.sigma


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (Squared, Absolute, Huber, Hypersurface, Cauchy, TruncatedCauchy, Welsch, Bisquare)
}
"""Each loss class by the name that estimators use, in the kernels' order."""


@dataclass(frozen=True)
class Stationarity:
    """The optimality condition of a loss along the prediction; see `stationarity`.

    Attributes
    ----------
    contributions : ndarray
        cᵢ = −(yᵢ − hᵢ)hᵢ, the same for every loss.
    weights : ndarray
        The loss's weight on each contribution.
    slope : float
        g′(1), which is ``loss.derivative_scale * sum(weights * contributions)``.
    """

    contributions: np.ndarray
    weights: np.ndarray
    slope: float


def stationarity(loss: Loss, y: ArrayLike, prediction: ArrayLike) -> Stationarity:
    """Compare losses by their optimality condition.

    With h the prediction and g(t) = Σ loss(yᵢ − t·hᵢ), an unpenalised fit of a smooth loss has
    g′(1) = 0. Losses differ only in the weight that they put on each row's contribution to it.
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be an object of steadfit.losses, like Cauchy(1); got {loss!r}")
    y, prediction = np.asarray(y, dtype=float), np.asarray(prediction, dtype=float)
    if y.shape != prediction.shape:
        raise ValueError(f"y has shape {y.shape}, but prediction has shape {prediction.shape}")
    for name, values in (("y", y), ("prediction", prediction)):
        if not np.isfinite(values).all():
            raise ValueError(f"{name} contains NaN or infinity")
    residuals = y - prediction
    slope = -np.sum(loss.derivative(residuals) * prediction)
    return Stationarity(-residuals * prediction, loss.weight(residuals), float(slope))
