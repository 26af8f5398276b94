"""Products with a shifted and scaled dense X of any layout and dtype, summed in float64."""

import numpy as np

from cython.parallel cimport prange, threadid

from blas cimport gemm
from table cimport TILE_ROWS, TILE_STRIDE, Table, load_tile, open_table, stripe_start
from vec cimport axpy, count_blocks, dot

cdef enum:
    CHUNK = 256  # columns in a tile


cdef void _multiply_rows(
    const Table* table, Py_ssize_t start, const double* vectors, Py_ssize_t n_vectors,
    double* out, double* tile,
) noexcept nogil:
    cdef Py_ssize_t count = min(<Py_ssize_t>TILE_ROWS, table.n_rows - start)
    cdef Py_ssize_t p = table.n_features, chunk, first, size, j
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
    """Return Z @ vectors, Z being the X columns of the table."""
    cdef Table table = open_table(view)
    if vectors.shape[0] != table.n_features:
        raise ValueError("there must be one coefficient for each column")
    cdef Py_ssize_t n_tiles = count_blocks(table.n_rows, TILE_ROWS), k
    n_threads = min(n_threads, n_tiles)
    result = np.zeros((table.n_rows, vectors.shape[1]))
    cdef double[:, ::1] out = result
    cdef double[:, ::1] tiles = np.empty((n_threads, min(CHUNK, table.n_features) * TILE_STRIDE))
    for k in prange(n_tiles, num_threads=n_threads, schedule="static", nogil=True):
        _multiply_rows(&table, k * TILE_ROWS, &vectors[0, 0], vectors.shape[1], &out[0, 0],
                       &tiles[threadid(), 0])
    return result


cdef void _multiply_columns(
    const Table* table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
    const double* vectors, Py_ssize_t n_vectors, double* out, double* tile,
) noexcept nogil:
    cdef Py_ssize_t size = min(<Py_ssize_t>CHUNK, table.n_features - first), k, row, count, j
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
    """Return Z.T @ vectors for each stripe of rows, Z being the X columns of the table."""
    cdef Table table = open_table(view)
    if vectors.shape[0] != table.n_rows:
        raise ValueError("there must be one value for each row")
    cdef Py_ssize_t n_chunks = count_blocks(table.n_features, CHUNK), task, stripe
    n_threads = min(n_threads, n_stripes * n_chunks)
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
