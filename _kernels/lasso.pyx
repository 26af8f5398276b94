"""The elastic net along a sequence of penalties.

This module converts between the user's units and those of lasso_state.pxd, where
b_j = coef_j * norm_j / y_norm and the objective is divided by y_norm^2.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t

from lasso_columns cimport DENSE, GRAM, SPARSE, SPARSE_COST
from lasso_screen cimport FEWEST_ADMITTED, admit, entry_level, find_suspects, pull_of
from lasso_solve cimport Progress, advance
from lasso_state cimport State, clip, duality_gap, gradient_of, measure, reset_residual
from table cimport open_table


cdef class Solver:
    """One target of a `Standardised` design under some `Settings`; see steadfit._solvers.lasso.

    Each solution is the start of the next.
    """

    cdef State s
    cdef Progress progress
    cdef dict memory
    cdef double l1_ratio, y_mean, y_norm
    cdef const double* means
    cdef double* units  # coef_j / b_j
    cdef double* lower  # these two in the user's units
    cdef double* upper

    def __init__(self, design, settings, Py_ssize_t target, start):
        cdef const double[::1] y = design.targets[target], means = design.means
        cdef const double[::1] norms = design.norms
        cdef Py_ssize_t p = design.columns.shape[1]
        if y.shape[0] != design.columns.shape[0] or not (
            means.shape[0] == norms.shape[0] > p + target >= p
        ):
            raise ValueError("the parts of the design differ in shape")
        self.memory = {"design": design, "target": y}
        self.s.memory, self.s.target, self.means = <void*>self.memory, &y[0], &means[0]
        self.y_mean, self.y_norm = means[p + target], norms[p + target] or 1
        self.s.target_square, self.l1_ratio = norms[p + target] > 0, settings.l1_ratio
        self.progress.tol, self.progress.max_rounds = max(settings.tol, 1e-14), settings.max_iter
        self._open(design.columns)
        self._convert(settings, start, &norms[0])
        self._start()

    cdef _open(self, columns):
        cdef const double[:, ::1] gram
        cdef const double[::1] values, means, root_weights
        cdef const int16_t[:, ::1] sketch
        cdef const int32_t[::1] rows
        cdef const int64_t[::1] starts
        cdef Py_ssize_t j
        self.s.columns.length, self.s.columns.count = columns.shape
        self.s.columns.cost, self.s.columns.n_threads = self.s.columns.length, 1
        self._allocate()
        if hasattr(columns, "gram"):
            self.s.columns.form, gram = GRAM, columns.gram
            for j in range(self.s.columns.count):
                self.s.columns.vectors[j] = &gram[j, 0]
            self.s.columns.cost *= 0.5  # a gradient costs nothing
        elif hasattr(columns, "sketch"):
            _, view, root_weights, self.s.columns.center, sketch = columns
            self.s.columns.form, self.s.columns.table = DENSE, open_table(view)
            self.s.columns.root_weights, self.s.columns.sketch = &root_weights[0], &sketch[0, 0]
        else:
            _, values, rows, starts, means = columns
            self.s.columns.form, self.s.columns.starts = SPARSE, &starts[0]
            self.s.columns.values, self.s.columns.rows = &values[0], &rows[0]
            self.s.columns.means = &means[0]
            self.s.columns.cost = SPARSE_COST * (8 + values.shape[0] / <double>means.shape[0])

    cdef _allocate(self):
        cdef State* s = &self.s
        cdef double[:, ::1] numbers = np.zeros((10, s.columns.count))
        cdef int64_t[:, ::1] slots = np.zeros((8, s.columns.count), np.int64)
        cdef double[:, ::1] residuals = np.zeros((6, s.columns.length // 8 * 8 + 8))
        self.memory["scratch"] = numbers, slots, residuals
        s.gradient, s.reach, s.products = &numbers[0, 0], &numbers[1, 0], &numbers[2, 0]
        s.slopes, s.steps, s.search = &numbers[3, 0], &numbers[4, 0], &numbers[5, 0]
        s.remainder, s.ridge = &numbers[6, 0], &numbers[7, 0]
        self.progress.earlier, self.progress.latest = &numbers[8, 0], &numbers[9, 0]
        s.stamp, s.screened, s.factored = &slots[0, 0], &slots[1, 0], <char*>&slots[2, 0]
        s.working, s.chosen = <Py_ssize_t*>&slots[3, 0], <Py_ssize_t*>&slots[4, 0]
        s.pending, s.factor.members = <Py_ssize_t*>&slots[5, 0], <Py_ssize_t*>&slots[6, 0]
        s.columns.vectors = <const double**>&slots[7, 0]
        s.residual, s.image, s.zeros = &residuals[0, 0], &residuals[1, 0], &residuals[2, 0]
        s.direction, s.direction_sketch = &residuals[3, 0], <int16_t*>&residuals[4, 0]
        s.columns.second_half = &residuals[5, 0]

    cdef _convert(self, settings, start, const double* norms):
        cdef State* s = &self.s
        cdef bint standardize = settings.standardize
        cdef double norm, scale
        cdef Py_ssize_t j
        array = self.memory["terms"] = np.empty((8, s.columns.count))
        array[0], array[1], array[2] = settings.penalty_factor, settings.lower, settings.upper
        array[3] = 0.0 if start is None else start
        cdef double[:, ::1] terms = array
        s.l1_factor, self.lower, self.upper = &terms[0, 0], &terms[1, 0], &terms[2, 0]
        s.coef, s.root_l2_factor, self.units = &terms[3, 0], &terms[4, 0], &terms[5, 0]
        s.lower, s.upper = &terms[6, 0], &terms[7, 0]
        for j in range(s.columns.count):
            if norms[j] == 0:  # a constant column is of no use
                self.lower[j] = self.upper[j] = clip(0, self.lower[j], self.upper[j])
            norm = norms[j] or self.y_norm
            scale, self.units[j] = 1 if standardize else norm, self.y_norm / norm
            s.root_l2_factor[j] = min(sqrt(s.l1_factor[j]) / scale, 1e300)
            s.l1_factor[j] = min(s.l1_factor[j] / scale, 1e300)
            s.lower[j], s.upper[j] = self.lower[j] / self.units[j], self.upper[j] / self.units[j]
            s.coef[j] = clip(s.coef[j] / self.units[j], s.lower[j], s.upper[j])
            if not (0 < self.units[j] < INFINITY and -1e100 < s.coef[j] < 1e100):
                raise ValueError(
                    f"coefficient {j} is out of the range of float64: rescale its column or y, "
                    "and check its bounds"
                )

    cdef _start(self):
        cdef State* s = &self.s
        cdef Py_ssize_t j, count = 0
        for j in range(s.columns.count):
            s.reach[j], s.chosen[count] = INFINITY, j
            count += s.coef[j] != 0 or s.columns.count <= FEWEST_ADMITTED
        admit(s, count)
        reset_residual(s)
        s.smallest_pivot, s.l1 = 1, INFINITY
        s.credit = 1e7 + 4 * s.columns.cost * s.columns.count

    @property
    def smallest_pivot(self):
        """The least squared distance met between a free column and the span of earlier ones."""
        return self.s.smallest_pivot

    def solve(self, const double[::1] alphas, Py_ssize_t max_loaded, int n_threads):
        """The fields of `Solutions`; None if they need more than `max_loaded` dense columns."""
        cdef State* s = &self.s
        cdef Py_ssize_t t, count = alphas.shape[0]
        cdef bint converged = True, finished = True
        arrays = (np.zeros((count, s.columns.count)), np.empty(count), np.empty(count),
                  np.empty(count, np.int64))
        cdef double[:, ::1] coefs = arrays[0]
        cdef double[::1] intercepts = arrays[1], gaps = arrays[2]
        cdef int64_t[::1] rounds = arrays[3]
        self.progress.max_loaded, s.columns.n_threads = max_loaded, n_threads
        with nogil:
            for t in range(count):
                finished = advance(s, &self.progress,
                                   min(alphas[t] * self.l1_ratio / self.y_norm, 1e300),
                                   sqrt(alphas[t] * (1 - self.l1_ratio)))
                if not finished:
                    break
                intercepts[t], rounds[t] = self._write(&coefs[t, 0]), self.progress.rounds
                gaps[t] = duality_gap(s) * self.y_norm * self.y_norm
                converged &= self.progress.converged
        s.columns.n_threads = 1
        return (*arrays, converged) if finished else None

    cdef double _write(self, double* coef) noexcept nogil:
        # Returns the intercept. Converting a bound there and back could change its last digit.
        cdef State* s = &self.s
        cdef double offset = 0, b
        cdef Py_ssize_t i, j
        for i in range(s.n_working):
            j = s.working[i]
            b = s.coef[j]
            coef[j] = (self.lower[j] if b == s.lower[j] else self.upper[j] if b == s.upper[j]
                       else clip(b * self.units[j], self.lower[j], self.upper[j]))
            offset += coef[j] * self.means[j]
        return self.y_mean - offset

    def alpha_max(self, int n_threads):
        """The smallest alpha at which every penalised coefficient is as near zero as it may be."""
        cdef double level
        self.progress.max_loaded, self.s.columns.n_threads = self.s.columns.count, n_threads
        with nogil:
            advance(&self.s, &self.progress, 1e300, 0)
            level = entry_level(&self.s)
        self.s.columns.n_threads = 1
        return level * self.y_norm / self.l1_ratio

    def alpha_floor(self):
        """An alpha so small that the L1 penalty of every column is lost in rounding."""
        return 1e-15 * self.y_norm / self.memory["terms"][0].max()

    def unused_correlation(self):
        """The largest correlation between the residual and a column whose coefficient is zero."""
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
