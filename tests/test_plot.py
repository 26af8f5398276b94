import io

import numpy as np
import pandas as pd
import pytest
from estimators import sample
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import steadfit as sf
from steadfit import plot

NAMES = ["$\\bad{$", "_hidden", "<b>", "d", "e", "f"]
X, y = sample(p=6)
FRAME = pd.DataFrame(X, columns=NAMES, index=[f"$^{i}^$" for i in range(90)])


def drawn(function, *args, **options):
    """The axes, once the figure has been rendered."""
    ax = Figure().subplots()
    assert function(*args, **options, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def texts(ax):
    return {text.get_text() for text in ax.findobj(Text)}


@pytest.mark.parametrize("make_path", [sf.lasso_path, sf.ridge_path])
def test_coefficient_path(make_path):
    path = make_path(FRAME, y)
    ax = drawn(plot.coefficient_path, path)
    assert texts(ax) >= set(NAMES[:3])
    assert_allclose(ax.lines[0].get_ydata(), path.coefs[abs(path.coefs[:, -1]).argmax()])


@pytest.mark.parametrize("model", [sf.LassoCV(), sf.RidgeCV([0, 1, 1e9]), sf.BestSubset("cv")])
def test_cv_curve_marks_both_choices(model):
    result = model.fit(X, y).cv_result_
    marks = [line.get_xdata()[0] for line in drawn(plot.cv_curve, model).lines[-2:]]
    assert marks == [result.best_min, result.best_1se]


def test_subset_map():
    model = sf.BestSubset(all_sizes=True).fit(FRAME, y)
    ax = drawn(plot.subset_map, model)
    shades, labels = ax.collections[0].get_array(), [t.get_text() for t in ax.get_xticklabels()]
    assert (shades > 0).sum(axis=1).tolist() == [1, 2, 3, 4, 5, 6]
    chosen = {labels[j] for j in np.flatnonzero((shades == 2).any(axis=0))}
    assert chosen == set(FRAME.columns[model.support_])


@pytest.mark.parametrize("function", [plot.residuals, plot.outlier_map])
def test_outliers_are_marked_and_named(function):
    model = sf.RobustRegression().fit(FRAME, y)
    ax = drawn(function, model, FRAME, y)
    assert len(ax.collections[1].get_offsets()) == model.outliers_.sum()
    assert "$^15^$" in texts(ax)


@pytest.mark.parametrize("quantity", ["value", "derivative", "weight"])
def test_losses(quantity):
    r, values = drawn(plot.losses, [sf.losses.Welsch(2)], quantity).lines[0].get_data()
    assert_allclose(values, getattr(sf.losses.Welsch(2), quantity)(r))


def test_bias_variance():
    curve = sf.bias_variance_curve(sf.Ridge(), X, y, X, y, "alpha", [1, 1e3], n_rounds=3)
    assert_allclose(drawn(plot.bias_variance, curve).lines[2].get_ydata(), curve.mse)


@pytest.mark.parametrize(("p", "model"), [(1, sf.Lasso(radius=0.3)), (2, sf.Ridge(radius=0.3))])
def test_lp_ball_touches_at_the_constrained_fit(p, model):
    ax = drawn(plot.lp_ball, FRAME.iloc[:, :2], y, 0.3, p)
    assert_allclose(ax.lines[1].get_xydata()[0], model.fit(X[:, :2], y).coef_, atol=1e-3)


def test_spectrum():
    path = sf.ridge_path(X, y)
    assert_allclose(drawn(plot.spectrum, path, [7]).lines[1].get_ydata(), path.eigenvalues + 7)


def test_components_and_restorations():
    model = sf.NMF(2).fit(FRAME)
    assert texts(drawn(plot.components, model)) >= set(NAMES)
    tile = drawn(plot.components, model, (2, 3)).images[0].get_array()[:2, :3]
    assert_allclose(tile.ravel(), model.components_[0] / model.components_[0].max())
    restored = model.inverse_transform(model.transform(FRAME))
    assert_allclose(drawn(plot.restorations, model, FRAME).lines[1].get_ydata(), restored[0])
    mosaic = drawn(plot.restorations, model, FRAME, (2, 3)).images[0].get_array()
    assert_allclose(mosaic[3:5, :3].ravel(), restored[0])
    with pytest.raises(ValueError, match="image_shape"):
        plot.components(model, (4, 4), ax=Figure().subplots())
