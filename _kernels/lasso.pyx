"""The elastic net on standardised columns, along a sequence of penalties."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, int64_t

from lasso_columns cimport DENSE, GRAM, SPARSE, SPARSE_COST
from lasso_screen cimport admit, entry_level, find_suspects, pull_of
from lasso_solve cimport Progress, advance
from lasso_state cimport State, clip, duality_gap, gradient_of, measure, reset_residual
from table cimport open_table


cdef class Solver:
    """The problem of lasso_state.pxd, with its last solution as the start of the next.

    `columns` is one of the forms in steadfit._solvers.lasso.columns. The rows of `terms` are the
    L1 factors, the square roots of the L2 factors, the lower and upper bounds, and the start.
    """

    cdef State s
    cdef Progress progress
    cdef dict memory

    def __init__(
        self, columns, const double[::1] target, double target_square, const double[:, ::1] terms,
    ):
        self.memory = {"inputs": (columns, target, terms)}
        self.s.memory = <void*>self.memory
        self.s.columns.length, self.s.columns.count = columns.shape
        self.s.columns.n_threads = 1
        if (target.shape[0] != self.s.columns.length or terms.shape[0] != 5
                or terms.shape[1] != self.s.columns.count):
            raise ValueError("the target or the terms do not match the columns")
        self.s.target, self.s.target_square = &target[0], target_square
        self.s.l1_factor, self.s.root_l2_factor = &terms[0, 0], &terms[1, 0]
        self.s.lower, self.s.upper = &terms[2, 0], &terms[3, 0]
        self._allocate()
        self._open(columns)
        self._start(&terms[4, 0])

    cdef _allocate(self):
        cdef State* s = &self.s
        cdef double[:, ::1] numbers = np.zeros((11, s.columns.count))
        cdef int64_t[:, ::1] slots = np.zeros((8, s.columns.count), np.int64)
        cdef double[:, ::1] residuals = np.zeros((6, s.columns.length // 8 * 8 + 8))
        self.memory["scratch"] = numbers, slots, residuals
        s.coef, s.gradient, s.reach = &numbers[0, 0], &numbers[1, 0], &numbers[2, 0]
        s.products, s.slopes, s.steps = &numbers[3, 0], &numbers[4, 0], &numbers[5, 0]
        s.search, s.remainder, s.ridge = &numbers[6, 0], &numbers[7, 0], &numbers[10, 0]
        self.progress.earlier, self.progress.latest = &numbers[8, 0], &numbers[9, 0]
        s.stamp, s.screened, s.factored = &slots[0, 0], &slots[1, 0], <char*>&slots[2, 0]
        s.working, s.chosen = <Py_ssize_t*>&slots[3, 0], <Py_ssize_t*>&slots[4, 0]
        s.pending, s.factor.members = <Py_ssize_t*>&slots[5, 0], <Py_ssize_t*>&slots[6, 0]
        s.columns.vectors = <const double**>&slots[7, 0]
        s.residual, s.image, s.zeros = &residuals[0, 0], &residuals[1, 0], &residuals[2, 0]
        s.direction, s.direction_sketch = &residuals[3, 0], <int16_t*>&residuals[4, 0]
        s.columns.second_half = &residuals[5, 0]

    cdef _open(self, columns):
        cdef const double[:, ::1] gram
        cdef const double[::1] values, means, root_weights
        cdef const int16_t[:, ::1] sketch
        cdef const int32_t[::1] rows
        cdef const int64_t[::1] starts
        cdef Py_ssize_t j
        self.s.columns.cost = self.s.columns.length
        if hasattr(columns, "gram"):
            self.s.columns.form, gram = GRAM, columns.gram
            for j in range(self.s.columns.count):
                self.s.columns.vectors[j] = &gram[j, 0]
            self.s.columns.cost *= 0.5  # a gradient costs nothing
        elif hasattr(columns, "sketch"):
            root_weights, sketch = columns.root_weights, columns.sketch
            self.s.columns.form, self.s.columns.center = DENSE, columns.center
            self.s.columns.table = open_table(columns.view)
            self.s.columns.root_weights, self.s.columns.sketch = &root_weights[0], &sketch[0, 0]
        else:
            _, values, rows, starts, means = columns
            self.s.columns.form, self.s.columns.starts = SPARSE, &starts[0]
            self.s.columns.values, self.s.columns.rows = &values[0], &rows[0]
            self.s.columns.means = &means[0]
            self.s.columns.cost = SPARSE_COST * (8 + values.shape[0] / <double>means.shape[0])

    cdef _start(self, const double* start):
        cdef State* s = &self.s
        cdef Py_ssize_t j, count = 0
        for j in range(s.columns.count):
            s.coef[j], s.reach[j] = clip(start[j], s.lower[j], s.upper[j]), INFINITY
            s.chosen[count] = j
            count += s.coef[j] != 0
        admit(s, count)
        reset_residual(s)
        s.smallest_pivot, s.l1 = 1, INFINITY
        s.credit = 1e7 + 4 * s.columns.cost * s.columns.count

    @property
    def smallest_pivot(self):
        """The least squared distance met between a free column and the span of earlier ones."""
        return self.s.smallest_pivot

    def solve(
        self, const double[::1] l1, const double[::1] root_l2, double tol, Py_ssize_t max_rounds,
        Py_ssize_t max_loaded, const double[:, ::1] units, double[:, ::1] coefs,
        double[:, ::1] reports, int n_threads,
    ):
        """Solve each penalty in turn, and return how many needed at most `max_loaded` columns.

        The non-zero coefficients, times units[0], go to the rows of `coefs`. The rows of `reports`
        receive their product with units[1], the duality gap, the number of rounds, and 1 if the
        solution is certified.
        """
        cdef Py_ssize_t t, count = l1.shape[0]
        if (root_l2.shape[0] != count or coefs.shape[0] != count or reports.shape[1] != count
                or reports.shape[0] != 4 or units.shape[0] != 2
                or not coefs.shape[1] == units.shape[1] == self.s.columns.count):
            raise ValueError("the outputs do not match the penalties")
        self.progress.tol, self.progress.max_rounds = tol, max_rounds
        self.progress.max_loaded, self.s.columns.n_threads = max_loaded, n_threads
        with nogil:
            for t in range(count):
                if not advance(&self.s, &self.progress, l1[t], root_l2[t]):
                    count = t
                    break
                reports[0, t] = self._write(&units[0, 0], &units[1, 0], &coefs[t, 0])
                reports[1, t], reports[2, t] = duality_gap(&self.s), self.progress.rounds
                reports[3, t] = self.progress.converged
        return count

    cdef double _write(self, const double* units, const double* means, double* out) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t i, j
        for i in range(self.s.n_working):
            j = self.s.working[i]
            out[j] = self.s.coef[j] * units[j]
            total += out[j] * means[j]
        return total

    def entry_level(self):
        """The smallest l1 at which no penalised coefficient would grow from its present value."""
        return entry_level(&self.s)

    def unused_correlation(self):
        """The largest pull of a zero coefficient over the length of the residual, a little high
        for dense columns outside the working set."""
        cdef State* s = &self.s
        cdef double pull = 0
        cdef Py_ssize_t i, j
        measure(s)
        for i in range(find_suspects(s, 0)):
            pull = max(pull, s.steps[i])
        for i in range(s.n_working):
            j = s.working[i]
            if s.coef[j] == 0:
                pull = max(pull, pull_of(s, j, gradient_of(s, j)) - s.noise)
        return pull / max(s.residual_norm, 1e-7)
