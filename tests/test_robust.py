"""Unpenalised robust regression: against R, against its own definition, and on hard data."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import base, parameters, rng, svd_ridge
from robust_cases import (
    BOUNDED,
    REDESCENDING,
    SMOOTH,
    absolute_objective,
    contaminated,
    fitted_loss,
    least_absolute_objective,
    published,
    shifted_base,
    violation,
)
from scipy import integrate, stats
from sklearn.exceptions import ConvergenceWarning

from steadfit import RankWarning, RobustRegression, losses

SETS = pytest.mark.parametrize("name", ["stackloss", "starsCYG", "hbk", "coleman", "phones"])

# On `shifted_base()`: MASS's rlm, quantreg's rq and robustbase's lmrob.
FROM_R = {
    "huber": [4.990764, 0.979609, -1.995928, 3.031526],
    "absolute": [4.9662683, 0.9786315, -1.9793668, 3.0519745],
    "bisquare": [4.9646399, 0.9840839, -1.9857709, 3.0436921],
}


@SETS
@pytest.mark.filterwarnings("ignore:The fit has slid")
@pytest.mark.parametrize(
    ("loss", "key"), [("bisquare", "lmrob_bisquare"), ("welsch", "lmrob_welsh")]
)
def test_matches_lmrob(data_dir, name, loss, key):
    X, y, results = published(data_dir, name)
    model, tight = RobustRegression(loss, efficiency=0.95).fit(X, y), results[key]["tight"]
    assert_allclose(parameters(model), tight["coef"], rtol=1e-7)
    assert model.scale_ == pytest.approx(tight["scale"], rel=1e-8)
    assert_allclose(model.weights_, tight["weights"], atol=1e-7)
    assert_allclose([model.intercept_stderr_, *model.stderr_], tight["se"], rtol=1e-5)


@SETS
def test_matches_rlm_and_rq(data_dir, name):
    X, y, results = published(data_dir, name)
    model, tight = RobustRegression("huber").fit(X, y), results["rlm_huber"]["tight"]
    assert_allclose(parameters(model), tight["coef"], rtol=1e-7)
    assert model.scale_ == pytest.approx(tight["scale"], rel=1e-7)
    assert_allclose([model.intercept_stderr_, *model.stderr_], tight["se"], rtol=1e-6)
    total = abs(y - RobustRegression("absolute").fit(X, y).predict(X)).sum()
    assert total == pytest.approx(results["rq_median"]["sum_abs_resid"], rel=1e-11)


def test_the_default_backs_off_where_welsch_slides(data_dir):
    X, y, _ = published(data_dir, "starsCYG")
    model = RobustRegression().fit(X, y)
    assert model.coef_[0] > 1.5
    assert model.efficiency_ < 0.95
    with pytest.warns(UserWarning, match="slid"):
        assert RobustRegression(efficiency=0.95).fit(X, y).coef_[0] < 0


def test_the_default_flags_the_bad_rows_of_hbk(data_dir):
    X, y, _ = published(data_dir, "hbk")
    for seed in range(5):
        model = RobustRegression(random_state=seed).fit(X, y)
        assert np.flatnonzero(model.outliers_).tolist() == list(range(10))
        assert model.efficiency_ == 0.95


@pytest.mark.parametrize("loss", FROM_R)
@pytest.mark.parametrize("unit", [1e-12, 1, 1e5, 1e6, 1e12])
@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
def test_units_and_offsets(loss, unit, offset):
    X, y = shifted_base()
    model = RobustRegression(loss).fit(X + offset, y * unit, np.full(60, 1e-8))
    found = np.r_[model.predict(np.full((1, 3), offset)), model.coef_] / unit
    assert_allclose(found, FROM_R[loss], atol=6e-7)


@pytest.mark.parametrize("loss", FROM_R)
@pytest.mark.parametrize("size", [1e12, 1e30, 1e300])
def test_one_huge_outlier(loss, size):
    X, y = shifted_base()
    y[0] = size
    assert_allclose(parameters(RobustRegression(loss).fit(X, y)), FROM_R[loss], atol=6e-7)


@pytest.mark.parametrize("loss", [*REDESCENDING, "huber", "hypersurface", "absolute"])
def test_an_exact_fit_is_a_converged_one(loss):
    t = np.arange(20.0)
    model = RobustRegression(loss).fit(t[:, None], np.where(t % 7 == 3, 500, 2 * t + 1))
    assert_allclose(parameters(model), [1, 2], atol=1e-12)
    assert model.scale_ == 0
    assert np.flatnonzero(model.outliers_).tolist() == [3, 10, 17]
    assert_array_equal(model.weights_, ~model.outliers_)
    assert not RobustRegression(loss).fit(t[:, None], 0 * t).outliers_.any()


def test_a_mostly_tied_y_is_explained():
    X, y = base()[0], np.r_[np.ones(36), 2 + np.arange(24) % 4]
    with pytest.warns(UserWarning, match="Over half of y.*give sigma"):
        model = RobustRegression("bisquare").fit(X, y)
    assert_allclose(parameters(model), [1, 0, 0, 0], atol=1e-12)
    assert (model.scale_, model.outliers_.sum()) == (0, 24)
    assert RobustRegression("bisquare", sigma=10).fit(X, y).intercept_ > 1.5


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["welsch", "bisquare"])
def test_dummy_columns(loss, container):
    generator, group = rng(0), np.arange(90) // 3
    x = generator.normal(size=90)
    y = 2 * x + group % 5 + 0.1 * generator.normal(size=90)
    model = RobustRegression(loss).fit(container(np.c_[x, np.eye(30)[group][:, 1:]]), y)
    assert model.coef_[0] == pytest.approx(2.012, abs=5e-3)


def test_rare_dummies_that_a_sample_of_the_rows_misses():
    X, y, coef = contaminated(20_000, 3)
    dummies = np.zeros((20_000, 10))
    dummies[-50:] = np.repeat(np.eye(10), 5, axis=0)
    model = RobustRegression().fit(np.c_[X, dummies], y + 30 * dummies.sum(axis=1))
    assert_allclose(model.coef_, np.r_[coef, np.full(10, 30)], atol=0.8)


def test_leverage_points_match_lmrob():
    X, y = base()
    X[:9], y[:9] = 10 + 0.1 * X[:9], -50
    found = parameters(RobustRegression("bisquare").fit(X, y))
    assert_allclose(found, [4.9562358, 0.9766843, -1.9816023, 3.0472831], atol=1e-6)


@pytest.mark.parametrize("loss", BOUNDED)
@pytest.mark.parametrize("spread", [0.1, 3])
@pytest.mark.parametrize("shape", [(150, 4), (900, 25), (6000, 60)], ids=str)
def test_a_third_of_the_rows_as_bad_leverage_points(loss, shape, spread):
    X, y, coef = contaminated(*shape, share=0)
    bad = len(y) // 3
    X[:bad] = 8 + spread * X[:bad]
    y[:bad] = 8 * coef.sum() - 300 + spread * rng(1).normal(size=bad)
    model = RobustRegression(loss).fit(X, y)
    assert_allclose(model.coef_, coef, atol=0.2)
    assert model.outliers_[:bad].all()


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("sigma", [None, 0.3])
def test_the_fit_is_stationary(cpu_level, loss, fit_intercept, sigma):
    (X, y, _), weights = contaminated(700, 9), rng(1).integers(4, size=700)
    model = RobustRegression(loss, sigma=sigma, fit_intercept=fit_intercept)
    model.fit(X, y - 2, weights)
    assert violation(model, X, y - 2, weights) < 1e-9
    residuals = y - 2 - model.predict(X)
    assert_allclose(model.weights_, fitted_loss(model).weight(residuals) * (weights > 0), atol=1e-9)
    assert_array_equal(model.outliers_, (abs(residuals) > 2.5 * model.scale_) & (weights > 0))


@pytest.mark.parametrize("loss", SMOOTH[1:])
def test_the_slope_along_the_prediction_vanishes(loss):
    X, y, _ = contaminated(200, 3)
    model = RobustRegression(loss).fit(X, y)
    at_fit, off = (
        losses.stationarity(fitted_loss(model), y, t * model.predict(X)) for t in (1, 1.1)
    )
    assert abs(at_fit.slope) < 1e-8 * off.slope


@pytest.mark.parametrize("loss", SMOOTH[1:])
@pytest.mark.parametrize("efficiency", [0.85, 0.95])
def test_the_tuning_has_the_stated_efficiency(loss, efficiency):
    model = RobustRegression(loss, efficiency=efficiency).fit(*contaminated(200, 2)[:2])
    weight, scale = fitted_loss(model).weight, model.scale_

    def moment(power):
        def integrand(u):
            return u * u * weight(u * scale) ** power * stats.norm.pdf(u)

        corners = [model.sigma_ / scale, 2 * model.sigma_ / scale]
        return 2 * integrate.quad(integrand, 0, 20, points=corners)[0]

    assert moment(1) ** 2 / moment(2) == pytest.approx(efficiency, abs=3e-4)


@pytest.mark.parametrize("shape", [(40, 1), (300, 20), (5000, 4)], ids=str)
@pytest.mark.parametrize("kind", ["plain", "weights", "ties", "no intercept"])
def test_the_absolute_loss_is_exact(cpu_level, shape, kind):
    X, y, _ = contaminated(*shape)
    weights = rng(1).exponential(size=len(y)) if kind == "weights" else None
    if kind == "ties":
        X, y = X.round(), y.round()
    model = RobustRegression("absolute", fit_intercept=kind != "no intercept").fit(X, y, weights)
    least = least_absolute_objective(X, y, weights, fit_intercept=model.fit_intercept)
    assert absolute_objective(model, X, y, weights) == pytest.approx(least, rel=1e-10)


@pytest.mark.parametrize("loss", ["welsch", "huber", "absolute"])
def test_dependent_columns_get_the_shortest_coefficients(loss):
    X, y = shifted_base()
    with pytest.warns(RankWarning, match="rank 3.*: 3"):
        model = RobustRegression(loss).fit(np.c_[X, X[:, 0]], y)
    plain = RobustRegression(loss).fit(X, y)
    assert_allclose(model.coef_, plain.coef_[[0, 1, 2, 0]] * [0.5, 1, 1, 0.5], atol=1e-8)
    assert_allclose(model.stderr_, [np.nan, *plain.stderr_[1:], np.nan], rtol=1e-6)


@pytest.mark.parametrize("loss", ["welsch", "huber", "absolute"])
def test_rows_that_can_be_interpolated(loss):
    X, y, _ = contaminated(12, 30)
    with pytest.warns(RankWarning):
        model = RobustRegression(loss).fit(np.r_[X, X[:3]], np.r_[y, y[:3]])
    assert_allclose(parameters(model), svd_ridge(X, y), atol=1e-9)
    assert model.scale_ == 0


@pytest.mark.parametrize("loss", ["welsch", "huber", "absolute"])
def test_an_ill_conditioned_basis_gives_the_same_fitted_values(loss):
    t = rng(0).uniform(1, 2, 400)
    y = np.sin(5 * t) + 0.1 * rng(1).standard_cauchy(400)
    powers, legendre = (
        np.vander(t, 8)[:, :-1],
        np.polynomial.legendre.legvander(2 * t - 3, 7)[:, 1:],
    )
    fits = [RobustRegression(loss).fit(X, y).predict(X) for X in (powers, legendre)]
    assert_allclose(*fits, atol=1e-6)


def test_the_order_of_the_rows_does_not_matter():
    (X, y, _), order = contaminated(300, 6, share=0.3), rng(1).permutation(300)
    first, second = RobustRegression().fit(X, y), RobustRegression().fit(X[order], y[order])
    assert_allclose(first.coef_, second.coef_, atol=1e-9)


@pytest.mark.parametrize("loss", ["welsch", "huber", "absolute"])
def test_a_tall_fit_allocates_little(loss):
    X, y, _ = contaminated(100_000, 50)
    X = X.astype("f4")
    tracemalloc.start()
    RobustRegression(loss).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * X.nbytes


def test_an_unfinished_fit_warns_and_a_bar_shows_when_asked(capsys):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        RobustRegression(max_iter=1, verbose=True).fit(*shifted_base())
    assert "pass" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "tukey"}, "loss must be one of"),
        ({"sigma": 0}, "sigma must be above 0"),
        ({"efficiency": 1}, "efficiency must be below 1"),
        ({"efficiency": "best"}, "efficiency must be one of"),
        ({"loss": "huber", "efficiency": 0.5}, "efficiency must lie between 0.637 and 1"),
        ({"loss": "huber", "cutoff": 2}, "has no cutoff"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"l1_ratio": 2}, "l1_ratio must be at most 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        RobustRegression(**options).fit(*base())
