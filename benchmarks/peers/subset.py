"""Exact best-subset search in R."""

from benchmarks.peers.external import run_r

_LEAPS = """
fit <- NULL
seconds <- best_of(function() fit <<- regsubsets(X, y, nvmax = max_size, really.big = TRUE))
report(seconds = seconds, rss = summary(fit)$rss)
"""


def leaps(X, y, max_size):
    """The seconds that `regsubsets` takes, and the least RSS of each size from 1."""
    result = run_r("leaps", _LEAPS, X=X, y=y, max_size=max_size)
    return result["seconds"], result["rss"]
