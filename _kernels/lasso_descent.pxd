# Steps that need no factor: coordinate descent, which finds the free coefficients, and conjugate
# gradients over them, for supports too large to factorise.

from libc.math cimport fabs

from lasso_columns cimport GRAM, correlate_many, move_many
from lasso_state cimport (
    State, clip, face_edge, face_slope, gradient_of, is_free, l1_of, l2_of, set_coef, spend,
    update_gradients, violation,
)
from vec cimport axpy, dot, fill


cdef inline void update_coordinate(State* s, Py_ssize_t j) noexcept nogil:
    cdef double free = s.coef[j] + gradient_of(s, j), l1 = l1_of(s, j)
    cdef double shrunk = (free - clip(free, -l1, l1)) / (1 + l2_of(s, j))
    set_coef(s, j, clip(shrunk, s.lower[j], s.upper[j]))


cdef inline int sweep(State* s) except -1 nogil:
    cdef Py_ssize_t i
    for i in range(s.n_working):
        update_coordinate(s, s.working[i])
    return spend(s, 2 * s.n_working * s.columns.cost)


cdef inline void release(
    State* s, Py_ssize_t* which, Py_ssize_t count, double worst, Py_ssize_t limit,
) noexcept nogil:
    # One coordinate step for each of these that violates its condition, the worst ones first:
    # a step often satisfies the columns correlated with it, which then never enter the factor.
    cdef Py_ssize_t i, n_violators = 0
    cdef double level
    cdef double[3] levels = [0.7 * worst, 0.3 * worst, s.noise]
    for i in range(count):
        which[n_violators] = which[i]
        n_violators += violation(s, which[i]) > s.noise
    for level in levels:
        for i in range(n_violators):
            if limit and not is_free(s, which[i]) and violation(s, which[i]) > level:
                update_coordinate(s, which[i])
                limit -= 1


cdef inline Py_ssize_t list_free(State* s) noexcept nogil:
    # List the free coefficients in `chosen`, their slopes in `slopes` and their l2 in `ridge`.
    cdef Py_ssize_t i, count = 0
    for i in range(s.n_working):
        s.chosen[count] = s.working[i]
        count += is_free(s, s.working[i])
    update_gradients(s, s.chosen, count)
    for i in range(count):
        s.slopes[i], s.ridge[i] = face_slope(s, s.chosen[i]), l2_of(s, s.chosen[i])
    return count


cdef inline double _curvature(State* s, const double* heading, Py_ssize_t count) noexcept nogil:
    # heading' H heading. Leaves in `image` what a unit step adds to the residual.
    cdef Py_ssize_t i, n = s.columns.length
    cdef double total = 0
    fill(s.image, 0, n + 1)
    move_many(&s.columns, s.chosen, heading, count, s.image)
    if s.columns.form == GRAM:
        for i in range(count):
            total -= heading[i] * s.image[s.chosen[i]]
    else:
        total = dot(s.image, s.image, n) - s.image[n] * s.image[n]
    if s.root_l2 > 0:
        for i in range(count):
            total += s.ridge[i] * heading[i] * heading[i]
    return total


cdef inline int take_steps(State* s, Py_ssize_t count) except -1 nogil:
    # Add `steps` to the listed coefficients, each stopping at its edge, and halve them until that
    # lowers the objective.
    cdef double* goals = s.remainder
    cdef double fraction = 1
    cdef Py_ssize_t i, j
    while fraction > 1e-9:
        for i in range(count):
            j = s.chosen[i]
            goals[i] = clip(s.coef[j] + fraction * s.steps[i],
                            face_edge(s, j, -1), face_edge(s, j, 1))
            s.search[i] = goals[i] - s.coef[j]
        spend(s, count * s.columns.cost)
        if 2 * dot(s.search, s.slopes, count) >= _curvature(s, s.search, count):
            axpy(1.0, s.image, s.residual, s.columns.length + 1)
            for i in range(count):
                s.coef[s.chosen[i]] = goals[i]
                s.travel += fabs(s.search[i])
            s.version += 1
            break
        fraction *= 0.5
    return 0


cdef inline double _overshoot(const State* s, Py_ssize_t count) noexcept nogil:
    # The squared distance by which `steps` leaves the faces
    cdef double total = 0, beyond
    cdef Py_ssize_t i, j
    for i in range(count):
        j = s.chosen[i]
        beyond = fabs(s.steps[i]) - fabs(face_edge(s, j, s.steps[i]) - s.coef[j])
        total += beyond * beyond if beyond > 0 else 0
    return total


cdef inline Py_ssize_t solve_iteratively(State* s, double goal) except -1 nogil:
    # Conjugate gradients, preconditioned by the diagonal, until no slope exceeds `goal` or the
    # faces prove to be the wrong ones. Returns the number of iterations.
    cdef Py_ssize_t count = list_free(s)
    cdef double* remainder = s.remainder
    cdef double* scaled = s.products
    cdef double square = 0, previous, curvature, length
    cdef Py_ssize_t i, n_above, iteration = 0
    # With more free columns than rows, H is diag(l2) plus a matrix of low rank.
    cdef bint low_rank = count > 2 * s.columns.length
    for i in range(count):
        remainder[i], s.steps[i], s.search[i] = s.slopes[i], 0, 0
        low_rank &= s.ridge[i] > 0
    while iteration < 1000:
        n_above = 0
        for i in range(count):
            scaled[i] = remainder[i] / (s.ridge[i] + (not low_rank))
            n_above += fabs(remainder[i]) > goal
        previous, square = square, dot(remainder, scaled, count)
        if n_above == 0 or (iteration % 4 == 3 and _overshoot(s, count) > square):
            break
        length = square / previous if iteration else 0
        for i in range(count):
            s.search[i] = scaled[i] + length * s.search[i]
        curvature = _curvature(s, s.search, count)
        if not curvature > 1e-14 * dot(s.search, s.search, count):
            break
        length = square / curvature
        correlate_many(&s.columns, s.chosen, count, s.image, s.products)
        for i in range(count):
            s.steps[i] += length * s.search[i]
            remainder[i] += length * (s.products[i] - s.ridge[i] * s.search[i])
        iteration += 1
        spend(s, 2 * count * s.columns.cost)
    if iteration:
        take_steps(s, count)
    return iteration
