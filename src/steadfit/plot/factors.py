"""Plots of a factorisation. Rows are drawn as curves, or with `image_shape` as pictures."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadfit._data.design import Design
from steadfit.evaluation._refitting import as_rows, take_rows
from steadfit.plot._axes import PLAIN, axes

_MAX_NAMES = 40


def components(
    model: Any, image_shape: tuple[int, int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The components of a fitted NMF, each scaled to a maximum of 1."""
    H = model.components_ / np.fmax(model.components_.max(axis=1, keepdims=True), 1e-300)
    if image_shape is not None:
        n_columns = math.ceil(math.sqrt(len(H) * 1.3 * image_shape[0] / image_shape[1]))
        return _mosaic(axes(ax), H, image_shape, min(n_columns, len(H)), 1.0)
    ax = axes(ax)
    ax.plot(H.T, label=[f"component {k}" for k in range(len(H))])
    if len(H) <= 10:
        ax.legend(fontsize="small")
    return _label_features(ax, model)


def restorations(
    model: Any,
    X: Any,
    image_shape: tuple[int, int] | None = None,
    *,
    n_rows: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """The first `n_rows` of X, and what a fitted NMF makes of them."""
    X = as_rows(X)
    X = take_rows(X, np.arange(min(n_rows, X.shape[0])))
    given = Design.from_input(X).to_array()
    restored = np.asarray(model.inverse_transform(model.transform(X)))
    ax = axes(ax)
    if image_shape is not None:
        _mosaic(ax, np.vstack([given, restored]), image_shape, len(given), restored.max())
        ax.set_title("given (above) and restored (below)")
        return ax
    for k, (points, curve) in enumerate(zip(given, restored, strict=True)):
        ax.plot(points, ".", color=f"C{k}", markersize=3, alpha=0.6)
        ax.plot(curve, color=f"C{k}")
    ax.set_title("given (dots) and restored (lines)")
    return _label_features(ax, model)


def _label_features(ax: Axes, model: Any) -> Axes:
    names = getattr(model, "feature_names_in_", ())
    if 0 < len(names) <= _MAX_NAMES:
        ax.set_xticks(range(len(names)), names, rotation=90, **PLAIN)
    ax.set(xlabel="feature")
    return ax


def _mosaic(ax: Axes, rows: np.ndarray, shape: tuple[int, int], n_columns: int, top: float) -> Axes:
    if math.prod(shape) != rows.shape[1]:
        raise ValueError(f"image_shape {shape} does not hold the {rows.shape[1]} features")
    height, width = shape[0] + 1, shape[1] + 1
    mosaic = np.full((math.ceil(len(rows) / n_columns) * height, n_columns * width), np.nan)
    for k, row in enumerate(rows):
        top_edge, left_edge = k // n_columns * height, k % n_columns * width
        mosaic[top_edge : top_edge + shape[0], left_edge : left_edge + shape[1]] = row.reshape(
            shape
        )
    ax.imshow(mosaic, cmap="gray", vmin=0, vmax=top)
    ax.set_axis_off()
    return ax
