"""Regularised and robust linear regression, and robust non-negative matrix factorisation."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

from steadfit import losses as losses
from steadfit._config import show_config as show_config
from steadfit._data.moments import Moments as Moments
from steadfit.exceptions import RankWarning as RankWarning


def __getattr__(name: str) -> Any:
    for package in ("regression", "factorization", "evaluation"):
        folder = Path(losses.__file__).parent / package
        for found in pkgutil.iter_modules([str(folder)]):
            if f'"{name}"' in (folder / f"{found.name}.py").read_text():
                module = import_module(f"steadfit.{package}.{found.name}")
                if name in getattr(module, "__all__", ()):
                    return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
