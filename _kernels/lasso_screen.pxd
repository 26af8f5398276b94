# Which columns need a place in the working set.
#
# The *pull* of a zero coefficient is its gradient in the better allowed direction: it stays zero
# while pull <= l1_j. With u = r / |r|, a unit column's x'u changes by at most the distance that u
# moves. `turn` adds up those distances, and reach[j] is (pull / |r| - turn) when last computed,
# so reach[j] + turn bounds pull / |r| from then on. A column is looked at again only when that
# bound passes its threshold, and a dense one only through the sketch, whose error is bounded too.
# So no column is ever wrongly left out. Members of the working set have reach = -infinity.

from cython.parallel cimport prange
from libc.math cimport INFINITY, sqrt
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from lasso_columns cimport (
    DENSE, GRAM, correlate, load_column, quantise, sketch_error, sketch_product, worth_threads,
)
from lasso_state cimport State, allocate, gradient_of, measure, spend, violation
from vec cimport dot

cdef enum:
    FEWEST_ADMITTED = 32


cdef inline double pull_of(const State* s, Py_ssize_t j, double gradient) noexcept nogil:
    return max(gradient if s.upper[j] > 0 else -1e300, -gradient if s.lower[j] < 0 else -1e300)


cdef inline void _follow_residual(State* s) noexcept nogil:
    cdef Py_ssize_t n = s.columns.length
    cdef Py_ssize_t i
    cdef double inverse
    if s.direction_version == s.version:
        return
    s.direction_version = s.version
    if s.columns.form == GRAM:
        s.direction_norm = 1
        return
    s.direction_norm = max(sqrt(dot(s.residual, s.residual, n)), 1e-100)
    inverse = 1 / s.direction_norm
    for i in range(n):
        s.image[i] = s.residual[i] * inverse - s.direction[i]
        s.direction[i] = s.residual[i] * inverse
    s.turn += sqrt(dot(s.image, s.image, n))
    if s.columns.form == DENSE:
        quantise(s.direction, 1, s.direction_sketch, n)


cdef inline void _set_reach(State* s, Py_ssize_t j, double cosine, double error) noexcept nogil:
    # The small term covers the rounding of this sum.
    s.reach[j] = pull_of(s, j, cosine) + error - s.turn * (1 - 1e-15)
    s.screened[j] = s.version


cdef inline void _look_again(State* s, Py_ssize_t j, double error) noexcept nogil:
    cdef Py_ssize_t n = s.columns.length
    if s.screened[j] == s.version:
        return
    if s.columns.form == DENSE:
        _set_reach(s, j, sketch_product(s.columns.sketch + j * n, s.direction_sketch, n), error)
    else:
        _set_reach(s, j, correlate(&s.columns, j, s.residual) / s.direction_norm, 0)


cdef inline Py_ssize_t find_suspects(State* s, double l1) except -1 nogil:
    # List in `chosen` the outside columns whose pull may pass l1 * l1_factor; in `steps`, by how
    # much.
    cdef Py_ssize_t i, j, count = 0, n_suspects = 0
    cdef double error, level, offset
    if s.n_working == s.columns.count:
        return 0
    _follow_residual(s)
    error = sketch_error(s.columns.length)
    level, offset = min(l1 / s.direction_norm, 1e300), s.turn - s.noise / s.direction_norm
    if s.columns.form == GRAM:
        for j in range(s.columns.count):
            s.chosen[count] = j
            count += s.reach[j] != -INFINITY
    else:
        for j in range(s.columns.count):
            s.chosen[count] = j
            count += s.reach[j] + offset > level * s.l1_factor[j]
    if s.columns.form != GRAM and worth_threads(&s.columns, count // 4):
        for i in prange(count, num_threads=s.columns.n_threads, schedule="static"):
            _look_again(s, s.chosen[i], error)
    else:
        for i in range(count):
            _look_again(s, s.chosen[i], error)
    for i in range(count):
        j = s.chosen[i]
        s.chosen[n_suspects] = j
        s.steps[n_suspects] = (s.reach[j] + offset - level * s.l1_factor[j]) * s.direction_norm
        n_suspects += s.steps[n_suspects] > 0
    spend(s, count * s.columns.cost)
    return n_suspects


cdef inline double _largest(double* x, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    # The entry at `rank` in descending order, by Hoare's selection. Reorders x.
    cdef Py_ssize_t low = 0, high = n - 1
    cdef Py_ssize_t i, j
    cdef double pivot
    while low < high:
        pivot, i, j = x[rank], low, high
        while i <= j:
            while x[i] > pivot:
                i += 1
            while x[j] < pivot:
                j -= 1
            if i <= j:
                x[i], x[j] = x[j], x[i]
                i, j = i + 1, j - 1
        if j < rank:
            low = i
        if rank < i:
            high = j
    return x[rank]


cdef inline int _load_columns(State* s, const Py_ssize_t* which, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t i, n = s.columns.length, n_new = 0
    cdef char name[32]
    for i in range(count):
        s.pending[n_new] = which[i]
        n_new += s.columns.vectors[which[i]] == NULL
    if n_new > s.n_spare:
        s.n_spare = min(2 * n_new + s.n_loaded, s.columns.count - s.n_loaded)
        snprintf(name, 32, "columns from %lld", <long long>s.n_loaded)
        s.spare = allocate(s, name, s.n_spare * n)
    if worth_threads(&s.columns, 16 * n_new):
        for i in prange(n_new, num_threads=s.columns.n_threads, schedule="static"):
            load_column(&s.columns, s.pending[i], s.spare + i * n)
    else:
        for i in range(n_new):
            load_column(&s.columns, s.pending[i], s.spare + i * n)
    s.spare += n_new * n
    s.n_spare -= n_new
    s.n_loaded += n_new
    return spend(s, 16.0 * n_new * n)


cdef inline int admit(State* s, Py_ssize_t count) except -1 nogil:
    # Add the first `count` of `chosen` to the working set.
    cdef Py_ssize_t i
    if s.columns.form == DENSE:
        _load_columns(s, s.chosen, count)
    for i in range(count):
        s.reach[s.chosen[i]] = -INFINITY
        s.working[s.n_working + i] = s.chosen[i]
    s.n_working += count
    return 0


cdef inline Py_ssize_t count_used(const State* s) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(s.n_working):
        count += s.coef[s.working[i]] != 0
    return count


cdef inline Py_ssize_t admit_suspects(State* s, double l1, double* left_out) except -1 nogil:
    # Admit the strongest suspects, at most as many as there are coefficients in use. Returns their
    # number; `left_out` receives the largest excess among the others, or 0.
    cdef Py_ssize_t count = find_suspects(s, l1)
    cdef Py_ssize_t i, limit = FEWEST_ADMITTED, kept = 0
    if count > limit:
        limit = max(limit, count_used(s), s.n_working // 2)
    left_out[0] = 0
    if count > limit:
        memcpy(s.products, s.steps, count * sizeof(double))
        left_out[0] = _largest(s.products, count, limit)
        for i in range(count):
            s.chosen[kept] = s.chosen[i]
            kept += s.steps[i] >= left_out[0]
        count = kept
    admit(s, count)
    return count


cdef inline void sort_working_set(State* s) noexcept nogil:
    # Sparse columns are read fastest in the order in which they are stored.
    cdef Py_ssize_t j, count = 0
    for j in range(s.columns.count):
        if count < s.n_working:
            s.working[count] = j
        count += s.reach[j] == -INFINITY


cdef inline void dismiss_idle(State* s, double l1) noexcept nogil:
    # Remove the zero coefficients whose pull is below l1 * l1_factor.
    cdef Py_ssize_t i, j, kept = 0
    _follow_residual(s)
    for i in range(s.n_working):
        j = s.working[i]
        if s.coef[j] == 0 and pull_of(s, j, gradient_of(s, j)) <= l1 * s.l1_factor[j]:
            _set_reach(s, j, s.gradient[j] / s.direction_norm, 0)
        else:
            s.working[kept] = j
            kept += 1
    s.n_working = kept


cdef inline double _working_level(State* s) noexcept nogil:
    cdef double level = 0, l1 = s.l1, pull
    cdef Py_ssize_t i, j
    s.l1 = 0
    for i in range(s.n_working):
        j = s.working[i]
        pull = violation(s, j)
        if s.l1_factor[j] > 0 and pull > s.noise:
            level = max(level, pull / s.l1_factor[j])
    s.l1 = l1
    return level


cdef inline double entry_level(State* s) except -1 nogil:
    # The largest pull_j / l1_factor[j]. The likeliest column sets a level that few others can pass.
    cdef Py_ssize_t i, j, best = 0
    cdef double level = 0
    measure(s)
    for i in range(find_suspects(s, _working_level(s))):
        j = s.chosen[i]
        if s.l1_factor[j] > 0 and s.steps[i] > level * s.l1_factor[j]:
            level, best = s.steps[i] / s.l1_factor[j], j
    s.chosen[0] = best
    admit(s, level > 0)
    admit(s, find_suspects(s, _working_level(s)))
    return _working_level(s)
