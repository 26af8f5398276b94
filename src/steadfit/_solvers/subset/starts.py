"""Good subsets found quickly, by forward selection and swaps. They give the search its bounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import monotonic

import numpy as np
from scipy import linalg

from steadfit._solvers.subset.layout import Layout
from steadfit._solvers.subset.problem import TIE, Problem

Offer = Callable[[np.ndarray], float]
"""Records a subset if it is good enough, and returns its RSS."""


def forward_selection(problem: Problem, layout: Layout) -> Iterator[tuple[np.ndarray, float]]:
    """Yield a growing subset and its RSS, adding the unit that gains most for each column."""
    columns, residual = problem.columns[:-1], problem.columns[-1]
    basis = np.zeros((problem.rank + 1, columns.shape[1]))
    rank = 0
    squares, products = np.ones(len(columns)), columns @ residual
    taken = np.zeros(len(layout.units), dtype=bool)
    chosen, added = layout.kept[:0], layout.kept
    while True:
        for column in added:
            basis[rank] = direction = problem.new_direction(basis[:rank], column)
            rank += bool(direction.any())
            overlaps, step = columns @ direction, direction @ residual
            residual = residual - step * direction
            squares -= overlaps**2
            products -= step * overlaps
        chosen = np.concatenate([chosen, added])
        yield chosen, float(residual @ residual)
        if taken.all():
            return
        gains = layout.unit_means(products**2 / np.maximum(squares, 1e-14))
        best = np.argmax(np.where(taken, -1, gains))
        taken[best] = True
        added = layout.units[best]


@dataclass(frozen=True, eq=False)
class Moves:
    """What one change does to a subset of independent columns."""

    rss: float
    gains: np.ndarray  # [column]: the fall in RSS from adding it
    costs: np.ndarray  # [column]: the rise from dropping it
    swapped: np.ndarray  # [member, column]: the RSS with one in place of the other, or infinity


def evaluate_moves(problem: Problem, layout: Layout, chosen: np.ndarray) -> Moves | None:
    """All single moves from one factorisation, or None if the subset is empty or singular."""
    if not 0 < len(chosen) <= problem.rank:
        return None
    q, r = linalg.qr(problem.columns[chosen].T, mode="economic", check_finite=False)
    if abs(r.diagonal()).min() <= problem.tolerance:
        return None
    inside = problem.columns @ q
    outside = problem.columns - inside @ q.T
    inverse = linalg.lapack.dtrtri(r)[0]
    # Row i: every column's component along the direction that only member i provides.
    along = (inverse / np.linalg.norm(inverse, axis=1, keepdims=True)) @ inside.T
    squares, products = np.einsum("ij,ij->i", outside, outside), outside @ outside[-1]
    costs = np.zeros(len(squares))
    costs[chosen] = along[:, -1] ** 2

    def gain(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return products**2 / np.where(squares > problem.tolerance**2, squares, np.inf)

    regained = gain(products + along * along[:, -1:], squares + along**2)
    swapped = (squares[-1] + along[:, -1:] ** 2 - regained)[:, :-1]
    tied_up = layout.unit_length != 1
    swapped[tied_up[chosen]] = swapped[:, tied_up] = swapped[:, chosen] = np.inf
    return Moves(squares[-1], gain(products, squares), costs, swapped)


def neighbours(problem: Problem, layout: Layout, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """The best swap of two columns; the best unit added, the cheapest dropped, and both."""
    moves = evaluate_moves(problem, layout, chosen)
    if moves is None or not layout.units:
        return
    member, column = np.unravel_index(np.argmin(moves.swapped), moves.swapped.shape)
    if moves.swapped[member, column] < moves.rss:
        yield np.append(np.delete(chosen, member), column)
    units = layout.unit_of[chosen]
    taken = np.zeros(len(layout.units), dtype=bool)
    taken[units[units >= 0]] = True
    cheapest = np.argmin(np.where(taken, layout.unit_means(moves.costs), np.inf))
    smaller = chosen[units != cheapest]
    yield smaller
    if not taken.all():
        best = np.argmax(np.where(taken, -1, layout.unit_means(moves.gains)))
        yield np.concatenate([chosen, layout.units[best]])
        if len(layout.units[best]) > 1:
            yield np.concatenate([smaller, layout.units[best]])


def improve_by_swaps(
    problem: Problem,
    layout: Layout,
    best: dict[int, tuple[np.ndarray, float]],
    offer: Offer,
    sizes: range,
    deadline: float,
) -> None:
    """Move between the best subsets of these sizes, smallest first, until none improves."""
    waiting = set(best).intersection(sizes)
    while waiting and monotonic() < deadline:
        size = min(waiting)
        waiting.remove(size)
        for subset in neighbours(problem, layout, best[size][0]):
            rss, known = offer(subset), best.get(len(subset), (subset, np.inf))[1]
            if len(subset) in sizes and max(rss, problem.exact) < known * (1 - 2 * TIE):
                best[len(subset)] = subset, rss
                waiting.add(len(subset))


def earliest_tie(problem: Problem, layout: Layout, chosen: np.ndarray, offer: Offer) -> np.ndarray:
    """Swap in earlier columns for later ones, for as long as the RSS stays the same."""
    equal = max(offer(chosen) * (1 + 2 * TIE), problem.exact)
    while (moves := evaluate_moves(problem, layout, chosen)) is not None:
        # The formula for a swap cancels, so it only nominates; `offer` decides.
        near = moves.swapped <= equal + 1e-9 * (equal + moves.costs[chosen, None])
        near &= np.arange(near.shape[1]) < chosen[:, None]
        for column, member in np.argwhere(near.T[:, ::-1]):
            swapped = np.sort(np.append(np.delete(chosen, -1 - member), column))
            if offer(swapped) <= equal:
                chosen = swapped
                break
        else:
            break
    return chosen
