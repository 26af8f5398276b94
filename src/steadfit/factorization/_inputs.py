"""From what users pass to an NMF to the solver's matrix, or to an error that names the cause."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from steadfit._data.inputs import (
    as_floats,
    check_matrix,
    column_label,
    column_names,
    require_finite,
)
from steadfit._solvers.nmf.matrix import Matrix, unit_for


def _largest(values: Any, name: str, names: Any = None, first_row: int = 0) -> tuple[float, bool]:
    """The largest value and whether one is NaN, after refusing infinite and negative ones."""
    stored = values.data if sp.issparse(values) else values
    low, high = stored.min(initial=0), stored.max(initial=0)
    has_nan = bool(np.isnan(low))
    if has_nan:
        low, high = (extreme.reduce(stored, None, initial=0) for extreme in (np.fmin, np.fmax))
    if np.isinf(low) or np.isinf(high):
        require_finite(values, name, names, allow_nan=True, first_row=first_row)
    if low < 0:
        row, column = (axis[0] for axis in (values < 0).nonzero())
        raise ValueError(
            f"Negative values in data passed to NMF: {name} has {values[row, column]:g} in column "
            f"{column_label(names, column)}, row {first_row + row}; shift or clip the values first"
        )
    return float(high), has_nan


def read_matrix(X: Any, weights: Any = None, unit: float | None = None) -> Matrix:
    """X in the given unit, or else in one of its own."""
    values = check_matrix(X)
    largest, has_nan = _largest(values, "X", column_names(X))
    unit = unit or unit_for(largest)
    if weights is None:
        return Matrix.of(values, unit, has_nan)
    weights = as_floats(weights, "weights")
    if weights.ndim != 2 or any(
        n not in (1, full) for n, full in zip(weights.shape, values.shape, strict=True)
    ):
        raise ValueError(
            f"weights must have the shape of X, {values.shape}, or (rows, 1) or (1, columns); "
            f"got shape {weights.shape}"
        )
    require_finite(weights, "weights")
    heaviest = _largest(weights, "weights")[0] or 1.0
    return Matrix.of(values, unit, has_nan, np.broadcast_to(weights, values.shape), heaviest)


def read_factor(values: Any, name: str, shape: tuple[int | None, int | None]) -> np.ndarray:
    """A finite, non-negative float64 array; None in `shape` stands for any size."""
    if values is None:
        raise ValueError(f"init='custom' needs both W and H, and {name} is missing")
    factor = check_matrix(values, name)
    factor = np.asarray(factor.toarray() if sp.issparse(factor) else factor, dtype=float)
    for which, size, wanted in zip(("first", "second"), factor.shape, shape, strict=True):
        if wanted not in (None, size):
            raise ValueError(f"{name} has the wrong {which} dimension: {size}, not {wanted}")
    require_finite(factor, name)
    if _largest(factor, name)[0] == 0:
        raise ValueError(f"{name} is full of zeros")
    return factor


def _check_block(X: Any, first_row: int) -> float:
    values = check_matrix(X)
    largest, has_nan = _largest(values, "X", first_row=first_row)
    if has_nan:
        raise ValueError("X contains NaN, which NMF allows only in memory; pass X.compute()")
    return largest


def read_blocks(X: Any) -> Any:
    """The `RowBlocks` of a Dask array that is chunked by rows, checked in one pass."""
    import dask

    from steadfit._data.blocks import compute
    from steadfit._solvers.nmf.blocks import RowBlocks

    sizes = np.array(X.chunks[0])
    blocks = X.to_delayed().ravel()[sizes > 0].tolist()
    first_rows = (sizes.cumsum() - sizes)[sizes > 0].tolist()
    checks = [dask.delayed(_check_block)(*pair) for pair in zip(blocks, first_rows, strict=True)]
    return RowBlocks(blocks, first_rows, X.shape, unit_for(compute(dask.delayed(max)(checks))))
