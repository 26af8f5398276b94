# The eight losses, for regression and factorisation alike. Each function chooses the loss once
# and then runs one vector loop; `out` may be `r` itself. Throughout, t = (r / sigma)^2.

from cython cimport floating

from elementary cimport (
    absolute, at_most, exp_minus, log_one_plus, one_minus_exp_minus, square_root,
)

# In the order of steadfit.losses.LOSSES.
cdef enum:
    SQUARED, ABSOLUTE, HUBER, HYPERSURFACE, CAUCHY, TRUNCATED_CAUCHY, WELSCH, BISQUARE


cdef struct Loss:
    int kind
    double sigma
    double cutoff  # infinite for every loss but the truncated Cauchy


cdef inline Loss read_loss(object loss) except *:
    # From an object of steadfit.losses.
    cdef Loss result
    result.kind, result.sigma, result.cutoff = loss.kernel_arguments
    return result


cdef inline floating _square(floating x) noexcept nogil:
    return x * x


cdef inline void loss_values(
    const Loss* loss, const floating* r, floating* out, Py_ssize_t n,
) noexcept nogil:
    cdef floating sigma = loss.sigma, inverse = 1 / loss.sigma, cutoff = loss.cutoff
    cdef floating one = 1, three = 3, half_variance = 0.5 * loss.sigma * loss.sigma
    cdef floating size, inner, t
    cdef Py_ssize_t i
    if loss.kind == SQUARED:
        for i in range(n):
            out[i] = r[i] * r[i]
    elif loss.kind == ABSOLUTE:
        for i in range(n):
            out[i] = absolute(r[i])
    elif loss.kind == HUBER:
        for i in range(n):
            size = absolute(r[i])
            inner = at_most(size, sigma)
            out[i] = inner * (size + size - inner)
    elif loss.kind == HYPERSURFACE:
        for i in range(n):
            # sqrt(1 + t) - 1 = t / (sqrt(1 + t) + 1), which does not cancel
            size = absolute(r[i])
            inner = at_most(size * inverse, <floating>1e18)
            out[i] = sigma * size * (inner / (square_root(one + inner * inner) + one))
    elif loss.kind == WELSCH:
        for i in range(n):
            out[i] = half_variance * one_minus_exp_minus(_square(r[i] * inverse))
    elif loss.kind == BISQUARE:
        for i in range(n):
            t = at_most(_square(r[i] * inverse), one)
            out[i] = t * (three + t * (t - three))
    else:
        for i in range(n):
            out[i] = log_one_plus(_square(at_most(absolute(r[i]), cutoff) * inverse))


cdef inline void loss_weights(
    const Loss* loss, const floating* r, floating* out, Py_ssize_t n,
) noexcept nogil:
    # derivative(r) / r, scaled to 1 at r = 0; 1 / |r| for the absolute loss
    cdef floating sigma = loss.sigma, inverse = 1 / loss.sigma, cutoff = loss.cutoff
    cdef floating zero = 0, one = 1
    cdef floating weight
    cdef Py_ssize_t i
    if loss.kind == SQUARED:
        for i in range(n):
            out[i] = one
    elif loss.kind == ABSOLUTE:
        for i in range(n):
            out[i] = one / absolute(r[i])
    elif loss.kind == HUBER:
        for i in range(n):
            out[i] = at_most(sigma / absolute(r[i]), one)
    elif loss.kind == HYPERSURFACE:
        for i in range(n):
            out[i] = one / square_root(one + _square(r[i] * inverse))
    elif loss.kind == WELSCH:
        for i in range(n):
            out[i] = exp_minus(_square(r[i] * inverse))
    elif loss.kind == BISQUARE:
        for i in range(n):
            out[i] = _square(one - at_most(_square(r[i] * inverse), one))
    else:
        for i in range(n):
            weight = one / (one + _square(r[i] * inverse))
            out[i] = zero if absolute(r[i]) > cutoff else weight


cdef inline void loss_curvatures(
    const Loss* loss, const floating* r, floating* out, Py_ssize_t n,
) noexcept nogil:
    # The derivative of r * weight(r): the second derivative, scaled to 1 at r = 0
    cdef floating sigma = loss.sigma, inverse = 1 / loss.sigma, cutoff = loss.cutoff
    cdef floating zero = 0, one = 1
    cdef floating weight, t
    cdef Py_ssize_t i
    if loss.kind == SQUARED or loss.kind == ABSOLUTE:
        for i in range(n):
            out[i] = one if loss.kind == SQUARED else zero
    elif loss.kind == HUBER:
        for i in range(n):
            out[i] = zero if absolute(r[i]) > sigma else one
    elif loss.kind == HYPERSURFACE:
        for i in range(n):
            weight = one / square_root(one + _square(r[i] * inverse))
            out[i] = weight * weight * weight
    elif loss.kind == WELSCH:
        for i in range(n):
            t = at_most(_square(r[i] * inverse), <floating>1e3)
            out[i] = (one - t - t) * exp_minus(t)
    elif loss.kind == BISQUARE:
        for i in range(n):
            t = at_most(_square(r[i] * inverse), one)
            out[i] = (one - t) * (one - <floating>5 * t)
    else:
        for i in range(n):
            weight = one / (one + _square(r[i] * inverse))
            out[i] = zero if absolute(r[i]) > cutoff else weight * (weight + weight - one)
