from typing import Any

import numpy as np

MODES: tuple[str, ...]

def accumulate(
    matrix: object,
    noise: object,
    mode: str,
    first_line: int,
    factor: np.ndarray,
    other: np.ndarray,
    basis: np.ndarray,
    with_losses: bool,
    n_threads: int,
) -> tuple[Any, Any, Any]: ...
