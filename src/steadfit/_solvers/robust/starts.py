"""Halves of a sample that are likely to be free of outliers, found without drawing at random.

With many columns, a random subsample almost never misses every outlier. These halves do not
depend on that luck: each is the right one for some way in which outliers can lie.
"""

from collections.abc import Iterator

import numpy as np

from steadfit._solvers.robust.frame import lower_median
from steadfit._solvers.robust.linear import whitening


def robust_scores(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Distances from the column medians, in median deviations; dummy columns are left out."""
    pilot = slice(256)
    shares = None if weights is None else weights[pilot]
    scores = values - lower_median(values[pilot], shares)
    deviation = lower_median(abs(scores[pilot]), shares)
    if not deviation.all():
        scores, deviation = scores[:, deviation > 0], deviation[deviation > 0]
    scores /= deviation
    return np.clip(scores, -1e6, 1e6, out=scores)


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def promising_halves(x: np.ndarray, y: np.ndarray, w: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of rows, from the `robust_scores` of X and of y."""

    def smaller(values: np.ndarray) -> np.ndarray:
        return values <= lower_median(values, w)

    yield smaller(squared_norms(y))  # outliers in y
    if x.shape[1] == 0:
        return
    yield smaller(squared_norms(x))  # outliers far away in X
    both = np.hstack([x, y])
    half = smaller(squared_norms(both))
    for _ in range(2):  # outliers off the correlations: concentration steps
        half = smaller(squared_norms(_whiten(both, w * half)))
    yield half

    # A large cluster hides itself from distances, but shows as skewness or as extreme kurtosis.
    for scores in (x, both):
        white = _whiten(scores, w)
        if white.shape[1] == 0:
            continue
        for projection in _telling_projections(white, w / w.sum()):
            yield smaller(abs(projection - lower_median(projection, w)))


def _whiten(values: np.ndarray, w: np.ndarray) -> np.ndarray:
    centred = values - w @ values / w.sum()
    return centred @ whitening((centred.T * (w / w.sum())) @ centred)


def _telling_projections(white: np.ndarray, shares: np.ndarray) -> Iterator[np.ndarray]:
    pull = shares * squared_norms(white)
    projection = white @ (pull @ white)
    for _ in range(8):  # the power method for the third moment
        projection = white @ ((shares * projection**2) @ white)
        projection /= abs(projection).max() or 1
    yield projection
    _, directions = np.linalg.eigh((white.T * pull) @ white)
    yield white @ directions[:, -1]
    yield white @ directions[:, 0]
