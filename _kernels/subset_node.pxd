# One node of the search: some columns are in, some are out, and the rest are free.

from libc.string cimport memcpy

from subset_factor cimport Factor, Panel, build_dual, build_primal, project_out, worn_fraction
from subset_form cimport (
    eliminate_matrix, eliminate_vectors, move_last, pivot_change, pivot_changes,
)

cdef enum:
    # Up to this many further columns are enumerated from the primal form, without branching.
    ENUMERATED = 2
    # Beyond this many free columns, inverting their triangle would hold up an interrupt.
    MAX_DUAL = 1200


cdef struct Node:
    int* free
    double* primal
    double* dual
    double* cost            # the rise in `dual_rss` from leaving each free column out
    Py_ssize_t n_free
    Py_ssize_t n_inside     # a prefix of the walk's list of columns that are in
    Py_ssize_t smallest     # the range of sizes that may still hold a record
    Py_ssize_t largest
    double rss              # lower bound for the columns inside, alone
    double rss_floor
    double dual_rss         # lower bound for the columns inside and all free ones
    double bound            # the best such bound, here or at an ancestor
    int group               # the group whose other columns must follow the last move, or -1
    bint group_inside
    bint has_dual
    bint collinear          # some free column all but depends on the others
    bint worn               # the forms must be rebuilt before use


cdef inline Py_ssize_t room(const Node* node) noexcept nogil:
    return node.largest - node.n_inside


cdef inline bint is_collinear(const Node* node, Py_ssize_t j) noexcept nogil:
    # The product of the two diagonals is the variance inflation factor.
    return node.primal[j] * node.dual[j] * worn_fraction() > 1


cdef inline bint allows_dual(const Node* node, const Factor* factor) noexcept nogil:
    return node.n_free <= MAX_DUAL and node.n_inside + node.n_free <= factor.dual_size


cdef inline void rebuild(
    Node* node, const Factor* factor, const int* inside, Py_ssize_t stride, double* scratch,
) noexcept nogil:
    cdef Py_ssize_t n = node.n_free, j
    cdef Panel panel = project_out(factor, inside, node.n_inside, node.free, n, scratch)
    node.rss = build_primal(&panel, factor.tolerance, node.primal, stride)
    node.rss_floor = node.rss * worn_fraction()
    node.worn = node.collinear = False
    node.has_dual = room(node) > ENUMERATED and allows_dual(node, factor)
    if node.has_dual:
        scratch += (factor.n_columns + 1) * factor.n_rows
        node.dual_rss = build_dual(&panel, factor.tolerance, node.dual, stride, scratch)
        node.bound = max(node.bound, node.dual_rss)
        pivot_changes(node.dual, stride, n, node.cost)
        for j in range(n):
            node.collinear |= is_collinear(node, j)


cdef inline bint may_improve(const Node* node, Py_ssize_t size, double limit) noexcept nogil:
    # A subset under the limit must hold every column that costs too much to leave out.
    cdef double allowance = limit - node.dual_rss
    cdef Py_ssize_t needed = node.n_inside, j
    if node.bound >= limit:
        return False
    if node.has_dual:
        for j in range(node.n_free):
            needed += node.cost[j] >= allowance
    return needed <= size


cdef inline bint narrow(Node* node, const double* limit) noexcept nogil:
    # Shrink the range of sizes. Returns whether any is left.
    node.smallest = max(node.smallest, node.n_inside)
    node.largest = min(node.largest, node.n_inside + node.n_free)
    while node.largest >= node.smallest:
        if may_improve(node, node.largest, limit[node.largest]):
            return True
        node.largest -= 1
    return False


cdef inline Py_ssize_t most_useful(const Node* node, Py_ssize_t stride) noexcept nogil:
    # The column to branch on: the dearest to leave out or, where that says nothing, the best
    # to put in.
    cdef Py_ssize_t best = 0, j
    cdef double most = -1, use
    if node.has_dual and not node.collinear:
        for j in range(node.n_free):
            best = j if node.cost[j] > most else best
            most = max(most, node.cost[j])
        return best
    for j in range(node.n_free):
        if node.has_dual and not is_collinear(node, j):
            use = node.cost[j]
        else:
            use = pivot_change(node.primal, stride, j)
        if use > most:
            best, most = j, use
    return best


cdef inline int detach(Node* node, Py_ssize_t j, Py_ssize_t stride) noexcept nogil:
    # Move free column j just past the end of the free ones, ready for elimination.
    cdef Py_ssize_t last = node.n_free - 1
    cdef int column = node.free[j]
    node.n_free = last
    node.free[j] = node.free[last]
    move_last(node.primal, stride, j, last)
    if node.has_dual:
        node.cost[j] = node.cost[last]
        move_last(node.dual, stride, j, last)
    return column


cdef inline void put_in(Node* node, const double* primal, Py_ssize_t stride) noexcept nogil:
    # Take in the detached column, reading the form from before the move in `primal`.
    cdef Py_ssize_t n = node.n_free
    cdef double inverse = 1 / primal[n]
    node.n_inside += 1
    node.rss -= pivot_change(primal, stride, n)
    node.worn = not eliminate_vectors(primal, stride, n, node.primal) or node.rss < node.rss_floor
    if room(node) > 1:
        eliminate_matrix(primal, stride, n, inverse, node.primal)


cdef inline bint leave_out(
    Node* node, const double* dual, Py_ssize_t stride, const double* limit,
) noexcept nogil:
    # Likewise leave it out. Returns whether the node may still hold a record.
    cdef Py_ssize_t n = node.n_free
    cdef double inverse
    if not node.has_dual:
        return narrow(node, limit)
    inverse = 1 / dual[n]
    node.dual_rss += pivot_change(dual, stride, n)
    node.bound = max(node.bound, node.dual_rss)
    node.worn = not eliminate_vectors(dual, stride, n, node.dual)
    pivot_changes(node.dual, stride, n, node.cost)
    if not narrow(node, limit):
        return False
    if room(node) > ENUMERATED:
        eliminate_matrix(dual, stride, n, inverse, node.dual)
    else:
        node.has_dual = False
    return True


cdef inline void fork(Node* node, Node* child) noexcept nogil:
    # The child will put the detached column in, and the node will leave it out. Each keeps the
    # form that its move does not change, and gets a spare buffer for the other.
    cdef Node spare = child[0]
    child[0] = node[0]
    child.free, child.cost, child.primal = spare.free, spare.cost, spare.primal
    node.dual = spare.dual
    memcpy(child.free, node.free, node.n_free * sizeof(int))
    memcpy(child.cost, node.cost, node.n_free * sizeof(double))
