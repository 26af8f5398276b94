"""One time limit for all the searches of a fit."""

from collections.abc import Callable
from time import monotonic

from steadfit._solvers.subset.layout import Layout
from steadfit._solvers.subset.problem import Problem
from steadfit._solvers.subset.search import Goal, Outcome, search


class Budget:
    """`seconds` from now, for `n_searches`. `count` is told how many whole seconds go by."""

    def __init__(self, seconds: float, n_searches: int, count: Callable[[int], object]) -> None:
        self.start, self.seconds, self.searches_left = monotonic(), seconds, n_searches
        self.count, self.counted = count, 0

    def search(self, problem: Problem, layout: Layout, goal: Goal) -> Outcome:
        """Search with an equal share of the time that is left."""
        now = monotonic()
        deadline = now + (self.start + self.seconds - now) / self.searches_left
        self.searches_left -= 1
        return search(problem, layout, goal, deadline, self._tick)

    def _tick(self) -> None:
        used = int(min(monotonic() - self.start, self.seconds))
        self.count(used - self.counted)
        self.counted = used
