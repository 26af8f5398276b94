"""Least squares on the best subset of the columns."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_flag, check_integer, check_number
from steadfit._data.dataset import RowSource
from steadfit._progress import progress
from steadfit._solvers.subset.budget import Budget
from steadfit._solvers.subset.factors import read_factors
from steadfit._solvers.subset.selection import Request, Selection, held_out_errors, select
from steadfit.evaluation.cv_result import RULES, CVResult
from steadfit.evaluation.splitting import make_folds
from steadfit.evaluation.table import Table, feature_labels
from steadfit.regression._base import LinearModel

__all__ = ["BestSubset", "Subset"]

_MAX_COLUMNS = 5000
_MAX_BEST = 1000


@dataclass(frozen=True, eq=False)
class Subset:
    """One subset of the columns.

    Attributes
    ----------
    indices : ndarray of int
        Its columns, in order.
    rss : float
        The weighted residual sum of squares of the fit on them; 0 for an exact fit.
    size : int
        The number of columns, less any that the rest of their own group makes redundant.
    gap : float
        0 if the search proved this subset's place. Otherwise the fraction by which the RSS of a
        subset that it had no time for might be lower.
    """

    indices: np.ndarray
    rss: float
    size: int
    gap: float


class BestSubset(LinearModel):
    """Least squares on the subset of columns with the least residual sum of squares.

    Minimises Σ wᵢ(yᵢ − b − xᵢβ)² over all β with k non-zero entries, by branch and bound on a
    triangular factor of [X y]. The search stops when it has proved that no other subset has a
    residual norm lower by more than one part in 1e10, or at `time_limit`.

    Parameters
    ----------
    size : {"auto", "bic", "aic", "ebic", "cp", "cv"} or int, default="auto"
        The number of columns, kept ones included, or what chooses it. "auto" is "bic", unless
        there are enough columns to fit any y exactly (n ≤ p + 1); then it is the extended BIC.
        "cp" and "cv" search every size; the others search only for the winner, which is quicker.
    max_size : int, optional
        The largest size to search. By default the rank of X, and n / log n for "ebic". The search
        also stops at the first size that fits exactly.
    all_sizes : bool, default=False
        Find the best subsets of every size, whatever chooses among them.
    keep : list of int or str, or mask, optional
        Columns that are in every subset, by position or by name.
    groups : array-like of shape (n_features,), or list of lists, optional
        A label for each column, or lists of positions or names. The columns of a group, such as
        the dummies of a factor, are in or out together. Each counts in the size, unless the rest
        of its group makes it redundant.
    n_best : int, default=1
        How many subsets to find: of each size searched, or in all for an information criterion.
    cv : int, splitter or list of splits, default=5
        For ``size="cv"``: a number of shuffled folds, or any splits, such as one held-out set.
        The search is redone on the training rows of each.
    rule : {"min", "1se"}, default="min"
        Take the size with the least held-out error, or the smallest within one standard error.
    time_limit : float or None, default=30.0
        Seconds for all the searches of a fit. Then the best found is returned, with a warning.
    fit_intercept : bool, default=True
        The intercept is in every subset, and does not count in its size.
    random_state : int, Generator, RandomState or None, default=0
        Shuffles the folds.
    verbose : bool, default=False
        Show a progress bar of the seconds used.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Zero outside the chosen subset.
    intercept_ : float
    support_ : ndarray of bool, of shape (n_features,)
        The chosen subset.
    size_ : int
        Its size.
    criterion_ : str or None
        What chose the size.
    optimal_ : bool
        Whether every search finished, which proves the result.
    gap_ : float
        The largest `Subset.gap` of any search; 0 if `optimal_`.
    subsets_ : list of Subset
        The best of each size searched, smallest first. Size 0 is the null model.
    candidates_ : list of Subset
        The same with the runners-up, by size and then by RSS.
    scores_ : dict of str to ndarray
        For each candidate: "size", "rss", "r2", "adj_r2", "cp", "aic" and "bic".
    cv_result_ : CVResult
        The held-out error of each size, for ``size="cv"``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a frame with named columns.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from steadfit import BestSubset
    >>> model = BestSubset().fit(*load_diabetes(return_X_y=True))
    >>> model.support_.nonzero()[0], model.optimal_
    (array([1, 2, 3, 6, 8]), True)
    """

    support_: np.ndarray
    size_: int
    criterion_: str | None
    optimal_: bool
    gap_: float
    candidates_: list[Subset]
    scores_: dict[str, np.ndarray]
    cv_result_: CVResult

    def __init__(
        self,
        size: int | str = "auto",
        *,
        max_size: int | None = None,
        all_sizes: bool = False,
        keep: Any = None,
        groups: Any = None,
        n_best: int = 1,
        cv: Any = 5,
        rule: str = "min",
        time_limit: float | None = 30.0,
        fit_intercept: bool = True,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.size = size
        self.max_size = max_size
        self.all_sizes = all_sizes
        self.keep = keep
        self.groups = groups
        self.n_best = n_best
        self.cv = cv
        self.rule = rule
        self.time_limit = time_limit
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: RowSource) -> dict[str, Any]:
        request, seconds = self._request(data), self._seconds()
        rule = check_choice("rule", self.rule, RULES)
        folds = make_folds(self.cv, data, self.random_state) if request.size == "cv" else None
        factors = read_factors(data, folds)
        total = math.ceil(seconds) if math.isfinite(seconds) else None
        with _kernels.parallel(), progress(self.verbose, total, "s") as count:
            budget = Budget(seconds, 1 + len(factors.test), count)
            selection = select(factors.total, request, budget)
            if folds is None:
                return _attributes(selection, request, _choose(selection, request.size), 0.0)
            errors, gap = held_out_errors(factors, selection, self.fit_intercept, budget)
            curve = _curve(selection, errors, np.array([test.weight for test in factors.test]))
            place = selection.leaders[curve.index(rule)]
            return _attributes(selection, request, place, gap) | {"cv_result_": curve}

    def _seconds(self) -> float:
        if self.time_limit is None:
            return math.inf
        return check_number("time_limit", self.time_limit, at_least=0, finite=False)

    def _request(self, data: RowSource) -> Request:
        if data.n_features > _MAX_COLUMNS:
            raise ValueError(
                f"X has {data.n_features:,} columns, and BestSubset takes at most "
                f"{_MAX_COLUMNS:,}; screen them first, for example with Lasso"
            )
        size: int | str
        if isinstance(self.size, str):
            size = check_choice("size", self.size, ("auto", "bic", "aic", "ebic", "cp", "cv"))
        else:
            size = check_integer("size", self.size, at_least=0, at_most=data.n_features)
        if size == "auto":
            size = "bic" if data.sample_size > data.n_features + 1 else "ebic"
        max_size = self.max_size
        if max_size is not None:
            least = size if isinstance(size, int) else 0
            max_size = check_integer("max_size", max_size, at_least=least)
        keep = np.zeros(data.n_features, dtype=bool)
        keep[_positions("keep", [] if self.keep is None else self.keep, data)] = True
        return Request(
            size,
            max_size,
            check_flag("all_sizes", self.all_sizes),
            check_integer("n_best", self.n_best, at_least=1, at_most=_MAX_BEST),
            _group_labels(self.groups, data),
            keep,
            self.fit_intercept,
        )

    def summary(self) -> Table:
        """One row for each subset found: its scores and the names of its columns.

        Rows are labelled by size, and runners-up by size and place, as in "3 (2)".
        """
        self._require_fitted()
        names, sizes = feature_labels(self), self.scores_["size"]
        places = np.arange(len(sizes)) - np.searchsorted(sizes, sizes) + 1
        index = [f"{k} ({n})" if n > 1 else f"{k}" for k, n in zip(sizes, places, strict=True)]
        columns = {name: values for name, values in self.scores_.items() if name != "size"}
        if self.criterion_ == "cv":
            rows = np.searchsorted(self.cv_result_.grid, sizes)
            columns["cv"] = np.where(places == 1, self.cv_result_.mean[rows], np.nan)
            columns["cv_stderr"] = np.where(places == 1, self.cv_result_.stderr[rows], np.nan)
        if not self.optimal_:
            columns["gap"] = np.array([subset.gap for subset in self.candidates_])
        listed = [", ".join(names[j] for j in subset.indices) for subset in self.candidates_]
        columns["columns"] = np.array(listed, dtype=object)
        statistics = {"size": self.size_, "chosen_by": self.criterion_ or "the caller"}
        return Table("Best subsets", index, columns, statistics | {"optimal": self.optimal_})


def _choose(selection: Selection, size: int | str) -> int:
    """The place of the chosen subset among those found."""
    if isinstance(size, str):
        return int(np.argmin(selection.scores[size]))
    # A smaller subset stands in if it fits exactly, or if time ran out before this size.
    return int(selection.leaders[np.searchsorted(selection.sizes, size, side="right") - 1])


def _curve(selection: Selection, errors: np.ndarray, weights: np.ndarray) -> CVResult:
    """Choose on the relative errors, and report them in the units of y."""
    curve = CVResult.from_folds("size", selection.sizes, errors, weights, "smallest")
    return curve._times_square(selection.problem.spread[-1])


def _attributes(selection: Selection, request: Request, place: int, gap: float) -> dict[str, Any]:
    candidates = [
        Subset(selection.layout.completed(found.columns), rss, len(found.columns), found.gap)
        for found, rss in zip(selection.found, selection.scores["rss"].tolist(), strict=True)
    ]
    gap = max(gap, selection.gap)
    if gap > 0:
        warnings.warn(
            f"BestSubset reached its time_limit and returns the best subset found; one that it did "
            f"not visit might have an RSS up to {100 * gap:.3g}% lower. To finish the proof, raise "
            "time_limit, lower max_size or use fewer columns.",
            ConvergenceWarning,
            stacklevel=4,
        )
    coef, intercept = selection.problem.solve(selection.found[place].columns)
    support = np.zeros(len(coef), dtype=bool)
    support[candidates[place].indices] = True
    return {
        "coef_": coef,
        "intercept_": intercept,
        "support_": support,
        "size_": candidates[place].size,
        "criterion_": request.size if isinstance(request.size, str) else None,
        "optimal_": gap == 0,
        "gap_": gap,
        "subsets_": [candidates[leader] for leader in selection.leaders],
        "candidates_": candidates,
        "scores_": selection.scores,
    }


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _positions(argument: str, columns: Any, data: RowSource) -> list[int]:
    """The positions of columns given as a mask, or by position or name."""
    columns, p = list(columns) if _is_list(columns) else [columns], data.n_features
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != p:
            raise ValueError(
                f"{argument} is a mask of length {len(columns)}, but X has {p} columns"
            )
        return np.flatnonzero(columns).tolist()
    names = [] if data.names is None else list(data.names)
    positions = []
    for column in columns:
        if isinstance(column, str) and column not in names:
            raise ValueError(f"{argument} names the column {column!r}, which X does not have")
        if not isinstance(column, str | Integral):
            raise TypeError(f"{argument} must hold column positions or names, got {column!r}")
        position = names.index(column) if isinstance(column, str) else int(column)
        if not -p <= position < p:
            raise ValueError(f"{argument} holds the position {position}, but X has {p} columns")
        positions.append(position % p)
    return positions


def _group_labels(groups: Any, data: RowSource) -> np.ndarray:
    """Label each column with the position of its group's first column."""
    labels = np.arange(data.n_features)
    if groups is None:
        return labels
    if not _is_list(groups):
        raise TypeError(f"groups must be a label for each column, or lists of them; got {groups!r}")
    groups = list(groups.values() if isinstance(groups, dict) else groups)
    if not any(map(_is_list, groups)) and groups:
        if len(groups) != len(labels):
            raise ValueError(f"groups has {len(groups)} labels, but X has {len(labels)} columns")
        first: dict[Any, int] = {}
        return np.array([first.setdefault(label, j) for j, label in enumerate(groups)])
    seen: set[int] = set()
    for group in groups:
        members = _positions("groups", group, data)
        if repeated := seen.intersection(members):
            raise ValueError(f"groups puts column {min(repeated)} in more than one group")
        seen.update(members)
        labels[members] = min(members, default=0)
    return labels
