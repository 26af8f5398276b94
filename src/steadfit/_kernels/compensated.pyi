import numpy as np

def gradient(
    view: object, weights: np.ndarray | None, coefs: np.ndarray, n_stripes: int, n_threads: int
) -> np.ndarray: ...
def correct(
    triangle: np.ndarray,
    kept: np.ndarray,
    centre: np.ndarray,
    sums: np.ndarray,
    weight: float,
    fit_intercept: bool,
    coefs: np.ndarray,
) -> float: ...
