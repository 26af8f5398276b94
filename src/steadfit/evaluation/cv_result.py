"""The cross-validation curve that every model reports."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from steadfit.evaluation.table import Table

__all__ = ["CVResult"]

RULES = ("min", "1se")


def pool_errors(fold_errors: np.ndarray, fold_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean error over all held-out rows, and its standard error; folds are the first axis.

    stderr² = Σ wₖ(eₖ − mean)² / Σ wₖ / (K − 1), as in glmnet. It is NaN for a single split.
    """
    shares = fold_weights / fold_weights.sum()
    mean = shares @ fold_errors
    if len(shares) == 1:
        return mean, np.full_like(mean, np.nan)
    unit = np.where(mean > 0, mean, 1)
    with np.errstate(invalid="ignore"):
        return mean, unit * np.sqrt(shares @ ((fold_errors - mean) / unit) ** 2 / (len(shares) - 1))


@dataclass(frozen=True, eq=False, repr=False)
class CVResult:
    """Held-out error along a grid of one parameter.

    Attributes
    ----------
    parameter : str
        The parameter's name.
    grid : ndarray
        Its values.
    mean, stderr : ndarray
        The error pooled over all held-out predictions, and its standard error.
    fold_errors : ndarray of shape (n_folds, len(grid)), or None
        Each fold's mean error. Leave-one-out keeps them only where they are small.
    index_min, index_1se : int
        The position of the lowest error, and of the simplest model within one standard error of
        it. `best_min` and `best_1se` are the parameter's values there.
    """

    parameter: str
    grid: np.ndarray
    mean: np.ndarray
    stderr: np.ndarray
    fold_errors: np.ndarray | None
    index_min: int
    index_1se: int

    @classmethod
    def from_folds(
        cls,
        parameter: str,
        grid: np.ndarray,
        fold_errors: np.ndarray,
        fold_weights: np.ndarray,
        simplest: Literal["largest", "smallest"],
    ) -> "CVResult":
        """From each fold's mean error; `simplest` is the grid's end with the simplest model."""
        mean, stderr = pool_errors(fold_errors, np.asarray(fold_weights, dtype=float))
        return cls.from_curve(parameter, grid, mean, stderr, fold_errors, simplest)

    @classmethod
    def from_curve(
        cls,
        parameter: str,
        grid: np.ndarray,
        mean: np.ndarray,
        stderr: np.ndarray,
        fold_errors: np.ndarray | None,
        simplest: Literal["largest", "smallest"],
    ) -> "CVResult":
        """From errors that are already pooled. Ties go to the simpler model."""
        order = np.argsort(-grid if simplest == "largest" else grid, kind="stable")
        best = order[np.nanargmin(mean[order])]
        within = order[np.argmax(mean[order] <= mean[best] + np.nan_to_num(stderr[best]))]
        return cls(parameter, grid, mean, stderr, fold_errors, int(best), int(within))

    def _times_square(self, unit: float) -> "CVResult":
        """With errors that were measured in `unit`, where no square overflows, in their own."""
        with np.errstate(over="ignore", invalid="ignore"):
            mean, stderr = self.mean * unit * unit, self.stderr * unit * unit
            folds = None if self.fold_errors is None else self.fold_errors * unit * unit
        return replace(self, mean=mean, stderr=stderr, fold_errors=folds)

    @property
    def best_min(self) -> Any:
        return self.grid[self.index_min].item()

    @property
    def best_1se(self) -> Any:
        return self.grid[self.index_1se].item()

    def index(self, rule: str) -> int:
        """The position that the rule "min" or "1se" chooses."""
        return {"min": self.index_min, "1se": self.index_1se}[rule]

    def summary(self) -> Table:
        """The two choices, with their errors."""
        rows = [self.index_min, self.index_1se]
        columns = {self.parameter: self.grid, "mean": self.mean, "stderr": self.stderr}
        title = f"Cross-validation over {len(self.grid)} values of {self.parameter}"
        return Table(title, list(RULES), {name: values[rows] for name, values in columns.items()})

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
