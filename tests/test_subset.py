"""`BestSubset` as users call it: published values, choosing the size, limits and bad input."""

import _thread
import json
import pickle
import signal
import threading
import time

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import BestSubset


def sparse_signal(n=80, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 5 + X[:, [0, 2, 3]] @ [1, -2, 3] + rng.normal(size=n)


def chosen(model):
    return np.flatnonzero(model.support_).tolist()


@pytest.mark.parametrize("name", ["hitters", "diabetes64"])
def test_reproduces_leaps(data_dir, name):
    expected = json.loads((data_dir / "subsets/expected.json").read_text())[name]["best"]
    table = np.loadtxt(data_dir / f"subsets/{name}.csv", delimiter=",", skiprows=1)
    X, y = table[:, :-1], table[:, -1]
    model = BestSubset("cp", max_size=len(expected)).fit(X, y)
    assert model.optimal_
    assert [s.indices.tolist() for s in model.subsets_[1:]] == [e["indices"] for e in expected]
    for ours, theirs in [("rss", "rss"), ("cp", "cp"), ("adj_r2", "adjr2")]:
        assert_allclose(model.scores_[ours][1:], [e[theirs] for e in expected], rtol=1e-8)
    # leaps counts the intercept, but measures from the likelihood of the null model.
    bic = model.scores_["bic"][1:] - model.scores_["bic"][0] + np.log(len(y))
    assert_allclose(bic, [e["bic"] for e in expected], rtol=1e-9)
    assert model.size_ == min(expected, key=lambda e: e["cp"])["size"]

    best = min(expected, key=lambda e: e["bic"])
    for size in ("bic", best["size"]):
        model = BestSubset(size).fit(X, y)
        assert chosen(model) == best["indices"]
        assert_allclose([model.intercept_, *model.coef_[model.support_]], best["coef"], rtol=1e-9)


def test_reproduces_the_prostate_subsets(data_dir):
    expected = json.loads((data_dir / "prostate/expected.json").read_text())["best_subset"]
    frame = pd.read_csv(data_dir / "prostate/prostate.csv")
    train, y = frame.pop("train") == 1, frame.pop("lpsa")
    X = (frame - frame.mean()) / frame.std()
    model = BestSubset(2, all_sizes=True).fit(X[train], y[train])
    for subset, row in zip(model.subsets_[1:], expected["path"], strict=True):
        assert subset.indices.tolist() == row["indices"]
        assert_allclose(subset.rss, row["rss"], rtol=1e-10)
    assert_allclose([model.intercept_, *model.coef_], expected["coef"], rtol=1e-10)
    assert_allclose(np.mean((model.predict(X[~train]) - y[~train]) ** 2), expected["test_mse"])
    assert model.summary()["2", "columns"] == "lcavol, lweight"


@pytest.mark.parametrize("unit", [1e-3, 1, 1e-140, 1e140])
def test_search_ignores_the_units_of_y(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 10)) + 2 * rng.normal(size=(40, 1))
    y = unit * (X[:, :4] @ [1, -1, 1, -1] + rng.normal(size=40))
    model = BestSubset(4).fit(X, y)
    assert chosen(model) == [0, 1, 2, 3]
    assert_allclose(model.subsets_[0].rss, 47.70639 * unit**2, rtol=1e-6)


@pytest.mark.parametrize("size", [3, "bic", "cp", "cv"])
def test_constant_column_is_left_out(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    y = X @ [1, -2, 3] + 5 + 0.1 * rng.normal(size=60)
    model = BestSubset(size).fit(np.c_[X, np.ones(60)], y)
    assert chosen(model) == [0, 1, 2]
    expected = [4.9704941, 0.9867260, -1.9824657, 3.0410262, 0]
    assert_allclose([model.intercept_, *model.coef_], expected, atol=1e-7)


@pytest.mark.parametrize("size", ["bic", "cp", "cv"])
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_units_whose_squares_leave_the_range_of_floats(unit, size):
    X, y = sparse_signal()
    model = BestSubset(size).fit(X * unit, y * unit)
    assert_allclose(model.coef_, BestSubset(size).fit(X, y).coef_, rtol=1e-10)


def test_shifted_copy_of_a_column_is_a_copy():
    X, y = sparse_signal()
    model = BestSubset("cp").fit(np.c_[X, X[:, 0] + 1e7], y)
    assert_allclose(model.scores_["rss"], BestSubset("cp").fit(X, y).scores_["rss"], rtol=1e-8)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, sp.csr_array, sp.csc_matrix, pd.DataFrame, np.float32]
)
def test_container_does_not_matter(convert):
    X, y = sparse_signal()
    X = np.round(X * 8) + 1000
    assert_allclose(BestSubset().fit(convert(X), y).coef_, BestSubset().fit(X, y).coef_)


def test_weights_are_repeated_rows():
    X, y = sparse_signal()
    counts = np.arange(80) % 3
    weighted = BestSubset("cp").fit(X, y, counts)
    repeated = BestSubset("cp").fit(X.repeat(counts, axis=0), y.repeat(counts))
    for name, scores in repeated.scores_.items():
        assert_allclose(weighted.scores_[name], scores, atol=1e-12)
    tiny = BestSubset().fit(X, y, np.full(80, 1e-9))
    assert_allclose(tiny.scores_["bic"], BestSubset().fit(X, y).scores_["bic"])


def test_information_criteria_are_those_of_the_gaussian_likelihood():
    X, y = sparse_signal()
    model = BestSubset("ebic").fit(X, y)
    residuals = y - model.predict(X)
    deviance = np.sum(np.log(2 * np.pi * residuals.var()) + residuals**2 / residuals.var())
    assert model.size_ == 3
    assert_allclose(model.scores_["aic"], deviance + 2 * 5)
    assert_allclose(model.scores_["bic"], deviance + np.log(80) * 5)
    assert_allclose(model.scores_["ebic"], deviance + np.log(80) * 5 + 2 * np.log(56))


@pytest.mark.parametrize("cv", [4, PredefinedSplit(np.where(np.arange(80) < 55, -1, 0))])
def test_search_is_redone_in_each_fold(cv):
    X, y = sparse_signal()
    weights = 1.0 + np.arange(80) % 3
    model = BestSubset("cv", cv=cv).fit(X, y, weights)
    splitter = KFold(cv, shuffle=True, random_state=0) if isinstance(cv, int) else cv
    total, tested = np.zeros(9), 0
    for train, test in splitter.split(X):
        tested += weights[test].sum()
        for size in range(9):
            fold = BestSubset(size).fit(X[train], y[train], weights[train])
            total[size] += weights[test] @ (y[test] - fold.predict(X[test])) ** 2
    assert_allclose(model.cv_result_.mean, total / tested)
    assert model.size_ == np.argmin(total)
    assert_allclose(model.coef_, BestSubset(model.size_).fit(X, y, weights).coef_)
    assert_allclose(model.summary()["cv"], total / tested)


def test_one_standard_error_rule_drops_a_weak_column():
    X, y = sparse_signal(200)
    y += 0.3 * X[:, 5]
    assert 5 in chosen(BestSubset("cv").fit(X, y))
    assert chosen(BestSubset("cv", rule="1se").fit(X, y)) == [0, 2, 3]


def test_cross_validation_with_more_columns_than_rows():
    X, y = sparse_signal(14, 16)
    model = BestSubset("cv").fit(X, y)
    assert_array_equal(model.cv_result_.grid, np.arange(14))
    assert np.isfinite(model.cv_result_.mean).all()


def test_names_and_a_full_set_of_dummies():
    X, y = sparse_signal(90, 4)
    level = np.arange(90) % 3
    frame = pd.DataFrame(np.c_[X, np.eye(3)[level]], columns=[*"abcd", "u", "v", "w"])
    y += 2 * (level == 1)
    model = BestSubset(keep=["b"], groups=[["u", "v", "w"]]).fit(frame, y)
    assert model.support_.all()
    assert model.size_ == 6
    fewer = frame.drop(columns="u")
    reference = BestSubset(keep=[1], groups=[*"abcd", "f", "f"]).fit(fewer, y)
    assert_allclose(model.scores_["bic"], reference.scores_["bic"])
    assert_allclose(model.predict(frame), reference.predict(fewer))


def test_summary_lists_runners_up():
    X, y = sparse_signal()
    model = BestSubset("cp", max_size=2, n_best=2).fit(X, y)
    table = pickle.loads(pickle.dumps(model)).summary()
    assert table.index == ["0", "1", "1 (2)", "2", "2 (2)"]
    assert table["2", "columns"] == "x2, x3"
    assert table["2 (2)", "rss"] == model.candidates_[-1].rss
    assert "x2, x3" in repr(table)


@pytest.mark.parametrize("size", ["bic", "cp", "cv"])
def test_stops_at_the_first_exact_fit(size):
    X, _ = sparse_signal(30, 60)
    model = BestSubset(size).fit(X, X[:, [7, 40]] @ [2, -1] + 3)
    assert chosen(model) == [7, 40]
    assert (model.subsets_[-1].size, model.subsets_[-1].rss, model.optimal_) == (2, 0, True)


@pytest.mark.parametrize("size", ["auto", "cp", "cv"])
def test_constant_target_or_columns_give_the_null_model(size):
    X, y = sparse_signal()
    for model in (
        BestSubset(size).fit(X, y * 0 + 2),
        BestSubset(size).fit(X * 0, y - y.mean() + 2),
    ):
        assert model.size_ == 0
        assert_allclose(model.predict(X), 2)


def test_default_on_wide_data_returns_the_true_columns_at_its_time_limit():
    X, y = sparse_signal(80, 300)
    with pytest.warns(ConvergenceWarning, match="time_limit") as caught:
        model = BestSubset(time_limit=0.5).fit(X, y)
    assert len(caught) == 1
    assert (model.criterion_, model.optimal_, chosen(model)) == ("ebic", False, [0, 2, 3])
    assert 0 < model.gap_ <= 1


@pytest.mark.parametrize("size", ["bic", "cp", "cv", 20])
@pytest.mark.parametrize("groups", [None, np.arange(90) // 2])
def test_no_time_at_all_still_gives_a_model(size, groups):
    X, y = sparse_signal(200, 90)
    with pytest.warns(ConvergenceWarning):
        model = BestSubset(size, groups=groups, time_limit=0).fit(X, y)
    assert_allclose(np.sum((y - model.predict(X)) ** 2), model.subsets_[0].rss)
    assert size != 20 or model.support_.sum() == 20
    assert "gap" in model.summary().columns


def test_kept_constant_column_does_not_use_up_the_rank():
    X, y = sparse_signal(p=4)
    X[:, 1] = 3
    assert chosen(BestSubset(keep=[1]).fit(X, y)) == [0, 1, 2, 3]


def test_every_column_kept():
    X, y = sparse_signal()
    model = BestSubset(keep=np.ones(8, dtype=bool), time_limit=0).fit(X, y)
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y)[0])
    assert model.optimal_


def test_full_sets_of_dummies_do_not_stall_the_search():
    rng = np.random.default_rng(0)
    dummies = np.hstack([np.eye(4)[rng.integers(4, size=300)] for _ in range(7)])
    X = np.c_[dummies, rng.normal(size=(300, 15))]
    assert BestSubset().fit(X, dummies @ rng.normal(size=28) + rng.normal(size=300)).optimal_


def test_gap_bounds_the_optimum(monkeypatch):
    X, y = sparse_signal(100, 50)
    truth = BestSubset("cp").fit(X, y).scores_["rss"]
    clock = iter(range(10**6))
    for module in ("search", "starts", "budget"):
        monkeypatch.setattr(f"steadfit._solvers.subset.{module}.monotonic", lambda: next(clock))
    with pytest.warns(ConvergenceWarning):
        model = BestSubset("cp", time_limit=4).fit(X, y)
    assert any(subset.gap > 0 for subset in model.subsets_)
    for subset in model.subsets_:
        assert subset.rss * (1 - subset.gap) <= truth[subset.size] * (1 + 1e-9)


def test_interrupt_leaves_the_earlier_fit(request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    model = BestSubset("cp", time_limit=20).fit(*sparse_signal())
    X, y = sparse_signal(300, 120)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert time.monotonic() - start < 15
    assert model.n_features_in_ == 8


def test_verbose_counts_the_seconds(capsys):
    with pytest.warns(ConvergenceWarning):
        BestSubset("cp", verbose=True, time_limit=1.5).fit(*sparse_signal(300, 120))
    assert "1/2" in capsys.readouterr().err
    assert BestSubset(verbose=True, time_limit=None).fit(*sparse_signal()).optimal_


@pytest.mark.parametrize("size", ["bic", "cv"])
def test_dask_array_is_read_once(size):
    X, y = sparse_signal(300)
    X += 1e6
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    blocks = da.from_array(X, ((100, 0, 7, 193), 8)).map_blocks(read, meta=X[:0])
    model = BestSubset(size).fit(blocks, y)
    assert sum(reads) == 300
    assert_allclose(model.coef_, BestSubset(size).fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": "best"}, ValueError, "size must be one of"),
        ({"size": 2.5}, TypeError, "size must be an integer"),
        ({"size": 9}, ValueError, "size must be at most 8"),
        ({"size": 4, "max_size": 3}, ValueError, "max_size must be at least 4"),
        ({"size": 1, "keep": [0, 1]}, ValueError, "size=1 is below the 2 columns"),
        ({"max_size": 1, "keep": [0, 1]}, ValueError, "max_size=1 is below"),
        ({"size": 3, "groups": np.arange(8) // 2}, ValueError, "nearest are 2 and 4"),
        ({"keep": [8]}, ValueError, "keep holds the position 8"),
        ({"keep": ["age"]}, ValueError, "keep names the column 'age'"),
        ({"keep": [0.5]}, TypeError, "keep must hold"),
        ({"keep": [True, False]}, ValueError, "keep is a mask of length 2"),
        ({"groups": [0, 1]}, ValueError, "groups has 2 labels"),
        ({"groups": [[0, 1], [1, 2]]}, ValueError, "column 1 in more than one group"),
        ({"groups": 3}, TypeError, "groups must be"),
        ({"n_best": 0}, ValueError, "n_best must be at least 1"),
        ({"time_limit": -1}, ValueError, "time_limit must be at least 0"),
        ({"rule": "2se"}, ValueError, "rule must be one of"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        BestSubset(**options).fit(*sparse_signal())


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 5,000"):
        BestSubset().fit(sp.csr_array((10, 5001)), np.arange(10))


@parametrize_with_checks([BestSubset()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
