"""Exact best subsets of every size, against R's leaps."""

from functools import cache

import numpy as np
import pytest

from benchmarks.cases import reference, regression
from benchmarks.peers import subset as peers
from steadfit import BestSubset

WORK = "best subset, all sizes"


def load(name):
    table = np.loadtxt(reference(f"subsets/{name}.csv"), delimiter=",", skiprows=1)
    return table[:, :-1].copy(), table[:, -1].copy()


@cache
def leaps_on(name, max_size):
    return peers.leaps(*load(name), max_size)


def search(race, X, y, max_size):
    model = race.ours(lambda: BestSubset("cp", max_size=max_size).fit(X, y))
    assert model.optimal_
    return model.scores_["rss"][1:]


def compare(race, rss, seconds, peer_rss):
    race.record("leaps", seconds)
    difference = np.max(abs(rss / peer_rss - 1))
    race.accuracy = f"RSS within {difference:.0e} of leaps"
    assert difference < 1e-8


@pytest.mark.parametrize(
    ("name", "max_size", "target"), [("ar40", 40, 1000), ("hitters", 19, 1), ("diabetes64", 7, 100)]
)
def test_reference_data(race, name, max_size, target):
    X, y = load(name)
    work = WORK if max_size == X.shape[1] else f"best subset, sizes to {max_size}"
    race.describe(work, f"{name}, {len(X)} × {X.shape[1]}", target)
    rss = search(race, X, y, max_size)
    with race.optional("leaps"):
        compare(race, rss, *leaps_on(name, max_size))


def test_ar55(race):
    """leaps would take hours here, so its time on 40 columns stands in."""
    X, y = load("ar55")
    race.describe(WORK, "ar55, 500 × 55", 8)
    rss = search(race, X, y, 55)
    order = np.random.default_rng(0).permutation(55)
    singly = [BestSubset(size).fit(X[:, order], y).subsets_[0].rss for size in range(1, 56)]
    assert np.allclose(rss, singly, rtol=1e-9, atol=0)
    race.accuracy = "proved; equals one search for each size"
    with race.optional("leaps"):
        race.record("leaps on ar40", leaps_on("ar40", 40)[0])


def test_tall(race):
    X, y = regression(100_000, 30)
    race.describe(WORK, "100,000 × 30", 2)
    rss = search(race, X, y, 30)
    with race.optional("leaps"):
        compare(race, rss, *peers.leaps(X, y, 30))
