# The one place that calls BLAS and LAPACK. Matrices are column-major; a C-ordered array is its
# own transpose. Sizes are narrowed to SciPy's 32-bit integers here, so pass tiles, not whole data.

from cython cimport floating
from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk, dtrsm, dtrsv, sgemm, sgemv, ssyrk
from scipy.linalg.cython_lapack cimport dpotrf

ctypedef int blas_size


cdef inline void gemm(
    char trans_a, char trans_b, blas_size m, blas_size n, blas_size k,
    floating alpha, const floating* a, blas_size lda, const floating* b, blas_size ldb,
    floating beta, floating* c, blas_size ldc,
) noexcept nogil:
    # C (m x n) = alpha * op(A) @ op(B) + beta * C, with op given as c'N' or c'T'
    if floating is float:
        sgemm(&trans_a, &trans_b, &m, &n, &k, &alpha, <float*>a, &lda, <float*>b, &ldb,
              &beta, c, &ldc)
    else:
        dgemm(&trans_a, &trans_b, &m, &n, &k, &alpha, <double*>a, &lda, <double*>b, &ldb,
              &beta, c, &ldc)


cdef inline void gemv(
    char trans, blas_size m, blas_size n, floating alpha, const floating* a, blas_size lda,
    const floating* x, floating beta, floating* y,
) noexcept nogil:
    # y = alpha * op(A) @ x + beta * y, with A m x n
    cdef blas_size step = 1
    if floating is float:
        sgemv(&trans, &m, &n, &alpha, <float*>a, &lda, <float*>x, &step, &beta, y, &step)
    else:
        dgemv(&trans, &m, &n, &alpha, <double*>a, &lda, <double*>x, &step, &beta, y, &step)


cdef inline void syrk(
    char triangle, char trans, blas_size n, blas_size k, floating alpha,
    const floating* a, blas_size lda, floating beta, floating* c, blas_size ldc,
) noexcept nogil:
    # One triangle (c'U' or c'L') of C (n x n) = alpha * op(A) @ op(A).T + beta * C
    if floating is float:
        ssyrk(&triangle, &trans, &n, &k, &alpha, <float*>a, &lda, &beta, c, &ldc)
    else:
        dsyrk(&triangle, &trans, &n, &k, &alpha, <double*>a, &lda, &beta, c, &ldc)


cdef inline void trsm(
    char side, char triangle, char trans, char diagonal, blas_size m, blas_size n,
    const double* a, blas_size lda, double* b, blas_size ldb,
) noexcept nogil:
    # B (m x n) = inv(op(A)) @ B for side c'L', B @ inv(op(A)) for c'R'; diagonal c'U' means ones
    cdef double alpha = 1
    dtrsm(&side, &triangle, &trans, &diagonal, &m, &n, &alpha, <double*>a, &lda, b, &ldb)


cdef inline void trsv(
    char triangle, char trans, blas_size n, const double* a, blas_size lda, double* x,
) noexcept nogil:
    # x = inv(op(A)) @ x
    cdef char diagonal = c'N'
    cdef blas_size step = 1
    dtrsv(&triangle, &trans, &diagonal, &n, <double*>a, &lda, x, &step)


cdef inline int potrf(char triangle, blas_size n, double* a, blas_size lda) noexcept nogil:
    # Cholesky factor in place. Returns 0, or the order of the first minor that is not positive.
    cdef blas_size info = 0
    dpotrf(&triangle, &n, a, &lda, &info)
    return info
