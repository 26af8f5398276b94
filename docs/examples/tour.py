"""A tour of steadfit on data that scikit-learn ships. It prints its results and saves a figure.

Usage: python tour.py [figure.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes, load_sample_image

import steadfit as sf
from steadfit import plot

rng = np.random.default_rng(0)
figure = Figure(figsize=(12, 6.6), layout="constrained")
panels = figure.subplot_mosaic("ppprrr;aabbcc", height_ratios=[1.2, 1])
diabetes = load_diabetes()
X, y, names = diabetes.data, diabetes.target, np.array(diabetes.feature_names)

print("1. The lasso path on the diabetes data")
path = sf.lasso_path(X, y)
entry = np.argsort((path.coefs != 0).argmax(axis=1), kind="stable")
chosen = sf.LassoCV(rule="1se").fit(X, y)
print("   columns enter in the order", ", ".join(names[entry]))
print(
    f"   cross-validation keeps {', '.join(names[chosen.coef_ != 0])} at alpha {chosen.alpha_:.3f}"
)
plot.coefficient_path(path, names, ax=panels["p"]).set_title("Lasso path")

print("2. Regression after a tenth of the responses gain a stray zero")
bad = rng.random(len(y)) < 0.1
corrupted = np.where(bad, 10 * y, y)
clean_fit = sf.LinearRegression().fit(X, y).predict(X)
welsch = sf.RobustRegression(loss="welsch").fit(X, corrupted)
for name, model in [("least squares", sf.LinearRegression().fit(X, corrupted)), ("Welsch", welsch)]:
    drift = np.sqrt(np.mean((model.predict(X) - clean_fit) ** 2))
    print(f"   {name}: predictions move by {drift:.1f}")
    panels["r"].scatter(clean_fit, model.predict(X), s=6, label=name)
print(f"   Welsch flags {welsch.outliers_[bad].sum()} of the {bad.sum()} corrupted rows")
panels["r"].set(xlabel="fit to clean data", ylabel="fit to corrupted data")
panels["r"].set_title("Regression with 10% of y corrupted")
panels["r"].legend()

print("3. NMF of a photograph with 30% salt-and-pepper noise")
photo = load_sample_image("china.jpg").mean(axis=2)
noisy = np.where(rng.random(photo.shape) < 0.3, rng.choice([0.0, 255.0], photo.shape), photo)
pictures = {"corrupted": noisy}
for name, loss in [("plain NMF", "squared"), ("robust NMF", "adaptive")]:
    model = sf.NMF(40, loss=loss)
    pictures[name] = model.inverse_transform(model.fit_transform(noisy))
for key, (name, picture) in zip("abc", pictures.items(), strict=True):
    error = np.linalg.norm(picture - photo) / np.linalg.norm(photo)
    print(f"   {name}: error {error:.1%}")
    panels[key].imshow(picture, cmap="gray", vmin=0, vmax=255)
    panels[key].set_title(f"{name}: error {error:.1%}")
    panels[key].set_axis_off()

target = sys.argv[1] if len(sys.argv) > 1 else "tour.png"
figure.savefig(target, dpi=80)
print("Saved", target)
