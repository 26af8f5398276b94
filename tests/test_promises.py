"""What every fit promises, over all the estimators."""

import pickle
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from estimators import FACTORISERS, REGRESSORS, each, outcome, sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import steadfit

NAMES = list("abcde")
ALL = REGRESSORS + FACTORISERS


def with_wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype("i8"), X.indptr.astype("i8")
    return X


def with_repeated_entries(X):
    halves = sp.csc_array(X / 2)
    repeated = (np.repeat(part, 2) for part in (halves.data, halves.indices))
    return sp.csc_array((*repeated, 2 * halves.indptr), shape=X.shape)


def read_only(X):
    X = np.repeat(X[::-1], 2, axis=1)[::-1, ::2]
    X.flags.writeable = False
    return X


def misaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def misaligned_sparse(X):
    X = sp.csr_array(X)
    X.data, X.indices, X.indptr = map(misaligned, (X.data, X.indices, X.indptr))
    return X


CONTAINERS = [
    misaligned,
    misaligned_sparse,
    np.asfortranarray,
    read_only,
    np.ndarray.tolist,
    lambda X: X.astype("u1"),
    lambda X: X.astype(">f8"),
    lambda X: X.astype(object),
    lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "i2"}),
    lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": pl.Int32}),
    sp.csc_matrix,
    sp.coo_array,
    with_wide_indices,
    with_repeated_entries,
]


def contents(X):
    return pickle.dumps(X if sp.issparse(X) else np.asarray(X, dtype=float))


def fitted(model, X, y, **weights):
    return clone(model).fit(X, y, **weights)


def assert_same_fit(first, second, tolerance=1e-7):
    assert_allclose(first, second, atol=tolerance * np.std(second), rtol=0)


@each(ALL)
def test_the_container_does_not_matter_and_is_not_changed(model):
    X, y = sample()
    expected = outcome(fitted(model, X, y), X)
    for container in CONTAINERS:
        given = container(X)
        before = contents(given)
        assert_same_fit(outcome(fitted(model, given, y), given), expected)
        assert contents(given) == before


@each(ALL)
def test_float32_gives_the_same_fit(model):
    X, y = sample()
    expected, single = outcome(fitted(model, X, y), X), X.astype("f4")
    tolerance = 1e-7 if hasattr(model, "predict") else 1e-4  # NMF returns float32
    assert_same_fit(outcome(fitted(model, single, y), single), expected, tolerance)


def in_units(model, x_unit, y_unit):
    """The same problem, stated for X * x_unit and y * y_unit; None if there is no such one."""
    given, changed = model.get_params(), {}
    if 0 < given.get("l1_ratio", 1) < 1 and x_unit != y_unit:
        return None
    if given.get("radius"):
        changed["radius"] = given["radius"] * y_unit / x_unit
    elif given.get("alpha") and not given.get("df"):
        power = x_unit if isinstance(model, steadfit.Ridge) else y_unit
        changed["alpha"] = given["alpha"] * x_unit * power
    return clone(model).set_params(**changed)


@each(ALL)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e-9), (1e12, 1e12), (1e-7, 1e30)])
def test_units_do_not_matter(model, x_unit, y_unit):
    X, y = sample()
    scaled = in_units(model, x_unit, y_unit)
    if scaled is None:
        pytest.skip("the two penalties of an elastic net have different units")
    unit = y_unit if hasattr(model, "predict") else x_unit
    found = outcome(scaled.fit(X * x_unit, y * y_unit), X * x_unit) / unit
    assert_same_fit(found, outcome(fitted(model, X, y), X), 1e-6)


@each(REGRESSORS)
@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
def test_offsets_do_not_matter(model, container):
    X, y = sample()
    shifted = fitted(model, container(X + np.array([1e8, 0, -1e6, 3, 0])), y + 1e7)
    assert_same_fit(shifted.coef_, fitted(model, X, y).coef_, 1e-6)


@each([m for m in REGRESSORS if "cv" not in m.get_params() or repr(m) == "BestSubset()"])
def test_weights_are_repeated_rows(model):
    (X, y), counts = sample(), np.arange(90) % 4
    repeated = fitted(model, np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_same_fit(fitted(model, X, y, sample_weight=counts).predict(X), repeated.predict(X))


@each(REGRESSORS)
def test_zero_weight_is_a_dropped_row(model):
    (X, y), used = sample(), np.arange(90) % 5 > 0
    spoilt = fitted(model, np.where(used[:, None], X, 1e200), y * used, sample_weight=used)
    assert_same_fit(spoilt.predict(X), fitted(model, X[used], y[used]).predict(X))


@each(ALL)
def test_thread_count_does_not_change_a_bit(model):
    X, y = sample(5000, 12) if hasattr(model, "predict") else sample(600, 40)
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(outcome(fitted(model, X, y), X))
    assert_array_equal(*results)


def assert_plain(value):
    if isinstance(value, list | tuple | dict):
        assert type(value) in (list, tuple, dict)
        for item in value.values() if isinstance(value, dict) else value:
            assert_plain(item)
    elif is_dataclass(value):
        assert type(value).__module__ in ("steadfit", "steadfit.losses")
        assert_plain(vars(value))
    else:
        assert isinstance(value, np.ndarray | np.generic | int | float | str | None)


@each(ALL)
def test_a_fit_pickles_as_plain_data(model):
    X, y = sample()
    model = fitted(model, X, y)
    assert_plain(vars(model))
    assert_array_equal(outcome(pickle.loads(pickle.dumps(model)), X), outcome(model, X))


@each(ALL)
def test_a_fit_received_in_misaligned_buffers_is_aligned(model):
    X, y = sample()
    model, buffers = fitted(model, X, y), []
    message = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"." + bytes(buffer.raw()))[1:] for buffer in buffers]
    received = pickle.loads(message, buffers=shifted)
    assert getattr(received, "coef_" if hasattr(model, "coef_") else "components_").flags.aligned
    assert_array_equal(outcome(received, X), outcome(model, X))


@each(ALL)
def test_a_failed_fit_leaves_the_earlier_one_usable(model):
    X, y = sample()
    model = fitted(model, X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="infinity in column 'b', row 3"):
        model.fit(pd.DataFrame({"a": y**2, "b": np.where(np.arange(90) == 3, np.inf, 1)}), y)
    assert pickle.dumps(model) == before


@each(ALL)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_and_checked(model, frame):
    X, y = sample()
    columns = dict(zip(NAMES, X.T, strict=True))
    model = fitted(model, frame(columns), y)
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match="same order"):
        outcome(model, frame(dict(reversed(columns.items()))))
