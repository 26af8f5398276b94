"""How many threads the kernels use, and keeping BLAS out of their way."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController

from steadfit._kernels import cpu

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_blas_owner = threading.Lock()
_section = threading.local()
_forked = False


def _after_fork() -> None:
    # GNU OpenMP hangs in a child whose parent has started threads, unless the child starts none.
    global _blas_owner, _forked
    _blas_owner = threading.Lock()
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def max_threads() -> int:
    """OpenMP's limit, which threadpoolctl and OMP_NUM_THREADS set; 1 in a forked child."""
    return 1 if _forked else cpu.max_threads()


def parallel() -> AbstractContextManager[int]:
    """Hold BLAS to one thread, and yield the number of OpenMP threads to use.

    Sections nest at no cost. The BLAS limit is global, and overlapping limits would leave it
    stuck, so one Python thread owns it at a time; the others get one OpenMP thread each.
    """
    return nullcontext(max_threads()) if getattr(_section, "open", False) else _outermost()


def around_lapack(*shape: int) -> AbstractContextManager[object]:
    """A `parallel` section, unless a matrix of this shape is worth decomposing on BLAS's threads.

    Once woken, those spin for 0.1 s, in the way of the next kernel.
    """
    return parallel() if min(shape) < 800 else nullcontext()


def in_parallel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make the whole function one `parallel` section."""

    @wraps(function)
    def section(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with parallel():
            return function(*args, **kwargs)

    return section


@contextmanager
def _outermost() -> Iterator[int]:
    owner = _blas_owner
    if not owner.acquire(blocking=False):
        yield 1
        return
    try:
        _section.open = True
        with blas_libraries().limit(limits=1):
            yield max_threads()
    finally:
        _section.open = False
        owner.release()
