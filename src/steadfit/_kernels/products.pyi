import numpy as np

def multiply(view: object, vectors: np.ndarray, n_threads: int) -> np.ndarray: ...
def multiply_transposed(
    view: object, vectors: np.ndarray, n_stripes: int, n_threads: int
) -> np.ndarray: ...
def copy_columns(view: object, n_stripes: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]: ...
def multiply_normal(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    shift: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    n_stripes: int,
    n_threads: int,
) -> np.ndarray: ...
