"""The compiled kernels, in the build that suits this CPU.

Look a kernel up when it is called, as in ``_kernels.moments.accumulate(...)``, so that
`use_level` takes effect. Each is imported on first use.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from steadfit._kernels import cpu
from steadfit._kernels.threads import around_lapack, in_parallel, max_threads, parallel

if TYPE_CHECKING:
    from steadfit._kernels import (  # noqa: F401  (the stubs of what `__getattr__` loads)
        compensated,
        gram_schmidt,
        interior,
        irls,
        lasso,
        lasso_prepare,
        leave_one_out,
        losses,
        moments,
        nmf_entries,
        nmf_steps,
        nmf_tiles,
        products,
        s_estimate,
        subset,
    )

__all__ = [
    "LEVELS",
    "around_lapack",
    "cpu",
    "in_parallel",
    "level",
    "max_threads",
    "parallel",
    "use_level",
]

LEVELS = ("baseline", "avx2") if cpu.has_avx2() else ("baseline",)
level = "baseline" if os.environ.get("STEADFIT_CPU") == "baseline" else LEVELS[-1]

_loaded: dict[tuple[str, str], ModuleType] = {}


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    if (level, name) not in _loaded:
        try:
            _loaded[level, name] = import_module(f"{__name__}.{level}.{name}")
        except ModuleNotFoundError as error:
            raise AttributeError(f"there is no kernel named {name!r}") from error
    return _loaded[level, name]


@contextmanager
def use_level(name: str) -> Iterator[None]:
    """Run the kernels built for one of `LEVELS`, in the whole process."""
    global level
    if name not in LEVELS:
        raise ValueError(f"this CPU runs the levels {LEVELS}, not {name!r}")
    previous, level = level, name
    try:
        yield
    finally:
        level = previous
