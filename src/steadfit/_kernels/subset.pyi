import numpy as np

class Search:
    limit: np.ndarray
    rss: np.ndarray
    members: np.ndarray
    work: float
    def __init__(
        self,
        columns: np.ndarray,
        group: np.ndarray,
        group_size: np.ndarray,
        limit: np.ndarray,
        discount: np.ndarray | None,
        n_best: int,
        tolerance: float,
        exact: float,
        tie: float,
        dual_size: int,
        n_threads: int,
    ) -> None: ...
    def offer(self, chosen: np.ndarray, rss: float = ...) -> float: ...
    def explore(
        self, marks: np.ndarray, sizes: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
