"""Plots for choosing a model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from steadfit.evaluation.cv_result import CVResult
from steadfit.evaluation.table import feature_labels
from steadfit.plot._axes import GUIDE, PLAIN, axes, scale_for


def coefficient_path(
    path: Any, names: Any = None, *, n_labels: int = 10, ax: Axes | None = None
) -> Axes:
    """The coefficients of `lasso_path` or `ridge_path`.

    The `n_labels` largest are labelled, with `names` or else with the columns of the frame.
    """
    if path.coefs.ndim != 2:
        raise ValueError("the path has several targets; compute it for one column of y")
    ax, order = axes(ax), np.argsort(-path.alphas)
    alphas, coefs = path.alphas[order], path.coefs[:, order]
    ranked = np.argsort(-abs(coefs[:, -1]), kind="stable")
    ranked = ranked[coefs[ranked].any(axis=1)]
    named, rest = ranked[:n_labels], ranked[n_labels:]
    if len(rest):
        ax.plot(alphas, coefs[rest].T, color="0.8", linewidth=0.7)
    lines = [ax.plot(alphas, coefs[j])[0] for j in named]
    if lines:
        names = path.feature_names if names is None else list(names)
        legend = ax.legend(lines, ["-"] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5))
        for text, j in zip(legend.get_texts(), named, strict=True):
            text.set(text=f"x{j}" if names is None else names[j], **PLAIN)
    ax.axhline(0, **GUIDE)
    scale_for(ax, alphas)
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="alpha (weaker to the right)", ylabel="coefficient")
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The `cv_result_` of a fitted model, or a `CVResult`, with the choices of both rules."""
    result = getattr(model, "cv_result_", model)
    if not isinstance(result, CVResult):
        raise TypeError("cv_curve needs a fitted model with one cv_result_, or a CVResult")
    ax, order = axes(ax), np.argsort(result.grid)
    grid, mean, stderr = result.grid[order], result.mean[order], result.stderr[order]
    ax.fill_between(grid, mean - stderr, mean + stderr, alpha=0.2, label="± 1 standard error")
    ax.plot(grid, mean, marker=".", markersize=4)
    ax.axhline(result.mean[result.index_min] + result.stderr[result.index_min], **GUIDE)
    ax.axvline(result.best_min, color="C1", label=f"min: {result.best_min:.3g}")
    ax.axvline(result.best_1se, color="C2", linestyle="--", label=f"1se: {result.best_1se:.3g}")
    scale_for(ax, grid)
    ax.set(xlabel=result.parameter, ylabel="held-out error")
    ax.legend()
    return ax


def subset_map(model: Any, *, ax: Axes | None = None) -> Axes:
    """Which columns are in each subset that a `BestSubset` found. Its choice is highlighted.

    Fit with ``all_sizes=True`` to see every size.
    """
    model._require_fitted()
    ax, subsets = axes(ax), [each for each in model.candidates_ if len(each.indices)]
    shades = np.zeros((len(subsets), model.n_features_in_))
    for row, subset in zip(shades, subsets, strict=True):
        row[subset.indices] = 1 + np.array_equal(subset.indices, np.flatnonzero(model.support_))
    # Columns in their order of entry; among very many, only those that do enter.
    absences = (shades.cumsum(axis=0) == 0).sum(axis=0)
    order = np.argsort(absences, kind="stable")[: max(shades.any(axis=0).sum(), 30)]
    if subsets:
        colours = ListedColormap(["white", "0.45", "C1"])
        ax.pcolormesh(shades[:, order], cmap=colours, vmin=0, vmax=2, edgecolors="0.9", lw=0.5)
    labels = np.array(feature_labels(model), dtype=object)[order]
    ax.set_xticks(np.arange(len(order)) + 0.5, labels, rotation=90, **PLAIN)
    ax.set_yticks(np.arange(len(subsets)) + 0.5, [str(subset.size) for subset in subsets])
    ax.set(ylabel="size")
    return ax


def bias_variance(curve: Any, *, ax: Axes | None = None) -> Axes:
    """The result of `bias_variance_curve`."""
    ax, numeric = axes(ax), curve.values.dtype.kind in "iuf"
    x = curve.values if numeric else np.arange(len(curve.values))
    ax.plot(x, curve.bias2, marker=".", label="bias² + noise" if curve.noise is None else "bias²")
    ax.plot(x, curve.variance, marker=".", label="variance")
    ax.plot(x, curve.mse + (curve.noise or 0), marker=".", color="black", label="total")
    if curve.noise is not None:
        ax.axhline(curve.noise, linestyle="--", label="noise", **GUIDE)
    if numeric:
        scale_for(ax, x)
    else:
        ax.set_xticks(x, [str(value) for value in curve.values], **PLAIN)
    ax.set_xlabel(curve.param, **PLAIN)
    ax.set(ylabel="mean squared error")
    ax.legend()
    return ax
