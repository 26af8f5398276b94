# A quadratic form over the undecided columns of a search node, and its Schur complements.
#
# The search keeps two. In the primal one the matrix is X'X and the vector X'y, given the columns
# already in; eliminating column j puts it in, and lowers the RSS by vector[j]² / diagonal[j].
# In the dual one they are inv(X'X) and the coefficients of the fit on all columns not yet out;
# eliminating j leaves it out, and raises the RSS by the same expression.
#
# A form is one buffer of rows, `stride` apart: the three vectors below, then the strict lower
# triangle. Loops run over whole blocks of BLOCK entries; what lies past the end is never used.

cdef enum:
    BLOCK = 4
    DIAGONAL = 0
    VECTOR = 1
    FLOOR = 2   # a diagonal entry below this has lost too many digits to cancellation
    MATRIX = 3


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + BLOCK - 1) & -BLOCK


cdef inline void swap(double* a, double* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef inline void move_last(
    double* form, Py_ssize_t stride, Py_ssize_t j, Py_ssize_t last,
) noexcept nogil:
    # Exchange columns j and `last`.
    cdef double* matrix = form + MATRIX * stride
    cdef double* bottom = matrix + last * stride
    cdef Py_ssize_t i
    for i in range(MATRIX):
        swap(form + i * stride + j, form + i * stride + last)
    for i in range(j):
        swap(matrix + j * stride + i, bottom + i)
    for i in range(j + 1, last):
        swap(matrix + i * stride + j, bottom + i)


cdef inline double pivot_change(const double* form, Py_ssize_t stride, Py_ssize_t j) noexcept nogil:
    return form[VECTOR * stride + j] * form[VECTOR * stride + j] / form[j]


cdef inline void pivot_changes(
    const double* form, Py_ssize_t stride, Py_ssize_t n, double* out,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(padded(n)):
        out[j] = pivot_change(form, stride, j)


cdef inline bint eliminate_vectors(
    const double* form, Py_ssize_t stride, Py_ssize_t n, double* out,
) noexcept nogil:
    # Eliminate column n from the vectors of the n columns before it; `out` may be `form`.
    # Returns whether they are still accurate.
    cdef const double* pivot = form + (MATRIX + n) * stride
    cdef double inverse = 1 / form[n]
    cdef double step = form[VECTOR * stride + n] * inverse
    cdef Py_ssize_t j, worn = 0
    for j in range(padded(n)):
        out[j] = form[j] - inverse * pivot[j] * pivot[j]
    for j in range(padded(n)):
        out[VECTOR * stride + j] = form[VECTOR * stride + j] - step * pivot[j]
    for j in range(n):
        out[FLOOR * stride + j] = form[FLOOR * stride + j]
        worn += out[j] < form[FLOOR * stride + j]
    return worn == 0


cdef inline void eliminate_matrix(
    const double* form, Py_ssize_t stride, Py_ssize_t n, double inverse, double* out,
) noexcept nogil:
    # The same for the matrix, given 1 / diagonal[n]. Row n itself is overwritten last.
    cdef const double* pivot = form + (MATRIX + n) * stride
    cdef const double* source
    cdef double* target
    cdef double factor[BLOCK]
    cdef double across[BLOCK]
    cdef double entries[BLOCK]
    cdef Py_ssize_t down, along, top, left, i, k
    for down in range(padded(n) // BLOCK):
        top = down * BLOCK
        for i in range(BLOCK):
            factor[i] = inverse * pivot[top + i]
        for along in range(down + 1):
            left = along * BLOCK
            source = form + (MATRIX + top) * stride + left
            target = out + (MATRIX + top) * stride + left
            for k in range(BLOCK):
                across[k] = pivot[left + k]
            for i in range(BLOCK):
                for k in range(BLOCK):
                    entries[k] = source[i * stride + k] - factor[i] * across[k]
                for k in range(BLOCK):
                    target[i * stride + k] = entries[k]


cdef inline double pair_margin(
    double entry, double reach_i, double reach_j, double spare_i, double spare_j,
) noexcept nogil:
    # Two columns lower the RSS by less than s exactly when their 2 x 2 block of
    # matrix - vector vector' / s is positive definite. This is its determinant, with
    # reach = vector / sqrt(s) and spare = max(diagonal - reach², 0).
    cdef double off_diagonal = entry - reach_i * reach_j
    return spare_i * spare_j - off_diagonal * off_diagonal


cdef inline bint block_has_pair(
    const double* rows, Py_ssize_t stride, const double* reach, const double* spare, Py_ssize_t top,
) noexcept nogil:
    # Whether one of the BLOCK columns from `top` on and some earlier one have no positive margin.
    cdef Py_ssize_t i, j, found = 0
    for j in range(top):
        for i in range(BLOCK):
            found += pair_margin(
                rows[i * stride + j], reach[top + i], reach[j], spare[top + i], spare[j]
            ) <= 0
    for i in range(1, BLOCK):
        for j in range(i):
            found += pair_margin(
                rows[i * stride + top + j], reach[top + i], reach[top + j],
                spare[top + i], spare[top + j],
            ) <= 0
    return found != 0
