import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import base, rng
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from steadfit import (
    LinearRegression,
    Ridge,
    RidgeCV,
    bias_variance,
    bias_variance_curve,
    compare,
    cv_error,
)


@pytest.mark.parametrize("container", [np.asarray, sp.coo_array, pd.DataFrame, np.ndarray.tolist])
def test_cv_error_pools_the_held_out_errors(container):
    (X, y), model = base(53), KNeighborsRegressor()
    held_out = cross_val_predict(model, X, y, cv=KFold(4, shuffle=True, random_state=0))
    assert cv_error(model, container(X), y, cv=4).mean == pytest.approx(
        np.mean((y - held_out) ** 2)
    )


def test_cv_error_agrees_with_the_cv_estimators():
    (X, y), weights = base(), np.arange(60) % 3
    error, curve = cv_error(Ridge(2), X, y, sample_weight=weights), RidgeCV([2], cv=5)
    curve = curve.fit(X, y, weights).cv_result_
    assert_allclose([error.mean, error.stderr], [curve.mean[0], curve.stderr[0]])


def test_cv_error_takes_a_pipeline_over_text_columns():
    frame = pd.DataFrame({"kind": list("abc") * 20}, index=np.arange(60)[::-1])
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(drop="first"), ["kind"])), Ridge(0)
    )
    assert cv_error(model, frame, np.arange(60) % 3, sample_weight=np.ones(60)).mean < 1e-25


def test_compare_uses_the_same_folds():
    X, y = base()
    models = {"least squares": LinearRegression(), "<ridge>": Ridge(30)}
    table = compare(models, X[:40], y[:40], cv=4, test=(X[40:], y[40:]), random_state=7)
    ols, ridge = (cv_error(m, X[:40], y[:40], cv=4, random_state=7) for m in models.values())
    assert_allclose(table["mean"], [ols.mean, ridge.mean])
    gaps = ridge.fold_errors - ols.fold_errors
    assert_allclose(table["excess_stderr"], [0, gaps.std(ddof=1) / 2])
    errors = (y[40:] - Ridge(30).fit(X[:40], y[:40]).predict(X[40:])) ** 2
    assert table["<ridge>", "test_mean"] == pytest.approx(errors.mean())
    assert table["<ridge>", "test_stderr"] == pytest.approx(errors.std(ddof=1) / np.sqrt(20))
    assert table["best"] == "least squares"


def test_bias_and_variance_of_ridge_match_the_closed_form():
    X, X_test, coef, noise = (
        rng(0).normal(size=(30, 5)),
        rng(1).normal(size=(40, 5)),
        np.ones(5),
        0.7,
    )
    alphas = [5.0, 50.0]
    curve = bias_variance_curve(
        Ridge(fit_intercept=False),
        X_test=X_test,
        param="alpha",
        values=alphas,
        sampler=lambda generator: (X, X @ coef + noise * generator.normal(size=30)),
        true_function=lambda rows: rows @ coef,
        n_rounds=600,
    )
    smoothers = [X_test @ np.linalg.solve(X.T @ X + alpha * np.eye(5), X.T) for alpha in alphas]
    assert_allclose(curve.variance, [noise**2 * (S**2).sum(axis=1).mean() for S in smoothers], 0.08)
    assert_allclose(
        curve.bias2, [np.mean((S @ X @ coef - X_test @ coef) ** 2) for S in smoothers], 0.08
    )
    assert curve.noise == pytest.approx(noise**2, rel=0.03)


def test_resampling_splits_the_mean_squared_error_exactly():
    X, y = base()
    draws = [generator.integers(40, size=40) for generator in rng(0).spawn(10)]
    predictions = np.array([Ridge(5).fit(X[rows], y[rows]).predict(X[40:]) for rows in draws])
    result = bias_variance(Ridge(5), X[:40], y[:40], X[40:], y[40:], n_rounds=10)
    assert result.mse == pytest.approx(np.mean((predictions - y[40:]) ** 2))
    assert result.variance == pytest.approx(predictions.var(axis=0).mean())
    assert result.noise is None


def test_parallel_rounds_give_the_same_result():
    X, y = base()
    serial, parallel = (
        bias_variance_curve(Ridge(), X, y, X, y, "alpha", [1, 9], n_rounds=6, n_jobs=n_jobs)
        for n_jobs in (None, 2)
    )
    assert_array_equal(serial.mse, parallel.mse)


def test_missing_arguments_are_named():
    X, y = base()
    with pytest.raises(ValueError, match="sampler"):
        bias_variance(Ridge(), X_test=X, y_test=y)
    with pytest.raises(ValueError, match="y_test"):
        bias_variance(Ridge(), X, y, X)
    with pytest.raises(ValueError, match="values"):
        bias_variance_curve(Ridge(), X, y, X, y, "alpha")
    with pytest.raises(ValueError, match="outside"):
        cv_error(Ridge(), X, y, cv=[([0, 1], [60])])
