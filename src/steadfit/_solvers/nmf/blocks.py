"""The squared loss on a Dask array. W stays in blocks beside the rows of X that it belongs to."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from steadfit import _kernels
from steadfit._data.blocks import Call, add_up, compute
from steadfit._data.inputs import check_matrix
from steadfit._solvers.nmf import starts
from steadfit._solvers.nmf.fit import Fit
from steadfit._solvers.nmf.iteration import descend
from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.model import Model, Settings, Units
from steadfit._solvers.nmf.noise import SQUARED
from steadfit._solvers.nmf.objective import EXACT, Point, Step, extrapolate
from steadfit._solvers.nmf.updates import Half, Penalty, multiply, sweep


@dataclass(frozen=True)
class RowBlocks:
    """The blocks of X that hold rows, whose values have been checked."""

    blocks: list[Delayed]
    first_rows: list[int]
    shape: tuple[int, int]
    unit: float

    def map(self, function: Callable[..., Any], each: list[Any], *args: Any) -> list[Delayed]:
        """function(matrix, item, *args) for every block, with its item of `each`."""
        call = Call(function, args).delayed()
        pairs = zip(self.blocks, each, strict=True)
        return [dask.delayed(_run)(call, X, self.unit, item) for X, item in pairs]

    def reduce(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of function(matrix, *args) over the blocks."""
        return compute(add_up(self.map(_apply, [function] * len(self.blocks), *args)))


def _run(call: Call, X: Any, unit: float, item: Any) -> Any:
    # The item may have come from another worker, misaligned.
    return call.function(Matrix.of(check_matrix(X), unit), deepcopy(item), *call.args)


def _apply(matrix: Matrix, function: Callable[..., Any], *args: Any) -> Any:
    return function(matrix, *args)


class Scores(NamedTuple):
    """Each block's W and the plain iterate behind it, and sums over the blocks."""

    blocks: list[Delayed]
    totals: Any

    @classmethod
    def keep(cls, results: list[Any]) -> "Scores":
        """Run one pass, whose tasks each return a part of both fields."""
        with _kernels.parallel():
            *blocks, total = dask.persist(*(r[0] for r in results), add_up([r[1] for r in results]))
        return cls(blocks, compute(total))


def _value(matrix: Matrix, pair: Any, H: np.ndarray, penalty: Penalty) -> float:
    losses = Half(matrix, SQUARED, H, penalty).losses(pair[0])
    return float(np.sum(losses / 2 + penalty.of_rows(pair[0])))


def _step(
    matrix: Matrix, pair: Any, H: np.ndarray, penalty: Penalty, step: Step, multiplies: bool
) -> tuple[Any, Any]:
    """The block's next W; its share of the objective before, and of what the update of H needs."""
    half = Half(matrix, SQUARED, H, penalty)
    plain, loss = (
        half.multiply(pair[0], True) if multiplies else half.descend(pair[0], True, step.exact)
    )
    W = extrapolate(plain, pair[1], step.momentum, multiplies)
    lead = W if step.eager else plain
    return (W, plain), (loss / 2 + np.sum(penalty.of_rows(pair[0])), matrix.T @ lead, lead.T @ lead)


@dataclass(frozen=True)
class _Objective:
    """`Objective` for the squared loss, with one pass over the blocks in each iteration."""

    data: RowBlocks
    resolution: float
    penalties: tuple[Penalty, ...]
    multiplicative: bool
    reported_scale = 2.0
    inlier_share = np.inf

    def value(self, W: Scores, H: np.ndarray) -> float:
        on_W, on_H = self.penalties
        return compute(add_up(self.data.map(_value, W.blocks, H, on_W))) + np.sum(on_H.of_rows(H))

    def advance(self, point: Point, step: Step) -> tuple[float, Point]:
        (on_W, on_H), H, ones = self.penalties, point.H, np.ones(len(point.H))
        W = Scores.keep(self.data.map(_step, point.W.blocks, H, on_W, step, self.multiplicative))
        value, product, gram = W.totals
        if self.multiplicative:
            plain = multiply(product.copy(), H @ gram, H, ones, on_H)
        else:
            plain = sweep(product.copy(), gram, H, ones, on_H, exact=step.exact)
        following = extrapolate(plain, point.plain_H, step.momentum, self.multiplicative)
        return value + np.sum(on_H.of_rows(H)), Point(W, following, W, plain)


def _totals(matrix: Matrix) -> tuple[float, float]:
    return matrix.row_squares.sum(), matrix.mean * matrix.total_weight


def _singular_scores(matrix: Matrix, _: int, directions: np.ndarray, levels: Any) -> Any:
    W = starts.lifted(np.maximum(matrix @ directions, 0), 1.0, levels)
    return (W, W), W.sum(axis=0)


def _random_scores(matrix: Matrix, first_row: int, seed: int, size: float, rank: int) -> Any:
    W = size * starts.random_rows(seed, first_row, matrix.shape[0], rank)
    return (W, W), W.sum(axis=0)


def _start(
    data: RowBlocks, settings: Settings, mean: float, again: bool, rng: np.random.Generator
) -> tuple[Scores, np.ndarray]:
    rank, (n_rows, n_columns) = settings.rank, data.shape
    if settings.init == "random" or again or rank > min(data.shape):
        size, seed = starts.random_size(mean, rank), int(rng.integers(2**63))
        W = Scores.keep(data.map(_random_scores, data.first_rows, seed, size, rank))
        return W, size * rng.random((n_columns, rank))
    directions, H = starts.singular_start(data.reduce, n_columns, rank, rng)
    W = Scores.keep(data.map(_singular_scores, data.first_rows, directions, np.zeros(rank)))
    if share := starts.lift(settings.init, settings.multiplies):
        levels = share * W.totals / n_rows
        W = Scores.keep(data.map(_singular_scores, data.first_rows, directions, levels))
        H = starts.lifted(H, share, H.mean(axis=0))
    return W, H


def fit_blocks(
    data: RowBlocks, settings: Settings, rng: np.random.Generator, tick: Callable[[], object]
) -> Fit:
    units = Units(settings.loss, settings.beta, data.unit)
    squares, total = data.reduce(_totals)
    penalties = tuple(map(units.convert, settings.penalties))
    objective = _Objective(data, EXACT * squares, penalties, settings.multiplicative)
    runs = (
        descend(
            objective,
            Point.at(*_start(data, settings, total / data.shape[0] / data.shape[1], run > 0, rng)),
            max_iter=settings.max_iter,
            tol=settings.tol,
            accelerated=not settings.multiplicative,
            tick=tick,
        )
        for run in range(settings.n_init)
    )
    best = min(runs, key=lambda run: run.curve[-1])
    model = Model(settings.loss, settings.beta, data.unit, *settings.penalties[0][:2])
    H = best.H / starts.relative_lengths(best.H) if settings.is_scale_free else best.H
    return Fit(None, H, model, units.restore(best.curve), best.decrease)


def _squared_error(matrix: Matrix, model: Model, H: np.ndarray) -> float:
    return (model.error(matrix, model.solve(matrix, H).W, H) / model.unit) ** 2


def error_of_blocks(data: RowBlocks, model: Model, H: np.ndarray) -> float:
    """The norm of the residual, with W solved exactly."""
    return float(np.sqrt(data.reduce(_squared_error, model, H))) * model.unit
