"""Blocked modified Gram-Schmidt: of a whole matrix, or of a table tile by tile without keeping Q.

Projecting A off a block Q as A - Q (I + L)^-1 Q'A, with L the strict lower triangle of Q'Q, is the
same as projecting off one column after another. So the blocked method keeps the stability of the
modified one at the speed of matrix products.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from blas cimport gemm, trsm
from interrupt cimport check_interrupt
from table cimport TILE_ROWS, TILE_STRIDE, Table, load_weighted_tile, open_table, stripe_start
from vec cimport axpy, count_blocks, dot, fill

cdef enum:
    PANEL = 32  # columns finished before the rest are projected
    NARROW = 2  # up to this many columns, plain loops beat a matrix product
    RUN = 1024  # rows handled at a time, in cache


cdef struct Factorisation:
    double* a  # column-major; its first `rank` columns become Q
    Py_ssize_t n_rows, n_columns, lda
    double* r  # column-major and zero at the start; row k belongs to column k of Q
    Py_ssize_t ldr, rank, max_rank
    Py_ssize_t* pivots  # the column that each column of Q came from
    const double* noise  # each column's rounding error; NULL to drop only what vanishes
    double* partial  # PANEL * (n_columns + PANEL) for each stripe
    Py_ssize_t n_stripes
    int n_threads


cdef enum Step:
    SQUARE, DIVIDE, MULTIPLY, SUBTRACT


cdef void _step_stripe(
    Factorisation* f, Step step, Py_ssize_t stripe, Py_ssize_t q0, Py_ssize_t first,
    Py_ssize_t stop,
) noexcept nogil:
    # One step on one stripe, with Q = columns [q0, rank) and A = columns [first, stop).
    cdef Py_ssize_t low = stripe_start(f.n_rows, stripe, f.n_stripes)
    cdef Py_ssize_t high = stripe_start(f.n_rows, stripe + 1, f.n_stripes)
    cdef Py_ssize_t b = f.rank - q0, m = stop - first, lda = f.lda, run, row, count, i, j
    cdef double* sums = f.partial + stripe * PANEL * (f.n_columns + PANEL)
    cdef const double* r = f.r + q0 + first * f.ldr
    cdef double* q
    cdef double* a
    cdef double inverse
    if step == SQUARE or step == MULTIPLY:
        fill(sums, 0.0, max(b * (b + m), 1))
    for run in range(count_blocks(high - low, RUN)):
        row = low + run * RUN
        count = min(<Py_ssize_t>RUN, high - row)
        q, a = f.a + q0 * lda + row, f.a + first * lda + row
        if step == SQUARE:
            sums[0] += dot(a, a, count)
        elif step == DIVIDE:
            inverse = 1 / r[0]
            for i in range(count):
                q[i] = a[i] * inverse
        elif step == MULTIPLY and b > NARROW:  # sums = Q'[Q, A]
            gemm(c'T', c'N', b, b - 1, count, 1.0, q, lda, q, lda, 1.0, sums, b)
            gemm(c'T', c'N', b, m, count, 1.0, q, lda, a, lda, 1.0, sums + b * b, b)
        elif step == MULTIPLY:
            for i in range(b):
                for j in range(i):
                    sums[i + j * b] += dot(q + i * lda, q + j * lda, count)
                for j in range(m):
                    sums[i + (b + j) * b] += dot(q + i * lda, a + j * lda, count)
        elif b > NARROW:  # A -= Q R
            gemm(c'N', c'N', count, m, b, -1.0, q, lda, <double*>r, f.ldr, 1.0, a, lda)
        else:
            for j in range(m):
                for i in range(b):
                    axpy(-r[i + j * f.ldr], q + i * lda, a + j * lda, count)


cdef void _step(
    Factorisation* f, Step step, Py_ssize_t q0, Py_ssize_t first, Py_ssize_t stop,
) noexcept nogil:
    # Sums end up in the first stripe's part of `partial`.
    cdef Py_ssize_t stripe, b = f.rank - q0
    if f.n_stripes == 1:
        _step_stripe(f, step, 0, q0, first, stop)
        return
    for stripe in prange(f.n_stripes, num_threads=f.n_threads, schedule="static"):
        _step_stripe(f, step, stripe, q0, first, stop)
    if step == SQUARE or step == MULTIPLY:
        for stripe in range(1, f.n_stripes):
            axpy(1.0, f.partial + stripe * PANEL * (f.n_columns + PANEL), f.partial,
                 max(b * (b + stop - first), 1))


cdef bint _is_noise(Factorisation* f, Py_ssize_t column, double norm) noexcept nogil:
    # A column that is the combination c of earlier ones leaves their rounding errors times |c|
    # behind. That allowance stops at 1e-7 of the column, so that QR stays close to A.
    cdef double* c = f.partial
    cdef double allowance = f.noise[column]
    cdef Py_ssize_t k
    if norm <= allowance:
        return True
    memcpy(c, f.r + column * f.ldr, f.rank * sizeof(double))
    if norm > 1e-7 * sqrt(dot(c, c, f.rank)):
        return False
    for k in range(f.rank - 1, -1, -1):
        c[k] /= f.r[k + f.pivots[k] * f.ldr]
        axpy(-c[k], f.r + f.pivots[k] * f.ldr, c, k)
        allowance += fabs(c[k]) * f.noise[f.pivots[k]]
    return norm <= allowance


cdef void _normalise(Factorisation* f, Py_ssize_t column) noexcept nogil:
    cdef double norm
    if f.rank == f.max_rank:
        return
    _step(f, SQUARE, f.rank, column, column + 1)
    norm = sqrt(f.partial[0])
    if norm < 1e-140 or (f.noise and _is_noise(f, column, norm)):
        return
    f.r[f.rank + column * f.ldr] = norm
    _step(f, DIVIDE, f.rank, column, column + 1)
    f.pivots[f.rank] = column
    f.rank += 1


cdef void _advance(
    Factorisation* f, Py_ssize_t first, Py_ssize_t middle, Py_ssize_t stop,
) noexcept nogil:
    # Orthonormalise columns [first, middle) by halves, then project [middle, stop) off them.
    cdef Py_ssize_t q0 = f.rank, half = (first + middle) // 2, b, j
    if middle - first == 1:
        _normalise(f, first)
    else:
        _advance(f, first, half, middle)
        _advance(f, half, middle, middle)
    b = f.rank - q0
    if b == 0 or middle == stop:
        return
    _step(f, MULTIPLY, q0, middle, stop)
    if b > 1:
        trsm(c'L', c'L', c'N', c'U', b, stop - middle, f.partial, b, f.partial + b * b, b)
    for j in range(stop - middle):
        memcpy(f.r + q0 + (middle + j) * f.ldr, f.partial + (b + j) * b, b * sizeof(double))
    _step(f, SUBTRACT, q0, middle, stop)


def orthogonalise(
    double[::1, :] a, const double[::1] noise, Py_ssize_t max_rank, Py_ssize_t n_stripes,
    int n_threads,
):
    """Overwrite the first columns of `a` with Q. Return R and the column behind each of its rows.

    A column is dropped when what is left of it is within `noise`, or when `max_rank` are found.
    """
    cdef Factorisation f
    cdef Py_ssize_t n = a.shape[0], p = a.shape[1], panel
    if n >= 2 ** 31:
        raise ValueError("Gram-Schmidt of a whole matrix takes fewer than 2^31 rows")
    f.max_rank = min(max_rank, n, p)
    f.ldr = max(f.max_rank, 1)
    factor, columns = np.zeros((f.ldr, p), order="F"), np.empty(p, dtype=np.intp)
    cdef double[::1, :] r = factor
    cdef Py_ssize_t[::1] pivots = columns
    cdef double[::1] partial = np.empty(n_stripes * PANEL * (p + PANEL))
    f.a, f.n_rows, f.n_columns, f.lda = &a[0, 0], n, p, n
    f.r, f.rank, f.pivots = &r[0, 0], 0, &pivots[0]
    f.noise = NULL if noise is None else &noise[0]
    f.partial, f.n_stripes, f.n_threads = &partial[0], n_stripes, n_threads
    with nogil:
        for panel in range(count_blocks(p, PANEL)):
            _advance(&f, panel * PANEL, min((panel + 1) * PANEL, p), p)
            if n * p > 1000000:
                check_interrupt()
    return factor[:f.rank], columns[:f.rank]


cdef void _absorb_stripe(
    const Table* table, const Py_ssize_t* rows, Py_ssize_t start, Py_ssize_t stop,
    const double* weights, double* factor, Py_ssize_t lda, double* work, Py_ssize_t* pivots,
) noexcept nogil:
    # factor <- the R of [factor; rows], as many rows at a time as the stack holds.
    cdef Py_ssize_t width = table.width, count, panel, j, k
    cdef double* tile = work
    cdef Factorisation f
    f.r = tile + width * TILE_STRIDE
    f.a = f.r + width * width
    f.partial = f.a + width * lda
    f.n_columns, f.lda, f.ldr, f.max_rank = width, lda, width, width
    f.pivots, f.noise, f.n_stripes = pivots, NULL, 1
    while start < stop:
        f.n_rows = f.rank = 0
        for k in range(width):
            pivots[f.n_rows] = k
            f.n_rows += factor[k + k * width] != 0  # the other rows are zero
        for j in range(width):
            for k in range(f.n_rows):
                f.a[k + j * lda] = factor[pivots[k] + j * width]
        while start < stop and f.n_rows + TILE_ROWS <= lda:
            count = min(<Py_ssize_t>TILE_ROWS, stop - start)
            load_weighted_tile(table, rows, start, count, width, weights, tile)
            for j in range(width):
                memcpy(f.a + j * lda + f.n_rows, tile + j * TILE_STRIDE, count * sizeof(double))
            start, f.n_rows = start + count, f.n_rows + count
        fill(f.r, 0.0, width * width)
        for panel in range(count_blocks(width, PANEL)):
            _advance(&f, panel * PANEL, min((panel + 1) * PANEL, width), width)
        fill(factor, 0.0, width * width)
        for j in range(width):
            for k in range(f.rank):
                factor[pivots[k] + j * width] = f.r[k + j * width]


def factorise(
    view, const double[::1] weights, const Py_ssize_t[::1] rows, Py_ssize_t n_stripes,
    Py_ssize_t n_rounds, int n_threads,
):
    """Return the transposed triangular factor of each stripe of the weighted table's rows."""
    cdef Table table = open_table(view)
    cdef Py_ssize_t width = table.width, n = table.n_rows if rows is None else rows.shape[0]
    cdef Py_ssize_t n_tiles = min(n // n_stripes // TILE_ROWS + 1, 4 + 2 * width // TILE_ROWS)
    cdef Py_ssize_t lda = ((width + n_tiles * TILE_ROWS + 7) & ~7) | 8
    cdef Py_ssize_t stripe, part, position, n_parts = n_rounds * n_stripes
    cdef const Py_ssize_t* row_list = NULL if rows is None else &rows[0]
    cdef const double* row_weights = NULL if weights is None else &weights[0]
    n_threads = min(n_threads, n_stripes)
    result = np.zeros((n_stripes, width, width))
    cdef double[:, :, ::1] factors = result
    cdef double[:, ::1] work = np.empty(
        (n_threads, width * (TILE_STRIDE + width + lda) + PANEL * (width + PANEL))
    )
    cdef Py_ssize_t[:, ::1] pivots = np.empty((n_threads, width), dtype=np.intp)
    with nogil:
        for part in range(n_rounds):
            if part:
                check_interrupt()
            for stripe in prange(n_stripes, num_threads=n_threads, schedule="dynamic"):
                position = part * n_stripes + stripe
                _absorb_stripe(
                    &table, row_list, stripe_start(n, position, n_parts),
                    stripe_start(n, position + 1, n_parts), row_weights, &factors[stripe, 0, 0],
                    lda, &work[threadid(), 0], &pivots[threadid(), 0],
                )
    return result
