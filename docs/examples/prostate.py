"""Least squares, best subset, ridge and the lasso on the prostate data of Stamey et al. (1989).

Usage: python prostate.py prostate.csv

The file is R's ElemStatLearn::prostate, with the response `lpsa` and a 0/1 column `train`.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

import steadfit as sf

data = pd.read_csv(sys.argv[1])
y, train = data.pop("lpsa"), data.pop("train") == 1
X = (data - data.mean()) / data.std()
X, y, X_test, y_test = X[train], y[train], X[~train], y[~train]

full = sf.LinearRegression().fit(X, y)
print(full.summary())
print(full.f_test(sf.LinearRegression().fit(X.drop(columns=["age", "lcp", "gleason", "pgg45"]), y)))
low, high = full.predict_interval(X_test)
print(f"95% prediction intervals cover {y_test.between(low, high).mean():.0%} of the test rows")

# An integer cv gives every model the same folds.
models = {
    "least squares": full,
    "best subset": sf.BestSubset("cv", cv=10, rule="1se").fit(X, y),
    "ridge": sf.Ridge(df=5).fit(X, y),
    "lasso": sf.LassoCV(cv=10, rule="1se", standardize=True).fit(X, y),
}
print(models["best subset"].summary())
print(pd.DataFrame({name: model.coef_ for name, model in models.items()}, X.columns).round(3))
print(sf.compare(models, X, y, cv=10, test=(X_test, y_test)))

figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
sf.plot.coefficient_path(sf.lasso_path(X, y), ax=axes[0])
sf.plot.cv_curve(models["lasso"], ax=axes[1])
sf.plot.cv_curve(models["best subset"], ax=axes[2])
figure.savefig("prostate.png")
