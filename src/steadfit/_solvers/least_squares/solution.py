"""What the least-squares and ridge drivers return."""

from dataclasses import dataclass

import numpy as np

from steadfit._data.moments import Moments


@dataclass(frozen=True)
class Solution:
    coefs: np.ndarray
    """(features, targets)"""
    intercepts: np.ndarray
    moments: Moments | None = None
    rank: int | None = None
    dependent: np.ndarray | None = None
    """These two are None where the method does not find them."""
    residual_rms: np.ndarray | None = None
    df: np.ndarray | None = None
    """Ridge's effective degrees of freedom, for each target."""
    n_iter: int = 1
    converged: bool = True
    optimality: float = 0.0
    """An iterative method's last relative step or gradient; 0 for a direct one."""
    loss_curve: np.ndarray | None = None
