from typing import Any

import numpy as np

def accumulate(
    matrix: object,
    bounds: np.ndarray,
    factor: np.ndarray | None,
    other: np.ndarray,
    floor: float,
    with_grams: bool,
    with_losses: bool,
    n_threads: int,
) -> tuple[np.ndarray, Any, Any]: ...
def predict(
    factor: np.ndarray, other: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray: ...
