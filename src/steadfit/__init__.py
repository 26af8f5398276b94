"""Regularised and robust linear regression, and robust non-negative matrix factorisation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadfit import losses
from steadfit._config import show_config
from steadfit._data.moments import Moments
from steadfit.evaluation.coefficients import FTest
from steadfit.evaluation.cross_validation import CVError, compare, cv_error
from steadfit.evaluation.cv_result import CVResult
from steadfit.evaluation.decomposition import (
    BiasVariance,
    BiasVarianceCurve,
    bias_variance,
    bias_variance_curve,
)
from steadfit.evaluation.inference import Influence
from steadfit.evaluation.table import Table
from steadfit.exceptions import RankWarning
from steadfit.regression.lasso import ElasticNet, Lasso
from steadfit.regression.lasso_cv import ElasticNetCV, LassoCV
from steadfit.regression.lasso_path import LassoPath, lasso_path
from steadfit.regression.linear import LinearRegression
from steadfit.regression.orthogonal import GramSchmidt, gram_schmidt
from steadfit.regression.ridge import Ridge, RidgePath, ridge_path
from steadfit.regression.ridge_cv import RidgeCV

if TYPE_CHECKING:
    from steadfit.factorization.nmf import NMF
    from steadfit.factorization.nmf_cv import NMFCV
    from steadfit.regression.best_subset import BestSubset, Subset
    from steadfit.regression.posterior import MAPRegression
    from steadfit.regression.robust import RobustRegression
    from steadfit.regression.robust_cv import RobustRegressionCV

__all__ = [
    "NMF",
    "NMFCV",
    "BestSubset",
    "BiasVariance",
    "BiasVarianceCurve",
    "CVError",
    "CVResult",
    "ElasticNet",
    "ElasticNetCV",
    "FTest",
    "GramSchmidt",
    "Influence",
    "Lasso",
    "LassoCV",
    "LassoPath",
    "LinearRegression",
    "MAPRegression",
    "Moments",
    "RankWarning",
    "Ridge",
    "RidgeCV",
    "RidgePath",
    "RobustRegression",
    "RobustRegressionCV",
    "Subset",
    "Table",
    "bias_variance",
    "bias_variance_curve",
    "compare",
    "cv_error",
    "gram_schmidt",
    "lasso_path",
    "losses",
    "ridge_path",
    "show_config",
]

# The families with the most code are imported on first use.
_LAZY = {
    "BestSubset": "regression.best_subset",
    "MAPRegression": "regression.posterior",
    "NMF": "factorization.nmf",
    "NMFCV": "factorization.nmf_cv",
    "RobustRegression": "regression.robust",
    "RobustRegressionCV": "regression.robust_cv",
    "Subset": "regression.best_subset",
}


def _publish(namespace: dict[str, Any]) -> None:
    # A pickle names a class by its module. With the public name there, the code is free to move.
    for name in namespace.keys() & __all__:
        if isinstance(value := namespace[name], type):
            value.__module__ = __name__
            globals()[name] = value


_publish(globals())


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        _publish(vars(import_module(f"steadfit.{_LAZY[name]}")))
        return globals()[name]
    # On first use too, since matplotlib is optional and reading the metadata is slow.
    if name == "plot":
        return import_module("steadfit.plot")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
