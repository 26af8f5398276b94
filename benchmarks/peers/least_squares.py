"""Peers for least squares and ridge. Each returns the slopes."""

import numpy as np
from sklearn import linear_model


def sklearn_ols(X, y):
    return linear_model.LinearRegression().fit(X, y).coef_


def numpy_lstsq(X, y):
    return np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0][:-1]


def sklearn_ridge(X, y):
    return linear_model.Ridge().fit(X, y).coef_


def sklearn_ridge_cv(X, y, alphas):
    return linear_model.RidgeCV(alphas).fit(X, y).coef_
