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
from vec cimport axpy, count_blocks, dot, fill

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
    double* second_half  # scratch for a residual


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
    if largest < 1e-295:
        return 0
    square = 0
    for i in range(n):
        square += (x[i] / largest) * (x[i] / largest)
    return largest * sqrt(square)


cdef inline double remove_mean(
    double* x, const double* root_weights, Py_ssize_t n, bint center, double* mean,
) noexcept nogil:
    # Centre a weighted column, if asked to. Returns its length.
    mean[0] = dot(x, root_weights, n) if center else 0
    if center:
        axpy(-mean[0], root_weights, x, n)
    return safe_norm(x, n)


cdef inline double standardise(
    double* x, const double* root_weights, Py_ssize_t n, bint center, double* mean,
) noexcept nogil:
    # As `remove_mean`, and then scale the column to unit length.
    cdef double norm = remove_mean(x, root_weights, n, center, mean)
    cdef double inverse = 1 / norm if norm > 0 else 0
    cdef Py_ssize_t i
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
    if stop - k == columns.length:
        return even + dot(columns.values + k, residual, columns.length)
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
    if columns.starts[j + 1] - columns.starts[j] == columns.length:
        axpy(-step, columns.values + columns.starts[j], residual, columns.length)
    else:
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


cdef inline void _move_sparse(
    const Columns* columns, const Py_ssize_t* which, const double* steps, Py_ssize_t count,
    double* residual,
) noexcept nogil:
    # Many columns are added up in two halves, with one thread as with several.
    cdef Py_ssize_t i, half
    if count * columns.cost < THREAD_WORK + 4 * columns.length:
        for i in range(count):
            move(columns, which[i], steps[i], residual)
        return
    for half in prange(2, num_threads=columns.n_threads, schedule="static"):
        if half:
            fill(columns.second_half, 0, columns.length + 1)
        for i in range(half * count // 2, (half + 1) * count // 2):
            move(columns, which[i], steps[i], columns.second_half if half else residual)
    axpy(1.0, columns.second_half, residual, columns.length + 1)


cdef inline void move_many(
    const Columns* columns, const Py_ssize_t* which, const double* steps, Py_ssize_t count,
    double* residual,
) noexcept nogil:
    cdef Py_ssize_t n = columns.length
    cdef Py_ssize_t height = 16 * (n // (16 * columns.n_threads) + 1)
    cdef Py_ssize_t i
    if columns.form == SPARSE:
        _move_sparse(columns, which, steps, count, residual)
    elif worth_threads(columns, count):
        for i in prange(columns.n_threads, num_threads=columns.n_threads, schedule="static"):
            _move_rows(columns, which, steps, count, min(i * height, n),
                       min((i + 1) * height, n), residual)
    else:
        _move_rows(columns, which, steps, count, 0, n, residual)


cdef inline void _cross_tile(
    const double** left, const double** right, Py_ssize_t n, double* out,
) noexcept nogil:
    # out[3 * i + k] = left[i]' right[k], 4 by 3: twelve products from seven loads.
    cdef double lanes[12][4]
    cdef Py_ssize_t block, i, k, lane
    for i in range(12):
        for lane in range(4):
            lanes[i][lane] = 0
    for block in range(n // 4):
        for i in range(4):
            for k in range(3):
                for lane in range(4):
                    lanes[3 * i + k][lane] += left[i][4 * block + lane] * right[k][4 * block + lane]
    for i in range(12):
        out[i] = (lanes[i][0] + lanes[i][2]) + (lanes[i][1] + lanes[i][3])
        for k in range(n - n % 4, n):
            out[i] += left[i // 3][k] * right[i % 3][k]


cdef inline void _cross_rows(
    const Columns* columns, const Py_ssize_t* which, Py_ssize_t count,
    const Py_ssize_t* others, Py_ssize_t n_others, double* out, Py_ssize_t stride,
) noexcept nogil:
    # For the first four of `which`. A tile that overhangs repeats the last column.
    cdef const double* left[4]
    cdef const double* right[3]
    cdef double tile[12]
    cdef Py_ssize_t block, i, k
    for i in range(4):
        left[i] = columns.vectors[which[min(i, count - 1)]]
    for block in range(count_blocks(n_others, 3)):
        for k in range(3):
            right[k] = columns.vectors[others[min(3 * block + k, n_others - 1)]]
        _cross_tile(left, right, columns.length, tile)
        for i in range(min(count, 4)):
            for k in range(min(n_others - 3 * block, 3)):
                out[i + (3 * block + k) * stride] = tile[3 * i + k]


cdef inline void cross(
    const Columns* columns, const Py_ssize_t* which, Py_ssize_t count,
    const Py_ssize_t* others, Py_ssize_t n_others, double* out, Py_ssize_t stride, double* zeros,
) noexcept nogil:
    # out[i + k * stride] = x_which[i]' x_others[k]. `zeros` is a residual of zeros, and stays one.
    cdef Py_ssize_t i, k
    cdef int n_threads = columns.n_threads if worth_threads(columns, count * n_others) else 1
    if columns.form == SPARSE:
        for k in range(n_others):
            move(columns, others[k], -1, zeros)
            correlate_many(columns, which, count, zeros, out + k * stride)
            move(columns, others[k], 1, zeros)
    elif columns.form == GRAM or n_others == 1:
        for k in range(n_others):
            correlate_many(columns, which, count, columns.vectors[others[k]], out + k * stride)
    else:
        for i in prange(count_blocks(count, 4), num_threads=n_threads, schedule="static"):
            _cross_rows(columns, which + 4 * i, count - 4 * i, others, n_others, out + 4 * i,
                        stride)
