"""The arguments that the lasso's estimators and its path function share."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit._data.arguments import (
    check_choice,
    check_flag,
    check_grid,
    check_integer,
    check_number,
)
from steadfit._data.dataset import Source
from steadfit._data.inputs import as_floats
from steadfit._data.limits import require_memory
from steadfit._solvers.lasso.problem import Problem, Settings, alpha_grid


def check_settings(data: Source, l1_ratio: Any, given: Mapping[str, Any]) -> Settings:
    """The solver's settings, from arguments with the names of `ElasticNet`'s."""
    factors: Any = 1.0
    if given["penalty_factor"] is not None:
        factors = _per_column("penalty_factor", given["penalty_factor"], data)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError("penalty_factor must be finite and not negative")
    lower, upper = _check_bounds(given["bounds"], check_flag("positive", given["positive"]), data)
    return Settings(
        l1_ratio=check_number("l1_ratio", l1_ratio, at_least=0, at_most=1),
        fit_intercept=check_flag("fit_intercept", given["fit_intercept"]),
        penalty_factor=factors,
        lower=lower,
        upper=upper,
        standardize=check_flag("standardize", given["standardize"]),
        tol=check_number("tol", given["tol"], at_least=0),
        max_iter=check_integer("max_iter", given["max_iter"], at_least=1, at_most=2**31),
    )


def _per_column(name: str, values: Any, data: Source) -> np.ndarray:
    """One number for each column. A labelled Series is matched to the column names."""
    if hasattr(values, "reindex") and data.names is not None and values.index.dtype.kind == "O":
        if sorted(map(str, values.index)) != sorted(data.names):
            raise ValueError(f"the labels of {name} must be the column names of X")
        values = values.reindex(data.names)
    array = as_floats(values, name).astype(np.float64)
    if array.shape not in ((), (data.n_features,)):
        raise ValueError(
            f"{name} must have one value for each of the {data.n_features} columns of X, "
            f"got shape {array.shape}"
        )
    if np.isnan(array).any():
        raise ValueError(f"{name} contains NaN")
    return np.broadcast_to(array, data.n_features)


def _check_bounds(bounds: Any, positive: bool, data: Source) -> tuple[Any, Any]:
    if bounds is None:
        return 0.0 if positive else -np.inf, np.inf
    if isinstance(bounds, str | dict) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise TypeError(f"bounds must be a pair (lower, upper), got {bounds!r}")
    lower, upper = (
        _per_column("bounds", default if bound is None else bound, data)
        for bound, default in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if positive:
        lower = np.maximum(lower, 0)
    empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if empty.any():
        j = int(empty.argmax())
        raise ValueError(
            f"bounds{' with positive=True' * positive} leave no value for coefficient {j}: "
            f"it must be at least {lower[j]} and at most {upper[j]}"
        )
    return lower, upper


def check_inert(given: Mapping[str, Any]) -> None:
    """Check the arguments of scikit-learn that choose among ways to the same solution."""
    check_flag("copy_X", given["copy_X"])
    check_choice("selection", given["selection"], ("cyclic", "random"))
    precompute = given["precompute"]
    if not isinstance(precompute, bool | np.bool_ | np.ndarray):
        check_choice("precompute", precompute, ("auto",))


def falling_grid(alphas: Any) -> int | np.ndarray:
    """The size of a default grid, or the given alphas in decreasing order."""
    grid = check_grid(100 if alphas is None else alphas)
    return grid if isinstance(grid, int) else np.sort(grid)[::-1].copy()


def check_eps(eps: Any, n_rows: float, n_features: int) -> float:
    if eps is None:
        return 1e-2 if n_features > n_rows else 1e-3
    return check_number("eps", eps, above=0, at_most=1)


def default_grid(problems: list[Problem], count: int, eps: float) -> np.ndarray:
    if problems[0].settings.l1_ratio == 0:
        raise ValueError(
            "Automatic alpha grid generation is not supported for l1_ratio=0, since no alpha "
            "makes the coefficients zero; pass alphas, or use RidgeCV or ridge_path"
        )
    require_memory(8.0 * count * problems[0].design.n_features, "the path", "use fewer alphas")
    # Where no column is of any use, every alpha gives the same fit.
    return alpha_grid(max(problem.alpha_max() for problem in problems) or 1.0, count, eps)


def warn_unconverged(settings: Settings, stacklevel: int) -> None:
    warnings.warn(
        f"Objective did not converge: the duality gap is above tol={settings.tol:g} after "
        f"max_iter={settings.max_iter} rounds. Raise max_iter; if that does not help, some columns "
        "are almost dependent, so raise alpha or drop them.",
        ConvergenceWarning,
        stacklevel=stacklevel + 1,
    )
