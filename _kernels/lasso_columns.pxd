# The columns of a lasso problem in three forms, behind two operations: read the gradient
# x_j'r, and move the residual r = y - X b. Columns are centred, weighted and of unit length.
#
#   GRAM    column j of X'X. The "residual" is the gradient X'r itself.
#   DENSE   copied from the data when first needed. An int16 sketch of X serves for screening.
#   SPARSE  stored uncentred. The residual leaves the means out too, and one extra entry
#           after its last holds the sum of mean_j * b_j, which corrects each gradient.

from cython.parallel cimport prange
from libc.math cimport fabs, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t

from table cimport TILE_ROWS, TILE_STRIDE, Table, load_tile
from vec cimport axpy, dot

cdef enum:
    GRAM, DENSE, SPARSE

cdef enum:
    SKETCH_UNIT = 32000  # the product of two unit vectors then fits 32 bits, rounding included
    THREAD_WORK = 40000  # multiply-adds that repay a parallel region
    SPARSE_COST = 4  # of a stored entry, in dense multiply-adds


cdef struct Columns:
    int form, n_threads
    Py_ssize_t length, count
    double cost  # of one operation on a typical column, in dense multiply-adds
    const double** vectors  # GRAM and DENSE; NULL for a column not yet loaded
    # DENSE
    Table table
    const double* root_weights  # of unit length
    bint center
    const int16_t* sketch
    # SPARSE
    const double* values
    const int32_t* rows
    const int64_t* starts
    const double* means


cdef inline void read_columns(
    const Table* table, const double* root_weights, Py_ssize_t first, Py_ssize_t count,
    double* tile, double* out,
) noexcept nogil:
    # Weighted columns of X, one after another. `tile` holds count * TILE_STRIDE numbers.
    cdef Py_ssize_t n = table.n_rows, start = 0
    cdef Py_ssize_t i, j, height
    while start < n:
        height = min(<Py_ssize_t>TILE_ROWS, n - start)
        load_tile(table, NULL, start, height, 1 + first, 1 + first + count, tile)
        for j in range(count):
            for i in range(height):
                out[j * n + start + i] = tile[j * TILE_STRIDE + i] * root_weights[start + i]
        start += height


cdef inline double safe_norm(const double* x, Py_ssize_t n) noexcept nogil:
    cdef double square = dot(x, x, n), largest = 0
    cdef Py_ssize_t i
    if not (square < 1e-280 or square > 1e280):
        return sqrt(square)
    for i in range(n):
        largest = max(largest, fabs(x[i]))
    if largest < 1e-300:
        return 0
    square = 0
    for i in range(n):
        square += (x[i] / largest) * (x[i] / largest)
    return largest * sqrt(square)


cdef inline double standardise(
    double* x, const double* root_weights, Py_ssize_t n, bint center, double* mean,
) noexcept nogil:
    # Centre a weighted column and scale it to unit length. Returns the length that it had.
    cdef double norm, inverse
    cdef Py_ssize_t i
    mean[0] = dot(x, root_weights, n) if center else 0
    if center:
        axpy(-mean[0], root_weights, x, n)
    norm = safe_norm(x, n)
    inverse = 1 / norm if norm > 0 else 0
    for i in range(n):
        x[i] *= inverse
    return norm


cdef inline void quantise(
    const double* x, double factor, int16_t* out, Py_ssize_t n,
) noexcept nogil:
    # factor * x must have unit length at most. The offset makes truncation round to nearest.
    cdef Py_ssize_t i
    factor *= SKETCH_UNIT
    for i in range(n):
        out[i] = <int16_t>(<int32_t>(x[i] * factor + 32768.5) - 32768)


cdef inline double sketch_product(const int16_t* x, const int16_t* y, Py_ssize_t n) noexcept nogil:
    cdef int32_t total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += <int32_t>x[i] * <int32_t>y[i]
    return total * (1.0 / SKETCH_UNIT / SKETCH_UNIT)


cdef inline double sketch_error(Py_ssize_t n) noexcept nogil:
    # Rounding moves each of the two unit vectors by at most sqrt(n) / 2 steps.
    cdef double moved = 0.5 * sqrt(<double>n) / SKETCH_UNIT
    return moved * (2 + moved)


cdef inline void load_column(Columns* columns, Py_ssize_t j, double* out) noexcept nogil:
    cdef double tile[TILE_STRIDE]
    cdef double mean
    read_columns(&columns.table, columns.root_weights, j, 1, tile, out)
    standardise(out, columns.root_weights, columns.length, columns.center, &mean)
    columns.vectors[j] = out


cdef inline double correlate(
    const Columns* columns, Py_ssize_t j, const double* residual,
) noexcept nogil:
    cdef double even, odd = 0
    cdef int64_t k, stop
    if columns.form == GRAM:
        return residual[j]
    if columns.form == DENSE:
        return dot(columns.vectors[j], residual, columns.length)
    even = columns.means[j] * residual[columns.length]
    k, stop = columns.starts[j], columns.starts[j + 1]
    while k + 1 < stop:
        even += columns.values[k] * residual[columns.rows[k]]
        odd += columns.values[k + 1] * residual[columns.rows[k + 1]]
        k += 2
    if k < stop:
        even += columns.values[k] * residual[columns.rows[k]]
    return even + odd


cdef inline void move(
    const Columns* columns, Py_ssize_t j, double step, double* residual,
) noexcept nogil:
    # The residual after b_j += step
    cdef int64_t k
    if columns.form != SPARSE:
        axpy(-step, columns.vectors[j], residual, columns.length)
        return
    for k in range(columns.starts[j], columns.starts[j + 1]):
        residual[columns.rows[k]] -= step * columns.values[k]
    residual[columns.length] += step * columns.means[j]


cdef inline bint worth_threads(const Columns* columns, Py_ssize_t count) noexcept nogil:
    return columns.n_threads > 1 and count * columns.cost > THREAD_WORK


cdef inline void correlate_many(
    const Columns* columns, const Py_ssize_t* which, Py_ssize_t count, const double* residual,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    if columns.form != GRAM and worth_threads(columns, count):
        for i in prange(count, num_threads=columns.n_threads, schedule="static"):
            out[i] = correlate(columns, which[i], residual)
    else:
        for i in range(count):
            out[i] = correlate(columns, which[i], residual)


cdef inline void _move_rows(
    const Columns* columns, const Py_ssize_t* which, const double* steps, Py_ssize_t count,
    Py_ssize_t start, Py_ssize_t stop, double* residual,
) noexcept nogil:
    # Four columns at a time, so that the residual is written a quarter as often.
    cdef const double* x[4]
    cdef double a[4]
    cdef Py_ssize_t i, k, block
    for block in range(count // 4):
        for k in range(4):
            x[k], a[k] = columns.vectors[which[4 * block + k]], steps[4 * block + k]
        for i in range(start, stop):
            residual[i] = (
                residual[i] - a[0] * x[0][i] - a[1] * x[1][i] - a[2] * x[2][i] - a[3] * x[3][i]
            )
    for k in range(count - count % 4, count):
        axpy(-steps[k], columns.vectors[which[k]] + start, residual + start, stop - start)


cdef inline void move_many(
    const Columns* columns, const Py_ssize_t* which, const double* steps, Py_ssize_t count,
    double* residual,
) noexcept nogil:
    cdef Py_ssize_t n = columns.length
    cdef Py_ssize_t height = 16 * (n // (16 * columns.n_threads) + 1)
    cdef Py_ssize_t i
    if columns.form == SPARSE:
        for i in range(count):
            move(columns, which[i], steps[i], residual)
    elif worth_threads(columns, count):
        for i in prange(columns.n_threads, num_threads=columns.n_threads, schedule="static"):
            _move_rows(columns, which, steps, count, min(i * height, n),
                       min((i + 1) * height, n), residual)
    else:
        _move_rows(columns, which, steps, count, 0, n, residual)


cdef inline void _cross_row(
    const Columns* columns, Py_ssize_t j, const Py_ssize_t* others, Py_ssize_t n_others,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n_others):
        out[k * stride] = correlate(columns, j, columns.vectors[others[k]])


cdef inline void cross(
    const Columns* columns, const Py_ssize_t* which, Py_ssize_t count,
    const Py_ssize_t* others, Py_ssize_t n_others, double* out, Py_ssize_t stride, double* zeros,
) noexcept nogil:
    # out[i + k * stride] = x_which[i]' x_others[k]. `zeros` is a residual of zeros, and stays one.
    cdef Py_ssize_t i, k
    if columns.form == SPARSE:
        for k in range(n_others):
            move(columns, others[k], -1, zeros)
            correlate_many(columns, which, count, zeros, out + k * stride)
            move(columns, others[k], 1, zeros)
    elif columns.form == DENSE and worth_threads(columns, count * n_others):
        for i in prange(count, num_threads=columns.n_threads, schedule="static"):
            _cross_row(columns, which[i], others, n_others, out + i, stride)
    else:
        for i in range(count):
            _cross_row(columns, which[i], others, n_others, out + i, stride)
