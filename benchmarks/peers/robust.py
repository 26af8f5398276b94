"""Robust regression in R. Each returns its seconds, and its intercept and slopes."""

from benchmarks.peers.external import run_r


def _fit(package, call, X, y):
    script = f"""
    set.seed(1)
    seconds <- best_of(function() fit <<- {call})
    report(seconds = seconds, coef = fit$coefficients)
    """
    found = run_r(package, script, X=X, y=y)
    return found["seconds"], found["coef"]


def rlm(X, y):
    return _fit("MASS", "rlm(cbind(1, X), y, maxit = 100)", X, y)


def quantreg(X, y):
    method = "pfn" if len(y) > 20_000 else "fn" if len(y) > 2000 else "br"
    return _fit("quantreg", f'rq.fit(cbind(1, X), y, method = "{method}")', X, y)


def lmrob(X, y, psi):
    return _fit("robustbase", f'lmrob.fit(cbind(1, X), y, lmrob.control(psi = "{psi}"))', X, y)
