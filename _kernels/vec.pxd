# Vector loops. Sums are spread over explicit lanes, so that the compiler vectorises them
# without permission to reorder floating-point arithmetic.

from cython cimport floating

cdef enum:
    LANES = 16


cdef inline Py_ssize_t count_blocks(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return (n + size - 1) // size


cdef inline floating sum_lanes(floating* lanes) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES // 2):
        lanes[k] += lanes[k + LANES // 2]
    for k in range(LANES // 4):
        lanes[k] += lanes[k + LANES // 4]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline floating dot(const floating* x, const floating* y, Py_ssize_t n) noexcept nogil:
    cdef floating lanes[LANES]
    cdef floating tail = 0
    cdef Py_ssize_t block, k
    for k in range(LANES):
        lanes[k] = 0
    for block in range(n // LANES):
        for k in range(LANES):
            lanes[k] += x[block * LANES + k] * y[block * LANES + k]
    for k in range(n - n % LANES, n):
        tail += x[k] * y[k]
    return sum_lanes(&lanes[0]) + tail


cdef inline floating total(const floating* x, Py_ssize_t n) noexcept nogil:
    cdef floating lanes[LANES]
    cdef floating tail = 0
    cdef Py_ssize_t block, k
    for k in range(LANES):
        lanes[k] = 0
    for block in range(n // LANES):
        for k in range(LANES):
            lanes[k] += x[block * LANES + k]
    for k in range(n - n % LANES, n):
        tail += x[k]
    return sum_lanes(&lanes[0]) + tail


cdef inline void axpy(floating a, const floating* x, floating* y, Py_ssize_t n) noexcept nogil:
    # y += a * x
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]


cdef inline void fill(floating* x, floating value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = value
