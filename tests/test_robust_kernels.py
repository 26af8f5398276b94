import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import rng
from robust_cases import SMOOTH
from scipy.optimize import brentq

from steadfit import _kernels
from steadfit._data.dataset import Dataset
from steadfit._solvers.robust.frame import measure_frame
from steadfit._solvers.robust.problem import Reader
from steadfit._solvers.robust.spread import Spread
from steadfit._solvers.robust.tuning import make_loss
from steadfit.losses import Bisquare, Welsch

pytestmark = pytest.mark.usefixtures("cpu_level")


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("container", [np.asfortranarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_sweep_gives_residuals_and_weighted_moments(name, container, rotated):
    X = rng(0).integers(1, 9, size=(1300, 11)) * (rng(1).random((1300, 11)) < 0.1)
    y, weights, coef = rng(2).normal(size=1300), rng(3).random(1300), rng(4).normal(size=12) / 9
    data, loss = Dataset.from_input(container(X * 1.0), y, weights), make_loss(name, 0.7)
    frame, basis = measure_frame(data, True), np.eye(12, order="F") + rotated * rng(5).random(12)
    reader = Reader(frame, 1.0, np.arange(12), np.asfortranarray(basis) if rotated else None)
    residuals, sums, gram = reader.sweep(data, coef, loss, 0.25)

    table = (np.c_[X, y] - frame.origin) / frame.scale
    z = np.c_[np.ones(1300), table[:, :-1]]
    r = table[:, -1] - z @ coef
    weight, curvature = weights * loss.weight(r), weights * loss.curvature(r)
    assert_allclose(residuals, r, atol=1e-12)
    expected = np.r_[weight * r @ z, (weight - curvature) * r @ z, weights @ loss.value(r)]
    assert_allclose(sums, expected, atol=1e-9)
    z = z @ basis
    assert_allclose(gram, z.T * (weight / 4 + 3 * curvature / 4) @ z, atol=1e-8)


@pytest.mark.parametrize("loss", [Bisquare(), Welsch()])
@pytest.mark.parametrize("guess", [1e-9, 1, 1e9])
def test_the_m_scale_solves_its_equation(loss, guess):
    r, w = rng(0).standard_cauchy(700), rng(1).random(700)
    target = w.sum() * loss.value(np.inf) / 2
    expected = brentq(lambda sigma: w @ loss.value(r / sigma) - target, 0.01, 100, xtol=1e-14)
    m_scale = _kernels.s_estimate.m_scale
    assert m_scale(r, w, loss, target, 1e-12, guess) == pytest.approx(expected, rel=1e-12)
    assert m_scale(r * (w < 0.3), w, loss, target, 1e-12, guess) == 0


def test_elemental_fits_pass_over_dependent_rows():
    z = np.c_[np.ones(50), rng(0).normal(size=50), np.arange(50) == 41]
    y, coefs = rng(1).normal(size=50), np.empty((2, 3))
    _kernels.s_estimate.elemental_fits(z, y, np.array([[3, 3, 7, 9], [1, 41, 2, 5]]), coefs, 2)
    for coef, rows in zip(coefs, ([3, 7, 41], [1, 41, 2]), strict=True):
        assert_allclose(coef, np.linalg.solve(z[rows], y[rows]))


def test_a_concentration_step_is_reweighted_least_squares():
    z, y, w = rng(0).normal(size=(4, 600)).T, rng(1).standard_cauchy(600), rng(2).random(600)
    coefs, sigmas, equation = np.zeros((1, 4)), np.ones(1), (Bisquare(), w.sum() / 2, 1e-12)
    before = _kernels.s_estimate.m_scale(y, w, *equation, 1.0)
    _kernels.s_estimate.concentrate(z, y, w, *equation, 1, 1e-16, coefs, sigmas, 2)
    roots = np.sqrt(w * Bisquare(before).weight(y))
    assert_allclose(coefs[0], np.linalg.lstsq(z * roots[:, None], y * roots)[0], rtol=1e-8)
    assert w @ Bisquare(sigmas[0]).value(y - z @ coefs[0]) == pytest.approx(w.sum() / 2)
    assert sigmas[0] < before


def test_binned_residuals_keep_their_median_and_smooth_means():
    r = rng(0).standard_t(3, 300_000)
    median = np.median(abs(r))
    first, second = (Spread.of(part.copy(), None, median) for part in np.split(r, [100_000]))
    merged = first + second
    assert len(merged.sizes) < 40_000
    assert merged.quantile(0.5) == pytest.approx(median, rel=1e-12)
    assert merged.mean(Welsch().value(merged.sizes)) == pytest.approx(
        Welsch().value(r).mean(), 1e-7
    )
