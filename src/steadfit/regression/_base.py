"""The frame around every linear model: input in, `_fit`, attributes out, and prediction."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from steadfit._data.arguments import check_flag
from steadfit._data.dataset import Dataset, RowSource, Source, Summarised
from steadfit._data.design import Design
from steadfit._data.inputs import check_matrix, column_label, column_names, is_lazy
from steadfit._estimator import Estimator
from steadfit.exceptions import RankWarning

_NAMES_IN_WARNING = 10


def read_data(X: Any, y: Any, sample_weight: Any = None) -> RowSource:
    """Check the arguments of a regression fit: a `Dataset`, or `Blocks` for a Dask array."""
    if y is None:
        raise ValueError("regression requires y to be passed, but the target y is None")
    if not is_lazy(X):
        return Dataset.from_input(X, y, sample_weight)
    from steadfit._data.blocks import Blocks

    return Blocks(X, y, sample_weight)


def require_weight(data: RowSource) -> None:
    if data.n_used == 0:
        raise ValueError("sample_weight is zero for every row")


def linear_attributes(coefs: np.ndarray, intercepts: np.ndarray, flat: bool) -> dict[str, Any]:
    """`coef_` and `intercept_` in scikit-learn's shapes, from coefs of (features, targets)."""
    if flat:
        return {"coef_": np.ascontiguousarray(coefs[:, 0]), "intercept_": intercepts[0]}
    return {"coef_": np.ascontiguousarray(coefs.T), "intercept_": intercepts}


def warn_of_rank(
    data: Source, fit_intercept: bool, dependent: np.ndarray | None, advice: str = ""
) -> None:
    """From `_fit`: name the dependent columns, or with None say that the rows are too few."""
    message = f"X has {data.n_features} columns but "
    if dependent is None:
        message += "too few rows, so the columns all depend on each other."
    else:
        shown, more = np.split(dependent, [_NAMES_IN_WARNING])
        message += f"rank {data.n_features - len(dependent)}. Dependent on earlier columns"
        message += " and the intercept: " if fit_intercept else ": "
        message += ", ".join(column_label(data.names, j) for j in shown)
        message += f" and {len(more)} more." if len(more) else "."
    message += " The coefficients are those of minimum norm; drop columns, or add a penalty."
    warnings.warn(message + advice, RankWarning, stacklevel=4)


class LinearModel(RegressorMixin, Estimator):
    """A subclass writes `_fit`, and sets `_multi_output` if y may have several columns."""

    _multi_output = False
    fit_intercept: bool
    coef_: np.ndarray
    intercept_: Any

    def _fit(self, data: Any) -> dict[str, Any]:
        """Check the arguments, solve, and return the fitted attributes, without setting any.

        `data` is a `Dataset`, or `Blocks` of a Dask array, or `Summarised` from `partial_fit`.
        """
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails, an earlier fit stays usable.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_targets) where the model allows
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: a weight of 2 counts the row twice, and 0 drops it.
        """
        data = self._read(X, y, sample_weight)
        require_weight(data)
        self._commit(self._fit(data), data.n_features, data.names)
        return self

    def _read(self, X: Any, y: Any, sample_weight: Any) -> RowSource:
        check_flag("fit_intercept", self.fit_intercept)
        data = read_data(X, y, sample_weight)
        if data.flat or self._multi_output:
            return data
        if data.n_targets > 1:
            raise ValueError(
                f"y has {data.n_targets} columns, but {type(self).__name__} fits one target; "
                "wrap it in sklearn.multioutput.MultiOutputRegressor"
            )
        message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        return read_data(X, y[:, 0] if is_lazy(y) else np.asarray(y)[:, 0], sample_weight)

    def _read_design(self, X: Any, canonical: bool = True) -> Design:
        """New rows for a fitted model."""
        self._require_fitted()
        design = Design(check_matrix(X, canonical=canonical), column_names(X))
        self._check_columns(X, design.n_features)
        return design

    def predict(self, X: Any) -> Any:
        """Return ``X @ coef_.T + intercept_`` in float64; lazily, for a Dask array."""
        if not is_lazy(X):
            return self._predict(self._read_design(X, canonical=False))
        from steadfit._data.blocks import map_rows

        self._require_fitted()
        function = partial(_predict_block, coef=self.coef_, intercept=self.intercept_)
        prediction = map_rows(function, X, self.coef_.shape[:-1])
        self._check_columns(X, X.shape[1])
        return prediction

    def _predict(self, design: Design) -> np.ndarray:
        return _predict(design, self.coef_, self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._multi_output
        return tags


def _predict(design: Design, coef: np.ndarray, intercept: Any) -> np.ndarray:
    prediction = design.dot(coef.T)
    if not np.isfinite(prediction).all():
        design.require_finite()
    prediction += intercept
    return prediction


def _predict_block(X: Any, coef: np.ndarray, intercept: Any) -> np.ndarray:
    return _predict(Design.from_input(X), coef, intercept)


class StreamingModel(LinearModel):
    """A model that needs only the `Moments` of its rows.

    To let `partial_fit` carry on after `fit`, `_fit` returns any moments it made as ``moments_``.
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is the exact fit to all the rows so far, in any order of batches.

        Only their `Moments` are kept, as ``moments_``. The arguments are those of `fit`.
        """
        data = self._read(X, y, sample_weight)
        names, earlier = data.names, getattr(self, "moments_", None)
        if hasattr(self, "n_features_in_"):
            self._check_columns(X, data.n_features)
            names = getattr(self, "feature_names_in_", None)
        if earlier is None and hasattr(self, "n_features_in_"):
            raise ValueError(
                "partial_fit cannot continue this fit, which was solved without a Gram matrix; "
                "give every batch, the first too, to partial_fit"
            )
        if earlier is None:
            require_weight(data)
            moments = data.moments("auto")
        elif len(earlier.scale) != data.n_features + data.n_targets:
            raise ValueError(f"y has {data.n_targets} columns, unlike the earlier batches")
        else:
            moments = earlier + data.moments("auto") if data.n_used else earlier
        fitted = self._fit(Summarised(moments, data.flat, names)) | {"moments_": moments}
        self._commit(fitted, data.n_features, names)
        return self
