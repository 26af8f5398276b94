"""From a residual scale to the sigma of a loss, by efficiency or by breakdown point."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq

from steadfit.losses import LOSSES, Bisquare, Loss, TruncatedCauchy, Welsch

REDESCENDING = ("cauchy", "truncated_cauchy", "welsch", "bisquare")
TEXTBOOK_EFFICIENCY = 0.95

# The rounded constants that the literature, MASS and robustbase use, so that fits agree with them.
_TEXTBOOK = {"huber": 1.345, "welsch": math.sqrt(2) * 2.11, "bisquare": 4.685061}

# At 95% efficiency, the truncated Cauchy loss then rejects rows from about where the bisquare does.
_CUTOFF_IN_SIGMAS = 2.0


@dataclass(frozen=True)
class ScaleLoss:
    """The bounded loss of an S-estimate, whose mean is half its bound at the true normal scale."""

    unit: Loss  # with sigma 1
    bound: float
    sigma_in_scales: float

    def at(self, scale: float) -> Loss:
        return make_loss(self.unit.name, self.sigma_in_scales * scale)


def scale_loss(name: str) -> ScaleLoss:
    """The loss of the S-estimate that a fit with the named loss starts from."""
    if name == "welsch":
        return ScaleLoss(Welsch(), 0.5, math.sqrt(2) * 0.5773502)
    return ScaleLoss(Bisquare(), 1.0, 1.54764)


def make_loss(name: str, sigma: float, cutoff: float | None = None) -> Loss:
    if name == "truncated_cauchy":
        return TruncatedCauchy(sigma, _CUTOFF_IN_SIGMAS * sigma if cutoff is None else cutoff)
    arguments = () if name in ("squared", "absolute") else (sigma,)
    return LOSSES[name](*arguments)


@lru_cache
def gaussian_efficiency(name: str, sigma: float) -> float:
    """The asymptotic efficiency E[ψ′]² / E[ψ²] of a smooth loss under standard normal noise.

    Stein's identity E[ψ′] = E[u·ψ] counts the jump of a truncated ψ too.
    """
    # Gauss-Legendre panels that double in width, and end at every corner of a loss.
    edges = np.r_[0, np.minimum(sigma * 2.0 ** np.arange(-4, 24), 12)]
    nodes, widths = np.polynomial.legendre.leggauss(24)
    half = np.diff(edges)[:, None] / 2
    u = edges[:-1, None] + half * (1 + nodes)
    mass = half * widths * np.exp(-u * u / 2) * math.sqrt(2 / math.pi)
    psi = u * make_loss(name, sigma).weight(u)
    return float(np.sum(mass * u * psi) ** 2 / np.sum(mass * psi * psi))


@lru_cache
def sigma_in_scales(name: str, efficiency: float) -> float:
    """The sigma, in residual scales, that gives a smooth loss this efficiency."""
    if efficiency == TEXTBOOK_EFFICIENCY and name in _TEXTBOOK:
        return _TEXTBOOK[name]
    low, high = 1e-4, 1e3
    least, most = gaussian_efficiency(name, low), gaussian_efficiency(name, high)
    if not least < efficiency < most:
        raise ValueError(
            f"efficiency must lie between {least:.3g} and 1 for loss={name!r}, got {efficiency}"
        )
    return brentq(lambda sigma: gaussian_efficiency(name, sigma) - efficiency, low, high)
