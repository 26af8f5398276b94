import numpy as np

def orthogonalise(
    a: np.ndarray, noise: np.ndarray | None, max_rank: int, n_stripes: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
def factorise(
    view: object,
    weights: np.ndarray | None,
    rows: np.ndarray | None,
    n_stripes: int,
    n_rounds: int,
    n_threads: int,
) -> np.ndarray: ...
