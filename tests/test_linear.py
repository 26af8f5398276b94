import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import base, exact_ridge, expected, parameters, rng, svd_ridge
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning

from steadfit import LinearRegression, RankWarning, Ridge

BASE_FIT = np.array([4.9704941, 0.9867260, -1.9824657, 3.0410262])
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
every_solver = pytest.mark.parametrize("solver", ["auto", "normal", "gram_schmidt", "gradient"])


def digits(found, certified):
    error = abs(found - np.array(certified)) / np.where(np.array(certified) == 0, 1, certified)
    return -np.log10(max(abs(error).max(), 1e-15))


@pytest.mark.parametrize("name", NIST)
def test_nist_to_the_digits_that_float64_data_allow(cpu_level, data_dir, name):
    facts = expected(data_dir, "nist")[name]
    table = np.loadtxt(data_dir / "nist" / facts["file"], delimiter=",", skiprows=1)
    X = table[:, :-1] if name == "Longley" else table[:, :1] ** np.arange(1, facts["degree"] + 1)
    summary = LinearRegression(fit_intercept=facts["intercept"]).fit(X, table[:, -1]).summary()
    ceiling = min(facts["digits"]["exact_float64"], 14)
    assert digits(summary["coef"], facts["coef"]) >= ceiling - 0.5
    assert digits(summary["stderr"], facts["se"]) >= ceiling - 1.5
    assert digits(summary["r2"], facts["r2"]) >= ceiling - 1
    assert summary["df_resid"] == facts["df_resid"]


@given(st.integers(0, 10**6), st.integers(0, 9), st.integers(0, 9), st.booleans())
def test_matches_exact_arithmetic(seed, collinearity, offset, weighted):
    generator = rng(seed)
    X = generator.normal(size=(25, 4))
    X[:, 1] = X[:, 0] + 10.0**-collinearity * X[:, 1]
    X[:, 2] += 10.0**offset
    X *= 10.0 ** generator.integers(-8, 8, 4)
    y, weights = generator.normal(size=25), generator.random(25) if weighted else None
    model = LinearRegression().fit(X, y, weights)
    assert_allclose(model.coef_, exact_ridge(X, y, weights=weights)[1:], rtol=1e-11)


@every_solver
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csc_array])
def test_solvers_with_weights_and_several_targets(cpu_level, solver, fit_intercept, container):
    X, Y = rng(0).normal(size=(2500, 6)) + 1, rng(1).normal(size=(2500, 2))
    weights = rng(2).integers(0, 3, 2500)
    model = LinearRegression(solver=solver, fit_intercept=fit_intercept).fit(
        container(X), Y, weights
    )
    for k in range(2):
        truth = svd_ridge(X, Y[:, k], 0, weights, fit_intercept)
        assert_allclose(np.r_[model.intercept_[k], model.coef_[k]], truth, atol=1e-10)


def test_many_targets_match_one_at_a_time():
    X, Y = rng(0).normal(size=(5000, 20)) + 1e6, rng(1).normal(size=(5000, 12))
    together, alone = LinearRegression().fit(X, Y), LinearRegression().fit(X, Y[:, 7])
    assert_allclose(together.coef_[7], alone.coef_, rtol=1e-11)
    assert_allclose(together.stderr_[7], alone.stderr_, rtol=1e-11)


def test_a_large_column_does_not_hide_a_dummy():
    generator = rng(0)
    X = np.c_[generator.normal(5e6, 2e6, 200), generator.integers(0, 2, 200)]
    model = LinearRegression().fit(X, X @ [1e-6, 10])
    assert_allclose(model.coef_, [1e-6, 10], rtol=1e-14)
    assert model.rank_ == 2


@pytest.mark.parametrize("model", [LinearRegression(), Ridge()])
def test_float32_with_an_offset(model):
    X, y = base(200_000)
    model.fit((X + 1e4).astype("f4"), y.astype("f4"))
    assert_allclose(model.coef_, [1.00008, -2.00018, 2.99994], atol=3e-5)


@every_solver
def test_dummy_trap_predicts_the_group_means(solver):
    generator = rng(0)
    group = generator.integers(0, 4, 2000)
    with pytest.warns(RankWarning, match="intercept: 3\\."):
        model = LinearRegression(solver=solver).fit(
            np.eye(4)[group], group + generator.normal(size=2000)
        )
    means = [-0.0486091, 0.9467973, 1.9839821, 3.0053674]
    assert_allclose(model.predict(np.eye(4)), means, atol=1e-7)
    assert model.rank_ == 3
    assert model.coef_.sum() == pytest.approx(0, abs=1e-12)


@every_solver
@pytest.mark.parametrize("unit", [1, 1e-12])
def test_duplicate_column_is_named_and_shared(solver, unit):
    X, y = base()
    frame = pd.DataFrame(np.c_[X * [1, unit, 1], X[:, 0]], columns=["a", "b", "c", "twin"])
    with pytest.warns(RankWarning, match="'twin'"):
        model = LinearRegression(solver=solver).fit(frame, y)
    halves = [4.9704941, 0.493363, -1.9824657 / unit, 3.0410262, 0.493363]
    assert_allclose(parameters(model), halves, rtol=1e-6)


def test_dependence_is_found_under_offsets_and_rounding():
    X, y = base()
    X = X + 1e8
    with pytest.warns(RankWarning, match=": 3, 4\\."):
        model = LinearRegression().fit(
            np.c_[X, X[:, 0] + X[:, 1], np.where(y > 5, 0.3, 0.1 + 0.2)], y
        )
    assert model.rank_ == 3


@every_solver
@pytest.mark.parametrize("shape", [(1, 3), (8, 20), (30, 200)])
@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_wide_data_gets_the_minimum_norm(solver, shape, repeats, container):
    X = np.tile(rng(0).normal(size=shape) * np.geomspace(0.1, 10, shape[1]) + 3, (repeats, 1))
    y, weights = rng(1).normal(size=len(X)), rng(2).random(len(X))
    with pytest.warns(RankWarning):
        model = LinearRegression(solver=solver).fit(container(X), y, weights)
    assert model.rank_ == shape[0] - 1
    truth = svd_ridge(X - X[0], y, 0, weights)[1:]
    assert_allclose(model.coef_, truth, atol=1e-9)


@every_solver
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-170, 1e-170), (1e170, 1e170), (100, 1)])
def test_units_do_not_matter(solver, x_unit, y_unit):
    X, y = base()
    model = LinearRegression(solver=solver).fit(X * x_unit, y * y_unit)
    assert_allclose(model.coef_ * x_unit / y_unit, BASE_FIT[1:], rtol=1e-7)
    assert_allclose(model.stderr_ * x_unit / y_unit, LinearRegression().fit(X, y).stderr_)


@pytest.mark.parametrize("shape", [(6000, 1500), (1500, 4000)])
def test_large_sparse_data_is_solved_by_iteration(shape):
    X = sp.random_array(shape, density=0.004, rng=0, format="csc")
    X = sp.hstack([X, X[:, [0]]], format="csc")
    y = rng(0).normal(size=shape[0])
    with pytest.warns(RankWarning) if shape[0] < shape[1] else nullcontext():
        model = LinearRegression().fit(X, y)
    assert model.rank_ is None
    assert abs(X.T @ (y - model.predict(X))).max() < 1e-8
    assert model.coef_[0] == pytest.approx(model.coef_[-1], rel=1e-8)


@pytest.mark.parametrize("learning_rate", [None, 0.1])
def test_gradient_descent_lowers_the_loss_at_every_step(learning_rate):
    X, y = base()
    X[:, 1] += 2 * X[:, 0]
    model = LinearRegression(solver="gradient", learning_rate=learning_rate).fit(X, y)
    assert (np.diff(model.loss_curve_) <= 0).all()
    assert model.loss_curve_[-1] == pytest.approx(np.mean((y - model.predict(X)) ** 2) / 2)
    assert_allclose(parameters(model), exact_ridge(X, y), rtol=1e-8)


def test_gradient_descent_says_when_it_fails():
    X, y = base()
    with pytest.raises(ValueError, match="diverges"):
        LinearRegression(solver="gradient", learning_rate=5).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LinearRegression(solver="gradient", max_iter=2).fit(X, y)


def test_normal_equations_say_when_they_lose_a_column():
    X, y = base()
    X[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    with pytest.warns(RankWarning, match='solver="auto"'):
        LinearRegression(solver="normal").fit(X, y)


@pytest.mark.parametrize("shape", [(50, 8), (20, 80)])
@pytest.mark.parametrize("alpha", [0, 3])
def test_positive_matches_nnls(shape, alpha):
    X, y = rng(0).normal(size=shape), rng(1).normal(size=shape[0])
    model = (Ridge(alpha, positive=True) if alpha else LinearRegression(positive=True)).fit(X, y)
    stack = np.r_[X - X.mean(axis=0), np.sqrt(alpha) * np.eye(shape[1])]
    best = nnls(stack, np.r_[y - y.mean(), np.zeros(shape[1])])[1] ** 2
    objective = np.sum((y - model.predict(X)) ** 2) + alpha * model.coef_ @ model.coef_
    assert model.coef_.min() >= 0
    assert objective == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(), LinearRegression(solver="gram_schmidt")]
)
def test_a_tall_fit_does_not_copy_x(model):
    X, y = rng(0).normal(size=(100_000, 60)).astype("f4"), rng(1).normal(size=100_000)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * X.nbytes
