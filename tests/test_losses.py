import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit import losses

SIGMA, CUTOFF = 1.7, 4.0
FORMULAS = {
    losses.Squared(): lambda r: r**2,
    losses.Absolute(): np.abs,
    losses.Huber(SIGMA): lambda r: np.where(abs(r) <= SIGMA, r**2, 2 * SIGMA * abs(r) - SIGMA**2),
    losses.Hypersurface(SIGMA): lambda r: SIGMA**2 * np.expm1(np.log1p((r / SIGMA) ** 2) / 2),
    losses.Cauchy(SIGMA): lambda r: np.log1p((r / SIGMA) ** 2),
    losses.TruncatedCauchy(SIGMA, CUTOFF): lambda r: np.log1p(np.fmin(r**2, CUTOFF**2) / SIGMA**2),
    losses.Welsch(SIGMA): lambda r: -(SIGMA**2) / 2 * np.expm1(-((r / SIGMA) ** 2)),
    losses.Bisquare(SIGMA): lambda r: np.polyval([1, -3, 3, 0], np.fmin((r / SIGMA) ** 2, 1)),
}
every_loss = pytest.mark.parametrize("loss", FORMULAS, ids=lambda loss: loss.name)


@every_loss
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-14), (np.float32, 2e-6)])
def test_value_is_the_formula(cpu_level, loss, dtype, rtol):
    sizes = np.geomspace(1e-12, 1e12, 2001)
    r = np.r_[-sizes, 0, sizes].astype(dtype)
    assert loss.value(r).dtype == dtype
    assert_allclose(loss.value(r), FORMULAS[loss](r.astype(float)), rtol=rtol)


@every_loss
def test_derivatives_match_differences(cpu_level, loss):
    r, step = np.linspace(-6.01, 6.02, 200), 1e-6
    slope = (FORMULAS[loss](r + step) - FORMULAS[loss](r - step)) / (2 * step)
    assert_allclose(loss.derivative(r), slope, atol=1e-7)
    assert_allclose(loss.derivative_scale * loss.weight(r) * r, slope, atol=1e-7)
    bend = (loss.derivative(r + step) - loss.derivative(r - step)) / (2 * step)
    assert_allclose(loss.derivative_scale * loss.curvature(r), bend, atol=1e-7)
    assert loss.weight(0.0) == (np.inf if loss.name == "absolute" else 1)


def test_welsch_weight_is_accurate_in_the_tail(cpu_level):
    r = np.linspace(0, 26, 1000)
    assert_allclose(losses.Welsch(1).weight(r), np.exp(-(r**2)), rtol=1e-15)
    assert losses.Welsch(1).weight(1e200) == 0


@every_loss
def test_shape_is_kept_and_nan_passes_through(cpu_level, loss):
    r = np.arange(6).reshape(2, 3).T
    assert_allclose(loss.value(r), FORMULAS[loss](r * 1.0))
    assert np.ndim(loss.value(2)) == 0
    assert loss.value([]).shape == (0,)
    assert np.isnan(loss.value(np.full(20, np.nan))).all()
    assert not np.isnan(loss.value(np.full(20, np.inf))).any()


@pytest.mark.parametrize("sigma", [0, -1, np.nan, np.inf])
def test_bad_sigma_is_named(sigma):
    with pytest.raises(ValueError, match="sigma"):
        losses.Cauchy(sigma)


def test_losses_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        losses.Huber(1).sigma = 2


@every_loss
def test_stationarity_slope_is_the_derivative_along_the_prediction(loss):
    y, h = np.random.default_rng(0).normal(size=(2, 30))
    result = losses.stationarity(loss, y, h)
    above, below = (FORMULAS[loss](y - t * h).sum() for t in (1 + 1e-6, 1 - 1e-6))
    assert result.slope == pytest.approx((above - below) / 2e-6, rel=1e-6)
    assert_allclose(result.contributions, -(y - h) * h)
    assert_allclose(loss.derivative_scale * result.weights @ result.contributions, result.slope)
