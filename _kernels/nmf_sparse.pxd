from table cimport Table, row_start, stored_column


cdef inline Py_ssize_t first_stored(
    const Table* table, Py_ssize_t row, Py_ssize_t column,
) noexcept nogil:
    # The position of the first stored entry of `row` at or after `column`; indices are sorted.
    cdef Py_ssize_t low = row_start(table, row), high = row_start(table, row + 1), middle
    if column == 0:
        return low
    while low < high:
        middle = (low + high) // 2
        if stored_column(table, middle) <= column:
            low = middle + 1
        else:
            high = middle
    return low
