"""Products with, and copies of, a shifted and scaled X of any layout and dtype, in float64."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.string cimport memcpy

from blas cimport gemm
from table cimport TILE_ROWS, TILE_STRIDE, Table, index, load_tile, open_table, stripe_start
from vec cimport LANES, axpy, count_blocks, dot, sum_lanes

cdef enum:
    CHUNK = 256  # columns in a tile


cdef inline Py_ssize_t _useful_threads(const Table* table) noexcept nogil:
    return 1 + table.n_rows * table.n_features // 50000


cdef inline bint _has_long_rows(const Table* table) noexcept nogil:
    # One vector times such rows is quicker straight from X than through a transposed tile.
    return table.column_step == 1 and table.n_features >= LANES


cdef inline double _row_times(
    const floating* x, const double* origin, const double* vector, Py_ssize_t n,
) noexcept nogil:
    cdef double lanes[LANES]
    cdef double tail = 0
    cdef Py_ssize_t block, j, k
    for k in range(LANES):
        lanes[k] = 0
    for block in range(n // LANES):
        for k in range(LANES):
            j = block * LANES + k
            lanes[k] += (x[j] - origin[j]) * vector[j]
    for j in range(n - n % LANES, n):
        tail += (x[j] - origin[j]) * vector[j]
    return sum_lanes(&lanes[0]) + tail


cdef inline void _add_row(
    const floating* x, const double* origin, double factor, double* out, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] += (x[j] - origin[j]) * factor


cdef void _multiply_rows(
    const Table* table, Py_ssize_t start, Py_ssize_t count, const double* vectors,
    Py_ssize_t n_vectors, double* out, double* tile,
) noexcept nogil:
    cdef Py_ssize_t p = table.n_features, chunk, first, size, i, j
    cdef const double* origin = table.origin + 1
    if n_vectors == 1 and _has_long_rows(table):
        for i in range(start, start + count):
            first = i * table.row_step
            if table.single:
                out[i] = _row_times(<const float*>table.values + first, origin, vectors, p)
            else:
                out[i] = _row_times(<const double*>table.values + first, origin, vectors, p)
        return
    for chunk in range(count_blocks(p, CHUNK)):
        first = chunk * CHUNK
        size = min(<Py_ssize_t>CHUNK, p - first)
        load_tile(table, NULL, start, count, 1 + first, 1 + first + size, tile)
        if n_vectors == 1:
            for j in range(size):
                axpy(vectors[first + j], tile + j * TILE_STRIDE, out + start, count)
        else:
            gemm(c'N', c'T', n_vectors, count, size, 1.0, vectors + first * n_vectors, n_vectors,
                 tile, TILE_STRIDE, 1.0, out + start * n_vectors, n_vectors)


def multiply(view, const double[:, ::1] vectors, int n_threads):
    """Return (X - origin) @ vectors; the view's scale must be 1."""
    cdef Table table = open_table(view)
    if vectors.shape[0] != table.n_features:
        raise ValueError("there must be one coefficient for each column")
    cdef Py_ssize_t step = TILE_ROWS if table.n_rows > 4 * TILE_ROWS else TILE_ROWS // 4, k
    cdef Py_ssize_t n_tiles = count_blocks(table.n_rows, step)
    n_threads = min(n_threads, n_tiles, _useful_threads(&table))
    result = np.zeros((table.n_rows, vectors.shape[1]))
    cdef double[:, ::1] out = result
    cdef double[:, ::1] tiles = np.empty((n_threads, min(CHUNK, table.n_features) * TILE_STRIDE))
    for k in prange(n_tiles, num_threads=n_threads, schedule="static", nogil=True):
        _multiply_rows(&table, k * step, min(step, table.n_rows - k * step), &vectors[0, 0],
                       vectors.shape[1], &out[0, 0], &tiles[threadid(), 0])
    return result


cdef void _multiply_columns(
    const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
    const double* vectors, Py_ssize_t n_vectors, double* out, double* tile,
) noexcept nogil:
    cdef Py_ssize_t size = min(<Py_ssize_t>CHUNK, table.n_features - first), k, row, count, j
    cdef const double* origin = table.origin + 1 + first
    if n_vectors == 1 and _has_long_rows(table):
        for row in range(start, stop):
            k = row * table.row_step + first
            if table.single:
                _add_row(<const float*>table.values + k, origin, vectors[row], out + first, size)
            else:
                _add_row(<const double*>table.values + k, origin, vectors[row], out + first, size)
        return
    for k in range(count_blocks(stop - start, TILE_ROWS)):
        row = start + k * TILE_ROWS
        count = min(<Py_ssize_t>TILE_ROWS, stop - row)
        load_tile(table, NULL, row, count, 1 + first, 1 + first + size, tile)
        if n_vectors == 1:
            for j in range(size):
                out[first + j] += dot(<const double*>tile + j * TILE_STRIDE, vectors + row, count)
        else:
            gemm(c'N', c'N', n_vectors, size, count, 1.0, vectors + row * n_vectors, n_vectors,
                 tile, TILE_STRIDE, 1.0, out + first * n_vectors, n_vectors)


def multiply_transposed(view, const double[:, ::1] vectors, Py_ssize_t n_stripes, int n_threads):
    """Return (X - origin).T @ vectors for each stripe of rows; the view's scale must be 1."""
    cdef Table table = open_table(view)
    if vectors.shape[0] != table.n_rows:
        raise ValueError("there must be one value for each row")
    cdef Py_ssize_t n_chunks = count_blocks(table.n_features, CHUNK), task, stripe
    n_threads = min(n_threads, n_stripes * n_chunks, _useful_threads(&table))
    result = np.zeros((n_stripes, table.n_features, vectors.shape[1]))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] tiles = np.empty((n_threads, min(CHUNK, table.n_features) * TILE_STRIDE))
    for task in prange(n_stripes * n_chunks, num_threads=n_threads, schedule="dynamic", nogil=True):
        stripe = task // n_chunks
        _multiply_columns(
            &table, stripe_start(table.n_rows, stripe, n_stripes),
            stripe_start(table.n_rows, stripe + 1, n_stripes), task % n_chunks * CHUNK,
            &vectors[0, 0], vectors.shape[1], &out[stripe, 0, 0], &tiles[threadid(), 0],
        )
    return result


cdef void _copy_stripe(
    const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, double* out,
    double* squares, double* tile,
) noexcept nogil:
    cdef Py_ssize_t size = min(<Py_ssize_t>CHUNK, table.n_features - first), count, j
    cdef double* column
    while start < stop:
        count = min(<Py_ssize_t>TILE_ROWS, stop - start)
        load_tile(table, NULL, start, count, 1 + first, 1 + first + size, tile)
        for j in range(size):
            column = tile + j * TILE_STRIDE
            memcpy(out + (first + j) * table.n_rows + start, column, count * sizeof(double))
            squares[first + j] += dot(column, column, count)
        start += count


def copy_columns(view, Py_ssize_t n_stripes, int n_threads):
    """Return the table's X in Fortran order, and its columns' sums of squares by stripe."""
    cdef Table table = open_table(view)
    cdef Py_ssize_t n_chunks = count_blocks(table.n_features, CHUNK), task, stripe
    n_threads = min(n_threads, n_stripes * n_chunks, _useful_threads(&table))
    result = (
        np.empty((table.n_rows, table.n_features), order="F"),
        np.zeros((n_stripes, table.n_features)),
    )
    cdef double[::1, :] out = result[0]
    cdef double[:, ::1] squares = result[1]
    cdef double[:, ::1] tiles = np.empty((n_threads, min(CHUNK, table.n_features) * TILE_STRIDE))
    for task in prange(n_stripes * n_chunks, num_threads=n_threads, schedule="static", nogil=True):
        stripe = task // n_chunks
        _copy_stripe(
            &table, stripe_start(table.n_rows, stripe, n_stripes),
            stripe_start(table.n_rows, stripe + 1, n_stripes), task % n_chunks * CHUNK,
            &out[0, 0], &squares[stripe, 0], &tiles[threadid(), 0],
        )
    return result


cdef double _add_normal_rows(
    const double* values, const index* indices, const index* indptr, Py_ssize_t start,
    Py_ssize_t stop, const double* weights, const double* x, double level, double* out,
) noexcept nogil:
    cdef double total = 0, even, odd
    cdef Py_ssize_t row, pair, k, first, last
    for row in range(start, stop):
        first, last = indptr[row], indptr[row + 1]
        even, odd = -level, values[last - 1] * x[indices[last - 1]] if (last - first) % 2 else 0
        for pair in range((last - first) // 2):
            k = first + 2 * pair
            even += values[k] * x[indices[k]]
            odd += values[k + 1] * x[indices[k + 1]]
        even = (even + odd) * weights[row]
        for k in range(first, last):
            out[indices[k]] += even * values[k]
        total += even
    return total


def multiply_normal(
    const double[::1] values, const index[::1] indices, const index[::1] indptr,
    const double[::1] shift, const double[::1] weights, const double[::1] x,
    Py_ssize_t n_stripes, int n_threads,
):
    """Return Z.T @ (weights * (Z @ x)) in one pass, for Z = X - shift and a checked CSR X."""
    cdef Py_ssize_t n = weights.shape[0], p = x.shape[0], stripe
    if indptr.shape[0] != n + 1 or shift.shape[0] != p or values.shape[0] < max(indptr[n], 1):
        raise ValueError("the arrays do not fit the matrix")
    result = np.zeros((n_stripes, p + 8))
    cdef double[:, ::1] out = result
    cdef double level = dot(&shift[0], &x[0], p)
    for stripe in prange(n_stripes, num_threads=min(n_threads, n_stripes), schedule="static",
                         nogil=True):
        out[stripe, p] = _add_normal_rows(
            &values[0], &indices[0], &indptr[0], stripe_start(n, stripe, n_stripes),
            stripe_start(n, stripe + 1, n_stripes), &weights[0], &x[0], level, &out[stripe, 0],
        )
    for stripe in range(1, n_stripes):
        axpy(1.0, &out[stripe, 0], &out[0, 0], p + 1)
    axpy(-out[0, p], &shift[0], &out[0, 0], p)
    return result[0, :p]
