import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import parameters, rng
from robust_cases import (
    BOUNDED,
    SMOOTH,
    absolute_objective,
    contaminated,
    least_absolute_objective,
    violation,
)
from scipy.optimize import minimize
from sklearn.model_selection import KFold

from steadfit import ElasticNet, LassoCV, RobustRegression, RobustRegressionCV

SHAPES = pytest.mark.parametrize("shape", [(200, 12), (80, 300)], ids=["tall", "wide"])


@SHAPES
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_squared_loss_is_the_elastic_net(shape, l1_ratio):
    (X, y, _), weights = contaminated(*shape, n_active=4), rng(1).random(shape[0])
    found = RobustRegression("squared", alpha=0.3, l1_ratio=l1_ratio).fit(X, y, weights)
    expected = ElasticNet(0.3, l1_ratio=l1_ratio).fit(X, y, weights)
    assert_allclose(parameters(found), parameters(expected), atol=1e-7)


@SHAPES
@pytest.mark.parametrize("loss", SMOOTH[1:])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.15, 1), (0.3, 0.5), (3, 0)])
def test_the_optimality_conditions_hold(shape, loss, alpha, l1_ratio):
    (X, y, _), weights = contaminated(*shape, n_active=4), 1 + rng(1).integers(2, size=shape[0])
    model = RobustRegression(loss, alpha=alpha, l1_ratio=l1_ratio).fit(X, y, weights)
    assert violation(model, X, y, weights) < 1e-8


@pytest.mark.parametrize("loss", ["huber", "welsch"])
def test_a_large_sparse_design(loss):
    X = sp.random_array((1500, 2500), density=0.01, format="csr", rng=rng(0))
    y = X[:, :40] @ np.full(40, 3.0) + 0.3 * rng(1).standard_cauchy(1500)
    model = RobustRegression(loss, alpha=1e-3).fit(X, y)
    assert violation(model, X, y) < 1e-8
    assert np.count_nonzero(model.coef_[:40]) > 20


@pytest.mark.parametrize("shape", [(200, 12), (80, 300), (3000, 5)], ids=str)
def test_the_absolute_loss_with_an_l1_penalty_is_exact(shape):
    X, y, _ = contaminated(*shape, n_active=3)
    model = RobustRegression("absolute", alpha=0.1).fit(X, y)
    least = least_absolute_objective(X, y, alpha=0.1)
    assert absolute_objective(model, X, y) == pytest.approx(least, rel=1e-9)
    assert 0 < np.count_nonzero(model.coef_) < min(shape)


@pytest.mark.parametrize("shape", [(40, 5), (30, 80)], ids=str)
def test_the_absolute_loss_with_an_l2_penalty_meets_its_dual(shape):
    X, y, _ = contaminated(*shape, n_active=3)
    model, n = RobustRegression("absolute", alpha=2, l1_ratio=0).fit(X, y), len(y)
    dual = minimize(
        lambda a: np.sum((a @ X / n) ** 2) / 4 - a @ y / n,
        np.zeros(n),
        bounds=[(-1, 1)] * n,
        constraints={"type": "eq", "fun": np.sum},
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    assert absolute_objective(model, X, y) == pytest.approx(-dual.fun, rel=1e-8)


@SHAPES
@pytest.mark.parametrize("loss", ["welsch", "huber", "absolute"])
def test_cross_validation_recovers_what_the_lasso_loses(shape, loss):
    X, y, coef = contaminated(*shape, n_active=4)
    model = RobustRegressionCV(loss).fit(X, y)
    errors = [np.linalg.norm(each.coef_ - coef) for each in (model, LassoCV().fit(X, y))]
    assert errors[0] < 0.4 * errors[1]
    refit = RobustRegression(loss, alpha=model.alpha_).fit(X, y)
    assert_allclose(model.coef_, refit.coef_, atol=1e-9)


@SHAPES
@pytest.mark.parametrize("loss", BOUNDED)
def test_cross_validation_resists_leverage_points(shape, loss):
    X, y, coef = contaminated(*shape, share=0, n_active=4)
    bad = len(y) // 8
    X[:bad], y[:bad] = X[:bad] + 6, -60
    assert np.linalg.norm(RobustRegressionCV(loss).fit(X, y).coef_ - coef) < 0.8


@pytest.mark.parametrize("loss", ["huber", "welsch"])
def test_the_curve_is_that_of_separate_fits(loss):
    (X, y, _), alphas, folds = (
        contaminated(150, 5),
        [1, 0.1, 0.01],
        KFold(3, shuffle=True, random_state=1),
    )
    model = RobustRegressionCV(loss, alphas=alphas, cv=folds, rule="1se").fit(X, y)
    sizes = np.empty((3, 150))
    for train, test in folds.split(X):
        for row, alpha in zip(sizes, alphas, strict=True):
            fit = RobustRegression(loss, alpha=alpha).fit(X[train], y[train])
            row[test] = abs(y[test] - fit.predict(X[test]))
    limit = 2.5 * np.median(sizes, axis=1).min() / 0.6745
    assert_allclose(model.cv_result_.mean, (np.minimum(sizes, limit) ** 2).mean(axis=1), 5e-3)
    assert model.alpha_ == model.cv_result_.best_1se


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_the_absolute_loss_on_a_sparse_design_is_exact(alpha):
    X = sp.random_array((3000, 150), density=0.03, format="csr", rng=rng(0))
    y = X @ rng(1).normal(size=150) + rng(2).standard_cauchy(3000)
    model = RobustRegression("absolute", alpha=alpha).fit(X, y)
    least = least_absolute_objective(X, y, alpha=alpha)
    assert absolute_objective(model, X, y) == pytest.approx(least, rel=1e-9)
