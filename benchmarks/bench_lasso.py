"""Each peer runs at its loosest tolerance whose objective is, at every alpha, within 1e-6 of the
null objective above ours. One that is already far behind at a looser tolerance is listed as "over"
that time."""

import warnings

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import KFold

from benchmarks.cases import regression, sparse_regression
from benchmarks.peers.lasso import PEERS
from steadfit import Lasso, LassoCV, lasso_path

SHAPES = {
    "small": (400, 20, 0.5),
    "wide": (500, 20_000, 0.5),
    "correlated": (2_000, 1_000, 0.9),
    "sparse": (10_000, 30_000, 0.002),
    "tall": (100_000, 200, 0.5),
}


def load(shape, order):
    n, p, value = SHAPES[shape]
    if shape == "sparse":
        return *sparse_regression(n, p, value), f"sparse {n:,} × {p:,}, {value:.1%}"
    return *regression(n, p, value, order), f"{n:,} × {p:,}, ρ {value}, {order} order"


def objectives(X, y, alphas, coefs):
    """Over the null objective, with the best intercept."""
    return ((y[:, None] - X @ coefs).var(axis=0) + 2 * alphas * abs(coefs).sum(axis=0)) / y.var()


def race_peers(race, X, y, alphas, coefs):
    ours, lowest = objectives(X, y, alphas, coefs), np.inf
    for name, (solve, tolerances) in PEERS.items():
        with race.optional(name), warnings.catch_warnings(action="ignore"):
            for tol in tolerances:
                found, seconds = solve(X, y, alphas, tol, budget=0.05)
                complete = found.shape == coefs.shape
                excess = objectives(X, y, alphas, found) - ours if complete else np.array(np.inf)
                lowest = min(lowest, excess.min())
                behind = seconds > max(2 * min(race.peers.values(), default=np.inf), 0.1)
                if excess.max() <= 1e-6:
                    race.record(name, seconds if behind else solve(X, y, alphas, tol, budget=1)[1])
                elif behind:
                    race.record(f"{name} over", seconds)
                else:
                    continue
                break
    race.accuracy = f"objective at most {max(-lowest, 1e-16):.0e} above any peer's"


@pytest.mark.parametrize(
    ("shape", "target"), [("small", 4), ("wide", 2), ("correlated", 2), ("sparse", 2)]
)
def test_path(race, shape, target):
    X, y, case = load(shape, "F")
    race.describe("`lasso_path`, 100 α", case, target)
    path = race.ours(lambda: lasso_path(X, y))
    race_peers(race, X, y, path.alphas, path.coefs)


def test_tall_path(race):
    X, y, case = load("tall", "C")
    race.describe("`lasso_path`, 100 α", case, target=0.8)
    path = race.ours(lambda: lasso_path(X, y))
    race.peer("`X.T @ X`", lambda: X.T @ X)
    memory = race.peak_memory(lambda: lasso_path(X, y)) / X.nbytes
    race.accuracy = f"gap {path.dual_gaps.max() / y.var():.0e}; allocates {memory:.2f} of X"


@pytest.mark.parametrize(("shape", "target"), [("small", 15), ("tall", 8)])
def test_cross_validation(race, shape, target):
    X, y, case = load(shape, "C")
    race.describe("`LassoCV`, 5 folds", case, target)
    ours = race.ours(lambda: LassoCV().fit(X, y))
    same_folds = linear_model.LassoCV(cv=KFold(5, shuffle=True, random_state=0))
    peer = race.peer("scikit-learn", lambda: same_folds.fit(X, y))
    difference = abs(ours.mse_path_[:100] / peer.mse_path_ - 1).max()
    race.accuracy = f"fold errors within {difference:.0e} of the peer's"


@pytest.mark.parametrize("strength", ["strong", "weak"])
@pytest.mark.parametrize(
    ("shape", "order"), [(s, o) for s in SHAPES for o in ("F" if s == "sparse" else "CF")]
)
def test_fit(race, shape, order, strength):
    X, y, case = load(shape, order)
    ratio = 0.3 if strength == "strong" else 1e-2 if X.shape[1] > X.shape[0] else 1e-3
    alphas = ratio * lasso_path(X, y, alphas=1).alphas
    race.describe(f"`Lasso.fit`, {ratio:g} of α_max", case, target=1)
    model = race.ours(lambda: Lasso(alphas[0]).fit(X, y))
    race_peers(race, X, y, alphas, model.coef_[:, None])


def test_small_fit(race):
    X, y, case = load("small", "C")
    race.describe("`Lasso.fit`, against scikit-learn", case, target=2)
    ours = race.ours(lambda: Lasso(0.05).fit(X, y))
    peer = race.peer("scikit-learn", lambda: linear_model.Lasso(0.05).fit(X, y))
    race.accuracy = f"gap {ours.dual_gap_:.0e}, the peer's {peer.dual_gap_:.0e}"
