"""The weighted Gram matrix of the table [1, X, y], for groups of rows, in one threaded pass."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport frexp, ldexp, sqrt

from blas cimport gemm
from interrupt cimport check_interrupt
from table cimport (
    TILE_ROWS, TILE_STRIDE, Table, add_gram, load_tile, load_weighted_tile, open_table,
    row_start, stored_column, stored_value, stripe_start,
)
from vec cimport axpy

cdef enum:
    PILOT_ROWS = 15


cdef struct Pass:
    const Py_ssize_t* rows  # the groups' rows, one group after another; NULL for all rows in order
    const Py_ssize_t* bounds  # where each group starts in `rows`
    Py_ssize_t n_groups
    const double* weights  # NULL for equal weights
    const Py_ssize_t* filled  # the columns that no row skips; NULL to work in dense tiles
    Py_ssize_t n_filled


cdef void _add_sparse_row(
    const Table* table, const Pass* job, Py_ssize_t row, double* gram,
    double* values, Py_ssize_t* columns,
) noexcept nogil:
    # Columns with an origin are centred explicitly, so they are filled; the others stay sparse.
    cdef Py_ssize_t k = row_start(table, row), stop = row_start(table, row + 1)
    cdef Py_ssize_t count = 0, f, j, a, b
    cdef double value, weight = job.weights[row] if job.weights else 1.0
    cdef double* target
    for f in range(job.n_filled + 1):
        j = job.filled[f] if f < job.n_filled else table.width
        while k < stop and stored_column(table, k) < j:
            columns[count] = stored_column(table, k)
            values[count] = stored_value(table, k) * table.inverse_scale[columns[count]]
            count, k = count + 1, k + 1
        if j == table.width:
            break
        value = j == 0
        if j > table.n_features:
            value = table.targets[row * table.n_targets + j - 1 - table.n_features]
        elif k < stop and stored_column(table, k) == j:
            value, k = stored_value(table, k), k + 1
        columns[count], values[count] = j, (value - table.origin[j]) * table.inverse_scale[j]
        count += 1
    for b in range(count):
        target, value = gram + columns[b] * table.width, weight * values[b]
        for a in range(b + 1):
            target[columns[a]] += value * values[a]


cdef void _add_stripe(
    const Table* table, const Pass* job, Py_ssize_t stripe, Py_ssize_t n_stripes,
    Py_ssize_t first, Py_ssize_t stop, double* grams, double* tile,
) noexcept nogil:
    # Columns [first, stop) of every group's Gram matrix. The groups take turns, a tile each, so
    # that shuffled folds read the same stretch of X while it is in cache.
    cdef Py_ssize_t width = table.width, done = 0, group, size, start, count, i
    cdef bint more = True
    cdef double* gram
    while more:
        more = False
        for group in range(job.n_groups):
            size = job.bounds[group + 1] - job.bounds[group]
            start = stripe_start(size, stripe, n_stripes) + done
            count = min(<Py_ssize_t>TILE_ROWS, stripe_start(size, stripe + 1, n_stripes) - start)
            if count <= 0:
                continue
            more, start, gram = True, start + job.bounds[group], grams + group * width * width
            if job.filled:
                for i in range(start, start + count):
                    _add_sparse_row(table, job, job.rows[i] if job.rows else i, gram,
                                    tile, <Py_ssize_t*>(tile + width))
                continue
            load_weighted_tile(table, job.rows, start, count, stop, job.weights, tile)
            add_gram(tile + first * TILE_STRIDE, count, stop - first,
                     gram + first * (width + 1), width)
            if first:
                gemm(c'T', c'N', first, stop - first, count, 1.0, tile, TILE_STRIDE,
                     tile + first * TILE_STRIDE, TILE_STRIDE, 1.0, gram + first * width, width)
        done += TILE_ROWS


cdef inline Py_ssize_t _panel_start(
    Py_ssize_t width, Py_ssize_t panel, Py_ssize_t n_panels,
) noexcept nogil:
    # Panels of equal area in the triangle.
    return <Py_ssize_t>(width * sqrt(<double>panel / n_panels))


def guess_units(view, const Py_ssize_t[::1] rows):
    """Set the view's origin and scale from a few of the rows, and return the scale.

    The origin is a median, and so one of the values: a constant column centres to exactly zero,
    and a sparse one stays sparse. The view must come with origin 0 and scale 1.
    """
    cdef Table table = open_table(view)
    cdef Py_ssize_t n = table.n_rows if rows is None else rows.shape[0]
    cdef Py_ssize_t count = min(n, <Py_ssize_t>PILOT_ROWS), i, j, k
    cdef Py_ssize_t picked[PILOT_ROWS]
    cdef double[::1] origin = view.origin, inverse_scale = view.inverse_scale
    cdef double[::1] tile = np.empty(table.width * TILE_STRIDE)
    cdef double* values
    cdef double size
    cdef int exponent
    result = np.empty(table.width - 1)
    cdef double[::1] scale = result
    for i in range(count):
        k = n * i // count
        picked[i] = k if rows is None else rows[k]
    load_tile(&table, picked, 0, count, 0, table.width, &tile[0])
    for j in range(1, table.width):
        values = &tile[j * TILE_STRIDE]
        for i in range(1, count):
            for k in range(i, 0, -1):
                values[k - 1], values[k] = (
                    min(values[k - 1], values[k]), max(values[k - 1], values[k])
                )
        # Where only zeros were seen, a tiny scale keeps the squares of any later values above 0.
        size = max(-values[0], values[count - 1])
        frexp(size if 0 < size < 1e300 else 1e-90, &exponent)
        origin[j], scale[j - 1] = values[count // 2], ldexp(1, max(exponent, -1000))
        inverse_scale[j] = 1 / scale[j - 1]
    return result


def accumulate(
    view, const double[::1] weights, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] bounds,
    const Py_ssize_t[::1] filled, Py_ssize_t n_stripes, Py_ssize_t n_panels,
    Py_ssize_t n_rounds, int n_threads,
):
    """Return sums[stripe, group, j, i <= j] of weight * z_i * z_j, z being a row of the table.

    Threads share out the stripes of rows and the panels of columns. Ctrl-C is polled between
    rounds.
    """
    cdef Table table = open_table(view)
    cdef Pass job
    cdef Py_ssize_t width = table.width, task, part, panel
    job.rows = NULL if rows is None else &rows[0]
    job.bounds, job.n_groups = &bounds[0], bounds.shape[0] - 1
    job.weights = NULL if weights is None else &weights[0]
    job.filled = NULL if filled is None else &filled[0]
    job.n_filled = 0 if filled is None else filled.shape[0]
    n_threads = min(n_threads, n_stripes * n_panels)
    result = np.zeros((n_stripes, job.n_groups, width, width))
    cdef double[:, :, :, ::1] sums = result
    cdef double[:, ::1] tiles = np.empty((n_threads, width * TILE_STRIDE))
    with nogil:
        for part in range(n_rounds):
            if part:
                check_interrupt()
            for task in prange(n_stripes * n_panels, num_threads=n_threads, schedule="dynamic"):
                panel = task % n_panels
                _add_stripe(
                    &table, &job, part * n_stripes + task // n_panels, n_rounds * n_stripes,
                    _panel_start(width, panel, n_panels), _panel_start(width, panel + 1, n_panels),
                    &sums[task // n_panels, 0, 0, 0], &tiles[threadid(), 0],
                )
    return result


def centre(double[:, :, :] sums, const double[::1] table_scale):
    """Add up one group's stripes, which are overwritten, and eliminate the column of ones.

    Returns the means and `scale`, both in the original units, and the covariance matrix of the
    columns divided by `scale`: the powers of two that bring its diagonal into [1/4, 1).
    """
    cdef Py_ssize_t width = sums.shape[1], size = width - 1, stripe, i, j, block
    cdef double[::1] mean, scale, inverse = np.empty(size)
    cdef double[:, ::1] covariance
    cdef double variance, share, factor
    cdef const double* products
    cdef int exponent
    result = np.empty(size), np.empty(size), np.empty((size, size))
    mean, scale, covariance = result
    with nogil:
        for stripe in range(1, sums.shape[0]):
            for j in range(width):
                axpy(1.0, &sums[stripe, j, 0], &sums[0, j, 0], j + 1)
        share = 1 / sums[0, 0, 0]
        for j in range(size):
            products = &sums[0, j + 1, 1]
            mean[j] = sums[0, j + 1, 0] * share
            variance = products[j] * share - mean[j] * mean[j]
            frexp(sqrt(variance) if 0 < variance < 1e308 else 0.5, &exponent)
            scale[j] = ldexp(1, exponent)
            factor = inverse[j] = 0 if variance <= 0 else 1 / scale[j]
            for i in range(j + 1):
                covariance[j, i] = (products[i] * share - mean[i] * mean[j]) * inverse[i] * factor
        for j in range(size):
            mean[j] *= table_scale[j]
            scale[j] *= table_scale[j]
        for block in range(0, size, 8):
            for j in range(block, size):
                for i in range(block, min(block + 8, j)):
                    covariance[i, j] = covariance[j, i]
    return result
