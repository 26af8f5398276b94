cdef inline double* aligned(double* work) noexcept nogil:
    # The next cache line, at most 7 numbers on. Vector loads that straddle two cost double.
    return work + (-<size_t>work) % 64 // sizeof(double)
