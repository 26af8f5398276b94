import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import base, parameters, rng
from scipy import stats
from scipy.linalg import null_space
from scipy.optimize import minimize

from steadfit import Lasso, LinearRegression, MAPRegression, RankWarning, Ridge

FAMILIES = {"gaussian": stats.norm, "laplace": stats.laplace, "cauchy": stats.cauchy}
every_noise = pytest.mark.parametrize("noise", FAMILIES)
every_prior = pytest.mark.parametrize("prior", [None, "gaussian", "laplace"])


def test_the_conversions():
    (X, y), n, sigma, scale = base(), 60, 0.8, 0.3
    for prior, same in [
        ("gaussian", Ridge(sigma**2 / scale**2)),
        ("laplace", Lasso(sigma**2 / (n * scale))),
    ]:
        model = MAPRegression(prior=prior, noise_scale=sigma, prior_scale=scale).fit(X, y)
        assert_allclose(parameters(model), parameters(same.fit(X, y)))
        assert model.alpha_ == pytest.approx(same.alpha)
    model = MAPRegression(noise_scale=sigma).fit(X, y)
    assert_allclose(parameters(model), parameters(LinearRegression().fit(X, y)))
    precision, rss = sigma**-2, np.sum((y - model.predict(X)) ** 2)
    expected = n / 2 * np.log(precision / (2 * np.pi)) - precision / 2 * rss
    assert model.log_likelihood(X, y) == pytest.approx(expected)


def test_the_textbook_penalties():
    # The gradient of RSS/N + λ·penalty vanishes at Ridge(Nλ) and at Lasso(λ/2).
    (X, y), strength = base(), 0.4
    ridge, lasso = Ridge(60 * strength).fit(X, y), Lasso(strength / 2).fit(X, y)
    assert_allclose(2 * X.T @ (y - ridge.predict(X)) / 60, strength * 2 * ridge.coef_)
    assert_allclose(2 * X.T @ (y - lasso.predict(X)) / 60, strength * np.sign(lasso.coef_))


@every_noise
@every_prior
def test_the_fit_maximises_the_posterior_of_scipy_stats(noise, prior):
    (X, y), weights = base(), 1 + np.arange(60) % 3

    def log_posterior(values):
        likelihood = weights @ FAMILIES[noise].logpdf(y - values[0] - X @ values[1:], scale=0.6)
        return likelihood + (FAMILIES[prior].logpdf(values[1:], scale=0.2).sum() if prior else 0)

    model = MAPRegression(noise, prior, noise_scale=0.6, prior_scale=prior and 0.2)
    best = parameters(model.fit(X, y, weights))
    assert model.log_posterior(X, y, weights) == pytest.approx(log_posterior(best))
    polished = minimize(lambda values: -log_posterior(values), best, method="Nelder-Mead")
    assert -polished.fun <= log_posterior(best) + 1e-7


@every_noise
def test_with_no_prior_the_scale_is_the_most_likely(noise):
    X, y = base()
    y[:5] += 20
    model = MAPRegression(noise).fit(X, y)
    best = np.r_[np.log(model.noise_scale_), parameters(model)]

    def cost(v):
        return -FAMILIES[noise].logpdf(y - v[1] - X @ v[2:], scale=np.exp(v[0])).sum()

    assert minimize(cost, best, method="Nelder-Mead").fun >= -model.log_likelihood(X, y) - 1e-7


@pytest.mark.parametrize("shape", [(40, 6), (30, 70)])
@pytest.mark.parametrize("given", [{}, {"noise_scale": 1.5}, {"prior_scale": 0.7}])
def test_evidence_and_posterior_match_the_dense_formulas(shape, given):
    n, p = shape
    X = rng(0).normal(size=shape) * 0.8 ** np.arange(p) + 2
    y = X @ rng(1).normal(size=p) + rng(2).normal(size=n)
    model = MAPRegression(prior="gaussian", **given).fit(X, y)
    contrasts = null_space(np.ones((1, n))).T  # a flat intercept leaves only these

    def evidence(noise_scale, prior_scale):
        cov = contrasts @ (noise_scale**2 * np.eye(n) + prior_scale**2 * X @ X.T) @ contrasts.T
        return stats.multivariate_normal(cov=cov).logpdf(contrasts @ y) - np.log(n) / 2

    scales = {"noise_scale": model.noise_scale_, "prior_scale": model.prior_scale_}
    assert model.log_evidence_ == pytest.approx(evidence(**scales))
    for name in scales.keys() - given.keys():
        for factor in (0.999, 1.001):
            assert evidence(**scales | {name: scales[name] * factor}) < model.log_evidence_

    Z, new = np.c_[np.ones(n), X], rng(3).normal(size=(4, p))
    precision = Z.T @ Z / model.noise_scale_**2 + np.diag([0] + [model.prior_scale_**-2] * p)
    covariance, rows = np.linalg.inv(precision), np.c_[np.ones(4), new]
    assert_allclose(parameters(model), covariance @ Z.T @ y / model.noise_scale_**2, atol=1e-8)
    assert_allclose(model.covariance_, covariance[1:, 1:], atol=1e-8)
    spread = np.sqrt(np.sum(rows @ covariance * rows, axis=1) + model.noise_scale_**2)
    expected = stats.norm(model.predict(new), spread).interval(0.9)
    assert_allclose(model.predict_interval(new, 0.9), expected)


@every_noise
@every_prior
def test_estimated_scales_follow_the_units_and_reproduce_the_fit(noise, prior):
    X = rng(0).normal(size=(300, 5))
    y = X @ [2, -1, 0, 0, 0.5] + FAMILIES[noise].rvs(scale=0.5, size=300, random_state=1)
    model, scaled = (MAPRegression(noise, prior).fit(X, y * unit) for unit in (1, 1e6))
    assert model.noise_scale_ == pytest.approx(0.5, rel=0.2)
    assert_allclose(scaled.coef_ / 1e6, model.coef_, atol=1e-6)
    again = MAPRegression(
        noise, prior, noise_scale=model.noise_scale_, prior_scale=model.prior_scale_
    )
    assert_allclose(again.fit(X, y).coef_, model.coef_, atol=1e-7)


@every_noise
def test_rows_that_can_be_interpolated_give_scale_zero(noise):
    X, y = rng(0).normal(size=(5, 9)), rng(1).normal(size=5)
    with pytest.warns(RankWarning):
        model = MAPRegression(noise).fit(np.r_[X, X], np.r_[y, y])
    assert model.noise_scale_ == 0
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-12)
    with pytest.raises(ValueError, match="exact"):
        model.log_likelihood(X, y)


@pytest.mark.parametrize("y", [np.full(60, 3.0), base()[0] @ [1, 2, 3]])
@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_noiseless_data_with_a_prior(y, prior):
    X = base()[0]
    assert_allclose(MAPRegression(prior=prior).fit(X, y).predict(X), y, atol=1e-4)
