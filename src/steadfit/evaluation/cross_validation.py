"""The cross-validated error of any estimator, and of several on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from steadfit._data.dataset import Dataset
from steadfit._data.design import Design
from steadfit._data.folds import Split
from steadfit._data.inputs import check_weights
from steadfit.evaluation._refitting import fit_and_predict, read_pair, take_rows
from steadfit.evaluation.cv_result import pool_errors
from steadfit.evaluation.splitting import make_folds
from steadfit.evaluation.table import Table

__all__ = ["CVError", "compare", "cv_error"]


@dataclass(frozen=True, eq=False)
class CVError:
    """The result of `cv_error`.

    Attributes
    ----------
    mean : float
        (1/N) Σ (yᵢ − the prediction made without i's fold)².
    stderr : float
        Its standard error, from the spread of the folds.
    fold_errors, fold_weights : ndarray of shape (n_folds,)
        Each fold's mean squared error, and the weight of its rows.
    """

    mean: float
    stderr: float
    fold_errors: np.ndarray
    fold_weights: np.ndarray

    @classmethod
    def from_folds(cls, fold_errors: np.ndarray, fold_weights: np.ndarray) -> "CVError":
        mean, stderr = pool_errors(fold_errors, fold_weights)
        return cls(float(mean), float(stderr), fold_errors, fold_weights)


def cv_error(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> CVError:
    """Estimate a model's mean squared error on new rows. All of its fit is redone in each fold.

    Parameters
    ----------
    estimator
        Any scikit-learn regressor or pipeline. It is copied, not fitted.
    X, y, sample_weight
        The data, in any form that the estimator takes.
    cv : int, splitter or list of splits
        An integer means that many shuffled folds.
    random_state : int, Generator or None
        Shuffles the folds.
    n_jobs : int, optional
        How many folds to fit at once, as in scikit-learn.

    Returns
    -------
    CVError
    """
    return _CrossValidation(X, y, sample_weight, cv, random_state).error(estimator, n_jobs)


def compare(
    estimators: Mapping[str, Any] | Sequence[Any],
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    test: tuple[Any, Any] | None = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Table:
    """Cross-validate several estimators on the same folds.

    Parameters
    ----------
    estimators : dict of name to estimator, or list of estimators
    test : (X_test, y_test), optional
        Also score each model on these rows, after fitting it to all of X.
    X, y, cv, sample_weight, random_state, n_jobs
        As in `cv_error`.

    Returns
    -------
    Table
        A row for each estimator, with its `mean` error and `stderr`; its `excess` over the best,
        with the `excess_stderr` of the fold-by-fold differences, which is the one to judge a gap
        by; and with `test`, its `test_mean` and `test_stderr`.
    """
    if isinstance(estimators, Mapping):
        names, models = [str(name) for name in estimators], list(estimators.values())
    else:
        names, models = [" ".join(repr(model).split()) for model in estimators], list(estimators)
    if not models:
        raise ValueError("estimators is empty")
    validation = _CrossValidation(X, y, sample_weight, cv, random_state)
    results = [validation.error(model, n_jobs) for model in models]
    best = min(range(len(models)), key=lambda k: results[k].mean)
    gaps = [
        CVError.from_folds(result.fold_errors - results[best].fold_errors, result.fold_weights)
        for result in results
    ]
    columns = {
        "mean": np.array([result.mean for result in results]),
        "stderr": np.array([result.stderr for result in results]),
        "excess": np.array([gap.mean for gap in gaps]),
        "excess_stderr": np.array([gap.stderr for gap in gaps]),
    }
    if test is not None:
        scores = [validation.test_error(model, *read_pair(*test)) for model in models]
        columns["test_mean"] = np.array([score.mean for score in scores])
        columns["test_stderr"] = np.array([score.stderr for score in scores])
    title = f"Mean squared error on {len(validation.splits)} shared folds"
    return Table(title, names, columns, {"best": names[best]})


class _CrossValidation:
    def __init__(self, X: Any, y: Any, sample_weight: Any, cv: Any, random_state: Any) -> None:
        self.X, self.y = read_pair(X, y)
        self.weights = check_weights(sample_weight, len(self.y))
        rows = Dataset(Design(np.empty((len(self.y), 0))), self.y, self.weights)
        self.splits = make_folds(cv, rows, random_state).splits(rows)

    def error(self, estimator: Any, n_jobs: int | None) -> CVError:
        folds = Parallel(n_jobs)(delayed(self._fold)(estimator, split) for split in self.splits)
        return CVError.from_folds(*np.array(folds).T)

    def test_error(self, estimator: Any, X_test: Any, y_test: np.ndarray) -> CVError:
        prediction = fit_and_predict(estimator, self.X, self.y, self.weights, X_test)
        return CVError.from_folds(_squared_errors(y_test, prediction), np.ones(len(y_test)))

    def _fold(self, estimator: Any, split: Split) -> tuple[float, float]:
        train, test = split
        weights = None if self.weights is None else self.weights[train]
        X_train, X_test = take_rows(self.X, train), take_rows(self.X, test)
        prediction = fit_and_predict(estimator, X_train, self.y[train], weights, X_test)
        shares = np.ones(len(test)) if self.weights is None else self.weights[test]
        return np.average(_squared_errors(self.y[test], prediction), weights=shares), shares.sum()


def _squared_errors(y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    return np.mean((y.reshape(prediction.shape) - prediction) ** 2, axis=1)
