"""Quick refusals of jobs that cannot fit in memory."""

import os


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse `what` if it needs more than the machine's memory.

    Linux and macOS grant such a request and kill the process later; Windows refuses it itself.
    """
    if n_bytes < 2**28 or os.name != "posix":
        return
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if n_bytes > available:
        raise ValueError(
            f"{what} would need {n_bytes / 2**30:,.0f} GiB of memory, and this machine has "
            f"{available / 2**30:,.0f} GiB; {remedy}"
        )
