"""One time limit and one progress bar for all the searches of a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any

from steadfit._solvers.subset.layout import Layout
from steadfit._solvers.subset.problem import Problem
from steadfit._solvers.subset.search import Goal, Outcome, search


@dataclass
class Budget:
    start: float
    seconds: float
    searches_left: int
    bar: Any = None

    def search(self, problem: Problem, layout: Layout, goal: Goal) -> Outcome:
        """Search with an equal share of the time that is left."""
        now = monotonic()
        deadline = now + (self.start + self.seconds - now) / self.searches_left
        self.searches_left -= 1
        outcome = search(problem, layout, goal, deadline, None if self.bar is None else self._show)
        if self.bar is not None:
            self._show(outcome.gap)
        return outcome

    def _show(self, gap: float) -> None:
        self.bar.set_postfix_str(f"gap {gap:.1%}", refresh=False)
        self.bar.update(min(monotonic() - self.start, self.seconds) - self.bar.n)


@contextmanager
def time_budget(seconds: float, n_searches: int, verbose: bool) -> Iterator[Budget]:
    if not verbose:
        yield Budget(monotonic(), seconds, n_searches)
        return
    from tqdm.auto import tqdm

    clock = "{n:.1f} s" if math.isinf(seconds) else "|{bar}| {n:.1f} of {total:g} s"
    with tqdm(total=seconds, bar_format=f"Searching subsets {clock}{{postfix}}") as bar:
        yield Budget(monotonic(), seconds, n_searches, bar)
