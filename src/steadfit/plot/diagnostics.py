"""Plots for finding the rows that a regression does not fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from steadfit._data.design import Design
from steadfit._data.inputs import check_rows, check_targets
from steadfit.plot._axes import GUIDE, PLAIN, axes

_LIMIT = 2.5


def residuals(model: Any, X: Any, y: Any, *, n_labels: int = 10, ax: Axes | None = None) -> Axes:
    """Residuals against fitted values, for any regressor.

    Rows beyond 2.5 scales are marked, and the `n_labels` furthest are named by their index. The
    scale is the model's `scale_`, or else median|r| / 0.6745.
    """
    fitted, errors, scale = _residuals(model, X, y)
    ax = _scatter(axes(ax), fitted, errors, scale, X, n_labels)
    ax.set(xlabel="fitted value", ylabel="residual")
    return ax


def outlier_map(
    model: Any, X: Any, y: Any, distances: Any = None, *, n_labels: int = 10, ax: Axes | None = None
) -> Axes:
    """Scaled residuals against each row's robust distance from the centre of X.

    Marked rows to the right of the vertical line are bad leverage points, and unmarked ones are
    good. By default the `distances` come from scikit-learn's `MinCovDet`, which needs continuous
    columns; the line is at their 97.5% point for Gaussian data.
    """
    _, errors, scale = _residuals(model, X, y)
    if distances is None:
        from sklearn.covariance import MinCovDet

        distances = np.sqrt(MinCovDet(random_state=0).fit(Design.from_input(X).to_array()).dist_)
    distances = np.asarray(distances, dtype=float)
    check_rows("distances", distances.shape, len(errors), 1)
    unit = scale or 1.0
    ax = _scatter(axes(ax), distances, errors / unit, scale / unit, X, n_labels)
    ax.axvline(np.sqrt(special.chdtri(np.shape(X)[1], 0.025)), linestyle="--", **GUIDE)
    ax.set(xlabel="robust distance", ylabel="residual / scale" if scale else "residual")
    return ax


def _residuals(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, float]:
    fitted = np.asarray(model.predict(X))
    if fitted.size != len(fitted):
        raise ValueError("the model has several targets; fit it to one column of y")
    errors = check_targets(y, len(fitted)).ravel() - fitted.ravel()
    return fitted.ravel(), errors, getattr(model, "scale_", np.median(abs(errors)) / 0.6745)


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, scale: float, X: Any, n_labels: int) -> Axes:
    flagged = abs(y) > max(_LIMIT * scale, 1e-12 * abs(y).max())
    ax.scatter(x[~flagged], y[~flagged], s=12)
    ax.scatter(x[flagged], y[flagged], s=16, color="C3")
    ax.axhline(0, **GUIDE)
    for level in (-_LIMIT * scale, _LIMIT * scale):
        ax.axhline(level, linestyle="--", **GUIDE)
    names = X.index if hasattr(X, "iloc") else range(len(x))
    for i in np.argsort(-abs(y))[: min(n_labels, flagged.sum())]:
        place: dict[str, Any] = {
            "xytext": (4, 2),
            "textcoords": "offset points",
            "fontsize": "small",
        }
        ax.annotate(str(names[i]), (x[i], y[i]), **place, **PLAIN)
    return ax
