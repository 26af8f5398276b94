import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from estimators import STREAMING, each, sample
from numpy.testing import assert_allclose
from reference import exact_ridge, rng
from sklearn.base import clone

from steadfit import Lasso, LinearRegression, Ridge


@each([*STREAMING, Ridge(df=2), Lasso(radius=2), Ridge(positive=True)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_batches_give_the_fit_to_all_rows(model, fit_intercept, first):
    (X, y), weights = sample(), np.arange(90) % 3
    X, Y = X + 1e7 * fit_intercept, np.c_[y, y**2]
    model = clone(model).set_params(fit_intercept=fit_intercept)
    whole = clone(model).fit(X, Y, weights)
    getattr(model, first)(X[:30], Y[:30], weights[:30])
    for rows in (slice(30, 31), slice(31, 32), slice(32, 90)):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], Y[rows], weights[rows])
    assert_allclose(model.coef_, whole.coef_, rtol=1e-9, atol=1e-11)
    assert_allclose(model.intercept_, whole.intercept_, rtol=1e-9)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_ill_conditioned_batches_keep_their_accuracy(first):
    X = np.vander(rng(0).uniform(1, 2, 400), 9, increasing=True)[:, 1:]
    y = X.sum(axis=1) + 1e-3 * rng(1).normal(size=400)
    model = getattr(LinearRegression(), first)(X[:100], y[:100])
    for start in range(100, 400, 50):
        model.partial_fit(X[start : start + 50], y[start : start + 50])
    assert_allclose(model.coef_, exact_ridge(X, y)[1:], rtol=1e-5)
    assert_allclose(model.stderr_, LinearRegression().fit(X, y).stderr_, rtol=1e-5)


def test_a_bad_batch_loses_nothing():
    X, y = sample()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = Ridge().partial_fit(frame[:40], y[:40])
    for batch, targets, cause in [
        (frame.iloc[:, ::-1], y, "order"),
        (frame * np.nan, y, "NaN"),
        (frame, np.c_[y, y], "2 columns"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(batch, targets)
    assert_allclose(model.partial_fit(frame[40:], y[40:]).coef_, Ridge().fit(X, y).coef_)


def test_a_fit_without_moments_cannot_be_continued():
    X, y = rng(0).normal(size=(10, 200)), np.arange(10)
    with pytest.raises(ValueError, match="every batch"):
        Ridge().fit(X, y).partial_fit(X, y)


@each(STREAMING)
def test_a_memory_mapped_array_is_read_in_place(model, tmp_path):
    X = rng(0).normal(size=(60_000, 40)).astype("f4")
    np.save(tmp_path / "X.npy", X)
    y, mapped = X[:, 0] + rng(1).normal(size=60_000), np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    model = clone(model).fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * X.nbytes
    assert_allclose(model.coef_, clone(model).fit(X, y).coef_)
