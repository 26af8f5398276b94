"""Checks of arguments. Each error names the argument, the rule and the value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from steadfit._data.inputs import as_floats

Choice = TypeVar("Choice")
_REAL_TYPES: Any = (float, int, Real)  # the built-in types first, since they are quick to test


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    finite: bool = True,
) -> float:
    """Return `value` as a float, if it is a real number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, _REAL_TYPES):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if math.isnan(value) or (finite and math.isinf(value)):
        raise ValueError(f"{name} must be a finite number, got {value}")
    if at_least is not None and value < at_least:
        raise ValueError(f"{name} must be at least {at_least}, got {value}")
    if above is not None and value <= above:
        raise ValueError(f"{name} must be above {above}, got {value}")
    if at_most is not None and value > at_most:
        raise ValueError(f"{name} must be at most {at_most}, got {value}")
    if below is not None and value >= below:
        raise ValueError(f"{name} must be below {below}, got {value}")
    return float(value)


def check_integer(
    name: str, value: Any, *, at_least: int | None = None, at_most: int | None = None
) -> int:
    """Return `value` as an int, if it is an integer within the bounds."""
    if isinstance(value, bool) or not isinstance(value, int | Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    check_number(name, value, at_least=at_least, at_most=at_most)
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[Choice]) -> Choice:
    """Return `value`, if it is one of `choices` (strings, or None)."""
    for choice in choices:
        if isinstance(value, str | None) and value == choice:
            return choice
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_seed(random_state: Any) -> np.random.Generator:
    """Return a generator from a seed, None, a `Generator` or a `RandomState`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    elif not isinstance(random_state, np.random.Generator | None):
        check_integer("random_state", random_state, at_least=0)
    return np.random.default_rng(random_state)


def check_alphas(name: str, alphas: Any) -> np.ndarray:
    """One penalty or several, as a vector."""
    if np.isscalar(alphas) or alphas is None:
        return np.array([check_number(name, alphas, at_least=0)])
    values = np.atleast_1d(as_floats(alphas, name)).astype(np.float64)
    if values.ndim != 1 or len(values) == 0:
        raise ValueError(f"{name} must be a number or a list of numbers, got shape {values.shape}")
    for value in (values.min(), values.max()):
        check_number(name, value, at_least=0)
    return values


def check_grid(alphas: Any) -> int | np.ndarray:
    """A number of penalties to take from the data, or the penalties themselves."""
    if isinstance(alphas, Integral):
        return check_integer("alphas", alphas, at_least=1)
    return check_alphas("alphas", alphas)
