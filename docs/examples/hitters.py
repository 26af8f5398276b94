"""The best subsets for baseball salaries, on the Hitters data of James et al. (2013).

Usage: python hitters.py hitters.csv

The file is R's ISLR::Hitters, with the salary as its column `Salary` or `y`.
"""

import sys

import pandas as pd

import steadfit as sf

data = pd.read_csv(sys.argv[1]).rename(columns={"y": "Salary"})
print(f"Dropping {data.isna().any(axis=1).sum()} of {len(data)} rows for missing values")
X = pd.get_dummies(data.dropna(), drop_first=True)
y = X.pop("Salary")

model = sf.BestSubset("bic", all_sizes=True).fit(X, y)
print(model.summary())
print(sf.BestSubset(6, n_best=3).fit(X, y).summary())  # the runners-up
sf.plot.subset_map(model).figure.savefig("hitters.png", bbox_inches="tight")

# Force in a column, and keep a factor's dummies together.
career = pd.get_dummies(pd.cut(X["Years"], [0, 3, 6, 11, 30]), prefix="Years", drop_first=True)
X = X.drop(columns="Years").join(career)
model = sf.BestSubset("bic", keep=["Errors"], groups=[list(career)]).fit(X, y)
print(model.predict(X[:3]))
print("After selection, these p-values are too small:")
print(sf.LinearRegression().fit(X.loc[:, model.support_], y).summary())
