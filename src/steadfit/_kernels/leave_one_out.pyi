import numpy as np

def residual_moments(
    view: object,
    weights: np.ndarray | None,
    basis: np.ndarray,
    projections: np.ndarray,
    shares: np.ndarray,
    intercept_leverage: float,
    residuals: np.ndarray | None,
    n_stripes: int,
    n_rounds: int,
    n_threads: int,
) -> np.ndarray: ...
