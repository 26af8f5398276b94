import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import rng
from robust_cases import contaminated

from steadfit import LinearRegression, RobustRegression


@pytest.mark.parametrize("loss", ["welsch", "cauchy", "huber", "absolute"])
def test_standard_errors_and_tests_are_calibrated(loss):
    X, generator, fits = rng(0).normal(size=(200, 3)), rng(1), []
    for _ in range(120):
        y = X[:, 0] + generator.normal(size=200) * np.where(generator.random(200) < 0.1, 20, 1)
        model = RobustRegression(loss).fit(X, y)
        fits.append([*((model.coef_ - [1, 0, 0]) / model.stderr_), model.f_test([0]).p_value])
    z, p_values = np.array(fits)[:, :3], np.array(fits)[:, 3]
    assert 0.85 < z.std() < 1.15
    assert 0.1 < np.mean(p_values < 0.2) < 0.3


def test_the_squared_loss_has_the_inference_of_least_squares():
    X, y, _ = contaminated(80, 4, share=0)
    robust, plain = RobustRegression("squared").fit(X, y), LinearRegression().fit(X, y)
    assert_allclose(robust.stderr_, plain.stderr_)
    for kind in ("prediction", "mean"):
        intervals = (model.predict_interval(X, 0.9, kind=kind) for model in (robust, plain))
        assert_allclose(*intervals)
    expected = plain.f_test(LinearRegression().fit(X[:, :2], y))
    assert robust.f_test([0, 1]).statistic == pytest.approx(expected.statistic)


def test_prediction_intervals_cover_the_good_rows():
    X, y, _ = contaminated(4000, 3, share=0.02)
    low, high = RobustRegression().fit(X[::2], y[::2]).predict_interval(X[81::2], 0.9)
    assert np.mean((low < y[81::2]) & (y[81::2] < high)) == pytest.approx(0.9, abs=0.025)


def test_a_nested_model_is_given_as_a_fit_or_by_its_columns():
    X, y, _ = contaminated(200, 4, n_active=2)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = RobustRegression().fit(frame, y)
    by_fit = model.f_test(RobustRegression().fit(frame[["b", "a"]], y))
    assert by_fit == model.f_test(["a", "b"]) == model.f_test([0, 1])
    assert model.f_test(["a"]).p_value < 1e-9 < 0.01 < by_fit.p_value
    t = model.coef_[3] / model.stderr_[3]
    assert model.f_test([0, 1, 2]).statistic == pytest.approx(t**2)
    with pytest.raises(ValueError, match="not nested"):
        model.f_test(RobustRegression().fit(frame[["a"]] ** 2, y))


def test_the_summary_names_its_rows():
    X, y, _ = contaminated(100, 2)
    model = RobustRegression().fit(pd.DataFrame(X, columns=["<b>", "dose"]), y)
    table = model.summary()
    assert_allclose(table["stderr"], [model.intercept_stderr_, *model.stderr_])
    assert table.statistics["outliers"] == model.outliers_.sum()
    assert "dose" in repr(table)
    assert "<b>" not in table._repr_html_()


def test_a_penalised_fit_has_no_inference():
    X, y, _ = contaminated(100, 2)
    model = RobustRegression(alpha=0.1).fit(X, y)
    assert "no standard errors" in repr(model.summary())
    with pytest.raises(ValueError, match="needs alpha=0"):
        model.predict_interval(X)
