"""One pass over the data, for a factor of [X y] and of each fold's rows."""

import numpy as np

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.folds import FoldMoments, Folds
from steadfit._data.moments import Moments
from steadfit._data.triangles import power_of_two


def read_factors(data: RowSource, folds: Folds | None) -> FoldMoments:
    """Moments in the triangular form; without `folds`, only their `total`."""
    if isinstance(data, Dataset) and data.n_used <= data.n_features:
        data.design.require_finite()
        splits = [] if folds is None else folds.splits(data)
        return FoldMoments(
            [_rows_as_factor(data.take(train)) for train, _ in splits],
            [_rows_as_factor(data.take(test)) for _, test in splits],
            _rows_as_factor(data.without_unused()),
        )
    if folds is None:
        return FoldMoments([], [], data.moments("auto"))
    return folds.moments(data, "auto")


def _rows_as_factor(data: Dataset) -> Moments:
    """With fewer rows than columns, the centred rows are a smaller factor than the triangle."""
    table = np.column_stack([data.design.to_array(), data.y])
    shares = np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.max()
    shares = shares / shares.sum()
    origin = table[np.argmax(shares)].copy()
    table -= origin
    offset = shares @ table
    table = (table - offset) * np.sqrt(shares)[:, None]
    scale = power_of_two(abs(table).max(axis=0))
    return Moments(
        data.n_features, data.n_rows, data.weight, origin, offset, scale, table / scale, True
    )
