"""The design matrix X, dense or sparse, behind one interface."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from steadfit import _kernels
from steadfit._data.inputs import Matrix, check_matrix, column_names, require_finite
from steadfit._data.limits import require_memory

MAX_STRIPES = 16


def count_stripes(work: float, work_per_stripe: float) -> int:
    """Into how many stripes of rows to split a sum: a power of two that ignores the threads."""
    return 1 << (min(MAX_STRIPES, max(1, int(work / work_per_stripe))).bit_length() - 1)


class TableView(NamedTuple):
    """The table [1, X, y] as the kernels read it; see table.pxd."""

    matrix: Matrix
    targets: np.ndarray
    origin: np.ndarray
    inverse_scale: np.ndarray


class Design:
    """X − shift, with X as the user gave it: it is neither copied nor changed.

    Whether X is finite is not checked here, since the first pass of a fit finds that out for
    free. A pass that ends in NaN or infinity calls `require_finite`, which names the entry.
    """

    def __init__(
        self,
        matrix: Matrix,
        names: np.ndarray | None = None,
        shift: np.ndarray | None = None,
        first_row: int = 0,
    ) -> None:
        self.matrix = matrix
        self.names = names
        self.shift = shift
        self.first_row = first_row
        self.n_rows: int = matrix.shape[0]
        self.n_features: int = matrix.shape[1]
        self.is_sparse = not isinstance(matrix, np.ndarray)

    @classmethod
    def from_input(cls, X: Any, first_row: int = 0) -> Self:
        return cls(check_matrix(X), column_names(X), first_row=first_row)

    @cached_property
    def by_rows(self) -> Matrix:
        """X itself if it is dense, and otherwise as CSR."""
        return self.matrix.tocsr() if self.is_sparse else self.matrix

    @cached_property
    def by_columns(self) -> Matrix:
        """X itself if it is dense, and otherwise as CSC."""
        return self.matrix.tocsc() if self.is_sparse else self.matrix

    @cached_property
    def _filled(self) -> np.ndarray:
        """Which columns of a sparse X store most of their entries."""
        X = self.matrix
        counts = (
            np.diff(X.indptr)
            if X.format == "csc"
            else np.bincount(X.indices, minlength=self.n_features)
        )
        return counts > self.n_rows / 2

    def require_finite(self) -> None:
        require_finite(self.matrix, "X", self.names, first_row=self.first_row)

    def view(
        self,
        targets: np.ndarray | None = None,
        origin: np.ndarray | None = None,
        scale: np.ndarray | None = None,
    ) -> TableView:
        """The table [1, X, targets], with ([X, targets] − origin) / scale, for a kernel."""
        if targets is None:
            targets = np.empty((self.n_rows, 0))
        width = 1 + self.n_features + targets.shape[1]
        table_origin, inverse_scale = np.zeros(width), np.ones(width)
        if origin is not None:
            table_origin[1:] = origin
        if self.shift is not None:
            table_origin[1 : 1 + self.n_features] += self.shift
        if scale is not None:
            inverse_scale[1:] /= scale
        return TableView(self.by_rows, targets, table_origin, inverse_scale)

    def centred(self, origin: np.ndarray) -> "Design":
        """X − origin, whose products stay accurate however large the origin is.

        A sparse X stays sparse. Its mostly filled columns are shifted explicitly, in a copy; the
        means of the others are below their spread, so subtracting them afterwards loses nothing.
        """
        if not self.is_sparse:
            return Design(self.matrix, self.names, origin)
        X, filled = self.matrix.astype(np.float64, copy=False), self._filled & (origin != 0)
        if filled.any():
            X = self.by_columns.astype(np.float64, copy=False)
            explicit = sp.csc_array(X[:, filled].toarray() - origin[filled])
            order = np.argsort(np.r_[np.flatnonzero(~filled), np.flatnonzero(filled)])
            X = sp.hstack([X[:, ~filled], explicit], format="csc")[:, order]
        return Design(X, self.names, np.where(filled, 0.0, origin))

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        """(X − shift) @ coefs in float64, for one vector or for the columns of a matrix."""
        if self.is_sparse:
            product = self.matrix @ coefs
            return product if self.shift is None else product - self.shift @ coefs
        if coefs.size == 0:
            return np.empty((self.n_rows, 0))
        with _kernels.parallel() as n_threads:
            product = _kernels.products.multiply(self.view(), _columns(coefs), n_threads)
        return product.reshape(self.n_rows, *coefs.shape[1:])

    def tdot(self, values: np.ndarray) -> np.ndarray:
        """(X − shift).T @ values in float64, for one vector or for the columns of a matrix."""
        if self.is_sparse:
            product = self.matrix.T @ values
            if self.shift is None:
                return product
            return product - np.multiply.outer(self.shift, values.sum(axis=0))
        if values.size == 0:
            return np.empty((self.n_features, 0))
        vectors = _columns(values)
        n_stripes = count_stripes(self.n_rows, max(1024, 16 * vectors.shape[1]))
        with _kernels.parallel() as n_threads:
            sums = _kernels.products.multiply_transposed(self.view(), vectors, n_stripes, n_threads)
        return sums.sum(axis=0).reshape(self.n_features, *values.shape[1:])

    def take(self, rows: np.ndarray | slice) -> "Design":
        """Some of the rows; a copy, unless they are a slice of a dense X."""
        return Design(self.by_rows[rows], self.names, self.shift)

    def parts(self) -> Iterator["Design"]:
        """The rows in runs that are small even when dense; each has its own `first_row`."""
        step = 2**19 // self.n_features + 16
        for start in range(0, self.n_rows, step):
            yield Design(self.by_rows[start : start + step], self.names, self.shift, start)

    def to_array(self, order: Any = "K") -> np.ndarray:
        """X − shift as a new dense float64 array."""
        require_memory(8.0 * self.n_rows * self.n_features, "a dense copy of X", "use fewer rows")
        X = self.matrix.toarray() if self.is_sparse else self.matrix
        if self.shift is None:
            return np.array(X, dtype=np.float64, order=order)
        return np.subtract(X, self.shift, order=order)


def _columns(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, dtype=np.float64).reshape(len(values), -1)
