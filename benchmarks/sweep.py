"""Every estimator beside its peer, over shapes, containers and thread counts.

Run ``python -m benchmarks.sweep``. It prints the peer's time over ours, as Markdown. Both run at
their default tolerances, which for the iterative peers are far looser than ours; an NMF peer runs
until it reaches our loss.
"""

import argparse
import time
import timeit
import warnings

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse as sp
import statsmodels.api as sm
from sklearn import decomposition
from sklearn import linear_model as lm
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

import steadfit as sf
from benchmarks.cases import respond
from benchmarks.peers.nmf import scikit_learn, time_to_reach

SHAPES = {
    "tiny": (37, 5),
    "tall": (7000, 43),
    "square": (450, 410),
    "wide": (90, 2700),
    "tall × 10": (33_000, 91),
    "square × 10": (1400, 1300),
    "wide × 10": (290, 8400),
}
CONTAINERS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "frame": pd.DataFrame,
    "sparse": sp.csr_array,
}
ALPHAS = np.geomspace(1e-2, 1e4, 20)


def make(shape, container):
    """Non-negative columns of rank 6 plus noise, thinned if they are to be sparse."""
    rng, (n, p) = np.random.default_rng(7), shape
    X = rng.random((n, 6)) ** 3 @ rng.random((6, p)) + 2 * rng.random(shape)
    if container == "sparse":
        X *= rng.random(shape) < max(0.03, 8 / min(shape))
    return CONTAINERS[container](X), respond(X, rng)


def seconds(function):
    time.sleep(0.12)  # for the BLAS threads of the last contender to rest
    first = timeit.timeit(function, number=1)
    repeats = min(int(0.08 / first) + 2 * (first < 0.3), 50)
    return min([first, *timeit.repeat(function, number=1, repeat=repeats)])


def ratio(ours, peer):
    mine = seconds(ours)
    return seconds(peer) / mine


def fits(ours, peer):
    return lambda X, y: ratio(lambda: ours.fit(X, y), lambda: peer.fit(X, y))


def uses(method, ours, peer):
    def job(X, y):
        first, second = (getattr(model.fit(X, y), method) for model in (ours, peer))
        return ratio(lambda: first(X), lambda: second(X))

    return job


def penalised(name):
    def job(X, y):
        alpha = 0.05 * sf.lasso_path(X, y, alphas=1).alphas[0]
        return fits(getattr(sf, name)(alpha), getattr(lm, name)(alpha))(X, y)

    return job


def factorises(solver):
    def job(X, y):
        rank, dense = min(6, X.shape[1] // 2), X.toarray() if sp.issparse(X) else np.asarray(X)
        model, kl = sf.NMF(rank, loss="kl" if solver == "mu" else "squared"), solver == "mu"

        def loss(W, H):
            P = np.maximum(W @ H, 1e-30, dtype=float)
            return scipy.special.kl_div(dense, P).sum() if kl else np.sum((dense - P) ** 2)

        mine, goal = seconds(lambda: model.fit(X)), loss(model.transform(X), model.components_)
        peer = scikit_learn(X, rank, solver=solver, beta_loss=1 if kl else 2)
        return time_to_reach(*peer, loss, goal, 3 * mine)[0] / mine

    return job


def dense(job):
    return lambda X, y: None if sp.issparse(X) else job(X, y)


def tall(job):
    return lambda X, y: job(X, y) if X.shape[0] > 5 * X.shape[1] else None


def summaries(X, y):
    return ratio(
        lambda: repr(sf.LinearRegression().fit(X, y).summary()),
        lambda: str(sm.OLS(y, sm.add_constant(X)).fit().summary()),
    )


def robust(loss, peer):
    def job(X, y):
        model = sf.RobustRegression(loss)
        return ratio(lambda: model.fit(X, y), lambda: peer(y, sm.add_constant(X)).fit())

    return tall(dense(job))


JOBS = {
    "LinearRegression.fit": fits(sf.LinearRegression(), lm.LinearRegression()),
    "positive=True": dense(fits(*(m.LinearRegression(positive=True) for m in (sf, lm)))),
    "predict": uses("predict", sf.Ridge(), lm.Ridge()),
    "summary": tall(dense(summaries)),
    "gram_schmidt": dense(
        lambda X, y: ratio(lambda: sf.gram_schmidt(X), lambda: scipy.linalg.qr(X, mode="economic"))
    ),
    "Ridge.fit": fits(sf.Ridge(), lm.Ridge()),
    "RidgeCV.fit": fits(sf.RidgeCV(ALPHAS), lm.RidgeCV(ALPHAS)),
    "Lasso.fit": penalised("Lasso"),
    "ElasticNet.fit": penalised("ElasticNet"),
    "LassoCV.fit": fits(sf.LassoCV(cv=3, eps=0.01), lm.LassoCV(cv=3, eps=0.01)),
    "huber": tall(fits(sf.RobustRegression("huber"), lm.HuberRegressor())),
    "absolute": robust("absolute", sm.QuantReg),
    "MAPRegression.fit": dense(fits(sf.MAPRegression(prior="gaussian"), lm.BayesianRidge())),
    "cv_error": lambda X, y: ratio(
        lambda: sf.cv_error(sf.Ridge(), X, y, cv=3), lambda: cross_val_score(lm.Ridge(), X, y, cv=3)
    ),
    "NMF.fit": factorises("cd"),
    "NMF.fit, KL": factorises("mu"),
    "NMF.transform": uses("transform", sf.NMF(4, tol=0.01), decomposition.NMF(4, tol=0.01)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--containers", nargs="+", choices=CONTAINERS, default=CONTAINERS)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    print(f"| work | input | {' | '.join(SHAPES)} |\n|{' --- |' * (len(SHAPES) + 2)}")
    with threadpool_limits(options.threads), warnings.catch_warnings(action="ignore"):
        for container in options.containers:
            cases = [make(shape, container) for shape in SHAPES.values()]
            for name in options.jobs:
                ratios = (JOBS[name](X, y) for X, y in cases)
                cells = (
                    "" if value is None else f"{value:.2g}" if value < 10 else f"{value:.0f}"
                    for value in ratios
                )
                print(f"| {name} | {container} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
