"""Plots that show why a loss or a penalty does what it does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadfit._data.arguments import check_choice, check_number
from steadfit._data.inputs import column_names
from steadfit._data.moments import Moments
from steadfit.losses import Absolute, Cauchy, Huber, Loss, Squared, Welsch
from steadfit.plot._axes import GUIDE, PLAIN, axes

_USUAL_LOSSES = (Squared(), Absolute(), Huber(1), Cauchy(1), Welsch(2))


def losses(
    losses: Sequence[Loss] = _USUAL_LOSSES, quantity: str = "value", *, ax: Axes | None = None
) -> Axes:
    """The "value", "derivative" or "weight" of each loss. Smooth losses are scaled to r²/2 at 0."""
    check_choice("quantity", quantity, ("value", "derivative", "weight"))
    ax, width = axes(ax), max(getattr(loss, "sigma", 1) for loss in losses)
    r = np.linspace(-3 * width, 3 * width, 600)
    tops = []
    for loss in losses:
        values = getattr(loss, quantity)(r) / (1 if quantity == "weight" else loss.derivative_scale)
        ax.plot(r, values, label=repr(loss))
        tops.append(values.max())
    # The squared loss, and the weight of the absolute loss, would dwarf the rest.
    top = 1.3 if quantity == "weight" else 1.3 * np.median(tops)
    ax.set(xlabel="residual", ylabel=quantity, ylim=(-top if quantity == "derivative" else 0, top))
    ax.legend(fontsize="small")
    return ax


def lp_ball(
    X: Any, y: Any, radius: float | None = None, p: float = 1.0, *, ax: Axes | None = None
) -> Axes:
    """The ball ‖β‖ₚ ≤ radius against the contours of the squared error, for two columns.

    The constrained fit is where they touch. For p ≤ 1 that is often a corner, at which a
    coefficient is exactly zero. The default radius is 0.4 of the norm of the least-squares fit.
    """
    moments, p = Moments.from_data(X, y), check_number("p", p, above=0, finite=False)
    if moments.n_features != 2 or len(moments.scale) != 3:
        raise ValueError("lp_ball needs an X of two columns and a y of one")
    gram = moments.gram / moments.weight
    best = np.linalg.lstsq(gram[:2, :2], gram[:2, 2])[0]
    size = np.linalg.norm(best, p)
    radius = 0.4 * size if radius is None else check_number("radius", radius, above=0)

    def excess(points: np.ndarray) -> np.ndarray:
        return np.sum((points - best) @ gram[:2, :2] * (points - best), axis=-1)

    angles = np.linspace(0, 2 * np.pi, 4001)
    ball = np.c_[np.cos(angles), np.sin(angles)].round(12)
    ball *= radius / np.linalg.norm(ball, p, axis=1, keepdims=True)
    fit = best if size <= radius else ball[excess(ball).argmin()]
    reach = 0.8 * max(np.linalg.norm(best - fit), radius)
    edges = np.linspace(
        np.fmin(best - reach, -1.3 * radius), np.fmax(best + reach, 1.3 * radius), 200
    )
    grid = np.stack(np.meshgrid(*edges.T), axis=-1)
    touching = excess(fit) or excess(grid).mean() / 4

    ax = axes(ax)
    ax.fill(*ball.T, alpha=0.3, label=f"‖β‖ ≤ {radius:.3g}, p = {p:g}")
    levels = touching * np.array([0.1, 0.45, 1, 1.8])
    ax.contour(*grid.T, excess(grid).T, levels, colors=["0.7", "0.7", "C1", "0.7"])
    ax.plot(*best, "k+", markersize=10, label="least squares")
    ax.plot(*fit, "o", color="C1", label=f"constrained: ({fit[0] + 0:.3g}, {fit[1] + 0:.3g})")
    ax.axhline(0, **GUIDE)
    ax.axvline(0, **GUIDE)
    names = column_names(X)
    ax.set_xlabel("x0" if names is None else names[0], **PLAIN)
    ax.set_ylabel("x1" if names is None else names[1], **PLAIN)
    ax.set_aspect("equal")
    ax.legend(fontsize="small")
    return ax


def spectrum(path: Any, alphas: Sequence[float] = (), *, ax: Axes | None = None) -> Axes:
    """The eigenvalues of a `ridge_path`, and how each of the `alphas` lifts the small ones."""
    ax, positions = axes(ax), np.arange(1, len(path.eigenvalues) + 1)
    for alpha in (0, *alphas):
        ax.semilogy(positions, path.eigenvalues + alpha, marker=".", label=f"alpha = {alpha:.3g}")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="direction", ylabel="eigenvalue of X'X + alpha")
    ax.legend()
    return ax
