import numpy as np

from steadfit.losses import Loss

def sweep(
    view: object,
    stored_only: bool,
    basis: np.ndarray | None,
    frequencies: np.ndarray | None,
    coef: np.ndarray,
    loss: Loss | None,
    damping: float,
    residuals: np.ndarray,
    sums: np.ndarray,
    grams: np.ndarray | None,
    n_rounds: int,
    n_threads: int,
) -> None: ...
def multiply(
    view: object,
    stored_only: bool,
    basis: np.ndarray | None,
    v: np.ndarray,
    c: np.ndarray,
    products: np.ndarray,
    grams: np.ndarray | None,
    n_rounds: int,
    n_threads: int,
) -> None: ...
