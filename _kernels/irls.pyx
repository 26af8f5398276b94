"""Passes over the rows for reweighted least squares.

The table is [Z, y], where Z holds the ones and the shifted, scaled columns of X. A tile of rows is
read once, and gives its residuals, weights and weighted moments while it is in cache. Every sum is
kept by stripe of rows, for the caller to add up. Ctrl-C is polled `n_rounds` times in a pass.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from blas cimport gemm, gemv, syrk
from interrupt cimport check_interrupt
from loss cimport Loss, loss_curvatures, loss_values, loss_weights, read_loss
from table cimport (
    TILE_ROWS, TILE_STRIDE, Table, add_gram, load_tile, open_table, row_start, scale_rows,
    stored_column, stored_value, stripe_start,
)
from vec cimport dot, fill

import numpy as np


cdef struct Reader:
    Table table
    Py_ssize_t n_columns  # of Z
    bint stored_only  # X is sparse and not shifted, so that its zeros can be skipped
    const double* basis  # Gram matrices are those of Z @ basis; NULL means of Z
    Py_ssize_t rank  # their order


cdef Reader _open(view, bint stored_only, const double[::1, :] basis) except *:
    cdef Reader reader
    reader.table = open_table(view)
    reader.n_columns = reader.rank = 1 + reader.table.n_features
    reader.stored_only = stored_only and reader.table.indptr != NULL and basis is None
    reader.basis = NULL
    if reader.table.n_targets != 1 or (basis is not None and basis.shape[0] != reader.n_columns):
        raise ValueError("the table needs one target, and a basis with a row for each column")
    if basis is not None:
        reader.basis, reader.rank = &basis[0, 0], basis.shape[1]
    return reader


cdef double[:, ::1] _scratch(const Reader* reader, int n_threads):
    # Room for the tile, its image in the basis and its negatively weighted rows.
    cdef Py_ssize_t width = 0 if reader.stored_only else reader.n_columns + 2 * reader.rank
    return np.empty((n_threads, (1 + width) * TILE_STRIDE))


cdef inline double _entry(const Table* table, Py_ssize_t k) noexcept nogil:
    return stored_value(table, k) * table.inverse_scale[stored_column(table, k)]


cdef void _subtract_fit(
    const Reader* reader, const double* tile, Py_ssize_t start, Py_ssize_t count,
    const double* coef, double* r,
) noexcept nogil:
    # r -= Z @ coef
    cdef const Table* table = &reader.table
    cdef Py_ssize_t i, k
    cdef double fitted
    if not reader.stored_only:
        gemv(c'N', count, reader.n_columns, -1.0, tile, TILE_STRIDE, coef, 1.0, r)
        return
    for i in range(count):
        fitted = coef[0]
        for k in range(row_start(table, start + i), row_start(table, start + i + 1)):
            fitted += _entry(table, k) * coef[stored_column(table, k)]
        r[i] -= fitted


cdef void _add_product(
    const Reader* reader, const double* tile, Py_ssize_t start, Py_ssize_t count,
    const double* v, double* out,
) noexcept nogil:
    # out += Z.T @ v
    cdef const Table* table = &reader.table
    cdef Py_ssize_t i, k
    if not reader.stored_only:
        gemv(c'T', count, reader.n_columns, 1.0, tile, TILE_STRIDE, v, 1.0, out)
        return
    for i in range(count):
        out[0] += v[i]
        for k in range(row_start(table, start + i), row_start(table, start + i + 1)):
            out[stored_column(table, k)] += v[i] * _entry(table, k)


cdef void _add_stored_gram(
    const Reader* reader, Py_ssize_t start, Py_ssize_t count, const double* c, double* gram,
) noexcept nogil:
    cdef const Table* table = &reader.table
    cdef Py_ssize_t i, k, other, first, a, b
    cdef double weighted
    for i in range(count):
        gram[0] += c[i]
        first = row_start(table, start + i)
        for k in range(first, row_start(table, start + i + 1)):
            a, weighted = stored_column(table, k), c[i] * _entry(table, k)
            gram[a * reader.rank] += weighted
            for other in range(first, k + 1):
                b = stored_column(table, other)
                gram[max(a, b) * reader.rank + min(a, b)] += weighted * _entry(table, other)


cdef void _add_weighted_gram(
    const Reader* reader, double* tile, Py_ssize_t start, Py_ssize_t count,
    const double* c, double* gram,
) noexcept nogil:
    # gram += Z.T @ diag(c) @ Z in the upper triangle, for c of either sign. Overwrites the tile.
    cdef Py_ssize_t rank = reader.rank, n_negative = 0, i, j
    cdef double* image = tile + reader.n_columns * TILE_STRIDE
    cdef double* negative = image + rank * TILE_STRIDE
    cdef double roots[TILE_ROWS]
    cdef Py_ssize_t rows[TILE_ROWS]
    if reader.stored_only:
        _add_stored_gram(reader, start, count, c, gram)
        return
    if reader.basis:
        gemm(c'N', c'N', count, rank, reader.n_columns, 1.0, tile, TILE_STRIDE,
             reader.basis, reader.n_columns, 0.0, image, TILE_STRIDE)
        tile = image
    for i in range(count):
        rows[n_negative] = i
        n_negative += c[i] < 0
    if n_negative:
        for i in range(n_negative):
            roots[i] = sqrt(-c[rows[i]])
        for j in range(rank):
            for i in range(n_negative):
                negative[j * TILE_STRIDE + i] = roots[i] * tile[j * TILE_STRIDE + rows[i]]
        syrk(c'U', c'T', rank, n_negative, -1.0, negative, TILE_STRIDE, 1.0, gram, rank)
    for i in range(count):
        roots[i] = sqrt(max(c[i], 0.0))
    scale_rows(tile, roots, count, rank)
    add_gram(tile, count, rank, gram, rank)


cdef inline void _load(
    const Reader* reader, Py_ssize_t start, Py_ssize_t count, double* tile,
) noexcept nogil:
    if not reader.stored_only:
        load_tile(&reader.table, NULL, start, count, 0, reader.n_columns, tile)


cdef void _sweep_rows(
    const Reader* reader, Py_ssize_t start, Py_ssize_t stop, const double* frequencies,
    const double* coef, const Loss* loss, double damping, double* tile,
    double* residuals, double* sums, double* gram,
) noexcept nogil:
    cdef double w[TILE_ROWS]
    cdef double weight[TILE_ROWS]
    cdef double curvature[TILE_ROWS]
    cdef double work[TILE_ROWS]
    cdef double* r
    cdef Py_ssize_t q = reader.n_columns, count, i
    fill(w, 1.0, TILE_ROWS)
    while start < stop:
        count, r = min(stop - start, <Py_ssize_t>TILE_ROWS), residuals + start
        _load(reader, start, count, tile)
        load_tile(&reader.table, NULL, start, count, q, q + 1, r)
        _subtract_fit(reader, tile, start, count, coef, r)
        for i in range(count):
            r[i] = max(min(r[i], 1e100), -1e100)  # so that no square overflows
        if loss:
            if frequencies:
                for i in range(count):
                    w[i] = frequencies[start + i]
            loss_values(loss, r, work, count)
            sums[2 * q] += dot(w, work, count)
            loss_weights(loss, r, weight, count)
            loss_curvatures(loss, r, curvature, count)
            for i in range(count):
                work[i] = w[i] * weight[i] * r[i]
            _add_product(reader, tile, start, count, work, sums)
            for i in range(count):
                work[i] = w[i] * (weight[i] - curvature[i]) * r[i]
            _add_product(reader, tile, start, count, work, sums + q)
        if gram:
            for i in range(count):
                work[i] = w[i] * (damping * weight[i] + (1 - damping) * curvature[i])
            _add_weighted_gram(reader, tile, start, count, work, gram)
        start += count


def sweep(
    view, bint stored_only, const double[::1, :] basis, const double[::1] frequencies,
    const double[::1] coef, loss, double damping,
    double[::1] residuals, double[:, ::1] sums, double[:, :, ::1] grams,
    Py_ssize_t n_rounds, int n_threads,
):
    """Write r = y - Z @ coef to `residuals`, and add up what a step of the fit needs.

    With w the frequencies and psi = r * weight(r), each row of `sums` gains Z.T @ (w * psi), then
    the derivative of that in log(sigma), then sum(w * value(r)). Unless `grams` is None, the lower
    triangle of each gains the Gram matrix under w * (damping * weight + (1 - damping) * curvature).
    With no `loss`, only the residuals are found.
    """
    cdef Reader reader = _open(view, stored_only, basis)
    cdef Py_ssize_t n = reader.table.n_rows, n_stripes = sums.shape[0], stripe, turn
    cdef double[:, ::1] scratch = _scratch(&reader, n_threads)
    cdef const double* w = NULL if frequencies is None else &frequencies[0]
    cdef Loss parameters
    cdef Loss* chosen = NULL
    cdef double* gram = NULL
    if loss is not None:
        parameters = read_loss(loss)
        chosen = &parameters
        gram = _first_gram(&reader, grams, n_stripes)
    if (coef.shape[0] != reader.n_columns or sums.shape[1] != 2 * reader.n_columns + 1
            or residuals.shape[0] != n or (w and frequencies.shape[0] != n)):
        raise ValueError("the arrays do not fit the table")
    for turn in range(n_rounds):
        for stripe in prange(n_stripes, nogil=True, num_threads=n_threads, schedule="dynamic"):
            _sweep_rows(
                &reader, stripe_start(n, stripe * n_rounds + turn, n_stripes * n_rounds),
                stripe_start(n, stripe * n_rounds + turn + 1, n_stripes * n_rounds),
                w, &coef[0], chosen, damping, &scratch[threadid(), 0], &residuals[0],
                &sums[stripe, 0], gram + stripe * reader.rank * reader.rank if gram else NULL,
            )
        check_interrupt()


cdef double* _first_gram(
    const Reader* reader, double[:, :, ::1] grams, Py_ssize_t n_stripes,
) except? NULL:
    if grams is None:
        return NULL
    if not (grams.shape[0] == n_stripes and grams.shape[1] == grams.shape[2] == reader.rank):
        raise ValueError("there must be one Gram matrix for each stripe")
    return &grams[0, 0, 0]


cdef void _multiply_rows(
    const Reader* reader, Py_ssize_t start, Py_ssize_t stop, const double* v, const double* c,
    double* tile, double* product, double* gram,
) noexcept nogil:
    cdef Py_ssize_t count
    while start < stop:
        count = min(stop - start, <Py_ssize_t>TILE_ROWS)
        _load(reader, start, count, tile)
        _add_product(reader, tile, start, count, v + start, product)
        if gram:
            _add_weighted_gram(reader, tile, start, count, c + start, gram)
        start += count


def multiply(
    view, bint stored_only, const double[::1, :] basis, const double[::1] v, const double[::1] c,
    double[:, ::1] products, double[:, :, ::1] grams,
    Py_ssize_t n_rounds, int n_threads,
):
    """Add Z.T @ v to `products` and, unless it is None, the Gram matrix under c to `grams`."""
    cdef Reader reader = _open(view, stored_only, basis)
    cdef Py_ssize_t n = reader.table.n_rows, n_stripes = products.shape[0], stripe, turn
    cdef double[:, ::1] scratch = _scratch(&reader, n_threads)
    cdef double* gram = _first_gram(&reader, grams, n_stripes)
    if v.shape[0] != n or c.shape[0] != n or products.shape[1] != reader.n_columns:
        raise ValueError("the arrays do not fit the table")
    for turn in range(n_rounds):
        for stripe in prange(n_stripes, nogil=True, num_threads=n_threads, schedule="dynamic"):
            _multiply_rows(
                &reader, stripe_start(n, stripe * n_rounds + turn, n_stripes * n_rounds),
                stripe_start(n, stripe * n_rounds + turn + 1, n_stripes * n_rounds),
                &v[0], &c[0], &scratch[threadid(), 0], &products[stripe, 0],
                gram + stripe * reader.rank * reader.rank if gram else NULL,
            )
        check_interrupt()
