"""One pass over X that readies its columns for the lasso solver: see lasso_columns.pxd."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport frexp, ldexp, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t

from interrupt cimport check_interrupt
from lasso_columns cimport quantise, read_columns, remove_mean, safe_norm, standardise
from table cimport TILE_STRIDE, Table, index, open_table
from vec cimport dot, fill


cdef void _sketch_panel(
    const Table* table, const double* root_weights, bint center, Py_ssize_t first,
    Py_ssize_t count, double* panel, double* means, double* norms, int16_t* sketch,
) noexcept nogil:
    cdef Py_ssize_t j, n = table.n_rows
    cdef double* column
    read_columns(table, root_weights, first, count, panel + count * n, panel)
    for j in range(first, first + count):
        column = panel + (j - first) * n
        norms[j] = remove_mean(column, root_weights, n, center, means + j)
        means[j] += table.origin[1 + j]
        if 0 <= norms[j] <= 1.7e308:
            quantise(column, 1 / norms[j] if norms[j] > 0 else 0, sketch + j * n, n)


def sketch_dense(view, const double[::1] root_weights, bint center, int n_threads):
    """The weighted mean and centred length of each column of a `TableView`, and the sketch."""
    cdef Table table = open_table(view)
    cdef Py_ssize_t n = table.n_rows, p = table.n_features
    if root_weights.shape[0] != n:
        raise ValueError("the weights do not match the rows")
    # A panel takes whole cache lines from each row of a C-ordered X, and stays in cache.
    cdef Py_ssize_t width = min(max(65536 // n // 8 * 8, 8), 128) if table.row_step != 1 else 1
    cdef Py_ssize_t n_panels = (p + width - 1) // width
    cdef Py_ssize_t batch = n_threads * (20_000_000 // (width * n) + 1)
    cdef Py_ssize_t k, stop, done = 0
    cdef double[:, ::1] panels = np.empty((n_threads, width * (n + TILE_STRIDE)))
    means_array, norms_array, sketch_array = np.empty(p), np.empty(p), np.empty((p, n), np.int16)
    cdef double[::1] means = means_array, norms = norms_array
    cdef int16_t[:, ::1] sketch = sketch_array
    if n * p < 20_000:
        n_threads = 1
    with nogil:
        while done < n_panels:
            stop = min(done + batch, n_panels)
            for k in prange(done, stop, num_threads=n_threads, schedule="static"):
                _sketch_panel(&table, &root_weights[0], center, k * width,
                              min(width, p - k * width), &panels[threadid(), 0],
                              &means[0], &norms[0], &sketch[0, 0])
            done = stop
            check_interrupt()
    return means_array, norms_array, sketch_array


def small_gram(view, const double[::1] root_weights):
    """For the columns [X y] of a `TableView` that fits in cache: the centred lengths and the
    correlation matrix, and then the offset, scale and matrix of their `Moments`."""
    cdef Table table = open_table(view)
    cdef Py_ssize_t i, j, n = table.n_rows, count = table.width - 1
    if root_weights.shape[0] != n:
        raise ValueError("the weights do not match the rows")
    result = np.empty((3 + 2 * count, count))
    cdef double[:, ::1] out = result
    cdef double[:, ::1] correlation = out[3:3 + count], covariance = out[3 + count:]
    cdef double[::1] panel = np.empty(count * (n + TILE_STRIDE))
    cdef int exponent
    read_columns(&table, &root_weights[0], 0, count, &panel[count * n], &panel[0])
    for j in range(count):
        out[0, j] = standardise(&panel[j * n], &root_weights[0], n, True, &out[1, j])
        frexp(out[0, j], &exponent)
        out[2, j] = ldexp(1, min(exponent, 1023))
        for i in range(j + 1):
            correlation[i, j] = correlation[j, i] = dot(&panel[i * n], &panel[j * n], n)
            covariance[i, j] = covariance[j, i] = (
                correlation[i, j] * (out[0, i] / out[2, i]) * (out[0, j] / out[2, j])
            )
    return result[0], result[3:3 + count], result[1], result[2], result[3 + count:]


def standardise_rows(double[:, ::1] vectors, const double[::1] root_weights, bint center):
    """Weight, centre and scale each row in place. Returns their means and centred lengths."""
    cdef Py_ssize_t i, k, n = root_weights.shape[0]
    if vectors.shape[1] != n:
        raise ValueError("the weights do not match the vectors")
    result = np.empty((2, vectors.shape[0]))
    cdef double[:, ::1] numbers = result
    for k in range(vectors.shape[0]):
        for i in range(n):
            vectors[k, i] *= root_weights[i]
        numbers[1, k] = standardise(&vectors[k, 0], &root_weights[0], n, center, &numbers[0, k])
    return result


cdef void _pack_thin(
    const floating* data, const index* indices, Py_ssize_t count, const double* root_weights,
    bint center, double* values, int32_t* rows, double* mean, double* norm, double* left_mean,
) noexcept nogil:
    # At most half of the weight is on stored entries, so mean^2 is at most half the mean square.
    cdef double total = 0, length, inverse
    cdef Py_ssize_t k
    for k in range(count):
        rows[k], values[k] = <int32_t>indices[k], data[k] * root_weights[indices[k]]
        total += values[k] * root_weights[indices[k]]
    mean[0], length = total if center else 0, safe_norm(values, count)
    norm[0] = length * sqrt(1 - (mean[0] / length) ** 2) if length != 0 else 0
    inverse = 1 / norm[0] if norm[0] > 0 else 0
    left_mean[0] = mean[0] * inverse
    for k in range(count):
        values[k] *= inverse


cdef void _pack_filled(
    const floating* data, const index* indices, Py_ssize_t count, const double* root_weights,
    Py_ssize_t n, Py_ssize_t heaviest, double* values, int32_t* rows, double* mean, double* norm,
) noexcept nogil:
    cdef double origin
    cdef Py_ssize_t k
    fill(values, 0, n)
    for k in range(count):
        values[indices[k]] = data[k]
    origin = values[heaviest]
    for k in range(n):
        rows[k], values[k] = <int32_t>k, (values[k] - origin) * root_weights[k]
    norm[0] = standardise(values, root_weights, n, True, mean)
    mean[0] += origin


def pack_sparse(
    const floating[::1] data, const index[::1] indices, const index[::1] indptr,
    const double[::1] root_weights, bint center, Py_ssize_t heaviest, int n_threads,
):
    """Standardise a canonical CSC matrix, centring outright only its mostly filled columns.

    Returns the weighted mean and centred length of each column, and then the values, rows, column
    starts and remaining means of the result. `heaviest` is the row with the largest weight.
    """
    cdef Py_ssize_t n = root_weights.shape[0], p = indptr.shape[0] - 1
    cdef Py_ssize_t j, k, count
    cdef double share, most = root_weights[heaviest] ** 2
    starts_array, numbers_array = np.zeros(p + 1, np.int64), np.zeros((3, p))
    cdef int64_t[::1] starts = starts_array
    cdef double[:, ::1] numbers = numbers_array
    for j in range(p):
        share, count = 0, indptr[j + 1] - indptr[j]
        if center and count * most > 0.5:
            for k in range(indptr[j], indptr[j + 1]):
                share += root_weights[indices[k]] ** 2
        starts[j + 1] = starts[j] + (n if share > 0.5 else count)
    values_array, rows_array = np.empty(starts[p] + 1), np.empty(starts[p] + 1, np.int32)
    cdef double[::1] values = values_array
    cdef int32_t[::1] rows = rows_array
    if starts[p] == 0:
        p = 0
    for j in prange(p, nogil=True, num_threads=n_threads if starts[p] > 20_000 else 1,
                    schedule="static"):
        if center and starts[j + 1] - starts[j] == n:
            _pack_filled(&data[0] + indptr[j], &indices[0] + indptr[j], indptr[j + 1] - indptr[j],
                         &root_weights[0], n, heaviest, &values[starts[j]], &rows[starts[j]],
                         &numbers[0, j], &numbers[1, j])
        else:
            _pack_thin(&data[0] + indptr[j], &indices[0] + indptr[j], indptr[j + 1] - indptr[j],
                       &root_weights[0], center, &values[starts[j]], &rows[starts[j]],
                       &numbers[0, j], &numbers[1, j], &numbers[2, j])
    return (numbers_array[0], numbers_array[1], values_array, rows_array, starts_array,
            numbers_array[2])
