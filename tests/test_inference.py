import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import base, expected, prostate, rng
from scipy import stats

from steadfit import LinearRegression, RankWarning


def test_prostate_matches_r(data_dir):
    X, y, X_test, y_test = prostate(data_dir)
    truth = expected(data_dir, "prostate")["ols"]
    model = LinearRegression().fit(X, y)
    table, influence = model.summary(), model.influence(X, y)
    renamed = {"stderr": "se", "low": "ci95_low", "high": "ci95_high", "log_likelihood": "loglik"}
    for name in set(table) - {"n", "df_resid", "f_p_value", "condition_number"}:
        assert_allclose(table[name], truth[renamed.get(name, name)], rtol=1e-9, err_msg=name)
    assert_allclose(influence.leverage, truth["leverage"])
    assert_allclose(influence.cooks_distance, truth["cooks_distance"])
    low, high = model.predict_interval(X_test)
    assert_allclose([low, high], [truth["test_prediction_low"], truth["test_prediction_high"]])
    assert np.mean((y_test - model.predict(X_test)) ** 2) == pytest.approx(truth["test_mse"])
    test = model.f_test(LinearRegression().fit(X[:, [0, 1, 3, 4]], y))
    assert (test.statistic, test.p_value) == pytest.approx((1.67, 0.17), abs=5e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_precision_weights_follow_the_textbook_formulas(fit_intercept):
    (X, y), w = base(), rng(1).random(60) * 3
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    Z = np.c_[np.ones(60), X][:, not fit_intercept :]
    inverse, e = np.linalg.inv(Z.T @ (w[:, None] * Z)), y - model.predict(X)
    df, distances = 60 - Z.shape[1], np.sum(Z @ inverse * Z, axis=1)
    variance, leverage = w @ e**2 / df, w * distances
    table = model.summary(X, y, w, weights="precision")
    assert_allclose(table["stderr"], np.sqrt(variance * inverse.diagonal()))
    likelihood = stats.norm.logpdf(e, scale=np.sqrt(w @ e**2 / 60 / w)).sum()
    assert table["log_likelihood"] == pytest.approx(likelihood)
    scores = Z @ inverse * (w * e / (1 - leverage))[:, None]
    hc3 = model.summary(X, y, w, weights="precision", cov="HC3")
    assert_allclose(hc3["stderr"], np.linalg.norm(scores, axis=0))
    assert_allclose(model.influence(X, y, w, weights="precision").leverage, leverage)
    low, high = model.predict_interval(X, 0.9, weights="precision", sample_weight=w)
    assert_allclose(high - low, 2 * stats.t.ppf(0.95, df) * np.sqrt(variance * (distances + 1 / w)))
    low, high = model.predict_interval(X, 0.9, weights="precision", kind="mean")
    assert_allclose(high - low, 2 * stats.t.ppf(0.95, df) * np.sqrt(variance * distances))


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_frequency_weights_are_repeated_rows(cov):
    (X, y), counts = base(), np.arange(60) % 4
    X2, y2 = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    weighted, repeated = LinearRegression().fit(X, y, counts), LinearRegression().fit(X2, y2)
    ours, theirs = weighted.summary(X, y, counts, cov=cov), repeated.summary(X2, y2, cov=cov)
    for name in theirs:
        assert_allclose(ours[name], theirs[name], err_msg=name)
    cooks = np.repeat(weighted.influence(X, y, counts).cooks_distance, counts)
    assert_allclose(cooks, repeated.influence(X2, y2).cooks_distance)


@pytest.mark.parametrize("unit", [1, 1e-8])
def test_zero_weights_are_not_counted_and_tiny_ones_are_scaled_up(unit):
    model = LinearRegression().fit(*base(), np.r_[np.zeros(40), np.ones(20)] * unit)
    assert model.summary()["df_resid"] == 16
    assert model.intercept_stderr_ == pytest.approx(0.0280445, abs=1e-7)


def test_only_unique_coefficients_have_standard_errors():
    X, y = base()
    dummies = np.eye(2)[np.arange(60) % 2]
    with pytest.warns(RankWarning):
        twin, trap = (LinearRegression().fit(np.c_[X, more], y) for more in (X[:, 0], dummies))
    plain = LinearRegression().fit(X, y)
    assert_allclose(twin.stderr_, [np.nan, *plain.stderr_[1:], np.nan])
    assert twin.intercept_stderr_ == pytest.approx(plain.intercept_stderr_)
    assert_allclose(twin.predict_interval(np.c_[X, X[:, 0]]), plain.predict_interval(X))
    assert np.isnan(trap.summary()["stderr"]).tolist() == [True, False, False, False, True, True]


def test_condition_number_and_singular_values():
    X, y = base()
    model, centred = LinearRegression().fit(X * [1, 1e3, 1], y), X - X.mean(axis=0)
    assert model.condition_number_ == pytest.approx(np.linalg.cond(centred / X.std(axis=0)))
    assert_allclose(model.singular_, np.linalg.svd(centred * [1, 1e3, 1], compute_uv=False))


def test_summary_is_named_and_keeps_names_as_text():
    X, y = base()
    table = (
        LinearRegression().fit(pd.DataFrame(X, columns=["age", "<b>x</b>", "a\nb"]), y).summary()
    )
    assert table["age", "coef"] == pytest.approx(0.9867260)
    assert table.to_pandas().loc["intercept", "coef"] == pytest.approx(4.9704941)
    assert "&lt;b&gt;x&lt;/b&gt;" in table._repr_html_()
    assert "\na\\nb " in str(table)


def test_misuse_is_explained():
    X, y = base()
    model = LinearRegression().fit(X, y)
    with pytest.raises(ValueError, match="needs the data"):
        model.summary(cov="HC3")
    with pytest.raises(ValueError, match="fitted to"):
        model.influence(X[:50], y[:50])
    with pytest.raises(ValueError, match="not nested"):
        LinearRegression().fit(X[:, :2], y).f_test(model)
    with pytest.raises(ValueError, match="same y"):
        model.f_test(LinearRegression().fit(X[:, :2], 2 * y))
    with pytest.raises(ValueError, match="target="):
        LinearRegression().fit(X, np.c_[y, y]).summary()
    with pytest.raises(ValueError, match="positive=False"):
        LinearRegression(positive=True).fit(X, y).summary()
