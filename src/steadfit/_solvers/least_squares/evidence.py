"""The scales of Gaussian noise and a Gaussian prior under which the data are most probable."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from steadfit._data.triangles import power_of_two
from steadfit._solvers.least_squares.spectrum import Spectrum


class Evidence(NamedTuple):
    noise_scale: float
    prior_scale: float
    log_evidence: float


def maximise_evidence(
    spectrum: Spectrum, df: float, noise_scale: float | None, prior_scale: float | None
) -> Evidence:
    """Choose the scales that are None. `df` is Σw, less 1 for an intercept with a flat prior.

    With α = σ²/ξ², and Q(α) the least value of RSS + α‖β‖², the log evidence is
    −(df/2) log 2πσ² − ½ Σ log(1 + s²/α) − Q(α)/2σ².
    """
    # Measured against the largest singular value and the size of y, so that squares stay in range.
    x_unit = spectrum.singular[0] if len(spectrum.singular) else 1.0
    parts = np.r_[spectrum.projections[:, 0], spectrum.residual_norms[0]]
    y_unit = float(power_of_two(abs(parts).max()))
    eigenvalues, squares = np.r_[(spectrum.singular / x_unit) ** 2, 0], (parts / y_unit) ** 2
    noise = None if noise_scale is None else (noise_scale / y_unit) ** 2
    prior = None if prior_scale is None else (prior_scale * x_unit / y_unit) ** 2

    def at(log_alpha: Any) -> tuple[Any, Any, Any]:
        """σ², the log evidence, and twice its derivative in log α; at one α or at several."""
        alpha = np.exp(log_alpha)
        shares = alpha[..., None] / np.add.outer(alpha, eigenvalues)
        misfit = shares @ squares
        variance = noise or np.maximum(
            alpha * prior if prior else misfit / df, np.finfo(float).tiny
        )
        value = (np.log(shares).sum(-1) - df * np.log(2 * np.pi * variance) - misfit / variance) / 2
        slope = (1 - shares).sum(-1) - ((1 - shares) * shares) @ squares / variance
        return variance, value, slope + (misfit / variance - df) * (noise is None)

    if noise and prior:
        best = np.log(noise / prior)
    else:
        grid = np.arange(
            np.log(eigenvalues[:-1].min(initial=1)) - 60, 30 - np.log(min(prior or 1, 1))
        )
        k = int(np.argmax(at(grid)[1]))
        low, best, high = grid[max(k - 1, 0)], grid[k], grid[min(k + 1, len(grid) - 1)]
        if at(low)[2] > 0 > at(high)[2]:
            best = brentq(lambda log_alpha: at(log_alpha)[2], low, high, xtol=1e-13)
    variance, value, _ = at(best)
    sigma = noise_scale or np.sqrt(variance) * y_unit
    xi = prior_scale or sigma / x_unit * np.exp(-best / 2)
    return Evidence(float(sigma), float(xi), float(value - df * np.log(y_unit)))
