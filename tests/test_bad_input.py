import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from estimators import FACTORISERS, REGRESSORS, each, sample
from sklearn.base import clone

import steadfit

X, y = sample()
ONE_OF_EACH = list({type(model): model for model in reversed(REGRESSORS + FACTORISERS)}.values())


def spoilt(values, position, value):
    values = np.array(values, dtype=float)
    values[position] = value
    return values


def malformed(container, part, position, value):
    matrix = container(X)
    matrix.has_canonical_format = True
    getattr(matrix, part)[position] = value
    return matrix


BAD_X = [
    (spoilt(X, (40, 2), np.inf), "infinity in column 2, row 40"),
    (sp.csc_array(spoilt(X, (40, 2), np.inf)), "infinity in column 2, row 40"),
    (X[:, 0], "2 dimensions"),
    (X[:, :, None], "2 dimensions"),
    (X[:0], "empty"),
    (X[:, :0], "empty"),
    (X.astype(str), "text"),
    (X * 1j, "Complex"),
    ([[1, 2], [3]], "differ in length"),
    (pd.DataFrame({"a": y, "town": "Ely"}), "'town' is not numeric.*get_dummies"),
    (pd.DataFrame({"a": y, "zip": pd.Categorical(X[:, 0])}), "'zip' is not numeric .categorical"),
    (pd.DataFrame({"a": y, "day": pd.Timestamp(0)}), "'day' is not numeric"),
    (pl.DataFrame({"a": y, "town": ["Ely"] * 90}), "'town' is not numeric"),
    (malformed(sp.csr_array, "indices", 7, 5), "malformed"),
    (malformed(sp.csc_matrix, "indices", 7, -1), "malformed"),
    (malformed(sp.csr_array, "indptr", 7, 10**6), "malformed"),
    (malformed(sp.csc_array, "indptr", -1, 10**6), "malformed"),
    (malformed(sp.coo_array, "row", 7, 90), "malformed"),
]
BAD_FOR_REGRESSION = [
    ((spoilt(X, (40, 2), np.nan), y), "NaN. in column 2, row 40"),
    ((spoilt(X, (0, 2), np.nan), y, np.arange(90)), "NaN. in column 2, row 0"),
    ((np.ma.masked_equal(X, 0), y), "missing value"),
    ((pd.DataFrame({"a": y, "age": pd.array([None] + [1] * 89)}), y), "column 'age', row 0; drop"),
    ((pl.DataFrame({"a": y, "age": [None] + [1] * 89}), y), "column 'age', row 0; drop"),
    ((X, spoilt(y, 4, np.nan)), "y contains a missing value .NaN. in row 4"),
    ((X, y[1:]), "90 rows but y has 89"),
    ((X, pd.Series(["high"] * 90, name="grade")), "'grade' is not numeric"),
    ((X, None), "y is None"),
    ((X, y, spoilt(np.ones(90), 5, -1)), "sample_weight must not be negative, got -1.0 in row 5"),
    ((X, y, spoilt(np.ones(90), 5, np.inf)), "sample_weight contains infinity"),
    ((X, y, np.ones(3)), "sample_weight has 3"),
    ((X, y, np.zeros(90)), "sample_weight is zero"),
]


@each(ONE_OF_EACH)
def test_bad_x_is_named(model):
    for given, cause in BAD_X:
        with pytest.raises(ValueError, match=cause):
            clone(model).fit(given, y)


@each(REGRESSORS)
def test_bad_regression_data_is_named(model):
    for arguments, cause in BAD_FOR_REGRESSION:
        with pytest.raises(ValueError, match=cause):
            clone(model).fit(*arguments)


@each(ONE_OF_EACH)
def test_every_bad_argument_is_named(model):
    # These are accepted from scikit-learn code or taken as true or false, and so cannot be wrong.
    for name in model.get_params().keys() - {"copy_X", "n_jobs", "verbose", "random_state"}:
        for value in ("nonsense", np.nan, -3.5):
            with pytest.raises((ValueError, TypeError), match=name):
                clone(model).set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_missing_values_are_found_at_predict_even_under_a_zero_coefficient(container):
    model = steadfit.Lasso(100).fit(X, y)
    with pytest.raises(ValueError, match="column 4, row 1"):
        model.predict(container(spoilt(X, (1, 4), np.nan)))


@pytest.mark.parametrize(
    "job",
    [
        steadfit.Moments.from_data,
        steadfit.gram_schmidt,
        steadfit.ridge_path,
        steadfit.RidgeCV().fit,
        steadfit.BestSubset().fit,
        steadfit.Lasso().partial_fit,
        steadfit.LinearRegression(solver="normal").fit,
        steadfit.NMF(10**6).fit,
    ],
)
def test_a_job_too_large_for_memory_is_refused(job):
    huge = sp.eye_array(10**6, format="csr")
    with pytest.raises(ValueError, match=r"memory|columns"):
        job(huge) if job is steadfit.gram_schmidt else job(huge, np.arange(1e6))
