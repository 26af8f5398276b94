# The best subsets found so far, and the RSS that a subset of each size must beat to join them.

from libc.math cimport sqrt
from libc.string cimport memcmp, memcpy, memmove


cdef struct Rules:
    Py_ssize_t n_sizes      # sizes run from 0 to n_sizes - 1
    Py_ssize_t n_best
    Py_ssize_t n_bytes      # of one subset's bit mask
    const double* discount  # subsets of all sizes compete on rss / discount[size]; or NULL
    double exact            # an RSS up to this is an exact fit, recorded as 0
    double tie              # residual norms within this fraction of each other are equal


cdef struct Records:
    double* limit           # [size]; negative once nothing of that size is wanted
    double* scores          # [place], over all sizes
    double* rss             # [size, place]
    unsigned char* members  # [size, place, byte]


cdef inline Records records_at(const Rules* rules, double* buffer) noexcept nogil:
    cdef Records records
    records.limit = buffer
    records.scores = records.limit + rules.n_sizes
    records.rss = records.scores + rules.n_best
    records.members = <unsigned char*> (records.rss + rules.n_sizes * rules.n_best)
    return records


cdef inline bint is_recorded(
    const Rules* rules, const Records* records, Py_ssize_t size, const unsigned char* mask,
) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(size * rules.n_best, (size + 1) * rules.n_best):
        if records.rss[place] > 2:  # y has unit norm, so this place and the rest are empty
            break
        if memcmp(records.members + place * rules.n_bytes, mask, rules.n_bytes) == 0:
            return True
    return False


cdef inline Py_ssize_t insert_sorted(double* values, Py_ssize_t n, double value) noexcept nogil:
    # Insert after any equal values, pushing the largest out. Returns the place, or n.
    cdef Py_ssize_t place = n
    while place > 0 and value < values[place - 1]:
        place -= 1
    if place < n:
        memmove(values + place + 1, values + place, (n - 1 - place) * sizeof(double))
        values[place] = value
    return place


cdef inline void record(
    const Rules* rules, Records* records, Py_ssize_t size, double rss, const unsigned char* mask,
) noexcept nogil:
    cdef Py_ssize_t n_best = rules.n_best, n_bytes = rules.n_bytes, place
    cdef unsigned char* slot
    if rss <= rules.exact:
        rss = 0
    if rss >= records.limit[size] or is_recorded(rules, records, size, mask):
        return
    place = insert_sorted(records.rss + size * n_best, n_best, rss)
    slot = records.members + (size * n_best + place) * n_bytes
    memmove(slot + n_bytes, slot, (n_best - 1 - place) * n_bytes)
    memcpy(slot, mask, n_bytes)
    tighten_limits(rules, records, size, rss)


cdef inline void tighten_limits(
    const Rules* rules, Records* records, Py_ssize_t size, double rss,
) noexcept nogil:
    cdef double* limit = records.limit
    cdef double worst = records.rss[(size + 1) * rules.n_best - 1]
    cdef double norm = sqrt(worst) * (1 - rules.tie) - 1e-3 * sqrt(rules.exact)
    cdef Py_ssize_t k
    limit[size] = min(limit[size], norm * norm if worst > 0 else -1.0)
    if rss == 0:
        for k in range(size + 1, rules.n_sizes):
            limit[k] = -1
    if rules.discount != NULL:
        insert_sorted(records.scores, rules.n_best, rss / rules.discount[size])
        worst = records.scores[rules.n_best - 1]
        for k in range(rules.n_sizes):
            limit[k] = min(limit[k], max(worst * rules.discount[k], rules.exact))


cdef inline void merge_records(
    const Rules* rules, Records* records, const Records* other,
) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(rules.n_sizes * rules.n_best):
        record(
            rules, records, place // rules.n_best, other.rss[place],
            other.members + place * rules.n_bytes,
        )
