# The exact minimum over the free coefficients, by Newton steps with an updated Cholesky factor.
# A coefficient that reaches the edge of its face on the way stays there and leaves the factor.

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove

from cholesky cimport (
    append_row, delete_row, relocate, solve_lower, solve_lower_many, solve_upper,
)
from lasso_columns cimport GRAM, cross
from lasso_state cimport (
    BLOCK, State, allocate, face_edge, face_slope, is_free, l2_at, set_coef, shift_coefs, spend,
    update_gradients,
)
from vec cimport axpy, dot, fill


cdef inline double append_cost(const State* s, double old, double new) noexcept nogil:
    # Of growing the factor from `old` to `new` variables: inner products, and triangular solves
    cdef double product = 4 if s.columns.form == GRAM else 0.4 * s.columns.cost
    return product * (new * new - old * old) / 2 + (new * new * new - old * old * old) / 12


cdef inline double delete_cost(double size) noexcept nogil:
    return 0.25 * size * size


cdef inline double newton_cost(const State* s, double size) noexcept nogil:
    return size * (2 * s.columns.cost + size + 50)


cdef inline void clear_factor(State* s) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(s.factor.size):
        s.factored[s.factor.members[i]] = False
    s.factor.size = 0
    s.factor_root_l2, s.waste = s.root_l2, 0


cdef inline int _reserve(State* s, Py_ssize_t size) except -1 nogil:
    cdef Py_ssize_t capacity = min(size + min(size + 24, 600), s.columns.count) // 16 * 16 + 24
    if size > s.factor.capacity:
        relocate(&s.factor, allocate(s, "factor", capacity * capacity), capacity)
        s.panel = allocate(s, "panel", capacity * BLOCK)
    return 0


cdef inline void _delete(State* s, Py_ssize_t row, double* solved) noexcept nogil:
    s.factored[s.factor.members[row]] = False
    delete_row(&s.factor, row, solved)


cdef inline void _append(State* s, Py_ssize_t j, double* row, double pivot) noexcept nogil:
    row[s.factor.size] = sqrt(pivot)
    append_row(&s.factor, j, row)
    s.factored[j] = True
    s.smallest_pivot = min(s.smallest_pivot, pivot)


cdef inline int _append_block(State* s, const Py_ssize_t* new, Py_ssize_t count) except -1 nogil:
    # Variables that are nearly dependent on the factor are skipped.
    cdef Py_ssize_t accepted[BLOCK]
    cdef Py_ssize_t old = s.factor.size
    cdef Py_ssize_t stride = old + count
    cdef Py_ssize_t i, k, size
    cdef double* row
    cdef const double* earlier
    cdef double pivot
    _reserve(s, stride)
    memcpy(s.factor.members + old, new, count * sizeof(Py_ssize_t))
    cross(&s.columns, s.factor.members, stride, new, count, s.panel, stride, s.zeros)
    solve_lower_many(&s.factor, s.panel, stride, count)
    for k in range(count):
        row, size = s.panel + k * stride, s.factor.size
        pivot = row[old + k] + l2_at(s, s.factor_root_l2, new[k])
        for i in range(old, size):
            earlier = s.panel + accepted[i - old] * stride
            row[i] = (row[old + accepted[i - old]] - dot(row, earlier, i)) / earlier[i]
        pivot -= dot(row, row, size)
        if pivot > 1e-6:
            accepted[size - old] = k
            _append(s, new[k], row, pivot)
    return spend(s, append_cost(s, old, stride))


cdef inline double _distance_to_edge(
    const State* s, const Py_ssize_t* which, const double* steps, const double* heading,
    Py_ssize_t count, Py_ssize_t* first,
) noexcept nogil:
    # The largest t for which b + steps + t * heading stays on its faces, and who stops it
    cdef double distance = INFINITY, room
    cdef Py_ssize_t i
    for i in range(count):
        room = max(
            (face_edge(s, which[i], heading[i]) - s.coef[which[i]] - steps[i])
            * (1 if heading[i] > 0 else -1), 0.0)
        if room < distance * fabs(heading[i]):
            distance, first[0] = room / fabs(heading[i]), i
    return distance


cdef inline bint _slide(State* s, double* heading, double curvature) noexcept nogil:
    # Move along a heading that leaves the fit as it is, downhill in the penalty, until a
    # coefficient reaches an edge. The last entry is the dependent variable, which goes to zero
    # if the way is level. Returns whether a member of the factor has left it.
    cdef Py_ssize_t last = s.factor.size
    cdef Py_ssize_t* which = s.factor.members
    cdef Py_ssize_t i, j = which[last], first = last
    cdef double slope = 0, noise = 0, distance, edge
    update_gradients(s, which, last + 1)
    for i in range(last + 1):
        slope += heading[i] * face_slope(s, which[i])
        noise += fabs(heading[i]) * s.noise
    if (slope < 0) if fabs(slope) > noise else (s.coef[j] > 0):
        for i in range(last + 1):
            heading[i] = -heading[i]
    fill(s.steps, 0, last + 1)
    distance = _distance_to_edge(s, which, s.steps, heading, last + 1, &first)
    edge = face_edge(s, which[first], heading[first])
    if s.coef[j] * heading[last] < 0 and fabs(s.coef[j]) < distance:
        distance, first, edge = fabs(s.coef[j]), last, 0
    if not distance * curvature <= fabs(slope) + 1e4 * noise:
        return False  # so far away that the dependence is not exact enough
    axpy(distance, heading, s.steps, last + 1)
    shift_coefs(s, which, s.steps, last + 1)
    set_coef(s, which[first], edge)
    if first < last:
        _delete(s, first, s.steps)
    return first < last


cdef inline int _drop_settled(State* s) except -1 nogil:
    cdef Py_ssize_t i
    fill(s.steps, 0, s.factor.size)
    for i in range(s.factor.size - 1, -1, -1):
        if not is_free(s, s.factor.members[i]):
            _delete(s, i, s.steps)
            spend(s, delete_cost(s.factor.size))
    return 0


cdef inline int _append_dependent(State* s, Py_ssize_t j) except -1 nogil:
    # Add a variable whose pivot is small, after sliding until it is no longer dependent.
    cdef double* heading = s.search
    cdef double pivot, floor
    cdef Py_ssize_t size
    cdef bint freed
    _reserve(s, s.factor.size + 1)
    while is_free(s, j):
        size = s.factor.size
        spend(s, newton_cost(s, size))
        s.factor.members[size] = j
        cross(&s.columns, s.factor.members, size + 1, &j, 1, s.panel, size + 1, s.zeros)
        solve_lower(&s.factor, s.panel)
        pivot = s.panel[size] + l2_at(s, s.factor_root_l2, j) - dot(s.panel, s.panel, size)
        fill(heading, 0, size)
        axpy(-1.0, s.panel, heading, size)
        solve_upper(&s.factor, heading)
        heading[size] = 1
        floor = 4e-15 * dot(heading, heading, size + 1)  # the rounding error of the pivot
        if pivot > floor:
            _append(s, j, s.panel, pivot)
            break
        freed = _slide(s, heading, floor)
        _drop_settled(s)
        if not freed:
            break
    return 0


cdef inline int _match_support(State* s) except -1 nogil:
    # Make the factor's members the free coefficients.
    cdef Py_ssize_t i, j, count = 0
    _drop_settled(s)
    for i in range(s.n_working):
        j = s.working[i]
        s.chosen[count] = j
        count += is_free(s, j) and not s.factored[j]
    for i in range((count + BLOCK - 1) // BLOCK):
        _append_block(s, s.chosen + i * BLOCK, min(<Py_ssize_t>BLOCK, count - i * BLOCK))
    for i in range(count):
        if not s.factored[s.chosen[i]]:
            _append_dependent(s, s.chosen[i])
    return 0


cdef inline int solve_exactly(State* s) except -1 nogil:
    # A factor made with a larger l2 overstates the curvature, so its step is short but downhill.
    cdef Py_ssize_t* which = s.factor.members
    cdef double* solved = s.slopes
    cdef double* heading = s.search
    cdef Py_ssize_t i, size, first = 0
    cdef double distance
    _match_support(s)
    size = s.factor.size
    update_gradients(s, which, size)
    for i in range(size):
        solved[i], s.steps[i] = face_slope(s, which[i]), 0
    solve_lower(&s.factor, solved)
    while True:
        spend(s, newton_cost(s, size))
        memcpy(heading, solved, size * sizeof(double))
        solve_upper(&s.factor, heading)
        distance = _distance_to_edge(s, which, s.steps, heading, size, &first)
        axpy(min(distance, 1.0), heading, s.steps, size)
        if distance >= 1:
            break
        set_coef(s, which[first], face_edge(s, which[first], heading[first]))
        for i in range(size):
            solved[i] *= 1 - distance
        _delete(s, first, solved)
        size -= 1
        memmove(s.steps + first, s.steps + first + 1, (size - first) * sizeof(double))
    shift_coefs(s, which, s.steps, size)
    return 0
