# One penalty from the current coefficients: rounds on the working set, and screening between them.
# A round takes coordinate steps, which change the set of free coefficients, and then solves for
# those: with the factor where that is affordable, otherwise by conjugate gradients.

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from lasso_columns cimport GRAM, SPARSE
from lasso_descent cimport list_free, release, solve_iteratively, sweep, take_steps
from lasso_exact cimport append_cost, clear_factor, delete_cost, newton_cost, solve_exactly
from lasso_screen cimport (
    FEWEST_ADMITTED, admit_suspects, count_used, dismiss_idle, entry_level, sort_working_set,
)
from lasso_state cimport State, duality_gap, is_free, l1_of, measure, worst_violation

cdef enum:
    LARGEST_FACTOR = 12000  # about 1 GB


cdef struct Progress:
    double tol
    Py_ssize_t max_rounds, max_loaded
    Py_ssize_t rounds
    bint exact  # the last round used the factor
    bint converged
    # The coefficients at `earlier_l1`, and room for the next
    double* earlier
    double* latest
    double earlier_l1


cdef inline double _iteration_cost(const State* s, Py_ssize_t n_free) noexcept nogil:
    # Of a typical iterative solve. On random columns, each iteration of conjugate gradients
    # multiplies the error by sqrt(columns / rows).
    cdef double share = n_free / <double>s.columns.length
    share = min(share, 0.1 if s.columns.form == GRAM else 0.5 if s.root_l2 > 0 else 0.95)
    return 1e5 + 25 * n_free * s.columns.cost / (1 - sqrt(share))


cdef inline double _factor_surcharge(State* s) noexcept nogil:
    # What solving with the factor costs beyond a typical iterative solve. The factor is used once
    # the credit, which is what iterating has cost so far, covers that.
    cdef Py_ssize_t i, n_free = 0, kept = 0
    cdef double cost, afresh
    for i in range(s.n_working):
        if is_free(s, s.working[i]):
            n_free += 1
            kept += s.factored[s.working[i]]
    afresh = append_cost(s, 0, n_free)
    cost = append_cost(s, kept, n_free) + (s.factor.size - kept) * delete_cost(s.factor.size)
    if cost > afresh or s.root_l2 != s.factor_root_l2 and (
        not 0.7 * s.factor_root_l2 < s.root_l2 < s.factor_root_l2
        or s.waste + 3 * newton_cost(s, n_free) > afresh
    ):
        clear_factor(s)
        cost = afresh
    if n_free > LARGEST_FACTOR:
        return INFINITY
    return max(cost + 4 * newton_cost(s, n_free) - _iteration_cost(s, n_free), 0.0)


cdef inline Py_ssize_t _partition(State* s) noexcept nogil:
    # List the working set in `chosen`, the free coefficients last. Returns the number before them.
    cdef Py_ssize_t i, n_held = 0
    for i in range(s.n_working):
        s.chosen[n_held] = s.pending[i - n_held] = s.working[i]
        n_held += not is_free(s, s.working[i])
    memcpy(s.chosen + n_held, s.pending, (s.n_working - n_held) * sizeof(Py_ssize_t))
    return n_held


cdef inline Py_ssize_t _room(const State* s, Py_ssize_t n_free) noexcept nogil:
    # How many coefficients to free at once. Without L2, no more than the rows can end up free.
    if s.root_l2 > 0 or s.columns.form == GRAM:
        return s.columns.count
    return max((s.columns.length - n_free) // 2, 8)


cdef inline int _iterate(
    State* s, const Progress* progress, double inside, double outside, double rough,
) except -1 nogil:
    # While coefficients are still entering, an accurate solve on the present faces is wasted.
    cdef double goal = 0.01 * max(inside, outside)
    cdef Py_ssize_t passes
    if outside < 0.1 * inside:
        goal = min(0.3 * progress.tol * min(s.residual_norm, s.target_square / s.coef_norm),
                   0.1 * inside)
    sweep(s)
    sweep(s)
    passes = 3 + solve_iteratively(s, max(goal, 0.5 * rough, 0.5 * s.noise))
    s.credit += 2 * passes * s.n_working * s.columns.cost
    return 0


cdef inline int _descend(State* s, Progress* progress, double rough) except -1 nogil:
    # Solve the working set: to rounding error with the factor, otherwise to `tol`. A violation
    # below `rough` is enough.
    cdef Py_ssize_t n_held, n_free, stalls = 0
    cdef double inside, outside, worst, surcharge, best = INFINITY
    cdef bint newton_done = False
    if s.columns.form == SPARSE and 50 * s.n_working > s.columns.count:
        sort_working_set(s)
    while True:
        measure(s)
        n_held = _partition(s)
        n_free = s.n_working - n_held
        outside, inside = worst_violation(s, s.chosen, n_held), 0
        if not (newton_done and outside > max(rough, 1e4 * s.noise)):
            inside = worst_violation(s, s.chosen + n_held, n_free)
        worst = max(inside, outside)
        progress.converged = worst <= max(s.noise, rough)
        if progress.converged:
            return 0
        # With almost dependent columns, rounding error can end the progress a little early.
        stalls, best = (stalls + 1 if best <= worst < 1e-7 else 0), min(best, worst)
        surcharge = _factor_surcharge(s)
        if (stalls > 2 and newton_done or stalls > 50 or progress.rounds == progress.max_rounds
                or surcharge > s.credit and worst <= progress.tol * s.residual_norm):
            progress.converged = duality_gap(s) <= progress.tol * s.target_square
            if progress.converged or stalls > 50 or progress.rounds == progress.max_rounds:
                return 0
        if surcharge <= s.credit and outside > inside:
            release(s, s.chosen, n_held, outside, _room(s, n_free))
            surcharge = _factor_surcharge(s)
        elif newton_done:
            s.waste += newton_cost(s, n_free)
        progress.exact = newton_done = surcharge <= s.credit
        progress.rounds += 1
        if progress.exact:
            s.credit -= surcharge
            solve_exactly(s)
        else:
            _iterate(s, progress, inside, outside, rough)


cdef inline int _extrapolate(State* s, Progress* progress, double last) except -1 nogil:
    # While the support holds, the lasso's path is a straight line: a good start for iterating.
    cdef double* earlier = progress.earlier
    cdef double ratio = (last - s.l1) / (progress.earlier_l1 - last)
    cdef Py_ssize_t i, count
    memcpy(progress.latest, s.coef, s.columns.count * sizeof(double))
    if 0 < ratio < 2:
        count = list_free(s)
        for i in range(count):
            s.steps[i] = ratio * (s.coef[s.chosen[i]] - earlier[s.chosen[i]])
        take_steps(s, count)
    progress.earlier, progress.latest, progress.earlier_l1 = progress.latest, earlier, last
    return 0


cdef inline double _least_l1(const State* s) noexcept nogil:
    cdef double least = INFINITY
    cdef Py_ssize_t i
    for i in range(s.n_working):
        if s.l1_factor[s.working[i]] > 0:
            least = min(least, l1_of(s, s.working[i]))
    return least


cdef inline int _stride(State* s, Progress* progress, double l1) except -1 nogil:
    # A rough solution well below the present l1. The gradients shrink with the residual, so the
    # columns in hand go first, and only then is it clear which others are needed.
    cdef double left_out
    dismiss_idle(s, 0.8 * s.l1)
    s.l1 = l1
    _descend(s, progress, 0.5 * _least_l1(s))
    admit_suspects(s, l1, &left_out)
    return _descend(s, progress, 0.2 * _least_l1(s))


cdef inline int _approach(State* s, Progress* progress, double l1) except -1 nogil:
    # Come down to l1 in strides, which lengthen while little changes. Starting far below the
    # present level would let in many columns that only have to leave again.
    cdef double ratio = 0.5, floor
    cdef Py_ssize_t before
    s.l1 = entry_level(s)
    floor = max(1.3 * l1, 1e-10 * s.l1)
    while ratio * s.l1 > floor and s.n_loaded <= progress.max_loaded:
        before = count_used(s)
        _stride(s, progress, ratio * s.l1)
        ratio = max(ratio * ratio, 0.1) if count_used(s) <= before + 4 else 0.5
    return 0


cdef inline int advance(State* s, Progress* progress, double l1, double root_l2) except -1 nogil:
    # Solve the next penalty. Returns whether that needed at most `max_loaded` dense columns.
    cdef double last = s.l1, rough = 0, left_out, expected
    cdef bint iterating = progress.rounds > 0 and not progress.exact
    progress.rounds, s.root_l2 = 0, root_l2
    if s.columns.count <= FEWEST_ADMITTED:  # too few to screen
        s.l1 = l1
        _descend(s, progress, 0)
        return True
    measure(s)
    if 0.8 * last < l1 < last:
        # The strong rule of Tibshirani et al. (2012) guesses which columns will enter.
        s.l1, expected = l1, 2 * l1 - last
        dismiss_idle(s, expected)
        admit_suspects(s, expected, &left_out)
        if iterating:
            _extrapolate(s, progress, last)
            s.credit *= 0.6
    elif l1 < min(last, 1e300) and (l1 or not root_l2):
        _approach(s, progress, l1)
        dismiss_idle(s, 0.8 * s.l1)
        s.l1 = l1
        rough = 0.5 * _least_l1(s)
    else:
        s.l1 = l1
        admit_suspects(s, l1, &left_out)
    while s.n_loaded <= progress.max_loaded:
        _descend(s, progress, rough)
        if not admit_suspects(s, l1, &left_out) and rough == 0:
            return True
        # While columns wait outside, the working set is solved only as far as their violation.
        rough = 0.3 * left_out
    return False
