"""The kernels and the solver: optimality in every form, at every CPU level."""

import itertools
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from lasso_reference import correlated, large_sparse, violation
from numpy.testing import assert_allclose, assert_array_equal
from reference import exact_ridge, rng, svd_ridge
from scipy.optimize import lsq_linear, nnls
from threadpoolctl import threadpool_limits

from steadfit import ElasticNet, Lasso, Moments, lasso_path
from steadfit._data.dataset import Dataset
from steadfit._solvers.lasso import Settings, solve_elastic_net, solve_quadratic
from steadfit._solvers.lasso.columns import from_rows, standardise
from steadfit._solvers.lasso.tall import solve_on_few_columns


def unit_columns(X, weights, center):
    shares = weights / weights.sum()
    means = shares @ X * center
    columns = (X - means) * np.sqrt(shares)[:, None]
    norms = np.linalg.norm(columns, axis=0)
    return columns / norms, means, norms


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("form", ["C", "F", "sparse", "tiny"])
def test_columns_are_standardised(cpu_level, form, dtype, center):
    X, y = correlated(301, 21, density=0.2)
    X[:, 3] += 50
    X, weights = X.astype(dtype), rng(1).random(301)
    columns, means, norms = unit_columns(np.c_[X, y], weights, center)
    given = (
        sp.csc_array(X) if form == "sparse" else np.asarray(X, order="F" if form == "F" else "C")
    )
    data = Dataset.from_input(given, y, weights)
    design = standardise(data, center) if form == "tiny" else from_rows(data, center)
    assert_allclose(design.means, means, atol=1e-13)
    assert_allclose(design.norms, norms, rtol=1e-13)
    if form == "tiny":
        assert_allclose(design.moments.gram, data.moments().gram, atol=1e-11)
        assert_allclose(design.columns.gram, columns.T @ columns, atol=1e-13)
        return
    assert_allclose(design.targets[0], columns[:, -1], atol=1e-14)
    if form == "sparse":
        _, values, rows, starts, left_means = design.columns
        stored = sp.csc_array((values[:-1], rows[:-1], starts), shape=X.shape)
        assert stored.nnz == given.nnz
        centred = stored.toarray() - np.outer(np.sqrt(weights / weights.sum()), left_means)
        assert_allclose(centred, columns[:, :-1], atol=1e-13)
    else:
        assert abs(design.columns.sketch.T - 32000 * columns[:, :-1]).max() <= 0.5 + 1e-6


def awkward_problem(seed):
    generator = rng(seed)

    def pick(*options):
        return options[generator.integers(len(options))]

    n, p = pick(1, 2, 10, 30, 150), pick(1, 2, 5, 20, 70, 200)
    X, y = correlated(n, p, seed, density=pick(1, 1, 0.5, 0.05), noise=pick(0, 0.01, 1))
    X = pick(X, X, X.cumsum(axis=1), 1.0 * (X > 1))
    if pick(True, False):
        copies, originals = generator.integers(p, size=(2, p // 3 + 1))
        X[:, copies] = pick(1, -1, 2) * X[:, originals]
    X[:, -1] = pick(X[:, -1], X[:, -1], 0, 3.3)
    X, y = X * pick(1, 10.0 ** generator.integers(-3, 4, p)), y * pick(1, 1e-8, 1e8)
    unit = (y.std() or 1) / np.where(X.std(axis=0) > 1e-9, X.std(axis=0), 1)
    options = {
        "fit_intercept": pick(True, True, False),
        "standardize": pick(False, False, True),
        "penalty_factor": pick(1.0, 3 * generator.random(p), 1.0 * (generator.random(p) > 0.1)),
        "bounds": pick(
            (-np.inf, np.inf),
            (-np.inf, np.inf),
            (0, np.inf),
            (-0.1 * unit, 0.2 * unit),
            (np.where(generator.random(p) < 0.1, 0.01 * unit, -np.inf), np.inf),
        ),
    }
    weights = pick(None, generator.random(n), generator.integers(3, size=n) + np.eye(n)[0])
    X = pick(np.ascontiguousarray, np.asfortranarray, sp.csc_array, sp.csr_array)(X)
    return X, y, weights, options, pick(1, 1, 0.5, 0.01, 0), pick(0.5, 0.05, 1e-3, 0)


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_optimality_conditions_hold_on_awkward_problems(cpu_level, first_seed):
    for seed in range(first_seed, first_seed + 100):
        X, y, weights, options, l1_ratio, share = awkward_problem(seed)
        path = lasso_path(X, y, alphas=12, sample_weight=weights, **options)
        for alpha, coef in zip(path.alphas, path.coefs.T, strict=True):
            assert violation(X, y, coef, alpha, weights, **options) < 1e-11, seed
        alpha = share * path.alphas[0]
        model = ElasticNet(alpha, l1_ratio=l1_ratio, **options).fit(X, y, weights)
        found = violation(X, y, model.coef_, alpha, weights, l1_ratio=l1_ratio, **options)
        assert found < 1e-8, seed


def test_agrees_with_enumeration_of_sign_patterns(cpu_level):
    X, y = correlated(25, 5)
    X, y, alpha = X - X.mean(axis=0), y - y.mean(), 0.7
    candidates = []
    for signs in map(np.array, itertools.product([-1, 0, 1], repeat=5)):
        used, coef = X[:, signs != 0], np.zeros(5)
        coef[signs != 0] = np.linalg.solve(
            used.T @ used, used.T @ y - 25 * alpha * signs[signs != 0]
        )
        candidates.append(coef)
    best = min(candidates, key=lambda b: np.mean((y - X @ b) ** 2) / 2 + alpha * abs(b).sum())
    assert 0 < np.count_nonzero(best) < 5
    assert_allclose(Lasso(alpha).fit(X, y).coef_, best, rtol=1e-12)


LARGE = {
    "wide": lambda: correlated(200, 3000),
    "square": lambda: correlated(600, 500),
    "sparse": large_sparse,
}


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("shape", LARGE)
def test_large_paths_are_optimal_and_ignore_the_thread_count(cpu_level, shape, l1_ratio):
    X, y = LARGE[shape]()
    paths = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads, user_api="openmp"):
            paths.append(lasso_path(X, y, alphas=25, eps=0.02, l1_ratio=l1_ratio))
    assert_array_equal(paths[0].coefs, paths[1].coefs)
    alphas, coefs, gaps = paths[0]
    assert gaps.max() <= 1e-8 * y.var()
    residuals = y[:, None] - paths[0].intercepts - X @ coefs
    pull = X.T @ residuals / len(y) / alphas - (1 - l1_ratio) * coefs
    assert abs(pull).max() < l1_ratio + 1e-6
    assert_allclose(pull[coefs != 0], l1_ratio * np.sign(coefs[coefs != 0]), atol=1e-6)


def test_a_correlated_pair_is_resolved_within_a_large_sparse_support():
    X, y = large_sparse()
    generator = rng(1)
    first = generator.normal(size=4000)
    pair = np.c_[first, first + 0.01 * generator.normal(size=4000)]
    X, y = sp.hstack([sp.csc_array(pair), X], format="csc"), y + pair @ [1, 2]
    model = Lasso(1e-4).fit(X, y)
    used = model.coef_ != 0
    assert used.sum() > 1000
    columns = X[:, used]
    means = columns.mean(axis=0)
    gram = (columns.T @ columns).toarray() / 4000 - np.outer(means, means)
    linear = columns.T @ (y - y.mean()) / 4000 - 1e-4 * np.sign(model.coef_[used])
    assert_allclose(model.coef_[used], np.linalg.solve(gram, linear), atol=1e-5)
    assert used[:2].all()


@pytest.mark.parametrize("shape", [(50, 200), (400, 330)])
def test_a_weak_penalty_from_a_cold_start(shape):
    X, y = correlated(*shape)
    assert violation(X, y, Lasso(1e-6).fit(X, y).coef_, 1e-6) < 1e-13


def test_a_column_just_past_the_threshold_is_not_lost_in_the_sketch():
    X, y = correlated(40, 500)
    top = lasso_path(X, y, alphas=1).alphas[0]
    assert top == pytest.approx(abs(X.T @ (y - y.mean())).max() / 40, rel=1e-13)
    assert np.count_nonzero(Lasso(top).fit(X, y).coef_) == 0
    assert np.count_nonzero(Lasso(top * (1 - 1e-10)).fit(X, y).coef_) == 1


@pytest.mark.parametrize("shape", [(80, 12), (30, 90)])
@pytest.mark.parametrize("source", ["rows", "sparse", "gram", "triangle"])
def test_non_negative_ridge_matches_scipy(source, shape):
    X, y = correlated(*shape)
    n, p = shape
    data = {
        "rows": Dataset.from_input(X, y),
        "sparse": Dataset.from_input(sp.csr_array(X), y),
        "gram": Moments.from_data(X, y),
        "triangle": Moments.from_data(X, y, triangular=True),
    }[source]
    for alpha in (0.3, 1e-4) + (0.0,) * (n > p):
        found = solve_elastic_net(data, alpha, Settings(l1_ratio=0.0, lower=0.0))
        stack = np.r_[X - X.mean(axis=0), np.sqrt(n * alpha) * np.eye(p)]
        assert_allclose(found.coef, nnls(stack, np.r_[y - y.mean(), np.zeros(p)])[0], atol=1e-9)
        assert found.intercept == pytest.approx(np.mean(y - X @ found.coef))
        assert found.converged


def test_a_wide_ridge_needs_no_factor():
    X, y = correlated(30, 3000)
    model = ElasticNet(1e-3, l1_ratio=0).fit(X, y)
    centred = X - X.mean(axis=0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + 0.03 * np.eye(30), y - y.mean())
    assert_allclose(model.coef_, expected, atol=1e-7 * abs(expected).max())


def test_bounded_least_squares_matches_scipy():
    X, y = correlated(60, 10)
    model = Lasso(0, bounds=(-0.7, 1.1), fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, lsq_linear(X, y, (-0.7, 1.1), method="bvls").x, atol=1e-12)
    assert (model.coef_.min(), model.coef_.max()) == (-0.7, 1.1)


def test_an_ill_conditioned_support_keeps_its_digits():
    t = np.linspace(0, 1, 80)
    X = t[:, None] ** np.arange(1, 9)
    y = X.sum(axis=1) + 1e-9 * rng(0).normal(size=80)
    assert_allclose(Lasso(0).fit(X, y).coef_, exact_ridge(X, y)[1:], rtol=1e-8)


def test_the_quadratic_form_has_the_same_solution():
    X, y = correlated(50, 8)
    ones = np.c_[np.ones(50), X]
    settings = Settings(l1_ratio=0.7, penalty_factor=np.r_[0, np.ones(8)])
    found = solve_quadratic(ones.T @ ones / 50, ones.T @ y / 50, 0.2, settings)
    model = ElasticNet(0.2, l1_ratio=0.7).fit(X, y)
    assert_allclose(found.coef, np.r_[model.intercept_, model.coef_], atol=1e-13)
    ridge = solve_elastic_net(Dataset.from_input(X, y), 0.2, Settings(l1_ratio=0.0), model.coef_)
    assert_allclose(ridge.coef, svd_ridge(X, y, 50 * 0.2)[1:], atol=1e-13)


@pytest.fixture(scope="module")
def tall():
    generator = rng(0)
    X = generator.normal(size=(45_000, 150))
    return X, X[:, :4] @ [3, -2, 1, 0.6] + generator.normal(size=45_000)


@pytest.mark.parametrize("variant", ["plain", "offset", "weights", "bounds", "hidden"])
def test_a_strong_penalty_on_tall_data_needs_few_columns(tall, variant):
    (X, y), weights, options = tall, None, {}
    if variant == "offset":
        X = np.asfortranarray(X + 1e9)
    elif variant == "weights":
        weights = rng(1).integers(1, 4, size=len(y)) * 1.0
    elif variant == "bounds":
        options = {"lower": np.where(np.arange(150) == 99, 0.1, 0.0)}
    elif variant == "hidden":  # an effect that the sampled rows do not show
        y = y + 2 * X[:, 77] * (np.arange(len(y)) % 47 != 0)
    data, settings = Dataset.from_input(X, y, weights), Settings(l1_ratio=0.9, **options)
    found = solve_on_few_columns(data, 0.5, settings)
    expected = solve_elastic_net(data.moments(), 0.5, settings)
    assert_allclose(found.coefs[0], expected.coef, atol=1e-12)
    assert found.intercepts[0] == pytest.approx(expected.intercept, rel=1e-10, abs=1e-12)
    assert solve_on_few_columns(data, 1e-3, settings) is None


@pytest.mark.parametrize(("row", "column"), [(0, 5), (1, 2), (1, 140)])
def test_missing_values_are_found_in_tall_data(tall, row, column):
    X = tall[0].copy()
    X[row, column] = np.nan
    with pytest.raises(ValueError, match=f"NaN.* column {column}, row {row}"):
        Lasso(0.5).fit(X, tall[1])


def peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("alpha", [0.5, 1e-3])
def test_a_tall_fit_allocates_little(tall, alpha):
    X, y = tall[0].astype("f4"), tall[1]
    assert peak_memory(lambda: Lasso(alpha).fit(X, y)) < 0.3 * X.nbytes


def test_sparse_input_stays_sparse():
    X, y = large_sparse()
    assert peak_memory(lambda: Lasso(3e-4).fit(X, y)) < 8 * 4000 * 5000 / 10


def test_ctrl_c_stops_a_fit():
    X = sp.random_array((20_000, 40_000), density=0.001, format="csc", rng=rng(0))
    y = rng(1).normal(size=20_000)
    model = Lasso(1e-9, max_iter=10**6).fit(X[:50, :9], y[:50])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.thread_time()
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)  # this would take minutes
    finally:
        signal.signal(signal.SIGINT, previous)
    assert time.thread_time() - start < 5
    assert model.coef_.shape == (9,)
