# Depth-first branch and bound below one node, for a fixed amount of work.

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from subset_factor cimport Factor, subset_rss
from subset_form cimport BLOCK, MATRIX, VECTOR, block_has_pair, padded, pair_margin, pivot_change
from subset_node cimport (
    ENUMERATED, Node, allows_dual, detach, fork, leave_out, most_useful, narrow, put_in, rebuild,
    room,
)
from subset_records cimport Records, Rules, is_recorded, record


cdef struct Walk:
    const Factor* factor
    const Rules* rules
    const int* group        # [column]: its group, or -1 if it stands alone
    const int* group_size   # [column]
    Records records
    Node* stack
    Py_ssize_t max_depth
    Py_ssize_t stride
    int* inside
    unsigned char* mask
    double* scratch
    double work             # done so far, in matrix entries touched


cdef inline void mark_inside(Walk* walk, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    memset(walk.mask, 0, walk.rules.n_bytes)
    for j in range(size):
        walk.mask[walk.inside[j] >> 3] |= 1 << (walk.inside[j] & 7)


cdef inline void offer(Walk* walk, Py_ssize_t size) noexcept nogil:
    # Record the first `size` columns of `inside`, if their exact RSS earns it.
    cdef double rss
    mark_inside(walk, size)
    if not is_recorded(walk.rules, &walk.records, size, walk.mask):
        rss = subset_rss(walk.factor, walk.inside, size, walk.scratch)
        record(walk.rules, &walk.records, size, rss, walk.mask)
        walk.work += <double> walk.factor.n_rows * size * size


cdef inline bint wanted(const Walk* walk, const Node* node, Py_ssize_t size) noexcept nogil:
    return node.smallest <= size <= node.largest and node.bound < walk.records.limit[size]


cdef inline void try_singles(Walk* walk, const Node* node) noexcept nogil:
    cdef Py_ssize_t size = node.n_inside + 1, j, found = 0
    cdef const double* vector = node.primal + VECTOR * walk.stride
    cdef double needed = node.rss - walk.records.limit[size]
    for j in range(node.n_free):
        found += vector[j] * vector[j] >= needed * node.primal[j]
    if not found:
        return
    for j in range(node.n_free):
        needed = node.rss - walk.records.limit[size]
        if walk.group[node.free[j]] < 0 and pivot_change(node.primal, walk.stride, j) >= needed:
            walk.inside[size - 1] = node.free[j]
            offer(walk, size)


cdef inline void aim_pairs(
    const Walk* walk, const Node* node, double* reach, double* spare,
) noexcept nogil:
    # The terms of `pair_margin` for the present limit. With nothing to gain, every pair passes.
    cdef double needed = node.rss - walk.records.limit[node.n_inside + 2]
    cdef double scale = 1 / sqrt(needed) if needed > 0 else 0
    cdef double keep = needed > 0
    cdef Py_ssize_t j
    for j in range(node.n_free):
        reach[j] = scale * node.primal[VECTOR * walk.stride + j]
        spare[j] = max(keep * node.primal[j] - reach[j] * reach[j], 0.0)
    for j in range(node.n_free, padded(node.n_free)):
        reach[j], spare[j] = 0, INFINITY


cdef inline bint is_whole(const Walk* walk, int first, int second) noexcept nogil:
    return walk.group[first] == walk.group[second] and walk.group_size[first] <= 2


cdef inline void offer_pairs(
    Walk* walk, const Node* node, Py_ssize_t i, double* reach, double* spare,
) noexcept nogil:
    # Column i with each earlier one that passes the test.
    cdef const double* row = node.primal + (MATRIX + i) * walk.stride
    cdef Py_ssize_t size = node.n_inside + 2, j
    for j in range(i):
        if (
            pair_margin(row[j], reach[i], reach[j], spare[i], spare[j]) <= 0
            and is_whole(walk, node.free[i], node.free[j]) and wanted(walk, node, size)
        ):
            walk.inside[size - 2], walk.inside[size - 1] = node.free[j], node.free[i]
            offer(walk, size)
            aim_pairs(walk, node, reach, spare)


cdef inline void try_pairs(Walk* walk, Node* node) noexcept nogil:
    # The node ends here, so its costs and dual form serve as scratch.
    cdef double* reach = node.cost
    cdef double* spare = node.dual
    cdef Py_ssize_t stride = walk.stride, block, top, i
    aim_pairs(walk, node, reach, spare)
    for block in range(padded(node.n_free) // BLOCK):
        top = block * BLOCK
        if block_has_pair(node.primal + (MATRIX + top) * stride, stride, reach, spare, top):
            for i in range(top, min(top + BLOCK, node.n_free)):
                offer_pairs(walk, node, i, reach, spare)


cdef inline void enumerate_rest(Walk* walk, Node* node) noexcept nogil:
    if wanted(walk, node, node.n_inside + 1):
        try_singles(walk, node)
    if wanted(walk, node, node.n_inside + 2):
        try_pairs(walk, node)


cdef inline Py_ssize_t next_of_group(const Walk* walk, Node* node) noexcept nogil:
    # The place of a free column that must follow the last move, or -1.
    cdef Py_ssize_t j
    if node.group >= 0:
        for j in range(node.n_free):
            if walk.group[node.free[j]] == node.group:
                return j
        node.group = -1
    return -1


cdef inline bint needs_rebuild(const Walk* walk, const Node* node) noexcept nogil:
    # A missing dual form is worth a rebuild only above a large subtree.
    return node.worn or (
        not node.has_dual and room(node) > ENUMERATED + 2 and allows_dual(node, walk.factor)
    )


cdef inline Py_ssize_t step(Walk* walk, Node* node) noexcept nogil:
    # Advance the node on top of the stack. Returns the change in the stack's height.
    cdef const double* limit = walk.records.limit
    cdef Py_ssize_t stride = walk.stride, j
    cdef double size = node.n_inside + node.n_free
    cdef Node* child = node + 1
    cdef int column
    if not narrow(node, limit):
        return -1
    if needs_rebuild(walk, node):
        rebuild(node, walk.factor, walk.inside, stride, walk.scratch)
        walk.work += walk.factor.n_rows * size * (node.n_inside + size / 8)
        walk.work += node.has_dual * size * size * node.n_free
        if not narrow(node, limit):
            return -1
    walk.work += node.n_free * node.n_free + 200

    j = next_of_group(walk, node)
    if j >= 0:
        walk.inside[node.n_inside] = detach(node, j, stride)
        if node.group_inside:
            put_in(node, node.primal, stride)
            return 0
        return 0 if leave_out(node, node.dual, stride, limit) else -1

    if node.smallest == node.n_inside:
        if node.rss < limit[node.n_inside]:
            offer(walk, node.n_inside)
        node.smallest += 1
    if room(node) <= ENUMERATED:
        enumerate_rest(walk, node)
        return -1

    column = detach(node, most_useful(node, stride), stride)
    walk.inside[node.n_inside] = column
    node.group = walk.group[column]
    fork(node, child)
    node.group_inside, child.group_inside = False, True
    put_in(child, node.primal, stride)
    if leave_out(node, child.dual, stride, limit):
        return 1
    node[0], child[0] = child[0], node[0]
    return 0


cdef inline Py_ssize_t descend(Walk* walk, double budget) noexcept nogil:
    # Search from the first node of the stack. Returns the number of nodes left on it.
    cdef Py_ssize_t height = 1 + step(walk, walk.stack)
    # The first step built the forms: make that worth while, within about 0.2 s.
    budget = max(budget, walk.work + min(7 * walk.work, 1e9))
    while 0 < height < walk.max_depth and walk.work < budget:
        height += step(walk, walk.stack + height - 1)
    return height
