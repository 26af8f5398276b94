"""What this CPU and this build can do. Compiled for the baseline only."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define HAS_AVX2 0
    #endif
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #endif
    """
    bint HAS_AVX2
    bint HAS_OPENMP
    int omp_get_max_threads()


def has_avx2():
    return HAS_AVX2


def has_openmp():
    return HAS_OPENMP


def max_threads():
    return omp_get_max_threads()
