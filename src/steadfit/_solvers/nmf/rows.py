"""W for given components: each row solved on its own, from starts that no other row affects."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit._solvers.nmf.noise import SIGMAS, SQUARED, Noise, residual_noise
from steadfit._solvers.nmf.updates import SWEEPS, Half, row_dots

# A row is done when a step changes its objective by this share; a row that is still moving after
# many Newton steps lies in a flat valley, and is held to the looser one.
TOLERANCE, FLAT_TOLERANCE, MANY_STEPS = 1e-11, 1e-7, 30
ROUGH_STEPS = 8
SHARED_STEPS = 30
NEWTON_STEPS = 300


@dataclass(frozen=True)
class Rows:
    W: np.ndarray
    n_unconverged: int = 0


def least_squares_rows(half: Half) -> Rows:
    """Exact non-negative least squares."""
    start = np.zeros((half.matrix.shape[0], half.other.shape[1]))
    if not half.matrix.is_complete:
        return Rows(half.row_steps(start, "gram", np.ones(len(start)), exact=True)[0])
    return Rows(half.minimise(half.matrix @ half.basis, start, 4 * SWEEPS, exact=True))


def norm_rows(half: Half, corner: float) -> Rows:
    """Each row's residual norm plus the penalty, by reweighted least squares."""
    W = least_squares_rows(replace(half, row_weights=np.full(half.matrix.shape[0], 1 / corner))).W
    moving = np.zeros(len(W), bool)
    for _ in range(NEWTON_STEPS if half.penalty.l1 or half.penalty.l2 else 0):
        weights = 1 / np.maximum(np.sqrt(half.losses(W)), corner)
        previous, W = W, least_squares_rows(replace(half, row_weights=weights)).W
        moving = ~_is_still(W, previous)
        if not moving.any():
            break
    return Rows(W, int(moving.sum()))


def divergence_rows(half: Half) -> Rows:
    """Multiplicative updates from equal scores, finished by Newton's method."""
    sums = half.matrix @ np.ones((len(half.other), 1))
    W = np.repeat(sums / (half.other.sum() or 1.0), half.other.shape[1], axis=1)
    for _ in range(2 * ROUGH_STEPS):
        W = half.multiply(W, False)[0]
    return _converge(half, W, 0)


def robust_rows(half: Half, guide: Noise, typical: np.ndarray, widest: float) -> Rows:
    """The loss may have several minima, so two starts are tried.

    One goes from the typical row of the fit, as the inliers of the mixture `guide` narrow from the
    scale `widest`; it resists the most outliers. The other goes through Huber's convex loss, and
    reaches rows that are unlike the typical one.
    """
    guided = replace(half, noise=guide)
    usual = np.tile(typical, (half.matrix.shape[0], 1))
    W = usual
    for scale in _narrowing(widest, guide):
        W = _Search(replace(half, noise=guide.widened(scale / guide.scale)), W).rough(3).W
    start = _better(_huber(half, widest), usual, _rough_least_squares(half))
    return _converge(half, _better(guided, W, _convex_path(guided, start, widest)), SHARED_STEPS)


def repair(half: Half, factor: np.ndarray, widest: float) -> None:
    """Fit the worst rows afresh, in place, where that helps; `half` has a mixture for its noise.

    A row that starts far from its data takes the data for outliers, and no step will move it.
    """
    losses = half.losses(factor)
    rows = np.flatnonzero(losses > max(np.quantile(losses, 0.75), 1.2 * np.median(losses)))
    if len(rows):
        half = replace(half, matrix=half.matrix.take(rows))
        factor[rows] = _better(half, factor[rows], _convex_path(half, factor[rows], widest))


def _narrowing(widest: float, guide: Noise) -> np.ndarray:
    ratio = max(widest / guide.scale, 1)
    return guide.scale * np.geomspace(ratio, 1, 1 + int(np.ceil(np.log(ratio) / np.log(2.5))))


def _huber(half: Half, scale: float) -> Half:
    return replace(half, noise=residual_noise("huber", SIGMAS["huber"] * scale))


def _convex_path(guided: Half, W: np.ndarray, widest: float) -> np.ndarray:
    for scale in _narrowing(widest, guided.noise):
        W = _Search(_huber(guided, scale), W).rough(3).W
    return _Search(guided, W).rough(2).W


def _better(half: Half, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    one, two = (_objective(half, W, half.losses(W)) for W in (first, second))
    return np.where((two < one)[:, None], second, first)


def _rough_least_squares(half: Half) -> np.ndarray:
    half = replace(half, noise=SQUARED)
    start = np.zeros((half.matrix.shape[0], half.other.shape[1]))
    W = half.minimise(half.matrix @ half.other, start, 4 * SWEEPS)
    return W if half.matrix.is_complete else _Search(half, W).rough(ROUGH_STEPS).W


def _objective(half: Half, W: np.ndarray, losses: np.ndarray) -> np.ndarray:
    return losses / half.noise.value_scale + half.penalty.of_rows(W)


def _is_still(W: np.ndarray, previous: np.ndarray) -> np.ndarray:
    change = W - previous
    return row_dots(change, change) <= 1e-18 * row_dots(W, W)


class _Search:
    """Steps that are kept in the rows where they lower the objective.

    A row's curvature is taken as its `stiffness` times a Gram matrix, and a failed step raises it.
    """

    def __init__(self, half: Half, W: np.ndarray) -> None:
        self.half, self.W, self.tolerance = half, W, TOLERANCE
        self.stiffness = np.ones(len(W))
        self.slopes = self.values = np.empty(0)

    def rough(self, n_steps: int) -> "_Search":
        for _ in range(n_steps):
            self.shared_step(exact=False)
        return self

    def shared_step(self, exact: bool) -> np.ndarray:
        """With the Gram matrix of the components, and Barzilai and Borwein's stiffness."""
        half = self.half
        if len(self.slopes) == 0:
            self.slopes, self.values = self._evaluate(self.W)
        targets = self.slopes / self.stiffness[:, None] + self.W @ half.gram
        trial = half.minimise(targets, self.W, SWEEPS, exact=exact, stiffness=self.stiffness)
        slopes, values = self._evaluate(trial)
        step = trial - self.W
        length = row_dots(step @ half.gram, step)
        secant = row_dots(step, self.slopes - slopes) / np.where(length > 0, length, np.inf)
        np.copyto(self.slopes, slopes, where=(values <= self.values)[:, None])
        return self._judge(trial, values, np.clip(secant, self.stiffness / 8, 1))

    def newton_step(self) -> np.ndarray:
        half = self.half
        trial, losses = half.row_steps(self.W, "newton", self.stiffness, exact=True)
        self.values = _objective(half, self.W, losses)
        values = _objective(half, trial, half.losses(trial))
        return self._judge(trial, values, np.maximum(self.stiffness / 4, 1))

    def keep(self, rows: np.ndarray) -> None:
        self.half = replace(self.half, matrix=self.half.matrix.take(rows))
        self.W, self.stiffness, self.values = self.W[rows], self.stiffness[rows], self.values[rows]
        self.slopes = self.slopes[rows] if len(self.slopes) else self.slopes

    def _evaluate(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        half = self.half
        slopes, _, losses = half.matrix.accumulate(half.noise, "gradient", W, half.other)
        return slopes, _objective(half, W, losses)

    def _judge(self, trial: np.ndarray, values: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
        """Keep the better rows of `trial`, and return which rows have converged."""
        better = values <= self.values
        done = _is_still(trial, self.W) | (
            np.abs(values - self.values) <= self.tolerance * self.values
        )
        self.W = np.where(better[:, None], trial, self.W)
        self.values = np.where(better, values, self.values)
        self.stiffness = np.where(better, stiffness, 4 * self.stiffness)
        return done


def _converge(half: Half, W: np.ndarray, n_shared: int) -> Rows:
    """Cheap steps on the shared Gram matrix, then Newton steps for the rows that need them."""
    search = _Search(half, W.copy()).rough(ROUGH_STEPS if n_shared else 0)
    rows, active = np.arange(len(W)), np.ones(len(W), bool)
    for step in range(n_shared + NEWTON_STEPS):
        if step == n_shared:
            search.stiffness[:] = 1
        elif step == n_shared + MANY_STEPS:
            search.tolerance = FLAT_TOLERANCE
        done = search.shared_step(exact=True) if step < n_shared else search.newton_step()
        W[rows[active]] = search.W[active]
        active &= ~done
        if not active.any():
            break
        # Dropping rows copies the rest of them, so it waits until they are few.
        if np.count_nonzero(active) <= len(active) // 4:
            search.keep(np.flatnonzero(active))
            rows, active = rows[active], active[active]
    return Rows(W, int(active.sum()))
