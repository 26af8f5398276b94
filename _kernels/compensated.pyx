"""Residuals and the least-squares gradient in twice the working precision.

Every number is a pair, high + low. This module is compiled without floating-point contraction,
since the rounding error of a sum or product can be recovered only if it was rounded as written.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport fabs, fma

from blas cimport trsv
from table cimport TILE_ROWS, TILE_STRIDE, Table, load_tile, open_table, stripe_start
from vec cimport count_blocks, dot, fill

cdef extern from *:
    """
    #if defined(FP_FAST_FMA) || defined(__FMA__) || defined(__aarch64__)
    #define HAS_FMA 1
    #else
    #define HAS_FMA 0
    #endif
    """
    bint HAS_FMA

cdef enum:
    PAIRS = 32  # partial sums for each column, as PAIRS highs and then PAIRS lows


cdef inline double _upper_half(double a) noexcept nogil:
    cdef double spread = 134217729.0 * a  # 2^27 + 1
    return spread - (spread - a)


cdef inline double _product_error(double a, double b, double product) noexcept nogil:
    if HAS_FMA:
        return fma(a, b, -product)
    cdef double a1 = _upper_half(a), b1 = _upper_half(b)
    cdef double a2 = a - a1, b2 = b - b1
    return ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


cdef inline double _sum_error(double a, double b, double total) noexcept nogil:
    cdef double part = total - a
    return (a - (total - part)) + (b - part)


cdef inline void _add_product(double a, double b, double* high, double* low) noexcept nogil:
    cdef double product = a * b
    cdef double total = high[0] + product
    low[0] += _sum_error(high[0], product, total) + _product_error(a, b, product)
    high[0] = total


cdef void _add_tile(
    const double* tile, Py_ssize_t count, const double* y, const double* weights,
    const double* coefs, Py_ssize_t n_coefs, double* sums,
) noexcept nogil:
    cdef double high[TILE_ROWS]
    cdef double low[TILE_ROWS]
    cdef double* pairs
    cdef const double* column
    cdef double coef, r, rest, weight, squares = 0
    cdef Py_ssize_t i, j, k, block
    for i in range(count):
        high[i], low[i] = y[i], 0
    for j in range(n_coefs):
        column, coef = tile + j * TILE_STRIDE, -coefs[j]
        for i in range(count):
            _add_product(column[i], coef, &high[i], &low[i])
    for i in range(count):
        r, weight = high[i] + low[i], weights[i] if weights else 1.0
        rest = _sum_error(high[i], low[i], r)
        high[i] = weight * r
        low[i] = _product_error(weight, r, high[i]) + weight * rest
        squares += high[i] * r
    sums[n_coefs * 2 * PAIRS] += squares
    fill(&high[0] + count, 0.0, TILE_ROWS - count)
    fill(&low[0] + count, 0.0, TILE_ROWS - count)
    for j in range(n_coefs):
        column, pairs = tile + j * TILE_STRIDE, sums + j * 2 * PAIRS
        for block in range(count_blocks(count, PAIRS)):
            for k in range(PAIRS):
                i = block * PAIRS + k
                rest = column[i] * low[i]
                _add_product(column[i], high[i], &pairs[k], &pairs[PAIRS + k])
                pairs[PAIRS + k] += rest


cdef void _add_stripe(
    const Table* table, Py_ssize_t start, Py_ssize_t stop, const double* weights,
    const double* coefs, double* sums, double* tile,
) noexcept nogil:
    cdef Py_ssize_t n_coefs = 1 + table.n_features, count, i, j, target
    while start < stop:
        count = min(<Py_ssize_t>TILE_ROWS, stop - start)
        load_tile(table, NULL, start, count, 0, table.width, tile)
        for i in range(count if weights else 0):
            for j in range(table.width if weights[start + i] == 0 else 0):
                tile[j * TILE_STRIDE + i] = 0  # a dropped row may be large enough to overflow
        for target in range(table.n_targets):
            _add_tile(tile, count, tile + (n_coefs + target) * TILE_STRIDE,
                      weights + start if weights else weights, coefs + target * n_coefs, n_coefs,
                      sums + target * (n_coefs + 1) * 2 * PAIRS)
        start += count


def gradient(
    view, const double[::1] weights, const double[:, ::1] coefs, Py_ssize_t n_stripes,
    int n_threads,
):
    """For each target, with Z = [1, X] and r = y - Z @ coefs[target], return [Z'Wr, r'Wr]."""
    cdef Table table = open_table(view)
    cdef Py_ssize_t size = table.n_features + 2, stripe, target, j, k
    cdef const double* row_weights = NULL if weights is None else &weights[0]
    cdef double high, low
    if coefs.shape[0] != table.n_targets or coefs.shape[1] != size - 1:
        raise ValueError("there must be one coefficient for each column and target")
    n_threads = min(n_threads, n_stripes)
    result = np.empty((table.n_targets, size))
    cdef double[:, ::1] out = result
    cdef double[:, :, :, ::1] sums = np.zeros((n_stripes, table.n_targets, size, 2 * PAIRS))
    cdef double[:, ::1] tiles = np.zeros((n_threads, table.width * TILE_STRIDE))
    for stripe in prange(n_stripes, num_threads=n_threads, schedule="dynamic", nogil=True):
        _add_stripe(&table, stripe_start(table.n_rows, stripe, n_stripes),
                    stripe_start(table.n_rows, stripe + 1, n_stripes), row_weights, &coefs[0, 0],
                    &sums[stripe, 0, 0, 0], &tiles[threadid(), 0])
    for target in range(table.n_targets):
        for j in range(size):
            high = low = 0
            for stripe in range(n_stripes):
                for k in range(PAIRS):
                    _add_product(sums[stripe, target, j, k], 1, &high, &low)
                    low += sums[stripe, target, j, PAIRS + k]
            out[target, j] = high + low
    return result


def correct(
    const double[::1, :] triangle, const Py_ssize_t[::1] kept, const double[::1] centre,
    double[:, ::1] sums, double weight, bint fit_intercept, double[:, ::1] coefs,
):
    """Add the Newton step for the `sums` of `gradient` to `coefs`; return its relative size.

    `triangle` is the factor of the covariance of the `kept` columns, whose means are in `centre`.
    Each target's r'Wr becomes the mean squared residual after the step.
    """
    cdef Py_ssize_t rank = kept.shape[0], last = sums.shape[1] - 1, target, k
    cdef double[::1] step = np.empty(rank + 1)
    cdef double bias, explained, change = 0, size = 1e-8
    for target in range(sums.shape[0]):
        bias = sums[target, 0] / weight if fit_intercept else 0
        for k in range(rank):
            step[k] = sums[target, 1 + kept[k]] / weight - centre[kept[k]] * bias
        explained = bias * bias
        if rank:
            trsv(c'U', c'T', rank, &triangle[0, 0], rank, &step[0])
            explained += dot(&step[0], &step[0], rank)
            trsv(c'U', c'N', rank, &triangle[0, 0], rank, &step[0])
        for k in range(rank):
            coefs[target, 1 + kept[k]] += step[k]
            bias -= centre[kept[k]] * step[k]
            change, size = max(change, fabs(step[k])), max(size, fabs(coefs[target, 1 + kept[k]]))
        coefs[target, 0] += bias
        sums[target, last] = max(sums[target, last] / weight - explained, 0.0)
    return change / size
