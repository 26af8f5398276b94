# One penalty from the current coefficients: rounds on the working set, and screening between them.
# A round takes coordinate steps, which change the set of free coefficients, and then solves for
# those: with the factor where that is affordable, otherwise by conjugate gradients.

from libc.math cimport INFINITY

from lasso_descent cimport list_free, release, solve_iteratively, sweep, take_steps
from lasso_exact cimport clear_factor, newton_cost, solve_exactly, update_cost
from lasso_screen cimport admit_suspects, dismiss_idle
from lasso_state cimport State, duality_gap, is_free, measure, worst_violation


cdef struct Progress:
    double tol
    Py_ssize_t max_rounds, max_loaded
    Py_ssize_t rounds
    bint exact  # the last round used the factor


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
    cdef Py_ssize_t i, n_held = 0, end = s.n_working
    for i in range(s.n_working):
        if is_free(s, s.working[i]):
            end -= 1
            s.chosen[end] = s.working[i]
        else:
            s.chosen[n_held] = s.working[i]
            n_held += 1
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
    while True:
        measure(s)
        n_held = _partition(s)
        n_free = s.n_working - n_held
        outside, inside = worst_violation(s, s.chosen, n_held), 0
        if not (newton_done and outside > max(rough, 1e4 * s.noise)):
            inside = worst_violation(s, s.chosen + n_held, n_free)
        worst = max(inside, outside)
        stalls, best = (stalls + 1 if worst >= best else 0), min(best, worst)
        if (worst <= max(s.noise, rough) or progress.rounds == progress.max_rounds
                or stalls > 2 and worst < 1e6 * s.noise and is_certified(s, progress)):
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


cdef inline int extrapolate(State* s, const double* earlier, double ratio) except -1 nogil:
    # While the support holds, the lasso's path is a straight line.
    cdef Py_ssize_t i, count = list_free(s)
    for i in range(count):
        s.steps[i] = ratio * (s.coef[s.chosen[i]] - earlier[s.chosen[i]])
    return take_steps(s, count)


cdef inline double choose_working_set(State* s, double expected) except? -1 nogil:
    # The columns in use, and those whose pull passes `expected` * l1_factor. Returns the largest
    # violation among any that had to be left out.
    cdef double left_out
    measure(s)
    dismiss_idle(s, expected)
    admit_suspects(s, expected, &left_out)
    return left_out - (s.l1 - expected)


cdef inline int solve_penalty(State* s, Progress* progress, double left_out) except -1 nogil:
    # Returns whether it finished with at most `max_loaded` dense columns. While columns wait
    # outside the working set, it is solved only as far as their violation.
    cdef double rough
    progress.rounds = 0
    while s.n_loaded <= progress.max_loaded:
        rough = 0.3 * left_out
        _descend(s, progress, rough)
        if not admit_suspects(s, s.l1, &left_out) and rough <= 0:
            return True
    return False
