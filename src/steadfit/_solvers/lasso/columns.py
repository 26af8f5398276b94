"""The data as the lasso kernel wants it: columns of unit length, in the form that suits the shape.

The three forms are described in lasso_columns.pxd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from sys import maxsize
from typing import NamedTuple

import numpy as np

from steadfit import _kernels
from steadfit._data.dataset import Dataset, Source
from steadfit._data.design import Design, TableView
from steadfit._data.moments import Moments

_MIN_GRAM_PIVOT = 1e-6
"""Below this, rounding in a Gram matrix can reach the ninth digit of the coefficients."""


class GramColumns(NamedTuple):
    shape: tuple[int, int]
    gram: np.ndarray


class DenseColumns(NamedTuple):
    shape: tuple[int, int]
    view: TableView
    root_weights: np.ndarray
    center: bool
    sketch: np.ndarray


class SparseColumns(NamedTuple):
    shape: tuple[int, int]
    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    means: np.ndarray


@dataclass(eq=False)
class Standardised:
    """The columns of X, the targets to match, and the means and norms that undo the scaling.

    `means` and `norms` cover [X y]. A norm is the weighted root mean square about the mean; without
    an intercept the means are zero. A solve that would load more than `max_loaded` columns, or
    meets a pivot under `min_pivot`, starts again on `fallback()`.
    """

    columns: GramColumns | DenseColumns | SparseColumns
    targets: np.ndarray
    means: np.ndarray
    norms: np.ndarray
    moments: Moments | None = None
    max_loaded: int = maxsize
    min_pivot: float = 0.0
    fallback: Callable[[], "Standardised"] | None = None

    @property
    def n_features(self) -> int:
        return self.columns.shape[1]


def prefers_gram(data: Dataset, many_solves: bool) -> bool:
    """Whether a Gram matrix costs less than the passes over columns that it saves."""
    n, p = data.n_used, data.n_features
    if n < p:
        return False
    if data.design.is_sparse:
        return p <= 64 or (
            p * p <= 4 * data.design.matrix.nnz and p <= (3000 if many_solves else 300)
        )
    return p <= (3000 if many_solves else 300) or (p <= 1000 and n >= 20 * p)


def standardise(data: Source | Moments, center: bool, many_solves: bool = False) -> Standardised:
    """The form that suits the data. `center` is for a model with an intercept."""
    if isinstance(data, Moments):
        return from_moments(data, center)
    if not isinstance(data, Dataset):
        return from_moments(data.moments("auto"), center)
    if prefers_gram(data, many_solves):
        return with_rows(data.moments(), data, center)
    design = from_rows(data, center)
    if data.n_used >= data.n_features and not data.design.is_sparse:
        design.max_loaded = data.n_features // 4
        design.fallback = cache(lambda: with_rows(data.moments(), data, center))
    return design


def with_rows(moments: Moments, data: Source, center: bool) -> Standardised:
    """From moments, going back to the rows if a Gram matrix proves too ill-conditioned."""
    design = from_moments(moments, center)
    if not moments.triangular:
        design.min_pivot = _MIN_GRAM_PIVOT
        design.fallback = cache(lambda: from_moments(data.moments(triangular=True), center))
    return design


def from_moments(moments: Moments, center: bool) -> Standardised:
    p = moments.n_features
    about = moments if center else moments.about_zero()
    if about.triangular:
        # The rows of the triangular factor have the same least-squares problem as the data.
        factor = about.matrix
        design = from_rows(Dataset(Design(factor[:, :p]), factor[:, p:].copy()), center=False)
        design.norms *= about.scale * np.sqrt(len(factor))
    else:
        design = from_gram(about.matrix, p)
        design.norms *= about.scale
    design.means, design.moments = about.mean, moments
    return design


def from_gram(gram: np.ndarray, n_features: int) -> Standardised:
    """From the mean products of the columns [X y]."""
    norms = np.sqrt(gram.diagonal())
    inverse = 1 / np.where(norms > 0, norms, np.inf)
    scaled = np.multiply(gram, inverse, order="C")
    scaled *= inverse[:, None]
    columns = GramColumns((n_features, n_features), scaled)
    return Standardised(columns, scaled[n_features:, :n_features], np.zeros(len(norms)), norms)


def from_rows(data: Dataset, center: bool) -> Standardised:
    if data.weights is None:
        root_weights, heaviest = np.full(data.n_rows, data.n_rows**-0.5), 0
    else:
        heaviest = int(data.weights.argmax())
        root_weights = np.sqrt(data.weights / data.weights[heaviest])
        root_weights /= np.linalg.norm(root_weights)
    read = _read_sparse if data.design.is_sparse else _read_dense
    columns, means, norms = read(data.design, root_weights, center, heaviest)
    targets = np.subtract(data.targets.T, center * data.targets[heaviest, :, None], order="C")
    target_means, target_norms = _kernels.lasso_prepare.standardise_rows(
        targets, root_weights, center
    )
    means = np.concatenate([means, target_means + center * data.targets[heaviest]])
    norms = np.concatenate([norms, target_norms])
    if not np.isfinite(norms).all():
        data.design.require_finite()
        raise ValueError("X or y holds values too large for float64 sums")
    return Standardised(columns, targets, means, norms)


def _read_dense(
    design: Design, root_weights: np.ndarray, center: bool, heaviest: int
) -> tuple[DenseColumns, np.ndarray, np.ndarray]:
    # Subtracting one row first is exact for close values, which keeps the digits under an offset.
    origin = design.matrix[heaviest].astype(np.float64) if center else None
    view = design.view(origin=origin)
    with _kernels.parallel() as n_threads:
        means, norms, sketch = _kernels.lasso_prepare.sketch_dense(
            view, root_weights, center, n_threads
        )
    columns = DenseColumns(design.matrix.shape, view, root_weights, center, sketch)
    return columns, means if origin is None else means + origin, norms


def _read_sparse(
    design: Design, root_weights: np.ndarray, center: bool, heaviest: int
) -> tuple[SparseColumns, np.ndarray, np.ndarray]:
    if design.n_rows >= 2**31:
        raise ValueError("a sparse X this wide may have at most 2^31 - 1 rows")
    X = design.by_columns
    with _kernels.parallel() as n_threads:
        means, norms, *packed = _kernels.lasso_prepare.pack_sparse(
            X.data, X.indices, X.indptr, root_weights, center, heaviest, n_threads
        )
    return SparseColumns(X.shape, *packed), means, norms
