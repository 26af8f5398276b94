"""One pass over a matrix in tiles: predictions, weights and their products with a factor.

A *line* is a row or a column of the matrix, and owns one row of `factor`; the lines that cross it
own the rows of `other`. Tiles are row-major, as the matrix is stored, whichever the lines are.
"""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint32_t

from blas cimport gemm
from interrupt cimport check_interrupt
from nmf_noise cimport CHUNK, Noise, read_noise, sharpen, weigh
from nmf_sparse cimport first_stored
from nmf_work cimport aligned
from table cimport Table, open_table, row_start, stored_column, stored_value
from vec cimport axpy, count_blocks, fill, total

import numpy as np

# With q the weights, P the predictions and B the basis, each mode gives two sums for every line:
cdef enum:
    PRODUCT  # X @ B, where only the weights of the entries apply
    LOSS  # nothing but the loss
    GRADIENT  # (q * (X - P)) @ B
    RATIO  # (q * X) @ B and (q * P) @ B
    GRAM  # the gradient, and the upper triangle of other.T @ diag(q) @ B
    NEWTON  # the same, with second derivatives for q in the triangle

MODES = ("product", "loss", "gradient", "ratio", "gram", "newton")

cdef enum:
    HEIGHT = 64
    WIDTH = 256
    TILE = HEIGHT * WIDTH
    MIN_TASKS = 8
    SERIAL_WORK = 1 << 19  # below this, threads cost more than they save
    WAVE = 1 << 28  # the work of one thread between checks for Ctrl-C


cdef struct Source:
    Table values, weights
    bint weighted, has_nan
    # An entry is held out if the product of its two keys, less `low`, is below `width` (mod 2^32).
    const uint32_t* row_keys  # may be NULL
    const uint32_t* column_keys
    uint32_t low, width


cdef struct Job:
    Source source
    Noise noise
    int mode
    bint by_column
    Py_ssize_t first_line, n_lines, n_across, rank, second_size
    Py_ssize_t line_step, across_step, n_parts
    const double* factor
    const double* other
    const double* basis
    double* first
    double* second
    double* losses


cdef struct Tile:
    Py_ssize_t row, column, height, width


cdef inline void _copy_scaled(
    const floating* x, Py_ssize_t step, double scale, double* out, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t j
    if step == 1:
        for j in range(n):
            out[j] = x[j] * scale
    else:
        for j in range(n):
            out[j] = x[j * step] * scale


cdef void _load(const Table* table, Tile tile, double* out) noexcept nogil:
    cdef double scale = table.inverse_scale[1]
    cdef Py_ssize_t row, k, j, offset
    for row in range(tile.row, tile.row + tile.height):
        offset = row * table.row_step + tile.column * table.column_step
        if table.indptr:
            fill(out, 0.0, tile.width)
            for k in range(first_stored(table, row, tile.column), row_start(table, row + 1)):
                j = stored_column(table, k) - 1 - tile.column
                if j >= tile.width:
                    break
                out[j] = stored_value(table, k) * scale
        elif table.single:
            _copy_scaled(<const float*>table.values + offset, table.column_step, scale, out,
                         tile.width)
        else:
            _copy_scaled(<const double*>table.values + offset, table.column_step, scale, out,
                         tile.width)
        out += tile.width


cdef inline bint _has_weights(const Source* source) noexcept nogil:
    return source.weighted or source.has_nan or source.row_keys != NULL


cdef bint _read(const Source* source, Tile tile, double* x, double* given) noexcept nogil:
    # Loads the entries, and their weights unless all are 1. Returns whether it loaded weights.
    cdef Py_ssize_t i, j, n = tile.height * tile.width
    cdef uint32_t key, product, low = source.low, width = source.width
    _load(&source.values, tile, x)
    if not _has_weights(source):
        return False
    if source.weighted:
        _load(&source.weights, tile, given)
    else:
        fill(given, 1.0, n)
    if source.row_keys:
        for i in range(tile.height):
            key = source.row_keys[tile.row + i]
            for j in range(tile.width):
                product = key * source.column_keys[tile.column + j] - low
                given[i * tile.width + j] *= <int>(product >= width)
    for i in range(n):
        given[i] = given[i] if x[i] == x[i] else 0.0
        x[i] = x[i] if given[i] > 0 else 0.0
    return True


cdef inline void _contract(
    const Job* job, Tile tile, const double* a, Py_ssize_t lda, double scale,
    const double* basis, Py_ssize_t n_columns, double* out, Py_ssize_t ldo,
) noexcept nogil:
    # out (lines x n_columns) += scale * a @ basis, with the tile `a` transposed if need be
    if job.by_column:
        gemm(c'N', c'T', n_columns, tile.width, tile.height, scale, basis, job.rank, a, lda,
             1.0, out, ldo)
    else:
        gemm(c'N', c'N', n_columns, tile.height, tile.width, scale, basis, job.rank, a, lda,
             1.0, out, ldo)


cdef inline bint _is_read_in_place(const Source* source) noexcept nogil:
    cdef const Table* table = &source.values
    return (table.column_step == 1 and table.n_features <= table.row_step < 1 << 24
            and not (table.single or _has_weights(source)))


cdef void _add_product(
    const Job* job, Tile tile, const double* basis, double* out, double* x,
) noexcept nogil:
    cdef const Source* source = &job.source
    cdef const Table* table = &source.values
    cdef Py_ssize_t i, n = tile.height * tile.width
    if _is_read_in_place(source):
        _contract(job, tile, <const double*>table.values + tile.row * table.row_step + tile.column,
                  table.row_step, table.inverse_scale[1], basis, job.rank, out, job.rank)
        return
    if _read(source, tile, x, x + TILE):
        for i in range(n):
            x[i] *= x[TILE + i]
    _contract(job, tile, x, tile.width, 1.0, basis, job.rank, out, job.rank)


cdef void _weigh_chunk(
    const Job* job, double* x, double* p, double* given, bint weighted, Py_ssize_t n,
) noexcept nogil:
    # Overwrites p with the terms of the first sum, `given` with those of the second, and x with
    # the losses.
    cdef double r[CHUNK]
    cdef double q[CHUNK]
    cdef double values[CHUNK]
    cdef double prediction
    cdef Py_ssize_t i
    weigh(&job.noise, x, p, &r[0], &q[0], &values[0] if job.losses else NULL, n)
    if weighted:
        for i in range(n):
            q[i] *= given[i]
        if job.losses:
            for i in range(n):
                values[i] *= given[i]
    if job.mode == RATIO:
        for i in range(n):
            prediction = p[i]
            p[i] = q[i] * x[i]
            given[i] = q[i] * prediction
    elif job.mode == GRADIENT:
        for i in range(n):
            p[i] = q[i] * r[i]
    elif job.mode != LOSS:
        _keep_curvature(job, x, p, &r[0], &q[0], given, weighted, n)
    if job.losses:
        for i in range(n):
            x[i] = values[i]


cdef inline void _keep_curvature(
    const Job* job, const double* x, double* p, const double* r, const double* q, double* given,
    bint weighted, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i
    if not weighted:
        fill(given, 1.0, n)
    if job.mode == NEWTON:
        sharpen(&job.noise, x, p, r, q, given, n)
    else:
        for i in range(n):
            given[i] = q[i]
    for i in range(n):
        p[i] = q[i] * r[i]


cdef void _add_grams(
    const Job* job, Tile tile, const double* q, const double* other, const double* basis,
    double* grams, double* pairs,
) noexcept nogil:
    # Row a of every line's triangle is one product of the weights with other[:, a] * basis[:, a:].
    cdef Py_ssize_t a, b, j, k = job.rank
    for a in range(k):
        for j in range(tile.height if job.by_column else tile.width):
            for b in range(k - a):
                pairs[j * k + b] = other[j * k + a] * basis[j * k + a + b]
        _contract(job, tile, q, tile.width, 1.0, pairs, k - a, grams + a * k + a, k * k)


cdef void _add_tile(
    const Job* job, Tile tile, Py_ssize_t line, Py_ssize_t across, Py_ssize_t slot, double* work,
) noexcept nogil:
    # `line` counts from the job's first; the sums of that line go to row `slot` of the outputs.
    cdef Py_ssize_t i, k = job.rank, n = tile.height * tile.width
    cdef double* x = work
    cdef double* p
    cdef double* q
    cdef const double* own = job.factor + line * k
    cdef const double* other = job.other + across * k
    cdef const double* basis = job.basis + across * k
    cdef bint weighted
    if job.mode == PRODUCT:
        _add_product(job, tile, basis, job.first + slot * k, work)
        return
    p, q = work + TILE, work + 2 * TILE
    weighted = _read(&job.source, tile, x, q)
    gemm(c'T', c'N', tile.width, tile.height, k, 1.0, own if job.by_column else other, k,
         other if job.by_column else own, k, 0.0, p, tile.width)
    for i in range(count_blocks(n, CHUNK)):
        _weigh_chunk(job, x + i * CHUNK, p + i * CHUNK, q + i * CHUNK, weighted,
                     min(<Py_ssize_t>CHUNK, n - i * CHUNK))
    if job.losses:
        for i in range(tile.height):
            if job.by_column:
                axpy(1.0, x + i * tile.width, job.losses + slot, tile.width)
            else:
                job.losses[slot + i] += total(x + i * tile.width, tile.width)
    if job.mode != LOSS:
        _contract(job, tile, p, tile.width, 1.0, basis, k, job.first + slot * k, k)
    if job.mode == RATIO:
        _contract(job, tile, q, tile.width, 1.0, basis, k, job.second + slot * k, k)
    elif job.mode >= GRAM:
        _add_grams(job, tile, q, other, basis, job.second + slot * k * k, work + 3 * TILE)


cdef void _run_task(const Job* job, Py_ssize_t task, double* work) noexcept nogil:
    # One block of lines, over one part of their length.
    cdef Py_ssize_t part = task % job.n_parts, line = task // job.n_parts * job.line_step
    cdef Py_ssize_t count = min(job.line_step, job.n_lines - line)
    cdef Py_ssize_t across = job.n_across * part // job.n_parts
    cdef Py_ssize_t stop = job.n_across * (part + 1) // job.n_parts
    cdef Py_ssize_t length, slot = part * job.n_lines + line
    cdef Tile tile
    if job.first:
        fill(job.first + slot * job.rank, 0.0, count * job.rank)
    if job.second:
        fill(job.second + slot * job.second_size, 0.0, count * job.second_size)
    while across < stop:
        length = min(job.across_step, stop - across)
        if job.by_column:
            tile = Tile(across, job.first_line + line, length, count)
        else:
            tile = Tile(job.first_line + line, across, count, length)
        _add_tile(job, tile, line, across, slot, work)
        across += length


cdef Source _open_source(matrix) except *:
    cdef Source source
    cdef const uint32_t[::1] row_keys, column_keys
    source.values = open_table(matrix.values)
    source.weighted, source.has_nan = matrix.weights is not None, matrix.has_nan
    source.row_keys = source.column_keys = NULL
    if source.weighted:
        source.weights = open_table(matrix.weights)
        if matrix.weights.matrix.shape != matrix.values.matrix.shape:
            raise ValueError("the weights differ in shape from the matrix")
    if matrix.fold is not None:
        row_keys, column_keys, source.low, source.width = matrix.fold
        if (row_keys.shape[0], column_keys.shape[0]) != matrix.values.matrix.shape:
            raise ValueError("the keys of the fold differ in shape from the matrix")
        source.row_keys, source.column_keys = &row_keys[0], &column_keys[0]
    return source


cdef inline Py_ssize_t _height(const Job* job, Py_ssize_t width) noexcept:
    # A narrow tile is taller, by whole multiples of HEIGHT and up to WIDTH rows. So is one that
    # needs no buffer, since BLAS then packs the factor less often.
    if job.mode == PRODUCT and _is_read_in_place(&job.source):
        width = min(width, <Py_ssize_t>(HEIGHT if job.by_column else 2 * HEIGHT))
    return HEIGHT * (WIDTH // min(max(width, <Py_ssize_t>HEIGHT), <Py_ssize_t>WIDTH))


cdef Py_ssize_t _plan(Job* job) noexcept:
    # Even blocks of lines; when they are few, their length is split too. Depends on the shape
    # alone, so the thread count cannot change a sum. Returns the number of tasks.
    cdef Py_ssize_t most = WIDTH if job.by_column else _height(job, job.n_across)
    cdef Py_ssize_t n_blocks = count_blocks(job.n_lines, most)
    if n_blocks > 1:
        n_blocks += n_blocks % 2
    job.line_step = count_blocks(job.n_lines, n_blocks)
    if job.line_step > 8:
        job.line_step = 8 * count_blocks(job.line_step, 8)
    n_blocks = count_blocks(job.n_lines, job.line_step)
    job.across_step = _height(job, job.line_step) if job.by_column else WIDTH
    job.n_parts = max(1, min(MIN_TASKS // n_blocks, job.n_across // (4 * job.across_step)))
    return n_blocks * job.n_parts


cdef Py_ssize_t _work_size(const Job* job) noexcept:
    # Tiles of x, of predictions and, if they are used, of weights; the pairs of a Gram matrix.
    cdef bint with_weights = job.mode >= RATIO or _has_weights(&job.source)
    if job.mode == PRODUCT and _is_read_in_place(&job.source):
        return 8
    return (2 + with_weights) * TILE + (job.mode >= GRAM) * WIDTH * job.rank + 8


cdef double* _start(array) except? NULL:
    cdef double[::1] flat
    if array is None:
        return NULL
    flat = array.reshape(-1)
    return &flat[0]


def accumulate(
    matrix, noise, str mode, Py_ssize_t first_line, const double[:, ::1] factor,
    const double[:, ::1] other, const double[:, ::1] basis, bint with_losses, int n_threads,
):
    """The two sums of `mode` and the loss, for the lines from `first_line` that `factor` holds.

    What is not asked for is None. The product reads only the shape of `factor`.
    """
    cdef Job job
    job.source, job.noise = _open_source(matrix), read_noise(noise)
    job.mode, job.by_column, job.first_line = MODES.index(mode), matrix.by_column, first_line
    job.n_lines, job.n_across, job.rank = factor.shape[0], other.shape[0], other.shape[1]
    if not (0 <= first_line < first_line + job.n_lines <= matrix.shape[0]
            and job.n_across == basis.shape[0] == matrix.shape[1]
            and job.rank == factor.shape[1] == basis.shape[1] > 0):
        raise ValueError("the factors differ in shape from the matrix")
    job.factor, job.other, job.basis = &factor[0, 0], &other[0, 0], &basis[0, 0]
    job.second_size = job.rank if job.mode == RATIO else job.rank * job.rank

    cdef Py_ssize_t n_tasks = _plan(&job), task, stop, done = 0
    shape = (job.n_parts, job.n_lines, job.rank)
    first = None if job.mode == LOSS else np.empty(shape)
    second = np.empty(shape + (job.rank,) * (job.mode != RATIO)) if job.mode >= RATIO else None
    losses = np.zeros(shape[:2]) if with_losses else None
    job.first, job.second, job.losses = _start(first), _start(second), _start(losses)

    cdef Py_ssize_t cost = job.line_step * (job.n_across // job.n_parts) * (job.rank + 20)
    n_threads = min(n_threads, n_tasks) if cost * n_tasks > SERIAL_WORK else 1
    cdef double[:, ::1] work = np.empty((n_threads, _work_size(&job)))
    cdef Py_ssize_t wave = n_threads * (1 + WAVE // cost // (job.rank if job.mode >= GRAM else 1))
    while done < n_tasks:
        stop = min(done + wave, n_tasks)
        for task in prange(done, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
            _run_task(&job, task, aligned(&work[threadid(), 0]))
        done = stop
        check_interrupt()
    return tuple([
        None if parts is None else parts[0] if job.n_parts == 1 else parts.sum(axis=0)
        for parts in (first, second, losses)
    ])
