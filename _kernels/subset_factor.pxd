# Orthogonal arithmetic on columns of the triangular factor: the RSS of one subset, and the two
# forms of a node. Every RSS that the search reports comes from here.

from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, sqrt
from libc.string cimport memcpy

from blas cimport syrk, trsm
from subset_form cimport FLOOR, MATRIX, VECTOR, padded
from vec cimport axpy, dot, fill


cdef struct Factor:
    const double* columns  # [column, row], each of unit norm or zero; y comes last
    Py_ssize_t n_columns   # without y
    Py_ssize_t n_rows
    double tolerance       # a column this close to the span of others depends on them
    Py_ssize_t dual_size   # with more columns than this not yet out, a dual form does not pay


cdef struct Panel:
    # Some columns of the factor, then y, on their way to triangular form.
    double* columns
    Py_ssize_t n_columns   # with y
    Py_ssize_t n_rows
    Py_ssize_t rank        # rows used up so far


cdef inline void append_columns(
    Panel* panel, const Factor* factor, const int* chosen, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t rows = factor.n_rows, j
    for j in range(n):
        memcpy(
            panel.columns + (panel.n_columns + j) * rows, factor.columns + chosen[j] * rows,
            rows * sizeof(double),
        )
    panel.n_columns += n


cdef inline Panel project_out(
    const Factor* factor, const int* inside, Py_ssize_t n_inside, const int* free,
    Py_ssize_t n_free, double* scratch,
) noexcept nogil:
    # The panel [free, y], whose rows from `rank` on are its residuals on the columns inside.
    cdef Panel panel = Panel(scratch, 0, factor.n_rows, 0)
    cdef int target = <int> factor.n_columns
    cdef Py_ssize_t j
    append_columns(&panel, factor, inside, n_inside)
    append_columns(&panel, factor, free, n_free)
    append_columns(&panel, factor, &target, 1)
    for j in range(n_inside):
        reflect(&panel, j, factor.tolerance)
    panel.columns += n_inside * panel.n_rows
    panel.n_columns -= n_inside
    return panel


cdef inline double* residual(const Panel* panel, Py_ssize_t j) noexcept nogil:
    return panel.columns + j * panel.n_rows + panel.rank


cdef inline double residual_square(const Panel* panel, Py_ssize_t j) noexcept nogil:
    return dot(residual(panel, j), residual(panel, j), panel.n_rows - panel.rank)


cdef inline bint reflect(Panel* panel, Py_ssize_t j, double tolerance) noexcept nogil:
    # One Householder step, unless column j depends on the earlier ones.
    cdef double* v = residual(panel, j)
    cdef double* other
    cdef Py_ssize_t height = panel.n_rows - panel.rank, k
    cdef double norm = sqrt(residual_square(panel, j)), scale
    if norm <= tolerance:
        return False
    while v[height - 1] == 0:
        height -= 1
    if height > 1:
        norm = copysign(norm, v[0])
        v[0] += norm
        scale = -1 / (norm * v[0])
        for k in range(j + 1, panel.n_columns):
            other = residual(panel, k)
            axpy(scale * dot(v, other, height), v, other, height)
        v[0] = -norm
    panel.rank += 1
    return True


cdef inline double subset_rss(
    const Factor* factor, const int* chosen, Py_ssize_t size, double* scratch,
) noexcept nogil:
    cdef Panel panel = project_out(factor, chosen, size, NULL, 0, scratch)
    return residual_square(&panel, 0)


cdef inline double rounding_margin(Py_ssize_t n) noexcept nogil:
    # Elimination is exact for a matrix perturbed by a few roundings of its diagonal. Moving the
    # diagonal by more than that, to the safe side, makes every RSS from a form a lower bound,
    # whatever the conditioning.
    return 4 * (n + 8) * DBL_EPSILON


cdef inline double worn_fraction() noexcept nogil:
    # Once a diagonal entry has shrunk by this factor the margin shows, and the form is rebuilt.
    return 1e-9


cdef inline void fill_form(
    double* form, Py_ssize_t stride, Py_ssize_t n, const double* vectors, Py_ssize_t length,
    Py_ssize_t spacing, const double* target, double margin,
) noexcept nogil:
    # The inner products of n vectors with each other and with `target`.
    cdef double* matrix = form + MATRIX * stride
    cdef Py_ssize_t j
    fill(form, 0, MATRIX * stride)
    for j in range(padded(n)):
        fill(matrix + j * stride, 0, padded(j + 1))
    if length > 0:
        syrk(c'U', c'T', n, length, 1.0, vectors, spacing, 0.0, matrix, stride)
    for j in range(n):
        # A vector of zeros acts as a unit vector orthogonal to everything else.
        form[j] = matrix[j * stride + j] * (1 + margin) or 1
        form[VECTOR * stride + j] = dot(vectors + j * spacing, target, length)
        form[FLOOR * stride + j] = worn_fraction() * form[j]


cdef inline double build_primal(
    Panel* panel, double tolerance, double* form, Py_ssize_t stride,
) noexcept nogil:
    # Returns a lower bound on the RSS of the columns inside.
    cdef Py_ssize_t n = panel.n_columns - 1, height = panel.n_rows - panel.rank, j
    for j in range(n):
        if residual_square(panel, j) <= tolerance * tolerance:
            fill(residual(panel, j), 0, height)
    fill_form(
        form, stride, n, residual(panel, 0), height, panel.n_rows, residual(panel, n),
        -rounding_margin(n),
    )
    return residual_square(panel, n) * (1 - rounding_margin(n))


cdef inline double build_dual(
    Panel* panel, double tolerance, double* form, Py_ssize_t stride, double* scratch,
) noexcept nogil:
    # Returns the RSS of all the columns. A dependent column gets a row of its own that holds
    # only `tolerance`: the triangle is then invertible, and leaving that column out is free.
    cdef Py_ssize_t n = panel.n_columns - 1, i, j, row
    cdef double* triangle = form
    cdef double* inverse = scratch
    cdef double* target = scratch + n * n
    fill(triangle, 0, n * n)
    fill(inverse, 0, n * n + n)
    for i in range(n):
        inverse[i * n + i] = 1
        row = panel.rank
        if reflect(panel, i, tolerance):
            for j in range(i, n):
                triangle[j * n + i] = panel.columns[j * panel.n_rows + row]
            target[i] = panel.columns[n * panel.n_rows + row]
        else:
            triangle[i * n + i] = tolerance
    trsm(c'L', c'U', c'T', c'N', n, n, triangle, n, inverse, n)
    fill_form(form, stride, n, inverse, n, n, target, rounding_margin(n))
    return residual_square(panel, n)
