"""The absolute loss, solved exactly.

Near the optimum most residuals keep their sign, and then add a linear term to the objective. So
only the rows close to an approximate fit go to the linear program, beside one row that sums up
all the others. If none of those changes sign, the solution is that of the whole problem
(Portnoy and Koenker).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.descent import Estimate
from steadfit._solvers.robust.interior import Program, Solution, solve_program
from steadfit._solvers.robust.joint import MedianRule, exact_floor, fit_jointly
from steadfit._solvers.robust.problem import Problem, Reader
from steadfit._solvers.robust.steps import Penalty
from steadfit.losses import Absolute

_SMOOTHING = 0.3  # the sigma, in scales, of the Huber loss that gives the approximate fit
_GROSS = 1e4  # in half-widths of the band; larger residuals would swamp the program's precision
_MAX_GAP = 1e-9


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


def fit_absolute(problem: Problem, penalty: Penalty, coef: np.ndarray) -> Estimate:
    """Minimise mean|r| + penalty, from any `coef`."""
    band, n_steps = _first_band(problem, penalty, coef), 0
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


def _first_band(problem: Problem, penalty: Penalty, coef: np.ndarray) -> _Band:
    n, spread = problem.data.n_used, problem.spread(coef, 1.0)
    share = (2.5 * np.sqrt(n * problem.rank) + 5 * problem.rank + 500) / n
    if share > 0.5:
        half_width = _GROSS * max(spread.median_scale, 1e-2)
    else:
        rule = MedianRule("huber", _SMOOTHING, penalty, as_absolute=True)
        tol = 0.1 * np.sqrt(problem.rank / n)
        smooth = fit_jointly(problem, rule, coef, spread.median_scale, tol, 1.0)
        coef, half_width = smooth.coef, smooth.spread.quantile(share)
    noise = exact_floor(problem, coef)
    return _Band(coef, max(half_width, 16 * noise), noise)


def _count(block: Dataset, reader: Reader, band: _Band) -> int:
    return np.count_nonzero(band.holds(block, reader, reader.residuals(block, band.anchor)))


def _split(block: Dataset, reader: Reader, band: _Band) -> tuple[list[np.ndarray], np.ndarray]:
    """The band's rows [z, r, w], and the sum of the others with the sign that makes r positive."""
    residuals, weights = reader.residuals(block, band.anchor), reader.weights(block)
    weights = np.ones(block.n_rows) if weights is None else weights
    inside = np.flatnonzero(band.holds(block, reader, residuals))
    z = reader.restrict(reader.frame.table(block.take(inside))[0])
    rows = np.column_stack([z, residuals[inside], weights[inside]])
    residuals[inside] = 0
    signs = np.sign(residuals)
    heights = np.minimum(abs(residuals), _GROSS * band.half_width, out=residuals)
    pull = reader.restrict(reader.multiply(block, signs)[0])
    return [rows], np.append(pull, [weights @ heights, weights @ abs(signs)])


def _solve_band(
    reader: Reader, band: _Band, penalty: Penalty, parts: tuple[list[np.ndarray], np.ndarray]
) -> tuple[Solution, int, bool]:
    """The solution, the number of rows in the band, and whether the sum stayed positive."""
    pieces, rest = parts
    n_inside = sum(map(len, pieces))
    if rest[-1] > 0:
        pieces = [*pieces, np.append(rest[:-1] / rest[-1], rest[-1])]
    table = np.vstack(pieces)
    is_slope = 1.0 * (reader.free > 0)
    z, (y, w) = np.ascontiguousarray(table[:, :-2]), table[:, -2:].T.copy()
    l1, l2 = penalty.l1 * is_slope, penalty.l2 * is_slope
    solution = solve_program(Program(z, y, w, l1, l2, band.anchor[reader.free]), band.noise / 16)
    return solution, n_inside, rest[-1] == 0 or y[-1] - z[-1] @ solution.b > 1e-6 * y[-1]
