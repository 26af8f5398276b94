"""Branch and bound for the subsets of columns with the least residual sum of squares.

The open nodes of the tree live with the caller, as rows of FREE, INSIDE and OUTSIDE marks.
`Search.explore` walks below each node of a batch for a set amount of work, each walk with its own
copy of the records, and merges the copies in order. So nothing depends on the number of threads.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.string cimport memset

from subset_factor cimport Factor, subset_rss
from subset_form cimport MATRIX, padded
from subset_node cimport ENUMERATED, MAX_DUAL, Node, room
from subset_records cimport Records, Rules, merge_records, record, records_at
from subset_walk cimport Walk, descend, mark_inside, step

cdef enum:
    FREE = 0
    INSIDE = 1
    OUTSIDE = 2
    SHARES = 12              # subtrees split off an unfinished walk, for other threads to take
    STACK_DOUBLES = 1 << 23  # for each thread; a walk that would go deeper hands its nodes back


cdef struct OpenNodes:
    # Where the next unfinished node goes. They are written backwards, so the deepest comes last.
    signed char* marks
    Py_ssize_t* sizes
    double* bound


cdef class Search:
    """The problem, the records and the threads' scratch space.

    `columns` holds the factor's columns as rows of unit norm, y last. `group` numbers the groups,
    with -1 for a column on its own. `limit` is the RSS to beat at each size, negative for a size
    that is not wanted. With a `discount`, only the `n_best` least rss / discount[size] are sought.
    Bounds are worked out only at nodes with at most `dual_size` columns that are not out.
    """

    cdef Factor factor
    cdef Rules rules
    cdef Records records
    cdef const double[:, ::1] columns
    cdef const double[::1] discount
    cdef const int[::1] group, group_size
    cdef double[::1] book
    cdef double[:, ::1] reals
    cdef int[:, ::1] integers
    cdef unsigned char[:, ::1] nodes
    cdef Py_ssize_t max_depth, scratch_size, n_threads
    cdef readonly object limit, rss, members
    cdef readonly double work

    def __init__(
        self, const double[:, ::1] columns, const int[::1] group, const int[::1] group_size,
        const double[::1] limit, const double[::1] discount, Py_ssize_t n_best,
        double tolerance, double exact, double tie, Py_ssize_t dual_size, Py_ssize_t n_threads,
    ):
        cdef Py_ssize_t p = columns.shape[0] - 1, n_sizes = limit.shape[0]
        if not (
            0 < p == group.shape[0] == group_size.shape[0] and 0 < n_sizes <= p + 1
            and (discount is None or discount.shape[0] == n_sizes)
            and min(columns.shape[1], n_best, n_threads) > 0
        ):
            raise ValueError("the arrays of a subset search do not match")
        self.columns, self.discount = columns, discount
        self.group, self.group_size = group, group_size
        self.factor = Factor(&columns[0, 0], p, columns.shape[1], tolerance, dual_size)
        self.rules = Rules(n_sizes, n_best, 8 * ((p + 63) // 64), NULL, exact, tie)
        if discount is not None:
            self.rules.discount = &discount[0]
        self.n_threads = n_threads
        self.allocate_records(limit)
        self.allocate_scratch()

    cdef allocate_records(self, limit):
        cdef Py_ssize_t n_sizes = self.rules.n_sizes, n_best = self.rules.n_best
        cdef Py_ssize_t first = n_sizes + n_best, last = first + n_sizes * n_best
        book = np.zeros(last + n_sizes * n_best * self.rules.n_bytes // 8)
        book[:last] = np.inf
        book[:n_sizes] = limit
        self.limit = book[:n_sizes]
        self.rss = book[first:last].reshape(n_sizes, n_best)
        self.members = book[last:].view(np.uint8).reshape(n_sizes, n_best, -1)
        self.book = book
        self.records = records_at(&self.rules, &self.book[0])

    cdef allocate_scratch(self):
        cdef Py_ssize_t p = self.factor.n_columns, n_dual = min(p, MAX_DUAL)
        cdef Py_ssize_t level = level_size(padded(p))
        self.max_depth = max(min(self.rules.n_sizes + 1, STACK_DOUBLES // level), 3)
        self.scratch_size = (p + 1) * self.factor.n_rows + n_dual * (n_dual + 1)
        self.reals = np.zeros((self.n_threads, self.scratch_size + self.max_depth * level + 8))
        self.integers = np.empty((self.n_threads, (self.max_depth + 2) * (p + 16)), np.intc)
        self.nodes = np.empty((self.n_threads, (self.max_depth + 1) * sizeof(Node)), np.uint8)

    cdef Walk start_walk(self, Py_ssize_t thread, double* book) noexcept nogil:
        cdef Walk walk
        walk.factor, walk.rules = &self.factor, &self.rules
        walk.group, walk.group_size = &self.group[0], &self.group_size[0]
        walk.records = records_at(&self.rules, book)
        walk.stack, walk.max_depth = <Node*> &self.nodes[thread, 0], self.max_depth
        walk.inside = &self.integers[thread, 0]
        walk.mask = <unsigned char*> (walk.inside + self.factor.n_columns + 1)
        walk.scratch = &self.reals[thread, 0]
        walk.stride, walk.work = 0, 0
        return walk

    def offer(self, const Py_ssize_t[::1] chosen, double rss=-1):
        """Record this subset if it is good enough. Returns its RSS, computed unless given."""
        cdef Walk walk = self.start_walk(0, &self.book[0])
        cdef Py_ssize_t size = chosen.shape[0], j
        for j in range(size):
            if not (j < self.factor.n_columns and 0 <= chosen[j] < self.factor.n_columns):
                raise IndexError("not a subset of the columns")
            walk.inside[j] = <int> chosen[j]
        with nogil:
            if rss < 0:
                rss = subset_rss(&self.factor, walk.inside, size, walk.scratch)
            if size < self.rules.n_sizes:
                mark_inside(&walk, size)
                record(&self.rules, &self.records, size, rss, walk.mask)
        return rss

    def explore(
        self, const signed char[:, ::1] marks, const Py_ssize_t[:, ::1] sizes,
        const double[::1] bounds, double budget,
    ):
        """Search below each node, given its range of sizes and a lower bound on its RSS.

        Returns the same three arrays for the nodes that are left when the budgets run out.
        """
        cdef Py_ssize_t n = marks.shape[0], depth = self.max_depth + SHARES, task
        if (marks.shape[1], sizes.shape[0], sizes.shape[1], bounds.shape[0]) != (
            self.factor.n_columns, n, 2, n
        ):
            raise ValueError("the arrays of open nodes do not match")
        left = (
            np.empty((n, depth, marks.shape[1]), np.int8), np.empty((n, depth, 2), np.intp),
            np.full((n, depth), np.nan),
        )
        cdef signed char[:, :, ::1] left_marks = left[0]
        cdef Py_ssize_t[:, :, ::1] left_sizes = left[1]
        cdef double[:, ::1] left_bounds = left[2]
        cdef double[:, ::1] books = np.tile(self.book, (n, 1))
        cdef double[::1] work = np.empty(n)
        cdef Records found
        with nogil:
            for task in prange(n, schedule="dynamic", num_threads=max(min(self.n_threads, n), 1)):
                work[task] = self.run(
                    threadid(), &books[task, 0], budget,
                    &marks[task, 0], &sizes[task, 0], bounds[task],
                    OpenNodes(
                        &left_marks[task, depth - 1, 0], &left_sizes[task, depth - 1, 0],
                        &left_bounds[task, depth - 1],
                    ),
                )
            for task in range(n):
                found = records_at(&self.rules, &books[task, 0])
                merge_records(&self.rules, &self.records, &found)
                self.work += work[task]
        is_open = ~np.isnan(left[2])
        return left[0][is_open], left[1][is_open], left[2][is_open]

    cdef double run(
        self, Py_ssize_t thread, double* book, double budget,
        const signed char* marks, const Py_ssize_t* sizes, double bound, OpenNodes left,
    ) noexcept nogil:
        cdef Walk walk = self.start_walk(thread, book)
        cdef Node* root = walk.stack
        cdef Py_ssize_t height, level, change
        lay_out_stack(&walk, marks, walk.scratch + self.scratch_size)
        read_marks(&walk, marks, root)
        root.smallest, root.largest = sizes[0], min(sizes[1], self.rules.n_sizes - 1)
        root.bound = root.dual_rss = bound
        height = descend(&walk, budget)
        if height == 0:
            return walk.work
        for level in range(height - 1, 0, -1):
            hand_back(&walk, root + level, &left)
        for _ in range(SHARES):
            change = step(&walk, root) if room(root) > ENUMERATED + 1 else 0
            if change < 0:
                return walk.work
            if change > 0:
                hand_back(&walk, root + 1, &left)
        hand_back(&walk, root, &left)
        return walk.work


cdef inline Py_ssize_t level_size(Py_ssize_t stride) noexcept nogil:
    # Two forms and the costs.
    return (2 * (MATRIX + stride) + 1) * stride


cdef void lay_out_stack(Walk* walk, const signed char* marks, double* space) noexcept nogil:
    # Rows as short as this walk's free columns allow, aligned to cache lines.
    cdef Py_ssize_t p = walk.factor.n_columns, n_free = 0, j, level
    cdef Node* node
    for j in range(p):
        n_free += marks[j] == FREE
    walk.stride = padded(max(n_free, 1))
    space += (-<size_t> space & 63) // sizeof(double)
    for level in range(walk.max_depth):
        node = walk.stack + level
        node.free = walk.inside + (level + 2) * (p + 16)
        node.cost = space + level * level_size(walk.stride)
        node.primal = node.cost + walk.stride
        node.dual = node.primal + (MATRIX + walk.stride) * walk.stride


cdef void read_marks(Walk* walk, const signed char* marks, Node* node) noexcept nogil:
    cdef int j
    node.n_free = node.n_inside = 0
    node.group, node.has_dual, node.worn = -1, False, True
    for j in range(walk.factor.n_columns):
        if marks[j] == FREE:
            node.free[node.n_free] = j
            node.n_free += 1
        elif marks[j] == INSIDE:
            walk.inside[node.n_inside] = j
            node.n_inside += 1


cdef void hand_back(const Walk* walk, const Node* node, OpenNodes* left) noexcept nogil:
    cdef signed char* marks = left.marks
    cdef Py_ssize_t j
    memset(marks, OUTSIDE, walk.factor.n_columns)
    for j in range(node.n_inside):
        marks[walk.inside[j]] = INSIDE
    for j in range(node.n_free):
        if node.group < 0 or walk.group[node.free[j]] != node.group:
            marks[node.free[j]] = FREE
        elif node.group_inside:
            marks[node.free[j]] = INSIDE
    left.sizes[0], left.sizes[1], left.bound[0] = node.smallest, node.largest, node.bound
    left.marks -= walk.factor.n_columns
    left.sizes -= 2
    left.bound -= 1
