"""The driver of the branch and bound: starting subsets, rounds of work, the deadline, the gap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._solvers.subset.layout import Layout
from steadfit._solvers.subset.problem import TIE, Problem
from steadfit._solvers.subset.starts import earliest_tie, forward_selection, improve_by_swaps

_FREE, _INSIDE, _OUTSIDE = 0, 1, 2

# Work is counted in matrix entries touched, of which a core does about five a nanosecond.
_QUICK_WORK = 1.5e8  # a search that ends within this is cheaper than finding starting subsets
_QUICK_COLUMNS = 100
_WALK_WORK = (1e6, 1e7)  # below one node, at first and at most
_ROUND_WORK = 1.5e9  # between looks at the clock and at Ctrl-C
_MAX_BATCH = 128
_FEW_SUBSETS = 1e8  # sizes with no more subsets than this are settled first
_NEARBY = 4  # swaps also visit sizes this far from those sought


@dataclass(frozen=True, eq=False)
class Goal:
    """The `n_best` subsets of each of the `sizes`.

    With a `discount`, only the `n_best` of any size with the least rss / discount[size].
    """

    sizes: np.ndarray
    n_best: int = 1
    discount: np.ndarray | None = None


class Found(NamedTuple):
    columns: np.ndarray
    rss: float
    gap: float  # the fraction by which an unvisited subset's RSS might beat what is sought


class Outcome(NamedTuple):
    found: list[Found]  # by size, then by RSS
    gap: float  # the largest of any size sought


class OpenNodes(NamedTuple):
    """Parts of the tree still to be searched, the next ones last."""

    marks: np.ndarray  # [node, column]
    sizes: np.ndarray  # [node]: the smallest and largest size that it is searched for
    bounds: np.ndarray  # [node]: none of its subsets has a lower RSS

    def followed_by(self, other: "OpenNodes") -> "OpenNodes":
        return OpenNodes(*map(np.concatenate, zip(self, other, strict=True)))

    def part(self, nodes: slice) -> "OpenNodes":
        return OpenNodes(*(array[nodes] for array in self))


def search(
    problem: Problem,
    layout: Layout,
    goal: Goal,
    deadline: float,
    tick: Callable[[], None],
) -> Outcome:
    """The subsets of the goal; the best found, if the deadline comes.

    `tick` is called after each round.
    """
    with _kernels.parallel() as n_threads:
        tree = _Tree(problem, layout, goal, n_threads)
        if len(layout.free) <= _QUICK_COLUMNS:
            while tree.is_open and tree.kernel.work < _QUICK_WORK and monotonic() < deadline:
                tree.advance()
        if tree.is_open:
            tree.find_starts(deadline)
            tree.put_small_sizes_first()
        while tree.is_open and monotonic() < deadline:
            tree.advance()
            tick()
        return tree.results()


class _Tree:
    def __init__(self, problem: Problem, layout: Layout, goal: Goal, n_threads: int) -> None:
        self.problem, self.layout, self.goal = problem, layout, goal
        self.smallest, self.largest = int(goal.sizes[0]), int(goal.sizes[-1])
        self.batch = self._batch_size()
        limit = np.full(self.largest + 1, -1.0)
        limit[goal.sizes] = np.inf
        self.kernel = _kernels.subset.Search(
            problem.columns,
            np.where(layout.unit_length > 1, layout.unit_of, -1).astype(np.intc),
            layout.unit_length.astype(np.intc),
            limit,
            goal.discount,
            goal.n_best,
            problem.tolerance,
            problem.exact,
            TIE,
            self._dual_size(),
            min(n_threads, self.batch),
        )
        self.open = self._root(self.largest)

    def _batch_size(self) -> int:
        """How many nodes make a round. It must not depend on the number of threads."""
        p = self.problem.n_features
        building = p * p * (self.problem.rank + 1)
        by_time = _ROUND_WORK / max(_WALK_WORK[1], min(4 * building, building + 1e9))
        by_memory = 2**26 / ((self.largest + 1) * self.goal.n_best * (16 + p / 8))
        return int(max(2, min(_MAX_BATCH, by_time, by_memory)))

    def _dual_size(self) -> int:
        """Leaving a column out raises no bound while the others can stand in for it."""
        p, rank = self.problem.n_features, self.problem.rank
        return rank if p > 3 * rank or self.problem.saturated else p

    def _root(self, largest: int) -> OpenNodes:
        problem, layout = self.problem, self.layout
        marks = np.full(problem.n_features, _OUTSIDE, dtype=np.int8)
        marks[layout.kept], marks[layout.free] = _INSIDE, _FREE
        needs_no_repeat = self.goal.n_best == 1 and largest <= problem.rank < problem.n_features
        if needs_no_repeat and not layout.grouped:
            marks[problem.repeats(layout.free)] = _OUTSIDE  # each would double the ties
        sizes = np.array([[self.smallest, largest]], dtype=np.intp)
        return OpenNodes(marks[None], sizes, np.array([problem.full_rss]))

    @property
    def is_open(self) -> bool:
        return len(self.open.bounds) > 0

    def advance(self) -> None:
        """One round. Walks start short, so that early records are shared soon."""
        budget = min(max(self.kernel.work / 8, _WALK_WORK[0]), _WALK_WORK[1])
        left = self.kernel.explore(*self.open.part(slice(-self.batch, None)), budget)
        self.open = self.open.part(slice(-self.batch)).followed_by(OpenNodes(*left))

    def put_small_sizes_first(self) -> None:
        """So that a search which runs out of time has at least proved those."""
        n_free, n_kept = len(self.layout.free), len(self.layout.kept)
        size = n_kept
        while size < self.largest and math.comb(n_free, size + 1 - n_kept) <= _FEW_SUBSETS:
            size += 1
        if self.smallest <= size < self.largest:
            np.maximum(self.open.sizes[:, 0], size + 1, out=self.open.sizes[:, 0])
            self.open = self.open.followed_by(self._root(size))

    def find_starts(self, deadline: float) -> None:
        """Record good subsets, in at most half the time left. One is recorded in any case."""
        deadline = (monotonic() + deadline) / 2
        best = self._forward_path(deadline)
        order = best[max(best)][0]
        for size in np.setdiff1d(self.goal.sizes, list(best)).tolist():
            if monotonic() > deadline and np.isfinite(self.kernel.rss).any():
                break
            if self.kernel.limit[size] > self.problem.full_rss:
                subset = self.layout.any_subset(size, order)
                best[size] = subset, self.kernel.offer(subset)
        for size, subset, rss in self._records():
            if rss < best.get(size, (subset, np.inf))[1]:
                best[size] = subset, rss
        sought = [size for size, _, _ in self._records()]
        nearby = range(sought[0] - _NEARBY, sought[-1] + _NEARBY + 1)
        improve_by_swaps(self.problem, self.layout, best, self.kernel.offer, nearby, deadline)

    def _forward_path(self, deadline: float) -> dict[int, tuple[np.ndarray, float]]:
        path = {}
        for subset, rss in forward_selection(self.problem, self.layout):
            path[len(subset)] = subset, self.kernel.offer(subset, rss)
            hopeless = (self.kernel.limit[len(subset) + 1 :] <= self.problem.full_rss).all()
            if hopeless or monotonic() > deadline:
                break
        return path

    def _records(self) -> list[tuple[int, np.ndarray, float]]:
        """The size, columns and RSS of each recorded subset that the goal asks for."""
        rss, discount = self.kernel.rss, self.goal.discount
        sizes, places = np.nonzero(np.isfinite(rss))
        exact = sizes[rss[sizes, places] == 0]
        order = np.flatnonzero(sizes <= exact.min(initial=self.largest))
        if discount is not None:
            scores = (rss[sizes, places] / discount[sizes])[order]
            ranking = np.argsort(scores, kind="stable")[: self.goal.n_best]
            order = np.sort(order[ranking[scores[ranking] == 0] if len(exact) else ranking])
        sizes, places = sizes[order], places[order]
        masks = np.unpackbits(self.kernel.members[sizes, places], axis=1, bitorder="little")
        columns = (mask.nonzero()[0] for mask in masks)
        return list(zip(sizes.tolist(), columns, rss[sizes, places].tolist(), strict=True))

    def _gaps(self) -> np.ndarray:
        """[size]: the fraction by which the RSS in an open node might be under the limit."""
        limit = self.kernel.limit
        gaps = np.zeros(len(limit))
        if not self.is_open:
            return gaps
        first, last = self.open.sizes.T
        for size in np.flatnonzero(limit > 0):
            bound = self.open.bounds[(first <= size) & (size <= last)].min(initial=limit[size])
            gaps[size] = 1 - bound / limit[size] if bound < limit[size] else 0
        if self.goal.discount is not None:
            gaps[:] = gaps.max()
        return gaps

    def results(self) -> Outcome:
        gaps = self._gaps()
        by_size: dict[int, list[Found]] = {}
        for size, columns, rss in self._records():
            by_size.setdefault(size, []).append(Found(columns, rss, float(gaps[size])))
        if not self.is_open and (self.problem.rank < self.problem.n_features or len(by_size) == 1):
            for ranked in by_size.values():
                self._prefer_earliest(ranked)
        return Outcome([one for ranked in by_size.values() for one in ranked], float(gaps.max()))

    def _prefer_earliest(self, ranked: list[Found]) -> None:
        """Of equally good subsets the search keeps the first it meets, which rounding decides."""
        first = ranked[0]
        columns = earliest_tie(self.problem, self.layout, first.columns, self.kernel.offer)
        for place, other in enumerate(ranked):
            if np.array_equal(other.columns, columns):
                ranked[place] = other._replace(columns=first.columns)
        ranked[0] = first._replace(columns=columns)
