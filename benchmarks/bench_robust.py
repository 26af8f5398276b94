"""A tenth of the responses are gross errors. Every peer runs at its default tolerance."""

from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import HuberRegressor

from benchmarks.cases import regression
from benchmarks.peers import robust as peers
from steadfit import RobustRegression

TALL, SMALL = (100_000, 50), (400, 20)


def load(shape):
    (X, y), rng = regression(*shape), np.random.default_rng(1)
    return X, y + (rng.random(len(y)) < 0.1) * rng.uniform(5, 20, len(y)) * y.std()


def run(race, loss, shape, target):
    X, y = load(shape)
    race.describe(f"`RobustRegression`, {loss}", "{:,} × {}, 10% outliers".format(*shape), target)
    model = race.ours(lambda: RobustRegression(loss).fit(X, y))
    if shape == TALL:
        memory = race.peak_memory(lambda: RobustRegression(loss).fit(X, y)) / X.nbytes
        race.accuracy = f"allocates {memory:.2f} of X; "
    return X, y, model


def compare(race, name, model, seconds, coef):
    race.record(name, seconds)
    difference = np.max(abs(coef[1:] - model.coef_) / model.stderr_)
    race.accuracy += f"within {difference:.0e} standard errors of {name}"


@pytest.mark.parametrize(("shape", "target"), [(TALL, 6), (SMALL, 1)], ids=str)
def test_huber(race, shape, target):
    X, y, model = run(race, "huber", shape, target)
    race.peer("scikit-learn", lambda: HuberRegressor(alpha=0).fit(X, y))
    with race.optional("statsmodels"):
        from statsmodels.api import RLM, add_constant

        race.peer("statsmodels", lambda: RLM(y, add_constant(X)).fit())
    with race.optional("rlm"):
        compare(race, "rlm", model, *peers.rlm(X, y))


@pytest.mark.parametrize(("shape", "target"), [(TALL, 3), (SMALL, 1)], ids=str)
def test_absolute(race, shape, target):
    X, y, model = run(race, "absolute", shape, target)
    with race.optional("statsmodels"):
        from statsmodels.api import QuantReg, add_constant

        race.peer("statsmodels", lambda: QuantReg(y, add_constant(X)).fit())
    with race.optional("quantreg"):
        seconds, coef = peers.quantreg(X, y)
        race.record("quantreg", seconds)
        ratio = abs(y - model.predict(X)).sum() / abs(y - coef[0] - X @ coef[1:]).sum()
        race.accuracy += f"objective {ratio - 1:+.0e} from quantreg's"


@cache
def lmrob_on(shape, psi):
    return peers.lmrob(*load(shape), psi)


@pytest.mark.parametrize("loss", ["welsch", "bisquare", "cauchy"])
@pytest.mark.parametrize(("shape", "target"), [(TALL, 15), (SMALL, 1)], ids=str)
def test_high_breakdown(race, loss, shape, target):
    """lmrob has no Cauchy loss, so its bisquare stands in."""
    model = run(race, loss, shape, target)[2]
    with race.optional("lmrob"):
        compare(race, "lmrob", model, *lmrob_on(shape, "welsh" if loss == "welsch" else "bisquare"))
