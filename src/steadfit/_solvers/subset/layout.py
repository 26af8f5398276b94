"""Which columns may be chosen, and together with which."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from steadfit._solvers.subset.problem import Problem


@dataclass(frozen=True, eq=False)
class Layout:
    """The `kept` columns are in every subset; each of the `units` is in or out as a whole.

    Neither holds a column that the rest of its own group makes redundant, such as one dummy of a
    full set. So such a column does not count in the size of a subset.
    """

    labels: np.ndarray  # [column]: its group
    keep: np.ndarray  # [column]: whether it is forced in, by itself or through its group
    kept: np.ndarray
    units: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, problem: Problem, labels: np.ndarray, keep: np.ndarray) -> "Layout":
        """`labels` numbers each column's group from 0, and `keep` is a mask."""
        keep = _whole_groups(labels, keep)
        order = np.flatnonzero(~keep)
        order = order[np.argsort(labels[order], kind="stable")]
        edges = np.flatnonzero(np.diff(labels[order], prepend=-1, append=-1)).tolist()
        units = tuple(problem.independent(order[start:stop]) for start, stop in pairwise(edges))
        return cls(labels, keep, problem.independent(np.flatnonzero(keep)), units)

    @cached_property
    def free(self) -> np.ndarray:
        """The columns of the units, unit by unit."""
        return np.concatenate([self.kept[:0], *self.units])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(unit) for unit in self.units], dtype=np.intp)

    @property
    def grouped(self) -> bool:
        return len(self.free) > len(self.units)

    @cached_property
    def unit_of(self) -> np.ndarray:
        """[column]: the place of its unit, or -1."""
        unit_of = np.full(len(self.labels), -1)
        unit_of[self.free] = np.repeat(np.arange(len(self.units)), self.lengths)
        return unit_of

    @cached_property
    def unit_length(self) -> np.ndarray:
        """[column]: the length of its unit, or 0."""
        return np.append(self.lengths, 0)[self.unit_of]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The sizes that a subset can have, smallest first."""
        reachable = self._reachable(self.lengths.tolist())[-1]
        return np.array([k for k in range(reachable.bit_length()) if reachable >> k & 1])

    def any_subset(self, size: int, preferred: np.ndarray) -> np.ndarray:
        """A subset of one of the `sizes`, with the earliest `preferred` columns where it can."""
        first = self.unit_of[preferred]
        order = dict.fromkeys([*first[first >= 0].tolist(), *range(len(self.units))])
        units = [self.units[place] for place in order]
        reachable = self._reachable([len(unit) for unit in units])
        parts = [self.kept]
        for unit, without_it in zip(units[::-1], reachable[-2::-1], strict=True):
            if not without_it >> size & 1:
                parts.append(unit)
                size -= len(unit)
        return np.concatenate(parts)

    def _reachable(self, lengths: list[int]) -> list[int]:
        """Item i has bit k set if the kept columns and some of the first i units make size k."""
        reachable = [1 << len(self.kept)]
        for length in lengths:
            reachable.append(reachable[-1] | reachable[-1] << length)
        return reachable

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """The mean over each unit of a value of its columns."""
        starts = np.cumsum(self.lengths) - self.lengths
        return np.add.reduceat(values[self.free], starts) / self.lengths

    def completed(self, chosen: np.ndarray) -> np.ndarray:
        """The sorted columns of a subset, with the redundant members of its groups."""
        return np.flatnonzero(_whole_groups(self.labels, chosen) | self.keep)


def _whole_groups(labels: np.ndarray, columns: np.ndarray) -> np.ndarray:
    present = np.zeros(len(labels), dtype=bool)
    present[labels[columns]] = True
    return present[labels]
