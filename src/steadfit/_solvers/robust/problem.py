"""The rows of a robust fit, and the passes over them.

Each pass is a function of one block of rows, given to `RowSource.reduce`. So the same code runs on
an array in memory and on the blocks of a Dask array.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset, RowSource
from steadfit._data.design import Design, count_stripes
from steadfit._solvers.robust.frame import Frame
from steadfit._solvers.robust.spread import Spread
from steadfit.losses import Loss

_WORK_PER_ROUND = 1e10  # multiplications between polls for Ctrl-C


@dataclass(frozen=True, eq=False)
class Reader:
    """How to read a block. It holds no rows, so it is what travels to the workers."""

    frame: Frame
    mean_weight: float
    free: np.ndarray
    """The entries of `coef` that are fitted; the others stay 0."""
    basis: np.ndarray | None = None
    """For ill-conditioned columns, the steps in `coef` along which Gram matrices are taken."""

    def weights(self, block: Dataset) -> np.ndarray | None:
        """The frequencies, scaled to average 1 over the rows in use of the whole source."""
        return None if block.weights is None else block.weights / self.mean_weight

    def keeps_sparse(self, block: Dataset) -> bool:
        """Whether the block is still mostly zeros in these coordinates."""
        if not block.design.is_sparse or self.basis is not None or self.frame.origin[:-1].any():
            return False
        return 5 * block.design.matrix.nnz < block.n_rows * (1 + block.n_features)

    def sweep(
        self, block: Dataset, coef: np.ndarray, loss: Loss | None, damping: float | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The residuals, the kernel's sums and, unless `damping` is None, its Gram matrix."""
        residuals = np.empty(block.n_rows)
        arguments = self.weights(block), coef, loss, damping or 0.0, residuals
        width = 2 * len(coef) + 1
        return residuals, *self._run("sweep", block, arguments, width, damping is not None)

    def residuals(self, block: Dataset, coef: np.ndarray) -> np.ndarray:
        return self.sweep(block, coef, None, None)[0]

    def multiply(
        self, block: Dataset, v: np.ndarray, c: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Z'v, and the Gram matrix under c if that is given. Both count the frequencies."""
        vectors = [v, v if c is None else c]
        if (weights := self.weights(block)) is not None:
            vectors = [weights * vector for vector in vectors]
        return self._run("multiply", block, vectors, 1 + block.n_features, c is not None)

    def _run(
        self, kernel: str, block: Dataset, arguments: Any, width: int, with_gram: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        n, q = block.n_rows, 1 + block.n_features
        view = block.view(self.frame.origin, self.frame.scale)
        order = with_gram * (q if self.basis is None else self.basis.shape[1])
        # The stripes' Gram matrices together stay far smaller than X.
        n_stripes = min(count_stripes(n * (q + 16), 2**15), count_stripes(n + 32 * q, 16 * q))
        stored_only = self.keeps_sparse(block)
        sums = np.zeros((n_stripes, width))
        grams = np.zeros((n_stripes, order, order)) if with_gram else None
        per_row = 6 * view.matrix.nnz / n if stored_only else q
        n_rounds = int(n * per_row * (100 + with_gram * per_row) / _WORK_PER_ROUND) + 1
        with _kernels.parallel() as n_threads:
            getattr(_kernels.irls, kernel)(
                view, stored_only, self.basis, *arguments, sums, grams, n_rounds,
                min(n_threads, n_stripes),
            )  # fmt: skip
        return sums.sum(axis=0), np.empty(0) if grams is None else self._complete(grams.sum(axis=0))

    def _complete(self, lower: np.ndarray) -> np.ndarray:
        if self.basis is None and len(self.free) < len(lower):
            lower = lower[self.free][:, self.free]
        gram = lower + lower.T
        gram.flat[:: len(gram) + 1] /= 2
        return gram

    def restrict(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in `coef`, or rows of Z, in the coordinates of the Gram matrices."""
        return gradient[..., self.free] if self.basis is None else gradient @ self.basis

    def expand(self, step: np.ndarray) -> np.ndarray:
        """A step in those coordinates, or a column for each of several, as a step in `coef`."""
        if self.basis is not None:
            return self.basis @ step
        full = np.zeros((len(self.frame.scale), *step.shape[1:]))
        full[self.free] = step
        return full


class Point(NamedTuple):
    """The means over the rows at some coefficients, with the loss rescaled to r²/2 near zero."""

    coef: np.ndarray
    value: float
    score: np.ndarray
    """The mean of z·ψ(r), which is minus the gradient."""
    drift: np.ndarray
    """The derivative of `score` in log(sigma)."""
    gram: np.ndarray
    """The damped Hessian; empty unless it was asked for."""
    spread: Spread


@dataclass(frozen=True, eq=False)
class Problem:
    data: RowSource
    reader: Reader
    max_iter: int
    on_pass: Callable[[], object]

    @property
    def frame(self) -> Frame:
        return self.reader.frame

    @property
    def rank(self) -> int:
        return len(self.reader.free)

    @property
    def fit_intercept(self) -> bool:
        return bool(self.reader.free[:1].tolist() == [0])

    @cached_property
    def is_small(self) -> bool:
        """Whether a Gram matrix costs less than the call that makes it."""
        return self.data.n_rows * self.rank**2 < 5e5

    @cached_property
    def centred(self) -> Design:
        """X − origin, for rows in memory."""
        data: Any = self.data
        return data.design.centred(self.frame.origin[:-1])

    def mean(self, function: Callable[..., tuple], *args: Any) -> list[Any]:
        """The means over the rows of the sums that ``function(block, reader, *args)`` returns."""
        sums = self.data.reduce(function, self.reader, *args)
        return [total / self.data.n_used for total in sums]

    def evaluate(self, coef: np.ndarray, loss: Loss, damping: float | None, focus: float) -> Point:
        """One pass. `focus` is a guess at the median of |r|."""
        self.on_pass()
        sums, gram, spread = self.data.reduce(
            _evaluate, self.reader, coef, loss, damping, self._focus(focus)
        )
        q, n = len(coef), self.data.n_used
        value, sums = sums[-1] / n / loss.derivative_scale, sums / n
        return Point(coef, value, sums[:q], sums[q:-1], gram / n, spread)

    def spread(self, coef: np.ndarray, focus: float) -> Spread:
        return self.data.reduce(_spread, self.reader, coef, self._focus(focus))

    def _focus(self, focus: float) -> float | None:
        return None if isinstance(self.data, Dataset) else max(focus, 1e-100)

    def on(self, data: RowSource) -> "Problem":
        """The same model of other rows."""
        reader = replace(self.reader, mean_weight=data.weight / data.n_used)
        return replace(self, data=data, reader=reader)

    def select(self, columns: np.ndarray) -> "Problem":
        """The problem of some columns of rows in memory, which are copied."""
        data: Any = self.data
        narrow = Dataset(Design(data.design.by_columns[:, columns]), data.y, data.weights)
        free = np.arange(1 - self.fit_intercept, 1 + len(columns))
        reader = Reader(self.frame.select(columns), self.reader.mean_weight, free)
        return replace(self, data=narrow, reader=reader)


def _evaluate(
    block: Dataset,
    reader: Reader,
    coef: np.ndarray,
    loss: Loss,
    damping: float | None,
    focus: float | None,
) -> tuple[np.ndarray, np.ndarray, Spread]:
    residuals, sums, gram = reader.sweep(block, coef, loss, damping)
    if not np.isfinite(sums).all():
        block.design.require_finite()
        raise ValueError("X holds values too large for float64 sums")
    return sums, gram, Spread.of(residuals, reader.weights(block), focus)


def _spread(block: Dataset, reader: Reader, coef: np.ndarray, focus: float | None) -> Spread:
    return Spread.of(reader.residuals(block, coef), reader.weights(block), focus)
