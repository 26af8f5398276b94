"""Fitting any scikit-learn estimator to some of the rows, whatever X holds."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from steadfit._data.inputs import check_targets


def as_rows(X: Any) -> Any:
    """X in a form that `take_rows` can index. Its values are the estimator's to check."""
    if X is None:
        raise TypeError("X must be an array, a frame or a list, got None")
    if sp.issparse(X):
        return X.tocsr()
    return X if hasattr(X, "shape") else np.asarray(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def read_pair(X: Any, y: Any) -> tuple[Any, np.ndarray]:
    X = as_rows(X)
    return X, check_targets(y, X.shape[0])


def fit_and_predict(
    estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, X_test: Any
) -> np.ndarray:
    """The predictions of a fresh copy of the estimator, as (rows, targets)."""
    # A pipeline passes weights on only to a step that is named.
    name = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
    arguments = {} if weights is None else {f"{name}sample_weight": weights}
    prediction = clone(estimator).fit(X, y, **arguments).predict(X_test)
    return np.asarray(prediction, dtype=np.float64).reshape(X_test.shape[0], -1)
