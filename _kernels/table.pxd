# The table [1, X, y], read a tile at a time. Whatever the layout, dtype or sparsity of X, a tile is
# column-major float64 holding (value - origin) * inverse_scale, so each row kernel is written once.

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from blas cimport syrk
from vec cimport fill

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    TILE_ROWS = 256
    TILE_STRIDE = 264  # not a power of two, so that columns fall in different cache sets


cdef struct Table:
    Py_ssize_t n_rows, n_features, n_targets
    Py_ssize_t width  # 1 + n_features + n_targets
    const void* values
    bint single  # values are float32
    Py_ssize_t row_step, column_step  # dense X, in elements
    const void* indices  # CSR X; NULL when dense
    const void* indptr
    bint wide_indices
    const double* targets  # C-ordered
    const double* origin  # these two are indexed by table column, the ones first
    const double* inverse_scale


cdef inline const void* _address(object array) except? NULL:
    cdef const float[::1] singles
    cdef const double[::1] doubles
    cdef const int32_t[::1] narrow
    cdef const int64_t[::1] wide
    if array.size == 0:
        return NULL
    if array.dtype.kind == "f" and array.itemsize == 4:
        singles = array
        return &singles[0]
    if array.dtype.kind == "f":
        doubles = array
        return &doubles[0]
    if array.itemsize == 4:
        narrow = array
        return &narrow[0]
    wide = array
    return &wide[0]


cdef inline Table open_table(object view) except *:
    # From a TableView of steadfit._data.design, which must outlive the result.
    cdef Table table
    cdef const float[:, :] singles
    cdef const double[:, :] doubles
    cdef const double[:, ::1] targets = view.targets
    cdef const double[::1] origin = view.origin, inverse_scale = view.inverse_scale
    matrix = view.matrix
    table.n_rows, table.n_features = matrix.shape
    table.n_targets = targets.shape[1]
    table.width = 1 + table.n_features + table.n_targets
    if (targets.shape[0] != table.n_rows or origin.shape[0] != table.width
            or inverse_scale.shape[0] != table.width):
        raise ValueError("the parts of the table differ in shape")
    table.targets = &targets[0, 0] if table.n_targets else NULL
    table.origin = &origin[0]
    table.inverse_scale = &inverse_scale[0]
    table.single = matrix.dtype.itemsize == 4
    table.indices = table.indptr = NULL
    table.wide_indices = table.row_step = table.column_step = 0
    if hasattr(matrix, "indptr"):
        table.values = _address(matrix.data)
        table.indices = _address(matrix.indices)
        table.indptr = _address(matrix.indptr)
        table.wide_indices = matrix.indptr.itemsize == 8
    elif table.single:
        singles = matrix
        table.values = &singles[0, 0]
        table.row_step, table.column_step = singles.strides[0] // 4, singles.strides[1] // 4
    else:
        doubles = matrix
        table.values = &doubles[0, 0]
        table.row_step, table.column_step = doubles.strides[0] // 8, doubles.strides[1] // 8
    return table


cdef inline Py_ssize_t _index(const Table* table, const void* array, Py_ssize_t k) noexcept nogil:
    return (<const int64_t*>array)[k] if table.wide_indices else (<const int32_t*>array)[k]


cdef inline Py_ssize_t row_start(const Table* table, Py_ssize_t row) noexcept nogil:
    return _index(table, table.indptr, row)


cdef inline Py_ssize_t stored_column(const Table* table, Py_ssize_t k) noexcept nogil:
    # The table column of the k-th stored entry of a sparse X.
    return 1 + _index(table, table.indices, k)


cdef inline double stored_value(const Table* table, Py_ssize_t k) noexcept nogil:
    return (<const float*>table.values)[k] if table.single else (<const double*>table.values)[k]


cdef inline void _load_dense(
    const floating* x, Py_ssize_t row_step, Py_ssize_t column_step,
    const Py_ssize_t* rows, Py_ssize_t start, Py_ssize_t count, Py_ssize_t n_columns,
    const double* origin, const double* inverse_scale, double* tile,
) noexcept nogil:
    cdef const floating* source[8]
    cdef const floating* column
    cdef double values[8]
    cdef double shift, factor
    cdef Py_ssize_t i, j, k, done = 0
    if column_step * column_step < row_step * row_step:
        # Rows are the runs in memory: transpose eight at a time, a cache line to a column.
        while done + 8 <= count:
            for k in range(8):
                source[k] = x + (rows[done + k] if rows else start + done + k) * row_step
            for j in range(n_columns):
                shift, factor = origin[j], inverse_scale[j]
                for k in range(8):
                    values[k] = source[k][j * column_step]
                for k in range(8):
                    tile[j * TILE_STRIDE + done + k] = (values[k] - shift) * factor
            done += 8
    for j in range(n_columns):
        column, shift, factor = x + j * column_step, origin[j], inverse_scale[j]
        if rows:
            for i in range(done, count):
                tile[j * TILE_STRIDE + i] = (column[rows[i] * row_step] - shift) * factor
        elif row_step == 1:
            for i in range(done, count):
                tile[j * TILE_STRIDE + i] = (column[start + i] - shift) * factor
        else:
            for i in range(done, count):
                tile[j * TILE_STRIDE + i] = (column[(start + i) * row_step] - shift) * factor


cdef inline void _load_sparse(
    const Table* table, const Py_ssize_t* rows, Py_ssize_t start, Py_ssize_t count,
    Py_ssize_t first, Py_ssize_t stop, double* tile,
) noexcept nogil:
    cdef Py_ssize_t i, j, k, row
    for j in range(first, stop):
        fill(tile + (j - first) * TILE_STRIDE, -table.origin[j] * table.inverse_scale[j], count)
    for i in range(count):
        row = rows[i] if rows else start + i
        for k in range(row_start(table, row), row_start(table, row + 1)):
            j = stored_column(table, k)
            if first <= j < stop:
                tile[(j - first) * TILE_STRIDE + i] = (
                    (stored_value(table, k) - table.origin[j]) * table.inverse_scale[j]
                )


cdef inline void load_tile(
    const Table* table, const Py_ssize_t* rows, Py_ssize_t start, Py_ssize_t count,
    Py_ssize_t first, Py_ssize_t stop, double* tile,
) noexcept nogil:
    # Table columns [first, stop) of `count` <= TILE_ROWS rows: rows[0:count], or those from `start`
    # on when `rows` is NULL. Column j lands at tile + (j - first) * TILE_STRIDE.
    cdef Py_ssize_t first_target = 1 + table.n_features
    cdef Py_ssize_t low = max(first, 1), high = min(stop, first_target)
    cdef Py_ssize_t skipped = (low - 1) * table.column_step
    cdef double* out = tile + (low - first) * TILE_STRIDE
    if first == 0:
        fill(tile, 1.0, count)
    if low < high:
        if table.indptr:
            _load_sparse(table, rows, start, count, low, high, out)
        elif table.single:
            _load_dense(<const float*>table.values + skipped, table.row_step, table.column_step,
                        rows, start, count, high - low,
                        table.origin + low, table.inverse_scale + low, out)
        else:
            _load_dense(<const double*>table.values + skipped, table.row_step, table.column_step,
                        rows, start, count, high - low,
                        table.origin + low, table.inverse_scale + low, out)
    low = max(first, first_target)
    if low < stop:
        _load_dense(table.targets + (low - first_target), table.n_targets, 1,
                    rows, start, count, stop - low, table.origin + low,
                    table.inverse_scale + low, tile + (low - first) * TILE_STRIDE)


cdef inline void scale_rows(
    double* tile, const double* factors, Py_ssize_t count, Py_ssize_t n_columns,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(n_columns):
        for i in range(count):
            tile[j * TILE_STRIDE + i] *= factors[i]


cdef inline void load_weighted_tile(
    const Table* table, const Py_ssize_t* rows, Py_ssize_t start, Py_ssize_t count,
    Py_ssize_t stop, const double* weights, double* tile,
) noexcept nogil:
    # Columns [0, stop) of rows[start:start + count], each row times the root of its weight.
    # `rows` may be NULL for the rows in order, and `weights` for equal weights.
    cdef double roots[TILE_ROWS]
    cdef Py_ssize_t i
    load_tile(table, rows + start if rows else rows, start, count, 0, stop, tile)
    if weights:
        for i in range(count):
            roots[i] = sqrt(weights[rows[start + i] if rows else start + i])
        scale_rows(tile, roots, count, stop)


cdef inline void add_gram(
    const double* tile, Py_ssize_t count, Py_ssize_t n_columns, double* gram, Py_ssize_t ld,
) noexcept nogil:
    # gram += tile.T @ tile, in the upper triangle of a column-major matrix
    syrk(c'U', c'T', n_columns, count, 1.0, tile, TILE_STRIDE, 1.0, gram, ld)


cdef inline Py_ssize_t stripe_start(
    Py_ssize_t n_rows, Py_ssize_t stripe, Py_ssize_t n_stripes,
) noexcept nogil:
    # Sums run over stripes of rows, whose number depends on the shape alone, and are added in
    # stripe order. So the thread count cannot change a result.
    return n_rows * stripe // n_stripes
