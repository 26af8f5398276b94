# One penalty from the current coefficients: rounds on the working set, and screening between them.
# A round takes coordinate steps, which change the set of free coefficients, and then solves for
# those: with the factor where that is affordable, otherwise by conjugate gradients.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from lasso_columns cimport SPARSE
from lasso_descent cimport list_free, release, solve_iteratively, sweep, take_steps
from lasso_exact cimport clear_factor, newton_cost, solve_exactly, update_cost
from lasso_screen cimport (
    FEWEST_ADMITTED, admit_suspects, count_used, dismiss_idle, entry_level, sort_working_set,
)
from lasso_state cimport State, duality_gap, is_free, l1_of, measure, worst_violation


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


cdef inline double _factor_surcharge(State* s) noexcept nogil:
    # What solving with the factor costs beyond a typical iterative solve. The factor is used once
    # the credit, which is what iterating has cost so far, covers that.
    cdef Py_ssize_t i, n_free = 0, kept = 0
    cdef double cost, afresh
    for i in range(s.n_working):
        if is_free(s, s.working[i]):
            n_free += 1
            kept += s.factored[s.working[i]]
    afresh = update_cost(s, n_free, n_free)
    cost = update_cost(s, max(n_free, s.factor.size), n_free + s.factor.size - 2 * kept)
    if cost > afresh or s.root_l2 != s.factor_root_l2 and (
        not 0.7 * s.factor_root_l2 < s.root_l2 < s.factor_root_l2
        or s.waste + 3 * newton_cost(s, n_free) > afresh
    ):
        clear_factor(s)
        cost = afresh
    return max(cost + 4 * newton_cost(s, n_free) - 80 * n_free * s.columns.cost - 1e5, 0.0)


cdef inline Py_ssize_t _partition(State* s) noexcept nogil:
    # List the working set in `chosen`, the free coefficients last. Returns the number before them.
    cdef Py_ssize_t i, n_held = 0
    for i in range(s.n_working):
        s.chosen[n_held] = s.pending[i - n_held] = s.working[i]
        n_held += not is_free(s, s.working[i])
    memcpy(s.chosen + n_held, s.pending, (s.n_working - n_held) * sizeof(Py_ssize_t))
    return n_held


cdef inline bint is_certified(State* s, const Progress* progress) noexcept nogil:
    return duality_gap(s) <= progress.tol * s.target_square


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
        stalls, best = (stalls + 1 if worst >= best else 0), min(best, worst)
        progress.converged = True
        if worst <= max(s.noise, rough):
            return 0
        if progress.rounds == progress.max_rounds or stalls > 2 and worst < 1e-7:
            # Rounding error can stop the progress early when columns are almost dependent.
            progress.converged = is_certified(s, progress)
            if progress.converged and newton_done or stalls > 50 or progress.rounds == progress.max_rounds:
                return 0
        surcharge = _factor_surcharge(s)
        if surcharge > s.credit:
            if worst <= progress.tol * s.residual_norm and is_certified(s, progress):
                return 0
        elif outside > inside:
            release(s, s.chosen, n_held, outside)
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


cdef inline double _choose_working_set(State* s, double expected) except? -1 nogil:
    # The columns in use, and those whose pull passes `expected` * l1_factor. Returns the largest
    # violation among any that had to be left out.
    cdef double left_out
    measure(s)
    dismiss_idle(s, expected)
    admit_suspects(s, expected, &left_out)
    return left_out - (s.l1 - expected)


cdef inline int _approach(State* s, Progress* progress, double l1) except -1 nogil:
    # Come down to l1 through rough solutions at larger values. Starting far below the present
    # level would let in many columns that only have to leave again.
    cdef double top = entry_level(s), ratio = 0.5, least
    cdef Py_ssize_t i, before
    s.l1 = top * ratio
    while s.l1 > max(1.4 * l1, 1e-10 * top) and s.n_loaded <= progress.max_loaded:
        before, least = count_used(s), INFINITY
        _choose_working_set(s, 0.9 * s.l1)
        for i in range(s.n_working):
            if s.l1_factor[s.working[i]] > 0:
                least = min(least, l1_of(s, s.working[i]))
        _descend(s, progress, 0.2 * least)
        ratio = max(ratio * ratio, 0.1) if count_used(s) <= before + 4 else 0.5
        s.l1 *= ratio
    return 0


cdef inline int advance(State* s, Progress* progress, double l1, double root_l2) except -1 nogil:
    # Solve the next penalty. Returns whether that needed at most `max_loaded` dense columns.
    cdef double last = s.l1, left_out, rough
    cdef bint close = 0.7 * last < l1 < last
    cdef bint iterating = progress.rounds > 0 and not progress.exact
    progress.rounds, s.root_l2 = 0, root_l2
    if l1 < 0.3 * last and l1 < 1e300 and s.columns.count > 2 * FEWEST_ADMITTED:
        _approach(s, progress, l1)
    s.l1 = l1
    # The strong rule of Tibshirani et al. (2012) guesses which columns will enter.
    left_out = _choose_working_set(s, max(2 * l1 - last, 0.8 * l1) if close else l1)
    if close and iterating:
        _extrapolate(s, progress, last)
        s.credit *= 0.6
    while s.n_loaded <= progress.max_loaded:
        # While columns wait outside, the working set is solved only as far as their violation.
        rough = 0.3 * left_out
        _descend(s, progress, rough)
        if not admit_suspects(s, l1, &left_out) and rough <= 0:
            return True
    return False
