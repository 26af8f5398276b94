# The state of the lasso solver, and the conditions for optimality. The problem is
#
#   minimise |y - X b|^2 / 2 + sum_j (l1_j |b_j| + l2_j b_j^2 / 2)  for lower <= b <= upper,
#
# with y and the columns of X of unit length, so that every tolerance here is relative.
# A coefficient is *free* when it is neither zero nor at a bound. Its *face* is the interval
# around it on which the objective is quadratic.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int16_t, int64_t
from libc.string cimport memcpy

from cholesky cimport Factor
from interrupt cimport check_interrupt
from lasso_columns cimport GRAM, Columns, correlate, correlate_many, move, move_many
from vec cimport dot

cdef enum:
    BLOCK = 32  # variables added to the factor at once


cdef struct State:
    Columns columns
    void* memory  # a dict that owns the arrays which grow
    const double* target  # y, or X'y in the Gram form
    double target_square  # y'y
    # l1_j = l1 * l1_factor[j], and l2_j = (root_l2 * root_l2_factor[j])^2
    double l1, root_l2
    double* l1_factor
    double* root_l2_factor
    double* lower
    double* upper

    double* coef
    double* residual
    double* gradient  # x_j'r, up to date where stamp[j] == version
    int64_t* stamp
    int64_t version
    double travel  # the sum of all steps since the residual was last computed afresh
    double coef_norm, residual_norm, noise  # as of the last call of `measure`

    # The working set: every other coefficient is zero.
    Py_ssize_t* working
    Py_ssize_t n_working, n_loaded, n_spare
    double* spare  # room for n_spare more dense columns

    # Screening
    double* reach
    double* direction
    int16_t* direction_sketch
    int64_t* screened
    int64_t direction_version
    double turn, direction_norm

    # The factor of X'X + diag(l2) on the free coefficients
    Factor factor
    char* factored
    double* panel
    double factor_root_l2, smallest_pivot

    # Work in multiply-adds: since the last look for Ctrl-C, saved up towards a factorisation,
    # and lost to a factor with an outdated l2.
    double work, credit, waste

    # Scratch: one entry a column, and two residuals
    Py_ssize_t* chosen
    Py_ssize_t* pending
    double* products
    double* slopes
    double* steps
    double* search
    double* remainder
    double* ridge
    double* image
    double* zeros


cdef inline double* allocate(State* s, const char* name, Py_ssize_t size) except NULL with gil:
    # The previous array of that name lives on until the next call, to be copied from.
    import numpy

    cdef double[::1] array = numpy.empty(size)
    memory = <dict>s.memory
    memory[None] = memory.get(name)
    memory[name] = array
    return &array[0]


cdef inline int spend(State* s, double work) except -1 nogil:
    s.work += work
    if s.work > 1e8:
        s.work = 0
        check_interrupt()
    return 0


cdef inline double clip(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline double l1_of(const State* s, Py_ssize_t j) noexcept nogil:
    return min(s.l1 * s.l1_factor[j], 1e300)


cdef inline double l2_at(const State* s, double root_l2, Py_ssize_t j) noexcept nogil:
    cdef double root = min(root_l2 * s.root_l2_factor[j], 1e140)
    return root * root


cdef inline double l2_of(const State* s, Py_ssize_t j) noexcept nogil:
    return l2_at(s, s.root_l2, j)


cdef inline bint is_free(const State* s, Py_ssize_t j) noexcept nogil:
    return s.coef[j] != 0 and s.lower[j] < s.coef[j] < s.upper[j]


cdef inline double face_edge(const State* s, Py_ssize_t j, double heading) noexcept nogil:
    cdef bint kink_ahead = s.coef[j] * heading < 0 and l1_of(s, j) > 0
    if heading > 0:
        return min(s.upper[j], 0.0) if kink_ahead else s.upper[j]
    return max(s.lower[j], 0.0) if kink_ahead else s.lower[j]


cdef inline double gradient_of(State* s, Py_ssize_t j) noexcept nogil:
    if s.stamp[j] != s.version:
        s.gradient[j], s.stamp[j] = correlate(&s.columns, j, s.residual), s.version
    return s.gradient[j]


cdef inline void update_gradients(
    State* s, const Py_ssize_t* which, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i, n_stale = 0
    for i in range(count):
        s.pending[n_stale] = which[i]
        n_stale += s.stamp[which[i]] != s.version
    correlate_many(&s.columns, s.pending, n_stale, s.residual, s.products)
    for i in range(n_stale):
        s.gradient[s.pending[i]], s.stamp[s.pending[i]] = s.products[i], s.version


cdef inline double face_slope(State* s, Py_ssize_t j) noexcept nogil:
    # How fast the objective falls as a free coefficient rises
    cdef double b = s.coef[j], l1 = l1_of(s, j)
    return gradient_of(s, j) - l2_of(s, j) * b - (l1 if b > 0 else -l1)


cdef inline double violation(State* s, Py_ssize_t j) noexcept nogil:
    # How fast the objective falls as the coefficient moves the better way, or 0
    cdef double b = s.coef[j], l1 = l1_of(s, j)
    cdef double pull = gradient_of(s, j) - l2_of(s, j) * b
    cdef double up = pull - (l1 if b >= 0 else -l1) if b < s.upper[j] else 0
    cdef double down = -pull - (l1 if b <= 0 else -l1) if b > s.lower[j] else 0
    return max(max(up, down), 0.0)


cdef inline double worst_violation(
    State* s, const Py_ssize_t* which, Py_ssize_t count,
) noexcept nogil:
    cdef double worst = 0
    cdef Py_ssize_t i
    update_gradients(s, which, count)
    for i in range(count):
        worst = max(worst, violation(s, which[i]))
    return worst


cdef inline void set_coef(State* s, Py_ssize_t j, double value) noexcept nogil:
    if value != s.coef[j]:
        move(&s.columns, j, value - s.coef[j], s.residual)
        s.travel += fabs(value - s.coef[j])
        s.coef[j] = value
        s.version += 1


cdef inline void shift_coefs(
    State* s, const Py_ssize_t* which, const double* steps, Py_ssize_t count,
) noexcept nogil:
    # The residual takes each step whole, even what b_j rounds away. That lets it become
    # orthogonal to the free columns to its own precision, however large the coefficients.
    cdef Py_ssize_t i, j
    move_many(&s.columns, which, steps, count, s.residual)
    for i in range(count):
        j = which[i]
        s.coef[j] = clip(s.coef[j] + steps[i], face_edge(s, j, -1), face_edge(s, j, 1))
        s.travel += fabs(steps[i])
    s.version += 1


cdef inline void reset_residual(State* s) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(s.n_working):
        s.pending[count], s.products[count] = s.working[i], s.coef[s.working[i]]
        count += s.products[count] != 0
    memcpy(s.residual, s.target, s.columns.length * sizeof(double))
    s.residual[s.columns.length] = 0
    move_many(&s.columns, s.pending, s.products, count, s.residual)
    s.travel = 0
    s.version += 1


cdef inline void measure(State* s) noexcept nogil:
    # The norms of b and r, and the rounding error of a gradient
    cdef Py_ssize_t n = s.columns.length
    cdef Py_ssize_t i, j
    cdef double square
    s.coef_norm = 0
    for i in range(s.n_working):
        s.coef_norm += fabs(s.coef[s.working[i]])
    if s.travel > 100 * (1 + s.coef_norm):
        reset_residual(s)
    if s.columns.form == GRAM:
        square = s.target_square
        for i in range(s.n_working):
            j = s.working[i]
            square -= s.coef[j] * (s.target[j] + s.residual[j])
        s.noise = 8 * DBL_EPSILON * (1 + s.coef_norm)
    else:
        square = dot(s.residual, s.residual, n)
        s.noise = 32 * DBL_EPSILON * max(sqrt(square), 1e-3)
        square -= s.residual[n] * s.residual[n]
    s.residual_norm = sqrt(max(square, 0.0))


cdef inline double _coordinate_gap(const State* s, Py_ssize_t j, double v) noexcept nogil:
    # h(b) + h*(v) - v b, for the penalty h of one coefficient and its conjugate h*
    cdef double b = s.coef[j], l1 = l1_of(s, j), l2 = l2_of(s, j)
    cdef double excess = fabs(v) - l1 - 2 * s.noise, best = 0
    if excess > 0:
        best = (excess if v > 0 else -excess) / l2 if l2 > 0 else v * INFINITY
    if l1 == 0 and l2 == 0:
        # The dual needs v = 0 exactly. Count what is left of v over a step of unit size instead.
        best = clip(best, b - max(fabs(b), 1.0), b + max(fabs(b), 1.0)) if excess > 0 else b
    best = clip(best, s.lower[j], s.upper[j])
    if fabs(best) > 1e150:
        return INFINITY
    return max((best - b) * (v - 0.5 * l2 * (best + b)) - l1 * (fabs(best) - fabs(b)), 0.0)


cdef inline double duality_gap(State* s) noexcept nogil:
    # At the better of two dual points: r, and r shrunk until no gradient exceeds its l1.
    # Columns outside the working set add nothing once screening has cleared them.
    cdef double shrink = 1, plain = 0, shrunk, pull, l1
    cdef Py_ssize_t i, j
    update_gradients(s, s.working, s.n_working)
    for i in range(s.n_working):
        j = s.working[i]
        pull, l1 = s.gradient[j], l1_of(s, j)
        plain += _coordinate_gap(s, j, pull)
        if (l1 > 0 and fabs(pull) > l1 + s.noise
                and s.coef[j] != (s.upper[j] if pull > 0 else s.lower[j])):
            shrink = min(shrink, (l1 + s.noise) / fabs(pull))
    if shrink == 1:
        return plain
    shrunk = 0.5 * ((1 - shrink) * s.residual_norm) ** 2
    for i in range(s.n_working):
        shrunk += _coordinate_gap(s, s.working[i], shrink * s.gradient[s.working[i]])
    return min(plain, shrunk)
