# A Cholesky factor L (H = L L') that follows a changing set of variables in O(size^2) a change.
# L is lower triangular and column-major, so that every loop runs down a column.

from libc.math cimport sqrt
from libc.string cimport memcpy, memmove

from blas cimport trsm
from vec cimport axpy, dot


cdef struct Factor:
    double* values
    Py_ssize_t size, capacity
    Py_ssize_t* members  # the variable in each row


cdef inline void relocate(Factor* factor, double* values, Py_ssize_t capacity) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(factor.size):
        memcpy(values + j * (capacity + 1), factor.values + j * (factor.capacity + 1),
               (factor.size - j) * sizeof(double))
    factor.values, factor.capacity = values, capacity


cdef inline void solve_lower(const Factor* factor, double* x) noexcept nogil:
    # x = inv(L) x
    cdef const double* column
    cdef Py_ssize_t j
    for j in range(factor.size):
        column = factor.values + j * (factor.capacity + 1)
        x[j] /= column[0]
        axpy(-x[j], column + 1, x + j + 1, factor.size - j - 1)


cdef inline void solve_lower_many(
    const Factor* factor, double* x, Py_ssize_t stride, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k
    if count > 2 and factor.size > 32:
        trsm(c'L', c'L', c'N', c'N', factor.size, count, factor.values, factor.capacity, x, stride)
    else:
        for k in range(count):
            solve_lower(factor, x + k * stride)


cdef inline void solve_upper(const Factor* factor, double* x) noexcept nogil:
    # x = inv(L') x
    cdef const double* column
    cdef Py_ssize_t j
    for j in range(factor.size - 1, -1, -1):
        column = factor.values + j * (factor.capacity + 1)
        x[j] = (x[j] - dot(column + 1, x + j + 1, factor.size - j - 1)) / column[0]


cdef inline void append_row(Factor* factor, Py_ssize_t member, const double* row) noexcept nogil:
    # `row` has size + 1 entries, the diagonal one last.
    cdef Py_ssize_t j
    for j in range(factor.size + 1):
        factor.values[j * factor.capacity + factor.size] = row[j]
    factor.members[factor.size] = member
    factor.size += 1


cdef inline void delete_row(Factor* factor, Py_ssize_t row, double* solved) noexcept nogil:
    # Without the row, L has one diagonal too many, which Givens rotations of its columns remove.
    # `solved` = inv(L) b turns with them, and so stays the solution for b without that entry.
    cdef Py_ssize_t below = factor.size - row - 1
    cdef Py_ssize_t i, j
    cdef double* left
    cdef double* right
    cdef double length, cosine, sine, a, b
    for j in range(row + 1):
        left = factor.values + j * factor.capacity + row
        memmove(left, left + 1, below * sizeof(double))
    memmove(factor.members + row, factor.members + row + 1, below * sizeof(Py_ssize_t))
    factor.size -= 1
    for j in range(row, factor.size):
        left = factor.values + j * (factor.capacity + 1)
        right = left + factor.capacity
        length = sqrt(left[0] * left[0] + right[1] * right[1])
        cosine, sine = left[0] / length, right[1] / length
        left[0] = length
        for i in range(1, factor.size - j):
            a, b = left[i], right[i + 1]
            left[i], right[i] = cosine * a + sine * b, cosine * b - sine * a
        a, b = solved[j], solved[j + 1]
        solved[j], solved[j + 1] = cosine * a + sine * b, cosine * b - sine * a
