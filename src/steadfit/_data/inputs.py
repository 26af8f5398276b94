"""From what users hold to float arrays, or to an error that names the cause."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

Matrix = Any
"""A float32 or float64 matrix: an array of any layout, or a canonical CSR or CSC array."""

_ENCODE = "encode it as numbers first, for example with pandas.get_dummies, or leave it out"
_IMPUTE = "drop or impute those rows first, for example with dropna()"


def is_lazy(array: Any) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(array, "__dask_graph__")


def column_names(X: Any) -> np.ndarray | None:
    """The column names of a frame, if they are all strings."""
    columns = list(getattr(X, "columns", ()))
    if columns and all(isinstance(column, str) for column in columns):
        return np.array(columns, dtype=object)
    return None


def column_label(names: np.ndarray | None, index: int) -> str:
    """How messages refer to a column."""
    return str(index) if names is None else repr(names[index])


def check_matrix(X: Any, name: str = "X", canonical: bool = True) -> Matrix:
    """Return `X` as a `Matrix`, without a copy where it is one. Missing values become NaN.

    Unless `canonical`, sparse entries may repeat or be out of order, which a product allows.
    """
    is_sparse = sp.issparse(X)
    matrix = X if is_sparse else as_floats(X, name)
    check_shape(matrix.shape, name)
    return _check_sparse(matrix, name, canonical) if is_sparse else matrix


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have 2 dimensions (rows, columns), got shape {shape}. Reshape your data: "
            f"{name}.reshape(-1, 1) for one column, {name}.reshape(1, -1) for one row"
        )
    if 0 in shape:
        what = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(
            f"{name} is empty: it has 0 {what} (shape={shape}) while a minimum of 1 is required."
        )


def as_floats(values: Any, name: str) -> np.ndarray:
    """Return a dense array-like as float32 or float64. Missing values become NaN."""
    if type(values) is not np.ndarray:
        values = _as_array(values, name)
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if kind == "O":
        return _from_objects(values, name)
    if kind not in "biuf":
        what = "text" if kind in "SUT" else f"values of type {values.dtype}"
        raise ValueError(f"{name} holds {what}; {_ENCODE}")
    if values.dtype in (np.float64, np.float32) and values.flags.aligned:
        return values
    return values.astype(np.float32 if values.dtype.char == "f" else np.float64)


def _as_array(values: Any, name: str) -> np.ndarray:
    if sp.issparse(values):
        raise TypeError(f"{name} must be dense, got a sparse matrix; use {name}.toarray()")
    if hasattr(values, "iloc"):
        return _from_pandas(values, name)
    if type(values).__module__.startswith("polars"):
        return _from_polars(values, name)
    if np.ma.isMaskedArray(values):
        return np.where(values.mask, np.nan, as_floats(np.asarray(values), name))
    if values is None or isinstance(values, str | dict | set):
        raise TypeError(f"{name} must be an array, a frame or a list, got {type(values).__name__}")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length") from error


def _not_numeric(name: str, column: Any, what: str) -> ValueError:
    return ValueError(f"{name} column {column!r} is not numeric ({what}); {_ENCODE}")


def _from_pandas(values: Any, name: str) -> np.ndarray:
    frame = values.to_frame() if values.ndim == 1 else values
    dtypes = frame.dtypes.tolist()
    for position, dtype in enumerate(dtypes):
        if dtype.kind in "biuf":
            continue
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: {name} must be real")
        if dtype.name != "object":
            what = "categorical" if dtype.name == "category" else f"text or other: {dtype}"
            raise _not_numeric(name, frame.columns[position], what)
        if any(isinstance(value, str | bytes) for value in frame.iloc[:, position]):
            raise _not_numeric(name, frame.columns[position], "text")
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in dtypes):
        return values.to_numpy(np.float32 if set(dtypes) == {np.dtype("f4")} else np.float64)
    if any(dtype.kind == "O" for dtype in dtypes):
        return values.to_numpy(object, na_value=np.nan)
    return values.to_numpy(np.float64, na_value=np.nan)


def _from_polars(values: Any, name: str) -> np.ndarray:
    if not hasattr(values, "to_numpy"):
        raise TypeError(f"{name} is a lazy frame; pass {name}.collect()")
    schema = values.schema if hasattr(values, "columns") else {values.name: values.dtype}
    for column, dtype in schema.items():
        if not dtype.is_numeric() and str(dtype) != "Boolean":
            raise _not_numeric(name, column, f"text, categorical or other: {dtype}")
    return values.to_numpy()


def _from_objects(values: np.ndarray, name: str) -> np.ndarray:
    for position, value in enumerate(values.flat):
        if isinstance(value, str | bytes):
            column = position % values.shape[1] if values.ndim == 2 else 0
            raise _not_numeric(name, column, f"text, such as {value!r}")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} holds a value that is not a number: {error}") from error


def _check_sparse(X: Any, name: str, canonical: bool) -> Matrix:
    # A new object over the same arrays: flags cached on X may be stale, and X must not change.
    try:
        if X.format == "coo":
            X = sp.coo_array((X.data, X.coords), shape=X.shape)
        elif X.format in ("csr", "csc", "bsr"):
            if X.indptr.size > 1 and (X.indptr[1:] < X.indptr[:-1]).any():
                raise ValueError("indptr must not decrease")
            arrays = (np.require(a, None, ["C", "A"]) for a in (X.data, X.indices, X.indptr))
            X = getattr(sp, f"{X.format}_array")(tuple(arrays), shape=X.shape)
            X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from error
    if X.format not in ("csr", "csc", "coo"):
        X = sp.csr_array(X)
    X.data = as_floats(X.data, name)
    if X.format == "coo":
        return X.tocsr()
    if canonical and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def require_finite(
    values: Matrix,
    name: str,
    names: np.ndarray | None = None,
    *,
    allow_nan: bool = False,
    first_row: int = 0,
) -> None:
    """Raise an error that locates the first NaN or infinity, if there is one."""
    stored = values.data if sp.issparse(values) else values
    if stored.size == 0 or (math.isfinite(stored.min()) and math.isfinite(stored.max())):
        return
    bad = np.isinf(stored) if allow_nan else ~np.isfinite(stored)
    if not bad.any():
        return
    position = np.unravel_index(bad.argmax(), bad.shape)
    what = "a missing value (NaN)" if np.isnan(stored[position]) else "infinity"
    if sp.issparse(values):
        position = tuple(axis[position] for axis in values.tocoo().coords)
    place = f"row {first_row + position[0]}"
    if len(position) == 2:
        place = f"column {column_label(names, position[1])}, {place}"
    raise ValueError(f"{name} contains {what} in {place}; {_IMPUTE}")


def check_rows(name: str, shape: tuple[int, ...], n_rows: int, max_dimensions: int) -> None:
    """Check that an array goes with the rows of X."""
    if not 1 <= len(shape) <= max_dimensions or 0 in shape[1:]:
        allowed = "(rows,)" if max_dimensions == 1 else "(rows,) or (rows, targets)"
        raise ValueError(f"{name} must have shape {allowed}, got shape {shape}")
    if shape[0] != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {name} has {shape[0]}: inconsistent numbers of samples"
        )


def check_targets(y: Any, n_rows: int, first_row: int = 0) -> np.ndarray:
    """Return `y` as a finite, C-ordered float64 array of one or two dimensions."""
    values = as_floats(y, "y")
    check_rows("y", values.shape, n_rows, 2)
    require_finite(values, "y", column_names(y), first_row=first_row)
    return np.ascontiguousarray(values, dtype=np.float64)


def check_weights(sample_weight: Any, n_rows: int, first_row: int = 0) -> np.ndarray | None:
    """Return finite, non-negative float64 weights, or None for equal ones."""
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    check_rows("sample_weight", weights.shape, n_rows, 1)
    require_finite(weights, "sample_weight", first_row=first_row)
    if weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(
            f"sample_weight must not be negative, got {weights[row]} in row {first_row + row}"
        )
    return np.ascontiguousarray(weights, dtype=np.float64)
