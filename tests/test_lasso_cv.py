"""`LassoCV` and `ElasticNetCV`."""

import numpy as np
import pytest
import scipy.sparse as sp
from lasso_reference import correlated
from numpy.testing import assert_allclose, assert_array_equal
from reference import base, expected, parameters, prostate, rng
from sklearn import linear_model
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit

from steadfit import ElasticNet, ElasticNetCV, Lasso, LassoCV


def test_glmnet_on_prostate(data_dir):
    X, y, *_ = prostate(data_dir)
    case = expected(data_dir, "prostate")["lasso_cv"]
    options = {"alphas": case["alphas"], "cv": PredefinedSplit(case["fold"])}
    for rule in ("min", "1se"):
        model = LassoCV(rule=rule, **options).fit(X, y)
        assert model.alpha_ == pytest.approx(case[f"alpha_{rule}"], rel=1e-12)
        assert_allclose(model.coef_, Lasso(model.alpha_).fit(X, y).coef_, atol=1e-13)
    assert_allclose(model.cv_result_.mean, case["cvm"], rtol=1e-8)
    assert_allclose(model.cv_result_.stderr, case["cvsd"], rtol=1e-8)


def bootstrap(n):
    draws = rng(3).integers(n, size=(3, n))
    return [(rows, np.setdiff1d(np.arange(n), rows)) for rows in draws]


@pytest.mark.parametrize("shape", [(80, 12), (30, 90)], ids=["tall", "wide"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("cv", [4, ShuffleSplit(3, random_state=0), TimeSeriesSplit(3), bootstrap])
def test_each_fold_is_an_independent_fit(shape, container, cv):
    X, y = correlated(*shape, density=0.4)
    X, weights = X * 10 ** rng(1).normal(size=shape[1]), 0.1 + rng(2).random(len(y))
    X[:, 1] += 100
    cv = bootstrap(len(y)) if cv is bootstrap else cv
    splitter = KFold(4, shuffle=True, random_state=0) if cv == 4 else cv
    options = {"standardize": True, "penalty_factor": np.linspace(0, 2, shape[1])}
    model = ElasticNetCV(alphas=[1, 0.2, 0.03], cv=cv, **options).fit(container(X), y, weights)
    for fold, (train, test) in enumerate(cv if isinstance(cv, list) else splitter.split(X)):
        for index, alpha in enumerate(model.alphas_):
            alone = ElasticNet(alpha, **options).fit(X[train], y[train], weights[train])
            error = np.average((y[test] - alone.predict(X[test])) ** 2, weights=weights[test])
            assert model.mse_path_[index, fold] == pytest.approx(error, rel=1e-8)


@pytest.mark.parametrize("grid", [{}, {"alphas": 20}, {"alphas": [0.5, 0.1, 0.02]}])
def test_several_l1_ratios_match_scikit_learn(grid):
    if grid == {"alphas": 20}:
        pytest.importorskip("sklearn", minversion="1.7")  # the first to take a count there
    X, y = correlated(60, 25, noise=2)
    options = {"l1_ratio": [0.3, 0.7, 1], "cv": KFold(3), **grid}
    ours = ElasticNetCV(**options).fit(X, y)
    peer = linear_model.ElasticNetCV(tol=1e-13, max_iter=10**5, **options).fit(X, y)
    assert ours.l1_ratio_ == peer.l1_ratio_
    assert_allclose(ours.alphas_, peer.alphas_, strict=True)
    assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-7, strict=True)
    assert_allclose(parameters(ours), parameters(peer), atol=1e-9)


def test_float32_columns_that_are_orthogonal():
    generator = rng(5)
    X = (generator.normal(size=(2000, 4)) * 100).astype("f4")
    X -= X.mean(axis=0)
    X = (np.linalg.qr(X)[0] * 4000).astype("f4")
    y = X[:, 0] + generator.normal(size=2000).astype("f4")
    coef = LassoCV().fit(X, y).coef_
    assert_allclose(coef, LassoCV().fit(X.astype(float), y.astype(float)).coef_, atol=1e-13)
    assert_allclose(coef, [1, 0, 0, 0], atol=0.01)


@pytest.mark.parametrize("scale", [1e4, 1e8, 1e14])
def test_one_large_column_does_not_hide_the_others(scale):
    X, y = base()
    X = X * [scale, 1, 1]
    model = LassoCV().fit(X, y)
    assert model.score(X, y) == pytest.approx(0.99915, abs=1e-5)
    steps = np.diff(np.log(model.alphas_))
    assert_allclose(steps, steps[0])


@pytest.mark.parametrize("shape", [(100, 20), (60, 200), (40, 120)], ids=str)
def test_large_columns_of_noise_do_not_hide_the_others(shape):
    X, y = correlated(*shape, noise=0.3)
    X[:, 10:20] *= 1e6
    attainable = LassoCV(alphas=np.geomspace(1e7, 1e-5, 600)).fit(X, y).cv_result_.mean.min()
    assert LassoCV().fit(X, y).cv_result_.mean.min() < 1.05 * attainable < 0.1 * y.var()


def test_the_grid_is_extended_until_the_minimum_is_inside():
    X, y = correlated(100, 30, noise=1e-4)
    model = LassoCV().fit(X, y)
    assert 100 < model.cv_result_.index_min < len(model.alphas_) - 1
    assert len(LassoCV(alphas=model.alphas_[:100]).fit(X, y).alphas_) == 100
    assert len(LassoCV().fit(*correlated(100, 30)).alphas_) == 100


def test_an_exact_fit_ends_the_grid():
    X, y = correlated(50, 8, noise=0)
    model = LassoCV().fit(X, y)
    assert_allclose(model.coef_, [3, -2, 1.5, -1, 0.5, 0, 0, 0], atol=1e-5)
    assert len(model.alphas_) < 300


def test_a_constant_y_in_a_fold():
    X, y = base()[0], np.r_[1.0, np.zeros(59)]
    model = LassoCV(cv=KFold(5)).fit(X, y)
    assert_allclose(model.mse_path_[:, 0], 1 / 12)
    constant = LassoCV().fit(X, np.full(60, 5.0))
    assert_array_equal(parameters(constant), [5, 0, 0, 0])


@pytest.mark.parametrize("shape", [(80, 12), (30, 90)], ids=["tall", "wide"])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_units_do_not_matter(shape, scale):
    X, y = correlated(*shape)
    model, scaled = LassoCV(rule="1se").fit(X, y), LassoCV(rule="1se").fit(X + 1e3, y * scale)
    assert scaled.alpha_ / scale == pytest.approx(model.alpha_)
    assert_allclose(scaled.coef_ / scale, model.coef_, atol=1e-10)


@pytest.mark.parametrize("shape", [(80, 12), (30, 90)], ids=["tall", "wide"])
def test_several_targets_share_alpha(shape):
    X, y = correlated(*shape)
    targets, alphas = np.c_[y, X[:, 6] - y], np.geomspace(2, 0.01, 15)
    model = LassoCV(alphas=alphas).fit(X, targets)
    alone = [LassoCV(alphas=alphas).fit(X, target).mse_path_ for target in targets.T]
    assert_allclose(model.mse_path_, np.mean(alone, axis=0))
    assert_allclose(model.coef_, Lasso(model.alpha_).fit(X, targets).coef_, atol=1e-12)


def test_verbose_counts_the_folds(capsys):
    LassoCV(cv=3, verbose=True).fit(*correlated(100, 30))
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "best"}, "rule"),
        ({"cv": 61}, "n_samples=60"),
        ({"l1_ratio": []}, "l1_ratio"),
        ({"l1_ratio": [0.5, 2]}, "l1_ratio"),
        ({"l1_ratio": 0}, "pass alphas"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ElasticNetCV(**options).fit(*base())
