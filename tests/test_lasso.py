"""`Lasso`, `ElasticNet` and `lasso_path`, as users call them."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from lasso_reference import correlated, objective, violation
from numpy.testing import assert_allclose, assert_array_equal
from reference import base, expected, parameters, prostate, rng
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from steadfit import ElasticNet, ElasticNetCV, Lasso, LassoCV, lasso_path

BASE_LASSO = np.array([4.9648951, 0.9096284, -1.8285708, 2.9386382])
"""The intercept and slopes on `base()` at alpha 0.1, by rational arithmetic."""

SHAPES = pytest.mark.parametrize("shape", [(80, 12), (30, 90)], ids=["tall", "wide"])


def test_two_correlated_columns():
    generator = rng(0)
    X = generator.normal(size=(60, 3))
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    y = X @ [1, 2, 3] + 0.01 * generator.normal(size=60)
    assert_allclose(Lasso(1e-3).fit(X, y).coef_, [0.8181489, 2.1798135, 3.0030626], atol=1e-7)
    assert_allclose(Lasso(0).fit(X, y).coef_, [0.8233291, 2.1753435, 3.0041026], atol=1e-7)


@pytest.mark.parametrize("scale", [1e-170, 1e-6, 1e-4, 1e150])
def test_the_units_of_y_do_not_matter(scale):
    X, y = base()
    assert_allclose(parameters(Lasso(0.1 * scale).fit(X, y * scale)) / scale, BASE_LASSO, atol=1e-7)


@SHAPES
@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_units_of_x_do_not_matter(shape, container, scale):
    X, y = correlated(*shape, density=0.4)
    scaled = Lasso(0.1 * scale).fit(container(X * scale), y)
    assert_allclose(scaled.coef_ * scale, Lasso(0.1).fit(X, y).coef_, atol=1e-12)


def test_sparse_input_with_a_large_offset():
    X, y = base()
    assert_allclose(Lasso(0.1).fit(sp.csc_matrix(X + 1e8), y).coef_, BASE_LASSO[1:], atol=1e-7)


@SHAPES
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_offsets_cost_no_digits(shape, container):
    X, y = (np.round(64 * values) / 64 for values in correlated(*shape))
    shifted = Lasso(0.1).fit(container(X + 1e13), y + 1e13)
    assert_allclose(shifted.coef_, Lasso(0.1).fit(X, y).coef_, atol=1e-12)


def wide_indices(X):
    X = sp.csc_array(X)
    X.indices, X.indptr = X.indices.astype("i8"), X.indptr.astype("i8")
    return X


def strided_read_only(X):
    X = np.repeat(X[::-1], 2, axis=1)[::-1, ::2]
    X.flags.writeable = False
    return X


@pytest.mark.parametrize("container", [wide_indices, strided_read_only])
def test_unusual_containers(container):
    X, y = base()
    assert_allclose(parameters(Lasso(0.1).fit(container(X), y)), BASE_LASSO, atol=1e-7)


CONTAINERS = [np.asfortranarray, np.float32, np.int16, pd.DataFrame, np.ndarray.tolist]
CONTAINERS += [sp.csr_matrix, sp.coo_array, wide_indices, strided_read_only]


@SHAPES
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_container_does_not_matter(shape, container):
    X, y = correlated(*shape, density=0.4)
    X = np.round(10 * X)
    before = X.copy(), y.copy()
    assert_allclose(
        lasso_path(container(X), y, alphas=9).coefs, lasso_path(X, y, alphas=9).coefs, atol=1e-12
    )
    model = ElasticNet(0.1).fit(container(X), y)
    assert_allclose(parameters(model), parameters(ElasticNet(0.1).fit(X, y)), atol=1e-12)
    assert_array_equal(np.c_[X, y], np.c_[before])


def test_an_unpenalised_column():
    model = Lasso(0.1, penalty_factor=[0, 1, 1]).fit(*base())
    assert_allclose(parameters(model), [4.9822339, 0.9947548, -1.8346551, 2.9245251], atol=1e-7)


def test_labelled_penalty_factors_follow_the_column_names():
    X, y = base()
    frame = pd.DataFrame(X, columns=list("abc"))
    model = Lasso(0.1, penalty_factor=pd.Series({"c": 2, "a": 0, "b": 1})).fit(frame, y)
    assert_array_equal(model.coef_, Lasso(0.1, penalty_factor=[0, 1, 2]).fit(frame, y).coef_)
    with pytest.raises(ValueError, match="labels of penalty_factor"):
        Lasso(penalty_factor=pd.Series({"c": 2, "a": 0, "d": 1})).fit(frame, y)


@pytest.mark.parametrize("scale", [1, 100])
def test_a_pure_l2_penalty_keeps_the_convention(scale):
    X, y = base()
    coef = ElasticNet(1, l1_ratio=0).fit(X, y * scale).coef_
    assert_allclose(coef / scale, [0.6168442, -0.7890874, 1.4399813], atol=1e-7)


def test_one_column():
    X, y = base()
    assert_allclose(parameters(Lasso(0.1).fit(X[:, :1], y)), [5.4176381, 1.1870638], atol=1e-7)


@pytest.mark.parametrize("options", [{"positive": True}, {"bounds": (0, None)}])
def test_constraints_with_a_small_y(options):
    X, y = base()
    model = Lasso(0, **options).fit(X, y * 1e-6)
    assert_allclose(parameters(model) / 1e-6, [4.8026655, 0.9060039, 0, 3.0624428], atol=1e-7)


def test_the_grid_follows_the_weights_and_the_sign():
    X, y = base()
    weighted = lasso_path(X, y, sample_weight=1 + np.arange(60) % 3)
    assert weighted.alphas[0] == pytest.approx(2.6431011)
    assert lasso_path(X, -y, positive=True).alphas[0] == pytest.approx(1.2945454)


@SHAPES
def test_the_grid_starts_where_the_first_penalised_column_enters(shape):
    X, y = correlated(*shape)
    factors = np.r_[0, 0, 1 + rng(1).random(shape[1] - 2)]
    options = {"penalty_factor": factors, "l1_ratio": 0.4, "standardize": True}
    path = lasso_path(X, y, alphas=2, eps=1 - 1e-9, **options)
    assert_array_equal(np.count_nonzero(path.coefs, axis=0), [2, 3])
    alphas = lasso_path(X, y).alphas
    assert_allclose(alphas / alphas[0], np.geomspace(1, 1e-3 if shape[0] > shape[1] else 1e-2, 100))


@pytest.mark.parametrize("name", ["riboflavin", "gasoline"])
@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
def test_glmnet_on_wide_data(data_dir, name, container):
    arrays, reference = np.load(data_dir / "wide" / f"{name}.npz"), expected(data_dir, "wide")[name]
    X, y = arrays["X"], arrays["y"]
    top = lasso_path(container(X), y, alphas=1, standardize=True).alphas[0]
    assert top == pytest.approx(reference["alpha_max"], rel=1e-12)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    for case in reference["lasso"]:
        model = Lasso(case["alpha"]).fit(container(scaled), y)
        assert_array_equal(np.flatnonzero(model.coef_), case["indices"])
        assert_allclose(model.coef_[case["indices"]], case["values"], atol=1e-7)
        assert objective(scaled, y, model, case["alpha"]) == pytest.approx(case["objective"], 1e-12)
        raw = Lasso(case["alpha"], standardize=True).fit(container(X), y)
        assert_allclose(raw.coef_ * X.std(axis=0), model.coef_, atol=1e-10)
        assert_allclose(raw.predict(X), model.predict(scaled), rtol=1e-11)


@pytest.mark.parametrize("name", ["lasso_book", "lasso_plain"])
def test_glmnet_on_prostate(data_dir, name):
    X, y, X_test, y_test = prostate(data_dir)
    case = expected(data_dir, "prostate")[name]
    model = Lasso(case["alpha"], standardize=case["restandardised_on_train"]).fit(X, y)
    assert_allclose(parameters(model), case["coef"], atol=1e-9)
    assert np.mean((y_test - model.predict(X_test)) ** 2) == pytest.approx(case["test_mse"])


@SHAPES
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("n_targets", [None, 1, 3])
def test_matches_scikit_learn(shape, options, n_targets):
    X, y = correlated(*shape)
    if n_targets:
        y = y[:, None] + rng(1).normal(size=(len(y), n_targets))
    weights = rng(2).random(len(X))
    ours = ElasticNet(0.2, **options).fit(X, y, weights)
    peer = linear_model.ElasticNet(0.2, tol=1e-14, max_iter=10**5, **options).fit(X, y, weights)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-9, strict=True)
    assert_allclose(ours.predict(X), peer.predict(X), atol=1e-8, strict=True)
    assert_allclose(ours.sparse_coef_.toarray(), peer.sparse_coef_.toarray(), atol=1e-9)
    assert np.shape(ours.dual_gap_) == np.shape(peer.dual_gap_)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
def test_takes_the_arguments_of_scikit_learn(name):
    theirs = getattr(linear_model, name)().get_params()
    theirs.pop("n_alphas", None)  # scikit-learn dropped it in 1.9
    assert globals()[name](**theirs).fit(*base()).coef_.shape == (3,)


@SHAPES
def test_weights_are_repeated_rows(shape):
    X, y = correlated(*shape)
    counts = rng(1).integers(4, size=len(y))
    repeated = ElasticNet(0.1, standardize=True).fit(X.repeat(counts, axis=0), y.repeat(counts))
    X[counts == 0], y[counts == 0] = 1e200, -1e200
    for scale in (1, 1e-200):
        weighted = ElasticNet(0.1, standardize=True).fit(X, y, counts * scale)
        assert_allclose(parameters(weighted), parameters(repeated), atol=1e-12)


@SHAPES
@pytest.mark.parametrize("radius", [0, 1e-3, 2, 7])
def test_radius(shape, radius):
    X, y = correlated(*shape)
    factors = np.r_[0, 0.5 + rng(1).random(shape[1] - 1)]
    model = Lasso(radius=radius, penalty_factor=factors).fit(X, y)
    norm = factors @ abs(model.coef_)
    assert norm == pytest.approx(radius, rel=1e-10) or (model.alpha_ == 0 and norm < radius)
    assert violation(X, y, model.coef_, model.alpha_, penalty_factor=factors) < 1e-13


@SHAPES
def test_a_radius_that_does_not_bind(shape):
    X, y = correlated(*shape)
    model = Lasso(radius=1e3).fit(X, y)
    assert model.alpha_ == 0
    assert violation(X, y, model.coef_, 0) < 1e-13


def test_radius_with_several_targets_and_units():
    X, y = base()
    X = X * [1e9, 1, 1e-3]
    model = Lasso(radius=3e-6, standardize=True).fit(X, 1e-6 * np.c_[y, 2 * y])
    assert_allclose(abs(model.coef_) @ X.std(axis=0), [3e-6, 3e-6], rtol=1e-11)
    assert model.alpha_[0] < model.alpha_[1]
    assert abs(Lasso(radius=1.5).fit(X, y).coef_).sum() == pytest.approx(1.5, rel=1e-11)


@SHAPES
def test_warm_start(shape):
    X, y = correlated(*shape)
    model = Lasso(0.02, warm_start=True).fit(X, y)
    cold, rounds = model.coef_, model.n_iter_
    assert model.fit(X, y).n_iter_ <= 1 < rounds
    model.coef_ = 1e12 * rng(1).normal(size=shape[1])
    assert_allclose(model.fit(X, y).coef_, cold, atol=1e-11)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, 1:], y)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("max_iter", [1, 4, 8])
def test_an_unfinished_fit_warns_and_its_gap_bounds_the_error(l1_ratio, max_iter):
    X, y = correlated(30, 90)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = ElasticNet(0.01, l1_ratio=l1_ratio, max_iter=max_iter).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    best = ElasticNet(0.01, l1_ratio=l1_ratio).fit(X, y)
    reached = objective(X, y, model, 0.01, l1_ratio)
    assert 0 < reached - objective(X, y, best, 0.01, l1_ratio) <= model.dual_gap_ <= 2 * reached
    assert best.dual_gap_ < 1e-12


def test_a_path_holds_the_single_fits(capsys):
    X, y = correlated(30, 90)
    frame, targets = pd.DataFrame(X).add_prefix("x"), np.c_[y, y**2]
    path = lasso_path(frame, targets, alphas=[0.1, 1, 0.3], l1_ratio=0.8, verbose=True)
    assert "3/3" in capsys.readouterr().err
    assert_array_equal(path.alphas, [1, 0.3, 0.1])
    assert_array_equal(path.feature_names, frame.columns)
    for index, alpha in enumerate(path.alphas):
        model = ElasticNet(alpha, l1_ratio=0.8).fit(X, targets)
        assert_allclose(path.coefs[..., index], model.coef_, atol=1e-11)
        assert_allclose(path.intercepts[:, index], model.intercept_, atol=1e-11)


@pytest.mark.parametrize("model", [Lasso(0.05), Lasso(radius=4), ElasticNet(0.1, standardize=True)])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_is_exact(model, first):
    X, y = correlated(200, 12)
    X, weights = X + 1e6, rng(1).random(200)
    whole = pickle.loads(pickle.dumps(model)).fit(X, y, weights)
    model = pickle.loads(pickle.dumps(model))
    getattr(model, first)(X[:40], y[:40], weights[:40])
    for rows in (slice(40, 41), slice(41, 45), slice(45, 200)):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows], weights[rows])
    assert_allclose(model.coef_, whole.coef_, atol=1e-11)
    assert model.intercept_ == pytest.approx(whole.intercept_)


def test_partial_fit_on_fewer_rows_than_columns():
    X, y = correlated(30, 90)
    model = Lasso(0.01).partial_fit(X[:11], y[:11]).partial_fit(sp.csr_array(X[11:]), y[11:])
    assert_allclose(parameters(model), parameters(Lasso(0.01).fit(X, y)), atol=1e-10)


@pytest.mark.parametrize("kind", [Lasso, ElasticNet, LassoCV, ElasticNetCV])
def test_dask_arrays_are_read_once(kind):
    X, y = correlated(300, 12)
    X, weights, reads = X + 1e7, rng(1).random(300), []
    lazy = da.from_array(X, ((100, 0, 3, 197), 12)).map_blocks(
        lambda block: reads.append(len(block)) or block, meta=np.empty((0, 0))
    )
    model, whole = kind().fit(lazy, y, weights), kind().fit(X, y, weights)
    assert sum(reads) == 300
    assert model.alpha_ == pytest.approx(whole.alpha_)
    assert_allclose(model.coef_, whole.coef_, atol=1e-10)
    assert_allclose(lasso_path(lazy, y).coefs, lasso_path(X, y).coefs, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alpha": -1}, ValueError, "alpha must be at least 0"),
        ({"alpha": "1"}, TypeError, "alpha must be a number"),
        ({"radius": -1}, ValueError, "radius must be at least 0"),
        ({"radius": 1, "alpha": 0.1}, ValueError, "alpha or radius"),
        ({"radius": 1, "bounds": (1, 2)}, ValueError, "radius must be at least 3"),
        ({"penalty_factor": [1, 1]}, ValueError, "penalty_factor must have one value"),
        ({"penalty_factor": [1, -1, 1]}, ValueError, "penalty_factor must be finite"),
        ({"penalty_factor": [1, np.nan, 1]}, ValueError, "penalty_factor contains NaN"),
        ({"bounds": 3}, TypeError, "bounds must be a pair"),
        ({"bounds": (1, [2, 0, 2])}, ValueError, "no value for coefficient 1"),
        ({"bounds": (None, -1), "positive": True}, ValueError, "with positive=True"),
        ({"bounds": (1e300, None)}, ValueError, "range of float64"),
        ({"positive": "yes"}, TypeError, "positive"),
        ({"max_iter": 0}, ValueError, "max_iter"),
        ({"tol": -1}, ValueError, "tol"),
        ({"selection": "greedy"}, ValueError, "selection"),
    ],
)
def test_bad_arguments_leave_the_earlier_fit(options, error, message):
    X, y = base()
    model = Lasso().fit(X, y)
    before = model.predict(X)
    with pytest.raises(error, match=message):
        model.set_params(**options).fit(X, -y)
    assert_array_equal(model.predict(X), before)


@SHAPES
@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 7])
def test_non_finite_values_are_located(shape, container, value, word, row):
    X, y = correlated(*shape, density=0.3)
    X[row, 4] = value
    for weights in (None, np.arange(len(y)) != row):
        with pytest.raises(ValueError, match=f"{word}.* column 4, row {row}"):
            lasso_path(container(X), y, sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": 0}, "alphas must be at least 1"),
        ({"alphas": []}, "alphas must be a number or a list"),
        ({"alphas": [1, -1]}, "alphas must be at least 0"),
        ({"alphas": [1, np.nan]}, "finite"),
        ({"alphas": 10**13}, "memory"),
        ({"eps": 0}, "eps"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"l1_ratio": 0}, "pass alphas"),
    ],
)
def test_bad_grids(options, message):
    with pytest.raises(ValueError, match=message):
        lasso_path(*base(), **options)
