"""Cross-validation folds, and the moments of their training and test rows."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.moments import Form, Moments

Split = tuple[np.ndarray, np.ndarray]

_RUN = 2**20
"""Rows are shuffled in runs of this many, so that a block of rows can find its own folds."""


class FoldMoments(NamedTuple):
    train: list[Moments]
    test: list[Moments]
    total: Moments


@dataclass(frozen=True, eq=False)
class Folds:
    """`n_folds` shuffled folds of the `n_used` rows with positive weight, or the `given` splits."""

    n_folds: int
    n_used: int
    seed: int = 0
    given: list[Split] | None = None
    partition: bool = True
    """Whether each row is tested once, and trains all the other folds."""

    def splits(self, data: Dataset) -> list[Split]:
        """The training and test rows of each fold, as indices into `data`."""
        if self.given is not None:
            return [(_within(train, data), _within(test, data)) for train, test in self.given]
        rows, labels = data.used_rows, self._labels(data)
        return [(rows[labels != fold], rows[labels == fold]) for fold in range(self.n_folds)]

    def moments(self, data: RowSource, triangular: Form = False) -> FoldMoments:
        """The moments of every fold, from one pass over the data."""
        k = self.n_folds
        parts = list(data.reduce(_block_moments, self, triangular))
        if not self.partition:
            return FoldMoments(parts[k:-1], parts[:k], parts[-1])
        before, after = list(accumulate(parts)), list(accumulate(parts[:0:-1]))[::-1]
        middle = [before[fold - 1] + after[fold] for fold in range(1, k - 1)]
        return FoldMoments([after[0], *middle, before[-2]], parts, before[-1])

    def _labels(self, data: Dataset) -> np.ndarray:
        start, stop = data.used_before, data.used_before + data.n_used
        runs = range(start // _RUN, (stop - 1) // _RUN + 1)
        labels = np.concatenate([self._run_labels(run) for run in runs])
        return labels[start % _RUN :][: data.n_used]

    def _run_labels(self, run: int) -> np.ndarray:
        # The first run has the folds of scikit-learn's KFold(shuffle=True, random_state=seed).
        size = min(_RUN, self.n_used - run * _RUN)
        folds = np.arange(self.n_folds, dtype=np.int32)
        labels = np.empty(size, dtype=np.int32)
        order = np.random.RandomState((self.seed + run) % 2**32).permutation(size)
        labels[order] = np.repeat(folds, size // self.n_folds + (folds < size % self.n_folds))
        return labels


def _within(rows: np.ndarray, data: Dataset) -> np.ndarray:
    local = rows - data.design.first_row
    return local[(local >= 0) & (local < data.n_rows)]


def _block_moments(block: Dataset, folds: Folds, triangular: Form) -> tuple[Moments, ...]:
    if folds.given is None:
        rows, labels = block.used_rows, folds._labels(block)
        groups = [rows[labels == fold] for fold in range(folds.n_folds)]
    else:
        groups = [_within(test, block) for _, test in folds.given]
        if not folds.partition:
            groups += [_within(train, block) for train, _ in folds.given] + [block.used_rows]
    return tuple(block.group_moments(groups, triangular))
