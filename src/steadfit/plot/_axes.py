"""What the plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For users' text, so that a name like "$a_b$" is drawn as it is written."""

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def scale_for(ax: Axes, grid: np.ndarray) -> None:
    """A logarithmic x axis for a grid that spans decades, and whole ticks for counts."""
    positive = grid[grid > 0]
    if grid.dtype.kind in "iu" and (np.diff(np.sort(grid)) <= 5).all():
        ax.locator_params(axis="x", integer=True)
    elif len(positive) and positive.max() > 50 * positive.min():
        if len(positive) == len(grid):
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min())
