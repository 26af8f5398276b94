"""Estimators saved in any released format must open whole.

To store a new format: ``python tests/test_pickles.py``.
"""

import pickle
from pathlib import Path

import pytest
from estimators import FACTORISERS, REGRESSORS, outcome, sample
from numpy.testing import assert_allclose
from sklearn.base import clone

from steadfit import Ridge
from steadfit._estimator import PICKLE_FORMAT

FOLDER = Path(__file__).with_name("pickles")


@pytest.mark.parametrize("version", range(1, PICKLE_FORMAT + 1))
def test_stored_estimators_open_whole(version):
    X, y, stored = pickle.loads((FOLDER / f"format-{version}.pickle").read_bytes())
    assert len(stored) > 10
    for model, expected in stored:
        assert_allclose(outcome(model, X), expected, rtol=1e-6, atol=1e-6)
        assert vars(model).keys() == vars(clone(model).fit(X, y)).keys()


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="newer"):
        Ridge().__setstate__(Ridge().__getstate__() | {"_format": PICKLE_FORMAT + 1})


if __name__ == "__main__":
    X, y = sample(30)
    models = [clone(model).fit(X, y) for model in REGRESSORS + FACTORISERS]
    stored = [(model, outcome(model, X)) for model in models]
    (FOLDER / f"format-{PICKLE_FORMAT}.pickle").write_bytes(pickle.dumps((X, y, stored), 5))
