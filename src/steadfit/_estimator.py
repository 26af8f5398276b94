"""What all estimators share: a fit that commits at once, checked columns, and a pickle format."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

PICKLE_FORMAT = 1
"""Raise this when stored attributes change, and migrate older formats in `__setstate__`."""


class Estimator(BaseEstimator):
    n_features_in_: int
    feature_names_in_: np.ndarray

    def _commit(self, fitted: dict[str, Any], n_features: int, names: np.ndarray | None) -> None:
        """Replace all the fitted attributes. Until then, an earlier fit stays whole."""
        state = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        state |= fitted | {"n_features_in_": n_features}
        if names is not None:
            state["feature_names_in_"] = names
        self.__dict__ = state

    def _require_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")

    def _check_columns(self, X: Any, n_features: int) -> None:
        """Check that the input `X`, with `n_features` columns, has the columns of the fit."""
        if hasattr(X, "columns") or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        if n_features != self.n_features_in_:
            raise ValueError(
                f"X has {n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_format": PICKLE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["_format"] > PICKLE_FORMAT:
            raise ValueError(f"this {type(self).__name__} was saved by a newer steadfit; upgrade")
        # Arrays that point into a received message may be misaligned, which kernels cannot take.
        state = deepcopy(state)
        del state["_format"]
        super().__setstate__(state)
