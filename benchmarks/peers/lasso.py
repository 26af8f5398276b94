"""Lasso peers. Each solves at `alphas` to `tol`, with an intercept, and returns the coefficients
(features × alphas) and its best time over `budget` seconds of repeats."""

import time

import numpy as np
import scipy.sparse as sp

from benchmarks.peers.external import run_python, run_r

MAX_ITER = 100_000


def _timed(function, budget):
    times = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        coefs = function()
        times.append(time.perf_counter() - start)
    return coefs, min(times)


def _centred(X, y):
    """The arguments that give an intercept to a path function which has none."""
    means = X.mean(axis=0)
    if sp.issparse(X):
        return {"X": X, "y": y - y.mean(), "X_offset": means, "X_scale": np.ones(len(means))}
    return {"X": np.subtract(X, means, order="F"), "y": y - y.mean()}


def scikit_learn(X, y, alphas, tol, budget):
    from sklearn.linear_model import Lasso, lasso_path

    limits = {"tol": tol, "max_iter": MAX_ITER}
    if len(alphas) == 1:
        return _timed(lambda: Lasso(alphas[0], **limits).fit(X, y).coef_[:, None], budget)
    return _timed(lambda: lasso_path(**_centred(X, y), alphas=alphas, **limits)[1], budget)


def celer(X, y, alphas, tol, budget):
    from celer import celer_path

    def path():
        return celer_path(**_centred(X, y), pb="lasso", alphas=alphas, tol=tol, prune=True)[1]

    return _timed(path, budget)


def skglm(X, y, alphas, tol, budget):
    from skglm import Lasso

    def path(X, y, alphas):
        X = X if sp.issparse(X) else np.asfortranarray(X)
        return Lasso(tol=tol * alphas[0]).path(X, y, alphas)[1][:-1]

    path(X[:20, :5], y[:20], alphas[:1])  # compiles
    return _timed(lambda: path(X, y, alphas), budget)


def _parts(X):
    if sp.issparse(X):
        return {"values": X.data, "rows": X.indices, "starts": X.indptr}
    return {"X": X}


def glmnet(X, y, alphas, tol, budget):
    build = "X <- Matrix::sparseMatrix(i = rows, p = starts, x = values, index1 = FALSE, "
    build += "dims = c(length(y), length(starts) - 1))"
    script = f"""
    {build if sp.issparse(X) else ""}
    glmnet.control(fdev = 0, devmax = 1)
    solve <- function() fit <<- glmnet(X, y, lambda = alphas, standardize = FALSE, thresh = {tol})
    report(seconds = best_of(solve, {budget}), coefs = as.matrix(fit$beta))
    """
    found = run_r("glmnet", script, y=y, alphas=alphas, **_parts(X))
    return found["coefs"], found["seconds"]


def adelie(X, y, alphas, tol, budget):
    build = (
        f"X = np.asarray(X, order={'F' if np.isfortran(X) else 'C'!r})"
        if type(X) is np.ndarray
        else (f"X = sp.csc_matrix((values, rows.astype('i4'), starts.astype('i4')), {X.shape})")
    )
    script = f"""
import adelie as ad, scipy.sparse as sp
{build}
def solve(threads):
    global state
    wrap = ad.matrix.sparse if sp.issparse(X) else ad.matrix.dense
    state = ad.grpnet(wrap(X, n_threads=threads), ad.glm.gaussian(y), lmda_path=alphas, tol={tol},
                      early_exit=False, progress_bar=False, n_threads=threads)
seconds = min(best_of(lambda: solve(threads), {budget / 2}) for threads in (1, 2))
report(seconds=seconds, coefs=state.betas.toarray().T)
"""
    found = run_python("STEADFIT_ADELIE_PYTHON", script, y=y, alphas=alphas, **_parts(X))
    return found["coefs"], found["seconds"]


PEERS = {
    "adelie": (adelie, 10.0 ** -np.arange(6, 15)),
    "glmnet": (glmnet, 10.0 ** -np.arange(6, 15)),
    "scikit-learn": (scikit_learn, 10.0 ** -np.arange(2, 10)),
    "celer": (celer, 10.0 ** -np.arange(2, 10)),
    "skglm": (skglm, 10.0 ** -np.arange(1, 10)),
}
"""Each peer with its tolerances, loosest first."""
