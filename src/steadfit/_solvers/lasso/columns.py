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
    return p <= (3000 if many_solves else 300) or n >= 20 * p


def standardise(data: Source | Moments, center: bool, many_solves: bool = False) -> Standardised:
    """The form that suits the data. `center` is for a model with an intercept."""
    if isinstance(data, Moments):
        return from_moments(data, center)
    if not isinstance(data, Dataset):
        return from_moments(data.moments("auto"), center)
    n, p, sparse = data.n_rows, data.n_features, data.design.is_sparse
    if prefers_gram(data, many_solves):
        tiny = center and not sparse and n * (p + data.n_targets + 16) ** 2 < 2e6
        design = _from_tiny(data) if tiny else from_moments(data.moments(), center)
        return guard_gram(design, data, center)
    design = from_rows(data, center)
    if data.n_used >= p and not sparse:
        design.max_loaded = p // 4
        design.fallback = cache(
            lambda: guard_gram(from_moments(data.moments(), center), data, center)
        )
    return design


def guard_gram(design: Standardised, data: Source, center: bool) -> Standardised:
    """Go back to the rows for a triangular factor if a Gram matrix proves too ill-conditioned."""
    if isinstance(design.columns, GramColumns):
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
    return _gram_form(np.zeros(len(norms)), norms, scaled, n_features)


def _gram_form(means: np.ndarray, norms: np.ndarray, gram: np.ndarray, p: int) -> Standardised:
    return Standardised(GramColumns((p, p), gram), gram[p:, :p], means, norms)


def _from_tiny(data: Dataset) -> Standardised:
    """The Gram form in one call, where setting up a threaded pass would be most of the work."""
    root_weights, heaviest = _root_weights(data), heaviest_row(data)
    origin = np.concatenate([data.design.matrix[heaviest], data.targets[heaviest]])
    norms, gram, *parts = _kernels.lasso_prepare.small_gram(data.view(origin), root_weights)
    _require_finite(norms, data)
    offset, scale, matrix = parts
    design = _gram_form(origin + offset, norms, gram, data.n_features)
    design.moments = Moments(
        data.n_features, data.n_used, data.weight, origin, offset, scale, matrix, triangular=False
    )
    return design


def from_rows(data: Dataset, center: bool) -> Standardised:
    root_weights, heaviest = _root_weights(data), heaviest_row(data)
    read = _read_sparse if data.design.is_sparse else _read_dense
    columns, means, norms = read(data.design, root_weights, center, heaviest)
    origin = center * data.targets[heaviest]
    targets = np.subtract(data.targets.T, origin[:, None], order="C")
    offsets, target_norms = _kernels.lasso_prepare.standardise_rows(targets, root_weights, center)
    norms = np.concatenate([norms, target_norms])
    _require_finite(norms, data)
    return Standardised(columns, targets, np.concatenate([means, origin + offsets]), norms)


def heaviest_row(data: Dataset) -> int:
    """The row to subtract before centring.

    That is exact for close values, so an offset costs no digits and a constant column becomes zero.
    """
    return 0 if data.weights is None else int(data.weights.argmax())


def _root_weights(data: Dataset) -> np.ndarray:
    """The square roots of the weights, scaled to unit length."""
    if data.weights is None:
        return np.full(data.n_rows, data.n_rows**-0.5)
    relative = data.weights / data.weights.max()
    return np.sqrt(relative / relative.sum())


def _require_finite(norms: np.ndarray, data: Dataset) -> None:
    if not norms.max() < np.inf:
        data.design.require_finite()
        raise ValueError("X or y holds values too large for float64 sums")


def _read_dense(
    design: Design, root_weights: np.ndarray, center: bool, heaviest: int
) -> tuple[DenseColumns, np.ndarray, np.ndarray]:
    view = design.view(origin=design.matrix[heaviest] if center else None)
    with _kernels.parallel() as n_threads:
        means, norms, sketch = _kernels.lasso_prepare.sketch_dense(
            view, root_weights, center, n_threads
        )
    columns = DenseColumns(design.matrix.shape, view, root_weights, center, sketch)
    return columns, means, norms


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
