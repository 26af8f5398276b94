"""Sums over the stored entries of a sparse matrix, and predictions at chosen entries.

Lines, `factor` and `other` are as in nmf_tiles. Each line is summed by one thread in the order of
storage, so the thread count cannot change a result.
"""

from cython.parallel cimport prange

from nmf_noise cimport CHUNK, kl_values
from nmf_sparse cimport first_stored
from table cimport Table, open_table, row_start, stored_column, stored_value
from vec cimport axpy, fill

import numpy as np


cdef struct Job:
    Table table
    bint by_column
    Py_ssize_t first_line, rank
    double floor
    const double* factor  # NULL for the plain product
    const double* other
    double* sums
    double* grams
    double* losses


cdef inline double _short_dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    # The lanes of vec.dot cost too much to set up for a rank of ten or twenty.
    cdef double lanes[4]
    cdef double tail = 0
    cdef Py_ssize_t block, k
    for k in range(4):
        lanes[k] = 0
    for block in range(n // 4):
        for k in range(4):
            lanes[k] += x[4 * block + k] * y[4 * block + k]
    for k in range(n - n % 4, n):
        tail += x[k] * y[k]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]) + tail


cdef inline void _gather(
    const double* x, const Py_ssize_t* columns, Py_ssize_t n, const double* other, Py_ssize_t k,
    double* out,
) noexcept nogil:
    # out += x @ other[columns], four rows at a time
    cdef const double* a
    cdef const double* b
    cdef const double* c
    cdef const double* d
    cdef double xa, xb, xc, xd
    cdef Py_ssize_t i, j
    for i in range(0, n - 3, 4):
        a, b = other + columns[i] * k, other + columns[i + 1] * k
        c, d = other + columns[i + 2] * k, other + columns[i + 3] * k
        xa, xb, xc, xd = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(k):
            out[j] += (xa * a[j] + xb * b[j]) + (xc * c[j] + xd * d[j])
    for i in range(n - n % 4, n):
        axpy(x[i], other + columns[i] * k, out, k)


cdef inline void _scatter(
    const double* x, const Py_ssize_t* columns, Py_ssize_t n, const double* source, Py_ssize_t k,
    double* out,
) noexcept nogil:
    # out[columns] += outer(x, source). Whole lanes are read before they are written, so that the
    # compiler need not check at every entry whether the two overlap.
    cdef double lanes[4]
    cdef double* row
    cdef double value
    cdef Py_ssize_t i, j, block
    for i in range(n):
        row, value = out + columns[i] * k, x[i]
        for block in range(k // 4):
            for j in range(4):
                lanes[j] = row[4 * block + j] + value * source[4 * block + j]
            for j in range(4):
                row[4 * block + j] = lanes[j]
        for j in range(k - k % 4, k):
            row[j] += value * source[j]


cdef void _divide(
    const Job* job, Py_ssize_t row, const Py_ssize_t* columns, double* x, Py_ssize_t n,
) noexcept nogil:
    # Replaces x by x / p, after adding x log(x / p) - x to the losses and x / p^2 to the Grams.
    cdef double p[CHUNK]
    cdef double values[CHUNK]
    cdef const double* other
    cdef Py_ssize_t i, a, line, k = job.rank
    for i in range(n):
        line = columns[i] if job.by_column else row - job.first_line
        other = job.other + (row if job.by_column else columns[i]) * k
        p[i] = max(_short_dot(job.factor + line * k, other, k), job.floor)
        if job.grams:
            for a in range(k):
                axpy(x[i] / (p[i] * p[i]) * other[a], other + a,
                     job.grams + (line * k + a) * k + a, k - a)
    if job.losses:
        kl_values(x, &p[0], &values[0], n)
        for i in range(n):
            job.losses[columns[i] if job.by_column else row - job.first_line] += values[i] - p[i]
    for i in range(n):
        x[i] /= p[i]


cdef void _add_entries(
    const Job* job, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef double x[CHUNK]
    cdef Py_ssize_t columns[CHUNK]
    cdef double scale = job.table.inverse_scale[1]
    cdef Py_ssize_t i, n, k = job.rank
    cdef Py_ssize_t base = 1 + job.first_line * job.by_column  # columns count from the first line
    while start < stop:
        n = min(<Py_ssize_t>CHUNK, stop - start)
        for i in range(n):
            columns[i] = stored_column(&job.table, start + i) - base
            x[i] = stored_value(&job.table, start + i) * scale
        if job.factor:
            _divide(job, row, &columns[0], &x[0], n)
        if job.by_column:
            _scatter(&x[0], &columns[0], n, job.other + row * k, k, job.sums)
        else:
            _gather(&x[0], &columns[0], n, job.other, k, job.sums + (row - job.first_line) * k)
        start += n


cdef void _add_lines(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Table* table = &job.table
    cdef Py_ssize_t row
    fill(job.sums + (start - job.first_line) * job.rank, 0.0, (stop - start) * job.rank)
    if job.by_column:
        for row in range(table.n_rows):
            _add_entries(job, row, first_stored(table, row, start), first_stored(table, row, stop))
    else:
        for row in range(start, stop):
            _add_entries(job, row, row_start(table, row), row_start(table, row + 1))


def accumulate(
    matrix, const Py_ssize_t[::1] bounds, const double[:, ::1] factor, const double[:, ::1] other,
    double floor, bint with_grams, bint with_losses, int n_threads,
):
    """Sums for the lines from `bounds[0]` to `bounds[-1]`; the bounds split them among threads.

    With no `factor` the first is X @ other. Otherwise it is (X / P) @ other, with the predictions P
    no less than `floor`; the upper triangles of other.T @ diag(x / p²) @ other and the sums of
    x log(x / p) - x follow, or None for each that is not asked for.
    """
    cdef Job job
    cdef Py_ssize_t task, n_tasks = bounds.shape[0] - 1, n_lines = bounds[n_tasks] - bounds[0]
    job.table, job.by_column = open_table(matrix.values), matrix.by_column
    job.first_line, job.rank = bounds[0], other.shape[1]
    job.floor = floor
    if not (0 <= bounds[0] < bounds[n_tasks] <= matrix.shape[0] and job.table.indptr != NULL
            and np.all(np.diff(bounds) >= 0) and other.shape[0] == matrix.shape[1]
            and (factor is None or (factor.shape[0], factor.shape[1]) == (n_lines, job.rank))):
        raise ValueError("the factors differ in shape from the sparse matrix")
    cdef double[:, ::1] sums = np.empty((n_lines, job.rank))
    cdef double[:, :, ::1] grams = np.zeros((n_lines, job.rank, job.rank)) if with_grams else None
    cdef double[::1] losses = np.zeros(n_lines) if with_losses else None
    job.factor, job.other = NULL if factor is None else &factor[0, 0], &other[0, 0]
    job.sums = &sums[0, 0]
    job.grams = &grams[0, 0, 0] if with_grams else NULL
    job.losses = &losses[0] if with_losses else NULL
    for task in prange(n_tasks, nogil=True, schedule="dynamic", num_threads=n_threads):
        _add_lines(&job, bounds[task], bounds[task + 1])
    return sums.base, grams.base if with_grams else None, losses.base if with_losses else None


def predict(
    const double[:, ::1] factor, const double[:, ::1] other, const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] columns,
):
    """The entries of factor @ other.T at the given rows and columns."""
    cdef Py_ssize_t i, n = rows.shape[0], k = factor.shape[1]
    if columns.shape[0] != n or other.shape[1] != k:
        raise ValueError("the factors or the indices differ in shape")
    cdef double[::1] out = np.empty(n)
    for i in range(n):
        if not (0 <= rows[i] < factor.shape[0] and 0 <= columns[i] < other.shape[0]):
            raise IndexError("an entry lies outside the matrix")
        out[i] = _short_dot(&factor[rows[i], 0], &other[columns[i], 0], k)
    return out.base
