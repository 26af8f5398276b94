import numpy as np

class Solver:
    def __init__(
        self, columns: object, target: np.ndarray, target_square: float, terms: np.ndarray
    ) -> None: ...
    @property
    def smallest_pivot(self) -> float: ...
    def solve(
        self,
        l1: np.ndarray,
        root_l2: np.ndarray,
        tol: float,
        max_rounds: int,
        max_loaded: int,
        units: np.ndarray,
        coefs: np.ndarray,
        reports: np.ndarray,
        n_threads: int,
    ) -> int: ...
    def entry_level(self) -> float: ...
    def unused_correlation(self) -> float: ...
