import numpy as np

from steadfit.losses import Loss

def m_scale(
    r: np.ndarray, w: np.ndarray | None, loss: Loss, target: float, floor: float, guess: float
) -> float: ...
def elemental_fits(
    z: np.ndarray, y: np.ndarray, draws: np.ndarray, coefs: np.ndarray, n_threads: int
) -> None: ...
def concentrate(
    z: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    loss: Loss,
    target: float,
    floor: float,
    n_steps: int,
    tolerance: float,
    coefs: np.ndarray,
    sigmas: np.ndarray,
    n_threads: int,
) -> None: ...
