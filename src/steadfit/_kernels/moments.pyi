import numpy as np

def accumulate(
    view: object,
    weights: np.ndarray | None,
    rows: np.ndarray | None,
    bounds: np.ndarray,
    filled: np.ndarray | None,
    n_stripes: int,
    n_panels: int,
    n_rounds: int,
    n_threads: int,
) -> np.ndarray: ...
def centre(
    sums: np.ndarray, table_scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def guess_units(view: object, rows: np.ndarray | None) -> np.ndarray: ...
