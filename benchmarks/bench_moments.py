import numpy as np
import pytest

from benchmarks.cases import regression
from steadfit import Moments


@pytest.mark.parametrize("order", ["C", "F"])
def test_moments(race, order):
    X, y = regression(100_000, 200, order=order)
    race.describe("`Moments`", f"100,000 × 200, {order} order", target=0.833)
    moments = race.ours(lambda: Moments.from_data(X, y))
    race.peer("`X.T @ X`", lambda: X.T @ X)
    expected = np.cov(X.T, bias=True)
    race.accuracy = f"error {abs(moments.gram[:-1, :-1] / len(X) - expected).max():.0e}"
