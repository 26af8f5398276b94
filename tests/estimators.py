"""One of each estimator, for the tests that hold for all of them."""

import numpy as np
import pytest
from reference import rng

import steadfit as sf

STREAMING = [sf.LinearRegression(), sf.Ridge(3), sf.Lasso(0.05), sf.ElasticNet(0.05)]
CROSS_VALIDATED = [
    sf.RidgeCV(cv=3),
    sf.LassoCV(cv=3),
    sf.ElasticNetCV(cv=3),
    sf.BestSubset("cv", cv=3),
]
ROBUST = [sf.RobustRegression(loss) for loss in sf.losses.LOSSES]
REGRESSORS = [
    *STREAMING,
    *CROSS_VALIDATED,
    *ROBUST,
    sf.LinearRegression(solver="gram_schmidt"),
    sf.LinearRegression(solver="gradient"),
    sf.LinearRegression(positive=True),
    sf.Ridge(df=2),
    sf.RidgeCV(),
    sf.Lasso(radius=3),
    sf.BestSubset(),
    sf.RobustRegression("huber", alpha=0.05),
    sf.RobustRegression(alpha=0.01),
    sf.RobustRegressionCV(cv=3, alphas=8),
    sf.MAPRegression(),
    sf.MAPRegression(prior="gaussian"),
    sf.MAPRegression("cauchy"),
]
FACTORISERS = [
    sf.NMF(2),
    sf.NMF(2, loss="kl"),
    sf.NMF(2, loss="l21"),
    sf.NMF(2, loss="truncated_cauchy"),
    sf.NMF(2, loss="adaptive"),
    sf.NMFCV(),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: " ".join(repr(model).split()))


def sample(n=90, p=5):
    """A non-negative X with some zeros, which every dtype holds exactly, and a y with outliers."""
    X = np.round(4 * rng(0).random((n, 2)) ** 2 @ rng(1).random((2, p)) + 3 * rng(2).random((n, p)))
    y = X[:, :3] @ [1.0, -2.0, 3.0] + 5 + rng(3).normal(size=n)
    y[::15] += 12
    return X, y


def outcome(model, X):
    """What a fitted model makes of X."""
    if hasattr(model, "predict"):
        return model.predict(X)
    return model.inverse_transform(model.transform(X))
