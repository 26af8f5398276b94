"""From a `cv` argument to `Folds`."""

from numbers import Integral
from typing import Any

import numpy as np

from steadfit._data.arguments import check_integer, check_seed
from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.folds import Folds, Split

DEFAULT_FOLDS = 5


def make_folds(cv: Any, data: RowSource, random_state: Any = 0) -> Folds:
    """Shuffled folds for an integer or None; otherwise a splitter's, or a list's, own splits."""
    if cv is None or isinstance(cv, Integral):
        n_folds = check_integer("cv", DEFAULT_FOLDS if cv is None else cv, at_least=2)
        if n_folds > data.n_used:
            raise ValueError(f"cv={n_folds} folds need as many rows, got n_samples={data.n_used}")
        generator = check_seed(random_state)
        seed = random_state if isinstance(random_state, Integral) else generator.integers(2**32)
        return Folds(n_folds, data.n_used, int(seed))
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(f"cv must be a number of folds, a splitter or a list of splits; got {cv!r}")
    if hasattr(cv, "split") and isinstance(data, Dataset):
        cv = cv.split(data.design.matrix, data.y)
    elif hasattr(cv, "split"):
        cv = cv.split(np.empty((data.n_rows, 0)))
    splits = [_check_split(split, data) for split in cv]
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits:
        raise ValueError("cv gives no split with a test row of positive weight")
    if any(len(train) == 0 for train, _ in splits):
        raise ValueError("cv gives a split with no training row of positive weight")
    return Folds(len(splits), data.n_used, given=splits, partition=_is_partition(splits, data))


def _check_split(split: Any, data: RowSource) -> Split:
    if not hasattr(split, "__len__") or len(split) != 2:
        raise TypeError("each split in cv must be a pair (training rows, test rows)")
    return _check_indices(split[0], data), _check_indices(split[1], data)


def _check_indices(indices: Any, data: RowSource) -> np.ndarray:
    rows = np.asarray(indices)
    if rows.dtype == bool and rows.shape == (data.n_rows,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError("the splits in cv must hold row indices, or masks as long as X")
    if rows.size and (rows.min() < -data.n_rows or rows.max() >= data.n_rows):
        raise ValueError(f"cv holds a row index outside the {data.n_rows} rows of X")
    rows = rows.astype(np.intp) % data.n_rows
    if isinstance(data, Dataset) and data.weights is not None:
        rows = rows[data.weights[rows] > 0]
    return rows


def _is_partition(splits: list[Split], data: RowSource) -> bool:
    def count(*parts: np.ndarray) -> np.ndarray:
        return np.bincount(np.concatenate(parts), minlength=data.n_rows)

    tested = count(*(test for _, test in splits))
    in_use = data.n_used if isinstance(data, Dataset) else data.n_rows
    if len(splits) < 2 or tested.max() > 1 or tested.sum() < in_use:
        return False
    return all(np.array_equal(count(*split), tested) for split in splits)
