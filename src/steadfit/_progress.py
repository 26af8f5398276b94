"""The progress bar behind ``verbose=True``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress(verbose: Any, total: int | None, unit: str) -> Iterator[Callable[..., object]]:
    """Yield a function that counts one step, or the given number, on a bar if `verbose`."""
    if not verbose:
        yield lambda steps=1: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as bar:
        yield bar.update
