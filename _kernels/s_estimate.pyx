"""The M-scale, and the search for the fit that makes it smallest (Salibian-Barrera and Yohai).

The search runs on a dense, well-conditioned sample Z, and shares the candidates among the threads.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, exp, fabs, log, sqrt

from blas cimport gemv, potrf, trsv
from loss cimport Loss, loss_values, loss_weights, read_loss
from table cimport TILE_ROWS, TILE_STRIDE, add_gram
from vec cimport axpy, dot, fill, total

import numpy as np


cdef struct Equation:
    # sum(w * loss(r / sigma)) = target, for a bounded loss whose own sigma is 1
    Loss loss
    double derivative_scale, target
    double floor  # a sigma below this is rounding error


cdef Equation _equation(loss, double target, double floor) except *:
    return Equation(read_loss(loss), loss.derivative_scale, target, floor)


cdef inline void _standardise(
    const double* r, double sigma, double* u, Py_ssize_t n,
) noexcept nogil:
    cdef double inverse = 1 / sigma
    cdef Py_ssize_t i
    for i in range(n):
        u[i] = min(fabs(r[i]) * inverse, 1e3)


cdef double _excess(
    const Equation* equation, const double* r, const double* w, Py_ssize_t n, double sigma,
    double* slope,
) noexcept nogil:
    # The left side less the right; `slope` is minus its derivative in log(sigma).
    cdef double u[TILE_ROWS]
    cdef double work[TILE_ROWS]
    cdef double excess = -equation.target
    cdef Py_ssize_t start = 0, count, i
    slope[0] = 0
    while start < n:
        count = min(n - start, <Py_ssize_t>TILE_ROWS)
        _standardise(r + start, sigma, u, count)
        loss_values(&equation.loss, u, work, count)
        excess += dot(w + start, work, count) if w else total(work, count)
        loss_weights(&equation.loss, u, work, count)
        for i in range(count):
            work[i] *= u[i] * u[i]
        slope[0] += dot(w + start, work, count) if w else total(work, count)
        start += count
    slope[0] *= equation.derivative_scale
    return excess


cdef double _solve(
    const Equation* equation, const double* r, const double* w, Py_ssize_t n, double guess,
    double tolerance,
) noexcept nogil:
    # Newton's method in log(sigma), inside a bracket, with a reach that doubles when it binds.
    cdef double lowest = log(equation.floor), at = log(max(guess, equation.floor))
    cdef double low = -INFINITY, high = INFINITY, reach = 1, excess, slope, step
    for _ in range(200):
        excess = _excess(equation, r, w, n, exp(at), &slope)
        if excess > 0:
            low = at
        elif at <= lowest:
            return 0
        else:
            high = at
        if fabs(excess) < reach * slope:
            step = excess / slope
        else:
            step = reach if excess > 0 else -reach
            reach *= 2
        if step * step > tolerance and not low < at + step < high:
            step = (low + high) / 2 - at
        at = max(at + step, lowest)
        if step * step <= tolerance:
            break
    return exp(at)


def m_scale(
    const double[::1] r, const double[::1] w, loss, double target, double floor, double guess,
):
    """The sigma at which sum(w * loss(r / sigma)) = target, or 0 if it lies below `floor`.

    `w` may be None, for ones.
    """
    cdef Equation equation = _equation(loss, target, floor)
    cdef double sigma
    cdef const double* weights = NULL if w is None else &w[0]
    if r.shape[0] == 0 or (weights and r.shape[0] != w.shape[0]):
        raise ValueError("there must be one weight for each residual")
    with nogil:
        sigma = _solve(&equation, &r[0], weights, r.shape[0], guess, 1e-16)
    return sigma


cdef void _fit_elemental(
    const double* z, const double* y, Py_ssize_t n, Py_ssize_t k,
    const Py_ssize_t* draws, Py_ssize_t n_draws, double* spanned, double* coef,
) noexcept nogil:
    # Gram-Schmidt on rows. Each new direction is orthogonal to the rows taken so far, so moving
    # along it fits the new row and keeps the others fitted.
    cdef double* overlap = spanned + k * k
    cdef double* direction
    cdef const double* row
    cdef double length
    cdef Py_ssize_t taken = 0, attempt, i, j
    fill(coef, 0.0, k)
    for attempt in range(n_draws + n):
        i = draws[attempt] if attempt < n_draws else (draws[0] + attempt) % n
        row, direction = z + i * k, spanned + taken * k
        for j in range(k):
            direction[j] = row[j]
        gemv(c'T', k, taken, 1.0, spanned, k, row, 0.0, overlap)
        gemv(c'N', k, taken, -1.0, spanned, k, overlap, 1.0, direction)
        length = sqrt(dot(direction, direction, k))
        if length > 1e-6 * sqrt(dot(row, row, k)):
            for j in range(k):
                direction[j] /= length
            axpy((y[i] - dot(row, coef, k)) / length, direction, coef, k)
            taken += 1
            if taken == k:
                return


def elemental_fits(
    const double[:, ::1] z, const double[::1] y, const Py_ssize_t[:, ::1] draws,
    double[:, ::1] coefs, int n_threads,
):
    """For each row of `draws`, fit exactly the first linearly independent rows of z that it names.

    Dependent rows are passed over, and when the draws run out the rows are tried in turn. So no
    subsample is singular, however rare a dummy column is (Koller's nonsingular subsampling).
    """
    cdef Py_ssize_t n = z.shape[0], k = z.shape[1], c
    cdef double[:, ::1] scratch = np.empty((n_threads, k * k + k))
    named = np.asarray(draws)
    if (y.shape[0] != n or coefs.shape[0] != draws.shape[0] or coefs.shape[1] != k
            or named.min() < 0 or named.max() >= n):
        raise ValueError("the arrays do not fit z")
    for c in prange(coefs.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        _fit_elemental(&z[0, 0], &y[0], n, k, &draws[c, 0], draws.shape[1],
                       &scratch[threadid(), 0], &coefs[c, 0])


cdef struct Sample:
    const double* z  # column-major
    const double* y
    const double* w
    Py_ssize_t n, k


cdef double _reweight(
    const Sample* sample, const Loss* loss, const double* r, double sigma, double* scratch,
    double* coef,
) noexcept nogil:
    # One step of reweighted least squares. Returns the mean squared change of the fitted values.
    cdef Py_ssize_t n = sample.n, k = sample.k, start = 0, count, i, j
    cdef double* step = scratch
    cdef double* gram = step + k
    cdef double* tile = gram + k * k
    cdef double roots[TILE_ROWS]
    cdef double scaled[TILE_ROWS]
    cdef double mass = 0, trace = 0, change
    fill(step, 0.0, k + k * k)
    while start < n:
        count = min(n - start, <Py_ssize_t>TILE_ROWS)
        _standardise(r + start, sigma, roots, count)
        loss_weights(loss, roots, roots, count)
        mass += dot(roots, sample.w + start, count)
        for i in range(count):
            roots[i] = sqrt(roots[i] * sample.w[start + i])
            scaled[i] = roots[i] * r[start + i]
        for j in range(k):
            for i in range(count):
                tile[j * TILE_STRIDE + i] = roots[i] * sample.z[j * n + start + i]
            step[j] += dot(tile + j * TILE_STRIDE, scaled, count)
        add_gram(tile, count, k, gram, k)
        start += count
    for j in range(k):
        trace += gram[j * k + j]
    for j in range(k):
        # A direction that no row with weight spans then stays where it is.
        gram[j * k + j] += 1e-12 * trace
    if potrf(c'U', k, gram, k):
        return 0
    trsv(c'U', c'T', k, gram, k, step)
    change = dot(step, step, k) / mass
    trsv(c'U', c'N', k, gram, k, step)
    axpy(1.0, step, coef, k)
    return change


cdef double _concentrate(
    const Sample* sample, const Equation* equation, int n_steps, double tolerance, double sigma,
    double* scratch, double* coef,
) noexcept nogil:
    cdef Py_ssize_t n = sample.n, i
    cdef double* r = scratch
    cdef double change = INFINITY
    cdef int step
    for step in range(n_steps + 1):
        for i in range(n):
            r[i] = sample.y[i]
        gemv(c'N', n, sample.k, -1.0, sample.z, n, coef, 1.0, r)
        sigma = _solve(equation, r, sample.w, n, sigma, tolerance)
        if step == n_steps or sigma == 0 or change < tolerance * tolerance * sigma * sigma:
            break
        change = _reweight(sample, &equation.loss, r, sigma, scratch + n, coef)
    return sigma


def concentrate(
    const double[::1, :] z, const double[::1] y, const double[::1] w,
    loss, double target, double floor, int n_steps, double tolerance,
    double[:, ::1] coefs, double[::1] sigmas, int n_threads,
):
    """Lower the M-scale of each row of `coefs` by up to `n_steps` steps of reweighting.

    `sigmas` holds a guess at each scale, and receives the scale reached; see `m_scale`. A candidate
    stops early once a step moves its fitted values by less than `tolerance` times its scale.
    """
    cdef Equation equation = _equation(loss, target, floor)
    cdef Py_ssize_t n = z.shape[0], k = z.shape[1], c
    cdef Sample sample = Sample(&z[0, 0], &y[0], &w[0], n, k)
    cdef double[:, ::1] scratch = np.empty((n_threads, n + k * (1 + k + TILE_STRIDE)))
    if (y.shape[0] != n or w.shape[0] != n or coefs.shape[1] != k
            or sigmas.shape[0] != coefs.shape[0]):
        raise ValueError("the arrays do not fit z")
    for c in prange(coefs.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        sigmas[c] = _concentrate(&sample, &equation, n_steps, tolerance, sigmas[c],
                                 &scratch[threadid(), 0], &coefs[c, 0])
