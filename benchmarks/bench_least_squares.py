import numpy as np
import pytest
import scipy.linalg

from benchmarks.cases import regression
from benchmarks.peers import least_squares as peers
from steadfit import LinearRegression, Ridge, RidgeCV, gram_schmidt

TALL = "100,000 × 200"


def difference(ours, theirs):
    return f"differs by {abs(ours - theirs).max() / abs(theirs).max():.0e}"


@pytest.mark.parametrize(("n", "p", "target"), [(100_000, 200, 4), (400, 20, 2)])
def test_ols(race, n, p, target):
    X, y = regression(n, p)
    race.describe("`LinearRegression`", f"{n:,} × {p}", target)
    model = race.ours(lambda: LinearRegression().fit(X, y))
    theirs = race.peer("scikit-learn", lambda: peers.sklearn_ols(X, y))
    race.accuracy = difference(model.coef_, theirs)
    if n > 1000:  # on a small problem the race is between estimators
        race.peer("`lstsq`", lambda: peers.numpy_lstsq(X, y))
        single = X.astype("f4")
        share = race.peak_memory(lambda: LinearRegression().fit(single, y)) / single.nbytes
        race.accuracy += f"; allocates {share:.2f} of a float32 X"


def test_ridge(race):
    X, y = regression(100_000, 200)
    race.describe("`Ridge`", TALL, target=0.8)
    model = race.ours(lambda: Ridge().fit(X, y))
    race.peer("`X.T @ X`", lambda: X.T @ X)
    theirs = race.peer("scikit-learn", lambda: peers.sklearn_ridge(X, y))
    race.accuracy = difference(model.coef_, theirs)


def test_ridge_cv(race):
    X, y = regression(100_000, 200)
    race.describe("`RidgeCV`, leave-one-out, 100 α", TALL, target=25)
    model = race.ours(lambda: RidgeCV().fit(X, y))
    theirs = race.peer("scikit-learn", lambda: peers.sklearn_ridge_cv(X, y, model.cv_result_.grid))
    race.accuracy = difference(model.coef_, theirs)


def test_gram_schmidt(race):
    X, _ = regression(100_000, 200)
    race.describe("`gram_schmidt`", TALL, target=2)
    q = race.ours(lambda: gram_schmidt(X)).q
    race.peer("`scipy.linalg.qr`", lambda: scipy.linalg.qr(X, mode="economic"))
    race.accuracy = f"Q'Q − I is {abs(q.T @ q - np.eye(200)).max():.0e}"
