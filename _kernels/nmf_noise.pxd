# What a factorisation needs to know of each entry x with prediction p: its loss and its weight,
# such that the loss has the derivative -weight * (x - p) in p.

from libc.math cimport INFINITY, log, pow

from elementary cimport absolute, at_most, exp_minus, log_one_plus, square_root
from loss cimport Loss, loss_curvatures, loss_values, loss_weights, read_loss

# The families, in the order of steadfit._solvers.nmf.noise.Family.
cdef enum:
    RESIDUAL, MIXTURE, DIVERGENCE

cdef enum:
    CHUNK = 512  # the most entries that one call below may take


cdef struct Noise:
    int family
    Loss loss
    double shape  # MIXTURE: of the inlier density; DIVERGENCE: beta
    double floor  # DIVERGENCE: the least prediction
    const double* odds  # MIXTURE: of being an outlier at zero residual, by bin of x
    double inverse_width, last_bin
    double centre, inverse_reach  # MIXTURE: of the prior for the value behind an outlier
    double top  # the largest value, if predictions far above it are penalised; else infinite
    double value_scale  # the loss is value_scale * r^2 / 2 near zero


cdef inline Noise read_noise(object noise) except *:
    # From a Noise of steadfit._solvers.nmf.noise, which must outlive the result.
    cdef Noise result
    cdef const double[::1] odds = noise.odds
    result.family, result.shape, result.floor = noise.family, noise.shape, noise.floor
    result.loss = read_loss(noise.loss)
    result.odds = &odds[0]
    result.inverse_width, result.last_bin = 1 / noise.bin_width, odds.shape[0] - 1
    result.centre, result.inverse_reach, result.top = noise.centre, 1 / noise.reach, noise.top
    result.value_scale = noise.value_scale
    return result


cdef inline void _mixture(
    const Noise* noise, double* x, const double* p, double* r, double* weights, double* values,
    Py_ssize_t n,
) noexcept nogil:
    # Inliers have the density f = exp(shape * (1 - u)), with u = sqrt(1 + r^2 / sigma^2). The true
    # value behind an outlier has the prior g * h^8, with g = 1 / (1 + ((p - centre) / reach)^2).
    # h = 1 / (1 + ((p - ceiling) / (2 sigma))^2) above the ceiling, unless x is saturated, and
    # otherwise 1. The loss is -log((f + odds * g * h^8) / (1 + odds)). So p is pulled towards x by
    # the chance of an inlier over u, and towards the centre and the ceiling by that of an outlier;
    # x becomes the point where the pulls meet.
    cdef double odds[CHUNK]
    cdef double likelihood[CHUNK]
    cdef double inverse = 1 / noise.loss.sigma, shape = noise.shape, centre = noise.centre
    cdef double inverse_width = noise.inverse_width, last_bin = noise.last_bin
    cdef double inverse_reach = noise.inverse_reach, top = noise.top
    cdef double ceiling = at_most(top + 2 * noise.loss.sigma, 1e300)
    cdef double pull = 2 * (noise.loss.sigma * inverse_reach) ** 2 / shape
    cdef double u, f, g, h, h4, over, outlier, to_centre, to_ceiling, pulls
    cdef Py_ssize_t i
    for i in range(n):
        odds[i] = noise.odds[<int>(x[i] * inverse_width if x[i] * inverse_width < last_bin
                                   else last_bin)]
    for i in range(n):
        u = square_root(1 + at_most((r[i] * inverse) * (r[i] * inverse), 1e30))
        f, g = exp_minus(shape * (u - 1)), (p[i] - centre) * inverse_reach
        g = 1 / (1 + at_most(g * g, 1e30))
        over = (p[i] - at_most(p[i], ceiling)) * (0.5 * inverse if x[i] < top else 0.0)
        h = 1 / (1 + at_most(over * over, 1e20))
        h4 = (h * h) * (h * h)
        outlier = odds[i] * g * h4 * h4
        to_centre = pull * outlier * g * u
        to_ceiling = outlier * h * u * (4 / shape if over > 0 else 0.0)
        likelihood[i], pulls = f + outlier, f + to_centre + to_ceiling
        weights[i] = pulls / (likelihood[i] * u)
        x[i] = (f * x[i] + to_centre * centre + to_ceiling * ceiling) / (pulls + 1e-300)
        r[i] = x[i] - p[i]
    if values:
        for i in range(n):
            values[i] = log_one_plus(max((1 + odds[i]) / likelihood[i] - 1, 0.0))


cdef inline void _add_ceiling(
    const Noise* noise, double* x, const double* p, double* r, double* weights, double* values,
    Py_ssize_t n,
) noexcept nogil:
    # A bounded loss lets a prediction go anywhere once its entry is rejected. So, as in a mixture,
    # sigma^2 * log(1 + ((p - ceiling) / (2 sigma))^2) is added above the ceiling, unless x is
    # saturated. Both weights are at most 1/2 there.
    cdef double sigma = noise.loss.sigma, ceiling = noise.top + noise.loss.sigma, t, pull
    cdef Py_ssize_t i, n_above = 0
    for i in range(n):
        n_above += p[i] > ceiling
    for i in range(n if n_above else 0):
        if p[i] > ceiling and x[i] < noise.top:
            t = at_most(((p[i] - ceiling) / (2 * sigma)) ** 2, 1e30)
            pull = 0.5 / (1 + t)
            x[i] = (weights[i] * x[i] + pull * ceiling) / (weights[i] + pull)
            r[i] = x[i] - p[i]
            weights[i] += pull
            if values:
                values[i] += noise.value_scale * sigma * sigma * log_one_plus(t)


cdef inline void kl_values(
    const double* x, const double* p, double* values, Py_ssize_t n,
) noexcept nogil:
    # x log(x / p) - x + p, for p > 0
    cdef double size
    cdef Py_ssize_t i
    for i in range(n):
        size = log_one_plus(absolute(x[i] - p[i]) / at_most(x[i], p[i]) if x[i] > 0 else 0.0)
        values[i] = x[i] * (size if x[i] > p[i] else -size) - (x[i] - p[i])


cdef inline void _divergence(
    double beta, const double* x, const double* p, double* weights, double* values, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i
    if beta == 1:
        for i in range(n):
            weights[i] = 1 / p[i]
        if values:
            kl_values(x, p, values, n)
        return
    for i in range(n):
        weights[i] = 1 / (p[i] * p[i]) if beta == 0 else pow(p[i], beta - 2)
    if values and beta == 0:
        for i in range(n):
            values[i] = x[i] / p[i] - log(x[i] / p[i]) - 1 if x[i] > 0 else 0.0
    elif values:
        for i in range(n):
            values[i] = weights[i] * p[i] * (p[i] / beta - x[i] / (beta - 1))
            if x[i] > 0:
                values[i] += pow(x[i], beta) / (beta * (beta - 1))


cdef inline void weigh(
    const Noise* noise, double* x, double* p, double* r, double* weights, double* values,
    Py_ssize_t n,
) noexcept nogil:
    # Fills r = x - p, the weights and, unless it is NULL, the values. May raise p to its floor,
    # and a mixture or a ceiling moves x.
    cdef double floor = noise.floor
    cdef Py_ssize_t i
    if noise.family == DIVERGENCE:
        for i in range(n):
            p[i] = max(p[i], floor)
    for i in range(n):
        r[i] = x[i] - p[i]
    if noise.family == DIVERGENCE:
        _divergence(noise.shape, x, p, weights, values, n)
    elif noise.family == MIXTURE:
        _mixture(noise, x, p, r, weights, values, n)
    else:
        loss_weights(&noise.loss, r, weights, n)
        if values:
            loss_values(&noise.loss, r, values, n)
        if noise.top < INFINITY:
            _add_ceiling(noise, x, p, r, weights, values, n)


cdef inline void sharpen(
    const Noise* noise, const double* x, const double* p, const double* r, const double* weights,
    double* given, Py_ssize_t n,
) noexcept nogil:
    # Turns the `given` weights of the entries, which `weights` includes, into second derivatives.
    # These are kept above a small share of the weights, so that a Newton step exists.
    cdef double second[CHUNK]
    cdef double beta = noise.shape, inverse = 1 / noise.loss.sigma, t, u, outlier
    cdef Py_ssize_t i
    if noise.family == RESIDUAL:
        loss_curvatures(&noise.loss, r, &second[0], n)
        for i in range(n):
            given[i] = max(second[i] * given[i], 0.01 * weights[i])
    elif noise.family == DIVERGENCE:
        for i in range(n):
            # At x = 0 that share would be huge as p nears 0, and would pin a score there.
            given[i] = weights[i] * max((beta - 1) + (2 - beta) * x[i] / p[i],
                                        0.01 if x[i] > 0 else 0.0)
    else:
        for i in range(n):
            t = at_most((r[i] * inverse) * (r[i] * inverse), 1e30)
            u = square_root(1 + t)
            outlier = 1 - weights[i] * u / given[i] if given[i] > 0 else 0.0
            given[i] = weights[i] * max(1 / (u * u) - outlier * noise.shape * t / u, 0.01)
