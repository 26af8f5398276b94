"""NMF's objectives, its transform and its options."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, nnls
from scipy.special import kl_div
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from steadfit import NMF, NMFCV, losses

SMOOTH = ["squared", "huber", "hypersurface", "cauchy", "truncated_cauchy", "welsch", "bisquare"]
ALL = [*SMOOTH, "absolute", "adaptive", "l21", "kl"]
KINDS = ["squared", "truncated_cauchy", "adaptive", "l21", "kl"]  # one of each code path


def planted(n=30, m=12, rank=3, noise=0.0):
    rng = np.random.default_rng(0)
    V = rng.random((n, rank)) @ rng.random((rank, m))
    return np.abs(V + noise * rng.standard_t(3, V.shape))


def restore(model, X, **arguments):
    return model.inverse_transform(model.fit_transform(X, **arguments))


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def loss_of(model):
    sizes = [size for size in (model.sigma_, model.cutoff_) if size is not None]
    return losses.LOSSES[model.loss](*sizes)


@pytest.mark.parametrize("V", [planted(), 1000 * planted(), np.ones((6, 5))])
def test_an_exact_product_is_found(V):
    assert error(restore(NMF(3), V), V) < 1e-5


@pytest.mark.parametrize("arguments", [{}, {"init": "random"}, {"loss": "huber"}])
def test_an_offset_does_not_stall_the_fit(arguments):
    X = 100 + planted(100, 50, noise=0.005)
    assert (restore(NMF(4, **arguments), X) - X).std() < 0.012


@pytest.mark.parametrize("sigma", [1e-4, 1e6])
def test_huber_nears_its_two_limits(sigma):
    X, (limit, power) = (
        planted(40, 25, noise=0.05),
        ("squared", 2) if sigma > 1 else ("absolute", 1),
    )
    found, best = (
        np.sum(abs(X - restore(model, X)) ** power)
        for model in (NMF(3, loss="huber", sigma=sigma), NMF(3, loss=limit))
    )
    assert found == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("loss", KINDS)
@pytest.mark.parametrize("unit", [1e-170, 1e-14, 1000, 1e170])
def test_units_do_not_matter(loss, unit):
    X = planted(noise=0.05)
    assert_allclose(
        restore(NMF(3, loss=loss), X * unit) / unit, restore(NMF(3, loss=loss), X), 1e-4
    )


@pytest.mark.parametrize("loss", KINDS)
def test_containers_and_threads_do_not_matter(loss):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.gamma(0.5, size=(150, 3)) @ rng.gamma(0.5, size=(3, 300)))
    with threadpool_limits(1):
        expected = restore(NMF(3, loss=loss), X)
    assert_array_equal(restore(NMF(3, loss=loss), X), expected)
    wide = sp.csc_array(X)
    wide.indices, wide.indptr = wide.indices.astype("i8"), wide.indptr.astype("i8")
    for held in (pd.DataFrame(X), X.astype("f4"), sp.csr_matrix(X), wide):
        assert error(restore(NMF(3, loss=loss), held), expected) < 1e-5


@pytest.mark.parametrize("loss", [*SMOOTH, "kl"])
def test_the_fit_is_stationary_for_the_stated_objective(loss):
    X = planted(40, 25) + np.random.default_rng(2).uniform(0, 0.1, (40, 25))
    X[3, 4] += 2
    weights = np.random.default_rng(1).uniform(1, 3, X.shape)
    model = NMF(3, loss=loss, alpha_W=1e-3, alpha_H=2e-3, l1_ratio=0.3, tol=1e-11, max_iter=5000)
    W, H = model.fit_transform(X, weights=weights), model.components_
    R = X - W @ H
    if loss == "kl":
        values, slopes, scale = kl_div(X, W @ H), R / (W @ H), 1
    else:
        rho = loss_of(model)
        values, slopes, scale = rho.value(R), rho.weight(R) * R, rho.derivative_scale
    total, slopes = (weights * values).sum(), weights * slopes
    for factor, descent, alpha in ((W, slopes @ H.T, 25e-3), (H, W.T @ slopes, 80e-3)):
        assert abs(np.minimum(factor, alpha * (0.3 + 0.7 * factor) - descent)).max() < 1e-3
        total += scale * alpha * (0.3 * factor.sum() + 0.35 * (factor**2).sum())
    assert model.loss_curve_[-1] == pytest.approx(total, rel=1e-6)
    assert len(model.loss_curve_) == model.n_iter_


@pytest.mark.parametrize(("axis", "name"), [(1, "samples"), (0, "features")])
def test_l21_is_stationary(axis, name):
    X = planted(40, 25, noise=0.05)
    model = NMF(3, loss="l21", l21_axis=name, alpha_W=1e-3, tol=1e-11, max_iter=5000)
    W, H = model.fit_transform(X), model.components_
    norms = np.linalg.norm(X - W @ H, axis=axis, keepdims=True)
    slopes = (X - W @ H) / norms
    assert abs(np.minimum(W, 25e-3 * W - slopes @ H.T)).max() < 1e-3
    assert abs(np.minimum(H, 40e-3 * H - W.T @ slopes)).max() < 1e-3
    penalty = (25e-3 * (W**2).sum() + 40e-3 * (H**2).sum()) / 2
    assert model.loss_curve_[-1] == pytest.approx(norms.sum() + penalty, rel=1e-6)


@pytest.mark.parametrize("loss", ALL)
@pytest.mark.parametrize("solver", ["cd", "mu"])
def test_the_loss_never_rises_at_a_fixed_scale(loss, solver):
    sigma = None if loss in ("squared", "l21", "kl") else 0.5
    model = NMF(4, loss=loss, sigma=sigma, solver=solver, init="random", tol=0, max_iter=60)
    curve = model.fit(planted(noise=0.1)).loss_curve_
    assert len(curve) == 60
    assert np.diff(curve).max() <= 1e-12 * curve[0]
    assert curve[-1] < 0.9 * curve[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("beta", [0, 0.5, 1, 1.5, 2, 3])
def test_multiplicative_updates_are_those_of_scikit_learn(beta):
    X, rng = planted(noise=0.1), np.random.default_rng(1)
    W, H = rng.random((30, 3)), rng.random((3, 12))
    shared = {"solver": "mu", "init": "custom", "beta_loss": beta, "tol": 0, "max_iter": 20}
    shared |= {"alpha_W": 1e-3, "l1_ratio": 0.5}
    ours = NMF(**shared).fit(X, W=W, H=H)
    theirs = decomposition.NMF(**shared).fit(X, W=W.copy(), H=H.copy())
    assert_allclose(ours.components_, theirs.components_, rtol=1e-8)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=0.2)


def test_transform_is_nnls_whatever_the_batch():
    V = planted(noise=0.1)
    model = NMF(5)
    W = model.fit_transform(V)
    assert_allclose(W, [nnls(model.components_.T, row)[0] for row in V], atol=1e-10)
    assert_allclose(model.transform(np.r_[V[:1], 1e4 * V[1:]])[0], W[0], atol=1e-12)
    assert model.reconstruction_err_ == pytest.approx(np.linalg.norm(V - W @ model.components_))


@pytest.mark.parametrize("loss", ALL)
def test_transform_agrees_with_the_fit_row_by_row(loss):
    X = planted(40, 25, noise=0.05)
    model = NMF(3, loss=loss)
    W = model.fit_transform(X)
    assert_array_equal(model.transform(X), W)
    assert_allclose(model.transform(np.r_[X[:2], 1e4 * X[2:9]])[:2], W[:2], atol=1e-6)
    assert_allclose(model.transform(X[7:8]), W[7:8], atol=1e-6)


def test_the_absolute_loss_is_close_to_its_linear_programme():
    X = planted(30, 40, noise=0.05)
    model = NMF(3, loss="absolute")
    found = abs(X - restore(model, X)).sum()
    split = np.c_[model.components_.T, np.eye(40), -np.eye(40)]
    best = sum(linprog(np.r_[0, 0, 0, np.ones(80)], A_eq=split, b_eq=x).fun for x in X)
    assert best <= found < 1.005 * best
    assert model.loss_curve_[-1] == pytest.approx(found, rel=0.01)


@pytest.mark.parametrize("loss", KINDS)
def test_a_missing_cell_is_imputed(loss):
    V = planted()
    V[0, 0] = np.nan
    assert restore(NMF(3, loss=loss), V)[0, 0] == pytest.approx(0.8381262, abs=1e-3)


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("share", [0.3, 0.85])
def test_nan_and_zero_weight_are_missing_alike(loss, share):
    V = planted(200, 150)
    kept = np.random.default_rng(1).random(V.shape) > share
    found = restore(NMF(3, loss=loss), np.where(kept, V, np.nan))
    assert error(found, V) < 5e-3
    assert_allclose(restore(NMF(3, loss=loss), np.where(kept, V, 7), weights=kept), found, 1e-5)


def test_row_weights_are_repeated_rows():
    X, counts = planted(noise=0.05), 1 + np.arange(30) % 3
    weighted = restore(NMF(2, tol=1e-12), X, weights=counts[:, None])
    repeated = restore(NMF(2, tol=1e-12), X.repeat(counts, axis=0))
    assert_allclose(weighted.repeat(counts, axis=0), repeated, atol=1e-5)


@pytest.mark.parametrize("loss", KINDS)
def test_fixed_components_stay_and_the_rest_is_learned(loss):
    rng = np.random.default_rng(0)
    W, H = rng.random((60, 3)), rng.random((3, 20))
    model = NMF(3, loss=loss, fixed_components=H[:2], tol=1e-3)
    assert error(restore(model, W @ H), W @ H) < 2e-3
    assert_array_equal(model.components_[:2], H[:2])


def test_components_have_one_length_unless_something_sets_it():
    X = planted(40, 25)
    lengths = np.linalg.norm(NMF(3).fit(X).components_, axis=1)
    assert_allclose(lengths, lengths[0])
    assert np.ptp(np.linalg.norm(NMF(3, alpha_W=1e-3).fit(X).components_, axis=1)) > 0.01


def test_restarts_keep_the_best():
    X = np.random.default_rng(0).gamma(0.2, size=(30, 30))
    errors = [NMF(6, init="random", n_init=n).fit(X).reconstruction_err_ for n in (1, 3, 9)]
    assert errors[0] >= errors[1] >= errors[2] < errors[0]


@pytest.mark.parametrize("loss", KINDS)
@pytest.mark.parametrize(
    "X", [np.zeros((5, 4)), np.ones((1, 1)), np.diag([1.0, 0, 2]), np.full((4, 6), 3.0)]
)
def test_degenerate_matrices_are_reproduced(loss, X):
    assert_allclose(restore(NMF(3, loss=loss), X), X, atol=1e-3)


def test_one_warning_when_iterations_run_out_and_a_bar_when_asked(capsys):
    with pytest.warns(ConvergenceWarning, match="Maximum number of iterations 3") as caught:
        NMF(3, max_iter=3, verbose=True).fit(planted())
    assert len(caught) == 1
    assert "iterations" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({}, {"X": -planted()}, "Negative values.*-0.838126 in column 0, row 0"),
        ({}, {"X": sp.csc_array([[1.0, 0], [0, -5]])}, "-5 in column 1, row 1"),
        ({}, {"X": [[1, np.nan, np.inf]]}, "infinity in column 2"),
        ({}, {"X": [[np.nan]]}, "no observed entry"),
        ({}, {"weights": np.ones(30)}, "weights must have the shape"),
        ({}, {"weights": -np.ones((30, 1))}, "weights has -1"),
        ({"loss": "l2"}, {}, "loss must be one of"),
        ({"n_components": 0}, {}, "n_components must be at least 1"),
        ({"n_components": 10**9}, {}, "GiB of memory"),
        ({"sigma": 1.0}, {}, "has no sigma"),
        ({"loss": "cauchy", "sigma": 0}, {}, "sigma must be above 0"),
        ({"loss": "huber", "beta_loss": 1}, {}, "not both"),
        ({"beta_loss": 0}, {"X": np.eye(3)}, "contains zeros"),
        ({"init": "custom"}, {"H": np.ones((2, 12))}, "W is missing"),
        (
            {"init": "custom"},
            {"W": np.ones((30, 3)), "H": np.ones((2, 12))},
            "W has the wrong second",
        ),
        ({"n_components": 1, "fixed_components": np.ones((2, 12))}, {}, "less than the 2 fixed"),
    ],
)
def test_bad_input_is_named_and_leaves_the_fit(arguments, data, message):
    model = NMF(2).fit(planted())
    before = model.components_
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_components": "auto"} | arguments).fit(**{"X": planted()} | data)
    assert model.components_ is before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [NMF(2, loss="cauchy", tol=1e-2, max_iter=20), NMF(2, loss="kl", tol=1e-2)],
    ids=str,
)
def test_scikit_learn_conventions(model):
    check_estimator(model)


@pytest.mark.parametrize("loss", ["squared", "kl", "adaptive"])
def test_cross_validation_finds_the_rank(loss):
    rng = np.random.default_rng(0)
    X = rng.poisson(30 * rng.gamma(0.7, size=(80, 5)) @ rng.gamma(0.7, size=(5, 60)))
    if loss == "adaptive":
        X = np.where(rng.random(X.shape) < 0.05, 5000, X)
    model = NMFCV(loss=loss, cv=3, tol=1e-3).fit(X)
    assert model.n_components_ == model.cv_result_.best_min == 5
    assert_array_equal(model.components_, NMF(5, loss=loss, tol=1e-3).fit(X).components_)


def test_held_out_error_is_that_of_the_noise():
    rng = np.random.default_rng(0)
    X = 10 * planted(300, 200, 2) + 1 + rng.normal(0, 0.1, (300, 200))
    result = NMFCV([3, 1], rule="1se").fit(X).cv_result_
    assert result.grid.tolist() == [1, 3]
    assert 0.01 < result.mean[1] < 0.011
