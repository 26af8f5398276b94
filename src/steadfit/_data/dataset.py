"""Checked regression data: rows in memory, or the interface that rows elsewhere share with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from steadfit._data.design import Design, TableView
from steadfit._data.inputs import check_targets, check_weights
from steadfit._data.moments import Form, Moments, measure
from steadfit._data.scan import Rows

Result = TypeVar("Result")


class Source(ABC):
    """Anything that a linear model can be fitted to: at the least, it has `Moments`."""

    n_used: int
    """The number of rows with positive weight."""
    n_features: int
    n_targets: int
    flat: bool
    """Whether y has one dimension."""
    names: np.ndarray | None

    @abstractmethod
    def moments(self, triangular: Form = False) -> Moments:
        """The moments of all the rows; see `Moments.from_data`."""


class RowSource(Source):
    """Rows that can be read again, in memory or in the blocks of a Dask array."""

    n_rows: int
    weight: float
    """The sum of the weights."""

    @abstractmethod
    def gather(self, finish: Callable[[Any], Result], function: Callable, *args: Any) -> Result:
        """``finish(reduce(function, *args))``, run where the rows are: only its result travels."""

    @abstractmethod
    def reduce(self, function: Callable[..., Result], *args: Any) -> Result:
        """One pass: add up ``function(block, *args)`` over the blocks, each a `Dataset`.

        Results are added with ``+``, in row order; tuples are added item by item, so lists
        concatenate. Every block has a row of positive weight.
        """

    @abstractmethod
    def on_sample(
        self, size: int, seed: int, function: Callable[..., Result], *args: Any
    ) -> Result:
        """``function(sample, *args)`` on a `Dataset` of at most `size` random rows in use."""

    @property
    def sample_size(self) -> float:
        """The sum of the weights, once they are scaled up to average at least 1."""
        return max(self.weight, float(self.n_used))

    def draw(self, size: int, seed: int) -> np.ndarray:
        """The positions of `on_sample`'s rows among the rows in use, in order."""
        if size >= self.n_used:
            return np.arange(self.n_used)
        return np.sort(np.random.default_rng(seed).choice(self.n_used, size, replace=False))


class Dataset(RowSource):
    """X, y and the weights, in memory.

    As a block of a larger source it follows `design.first_row` rows, `used_before` of them in use.
    """

    def __init__(
        self, design: Design, y: np.ndarray, weights: np.ndarray | None = None, used_before: int = 0
    ) -> None:
        self.design, self.y, self.weights, self.used_before = design, y, weights, used_before
        self.n_rows, self.n_features, self.names = design.n_rows, design.n_features, design.names
        self.flat = y.ndim == 1
        self.targets = y[:, None] if self.flat else y
        self.n_targets = self.targets.shape[1]
        self.n_used = self.n_rows if weights is None else int(np.count_nonzero(weights))
        self.weight = float(self.n_rows if weights is None else weights.sum())

    @classmethod
    def from_input(
        cls, X: Any, y: Any, sample_weight: Any = None, first_row: int = 0, used_before: int = 0
    ) -> "Dataset":
        design = Design.from_input(X, first_row)
        y = check_targets(y, design.n_rows, first_row)
        return cls(design, y, check_weights(sample_weight, design.n_rows, first_row), used_before)

    @classmethod
    def concatenate(cls, parts: Sequence["Dataset"]) -> "Dataset":
        matrices = [part.design.matrix for part in parts]
        X = sp.vstack(matrices, format="csr") if parts[0].design.is_sparse else np.vstack(matrices)
        weights = [part.weights for part in parts if part.weights is not None]
        y = np.concatenate([part.y for part in parts])
        return cls(Design(X, parts[0].names), y, np.concatenate(weights) if weights else None)

    @property
    def used_rows(self) -> np.ndarray:
        """The indices of the rows with positive weight."""
        return np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)

    def view(self, origin: np.ndarray | None = None, scale: np.ndarray | None = None) -> TableView:
        """The table [1, X, y], with ([X, y] − origin) / scale, for a kernel."""
        return self.design.view(self.targets, origin, scale)

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        """Some of the rows; a copy, unless they are a slice of a dense X."""
        weights = None if self.weights is None else self.weights[rows]
        return Dataset(self.design.take(rows), self.y[rows], weights)

    def without_unused(self) -> "Dataset":
        """The rows with positive weight; a copy, unless that is all of them."""
        if self.n_used == self.n_rows:
            return self
        self.design.require_finite()
        return self.take(self.used_rows)

    def with_weights(self, weights: np.ndarray | None) -> "Dataset":
        return Dataset(self.design, self.y, weights, self.used_before)

    def moments(self, triangular: Form = False) -> Moments:
        return self.group_moments([None], triangular)[0]

    def group_moments(self, groups: Sequence[Rows], triangular: Form = False) -> list[Moments]:
        """The moments of each group of row indices, in one pass."""
        return measure(self.design, self.targets, self.weights, groups, triangular)

    def reduce(self, function: Callable[..., Result], *args: Any) -> Result:
        return function(self, *args)

    def gather(self, finish: Callable[[Any], Result], function: Callable, *args: Any) -> Result:
        return finish(function(self, *args))

    def on_sample(
        self, size: int, seed: int, function: Callable[..., Result], *args: Any
    ) -> Result:
        if size >= self.n_used:
            return function(self.without_unused(), *args)
        return function(self.take(self.used_rows[self.draw(size, seed)]), *args)


class Summarised(Source):
    """Rows of which only the moments remain, as in a streamed fit."""

    def __init__(self, moments: Moments, flat: bool, names: np.ndarray | None = None) -> None:
        self._moments, self.flat, self.names = moments, flat, names
        self.n_used, self.n_features = moments.n_rows, moments.n_features
        self.n_targets = len(moments.scale) - moments.n_features

    def moments(self, triangular: Form = False) -> Moments:
        return self._moments.to_triangular() if triangular else self._moments.to_gram()
