from cpython.exc cimport PyErr_CheckSignals


cdef inline int check_interrupt() except -1 with gil:
    # Taking the GIL can cost 5 ms beside a busy Python thread: call this every 20 to 50 ms
    # of work, between parallel regions.
    return PyErr_CheckSignals()
