"""Dask arrays as blocks of rows: map a function over the blocks and merge the results.

An array received from another process points into the message, at any address. The kernels need
aligned ones, so whatever arrives is copied.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from steadfit import _kernels
from steadfit._data.dataset import Dataset, Result, RowSource
from steadfit._data.inputs import as_floats, check_rows, check_shape, check_weights, is_lazy
from steadfit._data.moments import Form, Moments

MAX_COLUMNS = 10_000
"""Each block's result holds a Gram matrix, which at this width is 800 MB."""

_FAN_IN = 8


class Call:
    """A function with its arguments, as one value that Dask sends once and does not look into."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(deepcopy(state))

    def delayed(self) -> Delayed:
        return dask.delayed(self, traverse=False)


def by_rows(X: Any, name: str = "X") -> da.Array:
    """A Dask array with known chunk sizes, chunked along its rows only."""
    if not isinstance(X, da.Array):
        raise TypeError(f"{name} must be a Dask array; use {name}.to_dask_array(lengths=True)")
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))


def map_rows(function: Callable[[Any], np.ndarray], X: Any, tail: tuple[int, ...]) -> da.Array:
    """Lazily apply a function that gives float64 values of shape `tail` for each row."""
    X = by_rows(X)
    check_shape(X.shape, "X")
    return X.map_blocks(
        _map_block,
        Call(function, ()),
        tail,
        chunks=(X.chunks[0], *tail),
        drop_axis=() if tail else 1,
        meta=np.empty((0,) * (1 + len(tail))),
    )


def _map_block(X: Any, call: Call, tail: tuple[int, ...]) -> np.ndarray:
    return call.function(X) if X.shape[0] else np.empty((0, *tail))


def compute(task: Delayed) -> Any:
    # Dask's threads are the parallelism here, so BLAS and the kernels keep to one thread each.
    with _kernels.parallel():
        return deepcopy(task.compute())


def add_up(results: Sequence[Delayed]) -> Delayed:
    """The sum of lazy results, taken on the workers in a tree of fixed shape."""
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [dask.delayed(_add_all)(*results[i : i + _FAN_IN]) for i in starts]
    return results[0]


def _add_all(*results: Any) -> Any:
    if not isinstance(results[0], tuple):
        return reduce(lambda left, right: left + right, results)
    sums = [_add_all(*items) for items in zip(*results, strict=True)]
    return getattr(results[0], "_make", tuple)(sums)


class Blocks(RowSource):
    """X, y and the weights as Dask arrays. Values are checked on the workers, as they are read."""

    def __init__(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        self.X = by_rows(X)
        check_shape(self.X.shape, "X")
        self.n_rows, self.n_features = self.X.shape
        if self.n_features > MAX_COLUMNS:
            raise ValueError(
                f"X has {self.n_features:,} columns, and a Dask array may have {MAX_COLUMNS:,}, "
                "since its Gram matrix is sent between workers; use fewer, or pass X.compute()"
            )
        self.y = self._aligned(y, "y", 2)
        self.flat, self.names = self.y.ndim == 1, None
        self.n_targets = 1 if self.flat else self.y.shape[1]
        if not is_lazy(sample_weight):
            sample_weight = check_weights(sample_weight, self.n_rows)
        self.weights = sample_weight
        if sample_weight is not None:
            self.weights = self._aligned(sample_weight, "sample_weight", 1)
        self._starts = np.cumsum([0, *self.X.chunks[0]]).tolist()
        totals = self._weigh_blocks()
        self._used = totals[:, 0].astype(int)
        self.n_used, self.weight = int(self._used.sum()), float(totals[:, 1].sum())

    def _aligned(self, values: Any, name: str, max_dimensions: int) -> da.Array:
        values = by_rows(values, name) if is_lazy(values) else as_floats(values, name)
        check_rows(name, values.shape, self.n_rows, max_dimensions)
        chunks = (self.X.chunks[0], *values.shape[1:])
        return values.rechunk(chunks) if is_lazy(values) else da.from_array(values, chunks)

    def _weigh_blocks(self) -> np.ndarray:
        """The number of rows in use and their weight, for each block."""
        if self.weights is None:
            return np.array([self.X.chunks[0]] * 2, dtype=float).T
        blocks = zip(self.weights.to_delayed(), self._starts, strict=False)
        return compute(dask.delayed(np.array)([dask.delayed(_weigh)(*block) for block in blocks]))

    def map(self, function: Callable[..., Any], *args: Any) -> list[Delayed]:
        """``function(block, *args)`` for each block with a row in use, not yet computed."""
        call = Call(function, args).delayed()
        # Unoptimised, so that an X and a y made from one array share its tasks.
        parts = [
            [None] * self.X.numblocks[0]
            if a is None
            else a.to_delayed(optimize_graph=False).ravel()
            for a in (self.X, self.y, self.weights)
        ]
        used = self._used
        blocks = zip(*parts, self._starts, (np.cumsum(used) - used).tolist(), strict=False)
        return [
            dask.delayed(_run)(call, *block) for n, block in zip(used, blocks, strict=True) if n
        ]

    def reduce(self, function: Callable[..., Result], *args: Any) -> Result:
        return compute(add_up(self.map(function, *args)))

    def gather(self, finish: Callable[[Any], Result], function: Callable, *args: Any) -> Result:
        total = add_up(self.map(function, *args))
        return compute(dask.delayed(_finish)(Call(finish, ()).delayed(), total))

    def on_sample(
        self, size: int, seed: int, function: Callable[..., Result], *args: Any
    ) -> Result:
        pieces = self.map(_pick, self.draw(size, seed))
        return compute(dask.delayed(_run_on_pieces)(Call(function, args).delayed(), pieces))

    def moments(self, triangular: Form = False) -> Moments:
        return self.reduce(Dataset.moments, triangular)


def _run(call: Call, *block: Any) -> Any:
    return call.function(Dataset.from_input(*block), *call.args)


def _finish(call: Call, total: Any) -> Any:
    return call.function(deepcopy(total))


def _run_on_pieces(call: Call, pieces: list[Dataset | None]) -> Any:
    return call.function(Dataset.concatenate([piece for piece in pieces if piece]), *call.args)


def _weigh(weights: Any, first_row: int) -> tuple[float, float]:
    if len(weights):
        check_weights(weights, len(weights), first_row)
    return int(np.count_nonzero(weights)), weights.sum(dtype=np.float64)


def _pick(block: Dataset, positions: np.ndarray) -> Dataset | None:
    block.design.require_finite()
    local = positions - block.used_before
    local = local[(local >= 0) & (local < block.n_used)]
    return block.take(block.used_rows[local]) if len(local) else None
