"""The rank of a non-negative factorisation, chosen on held-out entries."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from steadfit import _kernels
from steadfit._data.arguments import check_choice, check_integer, check_seed
from steadfit._data.inputs import column_names, is_lazy
from steadfit._progress import progress
from steadfit._solvers.nmf.fit import fit
from steadfit._solvers.nmf.ranks import HeldOut, search
from steadfit.evaluation.cv_result import RULES, CVResult
from steadfit.factorization._base import INITS, Factorization, require_fittable
from steadfit.factorization._inputs import read_matrix

__all__ = ["NMFCV"]


class NMFCV(Factorization):
    """`NMF`, with the rank that best predicts held-out entries.

    Each fold hides a random share of the entries. The error is the mean squared error
    for the squared loss, the divergence for a divergence, and the mean absolute error for a robust
    loss. The chosen rank is then fitted to all the entries.

    Parameters
    ----------
    n_components : sequence of int, int or None, default None
        The ranks to try. Otherwise they are searched: upwards until the error stops falling, and
        then around the best. An integer is the largest rank of that search.
    cv : int, default 5
        The number of folds.
    rule : {"min", "1se"}, default "min"
        The rank with the lowest error, or the smallest within one standard error of it.
    loss, sigma, cutoff, solver, init, beta_loss, l21_axis, fixed_components, alpha_W, alpha_H, \
l1_ratio, n_init, tol, max_iter, random_state, verbose
        As in `NMF`, without the custom start.

    Attributes
    ----------
    n_components_ : int
        The chosen rank.
    cv_result_ : CVResult
        The error of each rank that was tried.

    The other attributes are those of `NMF`.
    """

    def __init__(
        self,
        n_components: Iterable[int] | int | None = None,
        *,
        cv: int = 5,
        rule: str = "min",
        loss: str = "squared",
        sigma: float | None = None,
        cutoff: float | None = None,
        solver: str = "auto",
        init: str | None = None,
        beta_loss: str | float = "frobenius",
        l21_axis: str = "samples",
        fixed_components: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        n_init: int = 1,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.cv = cv
        self.rule = rule
        self.loss = loss
        self.sigma = sigma
        self.cutoff = cutoff
        self.solver = solver
        self.init = init
        self.beta_loss = beta_loss
        self.l21_axis = l21_axis
        self.fixed_components = fixed_components
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Choose the rank and learn the components. The arguments are those of `NMF.fit`."""
        self._fit(X, weights)
        return self

    def fit_transform(self, X: Any, y: Any = None, weights: Any = None) -> Any:
        """Fit, and return what `transform` gives for the same data."""
        return self._fit(X, weights)

    def _fit(self, X: Any, weights: Any) -> np.ndarray:
        if is_lazy(X):
            raise TypeError("NMFCV needs X in memory; choose the rank on a sample of the rows")
        check_choice("init", self.init, INITS[:-1])
        rule, n_folds = (
            check_choice("rule", self.rule, RULES),
            check_integer("cv", self.cv, at_least=2),
        )
        matrix, rng = read_matrix(X, weights), check_seed(self.random_state)
        if min(matrix.shape) < 2:
            raise ValueError(
                "entries can be held out only from 2 or more rows and columns, but X has "
                f"{matrix.shape[0]} sample(s) and {matrix.shape[1]} feature(s)"
            )
        errors: dict[int, np.ndarray] = {}
        ranks, least, most = self._ranks(matrix.shape)
        settings = self._settings(matrix.shape, least)
        self._settings(matrix.shape, most if ranks else least)
        require_fittable(matrix, settings)
        with _kernels.parallel(), progress(self.verbose, None, "ranks") as tick:
            folds = HeldOut(matrix, settings, n_folds, rng)
            for rank in ranks or search(lambda rank: errors[rank] @ folds.weights, least, most):
                errors[rank] = folds.errors(rank)
                tick()
            grid = np.array(sorted(errors))
            table = folds.units.restore([errors[rank] for rank in grid]).T
            result = CVResult.from_folds("n_components", grid, table, folds.weights, "smallest")
            settings = replace(settings, rank=int(grid[result.index(rule)]))
            found = fit(matrix, settings, check_seed(self.random_state))
            scores, fitted = self._finish(matrix, found)
        self._commit(fitted | {"cv_result_": result}, matrix.shape[1], column_names(X))
        return scores

    def _ranks(self, shape: tuple[int, int]) -> tuple[list[int], int, int]:
        """The given ranks, if any, and the least and the largest to try."""
        given = self.n_components
        if isinstance(given, Iterable) and not isinstance(given, str):
            ranks = sorted({check_integer("n_components", rank, at_least=1) for rank in given})
            if not ranks:
                raise ValueError("n_components must hold at least one rank")
            return ranks, ranks[0], ranks[-1]
        least = max(self._fixed(shape[1]).shape[1], 1)
        most = min(shape) if given is None else check_integer("n_components", given, at_least=least)
        return [], least, min(most, *shape)
