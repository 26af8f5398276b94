# Elementary functions without branches or library calls, so that loops over them vectorise.
# Literals are cast, since Cython would otherwise widen float32 arithmetic to float64.

from cython cimport floating
from libc.math cimport fabs, fabsf, sqrt, sqrtf
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy


cdef inline floating absolute(floating x) noexcept nogil:
    if floating is float:
        return fabsf(x)
    else:
        return fabs(x)


cdef inline floating square_root(floating x) noexcept nogil:
    if floating is float:
        return sqrtf(x)
    else:
        return sqrt(x)


cdef inline floating at_most(floating x, floating limit) noexcept nogil:
    # NaN passes through.
    return limit if limit < x else x


cdef inline floating _split_exp(floating t, floating* power) noexcept nogil:
    # exp(-t) = power * (1 + result) for t >= 0, with power = 2^k and |log(1 + result)| < 0.35.
    # Adding 1.5 * 2^52 (or 2^23) rounds k to an integer and leaves it in the low bits.
    cdef floating limit = 80 if floating is float else 700
    cdef floating magic = 12582912.0 if floating is float else 6755399441055744.0
    cdef floating x = -at_most(t, limit)
    cdef floating rounded = x * <floating>1.4426950408889634 + magic
    cdef floating k = rounded - magic
    cdef floating series, two_to_k
    cdef uint32_t bits32
    cdef uint64_t bits64
    x = (x - k * <floating>0.693145751953125) - k * <floating>1.4286068203094173e-06
    if floating is float:
        memcpy(&bits32, &rounded, 4)
        bits32 = (bits32 + 127) << 23
        memcpy(&two_to_k, &bits32, 4)
        series = 1.0 / 5040
    else:
        memcpy(&bits64, &rounded, 8)
        bits64 = (bits64 + 1023) << 52
        memcpy(&two_to_k, &bits64, 8)
        series = (x * (1.0 / 6227020800.0) + 1.0 / 479001600) * x + 1.0 / 39916800
        series = ((series * x + 1.0 / 3628800) * x + 1.0 / 362880) * x + 1.0 / 40320
        series = series * x + 1.0 / 5040
    series = (series * x + <floating>(1.0 / 720)) * x + <floating>(1.0 / 120)
    series = (series * x + <floating>(1.0 / 24)) * x + <floating>(1.0 / 6)
    power[0] = <floating>0 if t > limit else two_to_k
    return x + x * x * (series * x + <floating>0.5)


cdef inline floating exp_minus(floating t) noexcept nogil:
    # exp(-t) for t >= 0; exactly 0 before it would become subnormal
    cdef floating power
    cdef floating excess = _split_exp(t, &power)
    return power * excess + power


cdef inline floating one_minus_exp_minus(floating t) noexcept nogil:
    # 1 - exp(-t) for t >= 0, without cancellation near 0
    cdef floating power
    cdef floating excess = _split_exp(t, &power)
    return (<floating>1 - power) - power * excess


cdef inline floating log_one_plus(floating t) noexcept nogil:
    # log(1 + t) for t >= 0. With 1 + t = 2^k * m and sqrt(1/2) <= m < sqrt(2),
    # log(m) = 2 * atanh(s), where s = (m - 1) / (m + 1).
    cdef floating m = <floating>1 + t
    cdef floating k, f, s, z, series
    cdef uint32_t bits32, exponent32
    cdef uint64_t bits64, exponent64
    if floating is float:
        memcpy(&bits32, &m, 4)
        exponent32 = (bits32 - 0x3f3504f3U) >> 23
        bits32 -= exponent32 << 23
        memcpy(&m, &bits32, 4)
        k = <float><int>exponent32
    else:
        memcpy(&bits64, &m, 8)
        exponent64 = (bits64 - 0x3fe6a09e667f3bcdULL) >> 52
        bits64 -= exponent64 << 52
        memcpy(&m, &bits64, 8)
        # AVX2 cannot convert 64-bit integers: place k in the low bits of 2^52 instead.
        exponent64 |= 0x4330000000000000ULL
        memcpy(&k, &exponent64, 8)
        k -= 4503599627370496.0
    f = t if k == <floating>0 else m - <floating>1
    s = f / (<floating>2 + f)
    z = s * s
    if floating is float:
        series = 2.0 / 9
    else:
        series = ((z * (2.0 / 21) + 2.0 / 19) * z + 2.0 / 17) * z + 2.0 / 15
        series = ((series * z + 2.0 / 13) * z + 2.0 / 11) * z + 2.0 / 9
    series = (series * z + <floating>(2.0 / 7)) * z + <floating>(2.0 / 5)
    series = (series * z + <floating>(2.0 / 3)) * z + <floating>2
    # t - t is NaN for an infinite or NaN t, which is then its own logarithm.
    return k * <floating>0.6931471805599453 + s * series if t - t == <floating>0 else t
