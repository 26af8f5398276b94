"""Penalised robust regression, with alpha chosen by cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadfit._data.arguments import check_choice
from steadfit._data.dataset import Dataset, RowSource
from steadfit._progress import progress
from steadfit._solvers.robust import solve_robust
from steadfit._solvers.robust.validation import cross_validate
from steadfit.evaluation.cv_result import RULES, CVResult
from steadfit.evaluation.splitting import make_folds
from steadfit.regression._lasso_arguments import falling_grid
from steadfit.regression._robust_base import RobustModel

__all__ = ["RobustRegressionCV"]

_FOLD_TOL = 1e-4


class RobustRegressionCV(RobustModel):
    """`RobustRegression` at the alpha whose held-out error is least, outliers aside.

    The error is the mean of min(r², (2.5·s)²) over the held-out residuals r, where s is the
    smallest scale median|r| / 0.6745 along the grid. So an outlier costs the same at every alpha,
    and has no say in the choice. Each fold finds its own start and scale.

    Parameters
    ----------
    alphas : int or array-like, optional
        The positive alphas to try, or how many, from the null model's down to a thousandth of it.
        By default the grid falls from there until the error has risen or has settled.
    cv : int, splitter or list of splits
        A number means shuffled folds.
    rule : {"min", "1se"}
        The alpha of least error, or the largest within one standard error of it.
    loss, sigma, efficiency, cutoff, l1_ratio, fit_intercept, max_iter, tol, random_state, verbose
        As in `RobustRegression`. `tol` is for the final fit; the folds stop at 1e-4.

    Attributes
    ----------
    alpha_ : float
    cv_result_ : CVResult
    coef_, intercept_, scale_, sigma_, cutoff_, efficiency_, weights_, outliers_, n_iter_
        Those of ``RobustRegression(alpha=alpha_)`` on all the rows.
    """

    def __init__(
        self,
        loss: str = "welsch",
        *,
        alphas: Any = None,
        cv: Any = 5,
        rule: str = "min",
        sigma: float | None = None,
        efficiency: float | str = "auto",
        cutoff: float | None = None,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-10,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.alphas = alphas
        self.cv = cv
        self.rule = rule
        self.sigma = sigma
        self.efficiency = efficiency
        self.cutoff = cutoff
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, data: RowSource) -> dict[str, Any]:
        settings, rule = self._settings(), check_choice("rule", self.rule, RULES)
        alphas = None if self.alphas is None else falling_grid(self.alphas)
        if isinstance(alphas, np.ndarray) and not alphas.all():
            raise ValueError("alphas must be positive; for no penalty, use RobustRegression")
        if not isinstance(data, Dataset):
            raise ValueError(
                "RobustRegressionCV needs X in memory, since it reads the rows thousands of times; "
                "choose alpha on a sample, then fit RobustRegression(alpha=...) to the Dask array"
            )
        splits = make_folds(self.cv, data, self.random_state).splits(data)
        total = len(alphas) if isinstance(alphas, np.ndarray) else alphas
        with progress(self.verbose, total, "alpha") as on_alpha:
            curve = cross_validate(data, splits, alphas, replace(settings, tol=_FOLD_TOL), on_alpha)
        result = CVResult.from_folds("alpha", *curve[:3], "largest")._times_square(curve.unit)
        alpha = float(result.grid[result.index(rule)])
        fitted = self._attributes(solve_robust(data, alpha, settings), data)
        return fitted | {"alpha_": alpha, "cv_result_": result}
