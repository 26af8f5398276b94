"""From moments to the best subsets, their scores and their held-out errors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from steadfit._data.folds import FoldMoments
from steadfit._data.moments import Moments
from steadfit._solvers.subset.budget import Budget
from steadfit._solvers.subset.criteria import INFORMATION, Criteria
from steadfit._solvers.subset.layout import Layout
from steadfit._solvers.subset.problem import Problem
from steadfit._solvers.subset.search import Found, Goal


@dataclass(frozen=True, eq=False)
class Request:
    size: int | str  # a size, or the name of what chooses it
    max_size: int | None
    all_sizes: bool
    n_best: int
    labels: np.ndarray  # [column]: its group, numbered from 0
    keep: np.ndarray  # [column]
    fit_intercept: bool


@dataclass(frozen=True, eq=False)
class Selection:
    problem: Problem
    layout: Layout
    found: list[Found]  # by size, then by RSS
    scores: dict[str, np.ndarray]  # of each subset found
    leaders: np.ndarray  # the place of the best subset of each size
    gap: float

    @property
    def sizes(self) -> np.ndarray:
        return self.scores["size"][self.leaders]


def select(moments: Moments, request: Request, budget: Budget) -> Selection:
    """Search the sizes that the request needs, and score every subset found."""
    problem = Problem.from_moments(moments, request.fit_intercept)
    layout = Layout.of(problem, request.labels, request.keep)
    n = moments.sample_size
    spread = float(problem.spread[-1])
    criteria = Criteria(n, request.fit_intercept, spread, len(layout.kept), len(layout.free))
    sizes = _sizes_to_search(problem, layout, request, n)
    discount = None
    if request.size in INFORMATION and not request.all_sizes:
        discount = criteria.discount(str(request.size), sizes[-1])
    found, gap = budget.search(problem, layout, Goal(sizes, request.n_best, discount))

    sizes = np.array([len(subset.columns) for subset in found])
    rss = np.array([subset.rss for subset in found])
    rss[(sizes == 0) & (rss > 0)] = 1  # by definition, without the rounding
    full_rss = problem.full_rss if problem.full_rss > problem.exact else 0
    with np.errstate(over="ignore"):
        scores = {"size": sizes, "rss": rss * spread * moments.weight * spread}
    scores |= {"r2": 1 - rss, "adj_r2": criteria.adj_r2(sizes, rss)}
    scores["cp"] = criteria.cp(sizes, rss, problem.rank, full_rss)
    for name in ("aic", "bic", "ebic") if request.size == "ebic" else ("aic", "bic"):
        scores[name] = criteria.information(name, sizes, rss)
    leaders = np.flatnonzero(np.diff(sizes, prepend=-1))
    return Selection(problem, layout, found, scores, leaders, gap)


def _sizes_to_search(problem: Problem, layout: Layout, request: Request, n: float) -> np.ndarray:
    sizes, max_size = layout.sizes, request.max_size
    if max_size is not None and max_size < sizes[0]:
        raise ValueError(f"max_size={max_size} is below the {sizes[0]} columns that keep forces in")
    if isinstance(request.size, int):
        _require_size(request.size, sizes)
        if not request.all_sizes:
            return np.array([request.size])
    if max_size is None and request.size == "ebic":
        # Larger subsets of very many columns fit the noise well enough to fool any criterion.
        max_size = sizes[0] + int(n / max(math.log(n), 1))
    useful = _useful_sizes(problem, layout)
    useful = useful if max_size is None else useful[useful <= max_size]
    return np.union1d(useful, [request.size]) if isinstance(request.size, int) else useful


def _useful_sizes(problem: Problem, layout: Layout) -> np.ndarray:
    """Single columns reach the full fit at the rank. Overlapping groups may need more."""
    if layout.grouped:
        return layout.sizes
    kept_rank = int(problem.columns[problem.independent(layout.kept)].any(axis=1).sum())
    return layout.sizes[: max(problem.rank - kept_rank, 0) + 1]


def _require_size(size: int, sizes: np.ndarray) -> None:
    if size < sizes[0]:
        raise ValueError(f"size={size} is below the {sizes[0]} columns that keep forces in")
    if size > sizes[-1]:
        raise ValueError(f"size={size} is above the largest possible, {sizes[-1]}")
    if size not in sizes:
        below, above = sizes[sizes < size][-1], sizes[sizes > size][0]
        raise ValueError(f"no whole groups make size={size}; the nearest are {below} and {above}")


def held_out_errors(
    folds: FoldMoments, selection: Selection, fit_intercept: bool, budget: Budget
) -> tuple[np.ndarray, float]:
    """[fold, size]: the test error of the training rows' own best subset. Also the largest gap.

    Errors are in units of the null model's mean squared residual, so that they cannot overflow.
    A fold that cannot reach a size, being fitted exactly before it, uses its largest subset.
    """
    layout, sizes, unit = selection.layout, selection.sizes, selection.problem.spread[-1]
    errors, gap = [], 0.0
    for train, test in zip(folds.train, folds.test, strict=True):
        problem = Problem.from_moments(train, fit_intercept)
        useful = _useful_sizes(problem, layout)
        found, fold_gap = budget.search(problem, layout, Goal(useful[useful <= sizes[-1]]))
        coefs, intercepts = zip(*(problem.solve(subset.columns) for subset in found), strict=True)
        scaled = {name: getattr(test, name) / unit for name in ("origin", "offset", "scale")}
        error = replace(test, **scaled).mean_squared_error(np.transpose(coefs), intercepts / unit)
        reached = [len(subset.columns) for subset in found]
        errors.append(error[np.searchsorted(reached, sizes, side="right") - 1])
        gap = max(gap, fold_gap)
    return np.array(errors), gap
