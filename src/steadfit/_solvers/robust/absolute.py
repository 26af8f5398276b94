"""The absolute loss, solved exactly.

Near the optimum most residuals keep their sign, and then add a linear term to the objective. So
only the rows close to an approximate fit go to the linear program, beside one row for each block
that sums up the others. If none of those changes sign, the solution is that of the whole problem
(Portnoy and Koenker).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steadfit._data.dataset import Dataset
from steadfit._data.inputs import Matrix
from steadfit._solvers.robust.descent import Estimate
from steadfit._solvers.robust.interior import ROWS_AT_A_TIME, Program, Solution, solve_program
from steadfit._solvers.robust.joint import MedianRule, exact_floor, fit_jointly
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.steps import Penalty
from steadfit.losses import Absolute

_SMOOTHING = 0.3  # the sigma, in scales, of the Huber loss that gives the approximate fit
_GROSS = 1e4  # in half-widths of the band; larger residuals would swamp the program's precision
_MAX_GAP = 1e-9
_ALWAYS_DENSE = 100  # columns


class _Band(NamedTuple):
    """The rows within `half_width` of the fit `anchor`, and those that any of `trials` crossed."""

    anchor: np.ndarray
    half_width: float
    noise: float
    trials: tuple[np.ndarray, ...] = ()

    def holds(self, block: Dataset, reader: Reader, residuals: np.ndarray) -> np.ndarray:
        inside = abs(residuals) <= self.half_width
        for trial in self.trials:
            inside |= np.sign(residuals) * reader.residuals(block, trial) < -self.noise
        return inside if block.weights is None else inside & (block.weights > 0)


def fit_absolute(problem: Problem, penalty: Penalty, start: Estimate) -> Estimate:
    """Minimise mean|r| + penalty."""
    band, n_steps = _first_band(problem, penalty, start), 0
    while True:
        problem.on_pass()
        finish = partial(_solve_band, problem.reader, band, penalty.times(problem.data.n_used))
        solution, n_inside, is_slack = problem.data.gather(finish, _split, problem.reader, band)
        coef, n_steps = band.anchor + problem.reader.expand(solution.b), n_steps + solution.n_steps
        wider = band._replace(trials=(*band.trials, coef))
        n_crossed = problem.data.reduce(_count, problem.reader, wider) - n_inside
        if n_crossed == 0 and is_slack:
            break
        if n_crossed == 0 or n_crossed > n_inside:
            wider = band._replace(half_width=3 * band.half_width)
        band = wider
    spread = problem.spread(coef, band.half_width)
    score = None
    if isinstance(problem.data, Dataset) and penalty:
        residuals = problem.reader.residuals(problem.data, band.anchor)
        score = np.sign(residuals)
        score[band.holds(problem.data, problem.reader, residuals)] = solution.multipliers[:n_inside]
    converged = solution.gap <= _MAX_GAP
    return Estimate(coef, 0.0, Absolute(), penalty, spread, solution.gap, converged, n_steps, score)


def _first_band(problem: Problem, penalty: Penalty, start: Estimate) -> _Band:
    n, coef, scale = problem.data.n_used, start.coef, start.spread.median_scale
    share = (2.5 * np.sqrt(n * problem.rank) + 5 * problem.rank + 500) / n
    if share > 0.5:
        half_width = _GROSS * max(scale, 1e-2)
    else:
        rule = MedianRule("huber", _SMOOTHING, penalty, as_absolute=True)
        tol = 0.1 * np.sqrt(problem.rank / n)
        smooth = fit_jointly(problem, rule, start._replace(scale=scale), tol, 1.0)
        coef, half_width = smooth.coef, smooth.spread.quantile(share)
    noise = exact_floor(problem, coef)
    return _Band(coef, max(half_width, 16 * noise), noise)


def _count(block: Dataset, reader: Reader, band: _Band) -> int:
    return int(band.holds(block, reader, reader.residuals(block, band.anchor)).sum())


def _split(block: Dataset, reader: Reader, band: _Band) -> tuple[list[np.ndarray], ...]:
    """z, r and w of the band's rows, and last of the others' mean, signed to make r positive."""
    residuals, weights = reader.residuals(block, band.anchor), reader.weights(block)
    inside = np.flatnonzero(band.holds(block, reader, residuals))
    y, w = np.zeros((2, len(inside) + 1))
    y[:-1], w[:-1] = residuals[inside], 1 if weights is None else weights[inside]
    residuals[inside] = 0
    signs = np.sign(residuals)
    pull = reader.restrict(reader.multiply(block, signs)[0])
    heights = np.minimum(np.abs(residuals, out=residuals), _GROSS * band.half_width, out=residuals)
    shares = np.abs(signs, out=signs) if weights is None else weights * (signs != 0)
    w[-1], y[-1] = shares.sum(), shares @ heights
    del residuals, signs, heights, shares

    y[-1] /= w[-1] or 1
    return [_stack(block, reader, inside, pull / (w[-1] or 1))], [y], [w]


def _stack(block: Dataset, reader: Reader, rows: np.ndarray, last: np.ndarray) -> Matrix:
    """These rows of Z, and one more."""
    if reader.keeps_sparse(block) and len(last) > _ALWAYS_DENSE:
        scaled = block.design.by_rows[rows] @ sp.diags_array(1 / reader.frame.scale[:-1])
        table = sp.hstack([sp.csr_array(np.ones((len(rows), 1))), scaled], format="csr")
        return sp.vstack([table[:, reader.free], sp.csr_array(last[None])], format="csr")
    z = np.empty((len(rows) + 1, len(last)))
    for start in range(0, len(rows), ROWS_AT_A_TIME):
        some = rows[start : start + ROWS_AT_A_TIME]
        z[start : start + len(some)] = reader.restrict(reader.frame.table(block.take(some))[0])
    z[-1] = last
    return z


def _join(pieces: list[Matrix]) -> Matrix:
    if len(pieces) == 1:
        return pieces[0]
    if any(map(sp.issparse, pieces)):
        return sp.vstack(list(map(sp.csr_array, pieces)), format="csr")
    return np.concatenate(pieces)


def _solve_band(
    reader: Reader, band: _Band, penalty: Penalty, parts: tuple[list[np.ndarray], ...]
) -> tuple[Solution, int, bool]:
    """The solution, the number of rows in the band, and whether the means stayed positive."""
    z, y, w = map(_join, parts)
    means = np.cumsum([len(piece) for piece in parts[1]]) - 1
    is_slope = 1.0 * (reader.free > 0)
    l1, l2 = penalty.l1 * is_slope, penalty.l2 * is_slope
    solution = solve_program(Program(z, y, w, l1, l2, band.anchor[reader.free]), band.noise / 16)
    is_slack = (y[means] - z[means] @ solution.b >= 1e-6 * y[means]).all()
    return solution, len(y) - len(means), bool(is_slack)
