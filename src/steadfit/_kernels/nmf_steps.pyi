import numpy as np

Penalty = tuple[float, float, int]

def sweep(
    targets: np.ndarray,
    gram: np.ndarray,
    start: np.ndarray,
    softness: np.ndarray,
    penalty: Penalty,
    n_sweeps: int,
    n_threads: int,
) -> None: ...
def solve(
    targets: np.ndarray,
    grams: np.ndarray,
    start: np.ndarray,
    softness: np.ndarray,
    penalty: Penalty,
    n_sweeps: int,
    exact: bool,
    n_threads: int,
) -> None: ...
def mirror(grams: np.ndarray) -> None: ...
def multiply(
    targets: np.ndarray,
    denominators: np.ndarray,
    start: np.ndarray,
    softness: np.ndarray,
    penalty: Penalty,
    power: float,
    floor: float,
    revival: float,
    n_threads: int,
) -> None: ...
def extrapolate(
    new: np.ndarray, old: np.ndarray, momentum: float, positive: bool, n_threads: int
) -> None: ...
