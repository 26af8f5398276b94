"""Exact leave-one-out residuals of ridge regression, for many penalties in one pass.

With U the left singular vectors of the weighted, centred X, s the share of each direction that a
penalty takes away, and e and h the residual and leverage of least squares, the residual of a row
that is left out is (e + U (s * U'y)) / (1 - h + U^2 s).
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from blas cimport gemm
from interrupt cimport check_interrupt
from table cimport TILE_ROWS, TILE_STRIDE, Table, load_weighted_tile, open_table, stripe_start
from vec cimport axpy, dot


cdef struct Ridges:
    const double* weights
    const double* basis  # (rank, features), C order: U = weighted X @ basis.T
    const double* projections  # (targets, rank): U'y
    const double* shares  # (alphas, rank)
    Py_ssize_t rank, n_alphas
    double intercept_leverage  # for each unit of weight
    double* residuals  # (rows, targets, alphas), or NULL


cdef void _add_tile(
    const Table* table, const Ridges* job, Py_ssize_t start, Py_ssize_t count, double* sums,
    double* work,
) noexcept nogil:
    cdef Py_ssize_t rank = job.rank, n_alphas = job.n_alphas, i, j, a, target
    cdef double* tile = work
    cdef double* left = tile + table.width * TILE_STRIDE
    cdef double* scaled = left + rank * TILE_STRIDE
    cdef double* inverse = scaled + rank * TILE_STRIDE
    cdef double* errors = inverse + n_alphas * TILE_STRIDE
    cdef double* e
    cdef double slack[TILE_ROWS]
    cdef double unweight[TILE_ROWS]
    cdef double squares[TILE_ROWS]
    cdef double weight, projection
    load_weighted_tile(table, NULL, start, count, table.width, job.weights, tile)
    gemm(c'N', c'N', count, rank, table.n_features, 1.0, tile + TILE_STRIDE, TILE_STRIDE,
         <double*>job.basis, table.n_features, 0.0, left, TILE_STRIDE)
    for i in range(count):
        weight = job.weights[start + i] if job.weights else 1.0
        slack[i] = 1 - weight * job.intercept_leverage
        unweight[i] = 1 / sqrt(weight) if weight else 0.0
    for j in range(rank):
        for i in range(count):
            scaled[j * TILE_STRIDE + i] = left[j * TILE_STRIDE + i] * left[j * TILE_STRIDE + i]
            slack[i] -= scaled[j * TILE_STRIDE + i]
    gemm(c'N', c'N', count, n_alphas, rank, 1.0, scaled, TILE_STRIDE, <double*>job.shares, rank,
         0.0, inverse, TILE_STRIDE)
    # Least squares passes through a row of leverage 1, so its e and 1 - h are mere rounding.
    for i in range(count):
        slack[i] = slack[i] if slack[i] > 1e-9 else 0.0
    for a in range(n_alphas):
        for i in range(count):
            inverse[a * TILE_STRIDE + i] = unweight[i] / (inverse[a * TILE_STRIDE + i] + slack[i])
    for target in range(table.n_targets):
        e = tile + (1 + table.n_features + target) * TILE_STRIDE
        for j in range(rank):
            projection = job.projections[target * rank + j]
            for i in range(count):
                scaled[j * TILE_STRIDE + i] = projection * left[j * TILE_STRIDE + i]
            axpy(-1.0, scaled + j * TILE_STRIDE, e, count)
        for i in range(count):
            e[i] = e[i] if slack[i] else 0.0
        gemm(c'N', c'N', count, n_alphas, rank, 1.0, scaled, TILE_STRIDE, <double*>job.shares,
             rank, 0.0, errors, TILE_STRIDE)
        for a in range(n_alphas):
            _add_errors(errors + a * TILE_STRIDE, e, inverse + a * TILE_STRIDE, tile, squares,
                        count, sums + 2 * (target * n_alphas + a))
            for i in range(count if job.residuals else 0):
                job.residuals[((start + i) * table.n_targets + target) * n_alphas + a] = (
                    errors[a * TILE_STRIDE + i]
                )


cdef inline void _add_errors(
    double* errors, const double* e, const double* inverse, const double* root_weights,
    double* scratch, Py_ssize_t count, double* sums,
) noexcept nogil:
    # Finish the residuals r in `errors`; add sum(w r^2) and sum(w r^4) to `sums`.
    cdef Py_ssize_t i
    for i in range(count):
        errors[i] = (errors[i] + e[i]) * inverse[i]
        scratch[i] = errors[i] * root_weights[i]
    sums[0] += dot(scratch, scratch, count)
    for i in range(count):
        scratch[i] *= errors[i]
    sums[1] += dot(scratch, scratch, count)


cdef void _add_stripe(
    const Table* table, const Ridges* job, Py_ssize_t stripe, Py_ssize_t n_stripes, double* sums,
    double* work,
) noexcept nogil:
    cdef Py_ssize_t start = stripe_start(table.n_rows, stripe, n_stripes)
    cdef Py_ssize_t stop = stripe_start(table.n_rows, stripe + 1, n_stripes)
    while start < stop:
        _add_tile(table, job, start, min(<Py_ssize_t>TILE_ROWS, stop - start), sums, work)
        start += TILE_ROWS


def residual_moments(
    view, const double[::1] weights, const double[:, ::1] basis,
    const double[:, ::1] projections, const double[:, ::1] shares, double intercept_leverage,
    double[:, :, ::1] residuals, Py_ssize_t n_stripes, Py_ssize_t n_rounds, int n_threads,
):
    """Return [sum(w r^2), sum(w r^4)] by stripe, target and alpha; fill `residuals` if given."""
    cdef Table table = open_table(view)
    cdef Ridges job
    cdef Py_ssize_t stripe, part
    job.rank, job.n_alphas = basis.shape[0], shares.shape[0]
    if (basis.shape[1] != table.n_features or projections.shape[0] != table.n_targets
            or projections.shape[1] != job.rank or shares.shape[1] != job.rank):
        raise ValueError("the spectrum does not fit the table")
    job.weights = NULL if weights is None else &weights[0]
    job.basis, job.projections, job.shares = &basis[0, 0], &projections[0, 0], &shares[0, 0]
    job.intercept_leverage = intercept_leverage
    job.residuals = NULL if residuals is None else &residuals[0, 0, 0]
    n_threads = min(n_threads, n_stripes)
    result = np.zeros((n_stripes, table.n_targets, job.n_alphas, 2))
    cdef double[:, :, :, ::1] sums = result
    cdef double[:, ::1] work = np.empty(
        (n_threads, (table.width + 2 * job.rank + 2 * job.n_alphas) * TILE_STRIDE)
    )
    with nogil:
        for part in range(n_rounds):
            if part:
                check_interrupt()
            for stripe in prange(n_stripes, num_threads=n_threads, schedule="dynamic"):
                _add_stripe(&table, &job, part * n_stripes + stripe, n_rounds * n_stripes,
                            &sums[stripe, 0, 0, 0], &work[threadid(), 0])
    return result
