import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import base, exact_ridge, expected, parameters, prostate, rng, svd_ridge
from sklearn import linear_model
from sklearn.model_selection import KFold, ShuffleSplit

from steadfit import LinearRegression, Ridge, RidgeCV, ridge_path

every_shape = pytest.mark.parametrize("shape", [(40, 5), (12, 30), (20, 90)])
every_container = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
with_and_without_intercept = pytest.mark.parametrize("fit_intercept", [True, False])
pytestmark = pytest.mark.filterwarnings("ignore:The best alpha is at the edge")


def sample(n, p):
    X = rng(0).normal(size=(n, p)) * (rng(1).random((n, p)) < 0.6) + (np.arange(p) == 0) * 9
    return X, X[:, :3].sum(axis=1) + rng(2).normal(size=n), np.r_[0, rng(3).random(n - 1) * 2]


@every_shape
@every_container
@with_and_without_intercept
def test_fit_and_path_match_the_svd(shape, container, fit_intercept):
    X, y, w = sample(*shape)
    alphas = [0, 1e-9, 2, 1e9]
    path = ridge_path(container(X), y, alphas=alphas, fit_intercept=fit_intercept, sample_weight=w)
    centred = np.sqrt(w)[:, None] * (X - np.average(X, axis=0, weights=w) * fit_intercept)
    eigenvalues = np.linalg.svd(centred, compute_uv=False)[: np.linalg.matrix_rank(centred)] ** 2
    assert_allclose(path.eigenvalues, eigenvalues)
    for k, alpha in enumerate(alphas):
        truth = svd_ridge(X, y, alpha, w, fit_intercept)
        model = Ridge(alpha, fit_intercept=fit_intercept).fit(container(X), y, w)
        assert_allclose(parameters(model), truth, atol=1e-9)
        assert_allclose(np.r_[path.intercepts[k], path.coefs[:, k]], truth, atol=1e-9)
        assert_allclose(
            [model.df_, path.dfs[k]], sum(eigenvalues / (eigenvalues + alpha)), atol=1e-8
        )


@given(st.integers(0, 10**6), st.integers(-12, 6), st.integers(0, 5))
def test_columns_in_any_units_match_exact_arithmetic(seed, log_alpha, collinearity):
    X, y = rng(seed).normal(size=(20, 4)), rng(seed + 1).normal(size=20)
    X[:, 1] = X[:, 0] + 10.0**-collinearity * X[:, 1]
    X *= 10.0 ** rng(seed).integers(-8, 8, 4)
    truth, sizes = exact_ridge(X, y, 10.0**log_alpha)[1:], X.std(axis=0)
    path = ridge_path(X, y, alphas=[10.0**log_alpha])
    for coef in (Ridge(10.0**log_alpha).fit(X, y).coef_, path.coefs[:, 0]):
        assert_allclose(coef * sizes, truth * sizes, atol=1e-8 * abs(truth * sizes).max())


def test_wide_data_with_one_huge_column_matches_exact_arithmetic():
    X, y = rng(0).integers(-9, 9, (6, 65)) * np.r_[1e9, np.ones(64)], np.arange(6.0)
    assert_allclose(parameters(Ridge().fit(X, y)), exact_ridge(X, y, 1), rtol=1e-7)


@pytest.mark.parametrize("alpha", [0, 1e-15])
def test_duplicate_column_is_shared(alpha):
    X, y = base()
    model = Ridge(alpha).fit(np.c_[X, X[:, 0]], y)
    assert_allclose(parameters(model), [4.9704941, 0.493363, -1.9824657, 3.0410262, 0.493363], 1e-6)


def test_sparse_columns_in_other_units_with_offsets_or_weights():
    X, y = base()
    model = Ridge().fit(sp.csr_array(X * [1e7, 1, 1]), y)
    assert_allclose(parameters(model), [4.9785394, 9.9177987e-8, -1.9350767, 2.9828272], 1e-7)
    for model in (Ridge(), RidgeCV([1])):
        model.fit(sp.csc_matrix(X + 1e8), y)
        assert_allclose(model.coef_, [0.9779118, -1.9341098, 2.9850828], 1e-7)
    model = Ridge().fit(sp.csr_array(X), y, 1 + np.arange(60) % 3)
    assert_allclose(parameters(model), [4.9736514, 0.9775758, -1.9661765, 3.0032793], 1e-7)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_extreme_units(unit):
    X, y = base()
    assert_allclose(
        Ridge(0).fit(X * unit, y * unit).coef_, [0.9867260, -1.9824657, 3.0410262], 1e-7
    )
    for cv in (None, 3):
        plain = RidgeCV(cv=cv).fit(X, y)
        assert_allclose(RidgeCV(cv=cv).fit(X, y * unit).coef_ / unit, plain.coef_)


@pytest.mark.parametrize("shape", [(6000, 1500), (1500, 4000)])
def test_large_sparse_data_meets_the_optimality_condition(shape):
    X = sp.random_array(shape, density=0.004, rng=0, format="csc")
    far = rng(1).normal(size=(shape[0], 1))
    y = rng(0).normal(size=shape[0]) + far[:, 0]
    model = Ridge().fit(sp.hstack([X, 1e4 * far + 1e10], format="csc"), y)
    residuals = y - X @ model.coef_[:-1] - 1e4 * far[:, 0] * model.coef_[-1]
    assert model.n_iter_ > 1
    assert_allclose(X.T @ (residuals - residuals.mean()), model.coef_[:-1], atol=1e-7)


def test_prostate_at_five_degrees_of_freedom(data_dir):
    X, y, _, _ = prostate(data_dir)
    truth, model = expected(data_dir, "prostate")["ridge"], Ridge(df=5).fit(X, y)
    assert model.alpha_ == pytest.approx(truth["lambda"])
    assert_allclose(parameters(model), truth["coef"], atol=1e-9)


@every_shape
def test_radius_and_df_are_met(shape):
    X, y, w = sample(*shape)
    model = Ridge(radius=0.3).fit(X, np.c_[y, 2 * y], w)
    assert_allclose(np.linalg.norm(model.coef_, axis=1), 0.3, rtol=1e-12)
    assert_allclose(model.coef_, Ridge(model.alpha_).fit(X, np.c_[y, 2 * y], w).coef_, atol=1e-12)
    assert Ridge(Ridge(df=2.5).fit(X, y).alpha_).fit(X, y).df_ == pytest.approx(2.5)
    assert Ridge(radius=1e6).fit(X, y).alpha_ == 0
    assert not Ridge(radius=0).fit(X, y).coef_.any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"df": 4}, "rank"), ({"df": 1, "radius": 1}, "one of"), ({"alpha": [1, 2]}, "2 values")],
)
def test_conflicting_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Ridge(**arguments).fit(*base())


def refit_errors(X, y, w, alphas, splits, fit_intercept=True):
    def error(alpha, train, test):
        fit = svd_ridge(X[train], y[train], alpha, w[train], fit_intercept)
        return np.average((y[test] - fit[0] - X[test] @ fit[1:]) ** 2, weights=w[test])

    return np.array([[error(alpha, *split) for alpha in alphas] for split in splits])


@every_shape
@every_container
@with_and_without_intercept
def test_leave_one_out_matches_refitting(cpu_level, shape, container, fit_intercept):
    (X, y, w), alphas = sample(*shape), [0, 1e-6, 1, 100]
    X[:, 1] = np.arange(len(X)) == 5  # a row of leverage 1
    result = RidgeCV(alphas, fit_intercept=fit_intercept).fit(container(X), y, w).cv_result_
    splits = list(KFold(len(X)).split(X))[1:]
    errors = refit_errors(X, y, w, alphas, splits, fit_intercept)
    mean = np.average(errors, axis=0, weights=w[1:])
    assert_allclose(result.fold_errors[1:], errors, rtol=1e-6)
    assert_allclose(result.mean, mean)
    variance = np.average((errors - mean) ** 2, axis=0, weights=w[1:]) / (len(errors) - 1)
    assert_allclose(result.stderr, np.sqrt(variance), rtol=1e-6)


@every_shape
@pytest.mark.parametrize("cv", [KFold(3), ShuffleSplit(3, test_size=4, random_state=0)])
def test_k_fold_matches_refitting(shape, cv):
    (X, y, w), alphas = sample(*shape), np.geomspace(1e-3, 1e3, 13)
    model = RidgeCV(alphas, cv=cv, rule="1se").fit(X, y, w)
    result = model.cv_result_
    assert_allclose(result.fold_errors, refit_errors(X, y, w, alphas, cv.split(X)))
    limit = result.mean.min() + result.stderr[result.mean.argmin()]
    assert model.alpha_ == alphas[result.mean <= limit].max()
    assert_allclose(parameters(model), svd_ridge(X, y, model.alpha_, w), atol=1e-10)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("apart", [True, False])
def test_options_match_scikit_learn(scoring, apart):
    X, y, _ = sample(600, 5)
    Y = np.c_[y, rng(5).normal(size=600) + 0.1 * y]
    arguments = {"scoring": scoring, "alpha_per_target": apart, "store_cv_results": True}
    ours, theirs = (
        model(np.geomspace(0.1, 1e3, 9), **arguments).fit(X, Y)
        for model in (RidgeCV, linear_model.RidgeCV)
    )
    for name in ("alpha_", "best_score_", "cv_results_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, err_msg=name)


@pytest.mark.parametrize("units", [1e-3, 1e6, [1e-6, 1, 1e6]])
def test_the_default_grid_follows_the_data(units):
    X, y = base()
    assert RidgeCV().fit(X * units, y).score(X * units, y) > 0.99914


def test_given_grids():
    X, y = base()
    assert_allclose(parameters(RidgeCV([1e-15]).fit(X, y)), exact_ridge(X, y), rtol=1e-13)
    assert RidgeCV([0, 1]).fit(X * 1e-3, y).alpha_ == 0
    with pytest.warns(UserWarning, match="edge"):
        RidgeCV([0.1, 1, 10]).fit(X * 1e-3, y)


@pytest.mark.parametrize("model", [Ridge(), Ridge(radius=1), RidgeCV(), RidgeCV(cv=3)])
@pytest.mark.parametrize("p", [2, 80])
def test_constant_columns_give_the_mean(model, p):
    model.fit(np.full((9, p), 0.1), np.arange(9.0))
    assert_allclose(parameters(model), np.r_[4, np.zeros(p)], atol=1e-14)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), RidgeCV(), RidgeCV(cv=3)])
def test_negative_weight_is_named(model):
    with pytest.raises(ValueError, match="sample_weight must not be negative"):
        model.fit(*base(), np.r_[-1, np.ones(59)])
