"""The search against enumeration of every subset."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from steadfit import BestSubset, Moments, _kernels
from steadfit._solvers.subset import search
from steadfit._solvers.subset.layout import Layout
from steadfit._solvers.subset.problem import Problem
from steadfit._solvers.subset.starts import evaluate_moves, forward_selection


def correlated(n, p, seed=0, n_active=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, :n_active] @ rng.normal(size=min(n_active, p)) + rng.normal(size=n)


def standardised(X, y, weights=None, intercept=True):
    """Weighted, centred unit columns, on which `lstsq` is reliable."""
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    table = np.c_[X, y]
    if intercept:
        table = table - table[np.argmax(root)]
        table = table - np.average(table, axis=0, weights=root**2)
    table = table * root[:, None]
    norms = np.linalg.norm(table[:, :-1], axis=0)
    return table[:, :-1] / np.where(norms > 0, norms, 1), table[:, -1]


def rss_of(X, y, columns):
    part = X[:, list(columns)]
    return np.sum((y - part @ np.linalg.lstsq(part, y, rcond=1e-11)[0]) ** 2)


def enumerate_subsets(X, y, labels=None, keep=(), max_size=None):
    """{size: sorted RSS of all its subsets}. A group counts for its rank, and at least 1."""
    labels = np.arange(X.shape[1]) if labels is None else labels
    forced = np.flatnonzero(np.isin(labels, labels[list(keep)]))
    groups = [np.flatnonzero(labels == g) for g in np.setdiff1d(labels, labels[forced])]

    def counted(group):
        return len(group) and max(np.linalg.matrix_rank(X[:, group], tol=1e-11), 1)

    counts, table = [counted(group) for group in groups], {}
    for n_groups in range(1 + (max_size or len(groups))):
        for chosen in combinations(range(len(groups)), n_groups):
            size = counted(forced) + sum(counts[g] for g in chosen)
            columns = np.concatenate([forced, *(groups[g] for g in chosen)])
            table.setdefault(size, []).append(rss_of(X, y, columns))
    return {size: np.sort(values) for size, values in sorted(table.items())}


@st.composite
def problems(draw):
    n, p = draw(st.sampled_from([6, 12, 40])), draw(st.integers(1, 9))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    X, y = correlated(n, p, rng)
    for flaw in draw(st.lists(st.sampled_from(["copy", "constant", "sum", "near"]), max_size=2)):
        j, a, b = rng.integers(p, size=3)
        X[:, j] = {
            "copy": -2 * X[:, a],
            "constant": 3.0,
            "sum": X[:, a] + X[:, b],
            "near": X[:, a] + 1e-6 * rng.normal(size=n),
        }[flaw]
    options = {"fit_intercept": draw(st.booleans()), "n_best": draw(st.sampled_from([1, 1, 3]))}
    options["groups"] = rng.integers(p, size=p) if draw(st.booleans()) else np.arange(p)
    options["keep"] = rng.choice(p, min(p, draw(st.sampled_from([0, 0, 1, 2]))), replace=False)
    weights = np.r_[1, 2, rng.integers(0, 4, n - 2)] * 1.0 if draw(st.booleans()) else None
    units = 10.0 ** rng.integers(-9, 10, size=p + 1)
    return X * units[:-1], y * units[-1], weights, options


def check_against_enumeration(X, y, weights, options):
    Z, target = standardised(X, y, weights, options["fit_intercept"])
    truth = enumerate_subsets(Z, target, options["groups"], options["keep"])
    close = {"rtol": 1e-6, "atol": 1e-14 * (target @ target)}

    def fit(size):
        model = BestSubset(size, **options).fit(X, y, weights)
        assert model.optimal_
        assert model.support_[options["keep"]].all()
        for subset in model.candidates_:
            assert_allclose(subset.rss, rss_of(Z, target, subset.indices), **close)
            whole = np.isin(options["groups"], options["groups"][subset.indices])
            assert_array_equal(subset.indices, np.flatnonzero(whole))
        return model

    def check_size(model, size):
        found = [subset.rss for subset in model.candidates_ if subset.size == size]
        assert_allclose(found, truth[size][: options["n_best"]], **close)

    everything = fit("cp")
    sizes = [subset.size for subset in everything.subsets_]
    assert sizes == list(truth)[: len(sizes)]
    assert_allclose(everything.subsets_[-1].rss, truth[max(truth)][0], **close)
    for size in sizes:
        check_size(everything, size)
    for size in truth:
        check_size(fit(size), size)

    n = len(y) if weights is None else weights.sum()
    for name, price in [("bic", np.log(n)), ("aic", 2)]:
        model = fit(name)
        if everything.subsets_[-1].rss == 0:
            assert model.size_ == sizes[-1]
            continue
        scores = np.concatenate([np.log(truth[k]) + price * k / n for k in sizes])
        found = [np.log(s.rss) + price * s.size / n for s in model.candidates_]
        assert_allclose(np.sort(found), np.sort(scores)[: options["n_best"]], atol=1e-6)


@given(problems())
def test_equals_enumeration(problem):
    check_against_enumeration(*problem)


@pytest.fixture
def piecemeal(monkeypatch):
    """Make even a small search find starting subsets, and hand its nodes from walk to walk."""
    monkeypatch.setattr(search, "_QUICK_WORK", 0)
    monkeypatch.setattr(search, "_WALK_WORK", (0, 0))
    monkeypatch.setattr(search, "_FEW_SUBSETS", 20)


@pytest.mark.parametrize("groups", [np.arange(12), np.array([0, 1, 1, 2, 3, 3, 3, 4, 5, 6, 7, 0])])
@pytest.mark.parametrize("n", [9, 30])
def test_each_build_equals_enumeration_across_rounds(cpu_level, piecemeal, groups, n):
    X, y = correlated(n, 12, n_active=0)
    X[:, 7] = X[:, 2] - X[:, 9]
    options = {"fit_intercept": True, "n_best": 4, "groups": groups, "keep": [8]}
    check_against_enumeration(X, y, None, options)


def test_many_columns_and_few_rows(cpu_level):
    X, y = correlated(12, 27)
    truth = enumerate_subsets(*standardised(X, y), max_size=3)
    model = BestSubset("cp", max_size=3, n_best=5).fit(X, y)
    expected = np.concatenate([values[:5] for values in truth.values()])
    assert_allclose(model.scores_["rss"], expected, rtol=1e-10)


def test_so_many_columns_that_the_stack_is_shallow():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(15, 1300)), rng.normal(size=15)
    X[:, 1299] = 1e-3 * y - X[:, 4] - X[:, 700]
    assert_array_equal(BestSubset(3).fit(X, y).subsets_[0].indices, [4, 700, 1299])


def test_powers_of_one_variable():
    t = np.linspace(1, 3, 50)
    X = t[:, None] ** np.arange(1, 11)
    y = np.sin(4 * t) + 1e-5 * np.random.default_rng(0).normal(size=50)
    Z, target = standardised(X, y)
    assert np.linalg.cond(Z) > 1e9
    truth = enumerate_subsets(Z, target)
    found = BestSubset("cp").fit(X, y).scores_["rss"]
    assert_allclose(found, [values[0] for values in truth.values()], rtol=1e-4)


def test_signal_in_the_difference_of_two_almost_equal_columns():
    X, _ = correlated(40, 12)
    y = X[:, 5] + 0.1 * X[:, 6]
    X[:, 5] = X[:, 10] + 1e-9 * X[:, 5]
    model = BestSubset(2).fit(X, y)
    assert_array_equal(model.subsets_[0].indices, [5, 10])


def test_exact_fit_through_almost_equal_columns():
    X, y = correlated(5, 5)
    X[:, 3] = X[:, 0] + 1e-8 * X[:, 3]
    model = BestSubset("cp", fit_intercept=False).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert (model.size_, model.subsets_[-1].rss) == (5, 0)


def test_runners_up_far_below_the_null_model():
    X, _ = correlated(40, 10)
    y = X[:, :3] @ [1, 2, 3] + 1e-9 * np.random.default_rng(1).normal(size=40)
    truth = enumerate_subsets(*standardised(X, y))
    model = BestSubset("cp", n_best=3).fit(X, y)
    expected = np.concatenate([values[:3] for values in truth.values()])
    assert_allclose(model.scores_["rss"], expected, rtol=1e-5)


def test_thread_count_changes_nothing_even_among_ties():
    rng = np.random.default_rng(0)
    dummies = [np.eye(3)[rng.integers(3, size=120)] for _ in range(3)]
    X, y = np.hstack([rng.normal(size=(120, 30)), *dummies]), rng.normal(size=120)
    fits = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            fits.append(BestSubset("cp", n_best=2).fit(X, y))
    assert_array_equal(fits[0].scores_["rss"], fits[1].scores_["rss"])
    for one, two in zip(fits[0].candidates_, fits[1].candidates_, strict=True):
        assert_array_equal(one.indices, two.indices)


@pytest.mark.parametrize("seed", range(4))
def test_ties_go_to_the_earliest_columns_in_any_units(cpu_level, seed):
    rng = np.random.default_rng(seed)
    level, x = np.arange(60) % 4, rng.normal(size=60)
    X = np.c_[np.eye(4)[level], x, x, x] * rng.uniform(0.1, 10, size=7)
    y = x + 3 * level + 0.1 * rng.normal(size=60)
    assert_array_equal(BestSubset().fit(X, y).subsets_[0].indices, [0, 1, 2, 4])


def test_moves_and_forward_steps_match_refits():
    X, y = correlated(30, 7)
    Z, target = standardised(X, y / np.sqrt(30 * y.var()))
    problem = Problem.from_moments(Moments.from_data(X, y, triangular=True), True)
    layout = Layout.of(problem, np.arange(7), np.zeros(7, dtype=bool))
    chosen = np.array([4, 1, 5])
    moves = evaluate_moves(problem, layout, chosen)
    for member, column in np.ndindex(3, 7):
        rest = np.delete(chosen, member)
        assert_allclose(moves.rss + moves.costs[chosen[member]], rss_of(Z, target, rest))
        if column not in chosen:
            assert_allclose(moves.swapped[member, column], rss_of(Z, target, [*rest, column]))
            assert_allclose(moves.rss - moves.gains[column], rss_of(Z, target, [*chosen, column]))
    for subset, rss in list(forward_selection(problem, layout))[1:]:
        assert_allclose(rss, min(rss_of(Z, target, [*subset[:-1], j]) for j in range(7)))


def test_one_size_or_a_criterion_takes_less_work_than_all_sizes():
    X, y = correlated(200, 36)
    problem = Problem.from_moments(Moments.from_data(X, y, triangular=True), True)
    layout = Layout.of(problem, np.arange(36), np.zeros(36, dtype=bool))

    def work(goal):
        with _kernels.parallel():
            tree = search._Tree(problem, layout, goal, 1)
            while tree.is_open:
                tree.advance()
        return tree.kernel.work

    sizes = np.arange(37)
    everything = work(search.Goal(sizes))
    assert work(search.Goal(np.array([5]))) < everything / 3
    assert work(search.Goal(sizes, discount=200.0 ** (-sizes / 200))) < everything / 3
