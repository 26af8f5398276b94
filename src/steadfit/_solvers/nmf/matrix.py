"""The matrix to factorise, with the weights of its entries, seen by rows or by columns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from steadfit import _kernels
from steadfit._data.design import TableView
from steadfit._solvers.nmf.noise import SQUARED, Noise

# Sums of a tile pass: see _kernels/nmf_tiles.pyx.
Sums = tuple[np.ndarray, np.ndarray, np.ndarray]


def unit_for(largest: float) -> float:
    """A power of four near `largest`. Dividing by it, or by its root, rounds nothing."""
    return math.ldexp(1.0, 2 * min(max(math.frexp(largest)[1] // 2, -500), 500))


def _view(array: Any, unit: float) -> TableView:
    n_rows, n_columns = array.shape
    scales = np.full(n_columns + 1, 1 / unit)
    return TableView(array, np.empty((n_rows, 0)), np.zeros(n_columns + 1), scales)


class Fold(NamedTuple):
    """Scattered entries, with no mask: those where the product of the stored row's and column's
    random keys lies in a range of 32-bit integers."""

    row_keys: np.ndarray
    column_keys: np.ndarray
    low: int
    width: int

    def holds(self, rows: Any, columns: Any) -> np.ndarray:
        return self.row_keys[rows] * self.column_keys[columns] - self.low < self.width


@dataclass(frozen=True)
class Matrix:
    """X / unit, never copied. Its rows are the stored columns if `by_column`.

    An entry has weight 0 where it is NaN, or held out in `fold`.
    """

    values: TableView
    weights: TableView | None
    by_column: bool
    has_nan: bool
    fold: Fold | None = None

    @classmethod
    def of(
        cls, X: Any, unit: float, has_nan: bool = False, weights: Any = None, heaviest: float = 1.0
    ) -> "Matrix":
        """From a dense, CSR or CSC matrix, and dense weights of its shape."""
        by_column = X.format == "csc" if sp.issparse(X) else abs(X.strides[0]) < abs(X.strides[1])
        if weights is not None:
            weights = _view(weights.T if by_column else weights, heaviest)
        return cls(_view(X.T if by_column else X, unit), weights, by_column, has_nan)

    @cached_property
    def T(self) -> "Matrix":
        return replace(self, by_column=not self.by_column)

    @property
    def shape(self) -> tuple[int, int]:
        stored = self.values.matrix.shape
        return stored[::-1] if self.by_column else stored

    @property
    def unit(self) -> float:
        return float(1 / self.values.inverse_scale[1])

    @property
    def heaviest(self) -> float:
        """What the weights are divided by, so that none exceeds 1."""
        return 1.0 if self.weights is None else float(1 / self.weights.inverse_scale[1])

    @cached_property
    def is_sparse(self) -> bool:
        return sp.issparse(self.values.matrix)

    @property
    def is_complete(self) -> bool:
        """Whether every entry has weight 1."""
        return self.weights is None and self.fold is None and not self.has_nan

    def without_folds(self, n_folds: int, rng: np.random.Generator) -> list["Matrix"]:
        """This matrix with each of `n_folds` random parts of its entries held out."""
        keys = [rng.integers(2**32, size=size, dtype=np.uint32) | 1 for size in self.shape]
        rows, columns = keys[::-1] if self.by_column else keys
        width = 2**32 // n_folds
        return [replace(self, fold=Fold(rows, columns, k * width, width)) for k in range(n_folds)]

    def take(self, rows: np.ndarray | slice) -> "Matrix":
        """The chosen rows."""

        def pick(view: TableView) -> TableView:
            part = view.matrix[:, rows] if self.by_column else view.matrix[rows]
            return _view(part, 1 / view.inverse_scale[1])

        fold, keys = self.fold, "column_keys" if self.by_column else "row_keys"
        return replace(
            self,
            values=pick(self.values),
            weights=self.weights and pick(self.weights),
            fold=fold and fold._replace(**{keys: getattr(fold, keys)[rows]}),
        )

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and the weights at pairs of indices."""
        index = (columns, rows) if self.by_column else (rows, columns)
        values = np.ravel(self.values.matrix[index]).astype(float) * self.values.inverse_scale[1]
        weights = 1.0 - np.isnan(values)
        if self.weights is not None:
            weights *= self.weights.matrix[index] * self.weights.inverse_scale[1]
        if self.fold is not None:
            weights *= ~self.fold.holds(*index)
        return values, weights

    def to_array(self) -> np.ndarray:
        """A dense copy, with NaN at the entries of weight 0."""
        stored = self.values.matrix
        array = np.multiply(
            stored.toarray() if self.is_sparse else stored,
            self.values.inverse_scale[1],
            dtype=float,
        )
        if self.weights is not None:
            array[self.weights.matrix == 0] = np.nan
        if self.fold is not None:
            array[self.fold.holds(*np.indices(array.shape, sparse=True))] = np.nan
        return array.T if self.by_column else array

    def nonzero(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the positive entries, row by row."""
        positive = self.values.matrix > 0
        positive = positive.T if self.by_column else positive
        return (positive.tocsr() if self.is_sparse else positive).nonzero()

    def batches(self, cost_of_row: int) -> Iterator[slice]:
        """Runs of rows, few enough for `cost_of_row` numbers each to be small beside the matrix."""
        budget = min(max(self.values.matrix.size // 8, 2**16), 2**22)
        step = max(budget // cost_of_row, 1)
        for start in range(0, self.shape[0], step):
            yield slice(start, min(start + step, self.shape[0]))

    def accumulate(
        self,
        noise: Noise,
        mode: str,
        factor: np.ndarray,
        other: np.ndarray,
        basis: np.ndarray | None = None,
        *,
        first_row: int = 0,
        with_losses: bool = True,
    ) -> Sums:
        """One pass in tiles, over the rows from `first_row` that `factor` holds."""
        basis = other if basis is None else basis
        with _kernels.parallel() as n_threads:
            return _kernels.nmf_tiles.accumulate(
                self, noise, mode, first_row, factor, other, basis, with_losses, n_threads
            )

    def accumulate_stored(
        self,
        factor: np.ndarray | None,
        other: np.ndarray,
        floor: float = 0.0,
        *,
        first_row: int = 0,
        with_grams: bool = False,
        with_losses: bool = False,
    ) -> Sums:
        """One pass over the stored entries of a complete sparse matrix."""
        stop = self.shape[0] if factor is None else first_row + len(factor)
        with _kernels.parallel() as n_threads:
            low, high = self._entries_before[[first_row, stop]]
            n_tasks = n_threads if (high - low) * other.shape[1] > 50_000 else 1
            bounds = self._entries_before.searchsorted(
                low + (high - low) * np.arange(n_tasks + 1) // n_tasks
            )
            bounds = bounds.clip(first_row, stop)
            bounds[0], bounds[-1] = first_row, stop
            return _kernels.nmf_entries.accumulate(
                self, bounds, factor, other, floor, with_grams, with_losses, n_tasks
            )

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        """The product with each entry multiplied by its weight."""
        other = np.ascontiguousarray(other)
        if self.is_sparse and self.is_complete:
            return self.accumulate_stored(None, other)[0]
        unread = np.empty((self.shape[0], other.shape[1]))
        return self.accumulate(SQUARED, "product", unread, other, with_losses=False)[0]

    @cached_property
    def row_squares(self) -> np.ndarray:
        """The weighted sum of squares of each row."""
        n_rows, n_columns = self.shape
        if not (self.is_sparse and self.is_complete):
            zeros = np.zeros((n_rows, 1)), np.zeros((n_columns, 1))
            return self.accumulate(SQUARED, "loss", *zeros)[2]
        stored = self.values.matrix
        squares = np.multiply(stored.data, self.values.inverse_scale[1], dtype=float)
        squares *= squares
        squared = sp.csr_array((squares, stored.indices, stored.indptr), shape=stored.shape)
        return (squared.T if self.by_column else squared) @ np.ones(n_columns)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights of the entries."""
        n_rows, n_columns = self.shape
        if self.is_complete:
            return float(n_rows * n_columns)
        ones = np.ones((n_rows, 1)), np.ones((n_columns, 1))
        return float(self.accumulate(SQUARED, "ratio", *ones, with_losses=False)[1].sum())

    @cached_property
    def mean(self) -> float:
        return float(np.sum(self @ np.ones((self.shape[1], 1)))) / self.total_weight

    @cached_property
    def _entries_before(self) -> np.ndarray:
        stored = self.values.matrix
        if not self.by_column:
            return stored.indptr.astype(np.intp)
        counts = np.zeros(stored.shape[1] + 1, np.intp)
        for start in range(0, stored.nnz, 2**18):  # bincount copies 32-bit indices
            counts[1:] += np.bincount(
                stored.indices[start : start + 2**18], minlength=len(counts) - 1
            )
        return counts.cumsum()
