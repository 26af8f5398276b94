"""A high-breakdown fit, with its inference and its outlier map.

Usage: python outliers.py hbk.csv

The response is the file's last column. Try hbk, starsCYG or coleman, from R's robustbase.
"""

import sys

import pandas as pd
from sklearn.covariance import MinCovDet

import steadfit as sf

X = pd.read_csv(sys.argv[1])
y = X.pop(X.columns[-1])

model = sf.RobustRegression().fit(X, y)
print(model.summary())
print(sf.LinearRegression().fit(X, y).summary())
print("Without the last column:", model.f_test(X.columns[:-1]))

distances = MinCovDet(random_state=0).fit(X).mahalanobis(X) ** 0.5
low, high = model.predict_interval(X)
rows = pd.DataFrame(
    {"y": y, "low": low, "high": high, "weight": model.weights_, "distance": distances}
)
print(rows[model.outliers_].round(2))
sf.plot.outlier_map(model, X, y, distances).figure.savefig("outliers.png")
