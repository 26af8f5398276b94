"""Plots, with the ``plot`` extra. Each draws on `ax`, or a new figure, and returns it."""

from steadfit.plot.diagnostics import outlier_map, residuals
from steadfit.plot.factors import components, restorations
from steadfit.plot.geometry import losses, lp_ball, spectrum
from steadfit.plot.selection import bias_variance, coefficient_path, cv_curve, subset_map

__all__ = [
    "bias_variance",
    "coefficient_path",
    "components",
    "cv_curve",
    "losses",
    "lp_ball",
    "outlier_map",
    "residuals",
    "restorations",
    "spectrum",
    "subset_map",
]
