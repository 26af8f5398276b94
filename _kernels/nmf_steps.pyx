"""Updates of one factor, whose rows are independent problems.

Row i minimises x'Gx / 2 - t'x + softness[i] * (l1 * sum(x) + l2 * x'x / 2) over x >= 0, where t is
row i of `targets`. The first `n_fixed` entries keep their values. The answer replaces `targets`.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport pow, sqrt

from nmf_work cimport aligned
from vec cimport axpy, count_blocks, total

import numpy as np

cdef enum:
    LINES = 32  # rows swept side by side, one to a vector lane
    SERIAL_WORK = 20000  # multiplications below which threads cost more than they save


cdef struct Problem:
    Py_ssize_t n, rank, n_fixed
    double l1, l2
    const double* softness
    const double* start
    double* targets


cdef Problem _problem(
    double[:, ::1] targets, const double[:, ::1] start, const double[::1] softness, penalty,
) except *:
    cdef Problem problem
    problem.n, problem.rank = targets.shape[0], targets.shape[1]
    problem.l1, problem.l2, problem.n_fixed = penalty
    if not (start.shape[0] == softness.shape[0] == problem.n > 0
            and start.shape[1] == problem.rank >= problem.n_fixed >= 0):
        raise ValueError("the targets, the start and the softness differ in shape")
    problem.softness, problem.start, problem.targets = &softness[0], &start[0, 0], &targets[0, 0]
    return problem


cdef inline double _minimise(double x, double slope, double curvature) noexcept nogil:
    # A coordinate that nothing depends on keeps its value, so that its component can come back.
    cdef double moved = max(x - slope / curvature, 0.0)
    return moved if curvature > 0 else 0.0 if slope > 0 else x


cdef void _sweep_block(
    const Problem* problem, const double* gram, Py_ssize_t first, int n_sweeps, double* work,
) noexcept nogil:
    cdef Py_ssize_t i, j, a, _, k = problem.rank, count = min(<Py_ssize_t>LINES, problem.n - first)
    cdef double* x = work
    cdef double* t = work + k * LINES
    cdef double ridge[LINES]
    cdef double slope[LINES]
    cdef double softness, entry
    for i in range(LINES):
        a = first + min(i, count - 1)
        softness = problem.softness[a]
        ridge[i] = softness * problem.l2
        for j in range(k):
            x[j * LINES + i] = problem.start[a * k + j]
            t[j * LINES + i] = problem.targets[a * k + j] - softness * problem.l1
    for _ in range(n_sweeps):
        for j in range(problem.n_fixed, k):
            for i in range(LINES):
                slope[i] = ridge[i] * x[j * LINES + i] - t[j * LINES + i]
            for a in range(k):
                entry = gram[j * k + a]
                for i in range(LINES):
                    slope[i] += entry * x[a * LINES + i]
            entry = gram[j * k + j]
            for i in range(LINES):
                x[j * LINES + i] = _minimise(x[j * LINES + i], slope[i], entry + ridge[i])
    for i in range(count):
        for j in range(k):
            problem.targets[(first + i) * k + j] = x[j * LINES + i]


def sweep(
    double[:, ::1] targets, const double[:, ::1] gram, const double[:, ::1] start,
    const double[::1] softness, penalty, int n_sweeps, int n_threads,
):
    """Coordinate descent from `start`, with one Gram matrix for all rows."""
    cdef Problem problem = _problem(targets, start, softness, penalty)
    cdef Py_ssize_t block, k = problem.rank
    if gram.shape[0] != k or gram.shape[1] != k:
        raise ValueError("the Gram matrix differs in shape from the factor")
    if problem.n * k * k * n_sweeps < 4 * SERIAL_WORK:
        n_threads = 1
    cdef double[:, ::1] work = np.empty((n_threads, 2 * k * LINES + 16))
    for block in prange(count_blocks(problem.n, LINES), nogil=True, schedule="static",
                        num_threads=n_threads):
        _sweep_block(&problem, &gram[0, 0], block * LINES, n_sweeps,
                     aligned(&work[threadid(), 0]))


cdef struct Row:
    Py_ssize_t rank, n_fixed
    double ridge
    const double* gram
    double* x
    double* slope  # the gradient at x
    double* step
    double* cholesky
    Py_ssize_t* free


cdef inline void _move(Row* row, Py_ssize_t j, double value) noexcept nogil:
    cdef double change = value - row.x[j]
    if change != 0:
        axpy(change, row.gram + j * row.rank, row.slope, row.rank)
        row.slope[j] += change * row.ridge
        row.x[j] = value


cdef bint _sweep_row(Row* row) noexcept nogil:
    # Returns whether a coordinate left zero.
    cdef bint entered = False
    cdef double value
    cdef Py_ssize_t j
    for j in range(row.n_fixed, row.rank):
        value = _minimise(row.x[j], row.slope[j], row.gram[j * row.rank + j] + row.ridge)
        entered |= row.x[j] == 0 and value > 0
        _move(row, j, value)
    return entered


cdef void _newton_step(Row* row, Py_ssize_t n) noexcept nogil:
    # The step to the minimum over the n free coordinates, by U'U = G. A coordinate that depends
    # on earlier ones gets a zero row in U, and no step.
    cdef double* u = row.cholesky
    cdef double* step = row.step
    cdef double diagonal, inverse
    cdef Py_ssize_t a, b
    for a in range(n):
        for b in range(a, n):
            u[a * n + b] = row.gram[row.free[a] * row.rank + row.free[b]]
        u[a * n + a] += row.ridge
        diagonal = u[a * n + a]
        step[a] = -row.slope[row.free[a]]
        for b in range(a):
            step[a] -= u[b * n + a] * step[b]
            axpy(-u[b * n + a], u + b * n + a, u + a * n + a, n - a)
        inverse = 1 / sqrt(u[a * n + a]) if u[a * n + a] > 1e-13 * diagonal else 0.0
        for b in range(a + 1, n):
            u[a * n + b] *= inverse
        u[a * n + a] = inverse
        step[a] *= inverse
    for a in range(n - 1, -1, -1):
        for b in range(a + 1, n):
            step[a] -= u[a * n + b] * step[b]
        step[a] *= u[a * n + a]


cdef bint _advance_on_support(Row* row) noexcept nogil:
    # Goes towards the minimum over the positive coordinates. Returns whether it got there
    # before one of them reached zero.
    cdef Py_ssize_t a, j, n = 0, blocking = -1
    cdef double length = 1
    for j in range(row.n_fixed, row.rank):
        if row.x[j] > 0:
            row.free[n] = j
            n += 1
    _newton_step(row, n)
    for a in range(n):
        if row.x[row.free[a]] + length * row.step[a] < 0:
            length, blocking = -row.x[row.free[a]] / row.step[a], a
    for a in range(n):
        j = row.free[a]
        _move(row, j, 0.0 if a == blocking else max(row.x[j] + length * row.step[a], 0.0))
    return blocking < 0


cdef void _solve_row(
    const Problem* problem, Py_ssize_t i, const double* gram, int n_sweeps, bint exact,
    double* work, Py_ssize_t* free,
) noexcept nogil:
    cdef Py_ssize_t j, _, k = problem.rank
    cdef Row row = Row(k, problem.n_fixed, problem.softness[i] * problem.l2, gram,
                       problem.targets + i * k, work, work + k, work + 2 * k, free)
    for j in range(k):
        row.slope[j] = problem.softness[i] * problem.l1 - row.x[j]
        row.x[j] = 0
    for j in range(k):
        _move(&row, j, problem.start[i * k + j])
    for _ in range(n_sweeps):
        _sweep_row(&row)
    # Every round lowers the objective; the limit only stops cycles in the last digit.
    for _ in range(10 + k if exact else 0):
        while not _advance_on_support(&row):
            pass
        if not _sweep_row(&row):
            break


def solve(
    double[:, ::1] targets, const double[:, :, ::1] grams, const double[:, ::1] start,
    const double[::1] softness, penalty, int n_sweeps, bint exact, int n_threads,
):
    """Coordinate descent from `start` and then, if `exact`, an active-set solve of each row.

    There is one symmetric Gram matrix for each row, or a single one for all.
    """
    cdef Problem problem = _problem(targets, start, softness, penalty)
    cdef Py_ssize_t i, k = problem.rank, own = grams.shape[0] > 1
    if grams.shape[0] not in (1, problem.n) or grams.shape[1] != k or grams.shape[2] != k:
        raise ValueError("the Gram matrices differ in shape from the factor")
    if problem.n * k * k < SERIAL_WORK // 4:
        n_threads = 1
    cdef double[:, ::1] work = np.empty((n_threads, (k + 2) * k + 16))
    cdef Py_ssize_t[:, ::1] free = np.empty((n_threads, k + 16), np.intp)
    for i in prange(problem.n, nogil=True, schedule="dynamic", chunksize=16, num_threads=n_threads):
        _solve_row(&problem, i, &grams[i * own, 0, 0], n_sweeps, exact, &work[threadid(), 0],
                   &free[threadid(), 0])


def mirror(double[:, :, ::1] grams):
    """Copy the upper triangle of each matrix to its lower one."""
    cdef Py_ssize_t i, a, b
    for i in range(grams.shape[0]):
        for a in range(min(grams.shape[1], grams.shape[2])):
            for b in range(a):
                grams[i, a, b] = grams[i, b, a]


cdef void _multiply_row(
    const Problem* problem, Py_ssize_t i, const double* below, double power, double floor,
    double revival,
) noexcept nogil:
    cdef const double* x = problem.start + i * problem.rank
    cdef double* out = problem.targets + i * problem.rank
    cdef double l1 = problem.softness[i] * problem.l1, l2 = problem.softness[i] * problem.l2
    cdef double denominator, boost, small = 0
    cdef Py_ssize_t j
    for j in range(problem.rank):
        denominator = below[j] + l1 + l2 * x[j]
        out[j] = out[j] / denominator if denominator > 0 else 1.0
    if power != 1:
        for j in range(problem.rank):
            out[j] = pow(out[j], power)
    if revival:
        small = revival * total(x, problem.rank) / problem.rank
    for j in range(problem.rank):
        boost = max(small - x[j], 0.0) * min(max(out[j] - 1, 0.0), 1.0)
        out[j] = max(x[j] * out[j] + boost, min(x[j], floor))
    for j in range(problem.n_fixed):
        out[j] = x[j]


def multiply(
    double[:, ::1] targets, const double[:, :] denominators, const double[:, ::1] start,
    const double[::1] softness, penalty, double power, double floor, double revival, int n_threads,
):
    """The multiplicative update start * (targets / denominators)^power, which stops at `floor`.

    An entry that should grow does so as if it were at least `revival` times its row's mean.
    """
    cdef Problem problem = _problem(targets, start, softness, penalty)
    cdef Py_ssize_t i
    if (denominators.shape[0] != problem.n or denominators.shape[1] != problem.rank
            or (problem.rank > 1 and denominators.strides[1] != 8)):
        raise ValueError("the denominators differ in shape from the factor")
    if problem.n * problem.rank < SERIAL_WORK:
        n_threads = 1
    for i in prange(problem.n, nogil=True, schedule="static", num_threads=n_threads):
        _multiply_row(&problem, i, &denominators[i, 0], power, floor, revival)


cdef void _extrapolate_row(
    const double* new, double* old, Py_ssize_t n, double momentum, bint positive,
) noexcept nogil:
    cdef double change
    cdef Py_ssize_t j
    if positive:
        for j in range(n):
            change = momentum * (new[j] - old[j])
            old[j] = new[j] + change if change >= 0 else new[j] * (new[j] / (new[j] - change))
    else:
        for j in range(n):
            old[j] = max(new[j] + momentum * (new[j] - old[j]), 0.0)


def extrapolate(
    const double[:, ::1] new, double[:, ::1] old, double momentum, bint positive, int n_threads,
):
    """old = new + momentum * (new - old), cut at zero or, if `positive`, bent to stay above it."""
    cdef Py_ssize_t part, start, size = new.shape[0] * new.shape[1]
    if old.shape[0] != new.shape[0] or old.shape[1] != new.shape[1] or size == 0:
        raise ValueError("the two factors differ in shape")
    if size < SERIAL_WORK:
        n_threads = 1
    for part in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        start = size * part // n_threads
        _extrapolate_row(&new[0, 0] + start, &old[0, 0] + start,
                         size * (part + 1) // n_threads - start, momentum, positive)
