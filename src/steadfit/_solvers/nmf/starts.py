"""Starting factors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh

from steadfit._solvers.nmf.matrix import Matrix
from steadfit._solvers.nmf.sample import Sample

Factors = tuple[np.ndarray, np.ndarray]
# reduce(function, *args) adds up function(block, *args) over the row blocks of a matrix.
Reduce = Callable[..., Any]

EXTRA_DIRECTIONS = 4
POWER_STEPS = 1
JITTER = 0.3


def _times_gram(block: Matrix, directions: np.ndarray) -> np.ndarray:
    return block.T @ (block @ directions)


def _moments(block: Matrix, directions: np.ndarray) -> np.ndarray:
    scores = block @ directions
    return scores.T @ scores


def _signed_squares(block: Matrix, directions: np.ndarray) -> np.ndarray:
    scores = block @ directions
    positive = np.maximum(scores, 0)
    scores -= positive
    return np.stack([np.einsum("ij,ij->j", part, part) for part in (positive, scores)])


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.qr(vectors)[0]


def singular_start(reduce: Reduce, n_columns: int, rank: int, rng: np.random.Generator) -> Factors:
    """Boutsidis and Gallopoulos's NNDSVD, as D and H with W = max(X @ D, 0).

    Each pair of singular vectors gives its positive or its negative parts, whichever are larger.
    """
    directions = rng.random((n_columns, min(rank + EXTRA_DIRECTIONS, n_columns))) - 0.5
    for _ in range(POWER_STEPS):
        directions = _orthonormal(reduce(_times_gram, directions))
    rotation = eigh(reduce(_moments, directions))[1]
    directions = directions @ rotation[:, : -rank - 1 : -1]
    left = np.sqrt(reduce(_signed_squares, directions))
    right = np.stack([np.linalg.norm(np.maximum(s * directions, 0), axis=0) for s in (1, -1)])
    negative = left[1] * right[1] > left[0] * right[0]
    directions *= np.where(negative, -1.0, 1.0)
    left, right = np.where(negative, left[1], left[0]), np.where(negative, right[1], right[0])
    balance = np.sqrt(np.divide(right, left, out=np.zeros(rank), where=left > 0))
    H = np.maximum(directions, 0) / np.where(balance > 0, balance, np.inf)
    return directions * balance, H


def singular_factors(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    directions, H = singular_start(lambda f, *args: f(matrix, *args), matrix.shape[1], rank, rng)
    return np.maximum(matrix @ directions, 0), H


def random_size(mean: float, rank: int) -> float:
    """The range of uniform factors whose product has the given mean."""
    return 2 * np.sqrt(mean / rank)


def random_rows(seed: int, first_row: int, n_rows: int, rank: int) -> np.ndarray:
    """Rows of one uniform matrix, which any block can draw for itself."""
    bits = np.random.PCG64(seed).advance(first_row * rank)
    return np.random.Generator(bits).random((n_rows, rank))


def random_factors(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    size, (n_rows, n_columns) = random_size(matrix.mean, rank), matrix.shape
    W = size * random_rows(int(rng.integers(2**63)), 0, n_rows, rank)
    return W, size * rng.random((n_columns, rank))


def central_factors(n_rows: int, centres: np.ndarray, rank: int, seed: int) -> Factors:
    """Factors that predict a typical value of each column everywhere, so fit no outlier."""
    rng, size = np.random.default_rng(seed), np.sqrt(centres.mean() * rank) or 1.0
    W, H = (rng.uniform(1 - JITTER, 1 + JITTER, (n, rank)) for n in (n_rows, len(centres)))
    W *= size / rank
    H *= centres[:, None] / size
    return W, H


def column_centres(matrix: Matrix, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """The median of each column's inner values, times their share if zeros are signal."""
    n_rows, n_columns = matrix.shape
    count = min(n_rows, 64)
    columns = matrix.take(np.sort(rng.choice(n_rows, count, replace=False))).T
    overall = np.median(sample.inner.values) if len(sample.inner.values) else 0.0
    centres = np.empty(n_columns)
    for batch in matrix.T.batches(count):
        block = columns.take(batch).to_array()
        n_observed = np.count_nonzero(block >= 0, axis=1)
        inner = (block > 0) & (block < sample.top)
        n_inner = np.count_nonzero(inner, axis=1)
        ordered = np.sort(np.where(inner, block, np.inf), axis=1)
        medians = ordered[np.arange(len(block)), np.maximum(n_inner - 1, 0) // 2]
        centres[batch] = np.where(n_inner > 0, medians, overall)
        if sample.zero_heavy:
            centres[batch] *= (n_inner + 0.1) / (n_observed + 0.1)
    return centres


def lift(init: str | None, multiplicative: bool) -> float:
    """The share of its column's mean that a zero of the start is raised to.

    A multiplicative update cannot move a zero. Unlike the mean of X, this has the factor's unit.
    """
    default = 0.1 if multiplicative else 0.0
    return {"nndsvd": 0.0, "nndsvda": 1.0, "nndsvdar": 0.01}.get(init or "", default)


def lifted(factor: np.ndarray, share: float | np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(factor > 0, factor, share * np.where(means > 0, means, means.mean()))


def relative_lengths(H: np.ndarray) -> np.ndarray:
    """Dividing by these gives the components one length, so that their scores are comparable."""
    lengths = np.linalg.norm(H, axis=0)
    return np.where(lengths > 0, lengths / (lengths.mean() or 1.0), 1.0)


def holding_fixed(W: np.ndarray, H: np.ndarray, fixed: np.ndarray) -> Factors:
    """With `fixed` as the first components, and their scores resized to predict the same total."""
    n_fixed = fixed.shape[1]
    if n_fixed:
        W, H, sizes = W.copy(), H.copy(), fixed.sum(axis=0)
        W[:, :n_fixed] *= H[:, :n_fixed].sum(axis=0) / np.where(sizes > 0, sizes, np.inf)
        H[:, :n_fixed] = fixed
    return W, H
