import numpy as np

def sketch_dense(
    view: object, root_weights: np.ndarray, center: bool, n_threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def small_gram(
    view: object, root_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
def standardise_rows(vectors: np.ndarray, root_weights: np.ndarray, center: bool) -> np.ndarray: ...
def pack_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    root_weights: np.ndarray,
    center: bool,
    heaviest: int,
    n_threads: int,
) -> tuple[np.ndarray, ...]: ...
